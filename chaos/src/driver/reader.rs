//! The read client. Like Milvus's proxy, it caches each shard's leaders, tries them in turn, and
//! after a failure asks the coordinator for fresh ones and tries again.
//!
//! Models `ExecuteWithRetry` in `proxy/shardclient/lb_policy.go`.
//!
//! It sets no deadline, so that a read which is only slow never counts as failed.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use shardstorm_live::Cluster;
use shardstorm_platform::grpc::{CoordClient, MetaClient, NodeClient};
use shardstorm_platform::{Platform, Ticker};
use shardstorm_proto::pb;
use shardstorm_sim::Program;
use shardstorm_types::event::{RigEvent, RowsRead, ShardRead};
use shardstorm_types::{
    Address, Behavior, ChannelId, Client, CollectionId, ErrorCode, Host, NodeId, PartialReads,
};
use tokio::sync::Semaphore;

use super::context::Context;
use super::loads::Loads;

/// How often each call is tried before the client moves on.
const CALL_ATTEMPTS: u32 = 3;

/// The pause before a read's first retry. It doubles for each further one, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// A collection's reads pause while this many hang.
const MAX_READS_IN_FLIGHT: usize = 16;

/// For each shard, one leader in each replica that serves it.
type Leaders = Arc<Vec<Vec<(NodeId, Arc<NodeClient>)>>>;

struct Reader {
    context: Arc<Context>,
    loads: Arc<Loads>,
    platform: Platform,
    clients: Arc<Clients>,
    client: Client,
    partial_reads: PartialReads,
    collection: CollectionId,
    cache: Mutex<Cache>,
}

/// The connections that the readers of all collections share.
struct Clients {
    meta: MetaClient,
    coord: CoordClient,
    /// A node's connection closes when no collection has a leader there.
    nodes: Mutex<BTreeMap<NodeId, Weak<NodeClient>>>,
}

#[derive(Default)]
struct Cache {
    leaders: Leaders,
    /// One of the leaders has failed a read.
    is_suspect: bool,
}

impl Cache {
    fn node_ids(&self) -> Vec<Vec<NodeId>> {
        self.leaders.iter().map(|shard| shard.iter().map(|&(node, _)| node).collect()).collect()
    }
}

/// Starts the proxy, with one reader for each collection.
pub(super) fn start(context: &Arc<Context>, loads: &Arc<Loads>, behavior: &Behavior) {
    let Behavior { client, partial_reads, .. } = *behavior;
    let (engine, context, loads) = (&context.engine, context.clone(), loads.clone());
    let program = move |platform: Platform| async move {
        let meta = MetaClient::new(&platform, &context.settings);
        let coord = CoordClient::new(&platform, &context.settings).with_attempts(CALL_ATTEMPTS);
        let clients = Arc::new(Clients { meta, coord, nodes: Mutex::default() });
        for collection in context.schedule.collection_ids() {
            let reader = Reader {
                context: context.clone(),
                loads: loads.clone(),
                platform: platform.clone(),
                clients: clients.clone(),
                client,
                partial_reads,
                collection,
                cache: Mutex::default(),
            };
            platform.spawn(Arc::new(reader).keep_reading());
        }
    };
    engine.start(Host::Proxy, Program::new(program));
}

/// The pause before each retry. There is always one retry, since the cache starts out empty.
fn pauses(client: Client, attempts: u32) -> impl Iterator<Item = Duration> {
    let (first, retries) = match client {
        Client::Proxy => (FIRST_PAUSE, attempts.saturating_sub(1).max(1)),
        Client::TwoRounds => (Duration::ZERO, 1),
    };
    let doubling = std::iter::successors(Some(first), |&last| Some(LONGEST_PAUSE.min(last * 2)));
    doubling.take(retries as usize)
}

impl Reader {
    async fn keep_reading(self: Arc<Self>) {
        let label = format!("reads of {}", self.collection);
        let mut ticker =
            Ticker::new(&self.platform, &label, self.context.schedule.phases.read_every);
        let slots = Arc::new(Semaphore::new(MAX_READS_IN_FLIGHT));
        for turn in 0.. {
            ticker.tick().await;
            let replicas = self.loads.replicas(self.collection);
            // A release empties the proxy's cache. That matters only where a new delegator answers too early.
            if replicas.is_none() && self.partial_reads == PartialReads::Answered {
                *self.cache.lock() = Cache::default();
            }
            if let (Some(replicas), Ok(slot)) = (replicas, slots.clone().try_acquire_owned()) {
                let reader = self.clone();
                self.platform.spawn(async move {
                    match &reader.context.milvus {
                        Some(milvus) => reader.read_through_proxy(milvus).await,
                        None => reader.read(turn, replicas as usize).await,
                    }
                    drop(slot);
                });
            }
        }
    }

