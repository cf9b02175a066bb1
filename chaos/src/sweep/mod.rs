//! Runs a scenario over many seeds, on many threads, and sums the runs up.
//!
//! Each outcome is folded in and dropped, so memory does not grow with the seeds. Every fold is
//! commutative, so the results do not depend on which thread finishes first.

mod failure;
mod figure;
mod judge;
mod result;
mod summary;
#[cfg(test)]
mod tests;

use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::{ControlFlow, RangeInclusive};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardstorm_proto::{Behavior, Seed};
use shardstorm_scenarios::{Expect, Scenario, Schedule};

use crate::{Outcome, Recording};
pub use failure::{Difference, RigFailure};
pub use figure::{Distribution, Percentile};
pub use judge::{Miss, Tolerance, judge};
pub use result::{FindingSummary, ReadCounts, Status, SweepResult, TableUse};
pub use summary::{Summary, SweepVerdict, Timing};

/// As much as a main thread gets, so that a run behaves the same on either.
const STACK_BYTES: usize = 8 << 20;

/// Consecutive seeds, at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seeds {
    pub first: Seed,
    pub last: Seed,
}

impl Seeds {
    /// `None` if they would run past the largest seed.
    pub fn counting_from(first: Seed, count: NonZeroU64) -> Option<Self> {
        Some(Self { first, last: Seed(first.0.checked_add(count.get() - 1)?) })
    }

    pub fn count(self) -> u64 {
        (self.last.0 - self.first.0).saturating_add(1)
    }
}

/// Work to do: one scenario, under one or more profiles that all face the same schedules.
#[derive(Clone, Debug)]
pub struct Sweep {
    scenario: Scenario,
    profiles: Vec<(String, Behavior)>,
    seeds: Seeds,
    /// All cores, unless changed.
    pub jobs: NonZeroUsize,
    /// The share of seeds that run twice to prove determinism. None, unless changed.
    pub recheck: f64,
}

/// How far a sweep has come, counted in seeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub done: u64,
    /// Those with a finding under the last profile, which decides the verdict.
    pub failed: u64,
}

/// [`crate::run`], or what a test puts in its place.
trait Runner: Fn(&Schedule, Behavior, Recording) -> Outcome + Sync {}
impl<F: Fn(&Schedule, Behavior, Recording) -> Outcome + Sync> Runner for F {}

/// What the threads share.
struct Shared {
    unclaimed: RangeInclusive<u64>,
    halted: bool,
    results: Vec<SweepResult>,
    failure: Option<RigFailure>,
}

impl Sweep {
    /// With no `profiles`, the scenario's default. Fails on a profile that it does not know.
    pub fn new(
        scenario: Scenario,
        profiles: &[String],
        seeds: Seeds,
    ) -> Result<Self, shardstorm_scenarios::Error> {
        let default = [scenario.default_profile().to_owned()];
        let names = if profiles.is_empty() { &default } else { profiles };
        let profiles = names.iter().map(|name| Ok((name.clone(), scenario.behavior(name)?)));
        let profiles = profiles.collect::<Result<_, _>>()?;
        Ok(Self::of(scenario, profiles, seeds))
    }

    /// The runs that one of the scenario's `[[expect]]` tables speaks of.
    pub fn of_expect(scenario: &Scenario, expect: &Expect, seeds: Seeds) -> Self {
        Self::of(
            scenario.for_expect(expect),
            vec![(expect.profile.clone(), expect.behavior)],
            seeds,
        )
    }

    fn of(scenario: Scenario, profiles: Vec<(String, Behavior)>, seeds: Seeds) -> Self {
        let jobs = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self { scenario, profiles, seeds, jobs, recheck: 0.0 }
    }

    pub fn seeds(&self) -> Seeds {
        self.seeds
    }

    pub fn run(&self) -> Result<Summary, RigFailure> {
        self.run_watched(|_| ControlFlow::Continue(()))
    }

