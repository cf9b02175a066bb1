//! The parts of a plan that come from runs.

use serde::{Deserialize, Serialize};
use shardstorm_types::{Bytes, Check, Class, Mechanism, Seed, Signature};

use super::Event;
use crate::ConfirmedOn;

/// The size of all QueryNodes, or of one pool. If nodes differ, the memory is that of the smallest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Size {
    pub nodes: u32,
    #[serde(rename = "memory_bytes")]
    pub memory: Bytes,
}

impl Size {
    pub fn total(self) -> Bytes {
        Bytes(self.memory.0.saturating_mul(self.nodes.into()))
    }
}

/// Today's size, for one profile and one event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventCheck {
    pub profile: String,
    pub event: Event,
    /// Whether every run did, and harmed nobody.
    pub passes: bool,
    /// Whether it is only told, and fails no plan.
    #[serde(default)]
    pub is_note: bool,
    pub today: Sample,
    /// Only for the events that the page draws.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub course: Option<Course>,
}

/// For one profile and one event. A frontier has one for each number of nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub profile: String,
    pub event: Event,
    /// What was varied is `None` if no size passes.
    pub nodes: Option<u32>,
    pub memory_bytes: Option<Bytes>,
    /// The nodes of each size, if they differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<Size>,
    /// How much more data passes, where 0.3 is 30%.
    pub growth: Option<f64>,
    pub shape: Option<String>,
    /// Of all the nodes.
    pub price: Option<f64>,
    /// How much more data this size has room for, by arithmetic.
    pub headroom: Option<f64>,
    /// The number of fresh seeds on which it passed. The search had used none of them.
    pub runs: u64,
    /// The other fresh seeds, whose runs a defect ended early.
    pub inconclusive: u64,
    /// How many sizes were tried on fresh seeds, with this one.
    pub attempts: u32,
    /// The defect that ended every run early, if that is why there is no size.
    pub ended_by: Option<Signature>,
    /// The 95% upper bound on the share of runs that miss the goal.
    pub failure_bound: Option<f64>,
    /// A case that misses the goal on a cluster just smaller, or on the largest if no size passes.
    pub witness: Option<String>,
    /// Whether the witness is a run on `turmoil-net`.
    #[serde(default, skip_serializing_if = "ConfirmedOn::is_not_recorded")]
    pub confirmed_on: ConfirmedOn,
    /// The seed whose trial the witness comes from. A retimed witness has another.
    #[serde(skip)]
    pub hardest_seed: Option<Seed>,
    /// The witness's size and finding.
    pub limit: Option<(Size, Signature)>,
    pub limit_growth: Option<f64>,
    /// Findings in the confirming runs that more capacity does not cure. They leave the size as it
    /// is, and those that are harm fail the plan.
    pub other_findings: Vec<Signature>,
    pub today: Sample,
    pub fullest_node: Option<Breakdown>,
}

impl Answer {
    pub fn size(&self) -> Option<Size> {
        Some(Size { nodes: self.nodes?, memory: self.memory_bytes? })
    }
}

/// How a few runs fared at one size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    #[serde(flatten)]
    pub size: Size,
    pub runs: u64,
    pub passed: u64,
    /// The runs that a defect ended early. They neither pass nor miss.
    pub inconclusive: u64,
    /// `None` if there was no change, or if it falls among those that did not converge.
    pub p99_convergence_ms: Option<u64>,
    /// The same for the slowest change.
    pub slowest_ms: Option<u64>,
    /// The most in one run. A run that misses the goal is cut off, and so is its outage.
    pub outage_s: u64,
    /// Of any one collection. `None` if reads were still failing at the end of some run.
    pub longest_outage_ms: Option<u64>,
    /// The finding of the first run that missed, or else of the first that was inconclusive.
    pub finding: Option<Signature>,
    /// Every finding of every run.
    #[serde(default)]
    pub findings: Vec<Signature>,
    /// The longest that a first load took. `None` if one never ended, or if it is not known.
    pub first_load_ms: Option<u64>,
    /// The most time that a drain was given, of those that were cut short.
    pub cut_drain_ms: Option<u64>,
    /// The most that any node used.
    #[serde(default)]
    pub peak_resident_bytes: Bytes,
}

impl Sample {
    /// The first finding that a client or a node suffered.
    pub fn harm(&self) -> Option<Signature> {
        self.finding.or(self.findings.iter().copied().find(|found| found.class() == Class::Harm))
    }

    pub fn has_never_served(&self) -> bool {
        self.findings.contains(&Signature::by(Check::MissedGoal, Mechanism::NeverServed))
    }
}

/// Where the memory goes on the fullest node. The parts add up to the node's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Breakdown {
    pub data: Bytes,
    pub base: Bytes,
    pub retained: Bytes,
    pub reserved: Bytes,
    /// Unused, and below the level at which loads are refused.
    pub free: Bytes,
    /// Above that level.
    pub admission_margin: Bytes,
}

/// What one shape comes to, for the first profile and all the events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fleet {
    pub name: String,
    pub cpus: u32,
    pub memory_bytes: Bytes,
    pub price_each: f64,
    /// `None` if no number of them is enough.
    pub nodes: Option<u32>,
    /// If not, `nodes` is an estimate, and this shape is not the cheapest.
    pub was_searched: bool,
}

impl Fleet {
    pub fn price(&self) -> Option<f64> {
        self.nodes.map(|nodes| f64::from(nodes) * self.price_each)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sensitivity {
    /// Along the dimension that was varied, on the search's first seeds.
    pub curve: Vec<Sample>,
    /// Nodes by memory, for `seed` alone, the hardest one known.
    pub map: Vec<Sample>,
    /// The size needed if one input changes, for that seed and the search's first ones.
    #[serde(rename = "sensitivity")]
    pub input_changes: Vec<InputChange>,
    pub seed: Seed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputChange {
    pub change: String,
    /// `None` if no size passes.
    pub size: Option<Size>,
}

/// One run over time, in equal steps from scenario time 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Course {
    pub step_ms: u64,
    /// Of the reads that began in each step. `None` if none did.
    pub answered_percent: Vec<Option<u8>>,
    /// The most of its memory that any QueryNode used.
    pub fullest_percent: Vec<u8>,
    /// The level from which loads are refused.
    pub limit_percent: u8,
}
