//! How closely to look next.

use std::time::Duration;

use headwatch_model::report::Figures;
use headwatch_model::tick::Latency;
use headwatch_model::{Settings, Uptime};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    pub trace: Duration,
    /// A look ends early with this many events, which bounds its cost at any rate of requests.
    pub most_events: u64,
    /// From the start of this look to the start of the next.
    pub period: Duration,
    /// Whether to time the wait for a thread too.
    pub with_queue: bool,
}

impl Pace {
    /// Tracing costs CPU time, so a server that is short of nothing else only ever gets the brief look.
    pub fn next(last: &Latency, figures: &Figures, settings: &Settings, now: Uptime) -> Self {
        let (limits, saturation) = (&settings.latency, &settings.saturation);
        let cpu_has_room = figures.cpu_percent < Some(saturation.cpu_percent.0.into());
        let disk_is_slow = figures.disk_wait_ms >= Some(f64::from(limits.noticeable_ms.0) / 4.0);
        let was_slow = last.look.longest_us >= last.slow_from_us(limits);
        let threads_are_short = threads_are_short(figures, settings);
        if disk_is_slow || cpu_has_room && (was_slow || threads_are_short) {
            let (trace, period) = (Duration::from_millis(3800), Duration::from_secs(5));
            return Self { trace, most_events: 60_000, period, with_queue: threads_are_short };
        }
        // An uneven period, or a load with a rhythm of its own could always fall between looks.
        let period = Duration::from_secs([4, 6, 5, 7, 3][(now.0 / 1000 % 23 % 5) as usize]);
        Self { trace: Duration::from_millis(800), most_events: 20_000, period, with_queue: false }
    }
}

pub(super) fn threads_are_short(figures: &Figures, settings: &Settings) -> bool {
    figures.waited_percent >= Some(settings.saturation.waited_percent.0.into())
        && figures.threads_busy.zip(figures.threads).is_some_and(|(busy, all)| 2 * busy >= all)
}
