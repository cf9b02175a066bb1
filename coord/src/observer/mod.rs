//! The target observer: it syncs delegators to next, promotes it, and pulls a new one.
//!
//! One task does all of this for a collection, start-up included. That task is what Milvus's
//! collection lock provides: only the scheduler's own refresh can run beside it.

mod readiness;
mod tracker;

use std::sync::Arc;
use std::time::Duration;

use shardstorm_platform::{Ticker, first_of, within};
use shardstorm_proto::event::{CoordEvent, RefreshReason};
use shardstorm_proto::pb::sync_distribution_request::Action;
use shardstorm_proto::{ChannelId, CollectionId, NodeId, NotFound, Random, Result, SegmentId, pb};
use tokio::time::sleep;
pub(crate) use tracker::NextTracker;

use self::readiness::Readiness;
use crate::cluster::{Cluster, Collection, LoadStatus, ReplicaDist, Target};
use crate::coord::Coord;

const PULL_ATTEMPTS: u32 = 10;
const PULL_BACKOFF: Duration = Duration::from_millis(200);
const PULL_BACKOFF_MAX: Duration = Duration::from_secs(3);

impl Coord {
    /// Runs until the collection is released, which aborts it.
    pub(crate) async fn observe(self: Arc<Self>, id: CollectionId) {
        let label = format!("observer of {id}");
        let mut ticker =
            Ticker::new(&self.platform, &label, self.settings.update_next_target_interval);
        let mut order = self.platform.random(&format!("sync order of {id}"));
        self.refresh(id, RefreshReason::Missing).await;
        loop {
            self.pass(id, &mut order).await;
            first_of(ticker.tick(), self.first_load_done(id)).await;
        }
    }

    /// A collection that is still loading gets extra passes once its segments are in dist.
    async fn first_load_done(&self, id: CollectionId) {
        while self.inspect(id, |_, collection| collection.status == LoadStatus::Loading) {
            sleep(self.settings.dist_pull_interval).await;
            let is_loaded = |cluster: &Cluster, collection: &Collection| {
                collection.next.as_ref().is_some_and(|next| readiness::is_loaded(cluster, next))
            };
            if self.inspect(id, is_loaded) {
                return;
            }
        }
        std::future::pending().await
    }

    fn inspect<T: Default>(
        &self,
        id: CollectionId,
        look: impl FnOnce(&Cluster, &Collection) -> T,
    ) -> T {
        let cluster = &self.state.lock().cluster;
        cluster.collections.get(&id).map(|collection| look(cluster, collection)).unwrap_or_default()
    }

    fn change<T: Default>(&self, id: CollectionId, change: impl FnOnce(&mut Collection) -> T) -> T {
        self.update(|state| state.cluster.collections.get_mut(&id).map(change).unwrap_or_default())
    }

