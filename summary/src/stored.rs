//! A result of any kind.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use shardstorm_scenarios::Case;
use strum::EnumDiscriminants;

use crate::diagnosis::{Diagnosis, DiagnosisOutput};
use crate::plan::{PlanOutput, PlanSummary};
use crate::trend::TrendSummary;
use crate::{FORMAT, Regression, Summary, SweepOutput};

/// What a `summary.json` holds.
#[derive(Clone, Debug, PartialEq, EnumDiscriminants, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[strum_discriminants(name(StoredKind), derive(Deserialize), serde(rename_all = "lowercase"))]
pub enum Stored<S = Summary, P = PlanSummary, D = Diagnosis> {
    Sweep(S),
    Regression(Regression),
    Trend(TrendSummary),
    Plan(P),
    Diagnosis(D),
}

/// A result with the cases that it names.
pub type StoredOutput = Stored<SweepOutput, PlanOutput, DiagnosisOutput>;

/// A result as it is written and printed: its `format`, its `kind`, and then its own fields.
#[derive(Serialize)]
pub struct Tagged {
    format: u32,
    #[serde(flatten)]
    stored: Stored,
}

impl Stored {
    pub fn tagged(self) -> Tagged {
        Tagged { format: FORMAT, stored: self }
    }

    pub fn is_partial(&self) -> bool {
        match self {
            Self::Sweep(summary) => summary.partial,
            Self::Regression(regression) => regression.partial,
            Self::Plan(plan) => plan.partial,
            Self::Trend(_) | Self::Diagnosis(_) => false,
        }
    }

    pub fn case_paths(&self) -> BTreeSet<&str> {
        match self {
            Self::Sweep(summary) => summary.case_paths().collect(),
            Self::Plan(plan) => plan.case_paths().collect(),
            Self::Diagnosis(diagnosis) => diagnosis.case_path().into_iter().collect(),
            Self::Regression(_) | Self::Trend(_) => BTreeSet::new(),
        }
    }

    /// `cases` has one for each of [`Self::case_paths`].
    pub fn with_cases(self, cases: BTreeMap<String, Case>) -> StoredOutput {
        match self {
            Self::Sweep(summary) => Stored::Sweep(SweepOutput { summary, cases }),
            Self::Plan(summary) => Stored::Plan(PlanOutput { summary, cases }),
            Self::Diagnosis(summary) => Stored::Diagnosis(DiagnosisOutput { summary, cases }),
            Self::Regression(regression) => Stored::Regression(regression),
            Self::Trend(trend) => Stored::Trend(trend),
        }
    }
}

impl StoredOutput {
    pub fn cases(&self) -> Option<&BTreeMap<String, Case>> {
        match self {
            Self::Sweep(output) => Some(&output.cases),
            Self::Plan(output) => Some(&output.cases),
            Self::Diagnosis(output) => Some(&output.cases),
            Self::Regression(_) | Self::Trend(_) => None,
        }
    }
}

impl Summary {
    pub fn tagged(&self) -> Tagged {
        Stored::Sweep(self.clone()).tagged()
    }
}

impl Regression {
    pub fn tagged(&self) -> Tagged {
        Stored::Regression(self.clone()).tagged()
    }
}

impl TrendSummary {
    pub fn tagged(&self) -> Tagged {
        Stored::Trend(self.clone()).tagged()
    }
}

impl PlanSummary {
    pub fn tagged(&self) -> Tagged {
        Stored::Plan(self.clone()).tagged()
    }
}

impl Diagnosis {
    pub fn tagged(&self) -> Tagged {
        Stored::Diagnosis(self.clone()).tagged()
    }
}
