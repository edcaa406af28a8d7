//! What the logs said of each node. ParallelCluster overwrites a reason within a minute, so this is
//! kept beside what `scontrol` says now.

use std::collections::BTreeMap;

use headwatch_model::settings::Slurm;
use headwatch_model::text::clipped;
use headwatch_model::tick::FaultCause;

use super::reasons::{cause_of, is_replacement, present_cause};
use headwatch_model::slurm::Entry;
use headwatch_model::slurm::{Cluster, NodeState, hostlist};

const MOST_NOTES: usize = 16_384;
/// What a static node gives as it resumes itself.
const JOINED: &str = "Node start up";
const SAME_CLOCK: i64 = 5 * 365 * 86_400;

#[derive(Default)]
pub(super) struct Note {
    time: i64,
    pub(super) reason: String,
    pub(super) figures: Vec<String>,
    pub(super) different_config: bool,
    pub(super) returned: bool,
    /// An administrator's reason has replaced Slurm's.
    pub(super) by_administrator: bool,
    pub(super) hardware: Option<String>,
    /// Only a poll has shown the reason, so the log's silence about the node proves nothing.
    pub(super) only_polled: bool,
    /// How often ParallelCluster has set about launching this static node since it was last in service.
    pub(super) launches: u32,
}

#[derive(Default)]
pub(crate) struct Notes {
    pub(super) nodes: BTreeMap<String, Note>,
    /// From a slurmd.log, which does not name its node: the differences, and whether the
    /// configuration is the smaller side.
    pub(super) slurmd: Option<(String, bool)>,
}

impl Notes {
    fn about(&mut self, node: &str, time: i64) -> Option<&mut Note> {
        let has_room = self.nodes.len() < MOST_NOTES || self.nodes.contains_key(node);
        let note = has_room.then(|| self.nodes.entry(clipped(node, 255)).or_default())?;
        // A rotated log may be read after its successor. One with no year is on another clock.
        if time != 0 && (1..SAME_CLOCK).contains(&(note.time - time)) {
            return None;
        }
        if note.returned {
            *note = Note { hardware: note.hardware.take(), ..Note::default() };
        }
        note.time = if time == 0 { note.time } else { time };
        Some(note)
    }

    pub fn add(&mut self, time: i64, entry: &Entry) -> Result<(), hostlist::Error> {
        match *entry {
            Entry::Reason { reason: JOINED, .. } => {}
            // To Slurm, a static node's new instance is the old one rebooted.
            Entry::Reason { nodes, reason: "Node unexpectedly rebooted" }
                if self.nodes.get(nodes).is_some_and(|note| note.launches > 0 && !note.returned) => {}
            Entry::Reason { nodes, reason } if is_replacement(reason) => {
                for node in hostlist::expand(nodes)? {
                    self.about(&node, time)
                        .into_iter()
                        .for_each(|note| note.launches = note.launches.saturating_add(1));
                }
            }
            Entry::Reason { nodes, reason } if cause_of(reason).is_some() => {
                for node in hostlist::expand(nodes)? {
                    // ParallelCluster's catch-all must not replace the real reason.
                    let informative = |note: &&mut Note| {
                        note.reason.is_empty() && !note.by_administrator
                            || cause_of(reason) != Some(FaultCause::OtherFailure)
                    };
                    if let Some(note) = self.about(&node, time).filter(informative) {
                        (note.reason, note.by_administrator) = (clipped(reason, 300), false);
                        note.only_polled = false;
                    }
                }
            }
            Entry::Reason { nodes, .. } => {
                for node in hostlist::expand(nodes)? {
                    if let Some(note) = self.about(&node, time) {
                        (note.reason, note.by_administrator) = (String::new(), true);
                        note.launches = 0;
                    }
                }
            }
            Entry::TooSmall { node, reason, figures } => {
                let figures = clipped(figures, 200);
                if let Some(note) = self
                    .about(node, time)
                    .filter(|note| note.figures.len() < 4 && !note.figures.contains(&figures))
                {
                    note.figures.push(figures);
                    if cause_of(&note.reason) != Some(FaultCause::Mismatch) {
                        note.reason = reason.into();
                    }
                }
            }
            Entry::DifferentConfig { node } => {
                self.about(node, time).into_iter().for_each(|note| note.different_config = true)
            }
            Entry::BackInService { node } => {
                self.about(node, time).into_iter().for_each(|note| note.returned = true)
            }
            Entry::DiffersFromHardware(pairs) => self.slurmd = differences(pairs),
            _ => {}
        }
        Ok(())
    }

    /// Keeps the reasons of cloud nodes, since Slurm logs some of them nowhere.
    pub fn add_polled(&mut self, cluster: &Cluster, now: i64) {
        for (name, node) in cluster.nodes.iter().filter(|(_, node)| node.state.any(NodeState::CLOUD)) {
            let cause = cause_of(&node.reason);
            if !node.state.out_of_service() {
                // Whoever drained it has finished, so its next failure is not theirs.
                if let Some(note) = self.nodes.get_mut(name).filter(|note| node.state.up() && note.time < now)
                {
                    note.returned |= note.by_administrator;
                }
            } else if !node.reason.is_empty()
                && cause != Some(FaultCause::OtherFailure)
                && let Some(note) = self.about(name, now)
            {
                note.by_administrator = cause.is_none();
                if cause.is_none() {
                    note.reason.clear();
                } else if cause_of(&note.reason) != cause {
                    (note.reason, note.only_polled) = (node.reason.clone(), true);
                }
            }
        }
    }

    pub fn add_hardware(&mut self, node: &str, description: &str) {
        if let Some(note) = self.about(node, 0) {
            note.hardware = Some(clipped(description, 200));
        }
    }

    pub fn has_hardware(&self) -> bool {
        self.nodes.values().any(|note| note.hardware.is_some())
    }

    pub fn expire(&mut self, cluster: &Cluster, now: i64, settings: &Slurm) {
        self.nodes.retain(|name, note| match cluster.nodes.get(name) {
            Some(node) if present_cause(node).is_some() => true,
            // A cloud node that looks well again was probably replaced, and may fail again.
            Some(node) if !node.state.out_of_service() && !node.state.any(NodeState::CLOUD) => {
                note.time >= now
            }
            _ => now - note.time <= settings.log_hold.0.as_secs() as i64,
        });
    }
}

/// From "Procs=16:32(hw) Boards=1:1(hw)", in which the configuration is on the left.
fn differences(pairs: &str) -> Option<(String, bool)> {
    let compared = pairs.split_whitespace().take(8).filter_map(|pair| {
        let (key, values) = pair.split_once('=')?;
        let (configured, real) = values.strip_suffix("(hw)")?.split_once(':')?;
        Some((clipped(key, 32), configured.parse::<u32>().ok()?, real.parse::<u32>().ok()?))
    });
    let differing: Vec<_> = compared.filter(|(_, configured, real)| configured != real).collect();
    // Only the number of CPUs can drain a node; another arrangement of them does not.
    let (_, configured, real) = differing.iter().find(|(key, ..)| key == "Procs" || key == "CPUs")?;
    let parts: Vec<String> = differing
        .iter()
        .map(|(key, configured, real)| format!("{key}={configured} configured, {real} in hardware"))
        .collect();
    Some((parts.join("; "), configured < real))
}
