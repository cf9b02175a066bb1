//! Where in Milvus's Go source the code lies that a finding or a cure is about.

use serde::Serialize;
use shardstorm_types::{Bug, Cause, Check, Mechanism, Signature, Switch};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct GoFunction {
    pub(crate) function: &'static str,
    /// From the root of Milvus's repository.
    pub(crate) file: &'static str,
    pub(super) role: &'static str,
}

macro_rules! functions {
    ($($name:ident: $function:literal in $file:literal, $role:literal;)+) => {$(
        const $name: GoFunction =
            GoFunction { function: $function, file: concat!("internal/", $file), role: $role };
    )+};
}

functions! {
    IN_USE: "filterSegmentInUse" in "querycoordv2/checkers/segment_checker.go", "Keeps a segment that a delegator may still read from being released";
    DIFF: "getSealedSegmentDiff" in "querycoordv2/checkers/segment_checker.go", "Decides which segments to load and which to release";
    PLACE: "createSegmentLoadTasks" in "querycoordv2/checkers/segment_checker.go", "Picks the node for a missing segment";
    INDEXES: "checkReplica" in "querycoordv2/checkers/index_checker.go", "Makes the tasks that load and drop indexes";
    DUPLICATES: "findRepeatedChannels" in "querycoordv2/checkers/channel_checker.go", "Picks the delegator to unsubscribe when a shard has two";
    BALANCE: "constructNormalBalanceQueue" in "querycoordv2/checkers/balance_checker.go", "Decides which collections are balanced";
    EXPIRY: "shouldUpdateNextTarget" in "querycoordv2/observers/target_observer.go", "Decides when the next target is replaced";
    PROMOTE: "shouldUpdateCurrentTarget" in "querycoordv2/observers/target_observer.go", "Syncs the ready delegators, and decides on promotion";
    REPLICAS: "checkNodesInReplica" in "querycoordv2/observers/replica_observer.go", "Shares the nodes among the replicas";
    PULL: "UpdateCollectionNextTarget" in "querycoordv2/meta/target_manager.go", "Pulls a new next target from DataCoord";
    SAVE: "SaveCurrentTarget" in "querycoordv2/meta/target_manager.go", "Saves the current target for the next coordinator";
    LEADER: "GetShardLeader" in "querycoordv2/meta/channel_dist_manager.go", "Picks a shard's leader among its delegators";
    ADMIT: "preAdd" in "querycoordv2/task/scheduler.go", "Admits a task, or rejects it for its conflict key";
    ADVANCE: "preProcess" in "querycoordv2/task/scheduler.go", "Decides when a step of a task is done";
    REMOVE: "taskScheduler.remove" in "querycoordv2/task/scheduler.go", "Ends a task, and handles its ErrSegmentNotFound";
    SLOTS: "GetTaskExecutionCap" in "querycoordv2/task/executor.go", "Limits how many tasks run on a node at once";
    SEND_RELEASE: "releaseSegment" in "querycoordv2/task/executor.go", "Sends a release through the shard leader";
    RELEASE: "shardDelegator.ReleaseSegments" in "querynodev2/delegator/delegator_data.go", "Drops a segment's route, and has its worker free it";
    SYNC: "shardDelegator.SyncTargetVersion" in "querynodev2/delegator/delegator_data.go", "Replaces the delegator's readable view";
    OFFLINE: "markSegmentOffline" in "querynodev2/delegator/delegator_data.go", "Takes routes offline after a read finds a worker gone";
    FORWARD_DROP: "shardDelegator.DropIndex" in "querynodev2/delegator/delegator.go", "Forwards a drop to every cached worker";
    DROP: "QueryNode.DropIndex" in "querynodev2/services.go", "Drops a segment's indexes, and answers the coordinator";
    RESERVE: "requestResource" in "querynodev2/segments/segment_loader.go", "Admits or refuses a load by the node's memory and disk";
}

