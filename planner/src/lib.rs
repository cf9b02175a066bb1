//! Capacity planning: arithmetic, checks of today's size, and searches for a better one.
//!
//! This crate is internal to shardstorm and has no stable API.

mod axis;
mod breakdown;
mod error;
mod estimate;
mod fleet;
mod formula;
mod request;
mod search;
mod sensitivity;
mod sizing;
mod streaming;
#[cfg(test)]
mod tests;
mod trials;
mod tuning;
mod tweaks;
mod witness;

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_chaos::{Runner, Stopwatch};
use shardstorm_summary::plan::{Event, EventCheck, PlanOutput, PlanSummary, Vary};
use shardstorm_summary::{Elapsed, Origin, SweepVerdict};
use shardstorm_types::{Class, EngineKind, whole_millis};
use xxhash_rust::xxh3::xxh3_64;

use self::axis::{Dimension, SearchAxis};
use self::estimate::Arithmetic;
use self::sizing::Sizing;
use self::trials::TrialCache;
pub use error::PlanError;
pub use request::PlanRequest;
pub use trials::{PlanListener, SavedTrials, Trials};

fn arithmetic(request: &PlanRequest) -> Arithmetic {
    let today = request.schedule(request.first_seed);
    Arithmetic::new(&today, today.settings(&request.setups[0].behavior), request.pool.as_deref())
}

/// A plan that has only the arithmetic. It makes no run.
pub fn estimate(request: &PlanRequest, origin: Origin) -> PlanOutput {
    let (today, events) = (request.schedule(request.first_seed), request.possible_events());
    let estimate = arithmetic(request).estimate(events.iter().copied());
    let size = sizing::size_of(&today, request.pool.as_deref());
    let is_short = estimate.is_short(size.nodes);
    // A trial is known by these, and by its profile's place, its event, its size and its seed.
    let PlanRequest { scenario, setups, growth, within, pool, .. } = request;
    let asked = (scenario.text(), scenario.overrides(), setups, growth, within, pool, today.engine);
    let summary = PlanSummary {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        verdict: if is_short { SweepVerdict::Fail } else { SweepVerdict::Pass },
        partial: false,
        question: format!("{:016x}", xxh3_64(format!("{asked:?} {}", origin.build).as_bytes())),
        origin,
        scenario: scenario.name().to_owned(),
        engine: (today.engine != EngineKind::DEFAULT).then_some(today.engine),
        vary: request.vary,
        assumed_growth: *growth,
        pool: pool.clone(),
        within_ms: whole_millis(*within),
        today: size,
        today_pools: sizing::pools_of(&today, pool.as_deref()),
        streaming: streaming::unmeasured(
            &today.clone().under(&request.setups[0].behavior),
            estimate.replicas,
        ),
        estimate: Some(estimate),
        checks: Vec::new(),
        not_run: events,
        tuning: None,
        fleets: Vec::new(),
        shape: None,
        price: None,
        growth: None,
        plans: Vec::new(),
        recommended: None,
        sensitivity: None,
        formula: formula::formula(scenario, &today),
        inputs: scenario.inputs(),
        timing: Elapsed::default(),
    };
    PlanOutput { summary, cases: BTreeMap::new() }
}

/// Goes on from the [`estimate`]. If it is interrupted, the output is partial, and has the answers
/// that were complete.
pub fn plan(
    request: &PlanRequest,
    mut output: PlanOutput,
    trials: &Trials,
    runner: &Runner,
    listener: &dyn PlanListener,
) -> Result<PlanOutput, PlanError> {
    let stopwatch = Stopwatch::starting_at(Elapsed::default());
    // The runs decide, and not the arithmetic.
    output.summary.verdict = SweepVerdict::Pass;
    let arithmetic = arithmetic(request);
    let cache = TrialCache { request, runner, listener, arithmetic, trials, plans_done: 0.into() };
    match check_today(&cache, &mut output.summary).and_then(|()| find_answers(&cache, &mut output))
    {
        Ok(()) => {}
        Err(PlanError::Interrupted(_)) => {
            output.summary.partial = true;
            // An unfinished frontier leaves witnesses that no answer names.
            let named: BTreeSet<_> = output.summary.case_paths().collect();
            output.cases.retain(|path, _| named.contains(path.as_str()));
        }
        Err(error) => return Err(error),
    }
    output.summary.timing = stopwatch.read();
    Ok(output)
}

