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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_the_clock_steps_back_a_repeated_time_has_only_its_new_strain() {
        let (mut trend, at) = (Trend::default(), |second| Timestamp::from_second(second).unwrap());
        for (second, steal) in [(10, 0.25), (20, 1.0), (30, 1.0), (15, 0.75)] {
            trend.push(at(second), Strain { steal, ..Strain::default() });
        }
        let steal = |from, to| trend.mean(at(from), at(to)).map(|strain| strain.steal);
        assert_eq!((steal(0, 40), steal(16, 40)), (Some(0.5), None));
    }
}
