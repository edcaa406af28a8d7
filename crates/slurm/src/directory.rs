//! From an NFS client's address to its node, its jobs and their users.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use headwatch_model::tick::{BusyJob, Client};

use headwatch_model::slurm::{Cluster, JobState, hostlist};
use headwatch_model::trace::{Placement, RunningJob};

const BUSIEST: usize = 3;

#[derive(Default)]
pub struct Directory(HashMap<IpAddr, Placement>);

impl Directory {
    /// `hosts` is /etc/hosts. DNS is never asked, since that can hang.
    pub fn new(cluster: &Cluster, hosts: &str) -> Self {
        let listed = hosts.lines().filter_map(|line| {
            let mut words = line.split('#').next()?.split_whitespace();
            let address: IpAddr = words.next()?.parse().ok()?;
            Some(words.map(move |name| (name, address)))
        });
        let listed: HashMap<&str, IpAddr> = listed.flatten().collect();
        let address = |name: &str| {
            let node = cluster.nodes.get(name)?;
            node.address.parse().ok().or_else(|| listed.get(node.address.as_str()).copied())
        };
        let entries = cluster
            .nodes
            .keys()
            .filter_map(|name| Some((address(name)?, Placement { node: name.clone(), jobs: Vec::new() })));
        let mut entries: HashMap<IpAddr, Placement> = entries.collect();
        for job in cluster.jobs.iter().flatten().filter(|job| job.state == JobState::Running) {
            let owned = RunningJob {
                id: job.family(),
                uid: job.uid.unwrap_or_default(),
                is_array: job.array.is_some(),
            };
            for address in
                hostlist::expand(&job.node_list).unwrap_or_default().iter().filter_map(|name| address(name))
            {
                entries
                    .entry(address)
                    .and_modify(|entry| entry.jobs.extend((!entry.jobs.contains(&owned)).then_some(owned)));
            }
        }
        Self(entries)
    }

    pub fn placement(&self, address: IpAddr) -> Option<&Placement> {
        self.0.get(&address)
    }

    pub fn address(&self, node: &str) -> Option<IpAddr> {
        self.0.iter().find(|(_, placement)| placement.node == node).map(|(address, _)| *address)
    }

    pub fn name(&self, client: &mut Client) {
        if let Some(entry) = self.0.get(&client.address) {
            client.node = Some(entry.node.clone());
            client.jobs =
                entry.jobs.iter().take(3).map(|job| format!("job {} (uid {})", job.id, job.uid)).collect();
        }
    }

    /// From each address's bytes.
    pub fn busiest_jobs(&self, traffic: impl Iterator<Item = (IpAddr, u64)>) -> Vec<BusyJob> {
        let mut total = 0.0;
        let mut jobs: BTreeMap<(u64, u32), (f64, u32, bool)> = BTreeMap::new();
        for (address, bytes) in traffic {
            total += bytes as f64;
            let here = self.0.get(&address).map_or(&[][..], |entry| &entry.jobs);
            for job in here {
                let (sum, nodes, shares) = jobs.entry((job.id, job.uid)).or_default();
                (*sum, *nodes, *shares) =
                    (*sum + bytes as f64 / here.len() as f64, *nodes + 1, *shares || here.len() > 1);
            }
        }
        let busy = jobs.into_iter().filter(|(_, (bytes, ..))| *bytes > 0.0).map(
            |((job, uid), (bytes, nodes, shares_nodes))| BusyJob {
                job,
                uid,
                nodes,
                traffic_percent: (100.0 * bytes / total).round() as u8,
                shares_nodes,
            },
        );
        let mut busy: Vec<BusyJob> = busy.filter(|job| job.traffic_percent > 0).collect();
        busy.sort_by_key(|job| std::cmp::Reverse(job.traffic_percent));
        busy.truncate(BUSIEST);
        busy
    }
}
