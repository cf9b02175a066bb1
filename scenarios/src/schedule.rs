//! What a seed expands to: one cluster and an explicit list of steps, with every range drawn.
//!
//! Its steps do not depend on the behaviour under test, so two profiles can face the same ones.
//! Only the sizes of a collection with `rows` follow the release. Steps name their objects by role, so it stays valid when the shrinker removes
//! steps, nodes or shards.

use std::collections::BTreeMap;

use shardstorm_types::settings::Key;
use shardstorm_types::{
    Behavior, CollectionId, EngineKind, Goals, MilvusSettings, Seed, Streaming,
};
use strum::{Display, EnumString, VariantNames};

pub use crate::steps::faults::{Fault, NotFoundMode};
pub use crate::steps::hosts::Link;
pub use crate::steps::target::Target;
pub use crate::steps::workloads::{Compaction, NodeCounts, Pick, Tier, Workload};
pub use crate::steps::{Action, Lasts, Step};
pub use crate::tables::cluster::{Cluster, Machine, Pool};
pub use crate::tables::collection::{Collection, Costs, Index};
pub use crate::tables::deployment::{Deployer, Deployment, PodCount, Strategy, USUAL_GRACE};
pub use crate::tables::footprint::Footprint;
pub use crate::tables::run::{Phases, Start};
pub use crate::tables::segments::{Place, segment_list};
pub use crate::tables::vectors::{Metric, Precision, VectorIndex, VectorType};

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    /// Drives what is drawn during the run: latencies, the phases of loops, map orders.
    pub seed: Seed,
    /// It is part of what fixes a run's events, and so of a saved case.
    pub engine: EngineKind,
    pub warm_up: WarmUp,
    pub cluster: Cluster,
    /// The first has the id 1, and so on.
    pub collections: Vec<Collection>,
    /// The Milvus keys that were given, by [`Key::name`], each in its own unit.
    pub milvus: BTreeMap<&'static str, f64>,
    pub phases: Phases,
    /// With none stated, the default ones apply, and a broken rule fails a run too.
    pub goals: Option<Goals>,
    /// In order of `at`.
    pub steps: Vec<Step>,
}

impl Schedule {
    /// The behaviour's settings, with the schedule's own keys on top.
    pub fn settings(&self, behavior: &Behavior) -> MilvusSettings {
        settings(behavior, &self.milvus)
    }

    /// The schedule as the behaviour's release runs it. One without streaming nodes leaves them out,
    /// and a fault that is aimed at one strikes a QueryNode.
    pub fn under(mut self, behavior: &Behavior) -> Self {
        if behavior.streaming == Streaming::Off {
            self.cluster.streaming_nodes = 0;
            self.cluster.pools.retain(|pool| !pool.is_streaming);
        }
        self
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::Workload(workload) => Some(workload),
            Action::Fault { .. } => None,
        })
    }

    /// Whether some replica may be kept to a part of the QueryNodes.
    pub fn has_resource_groups(&self) -> bool {
        self.cluster.has_resource_groups()
            || self.workloads().any(|workload| matches!(workload, Workload::TransferNodes { .. }))
    }

    pub fn nodes_at_start(&self) -> NodeCounts {
        NodeCounts { query: self.cluster.nodes, streaming: self.cluster.streaming_nodes }
    }

    /// The most nodes of each kind that the run ever has.
    pub fn most_nodes(&self) -> NodeCounts {
        self.steps.iter().fold(self.nodes_at_start(), |most, step| match step.action {
            Action::Workload(Workload::Scale { nodes, target, .. }) => {
                most.max(most.scaled(target, nodes))
            }
            _ => most,
        })
    }

    pub fn collection_ids(&self) -> impl Iterator<Item = CollectionId> + Clone + use<> {
        (1..=self.collections.len() as u64).map(CollectionId)
    }

    pub fn collection(&self, id: CollectionId) -> &Collection {
        &self.collections[id.0 as usize - 1]
    }
}

pub(crate) fn settings(
    behavior: &Behavior,
    on_top: &BTreeMap<&'static str, f64>,
) -> MilvusSettings {
    let mut settings = behavior.milvus.settings();
    for (name, &value) in on_top {
        if let Some(key) = Key::find(name) {
            key.set(&mut settings, value);
        }
    }
    settings
}

/// How the driver brings a run with [`Start::Loaded`] to scenario time 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum WarmUp {
    /// Quick for any size of cluster. Every scenario expands to this.
    Quick,
    /// At the cluster's own pace, which is the only one that real Milvus has.
    Paced,
}
