//! The causes that logs can show, each with its figures. A figure that no line gives is `None`.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumDiscriminants};

/// Milvus's ids are past 2^53, so JSON has them as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct LongId(pub u64);

#[derive(Clone, Debug, PartialEq, EnumDiscriminants, Serialize, Deserialize)]
#[serde(tag = "cause", content = "figures", rename_all = "kebab-case")]
#[strum_discriminants(
    name(IncidentKind),
    derive(Display, PartialOrd, Ord, Serialize, Deserialize),
    serde(rename_all = "kebab-case"),
    strum(serialize_all = "kebab-case")
)]
pub enum Incident {
    MemoryRefusal(Refusal),
    DiskRefusal(Refusal),
    NodeKilled(LostNode),
    NodeUnreachable(LostNode),
    ProcessPanicked(LostNode),
    TooFewNodes {
        collection: Option<LongId>,
        replicas: Option<u32>,
        nodes: Option<u32>,
    },
    ObjectMissing {
        collection: Option<LongId>,
        segment: Option<LongId>,
        object: Option<String>,
        http_status: Option<u16>,
    },
    IndexMissing {
        collection: Option<LongId>,
        collection_name: Option<String>,
        segment: Option<LongId>,
        node: Option<u64>,
    },
    EarlyRelease(EarlyRelease),
    IndexStarvation {
        collection: Option<LongId>,
        segment: Option<LongId>,
        node: Option<u64>,
        field: Option<u64>,
        failed_loads: u64,
        drops: u64,
        period_seconds: Option<f64>,
    },
    TargetStuck(StuckTarget),
    DrainStuck(Drain),
    BalanceChurn(Circle),
    WriteDenied(Denial),
    /// With an error that is none of the above.
    LoadFailing {
        collection: Option<LongId>,
        segment: Option<LongId>,
        node: Option<u64>,
        failed_loads: u64,
    },
    LoadTimeout(Timeout),
    SegmentLacks(Unreadable),
    NoShardLeader(Unreadable),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub node: Option<u64>,
    pub delegator_node: Option<u64>,
    pub collection: Option<LongId>,
    pub segment: Option<LongId>,
    pub needed_mib: Option<f64>,
    pub used_mib: Option<f64>,
    pub predicted_mib: Option<f64>,
    pub total_mib: Option<f64>,
    pub threshold: Option<f64>,
    pub available_mib: Option<f64>,
    pub segments_refused: Option<u64>,
    pub during: Option<LoadReason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LoadReason {
    FirstLoad,
    /// The segment replaces others, which stay until it is loaded.
    Compaction,
    /// The collection was being served.
    Growth,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LostNode {
    pub node: Option<u64>,
    pub pod: Option<String>,
    pub reason: Option<LossReason>,
    pub exit_code: Option<u32>,
    pub restarts: Option<u32>,
    pub total_mib: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LossReason {
    #[serde(rename = "OOMKilled")]
    OomKilled,
    LeaseLost,
    ConnectionsRefused,
    NoAnswer,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EarlyRelease {
    pub collection: Option<LongId>,
    pub channel: Option<String>,
    pub lagging_channel: Option<String>,
    pub node: Option<u64>,
    pub delegator_node: Option<u64>,
    pub segment_released: Option<LongId>,
    pub segment_lacking: Option<LongId>,
    pub current_version: Option<LongId>,
    pub view_version: Option<LongId>,
    pub next_version: Option<LongId>,
    pub loaded_ratio: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StuckTarget {
    pub collection: Option<LongId>,
    pub channel: Option<String>,
    pub delegator_node: Option<u64>,
    pub current_version: Option<LongId>,
    pub next_versions: Vec<LongId>,
    /// How often next is seen to be replaced before it had loaded.
    pub replacements: u64,
    pub timer_refreshes: u64,
    pub forced_refreshes: u64,
    pub segment_not_found: Option<LongId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Denial {
    pub reason: Option<DenialReason>,
    pub node: Option<u64>,
    pub collection: Option<LongId>,
    pub channel: Option<String>,
    pub delay_seconds: Option<f64>,
    pub limit_seconds: Option<f64>,
    pub used_mib: Option<f64>,
    pub total_mib: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DenialReason {
    Memory,
    Disk,
    TimeTickDelay,
    Forced,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unreadable {
    pub collection: Option<LongId>,
    pub channel: Option<String>,
    pub node: Option<u64>,
    pub segment: Option<LongId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Circle {
    pub collection: Option<LongId>,
    pub segment: Option<LongId>,
    pub channel: Option<String>,
    pub nodes_involved: Vec<u64>,
    pub moves: u64,
    pub period_seconds: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeout {
    pub collections: Vec<LongId>,
    /// For each of the collections.
    pub load_seconds: Vec<Option<f64>>,
    /// Loads of segments that were sent, and neither ended nor failed.
    pub unfinished_loads: Option<u64>,
    pub slowest_load_seconds: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    pub node: Option<u64>,
    pub segments_left: u64,
    pub channels_left: Option<u64>,
    pub drain_seconds: Option<f64>,
    pub timed_out: bool,
}

impl Incident {
    pub fn kind(&self) -> IncidentKind {
        self.into()
    }
}

impl fmt::Display for LongId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<LongId> for String {
    fn from(id: LongId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for LongId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}
