//! What one node really holds, from its own events.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::event::{Memory, NodeEvent};
use shardstorm_types::{
    Bytes, ChannelId, Host, IndexId, NodeId, ReadId, SegmentId, Timestamp, Version,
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
    pub(crate) view: BTreeSet<SegmentId>,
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
    wholeness: Cell<Wholeness>,
    /// Each read in flight. It keeps a copy of the routes if they have changed since it began.
    reads: BTreeMap<ReadId, Option<BTreeMap<SegmentId, NodeId>>>,
}

/// The cached result of checking a view, so that a large one is not walked for each event.
#[derive(Clone, Copy)]
enum Wholeness {
    /// Each of its segments is on the node that its route names.
    Whole,
    /// The next search for a gap begins at this segment, where the last one ended.
    Unknown(SegmentId),
}

impl Default for Wholeness {
    fn default() -> Self {
        Self::Unknown(SegmentId(0))
    }
}

impl SegmentCopy {
    pub(crate) fn total(&self) -> Bytes {
        self.bytes + self.indexes.values().copied().sum()
    }
}

impl Delegator {
    pub(crate) fn reads_from(&self, segment: SegmentId, worker: NodeId) -> bool {
        self.view.contains(&segment) && self.routes.get(&segment) == Some(&worker)
    }

    pub(crate) fn has_reads(&self) -> bool {
        !self.reads.is_empty()
    }

    pub(crate) fn has_pinned(&self, segment: SegmentId, worker: NodeId) -> bool {
        self.reads.values().any(|snapshot| match snapshot {
            Some(routes) => routes.get(&segment) == Some(&worker),
            None => self.reads_from(segment, worker),
        })
    }

    /// `holds` says whether a node has a copy of a segment.
    pub(super) fn is_whole(&self, holds: impl Fn(NodeId, SegmentId) -> bool) -> bool {
        let Wholeness::Unknown(start) = self.wholeness.get() else { return true };
        let mut segments = self.view.range(start..).chain(self.view.range(..start)).copied();
        let gap =
            segments.find(|id| !self.routes.get(id).is_some_and(|&worker| holds(worker, *id)));
        self.wholeness.set(gap.map_or(Wholeness::Whole, Wholeness::Unknown));
        gap.is_none()
    }

    pub(super) fn invalidate(&self) {
        if let Wholeness::Whole = self.wholeness.get() {
            self.wholeness.take();
        }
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
        if !self.view.iter().eq(segments) {
            self.freeze_snapshots(now);
            self.invalidate();
            let births = segments.iter().filter_map(|id| Some(known.get(id)?.born));
            self.view_revision = births.max().unwrap_or(0);
            self.view = segments.iter().copied().collect();
        }
    }

    fn freeze_snapshots(&mut self, now: Timestamp) {
        self.snapshot_changed_at = now;
        let routed = |id: &SegmentId| Some((*id, *self.routes.get(id)?));
        for snapshot in self.reads.values_mut() {
            snapshot.get_or_insert_with(|| self.view.iter().filter_map(routed).collect());
        }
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

    /// The delegator, about to publish a new snapshot.
    fn changing(&mut self, channel: ChannelId, now: Timestamp) -> &mut Delegator {
        let delegator = self.delegator(channel);
        delegator.freeze_snapshots(now);
        delegator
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
                _ = self.changing(channel, now).routes.insert(segment, worker)
            }
            E::RouteRemoved { channel, segment, .. } => {
                let delegator = self.changing(channel, now);
                delegator.routes.remove(&segment);
                if delegator.view.contains(&segment) {
                    delegator.invalidate();
                }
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
            E::ReadPinned { channel, read } => _ = self.delegator(channel).reads.insert(read, None),
            E::ReadUnpinned { channel, read } => _ = self.delegator(channel).reads.remove(&read),
            E::Draining {} => self.draining_since = Some(now),
            E::Registered { .. } | E::LoadRefused { .. } | E::Closed {} => {}
            E::DropFailed { .. } | E::DropForwardFailed { .. } | E::DelegatorRefused { .. } => {}
        }
    }
}
