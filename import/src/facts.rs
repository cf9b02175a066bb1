//! What the files say, before they are reconciled with each other. Ids are the cluster's own.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;
use shardstorm_scenarios::schedule::{Deployer, PodCount};
use shardstorm_types::{Bytes, MilvusVersion, ResourceGroup, Streaming};

use crate::catalogue::Catalogue;
use crate::one_cluster::OneCluster;

#[derive(Default)]
pub(crate) struct Facts {
    /// As the cluster itself reports them.
    pub(crate) nodes: BTreeMap<u64, NodeFacts>,
    /// As Helm's values or the operator's resource ask for them.
    pub(crate) deployed: Vec<Group>,
    /// The layers of Helm values so far, merged. Like `manifests`, they become `deployed` at the end.
    pub(crate) helm_values: Option<Value>,
    pub(crate) manifests: Manifests,
    /// As the user states it, which wins over what any file says.
    pub(crate) stated_version: Option<MilvusVersion>,
    pub(crate) found_version: Option<MilvusVersion>,
    /// What the chart or the operator installs, if one of them deploys it.
    pub(crate) default_version: Option<MilvusVersion>,
    /// Why a deployment has no streaming nodes, whatever its release.
    pub(crate) no_streaming: Option<NoStreaming>,
    pub(crate) rollout: Rollout,
    pub(crate) one_cluster: OneCluster,
    /// The nodes' pods that `kubectl` lists in a table, by name.
    pub(crate) listed_pods: BTreeMap<String, ListedPods>,
    pub(crate) catalogue: Catalogue,
    /// The resource groups that a load goes to unless it names its own.
    pub(crate) load_groups: Vec<ResourceGroup>,
    pub(crate) node_groups: BTreeMap<u64, ResourceGroup>,
    /// For each collection, the group of each replica.
    pub(crate) replica_groups: BTreeMap<String, BTreeMap<u64, ResourceGroup>>,
    pub(crate) listings: Vec<Listing>,
    /// The ids that stand in for the nodes that tables give by name.
    pub(crate) node_names: BTreeMap<String, u64>,
    /// For each collection, the nodes of each replica.
    pub(crate) replicas: BTreeMap<String, BTreeMap<u64, BTreeSet<u64>>>,
    pub(crate) collection_names: BTreeMap<String, String>,
    pub(crate) compactions: BTreeSet<Compaction>,
    /// By the key's own name.
    pub(crate) settings: BTreeMap<&'static str, (Rank, String)>,
    pub(crate) faults: Vec<FaultTable>,
    pub(crate) not_modelled: BTreeSet<String>,
    /// What the user should check.
    pub(crate) notes: Vec<String>,
}

/// How the QueryNodes' pods are replaced.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rollout {
    pub(crate) deployer: Option<Deployer>,
    pub(crate) grace: Option<Duration>,
    pub(crate) max_surge: Option<PodCount>,
    pub(crate) max_unavailable: Option<PodCount>,
    pub(crate) has_standby: bool,
}

/// One row of a table of pods or of Deployments.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ListedPods {
    pub(crate) is_streaming: bool,
    pub(crate) count: u32,
    /// Whether the row is a Deployment's, whose pods another table may list again.
    pub(crate) is_owner: bool,
    pub(crate) usage: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoStreaming {
    Standalone,
    /// A cluster's delegators are on its QueryNodes, as they are only before 2.6.
    OldCluster,
}

impl Facts {
    pub(crate) fn version(&self) -> Option<MilvusVersion> {
        self.stated_version.or(self.found_version)
    }

    /// A release that nothing names is taken to be a recent one.
    pub(crate) fn is_from_2_6(&self) -> bool {
        self.version().is_none_or(|version| version.behavior().streaming == Streaming::On)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NodeFacts {
    pub(crate) size: NodeSize,
    pub(crate) usage: Option<Bytes>,
    pub(crate) is_streaming: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NodeSize {
    pub(crate) memory: Option<Bytes>,
    pub(crate) cpus: Option<u32>,
    pub(crate) disk: Option<Bytes>,
}

/// Nodes that are alike.
#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    pub(crate) name: Option<String>,
    pub(crate) is_streaming: bool,
    /// With `None`, an autoscaler decides.
    pub(crate) nodes: Option<u32>,
    /// Whether that number is only the default of the chart or the operator.
    pub(crate) is_default: bool,
    pub(crate) size: NodeSize,
    /// Whether its memory is only what the pods request.
    pub(crate) has_no_limit: bool,
    pub(crate) resource_group: ResourceGroup,
}

/// Deployments, their autoscalers and their pods. The first two are keyed by the Deployment's name.
#[derive(Default)]
pub(crate) struct Manifests {
    pub(crate) groups: BTreeMap<String, Group>,
    pub(crate) least_nodes: BTreeMap<String, u32>,
    pub(crate) pods: BTreeMap<String, Group>,
}

/// Of two sources for a Milvus key, the one that is later in this list wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Shipped,
    Default,
    User,
    Deployment,
    /// `/_cluster/configs` is the proxy's own view, so it lacks the environments of the others.
    Running,
    Environment,
    /// What that view has from etcd, which every process obeys.
    Etcd,
}

/// One file's list of segments.
#[derive(Debug)]
pub(crate) struct Listing {
    pub(crate) source: Source,
    pub(crate) rows: Vec<Row>,
    /// Each collection's channels, with their delegators' nodes.
    pub(crate) channels: BTreeSet<(String, String, Option<u64>)>,
    /// The newest target version, which is a time in nanoseconds.
    pub(crate) version: Option<u64>,
}

/// The most reliable source of what is loaded comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Dist,
    Table,
    QueryNodes,
    QueryCoord,
    Target,
    DataCoord,
}

/// One copy of a sealed segment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Row {
    /// A table need not give one.
    pub(crate) id: Option<u64>,
    pub(crate) collection: String,
    pub(crate) channel: Option<String>,
    pub(crate) nodes: Vec<u64>,
    pub(crate) rows: Option<u64>,
    /// What a node holds beside the indexes.
    pub(crate) size: Option<Bytes>,
    /// What DataCoord stores, with the raw vectors.
    pub(crate) raw_size: Option<Bytes>,
    pub(crate) index_size: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Compaction {
    /// Since the epoch.
    pub(crate) began: Duration,
    pub(crate) collection: Option<String>,
    pub(crate) inputs: Vec<u64>,
    pub(crate) outputs: usize,
}

/// A `[[fault]]`, as its lines.
#[derive(Clone, Debug)]
pub(crate) struct FaultTable {
    pub(crate) comment: String,
    pub(crate) keys: Vec<(&'static str, String)>,
    /// Whether its object selects QueryNodes alone.
    pub(crate) spares_streaming_nodes: bool,
    /// How long a run must last for it to happen in full.
    pub(crate) needs: Duration,
}
