//! Runs schedules: each on a thread of its own, and many side by side.

mod guard;
mod interrupt;
mod pool;
mod real;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use parking_lot::Mutex;
use shardstorm_live::Installation;
use shardstorm_scenarios::{Schedule, Setup};
use shardstorm_types::{Behavior, EngineKind, Record, Seed};

use self::guard::Heartbeat;
use crate::{Outcome, Recording, driver};
pub use interrupt::{Interrupt, Interrupted};
pub use pool::ThreadPool;

/// Stands in for the simulated cluster, in tests of what is built on runs.
pub type Simulator = fn(&Schedule, Behavior, Recording) -> Outcome;

/// Its methods take a `Schedule` or an `Arc` of one, and never copy it.
#[derive(Clone, Debug)]
pub struct Runner {
    pool: ThreadPool,
    interrupt: Interrupt,
    substitute: Option<Simulator>,
    milvus: Option<Installation>,
    /// By digest, and shared with its clones. No run in real time can be repeated for its timeline.
    kept: Arc<Mutex<BTreeMap<u64, Outcome>>>,
    milvus_logs: Arc<Mutex<BTreeMap<Seed, Vec<u8>>>>,
}

impl Runner {
    /// With no `jobs`, it uses all cores.
    pub fn new(jobs: Option<NonZeroUsize>) -> Self {
        Self {
            pool: ThreadPool::new(jobs),
            interrupt: Interrupt::default(),
            substitute: None,
            milvus: None,
            kept: Arc::default(),
            milvus_logs: Arc::default(),
        }
    }

    pub fn with_simulator(self, simulator: Simulator) -> Self {
        Self { substitute: Some(simulator), ..self }
    }

    pub fn with_interrupt(self, interrupt: Interrupt) -> Self {
        Self { interrupt, ..self }
    }

    pub fn with_milvus(self, installation: Installation) -> Self {
        Self { milvus: Some(installation), ..self }
    }

    /// A run that this runner has made in real time, with its events.
    pub fn kept_run(&self, digest: u64) -> Option<Outcome> {
        self.kept.lock().get(&digest).cloned()
    }

    /// The logs of its runs on real Milvus since the last call, each as a `.tar.gz`.
    pub fn take_milvus_logs(&self) -> BTreeMap<Seed, Vec<u8>> {
        std::mem::take(&mut self.milvus_logs.lock())
    }

    pub fn pool(&self) -> ThreadPool {
        self.pool
    }

    pub fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    pub fn run(
        &self,
        schedule: impl Into<Arc<Schedule>>,
        setup: &Setup,
    ) -> Result<Outcome, Interrupted> {
        self.record(schedule, setup, Recording::Off)
    }

    pub fn record(
        &self,
        schedule: impl Into<Arc<Schedule>>,
        setup: &Setup,
        recording: Recording,
    ) -> Result<Outcome, Interrupted> {
        self.supervised(schedule.into(), setup.behavior, recording, |_| {})
    }

    /// Folds a run's events into `state` as they happen, so that none has to be kept.
    pub fn fold_events<S: Send + 'static>(
        &self,
        schedule: impl Into<Arc<Schedule>>,
        setup: &Setup,
        state: S,
        fold: fn(&mut S, &Record),
    ) -> Result<(Outcome, S), Interrupted> {
        let state = Arc::new(Mutex::new(Some(state)));
        let shared = state.clone();
        let outcome =
            self.supervised(schedule.into(), setup.behavior, Recording::Off, move |record| {
                if let Some(state) = &mut *shared.lock() {
                    fold(state, record);
                }
            })?;
        Ok((outcome, state.lock().take().expect("nothing else takes the state")))
    }

    fn supervised(
        &self,
        schedule: Arc<Schedule>,
        behavior: Behavior,
        recording: Recording,
        on_event: impl Fn(&Record) + Send + Sync + 'static,
    ) -> Result<Outcome, Interrupted> {
        let (own, substitute, milvus) = (schedule.clone(), self.substitute, self.milvus.clone());
        let work = move |heartbeat: Heartbeat| {
            let watch = move |record: &Record| {
                heartbeat.beat();
                on_event(record);
            };
            match (substitute, own.engine) {
                (Some(simulate), _) => simulate(&own, behavior, recording),
                (None, EngineKind::Milvus) => real::run(milvus, own, behavior, watch),
                (None, _) => driver::run(own, behavior, recording, watch, |_| {}),
            }
        };
        let mut outcome =
            guard::supervise(&schedule, &self.interrupt, interrupt::POLL_INTERVAL, work)?;
        if let Some(logs) = outcome.milvus_logs.take() {
            self.milvus_logs.lock().insert(schedule.seed, logs);
        }
        if !schedule.engine.is_deterministic() && !outcome.events.is_empty() {
            self.kept.lock().insert(outcome.digest, outcome.clone());
        }
        Ok(outcome)
    }
}

/// Runs one schedule to its end. On a deterministic engine, the same arguments always give the
/// same outcome.
pub fn run(schedule: &Schedule, behavior: Behavior, recording: Recording) -> Outcome {
    let runner = Runner::new(Some(NonZeroUsize::MIN));
    let outcome = runner.supervised(Arc::new(schedule.clone()), behavior, recording, |_| {});
    outcome.expect("nothing else holds this runner's interrupt")
}
