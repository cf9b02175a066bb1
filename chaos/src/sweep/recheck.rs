//! Runs a seed twice to prove determinism. Two different outcomes are a failure of the rig, and
//! say nothing about the cluster. Nor does a real cluster that could not be kept running.

use std::fmt;
use std::sync::Arc;

use shardstorm_live::Failure;
use shardstorm_scenarios::{Schedule, Setup};
use shardstorm_types::{EngineKind, Record, Seed};

use super::Variant;
use crate::{Interrupted, Outcome, Recording, Runner};

/// Why a run is not counted.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
    #[error(transparent)]
    Rig(#[from] RigFailure),
}

pub(super) fn run_variant(
    runner: &Runner,
    variant: &Variant,
    schedule: &Arc<Schedule>,
    recheck: bool,
) -> Result<Outcome, RunError> {
    let (seed, setup) = (schedule.seed, &variant.setup);
    // At the highest level, so that the seed shows on lines of every level.
    let _span = tracing::error_span!("run", seed = seed.0, profile = setup.profile).entered();
    let run = |recording| runner.record(schedule.clone(), setup, recording);
    let failed =
        |cause| RunError::Rig(RigFailure::of(variant.scenario.name(), setup, schedule, cause));
    let outcome = run(Recording::Off)?;
    if let Some(failure) = outcome.rig_failure {
        return Err(failed(Breakdown::Cluster(failure)));
    }
    if !recheck || run(Recording::Off)? == outcome {
        return Ok(outcome);
    }
    let difference = match [(); 2].map(|()| run(Recording::On)) {
        [Ok(first), Ok(second)] => Difference::between(&first, &second),
        _ => Difference::Unknown,
    };
    Err(failed(Breakdown::Differed(difference)))
}

#[derive(Debug, thiserror::Error)]
pub struct RigFailure {
    pub scenario: String,
    pub profile: String,
    pub engine: EngineKind,
    pub seed: Seed,
    pub cause: Breakdown,
}

#[derive(Debug)]
pub enum Breakdown {
    Differed(Difference),
    Cluster(Failure),
}

impl RigFailure {
    pub fn of(scenario: &str, setup: &Setup, schedule: &Schedule, cause: Breakdown) -> Self {
        let (scenario, profile) = (scenario.to_owned(), setup.profile.clone());
        Self { scenario, profile, engine: schedule.engine, seed: schedule.seed, cause }
    }
}

impl fmt::Display for RigFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scenario, profile, engine, seed, cause } = self;
        write!(f, "seed {seed} of {scenario} under {profile} ")?;
        match cause {
            Breakdown::Differed(difference) => {
                write!(f, "gave two different runs on {engine}. {difference}")
            }
            Breakdown::Cluster(failure) => write!(f, "could not be run on {engine}: {failure}"),
        }
    }
}

/// What two more runs, with recording on, showed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Difference {
    /// `number` counts from 1, and a run that had ended has no event.
    #[error("Two recorded runs first differ at event {number}:{}", one_on_each_line(events))]
    Event { number: usize, events: Box<[Option<Record>; 2]> },
    #[error("Two recorded runs had equal events and unequal outcomes.")]
    Outcome,
    #[error("Two recorded runs then agreed, so no event can be named.")]
    Agreed,
    #[error("The search for the first event that differs was interrupted.")]
    Unknown,
}

impl Difference {
    fn between(first: &Outcome, second: &Outcome) -> Self {
        let longest = first.events.len().max(second.events.len());
        match (0..longest).find(|&index| first.events.get(index) != second.events.get(index)) {
            Some(index) => Self::Event {
                number: index + 1,
                events: Box::new([first, second].map(|run| run.events.get(index).cloned())),
            },
            None if first != second => Self::Outcome,
            None => Self::Agreed,
        }
    }
}

fn one_on_each_line(events: &[Option<Record>; 2]) -> String {
    let lines = events.iter().map(|record| match record {
        Some(Record { at, host, event }) => format!("\n  {at} {host} {event:?}"),
        None => "\n  the run had ended".to_owned(),
    });
    lines.collect()
}
