//! The requests that wait for their turn. A schedule can have millions, so one that waits is only an
//! entry here, and not a task.

use std::collections::VecDeque;

use parking_lot::Mutex;
use shardstorm_platform::wait_until;
use shardstorm_types::{CollectionId, StepId, WorkloadKind};
use tokio::sync::Notify;

/// The requests of one lane go out one at a time and in order.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Catalogue,
    Loads,
    Fleet,
}

impl Lane {
    pub(super) const ALL: [Self; 3] = [Self::Catalogue, Self::Loads, Self::Fleet];

    pub(super) fn of(kind: WorkloadKind) -> Self {
        use WorkloadKind as K;
        match kind {
            K::Load | K::Release | K::SetReplicas | K::TransferNodes => Self::Loads,
            K::Scale | K::RollingRestart => Self::Fleet,
            _ => Self::Catalogue,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Job {
    Create(CollectionId),
    /// Loads the collections that a run begins with.
    FirstLoad,
    Step(StepId),
    StopWrites(CollectionId),
}

#[derive(Default)]
pub(super) struct Queues {
    /// A job stays at the front until it is done.
    jobs: Mutex<[VecDeque<Job>; 3]>,
    added: [Notify; 3],
}

impl Queues {
    pub(super) fn push(&self, lane: Lane, job: Job) {
        self.jobs.lock()[lane as usize].push_back(job);
        self.added[lane as usize].notify_waiters();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.jobs.lock().iter().all(VecDeque::is_empty)
    }

    pub(super) fn has_jobs(&self, lane: Lane) -> bool {
        !self.jobs.lock()[lane as usize].is_empty()
    }

    pub(super) async fn first(&self, lane: Lane) -> Job {
        wait_until(&self.added[lane as usize], || self.jobs.lock()[lane as usize].front().copied())
            .await
    }

    pub(super) fn finish_first(&self, lane: Lane) {
        self.jobs.lock()[lane as usize].pop_front();
    }
}
