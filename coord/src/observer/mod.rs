//! The target observer: it syncs delegators to next, promotes it, and pulls a new one.
//!
//! One task does all of this for a collection, start-up included. That task is what Milvus's
//! collection lock provides: only the scheduler's own refresh can run beside it.
//!
//! Models `querycoordv2/observers/target_observer.go`.

mod readiness;
mod refresh;
mod rest;

use std::sync::Arc;
use std::time::Duration;

use shardstorm_platform::{Ticker, first_of, within};
use shardstorm_proto::pb;
use shardstorm_proto::pb::sync_distribution_request::Action;
use shardstorm_types::event::{CoordEvent, RefreshReason};
use shardstorm_types::{
    ChannelId, CollectionId, NodeId, Promotion, Random, Result, SyncGate, Timestamp, Version,
    whole_millis,
};
use tokio::time::sleep;

use self::readiness::Readiness;
use self::rest::Rest;
use crate::cluster::{Cluster, Collection, LoadStatus, ReplicaDist, Target};
use crate::coord::Coord;
use crate::log;
use crate::policy::TargetPolicy;

pub(crate) struct TargetObserver {
    coord: Arc<Coord>,
    policy: TargetPolicy,
    id: CollectionId,
}

impl TargetObserver {
    pub(crate) fn new(coord: Arc<Coord>, id: CollectionId) -> Self {
        Self { policy: coord.policy.targets, coord, id }
    }

    /// Runs until the collection is released, which aborts it.
    pub(crate) async fn run(self) {
        let id = self.id;
        let label = format!("observer of {id}");
        let mut ticker = Ticker::new(
            &self.coord.platform,
            &label,
            self.coord.settings.update_next_target_interval,
        );
        let mut order = self.coord.platform.random(&format!("sync order of {id}"));
        self.refresh(RefreshReason::Missing).await;
        let mut rest: Option<Rest> = None;
        loop {
            rest = rest.filter(|rest| !rest.is_over()).or_else(|| Rest::begin(&self.coord, id));
            let began_at = self.coord.platform.now();
            let readiness = self.inspect(|cluster, _| Readiness::of(cluster, id));
            let routine = rest.as_ref().and_then(|_| self.routine_promotion(readiness.as_ref()?));
            self.pass(readiness, &mut order).await;
            rest = rest.filter(|_| routine.is_some_and(|version| self.has_made_current(version)));
            if let Some(rest) = &mut rest
                && rest.note_routine_pass()
            {
                let pass_time = self.coord.platform.now().since(began_at);
                // The pass of the last tick would have been under way, and have seen the change.
                if self.park(rest, &mut ticker).await.is_some_and(|ago| ago < pass_time) {
                    continue;
                }
            }
            first_of(ticker.tick(), self.first_load_done()).await;
        }
    }

    /// The version of next, if every delegator is ready for it.
    fn routine_promotion(&self, readiness: &Readiness) -> Option<Version> {
        let cluster = &self.coord.state.lock().cluster;

        readiness.is_unanimous(cluster, self.id).then_some(readiness.next.version)
    }

    /// A next target with stand-ins depends on free memory, which no watch follows.
    fn has_made_current(&self, version: Version) -> bool {
        self.inspect(|_, c| {
            c.current_version() == version && c.next.is_some() && !c.has_stand_ins()
        })
    }

    /// Returns how long ago the last tick was that it slept through.
    async fn park(&self, rest: &Rest, ticker: &mut Ticker) -> Option<Duration> {
        let (platform, collection) = (&self.coord.platform, self.id);
        let parked_at = platform.now();
        log::emit(platform, CoordEvent::ObserverParked { collection });
        let last_tick = ticker.skip_missed(rest.end().await);
        let last_pass_at =
            last_tick.map_or(parked_at, |ago| Timestamp(platform.now().0 - whole_millis(ago)));
        self.change(|collection| collection.tracker.note_skipped_pull(last_pass_at));
        log::emit(platform, CoordEvent::ObserverResumed { collection, last_pass_at });
        last_tick
    }

    /// A collection that is still loading gets extra passes once its segments are in dist.
    async fn first_load_done(&self) {
        while self.inspect(|_, collection| collection.status == LoadStatus::Loading) {
            sleep(self.coord.settings.dist_pull_interval).await;
            let is_loaded = |cluster: &Cluster, collection: &Collection| {
                collection
                    .next
                    .as_ref()
                    .is_some_and(|next| cluster.dist(self.id).lacks(next).is_empty())
            };
            if self.inspect(is_loaded) {
                return;
            }
        }
        std::future::pending().await
    }

    fn inspect<T: Default>(&self, look: impl FnOnce(&Cluster, &Collection) -> T) -> T {
        let cluster = &self.coord.state.lock().cluster;
        cluster
            .collections
            .get(&self.id)
            .map(|collection| look(cluster, collection))
            .unwrap_or_default()
    }

    fn change<T: Default>(&self, change: impl FnOnce(&mut Collection) -> T) -> T {
        self.coord
            .update(|state| state.cluster.change_collection(self.id, change).unwrap_or_default())
    }

    async fn pass(&self, readiness: Option<Readiness>, order: &mut Random) {
        if let Some(readiness) = readiness {
            self.sync_and_promote(readiness, order).await;
        }
        let Some(reason) = self.refresh_reason() else { return self.trim_next() };
        let Some(next) = self.refresh(reason).await else { return };
        if !self.policy.syncs_all_without_current {
            return;
        }
        let delegators = self.inspect(|cluster, collection| {
            let replicas = collection.replicas.iter().filter(|_| collection.current.is_none());
            let mut delegators = Vec::new();
            for replica in replicas.map(|replica| ReplicaDist::new(cluster, self.id, replica)) {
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

    async fn sync_and_promote(&self, mut readiness: Readiness, order: &mut Random) {
        log::emit(
            &self.coord.platform,
            CoordEvent::ReadinessChecked { collection: self.id, version: readiness.next.version },
        );
        if self.policy.sync_gate == SyncGate::AllReady
            && !readiness.is_unanimous(&self.coord.state.lock().cluster, self.id)
        {
            return;
        }
        order.shuffle(&mut readiness.ready);
        let is_by_shard = self.policy.promotion == Promotion::Shard;
        let mut failed = Vec::new();
        for &(node, channel) in &readiness.ready {
            // A failure blocks what would be promoted together, and the earlier syncs stand.
            if self.sync(node, channel, &readiness.next).await.is_err() {
                failed.push(channel);
                if !is_by_shard {
                    return;
                }
            }
        }
        let mut channels =
            readiness.promotable(&self.coord.state.lock().cluster, &self.coord.settings);
        channels.retain(|channel| !failed.contains(channel));
        if is_by_shard || channels.len() == readiness.next.channels.len() {
            self.promote(&readiness.next, channels);
        }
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
            log::emit(&self.coord.platform, event);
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
        within(
            self.coord.settings.broker_timeout,
            self.coord.client(node)?.sync_distribution(request),
        )
        .await
        .map(drop)
    }
}
