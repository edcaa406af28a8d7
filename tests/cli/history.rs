//! `history`, and what `status` remembers.
