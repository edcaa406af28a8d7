use std::collections::VecDeque;

use jiff::Timestamp;

/// Every this many seconds, for a day.
pub(super) const STEP_SECONDS: u64 = 10;
const KEPT: usize = 8640;

/// What an array's slow tasks are compared with.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Strain {
    /// Shares from 0 to 1.
    pub saturated: f32,
    pub steal: f32,
    pub disk_wait_ms: f32,
}

#[derive(Default)]
pub(crate) struct Trend(VecDeque<(i64, Strain)>);

impl Trend {
    pub fn push(&mut self, time: Timestamp, strain: Strain) {
        if self.0.len() >= KEPT {
            self.0.pop_front();
        }
        // After the clock has stepped back, the later times would be ambiguous.
        self.0.truncate(self.0.partition_point(|(other, _)| *other <= time.as_second()));
        self.0.push_back((time.as_second(), strain));
    }

    pub fn mean(&self, from: Timestamp, to: Timestamp) -> Option<Strain> {
        let first = self.0.partition_point(|(time, _)| *time < from.as_second());
        let end = self.0.partition_point(|(time, _)| *time <= to.as_second());
        let within = self.0.range(first..end.max(first)).map(|(_, strain)| strain);
        let count = within.len() as f32;
        let mean = |part: fn(&Strain) -> f32| within.clone().map(part).sum::<f32>() / count;
        (count > 0.0).then(|| Strain {
            saturated: mean(|strain| strain.saturated),
            steal: mean(|strain| strain.steal),
            disk_wait_ms: mean(|strain| strain.disk_wait_ms),
        })
    }
}
