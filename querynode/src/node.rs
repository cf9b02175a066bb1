//! The process: its shared state, start-up, memory limit and graceful stop.
//!
//! Models `querynodev2/server.go`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_platform::grpc::{MAX_MESSAGE_BYTES, MetaClient, Topic, serve};
use shardstorm_platform::{Latch, Lease, Platform, TaskHandle, first_of, wait_until};
use shardstorm_proto::pb;
use shardstorm_proto::pb::query_node_server::QueryNodeServer;
use shardstorm_types::event::{Exit, NodeEvent};
use shardstorm_types::{
    AbandonedLoads, AuditBudget, Behavior, Bytes, ChannelId, CollectionId, ErrorCode,
    MilvusSettings, NodeId, ReadId, Result, SegmentId, Version,
};
use tokio::sync::{Notify, Semaphore};

use crate::delegator::{Delegator, WorkerCache};
use crate::hardened::Grants;
use crate::invariants;
use crate::ledger::Ledger;
use crate::log;
use crate::report::Unreported;
use crate::service::Service;
use crate::worker::Segments;
use crate::worker::transfer::LOADS_PER_CPU;

/// The machine that a node runs on.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct NodeConfig {
    pub role: pb::Role,
    pub memory: Bytes,
    /// What it uses with nothing loaded, its searches included.
    pub base_memory: Bytes,
    /// What it uses for each collection of which it holds something.
    pub collection_overhead: Bytes,
    pub cpus: u32,
    /// Per second, shared by the node's loads.
    pub load_speed: Bytes,
    pub load_overhead: Duration,
    /// How much loads slow each other beyond sharing that. With none, they just share it equally.
    pub load_contention: Option<f64>,
    /// A load reserves its size times this.
    pub load_peak: f64,
    /// With none, unlimited.
    pub disk: Option<Bytes>,
    /// Whether loads also wait for object storage, which all nodes share.
    pub shares_storage: bool,
}

pub(crate) struct Node {
    pub(crate) id: NodeId,
    pub(crate) platform: Platform,
    pub(crate) config: NodeConfig,
    pub(crate) settings: Arc<MilvusSettings>,
    pub(crate) behavior: Behavior,
    pub(crate) meta: MetaClient,
    pub(crate) workers: WorkerCache,
    pub(crate) state: Mutex<State>,
    /// Signalled after every [`Node::update`].
    pub(crate) changed: Notify,
    pub(crate) transfers_changed: Notify,
    /// Signalled when the node's memory changes and is past the low water level.
    pub(crate) nearly_full: Notify,
    /// The threads on which loads run, where they contend.
    pub(crate) load_pool: Semaphore,
    /// Opens when the node has drained and takes no more requests.
    pub(crate) closed: Latch,
}

pub(crate) struct State {
    /// Moves when a handler that may change the distribution returns.
    pub(crate) stamp: Version,
    pub(crate) unreported: Unreported,
    pub(crate) ledger: Ledger,
    /// The part of the ledger's overhead that is for collections.
    collections_memory: Bytes,
    pub(crate) segments: Segments,
    /// Segments with an admitted load, of their data or of indexes.
    pub(crate) loading: BTreeSet<SegmentId>,
    /// Those of the loads that are fetching their data.
    pub(crate) fetching: BTreeMap<SegmentId, ChannelId>,
    /// The loads that share the node's bandwidth at present.
    pub(crate) transfers: u32,
    pub(crate) delegators: BTreeMap<ChannelId, Delegator>,
    /// The task that feeds each delegator from the stream.
    pub(crate) consumers: BTreeMap<ChannelId, TaskHandle>,
    /// Channels whose watch has begun and not finished.
    pub(crate) subscribing: BTreeSet<ChannelId>,
    pub(crate) last_read: ReadId,
    /// The reads in flight. Unlike a delegator's pins, they outlast the delegator.
    pub(crate) reads: BTreeMap<ReadId, ChannelId>,
    /// The copies to which a delegator is about to route, each with its number of calls.
    pub(crate) forwarding: BTreeMap<(SegmentId, NodeId), u32>,
    pub(crate) grants: Grants,
    /// What the present update has done so far.
    pub(crate) events: Vec<NodeEvent>,
    audits: AuditBudget,
}

impl State {
    /// Those of which the node holds something.
    pub(crate) fn collections(&self) -> BTreeSet<CollectionId> {
        let delegated = self.delegators.keys().map(|channel| channel.collection);
        self.segments.collections().chain(delegated).collect()
    }

    fn charge_collections(&mut self, each: Bytes) {
        use NodeEvent as E;
        let adds_or_removes = |event: &E| {
            matches!(event, E::SegmentLoaded { .. } | E::SegmentReleased { .. })
                || matches!(event, E::DelegatorStarted { .. } | E::DelegatorStopped { .. })
        };
        if each > Bytes::ZERO && self.events.iter().any(adds_or_removes) {
            let charge = each.scaled(self.collections().len() as f64);
            let before = std::mem::replace(&mut self.collections_memory, charge);
            self.ledger.memory.overhead = self.ledger.memory.overhead + charge - before;
        }
    }
}

