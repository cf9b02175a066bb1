//! What `diagnose` made of an incident's logs: the contents of its `summary.json`.

mod cause;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardstorm_scenarios::Case;
use shardstorm_types::{Seed, Signature};

pub use self::cause::*;
use crate::is_case_path;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub version: String,
    /// As a banner, a pod's image, a file or an option states it.
    pub milvus_version: Option<String>,
    /// What the wording of the messages allows, as in `2.6 or later`.
    pub milvus_range: Option<String>,
    pub logs: Logs,
    /// The first failure of the latest incident comes first, and symptoms come last.
    pub causes: Vec<Found>,
    /// Failures that were soon over. They are no alarm.
    pub passed: Vec<Passed>,
    /// `None` unless a scenario was asked for.
    pub reproduced: Option<bool>,
    pub scenario: Option<Reproduction>,
    pub advice: Vec<Advice>,
    pub timeline: Vec<Stretch>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DiagnosisOutput {
    pub summary: Diagnosis,
    pub cases: BTreeMap<String, Case>,
}

/// What was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Logs {
    /// Those with a line of Milvus's, and those lines.
    pub files: u64,
    pub lines: u64,
    /// Of those, the ones at ERROR or worse, with failed loads and clients' errors.
    pub errors: u64,
    /// The time of the earliest line, as in `2026-03-04T10:00:00.795Z`.
    pub from: Option<String>,
    pub span_ms: u64,
    pub nodes_involved: Vec<u64>,
    /// The last load that was under way, and how far it had come.
    pub collection: Option<LongId>,
    pub load_percent: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Found {
    #[serde(flatten)]
    pub cause: Incident,
    pub evidence: Certainty,
    /// Since the earliest line. `None` if no line of it has a time.
    pub from_ms: Option<u64>,
    pub lasted_ms: u64,
    pub known_issue: Option<KnownIssue>,
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Certainty {
    Stated,
    Inferred,
    Symptom,
}

/// One of Milvus's public issues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KnownIssue {
    pub number: u32,
    /// `None` if the release is unknown.
    pub is_in_release: Option<bool>,
}

/// Points to a line, and has only its known words and its ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub line: u64,
    /// What wrote it, as in `QueryNode`.
    pub role: Option<String>,
    pub time: Option<String>,
    pub message: String,
    pub fields: BTreeMap<String, LongId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Passed {
    pub cause: IncidentKind,
    pub times: u64,
    pub longest_ms: u64,
}

/// The scenario that was written, and what its runs showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reproduction {
    pub file: String,
    pub profile: String,
    pub assumed: Vec<String>,
    pub runs: u64,
    /// Those with a finding that matches the cause.
    pub matching_runs: u64,
    /// Of any of the runs.
    pub findings: Vec<Signature>,
    /// The first run that matches.
    pub saved: Option<SavedSeed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedSeed {
    pub seed: Seed,
    pub finding: Signature,
    pub case: String,
}

/// A change with which no run of the scenario has a finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    pub text: String,
    /// As `--set` takes them.
    pub set: Vec<String>,
}

/// Lines of one kind that are close in time. Times count from the earliest line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub activity: Activity,
    pub from_ms: u64,
    pub to_ms: u64,
    pub lines: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activity {
    Promotions,
    TargetLag,
    Compactions,
    Loads,
    Moves,
    Drains,
    NodesDown,
    FailedLoads,
    FailedReads,
    DeniedWrites,
}

impl Diagnosis {
    pub fn case_path(&self) -> Option<&str> {
        Some(&self.scenario.as_ref()?.saved.as_ref()?.case)
    }

    pub(crate) fn inconsistency(&self) -> Option<&'static str> {
        let is_elsewhere = self.case_path().is_some_and(|path| !is_case_path(path));
        is_elsewhere.then_some("it names a case outside its folder")
    }
}
