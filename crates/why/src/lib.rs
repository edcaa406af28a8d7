//! Says why one job waits or failed, or why one node is not working.
//!
//! [`gather`] asks Slurm and reads the logs, with the caller's own rights, and fills in [`Facts`].
//! [`judge`] turns those into an [`Answer`], and does no I/O.

mod answer;
pub mod facts;
pub mod gather;
pub mod judge;
pub mod parse;
mod subject;

pub use answer::{Answer, Cause, Event, Who};
pub use facts::Facts;
pub use subject::{JobId, Subject};
