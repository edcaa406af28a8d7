//! Writes events to the cluster's log group, and makes the group on first use.
//!
//! The usual stream is made only once the group has a retention. So while that is still owed, every
//! later write finds out and tries again, whichever process makes it.

use aws_sdk_cloudwatchlogs::types::InputLogEvent;
use headwatch_model::Settings;

use crate::plan::log_group;
use crate::{Aws, Failure, LogEvent, Trouble};

const STREAM: &str = "head";
/// Takes the events meanwhile. On the Logs route they include the heartbeat, which cannot wait.
const STOPGAP_STREAM: &str = "head-before-retention";
const RETENTION_DAYS: i32 = 90;

impl Aws {
    /// After a failure of the sort `Trouble::NoRetention`, the events have been taken.
    pub async fn put_events(&self, settings: &Settings, mut events: Vec<&LogEvent>) -> Result<(), Failure> {
        let group = log_group(settings);
        events.sort_by_key(|event| event.time);
        match self.put_into(&group, STREAM, &events).await {
            Err(failure) if failure.trouble == Trouble::NotFound => {}
            done => return done,
        }
        match self.open_log_group(settings).await {
            Ok(()) => self.put_into(&group, STREAM, &events).await,
            Err(failure) if failure.trouble == Trouble::NoRetention => {
                self.create_stream(&group, STOPGAP_STREAM).await?;
                self.put_into(&group, STOPGAP_STREAM, &events).await.and(Err(failure))
            }
            failed => failed,
        }
    }

    pub(crate) async fn open_log_group(&self, settings: &Settings) -> Result<(), Failure> {
        let group = log_group(settings);
        let created = self.logs.create_log_group().log_group_name(&group).send().await;
        let is_new = is_new(created.map_err(Failure::of("logs:CreateLogGroup")))?;
        let retained = self.set_retention(&group, is_new).await;
        retained.map_err(|failure| Failure { trouble: Trouble::NoRetention, ..failure })?;
        self.create_stream(&group, STREAM).await
    }

    async fn set_retention(&self, group: &str, is_new: bool) -> Result<(), Failure> {
        if is_new || !self.has_retention(group).await? {
            let call =
                self.logs.put_retention_policy().log_group_name(group).retention_in_days(RETENTION_DAYS);
            call.send().await.map_err(Failure::of("logs:PutRetentionPolicy"))?;
        }
        Ok(())
    }

    /// An administrator may have made the group, with a retention of their own.
    async fn has_retention(&self, group: &str) -> Result<bool, Failure> {
        let found = self.logs.describe_log_groups().log_group_name_prefix(group).limit(1).send().await;
        match found.map_err(Failure::of("logs:DescribeLogGroups")) {
            Ok(found) => Ok(found.log_groups().iter().any(|it| it.retention_in_days.is_some())),
            Err(failure) if failure.trouble == Trouble::Denied => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    async fn create_stream(&self, group: &str, stream: &str) -> Result<(), Failure> {
        let created =
            self.logs.create_log_stream().log_group_name(group).log_stream_name(stream).send().await;
        is_new(created.map_err(Failure::of("logs:CreateLogStream"))).map(drop)
    }

    async fn put_into(&self, group: &str, stream: &str, events: &[&LogEvent]) -> Result<(), Failure> {
        let events = events.iter().filter_map(|event| {
            InputLogEvent::builder()
                .timestamp(event.time.as_millisecond())
                .message(&event.message)
                .build()
                .ok()
        });
        let call = self.logs.put_log_events().log_group_name(group).log_stream_name(stream);
        let request = call.set_log_events(Some(events.collect())).customize().mutate_request(|request| {
            request.headers_mut().insert("x-amzn-logs-format", "json/emf");
        });
        let action = "logs:PutLogEvents";
        // The call succeeds even when it leaves events out.
        match request.send().await.map_err(Failure::of(action))?.rejected_log_events_info {
            None => Ok(()),
            Some(_) => {
                let detail = "events were refused as too new or too old".into();
                Err(Failure { trouble: Trouble::PartlyRefused, action, detail })
            }
        }
    }
}

fn is_new<T>(created: Result<T, Failure>) -> Result<bool, Failure> {
    match created {
        Err(failure) if failure.trouble == Trouble::AlreadyExists => Ok(false),
        other => other.map(|_| true),
    }
}
