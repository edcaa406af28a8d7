//! `headwatch why`, on a real Slurm.

use super::Scenario;

pub const SCENARIOS: &[Scenario] = &[];
