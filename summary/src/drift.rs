//! Whether a figure has moved between two sets of runs.
//!
//! The samples of one run are correlated, so each run counts once, with its own percentile. The
//! runs of both sets are split into a lower and a higher group, and Fisher's exact test asks
//! whether one set has more than its share of the higher. That needs no shape of distribution.

use serde::{Deserialize, Serialize};
use shardstorm_types::{Bytes, EngineKind};

use crate::per_run::{NEVER, RunValues};
use crate::statistics::{Proportion, SIGNIFICANCE};
use crate::{Distribution, MetricName, Percentile};

/// With this many runs on each side, chance alone puts them all apart less than once in 100.
const FEWEST_RUNS: u64 = 5;
/// If so few runs are all apart by this factor, that is a move, however many tests are made.
const CLEAR_GAP: u64 = 2;
/// A percentile that differs by this factor is never called steady.
const LARGE_CHANGE: f64 = 1.5;
/// For each percentile: two splits, and two directions.
const TESTS_OF_A_FIGURE: usize = Percentile::COMPARED.len() * 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Movement {
    Moved,
    TooFewRuns,
    Steady,
}

/// One percentile of one figure, before and now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compared {
    pub figure: MetricName,
    pub percentile: Percentile,
    /// `None` stands for never.
    pub before: Option<u64>,
    pub now: Option<u64>,
    /// The runs that the test counted, before and now.
    pub runs: (u64, u64),
    pub movement: Movement,
}

/// Whether a worse `figure` is only the other side of a gain. `moved` has the figures of the same runs
/// that moved, each with whether it got worse. Quicker loads replace segments sooner, and so the old
/// copies are retained for longer. That costs nothing unless a node gets fuller.
pub(crate) fn is_side_effect(
    figure: MetricName,
    moved: impl Iterator<Item = (MetricName, bool)>,
) -> bool {
    use MetricName::*;
    let moved: Vec<_> = moved.collect();
    matches!(figure, RetainedBytes | PeakRetainedBytes)
        && moved.contains(&(LoadTaskMs, false))
        && !moved.contains(&(PeakNodeBytes, true))
        && !moved.contains(&(PeakResidentBytes, true))
}

impl Compared {
    /// Every figure is a time or a size, of which less is better.
    pub fn is_worse(&self) -> bool {
        self.movement == Movement::Moved && self.now.unwrap_or(NEVER) > self.before.unwrap_or(NEVER)
    }

    /// The higher value over the lower. It is 1 for a difference too small to matter.
    pub fn factor(&self) -> f64 {
        let [before, now] = [self.before, self.now].map(|value| value.unwrap_or(NEVER));
        let floor = least_change(self.figure);
        if before.abs_diff(now) < floor {
            1.0
        } else {
            before.max(now) as f64 / before.min(now).max(1) as f64
        }
    }
}

fn least_change(figure: MetricName) -> u64 {
    if figure.is_time() { 1000 } else { Bytes::mib(1).0 }
}

/// These can be as short as a few calls, and each engine takes its own time over a call. Enough
/// runs would show that as a change.
pub(crate) fn is_comparable(figure: MetricName, one: EngineKind, other: EngineKind) -> bool {
    one == other
        || !matches!(figure, MetricName::OutageMs | MetricName::DrainMs | MetricName::LoadTaskMs)
}

/// Shares one chance of a false alarm among the comparisons of so many figures.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DriftTest {
    level: f64,
}

impl DriftTest {
    pub(crate) fn of_figures(figures: usize) -> Self {
        Self { level: SIGNIFICANCE / (figures * TESTS_OF_A_FIGURE) as f64 }
    }

    /// Both must have samples.
    pub(crate) fn compare(
        self,
        figure: MetricName,
        before: &Distribution,
        now: &Distribution,
    ) -> [Compared; 3] {
        Percentile::COMPARED.map(|percentile| {
            let mut sides = [before, now];
            sides.sort_by_key(|side| side.value(percentile).unwrap_or(NEVER));
            let per_run = sides[0].per_run(percentile).zip(sides[1].per_run(percentile));
            let runs = |side: &Distribution| match per_run.and(side.per_run(percentile)) {
                Some(values) => values.runs(),
                None => side.independent_runs(),
            };
            let mut compared = Compared {
                figure,
                percentile,
                before: before.value(percentile),
                now: now.value(percentile),
                runs: (runs(before), runs(now)),
                movement: Movement::Steady,
            };
            let has_moved = compared.before != compared.now
                && match per_run {
                    Some((lower, higher)) => {
                        are_far_apart(figure, lower, higher)
                            || self.is_higher(lower, higher, percentile)
                    }
                    None => self.has_more_samples_above(sides, percentile),
                };
            if has_moved {
                compared.movement = Movement::Moved;
            } else if !self.has_power(compared.runs) || compared.factor() >= LARGE_CHANGE {
                compared.movement = Movement::TooFewRuns;
            }
            compared
        })
    }

    /// Whether the test would pass if every run of one side were above every run of the other.
    fn has_power(self, (one, other): (u64, u64)) -> bool {
        // More runs than this change nothing, and make the test slow.
        let [one, other] = [one, other].map(|runs| runs.min(1000));
        let (all, none) =
            (Proportion { hits: one, runs: one }, Proportion { hits: 0, runs: other });
        one.min(other) >= FEWEST_RUNS && all.chance_of_lead_over(none) < self.level
    }

