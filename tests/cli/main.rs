//! The real binary, run against a directory that stands for the machine. No root or QEMU is needed.

mod absence;
mod archives;
mod aws;
mod daemon;
mod explain;
mod logs;
mod machine;
mod recordings;
mod released;
mod slurm;
mod why;
