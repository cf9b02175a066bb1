//! The worker's side of the RPCs: it loads, reads and releases sealed segments.
//!
//! Models the paths of `querynodev2/services.go` and `handlers.go` that need no transfer.

pub(crate) mod loader;
mod transfer;

use std::time::Duration;

use shardstorm_proto::pb;
use shardstorm_types::event::NodeEvent;
use shardstorm_types::{
    ChannelId, DropErrors, ErrorCode, IndexId, ReleaseFence, Result, SegmentId,
};

use crate::hardened;
use crate::node::Node;

/// How long a worker takes over its part of a read.
const READ_TIME: Duration = Duration::from_millis(10);

impl Node {
    /// Releasing an absent segment succeeds.
    pub(crate) async fn release(&self, request: pb::ReleaseSegmentsRequest) -> Result<()> {
        let release = async {
            let segment = SegmentId(request.segment_id);
            if self.policy.release_fence == ReleaseFence::AllRoutes {
                hardened::recall_routes(self, ChannelId::from_wire(request.channel), segment)
                    .await?;
            }
            self.update(|state| {
                let (bytes, mapped) = state.segments.remove(segment, &mut state.events);
                // Memory that is being read cannot be freed now, and leaks because the segment is forgotten.
                if !request.has_readers {
                    state.ledger.memory.data -= bytes;
                    state.ledger.disk -= mapped;
                }
            });
            Ok(())
        };
        self.stamped(release).await
    }

    pub(crate) async fn drop_indexes(&self, request: pb::DropIndexRequest) -> Result<()> {
        let result = self.drop_in_turn(&request);
        if result.is_ok() || self.policy.stamps_failed_drops {
            self.move_stamp();
        }
        match self.policy.drop_errors {
            DropErrors::Ignored => Ok(()),
            DropErrors::Reported => result,
        }
    }

    /// An absent segment or an unknown index is a success. What was dropped before an error
    /// stays dropped.
    fn drop_in_turn(&self, request: &pb::DropIndexRequest) -> Result<()> {
        let channel = ChannelId::from_wire(request.channel);
        let segment = SegmentId(request.segment_id);
        self.update(|state| {
            let named = request.index_ids.iter().copied().map(IndexId);
            let held: Vec<_> = named.filter(|&id| state.segments.has_index(segment, id)).collect();
            let fails_after = self.platform.failpoints().drop_index_error(channel, held.len());
            for &index in &held[..fails_after.unwrap_or(held.len())] {
                state.segments.detach(segment, index, &mut state.ledger, &mut state.events);
            }
            let Some(dropped) = fails_after else { return Ok(()) };
            state.events.push(NodeEvent::DropFailed { segment, dropped: dropped as u32 });
            Err(ErrorCode::Segcore.because(format_args!("cannot drop {}", held[dropped])))
        })
    }

    pub(crate) async fn query_segments(
        &self,
        request: pb::QuerySegmentsRequest,
    ) -> Result<pb::QuerySegmentsResponse> {
        let channel = ChannelId::from_wire(request.channel);
        let segments = request.segment_ids.into_iter().map(SegmentId).collect();
        let rows = self.change(|state| state.segments.read(channel, segments))?;
        let slowdown = || self.platform.failpoints().read_slowdown(channel);
        transfer::simulate_work(self, READ_TIME.as_secs_f64(), slowdown).await;
        Ok(pb::QuerySegmentsResponse { status: None, rows: rows.into() })
    }
}
