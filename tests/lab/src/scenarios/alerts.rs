//! Alerts by every path, and silences.

use super::Scenario;

pub const SCENARIOS: &[Scenario] = &[];
