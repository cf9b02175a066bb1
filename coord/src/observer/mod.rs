//! The target observer: it syncs delegators to next, promotes it, and pulls a new one.
//!
//! One task does all of this for a collection, start-up included. That task is what Milvus's
//! collection lock provides: only the scheduler's own refresh can run beside it.
//!
//! Models `querycoordv2/observers/target_observer.go`.

#[cfg(test)]
mod conformance;
mod load_clock;
mod readiness;
mod refresh;

use std::sync::Arc;

use shardstorm_platform::time::sleep;
use shardstorm_platform::{Latch, Pass, Periodic, Poller, Ticker, within};
use shardstorm_proto::pb;
use shardstorm_proto::pb::sync_distribution_request::Action;
use shardstorm_types::event::{CoordEvent, RefreshReason};
use shardstorm_types::{
    ChannelId, CollectionId, NodeId, Promotion, Random, RestartPull, Result, SyncTimeout,
    Timestamp, Version,
};

pub(crate) use self::load_clock::LoadClock;
use self::readiness::Readiness;
use crate::cluster::{Cluster, Collection, LoadStatus, Target};
use crate::coord::Coord;
use crate::policy::TargetPolicy;

pub(crate) struct TargetObserver {
    coord: Arc<Coord>,
    policy: TargetPolicy,
    id: CollectionId,
    /// Shuffles the syncs, as Go's map order does.
    order: Random,
}

impl Periodic for TargetObserver {
    fn poller(&self) -> Poller {
        Poller::Observer(self.id)
    }

    async fn pass(&mut self) -> Pass {
        let ready_for = self.sync_and_promote().await;
        self.update_next().await;
        let cluster = &self.coord.state.lock().cluster;
        let Some(collection) = cluster.collections.get(&self.id) else { return Pass::Unfinished };
        match (&collection.current, &collection.next) {
            // Stand-ins wait for free memory, which comes with no change of the collection.
            (Some(current), Some(next))
                if Some(current.version) == ready_for && !collection.has_stand_ins() =>
            {
                if next.repeats(current) { Pass::Same } else { Pass::Changed }
            }
            _ => Pass::Unfinished,
        }
    }

    /// A collection that is still loading gets extra passes once its segments are in dist.
    async fn due_early(&self) {
        while self.inspect(|_, collection| collection.status == LoadStatus::Loading) {
            sleep(self.coord.settings.dist_pull_interval).await;
            let is_loaded = |cluster: &Cluster, collection: &Collection| {
                let dist = cluster.dist(self.id);
                collection.next.as_ref().is_some_and(|next| {
                    dist.holdings.count() >= next.sizes.len() && dist.lacks(next).is_empty()
                })
            };
            if self.inspect(is_loaded) {
                return;
            }
        }
        std::future::pending().await
    }

    fn next_change(&self) -> Option<Arc<Latch>> {
        Some(self.coord.state.lock().cluster.changes.next_change(self.id))
    }

    fn note_repeated(&mut self, at: Timestamp) {
        self.change(|collection| collection.tracker.note_repeated_pull(at));
    }
}

impl TargetObserver {
    pub(crate) fn new(coord: Arc<Coord>, id: CollectionId) -> Self {
        let order = coord.platform.random(&format!("sync order of {id}"));
        Self { policy: coord.policy.targets, coord, id, order }
    }

    /// Runs until the collection is released, which aborts it.
    pub(crate) async fn run(mut self) {
        let platform = self.coord.platform.clone();
        let label = format!("observer of {}", self.id);
        let interval = self.coord.settings.update_next_target_interval;
        let mut ticker = Ticker::new(&platform, &label, interval);
        let is_restart = self.inspect(|_, collection| collection.status == LoadStatus::Loaded);
        self.refresh(RefreshReason::Missing).await;
        if is_restart && self.policy.restart_pull == RestartPull::NextPass {
            self.sync_and_promote().await;
            self.change(|collection| collection.awaits_next = collection.next.is_none());
            sleep(interval).await;
            ticker = Ticker::new(&platform, &label, interval);
        }
        ticker.repeat(&platform, self).await;
    }

