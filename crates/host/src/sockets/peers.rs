//! What is remembered about each client address between scans.

use std::net::IpAddr;
use std::time::Duration;

use foldhash::{HashMap, HashMapExt};
use headwatch_model::Uptime;
use headwatch_model::tick::{Client, Sockets};

use super::Socket;

const MOST_PEERS: usize = 100_000;
pub const BUSIEST: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    pub bytes: u64,
    pub packets: u64,
}

impl std::ops::AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.packets = self.packets.saturating_add(other.packets);
    }
}

impl Traffic {
    /// This part's share of the bytes and of the packets.
    pub fn percent_of(self, total: Self) -> (u8, u8) {
        let percent = |part: u64, total: u64| (100.0 * part as f64 / total.max(1) as f64).round() as u8;
        (percent(self.bytes, total.bytes), percent(self.packets, total.packets))
    }
}

#[derive(Default)]
struct Peer {
    connections: u32,
    /// The most connections that it has held lately. Any more are first connections.
    most: u32,
    most_at: Uptime,
    /// Between the last two measurements.
    traffic: Traffic,
}

#[derive(Default)]
pub struct Peers {
    peers: HashMap<IpAddr, Peer>,
    counted_at: Uptime,
    /// The last scan's addresses, unless an earlier connection is still being waited for.
    settled: Vec<IpAddr>,
    median_connections: Option<u32>,
    first_connections: u64,
    /// Each socket's counters at the last measurement.
    counters: Option<(Uptime, HashMap<u64, Traffic>)>,
    /// All the traffic between the last two measurements, and the time between them.
    total: Traffic,
    seconds: f64,
    busiest: Vec<Client>,
}

impl Peers {
    pub fn count(&mut self, sockets: &[Socket], now: Uptime, window: Duration) {
        let addresses = || sockets.iter().filter_map(|socket| socket.peer);
        let earlier = std::mem::replace(&mut self.counted_at, now);
        // Most seconds nothing comes or goes, and the kernel lists the same sockets in the same order.
        if self.settled.iter().copied().eq(addresses()) && !self.settled.is_empty() {
            return;
        }
        for peer in self.peers.values_mut() {
            if std::mem::take(&mut peer.connections) == peer.most {
                peer.most_at = earlier;
            }
        }
        for address in addresses() {
            if self.peers.len() < MOST_PEERS || self.peers.contains_key(&address) {
                self.peers.entry(address).or_default().connections += 1;
            }
        }
        self.peers.retain(|_, peer| {
            self.first_connections += u64::from(peer.connections.saturating_sub(peer.most));
            if peer.connections >= peer.most || now.since(peer.most_at) > window {
                (peer.most, peer.most_at) = (peer.connections, now);
            }
            peer.most > 0
        });
        let none_missing = self.peers.values().all(|peer| peer.connections == peer.most);
        self.settled = addresses().filter(|_| none_missing).collect();

        let mut counts: Vec<u32> =
            self.peers.values().map(|peer| peer.connections).filter(|count| *count > 0).collect();
        let middle = counts.len() / 2;
        self.median_connections = (counts.len() >= 10).then(|| *counts.select_nth_unstable(middle).1);
    }

    pub fn measured_at(&self) -> Option<Uptime> {
        self.counters.as_ref().map(|(at, _)| *at)
    }

