//! Everything that talks to AWS. No SDK type appears in this crate's interface.

mod client;
pub mod delivery;
mod failure;
mod log_format;
mod log_group;
pub mod plan;
mod probe;
mod provision;
mod sns_format;

pub use client::Aws;
pub use failure::{Failure, Trouble};
pub use log_group::LogEvent;
