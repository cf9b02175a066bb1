//! How one profile differs from another on the same schedules.
//!
//! Much of what varies between runs is their schedule. Taking the difference seed by seed leaves
//! that out, so far fewer runs show a change than comparing two histograms would need.

use serde::{Deserialize, Serialize};
use shardstorm_oracle::Verdict;
use shardstorm_types::Bytes;
use strum::{EnumIter, IntoEnumIterator};

use crate::statistics::interval_of_mean;

/// One number that a run has.
#[derive(Clone, Copy, Debug, EnumIter, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// 1 if it fails.
    Failed,
    /// 1 if some change never converged.
    Censored,
    /// A run with no change, or with one that never converged, has none.
    SlowestConvergenceMs,
    PeakRetainedBytes,
    PeakNodeBytes,
    /// A run has none if half of its changes never converged, or if it has no change.
    MedianConvergenceMs,
    RecoveryMs,
    /// 0 for a run in which no read failed.
    LongestOutageMs,
}

impl Measure {
    fn of(self, run: &Verdict) -> Option<u64> {
        let metrics = &run.metrics;
        match self {
            Self::Failed => Some(run.fails().into()),
            Self::Censored => Some((metrics.convergence_ms.censored > 0).into()),
            Self::SlowestConvergenceMs => metrics.convergence_ms.percentile(100),
            Self::PeakRetainedBytes => metrics.peak_retained_bytes.percentile(100),
            Self::PeakNodeBytes => metrics.peak_node_bytes.percentile(100),
            Self::MedianConvergenceMs => metrics.convergence_ms.percentile(50),
            Self::RecoveryMs => metrics.recovery_ms.percentile(100),
            Self::LongestOutageMs if metrics.outage_ms.count() == 0 => Some(0),
            Self::LongestOutageMs => metrics.outage_ms.percentile(100),
        }
    }
}

/// One measure under `results[result]` less the same under `results[first]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Paired {
    pub result: usize,
    /// It is 0 unless the comparison is of a fix, which has a pair of results for each scenario.
    #[serde(default)]
    pub first: usize,
    pub measure: Measure,
    /// The seeds on which both profiles have the measure.
    pub pairs: u64,
    pub mean: Option<f64>,
    /// The mean's 95% interval.
    pub interval: Option<(f64, f64)>,
    /// Whole numbers, so that no order of adding changes them.
    #[serde(with = "decimal")]
    sum: i128,
    #[serde(with = "decimal")]
    squares: i128,
    /// The measure under `results[first]`, summed over the pairs. `None` if it is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    first_sum: Option<u64>,
}

impl Paired {
    /// With no run in them. Scripts read them by position, so the first five measures of every
    /// result come before the other measures of any.
    pub(crate) fn all(pairs: impl Iterator<Item = (usize, usize)>) -> Vec<Self> {
        let empty = |(first, result), measure| Self {
            result,
            first,
            measure,
            pairs: 0,
            mean: None,
            interval: None,
            sum: 0,
            squares: 0,
            first_sum: Some(0),
        };
        let all = pairs.flat_map(|pair| Measure::iter().map(move |m| empty(pair, m)));
        let mut all: Vec<_> = all.collect();
        all.sort_by_key(|paired| paired.measure > Measure::PeakNodeBytes);
        all
    }

    /// The measure's mean over the pairs, under `results[first]` and under `results[result]`.
    pub fn means(&self) -> Option<(f64, f64)> {
        let first = self.first_sum? as f64 / self.pairs as f64;
        Some((first, first + self.mean?))
    }

    /// Whether the interval leaves out zero.
    pub fn is_beyond_chance(&self) -> bool {
        self.interval.is_some_and(|(low, high)| low > 0.0 || high < 0.0)
    }

    /// The means, if the second is clearly the higher, and by enough to matter.
    pub fn cost(&self) -> Option<(f64, f64)> {
        let least = match self.measure {
            Measure::Failed => return None,
            Measure::Censored => 0.0,
            Measure::PeakRetainedBytes | Measure::PeakNodeBytes => Bytes::mib(1).0 as f64,
            _ => 1000.0,
        };
        let is_notable = |&(before, after): &(f64, f64)| after - before > least.max(before * 0.1);
        self.means().filter(|means| self.is_beyond_chance() && is_notable(means))
    }

    pub fn add(&mut self, first: &Verdict, other: &Verdict) {
        if let Some((first, other)) = self.measure.of(first).zip(self.measure.of(other)) {
            let sum = i128::from(other) - i128::from(first);
            let (squares, first_sum) = (sum.saturating_mul(sum), Some(first));
            self.merge(&Self { pairs: 1, sum, squares, first_sum, ..*self });
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.pairs = self.pairs.saturating_add(other.pairs);
        self.sum = self.sum.saturating_add(other.sum);
        self.squares = self.squares.saturating_add(other.squares);
        self.first_sum = self.first_sum.zip(other.first_sum).map(|(a, b)| a.saturating_add(b));
    }

    pub(crate) fn finish(&mut self) {
        let (pairs, sum, squares) = (self.pairs as f64, self.sum as f64, self.squares as f64);
        self.mean = (self.pairs > 0).then(|| sum / pairs);
        self.interval = match self.measure {
            _ if self.pairs < 2 => None,
            // Half a pair of each kind is added, as by Agresti and Min. Otherwise a few runs that
            // all agree would claim certainty.
            Measure::Failed | Measure::Censored => {
                interval_of_mean(pairs + 2.0, sum, squares + 1.0)
                    .map(|(low, high)| (low.max(-1.0), high.min(1.0)))
            }
            _ => interval_of_mean(pairs, sum, squares),
        };
    }
}

/// As text, since they pass what JSON readers keep exact.
mod decimal {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(sum: &i128, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(sum)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(source: D) -> Result<i128, D::Error> {
        String::deserialize(source)?.parse().map_err(Error::custom)
    }
}
