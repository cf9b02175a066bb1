//! The node's answer to GetDataDistribution. Models that handler in `querynodev2/services.go`.

use shardstorm_proto::pb;
use shardstorm_types::{ChannelId, SegmentId, Version};

use crate::node::Node;
use crate::state::{State, Unreported};

pub(crate) fn answer(
    state: &mut State,
    node: &Node,
    request: &pb::GetDataDistributionRequest,
) -> pb::GetDataDistributionResponse {
    let last_seen = Version(request.last_update_ts);
    let distribution = (last_seen == Version::NONE || last_seen < state.stamp).then(|| {
        let report_id = state.unreported.last_report_id + 1;
        let fresh = Unreported { last_report_id: report_id, ..Unreported::default() };
        let mut changed = std::mem::replace(&mut state.unreported, fresh);
        let is_delta =
            request.known_report_id != 0 && request.known_report_id == changed.last_report_id;
        if !is_delta {
            changed.segments = state.segments.ids().collect();
            changed.channels = state.delegators.keys().copied().collect();
        }
        let mut report = pb::Distribution {
            memory_capacity: state.ledger.memory.capacity.0,
            cpus: node.config.cpus,
            report_id,
            is_delta,
            ..Default::default()
        };
        for segment in changed.segments {
            match state.segments.report(segment) {
                Some(copy) => report.segments.push(copy),
                None => report.removed_segment_ids.push(segment.0),
            }
        }
        for channel in changed.channels {
            match state.delegators.get(&channel) {
                Some(delegator) => report.leader_views.push(delegator.report()),
                None => report.removed_channels.push(channel.to_wire()),
            }
        }
        report
    });
    let fetch = |(segment, channel): (&SegmentId, &ChannelId)| pb::Fetch {
        segment_id: segment.0,
        channel: channel.to_wire(),
    };
    pb::GetDataDistributionResponse {
        status: None,
        last_modify_ts: state.stamp.0,
        distribution,
        fetches: state.fetching.iter().map(fetch).collect(),
        headroom: Some(pb::Headroom {
            free_bytes: state.ledger.headroom().0,
            load_peak: node.reserve_factor(),
        }),
    }
}
