//! Reads a recording's parts from JSON.
//!
//! A generic function is compiled in the crate that calls it, and the recorder is built for speed.
//! These are not generic, so that this large and seldom busy code is built here, for size.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::change::Change;
use crate::log::Log;
use crate::report::Event;
use crate::state::ControllerState;
use crate::tick::*;
use crate::{Reading, Settings};

pub trait FromJson: Sized {
    fn from_json(json: &Value) -> serde_json::Result<Self>;
}

macro_rules! from_json {
    ($($type:ty),* $(,)?) => {$(
        impl FromJson for $type {
            #[inline(never)]
            fn from_json(json: &Value) -> serde_json::Result<Self> {
                Self::deserialize(json)
            }
        }
    )*};
}

from_json!(Tick, ControllerState, Option<Settings>, Vec<Event>, Option<Change>);
from_json!(
    Reading<NfsdCounters>,
    Reading<Limits>,
    Reading<Pools>,
    Reading<ThreadStates>,
    Reading<Sockets>,
    Reading<u32>,
    Reading<Arc<Latency>>,
    Reading<Log>,
    Reading<System>,
    Reading<Storage>,
    Reading<Arc<[Export]>>,
    Reading<Vec<Filesystem>>,
    Reading<Allowances>,
    Reading<Vec<EbsVolume>>,
    Reading<SlurmPoll>,
    Reading<ParallelCluster>,
);

/// For `deserialize_with`.
pub fn through_value<'de, D: serde::Deserializer<'de>, T: FromJson>(input: D) -> Result<T, D::Error> {
    T::from_json(&Value::deserialize(input)?).map_err(serde::de::Error::custom)
}
