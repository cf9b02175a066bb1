//! The machine that a node runs on.

use std::time::Duration;

use shardstorm_proto::pb;
use shardstorm_types::{Bytes, ResourceGroup};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct NodeConfig {
    pub role: pb::Role,
    pub resource_group: ResourceGroup,
    /// A standalone has nowhere to move its data, and so stops at once.
    pub drains: bool,
    pub memory: Bytes,
    /// What it uses with nothing loaded, its searches included.
    pub base_memory: Bytes,
    /// What it uses for each collection of which it holds something.
    pub collection_overhead: Bytes,
    pub cpus: u32,
    /// Per second, shared by the node's loads.
    pub load_speed: Bytes,
    pub load_overhead: Duration,
    /// How much loads slow each other beyond sharing that. With `None`, they share it equally.
    pub load_contention: Option<f64>,
    /// A load reserves its size times this.
    pub load_peak: f64,
    /// `None` is unlimited.
    pub disk: Option<Bytes>,
    /// Whether loads also wait for object storage, which all nodes share.
    pub shares_storage: bool,
}
