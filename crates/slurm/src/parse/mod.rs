//! Parsers for the output of Slurm 20.11 to 25.11, and older where it is the same.

pub mod log;
pub mod queue;
pub mod records;
pub mod sdiag;
pub mod values;
