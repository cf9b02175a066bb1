//! The distribution ("dist"): the last that the coordinator heard from each node.
//!
//! Models `querycoordv2/meta/segment_dist_manager.go` and `channel_dist_manager.go`.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use litemap::LiteMap;
use shardstorm_proto::pb;
use shardstorm_types::{Bytes, ChannelId, IndexId, NodeId, SegmentId, Version};

use super::Target;
use super::in_order::{InOrder, OfSegment};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct NodeDist {
    pub(crate) segments: BTreeMap<SegmentId, SegmentCopy>,
    pub(crate) delegators: BTreeMap<ChannelId, LeaderView>,
    pub(crate) memory: Bytes,
    pub(crate) cpus: u32,
    /// Of all collections together, sealed and growing.
    pub(crate) rows: i64,
    /// How many of the delegators are not serviceable.
    pub(crate) unserviceable: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SegmentCopy {
    pub(crate) channel: ChannelId,
    pub(crate) version: Version,
    pub(crate) indexes: Vec<IndexId>,
}

/// A delegator's report.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LeaderView {
    pub(crate) watch_version: Version,
    pub(crate) target_version: Version,
    pub(crate) serviceable: bool,
    pub(crate) catching_up: bool,
    /// `None` for a route that is offline.
    pub(crate) routes: LiteMap<SegmentId, Option<NodeId>>,
    pub(crate) growing: BTreeMap<SegmentId, Range<u64>>,
    /// The routed segments outside the readable view. Only the serving-set rule has them sent.
    pub(crate) idle: BTreeSet<SegmentId>,
}

impl LeaderView {
    pub(crate) fn worker(&self, segment: SegmentId) -> Option<NodeId> {
        self.routes.get(&segment).copied().flatten()
    }

    /// Does what [`Self::worker`] does, for each of a list that is mostly in order.
    pub(crate) fn workers(&self, segments: &[SegmentId]) -> impl Iterator<Item = Option<NodeId>> {
        let mut routes = InOrder::new(self.routes.as_slice());
        segments.iter().map(move |&segment| routes.get(segment)?.1)
    }

    pub(crate) fn growing_rows(&self) -> i64 {
        self.growing.values().map(|rows| (rows.end - rows.start) as i64).sum()
    }

    /// Whether the two are equal but for their target versions.
    pub(crate) fn has_same_content(&self, other: &Self) -> bool {
        let Self {
            watch_version,
            target_version: _,
            serviceable,
            catching_up,
            routes,
            growing,
            idle,
        } = self;
        (*watch_version, *serviceable, *catching_up)
            == (other.watch_version, other.serviceable, other.catching_up)
            && (routes, growing, idle) == (&other.routes, &other.growing, &other.idle)
    }
}

/// One node's answer to a pull. `None` stands for what is gone.
#[derive(Default)]
pub(crate) struct DistUpdate {
    /// If not, whatever it leaves out is gone too.
    pub(crate) is_delta: bool,
    pub(crate) segments: Vec<(SegmentId, Option<SegmentCopy>)>,
    pub(crate) delegators: Vec<(ChannelId, Option<LeaderView>)>,
    pub(crate) memory: Bytes,
    pub(crate) cpus: u32,
}

impl From<pb::Distribution> for DistUpdate {
    fn from(report: pb::Distribution) -> Self {
        let copy = |info: pb::SegmentVersionInfo| {
            let (channel, version) = (ChannelId::from_wire(info.channel), Version(info.version));
            let indexes = info.index_ids.into_iter().map(IndexId).collect();
            (SegmentId(info.segment_id), Some(SegmentCopy { channel, version, indexes }))
        };
        let route = |r: &pb::Route| {
            (SegmentId(r.segment_id), (r.node_id != 0).then_some(NodeId(r.node_id)))
        };
        let delegator = |view: pb::LeaderView| {
            let described = LeaderView {
                watch_version: Version(view.watch_version),
                target_version: Version(view.target_version),
                serviceable: view.serviceable,
                catching_up: view.catching_up,
                routes: view.routes.iter().map(route).collect(),
                growing: view
                    .growing
                    .iter()
                    .map(|g| (SegmentId(g.segment_id), g.start..g.end))
                    .collect(),
                idle: view.idle_ids.into_iter().map(SegmentId).collect(),
            };
            (ChannelId::from_wire(view.channel), Some(described))
        };
        let released = report.removed_segment_ids.into_iter().map(|id| (SegmentId(id), None));
        let stopped =
            report.removed_channels.into_iter().map(|id| (ChannelId::from_wire(id), None));
        Self {
            is_delta: report.is_delta,
            segments: report.segments.into_iter().map(copy).chain(released).collect(),
            delegators: report.leader_views.into_iter().map(delegator).chain(stopped).collect(),
            memory: Bytes(report.memory_capacity),
            cpus: report.cpus,
        }
    }
}

