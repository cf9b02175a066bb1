//! The changes of Milvus settings that `plan --tune` found to help.

use serde::{Deserialize, Serialize};
use shardstorm_types::Bytes;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    /// The keys that were tried.
    pub tried: Vec<String>,
    /// Each was tried on top of those before it.
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub key: String,
    pub from: String,
    pub to: String,
    pub before: Figures,
    pub after: Figures,
}

/// Medians over the paired seeds, each of which has a run for every event.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub runs: u64,
    pub passed: u64,
    /// Of each run's slowest change, added up. A run that misses counts as the whole goal.
    pub convergence_ms: u64,
    pub peak_resident_bytes: Bytes,
    pub outage_s: u64,
}
