use headwatch_model::report::{Figures, Mode};
use headwatch_model::tick::{Health, State};
use headwatch_model::{Report, text};

use headwatch_recorder::BeforeReboot;

use super::{clock, findings, row};
use crate::protocol::Status;

pub fn render(status: &Status) -> String {
    let report = &status.report;
    let origin = match &status.daemon {
        Some(daemon) => format!("The daemon (pid {}) is {}.", daemon.pid, mode(report)),
        None => "No daemon answered: this is a brief sample, and nothing is acting.".into(),
    };
    let scope = if status.daemon.is_none() { ", as far as a brief sample shows" } else { "" };
    let losses = status.daemon.iter().flat_map(|daemon| &daemon.losses);
    let losses = losses.map(|(name, count)| format!("{count} {}", name.replace('_', " ")));
    let lost_records = report.figures.kernel_records_lost.filter(|lost| *lost > 0);
    let lost_events = report.figures.trace_events_lost.filter(|lost| *lost > 0);
    let losses = losses.chain(lost_events.map(|lost| format!("{lost} trace events")));
    let decision =
        report.last_decision.iter().map(|decision| format!("{}: {}", clock(decision.time), decision.text));
    [
        format!("{}: {}{scope}\n{origin}\n", status.cluster, findings::verdict(&report.findings)),
        findings::render(&report.findings),
        status.before_reboot.as_ref().map(before_reboot).unwrap_or_default(),
        "\n".into(),
        figures(&report.figures),
        row("Busiest", busiest(report)),
        row("Decision", decision),
        row("Silenced", super::silences::lines(report)),
        row("Not checked", &status.unchecked),
        row("Sources", health(&report.sources)),
        row("Outputs", health(&report.sinks)),
        row("Lost", losses.chain(lost_records.map(|lost| format!("{lost} kernel log records")))),
    ]
    .concat()
}

/// By load on the disks. Traffic only decides when there is none, or it cannot be traced.
fn busiest(report: &Report) -> Vec<String> {
    if !report.heaviest_on_disk.is_empty() {
        return report.heaviest_on_disk.iter().map(ToString::to_string).collect();
    }
    let jobs = report.busiest_jobs.iter().map(ToString::to_string);
    jobs.chain(report.busiest_clients.iter().map(ToString::to_string)).collect()
}

fn before_reboot(before: &BeforeReboot) -> String {
    let findings = before
        .findings
        .iter()
        .map(|finding| format!("{} {}: {}", finding.severity, finding.kind, finding.summary));
    let findings = findings.chain(before.findings.is_empty().then(|| "none were open".into()));
    [
        format!(
            "\nThe head went down uncleanly just after {}. `headwatch report` tells more. Then:\n",
            clock(before.time)
        ),
        row("Findings", findings),
        figures(&before.figures),
        row("Decision", &before.last_decision),
        "Now:".into(),
    ]
    .concat()
}

pub fn mode(report: &Report) -> String {
    let until = report.mode_until.map_or("`headwatch resume`".into(), clock);
    match report.mode {
        Mode::Acting => "acting when needed".into(),
        Mode::DryRun => "in a dry run: it watches, and changes nothing".into(),
        Mode::Paused => format!("paused until {until}"),
        Mode::StandingDown => format!("standing down until {until}, after an administrator's decrease"),
    }
}

/// Unknown figures are left out, and so is a row with none.
fn figures(all: &Figures) -> String {
    macro_rules! known {
        ($label:literal: $($value:expr => $format:literal),* $(,)?) => {{
            let parts: Vec<String> = [$($value.map(|value| format!($format, value))),*].into_iter().flatten().collect();
            row($label, (!parts.is_empty()).then(|| parts.join(", ")))
        }};
    }
    let bytes = |amount: Option<f64>| amount.map(text::bytes);
    [
        known!("Threads": all.threads => "{}", all.threads_busy => "{} busy", all.thread_ceiling => "ceiling {}"),
        known!("Connections":
            all.connections => "{}",
            all.connection_limit => "limit {}",
            all.connections_unlimited.then_some("no limit on mounted clients") => "{} on this kernel",
            all.connection_demand => "demand {}",
            all.reconnects_per_second => "{:.0} reconnects/s",
        ),
        known!("Requests":
            all.requests_per_second => "{:.0}/s",
            all.waited_percent => "{:.0}% waited",
            bytes(all.read_bytes_per_second) => "{}/s read",
            bytes(all.written_bytes_per_second) => "{}/s written",
        ),
        known!("Latency": all.latency_ms => "{}"),
        known!("Disk": all.disk.as_ref() => "{}", all.disk_iops => "{:.0} IOPS", all.disk_wait_ms => "{:.0} ms wait"),
        known!("Host":
            all.cpu_percent => "CPU {:.0}% busy",
            all.steal_percent => "{:.0}% stolen",
            bytes(all.memory_available_bytes.map(|amount| amount as f64)) => "{} of memory available",
        ),
        known!("Slurm":
            all.slurm_nodes_up => "nodes: {} up",
            all.slurm_nodes_powering_up => "{} powering up",
            all.slurm_nodes_unhealthy => "{} unhealthy",
            all.slurm_pending_jobs => "jobs pending: {}",
            all.slurm_response_ms => "answers in {} ms",
            all.slurm_requests_per_second => "{:.0} requests/s",
        ),
    ]
    .concat()
}

pub fn health(all: &[Health]) -> Vec<String> {
    let states = [
        (State::Failing, "FAILING"),
        (State::Ok, "ok"),
        (State::Starting, "waiting"),
        (State::Absent, "absent"),
    ];
    let lines = states.into_iter().flat_map(|(state, word)| {
        by_detail(all.iter().filter(move |health| health.state == state)).into_iter().map(
            move |(names, detail)| {
                if detail.is_empty() {
                    format!("{word}: {names}")
                } else {
                    format!("{word}: {names} ({detail})")
                }
            },
        )
    });
    lines.collect()
}

/// Joins the names of those that have the same thing to say.
pub fn by_detail<'a>(all: impl IntoIterator<Item = &'a Health>) -> Vec<(String, &'a str)> {
    let mut groups: Vec<(String, &str)> = Vec::new();
    for health in all {
        match groups.iter_mut().find(|(_, detail)| *detail == health.detail) {
            Some((names, _)) => *names += &format!(", {}", health.name),
            None => groups.push((health.name.clone(), &health.detail)),
        }
    }
    groups
}
