//! The findings that `docs/findings.md` and `docs/releases.md` trace to a behaviour.
//!
//! No check reads this. It only tells a night, or a comparison, which findings are no news.

use crate::behavior::*;
use crate::{Bug, Cause, Check, Mechanism, Signature};

impl Behavior {
    /// Why runs under this behaviour can have the finding, if that is documented.
    pub fn documents(&self, found: Signature) -> Option<&'static str> {
        let (applies, why) = match (found.cause, found.mechanism) {
            (Some(cause), _) => self.of_stall(cause)?,
            (_, Some(mechanism)) => self.of_mechanism(mechanism)?,
            _ => self.of_check(found.check)?,
        };
        applies.then_some(why)
    }

    fn of_stall(&self, cause: Cause) -> Option<(bool, &'static str)> {
        Some(match cause {
            Cause::TargetChurn => (self.refresh == Refresh::Periodic, "Milvus 51564"),
            Cause::UnloadableTarget => {
                let is_kept = self.not_found == NotFound::Ignored;
                (is_kept || self.bugs.has(Bug::NoRefreshWhileLoading), "Milvus 39680")
            }
            Cause::IndexStarvation => (self.index_order == IndexOrder::LoadFirst, "Milvus 53536"),
            Cause::CapacityDeadlock => {
                (self.next_target == NextTarget::Whole, "Milvus's capacity deadlock")
            }
            Cause::BadPlacement => (
                self.placement != Placement::FreeMemory,
                "Milvus places loads without regard to room",
            ),
            Cause::StuckTask => {
                (self.task_timeouts == TaskTimeouts::Off, "this release never times a task out")
            }
            Cause::FailingTask if self.task_timeouts == TaskTimeouts::Off => self.of_move_back(),
            Cause::Flapping => (true, "Milvus's balancer can move a segment in a circle"),
            Cause::LoadsTimeOut => (
                self.task_timeouts == TaskTimeouts::Enforced,
                "Milvus cuts loads that still advance",
            ),
            Cause::PromotionBlocked => (self.sync_gate != SyncGate::EachReady, "Milvus 50686"),
            _ => return None,
        })
    }

    fn of_move_back(&self) -> (bool, &'static str) {
        let waits = self.channel_move == ChannelMove::Leader && self.streaming == Streaming::On;
        (waits, "a channel that moves back to its source keeps a replica down")
    }

    fn of_mechanism(&self, mechanism: Mechanism) -> Option<(bool, &'static str)> {
        let is_unfenced = self.release_fence == ReleaseFence::Leader;
        Some(match mechanism {
            Mechanism::ViewAhead | Mechanism::NoCurrent => {
                (self.release == Release::BehindCurrent, "Milvus 51564")
            }
            Mechanism::StaleReport => {
                (self.release != Release::ServingSet, "Milvus releases on a stale report")
            }
            Mechanism::RoutedCopy | Mechanism::PinnedRead | Mechanism::ReadFailed => {
                (is_unfenced, "a release asks only the shard leader")
            }
            Mechanism::KnownUnloadable | Mechanism::UncheckedVersion => {
                (self.not_found != NotFound::MarkStale, "Milvus 51564")
            }
            Mechanism::NotResident => (
                self.milvus.get("queryCoord.updateTargetNeedSegmentDataReady") == 0.0,
                "this release promotes on the delegators' word",
            ),
            Mechanism::Unserviceable => (
                is_unfenced
                    || self.offline_routes != OfflineRoutes::SameWorker
                    || self.channel_move == ChannelMove::Leader,
                "a release, a late failure or a channel move takes routes away",
            ),
            Mechanism::Stuck => (true, "a drain waits for Milvus's replica check"),
            Mechanism::Injected => (true, "a fault accounts for it"),
            _ => return None,
        })
    }

    fn of_check(&self, check: Check) -> Option<(bool, &'static str)> {
        let drops = matches!(self.index_order, IndexOrder::LoadFirst | IndexOrder::DropFirst);
        let of_drops = |applies: bool| (drops && applies, "Milvus 53536");
        Some(match check {
            Check::ProgressingTargetReplaced => (self.refresh != Refresh::OnStall, "Milvus 51564"),
            Check::RefreshOutsideObserver => {
                (self.not_found == NotFound::SchedulerRefreshes, "Milvus 51564")
            }
            Check::ConflictingTasks => {
                of_drops(self.drop_registration == DropRegistration::Unregistered)
            }
            Check::FalseDropSuccess => of_drops(self.drop_errors == DropErrors::Ignored),
            Check::MisroutedDrop => of_drops(self.drop_routing == DropRouting::CachedWorkers),
            Check::SlowRecovery => self.of_move_back(),
            Check::MemoryLeak => (self.bugs.has(Bug::ReleaseWaitTimeout), "Milvus 51776"),
            Check::WrongRead => (
                self.partial_reads == PartialReads::Answered,
                "this release answers with the segments that it has",
            ),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Profile;

    fn documented(profile: Profile) -> Vec<String> {
        let all = Signature::all().filter(|&found| profile.behavior().documents(found).is_some());
        all.map(|found| found.to_string()).collect()
    }

    #[test]
    fn a_cured_defect_is_news_again() {
        let early = "released-in-use/view-ahead".to_owned();
        assert!(documented(Profile::MILVUS_2_6).contains(&early));
        assert!(!documented(Profile::PROPOSED).contains(&early));
        let left = [
            "oom-kill/injected",
            "drain-timeout/injected",
            "drain-timeout/stuck",
            "not-converged:flapping",
        ];
        assert_eq!(documented(Profile::HARDENED), left);
    }
}
