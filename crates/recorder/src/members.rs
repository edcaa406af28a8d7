//! A tick beside its JSON. From one second to the next most readings only get a new time, so only
//! the members that have changed are converted.

use headwatch_model::{Reading, Tick, Uptime};
use jiff::Timestamp;
use serde::de::{DeserializeOwned, DeserializeSeed};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use crate::patch::{self, Applied, Apply};

/// Runs `$body` for each reading. One that is missing here is only slower.
macro_rules! each_reading {
    ($body:ident) => {
        each_reading!($body: nfsd limits pools threads sockets v4_clients latency kernel_log logs system storage
            exports filesystems ena ebs slurm parallelcluster)
    };
    ($body:ident: $($name:ident)*) => { $($body!($name);)* };
}

#[derive(Default)]
pub(crate) struct Members {
    pub tick: Tick,
    pub json: Value,
}

impl Members {
    /// Takes the next tick, and returns the patch that leads to it.
    pub fn advance(&mut self, mut tick: Tick) -> serde_json::Result<Value> {
        let mut members = Map::new();
        if self.json.is_object() && self.differs_only_in_readings(&mut tick) {
            let mut note =
                |name: &str, patch: Option<Value>| members.extend(patch.map(|it| (name.into(), it)));
            macro_rules! compare {
                ($name:ident) => {
                    let name = stringify!($name);
                    note(name, advance(member(&mut self.json, name), &self.tick.$name, &tick.$name)?);
                };
            }
            each_reading!(compare);
            note("now", replace(member(&mut self.json, "now"), tick.now.0.into()));
            note("wall", replace(member(&mut self.json, "wall"), tick.wall.as_millisecond().into()));
        } else if let Some(patch) = replace(&mut self.json, serde_json::to_value(&tick)?) {
            self.tick = tick;
            return Ok(patch);
        }
        self.tick = tick;
        Ok(members.into())
    }

    /// And in its time. Both ticks are left as they were.
    fn differs_only_in_readings(&mut self, tick: &mut Tick) -> bool {
        let swap_readings = |tick: &mut Tick, aside: &mut Tick| {
            macro_rules! swap {
                ($name:ident) => {
                    std::mem::swap(&mut tick.$name, &mut aside.$name)
                };
            }
            each_reading!(swap);
            swap!(now);
            swap!(wall);
        };
        let (mut old, mut new) = Default::default();
        swap_readings(&mut self.tick, &mut old);
        swap_readings(tick, &mut new);
        let is_same = self.tick == *tick;
        swap_readings(&mut self.tick, &mut old);
        swap_readings(tick, &mut new);
        is_same
    }
}

/// Reads a patch into the JSON. It gives whether the tick has followed, or must be converted anew.
impl<'de> DeserializeSeed<'de> for &mut Members {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, patch: D) -> Result<bool, D::Error> {
        let mut has_followed = true;
        let each_member = &mut |name: &str, json: &Value, applied| {
            has_followed &= follow_member(&mut self.tick, name, json, applied == Applied::AtOfValue)
        };
        let applied = Apply { value: &mut self.json, each_member: Some(each_member) }.deserialize(patch)?;
        Ok(has_followed && applied != Applied::Whole)
    }
}

fn follow_member(tick: &mut Tick, name: &str, json: &Value, only_at: bool) -> bool {
    macro_rules! convert {
        ($name:ident) => {
            if name == stringify!($name) {
                return follow(&mut tick.$name, json, only_at).is_some();
            }
        };
    }
    each_reading!(convert);
    match name {
        "now" => json.as_u64().map(|now| tick.now = Uptime(now)).is_some(),
        "wall" => (json.as_i64().and_then(|wall| Timestamp::from_millisecond(wall).ok()))
            .map(|wall| tick.wall = wall)
            .is_some(),
        _ => false,
    }
}

/// Indexing would copy the name.
fn member<'a>(json: &'a mut Value, name: &str) -> &'a mut Value {
    json.get_mut(name).expect("it is a tick's JSON, which leaves none of these out")
}

fn replace(json: &mut Value, new: Value) -> Option<Value> {
    let patch = patch::between(json, &new);
    *json = new;
    patch
}

fn advance<T: PartialEq + Serialize>(
    json: &mut Value,
    old: &Reading<T>,
    new: &Reading<T>,
) -> serde_json::Result<Option<Value>> {
    Ok(match (old, new) {
        _ if old == new => None,
        (Reading::Value { value: before, .. }, Reading::Value { at, value }) if before == value => {
            replace(member(member(json, "value"), "at"), at.0.into()).map(|at| json!({"value": {"at": at}}))
        }
        _ => replace(json, serde_json::to_value(new)?),
    })
}

fn follow<T: DeserializeOwned>(reading: &mut Reading<T>, json: &Value, only_at: bool) -> Option<()> {
    match reading {
        Reading::Value { at, .. } if only_at => *at = Uptime(json["value"]["at"].as_u64()?),
        _ => *reading = Reading::deserialize(json).ok()?,
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn converting_only_what_changed_gives_the_same_patch_and_the_same_tick() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut writer, mut reader, mut tick) = (Members::default(), Members::default(), Tick::default());
        let mut followed = 0;
        for second in 0..2000 {
            let at = Uptime(second * 1000);
            (tick.now, tick.wall) = (at, Timestamp::from_second(random.i64(0..3)).unwrap());
            tick.dry_run ^= random.u8(..20) == 0;
            match random.u8(..6) {
                0 => tick.v4_clients = Reading::Failed(random.alphabetic().into()),
                1 => tick.v4_clients = Reading::Pending,
                2 => {}
                _ => tick.v4_clients = Reading::Value { at, value: random.u32(..2) },
            }
            let whole = patch::between(&writer.json, &serde_json::to_value(&tick).unwrap());
            let patch = writer.advance(tick.clone()).unwrap();
            assert_eq!(patch, whole.unwrap());
            match (&mut reader).deserialize(&patch).unwrap() {
                true => followed += 1,
                false => reader.tick = Tick::deserialize(&reader.json).unwrap(),
            }
            assert_eq!(reader.tick, tick);
        }
        assert!(followed > 1800, "{followed}");
    }
}
