//! What happens in a run. The oracle, the digest and every explanation see nothing but this.
//!
//! A variant's place in its enum is part of every saved digest, so new ones go last.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::{
    Bytes, ChannelId, CollectionId, ErrorCode, Host, IndexId, NodeId, Position, ReadId, ReplicaId,
    RowDigest, RpcMethod, SegmentId, ShardFilter, StepId, StepKind, TaskId, Timestamp, Version,
};

/// An event with its time and place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub at: Timestamp,
    pub host: Host,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    Rig(RigEvent),
    Meta(MetaEvent),
    Coord(CoordEvent),
    Node(NodeEvent),
}

macro_rules! into_event {
    ($($variant:ident($kind:ty)),+) => {$(
        impl From<$kind> for Event {
            fn from(event: $kind) -> Self {
                Self::$variant(event)
            }
        }
    )+};
}

into_event!(Rig(RigEvent), Meta(MetaEvent), Coord(CoordEvent), Node(NodeEvent));

/// From the driver, the engine and the read client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RigEvent {
    /// It lasts until the next one begins.
    PhaseBegan { phase: Phase },
    /// A fault with `forever` is never healed.
    StepBegan { step: StepId, kind: StepKind, forever: bool },
    /// The step changed something: a failpoint was hit, a packet held, a segment compacted.
    StepTookEffect { step: StepId },
    /// The workload is done, or the fault is over.
    StepEnded { step: StepId },
    /// The driver began to ask the coordinator for so many replicas. 0 stands for a release.
    LoadChangeAsked { collection: CollectionId, replicas: u32 },
    /// The coordinator answered success, and owes those replicas from here on.
    LoadChangeAccepted { collection: CollectionId },
    /// The record's host says which. It is not ready to serve yet.
    ProcessStarted {},
    /// All but what it wrote to its disk is gone.
    ProcessEnded { exit: Exit },
    /// Only a service's. A panic of the rig fails the run instead.
    Panicked { message: String },
    /// One read of all of a collection's shards, retries included.
    ReadEnded {
        collection: CollectionId,
        begun_at: Timestamp,
        shards: Vec<ShardRead>,
        /// The first attempt failed on some shard.
        was_retried: bool,
    },
    /// The process's tasks kept waking each other, so that the clock could not move.
    Spun {},
    /// The process was frozen, or thawed.
    ProcessPaused { paused: bool },
    /// What a fault acts on, until its step ends. Deaths and freezes have events of their own.
    FaultAimed { step: StepId, aim: Aim },
    /// The client now caches these leaders, for each shard in turn.
    LeadersCached { collection: CollectionId, leaders: Vec<Vec<NodeId>> },
    /// The run ended before the read did.
    ReadAbandoned { collection: CollectionId, begun_at: Timestamp },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Aim {
    /// What passes between the two groups of hosts.
    Link { near: Vec<Host>, far: Vec<Host>, harm: LinkHarm },
    /// The calls that these hosts serve: of one method, or of all.
    Calls { hosts: Vec<Host>, method: Option<RpcMethod> },
    /// Loads, watches, index drops or the pace of reads. It makes no read fail.
    Work { shards: ShardFilter },
    /// The write-ahead logs of these shards.
    Logs { shards: ShardFilter },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinkHarm {
    /// Each packet arrives, at most this much later.
    Delays(Duration),
    /// Nothing arrives until the fault ends.
    Cuts,
    Resets,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Phase {
    WarmUp,
    Duration,
    Settle,
    Quiet,
}

/// Why a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    /// It was asked to stop, and had handed everything over.
    Stopped,
    /// It was asked to stop, and gave up waiting for its data to move.
    DrainTimedOut,
    Killed,
    LeaseLost,
    OutOfMemory,
    Panicked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardRead {
    pub channel: ChannelId,
    pub result: Result<RowsRead, ErrorCode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowsRead {
    pub delegator: NodeId,
    pub rows: RowDigest,
    pub position: Position,
}

/// From the metadata service.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MetaEvent {
    /// Its first segments follow as an import.
    CollectionCreated { collection: CollectionId, shards: u32, indexes: Vec<IndexId> },
    /// Each of these is one revision of the catalogue.
    SegmentsChanged {
        collection: CollectionId,
        kind: DataChange,
        added: Vec<(ChannelId, SegmentId)>,
        dropped: Vec<SegmentId>,
        /// Whether each added segment replaces only the dropped one in the same place.
        is_pairwise: bool,
        /// Set if the added segments can enter a target only then, when they are indexed.
        ready_at: Option<Timestamp>,
    },
    /// Dropped segments were garbage collected, and can no longer be loaded.
    SegmentsErased { segments: Vec<SegmentId> },
    /// `replaced` has each old index with its successor, which is built by `ready_at`.
    IndexesReplaced {
        collection: CollectionId,
        replaced: Vec<(IndexId, IndexId)>,
        ready_at: Timestamp,
    },
    /// The registration is gone, even if the process still runs.
    LeaseExpired { node: NodeId },
    /// The shard's stream now holds this many rows.
    RowsInserted { channel: ChannelId, total: u64 },
    /// Memory protection, or a log that is not open, turned rows away. With `is_stopped`, it accepted none.
    WritesLimited { channel: ChannelId, denied: Bytes, is_stopped: bool },
    /// An L0 compaction has applied the shard's deletes up to this count.
    DeletesCompacted { channel: ChannelId, total: u64 },
    /// Only in a cluster with streaming nodes.
    LogChanged { channel: ChannelId, state: LogState },
}

/// A shard's write-ahead log. Unless it is open, the shard's stream stands still and takes no writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LogState {
    /// On this streaming node.
    Open(NodeId),
    /// Its owner gives no sign of life, and keeps it until its lease ends.
    Silent(NodeId),
    Unowned,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DataChange {
    Import,
    Flush,
    Compaction,
}

/// From the coordinator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CoordEvent {
    /// Start-up is over, and the checkers run.
    Ready {},
    /// The coordinator has seen the node's registration.
    NodeJoined { node: NodeId },
    /// The node's registration is gone, and its dist with it.
    NodeLost { node: NodeId },
    /// With no replicas, the collection is released.
    ReplicasChanged { collection: CollectionId, replicas: Vec<ReplicaFacts> },
    /// A pull of a new next target begins.
    RefreshBegan { collection: CollectionId, reason: RefreshReason },
    /// The pull brought no target, so next stays as it was.
    RefreshFailed { collection: CollectionId, stale_mark_kept: bool },
    /// It replaces any earlier next. `segments` is sorted.
    NextInstalled {
        collection: CollectionId,
        version: Version,
        reason: RefreshReason,
        segments: Vec<SegmentId>,
    },
    /// The observer looked at which delegators are ready for this version of next.
    ReadinessChecked { collection: CollectionId, version: Version },
    /// The whole of next became current.
    Promoted { collection: CollectionId, version: Version },
    /// What a restart found of the current target: version 0 if nothing.
    CurrentRestored { collection: CollectionId, version: Version },
    /// The scheduler removed a task that had failed with ErrSegmentNotFound.
    SegmentNotFoundSeen { collection: CollectionId, segment: SegmentId },
    /// Under `not_found=mark-stale`, this leaves the refresh to the observer.
    NextMarkedStale { collection: CollectionId, segment: SegmentId },
    /// The number of copies that the in-use test keeps for delegators ahead of current changed.
    ReleasesWithheld { collection: CollectionId, copies: u32 },
    /// With no report, dist stayed as it was.
    DistPulled { node: NodeId, begun_at: Timestamp, report: Option<Report> },
    /// It got an error, or passed distRequestTimeout.
    DistPullFailed { node: NodeId },
    /// The task is open until its `TaskEnded`, or until the coordinator ends.
    TaskAdmitted { id: TaskId, task: TaskFacts },
    /// A DropIndex task was not admitted, because `holder` has its conflict key.
    DropRejected { task: TaskFacts, holder: TaskId },
    /// An executor began the task's present action.
    ActionSent { id: TaskId, node: NodeId },
    /// The call of the task's present action returned.
    ActionAnswered { id: TaskId, error: Option<ErrorCode> },
    /// The scheduler has removed it.
    TaskEnded { id: TaskId, end: TaskEnd },
    /// These shards' parts of next became current, and the others' did not.
    ShardsPromoted { collection: CollectionId, version: Version, channels: Vec<ChannelId> },
    /// No more pulls are sent to the node until its answer can differ from the last one. The
    /// platform of the coordinator's process emits this and the next two.
    DistPullsParked { node: NodeId },
    /// The observer leaves out its passes, which would only give the same target new versions.
    ObserverParked { collection: CollectionId },
    /// `last_pass_at` is when the last pass that was left out would have been.
    ObserverResumed { collection: CollectionId, last_pass_at: Timestamp },
    /// The first load has made no progress for loadTimeoutSeconds. Its release follows.
    LoadGivenUp { collection: CollectionId },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaFacts {
    pub id: ReplicaId,
    /// The nodes that may take new sealed segments.
    pub workers: Vec<NodeId>,
    /// The nodes that may take new delegators.
    pub delegator_hosts: Vec<NodeId>,
    /// All its nodes, with the streaming nodes and those being drained.
    pub nodes: Vec<NodeId>,
}

impl ReplicaFacts {
    /// Whether it has nowhere to put its segments or its delegators.
    pub fn lacks_nodes(&self) -> bool {
        self.workers.is_empty() || self.delegator_hosts.is_empty()
    }
}

/// Who pulls a new next target, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RefreshReason {
    /// The observer found none.
    Missing,
    /// The observer's timer ran out.
    Expired,
    /// The observer found it marked stale.
    Stale,
    /// The scheduler, on ErrSegmentNotFound.
    Scheduler,
    /// The observer promoted some shards. The others keep their segments.
    ShardsPromoted,
    /// The observer put off compactions whose outputs no longer fit, and pulled nothing.
    Trimmed,
}

impl RefreshReason {
    /// Whether the shards that are still loading go on with segments that they were given before.
    pub fn keeps_goal(self) -> bool {
        matches!(self, Self::ShardsPromoted | Self::Trimmed)
    }
}

/// What changed in the coordinator's distribution of one node. `None` stands for what is gone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Each copy with its indexes.
    pub segments: Vec<(SegmentId, Option<Vec<IndexId>>)>,
    /// Each delegator with its target version, and whether it is serviceable.
    pub delegators: Vec<(ChannelId, Option<(Version, bool)>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskFacts {
    pub key: TaskKey,
    pub channel: ChannelId,
    pub kind: TaskKind,
    /// The node of the first action.
    pub node: NodeId,
    /// For a move, the node that gives the segment or channel up. For a new route, its worker.
    pub source: Option<NodeId>,
    /// For a drop, the indexes to drop.
    pub indexes: Vec<IndexId>,
}

impl TaskFacts {
    pub fn new(key: TaskKey, channel: ChannelId, kind: TaskKind, node: NodeId) -> Self {
        Self { key, channel, kind, node, source: None, indexes: Vec::new() }
    }

    /// A verb phrase, as in `load segment 7 on querynode:2`. `name` says what each node is called.
    pub fn describe(&self, name: impl Fn(NodeId) -> String) -> String {
        let (node, source) = (name(self.node), name(self.source.unwrap_or_default()));
        let what = self.key.segment().map_or_else(|| self.channel.to_string(), |id| id.to_string());
        match self.kind {
            TaskKind::Load => format!("load {what} on {node}"),
            TaskKind::Release => format!("release {what} from {node}"),
            TaskKind::ReleaseDuplicate => format!("release the duplicate of {what} from {node}"),
            TaskKind::ReleaseGrowing => format!("release growing {what} from {node}"),
            TaskKind::MoveSegment | TaskKind::MoveChannel => {
                format!("move {what} from {source} to {node}")
            }
            TaskKind::LoadIndex => format!("load an index of {what} on {node}"),
            TaskKind::Reopen => format!("reopen {what} on {node}"),
            TaskKind::DropIndex => format!("drop an index of {what} on {node}"),
            TaskKind::SetRoute => format!("route {what} from {node} to {source}"),
            TaskKind::RemoveRoute => format!("remove the route of {what} on {node}"),
            TaskKind::Watch => format!("watch {what} on {node}"),
            TaskKind::Unsubscribe => format!("unsubscribe {what} on {node}"),
        }
    }
}

impl fmt::Display for TaskFacts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(|node| node.to_string()))
    }
}

