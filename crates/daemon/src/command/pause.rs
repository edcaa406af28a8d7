use anyhow::Result;
use headwatch_model::tick::Command;

use crate::cli::GlobalArgs;
use crate::{Exit, protocol, view};

pub fn run(args: &GlobalArgs, command: Command) -> Result<Exit> {
    let report = protocol::ask_running(&args.root(), protocol::Request::Command(command))?;
    view::print(&format!("headwatch is {}.\n", view::status::mode(&report)))?;
    Ok(Exit::Fine)
}
