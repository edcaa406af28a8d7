//! ParallelCluster's fleet, as far as clustermgtd's log shows it.

use headwatch_model::log::{CLUSTERMGTD_LOG, LogEvent, Tally, ids};
use headwatch_model::tick::State;
use headwatch_model::{Kind, Tick};

/// ParallelCluster's default, for the releases that do not log theirs.
const USUAL_LIMIT: u32 = 10;

/// The count of failed boots at which clustermgtd closes a queue.
pub(crate) struct Countdown<'a> {
    /// The queue with the most failures first. Never empty.
    pub queues: Vec<(&'a str, u32)>,
    pub limit: u32,
}

impl<'a> Countdown<'a> {
    pub fn latest(all: &'a Tally) -> Option<Self> {
        let event = latest(all.of(ids::BOOT_FAILURE_COUNT))?;
        let mut queues = failures_by_queue(event.values.get("counts")?);
        queues.sort_by_key(|(_, failures)| std::cmp::Reverse(*failures));
        let limit = event.values.get("limit").and_then(|limit| limit.parse().ok()).unwrap_or(USUAL_LIMIT);
        (!queues.is_empty()).then_some(Self { queues, limit })
    }
}

pub(crate) fn latest<'a>(events: impl Iterator<Item = &'a LogEvent>) -> Option<&'a LogEvent> {
    events.reduce(|one, other| if other.last.is_after(&one.last) { other } else { one })
}

/// From "'q1': {'c5': 2, 'm5': 1}, 'q2': {'g5': 4}", or an old release's "'q1': 3, 'q2': 4".
fn failures_by_queue(counts: &str) -> Vec<(&str, u32)> {
    let entries = counts.split(if counts.contains('{') { "}, " } else { ", " });
    let sum = |rest: &str| {
        let numbers = rest.split(": ").filter_map(|part| part.split([',', '}']).next()?.parse().ok());
        numbers.reduce(u32::saturating_add)
    };
    entries
        .filter_map(|entry| entry.strip_prefix('\'')?.split_once('\''))
        .filter_map(|(queue, rest)| Some((queue, sum(rest)?)))
        .collect()
}

/// Whether clustermgtd's log can be read, so that its silence means something.
pub(crate) fn is_followed(tick: &Tick) -> bool {
    let mut sources = tick.logs.value().into_iter().flat_map(|log| &log.sources);
    sources.any(|source| source.name == CLUSTERMGTD_LOG && source.state == State::Ok)
}

pub(crate) fn is_protected(all: &Tally) -> bool {
    all.iter().any(|event| event.meaning.kind == Some(Kind::FLEET_PROTECTED))
}

/// The launch of the instance that failed. A static node has its next one by then, so this goes by address.
pub(crate) fn launch_of<'a>(failure: &LogEvent, all: &'a Tally) -> Option<&'a LogEvent> {
    let address = failure.values.get("address")?;
    let launches = all.of(ids::INSTANCE_LAUNCHED);
    latest(launches.filter(|launch| launch.subject == *address && !launch.last.is_after(&failure.last)))
}
