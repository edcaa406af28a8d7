//! The difference between two JSON values. Counters are large and change little, so storing
//! their growth is what lets a week of ticks fit the cap.
//!
//! A number is added to the old one; an object patches the members, or array elements, that it
//! names; an array of one element replaces the old value with that element.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Error, MapAccess, SeqAccess, Visitor};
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

/// A patch as it is read. It borrows its names from the line.
pub(crate) enum Patch<'a> {
    Growth(i64),
    Members(Vec<(Cow<'a, str>, Patch<'a>)>),
    Replacement(Value),
}

impl Patch<'_> {
    /// `None` if it does not fit.
    pub fn apply(self, value: &mut Value) -> Option<()> {
        match self {
            Self::Replacement(new) => *value = new,
            Self::Growth(growth) => *value = value.as_i64()?.checked_add(growth)?.into(),
            Self::Members(members) => {
                for (name, patch) in members {
                    patch.apply(match value {
                        Value::Array(elements) => elements.get_mut(name.parse::<usize>().ok()?)?,
                        _ => value.get_mut(&*name)?,
                    })?;
                }
            }
        }
        Some(())
    }

    /// The patch of this member, if no other changes.
    pub fn only(&self, wanted: &str) -> Option<&Self> {
        match self {
            Self::Members(members) if members.len() == 1 && members[0].0 == wanted => Some(&members[0].1),
            _ => None,
        }
    }
}

impl<'a> Deserialize<'a> for Patch<'a> {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(PatchVisitor)
    }
}

struct PatchVisitor;

impl<'a> Visitor<'a> for PatchVisitor {
    type Value = Patch<'a>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a whole number, an object, or an array of one element")
    }

    fn visit_i64<E>(self, growth: i64) -> Result<Patch<'a>, E> {
        Ok(Patch::Growth(growth))
    }

    fn visit_u64<E: Error>(self, growth: u64) -> Result<Patch<'a>, E> {
        growth.try_into().map(Patch::Growth).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut array: A) -> Result<Patch<'a>, A::Error> {
        array.next_element()?.map(Patch::Replacement).ok_or_else(|| Error::invalid_length(0, &self))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Patch<'a>, A::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);
        let mut members = Vec::new();
        while let Some((Name(name), patch)) = object.next_entry()? {
            members.push((name, patch));
        }
        Ok(Patch::Members(members))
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
                Patch::deserialize(&patch).unwrap().apply(&mut value).unwrap();
            }
            assert_eq!(value, wanted);
        }
    }
}