    /// The split at the middle finds a change in most runs, and the other a change in a few.
    fn is_higher(self, lower: &RunValues, higher: &RunValues, percentile: Percentile) -> bool {
        let mut both = lower.clone();
        both.merge(higher);
        let splits =
            [50, percentile.percent()].map(|percent| both.split_at(f64::from(percent) / 100.0));
        splits.into_iter().flatten().any(|split| {
            let [lower, higher] = [lower, higher]
                .map(|side| Proportion { hits: side.runs_from(split), runs: side.runs() });
            higher.share() > lower.share() && higher.chance_of_lead_over(lower) < self.level
        })
    }

    /// The weaker test, for a side that has only its pooled samples.
    fn has_more_samples_above(self, [lower, higher]: [&Distribution; 2], at: Percentile) -> bool {
        let Some(line) = lower.value(at) else { return false };
        // Counts are rounded so as to make the difference smaller.
        let above = |side: &Distribution, round: fn(f64) -> f64| {
            let runs = side.independent_runs();
            Proportion { hits: round(side.share_above(line) * runs as f64) as u64, runs }
        };
        above(higher, f64::floor).chance_of_lead_over(above(lower, f64::ceil)) < self.level
    }
}

fn are_far_apart(figure: MetricName, lower: &RunValues, higher: &RunValues) -> bool {
    let Some(((_, top), (bottom, _))) = lower.ends().zip(higher.ends()) else { return false };
    lower.runs().min(higher.runs()) >= FEWEST_RUNS
        && bottom / CLEAR_GAP >= top
        && bottom - top >= least_change(figure)
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use shardstorm_oracle::Metric;
    use shardstorm_types::Seed;

    use super::*;

    /// Each run has many samples, all alike, between 15 and 25 s times `scale`.
    fn runs(seeds: Range<u64>, scale: impl Fn(u64) -> f64) -> Distribution {
        let mut all = Distribution::default();
        for seed in seeds {
            let (mut run, mut random) = (Metric::default(), Seed(seed).stream("figure"));
            let value = random.between(15_000, 25_000) as f64 * scale(seed);
            run.record(value as u64, random.between(2, 500));
            all.add(Seed(seed), &run);
        }
        all
    }

    #[test]
    fn more_retained_memory_is_excused_only_by_quicker_loads_that_fill_no_node() {
        use MetricName::*;
        let excuses = |figure, moved: &[_]| is_side_effect(figure, moved.iter().copied());
        assert!(excuses(PeakRetainedBytes, &[(LoadTaskMs, false)]));
        assert!(!excuses(PeakRetainedBytes, &[(LoadTaskMs, true)]));
        assert!(!excuses(PeakRetainedBytes, &[(LoadTaskMs, false), (PeakNodeBytes, true)]));
        assert!(!excuses(OutageMs, &[(LoadTaskMs, false)]));
    }

    fn movements(before: &Distribution, now: &Distribution) -> [Movement; 3] {
        let compared = DriftTest::of_figures(8).compare(MetricName::ConvergenceMs, before, now);
        compared.map(|each| each.movement)
    }

    #[test]
    fn what_can_be_told_depends_on_the_runs_and_on_the_size_of_the_change() {
        for (count, scale, expected) in [
            (6, 7.0, Movement::Moved),
            (6, 1.0 / 7.0, Movement::Moved),
            (3, 7.0, Movement::TooFewRuns),
            (6, 1.3, Movement::TooFewRuns),
            (6, 1.0, Movement::TooFewRuns),
            (40, 1.3, Movement::Moved),
            (40, 1.0, Movement::Steady),
        ] {
            let now = runs(1000..1000 + count, |_| scale);
            assert_eq!(movements(&runs(0..count, |_| 1.0), &now)[0], expected, "{count} {scale}");
        }
    }

    #[test]
    fn a_change_in_a_few_runs_moves_the_tail_alone() {
        let now = runs(1000..1400, |seed| if seed % 7 == 0 { 9.0 } else { 1.0 });
        let [median, tail, _] = movements(&runs(0..400, |_| 1.0), &now);
        assert_eq!((median, tail), (Movement::Steady, Movement::Moved));
    }

    #[test]
    fn fresh_seeds_alone_move_nothing_even_with_a_long_tail_and_unequal_nights() {
        let tail = |seed| if Seed(seed).stream("tail").chance(0.1) { 20.0 } else { 1.0 };
        for (night, count) in (1..=90).zip([6, 20, 200].into_iter().cycle()) {
            let first = night * 1000;
            let (before, now) =
                (runs(first..first + 20, tail), runs(first + 500..first + 500 + count, tail));
            assert!(!movements(&before, &now).contains(&Movement::Moved), "night {night}");
        }
    }

    #[test]
    fn a_baseline_without_per_run_figures_still_shows_a_change() {
        let mut stored = serde_json::to_value(runs(0..100, |_| 1.0)).unwrap();
        stored.as_object_mut().unwrap().remove("per_run").unwrap();
        let before = serde_json::from_value(stored).unwrap();
        assert_eq!(movements(&before, &runs(100..200, |_| 3.0))[0], Movement::Moved);
    }
}
