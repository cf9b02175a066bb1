//! The results of checking saved cases, for `regress` and for a night.

use serde::{Deserialize, Serialize};
use shardstorm_types::{EngineKind, Probe, Seed, Signature};
use strum::Display;

use crate::SweepVerdict;

/// All that `regress` found: the contents of its `summary.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Regression {
    pub version: String,
    pub verdict: SweepVerdict,
    /// Whether it was interrupted before every case had been checked.
    pub partial: bool,
    pub cases: Vec<CaseReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaseReport {
    /// Its built-in name or its path.
    pub case: String,
    pub built_in: bool,
    pub finding: Option<Signature>,
    pub probe: Option<Probe>,
    pub seed: Seed,
    /// Absent for the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<EngineKind>,
    pub result: CaseResult,
    pub detail: String,
    /// The steps that had no effect in a run that had to pass, and passed.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CaseResult {
    Ok,
    /// It was stale, and was rewritten with a seed on which it holds.
    Refreshed,
    /// An open case does not show what it was saved for, and so guards nothing.
    Stale,
    /// A run that must be clean is not.
    Regressed,
    /// The rig panicked on it, so there is no verdict.
    Broken,
}

impl CaseResult {
    pub fn is_sound(self) -> bool {
        matches!(self, Self::Ok | Self::Refreshed)
    }
}

impl Regression {
    pub fn of(cases: Vec<CaseReport>, partial: bool) -> Self {
        let passed = cases.iter().all(|case| case.result.is_sound());
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            verdict: if passed { SweepVerdict::Pass } else { SweepVerdict::Fail },
            partial,
            cases,
        }
    }
}
