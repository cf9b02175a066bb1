//! One value for each run, which a test can take as independent. A run's own samples are not.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Stands for a censored value, which ranks above all others.
pub(crate) const NEVER: u64 = u64::MAX;
const NEVER_WORD: &str = "never";

/// How many runs have each value. Values are cut to two significant figures, so that it stays small
/// for any number of runs. It is written as `19000:3 21000:2 never:1`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct RunValues(BTreeMap<u64, u64>);

impl RunValues {
    pub(crate) fn add(&mut self, value: Option<u64>, runs: u64) {
        let cut = value.map_or(NEVER, |value| {
            value - value % 10_u64.pow(value.checked_ilog10().unwrap_or(0).saturating_sub(1))
        });
        self.count(cut, runs);
    }

    fn count(&mut self, value: u64, runs: u64) {
        if runs > 0 {
            let sum = self.0.entry(value).or_default();
            *sum = sum.saturating_add(runs);
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(&value, &runs)| self.count(value, runs));
    }

    pub(crate) fn runs(&self) -> u64 {
        self.runs_from(0)
    }

    /// The runs with this value or a higher one.
    pub(crate) fn runs_from(&self, least: u64) -> u64 {
        self.0.range(least..).map(|(_, &runs)| runs).fold(0, u64::saturating_add)
    }

    /// The lowest and the highest.
    pub(crate) fn ends(&self) -> Option<(u64, u64)> {
        Some((*self.0.keys().next()?, *self.0.keys().next_back()?))
    }

    /// The value that has most nearly this share of the runs below it. `None` if all are equal.
    pub(crate) fn split_at(&self, share: f64) -> Option<u64> {
        let (wanted, mut below) = (share * self.runs() as f64, 0.0);
        let splits = self.0.iter().map(|(&value, &runs)| {
            let miss = f64::abs(below - wanted);
            below += runs as f64;
            (value, miss)
        });
        let splits: Vec<_> = splits.collect();
        splits.iter().skip(1).min_by(|one, other| one.1.total_cmp(&other.1)).map(|split| split.0)
    }
}

impl From<RunValues> for String {
    fn from(values: RunValues) -> Self {
        let pairs = values.0.iter().map(|(&value, runs)| match value {
            NEVER => format!("{NEVER_WORD}:{runs}"),
            _ => format!("{value}:{runs}"),
        });
        pairs.collect::<Vec<_>>().join(" ")
    }
}

impl TryFrom<String> for RunValues {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let pairs = text.split_whitespace().map(|pair| {
            let (value, runs) = pair.split_once(':')?;
            let value = if value == NEVER_WORD { NEVER } else { value.parse().ok()? };
            Some((value, runs.parse().ok()?))
        });
        pairs.collect::<Option<_>>().map(Self).ok_or("a figure's `per_run` is damaged")
    }
}
