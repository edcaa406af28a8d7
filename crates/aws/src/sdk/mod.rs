//! The calls to AWS.

mod client;
mod errors;
mod log_group;
mod probe;
mod provision;
mod sns_format;

pub use client::Aws;
