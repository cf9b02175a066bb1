//! What all parts of the driver share: the run's inputs, its clock and its oracle.

use std::sync::Arc;
use std::time::Duration;

use shardstorm_live::Cluster;
use shardstorm_oracle::Oracle;
use shardstorm_platform::time::sleep;
use shardstorm_platform::{Latch, Platform};
use shardstorm_scenarios::schedule::{Action, Schedule, WarmUp};
use shardstorm_sim::Engine;
use shardstorm_types::event::RigEvent;
use shardstorm_types::{MilvusSettings, Seed, StepId, Timestamp};

use super::in_flight::ReadsInFlight;
use super::journal::Journal;

/// How often the driver asks the oracle about something that it waits for.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Context {
    pub(super) engine: Arc<dyn Engine>,
    /// On real Milvus, requests go here and not to this project's services.
    pub(super) milvus: Option<Arc<Cluster>>,
    pub(super) platform: Platform,
    pub(super) schedule: Arc<Schedule>,
    pub(super) settings: Arc<MilvusSettings>,
    pub(super) warm_up: WarmUp,
    pub(super) journal: Arc<Journal>,
    pub(super) reads: ReadsInFlight,
    /// Opens when `duration` ends.
    pub(super) faults_over: Latch,
    /// Opens when `settle` ends.
    pub(super) workload_over: Latch,
}

/// A step of the schedule that is under way.
#[derive(Clone, Copy)]
pub(super) struct ActiveStep {
    pub(super) id: StepId,
    /// For the step's own choices.
    pub(super) seed: Seed,
}

impl Context {
    pub(super) fn step(&self, id: StepId) -> (ActiveStep, &Action) {
        let step = &self.schedule.steps[id.0 as usize - 1];
        let seed = self.schedule.seed.child(&format!("step {}", step.salt));
        (ActiveStep { id, seed }, &step.action)
    }

    pub(super) fn note_effect(&self, step: ActiveStep, took_effect: bool) {
        if took_effect {
            self.platform.emit(RigEvent::StepTookEffect { step: step.id });
        }
    }

    pub(super) async fn sleep_until(&self, at: Timestamp) {
        sleep(at.since(self.platform.now())).await;
    }

    pub(super) fn ask<T>(&self, question: impl FnOnce(&mut Oracle) -> T) -> T {
        self.journal.ask(self.platform.now(), question)
    }

    /// Polls for at most `limit`, and returns whether `is_done` came true. It first sleeps, so
    /// that the tasks which the caller has just woken get their turn.
    pub(super) async fn wait_for(
        &self,
        limit: Duration,
        mut is_done: impl FnMut() -> bool,
    ) -> bool {
        let deadline = self.platform.now() + limit;
        while self.platform.now() < deadline {
            self.sleep_until(deadline.min(self.platform.now() + POLL_INTERVAL)).await;
            if is_done() {
                return true;
            }
        }
        false
    }
}
