//! The retimed runs on which a cure is checked.

use shardstorm_scenarios::{Case, Claim, Schedule, Setup};
use shardstorm_summary::{CureCheck, ENOUGH_FAILURES};

use super::{retimed, shows};
use crate::{Interrupted, Runner};

/// How many seeds are searched for runs that fail too.
const MOST_RUNS: u64 = 24;

/// A case with the timing of each following seed, up to the one by which enough have failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Controls {
    claim: Claim,
    /// As it would be for a cure that holds.
    pub passed: CureCheck,
}

impl Controls {
    pub fn of(runner: &Runner, case: &Case) -> Result<Self, Interrupted> {
        let (claim, mut runs, mut failing) = (case.claim.main(), 0, 0);
        while failing < ENOUGH_FAILURES && runs < MOST_RUNS {
            // A batch is no larger than what is still needed, so no run is wasted.
            let batch: Vec<_> =
                (runs + 1..=MOST_RUNS.min(runs + ENOUGH_FAILURES - failing)).collect();
            let shown = runner.pool().try_map(&batch, |&distance| {
                let other = retimed(case.schedule.clone(), distance);
                Ok(u64::from(shows(claim, &runner.run(other, &case.setup)?)))
            })?;
            runs += batch.len() as u64;
            failing += shown.iter().sum::<u64>();
        }
        Ok(Self { claim, passed: CureCheck { runs, failing, recurs: false } })
    }

    /// Repeats every one of the runs under the cure, since that may fail where the case did not.
    pub fn check(
        &self,
        runner: &Runner,
        schedule: &Schedule,
        cure: &Setup,
    ) -> Result<CureCheck, Interrupted> {
        let distances: Vec<_> = (1..=self.passed.runs).collect();
        let recurrence = runner.pool().try_find(&distances, |&distance| {
            let outcome = runner.run(retimed(schedule.clone(), distance), cure)?;
            Ok(shows(self.claim, &outcome).then_some(()))
        })?;
        Ok(CureCheck { recurs: recurrence.is_some(), ..self.passed })
    }
}
