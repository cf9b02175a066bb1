//! What a comparison says of its last profile, and of each fix in it.

use serde::{Deserialize, Serialize};
use shardstorm_types::Signature;

use crate::statistics::SIGNIFICANCE;
use crate::{CureCheck, FindingSummary, Summary, SweepResult, Unreached};

/// One difference between the first and the last profile, and the results that isolate it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EachFix {
    /// As `NAME=VALUE`.
    pub fix: String,
    /// The index of the result of the first profile with only this fix.
    pub alone: usize,
    /// And of the last profile with all but this one.
    pub without: usize,
    /// Those of the two that were run for no other reason.
    pub added: Vec<usize>,
}

/// The findings in which two results differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FixEffect {
    pub gone: Vec<(Signature, CureCheck)>,
    /// Each with the runs that have it.
    pub new: Vec<(Signature, u64)>,
    /// Those that both have, and in clearly fewer runs or clearly more. Each with its runs after.
    pub rarer: Vec<(Signature, u64)>,
    pub commoner: Vec<(Signature, u64)>,
}

impl FixEffect {
    pub fn between(before: &SweepResult, after: &SweepResult) -> Self {
        let gone = before.findings.iter().map(|f| (f.signature, before.cure_by(after, f)));
        let new = after.findings.iter().filter(|f| before.finding(f.signature).is_none());
        let leading = |more: &SweepResult, fewer: &SweepResult| {
            let shared = after.findings.iter().filter(|f| before.finding(f.signature).is_some());
            let leading = shared.filter(|f| {
                more.rate_of(f.signature).chance_of_lead_over(fewer.rate_of(f.signature))
                    < SIGNIFICANCE
            });
            leading.map(|finding| (finding.signature, finding.runs)).collect()
        };
        Self {
            rarer: leading(before, after),
            commoner: leading(after, before),
            gone: gone.filter(|(_, check)| !check.recurs).collect(),
            new: new.map(|finding| (finding.signature, finding.runs)).collect(),
        }
    }
}

impl SweepResult {
    /// What it shows that `other`, on the same seeds, lacks one of this result's findings.
    pub fn cure_by(&self, other: &Self, finding: &FindingSummary) -> CureCheck {
        let recurs = other.finding(finding.signature).is_some();
        CureCheck { runs: self.runs, failing: finding.runs, recurs }
    }
}

impl Summary {
    /// Whether the result was asked for by name, and not added by `--each-fix`.
    pub fn is_named(&self, result: usize) -> bool {
        !self.fixes.iter().any(|fix| fix.added.contains(&result))
    }

    pub fn named_results(&self) -> Vec<&SweepResult> {
        let named = self.results.iter().enumerate().filter(|&(index, _)| self.is_named(index));
        named.map(|(_, result)| result).collect()
    }

    /// The first result's findings that this result lacks only because it kept away from them.
    pub fn avoided_by(&self, result: usize) -> Vec<Unreached> {
        Unreached::between(&self.results[0], &self.request.subjects[0], &self.results[result])
    }

    /// If the result passes, the findings of the profiles before it that the pass says nothing about.
    pub(crate) fn unreached_by(&self, result: usize) -> Vec<Unreached> {
        let passing = &self.results[result];
        let others = (0..result).filter(|&other| passing.failed_runs == 0 && self.is_named(other));
        let subjects = &self.request.subjects;
        others
            .flat_map(|other| Unreached::between(&self.results[other], &subjects[other], passing))
            .collect()
    }
}
