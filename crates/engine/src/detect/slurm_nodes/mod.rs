//! `slurm-node-misconfigured`, `slurm-node-failed` and `slurm-capacity-shortage`.

mod managed;
mod wording;

use std::time::Duration;

use super::{Detector, Verdict, View};
use crate::Purpose;
use headwatch_model::finding::FindingKey;
use headwatch_model::tick::Survey;
use headwatch_model::{Finding, Kind, Severity, text};

pub const DETECTOR: Detector = Detector::of(
    &[Kind::SLURM_NODE_MISCONFIGURED, Kind::SLURM_NODE_FAILED, Kind::SLURM_CAPACITY_SHORTAGE],
    judge,
)
.unsure_of(unmended);

/// For the faults of which clustermgtd, in its next loop, will probably log the cause.
pub const UNLESS_LOGGED: Detector =
    Detector::of(&[], judge_vague).opening_after(|settings| settings.slurm.log_wait.0);

const NO_USABLE_NODE: &str = "no-usable-node";

fn judge(view: &View) -> Verdict {
    view.surveyed(|survey| {
        let (managed, own): (Vec<_>, Vec<_>) =
            survey.faults.iter().partition(|fault| managed::is_managed(fault));
        let mut findings: Vec<Finding> = own.iter().copied().map(wording::finding).collect();
        if survey.no_usable_node {
            // One page tells that the cluster can run nothing, however many causes share the blame.
            match own.iter().position(|fault| !fault.nodes.is_empty()) {
                Some(index) => findings[index] = with_no_usable_node(findings[index].clone(), survey, view),
                None => findings.extend(no_usable_node(survey, view)),
            }
        }
        let definite = managed.iter().filter(|fault| !managed::is_vague(fault));
        findings.extend(definite.map(|fault| managed::finding(fault, view)));
        Some(merged(findings))
    })
}

fn judge_vague(view: &View) -> Verdict {
    view.surveyed(|survey| {
        let vague = survey.faults.iter().filter(|fault| managed::is_vague(fault));
        let untold = vague.filter(|fault| !managed::is_told_by_the_logs(fault, view));
        let findings = untold.map(|fault| managed::finding(fault, view));
        Some(merged(findings.filter(|finding| !view.already_open.contains(&finding.key()))))
    })
}

/// Each of EC2's codes makes a fault of its own, and several can mean the same.
fn merged(all: impl IntoIterator<Item = Finding>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for finding in all {
        match findings.iter_mut().find(|known| known.key() == finding.key()) {
            Some(known) => {
                known.subjects.extend(finding.subjects);
                known.evidence.extend(finding.evidence);
            }
            None => findings.push(finding),
        }
    }
    findings
}

fn waiting(survey: &Survey) -> u32 {
    survey.queue.as_ref().map_or(0, |queue| queue.eligible)
}

fn with_no_usable_node(mut finding: Finding, survey: &Survey, view: &View) -> Finding {
    let expected =
        view.purpose != Purpose::Explain && (view.booting() || view.cluster_is_updating(Duration::ZERO));
    if waiting(survey) > 0 && !expected {
        finding.severity = Severity::Critical;
        finding.summary = headline(survey, &finding.summary);
    }
    // An empty queue does not mend the nodes.
    finding.outage(true)
}

fn headline(survey: &Survey, why: &str) -> String {
    format!("No node is usable, with {} waiting: {why}", text::count(waiting(survey), "job"))
}

/// Stands by itself where no fault can carry it: the reasons are unknown, or they are ParallelCluster's,
/// whose findings change as its logs say more.
fn no_usable_node(survey: &Survey, view: &View) -> Option<Finding> {
    if waiting(survey) == 0 {
        return None;
    }
    let faults = survey.faults.iter().filter(|fault| !fault.nodes.is_empty());
    let mut reasons: Vec<&String> = faults.clone().flat_map(|fault| fault.reasons.first()).collect();
    if reasons.is_empty() {
        reasons.extend(&survey.unintended_reasons);
    }
    let new = |severity, summary: &str| {
        Finding::new(Kind::SLURM_NODE_FAILED, severity, summary).cause(NO_USABLE_NODE)
    };
    if reasons.is_empty() {
        let finding =
            new(Severity::Info, &headline(survey, "every node was taken out of service on purpose."));
        return Some(finding.fix("`sinfo -R` shows who did so, and why."));
    }
    let finding = new(Severity::Warning, &format!("Every node is out of service ({}).", text::some_of(&reasons)))
        .subjects(faults.clone().flat_map(|fault| &fault.nodes))
        .evidence(faults.flat_map(|fault| fault.details.first()))
        .explained_by(&[
            Kind::FLEET_LAUNCH_FAILING,
            Kind::SLURM_CAPACITY_SHORTAGE,
            Kind::FLEET_BOOTSTRAP_FAILING,
            Kind::SLURM_NODE_MISCONFIGURED,
            Kind::SLURM_NODE_FAILED,
        ])
        .fix("`headwatch status` gives the cause where a log shows it, and `sinfo -R` each node's reason and who set it.");
    Some(with_no_usable_node(finding, survey, view))
}

/// While no node is usable, an empty or unread queue is no recovery.
fn unmended(view: &View) -> Vec<FindingKey> {
    let survey = view.history.recent_survey(view.now, view.settings);
    Vec::from_iter(
        survey
            .filter(|survey| survey.no_usable_node)
            .map(|_| (Kind::SLURM_NODE_FAILED, NO_USABLE_NODE.into())),
    )
}
