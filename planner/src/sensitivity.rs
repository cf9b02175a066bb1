//! How other sizes and other inputs do, around the recommended size. It uses only a few seeds, and
//! is not checked on fresh ones.

use std::collections::BTreeSet;

use shardstorm_summary::plan::{Answer, InputChange, Sensitivity, Vary};
use shardstorm_types::{Bytes, Seed};

use crate::PlanError;
use crate::axis::{Dimension, SearchAxis, larger_than};
use crate::request::NEARBY_SEEDS;
use crate::sizing::Sizing;
use crate::trials::TrialSeries;

const SMALLER: [f64; 2] = [0.8, 0.95];
const MAP: [f64; 3] = [0.75, 1.0, 1.5];

pub(crate) fn around(
    series: &TrialSeries,
    answer: &Answer,
    seed: Seed,
) -> Result<Option<Sensitivity>, PlanError> {
    let (request, pool) = (series.cache.request, series.cache.runner.pool());
    let Some(size) = answer.size().filter(|_| !request.is_large) else { return Ok(None) };
    let dimension = match request.vary {
        Some(Vary::Nodes) => Dimension::Nodes,
        Some(Vary::Memory | Vary::Both) => Dimension::Memory,
        _ => return Ok(None),
    };
    let base = Sizing {
        nodes: (request.vary == Some(Vary::Both)).then_some(size.nodes),
        ..Sizing::default()
    };
    let (axis, mib) = (SearchAxis { base, dimension }, size.memory.0 >> 20);
    let amount = if dimension == Dimension::Nodes { size.nodes.into() } else { mib };
    let (range, _) = axis.range_and_estimate(series);
    let times = |amount: u64, factors: &[f64], range: &std::ops::RangeInclusive<u64>| {
        let amounts = factors.iter().map(|factor| (amount as f64 * factor) as u64);
        amounts.filter(|amount| range.contains(amount)).collect::<BTreeSet<_>>()
    };
    let smaller = times(amount, &SMALLER, &range);
    let along = smaller.into_iter().chain([amount]).chain(larger_than(amount, &range));
    let curve = along.map(|amount| series.sample(axis.at(amount), &request.seeds(0, NEARBY_SEEDS)));
    let curve = curve.collect::<Result<_, _>>()?;

    let nearby = |dimension, amount| {
        times(amount, &MAP, &SearchAxis { base, dimension }.range_and_estimate(series).0)
    };
    let sizes = nearby(Dimension::Memory, mib);
    let mut cells = Vec::new();
    for nodes in nearby(Dimension::Nodes, size.nodes.into()) {
        let row = Sizing { nodes: Some(nodes as u32), ..base };
        cells.extend(sizes.iter().map(|&mib| Sizing { memory: Some(Bytes::mib(mib)), ..row }));
    }
    let map = pool.try_map(&cells, |&cell| series.sample(cell, &[seed]))?;

    let changes = [
        ("as given", base),
        ("load speed halved", Sizing { speed: -1, ..base }),
        ("load speed doubled", Sizing { speed: 1, ..base }),
        ("churn halved", Sizing { churn: -1, ..base }),
        ("churn doubled", Sizing { churn: 1, ..base }),
    ];
    let input_changes = pool.try_map(&changes, |&(change, base)| -> Result<_, PlanError> {
        let axis = SearchAxis { base, dimension };
        let passes = |amount, seed| Ok(series.result(axis.at(amount), seed)?.miss().is_none());
        let mut least = axis.least(&range, amount, 1.019, |amount| passes(amount, seed))?;
        // The change can make another seed the hardest, and one seed's luck is no trend.
        for other in request.seeds(0, NEARBY_SEEDS) {
            let Some(floor) = least else { break };
            let above = floor..=*range.end();
            least = axis.least(&above, floor, 1.019, |amount| passes(amount, other))?;
        }
        let size = least.map(|amount| series.size(axis.at(amount)));
        Ok(InputChange { change: change.to_owned(), size })
    })?;
    Ok(Some(Sensitivity { curve, map, input_changes, seed }))
}
