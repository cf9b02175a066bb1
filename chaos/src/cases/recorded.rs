//! Finds, in a recorded run, the moment that its case was saved for.

use std::sync::Arc;

use shardstorm_oracle::Oracle;
use shardstorm_scenarios::{Case, Schedule, Setup};
use shardstorm_types::{Finding, Probe};

use super::{CaseError, finding_of, require};
use crate::{Interrupted, Outcome, Recording, Runner};

#[derive(Clone, Debug)]
pub struct RecordedFailure {
    /// The outcome, with its events.
    pub outcome: Outcome,
    pub moment: Moment,
    /// How many of the events had happened by that moment.
    pub events_before: usize,
}

#[derive(Clone, Debug)]
pub enum Moment {
    Finding(Finding),
    /// The first time that the probe fires. The last of `events_before` is what fired it.
    Probe(Probe),
}

/// Runs the case with its events, unless the runner has kept that run.
pub fn record(runner: &Runner, case: &Case) -> Result<Outcome, Interrupted> {
    let run = || runner.record(case.schedule.clone(), &case.setup, Recording::On);
    runner.kept_run(case.digest).map_or_else(run, Ok)
}

impl RecordedFailure {
    /// Runs the case, and finds its finding, or its probe if it has none.
    pub fn of(runner: &Runner, case: &Case) -> Result<Self, CaseError> {
        Self::in_run(case, record(runner, case)?)
    }

    /// `outcome` is the case's run, with its events.
    pub fn in_run(case: &Case, outcome: Outcome) -> Result<Self, CaseError> {
        let claim = case.claim.main();
        require(claim, &outcome)?;
        let (moment, events_before) = match finding_of(claim, &outcome) {
            Some(finding) => {
                let count = outcome.events.partition_point(|record| record.at <= finding.at);
                (Moment::Finding(finding.clone()), count)
            }
            None => {
                let probe = claim.probe().expect("the run shows the claim");
                let index = first_firing(probe, &case.schedule, &case.setup, &outcome);
                (Moment::Probe(probe), index.expect("probes follow from events") + 1)
            }
        };
        Ok(Self { outcome, moment, events_before })
    }
}

/// The index of the event that first fires the probe. An outcome says only whether a probe fired,
/// so the recorded events are fed to a second oracle.
pub(super) fn first_firing(
    probe: Probe,
    schedule: &Schedule,
    setup: &Setup,
    recorded: &Outcome,
) -> Option<usize> {
    let mut oracle =
        Oracle::new(Arc::new(schedule.settings(&setup.behavior)), schedule.cluster.latency.1);
    let firings = (recorded.events.iter().enumerate())
        .filter(|(_, record)| oracle.observe(record).contains(&probe));
    // The warm-up's firings count only in a run that never got past it.
    let mut in_warm_up = None;
    for (index, record) in firings {
        if record.at >= recorded.time_zero {
            return Some(index);
        }
        in_warm_up = in_warm_up.or(Some(index));
    }
    in_warm_up
}
