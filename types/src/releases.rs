//! How Milvus's releases differ: one row for each switch, and for each key or bug that has changed.
//!
//! A value holds from the release beside it until the row's next one. Only the releases of
//! [`MilvusVersion::known`] count, so a change that 2.4.3 brought stands under 2.4.18.
//!
//! The evidence is where to look in those releases' source. A path is under `internal/querycoordv2`,
//! unless it begins with `internal`, `pkg` or `configs`, and has the name that 2.6.20 gives it.

use crate::settings::Key;
use crate::{Behavior, Bug, MilvusVersion, Switch};

/// The history of one switch, Milvus key or bug.
#[derive(Clone, Copy, Debug)]
pub struct History {
    pub name: &'static str,
    /// Each value after its first release, oldest first. A bug is `present` or `absent`.
    pub values: &'static [(&'static str, &'static str)],
    pub evidence: &'static str,
}

macro_rules! histories {
    ($($name:literal: $($first:literal $value:literal),+ => $evidence:expr;)+) => {
        &[$(History { name: $name, values: &[$(($first, $value)),+], evidence: $evidence },)+]
    };
}

const DEFAULTS: &str = "configs/milvus.yaml, else pkg/util/paramtable";

/// A key that has no row has its [`Key::default`] in every release. Where a release lacks a key, the
/// row has the value that does what the release does.
pub const HISTORIES: &[History] = histories! {
    "streaming": "2.3.5" "off", "2.6.0" "on" => "internal/util/streamingutil/env.go";

    // Targets.
    "refresh": "2.3.5" "periodic" => "observers/target_observer.go isNextTargetExpired";
    "not_found": "2.3.5" "ignored", "2.4.18" "scheduler-refreshes" => "task/scheduler.go remove";
    "promotion": "2.3.5" "collection" => "observers/target_observer.go check";
    "next_target": "2.3.5" "whole" => "meta/target_manager.go UpdateCollectionNextTarget";
    "sync_gate": "2.3.5" "all-ready", "2.6.0" "all-ready-if-current", "2.6.8" "each-ready"
        => "observers/target_observer.go shouldUpdateCurrentTarget and check";
    "sync_timeout": "2.3.5" "segment-task", "2.4.18" "broker"
        => "observers/target_observer.go syncToDelegator";
    "restart_pull": "2.3.5" "next-pass", "2.4.18" "at-once" => "observers/target_observer.go init";
    "movable": "2.3.5" "both-targets", "2.4.18" "either-target"
        => "meta/target_manager.go CanSegmentBeMoved";
    "queryCoord.updateTargetNeedSegmentDataReady": "2.3.5" "false", "2.6.9" "true" => DEFAULTS;
    "no-refresh-while-loading": "2.4.18" "present", "2.5.27" "absent"
        => "observers/target_observer.go schedule";

    // The coordinator's process.
    "node_join": "2.3.5" "all-answer", "2.5.27" "at-once", "2.6.0" "all-answer", "2.6.1" "at-once"
        => "server.go watchNodes; pull request 43829";
    "save_current": "2.3.5" "never", "2.4.18" "on-stop" => "server.go Stop";
    "coord_takeover": "2.3.5" "at-once", "2.6.8" "after-lease"
        => "internal/util/sessionutil/session_util.go registerService";
    "common.session.ttl": "2.3.5" "30", "2.6.0" "10", "2.6.6" "30", "2.6.7" "15" => DEFAULTS;

    // Checkers.
    "release": "2.3.5" "any-difference", "2.4.18" "behind-current"
        => "checkers/segment_checker.go filterOutSegmentInUse";
    "in_use_test": "2.3.5" "first-delegator", "2.5.27" "every-delegator"
        => "checkers/segment_checker.go filterOutSegmentInUse, filterOutExistedOnLeader";
    "stuck_replica": "2.3.5" "wait" => "checkers/channel_checker.go checkReplica";
    "watch_placement": "2.3.5" "in-turn", "2.4.18" "each-alone"
        => "checkers/channel_checker.go createChannelLoadTask";
    "no-loads-during-move": "2.3.5" "present", "2.4.18" "absent"
        => "checkers/segment_checker.go checkReplica";
    "release-without-next": "2.3.5" "present", "2.4.18" "absent"
        => "checkers/segment_checker.go getSealedSegmentDiff";

    // Indexes.
    "index_order": "2.3.5" "never-drops", "2.6.2" "load-first", "3.0.0" "reopen"
        => "checkers/index_checker.go checkReplica; internal/proxy/task_index.go dropIndexTask";
    "drop_registration": "2.3.5" "unregistered" => "task/scheduler.go Add";
    "drop_routing": "2.3.5" "cached-workers" => "task/executor.go executeDropIndexAction";
    "drop_errors": "2.3.5" "ignored" => "internal/querynodev2/services.go DropIndex";

    // Tasks.
    "task_timeouts": "2.3.5" "off", "master" "enforced"
        => "task/task.go NewSegmentTask; pull request 52478";
    "queryCoord.segmentTaskTimeout": "2.3.5" "120000", "master" "300000" => "pull request 52478";
    "queryCoord.channelTaskTimeout": "2.3.5" "60000", "master" "120000" => "pull request 52478";
    "stale_loads": "2.3.5" "cancelled", "2.6.8" "kept" => "task/scheduler.go checkStale";
    "release_fence": "2.3.5" "leader" => "task/executor.go releaseSegment";
    "channel_move": "2.3.5" "leader", "2.4.18" "serviceable", "2.6.0" "leader"
        => "task/scheduler.go preProcess";
    "leader-change-mid-move": "2.3.5" "present", "2.5.27" "absent" => "task/executor.go releaseSegment";
    "release-via-newest-delegator": "2.4.18" "present", "2.5.27" "absent"
        => "task/executor.go releaseSegment";
    "shared-task-slots": "2.3.5" "present", "2.6.13" "absent" => "task/executor.go Execute";
    "dispatch": "2.3.5" "after-pull", "2.6.20" "timer" => "dist/dist_handler.go; pull request 50777";
    // From 2.6.0 the executor asks for a node's CPUs, but until 2.6.12 no pull records them.
    "task_cap": "2.3.5" "fixed", "2.6.12" "per-cpu"
        => "task/executor.go GetTotalTaskExecutionCap; dist/dist_handler.go; pull request 47424";
    "queryCoord.taskExecutionCap": "2.3.5" "256", "2.6.13" "360" => DEFAULTS;
    "queryCoord.queryNodeTaskParallelismFactor": "2.3.5" "20", "2.6.0" "1", "2.6.12" "20" => DEFAULTS;
    "queryCoord.resourceExhaustionPenaltyDuration": "2.3.5" "0", "2.6.8" "30" => DEFAULTS;

    // Placement and balance.
    "placement": "2.3.5" "by-score", "2.6.10" "round-robin"
        => "checkers/segment_checker.go createSegmentLoadTasks";
    "open_tasks": "2.3.5" "ignored", "2.4.18" "until-ended", "2.6.20" "until-shown"
        => "task/scheduler.go SegmentTaskDelta; pull request 50774";
    "load_batch": "2.3.5" "unlimited", "2.6.10" "limited", "2.6.18" "unlimited"
        => "assign/assign_policy_roundrobin.go AssignSegment; pull request 50152";
    "balance_gate": "2.3.5" "segment-tasks", "2.4.18" "other-moves", "2.5.27" "off", "2.6.10" "on"
        => "checkers/balance_checker.go constructNormalBalanceQueue; balance/balance.go permitBalanceSegment";
    "balance_order": "2.3.5" "by-id", "2.5.27" "shuffled", "2.6.0" "by-rows", "2.6.3" "shuffled"
        => "checkers/balance_checker.go collectionBalanceItem, whose priority the queue's package cannot read";
    "balance_batch": "2.3.5" "one-over", "2.6.8" "exact", "2.6.10" "segments-only"
        => "assign/assign_policy_score.go AssignSegment, AssignChannel";
    "shard_balance": "2.3.5" "blocked", "master" "evened"
        => "balance/channel_level_score_balancer.go BalanceReplica; issue 52139";
    "balance_rest": "2.3.5" "after-moves", "2.6.0" "every-round", "2.6.3" "after-moves", "2.6.11" "every-round"
        => "checkers/balance_checker.go Check";
    "balance_offer": "2.3.5" "one-collection", "2.5.27" "each-collection", "2.6.0" "each-round", "2.6.3" "each-collection"
        => "checkers/balance_checker.go processBalanceQueue";
    "balance_tolerance": "2.3.5" "of-score", "2.4.18" "void", "master" "of-share"
        => "assign/assign_policy_components.go HasEnoughBenefit; issue 52092";
    "queryCoord.balancer": "2.3.5" "ScoreBasedBalancer", "2.6.20" "ChannelLevelScoreBalancer" => DEFAULTS;
    "queryCoord.channelExclusiveNodeFactor": "2.3.5" "4", "2.6.20" "3" => DEFAULTS;
    "queryCoord.checkBalanceInterval": "2.3.5" "10000", "2.4.18" "3000", "2.5.27" "300" => DEFAULTS;
    "queryCoord.autoBalanceInterval": "2.3.5" "0", "2.5.27" "3000" => DEFAULTS;
    "queryCoord.balanceSegmentBatchSize": "2.3.5" "1000000", "2.4.18" "5" => DEFAULTS;
    "queryCoord.balanceChannelBatchSize": "2.3.5" "1000000", "2.4.18" "1" => DEFAULTS;
    "queryCoord.balanceCheckCollectionMaxCount": "2.3.5" "1", "2.4.18" "1000000", "2.5.27" "100", "2.6.0" "1000000", "2.6.3" "100"
        => "checkers/balance_checker.go processBalanceQueue";
    "queryCoord.collectionChannelCountFactor": "2.3.5" "1000000", "2.4.18" "10"
        => "balance/rowcount_based_balancer.go genChannelPlan, which counts only the collection's channels";
    "queryCoord.delegatorMemoryOverloadFactor": "2.3.5" "0", "2.4.18" "0.1" => DEFAULTS;

    // QueryNodes.
    "view_sync": "2.3.5" "unchecked"
        => "internal/querynodev2/delegator/distribution.go SyncTargetVersion";
    "stalled_reads": "2.3.5" "wait", "2.6.16" "fail"
        => "internal/querynodev2/delegator/delegator.go waitTSafe; pull request 49103";
    "offline_routes": "2.3.5" "on-delete", "2.6.0" "asked"
        => "internal/querynodev2/delegator/delegator.go markSegmentOffline";
    "partial_reads": "2.3.5" "answered", "2.4.18" "refused"
        => "utils/util.go GetShardLeadersWithChannels";
    "abandoned_loads": "2.3.5" "finished", "2.6.10" "cancelled" => "internal/util/segcore/segment.go Load";
    "load_reserve": "2.3.5" "size", "2.4.18" "high-peak", "2.5.27" "peak"
        => "internal/querynodev2/segments/segment_loader.go checkSegmentSize";
    "release-wait-timeout": "2.5.27" "present"
        => "internal/querynodev2/segments/state/load_state_lock.go waitOrPanic";

    // Sizes.
    "tiered_storage": "2.3.5" "off", "2.6.0" "on" => "internal/core/src/cachinglayer";
    "auto_index": "2.3.5" "hnsw", "2.6.10" "hnsw-sq" => "pkg/util/paramtable/autoindex_param_nocuda.go";
    "queryNode.mmap.vectorField": "2.3.5" "false", "2.6.0" "true" => DEFAULTS;
    "dataCoord.sealPolicy.channel.growingSegmentsMemSize": "2.3.5" "1000000", "2.4.18" "4096" => DEFAULTS;

    // The proxy.
    "client": "2.3.5" "bare", "2.4.18" "once-each", "2.5.27" "per-leader", "2.6.0" "fixed-count",
        "2.6.17" "proxy", "3.0.0" "shunning"
        => "internal/proxy/shardclient/lb_policy.go ExecuteWithRetry";
    "proxy.retryTimesOnReplica": "2.3.5" "2", "2.5.27" "5" => DEFAULTS;

    // Compaction.
    "compaction_slots": "2.3.5" "fixed", "2.6.0" "by-size"
        => "internal/datanode/index/util.go CalculateNodeSlots";
    "dataCoord.segment.maxSize": "2.3.5" "512", "2.4.18" "1024" => DEFAULTS;
    "dataCoord.slot.mixCompactionUsage": "2.3.5" "8", "2.6.0" "4" => DEFAULTS;
};

