//! The names of checks, causes and probes, and what a finding says.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use crate::names::names;
use crate::{ChannelId, CollectionId, NodeId, SegmentId, TaskId, Timestamp};

names! {
    /// A rule that a run can break.
    Check {
        /// A release took a sealed segment that a serving delegator or a pinned read needed.
        ReleasedInUse,
        /// The timer replaced the next target while its segments were still loading.
        ProgressingTargetReplaced,
        /// Something other than the target observer replaced the next target.
        RefreshOutsideObserver,
        /// A target that was unloadable, unchecked or not resident became current.
        BadPromotion,
        /// Two tasks with one conflict key were open together.
        ConflictingTasks,
        /// DropIndex answered success while the holder still had the index.
        FalseDropSuccess,
        /// A drop failed on a worker that did not hold the segment.
        MisroutedDrop,
        /// The coordinator kept an old picture of a node after three successful pulls.
        ReportStale,
        /// A successful read missed rows or returned some twice.
        WrongRead,
        /// A loaded shard could not be read, and no fault excused it.
        NeedlessOutage,
        /// A node's memory differed from the copies and reservations that it had.
        MemoryLeak,
        /// A node used more memory than its limit, and died.
        OomKill,
        /// A service panicked, or spun without ever waiting.
        Panic,
        /// A change was still open, or the cluster was not exact, when time ran out.
        NotConverged,
        /// A successful read lacked rows that had been in the stream for seconds.
        StaleRead,
        /// The coordinator's replicas were not those that it had been asked for.
        WrongReplicas,
        /// A replica stayed down for longer than Milvus's timers and its loads account for.
        SlowRecovery,
        /// The coordinator still counted on a node long after its lease should have ended.
        LateDetection,
        /// A process lost its lease, or left its data behind, although nothing forced it to.
        NeedlessExit,
        /// A node's graceful stop ran out of time before its data had moved.
        DrainTimeout,
        /// Clients suffered more than the scenario's goals allow.
        MissedGoal,
    }
}

names! {
    /// Why a run did not converge. The first that matches is reported.
    Cause {
        /// The coordinator, the metadata service or a registered node stays out of reach.
        Unreachable,
        /// The coordinator does not keep as many replicas as it has accepted.
        MissingReplica,
        /// The next target names a segment that is gone.
        UnloadableTarget,
        /// A load keeps being refused, and would fit another node now.
        BadPlacement,
        /// A load would fit once retained data is freed, which waits for that load.
        CapacityDeadlock,
        /// The nodes are too small or too few. A sizing result, not a defect.
        InsufficientCapacity,
        /// A drop is refused admission again and again, behind a load that needs it.
        IndexStarvation,
        /// A task never ends, or never gets a slot.
        StuckTask,
        /// A task fails again and again, for a reason other than memory.
        FailingTask,
        /// The next target is loaded well enough to promote, and is not promoted.
        PromotionBlocked,
        /// The next target is replaced again and again before it can be promoted.
        TargetChurn,
        /// The current target advances without one replica.
        LaggingReplica,
        /// Unwanted copies stay, because each promotion makes the delegators' reports out of date.
        ReleaseStarved,
        /// The same data is moved again and again, although no node comes or goes.
        Flapping,
        /// What the cluster waited for was still advancing when time ran out. A sizing result, not a defect.
        TooSlow,
        /// None of the other causes. Each one seen is a gap in the oracle.
        Unknown,
        /// Loads are cut by their timeout again and again, and each time begin anew.
        LoadsTimeOut,
    }
}

names! {
    /// Whether anyone suffered a finding.
    Class {
        /// A client or a node did.
        Harm,
        /// A rule was broken, and that alone harmed nobody.
        Rule,
    }
}

names! {
    /// Tells apart the ways in which one check can fire.
    Mechanism {
        /// The coordinator knew that the delegator was ahead of the current target.
        ViewAhead,
        /// The coordinator had lost its current target in a crash.
        NoCurrent,
        /// The release was decided on an out-of-date report of the delegator.
        StaleReport,
        /// A move, a duplicate removal or another replica released the copy that it routed to.
        RoutedCopy,
        /// A read in flight needed the copy.
        PinnedRead,
        /// The scheduler had seen ErrSegmentNotFound for one of the target's segments.
        KnownUnloadable,
        /// The observer had checked another version.
        UncheckedVersion,
        /// The shard had no serviceable delegator.
        Unserviceable,
        /// A read failed although the shard had a serviceable delegator.
        ReadFailed,
        /// The run did not panic, but would never have ended.
        Spin,
        /// It was the rig that panicked. This says nothing about the cluster.
        Rig,
        /// A fault accounts for it: one on the node's memory, or one in the way of its drain.
        Injected,
        /// The node's growing segments, which pass no admission, took it past its limit.
        Outgrown,
        /// One of the target's segments was on no node.
        NotResident,
        /// No other node could take the data. A sizing result, not a defect.
        NoRoom,
        /// The data was moving as fast as loads and timers allow. A sizing result, not a defect.
        Slow,
        /// Nothing was in the way, and the data did not move.
        Stuck,
        /// A read waited for a dead node although another replica could have answered.
        Stalled,
        /// Reads failed or hung for longer than the goal, or to the end of the run.
        Outage,
        /// Too large a share of the reads failed.
        FailedReads,
        /// Too large a share of the writes was denied while no fault was in force.
        DeniedWrites,
        /// A collection's first load never ended, or nothing was loaded at all.
        NeverServed,
    }
}

