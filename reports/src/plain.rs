//! Each finding, and what clients saw, in words that need no knowledge of Milvus's code.

use shardstorm_types::{Cause, Check, Mechanism, Signature};

use crate::wording::time;

/// A clause that begins in lower case.
pub(crate) fn finding(found: Signature) -> &'static str {
    let of_kind = found.cause.map(of_cause).or_else(|| of_mechanism(found.check, found.mechanism?));
    of_kind.unwrap_or_else(|| of_check(found.check))
}

pub(crate) fn capitalized(clause: &str) -> String {
    let mut letters = clause.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// `None` stands for one that did not end.
pub(crate) fn outage(longest_ms: Option<u64>) -> String {
    match longest_ms {
        None => "never ends".to_owned(),
        Some(0) => "none".to_owned(),
        Some(millis) => time(millis),
    }
}

fn of_check(check: Check) -> &'static str {
    match check {
        Check::ReleasedInUse => "a segment is released while it is read",
        Check::ProgressingTargetReplaced => "a target is dropped while it still loads",
        Check::RefreshOutsideObserver => "the scheduler replaces the next target",
        Check::BadPromotion => "a target that is not loaded becomes current",
        Check::ConflictingTasks => "two tasks work on one segment at once",
        Check::FalseDropSuccess => "a failed index drop is reported as done",
        Check::MisroutedDrop => "an index drop goes to the wrong node",
        Check::ReportStale => "the coordinator misses a node's change",
        Check::WrongRead => "a read misses rows, or has some twice",
        Check::NeedlessOutage => "reads fail although no fault forces that",
        Check::MemoryLeak => "a node's memory is not given back",
        Check::OomKill => "a node is killed for its memory",
        Check::Panic => "a service panics",
        Check::NotConverged => "a change never lands",
        Check::StaleRead => "a read lacks recent rows",
        Check::WrongReplicas => "the replicas are not those asked for",
        Check::SlowRecovery => "a replica stays down too long",
        Check::LateDetection => "a dead node is noticed late",
        Check::NeedlessExit => "a node exits without cause",
        Check::DrainTimeout => "a node stops before its data has moved",
        Check::MissedGoal => "clients suffer more than the goals allow",
    }
}

/// `None` if the check's own words say enough.
fn of_mechanism(check: Check, mechanism: Mechanism) -> Option<&'static str> {
    Some(match (check, mechanism) {
        (Check::OomKill, Mechanism::Injected) => "a memory fault kills a node",
        (_, Mechanism::Injected) => "a fault keeps a node from draining",
        (_, Mechanism::Unserviceable) => "a shard stops serving for no fault",
        (_, Mechanism::Stalled) => "reads hang beside a healthy replica",
        (_, Mechanism::Spin) => "a service spins for ever",
        (_, Mechanism::Rig) => "shardstorm itself panics",
        (_, Mechanism::NoRoom) => "a stopping node's data has nowhere to go",
        (_, Mechanism::Outage) => "reads are down for longer than the goal",
        (_, Mechanism::FailedReads) => "more reads fail than the goal allows",
        (_, Mechanism::DeniedWrites) => "writes are denied",
        (_, Mechanism::NeverServed) => "reads never begin",
        _ => return None,
    })
}

fn of_cause(cause: Cause) -> &'static str {
    match cause {
        Cause::Unreachable => "a service stays out of reach",
        Cause::MissingReplica => "a replica is never built",
        Cause::UnloadableTarget => "a load waits for a segment that is gone",
        Cause::BadPlacement => "loads keep going to a full node",
        Cause::CapacityDeadlock => "new data waits for room that old data holds",
        Cause::InsufficientCapacity => "the data does not fit",
        Cause::IndexStarvation => "an old index is never replaced",
        Cause::StuckTask => "a task never ends",
        Cause::FailingTask => "a task fails again and again",
        Cause::PromotionBlocked => "loaded data never goes into service",
        Cause::TargetChurn => "loads never catch up with the changes",
        Cause::LaggingReplica => "one replica is left behind",
        Cause::ReleaseStarved => "old segments are never freed",
        Cause::Flapping => "data moves back and forth",
        Cause::TooSlow => "changes take longer than the time allowed",
        Cause::LoadsTimeOut => "loads time out again and again",
        Cause::Unknown => of_check(Check::NotConverged),
    }
}
