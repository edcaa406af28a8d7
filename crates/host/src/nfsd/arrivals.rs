//! Paces the scans whose cost grows with the fleet.

use std::time::Duration;

use headwatch_model::Uptime;

/// A scan is due once the fleet may have grown by one part in this many, which is well within the
/// headroom. So each arrival costs the same, however large the fleet is.
const GROWTH: u64 = 20;
/// Even the smallest limit, 80 connections, has twice this much headroom.
const FEW: u64 = 8;
/// The rest between scans grows with the fleet, so that their cost does not.
const REST_PER_CLIENT: Duration = Duration::from_millis(5);
const RESTS: [Duration; 2] = [Duration::from_millis(4500), Duration::from_millis(14_500)];
const AFTERMATH: Duration = Duration::from_secs(10);

/// The fleet can only grow by an accept, so nfsd's count of those tells how wrong the last scan can be.
#[derive(Default)]
pub(crate) struct Arrivals {
    /// As they were at the last scan.
    accepts: Option<u64>,
    fleet: u32,
    scanned_at: Uptime,
    every_second_until: Uptime,
}

impl Arrivals {
    /// `None` if the count cannot be read, or has been reset.
    pub fn since_scan(&self, accepts: Option<u64>) -> Option<u64> {
        accepts?.checked_sub(self.accepts?)
    }

    pub fn are_many(&self, arrivals: u64) -> bool {
        arrivals > FEW.max(u64::from(self.fleet) / GROWTH)
    }

    /// How late a departure may show.
    pub fn rest(&self) -> Duration {
        (REST_PER_CLIENT * self.fleet).clamp(RESTS[0], RESTS[1])
    }

    pub fn scan_is_due(&self, accepts: Option<u64>, now: Uptime, longest_rest: Duration) -> bool {
        self.since_scan(accepts).is_none_or(|arrivals| self.are_many(arrivals))
            || now < self.every_second_until
            || now.since(self.scanned_at) >= longest_rest
    }

    pub fn scanned(&mut self, accepts: Option<u64>, fleet: u32, now: Uptime) {
        (self.accepts, self.fleet, self.scanned_at) = (accepts, fleet, now);
    }

    /// For when accepts and new clients do not add up.
    pub fn watch_closely(&mut self, now: Uptime) {
        self.every_second_until = now + AFTERMATH;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scans(mut arrivals: Arrivals, fleet: u32, accepts: impl Fn(u64) -> Option<u64>) -> Vec<u64> {
        let mut scan = |second: &u64| {
            let (accepts, now) = (accepts(*second), Uptime(second * 1000));
            let due = arrivals.scan_is_due(accepts, now, RESTS[0]);
            due.then(|| arrivals.scanned(accepts, fleet, now)).is_some()
        };
        (100..116).filter(&mut scan).collect()
    }

    #[test]
    fn a_twentieth_more_clients_or_an_unknown_count_ends_the_rest() {
        let new = Arrivals::default;
        assert_eq!(scans(new(), 10, |_| Some(7)), [100, 105, 110, 115]);
        assert_eq!(scans(new(), 10, |second| Some(second / 107 * 8)), [100, 105, 110, 115]);
        assert_eq!(scans(new(), 10, |second| Some(second / 107 * 9)), [100, 105, 107, 112]);
        assert_eq!(scans(new(), 2000, |second| Some(second / 107 * 100)), [100, 105, 110, 115]);
        assert_eq!(scans(new(), 2000, |second| Some(second / 107 * 101)), [100, 105, 107, 112]);
        assert_eq!(scans(new(), 2000, |second| Some(1 - second / 107)), [100, 105, 107, 112]);
        assert_eq!(scans(new(), 2000, |_| None).len(), 16);
    }

    #[test]
    fn a_larger_fleet_rests_longer_within_bounds() {
        let rest = |fleet| Arrivals { fleet, ..Arrivals::default() }.rest().as_millis();
        assert_eq!([0, 550, 2000, u32::MAX].map(rest), [4500, 4500, 10_000, 14_500]);
    }

    #[test]
    fn a_close_watch_lasts_ten_seconds() {
        let mut arrivals = Arrivals::default();
        arrivals.watch_closely(Uptime(93_000));
        assert_eq!(scans(arrivals, 2000, |_| Some(7)), [100, 101, 102, 107, 112]);
    }
}
