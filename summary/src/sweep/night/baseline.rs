//! Compares a night with an earlier one.

use std::fmt;

use serde::{Deserialize, Serialize};
use shardstorm_types::{Class, Signature};
use strum::IntoEnumIterator;

use super::states::{Earlier, remembered};
use crate::drift::{DriftTest, is_comparable, is_side_effect};
use crate::per_run::NEVER;
use crate::statistics::{Proportion, SIGNIFICANCE};
use crate::{Compared, MetricName, Movement, Percentile, Summary, SweepResult};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    /// Findings that the earlier night did not have.
    pub new: Vec<Change>,
    pub gone: Vec<Change>,
    /// The percentiles that moved, for better or worse.
    pub drift: Vec<Drift>,
    /// The harm that more runs have than before, beyond chance.
    #[serde(default)]
    pub rises: Vec<Rise>,
    /// The results that the earlier night has no counterpart of.
    pub unmatched: Vec<usize>,
    /// Every percentile that both nights have, moved or not. `None` if they were not kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub figures: Option<Vec<ComparedFigure>>,
    /// The findings, other than expected ones, of that night and of those that it remembered.
    pub earlier: Vec<Earlier>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub result: usize,
    pub signature: Signature,
    /// The runs that have it, in the night that does.
    pub runs: u64,
    /// False if the finding is rare enough to have come or gone with the seeds alone.
    pub beyond_chance: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drift {
    pub result: usize,
    pub figure: MetricName,
    pub percentile: Percentile,
    /// `None` stands for never.
    pub before: Option<u64>,
    pub now: Option<u64>,
}

impl Drift {
    fn is_worse(&self) -> bool {
        self.now.unwrap_or(NEVER) > self.before.unwrap_or(NEVER)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rise {
    pub result: usize,
    /// `None` stands for an outage, with or without a finding.
    pub signature: Option<Signature>,
    /// Shares of the runs.
    pub before: f64,
    pub now: f64,
}

impl fmt::Display for Rise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = self.signature.map_or("an outage".to_owned(), |own| own.to_string());
        let [before, now] = [self.before, self.now].map(|share| share * 100.0);
        write!(f, "the runs with {what} went from {before:.1}% to {now:.1}%")
    }
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, now] = [self.before, self.now].map(|value| self.figure.show(value));
        write!(f, "{} {} went from {before} to {now}", self.figure.title(), self.percentile)
    }
}

/// One percentile of one result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ComparedFigure {
    pub result: usize,
    #[serde(flatten)]
    pub compared: Compared,
}

impl Baseline {
    /// The percentiles that count as a change for the worse.
    pub fn worse(&self) -> impl Iterator<Item = &Drift> {
        self.drift.iter().filter(|drift| {
            let moved = self.drift.iter().filter(|other| other.result == drift.result);
            let moved = moved.map(|other| (other.figure, other.is_worse()));
            drift.is_worse() && !is_side_effect(drift.figure, moved)
        })
    }

    pub(super) fn compare(earlier: &Summary, tonight: &Summary) -> Self {
        let mut baseline = Self::default();
        let mut pairs = Vec::new();
        let mut sampled = Vec::new();
        let [old_names, names] = [earlier, tonight]
            .map(|night| night.results.iter().map(ResultName::of).collect::<Vec<_>>());
        for (index, now) in tonight.results.iter().enumerate() {
            let before =
                counterpart(&old_names, &names, index).map(|place| &earlier.results[place]);
            let Some(before) = before.filter(|before| before.runs > 0) else {
                baseline.unmatched.push(index);
                continue;
            };
            pairs.push((index, before));
            baseline.new.extend(only_in(now, before, index));
            baseline.gone.extend(only_in(before, now, index));
            let figures = MetricName::iter()
                .filter(|&figure| is_comparable(figure, before.main_engine(), now.main_engine()));
            sampled.extend(figures.filter_map(|figure| {
                let (before, now) = before.metric(figure).zip(now.metric(figure))?;
                (before.count().min(now.count()) > 0).then_some((index, figure, before, now))
            }));
        }
        let test = DriftTest::of_figures(sampled.len());
        let figures = sampled.into_iter().flat_map(|(result, figure, before, now)| {
            test.compare(figure, before, now).map(|compared| ComparedFigure { result, compared })
        });
        let figures: Vec<_> = figures.collect();
        let moved = figures.iter().filter(|each| each.compared.movement == Movement::Moved);
        baseline.drift.extend(moved.map(|each| {
            let Compared { figure, percentile, before, now, .. } = each.compared;
            Drift { result: each.result, figure, percentile, before, now }
        }));
        let rises = rises(&pairs, &tonight.results);
        Self { figures: Some(figures), rises, earlier: remembered(earlier, &pairs), ..baseline }
    }

