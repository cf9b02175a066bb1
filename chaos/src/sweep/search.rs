//! Runs a sweep's seeds on the runner's threads, with checkpoints.

use std::ops::ControlFlow;
use std::sync::Arc;

use parking_lot::Mutex;
use shardstorm_scenarios::{Expansion, Schedule};
use shardstorm_summary::{Summary, SweepOutput};

use super::queue::{Finished, Job, SeedQueue};
use super::recheck::{RunError, run_variant};
use super::{RigFailure, Sweep};
use crate::{ProgressListener, Runner, Stopwatch};

/// Checkpoints are at least this far apart, and take at most this share of the time.
const CHECKPOINT_GAP_S: f64 = 1.0;
const CHECKPOINT_SHARE: f64 = 0.01;

pub(crate) struct Search<'a, L> {
    pub(crate) sweep: &'a Sweep,
    pub(crate) runner: &'a Runner,
    pub(crate) stopwatch: &'a Stopwatch,
    pub(crate) listener: &'a L,
}

/// What the threads share.
struct State<'a> {
    output: &'a mut SweepOutput,
    queue: SeedQueue,
    is_stopped: bool,
    /// The failure with the lowest seed.
    failure: Option<RigFailure>,
    next_checkpoint_s: f64,
}

impl<L: ProgressListener> Search<'_, L> {
    /// Runs seeds until there are none left, or until `is_time_up`. Returns `Break` if it was
    /// interrupted before that.
    pub(crate) fn run(
        &self,
        output: &mut SweepOutput,
        is_time_up: impl Fn(&Summary) -> bool + Sync,
    ) -> Result<ControlFlow<()>, RigFailure> {
        let queue = SeedQueue::new(self.sweep, &output.summary);
        let most_threads = usize::try_from(queue.total_jobs()).unwrap_or(usize::MAX);
        let next_checkpoint_s = self.stopwatch.wall_s() + CHECKPOINT_GAP_S;
        let state = Mutex::new(State {
            output,
            queue,
            is_stopped: false,
            failure: None,
            next_checkpoint_s,
        });
        let claim = || {
            let State { output, queue, is_stopped: false, .. } = &mut *state.lock() else {
                return None;
            };
            queue.claim(&output.summary, is_time_up(&output.summary))
        };
        self.runner.pool().on_threads(most_threads, || {
            while let Some(job) = claim() {
                let finished = self.run_job(&job);
                self.complete(&mut state.lock(), &job, finished);
            }
        });
        let State { output, queue, is_stopped, failure, .. } = state.into_inner();
        output.summary.timing = self.stopwatch.read();
        self.sweep.conclude(output);
        // With `until`, a seed past the one that reached the probe may have failed. It is ignored,
        // because a single thread would not have run it.
        if queue.is_finished(&output.summary) {
            return Ok(ControlFlow::Continue(()));
        }
        let flow = if is_stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        failure.map_or(Ok(flow), Err)
    }

    fn run_job(&self, job: &Job) -> Result<Finished, RunError> {
        let variants = &self.sweep.variants[job.variants.clone()];
        let first = &variants[0];
        let Expansion { schedule, tables, .. } =
            first.scenario.expand(job.seed, &first.setup.behavior);
        let schedule = Arc::new(Schedule { engine: job.engine, ..schedule });
        // The seed alone decides, so that a split sweep rechecks what a whole one would.
        let rechecked = job.seed.stream("recheck").chance(self.sweep.scope.recheck)
            && job.engine.is_deterministic();
        let outcomes = variants.iter().map(|each| {
            // A fix to a setting is an override, and leaves the steps as they are.
            let is_sized_alike = each.setup == first.setup || !each.scenario.has_sizes_by_release();
            let own =
                match is_sized_alike && each.scenario.overrides() == first.scenario.overrides() {
                    true => schedule.clone(),
                    false => Arc::new(each.schedule(job.seed, job.engine)),
                };
            run_variant(self.runner, each, &own, rechecked)
        });
        Ok(Finished { outcomes: outcomes.collect::<Result<_, _>>()?, schedule, tables, rechecked })
    }

    fn complete(&self, state: &mut State, job: &Job, finished: Result<Finished, RunError>) {
        match finished {
            Ok(finished) => state.queue.complete(&mut state.output.summary, job, finished),
            // The seed stays out of the summary under every profile, so resumed work runs it.
            Err(RunError::Interrupted(_)) => state.is_stopped = true,
            Err(RunError::Rig(failure)) => {
                state.is_stopped = true;
                let both = state.failure.take().into_iter().chain([failure]);
                state.failure = both.min_by_key(|failure| failure.seed);
            }
        }
        let progress = state.queue.progress(&state.output.summary);
        state.is_stopped |= self.listener.progress(progress).is_break();
        self.checkpoint_if_due(state);
    }

    fn checkpoint_if_due(&self, state: &mut State) {
        let began_s = self.stopwatch.wall_s();
        if began_s >= state.next_checkpoint_s {
            state.output.summary.timing = self.stopwatch.read();
            self.sweep.conclude(state.output);
            self.listener.checkpoint(state.output);
            let took_s = self.stopwatch.wall_s() - began_s;
            state.next_checkpoint_s = began_s + CHECKPOINT_GAP_S.max(took_s / CHECKPOINT_SHARE);
        }
    }
}
