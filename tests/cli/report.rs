//! The post-mortem page.
