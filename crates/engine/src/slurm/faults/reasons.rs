//! What the reason on a drained or down node means.

use headwatch_model::tick::FaultCause;

use headwatch_model::slurm::{Node, NodeState};

const REPLACEMENT: &str = "Static node maintenance";
/// What `scontrol reboot` leaves, which is no fault.
const REBOOTING: [&str; 3] = ["Reboot ASAP", "reboot requested", "reboot issued"];
const REBOOT_FAILED: &str = "reboot timed out";
/// Slurm appends each new reason to the last with this.
const JOINT: &str = " : ";

/// How Slurm's and ParallelCluster's own reasons begin. Any other is an administrator's.
const REASONS: [(FaultCause, &[&str]); 7] = [
    (
        FaultCause::Mismatch,
        &[
            "Low socket*core*thread count",
            "Low socket*core count",
            "Low CPUs",
            "Low RealMemory",
            "Low TmpDisk",
            "Bad core count",
            "Could not unpack gres data",
            "gres/",
            "CoreSpec differ",
            "Reported active features",
            "RestrictedCoresPerGPU",
        ],
    ),
    (FaultCause::Unkillable, &["Kill task failed"]),
    (FaultCause::DiskFull, &["SlurmdSpoolDir is full"]),
    (FaultCause::Unresponsive, &["Not responding", "Node unexpectedly rebooted"]),
    (
        FaultCause::BootFailed,
        &["ResumeTimeout reached", REBOOT_FAILED, "(Code:", "Failure when resuming nodes"],
    ),
    (
        FaultCause::ScriptFailed,
        &[
            "Prolog error",
            "Epilog error",
            "Prolog/Epilog failure",
            "Prolog failure",
            "Job env setup error",
            "NHC:",
        ],
    ),
    (
        FaultCause::OtherFailure,
        &[
            "Duplicate jobid",
            "batch job complete failure",
            "Scheduler health check failed",
            REPLACEMENT,
            "Node failing ",
        ],
    ),
];

/// A person's reason has no cause, whatever Slurm appends, unless the reboot that they asked for failed.
pub(super) fn cause_of(reason: &str) -> Option<FaultCause> {
    let appended = || reason.split(JOINT).any(|part| part == REBOOT_FAILED).then_some(FaultCause::BootFailed);
    first_part(reason).and_then(cause_of_part).or_else(appended)
}

fn first_part(reason: &str) -> Option<&str> {
    reason.split(JOINT).find(|part| !REBOOTING.contains(part))
}

/// ParallelCluster's reason for every static node that it launches.
pub(super) fn is_replacement(reason: &str) -> bool {
    reason.starts_with(REPLACEMENT) || is_cut_from(REPLACEMENT, reason)
}

/// EC2's error, from "(Code:VcpuLimitExceeded)Failure when resuming nodes". sinfo may have cut it short.
pub(super) fn launch_code(reason: &str) -> Option<&str> {
    reason.strip_prefix("(Code:")?.split(')').next()
}

fn cause_of_part(reason: &str) -> Option<FaultCause> {
    const SHORTAGES: [&str; 9] = [
        "Insufficient",
        "Unfulfillable",
        "ReservationCapacity",
        "LimitedInstanceCap",
        "VcpuLimit",
        "InstanceLimit",
        "MaxSpotInstance",
        "SpotMaxPrice",
        "Unsupported)",
    ];
    let is_shortage = |code: &str| {
        SHORTAGES.iter().any(|start| code.starts_with(start)) && !code.starts_with("InsufficientFr")
    };
    if reason.strip_prefix("(Code:").is_some_and(is_shortage) {
        return Some(FaultCause::NoCapacity);
    }
    let matches = |start: &&str| reason.starts_with(start) || is_cut_from(start, reason);
    REASONS.iter().find(|(_, starts)| starts.iter().any(matches)).map(|(cause, _)| *cause)
}

/// Slurm adds only brackets, or more of its own reasons, to these. A person adds words.
fn has_words_added(reason: &str) -> bool {
    const FIXED: [&str; 5] =
        ["Kill task failed", "Not responding", "Node unexpectedly rebooted", "Prolog error", "Epilog error"];
    FIXED.iter().filter_map(|start| reason.strip_prefix(start)).map(str::trim_start).any(|rest| {
        !rest.is_empty()
            && !rest.starts_with(['(', '['])
            && rest.strip_prefix(": ").and_then(cause_of).is_none()
    })
}

/// Whether someone took the node down on purpose, by hand or by stopping a fleet.
pub(super) fn is_a_persons_note(reason: &str) -> bool {
    const WORDS: &str = "maint upgrad updat install imag retir decommis remov replac repair rma ticket test resum reboot \
                         dimm moved offline reserv admin stopping inactive power enabling";
    let reason = reason.to_lowercase();
    reason
        .split(|c: char| !c.is_alphanumeric())
        .any(|word| WORDS.split_whitespace().any(|start| word.starts_with(start)))
}

/// Out of service, for a reason that is not wholly Slurm's or ParallelCluster's.
pub(super) fn has_foreign_reason(node: &Node) -> bool {
    let reason = &node.reason;
    node.state.out_of_service()
        && !reason.is_empty()
        && (first_part(reason).and_then(cause_of_part).is_none() || has_words_added(reason))
}

pub(super) fn present_cause(node: &Node) -> Option<FaultCause> {
    let invalid = node.state.any(NodeState::INVALID).then_some(FaultCause::Mismatch);
    node.state.out_of_service().then(|| cause_of(&node.reason).or(invalid))?
}

/// Completes a known reason that was cut off.
pub(super) fn whole(reason: &str) -> String {
    let mut known = REASONS.iter().flat_map(|(_, starts)| *starts).copied();
    known.find(|start| is_cut_from(start, reason)).unwrap_or(reason).trim().into()
}

/// sinfo cuts a reason at 20 characters.
fn is_cut_from(known: &str, reason: &str) -> bool {
    reason.len() >= 16 && known.starts_with(reason)
}
