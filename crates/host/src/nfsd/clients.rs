//! Counts confirmed NFSv4 clients, which go on existing while their connections are evicted.

use foldhash::{HashSet, HashSetExt};
use headwatch_model::Uptime;

use super::arrivals::Arrivals;
use crate::{Result, Root};

const CLIENTS: &str = "/proc/fs/nfsd/clients";
/// A confirmed client is read again once in this many scans; it can only lapse, and slowly.
const RECHECK_EVERY: u64 = 20;
/// While nobody arrives the count can only fall, which is never urgent.
const SETTLED_RESTS: u32 = 3;

#[derive(Default)]
pub struct Clients {
    confirmed: HashSet<u64>,
    /// Courtesy records can linger for a day, so they are also read only now and then.
    lapsed: HashSet<u64>,
    scans: u64,
    arrivals: Arrivals,
    /// The accepts before the last scan for which it found no new client.
    unconfirmed: u64,
    latest: Option<Result<u32>>,
}

impl Clients {
    /// `accepts` is nfsd's count of them, if that can be read.
    pub fn count(&mut self, root: &Root, accepts: Option<u64>, now: Uptime) -> Result<u32> {
        let arrivals = self.arrivals.since_scan(accepts);
        let is_settled = arrivals == Some(0) && self.unconfirmed == 0;
        let rest = self.arrivals.rest() * if is_settled { SETTLED_RESTS } else { 1 };
        let due = self.arrivals.scan_is_due(accepts, now, rest);
        if let Some(latest) = self.latest.clone().filter(|_| !due) {
            return latest;
        }
        let before = self.confirmed.len();
        let count = self.scan(root);
        // A client is confirmed a moment after it connects.
        self.unconfirmed =
            arrivals.unwrap_or(1).saturating_sub(self.confirmed.len().saturating_sub(before) as u64);
        self.arrivals.scanned(accepts, self.confirmed.len() as u32, now);
        if self.arrivals.are_many(self.unconfirmed) {
            self.arrivals.watch_closely(now);
        }
        self.latest.insert(count).clone()
    }

    fn scan(&mut self, root: &Root) -> Result<u32> {
        let (mut confirmed, mut lapsed) = (HashSet::with_capacity(self.confirmed.len()), HashSet::new());
        self.scans += 1;
        for id in root.list(CLIENTS)?.filter_map(|name| name.parse::<u64>().ok()) {
            let due = id.wrapping_add(self.scans) % RECHECK_EVERY == 0;
            if !due && self.confirmed.contains(&id) {
                confirmed.insert(id);
            } else if !due && self.lapsed.contains(&id) {
                lapsed.insert(id);
            } else if let Ok(info) = root.read(format!("{CLIENTS}/{id}/info")) {
                match info.lines().find_map(|line| line.strip_prefix("status: ")) {
                    // Older kernels print no status.
                    None | Some("confirmed") => confirmed.insert(id),
                    Some("unconfirmed") => false,
                    Some(_) => lapsed.insert(id),
                };
            }
        }
        (self.confirmed, self.lapsed) = (confirmed, lapsed);
        Ok(self.confirmed.len() as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::root::tree;

    #[test]
    fn only_confirmed_clients_count_and_a_lapse_is_noticed() {
        let (_dir, root) = tree(&[
            ("/proc/fs/nfsd/clients/1/info", "status: confirmed\n"),
            ("/proc/fs/nfsd/clients/2/info", "status: courtesy\n"),
            ("/proc/fs/nfsd/clients/3/info", "status: unconfirmed\n"),
            ("/proc/fs/nfsd/clients/4/info", "minor version: 1\n"),
            ("/proc/fs/nfsd/clients/5/vanished", ""),
        ]);
        let mut clients = Clients::default();
        assert_eq!(clients.scan(&root), Ok(2));
        std::fs::write(root.join("/proc/fs/nfsd/clients/1/info"), "status: courtesy\n").unwrap();
        assert_eq!((0..RECHECK_EVERY).map(|_| clients.scan(&root)).last(), Some(Ok(1)));
    }
}
