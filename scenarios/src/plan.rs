//! All of a scenario that decides its schedules: checked, with defaults filled in, and not drawn.

use std::collections::BTreeMap;
use std::time::Duration;

use shardstorm_types::{Goals, Probe, StepKind};

use crate::drawn::{Drawn, Sample, Setting};
use crate::steps::ActionPlan;
use crate::steps::workloads::{NodeCounts, Spread, WorkloadPlan};
use crate::tables::cluster::ClusterPlan;
use crate::tables::collection::CollectionPlan;
use crate::tables::run::PhasesPlan;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plan {
    pub(crate) cluster: ClusterPlan,
    /// One for each table. Never empty, and the first is in every run.
    pub(crate) collections: Vec<CollectionPlan>,
    pub(crate) milvus: BTreeMap<&'static str, Drawn<Setting>>,
    pub(crate) phases: PhasesPlan,
    pub(crate) goals: Option<Goals>,
    /// The workloads and then the faults, each in the order of the file.
    pub(crate) steps: Vec<StepPlan>,
}

impl Plan {
    /// The tables of the collections that a step with this `collection` can apply to.
    pub(crate) fn named(&self, named: Option<&Drawn<CollectionRef>>) -> Vec<&CollectionPlan> {
        match named {
            Some(named) => named.ends().map(|named| &self.collections[named.table]).collect(),
            None => self.collections.iter().collect(),
        }
    }

    /// The most nodes that this step can scale to, if it scales.
    pub(crate) fn scales_to(&self, step: &StepPlan) -> Option<u32> {
        let Some(WorkloadPlan::Scale { nodes, .. }) = step.workload() else { return None };
        Some(nodes.as_ref().map_or(self.cluster.nodes.most() + 1, Drawn::most))
    }

    /// The most replicas that a collection can have at any time in any run.
    pub(crate) fn most_replicas(&self) -> u32 {
        let at_start = self.collections.iter().map(|collection| &collection.keys.replicas);
        let later = self.steps.iter().filter_map(StepPlan::new_replicas);
        at_start.chain(later).map(Drawn::most).fold(1, u32::max)
    }

    /// The most nodes of each kind that any run with these steps can have.
    pub(crate) fn most_nodes(&self, steps: &[StepPlan]) -> NodeCounts {
        let ClusterPlan { nodes, streaming_nodes, .. } = &self.cluster;
        let mut most = NodeCounts { query: nodes.most(), streaming: streaming_nodes.most() };
        for step in steps {
            if let (Some(nodes), Some(WorkloadPlan::Scale { target, .. })) =
                (self.scales_to(step), step.workload())
            {
                let tiers = target.iter().flat_map(Drawn::ends).map(Some);
                for tier in tiers.chain(target.is_none().then_some(None)) {
                    most = most.max(most.scaled(tier, nodes));
                }
            }
        }
        most
    }
}

/// What a step's `collection` names. It is not an id, since a run may leave collections out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CollectionRef {
    /// An index into [`Plan::collections`].
    pub(crate) table: usize,
    /// One of the table's collections, from 1. With none, all of them.
    pub(crate) member: Option<u32>,
}

impl Sample for CollectionRef {}

/// One `[[workload]]` or `[[fault]]`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StepPlan {
    pub(crate) kind: StepKind,
    /// Names the table's random streams.
    pub(crate) label: String,
    pub(crate) run_share: Drawn<f64>,
    pub(crate) timing: StepTimes,
    pub(crate) when: Option<Drawn<Probe>>,
    pub(crate) collection: Option<Drawn<CollectionRef>>,
    pub(crate) shard: Option<Drawn<u32>>,
    pub(crate) spread: Spread,
    pub(crate) action: ActionPlan,
}

impl StepPlan {
    pub(crate) fn workload(&self) -> Option<&WorkloadPlan> {
        if let ActionPlan::Workload(workload) = &self.action { Some(workload) } else { None }
    }

    pub(crate) fn new_replicas(&self) -> Option<&Drawn<u32>> {
        match self.workload()? {
            WorkloadPlan::SetReplicas { replicas, .. } => Some(replicas),
            WorkloadPlan::Load { replicas, .. } => replicas.as_ref(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StepTimes {
    /// `at` for a step that happens once, and `from` for one that repeats.
    pub(crate) start: Drawn<Duration>,
    pub(crate) every: Option<Drawn<Duration>>,
    pub(crate) until: Option<Drawn<Duration>>,
}

/// One of a scenario's `[[workload]]` and `[[fault]]` tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableId(pub(crate) usize);

impl TableId {
    /// Its place in `Scenario::tables`, from 0.
    pub fn index(self) -> usize {
        self.0
    }
}
