//! From patches to ticks. Only the members that a patch names are read from JSON again.

use std::sync::Arc;

use headwatch_model::change::Change;
use headwatch_model::json::FromJson;
use headwatch_model::report::Event;
use headwatch_model::{Reading, Settings, Tick, Uptime};
use jiff::Timestamp;
use serde::Deserializer;
use serde::de::DeserializeSeed;
use serde_json::Value;

use crate::format::each_reading;
use crate::patch::{Applied, Apply};

/// More than a tick has. A damaged patch may name one of them again and again.
const MOST_MEMBERS: usize = 32;

/// One step from a tick to the next. These go from one thread to another far sooner than whole ticks would.
pub(crate) enum Update {
    Time(fn(&mut Tick, Uptime), Uptime),
    Wall(Timestamp),
    Other(Box<dyn FnOnce(&mut Tick) + Send>),
    /// The tick is complete.
    End(Option<Box<Rest>>),
}

/// What a line holds beside its tick. Most hold nothing.
#[derive(Default)]
pub(crate) struct Rest {
    pub settings: Option<Arc<Settings>>,
    pub events: Vec<Event>,
    pub action: Option<Change>,
}

impl Update {
    /// `Some` once the tick is complete.
    pub fn apply(self, tick: &mut Tick) -> Option<Rest> {
        match self {
            Self::Time(set, time) => set(tick, time),
            Self::Wall(wall) => tick.wall = wall,
            Self::Other(set) => set(tick),
            Self::End(rest) => return Some(rest.map(|rest| *rest).unwrap_or_default()),
        }
        None
    }

    /// `None` if only reading the whole tick again will do.
    fn of_member(name: &str, json: &Value, applied: Applied) -> Option<Self> {
        macro_rules! of_reading {
            ($name:ident) => {
                if name == stringify!($name) && applied == Applied::AtOfValue {
                    let at = Uptime(json["value"]["at"].as_u64()?);
                    return Some(Self::Time(|tick, at| set_time(&mut tick.$name, at), at));
                } else if name == stringify!($name) {
                    let reading = Reading::from_json(json).ok()?;
                    return Some(Self::Other(Box::new(|tick| tick.$name = reading)));
                }
            };
        }
        each_reading!(of_reading);
        match name {
            "now" => Some(Self::Time(|tick, now| tick.now = now, Uptime(json.as_u64()?))),
            "wall" => Timestamp::from_millisecond(json.as_i64()?).ok().map(Self::Wall),
            _ => None,
        }
    }
}

fn set_time<T>(reading: &mut Reading<T>, time: Uptime) {
    if let Reading::Value { at, .. } = reading {
        *at = time;
    }
}

#[derive(Default)]
pub(crate) struct Updates {
    /// The tick to which `list` leads.
    pub json: Value,
    pub list: Vec<Update>,
}

impl Updates {
    pub fn replace_tick(&mut self, new: Tick) {
        self.list.push(Update::Other(Box::new(|tick| *tick = new)));
    }
}

/// Reads a patch. It gives false if the list could not follow, so that the tick must be replaced.
impl<'de> DeserializeSeed<'de> for &mut Updates {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, patch: D) -> Result<bool, D::Error> {
        let (mut has_followed, most) = (true, self.list.len() + MOST_MEMBERS);
        let each_member = &mut |name: &str, json: &Value, applied| {
            let update = (self.list.len() < most).then(|| Update::of_member(name, json, applied)).flatten();
            has_followed &= update.map(|update| self.list.push(update)).is_some();
        };
        let applied = Apply { value: &mut self.json, each_member: Some(each_member) }.deserialize(patch)?;
        Ok(has_followed && applied != Applied::Whole)
    }
}
