//! Each signature's rate over the nights.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use shardstorm_scenarios::Date;
use shardstorm_types::Signature;

use super::{Series, TrendNight, ends};
use crate::Status;
use crate::statistics::{Proportion, SIGNIFICANCE};

/// Where a signature is expected it has a trend of its own, so that it hides nothing elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignatureTrend {
    pub signature: Signature,
    pub expected: bool,
    pub first_night: Date,
    pub last_night: Date,
    /// One for each night.
    pub rates: Vec<Rate>,
    /// Whether some series has it more often in its last nights than in its first, beyond chance.
    pub rising: bool,
}

/// Of the series that have had the signature on any night.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rate {
    pub runs_with: u64,
    pub runs: u64,
}

impl Rate {
    fn plus(self, other: Self) -> Self {
        Self {
            runs_with: self.runs_with.saturating_add(other.runs_with),
            runs: self.runs.saturating_add(other.runs),
        }
    }
}

/// The unexpected ones first, and the newest first among those.
pub(super) fn follow(all: &[Series], nights: &[TrendNight]) -> Vec<SignatureTrend> {
    let mut owners = BTreeMap::<(bool, Signature), BTreeSet<usize>>::new();
    for (index, series) in all.iter().enumerate() {
        for &(signature, status, _) in series.points.values().flat_map(|point| &point.findings) {
            owners.entry((status == Status::Expected, signature)).or_default().insert(index);
        }
    }
    let level = SIGNIFICANCE / owners.values().map(BTreeSet::len).sum::<usize>() as f64;
    let trends = owners.into_iter().filter_map(|((expected, signature), owners)| {
        let (mut rates, mut rising) = (vec![Rate::default(); nights.len()], false);
        for series in owners.iter().map(|&index| &all[index]) {
            let own = series.points.iter().map(|(&night, point)| {
                let found = point
                    .findings
                    .iter()
                    .find(|found| (found.0, found.1 == Status::Expected) == (signature, expected));
                (night, Rate { runs_with: found.map_or(0, |found| found.2), runs: point.runs })
            });
            let own: Vec<_> = own.collect();
            own.iter().for_each(|&(night, rate)| rates[night] = rates[night].plus(rate));
            rising |= is_rising(&own, level);
        }
        let mut seen = nights.iter().zip(&rates).filter(|(_, rate)| rate.runs_with > 0);
        let first_night = seen.clone().next()?.0.date.clone();
        let last_night = seen.next_back()?.0.date.clone();
        Some(SignatureTrend { signature, expected, first_night, last_night, rates, rising })
    });
    let mut trends: Vec<_> = trends.collect();
    trends.sort_by_key(|trend| {
        (trend.expected, std::cmp::Reverse(trend.rates.iter().position(|rate| rate.runs_with > 0)))
    });
    trends
}

/// Each series is tested by itself, since their shares of a night's runs vary.
fn is_rising(rates: &[(usize, Rate)], level: f64) -> bool {
    let (first, last) = ends(rates);
    let [first, last] = [first, last].map(|window| {
        let sum = window.iter().fold(Rate::default(), |sum, &(_, rate)| sum.plus(rate));
        Proportion { hits: sum.runs_with, runs: sum.runs }
    });
    last.share() > first.share() && last.chance_of_lead_over(first) < level
}
