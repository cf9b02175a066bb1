//! The case that shows why a smaller cluster will not do.

use shardstorm_chaos::cases::retimed;
use shardstorm_scenarios::{Case, Claim, Schedule};
use shardstorm_summary::{CONFIRMING_ENGINE, MOST_TRIES};
use shardstorm_types::{Seed, Signature};

use crate::PlanError;
use crate::sizing::Sizing;
use crate::trials::TrialSeries;

/// A run on `turmoil-net` with the finding of this trial, retimed if need be. If no try has it, the
/// trial itself.
pub(crate) fn witness(
    series: &TrialSeries,
    sizing: Sizing,
    seed: Seed,
    signature: Signature,
) -> Result<Case, PlanError> {
    let (cache, setup, schedule) = (series.cache, series.setup(), series.schedule(sizing, seed));
    let moved =
        |distance| retimed(Schedule { engine: CONFIRMING_ENGINE, ..schedule.clone() }, distance);
    let tries = if schedule.engine == CONFIRMING_ENGINE { 0 } else { MOST_TRIES };
    let distances: Vec<_> = (0..tries).collect();
    let confirmed = cache.runner.pool().try_find(&distances, |&distance| {
        cache.report_progress()?;
        let outcome = cache.runner.run(moved(distance), setup)?;
        Ok::<_, PlanError>(outcome.has(signature).then(|| (moved(distance), outcome.digest)))
    })?;
    let (schedule, digest) = match confirmed {
        Some((_, run)) => run,
        None => (schedule, series.trial(sizing, seed)?.digest),
    };
    let name = cache.request.scenario.name();
    Ok(Case::new(name, Claim::Finding(signature), setup.clone(), schedule, digest))
}
