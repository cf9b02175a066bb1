//! Tells the metadata service how full the node is, for as long as that limits writes.
//!
//! Milvus's quota centre polls every node (`rootcoord/quota_center.go`). Reporting only from the level
//! that limits writes on gives the same limits, and costs an idle node nothing.

use std::sync::Arc;

use shardstorm_platform::Ticker;
use shardstorm_proto::pb;

use crate::node::Node;

pub(crate) async fn report_memory(node: Arc<Node>) {
    let mut ticker = Ticker::new(&node.platform, "quota", node.settings.quota_interval);
    let meta = node.meta.with_attempts(1);
    loop {
        ticker.tick_when(&node.nearly_full, || node.limits_writes()).await;
        if !node.limits_writes() {
            continue;
        }
        let request = {
            let state = node.state();
            pb::ReportMemoryRequest {
                node_id: node.id.0,
                water_level: state.ledger.water_level(),
                collection_ids: state.collections().into_iter().map(|id| id.0).collect(),
            }
        };
        // A report that is lost is made again on the next tick.
        _ = meta.report_memory(request).await;
    }
}
