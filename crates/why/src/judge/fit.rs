//! Which nodes could run a job, and what the others lack.

use std::collections::{BTreeSet, HashSet};

use headwatch_engine::slurm::fit::has_features;
use headwatch_model::slurm::NodeState;
use headwatch_model::text;

use super::verdict::Verdict;
use super::words::{amount, names};
use crate::Who;
use crate::facts::{Case, Facts};
use crate::parse::job::Job;
use crate::parse::node::Node;
use crate::parse::resources::{gres, gres_count, tres};

pub type Nodes<'a> = Vec<(&'a str, &'a Node)>;

pub struct Fit<'a> {
    /// Those of the job's partitions that it has not ruled out by name.
    candidates: Nodes<'a>,
    /// Those that have all that it asks of a node, whatever their state.
    pub suitable: Nodes<'a>,
    /// Those that it asks for by name.
    pub required: Vec<String>,
    /// Whether Slurm showed every node of the partitions.
    pub is_whole: bool,
}

/// What a job asks of each node, or of all of them together.
struct Need<'a> {
    resource: &'a str,
    least: u64,
}

impl Need<'_> {
    fn on(&self, node: &Node) -> u64 {
        match self.resource {
            "node" => 1,
            "cpu" => node.base.cpus.map_or(0, u64::from),
            "mem" => node.base.memory_mib.unwrap_or(0),
            "temporary disk" => node.disk_mib,
            name => gres_count(&node.base.gres, name),
        }
    }

    fn free_on(&self, node: &Node) -> u64 {
        self.on(node).saturating_sub(match self.resource {
            "cpu" => node.base.allocated_cpus.map_or(0, u64::from),
            "mem" => node.allocated_mib,
            name => tres(&node.allocated, &format!("gres/{name}")).unwrap_or(0),
        })
    }
}

fn of_each_node(job: &Job) -> Vec<Need<'_>> {
    let plain = [
        ("cpu", job.cpus_per_node),
        ("mem", job.memory_per_node().unwrap_or(0)),
        ("temporary disk", job.disk_mib),
    ];
    plain
        .into_iter()
        .chain(gres(&job.gres_per_node))
        .map(|(resource, least)| Need { resource, least })
        .collect()
}

fn of_all_nodes(job: &Job) -> Vec<Need<'_>> {
    let plain = [("node", job.node_count()), ("cpu", job.base.cpus.map_or(1, u64::from))];
    plain
        .into_iter()
        .chain(gres(&job.gres_per_job))
        .map(|(resource, least)| Need { resource, least })
        .collect()
}

fn meets_constraint(job: &Job, features: &str) -> bool {
    job.constraint.is_empty() || has_features(features, &job.constraint)
}

fn sum(nodes: &Nodes, figure: impl Fn(&Node) -> u64) -> u64 {
    nodes.iter().fold(0, |sum, (_, node)| sum.saturating_add(figure(node)))
}

/// It takes jobs now, or would be started for one.
pub fn is_usable(node: &Node) -> bool {
    let state = node.base.state;
    let is_silent = state.any(NodeState::SILENT) && !state.any(NodeState::ASLEEP | NodeState::WAKING);
    state.any(NodeState::IDLE | NodeState::BUSY)
        && !state.out_of_service()
        && !is_silent
        && !state.any(NodeState::LEAVING)
}

impl<'a> Fit<'a> {
    pub fn of(case: &Case, facts: &'a Facts) -> Option<Self> {
        Self::within(&case.job.base.partitions, case, facts)
    }

