//! What all the handlers of one node share, and the only way in which they change its state.

use std::collections::BTreeMap;
use std::future::pending;
use std::ops::Deref;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use shardstorm_platform::grpc::{MetaClient, NodeClient, PollTopic};
use shardstorm_platform::{Latch, Platform, first_of};
use shardstorm_proto::pb;
use shardstorm_types::event::{Exit, NodeEvent};
use shardstorm_types::{
    AbandonedLoads, Address, Bytes, ErrorCode, MilvusSettings, NodeId, Random, Result,
};
use tokio::sync::{Notify, Semaphore};

use crate::config::NodeConfig;
use crate::log;
use crate::policy::Policy;
use crate::state::{Ledger, State};

/// From the fitted model of loads in `worker::transfer`.
const LOADS_PER_CPU: u32 = 5;

pub(crate) struct Node {
    pub(crate) id: NodeId,
    pub(crate) platform: Platform,
    pub(crate) config: NodeConfig,
    pub(crate) settings: Arc<MilvusSettings>,
    pub(crate) policy: Policy,
    pub(crate) meta: MetaClient,
    /// Models `querynodev2/cluster/manager.go`. As there, nothing evicts an entry: that of a dead
    /// node stays until this node restarts.
    workers: Mutex<BTreeMap<NodeId, Worker>>,
    worker_order: Mutex<Random>,
    state: Mutex<State>,
    /// Signalled after every [`Node::update`].
    pub(crate) changed: Notify,
    /// Signalled when the node's memory changes and is full enough to limit writes.
    pub(crate) nearly_full: Notify,
    /// The threads on which loads run, where they contend.
    pub(crate) load_pool: Semaphore,
}

#[derive(Clone)]
pub(crate) enum Worker {
    /// This node, called without gRPC.
    Local,
    Remote(NodeClient),
}

impl Node {
    pub(crate) fn new(
        id: NodeId,
        platform: Platform,
        meta: MetaClient,
        config: NodeConfig,
        settings: Arc<MilvusSettings>,
        policy: Policy,
    ) -> Self {
        // The server fills in the sizes with an update, so that they are reported.
        let mut ledger =
            Ledger::new(Bytes::ZERO, Bytes::ZERO, settings.overloaded_memory_threshold);
        let disk = config.disk.filter(|_| !policy.evicts);
        ledger.disk_limits = disk.map(|disk| (disk, disk.scaled(settings.max_disk_usage)));
        Self {
            id,
            workers: Mutex::default(),
            worker_order: Mutex::new(platform.random("worker order")),
            state: Mutex::new(State::new(ledger, platform.now())),
            changed: Notify::new(),
            nearly_full: Notify::new(),
            load_pool: Semaphore::new((config.cpus * LOADS_PER_CPU) as usize),
            platform,
            config,
            settings,
            policy,
            meta,
        }
    }

    /// In a new order each time, as a Go map gives them.
    pub(crate) fn cached_workers(&self) -> Vec<(NodeId, Worker)> {
        let mut all: Vec<_> = self.workers.lock().clone().into_iter().collect();
        self.worker_order.lock().shuffle(&mut all);
        all
    }

    /// Caches it on first use, for all the node's delegators.
    pub(crate) async fn worker(&self, id: NodeId) -> Result<Worker> {
        if let Some(worker) = self.workers.lock().get(&id) {
            return Ok(worker.clone());
        }
        let worker = if id == self.id {
            Worker::Local
        } else {
            let session = self.meta.get_session(pb::SessionRequest { node_id: id.0 }).await?;
            let address = Address(session.address);
            Worker::Remote(NodeClient::new(&self.platform, &self.settings, &self.meta, id, address))
        };
        Ok(self.workers.lock().entry(id).or_insert(worker).clone())
    }

    pub(crate) fn state(&self) -> impl Deref<Target = State> {
        self.state.lock()
    }

    /// Every change goes through here, so none that a poll could show goes unannounced.
    ///
    /// Call it directly only for bookkeeping that takes no memory, and that no handler waits for.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let was_closed = state.is_closed;
        let polled = |state: &State| (state.stamp, state.ledger.memory, state.is_closed);
        let before = polled(state);
        let result = change(state);
        state.charge_collections(self.config.collection_overhead);
        state.charge_delegators();
        for event in state.events.drain(..) {
            state.unreported.note(&event);
            log::emit(&self.platform, event);
        }
        if state.is_closed != was_closed {
            self.platform.announce(PollTopic::Availability);
        }
        if std::mem::take(&mut state.unreported.has_news) || polled(state) != before {
            self.platform.announce(PollTopic::Distribution);
        }
        result
    }

    /// Changes the state, dies if that took too much memory, and wakes the handlers that wait.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let before = self.state().ledger;
        let result = self.change(change);
        let ledger = self.state().ledger;
        if ledger.memory != before.memory {
            log::emit(&self.platform, NodeEvent::MemoryChanged { memory: ledger.memory });
            if self.limits_writes() {
                self.nearly_full.notify_waiters();
            }
        }
        if ledger.is_overdrawn()
            && (ledger.memory, ledger.neighbours) != (before.memory, before.neighbours)
        {
            self.platform.exit(Exit::OutOfMemory);
        }
        self.state.lock().audit();
        self.changed.notify_waiters();
        result
    }

    pub(crate) fn reserve_factor(&self) -> f64 {
        self.policy.load_reserve.factor(self.config.load_peak)
    }

    pub(crate) fn limits_writes(&self) -> bool {
        self.settings.limits_writes_at(self.state().ledger.water_level())
    }

    pub(crate) fn move_stamp(&self) {
        self.change(|state| state.stamp.advance(self.platform.now()));
    }

    /// Runs a handler and then moves the stamp, whether it succeeded, failed or was cancelled.
    ///
    /// This and the next are no `async fn`, which would hold the work twice. A large load has tens of
    /// thousands under way.
    pub(crate) fn stamped<T>(&self, handler: impl Future<Output = T>) -> impl Future<Output = T> {
        struct Stamp<'a>(&'a Node);
        impl Drop for Stamp<'_> {
            fn drop(&mut self) {
                self.0.move_stamp();
            }
        }
        let stamp = Stamp(self);
        handler.inspect(move |_| drop(stamp))
    }

    /// Does the slow part of a load or a watch. `abandoned` opens when its caller gives up.
    pub(crate) fn unless_abandoned<T>(
        &self,
        abandoned: &Latch,
        work: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T>> {
        let cancelled = async {
            match self.policy.abandoned_loads {
                AbandonedLoads::Finished => pending().await,
                _ => abandoned.wait().await,
            }
            Err(ErrorCode::DeadlineExceeded.because("the caller has given up"))
        };
        first_of(cancelled, work.map(Ok))
    }
}
