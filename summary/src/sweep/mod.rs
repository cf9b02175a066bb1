//! The result of `run`, `compare`, `nightly` or `replay`.

mod comparison;
mod judgement;
mod merge;
pub mod night;
mod output;
mod request;
mod unreached;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardstorm_types::Signature;

use self::night::Night;
use crate::{CaseResult, Elapsed, Origin, Paired, Part, SweepResult, SweepVerdict, is_case_path};
pub use comparison::{EachFix, FixEffect};
pub use judgement::{Cost, Judgement};
pub use merge::{MergeError, Merged, Mismatch, merge};
pub use output::{CleanRun, SweepOutput};
pub use request::{Kind, Parts, Request};
pub use unreached::Unreached;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The version of the build that made the runs.
    pub version: String,
    pub verdict: SweepVerdict,
    /// Whether work that was asked for is still to do.
    pub partial: bool,
    #[serde(flatten)]
    pub origin: Origin,
    /// The built-in name or the path of each scenario. It stays out of `results`, which are
    /// equal wherever the file lies.
    pub sources: BTreeMap<String, String>,
    pub request: Request,
    /// One for each profile, or in a night for each expectation.
    pub results: Vec<SweepResult>,
    /// Only `compare` has any.
    pub differences: Vec<Paired>,
    /// The findings that a pass says nothing about. Only `compare` and `replay` have the list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreached: Option<Vec<Unreached>>,
    /// Only `compare --each-fix` has any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixes: Vec<EachFix>,
    /// Only `compare --fix` has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judgement: Option<Judgement>,
    /// Only a replay with no finding has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clean_run: Option<CleanRun>,
    pub night: Option<Night>,
    pub timing: Elapsed,
}

impl Summary {
    /// A summary with no runs in it yet.
    pub fn new(
        origin: Origin,
        sources: BTreeMap<String, String>,
        request: Request,
        results: Vec<SweepResult>,
    ) -> Self {
        let others = if request.kind == Kind::Compare { 1..results.len() } else { 0..0 };
        let pairs = others.filter_map(|other| match request.fix.is_empty() {
            true => Some((0, other)),
            false => (other % 2 == 1).then_some((other - 1, other)),
        });
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            verdict: SweepVerdict::Pass,
            partial: true,
            origin,
            sources,
            differences: Paired::all(pairs),
            judgement: None,
            unreached: None,
            fixes: Vec::new(),
            clean_run: None,
            night: request.rules.is_some().then(Night::default),
            request,
            results,
            timing: Elapsed::default(),
        }
    }

    /// Computes the derived fields: statuses, warnings, the names of cases and the verdict.
    pub fn conclude(&mut self) {
        for (result, subject) in self.results.iter_mut().zip(&self.request.subjects) {
            result.finish(subject);
        }
        self.differences.iter_mut().for_each(Paired::finish);
        if !self.request.fix.is_empty() {
            self.unreached = Some(self.avoided_by(1));
            self.judgement = Some(Judgement::of(self));
        } else if self.request.kind == Kind::Compare {
            self.unreached = Some(self.unreached_by(self.results.len() - 1));
        }
        night::conclude(self);
        let has_failed = match (&self.night, &self.judgement) {
            (Some(night), _) => !night.alarms.is_empty(),
            (_, Some(judgement)) => judgement.cures.is_empty() || !judgement.breaks.is_empty(),
            _ => {
                self.results.last().is_some_and(|last| last.failed_runs > 0)
                    || !self.unknown_sizes().is_empty()
            }
        };
        let has_failed = has_failed || self.has_rig_failed();
        self.verdict = if has_failed { SweepVerdict::Fail } else { SweepVerdict::Pass };
    }

    pub fn unknown_sizes(&self) -> &[String] {
        self.request.subjects.last().map_or(&[], |last| &last.unknown_sizes)
    }

    pub fn has_rig_failed(&self) -> bool {
        let mut cases = self.night.iter().flat_map(|night| &night.cases);
        self.results.iter().any(|result| result.finding(Signature::RIG_PANIC).is_some())
            || cases.any(|case| case.result == CaseResult::Broken)
    }

    /// Every case that it names, relative to its folder. Some come more than once.
    pub fn case_paths(&self) -> impl Iterator<Item = &str> {
        let groups = self.night.iter().flat_map(|night| &night.groups);
        let saved = self.results.iter().flat_map(SweepResult::saved_cases);
        let clean = self.clean_run.iter().flat_map(|run| run.original.iter().chain([&run.case]));
        let others = groups.map(|group| &group.case).chain(clean);
        saved.map(|saved| saved.path).chain(others.map(String::as_str))
    }

    /// Checks a summary that was read from a file, and describes the first thing wrong with it.
    pub fn inconsistency(&self) -> Option<&'static str> {
        let (request, count) = (&self.request, self.results.len());
        let mut indexes = (self.differences.iter().flat_map(|own| [own.first, own.result]))
            .chain(self.fixes.iter().flat_map(|fix| [fix.alone, fix.without]))
            .chain(self.night.iter().flat_map(Night::result_indexes));
        let is_part = |number: &u32| (1..=request.parts.of).contains(number);
        if count == 0 || count != request.subjects.len() {
            Some("its results are not those of its request")
        } else if request.rules.is_some() != self.night.is_some() {
            Some("it has only one of `night` and `request.rules`")
        } else if request.fix.is_empty() == self.judgement.is_some()
            || (self.judgement.is_some() && count % 2 == 1)
        {
            Some("its `judgement` does not go with its request and its results")
        } else if request.parts.of > Part::MOST || !request.parts.held.iter().all(is_part) {
            Some("it names a part that cannot exist")
        } else if indexes.any(|index| index >= count) {
            Some("it names a result that it does not have")
        } else if !self.is_named(0) || !self.is_named(count - 1) {
            Some("its first and last results are not profiles")
        } else if !self.case_paths().all(is_case_path) {
            Some("it names a case outside `cases/`")
        } else if !self.results.iter().all(SweepResult::adds_up) {
            Some("its counts of runs do not add up")
        } else {
            None
        }
    }
}
