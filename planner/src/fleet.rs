//! The cheapest fleet, among machines of several shapes.

use shardstorm_scenarios::Shape;
use shardstorm_summary::plan::{Answer, Fleet, PlanOutput, Size};

use crate::axis::{Dimension, SearchAxis};
use crate::request::NEARBY_SEEDS;
use crate::sizing::Sizing;
use crate::trials::TrialCache;
use crate::{PlanError, search};

/// A shape is passed over if it costs too much even with room for only this share of the data.
/// On small nodes the arithmetic asks for somewhat more than runs do.
const ARITHMETIC_TRUSTED: f64 = 0.8;

pub(crate) fn sizing_of(shape: &Shape) -> Sizing {
    Sizing {
        memory: Some(shape.memory),
        cpus: Some(shape.cpus),
        disk: shape.disk,
        ..Sizing::default()
    }
}

/// What the QueryNodes cost, each as the cheapest machine that has its memory.
pub(crate) fn price_of(shapes: &[Shape], all: Size, pools: &[Size]) -> Option<f64> {
    let of_pool = |pool: &Size| {
        let large_enough = shapes.iter().filter(|shape| shape.memory >= pool.memory);
        Some(large_enough.map(|shape| shape.price).min_by(f64::total_cmp)? * f64::from(pool.nodes))
    };
    if pools.is_empty() { of_pool(&all) } else { pools.iter().map(of_pool).sum() }
}

fn misses(cache: &TrialCache, sizing: Sizing) -> Result<bool, PlanError> {
    let seeds = cache.request.seeds(0, NEARBY_SEEDS);
    for &event in cache.request.events.iter().rev() {
        if cache.series(0, event).first_miss(sizing, &seeds)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Searches the shapes from the cheapest by arithmetic, until none that is left could be cheaper.
pub(crate) fn find(cache: &TrialCache, output: &mut PlanOutput) -> Result<(), PlanError> {
    let request = cache.request;
    let nodes = |shape, multiple| {
        let of_event = |most: u32, &event| {
            Some(most.max(cache.arithmetic.nodes(sizing_of(shape), event, multiple)?))
        };
        request.events.iter().try_fold(0, of_event)
    };
    let mut fleets = Vec::new();
    for shape in request.prices.iter().flat_map(|list| &list.shapes) {
        let fleet = Fleet {
            name: shape.name.clone(),
            cpus: shape.cpus,
            memory_bytes: shape.memory,
            price_each: shape.price,
            nodes: nodes(shape, 1.0),
            was_searched: false,
        };
        fleets.push((shape, fleet));
    }
    let price = |fleet: &Fleet| fleet.price().unwrap_or(f64::INFINITY);
    fleets.sort_by(|(_, one), (_, other)| price(one).total_cmp(&price(other)));
    let mut cheapest = f64::INFINITY;
    for (shape, fleet) in &mut fleets {
        let least = nodes(shape, ARITHMETIC_TRUSTED).map(|nodes| f64::from(nodes) * shape.price);
        if least.is_none_or(|least| least >= cheapest) {
            continue;
        }
        let axis = SearchAxis { base: sizing_of(shape), dimension: Dimension::Nodes };
        // A run or two rule most shapes out, where a search would take a hundred.
        let affordable = ((cheapest / shape.price).ceil() - 1.0) as u32;
        let is_worth_a_try = fleet.nodes.is_some_and(|nodes| affordable <= nodes);
        if is_worth_a_try && misses(cache, axis.at(affordable.into()))? {
            fleet.nodes = fleet.nodes.map(|nodes| nodes.max(affordable + 1));
            continue;
        }
        let mut answers = Vec::new();
        for series in cache.all_series() {
            let answer = search::answer(&series, axis, output)?;
            let price = answer.nodes.map(|nodes| f64::from(nodes) * shape.price);
            answers.push(Answer { shape: Some(shape.name.clone()), price, ..answer });
            cache.count_plan();
        }
        let of_first = answers.iter().take(request.events.len());
        fleet.nodes =
            of_first.map(|own| own.nodes).try_fold(0, |most, nodes| Some(nodes?.max(most)));
        fleet.was_searched = true;
        cheapest = cheapest.min(price(fleet));
        output.summary.plans.extend(answers);
    }
    fleets.sort_by(|(_, one), (_, other)| {
        price(one).total_cmp(&price(other)).then(other.was_searched.cmp(&one.was_searched))
    });
    output.summary.fleets = fleets.into_iter().map(|(_, fleet)| fleet).collect();
    Ok(())
}
