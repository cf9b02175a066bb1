//! A snapshot of what a collection should have loaded. It holds no placement and no index state.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardstorm_proto::{ChannelId, Position, SegmentId, Version, pb};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Target {
    /// Every pull makes a new one, even with the same content.
    pub(crate) version: Version,
    pub(crate) channels: BTreeMap<ChannelId, TargetChannel>,
    /// Every sealed segment, with its row count.
    pub(crate) rows: BTreeMap<SegmentId, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TargetChannel {
    pub(crate) seek_position: Position,
    pub(crate) sealed: Vec<SegmentId>,
    pub(crate) growing: Vec<SegmentId>,
}

impl Target {
    pub(crate) fn new(version: Version, channels: &[pb::ChannelInfo]) -> Self {
        let sealed = channels.iter().flat_map(|channel| &channel.sealed);
        let describe = |info: &pb::ChannelInfo| {
            let channel = TargetChannel {
                seek_position: info.seek_position.into(),
                sealed: info.sealed.iter().map(|segment| SegmentId(segment.segment_id)).collect(),
                growing: info.growing_ids.iter().copied().map(SegmentId).collect(),
            };
            (ChannelId::from_wire(info.channel), channel)
        };
        Self {
            version,
            channels: channels.iter().map(describe).collect(),
            rows: sealed.map(|segment| (SegmentId(segment.segment_id), segment.num_rows)).collect(),
        }
    }

    pub(crate) fn segments(&self) -> impl Iterator<Item = SegmentId> {
        self.rows.keys().copied()
    }

    /// What a delegator of `channel` is told of this target.
    pub(crate) fn view(&self, channel: ChannelId) -> Option<pb::TargetView> {
        self.channels.get(&channel).map(|channel| pb::TargetView {
            target_version: self.version.0,
            sealed_ids: channel.sealed.iter().map(|segment| segment.0).collect(),
            checkpoint: channel.seek_position.into(),
        })
    }
}
