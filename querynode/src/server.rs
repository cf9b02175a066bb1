//! The process: its start-up, its memory limit and its graceful stop.
//!
//! Models `querynodev2/server.go`.

use std::sync::Arc;

use shardstorm_platform::grpc::{MetaClient, serve_node};
use shardstorm_platform::time::timeout;
use shardstorm_platform::{Lease, Platform, first_of, wait_until};
use shardstorm_proto::pb;
use shardstorm_types::event::{Exit, NodeEvent};
use shardstorm_types::{Behavior, MilvusSettings};

use crate::config::NodeConfig;
use crate::node::Node;
use crate::policy::Policy;
use crate::service::Service;
use crate::{log, quota};

/// Runs a QueryNode until it has stopped.
pub async fn run(
    platform: Platform,
    config: NodeConfig,
    settings: Arc<MilvusSettings>,
    behavior: Behavior,
) {
    let meta = MetaClient::new(&platform, &settings);
    let service = Arc::new(Service::default());
    serve_node(&platform, service.clone()).await;
    let (role, resource_group) = (config.role.into(), config.resource_group.to_wire());
    let request = pb::RegisterRequest { role, resource_group, ..Default::default() };
    let Some(lease) = Lease::acquire(&platform, &meta, settings.session_ttl, request).await else {
        return;
    };
    let policy = Policy::new(&behavior, &settings);
    let node = Arc::new(Node::new(lease.node, platform.clone(), meta, config, settings, policy));
    log::emit(&platform, NodeEvent::Registered { node: node.id });
    platform.spawn(quota::report_memory(node.clone()));
    let stop = async {
        service.open(node.clone());
        platform.stop_signal().wait().await;
        let exit = if node.config.drains { drain(&node, &lease).await } else { Exit::Stopped };
        node.change(|state| state.is_closed = true);
        log::emit(&platform, NodeEvent::Closed {});
        lease.exit(&platform, exit).await;
    };
    first_of(follow_memory_limits(&node), stop).await;
}

async fn follow_memory_limits(node: &Node) {
    let failpoints = node.platform.failpoints();
    loop {
        let changed = failpoints.changed();
        let capacity = failpoints.memory_limit().unwrap_or(node.config.memory);
        let overhead = node.config.base_memory + failpoints.memory_pressure();
        let neighbours = failpoints.neighbours_memory();
        node.update(|state| {
            state.ledger.neighbours = neighbours;
            state.ledger.memory.capacity = capacity;
            state.ledger.memory.overhead = overhead + state.charged();
        });
        changed.await;
    }
}

/// Waits for the coordinator to move everything away, and for the last reads to end.
async fn drain(node: &Node, lease: &Lease) -> Exit {
    lease.mark_stopping();
    log::emit(&node.platform, NodeEvent::Draining {});
    let drained = wait_until(&node.changed, || node.state().is_drained().then_some(()));
    match timeout(node.settings.graceful_stop_timeout, drained).await {
        Ok(()) => Exit::Stopped,
        Err(_) => Exit::DrainTimedOut,
    }
}
