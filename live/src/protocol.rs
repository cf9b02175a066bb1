//! What passes between the driver and the agent, as lines of JSON.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shardstorm_platform::Failpoint;
use shardstorm_types::event::ShardRead;
use shardstorm_types::{Bytes, CollectionId, Event, Host, SegmentId, StepId};

/// The rig could not do its job. This says nothing about Milvus.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

pub(crate) trait Context<T> {
    /// `action` is a verb phrase, as in `start etcd`.
    fn cannot(self, action: &str) -> Result<T>;
}

impl<T, E: std::fmt::Display> Context<T> for Result<T, E> {
    fn cannot(self, action: &str) -> Result<T> {
        self.map_err(|error| Failure(format!("cannot {action}: {error}")))
    }
}

/// The agent's first line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// Milvus's keys, as its configuration file writes them.
    pub(crate) settings: BTreeMap<String, String>,
    /// Over all collections. Each gets a topic of its own.
    pub(crate) shards: u32,
    pub(crate) machine: Machine,
    pub(crate) dist_pull_interval: Duration,
    pub(crate) graceful_stop_timeout: Duration,
}

/// What the scenario says of a QueryNode.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Machine {
    pub(crate) memory: Bytes,
    pub(crate) fixed_memory: Bytes,
    pub(crate) load_overhead: Duration,
    pub(crate) load_speed: Bytes,
}

/// These are carried out in the order in which they are sent, and have no answer.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    Start(Host),
    Kill(Host),
    Stop(Host),
    Pause(Host, bool),
    Arm(Host, StepId, Failpoint),
    Heal(StepId),
}

/// These may overlap, and each has an [`Answer`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Segments go to the shard that has the fewest.
    Create {
        collection: CollectionId,
        shards: u32,
        segments: Vec<Bytes>,
    },
    Import {
        collection: CollectionId,
        shard: Option<u32>,
        segments: Vec<Bytes>,
    },
    Write {
        collection: CollectionId,
        shard: Option<u32>,
        rate: Bytes,
        flush_at: Bytes,
        over: Duration,
    },
    StopWrites(CollectionId),
    Compact(CollectionId),
    Collect(CollectionId, SegmentId),
    /// With no replicas, it is released.
    Load {
        collection: CollectionId,
        replicas: u32,
    },
    Read(CollectionId),
    Version,
    Logs,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    /// Whether the request changed anything.
    Done(bool),
    Read(Vec<ShardRead>),
    Version(String),
    /// A `.tar.gz`.
    Logs(Vec<u8>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToAgent {
    Order(Order),
    Request(u64, Request),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum FromAgent {
    /// They belong to one instant.
    Events(Vec<(Host, Event)>),
    Answer(u64, Answer),
    /// The agent's last line.
    Failed(Failure),
}

pub(crate) fn line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("plain data encodes") + "\n"
}
