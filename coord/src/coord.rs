//! What the coordinator's loops share: the state, the clients and the signals between them.
//!
//! Models the fields of `Server` in `querycoordv2/server.go`.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use shardstorm_platform::grpc::{MetaClient, NodeClient};
use shardstorm_platform::{Latch, Platform, TaskHandle, Ticker};
use shardstorm_types::event::CoordEvent;
use shardstorm_types::{
    AuditBudget, CollectionId, ErrorCode, MilvusSettings, NodeId, Result, TaskId, Version,
};
use tokio::sync::Notify;

use crate::cluster::{Cluster, DelegatorHosts, Subscriber};
use crate::hardened::UnsavedTargets;
use crate::log;
use crate::policy::Policy;
use crate::scheduler::Scheduler;

pub(crate) struct Coord {
    pub(crate) platform: Platform,
    pub(crate) settings: Arc<MilvusSettings>,
    /// Each loop takes its own part when it starts.
    pub(crate) policy: Policy,
    pub(crate) meta: MetaClient,
    pub(crate) state: Mutex<State>,
    /// Held by the executor that is dispatching.
    pub(crate) dispatching: tokio::sync::Mutex<()>,
    pub(crate) triggers: Triggers,
    /// Wakes the replica observer ahead of its timer.
    pub(crate) replicas_due: Notify,
    /// A streaming node has come, begun to stop or gone.
    pub(crate) streaming_changed: Notify,
    /// Tells of a node that waits for a health check.
    pub(crate) node_waiting: Notify,
    pub(crate) task_admitted: Notify,
    collection_due: Notify,
    pub(crate) unsaved_targets: UnsavedTargets,
    /// Opens when start-up is over.
    pub(crate) ready: Latch,
}

pub(crate) struct State {
    pub(crate) cluster: Cluster,
    pub(crate) scheduler: Scheduler,
    /// The last target, load, watch or record version that was handed out.
    clock: Version,
    pub(crate) links: BTreeMap<NodeId, Link>,
    pub(crate) observers: BTreeMap<CollectionId, TaskHandle>,
    /// The RPC of each task's latest step.
    pub(crate) calls: BTreeMap<TaskId, TaskHandle>,
    /// Opens when a task is next admitted, for the pulls that are parked and have to dispatch it.
    pub(crate) next_admission: Arc<Latch>,
    audits: AuditBudget,
}

/// The coordinator's connection to a registered node, and the loops that serve it.
pub(crate) struct Link {
    pub(crate) client: NodeClient,
    pub(crate) loops: [TaskHandle; 2],
}

/// Wakes checkers ahead of their timers.
#[derive(Default)]
pub(crate) struct Triggers {
    pub(crate) segment: Arc<Notify>,
    pub(crate) channel: Arc<Notify>,
    pub(crate) balance: Arc<Notify>,
}

impl Triggers {
    fn fire(&self) {
        self.segment.notify_one();
        self.channel.notify_one();
        self.balance.notify_one();
    }
}

impl Coord {
    pub(crate) fn new(
        platform: Platform,
        hosts: DelegatorHosts,
        settings: Arc<MilvusSettings>,
        policy: Policy,
    ) -> Self {
        let state = State {
            cluster: Cluster::new(hosts),
            scheduler: Scheduler::new(settings.clone(), policy.tasks),
            clock: Version::NONE,
            links: BTreeMap::new(),
            observers: BTreeMap::new(),
            calls: BTreeMap::new(),
            next_admission: Arc::default(),
            audits: AuditBudget::default(),
        };
        Self {
            meta: MetaClient::new(&platform, &settings),
            platform,
            settings,
            policy,
            state: Mutex::new(state),
            dispatching: tokio::sync::Mutex::default(),
            triggers: Triggers::default(),
            replicas_due: Notify::new(),
            streaming_changed: Notify::new(),
            node_waiting: Notify::new(),
            task_admitted: Notify::new(),
            collection_due: Notify::new(),
            unsaved_targets: UnsavedTargets::default(),
            ready: Latch::default(),
        }
    }

    /// Logs the event, and reports it to the rig.
    pub(crate) fn emit(&self, event: CoordEvent) {
        log::event(&self.platform, &event);
        self.platform.emit(event);
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let result = change(state);
        self.publish(state);
        result
    }

    /// Like [`Self::update`], and runs the checkers at once.
    pub(crate) fn update_and_trigger(&self, change: impl FnOnce(&mut State)) {
        self.update(|state| {
            change(state);
            // Before `publish` wakes any of them, so that the checkers always run in one order.
            self.triggers.fire();
        });
    }

    /// Reports what the scheduler has done, cancels the calls of the tasks that it removed, and
    /// wakes the loops that now have work.
    pub(crate) fn publish(&self, state: &mut State) {
        let mut has_admitted = false;
        for event in state.scheduler.events.drain(..) {
            if let CoordEvent::TaskEnded { id, .. } = event
                && let Some(call) = state.calls.remove(&id)
            {
                call.abort();
            }
            has_admitted |= matches!(event, CoordEvent::TaskAdmitted { .. });
            self.emit(event);
        }
        if has_admitted {
            self.task_admitted.notify_waiters();
            std::mem::take(&mut state.next_admission).open();
        }
        let changes = &mut state.cluster.changes;
        state.scheduler.changed.drain(..).for_each(|id| changes.note_content(id));
        if std::mem::take(&mut changes.is_unannounced) {
            self.collection_due.notify_waiters();
        }
        if state.audits.allows(|| state.cluster.item_count() + state.scheduler.task_count()) {
            state.cluster.audit();
            state.scheduler.audit();
        }
    }

    /// The next tick of a loop that has work only if it `is_busy`, or if some collection has changed.
    pub(crate) async fn tick_for(
        &self,
        subscriber: Subscriber,
        is_busy: bool,
        ticker: &mut Ticker,
    ) {
        let has_work = || is_busy || self.state.lock().cluster.changes.has_due(subscriber);
        ticker.tick_when(&self.collection_due, has_work).await;
    }

    pub(crate) fn client(&self, node: NodeId) -> Result<NodeClient> {
        let client = self.state.lock().links.get(&node).map(|link| link.client.clone());
        client.ok_or_else(|| ErrorCode::NodeNotFound.because(node))
    }

    pub(crate) fn new_version(&self) -> Version {
        self.state.lock().clock.advance(self.platform.now())
    }
}
