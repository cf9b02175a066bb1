//! Requests that a delegator refuses, because they would make it fail reads.

use shardstorm_proto::pb;
use shardstorm_types::{ErrorCode, NodeId, Result, SegmentId, Version};

use crate::state::Delegator;

/// `view_sync=checked`: fails for a view that is older than the delegator's, or that would take it
/// out of service.
pub(crate) fn check_view(delegator: &Delegator, view: &pb::TargetView) -> Result<()> {
    if delegator.synced_version().is_some_and(|synced| Version(view.target_version) < synced) {
        return Err(ErrorCode::ServiceInternal.because("the delegator has a newer view"));
    }
    let mut sealed = view.sealed_ids.iter().copied().map(SegmentId);
    match sealed.find(|&id| delegator.is_serviceable() && delegator.worker_of(id).is_none()) {
        Some(unrouted) => Err(ErrorCode::SegmentNotLoaded.because(unrouted)),
        None => Ok(()),
    }
}

/// `release=serving-set` and `release_fence=all-routes`: fails if a read that began now would use
/// this copy.
pub(crate) fn refuse_if_served(
    delegator: &Delegator,
    segment: SegmentId,
    worker: NodeId,
) -> Result<()> {
    let is_served = delegator.is_serviceable()
        && delegator.has_in_view(segment)
        && delegator.worker_of(segment) == Some(worker);
    match is_served {
        true => Err(ErrorCode::ServiceInternal.because(format_args!("{segment} is served"))),
        false => Ok(()),
    }
}
