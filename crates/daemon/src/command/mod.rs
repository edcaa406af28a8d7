//! The commands other than `run`.

mod absence;
pub mod aws;
pub mod check;
pub mod explain;
pub mod manual;
pub mod pause;
pub mod replay;
pub mod report;
pub mod signatures;
pub mod status;
pub mod top;
pub mod why;