    fn inspect<T: Default>(&self, look: impl FnOnce(&Cluster, &Collection) -> T) -> T {
        let cluster = &self.coord.state.lock().cluster;
        cluster.collections.get(&self.id).map(|c| look(cluster, c)).unwrap_or_default()
    }

    fn change<T: Default>(&self, change: impl FnOnce(&mut Collection) -> T) -> T {
        self.coord
            .update(|state| state.cluster.change_collection(self.id, change).unwrap_or_default())
    }

    async fn update_next(&self) {
        let Some(reason) = self.refresh_reason() else { return self.trim_next() };
        let Some(next) = self.refresh(reason).await else { return };
        if !self.policy.syncs_all_without_current || self.inspect(|_, c| c.current.is_some()) {
            return;
        }
        let delegators = self.inspect(|cluster, _| {
            let mut delegators = Vec::new();
            for replica in cluster.all_replicas(self.id) {
                delegators
                    .extend(replica.all_delegators().map(|(node, channel, _)| (node, channel)));
            }
            delegators
        });
        for (node, channel) in delegators {
            // The next pass syncs whoever is ready, so a failure here needs no handling.
            let _ = self.sync(node, channel, &next).await;
        }
    }

    /// Returns the version of next, if every delegator was ready for it.
    async fn sync_and_promote(&mut self) -> Option<Version> {
        let mut readiness = Readiness::of(&self.coord.state.lock().cluster, self.id)?;
        let version = readiness.next.version;
        self.coord.emit(CoordEvent::ReadinessChecked { collection: self.id, version });
        let is_unanimous = readiness.is_unanimous(&self.coord.state.lock().cluster, self.id);
        if self.policy.waits_for_all && !is_unanimous {
            return None;
        }
        self.order.shuffle(&mut readiness.ready);
        let is_by_shard = self.policy.promotion == Promotion::Shard;
        let mut failed = Vec::new();
        for &(node, channel) in &readiness.ready {
            // A failure blocks what would be promoted together, and the earlier syncs stand.
            if self.sync(node, channel, &readiness.next).await.is_err() {
                failed.push(channel);
                if !is_by_shard {
                    return None;
                }
            }
        }
        let mut channels =
            readiness.promotable(&self.coord.state.lock().cluster, &self.coord.settings);
        channels.retain(|channel| !failed.contains(channel));
        if is_by_shard || channels.len() == readiness.next.channels.len() {
            self.promote(&readiness.next, channels);
        }
        is_unanimous.then_some(version)
    }

    fn promote(&self, checked: &Target, channels: Vec<ChannelId>) {
        let was_loading = self.inspect(|_, collection| collection.status == LoadStatus::Loading);
        let promoted =
            self.change(|collection| {
                if channels.len() == checked.channels.len() {
                    let version = collection.promote()?.version;
                    return Some(CoordEvent::Promoted { collection: self.id, version });
                }
                let version = checked.version;
                collection.promote_shards(checked, &channels).then_some(
                    CoordEvent::ShardsPromoted { collection: self.id, version, channels },
                )
            });
        if let Some(event) = promoted {
            self.coord.emit(event);
            // That loop also persists the end of the load.
            if was_loading {
                self.coord.replicas_due.notify_one();
            }
            if self.policy.saves_promotions {
                self.coord.unsaved_targets.note_promotion(self.id);
            }
        }
    }

    async fn sync(&self, node: NodeId, channel: ChannelId, next: &Target) -> Result<()> {
        self.change(|collection| collection.tracker.note_sync(next.version));
        let action = next.view(channel).map(Action::UpdateVersion);
        let request =
            pb::SyncDistributionRequest { target_id: node.0, channel: channel.to_wire(), action };
        let client = self.coord.client(node)?;
        let timeout = match self.policy.sync_timeout {
            SyncTimeout::Broker => self.coord.settings.broker_timeout,
            SyncTimeout::SegmentTask => self.coord.settings.segment_task_timeout,
        };
        within(timeout, client.sync_distribution(request)).await.map(drop)
    }
}
