use std::sync::Arc;

use headwatch_model::Settings;
use headwatch_model::tick::Health;
use tokio::sync::watch;

use crate::protocol::Status;
use crate::source::Sources;

pub struct Exporter;

impl Exporter {
    pub fn new(_: watch::Receiver<Option<Arc<Status>>>, _: &Sources) -> Self {
        Self
    }

    pub fn follow(&mut self, _: &Settings) -> Option<Health> {
        None
    }
}
