//! The read client, which acts as Milvus's proxy does. It reads a collection's shards side by side,
//! each with its own retries, and the read fails if one of them does.
//!
//! `attempts` decides, `rules` says how the releases differ, and `leaders` keeps the cache.
//!
//! # Differences from Milvus
//!
//! - It sets no deadline. A slow read is an outage, but has failed only if it never ends.
//! - It sends no health probes. A node whose call has been unanswered for as long as three probes
//!   take is asked only if there is no other. Milvus then fails the attempt, while here it waits.
//! - The coordinator does not call it. It fetches the leaders after a read that found them lacking.
//!   So after a channel move one read can lose 0.2 s at the old leader.
//! - A read gives up as soon as its collection is released.
//! - 2.6.16 has the attempts of `fixed-count`, but already makes one call for each.

mod attempts;
#[cfg(test)]
mod conformance;
mod leaders;
mod rules;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use parking_lot::Mutex;
use shardstorm_live::Cluster;
use shardstorm_platform::grpc::NodeClient;
use shardstorm_platform::time::sleep;
use shardstorm_platform::{Platform, Ticker};
use shardstorm_proto::pb;
use shardstorm_sim::Program;
use shardstorm_types::event::{RigEvent, RowsRead, ShardRead};
use shardstorm_types::{Behavior, ChannelId, CollectionId, ErrorCode, Host, NodeId, Timestamp};
use tokio::sync::Semaphore;

use self::attempts::{Attempts, Experience, Source, Step};
use self::leaders::{Clients, LeaderCache, Leaders};
use self::rules::Rules;
use super::context::Context;
use super::loads::Loads;

/// A collection's reads pause while this many hang.
const MAX_READS_IN_FLIGHT: usize = 16;

struct Reader {
    context: Arc<Context>,
    loads: Arc<Loads>,
    platform: Platform,
    rules: Rules,
    collection: CollectionId,
    cache: LeaderCache,
    experience: Arc<Mutex<Experience>>,
}

/// What the shards of one read share.
struct Read {
    turn: usize,
    /// Whether anything failed, or the leaders had to be fetched.
    was_retried: AtomicBool,
}

impl Read {
    fn note_retry(&self) {
        self.was_retried.store(true, Ordering::Relaxed);
    }
}

/// Starts the proxy, with one reader for each collection.
pub(super) fn start(context: &Arc<Context>, loads: &Arc<Loads>, behavior: &Behavior) {
    let rules = Rules::new(behavior.client, &context.settings);
    let (engine, context, loads) = (&context.engine, context.clone(), loads.clone());
    let program = move |platform: Platform| async move {
        let clients = Arc::new(Clients::new(&platform, &context.settings));
        let experience = Arc::<Mutex<Experience>>::default();
        for collection in context.schedule.collection_ids() {
            let reader = Reader {
                context: context.clone(),
                loads: loads.clone(),
                platform: platform.clone(),
                rules,
                collection,
                cache: LeaderCache::new(collection, rules, clients.clone()),
                experience: experience.clone(),
            };
            platform.spawn(Arc::new(reader).keep_reading());
        }
    };
    engine.start(Host::Proxy, Program::new(program));
}

impl Reader {
    async fn keep_reading(self: Arc<Self>) {
        let label = format!("reads of {}", self.collection);
        let mut ticker =
            Ticker::new(&self.platform, &label, self.context.schedule.phases.read_every);
        let slots = Arc::new(Semaphore::new(MAX_READS_IN_FLIGHT));
        for turn in 0.. {
            ticker.tick().await;
            let Some(replicas) = self.loads.replicas(self.collection) else {
                self.cache.invalidate();
                continue;
            };
            if let Ok(slot) = slots.clone().try_acquire_owned() {
                let reader = self.clone();
                self.platform.spawn(async move {
                    reader.read(turn, replicas as usize).await;
                    drop(slot);
                });
            }
        }
    }

    async fn read(&self, turn: usize, replicas: usize) {
        let (collection, begun_at) = (self.collection, self.platform.now());
        let read = async {
            match &self.context.milvus {
                Some(milvus) => self.read_through_proxy(milvus, begun_at).await,
                None => self.read_shards(turn, begun_at).await,
            }
        };
        self.platform.emit(self.context.reads.during(collection, begun_at, read).await);
        if self.context.milvus.is_none() {
            self.cache.catch_up(replicas).await;
        }
    }

