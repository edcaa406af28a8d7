//! `aws template`.
