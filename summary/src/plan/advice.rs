//! What to change, what that costs, and how far the answer rests on assumptions.

use std::fmt;

use serde::{Deserialize, Serialize};
use shardstorm_scenarios::PriceUnit;
use shardstorm_types::Bytes;

use super::{Event, EventCheck, Size};

/// Changes that runs have passed with, all together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    pub text: String,
    /// The overrides that those runs had, as `--set` takes them.
    pub set: Vec<String>,
    pub remedies: Vec<Remedy>,
    /// The QueryNodes afterwards.
    pub size: Size,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<Size>,
    /// Each event afterwards, but for the notes. One that nothing cures is here too, and does not pass.
    pub checks: Vec<EventCheck>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Remedy {
    Nodes {
        from: u32,
        to: u32,
    },
    Memory {
        to_bytes: Bytes,
    },
    Disk {
        to_bytes: Bytes,
    },
    SecondReplica,
    StreamingNodes {
        to: u32,
    },
    StreamingMemory {
        to_bytes: Bytes,
    },
    Grace {
        from_ms: u64,
        to_ms: u64,
    },
    OnePodAtATime,
    CoordinatorStandby,
    Setting {
        key: String,
        to: String,
    },
    /// A standalone cannot restart without an outage, so the goals must allow one.
    Window {
        ms: u64,
    },
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |&ms: &u64| match ms / 1000 {
            seconds @ 60.. if seconds % 60 == 0 => format!("{} min", seconds / 60),
            seconds => format!("{seconds} s"),
        };
        let size = |bytes: &Bytes| bytes.to_string().replace(".0 ", " ");
        match self {
            Self::Nodes { from, to } if *to == from + 1 => {
                write!(f, "Add one QueryNode, for {to} in all.")
            }
            Self::Nodes { from, to } if to > from => {
                write!(f, "Add {} QueryNodes, for {to} in all.", to - from)
            }
            Self::Nodes { from, to } => write!(f, "Run {to} of the {from} QueryNodes."),
            Self::Memory { to_bytes } => write!(f, "Give each node {} of memory.", size(to_bytes)),
            Self::Disk { to_bytes } => write!(f, "Give each node {} of disk.", size(to_bytes)),
            Self::SecondReplica => f.write_str("Load a second replica."),
            Self::StreamingNodes { to } => write!(f, "Run {to} streaming nodes."),
            Self::StreamingMemory { to_bytes } => {
                write!(f, "Give each streaming node {} of memory.", size(to_bytes))
            }
            Self::Grace { from_ms, to_ms } => {
                write!(
                    f,
                    "Give the pods a grace period of {}, where they have {}.",
                    time(to_ms),
                    time(from_ms)
                )
            }
            Self::OnePodAtATime => {
                f.write_str("Replace one pod at a time, and start the new one first.")
            }
            Self::CoordinatorStandby => f.write_str("Run a standby coordinator."),
            Self::Setting { key, to } => write!(f, "Set {key} to {to}."),
            Self::Window { ms } => write!(
                f,
                "Allow {} without reads for each restart; only a cluster avoids that.",
                time(ms)
            ),
        }
    }
}

/// What the QueryNodes cost. Each is `None` if the price list has no machine that large.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    #[serde(flatten)]
    pub unit: PriceUnit,
    pub today: Option<f64>,
    /// With the advice, if there is any.
    pub after: Option<f64>,
}

/// What happens to a cluster that passes, if one assumption is wrong. It is from one seed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Weight {
    pub input: String,
    /// As in `a node loads half as fast`.
    pub change: String,
    pub fails: Vec<Event>,
    /// By how much the slowest change and the peak of memory grow, where 0.3 is 30%.
    pub slower: f64,
    pub fuller: f64,
}
