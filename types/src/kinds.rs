//! The names of workloads, faults and engines.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::names::names;

names! {
    WorkloadKind {
        /// Growing segments fill and are flushed.
        Insert,
        /// Rows are written again; the old ones take memory until a compaction.
        Upsert,
        /// Sealed segments are added.
        Import,
        /// Segments are merged or rewritten.
        Compact,
        /// Scalar indexes are replaced.
        ReplaceIndex,
        /// A collection is loaded.
        Load,
        /// A collection is released.
        Release,
        /// A collection's number of replicas changes.
        SetReplicas,
        /// Nodes are added, or drained and removed.
        Scale,
        /// Each node is drained and replaced, in the way that `deployed_by` says.
        RollingRestart,
        /// Rows are deleted. They take memory until a compaction, and so do the deletes.
        Delete,
        /// DataCoord compacts by Milvus's own policy.
        AutoCompact,
        /// QueryNodes go to another resource group.
        TransferNodes,
    }
}

names! {
    FaultKind {
        /// A load gets ErrSegmentNotFound.
        SegmentNotFound,
        /// DropIndex fails partway.
        DropIndexError,
        /// A cached worker is replaced by one with a new id.
        StaleWorker,
        /// A node's capacity changes.
        MemoryLimit,
        /// Something else uses a node's memory.
        MemoryPressure,
        /// A process is killed.
        Crash,
        /// A process is stopped gracefully.
        Stop,
        /// A process is frozen.
        Pause,
        /// A host is cut off.
        Partition,
        /// A link is slow.
        Delay,
        /// A link loses packets.
        Loss,
        /// Connections are reset.
        Reset,
        /// Calls lose their request or their reply.
        RpcError,
        /// Loads take longer.
        SlowLoad,
        /// Reads take longer.
        SlowRead,
        /// Loads hang.
        HangLoad,
        /// Channel watches hang.
        HangWatch,
        /// A shard's write-ahead log has no owner.
        LogUnavailable,
    }
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepKind {
    #[strum(transparent)]
    Workload(WorkloadKind),
    #[strum(transparent)]
    Fault(FaultKind),
}

names! {
    /// What runs a cluster.
    EngineKind {
        /// The event-driven simulation, on turmoil-net's sockets.
        TurmoilNet,
        /// turmoil's own simulation, in steps of a millisecond. It is far slower.
        Turmoil,
        /// Child processes on loopback TCP, in real time. No run repeats.
        Processes,
        /// The same simulation, with each call handed straight to its server. It is for searching.
        Direct,
        /// Milvus's own processes, in real time. No run repeats.
        Milvus,
    }
}

impl EngineKind {
    pub const DEFAULT: Self = Self::TurmoilNet;

    pub fn is_deterministic(self) -> bool {
        !matches!(self, Self::Processes | Self::Milvus)
    }
}
