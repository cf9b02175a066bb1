//! Capacity planning: arithmetic, checks of today's size, and searches for a better one.
//!
//! This crate is internal to shardstorm and has no stable API.

mod advice;
mod axis;
mod breakdown;
mod course;
mod error;
mod estimate;
mod fleet;
mod formula;
mod readings;
mod remedies;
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
mod weights;
mod witness;

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_chaos::{Runner, Stopwatch};
use shardstorm_summary::plan::{Cost, Event, PlanOutput, PlanSummary, Vary};
use shardstorm_summary::{Elapsed, Origin, SweepVerdict};
use shardstorm_types::{Class, EngineKind, whole_millis};
use xxhash_rust::xxh3::xxh3_64;

use self::advice::Start;
use self::axis::{Dimension, SearchAxis};
use self::estimate::Arithmetic;
use self::sizing::Sizing;
use self::trials::TrialCache;
pub use error::PlanError;
pub use request::PlanRequest;
pub use trials::{PlanListener, SavedTrials, Trials};

/// A plan that has only the arithmetic. It makes no run.
pub fn estimate(request: &PlanRequest, origin: Origin) -> PlanOutput {
    let (today, events) = (request.today(), request.possible_events());
    let estimate = Arithmetic::of(request).estimate(events.iter().copied());
    let size = sizing::size_of(&today, request.pool.as_deref());
    let is_short = estimate.is_short(size.nodes);
    // A trial is known by these, and by its profile's place, its event, its size and its seed.
    let PlanRequest { scenario, setups, growth, within, pool, .. } = request;
    let asked = (scenario.text(), scenario.overrides(), setups, growth, within, pool, today.engine);
    let today_pools = sizing::pools_of(&today, pool.as_deref());
    let cost = request.prices.as_ref().map(|list| {
        let today = fleet::price_of(
            &list.shapes,
            sizing::size_of(&today, None),
            &sizing::pools_of(&today, None),
        );
        Cost { unit: list.unit.clone(), today, after: None }
    });
    let deployer = today.cluster.deployment.deployer.unwrap_or(sizing::USUAL_DEPLOYER);
    let mut summary = PlanSummary {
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
        today_pools,
        streaming: streaming::unmeasured(
            &today.clone().under(&request.setups[0].behavior),
            estimate.replicas,
        ),
        estimate: Some(estimate),
        checks: Vec::new(),
        not_run: events,
        advice: Vec::new(),
        cost,
        weights: Vec::new(),
        warnings: scenario.cautions(&setups[0].behavior),
        standalone: today.cluster.is_standalone,
        deployed_by: Some(deployer.to_string()),
        tuning: None,
        fleets: Vec::new(),
        shape: None,
        price: None,
        growth: None,
        plans: Vec::new(),
        recommended: None,
        sensitivity: None,
        formula: formula::formula(request),
        inputs: scenario.inputs(),
        timing: Elapsed::default(),
    };
    if !summary.unknowns().is_empty() {
        summary.verdict = SweepVerdict::Fail;
    }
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
    if output.summary.unknowns().is_empty() {
        output.summary.verdict = SweepVerdict::Pass;
    }
    let plans_done = 0.into();
    match answer(&TrialCache::new(request, runner, listener, trials, &plans_done), &mut output) {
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

fn answer(cache: &TrialCache, output: &mut PlanOutput) -> Result<(), PlanError> {
    let (request, summary) = (cache.request, &mut output.summary);
    let is_known = summary.unknowns().is_empty();
    let has_restart = summary.standalone || request.events.contains(&Event::RollingRestart);
    let mut free = remedies::for_restarts(request);
    free.retain(|change| has_restart || change.only_for.is_none());
    if summary.is_new() && request.vary.is_none() && is_known {
        let free = [free.clone(), remedies::for_failures(request, summary)].concat();
        summary.advice.extend(advice::advise(cache, summary, Start::Nothing, &free)?);
    }
    if let Some(advice) = summary.advice.first() {
        // The cluster to buy is the one whose checks count.
        let (set, checks) = (advice.set.clone(), advice.checks.clone());
        cache.with(&set, |bought| check_today(bought, summary))?;
        for after in checks {
            if let Some(own) = summary.checks.iter_mut().find(|own| own.event == after.event) {
                *own = after;
            }
        }
        return explain(cache, summary);
    }
    check_today(cache, summary)?;
    if request.vary.is_some() {
        // No size makes up for a drain that is cut short, so a search has those remedies throughout.
        free.retain(|_| request.events.len() > 1 && has_restart);
        cache.with(&remedies::overrides(&free), |cache| find_answers(cache, output))?;
    }
    let summary = &mut output.summary;
    let is_failing =
        summary.checks.iter().take(request.events.len()).any(|own| !own.passes && !own.is_note);
    let start = match recommended_sizing(request, summary) {
        Some(sizing) => Some(Start::Found(sizing)),
        None if is_failing && summary.recommended.is_none() => {
            free.extend(remedies::for_failures(request, summary));
            Some(Start::Today)
        }
        None => None,
    };
    if let Some(start) = start.filter(|_| is_known) {
        let advice = advice::advise(cache, summary, start, &free)?;
        // A buyer needs it even if the first guess was right.
        let is_new = summary.is_new();
        summary.advice.extend(advice.filter(|own| is_new || !own.set.is_empty()));
    }
    explain(cache, summary)
}

/// `None` if a search has found no size, or has looked for an amount of data.
fn recommended_sizing(request: &PlanRequest, summary: &PlanSummary) -> Option<Sizing> {
    let size = summary.plans[summary.recommended?].size()?;
    let (nodes, memory) = (Some(size.nodes), Some(size.memory));
    let mut shapes = request.prices.iter().flat_map(|list| &list.shapes);
    Some(match request.vary? {
        Vary::Nodes => Sizing { nodes, ..Sizing::default() },
        Vary::Memory => Sizing { memory, ..Sizing::default() },
        Vary::Both => Sizing { nodes, memory, ..Sizing::default() },
        Vary::Shape => {
            let shape = shapes.find(|shape| Some(&shape.name) == summary.shape.as_ref())?;
            Sizing { nodes, ..fleet::sizing_of(shape) }
        }
        Vary::Data => return None,
    })
}

/// Adds what the page needs beside the verdict: the cost, the charts and the assumptions' weights.
fn explain(cache: &TrialCache, summary: &mut PlanSummary) -> Result<(), PlanError> {
    let request = cache.request;
    let is_bought = summary.is_new() && !summary.advice.is_empty();
    let checks = &mut summary.checks[..request.events.len()];
    let last = summary.advice.first().map_or(&*checks, |advice| &advice.checks);
    let passing: Vec<_> =
        last.iter().filter(|own| own.passes && !own.is_note).map(|own| own.event).collect();
    let fullest = course::fullest(last);
    if !is_bought {
        course::draw(cache, checks, fullest)?;
    }
    let Some(advice) = summary.advice.first_mut() else {
        if passing.contains(&Event::Scenario) {
            summary.weights = weights::weigh(cache, &passing)?;
        }
        return Ok(());
    };
    if let Some((cost, list)) = summary.cost.as_mut().zip(request.prices.as_ref()) {
        cost.after = summary.price.or(fleet::price_of(&list.shapes, advice.size, &advice.pools));
    }
    let weights = cache.with(&advice.set.clone(), |after| {
        course::draw(after, &mut advice.checks, fullest)?;
        weights::weigh(after, &passing)
    })?;
    summary.weights = weights.unwrap_or_default();
    Ok(())
}

fn check_today(cache: &TrialCache, summary: &mut PlanSummary) -> Result<(), PlanError> {
    let request = cache.request;
    cache.check_all(|check| {
        if !check.passes && !check.is_note && request.vary.is_none() {
            summary.verdict = SweepVerdict::Fail;
        }
        summary.not_run.retain(|&event| event != check.event);
        summary.checks.push(check);
        cache.listener.checked(summary);
    })?;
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
