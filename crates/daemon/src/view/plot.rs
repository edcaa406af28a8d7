//! Plots on one time axis, as inline SVG.

use std::collections::BTreeMap;

use headwatch_model::report::Figures;
use jiff::Timestamp;
use maud::{Markup, html};

const MOST_POINTS: usize = 900;
const LEFT: f64 = 56.0;
const WIDTH: f64 = 900.0;
const HEIGHT: f64 = 100.0;
const TOP: f64 = 8.0;

type Series = (&'static str, fn(&Figures) -> Option<f64>);

const PLOTS: [(&str, &[Series]); 7] = [
    (
        "Time for a request, ms",
        &[
            ("99th percentile", |f| Some(f.latency_ms?.p99)),
            ("slowest", |f| Some(f.latency_ms?.max)),
            ("median", |f| Some(f.latency_ms?.p50)),
        ],
    ),
    (
        "Connections",
        &[
            ("open", |f| f.connections.map(f64::from)),
            ("limit", |f| f.connection_limit.map(f64::from)),
            ("demand", |f| f.connection_demand.map(f64::from)),
        ],
    ),
    ("Reconnects a second", &[("reconnects", |f| f.reconnects_per_second)]),
    ("nfsd threads", &[("busy", |f| f.threads_busy.map(f64::from)), ("total", |f| f.threads.map(f64::from))]),
    ("Requests a second", &[("requests", |f| f.requests_per_second)]),
    ("Disk wait, ms", &[("wait", |f| f.disk_wait_ms)]),
    (
        "Slurm nodes",
        &[
            ("up", |f| f.slurm_nodes_up.map(f64::from)),
            ("unhealthy", |f| f.slurm_nodes_unhealthy.map(f64::from)),
            ("powering up", |f| f.slurm_nodes_powering_up.map(f64::from)),
        ],
    ),
];

type Peaks = [[Option<f64>; 3]; PLOTS.len()];

/// Keeps each interval's peak, so that a ten-second storm shows in a week's plot.
pub struct Plots {
    seconds_per_point: i64,
    points: BTreeMap<i64, Peaks>,
}

impl Default for Plots {
    fn default() -> Self {
        Self { seconds_per_point: 1, points: BTreeMap::new() }
    }
}

impl Plots {
    pub fn add(&mut self, time: Timestamp, figures: &Figures) {
        let values = PLOTS.map(|(_, series)| {
            std::array::from_fn(|index| series.get(index).and_then(|(_, value)| value(figures)))
        });
        self.merge(time.as_second(), values);
        if self.points.len() > MOST_POINTS {
            self.seconds_per_point *= 2;
            std::mem::take(&mut self.points)
                .into_iter()
                .for_each(|(second, peaks)| self.merge(second, peaks));
        }
    }

    fn merge(&mut self, second: i64, values: Peaks) {
        let peaks = self.points.entry(second - second.rem_euclid(self.seconds_per_point)).or_default();
        for (peak, value) in peaks.iter_mut().flatten().zip(values.into_iter().flatten()) {
            *peak = if value > *peak { value } else { *peak };
        }
    }

    /// `marks` are the times of actions, each with its description.
    pub fn render(&self, marks: &[(Timestamp, String)]) -> Markup {
        let first = self.points.keys().next().copied().unwrap_or(0);
        let span = (self.points.keys().next_back().copied().unwrap_or(0) - first).max(1);
        let x = |second: i64| LEFT + WIDTH * ((second - first) as f64 / span as f64).min(1.0);
        let steps = [1, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 10_800, 21_600, 86_400, 604_800];
        let step = steps.into_iter().find(|step| span / step <= 8).unwrap_or(span / 8);
        let ticks = (0..=9)
            .map(|index| (first + step - 1) / step * step + index * step)
            .filter(|second| *second <= first + span);
        let pattern = if step < 60 {
            "%T"
        } else if span < 86_400 {
            "%R"
        } else {
            "%-d %b %R"
        };
        html! {
            @for (plot, (title, series)) in PLOTS.iter().enumerate() {
                @let peak = self.points.values().flat_map(|peaks| peaks[plot]).flatten().reduce(f64::max);
                h3 { (title) @for (index, (name, _)) in series.iter().enumerate().filter(|_| series.len() > 1 && peak.is_some()) {
                    span class={ "key s" (index) } { (name) }
                } }
                @if let Some(top) = peak.map(round_up) {
                    @let y = |value: f64| TOP + HEIGHT * (1.0 - value / top);
                    svg viewBox="0 0 990 130" role="img" aria-label=(title) {
                        @for value in [0.0, top / 2.0, top] {
                            path.grid d=(format!("M{LEFT} {:.1}h{WIDTH}", y(value))) {}
                            text x=(LEFT - 6.0) y=(y(value) + 4.0) text-anchor="end" { (value) }
                        }
                        @for second in ticks.clone() {
                            path.grid d=(format!("M{:.1} {TOP}v{}", x(second), HEIGHT + 4.0)) {}
                            text x=(x(second).round()) y="126" text-anchor="middle" {
                                (Timestamp::from_second(second).unwrap_or_default().strftime(pattern))
                            }
                        }
                        @for index in (0..series.len()).rev() {
                            path class={ "line s" (index) } d=(self.line(|peaks| peaks[plot][index], x, y)) {}
                        }
                        @for (time, text) in marks {
                            path.mark d=(format!("M{:.1} {TOP}v{HEIGHT}m0 -{HEIGHT}l-4 -7h8z", x(time.as_second()))) { title { (text) } }
                        }
                    }
                } @else { p.quiet { "No readings." } }
            }
        }
    }

    /// Unknown values and holes in the recording break the line.
    fn line(
        &self,
        value: impl Fn(&Peaks) -> Option<f64>,
        x: impl Fn(i64) -> f64,
        y: impl Fn(f64) -> f64,
    ) -> String {
        let mut previous = None;
        let known = self.points.iter().filter_map(|(second, peaks)| Some((*second, value(peaks)?)));
        let moves = known.map(|(second, value)| {
            let joined = previous
                .replace(second)
                .is_some_and(|before| second - before <= self.seconds_per_point.max(3));
            let point = format!("{:.1} {:.1}", x(second), y(value));
            if joined { format!("L{point}") } else { format!("M{point}h0") }
        });
        moves.collect()
    }
}

/// To a number whose half is round too.
fn round_up(peak: f64) -> f64 {
    let unit = 10f64.powf(peak.max(1.0).log10().floor());
    [2.0, 4.0, 6.0, 8.0, 10.0].into_iter().map(|times| times * unit).find(|top| *top >= peak).unwrap_or(peak)
}
