//! One service's queue, and the loop that empties it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use headwatch_engine::alert::{Alert, retry_delay};
use headwatch_model::Settings;
use headwatch_model::finding::FindingKey;
use headwatch_model::tick::{Health, State};
use headwatch_webhook::Form;
use jiff::Timestamp;
use tokio::sync::Notify;

use super::Shared;
use super::parcel::{Content, Service, SpoolEntry};
use super::setback::{Fate, Setback};

/// Older parcels wait in the spool alone.
const MOST_IN_MEMORY: usize = 64;
/// Alerts are small, and must go in order. This is days of them.
const MOST_ALERTS_IN_MEMORY: usize = 2048;
/// Well within 1,000 metrics and 1 MB a request.
const MOST_PER_REQUEST: usize = 16;
/// After this many failures in a row, an alert that the webhook refuses goes in its brief form.
const BRIEF_AFTER: u32 = 3;
/// A Logs request may span at most a day.
const WIDEST_SPAN: jiff::SignedDuration = jiff::SignedDuration::from_hours(23);

pub(super) struct Lane {
    pub service: Service,
    queue: Mutex<Queue>,
    news: Notify,
}

struct Queue {
    parcels: BTreeMap<String, Arc<SpoolEntry>>,
    /// The spool may hold parcels that are not in `parcels`.
    spilled: bool,
    /// The latest failure, and how many have come in a row.
    failure: Option<(Setback, u32)>,
    delivered: u64,
}

impl Lane {
    pub fn new(service: Service) -> Self {
        let queue = Queue { parcels: BTreeMap::new(), spilled: true, failure: None, delivered: 0 };
        Self { service, queue: Mutex::new(queue), news: Notify::new() }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap()
    }

    pub fn push(&self, parcel: Arc<SpoolEntry>, shared: &Shared) {
        let mut queue = self.queue();
        shared.spool.put(parcel.clone());
        queue.parcels.insert(parcel.id.clone(), parcel);
        if queue.parcels.len()
            > if self.service.carries_alerts() { MOST_ALERTS_IN_MEMORY } else { MOST_IN_MEMORY }
        {
            queue.parcels.pop_first();
            queue.spilled = true;
            if shared.spool.health().state == State::Failing {
                metrics::counter!("aws_parcels_lost").increment(1);
            }
        }
        self.wake();
    }

    pub fn wake(&self) {
        self.news.notify_one();
    }

    pub fn is_empty(&self) -> bool {
        self.queue().parcels.is_empty()
    }

    pub fn undelivered_critical_alerts(&self, silenced: &[FindingKey]) -> u32 {
        let queue = self.queue();
        let alerts = queue.parcels.values().filter_map(|parcel| parcel.content.alert());
        let urgent =
            alerts.filter(|it| it.critical && it.about.as_ref().is_none_or(|key| !silenced.contains(key)));
        queue.failure.as_ref().map_or(0, |_| urgent.count() as u32)
    }

    pub fn health(&self) -> Health {
        let (queue, name) = (self.queue(), self.service.name());
        match &queue.failure {
            // One lost request is weather.
            Some((setback, 1)) if setback.is_weather => {
                Health::new(name, State::Starting, &format!("trying again after {}", setback.detail))
            }
            Some((setback, _)) => Health::failing(name, &setback.detail, &setback.fix),
            None if queue.delivered == 0 => Health::new(name, State::Starting, "nothing sent yet"),
            None => Health::new(name, State::Ok, ""),
        }
    }

    pub async fn run(&self, shared: &Shared) {
        // After a refusal of content, parcels go singly until the bad one is found.
        let mut singly = 0;
        loop {
            let settings = shared.settings();
            let enabled = self.service.enabled(&settings);
            if enabled {
                self.refill(shared).await;
            }
            let batch = self.next(if singly > 0 { 1 } else { MOST_PER_REQUEST }, &settings, shared);
            let wait = if !enabled {
                Duration::MAX
            } else if batch.is_empty() {
                match self.tend(&settings, shared).await {
                    Err(setback) => self.failed(setback).await,
                    Ok(()) if self.queue().spilled => Duration::from_secs(2),
                    Ok(()) => Duration::MAX,
                }
            } else {
                match self.send(&batch, &settings, shared).await {
                    Err(setback) if self.is_worth_retrying(&setback) => self.failed(setback).await,
                    Err(setback) if setback.fate == Fate::Invalid && batch.len() > 1 => {
                        singly = batch.len();
                        continue;
                    }
                    result => {
                        singly = singly.saturating_sub(1);
                        self.finish(batch, result, shared);
                        continue;
                    }
                }
            };
            let _ = tokio::time::timeout(wait, self.news.notified()).await;
        }
    }

    /// SNS calls a wrong topic invalid too, and an alert is worth keeping until that is put right.
    fn is_worth_retrying(&self, setback: &Setback) -> bool {
        self.service.carries_alerts() || setback.fate == Fate::Unsent
    }

