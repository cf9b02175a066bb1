//! One dimension of a sizing, and the bisection along it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use shardstorm_types::Bytes;

use crate::PlanError;
use crate::sizing::{self, HUGE_MEMORY, Sizing, WHOLE};
use crate::trials::TrialSeries;

/// An answer for memory or data is at most this many times an amount that was seen to miss.
pub(crate) const PRECISION: f64 = 1.02;
/// Success need not be monotonic, so an answer must also hold at these multiples of it.
const LARGER: [f64; 3] = [1.1, 1.25, 2.0];

/// More of each is easier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dimension {
    Nodes,
    /// In MiB.
    Memory,
    /// See [`Sizing::thinning`].
    Thinning,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SearchAxis {
    pub(crate) base: Sizing,
    pub(crate) dimension: Dimension,
}

pub(crate) fn larger_than(amount: u64, range: &RangeInclusive<u64>) -> BTreeSet<u64> {
    let larger = LARGER.map(|factor| (amount as f64 * factor).ceil() as u64);
    larger.into_iter().filter(|larger| range.contains(larger)).collect()
}

impl SearchAxis {
    pub(crate) fn at(self, amount: u64) -> Sizing {
        match self.dimension {
            Dimension::Nodes => Sizing { nodes: Some(amount as u32), ..self.base },
            Dimension::Memory => Sizing { memory: Some(Bytes::mib(amount)), ..self.base },
            Dimension::Thinning => Sizing { thinning: Some(amount), ..self.base },
        }
    }

    /// The amounts that can be tried, and the one that arithmetic gives.
    pub(crate) fn range_and_estimate(self, series: &TrialSeries) -> (RangeInclusive<u64>, u64) {
        let (request, arithmetic) = (series.cache.request, &series.cache.arithmetic);
        let (schedule, pool) =
            (series.schedule(self.base, request.first_seed), request.pool.as_deref());
        let ((fewest, most, base), size) =
            (sizing::bounds(&schedule, pool), sizing::size_of(&schedule, pool));
        let mib = |bytes: Bytes| bytes.0.div_ceil(Bytes::mib(1).0);
        let (range, estimate) = match self.dimension {
            Dimension::Nodes => {
                let nodes = arithmetic.safe_nodes(self.base, series.event);
                let nodes =
                    nodes.or(arithmetic.nodes(self.base, series.event, 1.0)).unwrap_or(size.nodes);
                // Each run costs more with more nodes, so the search gives up well short of the limit.
                let far = nodes.max(size.nodes).saturating_mul(8).max(32);
                (u64::from(fewest)..=far.min(most).into(), nodes.into())
            }
            Dimension::Memory => {
                let memory = arithmetic.memory(self.base, series.event).unwrap_or(size.memory);
                (mib(base)..=mib(HUGE_MEMORY), mib(memory))
            }
            Dimension::Thinning => {
                let fitting = arithmetic.load(self.base, series.event).map(|load| load.capacity());
                let thinning = |multiple: f64| (WHOLE as f64 / multiple).ceil() as u64;
                let most = sizing::most_growth(&schedule).min(100.0);
                (thinning(most)..=thinning(0.01), thinning(fitting.unwrap_or(1.0)))
            }
        };
        let estimate = estimate.clamp(*range.start(), *range.end().max(range.start()));
        (range, estimate)
    }

    /// The least amount in `range` that `passes`, if any does. It looks near `guess` first, in
    /// steps that grow from `step`.
    pub(crate) fn least(
        self,
        range: &RangeInclusive<u64>,
        guess: u64,
        mut step: f64,
        mut passes: impl FnMut(u64) -> Result<bool, PlanError>,
    ) -> Result<Option<u64>, PlanError> {
        let precision = if self.dimension == Dimension::Nodes { 1.0 } else { PRECISION };
        let (floor, ceiling) = (*range.start(), *range.end());
        let (mut missed, mut passed) = (None::<u64>, None::<u64>);
        let mut amount = guess.min(ceiling).max(floor);
        while !range.is_empty() {
            if passes(amount)? {
                passed = Some(amount);
            } else {
                missed = Some(amount);
            }
            amount = match (missed, passed) {
                (Some(low), Some(high))
                    if high <= low + 1 || high as f64 <= low as f64 * precision =>
                {
                    break;
                }
                (Some(low), Some(high)) => {
                    ((low as f64 * high as f64).sqrt() as u64).clamp(low + 1, high - 1)
                }
                (None, Some(high)) if high > floor => {
                    ((high as f64 / step) as u64).clamp(floor, high - 1)
                }
                (Some(low), None) if low < ceiling => {
                    ((low as f64 * step) as u64).clamp(low + 1, ceiling)
                }
                _ => break,
            };
            step *= step;
        }
        Ok(passed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn least(dimension: Dimension, guess: u64, needed: u64) -> Option<u64> {
        let axis = SearchAxis { base: Sizing::default(), dimension };
        axis.least(&(2..=100_000), guess, 1.2, |amount| Ok(amount >= needed)).unwrap()
    }

    #[test]
    fn nodes_are_found_exactly_and_memory_to_two_percent_from_any_guess() {
        for guess in [0, 2, 700, 99_999, u64::MAX] {
            for needed in [2, 3, 50, 7777, 100_000] {
                assert_eq!(least(Dimension::Nodes, guess, needed), Some(needed));
                let memory = least(Dimension::Memory, guess, needed).unwrap();
                assert!((needed..=needed * 102 / 100).contains(&memory), "{memory} for {needed}");
            }
            assert_eq!(least(Dimension::Memory, guess, 100_001), None);
        }
    }
}
