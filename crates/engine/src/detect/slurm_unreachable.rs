//! `slurm-unreachable`: the controller does not answer.

use super::{CLEAR, Detector, Verdict, View};
use crate::conditions::wording::Values;
use headwatch_model::log::LogTime;
use headwatch_model::tick::SlurmPoll;
use headwatch_model::{Finding, Kind, Reading, Severity, text};
use headwatch_signatures::line::{self, LogLine};
use headwatch_signatures::program::SLURM_COMMAND;
use headwatch_signatures::{Catalogue, Reader};

pub const DETECTOR: Detector = Detector::of(&[Kind::SLURM_UNREACHABLE], judge);

fn judge(view: &View) -> Verdict {
    let error = match &view.tick.slurm {
        Reading::Value { value: SlurmPoll::Unreachable(error), .. } => error,
        Reading::Value { .. } | Reading::Absent(_) => return CLEAR,
        Reading::Pending | Reading::Failed(_) => return None,
    };
    let silent = view.now.since(view.history.seen.slurm_silent_since?);
    let severity = match () {
        () if view.booting() && view.history.survey.is_none() => Severity::Info,
        () if silent >= view.settings.slurm.down_after.0 && !view.cluster_is_updating(silent) => {
            Severity::Critical
        }
        () => Severity::Warning,
    };
    let (summary, fix) = diagnosis(error).unwrap_or((
        "The Slurm controller does not answer.".into(),
        "Run `systemctl status slurmctld munge`, and read the end of slurmctld.log. Restarting slurmctld does not harm running jobs.".into(),
    ));
    let finding = Finding::new(Kind::SLURM_UNREACHABLE, severity, summary)
        .outage(true)
        .subjects(["slurmctld"])
        .evidence([format!("No answer for {}: {error}", text::duration(silent))])
        .explained_by(&[Kind::NFSD_STALLED, Kind::DISK_ERROR, Kind::FILESYSTEM_FULL])
        .fix(fix);
    Some(vec![finding])
}

/// The summary and the fix, if scontrol's own complaint tells a flooded controller or a broken munge from a dead one.
fn diagnosis(complaint: &str) -> Option<(String, String)> {
    let catalogue = Catalogue::built_in();
    let events = complaint.split("; ").flat_map(|text| {
        let line = LogLine { program: SLURM_COMMAND, ..line::split(text) };
        Reader::default()
            .read(&catalogue, &line)
            .map(|found| found.events(&line, LogTime::default(), 1))
            .unwrap_or_default()
    });
    let says_more = |kind| ![Kind::SLURM_UNREACHABLE, Kind::UNEXPLAINED_ERRORS].contains(&kind);
    let event = events
        .filter(|event| event.meaning.kind.is_some_and(says_more))
        .min_by_key(|event| event.meaning.rank)?;
    let subjects = Vec::from_iter(Some(event.subject.as_str()).filter(|subject| !subject.is_empty()));
    let values =
        Values { event: &event, subjects: &subjects, hosts: &[], unnamed_host: "the head", cluster: None };
    let summary =
        format!("The Slurm controller does not answer. {}", values.sentence(&event.meaning.summary));
    Some((summary, values.fix(&event.meaning.fix)))
}