    /// Calls `watch` after each seed. Once it breaks, the seeds that have begun finish and no
    /// more begin, so a partial summary still covers consecutive seeds under every profile.
    pub fn run_watched(
        &self,
        watch: impl Fn(Progress) -> ControlFlow<()> + Sync,
    ) -> Result<Summary, RigFailure> {
        self.run_with(&crate::run, &watch)
    }

    fn run_with(
        &self,
        runner: &impl Runner,
        watch: &(impl Fn(Progress) -> ControlFlow<()> + Sync),
    ) -> Result<Summary, RigFailure> {
        let stopwatch = summary::Stopwatch::start();
        let empty =
            |(name, behavior): &(String, _)| SweepResult::empty(&self.scenario, name, *behavior);
        let shared = Mutex::new(Shared {
            unclaimed: self.seeds.first.0..=self.seeds.last.0,
            halted: false,
            results: self.profiles.iter().map(empty).collect(),
            failure: None,
        });
        thread::scope(|scope| {
            for started in 0..self.seeds.count().min(self.jobs.get() as u64) {
                let builder = thread::Builder::new().name("sweep".into()).stack_size(STACK_BYTES);
                match builder.spawn_scoped(scope, || self.work(&shared, runner, watch)) {
                    Ok(_) => {}
                    Err(error) if started == 0 => return Err(RigFailure::NoThread(error)),
                    // Fewer threads give the same results.
                    Err(_) => break,
                }
            }
            Ok(())
        })?;
        let Shared { mut results, failure, .. } = shared.into_inner();
        if let Some(failure) = failure {
            return Err(failure);
        }
        for (result, &(_, behavior)) in results.iter_mut().zip(&self.profiles) {
            result.finish(&Vec::from_iter(self.scenario.expects_for(behavior)));
        }
        Ok(Summary::new(&self.scenario, self.seeds, results, stopwatch.stop()))
    }

    fn work(
        &self,
        shared: &Mutex<Shared>,
        runner: &impl Runner,
        watch: &impl Fn(Progress) -> ControlFlow<()>,
    ) {
        let claim = || {
            let mut shared = shared.lock();
            if shared.halted { None } else { shared.unclaimed.next().map(Seed) }
        };
        while let Some(seed) = claim() {
            let expansion = self.scenario.expand(seed);
            // The seed alone decides, so that a split sweep rechecks what a whole one would.
            let recheck = seed.stream("recheck").chance(self.recheck);
            let outcomes = self.profiles.iter().map(|(profile, behavior)| {
                run_checked(runner, &expansion.schedule, profile, *behavior, recheck)
            });
            let outcomes: Result<Vec<Outcome>, RigFailure> = outcomes.collect();
            let mut shared = shared.lock();
            match outcomes {
                Ok(outcomes) => {
                    for (result, outcome) in shared.results.iter_mut().zip(&outcomes) {
                        result.add(&expansion, outcome, recheck);
                    }
                    let last = shared.results.last().expect("a sweep has a profile");
                    let progress = Progress { done: last.runs, failed: last.failed_runs };
                    shared.halted |= watch(progress).is_break();
                }
                Err(failure) => {
                    shared.halted = true;
                    let both = shared.failure.take().into_iter().chain([failure]);
                    shared.failure = both.min_by_key(RigFailure::seed);
                }
            }
        }
    }
}

fn run_checked(
    runner: &impl Runner,
    schedule: &Schedule,
    profile: &str,
    behavior: Behavior,
    recheck: bool,
) -> Result<Outcome, RigFailure> {
    let seed = schedule.seed;
    // At the highest level, so that the seed shows on lines of every level.
    let _span = tracing::error_span!("run", seed = seed.0, profile).entered();
    let run = |recording| {
        catch_unwind(AssertUnwindSafe(|| runner(schedule, behavior, recording)))
            .map_err(|panic| RigFailure::panicked(seed, profile, &*panic))
    };
    let outcome = run(Recording::Off)?;
    if recheck && run(Recording::Off)? != outcome {
        let difference = Difference::between(&run(Recording::On)?, &run(Recording::On)?);
        return Err(RigFailure::Nondeterministic { seed, profile: profile.to_owned(), difference });
    }
    Ok(outcome)
}
