//! Every workload. Their names and descriptions are those of [`WorkloadKind`].

use std::time::Duration;

use shardstorm_types::{Bytes, CollectionId, FieldId, Host, ResourceGroup, StepKind, WorkloadKind};
use strum::{Display, EnumString, VariantNames};

use super::key::{Computed, FromFilter};
use super::macros::steps;
pub use super::workload_keys::Compaction;
use super::workload_keys::{CompactionKeys, ImportKeys, IndexedFields};
pub(crate) use super::workload_keys::{CompactionPlan, ImportPlan};
use super::{Lasts, acts_on_collections, lasts};
use crate::drawn::{Drawn, Sample};
use crate::error::Result;
use crate::keys::forms::{
    TICK, count, duration, list, name, positive_share, rate, resource_group, size, time,
};
use crate::keys::ranges::drawn;
use crate::keys::{Fields, Form, Key};
use crate::limits::{self, SMALLEST_SEGMENT};

steps! {
    /// Shards count from 1, and a number past the collection's count wraps around.
    pub enum Workload: WorkloadKind from WorkloadPlan {
        Insert {
            collection: CollectionId as () = FromFilter,
            shard: Option<u32> as () = FromFilter,
            /// Bytes a second, over all the shards that it writes to.
            rate: Bytes = drawn(rate(Bytes(1))).or(Bytes(1_000_000)),
            /// The size at which a growing segment is flushed.
            flush_at: Bytes = flush_at(),
            /// How long a full growing segment waits for its flush.
            flush_lag: Duration = flush_lag(),
            /// How long it writes. A scenario says this with `every` and `until`.
            over: Duration as Option<Drawn<Duration>> = rest_of_its_time(),
        },
        Upsert {
            collection: CollectionId as () = FromFilter,
            shard: Option<u32> as () = FromFilter,
            /// The share of the rows that are written again.
            fraction: f64 = drawn(positive_share()).or(0.1),
            /// The size at which a growing segment is flushed.
            flush_at: Bytes = flush_at(),
            /// How long a full growing segment waits for its flush.
            flush_lag: Duration = flush_lag(),
            /// How long it writes.
            over: Duration = drawn(duration(TICK)).or(Duration::from_mins(1)),
        },
        Import {
            collection: CollectionId as () = FromFilter,
            shard: Option<u32> as () = FromFilter,
            segments: Vec<Bytes> as ImportPlan = ImportKeys => keep_half,
        },
        Compact {
            collection: CollectionId as () = FromFilter,
            compaction: Compaction as CompactionPlan = CompactionKeys => Compaction::halve,
            /// Which segments are the inputs.
            pick: Pick = drawn(name::<Pick>("pick")).or(Pick::Oldest),
            /// How long the outputs stay unindexed, and so out of the targets.
            build_time: Duration = drawn(time()).or(Duration::ZERO),
        },
        ReplaceIndex {
            collection: CollectionId as () = FromFilter,
            /// The fields whose indexes are replaced. All of them if not given.
            fields: Vec<FieldId> as Option<Vec<String>> = IndexedFields => keep_half,
            /// How long the new indexes take to build.
            build_time: Duration = drawn(time()).or(Duration::ZERO),
        },
        Load {
            collection: CollectionId as () = FromFilter,
            /// If not given, as many as the collection last had.
            replicas: Option<u32> = drawn(count(1, limits::NODES)).optional(),
            /// One for all the replicas, or one for each. If not given, those that it last had.
            resource_groups: Vec<ResourceGroup> as Vec<ResourceGroup> = resource_groups(),
        },
        Release {
            collection: CollectionId as () = FromFilter,
        } plus {
            /// How long until a `load` step loads it again. Forever if not given.
            lasts("for"): Option<Drawn<Lasts>> = drawn(lasts()).optional(),
        },
        SetReplicas {
            collection: CollectionId as () = FromFilter,
            replicas: u32 = drawn(count(1, limits::NODES)).or(2),
            /// One for all the replicas, or one for each. If not given, those that it has.
            resource_groups: Vec<ResourceGroup> as Vec<ResourceGroup> = resource_groups(),
        },
        Scale {
            /// The new number of nodes. For QueryNodes, one more than at the start if not given.
            nodes: u32 as Option<Drawn<u32>> =
                Computed::new(count(1, limits::NODES), |at| at.cluster.nodes + 1),
            /// How long a node may drain before it is killed. `gracefulStopTimeout` also applies.
            grace: Option<Duration> = drawn(time()).optional(),
            /// Which nodes are added or removed: the QueryNodes if not given.
            target: Option<Tier> = drawn(name::<Tier>("target")).optional(),
        },
        RollingRestart {
            /// How long a node may drain before it is killed. `gracefulStopTimeout` also applies.
            grace: Option<Duration> = drawn(time()).optional(),
            /// How many new nodes start before their predecessors stop. With 0, each stops first. With
            /// `cluster.deployed_by`, that decides instead.
            surge: u32 = drawn(count(0, limits::NODES)).or(1),
            /// Which nodes are replaced.
            target: Tier = drawn(name::<Tier>("target")).or(Tier::All),
        },
        Delete {
            collection: CollectionId as () = FromFilter,
            shard: Option<u32> as () = FromFilter,
            /// The share of the rows that are deleted.
            fraction: f64 = drawn(positive_share()).or(0.1),
            /// How long it deletes.
            over: Duration = drawn(duration(TICK)).or(Duration::from_mins(1)),
        },
        AutoCompact {
            collection: CollectionId as () = FromFilter,
            /// The DataNodes whose slots all collections share.
            data_nodes: u32 = drawn(count(1, limits::NODES)).or(1),
            /// Each DataNode's cores, which decide its slots from 2.6. A QueryNode's if not given.
            cpus: Option<u32> = drawn(count(1, 4096)).optional(),
            /// Each DataNode's memory, which does so too. A QueryNode's if not given.
            memory: Option<Bytes> = drawn(size(Bytes::mib(1))).optional(),
            /// The bytes a second that one compaction reads.
            speed: Bytes = drawn(rate(Bytes(1000))).or(Bytes(50_000_000)),
            /// How long it goes on. A scenario says this with `until`.
            over: Duration as Option<Drawn<Duration>> = rest_of_its_time(),
        },
        TransferNodes {
            /// If not given, whichever other groups have nodes, those with no replica first.
            from: Option<ResourceGroup> as Option<ResourceGroup> = resource_group().optional(),
            to: ResourceGroup as ResourceGroup = resource_group().required(),
            /// How many go, as far as there are so many.
            nodes: u32 = drawn(count(1, limits::NODES)).or(1),
        },
    }
}