/// Two tasks with one key must not be open together. The key has no node in it. Its replica is
/// `None` for data on a node that belongs to no replica of the collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskKey {
    Sealed(Option<ReplicaId>, SegmentId),
    Growing(Option<ReplicaId>, SegmentId),
    Channel(Option<ReplicaId>, ChannelId),
}

impl TaskKey {
    pub fn replica(self) -> Option<ReplicaId> {
        let (Self::Sealed(replica, _) | Self::Growing(replica, _) | Self::Channel(replica, _)) =
            self;
        replica
    }

    pub fn segment(self) -> Option<SegmentId> {
        match self {
            Self::Sealed(_, segment) | Self::Growing(_, segment) => Some(segment),
            Self::Channel(..) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TaskKind {
    Load,
    /// Of a copy that is in neither target, or whose collection or replica is gone.
    Release,
    ReleaseDuplicate,
    ReleaseGrowing,
    MoveSegment,
    LoadIndex,
    Reopen,
    DropIndex,
    SetRoute,
    RemoveRoute,
    Watch,
    Unsubscribe,
    MoveChannel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskEnd {
    Succeeded,
    Failed(ErrorCode),
    /// It went stale, lost its node, or gave way to a task of higher priority.
    Cancelled(ErrorCode),
}

/// From a QueryNode. The record's host says which.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NodeEvent {
    /// It has its lease, and goes by this id until the process ends.
    Registered { node: NodeId },
    /// It was asked to stop, and serves on while its data is moved away.
    Draining {},
    /// The ledger's own totals, which the oracle checks against the other events.
    MemoryChanged { memory: Memory },
    /// The load failed at once, since nothing queues for room.
    LoadRefused {
        channel: ChannelId,
        segment: SegmentId,
        /// What the load would reserve, and what it would leave resident.
        need: Bytes,
        bytes: Bytes,
        error: ErrorCode,
        /// Memory would have admitted it.
        is_of_disk: bool,
    },
    /// A load of a segment, or of indexes for it, was admitted.
    Reserved { channel: ChannelId, segment: SegmentId, bytes: Bytes },
    /// The admitted load began to fetch its data.
    TransferBegan { segment: SegmentId },
    /// The load ended, successfully or not.
    Unreserved { segment: SegmentId },
    /// `bytes` leaves out the indexes.
    SegmentLoaded { channel: ChannelId, segment: SegmentId, bytes: Bytes },
    /// Its indexes go with it.
    SegmentReleased { segment: SegmentId },
    /// It fills its field's slot in this node's copy.
    IndexLoaded { segment: SegmentId, index: IndexId, bytes: Bytes },
    /// By a DropIndex, or by a reopen that does not list it.
    IndexDropped { segment: SegmentId, index: IndexId },
    /// A local drop failed after this many of its indexes were dropped.
    DropFailed { segment: SegmentId, dropped: u32 },
    /// A drop that this node forwarded failed on that worker.
    DropForwardFailed { channel: ChannelId, segment: SegmentId, worker: NodeId, error: ErrorCode },
    /// A watch was admitted. Of two delegators, the one with the higher version is the newer.
    DelegatorStarted { channel: ChannelId, watch_version: Version },
    /// Its growing segments and deletes go with it, and the sealed segments stay.
    DelegatorStopped { channel: ChannelId },
    /// From the watch or from a sync, even if the segments are the same. They are sorted.
    ViewChanged { channel: ChannelId, version: Version, segments: Vec<SegmentId> },
    /// It replaces any earlier route of the segment.
    RouteSet { channel: ChannelId, segment: SegmentId, worker: NodeId },
    /// The worker's copy is left as it is.
    RouteRemoved { channel: ChannelId, segment: SegmentId, why: RouteLoss },
    /// A delegator is serviceable if it has been synced, and its whole view has online routes.
    ServiceableChanged { channel: ChannelId, serviceable: bool },
    /// `bytes` is its new size. The first of these creates the segment.
    GrowingChanged { channel: ChannelId, segment: SegmentId, bytes: Bytes },
    /// The coordinator released it. One that goes with its delegator has no event.
    GrowingReleased { channel: ChannelId, segment: SegmentId },
    /// The read keeps the view and the routes of this moment.
    ReadPinned { channel: ChannelId, read: ReadId },
    /// The read is over. One that outlasts its delegator has no such event.
    ReadUnpinned { channel: ChannelId, read: ReadId },
    /// Its drain is over, and it takes no more requests. The process ends once it has deregistered.
    Closed {},
    /// What the delegator's delete buffer and L0 segments now take.
    DeletesChanged { channel: ChannelId, bytes: Bytes },
    /// The node had no room for `need`, so the watch or the sync failed.
    DelegatorRefused { channel: ChannelId, what: DelegatorLoad, need: Bytes },
}

/// What a delegator loads into its own node's memory.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DelegatorLoad {
    /// The growing and L0 segments that it starts with.
    #[strum(serialize = "the watch")]
    Watch,
    #[strum(serialize = "the load of the L0 segments")]
    LevelZero,
}

/// A node's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memory {
    pub capacity: Bytes,
    /// The process's own use, that of its searches and collections, and that of other processes.
    pub overhead: Bytes,
    /// Sealed segments, their indexes, growing segments and deletes.
    pub data: Bytes,
    /// Held by loads in flight.
    pub reserved: Bytes,
}

impl Memory {
    pub fn total(self) -> Bytes {
        self.resident() + self.reserved
    }

    pub fn resident(self) -> Bytes {
        self.overhead + self.data
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RouteLoss {
    /// ReleaseSegments named the node that the route pointed to.
    Released,
    /// The leader checker removed it.
    Removed,
    /// A read found the worker unreachable.
    Offline,
}