impl History {
    /// `None` before its first value.
    fn value_in(&self, version: MilvusVersion) -> Option<&'static str> {
        let is_in = |first: &str| first.parse().is_ok_and(|first: MilvusVersion| first <= version);
        self.values.iter().rev().find(|(first, _)| is_in(first)).map(|&(_, value)| value)
    }

    /// `None` if the name or the value is unknown.
    fn set(&self, mut behavior: Behavior, value: &str) -> Option<Behavior> {
        if let Ok(switch) = self.name.parse::<Switch>() {
            behavior.set(switch, value).ok()?;
        } else if let Some(key) = Key::find(self.name) {
            behavior.milvus = behavior.milvus.with(key.name, key.read(value)?);
        } else {
            let bug = self.name.parse::<Bug>().ok()?;
            behavior.bugs = match value {
                "present" => behavior.bugs.iter().chain([bug]).collect(),
                "absent" => behavior.bugs.without(bug),
                _ => return None,
            };
        }
        Some(behavior)
    }
}

impl MilvusVersion {
    pub fn behavior(self) -> Behavior {
        let version = self.modelled();
        HISTORIES.iter().fold(Behavior::blank(), |behavior, row| match row.value_in(version) {
            Some(value) => row.set(behavior, value).expect("the table has only known values"),
            None => behavior,
        })
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;
    use crate::settings::KeyValues;

    #[test]
    fn each_row_changes_at_known_releases_in_order() {
        for row in HISTORIES {
            let firsts: Vec<MilvusVersion> =
                row.values.iter().map(|(first, _)| first.parse().unwrap()).collect();
            assert!(firsts.iter().all(|&first| first == first.modelled()), "{}", row.name);
            assert!(firsts.is_sorted_by(|a, b| a < b), "{}", row.name);
            assert!(row.values.windows(2).all(|pair| pair[0].1 != pair[1].1), "{}", row.name);
            let is_known = |&(_, value): &(_, _)| row.set(Behavior::blank(), value).is_some();
            assert!(row.values.iter().all(is_known), "{}", row.name);
            assert_eq!(HISTORIES.iter().filter(|other| other.name == row.name).count(), 1);
        }
    }

    #[test]
    fn every_switch_has_a_value_from_the_oldest_release_on() {
        let oldest = MilvusVersion::known().next().unwrap();
        for switch in Switch::iter() {
            let row = HISTORIES.iter().find(|row| row.name == switch.to_string());
            assert!(row.and_then(|row| row.value_in(oldest)).is_some(), "{switch}");
        }
    }

    #[test]
    fn the_keys_own_defaults_are_those_of_the_default_release() {
        assert_eq!(MilvusVersion::default().behavior().milvus, KeyValues::default());
    }

    #[test]
    fn a_value_holds_from_its_first_release_until_the_next_change() {
        let batch =
            |text: &str| text.parse::<MilvusVersion>().unwrap().behavior().get(Switch::LoadBatch);
        assert_eq!(
            ["2.6.9", "2.6.10", "2.6.17", "2.6.18", "2.6", "master"].map(batch),
            ["unlimited", "limited", "limited", "unlimited", "unlimited", "unlimited"]
        );
    }
}
