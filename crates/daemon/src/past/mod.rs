//! What `status` remembers across restarts.

use headwatch_host::Root;
use headwatch_model::tick::Health;
use headwatch_model::{Report, Settings};
use serde::{Deserialize, Serialize};

/// Its fields are fields of `status --json`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Past {}

impl Past {
    pub fn withhold_private_lines(&mut self) {}
}

/// The control loop calls these, so none may wait.
pub struct Chronicle;

impl Chronicle {
    pub fn start(_: &Root, _: &Settings) -> Self {
        Self
    }

    /// Call once a tick, after the recorder and the alerter have had the report.
    pub fn add(&mut self, _: &mut Report) -> Past {
        Past::default()
    }

    pub fn health(&self) -> Option<Health> {
        None
    }

    /// Call at a clean stop until it returns true.
    pub fn flush(&mut self) -> bool {
        true
    }
}