names! {
    /// A state worth knowing that a run reached. A step can be timed on one.
    Probe {
        /// Current is behind one delegator, which is behind another, which is behind next.
        VersionsSplit,
        /// A delegator was synced to a target that was then replaced instead of promoted.
        DelegatorAhead,
        /// A segment in neither target was kept for a delegator that is ahead of current.
        ReleaseWithheld,
        /// The timer replaced the next target.
        NextExpired,
        /// The scheduler saw ErrSegmentNotFound.
        SegmentNotFound,
        /// A stale mark, and not the timer, made the observer replace the next target.
        StaleRefresh,
        /// A stale mark survived a failed refresh.
        StaleMarkKept,
        /// A restarted coordinator came up with no current target.
        CurrentLost,
        /// A worker began to load a segment.
        LoadBegan,
        /// A node refused a load for lack of memory.
        LoadRefused,
        /// A growing segment was released after its rows had been sealed.
        Handoff,
        /// The scheduler admitted a DropIndex task.
        DropAdmitted,
        /// The scheduler rejected a DropIndex task.
        DropRejected,
        /// A DropIndex failed after dropping some of its indexes.
        PartialDrop,
        /// A DropIndex error from the holder reached the coordinator.
        DropErrorReported,
        /// The scheduler admitted a segment move.
        SegmentMove,
        /// The scheduler admitted a channel move.
        ChannelMove,
        /// A task passed its deadline.
        TaskTimedOut,
        /// A node began to drain.
        NodeDraining,
        /// A delegator found a worker unreachable and took its routes offline.
        RouteOffline,
        /// A read failed, whether or not a fault excused it.
        ReadFailed,
        /// A pass of the observer left a delegator ahead of current.
        PromotionWithheld,
        /// A coordinator began its start-up.
        CoordStarting,
        /// Some shards were promoted without the others.
        ShardPromoted,
        /// A node had no room for the growing or L0 segments of a delegator.
        DelegatorRefused,
        /// A rate limit turned some writes away. It shrinks once a node is past the low water level.
        WritesThrottled,
        /// A node was past the high water level, and all of a collection's writes were turned away.
        WritesDenied,
    }
}

impl Check {
    pub fn mechanisms(self) -> &'static [Mechanism] {
        use Mechanism as M;
        match self {
            Self::ReleasedInUse => {
                &[M::ViewAhead, M::NoCurrent, M::StaleReport, M::RoutedCopy, M::PinnedRead]
            }
            Self::BadPromotion => &[M::KnownUnloadable, M::UncheckedVersion, M::NotResident],
            Self::NeedlessOutage => &[M::Unserviceable, M::ReadFailed, M::Stalled],
            Self::MissedGoal => &[M::Outage, M::FailedReads, M::DeniedWrites, M::NeverServed],
            Self::OomKill => &[M::Injected, M::Outgrown],
            Self::DrainTimeout => &[M::NoRoom, M::Slow, M::Injected, M::Stuck],
            Self::Panic => &[M::Spin, M::Rig],
            _ => &[],
        }
    }
}

/// The kind of a finding, with no id, time or seed: `oom-kill`, `not-converged:target-churn`,
/// `released-in-use/view-ahead`. A bare check also serves as a pattern for all its kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Signature {
    pub check: Check,
    pub cause: Option<Cause>,
    pub mechanism: Option<Mechanism>,
}

impl Signature {
    pub const SPIN: Self = Self::by(Check::Panic, Mechanism::Spin);
    pub const RIG_PANIC: Self = Self::by(Check::Panic, Mechanism::Rig);

    pub const fn of(check: Check) -> Self {
        Self { check, cause: None, mechanism: None }
    }

