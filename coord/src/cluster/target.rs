//! A snapshot of what a collection should have loaded. It holds no placement and no index state.
//!
//! Models `querycoordv2/meta/target.go`.

use std::collections::BTreeMap;

use litemap::LiteMap;
use serde::{Deserialize, Serialize};
use shardstorm_proto::pb;
use shardstorm_types::{Bytes, ChannelId, LogId, Position, SegmentId, Version};

use super::in_order::{InOrder, OfSegment};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Target {
    /// Every pull gives a new version, even if the content is the same.
    pub(crate) version: Version,
    pub(crate) channels: BTreeMap<ChannelId, TargetChannel>,
    /// Every sealed segment.
    pub(crate) sizes: LiteMap<SegmentId, Size>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TargetChannel {
    /// The target's version, or a later one if this shard was promoted alone.
    pub(crate) version: Version,
    pub(crate) log: LogId,
    pub(crate) seek_position: Position,
    pub(crate) sealed: Vec<SegmentId>,
    pub(crate) growing: Vec<SegmentId>,
    /// The segments that compactions have replaced with sealed ones.
    #[serde(default)]
    pub(crate) dropped: Vec<SegmentId>,
    /// As it was at the pull. A saved target has none, since only next is sent to delegators.
    #[serde(skip)]
    backlog: Option<pb::Backlog>,
    /// The compactions since current that this target includes, but could defer.
    pub(crate) swaps: Vec<Swap>,
    /// The segments that stand in for the outputs of compactions that it has put off.
    pub(crate) stand_ins: Vec<SegmentId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Size {
    pub(crate) rows: u64,
    pub(crate) resident: Bytes,
}

/// Segments of current, and newer ones that hold exactly the same rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Swap {
    pub(crate) inputs: Vec<SegmentId>,
    pub(crate) outputs: Vec<SegmentId>,
    /// The inputs that cannot be loaded any more.
    pub(crate) erased: Vec<SegmentId>,
}

impl Target {
    pub(crate) fn new(version: Version, channels: &[pb::ChannelInfo]) -> Self {
        let sealed = channels.iter().flat_map(|channel| &channel.sealed);
        let describe = |info: &pb::ChannelInfo| {
            let channel = TargetChannel {
                version,
                log: LogId(info.log_id),
                seek_position: info.seek_position.into(),
                sealed: info.sealed.iter().map(|segment| SegmentId(segment.segment_id)).collect(),
                growing: info.growing_ids.iter().copied().map(SegmentId).collect(),
                dropped: info.dropped_ids.iter().copied().map(SegmentId).collect(),
                backlog: info.backlog,
                swaps: Vec::new(),
                stand_ins: Vec::new(),
            };
            (ChannelId::from_wire(info.channel), channel)
        };
        let size = |segment: &pb::TargetSegment| {
            let size = Size { rows: segment.num_rows, resident: Bytes(segment.resident_bytes) };
            (SegmentId(segment.segment_id), size)
        };
        Self {
            version,
            channels: channels.iter().map(describe).collect(),
            sizes: sealed.map(size).collect(),
        }
    }

    pub(crate) fn segments(&self) -> impl Iterator<Item = SegmentId> {
        self.sizes.keys().copied()
    }

    /// Whether the two are equal but for their versions.
    pub(crate) fn has_same_content(&self, other: &Self) -> bool {
        let same_part = |(one, other): (&TargetChannel, &TargetChannel)| {
            (one.seek_position, &one.growing, &one.stand_ins)
                == (other.seek_position, &other.growing, &other.stand_ins)
        };
        self.sizes == other.sizes
            && self.channels.keys().eq(other.channels.keys())
            && self.channels.values().zip(other.channels.values()).all(same_part)
    }

    /// Whether the two also tell each delegator the same of what it has to catch up on.
    pub(crate) fn repeats(&self, other: &Self) -> bool {
        let backlog = |part: &TargetChannel| part.backlog;
        self.has_same_content(other)
            && self.channels.values().map(backlog).eq(other.channels.values().map(backlog))
    }

    pub(crate) fn set_version(&mut self, version: Version) {
        self.version = version;
        self.channels.values_mut().for_each(|channel| channel.version = version);
    }

    /// Replaces this target's part for one channel with `other`'s.
    pub(crate) fn take_channel(&mut self, channel: ChannelId, other: &Self) {
        let Some(part) = other.channels.get(&channel) else { return };
        let old = self.channels.insert(channel, part.clone());
        self.remove_sizes(old.map(|old| old.sealed).unwrap_or_default());
        self.sizes.extend(part.sealed.iter().map(|id| (*id, other.sizes[id])));
    }

    /// Its segments that are not among the `copies`. Both are in order.
    pub(super) fn lacking_in(&self, copies: &[impl OfSegment]) -> Vec<SegmentId> {
        let mut held = InOrder::new(copies);
        self.segments().filter(|&segment| held.get(segment).is_none()).collect()
    }

    pub(crate) fn remove_sizes(&mut self, mut segments: Vec<SegmentId>) {
        segments.sort();
        let mut gone = InOrder::new(&segments);
        self.sizes.retain(|&segment, _| gone.get(segment).is_none());
    }

    /// What a delegator of `channel` is told of this target.
    pub(crate) fn view(&self, channel: ChannelId) -> Option<pb::TargetView> {
        self.channels.get(&channel).map(|channel| pb::TargetView {
            target_version: channel.version.0,
            sealed_ids: channel.sealed.iter().map(|segment| segment.0).collect(),
            checkpoint: channel.seek_position.into(),
            backlog: channel.backlog,
        })
    }
}
