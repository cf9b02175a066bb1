//! Follows each result of a night through the others.

use std::collections::BTreeMap;

use shardstorm_types::{EngineKind, Signature};
use strum::IntoEnumIterator;

use super::{Outline, SlowDrift, ends};
use crate::drift::{DriftTest, is_comparable};
use crate::night::{ResultName, counterpart};
use crate::{Distribution, MetricName, Percentile, Status, Summary, SweepResult};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    pub scenario: String,
    /// The profile with the overrides, as of the last night.
    pub setup: String,
    /// By the index of each night in which it ran.
    pub points: BTreeMap<usize, Point>,
}

/// One result of one night.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    result: usize,
    engine: EngineKind,
    pub setup: String,
    pub runs: u64,
    /// Each with the runs that have it.
    pub findings: Vec<(Signature, Status, u64)>,
    /// [`Percentile::COMPARED`] of each figure that has samples. `None` stands for never.
    pub figures: BTreeMap<MetricName, [Option<u64>; 3]>,
}

impl Point {
    pub(super) fn of((index, result): (usize, &SweepResult)) -> Self {
        let figures = MetricName::iter().filter_map(|name| {
            let metric = result.metric(name).filter(|metric| metric.count() > 0)?;
            Some((name, Percentile::COMPARED.map(|percentile| metric.value(percentile))))
        });
        Self {
            result: index,
            engine: result.main_engine(),
            setup: result.setup(),
            runs: result.runs,
            findings: result.findings.iter().map(|f| (f.signature, f.status, f.runs)).collect(),
            figures: figures.collect(),
        }
    }
}

/// A result continues the series of its name, or else that of its counterpart in the night before.
pub(super) fn follow(nights: Vec<Outline>) -> Vec<Series> {
    let mut all = Vec::<Series>::new();
    let (mut last_names, mut last_series) = (Vec::<ResultName>::new(), Vec::new());
    for (night, Outline { names, points, .. }) in nights.into_iter().enumerate() {
        let mut own_series = Vec::new();
        for (index, (name, point)) in names.iter().zip(points).enumerate() {
            let is_free = |place: &usize| !own_series.contains(place);
            let is_named_alike = |&place: &usize| {
                (&all[place].scenario, &all[place].setup) == (&name.scenario, &name.setup)
            };
            let by_place = counterpart(&last_names, &names, index).map(|place| last_series[place]);
            let place = (0..all.len()).filter(is_named_alike).chain(by_place).find(is_free);
            let place = place.unwrap_or_else(|| {
                all.push(Series { scenario: name.scenario.clone(), ..Series::default() });
                all.len() - 1
            });
            all[place].setup.clone_from(&name.setup);
            if point.runs > 0 {
                all[place].points.insert(night, point);
            }
            own_series.push(place);
        }
        last_names = names;
        last_series = own_series;
    }
    all
}

/// The nights on which one figure of one series is tested, and their samples so far.
struct Windows<'a> {
    series: &'a Series,
    figure: MetricName,
    nights: [Vec<usize>; 2],
    pooled: [Distribution; 2],
}

impl<'a> Windows<'a> {
    fn of(series: &'a Series, figure: MetricName) -> Option<Self> {
        let engine = series.points.values().next_back()?.engine;
        let sampled = series.points.iter().filter(|(_, point)| {
            point.figures.contains_key(&figure) && is_comparable(figure, point.engine, engine)
        });
        let sampled: Vec<_> = sampled.map(|(&night, _)| night).collect();
        let (first, last) = ends(&sampled);
        let nights = [first.to_vec(), last.to_vec()];
        (!first.is_empty()).then(|| Self { series, figure, nights, pooled: Default::default() })
    }
}

/// `read` gives a night's summary by its index.
pub(super) fn drift<E>(
    series: &[Series],
    nights: usize,
    read: impl Fn(usize) -> Result<Summary, E>,
) -> Result<Vec<SlowDrift>, E> {
    let all = series
        .iter()
        .flat_map(|series| MetricName::iter().filter_map(|figure| Windows::of(series, figure)));
    let mut all: Vec<_> = all.collect();
    for night in 0..nights {
        let summary = read(night)?;
        for Windows { series, figure, nights, pooled } in &mut all {
            let Some(side) = nights.iter().position(|own| own.binary_search(&night).is_ok()) else {
                continue;
            };
            // A night that is still running may have been written again since its first reading.
            let result = summary.results.get(series.points[&night].result);
            if let Some(metric) = result.and_then(|result| result.metric(*figure)) {
                pooled[side].merge(metric);
            }
        }
    }
    let test = DriftTest::of_figures(all.len());
    let compared =
        all.iter().flat_map(|Windows { series, figure, nights, pooled: [first, last] }| {
            test.compare(*figure, first, last).map(|compared| SlowDrift {
                scenario: series.scenario.clone(),
                setup: series.setup.clone(),
                nights: nights[0].len(),
                compared,
            })
        });
    Ok(compared.collect())
}
