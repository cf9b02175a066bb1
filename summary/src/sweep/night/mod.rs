//! The part of a summary that only a night has: its alarms and its groups of findings.

mod baseline;
mod groups;
mod judgement;
mod known;
mod states;

use serde::{Deserialize, Serialize};
use strum::Display;

pub use super::request::{FailOn, NightRules};
use crate::CaseReport;
pub use baseline::{Baseline, Change, ComparedFigure, Drift, Rise};
pub(crate) use baseline::{ResultName, counterpart};
pub(super) use groups::take_shrunk_cases;
pub use groups::{Group, Shrunk};
pub(super) use judgement::conclude;
pub use judgement::rejudge;
pub use states::{Earlier, FindingState, LastSeen, State};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Night {
    /// Each fails the night.
    pub alarms: Vec<Notice>,
    pub warnings: Vec<Notice>,
    /// The new ones first.
    pub groups: Vec<Group>,
    /// The saved cases. Of several parts, the first checks them.
    pub cases: Vec<CaseReport>,
    pub baseline: Option<Baseline>,
    /// These two follow from the rest of the summary, and are written for scripts.
    pub states: Vec<FindingState>,
    pub too_short: bool,
}

impl Night {
    pub(crate) fn result_indexes(&self) -> impl Iterator<Item = usize> {
        let notices = self.alarms.iter().chain(&self.warnings).filter_map(|notice| notice.result);
        let groups = self.groups.iter().flat_map(|group| group.results.iter().chain([&group.from]));
        notices
            .chain(groups.copied())
            .chain(self.baseline.iter().flat_map(Baseline::result_indexes))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub topic: AlarmKind,
    /// The index of the result that it is about.
    pub result: Option<usize>,
    pub text: String,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AlarmKind {
    NewFinding,
    SavedCase,
    /// What a scenario expects did not happen.
    Expectation,
    Drift,
    Sizing,
    /// A broken rule, in a scenario whose goals say that only harm fails it.
    Rule,
    Known,
    /// A table never took effect, or the baseline has nothing to compare with.
    Coverage,
}
