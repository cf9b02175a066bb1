//! What a command was asked to do. A summary holds this, so that it can be judged, joined to
//! others and resumed with no other file at hand.

use serde::{Deserialize, Serialize};
use shardstorm_scenarios::{Date, Known};
use shardstorm_types::Probe;
use strum::{Display, EnumString};

use crate::{Part, ResultSpec, Seeds};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub kind: Kind,
    /// The seeds of all the parts together.
    pub seeds: Seeds,
    pub parts: Parts,
    /// The share of seeds that run twice to prove determinism.
    pub recheck: f64,
    /// Ends the sweep with the lowest seed that reaches this.
    pub until: Option<Probe>,
    /// One for each result.
    pub subjects: Vec<ResultSpec>,
    /// The changes of `compare --fix`. With any, each scenario has a result before and one after.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fix: Vec<String>,
    /// Only a night has them.
    pub rules: Option<NightRules>,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Run,
    Compare,
    Nightly,
    Replay,
}

/// Into how many parts the seeds were split, and which of those a summary holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parts {
    pub of: u32,
    pub held: Vec<u32>,
}

impl Parts {
    pub fn missing(&self) -> Vec<u32> {
        (1..=self.of).filter(|number| !self.held.contains(number)).collect()
    }
}

impl From<Part> for Parts {
    fn from(part: Part) -> Self {
        Self { of: part.of, held: vec![part.number] }
    }
}

/// What a night is judged by, beyond its scenarios' expectations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NightRules {
    /// With none, it ends when its seeds do.
    pub budget_s: Option<f64>,
    /// The day against which `known` expires.
    pub date: Date,
    pub known: Vec<Known>,
    pub fail_on: Vec<FailOn>,
    /// The folder of an earlier night, as it was given.
    pub baseline: Option<String>,
}

/// What fails a night only on request.
#[derive(
    Clone, Copy, Debug, EnumString, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FailOn {
    Sizing,
    Drift,
}
