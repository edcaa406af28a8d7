//! Times as people type them.

use jiff::Timestamp;
use jiff::tz::TimeZone;

pub fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    let ago = || {
        Timestamp::now()
            .checked_sub(humantime::parse_duration(text.to_lowercase().trim_end_matches(" ago")).ok()?)
            .ok()
    };
    let in_utc = || TimeZone::UTC.to_timestamp(text.trim_end_matches(" UTC").parse().ok()?).ok();
    (text.parse().ok().or_else(in_utc).or_else(ago))
        .ok_or("expected a duration such as 2h, or a UTC time such as \"2026-01-31 03:00\"")
}
