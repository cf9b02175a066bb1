//! Under `node_join=all-answer`, keeps new nodes out of the replicas while any node does not answer.
//!
//! A crashed node stays registered until its lease ends, so its replacement waits that long.
//!
//! Models `tryHandleNodeUp` in `querycoordv2/server.go`, as it was until 2.6.0.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use shardstorm_platform::{Ticker, first_of, within};
use shardstorm_proto::pb;
use shardstorm_types::{NodeId, NodeJoin, Result};

use crate::coord::Coord;

/// The defaults of `queryCoord.checkHealthInterval` and `checkHealthRPCTimeout`.
const CHECK_INTERVAL: Duration = Duration::from_secs(3);
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// Whether a node that has just registered must wait, in which case a check is asked for. Those
/// that start-up finds need none.
pub(crate) fn must_wait(coord: &Coord) -> bool {
    let must_wait = coord.policy.server.node_join == NodeJoin::AllAnswer && coord.ready.is_open();
    if must_wait {
        coord.node_waiting.notify_one();
    }
    must_wait
}

pub(crate) async fn run(coord: Arc<Coord>) {
    loop {
        coord.node_waiting.notified().await;
        let mut ticker = Ticker::new(&coord.platform, "health checks", CHECK_INTERVAL);
        while within(CHECK_TIMEOUT, check_health(&coord)).await.is_err() {
            first_of(ticker.tick(), coord.node_waiting.notified()).await;
        }
        coord.update_and_trigger(|state| {
            state.cluster.nodes.values_mut().for_each(|node| node.is_waiting = false);
            state.cluster.note_nodes_changed();
            coord.replicas_due.notify_one();
        });
    }
}

async fn check_health(coord: &Coord) -> Result<()> {
    let nodes: Vec<_> = coord.state.lock().cluster.nodes.keys().copied().collect();
    let ask = async |node: NodeId| {
        let request = pb::GetComponentStatesRequest { target_id: node.0 };
        coord.client(node)?.get_component_states(request).await
    };
    try_join_all(nodes.into_iter().map(ask)).await.map(drop)
}
