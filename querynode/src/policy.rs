//! What the release, the patches and the planted defects mean for each part of the node.
//!
//! This is the only reader of [`Behavior`].

use std::time::Duration;

use shardstorm_types::{
    AbandonedLoads, Behavior, Bug, DropErrors, LoadReserve, MilvusSettings, OfflineRoutes,
    PartialReads, Release, ReleaseFence, StalledReads, ViewSync,
};

pub(crate) struct Policy {
    /// For watches as well as loads.
    pub(crate) abandoned_loads: AbandonedLoads,
    pub(crate) view: ViewPolicy,
    pub(crate) view_sync: ViewSync,
    pub(crate) served_copies: ServedCopies,
    pub(crate) offline_routes: OfflineRoutes,
    pub(crate) stalled_reads: StalledReads,
    /// How long a release waits for the reads in flight. With `None`, until they end.
    pub(crate) reader_wait: Option<Duration>,
    /// A defect: it stops consuming the stream once it has caught up.
    pub(crate) stalls_stream: bool,
    pub(crate) load_reserve: LoadReserve,
    /// Its disk is then a cache, which no load can fill.
    pub(crate) evicts: bool,
    pub(crate) release_fence: ReleaseFence,
    pub(crate) drop_errors: DropErrors,
    /// Whether a DropIndex that fails midway moves the stamp. It is a defect if it does not.
    pub(crate) stamps_failed_drops: bool,
}

/// How a delegator reads from its view, and what it reports of it.
#[derive(Clone, Copy)]
pub(crate) struct ViewPolicy {
    pub(crate) partial_reads: PartialReads,
    /// Whether the coordinator learns which routed segments are outside the view.
    pub(crate) reports_idle_segments: bool,
}

/// What a delegator refuses to do to a copy that a read would use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ServedCopies {
    Unguarded,
    RefusesRelease,
    /// It also refuses a sync that removes the copy's route.
    RefusesReleaseAndRemoval,
}

impl Policy {
    pub(crate) fn new(behavior: &Behavior, settings: &MilvusSettings) -> Self {
        let has = |bug| behavior.bugs.has(bug);
        let served_copies = match (behavior.release, behavior.release_fence) {
            (Release::ServingSet, _) => ServedCopies::RefusesReleaseAndRemoval,
            (_, ReleaseFence::AllRoutes) => ServedCopies::RefusesRelease,
            (_, ReleaseFence::Leader) => ServedCopies::Unguarded,
        };
        Self {
            abandoned_loads: behavior.abandoned_loads,
            view: ViewPolicy {
                partial_reads: behavior.partial_reads,
                reports_idle_segments: behavior.release == Release::ServingSet,
            },
            view_sync: behavior.view_sync,
            served_copies,
            offline_routes: behavior.offline_routes,
            stalled_reads: behavior.stalled_reads,
            reader_wait: has(Bug::ReleaseWaitTimeout).then_some(settings.reader_wait_timeout),
            stalls_stream: has(Bug::StalledStream),
            load_reserve: behavior.load_reserve,
            evicts: behavior.evicts(settings),
            release_fence: behavior.release_fence,
            drop_errors: behavior.drop_errors,
            stamps_failed_drops: !has(Bug::PartialDropUnstamped),
        }
    }
}
