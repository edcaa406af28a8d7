//! The report: one HTML page with no script, which needs no network. All text is escaped by `html!`.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use headwatch_model::change::Change;
use headwatch_model::report::EventKind;
use headwatch_model::text::{self, printable};
use headwatch_model::tick::{BusyJob, Client, Party};
use headwatch_model::{Finding, Kind, Severity};
use headwatch_recorder::Step;
use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::plot::Plots;
use super::redact::Redactor;
use super::{clock, findings};
use crate::incident::{Moment, Story};

const MOST_TRACKED: usize = 10_000;
const MOST_LISTED: usize = 8;
const MOST_MOMENTS: usize = 300;

#[derive(Default)]
pub struct Page {
    cluster: String,
    span: Option<(Timestamp, Timestamp)>,
    story: Story,
    plots: Plots,
    /// Each at its busiest, with its bytes over the whole span.
    clients: HashMap<IpAddr, (u64, Client)>,
    jobs: HashMap<u64, (u64, BusyJob)>,
    /// Likewise, with its load on the disks.
    parties: HashMap<String, (u64, Party)>,
    redactor: Option<RefCell<Redactor>>,
}

impl Page {
    pub fn new(redact: bool) -> Self {
        Self { redactor: redact.then(RefCell::default), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.span.is_none()
    }

    pub fn add(&mut self, step: &Step) {
        let report = step.report;
        self.cluster.clone_from(&step.frame.settings.cluster.0);
        self.span = Some((self.span.map_or(report.time, |(first, _)| first), report.time));
        self.story.add(report);
        self.plots.add(report.time, &report.figures);
        self.redactor.iter_mut().for_each(|redactor| redactor.get_mut().learn(&step.frame.tick));
        for client in &report.busiest_clients {
            if self.clients.len() < MOST_TRACKED || self.clients.contains_key(&client.address) {
                let (bytes, peak) = self.clients.entry(client.address).or_insert_with(|| (0, client.clone()));
                *bytes = bytes.saturating_add(client.bytes_per_second);
                if client.bytes_per_second > peak.bytes_per_second {
                    peak.clone_from(client);
                }
            }
        }
        for party in &report.heaviest_on_disk {
            let name = party.name();
            if self.parties.len() < MOST_TRACKED || self.parties.contains_key(&name) {
                let (load, peak) = self.parties.entry(name).or_insert_with(|| (0, party.clone()));
                *load = load.saturating_add(party.disk.load() as u64);
                if party.disk.load() > peak.disk.load() {
                    peak.clone_from(party);
                }
            }
        }
        for job in report.busiest_jobs.iter().take(MOST_TRACKED.saturating_sub(self.jobs.len())) {
            let (weight, peak) = self.jobs.entry(job.job).or_insert_with(|| (0, job.clone()));
            *weight += u64::from(job.traffic_percent);
            if job.traffic_percent > peak.traffic_percent {
                peak.clone_from(job);
            }
        }
    }

    fn plain(&self, text: &str) -> String {
        let text = printable(text);
        self.redactor.as_ref().map_or(text.clone(), |redactor| redactor.borrow_mut().redact(&text))
    }

    /// Backquotes mark commands.
    fn rich(&self, text: &str) -> Markup {
        html! { @for (index, part) in self.plain(text).split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
    }

    /// `notes` are about the recording itself.
    pub fn render(&self, notes: Vec<(Option<Timestamp>, String)>, crashes: &[Timestamp]) -> String {
        let mut found = self.story.findings();
        if self.redactor.is_some() {
            found.iter_mut().for_each(Finding::withhold_private_lines);
        }
        let (first, last) = self.span.unwrap_or_default();
        let cluster = if self.redactor.is_some() { "a cluster" } else { &self.cluster };
        let raises: Vec<&Moment> =
            self.story.moments.iter().filter(|moment| moment.kind == EventKind::Raised).collect();
        let marks: Vec<_> = raises.iter().map(|raise| (raise.time, self.plain(&raise.text))).collect();
        let crash = notes.iter().rfind(|(time, _)| time.is_some_and(|time| crashes.contains(&time)));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "headwatch: " (cluster) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    p.quiet { "headwatch report for " (cluster) ", " (clock(first)) " to " (clock(last)) }
                    div class={ "verdict " (found.first().map_or(Severity::Info, |finding| finding.severity)) } {
                        b { (findings::verdict(&found)) }
                        h1 { (self.plain(found.first().map_or("headwatch saw no problem in this span.", |finding| &finding.summary))) }
                        @if let Some(proof) = found.first().and_then(|finding| finding.evidence.first()) { p { (self.rich(proof)) } }
                        p { "headwatch made " (text::count(raises.len(), "raise")) ". "
                            @if let Some((Some(time), note)) = crash { (clock(*time)) ": " (self.plain(note)) "." } }
                    }
                    h2 { "Timeline" }
                    (self.timeline(&notes))
                    h2 { "Plots" }
                    p.quiet { "Peaks, in UTC. Green markers are headwatch's raises." }
                    (self.plots.render(&marks))
                    @if !found.is_empty() { h2 { "Findings" } }
                    @for finding in &found { (self.finding(finding)) }
                    h2 { "Clients and jobs" }
                    (self.culprits())
                    h2 { "The lasting fix" }
                    (self.lasting_fix(&found))
                }
            }
        };
        page.into_string()
    }

    fn timeline(&self, notes: &[(Option<Timestamp>, String)]) -> Markup {
        let first = self.span.unwrap_or_default().0;
        let noted = notes
            .iter()
            .map(|(time, text)| (time.unwrap_or(first), "recording", "warning".into(), text, false));
        let told = self.story.moments.iter().map(|moment| {
            let (label, class) = match (moment.kind, moment.severity) {
                (_, Some(severity)) => {
                    (if moment.is_symptom { "symptom" } else { "cause" }, severity.to_string())
                }
                (EventKind::Raised, _) => ("action", "raised".into()),
                (EventKind::WouldRaise | EventKind::Refused, _) => ("no action", "warning".into()),
                (EventKind::Resolved, _) => ("over", "info".into()),
                _ => ("note", "quiet".into()),
            };
            (moment.time, label, class, &moment.text, moment.is_symptom)
        });
        let mut rows: Vec<_> = told.chain(noted).collect();
        rows.sort_by_key(|row| row.0);
        let hidden = rows.len().saturating_sub(MOST_MOMENTS);
        html! {
            @if rows.is_empty() { p.quiet { "Nothing happened." } }
            @if hidden > 0 { p.quiet { "Only the last " (MOST_MOMENTS) " events are shown; --since and --until choose others." } }
            table { @for (time, label, class, text, is_symptom) in &rows[hidden..] {
                tr { td { time { (time.strftime("%-d %b %T")) } } td class={ "label " (class) } { (label) } td.symptom[*is_symptom] { (self.rich(text)) } }
            } }
        }
    }

    fn finding(&self, finding: &Finding) -> Markup {
        let rows = [
            ("Evidence", finding.evidence.as_slice()),
            ("Files", &finding.files),
            ("Ruled out", &finding.ruled_out),
            ("headwatch", finding.action.as_slice()),
        ];
        html! {
            article class={ (finding.severity) @if finding.symptom_of.is_some() { " symptom" } } {
                h3 { (finding.severity) " " (finding.kind) span.quiet { ", " (finding.certainty) @if let Some(span) = findings::span(finding) { ", " (span) } } }
                p { (self.rich(&finding.summary)) }
                table { @for (label, lines) in rows.iter().filter(|(_, lines)| !lines.is_empty()) {
                    tr { th { (label) } td { @for line in *lines { div { (self.rich(line)) } } } }
                } }
            }
        }
    }

    fn culprits(&self) -> Markup {
        fn heaviest<K, T: ToString>(all: &HashMap<K, (u64, T)>) -> Vec<String> {
            let mut all: Vec<_> =
                all.values().map(|(weight, item)| (std::cmp::Reverse(*weight), item.to_string())).collect();
            all.sort();
            all.into_iter().take(MOST_LISTED).map(|(_, text)| text).collect()
        }
        let lines = [heaviest(&self.jobs), heaviest(&self.clients)].concat();
        html! {
            @if !self.parties.is_empty() {
                p.quiet { "The heaviest on the disks over the span, each at its peak." }
                ul { @for line in heaviest(&self.parties) { li { (self.plain(&line)) } } }
            }
            p.quiet { (if lines.is_empty() { "No client traffic was recorded." } else { "The most traffic over the span, each at its peak. Traffic that the cache answers slows nobody." }) }
            ul { @for line in lines { li { (self.plain(&line)) } } }
        }
    }

    fn lasting_fix(&self, found: &[Finding]) -> Markup {
        let causes =
            found.iter().filter(|finding| finding.severity > Severity::Info && finding.symptom_of.is_none());
        // Once headwatch has raised something, what is left is to keep it.
        let raised = &self.story.raised;
        let cured = |kind| {
            !raised.is_empty() && matches!(kind, Kind::NFSD_CONNECTION_LIMIT | Kind::NFSD_THREAD_STARVATION)
        };
        let open = causes.filter(|finding| !cured(finding.kind)).map(|finding| finding.fix.clone());
        let mut told = HashSet::new();
        let fixes = open.chain(raised.iter().map(Change::permanently));
        let fixes: Vec<String> = fixes.filter(|fix| told.insert(fix.clone())).collect();
        html! { @if fixes.is_empty() { p.quiet { "None is needed." } } ul { @for fix in fixes { li { (self.rich(&fix)) } } } }
    }
}