    /// Milvus's own proxy keeps the cache, and does not say whether it has retried.
    async fn read_through_proxy(&self, milvus: &Cluster, begun_at: Timestamp) -> RigEvent {
        let (collection, shards) = (self.collection, milvus.read(self.collection).await);
        RigEvent::ReadEnded { collection, begun_at, shards, was_retried: true }
    }

    async fn read_shards(&self, turn: usize, begun_at: Timestamp) -> RigEvent {
        let collection = self.collection;
        let read = Read { turn, was_retried: AtomicBool::new(false) };
        let first = self.cached_leaders(&read).await;
        let (read, first) = (&read, &first);
        let read_shard = |shard| async move {
            let channel = ChannelId::new(collection, shard);
            let result = match first {
                Ok(first) => self.read_shard(read, channel, first).await,
                Err(error) => Err(*error),
            };
            ShardRead { channel, result }
        };
        let count = self.context.schedule.collection(collection).shards;
        let shards = join_all((1..=count).map(read_shard)).await;
        let was_retried = read.was_retried.load(Ordering::Relaxed);
        RigEvent::ReadEnded { collection, begun_at, shards, was_retried }
    }

    async fn cached_leaders(&self, read: &Read) -> Result<Arc<Leaders>, ErrorCode> {
        match self.cache.get() {
            Some(leaders) => Ok(leaders),
            None => self.fresh_leaders(read).await,
        }
    }

    async fn fresh_leaders(&self, read: &Read) -> Result<Arc<Leaders>, ErrorCode> {
        read.note_retry();
        if !self.rules.follows_cache() {
            self.cache.invalidate();
        }
        self.cache.fetch().await
    }

    async fn read_shard(
        &self,
        read: &Read,
        channel: ChannelId,
        first: &Arc<Leaders>,
    ) -> Result<RowsRead, ErrorCode> {
        let count = first.of_shard(channel.shard).len();
        let mut attempts = Attempts::new(self.rules, channel, count, read.turn);
        let mut leaders = first.clone();
        let mut step = attempts.begin();
        loop {
            step = match step {
                Step::Look(source) => {
                    let found = match source {
                        Source::Start => Ok(first.clone()),
                        Source::Cache => self.cached_leaders(read).await,
                        Source::Coord => self.fresh_leaders(read).await,
                    };
                    leaders = found.clone().unwrap_or(leaders);
                    let found = found.map(|_| leaders.of_shard(channel.shard));
                    attempts.choose(source, found, &self.experience.lock(), self.platform.now())
                }
                Step::Ask(node) => {
                    let error = match self.ask(read, channel, node, &leaders.clients[&node]).await {
                        Ok(rows) => return Ok(rows),
                        Err(error) => error,
                    };
                    self.cache.suspect();
                    if rules::drops_cache(error) {
                        self.cache.invalidate();
                    }
                    attempts.fail(node, error, &mut self.experience.lock(), self.platform.now())
                }
                Step::Pause(_) if self.loads.replicas(self.collection).is_none() => {
                    Step::GiveUp(attempts.error())
                }
                Step::Pause(pause) => {
                    sleep(pause).await;
                    attempts.begin()
                }
                Step::GiveUp(error) => return Err(error),
            };
        }
    }

    async fn ask(
        &self,
        read: &Read,
        channel: ChannelId,
        delegator: NodeId,
        client: &NodeClient,
    ) -> Result<RowsRead, ErrorCode> {
        let request = pb::QueryRequest { target_id: delegator.0, channel: channel.to_wire() };
        let begun_at = self.platform.now();
        self.experience.lock().begin_call(delegator, begun_at);
        // The first call stands alone, since the client does not say whether it has repeated one.
        let mut reply = client.with_attempts(1).query(request).await;
        if let Err(error) = &reply {
            read.note_retry();
            if self.rules.repeats_calls() && error.code.is_retriable() {
                reply = client.query(request).await;
            }
        }
        self.experience.lock().end_call(delegator, begun_at);
        let reply = reply.map_err(|error| error.code)?;
        Ok(RowsRead { delegator, rows: reply.rows.into(), position: reply.position.into() })
    }
}
