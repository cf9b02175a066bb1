//! Faults inside a process. Each does nothing until the driver arms it.
//!
//! To add one, add a variant to [`Failpoint`] and a method to [`Failpoints`] that the service calls
//! at the place of the fault.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardstorm_types::{Bytes, ChannelId, Lose, Random, RpcMethod, Seed, ShardFilter, StepId};
use tokio::sync::Notify;

use crate::wait_until;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Failpoint {
    /// A worker answers a load with ErrSegmentNotFound.
    SegmentNotFound {
        shards: ShardFilter,
        probability: f64,
    },
    /// A worker fails after dropping `after` of a request's indexes.
    DropIndexError {
        shards: ShardFilter,
        after: u32,
        probability: f64,
    },
    MemoryLimit(Bytes),
    MemoryPressure(Bytes),
    /// Another process in the node's container uses this much.
    Neighbour(Bytes),
    /// A server fails calls of `method`, or of every method.
    RpcError {
        method: Option<RpcMethod>,
        lose: Lose,
        probability: f64,
    },
    SlowLoad {
        shards: ShardFilter,
        factor: f64,
    },
    SlowRead {
        shards: ShardFilter,
        factor: f64,
    },
    HangLoad {
        shards: ShardFilter,
        count: u32,
    },
    HangWatch {
        shards: ShardFilter,
        count: u32,
    },
    /// The metadata service gives these shards' logs to no owner.
    LogUnavailable {
        shards: ShardFilter,
    },
}

/// A failpoint as one step arms it, possibly in several processes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Armed {
    step: StepId,
    failpoint: Failpoint,
    seed: Seed,
    /// Shared by the clones, since a hang's `count` is for the whole cluster.
    #[serde(skip)]
    hangs: Arc<AtomicU32>,
}

impl Armed {
    pub fn new(step: StepId, failpoint: Failpoint, seed: Seed) -> Self {
        Self { step, failpoint, seed, hangs: Arc::default() }
    }

    pub fn step(&self) -> StepId {
        self.step
    }

    pub fn failpoint(&self) -> Failpoint {
        self.failpoint
    }

    pub fn loses_calls(&self) -> bool {
        matches!(self.failpoint, Failpoint::RpcError { .. })
    }
}

/// What can be made to hang.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hang {
    Load,
    Watch,
}

struct Entry {
    armed: Armed,
    random: Random,
    was_hit: bool,
}

/// The failpoints that are armed in one process.
pub struct Failpoints {
    /// Names this process's random stream, so that processes under one step draw differently.
    label: String,
    entries: Mutex<Vec<Entry>>,
    changed: Notify,
    on_first_hit: Box<dyn Fn(StepId) + Send + Sync>,
}

impl Failpoints {
    pub fn new(label: String, on_first_hit: impl Fn(StepId) + Send + Sync + 'static) -> Self {
        let on_first_hit = Box::new(on_first_hit);
        Self { label, entries: Mutex::default(), changed: Notify::new(), on_first_hit }
    }

    pub fn arm(&self, armed: Armed) {
        let random = armed.seed.stream(&self.label);
        self.entries.lock().push(Entry { armed, random, was_hit: false });
        self.changed.notify_waiters();
    }

    pub fn disarm(&self, step: StepId) {
        self.entries.lock().retain(|entry| entry.armed.step != step);
        self.changed.notify_waiters();
    }

