use anyhow::Result;
use headwatch_why::{Subject, Who, gather};

use crate::cli::GlobalArgs;
use crate::{Exit, config, view};

pub fn run(args: &GlobalArgs, json: bool, subject: &Subject) -> Result<Exit> {
    let settings = config::load(args)?;
    let answer = gather::ask(subject, &args.root().0, &config::site_signatures(args), &settings)?;
    view::print(&if json { view::json(&answer)? } else { view::why::render(&answer) })?;
    let is_fine = answer.findings.iter().all(|cause| cause.who == Who::Nobody);
    Ok(if is_fine { Exit::Fine } else { Exit::NeedsAttention })
}
