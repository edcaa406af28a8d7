use std::time::Duration;

use anyhow::{Context, Result};
use headwatch_model::tick::Command;

use crate::cli::GlobalArgs;
use crate::{Exit, protocol, view};

pub fn run(args: &GlobalArgs, command: Command) -> Result<Exit> {
    let status =
        protocol::ask(&args.root(), protocol::Request::Command(command), Duration::from_millis(4500))?;
    let report = status.context("no daemon is running")?.report;
    view::print(&format!("headwatch is {}.\n", view::status::mode(&report)))?;
    Ok(Exit::Fine)
}