    /// Resolves at the next arming or disarming after this call.
    pub fn changed(&self) -> impl Future<Output = ()> + Send + '_ {
        self.changed.notified()
    }

    /// Collects what `answer` returns for each armed failpoint, and marks those failpoints as hit.
    fn hits<T>(&self, mut answer: impl FnMut(&Armed, &mut Random) -> Option<T>) -> Vec<T> {
        let mut answers = Vec::new();
        for entry in self.entries.lock().iter_mut() {
            if let Some(found) = answer(&entry.armed, &mut entry.random) {
                answers.push(found);
                if !std::mem::replace(&mut entry.was_hit, true)
                    && entry.armed.step != StepId::WARM_UP
                {
                    (self.on_first_hit)(entry.armed.step);
                }
            }
        }
        answers
    }

    pub fn segment_not_found(&self, channel: ChannelId) -> bool {
        let hits = self.hits(|armed, random| match armed.failpoint {
            Failpoint::SegmentNotFound { shards, probability } if shards.matches(channel) => {
                random.chance(probability).then_some(())
            }
            _ => None,
        });
        !hits.is_empty()
    }

    /// How many of a request's `indexes` are dropped before it fails, if it is to fail.
    pub fn drop_index_error(&self, channel: ChannelId, indexes: usize) -> Option<usize> {
        let hits = self.hits(|armed, random| match armed.failpoint {
            Failpoint::DropIndexError { shards, after, probability } => {
                let reached = shards.matches(channel) && (after as usize) < indexes;
                (reached && random.chance(probability)).then_some(after as usize)
            }
            _ => None,
        });
        hits.into_iter().min()
    }

    pub fn withholds_log(&self, channel: ChannelId) -> bool {
        let hits = self.hits(|armed, _| match armed.failpoint {
            Failpoint::LogUnavailable { shards } => shards.matches(channel).then_some(()),
            _ => None,
        });
        !hits.is_empty()
    }

    /// The capacity that was imposed last, if any.
    pub fn memory_limit(&self) -> Option<Bytes> {
        let mut limits = self.hits(|armed, _| match armed.failpoint {
            Failpoint::MemoryLimit(limit) => Some(limit),
            _ => None,
        });
        limits.pop()
    }

    pub fn memory_pressure(&self) -> Bytes {
        let uses = self.hits(|armed, _| match armed.failpoint {
            Failpoint::MemoryPressure(bytes) => Some(bytes),
            _ => None,
        });
        uses.into_iter().sum()
    }

    pub fn neighbours_memory(&self) -> Bytes {
        let uses = self.hits(|armed, _| match armed.failpoint {
            Failpoint::Neighbour(bytes) => Some(bytes),
            _ => None,
        });
        uses.into_iter().sum()
    }

    /// Whether any call to this process could be lost.
    pub fn can_lose_calls(&self) -> bool {
        self.entries.lock().iter().any(|entry| entry.armed.loses_calls())
    }

    /// What a call of the gRPC method with this name loses, if anything.
    pub(crate) fn rpc_error(&self, called: &str) -> Option<Lose> {
        let mut hits = self.hits(|armed, random| match armed.failpoint {
            Failpoint::RpcError { method, lose, probability } => {
                let called = called.parse().ok()?;
                (method.is_none_or(|method| method == called) && random.chance(probability))
                    .then_some(lose)
            }
            _ => None,
        });
        hits.pop()
    }

    /// How many times as long a load of this channel takes at present.
    pub fn load_slowdown(&self, channel: ChannelId) -> f64 {
        let factors = self.hits(|armed, _| match armed.failpoint {
            Failpoint::SlowLoad { shards, factor } => shards.matches(channel).then_some(factor),
            _ => None,
        });
        factors.into_iter().product()
    }

    /// How many times as long a read of this channel takes at present.
    pub fn read_slowdown(&self, channel: ChannelId) -> f64 {
        let factors = self.hits(|armed, _| match armed.failpoint {
            Failpoint::SlowRead { shards, factor } => shards.matches(channel).then_some(factor),
            _ => None,
        });
        factors.into_iter().product()
    }

    /// Returns at once, unless this call is one of those that hang. Then it returns when the step
    /// is disarmed.
    pub async fn hang(&self, what: Hang, channel: ChannelId) {
        let steps = self.hits(|armed, _| match (what, armed.failpoint) {
            (Hang::Load, Failpoint::HangLoad { shards, count })
            | (Hang::Watch, Failpoint::HangWatch { shards, count })
                if shards.matches(channel) =>
            {
                let claim = |hangs| (hangs < count).then(|| hangs + 1);
                let claimed = armed.hangs.fetch_update(Ordering::AcqRel, Ordering::Acquire, claim);
                claimed.is_ok().then_some(armed.step)
            }
            _ => None,
        });
        let is_over = || self.entries.lock().iter().all(|entry| !steps.contains(&entry.armed.step));
        wait_until(&self.changed, || is_over().then_some(())).await;
    }
}