    /// The work of a lane with nothing to send. A webhook that cannot be used shows before it is needed.
    async fn tend(&self, settings: &Arc<Settings>, shared: &Shared) -> Result<(), Setback> {
        let owes_retention = self.queue().failure.as_ref().is_some_and(|(it, _)| it.fate == Fate::Taken);
        if self.service == Service::Webhook {
            shared.webhook(settings).await?;
        } else if owes_retention {
            let opened = async { shared.client(settings).await?.open_log_group(settings).await };
            opened.await.map_err(|failure| Setback { fate: Fate::Taken, ..failure.into() })?;
        } else {
            return Ok(());
        }
        self.queue().failure = None;
        Ok(())
    }

    /// Current data goes first, but alerts keep their order: a recovery must follow its alert.
    async fn refill(&self, shared: &Shared) {
        let skip = {
            let mut queue = self.queue();
            let room = if self.service.carries_alerts() {
                queue.parcels.len() < MOST_ALERTS_IN_MEMORY / 2
            } else {
                queue.parcels.is_empty()
            };
            if !room || !std::mem::take(&mut queue.spilled) {
                return;
            }
            queue.parcels.keys().cloned().collect()
        };
        let loaded = shared.spool.load(self.service, skip, MOST_PER_REQUEST).await;
        let mut queue = self.queue();
        queue.spilled |= loaded.as_ref().is_none_or(|parcels| parcels.len() == MOST_PER_REQUEST);
        queue
            .parcels
            .extend(loaded.into_iter().flatten().map(|parcel| (parcel.id.clone(), Arc::new(parcel))));
    }

    fn next(&self, most: usize, settings: &Settings, shared: &Shared) -> Vec<Arc<SpoolEntry>> {
        let (mut queue, now) = (self.queue(), Timestamp::now());
        for (_, expired) in
            queue.parcels.extract_if(.., |_, parcel| !parcel.timely(now, settings.aws.spool.0))
        {
            metrics::counter!("aws_parcels_lost").increment(1);
            shared.spool.remove(expired);
            self.wake();
        }
        if self.service.carries_alerts() {
            return queue.parcels.values().take(1).cloned().collect();
        }
        let newest = queue.parcels.values().next_back().map_or(now, |parcel| parcel.time);
        let near = |parcel: &&Arc<SpoolEntry>| newest.duration_since(parcel.time) < WIDEST_SPAN;
        queue.parcels.values().rev().take(most).take_while(near).cloned().collect()
    }

    async fn send(
        &self,
        batch: &[Arc<SpoolEntry>],
        settings: &Arc<Settings>,
        shared: &Shared,
    ) -> Result<(), Setback> {
        let (mut metrics, mut events) = (Vec::new(), Vec::new());
        for parcel in batch {
            match &parcel.content {
                Content::Metrics(batch) => metrics.push(batch),
                Content::Log(event) => events.push(event),
                Content::Alert(alert) => {
                    return Ok(shared.client(settings).await?.publish(settings, alert).await?);
                }
                Content::Post(alert) => return self.post(alert, settings, shared).await,
            }
        }
        let aws = shared.client(settings).await?;
        if events.is_empty() {
            Ok(aws.put_metrics(settings, &metrics).await?)
        } else {
            Ok(aws.put_events(settings, events).await?)
        }
    }

    /// Alerts go in order, so one that a firewall dislikes would otherwise hold up all later ones.
    async fn post(&self, alert: &Alert, settings: &Arc<Settings>, shared: &Shared) -> Result<(), Setback> {
        let webhook = shared.webhook(settings).await?;
        let is_stuck = self.queue().failure.as_ref().is_some_and(|(_, count)| *count >= BRIEF_AFTER);
        match webhook.send(alert, Form::Whole).await {
            Err(failure) if is_stuck && failure.may_be_about_content() => {
                Ok(webhook.send(alert, Form::Brief).await?)
            }
            sent => Ok(sent?),
        }
    }

    /// Sits out any pause that the server asked for, and returns how much longer to wait. New data
    /// cuts that wait short, so it is tried at once.
    async fn failed(&self, setback: Setback) -> Duration {
        let pause = setback.pause;
        let count = {
            let mut queue = self.queue();
            let count = queue.failure.take().map_or(1, |(_, count)| count.saturating_add(1));
            queue.failure.insert((setback, count)).1
        };
        tokio::time::sleep(pause).await;
        retry_delay(count).saturating_sub(pause)
    }

    fn finish(&self, batch: Vec<Arc<SpoolEntry>>, result: Result<(), Setback>, shared: &Shared) {
        let mut queue = self.queue();
        let fate = result.as_ref().map_or_else(|setback| setback.fate, |()| Fate::Taken);
        match fate {
            Fate::Taken => queue.delivered += 1,
            _ => metrics::counter!("aws_parcels_lost").increment(batch.len() as u64),
        }
        // Work that is still left undone has failed once more, and is not news again.
        let earlier = queue.failure.take().filter(|(it, _)| it.fate == Fate::Taken && fate == Fate::Taken);
        queue.failure = result.err().map(|it| (it, earlier.map_or(1, |(_, count)| count.saturating_add(1))));
        for parcel in batch {
            queue.parcels.remove(&parcel.id);
            shared.spool.remove(parcel);
        }
    }
}
