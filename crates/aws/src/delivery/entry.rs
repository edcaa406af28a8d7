use std::time::Duration;

use headwatch_engine::alert::Alert;
use headwatch_engine::metrics::Batch;
use headwatch_model::Settings;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::LogEvent;

/// Each service has a queue of its own, so that one's outage holds up no other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Service {
    Metrics,
    Logs,
    Sns,
    Webhook,
}

impl Service {
    pub const ALL: [Self; 4] = [Self::Metrics, Self::Logs, Self::Sns, Self::Webhook];

    pub fn name(self) -> &'static str {
        match self {
            Self::Metrics => "cloudwatch",
            Self::Logs => "cloudwatch-logs",
            Self::Sns => "sns",
            Self::Webhook => "webhook",
        }
    }

    pub fn carries_alerts(self) -> bool {
        matches!(self, Self::Sns | Self::Webhook)
    }

    pub fn enabled(self, settings: &Settings) -> bool {
        match self {
            Self::Metrics => settings.sends_metrics(),
            Self::Logs => settings.sends_logs(),
            Self::Sns => settings.sends_alerts(),
            Self::Webhook => settings.posts_alerts(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    Metrics(Batch),
    Log(LogEvent),
    Alert(Alert),
    /// An alert for the webhook.
    Post(Alert),
}

impl Content {
    pub fn alert(&self) -> Option<&Alert> {
        if let Self::Alert(alert) | Self::Post(alert) = self { Some(alert) } else { None }
    }
}

/// One thing to deliver, as it is stored in the spool.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SpoolEntry {
    pub version: u32,
    /// Unique, and sorts by time.
    pub id: String,
    pub time: Timestamp,
    pub content: Content,
}

impl SpoolEntry {
    pub const VERSION: u32 = 1;

    pub fn service(&self) -> Service {
        match self.content {
            Content::Metrics(_) => Service::Metrics,
            Content::Log(_) => Service::Logs,
            Content::Alert(_) => Service::Sns,
            Content::Post(_) => Service::Webhook,
        }
    }

    /// Whether it is still wanted, and of an age that CloudWatch accepts. An alert always is:
    /// the alerter will not make it again, and a step of the clock could age it in a second.
    pub fn timely(&self, now: Timestamp, keep: Duration) -> bool {
        let age = now.duration_since(self.time);
        self.service().carries_alerts()
            || age.as_secs() <= keep.as_secs() as i64 && age > SignedDuration::from_hours(-2)
    }
}