    pub(super) fn result_indexes(&self) -> impl Iterator<Item = usize> {
        let changes = self.new.iter().chain(&self.gone).map(|change| change.result);
        changes
            .chain(self.drift.iter().map(|drift| drift.result))
            .chain(self.rises.iter().map(|rise| rise.result))
            .chain(self.figures.iter().flatten().map(|figure| figure.result))
            .chain(self.earlier.iter().flat_map(|seen| seen.results.clone()))
            .chain(self.unmatched.clone())
    }
}

/// What the results of two nights are matched by. Switches and the engine are left out, so that a
/// change to either shows as drift.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ResultName {
    pub(crate) scenario: String,
    pub(crate) profile: String,
    /// The profile with the overrides.
    pub(crate) setup: String,
}

impl ResultName {
    pub(crate) fn of(result: &SweepResult) -> Self {
        Self {
            scenario: result.scenario.clone(),
            profile: result.profile.clone(),
            setup: result.setup(),
        }
    }
}

/// The earlier result of the same name as `tonight[index]`, or else the one in the same place.
pub(crate) fn counterpart(
    earlier: &[ResultName],
    tonight: &[ResultName],
    index: usize,
) -> Option<usize> {
    let own = &tonight[index];
    let is_in_place = earlier.len() == tonight.len()
        && (&earlier[index].scenario, &earlier[index].profile) == (&own.scenario, &own.profile);
    earlier.iter().position(|name| name == own).or(is_in_place.then_some(index))
}

/// All the tests share one chance of a false alarm.
fn rises(pairs: &[(usize, &SweepResult)], tonight: &[SweepResult]) -> Vec<Rise> {
    let mut tests = Vec::new();
    for &(index, before) in pairs {
        let now = &tonight[index];
        let harm = now.findings.iter().filter(|found| found.class == Class::Harm);
        tests.extend(harm.map(|found| {
            let own = found.signature;
            (index, Some(own), before.rate_of(own), now.rate_of(own))
        }));
        let outages = before.rate_of_outages().zip(now.rate_of_outages());
        tests.extend(outages.map(|(before, now)| (index, None, before, now)));
    }
    let level = SIGNIFICANCE / tests.len() as f64;
    let risen =
        tests.into_iter().filter(|(.., before, now)| now.chance_of_lead_over(*before) < level);
    let rise = |(result, signature, before, now): (_, _, Proportion, Proportion)| Rise {
        result,
        signature,
        before: before.share(),
        now: now.share(),
    };
    risen.map(rise).collect()
}

fn only_in(one: &SweepResult, other: &SweepResult, result: usize) -> Vec<Change> {
    let alone = one.findings.iter().filter(|finding| other.finding(finding.signature).is_none());
    let changes = alone.map(|finding| {
        let with = Proportion { hits: finding.runs, runs: one.runs };
        let without = Proportion { hits: 0, runs: other.runs };
        let beyond_chance = with.chance_of_lead_over(without) < SIGNIFICANCE;
        Change { result, signature: finding.signature, runs: finding.runs, beyond_chance }
    });
    changes.collect()
}
