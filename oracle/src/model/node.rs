//! What one node really holds, from its own events.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::{EitherOrBoth, Itertools};
use shardstorm_types::event::{Memory, NodeEvent};
use shardstorm_types::{
    Bytes, ChannelId, Cursor, Host, IndexId, NodeId, ReadId, SegmentId, Timestamp, Version,
};

use super::Segment;

pub(crate) struct Node {
    pub(crate) host: Host,
    pub(crate) draining_since: Option<Timestamp>,
    pub(crate) load_ended_at: Timestamp,
    /// As the node's ledger has it.
    pub(crate) memory: Memory,
    /// The size of the copies, growing segments and deletes below.
    pub(crate) data: Bytes,
    /// The sum of the loads below.
    pub(crate) reserved: Bytes,
    pub(crate) copies: BTreeMap<SegmentId, SegmentCopy>,
    pub(crate) loads: BTreeMap<SegmentId, Load>,
    pub(crate) delegators: BTreeMap<ChannelId, Delegator>,
}

pub(crate) struct SegmentCopy {
    pub(crate) channel: ChannelId,
    pub(crate) bytes: Bytes,
    pub(crate) indexes: BTreeMap<IndexId, Bytes>,
}

pub(crate) struct Load {
    pub(crate) channel: ChannelId,
    pub(crate) reserved: Bytes,
    pub(crate) since: Timestamp,
    pub(super) is_fetching: bool,
}

#[derive(Default)]
pub(crate) struct Delegator {
    pub(crate) watch_version: Version,
    pub(crate) started_at: Timestamp,
    pub(crate) version: Version,
    /// In order.
    pub(crate) view: Arc<[SegmentId]>,
    /// The revision of the view's newest segment. A target is one snapshot of the catalogue, so
    /// the view holds everything that was sealed up to then, or its descendants.
    pub(crate) view_revision: u64,
    pub(crate) view_changed_at: Timestamp,
    /// When the segments that a read covers, or their workers, last changed.
    pub(crate) snapshot_changed_at: Timestamp,
    /// The online routes.
    pub(crate) routes: BTreeMap<SegmentId, NodeId>,
    pub(crate) is_serviceable: bool,
    pub(crate) has_served: bool,
    pub(crate) growing: BTreeMap<SegmentId, Bytes>,
    pub(crate) deletes: Bytes,
    /// Any other segment of the view is known to be on the node that its route names. So a large view
    /// is not walked for each event.
    doubts: RefCell<Vec<SegmentId>>,
    reads: BTreeMap<ReadId, Snapshot>,
}

/// What a read in flight covers.
struct Snapshot {
    view: Arc<[SegmentId]>,
    /// The routes that have changed since it began, as they were then.
    old_routes: BTreeMap<SegmentId, Option<NodeId>>,
}

impl SegmentCopy {
    pub(crate) fn total(&self) -> Bytes {
        self.bytes + self.indexes.values().copied().sum()
    }
}

impl Delegator {
    pub(crate) fn has_in_view(&self, segment: SegmentId) -> bool {
        self.view.binary_search(&segment).is_ok()
    }

    fn worker(&self, segment: SegmentId) -> Option<NodeId> {
        self.routes.get(&segment).copied()
    }

    pub(crate) fn reads_from(&self, segment: SegmentId, worker: NodeId) -> bool {
        self.has_in_view(segment) && self.worker(segment) == Some(worker)
    }

    pub(crate) fn has_reads(&self) -> bool {
        !self.reads.is_empty()
    }

    pub(crate) fn has_pinned(&self, segment: SegmentId, worker: NodeId) -> bool {
        self.reads.values().any(|Snapshot { view, old_routes }| {
            let route = old_routes.get(&segment).copied().unwrap_or_else(|| self.worker(segment));
            route == Some(worker) && view.binary_search(&segment).is_ok()
        })
    }

    /// `holds` says whether a node has a copy of a segment.
    pub(super) fn is_whole(&self, holds: impl Fn(NodeId, SegmentId) -> bool) -> bool {
        let is_no_gap = |&mut id: &mut SegmentId| {
            self.worker(id).is_some_and(|worker| holds(worker, id)) || !self.has_in_view(id)
        };
        let mut doubts = self.doubts.borrow_mut();
        while doubts.pop_if(is_no_gap).is_some() {}
        doubts.is_empty()
    }

    /// The segment may no longer be where its route says.
    pub(super) fn doubt(&self, segment: SegmentId) {
        if self.has_in_view(segment) {
            self.doubts.borrow_mut().push(segment);
        }
    }

    pub(super) fn doubt_routes_to(&self, lost: NodeId) {
        self.routes
            .iter()
            .filter(|&(_, &worker)| worker == lost)
            .for_each(|(&id, _)| self.doubt(id));
    }

    fn change_view(
        &mut self,
        version: Version,
        segments: &[SegmentId],
        known: &BTreeMap<SegmentId, Segment>,
        now: Timestamp,
    ) {
        self.version = version;
        self.view_changed_at = now;
        if *self.view != *segments {
            self.snapshot_changed_at = now;
            let mut known = Cursor::new(known);
            let births = segments.iter().filter_map(|&id| Some(known.get(id)?.born));
            self.view_revision = births.max().unwrap_or(0);
            let old =
                std::mem::replace(&mut self.view, segments.iter().copied().sorted().collect());
            let both = old.iter().merge_join_by(self.view.iter(), Ord::cmp);
            self.doubts.get_mut().extend(both.filter_map(EitherOrBoth::just_right));
        }
    }

