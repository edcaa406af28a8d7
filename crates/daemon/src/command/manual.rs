use std::path::Path;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use headwatch_signatures::Catalogue;

use crate::Exit;
use crate::cli::Cli;
use crate::view::runbook;

pub fn run(folder: &Path) -> Result<Exit> {
    std::fs::create_dir_all(folder)?;
    clap_mangen::generate_to(Cli::command(), folder)?;
    std::fs::write(folder.join("runbook.md"), runbook::whole(&Catalogue::built_in()))?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut Cli::command(), "headwatch", folder)?;
    }
    Ok(Exit::Fine)
}
