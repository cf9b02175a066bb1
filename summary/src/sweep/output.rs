//! A summary with its cases: one for each finding, and one for a probe that was sought.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use shardstorm_scenarios::Case;

use super::Summary;
use crate::{CureCheck, SavedRun};

/// Everything from which an output folder is made.
#[derive(Clone, Debug, PartialEq)]
pub struct SweepOutput {
    pub summary: Summary,
    /// By their path in the folder.
    pub cases: BTreeMap<String, Case>,
}

impl SweepOutput {
    /// Concludes the summary, and brings the cases in line with it. `make` is asked for each case
    /// that is missing or out of date, with the index of its result.
    pub fn conclude(&mut self, make: impl Fn(usize, SavedRun<'_>) -> Option<Case>) {
        self.summary.conclude();
        for (index, result) in self.summary.results.iter().enumerate() {
            for saved in result.saved_cases() {
                if self.cases.get(saved.path).is_none_or(|case| !saved.is_in(case))
                    && let Some(case) = make(index, saved)
                {
                    self.cases.insert(saved.path.to_owned(), case);
                }
            }
        }
        let named = self.summary.case_paths().collect::<BTreeSet<_>>();
        self.cases.retain(|path, _| named.contains(path.as_str()));
    }
}

/// A replayed run that has no finding. The paths are relative to the output folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CleanRun {
    pub case: String,
    /// The case without the options of the replay, if that fails.
    pub original: Option<String>,
    /// `None` if there was no failure to cure, or if the runs could not be made.
    pub cure: Option<CureCheck>,
}
