//! The release fence: a worker frees a copy only once every delegator has let go of it.
//!
//! A delegator gets a route only by calling the worker, so the worker knows all who may have one,
//! whichever replica they are in and whatever the coordinator last heard of them.

use shardstorm_platform::wait_until;
use shardstorm_proto::pb;
use shardstorm_types::{ChannelId, ErrorCode, NodeId, Result, SegmentId};

use super::refuse_if_served;
use crate::node::{Node, Worker};

/// Marks a load or a new route as on its way through this node's delegator.
pub(crate) struct Forwarding<'a> {
    node: &'a Node,
    copy: (SegmentId, NodeId),
}

impl Drop for Forwarding<'_> {
    fn drop(&mut self) {
        self.node.change(|state| {
            if let Some(calls @ 2..) = state.forwarding.remove(&self.copy) {
                state.forwarding.insert(self.copy, calls - 1);
            }
        });
    }
}

pub(crate) fn begin_forwarding(node: &Node, segment: SegmentId, worker: NodeId) -> Forwarding<'_> {
    node.change(|state| *state.forwarding.entry((segment, worker)).or_default() += 1);
    Forwarding { node, copy: (segment, worker) }
}

/// The worker's side. When this returns, no delegator has or is about to get a route to the
/// copy, so the caller must free it before it awaits anything.
pub(crate) async fn recall_routes(
    node: &Node,
    channel: ChannelId,
    segment: SegmentId,
) -> Result<()> {
    loop {
        let Some(grant) = node.state().grants.first(segment) else {
            return Ok(());
        };
        let request = pb::ReleaseRouteRequest {
            target_id: grant.delegator.0,
            channel: channel.to_wire(),
            segment_id: segment.0,
            worker_id: node.id.0,
        };
        let answer = match node.worker(grant.delegator).await {
            Ok(Worker::Local) => release_route(node, request).await,
            Ok(Worker::Remote(client)) => client.release_route(request).await.map(drop),
            Err(error) => Err(error),
        };
        match answer {
            Err(error) if error.code != ErrorCode::NodeNotFound => return Err(error),
            _ => node.change(|state| state.grants.revoke(segment, grant)),
        }
    }
}

/// The delegator's side. It also waits for the reads of a delegator that is gone by now.
pub(crate) async fn release_route(node: &Node, request: pb::ReleaseRouteRequest) -> Result<()> {
    let channel = ChannelId::from_wire(request.channel);
    let segment = SegmentId(request.segment_id);
    let worker = NodeId(request.worker_id);
    let let_go = async {
        node.update(|state| {
            // The worker may already have answered a load, and this request overtaken that answer.
            if state.forwarding.contains_key(&(segment, worker)) {
                return Err(ErrorCode::ServiceInternal.because("a route is being set"));
            }
            if let Some(delegator) = state.delegators.get_mut(&channel) {
                refuse_if_served(delegator, segment, worker)?;
                delegator.release_route(segment, worker, &mut state.events);
            }
            Ok(state.last_read)
        })
    };
    let last = node.stamped(let_go).await?;
    let is_over = || {
        let state = node.state();
        state.reads.range(..=last).all(|(_, &of)| of != channel).then_some(())
    };
    wait_until(&node.changed, is_over).await;
    Ok(())
}
