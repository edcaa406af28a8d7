//! Replaces hosts, addresses and users with stand-ins, the same one each time.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use headwatch_model::Tick;
use headwatch_model::tick::{SlurmPoll, Who};

const MOST_NAMES: usize = 200_000;

#[derive(Default)]
pub struct Redactor {
    cluster: String,
    hosts: HashSet<String>,
    users: HashSet<String>,
    stand_ins: HashMap<&'static str, HashMap<String, usize>>,
}

impl Redactor {
    /// Host names have no shape to know them by, so they are collected from the data.
    pub fn learn(&mut self, tick: &Tick, cluster: &str) {
        cluster.clone_into(&mut self.cluster);
        let mut names: Vec<&String> =
            tick.sockets.value().iter().flat_map(|s| &s.busiest).flat_map(|client| &client.node).collect();
        if let Some(SlurmPoll::Answered(survey)) = tick.slurm.value() {
            names.extend(survey.faults.iter().flat_map(|fault| &fault.nodes));
            names.extend(
                survey
                    .controller
                    .iter()
                    .flat_map(|load| &load.busiest_user)
                    .filter(|user| user.uid != 0)
                    .map(|user| &user.name),
            );
            names.extend(survey.overloaded.iter().map(|node| &node.name));
            names.extend(
                survey
                    .topology
                    .iter()
                    .flat_map(|broken| broken.nodes_on_no_switch.iter().chain(&broken.islands)),
            );
            names.extend(
                survey.queue.iter().flat_map(|queue| &queue.waiting).flat_map(|waiting| &waiting.names),
            );
        }
        for party in tick.latency.value().into_iter().flat_map(|it| it.culprits.iter().chain(&it.heaviest)) {
            match &party.who {
                Who::Client { node, .. } => names.extend(node),
                Who::Job { .. } | Who::User { .. } => names.extend(&party.members),
                Who::Process { .. } => {}
            }
            let users = party.users.iter().filter_map(|user| Some(user.split_once(" (uid ")?.0.to_owned()));
            self.users.extend(users.take(MOST_NAMES.saturating_sub(self.users.len())));
        }
        let logged = tick.logs.value().into_iter().flat_map(|log| &log.events);
        let captured = logged.flat_map(|event| event.values.values().chain([&event.subject, &event.host]));
        // Figures and the daemons' own names are no secrets.
        names.extend(captured.filter(|name| {
            name.contains(char::is_alphabetic) && headwatch_signatures::program::family(name).is_none()
        }));
        for name in names {
            if !self.hosts.contains(name) && self.hosts.len() < MOST_NAMES {
                self.hosts.insert(name.clone());
            }
        }
    }

    pub fn redact(&mut self, text: &str) -> String {
        let is_break = |c: char| c.is_whitespace() || "\"'`,;()[]{}<>=".contains(c);
        let (mut previous, mut rest) = ("", text);
        let words = text.split_inclusive(is_break).map(|piece| {
            rest = &rest[piece.len()..];
            let is_pid = |pid: &str| pid.parse::<u32>().is_ok();
            if let Some(name) = piece.strip_suffix('[').filter(|name| !name.is_empty())
                && rest.split_once(']').is_some_and(|(pid, _)| is_pid(pid))
                && !self.hosts.contains(name)
            {
                return self.stand_in("program", name) + "[";
            }
            let word = piece.trim_end_matches(is_break);
            // "fe80::" is an address; "n1:" and "n1." are a name and punctuation.
            let word = if word.parse::<IpAddr>().is_ok() { word } else { word.trim_end_matches(['.', ':']) };
            let replaced = self.word(word, std::mem::replace(&mut previous, word));
            replaced.map_or(piece.into(), |stand_in| stand_in + &piece[word.len()..])
        });
        words.collect()
    }

    fn word(&mut self, word: &str, previous: &str) -> Option<String> {
        let is_address =
            |text: &str| text.parse::<IpAddr>().is_ok() || text.parse::<std::net::SocketAddr>().is_ok();
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| word.starts_with(prefix));
        let (kind, secret) = match word.split_once("/home/").or(word.split_once("/user-")) {
            Some((before, rest)) => {
                let user = rest.split(['/', '.']).next()?;
                let stand_in = self.stand_in("user", user);
                return Some(format!(
                    "{before}{}{stand_in}{}",
                    &word[before.len()..before.len() + 6],
                    &rest[user.len()..]
                ));
            }
            // A machine with no name of its own is "head", which is also a word of the findings.
            None if word == self.cluster && !["", "head"].contains(&word) => ("cluster", word),
            None if is_address(word) => ("address", word),
            None if self.hosts.contains(word)
                || starts(&["ip-"])
                || word.contains("-dy-")
                || word.contains("-st-") =>
            {
                ("host", word)
            }
            None if starts(&["http://", "https://"]) || word.ends_with(".internal") => ("host", word),
            None if starts(&["arn:", "vol-", "i-0"]) => ("resource", word),
            None if previous.eq_ignore_ascii_case("uid") || self.users.contains(word) => ("user", word),
            None if ["-u", "-fu"].contains(&previous) && word.parse::<u32>().is_ok() => ("user", word),
            None => ("user", word.strip_prefix("UID:")?),
        };
        Some(self.stand_in(kind, secret))
    }

    fn stand_in(&mut self, kind: &'static str, secret: &str) -> String {
        let known = self.stand_ins.entry(kind).or_default();
        let next = known.len() + 1;
        format!("{kind}-{}", known.entry(secret.into()).or_insert(next))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_culprits_program_and_user_get_stand_ins() {
        let mut redactor = Redactor { users: ["ann".into()].into(), ..Redactor::default() };
        assert_eq!(
            redactor.redact("process fold.py[31] of ann (uid 7). Ask ann: `squeue -u 7`, under [nfsd]"),
            "process program-1[31] of user-1 (uid user-2). Ask user-1: `squeue -u user-2`, under [nfsd]"
        );
    }

    #[test]
    fn the_same_secret_gets_the_same_stand_in() {
        let mut redactor = Redactor { hosts: ["n1".into()].into(), ..Redactor::default() };
        assert_eq!(
            redactor.redact("10.0.0.7 [n1, job 4 (uid 1007)]: n10, n1. fd00::1 UID:1007 10.0.0.7: /home/ann/x q-dy-a-1 12:00:01"),
            "address-1 [host-1, job 4 (uid user-1)]: n10, host-1. address-2 user-1 address-1: /home/user-2/x host-2 12:00:01"
        );
        assert_eq!(
            redactor.redact("`ps -fu 1007`, `journalctl -u munge`"),
            "`ps -fu user-1`, `journalctl -u munge`"
        );
    }
}
