//! The `/metrics` endpoint.