/// There are none for a finding that any part of Milvus could cause.
pub(super) fn of_finding(signature: Signature) -> &'static [GoFunction] {
    match (signature.check, signature.mechanism, signature.cause) {
        (_, Some(Mechanism::ViewAhead), _) => &[IN_USE, PROMOTE, RELEASE],
        (_, Some(Mechanism::NoCurrent), _) => &[IN_USE, SAVE, RELEASE],
        (_, Some(Mechanism::StaleReport), _) => &[IN_USE, SYNC, RELEASE],
        (Check::ReleasedInUse, ..) => &[SEND_RELEASE, RELEASE],
        (Check::ProgressingTargetReplaced, ..) | (.., Some(Cause::TargetChurn)) => {
            &[EXPIRY, PROMOTE]
        }
        (Check::RefreshOutsideObserver, ..) => &[REMOVE, PULL],
        (Check::BadPromotion, ..) => &[PROMOTE, REMOVE],
        (Check::ConflictingTasks, ..) => &[ADMIT, REMOVE],
        (Check::FalseDropSuccess, ..) => &[DROP],
        (Check::MisroutedDrop, ..) => &[FORWARD_DROP],
        (Check::NeedlessOutage, ..) => &[LEADER],
        (Check::WrongReplicas, ..) | (.., Some(Cause::MissingReplica)) => &[REPLICAS],
        (Check::OomKill, ..) | (.., Some(Cause::InsufficientCapacity)) => &[RESERVE],
        (.., Some(Cause::UnloadableTarget)) => &[REMOVE, EXPIRY],
        (.., Some(Cause::BadPlacement)) => &[PLACE, RESERVE],
        (.., Some(Cause::CapacityDeadlock)) => &[DIFF, PROMOTE, RESERVE],
        (.., Some(Cause::IndexStarvation)) => &[INDEXES, ADMIT],
        (.., Some(Cause::StuckTask | Cause::LoadsTimeOut)) => &[ADVANCE, SLOTS],
        (.., Some(Cause::PromotionBlocked | Cause::LaggingReplica)) => &[PROMOTE],
        (.., Some(Cause::ReleaseStarved)) => &[IN_USE, PROMOTE],
        (.., Some(Cause::Flapping)) => &[BALANCE],
        _ => &[],
    }
}

/// The function that a change of the switch would change.
pub(crate) fn of_switch(switch: Switch) -> Option<GoFunction> {
    Some(match switch {
        Switch::Release => IN_USE,
        Switch::Refresh => EXPIRY,
        Switch::NotFound => REMOVE,
        Switch::IndexOrder => INDEXES,
        Switch::DropRegistration => ADMIT,
        Switch::DropRouting => FORWARD_DROP,
        Switch::DropErrors => DROP,
        Switch::ReleaseFence => RELEASE,
        Switch::ViewSync => SYNC,
        Switch::ChannelMove => ADVANCE,
        Switch::Promotion | Switch::SyncGate => PROMOTE,
        Switch::NextTarget => PULL,
        Switch::Placement => PLACE,
        Switch::SaveCurrent => SAVE,
        Switch::OfflineRoutes => OFFLINE,
        Switch::BalanceGate => BALANCE,
        _ => return None,
    })
}

/// The function that does today what the defect's code did.
pub(crate) fn of_bug(bug: Bug) -> Option<GoFunction> {
    Some(match bug {
        Bug::AllReadyGate => PROMOTE,
        Bug::NoRefreshWhileLoading => EXPIRY,
        Bug::ReleaseWithoutNext => DIFF,
        Bug::EarlyUnsubscribe => DUPLICATES,
        Bug::ReleaseViaNewestDelegator | Bug::LeaderChangeMidMove => SEND_RELEASE,
        Bug::SharedTaskSlots => SLOTS,
        Bug::ReleaseWaitTimeout => RELEASE,
        Bug::PartialDropUnstamped => DROP,
        _ => return None,
    })
}