    pub const fn by(check: Check, mechanism: Mechanism) -> Self {
        Self { check, cause: None, mechanism: Some(mechanism) }
    }

    pub fn not_converged(cause: Cause) -> Self {
        Self { cause: Some(cause), ..Self::of(Check::NotConverged) }
    }

    /// Every signature and pattern that can be written.
    pub fn all() -> impl Iterator<Item = Self> {
        let by_mechanism =
            |check: Check| check.mechanisms().iter().map(move |&m| Self::by(check, m));
        Check::iter()
            .map(Self::of)
            .chain(Check::iter().flat_map(by_mechanism))
            .chain(Cause::iter().map(Self::not_converged))
    }

    /// Whether `found` is of this kind, taking what this one leaves out as a wildcard.
    pub fn covers(self, found: Self) -> bool {
        self.check == found.check
            && self.cause.is_none_or(|cause| found.cause == Some(cause))
            && self.mechanism.is_none_or(|mechanism| found.mechanism == Some(mechanism))
    }

    pub fn class(self) -> Class {
        match self.check {
            // Needless moves hold up no change.
            Check::NotConverged if self.cause == Some(Cause::Flapping) => Class::Rule,
            Check::ReleasedInUse
            | Check::WrongRead
            | Check::StaleRead
            | Check::NeedlessOutage
            | Check::OomKill
            | Check::Panic
            | Check::NotConverged
            | Check::NeedlessExit
            | Check::DrainTimeout
            | Check::MissedGoal => Class::Harm,
            Check::ProgressingTargetReplaced
            | Check::RefreshOutsideObserver
            | Check::BadPromotion
            | Check::ConflictingTasks
            | Check::FalseDropSuccess
            | Check::MisroutedDrop
            | Check::ReportStale
            | Check::MemoryLeak
            | Check::WrongReplicas
            | Check::SlowRecovery
            | Check::LateDetection => Class::Rule,
        }
    }

    /// Whether it fails a run. A scenario that states its goals is judged by harm alone.
    pub fn fails(self, has_goals: bool) -> bool {
        !has_goals || self.class() == Class::Harm
    }

    /// Whether this says that the cluster is too small or slow, and not that it is wrong.
    pub fn is_sizing_result(self) -> bool {
        matches!(self.cause, Some(Cause::InsufficientCapacity | Cause::TooSlow))
            || matches!(self.mechanism, Some(Mechanism::NoRoom | Mechanism::Slow))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = self.cause.map(|cause| format!(":{cause}")).unwrap_or_default();
        let mechanism = self.mechanism.map(|word| format!("/{word}")).unwrap_or_default();
        f.pad(&format!("{}{cause}{mechanism}", self.check))
    }
}

impl FromStr for Signature {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        Self::all()
            .find(|signature| signature.to_string() == text)
            .ok_or_else(|| format!("unknown finding `{text}`"))
    }
}

impl TryFrom<String> for Signature {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Signature> for String {
    fn from(signature: Signature) -> Self {
        signature.to_string()
    }
}

/// The first time that a run broke one rule in one way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub signature: Signature,
    pub at: Timestamp,
    pub subject: Subject,
    /// What happened, in a sentence.
    pub detail: String,
    /// For `not-converged`: who waits for what, from the open change down to the cause.
    pub waits: Vec<String>,
}

/// What a finding is about, so that an explanation can leave out everything else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Subject {
    pub collection: Option<CollectionId>,
    pub channel: Option<ChannelId>,
    pub segment: Option<SegmentId>,
    pub node: Option<NodeId>,
    pub task: Option<TaskId>,
}

impl Subject {
    pub fn collection(collection: CollectionId) -> Self {
        Self { collection: Some(collection), ..Self::default() }
    }

    pub fn channel(channel: ChannelId) -> Self {
        Self { channel: Some(channel), ..Self::collection(channel.collection) }
    }

    pub fn segment(channel: ChannelId, segment: SegmentId) -> Self {
        Self { segment: Some(segment), ..Self::channel(channel) }
    }

    pub fn on(self, node: NodeId) -> Self {
        Self { node: Some(node), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_signature_parses_back() {
        for signature in Signature::all() {
            assert_eq!(signature.to_string().parse(), Ok(signature));
        }
        assert!("oom-kill:flapping".parse::<Signature>().is_err());
    }

    #[test]
    fn a_bare_check_covers_its_kinds_and_not_the_reverse() {
        let churn = Signature::not_converged(Cause::TargetChurn);
        let any = Signature::of(Check::NotConverged);
        assert!(any.covers(churn));
        assert!(!churn.covers(any));
        assert!(!churn.covers(Signature::not_converged(Cause::TooSlow)));
    }
}
