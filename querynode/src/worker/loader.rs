//! Loads: they reserve memory, fetch their data, and may be cancelled.
//!
//! Models `querynodev2/segments/segment_loader.go`.

use std::sync::Arc;

use shardstorm_platform::{Detached, Hang, Latch, wait_until};
use shardstorm_proto::pb;
use shardstorm_types::event::NodeEvent;
use shardstorm_types::{
    Bytes, ChannelId, ErrorCode, IndexId, NodeId, ReleaseFence, Result, SegmentId, Version,
};

use super::transfer::transfer;
use crate::node::Node;
use crate::state::State;

pub(crate) fn load(node: &Arc<Node>, request: pb::LoadSegmentsRequest) -> Detached<Result<()>> {
    let platform = &node.platform;
    let node = node.clone();
    let segment = SegmentId(request.info.as_ref().map_or(0, |info| info.segment_id));
    let delegator = NodeId(request.delegator_id);
    let load = async move |abandoned: Arc<Latch>| {
        node.stamped(load_unstamped(&node, &request, &abandoned)).await?;
        if node.policy.release_fence == ReleaseFence::AllRoutes
            && node.state().segments.has(segment)
        {
            node.change(|state| state.grants.grant(segment, delegator, state.stamp));
        }
        Ok(())
    };
    platform.detach_cancellable(load)
}

pub(crate) fn info_of(request: &pb::LoadSegmentsRequest) -> Result<&pb::SegmentLoadInfo> {
    request.info.as_ref().ok_or_else(|| ErrorCode::ParameterInvalid.because("no segment"))
}

async fn load_unstamped(
    node: &Node,
    request: &pb::LoadSegmentsRequest,
    abandoned: &Latch,
) -> Result<()> {
    let scope = request.scope();
    let info = info_of(request)?;
    let channel = ChannelId::from_wire(info.channel);
    let segment = SegmentId(info.segment_id);
    if scope == pb::LoadScope::Delta {
        // Milvus skips a segment that is not there, and so may route to a copy that is gone.
        let succeeds =
            node.policy.release_fence == ReleaseFence::Leader || node.state().segments.has(segment);
        return succeeds.then_some(()).ok_or_else(|| ErrorCode::SegmentNotLoaded.because(segment));
    }
    if scope == pb::LoadScope::Full && node.platform.failpoints().segment_not_found(channel) {
        return Err(ErrorCode::SegmentNotFound.because(segment));
    }
    // A second load of a segment waits for the first, and then mostly finds nothing to do.
    let to_fetch = wait_until(&node.changed, || {
        let state = node.state();
        let to_fetch = bytes_to_fetch(&state, info, scope);
        (to_fetch.is_none() || !state.loading.contains(&segment)).then_some(to_fetch)
    });
    let Some(bytes) = node.unless_abandoned(abandoned, to_fetch).await? else { return Ok(()) };
    let whole_request: Bytes = info.indexes.iter().map(|index| Bytes(index.bytes)).sum();
    let [mapped, deferred, estimate] =
        [info.mapped_bytes, info.deferred_bytes, info.estimate_bytes]
            .map(|part| Bytes(if scope == pb::LoadScope::Full { part } else { 0 }));
    let need = match estimate {
        Bytes::ZERO => {
            bytes.saturating_sub(mapped).max(whole_request).scaled(node.reserve_factor())
        }
        _ => estimate + whole_request.scaled(node.reserve_factor()),
    };
    admit(node, channel, segment, need, bytes, mapped)?;
    let fetch = async {
        node.platform.failpoints().hang(Hang::Load, channel).await;
        transfer(node, channel, segment, bytes.saturating_sub(deferred)).await;
    };
    let fetched = node.unless_abandoned(abandoned, fetch).await;
    node.update(|state| {
        state.loading.remove(&segment);
        state.fetching.remove(&segment);
        state.ledger.memory.reserved -= need;
        state.events.push(NodeEvent::Unreserved { segment });
        let State { segments, ledger, events, .. } = state;
        if fetched.is_err() {
            ledger.disk -= mapped;
            return fetched;
        }
        match scope {
            pb::LoadScope::Full => segments.insert(info, Version(request.version), ledger, events),
            pb::LoadScope::Reopen => {
                let is_unlisted = |index: &IndexId| !request.index_ids.contains(&index.0);
                let unlisted: Vec<_> = segments.indexes(segment).filter(is_unlisted).collect();
                for index in unlisted {
                    segments.detach(segment, index, ledger, events);
                }
            }
            pb::LoadScope::Index | pb::LoadScope::Delta => {}
        }
        info.indexes.iter().try_for_each(|index| segments.attach(segment, index, ledger, events))
    })
}

fn admit(
    node: &Node,
    channel: ChannelId,
    segment: SegmentId,
    need: Bytes,
    bytes: Bytes,
    mapped: Bytes,
) -> Result<()> {
    node.update(|state| {
        let before = state.ledger;
        let admitted = state.ledger.reserve(need, mapped);
        state.events.push(match &admitted {
            Ok(()) => {
                state.loading.insert(segment);
                NodeEvent::Reserved { channel, segment, bytes: need }
            }
            Err(error) => NodeEvent::LoadRefused {
                channel,
                segment,
                need,
                bytes: bytes.saturating_sub(mapped),
                error: error.code,
                is_of_disk: before.admit(need).is_ok(),
            },
        });
        admitted
    })
}

/// `None` if the load would change nothing.
fn bytes_to_fetch(
    state: &State,
    info: &pb::SegmentLoadInfo,
    scope: pb::LoadScope,
) -> Option<Bytes> {
    let segment = SegmentId(info.segment_id);
    let is_missing =
        |index: &&pb::IndexInfo| !state.segments.has_index(segment, IndexId(index.index_id));
    let mut missing =
        info.indexes.iter().filter(is_missing).map(|index| Bytes(index.bytes)).peekable();
    match (scope, state.segments.has(segment)) {
        (pb::LoadScope::Full, false) => Some(Bytes(info.bytes) + missing.sum()),
        (pb::LoadScope::Index, true) if missing.peek().is_some() => Some(missing.sum()),
        (pb::LoadScope::Reopen, true) => Some(missing.sum()),
        _ => None,
    }
}
