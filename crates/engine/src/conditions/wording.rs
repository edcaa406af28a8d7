//! Fills a signature's texts in, and quotes its lines.

use headwatch_model::log::{KERNEL, LogEvent, ids};
use headwatch_model::text;
use headwatch_signatures::program::{SLURM_COMMAND, SLURM_DAEMON, TABLE};

const MOST_QUOTES: usize = 8;

/// A line of evidence for each of the first few events.
pub(crate) fn quotes<'a>(events: impl Iterator<Item = &'a LogEvent>) -> Vec<String> {
    let mut quotes: Vec<String> = Vec::new();
    // A line about several nodes is an event for each.
    for quote in events.map(quote) {
        if quotes.len() < MOST_QUOTES && !quotes.contains(&quote) {
            quotes.push(quote);
        }
    }
    quotes
}

pub(crate) fn quote(event: &LogEvent) -> String {
    if event.meaning.id == ids::SUPPRESSED {
        let hidden = text::count(event.count, "more network message");
        return format!("The kernel's rate limit hid {hidden}, so the real counts may be higher");
    }
    let who = match event.program.as_str() {
        KERNEL => "Kernel log",
        TABLE => return format!("From a table: {}", event.line),
        SLURM_DAEMON | SLURM_COMMAND => "Slurm",
        "" => "Logged",
        program => program,
    };
    let host = if event.host.is_empty() { String::new() } else { format!(" on {}", event.host) };
    format!("{who}{host}, {}: {}", text::count(event.count, "time"), event.line)
}

/// What a signature's texts can name.
pub(crate) struct Values<'a> {
    pub event: &'a LogEvent,
    pub subjects: &'a [&'a str],
    pub hosts: &'a [&'a str],
    /// What to call a machine that the log does not name.
    pub unnamed_host: &'a str,
    pub cluster: Option<&'a str>,
}

impl Values<'_> {
    fn all(&self, name: &str) -> Vec<&str> {
        match name {
            "subject" | "nodes" => self.subjects.to_vec(),
            "host" => self.hosts.to_vec(),
            "cluster" => Vec::from_iter(self.cluster),
            _ => Vec::from_iter(
                self.event.values.get(name).map(String::as_str).filter(|value| !value.is_empty()),
            ),
        }
    }

    pub fn sentence(&self, template: &str) -> String {
        let template =
            if self.subjects.is_empty() { &template.replace(" ({subject})", "") } else { template };
        self.fill(template, |_, values| text::some_of(values), |_| "(unknown)".into())
    }

    /// A fix gets pasted into a root shell, and a log line can hold anything.
    pub fn fix(&self, template: &str) -> String {
        let is_safe = |value: &str| {
            !value.starts_with('-')
                && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_./:@%+=,-".contains(&byte))
        };
        let first = |name: &str, values: &[&str]| {
            if is_safe(values[0]) { values[0].into() } else { name.to_uppercase() }
        };
        self.fill(template, first, str::to_uppercase)
    }

    /// In one pass, so that braces in a value stay text.
    fn fill(
        &self,
        template: &str,
        present: impl Fn(&str, &[&str]) -> String,
        missing: impl Fn(&str) -> String,
    ) -> String {
        let (mut filled, mut rest) = (String::new(), template);
        for (name, inside) in text::placeholders(template) {
            let Some((before, after)) = rest.split_once(&format!("{{{inside}}}")) else { break };
            filled += before;
            let values = self.all(name);
            if values.is_empty() {
                let words = inside
                    .split_once('|')
                    .map(|(_, words)| words)
                    .or((name == "host").then_some(self.unnamed_host));
                let mut words = words.map_or_else(|| missing(name), String::from);
                if let Some(initial) =
                    words.get_mut(..1).filter(|_| filled.is_empty() || filled.ends_with(". "))
                {
                    initial.make_ascii_uppercase();
                }
                filled += &words;
            } else {
                filled += &present(name, &values);
            }
            rest = after;
        }
        filled + rest
    }
}
