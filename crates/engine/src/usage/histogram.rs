//! The times of all the requests traced so far.

use super::tally::Tally;

/// The upper bounds of all buckets but the last, in microseconds.
const BOUNDS: [u32; 16] = [
    100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    10_000_000, 60_000_000,
];

#[derive(Clone, Copy, Debug, Default)]
pub struct Histogram {
    counts: [u64; BOUNDS.len() + 1],
    micros: u64,
}

impl Histogram {
    pub fn add(&mut self, tally: &Tally) {
        tally.answers.iter().for_each(|answer| self.add_one(answer.micros));
    }

    pub fn add_one(&mut self, micros: u32) {
        self.counts[BOUNDS.partition_point(|bound| *bound < micros)] += 1;
        self.micros += u64::from(micros);
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn seconds(&self) -> f64 {
        self.micros as f64 / 1e6
    }

    /// Each bucket's upper bound in seconds, and the requests in that bucket alone.
    pub fn buckets(&self) -> Vec<(f64, u64)> {
        let bounds = BOUNDS.iter().map(|micros| f64::from(*micros) / 1e6);
        bounds.chain([f64::INFINITY]).zip(self.counts).collect()
    }
}
