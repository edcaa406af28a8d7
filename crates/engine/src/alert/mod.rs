//! Decides when to wake someone. docs/alerts.md states the rules, and the tests in `paging` hold it to them.
//!
//! Each finding that pages is an incident of its own, so that none can hide or prolong another.

pub mod inert;
mod wording;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
pub use wording::test_alert;

use headwatch_model::finding::FindingKey;
use headwatch_model::{Finding, Kind, Report, Settings, Severity, Uptime};

const HOUR: Duration = Duration::from_secs(3600);
/// Critical findings are let in beyond this; their detectors bound them.
const MOST_KEPT: usize = 64;

/// The longest that one call to AWS or to the webhook may take.
pub const CALL_LIMIT: Duration = Duration::from_secs(10);

/// How long to wait after this many failed calls in a row. With `CALL_LIMIT`, it keeps an alert
/// within a minute of the end of an outage.
pub fn retry_delay(failures: u32) -> Duration {
    Duration::from_millis(500 << failures.min(8)).min(Duration::from_secs(30))
}

/// Its text is as the logs gave it. Whoever sends it passes it through [`inert`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alert {
    pub subject: String,
    pub body: String,
    pub critical: bool,
    /// The one sentence that follows the subject in an SMS.
    pub gist: String,
    pub news: News,
    pub about: Option<FindingKey>,
    /// The open findings that it tells of, cut short. Causes come before their symptoms.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum News {
    #[default]
    Alert,
    Eased,
    Recovered,
    HeldBack,
    Test,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum SilenceState {
    #[default]
    None,
    Silenced,
    /// Its silence has ended, so it is due an alert even if it has had one.
    Lifted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Incident {
    key: FindingKey,
    summary: String,
    since: Timestamp,
    /// How grave the last message said it was; `None` while the hourly cap or a silence holds its alert back.
    told: Option<Severity>,
    flapping: bool,
    #[serde(default)]
    hush: SilenceState,
    /// False for an incident from before the daemon's restart, until its finding is back.
    #[serde(skip)]
    confirmed: bool,
    /// Since when it has been known to be less grave than was told.
    #[serde(skip)]
    better_since: Option<Uptime>,
}

impl Incident {
    fn has_ended(&mut self, report: &Report, settings: &Settings) -> bool {
        let level = self.told.unwrap_or(settings.alerts.severity);
        let stands =
            self.finding(report).is_some_and(|finding| finding.is_outage || finding.severity >= level);
        self.confirmed |= stands;
        if stands || report.cannot_judge(&self.key) {
            self.better_since = None;
            return false;
        }
        let wait = match self {
            Self { flapping: true, .. } => settings.alerts.flapping_hold.0,
            // No tracker has seen this one go, so the waiting is done here, with time for a slow start.
            Self { confirmed: false, .. } => settings.findings.resolve_after.0 * 2,
            _ => Duration::ZERO,
        };
        report.uptime_ms.since(*self.better_since.get_or_insert(report.uptime_ms)) >= wait
    }

    fn finding<'a>(&self, report: &'a Report) -> Option<&'a Finding> {
        report.findings.iter().find(|finding| finding.has_key(&self.key) && !finding.is_forgeable)
    }
}

/// Stored with the daemon's state, so that a restart repeats no alert and drops no recovery.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alerter {
    incidents: Vec<Incident>,
    /// When the last hour's lesser alerts were sent.
    sent: Vec<Uptime>,
    /// The last hour's critical alerts, by the wall clock, so that a reboot loop counts as flapping.
    critical: Vec<(FindingKey, Timestamp)>,
    /// Incidents that came and went while the cap was reached.
    unannounced: Vec<Kind>,
}

impl Alerter {
    pub fn step(&mut self, report: &Report, settings: &Settings) -> Vec<Alert> {
        let now = report.uptime_ms;
        // A time in the future is from before a reboot.
        self.sent.retain(|at| *at <= now && now.since(*at) < HOUR);
        self.critical.retain(|(_, at)| report.time.duration_since(*at).unsigned_abs() < HOUR);

        let pages = report
            .findings
            .iter()
            .filter(|finding| finding.severity >= settings.alerts.severity && !finding.is_forgeable);
        let mut alerts: Vec<Alert> =
            pages.filter_map(|finding| self.announce(finding, report, settings)).collect();
        alerts.extend(self.close_ended(report, settings));

        if alerts.is_empty() && !self.unannounced.is_empty() && self.has_room(settings) {
            self.sent.push(now);
            alerts.push(wording::digest(&settings.cluster.0));
        }
        if let Some(last) = alerts.last_mut() {
            let waiting =
                self.incidents.iter().filter(|it| it.told.is_none() && it.hush != SilenceState::Silenced);
            let waiting: Vec<Kind> = waiting.map(|incident| incident.key.0).collect();
            let ended = std::mem::take(&mut self.unannounced);
            last.body += &wording::held_back(&waiting, &ended, !self.has_room(settings));
        }
        alerts
    }

