//! `headwatch history`: past incidents, from the store that the daemon keeps.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use headwatch_model::Finding;
use headwatch_model::text::printable;
use headwatch_recorder::{Segment, segments};
use headwatch_worker as worker;
use jiff::Timestamp;
use serde_json::json;

use crate::cli::GlobalArgs;
use crate::past::{History, Incident, OPEN_IS_SAVED_EVERY, Outline, Role, store};
use crate::timeline::find_recordings;
use crate::{Exit, config, view};

const READ_LIMIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Where to begin, such as 2h, yesterday, 03:00 or "2026-01-31 03:00" (UTC) [default: all that is kept]
    #[arg(long, value_name = "WHEN", value_parser = crate::when::moment)]
    since: Option<Timestamp>,
    /// Recordings that were copied from elsewhere, as files or folders [default: this machine's history]
    #[arg(value_name = "RECORDING")]
    recordings: Vec<PathBuf>,
}

pub fn run(args: &GlobalArgs, options: &Options) -> Result<Exit> {
    let mut history =
        if options.recordings.is_empty() { own(args)? } else { copied(args, &options.recordings)? };
    if Timestamp::now().duration_since(history.time).unsigned_abs() > 2 * OPEN_IS_SAVED_EVERY {
        history.end_where_last_seen();
    }
    let mut incidents = history.incidents();
    incidents.retain(|incident| incident.until.is_none() || incident.until >= options.since);
    let outlines: Vec<Outline> = incidents.iter().copied().map(Outline::from).collect();
    view::print(&if options.json {
        view::json(&json!({
            "version": 1,
            "findings": Vec::from_iter(incidents.iter().copied().flat_map(findings)),
            "incidents": outlines,
            "left_out": history.left_out,
            "reading_recordings": history.unread_before.is_some(),
        }))?
    } else {
        view::history::render(&history, &outlines, options.since)
    })?;
    Ok(Exit::Fine)
}

/// The cause before its symptoms, and no guess that was overruled.
fn findings(incident: &Incident) -> impl Iterator<Item = &Finding> {
    let others = incident.others().filter(|episode| episode.role != Role::Superseded);
    [incident.cause()].into_iter().chain(others).map(|episode| &episode.finding)
}

fn own(args: &GlobalArgs) -> Result<History> {
    let its_args = args.clone();
    let stored = worker::within(READ_LIMIT, move || store::recall(&its_args));
    let stored =
        stored.context("nothing answered within 5 s: the disk that holds state_dir may be hung")??;
    stored.map_or_else(|| from_recordings(args), Ok)
}

fn copied(args: &GlobalArgs, named: &[PathBuf]) -> Result<History> {
    let (_, paths) = find_recordings(args, named)?;
    let mut readable = 0;
    for path in &paths {
        match Segment::open(path) {
            Ok(_) => readable += 1,
            Err(error) => {
                eprintln!("headwatch: {} was skipped: {error}", printable(&path.display().to_string()))
            }
        }
    }
    ensure!(readable > 0, "no recording in {}", named[0].display());
    Ok(store::from_recordings(paths, Timestamp::MAX, || {}))
}

fn from_recordings(args: &GlobalArgs) -> Result<History> {
    let directory = config::recordings(&config::load(args)?);
    let (start, mut has_warned) = (std::time::Instant::now(), false);
    let warn_if_slow = || {
        if start.elapsed() > READ_LIMIT && !std::mem::replace(&mut has_warned, true) {
            let _ = writeln!(
                std::io::stderr(),
                "The daemon has kept no history yet, so the recordings are being read."
            );
        }
    };
    match segments(&directory).map(|paths| store::from_recordings(paths, Timestamp::MAX, warn_if_slow)) {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "there is no history in {}. If the daemon has run here and is stopped now, run this as root",
            directory.parent().unwrap_or(&directory).display()
        ),
        other => other.with_context(|| directory.display().to_string()),
    }
}
