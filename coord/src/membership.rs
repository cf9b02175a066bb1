//! Follows the nodes' registrations. Models the session watch of `querycoordv2/server.go`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use shardstorm_platform::TaskHandle;
use shardstorm_platform::grpc::NodeClient;
use shardstorm_platform::time::sleep;
use shardstorm_proto::pb;
use shardstorm_types::event::CoordEvent;
use shardstorm_types::{Address, LogId, NodeId, ResourceGroup};

use crate::cluster::Node;
use crate::coord::{Coord, Link, State};
use crate::dist_handler::DistHandler;
use crate::executor::Executor;
use crate::node_join;
use crate::store::retry_forever;

/// For the defect `late-node-loss`.
const LATE_BY: Duration = Duration::from_secs(100);

/// Waits for sessions newer than `revision`, acts on them, and returns their revision.
pub(crate) async fn follow_sessions(coord: &Arc<Coord>, revision: u64) -> u64 {
    let request = pb::WatchSessionsRequest { revision };
    let reply = retry_forever(|| coord.meta.watch_sessions(request)).await;
    if coord.policy.defects.late_node_loss
        && !lost_nodes(&coord.state.lock(), &reply.sessions).is_empty()
    {
        sleep(LATE_BY).await;
    }
    if reply.revision != revision {
        coord.update_and_trigger(|state| {
            let hosts_before = state.cluster.available(pb::Role::StreamingNode);
            let has_lost_host = lost_nodes(state, &reply.sessions)
                .iter()
                .any(|node| state.cluster.nodes[node].role == pb::Role::StreamingNode);
            let owners = reply.log_owners.iter();
            state.cluster.log_owners =
                owners.map(|owner| (LogId(owner.log_id), NodeId(owner.node_id))).collect();
            apply_sessions(coord, state, reply.sessions);
            coord.replicas_due.notify_one();
            if has_lost_host || state.cluster.available(pb::Role::StreamingNode) != hosts_before {
                coord.streaming_changed.notify_one();
            }
        });
    }
    reply.revision
}

fn lost_nodes(state: &State, sessions: &[pb::Session]) -> Vec<NodeId> {
    let registered: BTreeSet<_> = sessions.iter().map(|session| NodeId(session.node_id)).collect();
    state.cluster.nodes.keys().copied().filter(|node| !registered.contains(node)).collect()
}

fn apply_sessions(coord: &Arc<Coord>, state: &mut State, sessions: Vec<pb::Session>) {
    for node in lost_nodes(state, &sessions) {
        state.cluster.remove_node(node);
        if let Some(link) = state.links.remove(&node) {
            link.loops.iter().for_each(TaskHandle::abort);
        }
        coord.emit(CoordEvent::NodeLost { node });
        state.scheduler.remove_node(node);
    }
    for session in sessions.into_iter().filter(|session| session.role() != pb::Role::Coord) {
        let id = NodeId(session.node_id);
        let node = state.cluster.nodes.entry(id).or_insert_with(|| {
            let is_left_out = coord.policy.defects.stopping_node_unregistered
                && session.stopping
                && !coord.ready.is_open();
            if !is_left_out {
                state.links.insert(id, link(coord, id, Address(session.address.clone())));
            }
            coord.emit(CoordEvent::NodeJoined { node: id });
            let is_waiting = node_join::must_wait(coord);
            Node {
                role: session.role(),
                address: session.address.clone(),
                label: ResourceGroup::named(&session.resource_group),
                is_waiting,
                ..Node::default()
            }
        });
        node.is_stopping = session.stopping;
    }
    state.cluster.note_nodes_changed();
}

fn link(coord: &Arc<Coord>, node: NodeId, address: Address) -> Link {
    let platform = &coord.platform;
    let client = NodeClient::new(platform, &coord.settings, &coord.meta, node, address);
    let pulls = platform.spawn(DistHandler::new(coord.clone(), node).run());
    Link { client, loops: [pulls, platform.spawn(Executor::new(coord.clone()).dispatch_for(node))] }
}
