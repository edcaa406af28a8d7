//! The paging rules of docs/alerts.md, each as a property of every random day.

mod day;

use day::{Day, LENGTH, Message, Pager, TROUBLES, Trouble};
use headwatch_model::Severity::{self, Critical, Warning};

const DAYS: u64 = 30;
const MINUTE: usize = 60;
const HOUR: usize = 3600;

/// One trouble's messages on one pager.
struct Thread<'a> {
    day: &'a Day,
    pager: &'a Pager,
    trouble: Trouble,
    /// Each with how grave it says that the trouble now is. A recovery notice says `None`.
    messages: Vec<(&'a Message, Option<Severity>)>,
}

type Verdict = Result<(), String>;

impl<'a> Thread<'a> {
    /// A message is under a trouble's own name if its subject and its summary both are.
    fn of(day: &'a Day, pager: &'a Pager, trouble: Trouble) -> Self {
        let (kind, words) = trouble.name();
        let messages = pager.messages.iter().filter_map(|message| {
            let news = message.alert.subject.strip_suffix(&kind.to_string())?;
            let level = [("CRITICAL", Critical), ("WARNING", Warning)]
                .into_iter()
                .find(|(word, _)| news.contains(word));
            message
                .alert
                .body
                .lines()
                .nth(1)?
                .contains(words)
                .then_some((message, level.map(|(_, level)| level)))
        });
        Self { day, pager, trouble, messages: messages.collect() }
    }

    /// Each message, with what was told before it and what it tells.
    fn steps(&self) -> impl Iterator<Item = (&Message, Option<Severity>, Option<Severity>)> {
        let before = [None].into_iter().chain(self.messages.iter().map(|(_, level)| *level));
        self.messages.iter().zip(before).map(|((message, level), before)| (*message, before, *level))
    }

    fn truth_before(&self, message: &Message, span: usize) -> impl Iterator<Item = Option<Severity>> {
        let seconds = &self.day.seconds[message.made.saturating_sub(span)..=message.made];
        seconds.iter().map(|second| second.truth[self.trouble as usize])
    }

    fn every_critical_finding_is_alerted_under_its_own_name(&self) -> Verdict {
        let told = |now| {
            self.messages.iter().rfind(|(message, _)| message.made <= now).and_then(|(_, level)| *level)
        };
        let critical = |now: &usize| self.day.seconds[*now].found[self.trouble as usize] == Some(Critical);
        none(
            (0..LENGTH).filter(critical).filter(|now| told(*now) != Some(Critical)),
            "critical and untold in second",
        )
    }

    fn each_message_arrives_within_a_minute_of_sns_being_reachable(&self) -> Verdict {
        let late = self.messages.iter().filter(|(message, _)| {
            let waited = &self.day.seconds[message.made..message.arrived.unwrap_or(LENGTH)];
            waited
                .split(|second| !second.daemon_runs || !second.sns_answers)
                .any(|reachable| reachable.len() >= MINUTE)
        });
        none(late, "late")
    }

    fn every_alert_gets_one_recovery_notice(&self) -> Verdict {
        none(self.steps().filter(|(_, before, level)| before == level), "said twice")?;
        none(self.messages.last().filter(|(_, level)| level.is_some()), "never recovered")
    }

    /// A trouble may have come back in the last half minute, which no detector can know yet.
    fn a_notice_comes_only_when_the_trouble_has_really_ended(&self) -> Verdict {
        let notices = self.steps().filter(|(_, before, level)| level < before);
        let is_false = |(message, before, level): &(&Message, _, Option<Severity>)| {
            // Where only critical findings page, a warning may remain.
            let over = if level.is_some() { *before } else { Some(self.pager.settings.alerts.severity) };
            self.truth_before(message, MINUTE / 2).all(|truth| truth >= over)
        };
        none(notices.filter(is_false), "a false all-clear")
    }

    fn no_alert_is_false(&self) -> Verdict {
        let alerts = self.steps().filter(|(_, before, level)| level > before && *level == Some(Critical));
        none(
            alerts.filter(|(message, _, level)| self.truth_before(message, 5).all(|truth| truth < *level)),
            "a false page",
        )
    }

    fn flapping_sends_a_bounded_number_of_messages(&self) -> Verdict {
        let limits = &self.pager.settings.alerts;
        let most = limits.flapping_per_hour.0 as usize + HOUR / limits.flapping_hold.0.as_secs() as usize;
        let alerts = self.messages.iter().filter(|(_, level)| *level == Some(Critical));
        at_most_in_an_hour(most, alerts.map(|(message, _)| message.made).collect())
    }
}

fn none(breaches: impl IntoIterator<Item = impl std::fmt::Debug>, what: &str) -> Verdict {
    breaches.into_iter().next().map_or(Ok(()), |breach| Err(format!("{what}: {breach:?}")))
}

fn at_most_in_an_hour(most: usize, times: Vec<usize>) -> Verdict {
    none(times.windows(most + 1).filter(|times| times[most] - times[0] < HOUR), "too many in an hour")
}

/// The count begins afresh with each boot.
fn lesser_alerts_keep_to_their_cap(day: &Day, pager: &Pager) -> Verdict {
    let lesser = pager.messages.iter().filter(|message| message.alert.subject.starts_with(": WARNING"));
    let boots = |until: usize| day.seconds[..until].iter().filter(|second| second.reboots).count();
    let times = lesser.map(|message| message.made + boots(message.made) * HOUR);
    at_most_in_an_hour(pager.settings.alerts.per_hour.0 as usize, times.collect())
}

#[test]
fn the_rules_hold_on_random_days() {
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..DAYS {
        let day = Day::live(seed, false);
        for (pager, trouble) in day.pagers.iter().flat_map(|pager| TROUBLES.map(|trouble| (pager, trouble))) {
            let thread = Thread::of(&day, pager, trouble);
            let verdicts = [
                thread.every_critical_finding_is_alerted_under_its_own_name(),
                thread.each_message_arrives_within_a_minute_of_sns_being_reachable(),
                thread.every_alert_gets_one_recovery_notice(),
                thread.a_notice_comes_only_when_the_trouble_has_really_ended(),
                thread.no_alert_is_false(),
                thread.flapping_sends_a_bounded_number_of_messages(),
                lesser_alerts_keep_to_their_cap(&day, pager),
            ];
            if let Some(breach) = verdicts.into_iter().find_map(Result::err) {
                panic!("seed {seed}, paging from {}, {trouble:?}: {breach}", pager.settings.alerts.severity);
            }
            for (message, _) in &thread.messages {
                let phrases = ["keeps coming", "eased to", "Probable cause", "Held back", "still a warning"];
                seen.extend(
                    phrases.into_iter().filter(|words| message.alert.body.contains(words)).map(String::from),
                );
                seen.extend((message.arrived > Some(message.made + MINUTE)).then(|| "an outage".into()));
                seen.insert(format!("{trouble:?}"));
            }
        }
    }
    assert_eq!(seen.len(), TROUBLES.len() + 6, "the days must hold every sort of message: {seen:?}");
}

#[test]
fn the_same_days_with_nothing_critical_send_nothing() {
    let mut warnings = 0;
    for seed in 0..DAYS {
        let [critical_only, warnings_too] = Day::live(seed, true).pagers;
        assert!(critical_only.messages.is_empty(), "seed {seed}: {:?}", critical_only.messages);
        warnings += warnings_too.messages.len() as u64;
    }
    assert!(warnings > 5 * DAYS, "the days must be troubled all the same");
}
