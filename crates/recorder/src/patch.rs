//! The difference between two JSON values. Counters are large and change little, so storing
//! their growth is what lets a week of ticks fit the cap.
//!
//! A number is added to the old one; an object patches the members, or array elements, that it
//! names; an array of one element replaces the old value with that element.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// `None` if they are equal.
pub(crate) fn between(old: &Value, new: &Value) -> Option<Value> {
    let members: Map<String, Value> = match (old, new) {
        (Value::Object(old), Value::Object(new)) if old.keys().eq(new.keys()) => old
            .iter()
            .zip(new.values())
            .filter_map(|((key, old), new)| Some((between(old, new)?, key)))
            .map(|(p, key)| (key.clone(), p))
            .collect(),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => old
            .iter()
            .zip(new)
            .enumerate()
            .filter_map(|(index, (old, new))| between(old, new).map(|p| (index.to_string(), p)))
            .collect(),
        _ if old == new => return None,
        _ => {
            let growth = old.as_i64().zip(new.as_i64()).and_then(|(old, new)| new.checked_sub(old));
            return Some(growth.map_or_else(|| Value::Array(vec![new.clone()]), Value::from));
        }
    };
    (!members.is_empty()).then_some(Value::Object(members))
}

/// Applies a patch as it is parsed, since to build it first would take longer than all the rest.
pub(crate) struct Apply<'a> {
    pub value: &'a mut Value,
    /// Is shown each member of `value` once that is patched.
    pub each_member: Option<EachMember<'a>>,
}

pub(crate) type EachMember<'a> = &'a mut dyn FnMut(&str, &Value, Applied);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Applied {
    Whole,
    /// `{"at": ...}`
    At,
    /// `{"value": {"at": ...}}`, which only gives a reading a later time.
    AtOfValue,
    Members,
}

/// A member's name, borrowed from the line if that can be.
#[derive(Deserialize)]
pub(crate) struct Name<'a>(#[serde(borrow)] pub Cow<'a, str>);

fn misfit<E: Error>() -> E {
    E::custom("a line does not follow from the one before")
}

impl<'de> DeserializeSeed<'de> for Apply<'_> {
    type Value = Applied;

    fn deserialize<D: Deserializer<'de>>(self, patch: D) -> Result<Applied, D::Error> {
        patch.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Apply<'_> {
    type Value = Applied;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a whole number, an object, or an array of one element")
    }

    fn visit_i64<E: Error>(self, growth: i64) -> Result<Applied, E> {
        *self.value = self.value.as_i64().and_then(|old| old.checked_add(growth)).ok_or_else(misfit)?.into();
        Ok(Applied::Whole)
    }

    fn visit_u64<E: Error>(self, growth: u64) -> Result<Applied, E> {
        self.visit_i64(growth.try_into().map_err(|_| misfit())?)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Applied, A::Error> {
        *self.value = array.next_element()?.ok_or_else(misfit)?;
        Ok(Applied::Whole)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Applied, A::Error> {
        let mut all = None;
        while let Some(Name(name)) = object.next_key()? {
            let member = match &mut *self.value {
                Value::Array(elements) => name.parse().ok().and_then(|index: usize| elements.get_mut(index)),
                other => other.get_mut(&*name),
            };
            let member = member.ok_or_else(misfit)?;
            let applied = object.next_value_seed(Apply { value: member, each_member: None })?;
            self.each_member.iter_mut().for_each(|each| each(&name, member, applied));
            all = Some(match (all, &*name, applied) {
                (None, "at", _) => Applied::At,
                (None, "value", Applied::At) => Applied::AtOfValue,
                _ => Applied::Members,
            });
        }
        Ok(all.unwrap_or(Applied::Members))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn any(random: &mut fastrand::Rng, depth: u32) -> Value {
        match random.u32(0..if depth == 0 { 5 } else { 9 }) {
            0 => Value::Null,
            1 => [i64::MIN, -1, 0, 7, i64::MAX][random.usize(..5)].into(),
            2 => u64::MAX.into(),
            3 => random.f64().into(),
            4 => random.alphabetic().to_string().into(),
            5 | 6 => (0..random.u32(..3)).map(|_| any(random, depth - 1)).collect(),
            _ => (0..random.u32(..3)).map(|key| (key.to_string(), any(random, depth - 1))).collect(),
        }
    }

    #[test]
    fn a_patch_turns_any_value_into_any_other() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let (mut value, wanted) = (any(&mut random, 3), any(&mut random, 3));
            if let Some(patch) = between(&value, &wanted) {
                Apply { value: &mut value, each_member: None }.deserialize(&patch).unwrap();
            }
            assert_eq!(value, wanted);
        }
    }
}