    /// Milvus's own proxy keeps the cache, and does not say whether it has retried.
    async fn read_through_proxy(&self, milvus: &Cluster) {
        let (collection, begun_at) = (self.collection, self.platform.now());
        let shards = milvus.read(collection).await;
        self.platform.emit(RigEvent::ReadEnded { collection, begun_at, shards, was_retried: true });
    }

    async fn read(&self, turn: usize, replicas: usize) {
        let (collection, begun_at) = (self.collection, self.platform.now());
        let channels = (1..=self.context.schedule.collection(collection).shards)
            .map(|s| ChannelId::new(collection, s));
        let mut shards: Vec<_> = channels
            .map(|channel| ShardRead { channel, result: Err(ErrorCode::ChannelNotAvailable) })
            .collect();
        let (cached, is_suspect) = {
            let cache = self.cache.lock();
            (cache.leaders.clone(), cache.is_suspect)
        };
        self.read_missing(&mut shards, &cached, turn).await;
        let lacks_some = |shards: &[ShardRead]| shards.iter().any(|shard| shard.result.is_err());
        let was_retried = lacks_some(&shards);
        for pause in pauses(self.client, replicas as u32 + self.context.settings.retries_on_replica)
        {
            // That a collection is not loaded is the user's error, which no retry mends.
            let is_released = || self.loads.replicas(collection).is_none() && !pause.is_zero();
            if !lacks_some(&shards) || is_released() {
                break;
            }
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            match self.refresh().await {
                Ok(fresh) => self.read_missing(&mut shards, &fresh, turn).await,
                Err(error) => shards
                    .iter_mut()
                    .for_each(|shard| shard.result = shard.result.map_err(|_| error)),
            }
        }
        self.platform.emit(RigEvent::ReadEnded { collection, begun_at, shards, was_retried });
        // Otherwise a replica that is new or has moved would never be read again.
        if !was_retried && (is_suspect || cached.iter().any(|leaders| leaders.len() != replicas)) {
            let _ = self.refresh().await;
        }
    }

    async fn read_missing(&self, shards: &mut [ShardRead], leaders: &Leaders, turn: usize) {
        let missing =
            shards.iter_mut().zip(leaders.iter()).filter(|(shard, _)| shard.result.is_err());
        join_all(missing.map(|(shard, leaders)| self.read_shard(shard, leaders, turn))).await;
    }

    async fn read_shard(
        &self,
        shard: &mut ShardRead,
        leaders: &[(NodeId, Arc<NodeClient>)],
        turn: usize,
    ) {
        for place in 0..leaders.len() {
            let (delegator, client) = &leaders[(turn + place) % leaders.len()];
            let request =
                pb::QueryRequest { target_id: delegator.0, channel: shard.channel.to_wire() };
            shard.result = match client.query(request).await {
                Ok(reply) => Ok(RowsRead {
                    delegator: *delegator,
                    rows: reply.rows.into(),
                    position: reply.position.into(),
                }),
                Err(error) => Err(error.code),
            };
            if shard.result.is_ok() {
                return;
            }
            self.cache.lock().is_suspect = true;
        }
    }

    /// After a failure the old leaders stay cached, since most of them may still work.
    async fn refresh(&self) -> Result<Leaders, ErrorCode> {
        let request = pb::GetShardLeadersRequest {
            collection_id: self.collection.0,
            with_unserviceable_shards: self.client == Client::Proxy,
        };
        let shards =
            self.clients.coord.get_shard_leaders(request).await.map_err(|error| error.code)?.shards;
        let mut cache = self.cache.lock();
        let mut nodes = self.clients.nodes.lock();
        let settings = &self.context.settings;
        let mut connect = |leader: pb::ShardLeader| {
            let (node, address) = (NodeId(leader.node_id), Address(leader.address));
            let client = nodes.get(&node).and_then(Weak::upgrade).unwrap_or_else(|| {
                let client =
                    NodeClient::new(&self.platform, settings, &self.clients.meta, node, address);
                Arc::new(client.with_attempts(CALL_ATTEMPTS))
            });
            nodes.insert(node, Arc::downgrade(&client));
            (node, client)
        };
        let leaders =
            shards.into_iter().map(|shard| shard.leaders.into_iter().map(&mut connect).collect());
        let fresh = Cache { leaders: Arc::new(leaders.collect()), is_suspect: false };
        let leaders = fresh.node_ids();
        if std::mem::replace(&mut *cache, fresh).node_ids() != leaders {
            self.platform.emit(RigEvent::LeadersCached { collection: self.collection, leaders });
        }
        Ok(cache.leaders.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_retries_a_lone_replica_for_six_seconds() {
        let millis = |client| pauses(client, 6).map(|pause| pause.as_millis()).collect::<Vec<_>>();
        assert_eq!(millis(Client::Proxy), [200, 400, 800, 1600, 3000]);
        assert_eq!(millis(Client::TwoRounds), [0]);
    }
}
