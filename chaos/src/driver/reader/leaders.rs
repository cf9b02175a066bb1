//! One collection's cached shard leaders, and the connections to them.
//!
//! Models `proxy/shardclient/manager.go`.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use shardstorm_platform::Platform;
use shardstorm_platform::grpc::{CoordClient, MetaClient, NodeClient};
use shardstorm_platform::time::sleep;
use shardstorm_proto::pb;
use shardstorm_types::event::RigEvent;
use shardstorm_types::{Address, CollectionId, ErrorCode, MilvusSettings, NodeId};

use super::attempts::Leader;
use super::rules::Rules;

/// The connections that the readers of all collections share.
pub(super) struct Clients {
    platform: Platform,
    settings: Arc<MilvusSettings>,
    meta: MetaClient,
    coord: CoordClient,
    /// A node's connection closes when no collection has a leader there.
    nodes: Mutex<BTreeMap<NodeId, Weak<NodeClient>>>,
}

impl Clients {
    pub(super) fn new(platform: &Platform, settings: &Arc<MilvusSettings>) -> Self {
        Self {
            platform: platform.clone(),
            settings: settings.clone(),
            meta: MetaClient::new(platform, settings),
            coord: CoordClient::new(platform, settings),
            nodes: Mutex::default(),
        }
    }

    fn connect(&self, node: NodeId, address: Address) -> Arc<NodeClient> {
        let mut nodes = self.nodes.lock();
        let client = nodes.get(&node).and_then(Weak::upgrade).unwrap_or_else(|| {
            Arc::new(NodeClient::new(&self.platform, &self.settings, &self.meta, node, address))
        });
        nodes.insert(node, Arc::downgrade(&client));
        client
    }
}

/// One answer of the coordinator.
#[derive(Default)]
pub(super) struct Leaders {
    /// For each shard, at most one leader in each replica.
    shards: Vec<Vec<Leader>>,
    pub(super) clients: BTreeMap<NodeId, Arc<NodeClient>>,
}

impl Leaders {
    pub(super) fn of_shard(&self, shard: u32) -> &[Leader] {
        self.shards.get(shard as usize - 1).map_or(&[], Vec::as_slice)
    }
}

pub(super) struct LeaderCache {
    collection: CollectionId,
    rules: Rules,
    clients: Arc<Clients>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Those that have been dropped stay here, so that their connections stay open.
    leaders: Arc<Leaders>,
    is_valid: bool,
    /// One of the leaders has failed a read.
    is_suspect: bool,
    /// What the last `LeadersCached` said.
    announced: Vec<Vec<NodeId>>,
}

impl LeaderCache {
    pub(super) fn new(collection: CollectionId, rules: Rules, clients: Arc<Clients>) -> Self {
        Self { collection, rules, clients, state: Mutex::default() }
    }

    pub(super) fn get(&self) -> Option<Arc<Leaders>> {
        let state = self.state.lock();
        state.is_valid.then(|| state.leaders.clone())
    }

    pub(super) fn invalidate(&self) {
        self.state.lock().is_valid = false;
    }

    pub(super) fn suspect(&self) {
        self.state.lock().is_suspect = true;
    }

    /// Asks the coordinator, as often as the rules say. A failure leaves the cache as it is.
    pub(super) async fn fetch(&self) -> Result<Arc<Leaders>, ErrorCode> {
        let mut failures = 0;
        loop {
            let error = match self.ask(&self.clients.coord).await {
                Ok(leaders) => return Ok(leaders),
                Err(error) => error,
            };
            sleep(self.rules.pause_before_refetch(failures, error).ok_or(error)?).await;
            failures += 1;
        }
    }

    /// Stands in for the coordinator's notice that the leaders have changed, which it sends when one
    /// becomes serviceable. That can only follow a leader's failure, a move or a missing replica.
    pub(super) async fn catch_up(&self, replicas: usize) {
        let is_behind = {
            let state = self.state.lock();
            let serving = |shard: &Vec<Leader>| shard.iter().filter(|l| l.is_serviceable).count();
            state.is_suspect || state.leaders.shards.iter().any(|shard| serving(shard) != replicas)
        };
        if is_behind && self.rules.hears_of_changes() {
            let _ = self.ask(&self.clients.coord.with_attempts(1)).await;
        }
    }

    async fn ask(&self, coord: &CoordClient) -> Result<Arc<Leaders>, ErrorCode> {
        let request = pb::GetShardLeadersRequest {
            collection_id: self.collection.0,
            with_unserviceable_shards: self.rules.takes_unserviceable_leaders(),
        };
        let fresh = coord.get_shard_leaders(request).await.map(|reply| self.connect(reply.shards));
        let mut state = self.state.lock();
        if let Ok(leaders) = &fresh {
            state.leaders = leaders.clone();
            state.is_valid = true;
            state.is_suspect = false;
        }
        // A cache that is dropped and filled again at once was never lacking, so only its outcome is told.
        let cached = state.leaders.shards.iter().filter(|_| state.is_valid);
        let leaders: Vec<Vec<_>> =
            cached.map(|shard| shard.iter().map(|leader| leader.node).collect()).collect();
        if state.announced != leaders {
            state.announced.clone_from(&leaders);
            let collection = self.collection;
            self.clients.platform.emit(RigEvent::LeadersCached { collection, leaders });
        }
        fresh.map_err(|error| error.code)
    }

    fn connect(&self, shards: Vec<pb::ShardLeaders>) -> Arc<Leaders> {
        let mut fresh = Leaders::default();
        for shard in shards {
            let mut leaders = Vec::new();
            for pb::ShardLeader { node_id, address, serviceable } in shard.leaders {
                let node = NodeId(node_id);
                fresh.clients.insert(node, self.clients.connect(node, Address(address)));
                leaders.push(Leader { node, is_serviceable: serviceable });
            }
            fresh.shards.push(leaders);
        }
        Arc::new(fresh)
    }
}
