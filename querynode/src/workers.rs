//! The node's cache of worker clients, which all its delegators share.
//!
//! Models `querynodev2/cluster/manager.go`.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use shardstorm_platform::Platform;
use shardstorm_platform::grpc::{MetaClient, NodeClient};
use shardstorm_proto::pb;
use shardstorm_types::{Address, MilvusSettings, NodeId, Random, Result};

/// As in Milvus, nothing evicts an entry: that of a dead node stays until this node restarts.
pub(crate) struct WorkerCache {
    own_id: NodeId,
    platform: Platform,
    settings: Arc<MilvusSettings>,
    meta: MetaClient,
    entries: Mutex<BTreeMap<NodeId, Worker>>,
    order: Mutex<Random>,
}

#[derive(Clone)]
pub(crate) enum Worker {
    /// This node, called without gRPC.
    Local,
    Remote(NodeClient),
}

impl WorkerCache {
    pub(crate) fn new(
        own_id: NodeId,
        platform: &Platform,
        settings: &Arc<MilvusSettings>,
        meta: &MetaClient,
    ) -> Self {
        Self {
            own_id,
            platform: platform.clone(),
            settings: settings.clone(),
            meta: meta.clone(),
            entries: Mutex::default(),
            order: Mutex::new(platform.random("worker order")),
        }
    }

    /// In a new order each time, as a Go map gives them.
    pub(crate) fn all(&self) -> Vec<(NodeId, Worker)> {
        let mut all: Vec<_> = self.entries.lock().clone().into_iter().collect();
        self.order.lock().shuffle(&mut all);
        all
    }

    /// Makes the entry on first use.
    pub(crate) async fn get(&self, id: NodeId) -> Result<Worker> {
        if let Some(worker) = self.entries.lock().get(&id) {
            return Ok(worker.clone());
        }
        let worker = if id == self.own_id {
            Worker::Local
        } else {
            let session = self.meta.get_session(pb::SessionRequest { node_id: id.0 }).await?;
            let address = Address(session.address);
            Worker::Remote(NodeClient::new(&self.platform, &self.settings, &self.meta, id, address))
        };
        Ok(self.entries.lock().entry(id).or_insert(worker).clone())
    }
}