/// The same facts by collection, so that reading one collection does not scan the others.
#[derive(Debug, Default)]
pub(crate) struct CollectionDist {
    pub(crate) holdings: Holdings,
    /// The nodes that run a delegator of each channel, in order.
    pub(crate) delegators: BTreeMap<ChannelId, Vec<NodeId>>,
    /// Only the nodes that hold something have one.
    pub(crate) shares: BTreeMap<NodeId, Share>,
}

/// A copy and where it is. Copies sort by segment, and then by load version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Holding {
    pub(crate) segment: SegmentId,
    pub(crate) version: Version,
    pub(crate) node: NodeId,
    pub(crate) channel: ChannelId,
}

impl OfSegment for Holding {
    fn segment(&self) -> SegmentId {
        self.segment
    }
}

/// The copies of one collection.
#[derive(Debug, Default)]
pub(crate) struct Holdings {
    set: BTreeSet<Holding>,
    /// The same, which is far quicker to walk. It is made on the first walk after a change.
    list: OnceCell<Vec<Holding>>,
    /// How many copies have each list of indexes.
    by_indexes: BTreeMap<Vec<IndexId>, usize>,
}

impl Holdings {
    pub(super) fn insert(&mut self, holding: Holding, indexes: &[IndexId]) {
        self.list.take();
        self.set.insert(holding);
        match self.by_indexes.get_mut(indexes) {
            Some(copies) => *copies += 1,
            None => _ = self.by_indexes.insert(indexes.to_vec(), 1),
        }
    }

    pub(super) fn remove(&mut self, holding: Holding, indexes: &[IndexId]) {
        self.list.take();
        self.set.remove(&holding);
        match self.by_indexes.get_mut(indexes) {
            Some(copies @ 2..) => *copies -= 1,
            _ => _ = self.by_indexes.remove(indexes),
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.set.len()
    }

    pub(crate) fn all(&self) -> &[Holding] {
        self.list.get_or_init(|| self.set.iter().copied().collect())
    }

    pub(super) fn holders(
        &self,
        channel: ChannelId,
        segment: SegmentId,
    ) -> impl Iterator<Item = NodeId> {
        let first = Holding { segment, version: Version::NONE, node: NodeId(0), channel };
        self.set.range(first..).take_while(move |own| own.segment == segment).map(|own| own.node)
    }

    /// Whether these are just the `copies`, which are in order and have their indexes.
    pub(super) fn are(&self, copies: &[(Holding, &[IndexId])]) -> bool {
        let count = |indexes: &[IndexId]| copies.iter().filter(|(_, own)| *own == indexes).count();
        self.set.iter().eq(copies.iter().map(|(holding, _)| holding))
            && self.by_indexes.values().sum::<usize>() == copies.len()
            && self.by_indexes.iter().all(|(indexes, &copies)| count(indexes) == copies)
    }

    pub(crate) fn all_have_just(&self, indexes: &[IndexId]) -> bool {
        self.by_indexes.keys().all(|own| own == indexes)
    }
}

/// What one node holds of one collection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Share {
    pub(crate) copies: i64,
    pub(crate) delegators: i64,
    /// Row counts come from the targets, so a segment that is in neither counts for nothing.
    pub(crate) sealed_rows: i64,
    pub(crate) growing_rows: i64,
}

impl CollectionDist {
    /// The segments of `target` that no node at all reports, in order.
    pub(crate) fn lacks(&self, target: &Target) -> Vec<SegmentId> {
        target.lacking_in(self.holdings.all())
    }
}
