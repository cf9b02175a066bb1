//! What one line says, in the terms that the causes are found by.

use std::rc::Rc;
use std::time::Duration;

use shardstorm_logs::{Container, LogTime, Role};
use shardstorm_summary::diagnosis::DenialReason;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    // Loads that fail.
    MemoryRefused,
    DiskRefused,
    ObjectMissing,
    IndexMissing,
    IndexExists,
    TooFewNodes,
    SegmentNotFound,
    LoadTimedOut,
    // What clients suffer.
    SegmentLacks,
    NoLeader,
    WritesDenied,
    // Nodes.
    NodeUp,
    NodeStopping,
    NodeDown,
    PullFailed,
    DialFailed,
    LeaseLost,
    Killed,
    Panicked,
    Draining,
    DrainTimedOut,
    // Loads.
    LoadRequested,
    LoadTargets,
    LoadProgress,
    LoadSent,
    LoadDone,
    LoadFailed,
    Admission,
    Released,
    // Targets.
    Promoted,
    NextRefreshed,
    RefreshForced,
    /// A delegator is not ready for the next target. That is normal while it loads.
    Lagging,
    /// A load was given up, since the target that wanted it has been replaced.
    LoadOutdated,
    ViewUpdated,
    /// A release has left a delegator's view incomplete.
    ViewBroken,
    /// A release was decided for a segment that is in no target.
    Retired,
    Compacted,
    Moved,
    IndexDropped,
}

#[derive(Clone, Debug)]
pub(crate) struct Sign {
    pub(crate) kind: Kind,
    /// One with no time of its own is put at the end of the logs.
    pub(crate) at: LogTime,
    pub(crate) is_timed: bool,
    pub(crate) file: usize,
    pub(crate) line: u64,
    pub(crate) process: Rc<Process>,
    pub(crate) words: &'static str,
    pub(crate) ids: Ids,
    pub(crate) channel: Option<Box<str>>,
    pub(crate) detail: Detail,
    /// The lines that it stands for, which is one until the evidence is thinned.
    pub(crate) count: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Process {
    pub(crate) pod: Option<String>,
    pub(crate) role: Option<Role>,
}

/// As Milvus has them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Ids {
    pub(crate) collection: Option<u64>,
    pub(crate) segment: Option<u64>,
    pub(crate) node: Option<u64>,
    pub(crate) leader: Option<u64>,
    pub(crate) task: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Detail {
    None,
    Usage(Box<Usage>),
    /// An object's path, or a collection's name.
    Name(Box<str>),
    Object {
        path: Option<Box<str>>,
        http_status: Option<u16>,
    },
    Replicas {
        replicas: Option<u32>,
        nodes: Option<u32>,
    },
    Targets {
        segments: Option<u32>,
        shards: Option<u32>,
        replicas: Option<u32>,
    },
    Percent(u32),
    Elapsed(Duration),
    Field(u64),
    Versions {
        view: Option<u64>,
        next: Option<u64>,
    },
    LoadedRatio(f64),
    Move {
        from: u64,
        to: u64,
    },
    Left {
        segments: u64,
        channels: Option<u64>,
    },
    ConnectionRefused,
    Container(Box<Container>),
    Denial(DenialReason),
    Delay {
        delay: Option<Duration>,
        limit: Option<Duration>,
    },
}

/// A node's memory or disk as it judges a load, in MiB.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    pub(crate) used: Option<f64>,
    pub(crate) predicted: Option<f64>,
    pub(crate) total: Option<f64>,
    pub(crate) threshold: Option<f64>,
}

impl Sign {
    /// Negative if `self` is the earlier.
    pub(crate) fn seconds_after(&self, other: &Self) -> f64 {
        (self.at.0 - other.at.0) as f64 / 1000.0
    }

    pub(crate) fn usage(&self) -> Option<Usage> {
        match &self.detail {
            Detail::Usage(usage) => Some(**usage),
            _ => None,
        }
    }

    /// Whether nothing tells the two apart, as to their collection and their segment.
    pub(crate) fn may_match(&self, other: Ids) -> bool {
        agree(self.ids.collection, other.collection) && agree(self.ids.segment, other.segment)
    }
}

pub(crate) fn agree(one: Option<u64>, other: Option<u64>) -> bool {
    one.is_none() || other.is_none() || one == other
}

impl Usage {
    pub(crate) fn needed(self) -> Option<f64> {
        Some(self.predicted? - self.used?).filter(|&needed| needed >= 0.0)
    }
}