fn check_today(cache: &TrialCache, summary: &mut PlanSummary) -> Result<(), PlanError> {
    let request = cache.request;
    let seeds = request.seeds(0, request.check_runs.get());
    for series in cache.all_series() {
        let today = series.sample(Sizing::default(), &seeds)?;
        let passes = today.passed == today.runs && today.harm().is_none();
        let is_note = request.notes.contains(&series.event);
        if !passes && !is_note && request.vary.is_none() {
            summary.verdict = SweepVerdict::Fail;
        }
        let profile = series.setup().profile.clone();
        summary.checks.push(EventCheck { profile, event: series.event, passes, is_note, today });
        summary.not_run.retain(|&event| event != series.event);
        cache.listener.checked(summary);
    }
    // A cluster that never served has shown nothing of what its streaming nodes need.
    let has_served = summary.checks.first().is_some_and(|check| !check.today.has_never_served());
    if let Some(streaming) = summary.streaming.as_mut().filter(|_| has_served) {
        streaming::measure(streaming, &cache.series(0, Event::Scenario))?;
    }
    summary.tuning = request.tunes.then(|| tuning::tune(cache)).transpose()?;
    Ok(())
}

fn find_answers(cache: &TrialCache, output: &mut PlanOutput) -> Result<(), PlanError> {
    let request = cache.request;
    let along = |dimension| move |_: &_| vec![SearchAxis { base: Sizing::default(), dimension }];
    match request.vary {
        None => return Ok(()),
        Some(Vary::Shape) => fleet::find(cache, output)?,
        Some(Vary::Both) => search_each(cache, output, search::frontier)?,
        Some(Vary::Nodes) => search_each(cache, output, along(Dimension::Nodes))?,
        Some(Vary::Memory) => search_each(cache, output, along(Dimension::Memory))?,
        Some(Vary::Data) => search_each(cache, output, along(Dimension::Thinning))?,
    }
    let summary = &mut output.summary;
    let mut others = summary.plans.iter().flat_map(|plan| &plan.other_findings);
    if others.any(|found| found.class() == Class::Harm) {
        summary.verdict = SweepVerdict::Fail;
    }
    summary.recommended = summary.most_demanding();
    let Some(answer) = summary.recommended.map(|index| summary.plans[index].clone()) else {
        if request.vary == Some(Vary::Shape) {
            summary.verdict = SweepVerdict::Fail;
        }
        return Ok(());
    };
    summary.shape = answer.shape.clone();
    summary.price = answer.price;
    summary.growth = answer.growth;
    let hardest = answer.hardest_seed.unwrap_or(request.first_seed);
    summary.sensitivity = sensitivity::around(&cache.series(0, answer.event), &answer, hardest)?;
    Ok(())
}

fn search_each<'a>(
    cache: &'a TrialCache<'a>,
    output: &mut PlanOutput,
    axes: impl Fn(&trials::TrialSeries<'a>) -> Vec<SearchAxis>,
) -> Result<(), PlanError> {
    for series in cache.all_series() {
        let answers = axes(&series).into_iter().map(|axis| search::answer(&series, axis, output));
        let answers = answers.collect::<Result<Vec<_>, _>>()?;
        if answers.iter().all(|answer| answer.size().is_none()) {
            output.summary.verdict = SweepVerdict::Fail;
        }
        output.summary.plans.extend(answers);
        cache.count_plan();
    }
    Ok(())
}
