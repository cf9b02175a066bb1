//! Each node's dispatches, and the RPCs that carry out a task's steps.
//!
//! Models `querycoordv2/task/executor.go`.

use std::sync::Arc;

use shardstorm_platform::{Ticker, within};
use shardstorm_proto::pb;
use shardstorm_proto::pb::sync_distribution_request::Action as SyncAction;
use shardstorm_types::event::{TaskFacts, TaskKind};
use shardstorm_types::{Dispatch, DropRouting, ErrorCode, NodeId, Result, SegmentId};
use tracing::Instrument;

use crate::cluster::Cluster;
use crate::coord::Coord;
use crate::log;
use crate::observer::TargetObserver;
use crate::policy::ExecutorPolicy;
use crate::scheduler::{Action, Order};

#[derive(Clone)]
pub(crate) struct Executor {
    coord: Arc<Coord>,
    policy: ExecutorPolicy,
}

impl Executor {
    pub(crate) fn new(coord: Arc<Coord>) -> Self {
        Self { policy: coord.policy.executor, coord }
    }

    /// Runs until the node is lost, which aborts it. Where pulls dispatch, there is no such loop.
    pub(crate) async fn dispatch_for(self, node: NodeId) {
        if self.policy.dispatch == Dispatch::AfterPull {
            return;
        }
        self.coord.ready.wait().await;
        let label = format!("dispatch for {node}");
        let mut ticker =
            Ticker::new(&self.coord.platform, &label, self.coord.settings.dispatch_interval);
        let is_idle = || self.coord.state.lock().scheduler.is_idle_for(node);
        loop {
            ticker.tick_when(&self.coord.task_admitted, || !is_idle()).await;
            self.take_turn(node).await;
        }
    }

    /// Dispatches for the node. Returns whether there was any task to look at.
    pub(crate) async fn take_turn(&self, node: NodeId) -> bool {
        if self.coord.state.lock().scheduler.is_idle_for(node) {
            return false;
        }
        // One lock serialises all dispatches, so a slow refresh below holds up every node.
        let _turn = self.coord.dispatching.lock().await;
        for (task, error) in self.dispatch(node) {
            self.handle_failure(&task, error).await;
        }
        true
    }

    /// Returns the failed tasks that were removed.
    fn dispatch(&self, node: NodeId) -> Vec<(TaskFacts, ErrorCode)> {
        let state = &mut *self.coord.state.lock();
        let dispatch = state.scheduler.dispatch(node, &state.cluster, self.coord.platform.now());
        self.coord.publish(state);
        for order in dispatch.orders {
            let (executor, id) = (self.clone(), order.id);
            let span = log::task_span(id, &order.task);
            let run = async move {
                let error = executor.execute(&order).await.err().map(|error| error.code);
                executor.coord.update(|state| state.scheduler.answer(&order, error));
            };
            let call = self.coord.platform.spawn(run.instrument(span));
            if let Some(earlier_step) = state.calls.insert(id, call) {
                earlier_step.abort();
            }
        }
        dispatch.failed
    }

    async fn handle_failure(&self, task: &TaskFacts, error: ErrorCode) {
        match (error, task.key.segment()) {
            (ErrorCode::SegmentNotFound, Some(segment)) => {
                TargetObserver::new(self.coord.clone(), task.channel.collection)
                    .segment_not_found(segment)
                    .await;
            }
            (ErrorCode::SegmentRequestResourceFailed, _)
                if matches!(task.kind, TaskKind::Load | TaskKind::MoveSegment) =>
            {
                let until = self.coord.platform.now() + self.coord.settings.exhaustion_penalty;
                self.coord.update(|state| {
                    if let Some(node) = state.cluster.nodes.get_mut(&task.node) {
                        node.exhausted_until = until;
                    }
                    state.cluster.changes.note_content(task.channel.collection);
                });
            }
            _ => {}
        }
    }

    async fn execute(&self, order: &Order) -> Result<()> {
        let segment = order.task.key.segment().unwrap_or_default();
        let (target_id, channel) = (order.node.0, order.task.channel.to_wire());
        let sync = async |action| {
            let request = pb::SyncDistributionRequest { target_id, channel, action: Some(action) };
            self.coord.client(order.node)?.sync_distribution(request).await
        };
        match order.action {
            Action::Grow => self.load(order, segment, pb::LoadScope::Full).await,
            Action::LoadIndex => self.load(order, segment, pb::LoadScope::Index).await,
            Action::Reopen => self.load(order, segment, pb::LoadScope::Reopen).await,
            Action::Reduce => self.release(order, segment, pb::DataScope::Historical).await,
            Action::ReduceGrowing => self.release(order, segment, pb::DataScope::Streaming).await,
            Action::DropIndex => {
                let request = drop_request(
                    &order.task,
                    self.policy.drop_routing,
                    &self.coord.state.lock().cluster,
                )?;
                self.coord.client(NodeId(request.target_id))?.drop_index(request).await
            }
            Action::SetRoute => {
                if self.policy.routes_only_listed {
                    self.segment_info(segment).await?;
                }
                let (node_id, version) =
                    (order.task.source.unwrap_or_default().0, self.coord.new_version().0);
                sync(SyncAction::Set(pb::Route { segment_id: segment.0, node_id, version })).await
            }
            Action::RemoveRoute => sync(SyncAction::RemoveSegmentId(segment.0)).await,
            Action::Watch => self.watch(order).await,
            Action::Unsubscribe => {
                let request = pb::UnsubDmChannelRequest { target_id, channel };
                self.coord.client(order.node)?.unsub_dm_channel(request).await
            }
        }
        .map(drop)
    }

