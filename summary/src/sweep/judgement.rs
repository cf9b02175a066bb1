//! What a fix cures, breaks, costs and leaves.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use shardstorm_types::{Check, Mechanism, Signature};

use crate::statistics::{Proportion, SIGNIFICANCE};
use crate::{Confidence, FindingSummary, Measure, Summary, SweepResult};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    /// The findings of the named scenario that are gone, beyond luck.
    pub cures: Vec<Signature>,
    /// In any scenario.
    pub breaks: Vec<Signature>,
    /// The findings that the named scenario has on both sides.
    pub leaves: Vec<Signature>,
    pub costs: Vec<Cost>,
}

/// A measure whose mean over the seeds is clearly higher with the fix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub scenario: String,
    pub measure: Measure,
    pub before: f64,
    pub after: f64,
}

impl Judgement {
    pub(super) fn of(summary: &Summary) -> Self {
        let (before, after) = (&summary.results[0], &summary.results[1]);
        let is_cured = |found: &&FindingSummary| {
            let check = before.cure_by(after, found);
            let was_reached =
                summary.unreached.iter().flatten().all(|own| own.signature != found.signature);
            // With fewer runs than a cure needs, a finding that each of them had is still no luck.
            let was_certain = !check.recurs && found.runs == before.runs;
            was_reached && (check.confidence() == Confidence::Holds || was_certain)
        };
        let signature = |found: &FindingSummary| found.signature;
        let left = before.findings.iter().filter(|own| after.finding(own.signature).is_some());
        let broken = summary.sides().flat_map(|(before, after)| after.broken_since(before));
        let costs = summary.differences.iter().filter_map(|paired| {
            let ((before, after), measure) = (paired.cost()?, paired.measure);
            let scenario = summary.results[paired.result].scenario.clone();
            Some(Cost { scenario, measure, before, after })
        });
        Self {
            cures: before.findings.iter().filter(is_cured).map(signature).collect(),
            breaks: broken.map(signature).collect::<BTreeSet<_>>().into_iter().collect(),
            leaves: left.map(signature).collect(),
            costs: costs.collect(),
        }
    }
}

impl Summary {
    /// Each scenario's result before a fix and after it, the named one's first.
    pub fn sides(&self) -> impl Iterator<Item = (&SweepResult, &SweepResult)> + Clone {
        self.results.chunks_exact(2).map(|pair| (&pair[0], &pair[1]))
    }
}

impl SweepResult {
    /// The findings for which the change from `before` is to blame.
    pub fn broken_since(&self, before: &Self) -> Vec<&FindingSummary> {
        let failing = self.findings.iter().filter(|found| self.is_failed_by(found));
        failing.filter(|found| self.is_broken(found.signature, before)).collect()
    }

    fn is_broken(&self, found: Signature, before: &Self) -> bool {
        let leads = |own, earlier| self.rate_of(own).chance_of_lead_over(earlier) < SIGNIFICANCE;
        let check = Signature::of(found.check);
        if found.check == Check::MissedGoal && !self.has_goals {
            // The same outage was not told while a defect stood beside it.
            let untold =
                before.rate_of_outages().filter(|_| found.mechanism == Some(Mechanism::Outage));
            let hits = untold.map_or(0, |own| own.hits).min(before.failed_runs);
            return leads(
                found,
                Proportion { hits: hits.max(before.runs_with(found)), runs: before.runs },
            );
        }
        // Any change shifts the timing, so what could occur anyway has to become clearly commoner.
        let could_occur = before.finding(found).is_some()
            || before.switches().documents(found).is_some()
            || found.is_sizing_result();
        // A cure can uncover another way to fail the same check, in runs that failed it before.
        !could_occur || (leads(found, before.rate_of(found)) && leads(check, before.rate_of(check)))
    }
}
