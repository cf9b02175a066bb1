//! When a collection gets a new next target, and how that is made.
//!
//! Models `updateNextTarget` in `querycoordv2/observers/target_observer.go`, and
//! `querycoordv2/meta/target_manager.go`.

use std::sync::Arc;
use std::time::Duration;

use shardstorm_platform::time::sleep;
use shardstorm_platform::within;
use shardstorm_proto::pb;
use shardstorm_types::event::{CoordEvent, RefreshReason};
use shardstorm_types::{NextTarget, NotFound, Refresh, Result, SegmentId, Version};

use super::{TargetObserver, readiness};
use crate::cluster::{LoadStatus, Progress, Target};
use crate::hardened::{invariants, lineage, stepwise};

const PULL_ATTEMPTS: u32 = 10;
const PULL_BACKOFF: Duration = Duration::from_millis(200);
const PULL_BACKOFF_MAX: Duration = Duration::from_secs(3);

impl TargetObserver {
    pub(super) fn refresh_reason(&self) -> Option<RefreshReason> {
        if self.is_next_frozen() {
            return None;
        }
        let cluster = &mut self.coord.state.lock().cluster;
        // The tracker is taken out, so that it can be changed while the cluster is borrowed.
        let collection = cluster.collections.get_mut(&self.id)?;
        let next = collection.next.as_ref().map(|next| next.version);
        let mut tracker = std::mem::take(&mut collection.tracker);
        let (policy, survive_time) =
            (self.policy.refresh, self.coord.settings.next_target_survive_time);
        let sample = || readiness::progress(cluster, self.id);
        let reason =
            tracker.refresh_reason(policy, survive_time, next, sample, self.coord.platform.now());
        let cannot_expire = !self.policy.expires_after_sync
            && next.is_some_and(|version| tracker.has_synced(version));
        cluster.collections.get_mut(&self.id)?.tracker = tracker;
        reason.filter(|&reason| reason != RefreshReason::Expired || !cannot_expire)
    }

    fn is_next_frozen(&self) -> bool {
        !self.policy.refreshes_while_loading
            && self.inspect(|_, c| c.status == LoadStatus::Loading && c.next.is_some())
    }

    pub(super) async fn refresh(&self, reason: RefreshReason) -> Option<Arc<Target>> {
        self.change(|collection| collection.tracker.begin_pull());
        let next = self.pull_next(reason).await;
        let progress = match self.policy.refresh {
            Refresh::OnProgress | Refresh::HighWater => {
                readiness::progress(&self.coord.state.lock().cluster, self.id)
            }
            Refresh::Periodic | Refresh::OnStall => Progress::default(),
        };
        let installed = next.as_ref().map(|next| (next.version, progress));
        let is_stale = self.change(|collection| {
            collection.retired.clear();
            collection.tracker.end_pull(reason, installed, self.coord.platform.now());
            collection.tracker.is_stale()
        });
        if next.is_none() {
            let stale_mark_kept = is_stale && reason == RefreshReason::Stale;
            self.coord.emit(CoordEvent::RefreshFailed { collection: self.id, stale_mark_kept });
        }
        next
    }

    /// Installs a new next target. An error, or an answer with no channels, leaves the old one.
    async fn pull_next(&self, reason: RefreshReason) -> Option<Arc<Target>> {
        self.coord.emit(CoordEvent::RefreshBegan { collection: self.id, reason });
        let is_stepwise = self.policy.next_target == NextTarget::Stepwise;
        let base = self.inspect(|_, c| c.current.clone().filter(|_| is_stepwise));
        let reply = self.recovery_info(base.as_deref()).await.ok();
        let reply = reply.filter(|reply| !reply.channels.is_empty())?;
        let mut next = Target::new(Version::NONE, &reply.channels);
        if let Some(base) = &base {
            lineage::find_swaps(&mut next, base, &reply.lineages);
            invariants::check_swaps(&next, base);
        }
        self.change(|collection| {
            let old =
                collection.next.as_deref().filter(|_| reason == RefreshReason::ShardsPromoted);
            let mut fresh: Vec<_> = next.channels.keys().copied().collect();
            // A shard that is still loading keeps its old segment list, or it might never finish loading.
            for (old, channel) in collection.tracker.waiting().filter_map(|c| Some((old?, c))) {
                next.take_channel(channel, old);
                fresh.retain(|&other| other != channel);
            }
            collection.tracker.note_fresh(fresh.into_iter(), self.coord.platform.now());
        });
        let trimmed = stepwise::trim(&self.coord.state.lock().cluster, self.id, &next);
        self.install_next(trimmed.unwrap_or(next), reason)
    }

    /// Loads do not always land where the estimate had them, and memory can shrink.
    pub(super) fn trim_next(&self) {
        let trimmed = self.inspect(|cluster, c| stepwise::trim(cluster, self.id, c.next.as_ref()?));
        if let Some(next) = trimmed {
            self.install_next(next, RefreshReason::Trimmed);
        }
    }

    fn install_next(&self, mut next: Target, reason: RefreshReason) -> Option<Arc<Target>> {
        let version = self.coord.new_version();
        next.set_version(version);
        let next = self.change(|c| Some(c.next.insert(Arc::new(next)).clone()))?;
        if self.change(|collection| std::mem::take(&mut collection.awaits_next)) {
            // The target may be the same as current, which would not wake the balancer.
            self.coord.update(|state| state.cluster.changes.note_content(self.id));
        }
        let segments = next.segments().collect();
        self.coord.emit(CoordEvent::NextInstalled {
            collection: self.id,
            version,
            reason,
            segments,
        });
        Some(next)
    }

    /// With a `base`, the answer tells how its segments descend from those.
    async fn recovery_info(&self, base: Option<&Target>) -> Result<pb::GetRecoveryInfoResponse> {
        let meta = self.coord.meta.with_attempts(1);
        let (mut attempt, mut backoff) = (1, PULL_BACKOFF);
        loop {
            let known_ids = base.iter().flat_map(|base| base.segments()).map(|id| id.0).collect();
            let request = pb::GetRecoveryInfoRequest { collection_id: self.id.0, known_ids };
            match within(self.coord.settings.broker_timeout, meta.get_recovery_info_v2(request))
                .await
            {
                Err(_) if attempt < PULL_ATTEMPTS => sleep(backoff).await,
                answer => return answer,
            }
            attempt += 1;
            backoff = (backoff * 2).min(PULL_BACKOFF_MAX);
        }
    }

    /// What the scheduler does when it removes a task that failed with ErrSegmentNotFound.
    pub(crate) async fn segment_not_found(&self, segment: SegmentId) {
        self.coord.emit(CoordEvent::SegmentNotFoundSeen { collection: self.id, segment });
        match self.policy.not_found {
            _ if self.is_next_frozen() => {}
            NotFound::Ignored => {}
            // It does not check that the segment is in next, or restart the observer's timer.
            NotFound::SchedulerRefreshes => drop(self.pull_next(RefreshReason::Scheduler).await),
            NotFound::MarkStale => {
                if self.change(|collection| collection.mark_stale(segment)) {
                    self.coord.emit(CoordEvent::NextMarkedStale { collection: self.id, segment });
                }
            }
        }
    }
}
