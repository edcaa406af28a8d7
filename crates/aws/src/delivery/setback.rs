//! A failure of AWS or of the webhook, as much of it as a lane needs.

use std::time::Duration;

use crate::{Failure, Trouble};

/// However long a server asks for, an alert arrives within about a minute of its being ready.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What became of the parcels in the request.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Unsent,
    /// One of them will never be accepted.
    Invalid,
    /// The others were taken, so none may be sent again.
    PartlyLost,
    /// All were taken, and some other work is left to do.
    Taken,
}

pub(super) struct Setback {
    pub fate: Fate,
    pub detail: String,
    pub fix: String,
    /// It may pass with nobody's help.
    pub is_weather: bool,
    /// How long the server asked to be left alone.
    pub pause: Duration,
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        let fate = match failure.trouble {
            Trouble::Invalid => Fate::Invalid,
            Trouble::PartlyRefused => Fate::PartlyLost,
            Trouble::NoRetention => Fate::Taken,
            _ => Fate::Unsent,
        };
        let is_weather =
            matches!(failure.trouble, Trouble::Unreachable | Trouble::Throttled | Trouble::NoRetention);
        Self { fate, detail: failure.to_string(), fix: failure.fix(), is_weather, pause: Duration::ZERO }
    }
}

impl From<headwatch_webhook::Failure> for Setback {
    fn from(failure: headwatch_webhook::Failure) -> Self {
        Self {
            fate: Fate::Unsent,
            detail: failure.to_string(),
            fix: failure.fix().into(),
            is_weather: failure.is_passing(),
            pause: failure.retry_after().unwrap_or_default().min(LONGEST_PAUSE),
        }
    }
}
