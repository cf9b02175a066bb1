//! Every fault. Their names and descriptions are those of [`FaultKind`].

use std::time::Duration;

use shardstorm_types::{Bytes, FaultKind, Host, Lose, RpcMethod, ShardFilter};
use strum::{Display, EnumString, VariantNames};

use super::hosts::{
    ALL_NODES, ALL_WATCHERS, Link, LinkKeys, ONE_NODE, ONE_PROCESS, RpcServers, RpcServersPlan,
    rpc_method,
};
use super::key::{Computed, FromFilter, Occurrence};
use super::macros::steps;
use super::target::Target;
use crate::drawn::{Drawn, Sample};
use crate::error::Result;
use crate::keys::forms::{count, flag, name, number, share, size, time};
use crate::keys::ranges::{drawn, range};
use crate::keys::{Fields, Form, Key};
use crate::limits;

steps! {
    pub enum Fault: FaultKind from FaultPlan {
        SegmentNotFound {
            /// `collected` erases a segment that the next target still has to load. `spurious`
            /// fails loads of segments that exist.
            mode: NotFoundMode = drawn(name::<NotFoundMode>("mode")).or(NotFoundMode::Collected),
            /// It matters only to the mode `spurious`.
            target: Target = ALL_NODES,
            shards: ShardFilter as () = FromFilter,
            probability: f64 = probability(),
        },
        DropIndexError {
            target: Target = ALL_NODES,
            shards: ShardFilter as () = FromFilter,
            /// How many of a request's indexes are dropped before it fails.
            after: u32 = drawn(count(0, limits::INDEXES)).or(0),
            probability: f64 = probability(),
        },
        StaleWorker {
            target: Target = ONE_NODE,
        },
        MemoryLimit {
            target: Target = ONE_NODE,
            /// The node's new capacity. Half of its memory if not given.
            memory: Bytes as Option<Drawn<Bytes>> = Computed {
                // A case may hold the default for the smallest node that a scenario allows.
                in_case: size(Bytes::mib(1).scaled(0.5)),
                ..Computed::new(size(Bytes::mib(1)), half_of_memory)
            },
        },
        MemoryPressure {
            target: Target = ONE_NODE,
            /// The memory that is taken away. Half of the node's if not given.
            bytes: Bytes as Option<Drawn<Bytes>> =
                Computed::new(size(Bytes(1)), half_of_memory) => halve_size,
            /// Whether another process in the container takes it. Milvus then admits loads as if it
            /// were free, and the kernel still kills for it.
            other_process: bool = drawn(flag()).or_neutral(false),
        },
        Crash {
            target: Target = ONE_PROCESS,
        },
        Stop {
            target: Target = ONE_PROCESS,
            /// How long the process may drain before it is killed.
            grace: Option<Duration> = drawn(time()).optional(),
            /// Whether a node's successor starts at once, as when its pod is deleted.
            replaced: bool = drawn(flag()).or_neutral(false),
        },
        Pause {
            target: Target = ONE_PROCESS,
        },
        Partition {
            link: Link = LinkKeys,
        },
        Delay {
            link: Link = LinkKeys,
            /// Each message takes this much longer, drawn between the bounds.
            latency: (Duration, Duration) =
                range(time()).or(Duration::from_millis(100)) => halve_latency,
        },
        Loss {
            link: Link = LinkKeys,
            probability: f64 = probability(),
        },
        Reset {
            link: Link = LinkKeys,
            probability: f64 = probability(),
        },
        RpcError {
            /// If not given, every process that serves the method.
            target: Option<Target> as RpcServersPlan = RpcServers,
            /// If not given, every method.
            method: Option<RpcMethod> = rpc_method().optional(),
            /// Whether the call fails before or after its handler runs.
            lose: Lose = drawn(name::<Lose>("`lose` value")).or(Lose::Request),
            probability: f64 = probability(),
        },
        SlowLoad {
            target: Target = ALL_NODES,
            shards: ShardFilter as () = FromFilter,
            /// Multiplies the time of each load.
            factor: f64 = factor() => halve_factor,
        },
        SlowRead {
            target: Target = ALL_NODES,
            shards: ShardFilter as () = FromFilter,
            /// Multiplies the time of each read.
            factor: f64 = factor() => halve_factor,
        },
        HangLoad {
            target: Target = ALL_NODES,
            shards: ShardFilter as () = FromFilter,
            /// How many loads hang, over all nodes.
            count: u32 = drawn(count(1, limits::SEGMENTS)).or(1) => halve_count,
        },
        HangWatch {
            target: Target = ALL_WATCHERS,
            shards: ShardFilter as () = FromFilter,
            /// How many watches hang, over all nodes.
            count: u32 = drawn(count(1, limits::SEGMENTS)).or(1) => halve_count,
        },
        LogUnavailable {
            shards: ShardFilter as () = FromFilter,
        },
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum NotFoundMode {
    /// A segment of the next target that is not loaded yet is compacted and erased.
    Collected,
    /// Loads fail although their segments exist.
    Spurious,
}

impl Sample for NotFoundMode {}
impl Sample for Lose {}

impl FaultPlan {
    /// Refuses keys of a scenario that contradict each other.
    pub(crate) fn check(&self, fields: Fields<'_>) -> Result<()> {
        if let Self::SegmentNotFound { mode, .. } = self
            && fields.has("target")
            && mode.ends().all(|mode| mode == NotFoundMode::Collected)
        {
            let problem = fields.problem(&["target"], "a collected segment is gone for every node");
            return Err(problem.help("`target` goes with `mode = \"spurious\"`"));
        }
        Ok(())
    }
}

fn probability() -> impl Key<Plan = Drawn<f64>> {
    drawn(share()).or(1.0)
}

fn factor() -> impl Key<Plan = Drawn<f64>> {
    drawn(number(1.0, limits::FACTOR)).or(10.0)
}

fn half_of_memory(at: &Occurrence<'_>) -> Bytes {
    at.cluster.machine_of(Host::QueryNode(1)).memory.scaled(0.5)
}

fn halve_count(count: &mut u32) {
    *count = count.div_ceil(2);
}

fn halve_factor(factor: &mut f64) {
    if *factor >= 4.0 {
        *factor = (*factor / 2.0).floor();
    }
}

/// Rounds down to whole MiB.
fn halve_size(size: &mut Bytes) {
    if *size >= Bytes::mib(2) {
        *size = Bytes::mib(size.0 >> 21);
    }
}

fn halve_latency((low, high): &mut (Duration, Duration)) {
    if high.as_millis() >= 20 {
        for bound in [low, high] {
            *bound = Duration::from_millis(bound.as_millis() as u64 / 2);
        }
    }
}