    async fn pass(&self, id: CollectionId, order: &mut Random) {
        self.sync_and_promote(id, order).await;
        let Some(reason) = self.refresh_reason(id) else { return };
        let Some(next) = self.refresh(id, reason).await else { return };
        // With no current target, every delegator is synced, whether it is ready or not.
        let delegators = self.inspect(id, |cluster, collection| {
            let replicas = collection.replicas.iter().filter(|_| collection.current.is_none());
            let mut delegators = Vec::new();
            for replica in replicas.map(|replica| ReplicaDist::new(cluster, id, replica)) {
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

    async fn sync_and_promote(&self, id: CollectionId, order: &mut Random) {
        let Some(mut readiness) = Readiness::of(&self.state.lock().cluster, id) else { return };
        self.platform
            .emit(CoordEvent::ReadinessChecked { collection: id, version: readiness.next.version });
        order.shuffle(&mut readiness.ready);
        for &(node, channel) in &readiness.ready {
            // The first failure blocks promotion, and the earlier syncs stand.
            if self.sync(node, channel, &readiness.next).await.is_err() {
                return;
            }
        }
        if readiness.allows_promotion(&self.state.lock().cluster, &self.settings)
            && let Some(version) = self.change(id, |collection| Some(collection.promote()?.version))
        {
            self.platform.emit(CoordEvent::Promoted { collection: id, version });
        }
    }

    async fn sync(&self, node: NodeId, channel: ChannelId, next: &Target) -> Result<()> {
        self.change(channel.collection, |collection| collection.tracker.note_sync(next.version));
        let action = next.view(channel).map(Action::UpdateVersion);
        let request =
            pb::SyncDistributionRequest { target_id: node.0, channel: channel.to_wire(), action };
        within(self.settings.broker_timeout, self.client(node)?.sync_distribution(request))
            .await
            .map(drop)
    }

    fn refresh_reason(&self, id: CollectionId) -> Option<RefreshReason> {
        let cluster = &mut self.state.lock().cluster;
        // The tracker steps out for a moment, so that it can sample the cluster that it is in.
        let collection = cluster.collections.get_mut(&id)?;
        let next = collection.next.as_ref().map(|next| next.version);
        let mut tracker = std::mem::take(&mut collection.tracker);
        let (policy, survive_time) =
            (self.behavior.refresh, self.settings.next_target_survive_time);
        let sample = || readiness::progress(cluster, id);
        let reason =
            tracker.refresh_reason(policy, survive_time, next, sample, self.platform.now());
        cluster.collections.get_mut(&id)?.tracker = tracker;
        reason
    }

    async fn refresh(&self, id: CollectionId, reason: RefreshReason) -> Option<Arc<Target>> {
        self.change(id, |collection| collection.tracker.begin_pull());
        let next = self.pull_next(id, reason).await;
        let progress = readiness::progress(&self.state.lock().cluster, id);
        let installed = next.as_ref().map(|next| (next.version, progress));
        let is_stale = self.change(id, |collection| {
            collection.tracker.end_pull(reason, installed, self.platform.now());
            collection.tracker.is_stale()
        });
        if next.is_none() {
            let stale_mark_kept = is_stale && reason == RefreshReason::Stale;
            self.platform.emit(CoordEvent::RefreshFailed { collection: id, stale_mark_kept });
        }
        next
    }

    /// Installs a new next target. An error, or an answer with no channels, leaves the old one.
    async fn pull_next(&self, id: CollectionId, reason: RefreshReason) -> Option<Arc<Target>> {
        self.platform.emit(CoordEvent::RefreshBegan { collection: id, reason });
        let channels = self.recovery_info(id).await.ok().filter(|channels| !channels.is_empty())?;
        let version = self.state.lock().clock.advance(self.platform.now());
        let next = Arc::new(Target::new(version, &channels));
        self.change(id, |collection| Some(collection.next.insert(next).clone())).inspect(|next| {
            let segments = next.segments().collect();
            self.platform.emit(CoordEvent::NextInstalled {
                collection: id,
                version,
                reason,
                segments,
            });
        })
    }

    async fn recovery_info(&self, id: CollectionId) -> Result<Vec<pb::ChannelInfo>> {
        let meta = self.meta.with_attempts(1);
        let (mut attempt, mut backoff) = (1, PULL_BACKOFF);
        loop {
            let request = pb::GetRecoveryInfoRequest { collection_id: id.0 };
            match within(self.settings.broker_timeout, meta.get_recovery_info_v2(request)).await {
                Err(_) if attempt < PULL_ATTEMPTS => sleep(backoff).await,
                answer => return answer.map(|reply| reply.channels),
            }
            (attempt, backoff) = (attempt + 1, (backoff * 2).min(PULL_BACKOFF_MAX));
        }
    }

    /// What the scheduler does when it removes a task that failed with ErrSegmentNotFound.
    pub(crate) async fn segment_not_found(&self, id: CollectionId, segment: SegmentId) {
        self.platform.emit(CoordEvent::SegmentNotFoundSeen { collection: id, segment });
        match self.behavior.not_found {
            // It does not check that next names the segment, or restart the observer's timer.
            NotFound::SchedulerRefreshes => {
                drop(self.pull_next(id, RefreshReason::Scheduler).await)
            }
            NotFound::MarkStale => {
                if self.change(id, |collection| collection.mark_stale(segment)) {
                    self.platform.emit(CoordEvent::NextMarkedStale { collection: id, segment });
                }
            }
        }
    }
}
