//! When a delegator takes routes offline.
//!
//! Models the callers of `markSegmentOffline` in `querynodev2/delegator`.

use shardstorm_proto::pb;
use shardstorm_types::{ChannelId, ErrorCode, NodeId, OfflineRoutes, SegmentId};

use crate::node::Node;
use crate::state::Delegator;

impl Node {
    /// Returns the error that the delegator gives its caller.
    pub(crate) fn note_failed_read(
        &self,
        channel: ChannelId,
        worker: NodeId,
        asked: &[SegmentId],
        error: ErrorCode,
    ) -> ErrorCode {
        if matches!(error, ErrorCode::NodeNotFound | ErrorCode::NodeNotMatch) {
            self.update(|state| {
                if let Some(delegator) = state.delegators.get_mut(&channel) {
                    let rule = self.policy.offline_routes;
                    delegator.lose_read(worker, asked, rule, &mut state.events);
                }
            });
        }
        // A failure of the transport must not pass for one of the call to the delegator itself.
        if error == ErrorCode::ServiceUnavailable { ErrorCode::ServiceInternal } else { error }
    }

    /// Stands in for passing new deletes on, which fails at the workers that are gone. Where reads
    /// take routes offline, they find those first.
    pub(crate) async fn forward_deletes(&self, channel: ChannelId) {
        if self.policy.offline_routes != OfflineRoutes::OnDelete {
            return;
        }
        let workers = self.state().delegators.get(&channel).map(Delegator::workers);
        for worker in workers.into_iter().flatten().filter(|&worker| worker != self.id) {
            let request = pb::SessionRequest { node_id: worker.0 };
            let session = self.meta.with_attempts(1).get_session(request).await;
            if session.is_err_and(|error| error.code == ErrorCode::NodeNotFound) {
                self.update(|state| {
                    if let Some(delegator) = state.delegators.get_mut(&channel) {
                        delegator.lose_worker(worker, &mut state.events);
                    }
                });
                self.move_stamp();
            }
        }
    }
}
