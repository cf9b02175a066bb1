//! Searches along one dimension, and checks the answer on fresh seeds and at larger sizes.

use std::collections::BTreeSet;

use shardstorm_summary::plan::{Answer, PlanOutput};
use shardstorm_summary::{CASES_FOLDER, ConfirmedOn, Proportion};
use shardstorm_types::{Seed, Signature};

use crate::axis::{Dimension, PRECISION, SearchAxis, larger_than};
use crate::request::{NEARBY_SEEDS, SEARCH_SEEDS};
use crate::sizing::{Sizing, pools_of};
use crate::trials::{TrialResult, TrialSeries};
use crate::witness::witness;
use crate::{PlanError, breakdown};

/// The frontier is found at these multiples of today's number of nodes.
const FRONTIER: [f64; 5] = [0.5, 0.75, 1.0, 1.5, 2.0];
/// The arithmetic is seldom off by more than this factor.
const FIRST_STEP: f64 = 1.04;

/// Where a search ended.
#[derive(Default)]
struct Found {
    amount: Option<u64>,
    /// The largest amount below that which missed.
    miss: Option<(u64, Seed, Signature)>,
    /// The defect that cut every run short, if that is why there is no amount.
    defect: Option<Signature>,
    fresh_seeds: Vec<Seed>,
    /// How many amounts were tried on fresh seeds.
    attempts: u32,
}

fn search(series: &TrialSeries, axis: SearchAxis) -> Result<Found, PlanError> {
    let request = series.cache.request;
    let (mut range, mut guess) = axis.range_and_estimate(series);
    let mut seeds = request.seeds(0, SEARCH_SEEDS);
    let (mut step, mut found) = (FIRST_STEP, Found::default());
    for round in 0.. {
        let mut passes = |amount, tried: &[Seed], seeds: &mut Vec<Seed>| {
            let Some((seed, signature)) = series.first_miss(axis.at(amount), tried)? else {
                return Ok(true);
            };
            found.miss = found.miss.max(Some((amount, seed, signature)));
            // A seed that has missed once is the likeliest to miss again.
            seeds.retain(|&other| other != seed);
            seeds.insert(0, seed);
            Ok(false)
        };
        let least =
            axis.least(&range, guess, step, |amount| passes(amount, &seeds.clone(), &mut seeds))?;
        let Some(amount) = least else { break };
        let results = series.results(axis.at(amount), &seeds)?;
        if !results.contains(&TrialResult::Pass) {
            found.defect = results.into_iter().find_map(TrialResult::defect);
            break;
        }
        // Fresh seeds each time, since the bound holds only for seeds that the search did not use.
        let fresh = request.seeds(SEARCH_SEEDS + round * request.runs.get(), request.runs.get());
        found.attempts += 1;
        let mut holds = passes(amount, &fresh, &mut seeds)?;
        let tried = if request.is_large { 1 } else { usize::MAX };
        for larger in larger_than(amount, &range).into_iter().take(tried) {
            holds = holds && passes(larger, &request.seeds(0, NEARBY_SEEDS), &mut seeds)?;
        }
        match found.miss {
            Some((missed, ..)) if !holds => {
                range = missed + 1..=*range.end();
                // The step grows, so that rare misses cannot keep the search going for ever.
                step = PRECISION.powi(1 + round.min(20) as i32);
                guess = (missed as f64 * step) as u64;
            }
            _ => {
                found.amount = Some(amount);
                found.fresh_seeds = fresh;
                break;
            }
        }
    }
    Ok(found)
}

/// The 95% upper bound on the share of runs that miss.
///
/// A search tries larger sizes until one passes, and each try is another chance to be lucky. So the
/// tries share the 5%: the first gets a half of it, the second a sixth, the third a twelfth, and so
/// on. A run that was inconclusive might have missed, and counts as if it had.
fn failure_bound(passed: u64, runs: u64, attempt: u32) -> f64 {
    let risk = 0.05 / f64::from(attempt) / f64::from(attempt + 1);
    Proportion { hits: runs - passed, runs }.upper_bound(risk)
}