    /// The shard leader. A move fails if that changed between its two steps.
    fn leader_for(&self, order: &Order) -> Result<NodeId> {
        let state = &mut *self.coord.state.lock();
        let leader = leader(&order.task, &state.cluster)?;
        if !state.scheduler.keep_leader(order.id, leader) && self.policy.move_keeps_leader {
            return Err(ErrorCode::ServiceInternal.because("the leader changed"));
        }
        Ok(leader)
    }

    async fn segment_info(&self, segment: SegmentId) -> Result<pb::GetSegmentInfoResponse> {
        let request = pb::GetSegmentInfoRequest { segment_id: segment.0 };
        within(self.coord.settings.broker_timeout, self.coord.meta.get_segment_info(request)).await
    }

    async fn load(
        &self,
        order: &Order,
        segment: SegmentId,
        scope: pb::LoadScope,
    ) -> Result<pb::Ack> {
        let fresh = self.segment_info(segment).await?;
        let leader = self.leader_for(order)?;
        let request = pb::LoadSegmentsRequest {
            target_id: leader.0,
            dst_node_id: order.node.0,
            info: fresh.info,
            version: self.coord.new_version().0,
            need_transfer: true,
            scope: scope.into(),
            index_ids: fresh.index_ids,
            delegator_id: leader.0,
        };
        self.coord.client(leader)?.load_segments(request).await
    }

    async fn release(
        &self,
        order: &Order,
        segment: SegmentId,
        scope: pb::DataScope,
    ) -> Result<pb::Ack> {
        // Only a copy that belongs to no replica bypasses the delegators.
        let need_transfer = order.task.key.replica().is_some();
        let via_leader = need_transfer && scope == pb::DataScope::Historical;
        let mut target = if via_leader { self.leader_for(order)? } else { order.node };
        if via_leader && self.policy.releases_via_newest {
            target =
                newest_delegator(&order.task, &self.coord.state.lock().cluster).unwrap_or(target);
        }
        let request = pb::ReleaseSegmentsRequest {
            target_id: target.0,
            node_id: order.node.0,
            segment_id: segment.0,
            channel: order.task.channel.to_wire(),
            scope: scope.into(),
            need_transfer,
            has_readers: false,
        };
        self.coord.client(target)?.release_segments(request).await
    }

    async fn watch(&self, order: &Order) -> Result<pb::Ack> {
        let channel = order.task.channel;
        let view = {
            let cluster = &self.coord.state.lock().cluster;
            let collection = cluster.collections.get(&channel.collection);
            collection.and_then(|c| c.next.as_ref()?.view(channel))
        };
        let request = pb::WatchDmChannelsRequest {
            target_id: order.node.0,
            channel: channel.to_wire(),
            version: self.coord.new_version().0,
            view: Some(view.ok_or_else(|| ErrorCode::ChannelNotFound.because(channel))?),
        };
        self.coord.client(order.node)?.watch_dm_channels(request).await
    }
}

fn leader(task: &TaskFacts, cluster: &Cluster) -> Result<NodeId> {
    cluster.leader_for(task).ok_or_else(|| ErrorCode::ChannelNotFound.because(task.channel))
}

fn newest_delegator(task: &TaskFacts, cluster: &Cluster) -> Option<NodeId> {
    let delegators = cluster.delegators(cluster.replica_for(task)?, task.channel);
    delegators.max_by_key(|(_, view)| view.watch_version).map(|(node, _)| node)
}

fn drop_request(
    task: &TaskFacts,
    routing: DropRouting,
    cluster: &Cluster,
) -> Result<pb::DropIndexRequest> {
    let (target, need_transfer) = match routing {
        DropRouting::CachedWorkers => (leader(task, cluster)?, true),
        DropRouting::Holder => (task.node, false),
    };
    Ok(pb::DropIndexRequest {
        target_id: target.0,
        segment_id: task.key.segment().unwrap_or_default().0,
        channel: task.channel.to_wire(),
        index_ids: task.indexes.iter().map(|index| index.0).collect(),
        need_transfer,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Fixture, task};

    fn destination(fixture: &Fixture, routing: DropRouting) -> Result<(u64, bool), ErrorCode> {
        let request = drop_request(&task(TaskKind::DropIndex, 7, 2), routing, &fixture.cluster);
        request
            .map(|request| (request.target_id, request.need_transfer))
            .map_err(|error| error.code)
    }

    #[test]
    fn a_drop_for_the_holder_needs_no_shard_leader() {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        assert_eq!(destination(&fixture, DropRouting::Holder), Ok((2, false)));
        assert_eq!(
            destination(&fixture, DropRouting::CachedWorkers),
            Err(ErrorCode::ChannelNotFound)
        );
        fixture.delegator(1, 1, &[]);
        assert_eq!(destination(&fixture, DropRouting::Holder), Ok((2, false)));
        assert_eq!(destination(&fixture, DropRouting::CachedWorkers), Ok((1, true)));
    }
}