/// The nodes that a step scales or replaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
pub enum Tier {
    #[strum(to_string = "querynode")]
    QueryNodes,
    #[strum(to_string = "streamingnode")]
    StreamingNodes,
    #[strum(to_string = "all", serialize = "both")]
    All,
}

impl Sample for Tier {}

impl Tier {
    pub fn has(self, host: Host) -> bool {
        match host {
            Host::QueryNode(_) => self != Self::StreamingNodes,
            Host::StreamingNode(_) => self != Self::QueryNodes,
            _ => false,
        }
    }
}

/// How many nodes of each kind a cluster has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeCounts {
    pub query: u32,
    pub streaming: u32,
}

impl NodeCounts {
    /// After a `scale`. A cluster that has no streaming nodes never gets any.
    pub fn scaled(self, target: Option<Tier>, nodes: u32) -> Self {
        let tier = target.unwrap_or(Tier::QueryNodes);
        let has_streaming = tier != Tier::QueryNodes && self.streaming > 0;
        Self {
            query: if tier == Tier::StreamingNodes { self.query } else { nodes },
            streaming: if has_streaming { nodes } else { self.streaming },
        }
    }

    /// Of each kind, the larger number.
    pub(crate) fn max(self, other: Self) -> Self {
        Self { query: self.query.max(other.query), streaming: self.streaming.max(other.streaming) }
    }

