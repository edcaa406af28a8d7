use anyhow::Result;

use crate::Exit;
use crate::cli::GlobalArgs;

#[derive(clap::Args)]
pub struct Options {}

pub fn run(_: &GlobalArgs, _: &Options) -> Result<Exit> {
    anyhow::bail!("this command is not built yet")
}
