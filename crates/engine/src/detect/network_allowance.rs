//! `network-allowance-exceeded`: EC2 is shaping the head's traffic.

use super::{CLEAR, Detector, Verdict, View};
use crate::Purpose;
use headwatch_model::{Certainty, Finding, Kind, Severity, text};

pub const DETECTOR: Detector = Detector::of(&[Kind::NETWORK_ALLOWANCE_EXCEEDED], judge);

fn judge(view: &View) -> Verdict {
    if view.purpose == Purpose::Explain {
        return one_reading(view);
    }
    let exceeded = view.history.network_throttling(view.now, &view.settings.host)?;
    let Some((worst, _)) = exceeded.iter().max_by(|a, b| a.1.total_cmp(&b.1)) else { return CLEAR };
    let summary = format!("EC2 is throttling the head's network ({worst}).");
    let finding = Finding::new(Kind::NETWORK_ALLOWANCE_EXCEEDED, Severity::Warning, summary)
        .subjects(exceeded.iter().map(|(name, _)| name))
        .evidence(
            exceeded
                .iter()
                .map(|(name, rate)| format!("{name}: {rate:.0} packets a second queued or dropped")),
        )
        .evidence(view.busiest_clients())
        .ruled_out(["An ordinary burst: the counter rose second after second"])
        .fix(fix(worst));
    Some(vec![finding])
}

fn one_reading(view: &View) -> Verdict {
    let exceeded: Vec<_> = view.history.ena.last()?.iter().filter(|(_, count)| **count > 0).collect();
    let Some((worst, _)) = exceeded.iter().max_by_key(|(_, count)| **count) else { return CLEAR };
    let summary = format!("EC2 has throttled this machine's network at some time since it booted ({worst}).");
    let finding = Finding::new(Kind::NETWORK_ALLOWANCE_EXCEEDED, Severity::Warning, summary)
        .certainty(Certainty::Possible)
        .subjects(exceeded.iter().map(|(name, _)| name))
        .evidence(
            exceeded
                .iter()
                .map(|(name, count)| format!("{name}: {} queued or dropped", text::count(**count, "packet"))),
        )
        .fix(format!(
            "Run `ethtool -S` again under load, to see whether it still rises. If so: {}",
            fix(worst)
        ));
    Some(vec![finding])
}

fn fix(allowance: &str) -> &'static str {
    match allowance.split('_').next() {
        Some("conntrack") => {
            "Let NFS and Slurm traffic go untracked, with security group rules that allow it in both directions, or use a larger head."
        }
        Some("linklocal") => {
            "Something polls DNS, NTP or the instance metadata over 1,024 times a second: find it, or cache DNS on the head."
        }
        _ => {
            "Move the busiest clients' data to FSx, EFS or local disks, or use a head with more baseline bandwidth, such as c6in or m6in."
        }
    }
}