    pub fn within(partitions: &str, case: &Case, facts: &'a Facts) -> Option<Self> {
        let job = &case.job;
        let mut candidates: Nodes =
            facts.nodes.as_ref()?.iter().map(|(name, node)| (name.as_str(), node)).collect();
        candidates.retain(|(_, node)| node.is_in(partitions));
        let is_whole = partitions.split(',').all(|name| {
            let total = facts.partition(name).and_then(|it| it.get("TotalNodes")?.parse().ok());
            total.is_some_and(|total| candidates.iter().filter(|(_, node)| node.is_in(name)).count() >= total)
        });
        let [required, excluded] = [&job.required_nodes, &job.excluded_nodes].map(|list| names(list));
        let [named, excluded] =
            [&required, &excluded].map(|names| HashSet::<&str>::from_iter(names.iter().map(String::as_str)));
        let takes_only_those = required.len() as u64 >= job.node_count();
        candidates
            .retain(|(name, _)| !excluded.contains(name) && (!takes_only_those || named.contains(name)));
        let needs = of_each_node(job);
        let suits = |(_, node): &&(&str, &Node)| {
            needs.iter().all(|need| need.on(node) >= need.least) && meets_constraint(job, &node.base.features)
        };
        Some(Self {
            suitable: candidates.iter().filter(suits).copied().collect(),
            candidates,
            required,
            is_whole,
        })
    }

    /// Whether these nodes, with no other job on them, could run the job.
    pub fn is_enough(&self, job: &Job, nodes: &Nodes) -> bool {
        let present = HashSet::<&str>::from_iter(nodes.iter().map(|(name, _)| *name));
        // From Slurm 23.11, a job may list more nodes than it needs, and take any of them.
        let needs_each = self.required.len() as u64 <= job.node_count();
        (!needs_each || self.required.iter().all(|name| present.contains(name.as_str())))
            && of_all_nodes(job).iter().all(|need| sum(nodes, |node| need.on(node)) >= need.least)
    }

    /// Those of `nodes` that have room for the job's share now.
    pub fn with_room(job: &Job, nodes: &Nodes<'a>) -> Nodes<'a> {
        let needs = of_each_node(job);
        nodes
            .iter()
            .filter(|(_, node)| needs.iter().all(|need| need.free_on(node) >= need.least))
            .copied()
            .collect()
    }

    /// What the partition lacks, if it could not run the job even when empty and well.
    pub fn lack(&self, job: &Job) -> Option<Verdict> {
        if self.is_enough(job, &self.suitable) || !self.is_whole {
            return None;
        }
        let mut lacks = Vec::new();
        for need in of_each_node(job) {
            let most = self.candidates.iter().map(|(_, node)| need.on(node)).max().unwrap_or(u64::MAX);
            let [asked, offered] = [need.least, most].map(|figure| amount(figure, need.resource));
            lacks.extend(
                (most < need.least)
                    .then(|| format!("it needs {asked} on a node, and the most that any has is {offered}")),
            );
        }
        let features = || self.candidates.iter().map(|(_, node)| &node.base.features);
        if features().next().is_some() && !features().any(|its| meets_constraint(job, its)) {
            let offered =
                BTreeSet::from_iter(features().flat_map(|its| its.split(',')).filter(|it| !it.is_empty()));
            let offered =
                if offered.is_empty() { "none".into() } else { text::some_of(&Vec::from_iter(offered)) };
            lacks.push(format!("no node has the features {} (they have: {offered})", job.constraint));
        }
        let short = of_all_nodes(job).into_iter().find_map(|need| {
            let total = sum(&self.suitable, |node| need.on(node));
            let [asked, offered] = [need.least, total].map(|figure| amount(figure, need.resource));
            (total < need.least).then(|| match need.resource {
                "node" => format!("it needs {asked}, and the number of nodes that suit it is {total}"),
                _ => format!("it needs {asked}, and the nodes that suit it have {offered} in all"),
            })
        });
        let first = match lacks.is_empty() {
            true => short.unwrap_or_else(|| {
                format!("some of the nodes that it names ({}) do not suit it", job.required_nodes)
            }),
            false => lacks.remove(0),
        };
        let summary = format!("Job {} cannot start in partition {}: {first}.", job.id, job.base.partitions);
        Some(
            Verdict::new("no-such-node", Who::User, summary)
                .maybe(lacks.into_iter().map(|lack| format!("Also, {lack}")))
                .evidence(format!("Nodes that it may use: {}", self.candidates.len()))
                .fix("Submit it again with a smaller request or another partition. `sinfo -o '%P %D %c %m %G %f'` shows what the nodes have."),
        )
    }
}
