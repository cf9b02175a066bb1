//! Pulls one node's distribution. Models `querycoordv2/dist/dist_handler.go`.

use std::sync::Arc;

use shardstorm_platform::{Latch, Pass, Periodic, Poller, Ticker, within};
use shardstorm_proto::pb;
use shardstorm_types::event::CoordEvent;
use shardstorm_types::{ChannelId, Dispatch, NodeId, SegmentId, Timestamp, Version};

use crate::cluster::{Cluster, DistUpdate};
use crate::coord::Coord;
use crate::executor::Executor;

pub(crate) struct DistHandler {
    coord: Arc<Coord>,
    node: NodeId,
    /// The node sends nothing unless it has changed since. With none, it always reports.
    stamp: Version,
    /// Lets the node send only the changes since that report.
    known_report_id: u64,
}

impl DistHandler {
    pub(crate) fn new(coord: Arc<Coord>, node: NodeId) -> Self {
        Self { coord, node, stamp: Version::NONE, known_report_id: 0 }
    }

    /// Runs until the node is lost, which aborts it.
    pub(crate) async fn run(self) {
        let (coord, node) = (self.coord.clone(), self.node);
        coord.ready.wait().await;
        let label = format!("pulls from {node}");
        let mut ticker = Ticker::new(&coord.platform, &label, coord.settings.dist_pull_interval);
        ticker.tick().await;
        ticker.repeat(&coord.platform, self).await;
    }

    fn dispatches(&self) -> bool {
        self.coord.policy.executor.dispatch == Dispatch::AfterPull
    }

    /// `None` if it fails. The old distribution then stays, and no number of failures removes a node.
    async fn pull(&mut self) -> Option<Pass> {
        let (coord, node) = (&*self.coord, self.node);
        let client = coord.client(node).ok()?;
        let begun_at = coord.platform.now();
        let request = pb::GetDataDistributionRequest {
            target_id: node.0,
            last_update_ts: self.stamp.0,
            known_report_id: self.known_report_id,
        };
        let Ok(reply) =
            within(coord.settings.dist_request_timeout, client.get_data_distribution(request))
                .await
        else {
            coord.emit(CoordEvent::DistPullFailed { node });
            return None;
        };

        let state = &mut *coord.state.lock();
        let known = state.cluster.nodes.get_mut(&node)?;
        let headroom = reply.headroom.unwrap_or_default();
        let fetching: Vec<_> =
            reply.fetches.iter().map(|fetch| SegmentId(fetch.segment_id)).collect();
        let mut is_news = known.headroom != headroom || known.fetching != fetching;
        known.headroom = headroom;
        known.fetching = fetching;
        self.known_report_id =
            reply.distribution.as_ref().map_or(self.known_report_id, |dist| dist.report_id);
        let update = reply.distribution.map(DistUpdate::from);
        if coord.policy.targets.notes_progress {
            let now = coord.platform.now();
            note_progress(&mut state.cluster, node, &reply.fetches, update.as_ref(), now);
        }
        let report = update.and_then(|update| state.cluster.update_dist(node, update));
        is_news |= report.is_some();
        coord.emit(CoordEvent::DistPulled { node, begun_at, report });
        coord.publish(state);

        // An unserviceable delegator can change outside any handler, so the stamp cannot be trusted.
        let is_settled = state.cluster.nodes[&node].dist.unserviceable == 0;
        self.stamp = if is_settled { Version(reply.last_modify_ts) } else { Version::NONE };
        Some(if coord.policy.targets.notes_progress && !reply.fetches.is_empty() {
            // Each pull that finds a fetch counts as progress.
            Pass::Unfinished
        } else if is_news {
            Pass::Changed
        } else {
            Pass::Same
        })
    }
}

impl Periodic for DistHandler {
    fn poller(&self) -> Poller {
        Poller::DistPulls(self.node)
    }

    async fn pass(&mut self) -> Pass {
        let Some(pass) = self.pull().await else { return Pass::Unfinished };
        let has_tasks =
            self.dispatches() && Executor::new(self.coord.clone()).take_turn(self.node).await;
        if has_tasks { Pass::Unfinished } else { pass }
    }

    fn next_change(&self) -> Option<Arc<Latch>> {
        self.dispatches().then(|| self.coord.state.lock().next_admission.clone())
    }
}

/// Tells the target observers of the segments that the node is fetching, or has just got.
fn note_progress(
    cluster: &mut Cluster,
    node: NodeId,
    fetches: &[pb::Fetch],
    update: Option<&DistUpdate>,
    now: Timestamp,
) {
    let fetched = fetches
        .iter()
        .map(|fetch| (ChannelId::from_wire(fetch.channel), SegmentId(fetch.segment_id)));
    let listed = update.iter().flat_map(|update| &update.segments);
    let arrived = listed.filter(|(id, _)| cluster.copy(node, *id).is_none());
    let arrived: Vec<_> =
        arrived.filter_map(|(id, copy)| Some((copy.as_ref()?.channel, *id))).collect();
    for (channel, segment) in fetched.chain(arrived) {
        if let Some(collection) = cluster.collections.get_mut(&channel.collection) {
            collection.note_progress(channel, segment, now);
        }
    }
}