    fn change_route(&mut self, segment: SegmentId, worker: Option<NodeId>, now: Timestamp) {
        self.snapshot_changed_at = now;
        let old = match worker {
            Some(worker) => self.routes.insert(segment, worker),
            None => self.routes.remove(&segment),
        };
        for read in self.reads.values_mut() {
            read.old_routes.entry(segment).or_insert(old);
        }
        self.doubt(segment);
    }
}

impl Node {
    pub(super) fn new(host: Host) -> Self {
        Self {
            host,
            draining_since: None,
            load_ended_at: Timestamp::default(),
            memory: Memory::default(),
            data: Bytes::ZERO,
            reserved: Bytes::ZERO,
            copies: BTreeMap::new(),
            loads: BTreeMap::new(),
            delegators: BTreeMap::new(),
        }
    }

    pub(crate) fn holds_data(&self) -> bool {
        !self.copies.is_empty() || !self.delegators.is_empty()
    }

    /// The shards of which it holds or loads anything. One can come several times.
    pub(crate) fn channels(&self) -> impl Iterator<Item = ChannelId> {
        let copies = self.copies.values().map(|copy| copy.channel);
        let loads = self.loads.values().map(|load| load.channel);
        self.delegators.keys().copied().chain(copies).chain(loads)
    }

    fn delegator(&mut self, channel: ChannelId) -> &mut Delegator {
        self.delegators.entry(channel).or_default()
    }

    pub(super) fn apply(
        &mut self,
        event: &NodeEvent,
        known: &BTreeMap<SegmentId, Segment>,
        now: Timestamp,
    ) {
        use NodeEvent as E;
        match *event {
            E::MemoryChanged { memory } => self.memory = memory,
            E::Reserved { channel, segment, bytes } => {
                let load = Load { channel, reserved: bytes, since: now, is_fetching: false };
                self.reserved += bytes;
                self.reserved -=
                    self.loads.insert(segment, load).map_or(Bytes::ZERO, |old| old.reserved);
            }
            E::TransferBegan { segment } => {
                if let Some(load) = self.loads.get_mut(&segment) {
                    load.is_fetching = true;
                }
            }
            E::Unreserved { segment } => {
                self.reserved -=
                    self.loads.remove(&segment).map_or(Bytes::ZERO, |old| old.reserved);
                self.load_ended_at = now;
            }
            E::SegmentLoaded { channel, segment, bytes } => {
                self.data += bytes;
                self.copies
                    .insert(segment, SegmentCopy { channel, bytes, indexes: BTreeMap::new() });
            }
            E::SegmentReleased { segment } => {
                self.data -= self.copies.remove(&segment).map_or(Bytes::ZERO, |copy| copy.total());
            }
            E::IndexLoaded { segment, index, bytes } => {
                if let Some(copy) = self.copies.get_mut(&segment) {
                    copy.indexes.insert(index, bytes);
                    self.data += bytes;
                }
            }
            E::IndexDropped { segment, index } => {
                let copy = self.copies.get_mut(&segment);
                self.data -= copy.and_then(|copy| copy.indexes.remove(&index)).unwrap_or_default();
            }
            E::DelegatorStarted { channel, watch_version } => {
                let delegator = self.delegator(channel);
                delegator.watch_version = watch_version;
                delegator.started_at = now;
            }
            E::DelegatorStopped { channel } => {
                let stopped = self.delegators.remove(&channel).into_iter();
                self.data -= stopped.flat_map(|d| d.growing.into_values().chain([d.deletes])).sum();
            }
            E::ViewChanged { channel, version, ref segments } => {
                self.delegator(channel).change_view(version, segments, known, now);
            }
            E::RouteSet { channel, segment, worker } => {
                self.delegator(channel).change_route(segment, Some(worker), now)
            }
            E::RouteRemoved { channel, segment, .. } => {
                self.delegator(channel).change_route(segment, None, now)
            }
            E::ServiceableChanged { channel, serviceable } => {
                let delegator = self.delegator(channel);
                delegator.is_serviceable = serviceable;
                delegator.has_served |= serviceable;
            }
            E::GrowingChanged { channel, segment, bytes } => {
                let before =
                    self.delegator(channel).growing.insert(segment, bytes).unwrap_or_default();
                self.data = self.data + bytes - before;
            }
            E::GrowingReleased { channel, segment } => {
                let freed = self.delegator(channel).growing.remove(&segment).unwrap_or_default();
                self.data -= freed;
            }
            E::DeletesChanged { channel, bytes } => {
                let before = std::mem::replace(&mut self.delegator(channel).deletes, bytes);
                self.data = self.data + bytes - before;
            }
            E::ReadPinned { channel, read } => {
                let Delegator { reads, view, .. } = self.delegator(channel);
                reads.insert(read, Snapshot { view: view.clone(), old_routes: BTreeMap::new() });
            }
            E::ReadUnpinned { channel, read } => _ = self.delegator(channel).reads.remove(&read),
            E::Draining {} => self.draining_since = Some(now),
            E::Registered { .. } | E::LoadRefused { .. } | E::Closed {} => {}
            E::DropFailed { .. } | E::DropForwardFailed { .. } | E::DelegatorRefused { .. } => {}
        }
    }
}