    /// Each replica needs a node of its own, and a streaming node if the cluster uses those.
    pub(crate) fn most_replicas(self) -> u32 {
        if self.streaming == 0 { self.query } else { self.query.min(self.streaming) }
    }

    /// Whether the host is one of these nodes.
    pub fn has(self, host: Host) -> bool {
        match host {
            Host::QueryNode(number) => number <= self.query,
            Host::StreamingNode(number) => number <= self.streaming,
            _ => false,
        }
    }

    pub fn hosts(self) -> impl Iterator<Item = Host> {
        (1..=self.query).map(Host::QueryNode).chain((1..=self.streaming).map(Host::StreamingNode))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Pick {
    Oldest,
    Newest,
    Random,
    Smallest,
}

impl Sample for Pick {}

fn flush_at() -> impl Key<Plan = Drawn<Bytes>> {
    drawn(size(SMALLEST_SEGMENT)).or(Bytes::mib(128))
}

fn resource_groups() -> impl Key<Plan = Vec<ResourceGroup>> {
    list(resource_group()).or_neutral(Vec::new())
}

fn flush_lag() -> impl Key<Plan = Drawn<Duration>> {
    drawn(time()).or(Duration::ZERO)
}

fn rest_of_its_time() -> Computed<impl Form<Value = Duration>> {
    Computed { in_scenario: None, in_case: duration(TICK), default: |at| at.time_left }
}

fn keep_half<T>(items: &mut Vec<T>) {
    items.truncate(items.len().div_ceil(2));
}

/// How many steps one occurrence of a table makes, when the table covers several collections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spread {
    /// One step for them all, or for the whole cluster.
    Once,
    EachCollection,
    /// One step, for a collection that is drawn each time.
    OneCollection,
}

impl Spread {
    pub(crate) fn of(kind: StepKind, repeats: bool) -> Self {
        match kind {
            StepKind::Fault(_) => Self::Once,
            _ if !acts_on_collections(kind) => Self::Once,
            StepKind::Workload(
                WorkloadKind::Load | WorkloadKind::Release | WorkloadKind::AutoCompact,
            ) => Self::EachCollection,
            _ if repeats => Self::OneCollection,
            _ => Self::EachCollection,
        }
    }
}

impl WorkloadPlan {
    /// For a `release` that has a `for`, the time until the collection is loaded again.
    pub(crate) fn reload_after(&self) -> Option<&Drawn<Lasts>> {
        if let Self::Release { lasts, .. } = self { lasts.as_ref() } else { None }
    }

    /// Refuses keys of a scenario that contradict each other. `time_left` is from the step's
    /// earliest start to the latest end of `settle`.
    pub(crate) fn check(&self, fields: Fields<'_>, time_left: Duration) -> Result<()> {
        if let Self::Scale { nodes: None, target: Some(target), .. } = self
            && target.ends().any(|tier| tier != Tier::QueryNodes)
        {
            let problem = fields.problem(&["target"], "a `scale` of streaming nodes needs `nodes`");
            return Err(problem.help("`nodes` is how many there are afterwards"));
        }
        let Some(lasts) = self.reload_after() else { return Ok(()) };
        if fields.has("when") {
            let problem = fields.problem(&["for"], "`for` cannot go with `when` on a release");
            return Err(problem.help("the load has a fixed time, and could come before the probe"));
        }
        if lasts.ends().all(|lasts| matches!(lasts, Lasts::For(time) if time > time_left)) {
            let problem = fields.problem(&["for"], "the load would come after `settle` ends");
            return Err(problem.help("leave `for` out to keep the collection released"));
        }
        Ok(())
    }
}
