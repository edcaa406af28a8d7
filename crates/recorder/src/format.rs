use std::fmt;
use std::sync::Arc;

use headwatch_model::change::Change;
use headwatch_model::json::{FromJson, through_value};
use headwatch_model::report::Event;
use headwatch_model::state::ControllerState;
use headwatch_model::{Settings, Tick};
use jiff::Timestamp;
use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::patch::Name;
use crate::update::Updates;

/// `migrate` turns the ticks of version 1 into those of version 2.
pub(crate) const VERSION: u32 = 2;
pub(crate) const SUFFIX: &str = ".jsonl.gz";

/// Runs `$body` for each reading. One that is missing here is only slower.
macro_rules! each_reading {
    ($body:ident) => {
        each_reading!($body: nfsd limits pools threads sockets v4_clients latency kernel_log logs system storage
            exports filesystems ena ebs slurm parallelcluster)
    };
    ($body:ident: $($name:ident)*) => { $($body!($name);)* };
}
pub(crate) use each_reading;

/// A segment's first line. With it, the segment needs no other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    /// The format's version.
    pub headwatch_recording: u32,
    pub release: String,
    pub boot_id: String,
    /// When this run of the daemon began.
    pub run: Timestamp,
    /// The first tick's number within the run, and its time.
    pub sample: u64,
    pub time: Timestamp,
    #[serde(deserialize_with = "through_value")]
    pub memory: ControllerState,
}

/// Each later line.
#[derive(Default, Serialize)]
pub(crate) struct Line<Patch> {
    /// A patch of the previous tick. The last line of a clean stop has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tick: Option<Patch>,
    /// With the first tick, and whenever they change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Settings>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Change>,
}

/// Reads a line, and applies its patch on the way. `tick` then says whether the updates have followed.
pub(crate) struct NextLine<'a>(pub &'a mut Updates);

impl<'de> Visitor<'de> for NextLine<'_> {
    type Value = Line<bool>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Line<bool>, A::Error> {
        let mut line = Line::default();
        while let Some(Name(name)) = object.next_key()? {
            match &*name {
                "tick" if line.tick.is_some() => return Err(Error::duplicate_field("tick")),
                "tick" => line.tick = Some(object.next_value_seed(&mut *self.0)?),
                "settings" => {
                    line.settings = FromJson::from_json(&object.next_value()?).map_err(Error::custom)?
                }
                "events" => {
                    line.events = FromJson::from_json(&object.next_value()?).map_err(Error::custom)?
                }
                "action" => {
                    line.action = FromJson::from_json(&object.next_value()?).map_err(Error::custom)?
                }
                _ => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(line)
    }
}

/// One second of the live run.
#[derive(Clone, Debug)]
pub struct Frame {
    pub sample: u64,
    pub tick: Tick,
    pub settings: Arc<Settings>,
    pub events: Vec<Event>,
    pub action: Option<Change>,
}