/// The axes along which the least memory is found for several numbers of nodes.
pub(crate) fn frontier(series: &TrialSeries) -> Vec<SearchAxis> {
    let of_nodes = SearchAxis { base: Sizing::default(), dimension: Dimension::Nodes };
    let ((range, _), today) = (of_nodes.range_and_estimate(series), series.size(Sizing::default()));
    let counts = FRONTIER.map(|factor| (f64::from(today.nodes) * factor).round() as u64);
    let counts = counts.map(|count| count.min(*range.end()).max(*range.start()));
    let of_memory = |count| SearchAxis { base: of_nodes.at(count), dimension: Dimension::Memory };
    BTreeSet::from(counts).into_iter().map(of_memory).collect()
}

/// Its witness goes into the output.
pub(crate) fn answer(
    series: &TrialSeries,
    axis: SearchAxis,
    output: &mut PlanOutput,
) -> Result<Answer, PlanError> {
    let request = series.cache.request;
    let today = series.sample(Sizing::default(), &request.seeds(0, SEARCH_SEEDS))?;
    let Found { amount, miss, defect, fresh_seeds, attempts } = search(series, axis)?;
    let (mut path, mut confirmed_on) = (None, ConfirmedOn::Unconfirmed);
    if let Some((amount, seed, signature)) = miss {
        let case = witness(series, axis.at(amount), seed, signature)?;
        let name =
            format!("{CASES_FOLDER}/witness-{}-{}.toml", output.cases.len() + 1, series.event);
        path = Some(name.clone());
        confirmed_on = ConfirmedOn::seen_on(case.schedule.engine);
        output.cases.insert(name, case);
    }
    let sizing = amount.map_or(axis.base, |amount| axis.at(amount));
    let (size, fresh) = (series.size(sizing), series.sample(sizing, &fresh_seeds)?);
    let mut other_findings = BTreeSet::from_iter(defect);
    for &seed in &fresh_seeds {
        other_findings.extend(&series.trial(sizing, seed)?.findings);
    }
    let hardest = miss.map_or(request.first_seed, |(_, seed, _)| seed);
    let is_given = |dimension| amount.is_some() || axis.dimension != dimension;
    // A behaviour such as `hardened` can get by with less than the arithmetic asks for.
    let load =
        series.cache.arithmetic.load(sizing, series.event).filter(|own| own.capacity() >= 1.0);
    let has_headroom = amount.is_some() && sizing.growth().is_none();
    Ok(Answer {
        profile: series.setup().profile.clone(),
        event: series.event,
        nodes: (is_given(Dimension::Nodes) && is_given(Dimension::Thinning)).then_some(size.nodes),
        memory_bytes: is_given(Dimension::Memory).then_some(size.memory),
        pools: pools_of(&series.cache.arithmetic.sized(sizing), request.pool.as_deref()),
        growth: sizing.growth(),
        shape: None,
        price: None,
        headroom: load.filter(|_| has_headroom).map(|load| load.capacity() - 1.0),
        runs: fresh.passed,
        inconclusive: fresh.inconclusive,
        attempts,
        failure_bound: amount.map(|_| failure_bound(fresh.passed, fresh.runs, attempts)),
        ended_by: defect,
        witness: path,
        confirmed_on,
        hardest_seed: miss.map(|(_, seed, _)| seed),
        limit: miss.map(|(amount, _, signature)| (series.size(axis.at(amount)), signature)),
        limit_growth: miss.and_then(|(amount, ..)| axis.at(amount).growth()),
        other_findings: other_findings.into_iter().collect(),
        today,
        fullest_node: if amount.is_some() {
            breakdown::fullest_node(series, sizing, hardest)?
        } else {
            None
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_grows_with_each_attempt_and_with_each_inconclusive_run() {
        for (attempt, risk) in [(1, 0.025_f64), (3, 0.05 / 12.0)] {
            assert!((failure_bound(30, 30, attempt) - (1.0 - risk.powf(1.0 / 30.0))).abs() < 1e-4);
        }
        assert!(failure_bound(27, 30, 1) > 0.25 && failure_bound(0, 30, 1) == 1.0);
    }

    #[test]
    fn a_search_that_retries_for_ever_claims_too_low_a_bound_in_under_one_plan_in_twenty() {
        // At worst, each size that is tried misses just more often than its bound would say.
        let lucky = |attempt| (1.0 - failure_bound(30, 30, attempt)).powi(30);
        assert!((1..=200).map(lucky).sum::<f64>() < 0.05);
    }
}