impl Node {
    /// Changes the state, reports what changed, and dies if that took too much memory.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let memory_before = state.ledger.memory;
        let result = change(state);
        state.charge_collections(self.config.collection_overhead);
        let mut is_news = state.ledger.memory != memory_before;
        for event in state.events.drain(..) {
            is_news |= state.unreported.note(&event);
            log::emit(&self.platform, event);
        }
        if is_news {
            self.platform.announce(Topic::Distribution);
        }
        if state.ledger.memory != memory_before {
            log::emit(&self.platform, NodeEvent::MemoryChanged { memory: state.ledger.memory });
            if self.limits_writes(&state.ledger) {
                self.nearly_full.notify_waiters();
            }
            if state.ledger.is_overdrawn() {
                self.platform.exit(Exit::OutOfMemory);
            } else {
                invariants::check_alive(state.ledger.memory);
            }
        }
        let mut audits = state.audits;
        if audits.allows(|| state.item_count()) {
            state.audit();
        }
        state.audits = audits;
        self.changed.notify_waiters();
        result
    }

    pub(crate) fn move_stamp(&self) {
        self.state.lock().stamp.advance(self.platform.now());
        self.platform.announce(Topic::Distribution);
    }

    /// Runs a handler and then moves the stamp, whether it succeeded, failed or was cancelled.
    pub(crate) async fn stamped<T>(&self, handler: impl Future<Output = T>) -> T {
        struct Stamp<'a>(&'a Node);
        impl Drop for Stamp<'_> {
            fn drop(&mut self) {
                self.0.move_stamp();
            }
        }
        let _stamp = Stamp(self);
        handler.await
    }

    /// Does the slow part of a load or a watch. `abandoned` opens when its caller gives up.
    pub(crate) async fn unless_abandoned<T>(
        &self,
        abandoned: &Latch,
        work: impl Future<Output = T>,
    ) -> Result<T> {
        if self.behavior.abandoned_loads == AbandonedLoads::Finished {
            return Ok(work.await);
        }
        let cancelled = async {
            abandoned.wait().await;
            Err(ErrorCode::DeadlineExceeded.because("the caller has given up"))
        };
        first_of(cancelled, async { Ok(work.await) }).await
    }

    async fn follow_memory_limits(self: Arc<Self>) {
        let failpoints = self.platform.failpoints();
        loop {
            let changed = failpoints.changed();
            let capacity = failpoints.memory_limit().unwrap_or(self.config.memory);
            let overhead = self.config.base_memory + failpoints.memory_pressure();
            self.update(|state| {
                let memory = &mut state.ledger.memory;
                (memory.capacity, memory.overhead) =
                    (capacity, overhead + state.collections_memory);
            });
            changed.await;
        }
    }

    /// Waits for the coordinator to move everything away, and for the last reads to end.
    async fn drain(&self) -> Exit {
        log::emit(&self.platform, NodeEvent::Draining {});
        let is_empty = || {
            let state = self.state.lock();
            let busy = !state.loading.is_empty()
                || !state.subscribing.is_empty()
                || !state.reads.is_empty();
            (!busy && state.segments.is_empty() && state.delegators.is_empty()).then_some(())
        };
        let drained = wait_until(&self.changed, is_empty);
        match tokio::time::timeout(self.settings.graceful_stop_timeout, drained).await {
            Ok(()) => Exit::Stopped,
            Err(_) => Exit::DrainTimedOut,
        }
    }
}

/// Runs a QueryNode until it has stopped.
pub async fn run(
    platform: Platform,
    config: NodeConfig,
    settings: Arc<MilvusSettings>,
    behavior: Behavior,
) {
    let meta = MetaClient::new(&platform, &settings);
    let service = Arc::new(Service::default());
    let server = QueryNodeServer::from_arc(service.clone());
    serve(&platform, server.max_decoding_message_size(MAX_MESSAGE_BYTES)).await;
    let Some(lease) =
        Lease::acquire(&platform, &meta, config.role, settings.session_ttl, false).await
    else {
        return;
    };
    let mut stamp = Version::NONE;
    stamp.advance(platform.now());
    // `follow_memory_limits` fills in the sizes, and so reports them.
    let mut ledger = Ledger::new(Bytes::ZERO, Bytes::ZERO, settings.overloaded_memory_threshold);
    ledger.disk_limits = config.disk.map(|disk| (disk, disk.scaled(settings.max_disk_usage)));
    let state = State {
        stamp,
        unreported: Unreported::default(),
        ledger,
        collections_memory: Bytes::ZERO,
        segments: Segments::default(),
        loading: BTreeSet::new(),
        fetching: BTreeMap::new(),
        transfers: 0,
        delegators: BTreeMap::new(),
        consumers: BTreeMap::new(),
        subscribing: BTreeSet::new(),
        last_read: ReadId(0),
        reads: BTreeMap::new(),
        forwarding: BTreeMap::new(),
        grants: Grants::default(),
        events: Vec::new(),
        audits: AuditBudget::default(),
    };
    let node = Arc::new(Node {
        id: lease.node,
        workers: WorkerCache::new(platform.random("worker order")),
        platform: platform.clone(),
        load_pool: Semaphore::new((config.cpus * LOADS_PER_CPU) as usize),
        config,
        settings,
        behavior,
        meta,
        state: Mutex::new(state),
        changed: Notify::new(),
        transfers_changed: Notify::new(),
        nearly_full: Notify::new(),
        closed: Latch::default(),
    });
    log::emit(&platform, NodeEvent::Registered { node: node.id });
    platform.spawn(node.clone().report_memory());
    let stop = async {
        service.open(node.clone());
        platform.stop_signal().wait().await;
        lease.mark_stopping();
        let exit = node.drain().await;
        node.closed.open();
        log::emit(&platform, NodeEvent::Closed {});
        platform.announce(Topic::Availability);
        platform.announce(Topic::Distribution);
        lease.exit(&platform, exit).await;
    };
    first_of(node.clone().follow_memory_limits(), stop).await;
}
