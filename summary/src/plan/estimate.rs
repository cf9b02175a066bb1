//! The parts of a plan that come from arithmetic.

use serde::{Deserialize, Serialize};
use shardstorm_types::Bytes;

use super::Event;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// What one replica of every loaded collection takes in memory at the start.
    pub data_bytes: Bytes,
    /// What searches want beside that, for the files that are mapped. The sizes allow for it.
    #[serde(default)]
    pub page_cache_bytes: Bytes,
    pub disk_bytes: Bytes,
    /// The most that any collection has.
    pub replicas: u32,
    pub events: Vec<Need>,
}

/// What one event needs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub event: Event,
    /// Of today's size. `None` if no number is enough.
    pub nodes: Option<u32>,
    /// Enough that no node has to change shard. `None` unless that takes more than `nodes`.
    pub safe_nodes: Option<u32>,
    /// For each of today's nodes. `None` if they are too few for the replicas.
    pub memory_bytes: Option<Bytes>,
    /// What each of today's nodes lacks.
    pub short_bytes: Bytes,
    pub disk_short_bytes: Bytes,
    /// How much more data today's nodes have room for, where 0.3 is 30%. Below 0 if they have too much.
    pub headroom: Option<f64>,
}

impl Estimate {
    /// Whether the scenario's own data needs more than so many nodes.
    pub fn is_short(&self, nodes: u32) -> bool {
        self.of(Event::Scenario).is_some_and(|need| need.nodes.is_none_or(|needed| needed > nodes))
    }

    pub fn of(&self, event: Event) -> Option<&Need> {
        self.events.iter().find(|need| need.event == event)
    }
}

/// What Milvus's own sizing tool would say of the same data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Formula {
    pub total_bytes: Bytes,
    pub nodes: u64,
    pub memory_bytes: Bytes,
}

/// The streaming nodes' own answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Streaming {
    pub nodes: u32,
    /// Of the smallest.
    pub memory_bytes: Bytes,
    /// Each replica needs one of its own. Losing one takes one more.
    pub least_nodes: u32,
    /// The most that one used, in one run of the scenario. `None` until that has been made.
    pub peak_bytes: Option<Bytes>,
    /// The memory with which Milvus forces no flush. `None` too if nothing is inserted.
    pub needed_bytes: Option<Bytes>,
}
