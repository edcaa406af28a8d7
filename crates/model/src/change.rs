//! The two things that headwatch can change, and what came of trying.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Uptime;
use crate::tick::total_threads;

/// The connection limit that a thread count gives while `max_connections` is 0.
pub fn limit_for(threads: u32) -> u32 {
    threads.saturating_add(3).saturating_mul(20)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// One count for each pool.
    Threads { from: Vec<u32>, to: Vec<u32> },
    /// The limit in force depends on `threads` while `from` is 0.
    MaxConnections { from: u32, to: u32, threads: u32 },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Threads,
    MaxConnections,
}

impl Change {
    pub fn setting(&self) -> Setting {
        match self {
            Self::Threads { .. } => Setting::Threads,
            Self::MaxConnections { .. } => Setting::MaxConnections,
        }
    }

    /// Grows the smallest pools first, and shrinks none. An empty pool has no CPUs, and stays so.
    pub fn threads(from: &[u32], total: u32) -> Self {
        let mut to = from.to_vec();
        for _ in total_threads(from)..total {
            if let Some(smallest) = to.iter_mut().filter(|threads| **threads > 0).min() {
                *smallest += 1;
            }
        }
        Self::Threads { from: from.to_vec(), to }
    }

    pub fn target(&self) -> u32 {
        match self {
            Self::Threads { to, .. } => total_threads(to),
            Self::MaxConnections { to, .. } => *to,
        }
    }

    pub fn by_hand(&self) -> String {
        match self {
            Self::Threads { to, .. } => {
                let counts: Vec<String> = to.iter().map(u32::to_string).collect();
                format!("echo {} > /proc/fs/nfsd/pool_threads", counts.join(" "))
            }
            Self::MaxConnections { to, .. } => format!("echo {to} > /proc/fs/nfsd/max_connections"),
        }
    }

    pub fn permanently(&self) -> String {
        match self {
            Self::Threads { .. } => TO_KEEP.into(),
            Self::MaxConnections { .. } => format!("{NO_KEY} {TO_KEEP}"),
        }
    }
}

const TO_KEEP: &str = "To make it permanent, run `headwatch persist`.";
const NO_KEY: &str = "nfs.conf has no key for this.";
/// Ends the event of a raise that has yet to show whether it is worth keeping.
pub const ON_TRIAL: &str = "This is a trial. If it pays, `headwatch persist` makes it permanent.";

/// An event's text, less the advice that ends the event of a raise.
pub fn without_advice(text: &str) -> &str {
    [ON_TRIAL, TO_KEEP, NO_KEY].iter().fold(text, |text, advice| text.trim_end_matches(advice).trim_end())
}

/// How a trial ended. The note that tells of it begins with these words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Succeeded,
    Failed,
    ProvedNothing,
}

impl Verdict {
    /// What `note` says about the trial that made `change`, if it is about that one.
    pub fn in_note(note: &str, change: &Change) -> Option<Self> {
        let Change::Threads { from, .. } = change else { return None };
        let mut verdicts = [Self::Succeeded, Self::Failed, Self::ProvedNothing].into_iter();
        let verdict = verdicts.find(|verdict| note.starts_with(&verdict.to_string()))?;
        note.contains(&format!("going from {} to ", total_threads(from))).then_some(verdict)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Succeeded => "Trial succeeded",
            Self::Failed => "Trial failed",
            Self::ProvedNothing => "Trial proved nothing",
        })
    }
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Threads { from, .. } => {
                write!(out, "nfsd threads from {} to {}", total_threads(from), self.target())
            }
            Self::MaxConnections { from: 0, to, .. } => write!(out, "max_connections to {to}"),
            Self::MaxConnections { from, to, .. } => {
                write!(out, "max_connections from {from} to {to}")
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// When the write returned. Readings begun earlier may predate it.
    pub at: Uptime,
    pub result: Written,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Written {
    /// Written, and read back.
    Confirmed,
    /// The server changed after the decision, so nothing was written.
    Skipped(String),
    Failed(String),
}