    pub fn measure(&mut self, sockets: &[Socket], now: Uptime) {
        let mut counters = HashMap::with_capacity(sockets.len());
        counters.extend(sockets.iter().filter_map(|socket| socket.traffic));
        let Some((then, earlier)) = self.counters.replace((now, counters)) else { return };
        self.peers.values_mut().for_each(|peer| peer.traffic = Traffic::default());
        let mut total = Traffic::default();
        for (address, (cookie, counters)) in sockets.iter().filter_map(|s| s.peer.zip(s.traffic)) {
            let earlier = earlier.get(&cookie).copied().unwrap_or_default();
            let grown = Traffic {
                bytes: counters.bytes.saturating_sub(earlier.bytes),
                packets: (counters.packets as u32).wrapping_sub(earlier.packets as u32).into(),
            };
            if grown.bytes > 0 {
                total += grown;
                self.peers.entry(address).and_modify(|peer| peer.traffic += grown);
            }
        }
        let weight = |traffic: Traffic| {
            traffic.bytes as f64 / total.bytes.max(1) as f64
                + traffic.packets as f64 / total.packets.max(1) as f64
        };
        let heavier = |a: &(IpAddr, Traffic), b: &(IpAddr, Traffic)| {
            weight(b.1).total_cmp(&weight(a.1)).then(a.0.cmp(&b.0))
        };
        let mut active: Vec<_> = self.iter().filter(|(_, traffic)| traffic.bytes > 0).collect();
        if active.len() > BUSIEST {
            active.select_nth_unstable_by(BUSIEST, heavier);
            active.truncate(BUSIEST);
        }
        active.sort_unstable_by(heavier);
        (self.total, self.seconds) = (total, now.since(then).as_secs_f64());
        self.busiest = active.into_iter().map(|(address, _)| self.client(address)).collect();
    }

    pub fn client(&self, address: IpAddr) -> Client {
        let traffic = self.peers.get(&address).map(|peer| peer.traffic).unwrap_or_default();
        let (bytes_percent, packets_percent) = traffic.percent_of(self.total);
        Client {
            address,
            node: None,
            jobs: Vec::new(),
            bytes_per_second: self.per_second(traffic.bytes),
            packets_per_second: self.per_second(traffic.packets),
            bytes_percent,
            packets_percent,
            disk_requests_per_second: None,
        }
    }

    pub fn per_second(&self, amount: u64) -> u64 {
        (amount as f64 / self.seconds.max(0.001)).round() as u64
    }

    /// Each address, and its latest traffic.
    pub fn iter(&self) -> impl Iterator<Item = (IpAddr, Traffic)> {
        self.peers.iter().map(|(address, peer)| (*address, peer.traffic))
    }

    pub fn totals(&self) -> Sockets {
        Sockets {
            connections_per_peer: self.median_connections,
            peers: self.peers.len() as u32,
            first_connections: self.first_connections,
            busiest: self.busiest.clone(),
            ..Sockets::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Duration = Duration::from_secs(60);

    fn socket(host: u8, bytes: u64) -> Socket {
        let traffic = Some((host.into(), Traffic { bytes, packets: bytes / 100 }));
        Socket { peer: Some([10, 0, 0, host].into()), inode: 0, queued: 0, traffic }
    }

    #[test]
    fn an_evicted_client_stays_a_peer_and_its_return_is_no_first_connection() {
        let mut peers = Peers::default();
        for (second, host) in [(0, 1), (100, 1), (101, 2), (102, 1)] {
            peers.count(&[socket(host, 0)], Uptime(second * 1000), WINDOW);
        }
        assert_eq!((peers.totals().peers, peers.totals().first_connections), (2, 2));
        peers.count(&[socket(1, 0)], Uptime(170_000), WINDOW);
        assert_eq!(peers.totals().peers, 1);
    }

    #[test]
    fn the_busiest_is_who_moves_most_now_not_who_has_moved_most() {
        let mut peers = Peers::default();
        for (at, bytes) in [(0, [9_000_000, 0]), (5000, [9_001_000, 9000])] {
            let open = [socket(1, bytes[0]), socket(2, bytes[1])];
            peers.count(&open, Uptime(at), WINDOW);
            peers.measure(&open, Uptime(at));
        }
        let first = &peers.totals().busiest[0];
        assert_eq!(
            (first.address, first.bytes_per_second, first.bytes_percent),
            ([10, 0, 0, 2].into(), 1800, 90)
        );
    }
}
