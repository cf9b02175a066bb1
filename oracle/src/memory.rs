//! Measures retained memory: what is resident although the catalogue's newest state does not
//! need it.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::event::{CoordEvent, Memory, MetaEvent, NodeEvent};
use shardstorm_types::{
    Bytes, ChannelId, CollectionId, Event, NodeId, Record, SegmentId, Timestamp, whole_millis,
};

use crate::Metric;
use crate::model::{ClusterModel, Node};

/// A sealed or growing segment in some node's memory.
type Resident = (SegmentId, ChannelId);

#[derive(Default)]
pub(crate) struct MemoryGauge {
    /// The segments that have retained bytes.
    retained: BTreeMap<SegmentId, Bytes>,
    total: Bytes,
    /// The segments to count again, so that one event does not cost a walk over all of them.
    touched: BTreeSet<Resident>,
    sampled_up_to: Timestamp,
    pub(crate) retained_bytes: Metric,
    pub(crate) peak_retained: Bytes,
    pub(crate) peak_node: Bytes,
    pub(crate) peak_resident: Bytes,
}

/// What each node retains of one segment: every copy if it was compacted or its collection is
/// not loaded, and otherwise extra copies, replaced indexes and growing copies of flushed rows.
pub(crate) fn retained(
    segment: SegmentId,
    channel: ChannelId,
    model: &ClusterModel,
) -> Vec<(NodeId, Bytes)> {
    let Some(collection) = model.collections.get(&channel.collection) else { return Vec::new() };
    let is_live = collection.live.contains(&segment);
    let is_growing = !model.segments.contains_key(&segment);
    let (mut retained, mut supplied) = (Vec::new(), Vec::new());
    let mut is_first_in_replica = |node| {
        let replica =
            collection.replica_of(node).map(|replica| replica.id).filter(|r| !supplied.contains(r));
        supplied.extend(replica);
        replica.is_some()
    };
    for id in model.locations.holders(channel.collection, segment) {
        let copy = &model.nodes[&id].copies[&segment];
        let replaced = copy.indexes.iter().filter(|(index, _)| !collection.indexes.contains(index));
        let is_needed = is_live && is_first_in_replica(id);
        let bytes = if is_needed { replaced.map(|(_, &size)| size).sum() } else { copy.total() };
        retained.push((id, bytes));
    }
    for (id, delegator) in model.all_delegators(channel) {
        if let Some(&bytes) = delegator.growing.get(&segment)
            && !(is_growing && is_first_in_replica(id))
        {
            retained.push((id, bytes));
        }
    }
    retained
}

pub(crate) fn resident(model: &ClusterModel) -> BTreeSet<Resident> {
    model.nodes.values().flat_map(resident_on).collect()
}

pub(crate) fn resident_on(node: &Node) -> impl Iterator<Item = Resident> {
    let growing = node
        .delegators
        .iter()
        .flat_map(|(&channel, d)| d.growing.keys().map(move |&id| (id, channel)));
    node.copies.iter().map(|(&segment, copy)| (segment, copy.channel)).chain(growing)
}

fn growing_in(channel: ChannelId, model: &ClusterModel) -> impl Iterator<Item = Resident> {
    let growing = model.all_delegators(channel).flat_map(|(_, d)| d.growing.keys());
    growing.map(move |&id| (id, channel))
}

pub(crate) fn resident_of(
    id: CollectionId,
    model: &ClusterModel,
) -> impl Iterator<Item = Resident> {
    let growing = model.channels(id).flat_map(|channel| growing_in(channel, model));
    model.copies(id).map(|(segment, _, copy)| (segment, copy.channel)).chain(growing)
}

impl MemoryGauge {
    /// `model` is the state just before the event.
    pub(crate) fn observe(&mut self, record: &Record, model: &ClusterModel) {
        use NodeEvent as N;
        let with_channel =
            |id: &SegmentId| model.segments.get(id).map(|segment| (*id, segment.channel));
        match record.event {
            Event::Node(N::MemoryChanged { memory }) => self.note_use(memory),
            Event::Node(
                N::SegmentLoaded { channel, segment, .. }
                | N::GrowingChanged { channel, segment, .. }
                | N::GrowingReleased { channel, segment },
            ) => _ = self.touched.insert((segment, channel)),
            Event::Node(
                N::SegmentReleased { segment }
                | N::IndexLoaded { segment, .. }
                | N::IndexDropped { segment, .. },
            ) => self.touched.extend(with_channel(&segment)),
            Event::Meta(MetaEvent::SegmentsChanged { ref added, ref dropped, .. }) => {
                self.touched.extend(added.iter().map(|&(channel, segment)| (segment, channel)));
                self.touched.extend(dropped.iter().filter_map(with_channel));
            }
            Event::Node(N::DelegatorStopped { channel }) => {
                self.touched.extend(growing_in(channel, model))
            }
            Event::Meta(MetaEvent::IndexesReplaced { collection, .. })
            | Event::Coord(CoordEvent::ReplicasChanged { collection, .. }) => {
                self.touched.extend(resident_of(collection, model));
            }
            Event::Coord(CoordEvent::Ready {}) => self.touched.extend(resident(model)),
            _ => {
                if let Some(lost) = model.node_lost_in(record) {
                    self.touched.extend(resident_on(&model.nodes[&lost]));
                }
            }
        }
    }

    pub(crate) fn end_instant(&mut self, model: &ClusterModel) {
        if self.touched.is_empty() {
            return;
        }
        self.sample_up_to(model.now);
        for (segment, channel) in std::mem::take(&mut self.touched) {
            self.total -= self.retained.remove(&segment).unwrap_or_default();
            let bytes: Bytes =
                retained(segment, channel, model).iter().map(|&(_, bytes)| bytes).sum();
            if bytes > Bytes::ZERO {
                self.retained.insert(segment, bytes);
                self.total += bytes;
            }
        }
        self.peak_retained = self.peak_retained.max(self.total);
    }

    pub(crate) fn sample_up_to(&mut self, now: Timestamp) {
        self.retained_bytes.record(self.total.0, whole_millis(now.since(self.sampled_up_to)));
        self.sampled_up_to = now;
    }

    /// Forgets what the warm-up showed.
    pub(crate) fn restart(&mut self, model: &ClusterModel) {
        self.retained_bytes = Metric::default();
        self.sampled_up_to = model.now;
        self.peak_retained = self.total;
        self.peak_node = Bytes::ZERO;
        self.peak_resident = Bytes::ZERO;
        model.nodes.values().for_each(|node| self.note_use(node.memory));
    }

    fn note_use(&mut self, memory: Memory) {
        self.peak_node = self.peak_node.max(memory.total());
        self.peak_resident = self.peak_resident.max(memory.resident());
    }
}
