//! Which service a host runs, and how that is set up.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardstorm_coord::DelegatorHosts;
use shardstorm_proto::pb;
use shardstorm_querynode::NodeConfig;
use shardstorm_scenarios::Schedule;
use shardstorm_sim::{ChildCommand, Main, Program};
use shardstorm_types::{Behavior, Bytes, Host, MilvusSettings};

/// The option of `serve` with which the rig starts a child.
pub const FOR_RIG: &str = "for-rig";

#[derive(Serialize, Deserialize)]
pub struct Service {
    role: Role,
    settings: Arc<MilvusSettings>,
    behavior: Behavior,
}

#[derive(Serialize, Deserialize)]
enum Role {
    Meta { storage_speed: Option<Bytes> },
    Coord(DelegatorHosts),
    QueryNode(NodeConfig),
}

impl Service {
    pub fn on(host: Host, schedule: &Schedule, behavior: Behavior) -> Self {
        let cluster = &schedule.cluster;
        let role = match host {
            Host::Meta => Role::Meta { storage_speed: cluster.storage_speed },
            Host::Coord if cluster.streaming_nodes == 0 => Role::Coord(DelegatorHosts::QueryNodes),
            Host::Coord => Role::Coord(DelegatorHosts::StreamingNodes),
            _ => {
                let machine = cluster.machine_of(host);
                Role::QueryNode(NodeConfig {
                    role: match host {
                        Host::QueryNode(_) => pb::Role::QueryNode,
                        _ => pb::Role::StreamingNode,
                    },
                    resource_group: cluster.group_of(host),
                    drains: !cluster.is_standalone,
                    memory: machine.memory,
                    base_memory: machine.fixed_memory(),
                    collection_overhead: machine.collection_overhead,
                    load_contention: machine.load_contention,
                    cpus: machine.cpus,
                    load_speed: machine.load_speed,
                    load_overhead: machine.load_overhead,
                    load_peak: machine.load_peak,
                    disk: machine.disk,
                    shares_storage: cluster.storage_speed.is_some(),
                })
            }
        };
        Self { role, settings: Arc::new(schedule.settings(&behavior)), behavior }
    }

    pub(crate) fn with_settings(self, settings: MilvusSettings) -> Self {
        Self { settings: Arc::new(settings), ..self }
    }

    pub fn main(self) -> Main {
        let Self { role, settings, behavior } = self;
        Box::new(move |platform| match role {
            Role::Meta { storage_speed } => {
                Box::pin(shardstorm_meta::run(platform, settings, behavior, storage_speed))
            }
            Role::Coord(hosts) => {
                Box::pin(shardstorm_coord::run(platform, hosts, settings, behavior))
            }
            Role::QueryNode(config) => {
                Box::pin(shardstorm_querynode::run(platform, config, settings, behavior))
            }
        })
    }

    pub(crate) fn program(self) -> Program {
        let name = match self.role {
            Role::Meta { .. } => "meta",
            Role::Coord(_) => "coord",
            Role::QueryNode(_) => "querynode",
        };
        let as_child = ChildCommand {
            arguments: vec!["serve".to_owned(), name.to_owned(), format!("--{FOR_RIG}")],
            description: serde_json::to_string(&self).expect("plain data encodes"),
        };
        Program { main: self.main(), as_child: Some(as_child) }
    }

    /// Runs whichever service the rig that started this process describes.
    pub fn serve_for_rig() -> std::io::Result<()> {
        shardstorm_sim::serve_for_rig(|text| Ok(serde_json::from_str::<Self>(text)?.main()))
    }
}