    /// Takes over the incidents of an earlier run, whose state was slow to be read.
    pub fn adopt(&mut self, earlier: Self) {
        for incident in earlier.incidents {
            if self.incidents.iter().all(|known| known.key != incident.key) {
                self.incidents.push(incident);
            }
        }
        self.sent.extend(earlier.sent);
        self.critical.extend(earlier.critical);
        self.unannounced.extend(earlier.unannounced);
    }

    fn has_room(&self, settings: &Settings) -> bool {
        self.sent.len() < settings.alerts.per_hour.0 as usize
    }

    /// An alert, if `finding` is graver than anyone has been told, or has outlasted its silence.
    fn announce(&mut self, finding: &Finding, report: &Report, settings: &Settings) -> Option<Alert> {
        let (critical, has_room) = (finding.severity == Severity::Critical, self.has_room(settings));
        let known = self.incidents.iter().position(|incident| finding.has_key(&incident.key));
        // A lesser symptom is a line in its cause's alert.
        let cause_pages =
            cause_of(finding, report).is_some_and(|cause| cause.severity >= settings.alerts.severity);
        let incident = match known {
            Some(index) => &mut self.incidents[index],
            None if !critical && (cause_pages || self.incidents.len() >= MOST_KEPT) => return None,
            None => self.incidents.push_mut(Incident {
                key: finding.key(),
                summary: finding.summary.clone(),
                since: finding.since.unwrap_or(report.time),
                told: None,
                flapping: false,
                hush: SilenceState::None,
                confirmed: true,
                better_since: None,
            }),
        };
        incident.hush = match incident.hush {
            _ if finding.silenced => SilenceState::Silenced,
            SilenceState::None => SilenceState::None,
            SilenceState::Silenced | SilenceState::Lifted => SilenceState::Lifted,
        };
        let is_graver = incident.told < Some(finding.severity);
        let is_due =
            incident.hush == SilenceState::Lifted || incident.hush == SilenceState::None && is_graver;
        if !is_due || !critical && !has_room {
            return None;
        }
        if !critical {
            self.sent.push(report.uptime_ms);
        } else if is_graver {
            self.critical.push((finding.key(), report.time));
            let times = self.critical.iter().filter(|(key, _)| finding.has_key(key)).count();
            incident.flapping = times >= settings.alerts.flapping_per_hour.0 as usize;
        }
        incident.told = Some(finding.severity);
        incident.summary.clone_from(&finding.summary);
        let alert = wording::alert(finding, incident, report, settings);
        incident.hush = SilenceState::None;
        Some(alert)
    }

    fn close_ended(&mut self, report: &Report, settings: &Settings) -> Vec<Alert> {
        let (cluster, mut notices) = (&settings.cluster.0, Vec::new());
        self.incidents.retain_mut(|incident| {
            if !incident.has_ended(report, settings) {
                return true;
            }
            let still_pages =
                incident.finding(report).filter(|finding| finding.severity >= settings.alerts.severity);
            match (incident.told, still_pages) {
                (Some(_), Some(finding)) => {
                    notices.push(wording::eased(cluster, incident, finding, report));
                    (incident.told, incident.flapping) = (Some(finding.severity), false);
                    incident.better_since = None;
                    return true;
                }
                (Some(_), None) => notices.push(wording::recovery(cluster, incident, report)),
                (None, _) if incident.hush == SilenceState::Silenced => {}
                (None, _) => self.unannounced.push(incident.key.0),
            }
            false
        });
        self.unannounced.truncate(MOST_KEPT);
        notices
    }
}

/// The report lists a symptom right after its cause and that cause's other symptoms.
fn cause_of<'a>(symptom: &Finding, report: &'a Report) -> Option<&'a Finding> {
    let earlier = report.findings.iter().take_while(|finding| !std::ptr::eq(*finding, symptom));
    earlier.filter(|finding| symptom.is_symptom_of(finding)).last()
}
