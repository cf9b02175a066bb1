//! The segments and indexes that exist, and the answers that DataCoord gives about them.

mod auto_compaction;
mod compaction;
#[cfg(test)]
mod conformance;
mod deletes;
mod flush;
mod invariants;
mod merge_policy;
mod sealed;
mod slots;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shardstorm_platform::Disk;
use shardstorm_platform::grpc::PollTopic;
use shardstorm_proto::pb;
use shardstorm_types::event::{DataChange, MetaEvent};
use shardstorm_types::{
    Bytes, ChannelId, CollectionId, CompactionSlots, ErrorCode, FieldId, IndexId, MilvusSettings,
    Position, ROW_BYTES, Result, RowDigest, RowSource, SegmentId, Timestamp,
};

use self::auto_compaction::{Grant, Job};
use self::deletes::Deletes;
use self::flush::Unflushed;
use self::sealed::Sealed;
use self::stream::Write;
use crate::table::{Counter, Table};

pub(crate) struct Catalogue {
    settings: Arc<MilvusSettings>,
    compaction_slots: CompactionSlots,
    collections: Table<CollectionId, Collection>,
    shards: Table<ChannelId, Shard>,
    /// The collections that have writes under way.
    writing: BTreeSet<CollectionId>,
    unflushed: Table<(ChannelId, SegmentId), Unflushed>,
    sealed: Sealed,
    /// Compacted inputs, each with when it was dropped. They can be loaded until they are erased.
    dropped: Table<SegmentId, (Segment, Timestamp)>,
    /// The inputs of each erased segment. Milvus forgets them, and only `next_target=stepwise` asks.
    erased: Table<SegmentId, Vec<SegmentId>>,
    /// For each row of a stream that begins a segment, that segment.
    stream: Table<(ChannelId, u64), SegmentId>,
    /// The collections that compact automatically, and their compactions in the order of planning.
    grants: Table<CollectionId, Grant>,
    jobs: Table<u64, Job>,
    /// When those were last advanced.
    compacted_at: Timestamp,
    last_segment_id: Counter,
    last_index_id: Counter,
    /// What has happened since the service last took these.
    pub(crate) events: Vec<MetaEvent>,
    /// The collections whose recovery info may have changed with no event.
    touched: Vec<CollectionId>,
}

#[derive(Serialize, Deserialize)]
struct Collection {
    indexes: Vec<Index>,
    writes: Vec<Write>,
    mapped_fraction: f64,
    partitions: u32,
    costs: Costs,
}

/// See [`pb::Costs`].
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Costs {
    deferred_fraction: f64,
    load_estimate: f64,
    load_buffer: Bytes,
    delegator: Bytes,
    growing_overhead: Bytes,
}

impl From<pb::Costs> for Costs {
    fn from(costs: pb::Costs) -> Self {
        Self {
            deferred_fraction: costs.deferred_fraction,
            load_estimate: costs.load_estimate,
            load_buffer: Bytes(costs.load_buffer_bytes),
            delegator: Bytes(costs.delegator_bytes),
            growing_overhead: Bytes(costs.growing_overhead_bytes),
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Index {
    id: IndexId,
    field: FieldId,
    bytes: Bytes,
    ready_at: Timestamp,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Shard {
    head: Position,
    /// The growing segment and its first row.
    growing: Option<(SegmentId, u64)>,
    /// How much of the growing segment replaces older rows.
    upserted: Bytes,
    /// How many partitions have a full growing segment, which waits for those of the others.
    filled: u32,
    deletes: Deletes,
}

#[derive(Clone, Serialize, Deserialize)]
struct Segment {
    channel: ChannelId,
    /// From 0.
    partition: u32,
    bytes: Bytes,
    /// The part of `bytes` that has been deleted or replaced, and that a compaction leaves out.
    dead: Bytes,
    rows: Vec<(RowSource, Range<u64>)>,
    compacted_from: Vec<SegmentId>,
    /// When a compaction's output has its vector index, if that takes time.
    indexed_at: Option<Timestamp>,
}

impl Segment {
    fn new(channel: ChannelId, bytes: Bytes, rows: Vec<(RowSource, Range<u64>)>) -> Self {
        Self {
            channel,
            partition: 0,
            bytes,
            dead: Bytes::ZERO,
            rows,
            compacted_from: Vec::new(),
            indexed_at: None,
        }
    }

    fn live_bytes(&self) -> Bytes {
        self.bytes - self.dead
    }

    /// The inputs that stand in for this segment at present, if any do.
    fn stand_ins(&self, now: Timestamp) -> Option<&[SegmentId]> {
        self.indexed_at.filter(|&at| now < at).map(|_| &self.compacted_from[..])
    }
}

fn row_count(bytes: Bytes) -> u64 {
    (bytes.0 / ROW_BYTES).max(1)
}

impl From<&Index> for pb::IndexInfo {
    fn from(index: &Index) -> Self {
        Self { index_id: index.id.0, field_id: index.field.0, bytes: index.bytes.0 }
    }
}

impl Catalogue {
    pub(crate) fn open(
        disk: &Arc<dyn Disk>,
        settings: Arc<MilvusSettings>,
        compaction_slots: CompactionSlots,
    ) -> Self {
        let collections: Table<CollectionId, Collection> = Table::open(disk, "collections");
        let writing = collections.iter().filter(|(_, c)| !c.writes.is_empty());
        Self {
            writing: writing.map(|(&id, _)| id).collect(),
            collections,
            settings,
            compaction_slots,
            unflushed: Table::open(disk, "unflushed"),
            grants: Table::open(disk, "compaction-grants"),
            jobs: Table::open(disk, "compactions"),
            compacted_at: Timestamp::default(),
            shards: Table::open(disk, "shards"),
            sealed: Sealed::open(disk),
            dropped: Table::open(disk, "dropped"),
            erased: Table::open(disk, "erased"),
            stream: Table::open(disk, "stream"),
            last_segment_id: Counter::open(disk, "last-segment-id"),
            last_index_id: Counter::open(disk, "last-index-id"),
            events: Vec::new(),
            touched: Vec::new(),
        }
    }

    /// Notes that the collection's recovery info may have changed with no event.
    pub(crate) fn touch(&mut self, collection: CollectionId) {
        self.touched.push(collection);
    }

    /// The polls that may get another answer, after the pending events and touches.
    pub(crate) fn take_changed_topics(&mut self) -> Vec<PollTopic> {
        let mut topics = Vec::new();
        for event in &self.events {
            match *event {
                MetaEvent::CollectionCreated { collection, .. } => {
                    topics.push(PollTopic::Indexes(collection))
                }
                MetaEvent::IndexesReplaced { collection, .. } => {
                    topics
                        .extend([PollTopic::Indexes(collection), PollTopic::Segments(collection)]);
                }
                MetaEvent::DeletesCompacted { channel: ChannelId { collection, .. }, .. }
                | MetaEvent::SegmentsChanged { collection, .. } => {
                    topics.push(PollTopic::Segments(collection))
                }
                _ => {}
            }
        }
        topics.extend(self.touched.drain(..).map(PollTopic::Segments));
        topics
    }

    /// Returns whether the operation found anything to do.
    pub(crate) fn apply(
        &mut self,
        collection: CollectionId,
        operation: pb::apply_request::Operation,
        now: Timestamp,
    ) -> Result<bool> {
        use pb::apply_request::Operation;
        if !matches!(operation, Operation::Create(_)) {
            self.collection(collection)?;
        }
        Ok(match &operation {
            Operation::Create(create) => self.create(collection, create),
            Operation::Import(import) => {
                self.import(collection, import.shard, &import.segment_bytes, &[])
            }
            Operation::Compact(compact) => self.compact(collection, compact, now),
            Operation::ReplaceIndex(replace) => self.replace_indexes(collection, replace, now),
            Operation::Write(write) => self.begin_write(collection, write, now),
            Operation::Collect(collect) => self.collect(SegmentId(collect.segment_id), now),
            Operation::StopWrites(_) => self.stop_writes(collection, now),
            Operation::AutoCompact(asked) => self.begin_auto_compaction(collection, asked, now),
        })
    }

    fn collection(&self, id: CollectionId) -> Result<&Collection> {
        self.collections.get(&id).ok_or_else(|| ErrorCode::CollectionNotFound.because(id))
    }

    /// The channel of `shard`, or every channel if that is 0.
    fn channels(&self, collection: CollectionId, shard: u32) -> Vec<ChannelId> {
        let all = self.shards.range(ChannelId::all_of(collection)).map(|(&channel, _)| channel);
        all.filter(|channel| shard == 0 || channel.shard == shard).collect()
    }

    fn create(&mut self, collection: CollectionId, create: &pb::CreateCollection) -> bool {
        let fields = (1..).map(FieldId).zip(&create.index_bytes);
        let indexes: Vec<_> = fields
            .map(|(field, &bytes)| {
                let id = IndexId(self.last_index_id.increment());
                Index { id, field, bytes: Bytes(bytes), ready_at: Timestamp(0) }
            })
            .collect();
        self.events.push(MetaEvent::CollectionCreated {
            collection,
            shards: create.shards,
            indexes: indexes.iter().map(|index| index.id).collect(),
        });
        self.collections.insert(
            collection,
            Collection {
                indexes,
                writes: Vec::new(),
                mapped_fraction: create.mapped_fraction,
                partitions: create.partitions.max(1),
                costs: create.costs.unwrap_or_default().into(),
            },
        );
        for shard in 1..=create.shards {
            self.shards.insert(ChannelId::new(collection, shard), Shard::default());
        }
        self.import(collection, 0, &create.segment_bytes, &create.segment_shards);
        true
    }

    /// `shards` fixes the shard of some segments. The rest go to the emptiest that `shard` allows.
    fn import(
        &mut self,
        collection: CollectionId,
        shard: u32,
        sizes: &[u64],
        shards: &[u32],
    ) -> bool {
        let mut counts = BTreeMap::<ChannelId, usize>::new();
        for (_, segment) in self.sealed.of_collection(collection) {
            *counts.entry(segment.channel).or_default() += 1;
        }
        let count = |channel| counts.get(&channel).copied().unwrap_or(0);
        let channels = self.channels(collection, shard).into_iter();
        let mut by_size: BTreeSet<_> = channels.map(|channel| (count(channel), channel)).collect();
        let mut added = Vec::new();
        for (index, bytes) in sizes.iter().copied().map(Bytes).enumerate() {
            let find = |&shard: &u32| by_size.iter().copied().find(|(_, own)| own.shard == shard);
            let named = shards.get(index).and_then(find);
            let Some((count, channel)) = named.or(by_size.first().copied()) else { break };
            by_size.remove(&(count, channel));
            by_size.insert((count + 1, channel));
            let start = self.shards[&channel].head.imported;
            let end = start + row_count(bytes);
            self.shards.update(&channel, |shard| shard.head.imported = end);
            let rows = vec![(RowSource::Imported, start..end)];
            let partition = count as u32 % self.collections[&collection].partitions;
            added.push(self.add(Segment { partition, ..Segment::new(channel, bytes, rows) }));
        }
        self.record_change(DataChange::Import, added, Vec::new())
    }

    fn add(&mut self, segment: Segment) -> (ChannelId, SegmentId) {
        let (channel, id) = (segment.channel, SegmentId(self.last_segment_id.increment()));
        self.sealed.insert(id, segment);
        (channel, id)
    }

    /// Returns whether any segment was added.
    fn record_change(
        &mut self,
        kind: DataChange,
        added: Vec<(ChannelId, SegmentId)>,
        dropped: Vec<SegmentId>,
    ) -> bool {
        let Some(&(ChannelId { collection, .. }, first)) = added.first() else { return false };
        let first = &self.sealed[&first];
        let ready_at = first.indexed_at;
        let is_pairwise = first.compacted_from.len() < dropped.len();
        self.events.push(MetaEvent::SegmentsChanged {
            collection,
            kind,
            added,
            dropped,
            is_pairwise,
            ready_at,
        });
        true
    }

    fn replace_indexes(
        &mut self,
        id: CollectionId,
        replace: &pb::ReplaceIndex,
        now: Timestamp,
    ) -> bool {
        let ready_at = now + Duration::from_millis(replace.build_time_ms);
        let mut replaced = Vec::new();
        self.collections.update(&id, |collection| {
            let named = |index: &&mut Index| replace.field_ids.contains(&index.field.0);
            for index in collection.indexes.iter_mut().filter(named) {
                let successor = IndexId(self.last_index_id.increment());
                replaced.push((index.id, successor));
                *index = Index { id: successor, ready_at, ..*index };
            }
        });
        let changed = !replaced.is_empty();
        if changed {
            self.events.push(MetaEvent::IndexesReplaced { collection: id, replaced, ready_at });
        }
        changed
    }

    /// A sealed segment that has not been erased.
    fn segment(&self, id: SegmentId) -> Option<&Segment> {
        self.sealed.get(&id).or_else(|| self.dropped.get(&id).map(|(segment, _)| segment))
    }

    /// What a target should hold: the sealed segments, except that a compaction's inputs stand
    /// in for its outputs while those are unindexed and the inputs all exist.
    pub(crate) fn recovery_info(
        &self,
        id: CollectionId,
        now: Timestamp,
    ) -> Result<Vec<pb::ChannelInfo>> {
        let collection = self.collection(id)?;
        let index_bytes: Bytes = collection.indexes.iter().map(|index| index.bytes).sum();
        let describe = |(channel, shard): (&ChannelId, &Shard)| {
            let inserted = self.checkpoint(*channel);
            let unflushed = self.unflushed_of(*channel).map(|(segment, _)| segment);
            let growing = unflushed.chain(shard.growing.map(|(id, _)| id));
            pb::ChannelInfo {
                channel: channel.to_wire(),
                seek_position: Position { inserted, ..shard.head }.into(),
                log_id: 0,
                sealed: Vec::new(),
                growing_ids: growing.map(|id| id.0).collect(),
                dropped_ids: Vec::new(),
                backlog: Some(pb::Backlog {
                    growing_rows: shard.head.inserted - inserted,
                    deletes_compacted: shard.deletes.compacted,
                    deletes_flushed: shard.deletes.flushed,
                    fixed_bytes: collection.costs.delegator.0,
                    growing_overhead_bytes: collection
                        .costs
                        .growing_overhead
                        .scaled(collection.partitions.into())
                        .0,
                }),
            }
        };
        let mut channels: Vec<_> = self.shards.range(ChannelId::all_of(id)).map(describe).collect();
        let mut list = |id: SegmentId, segment: &Segment| {
            let mapped = segment.bytes.scaled(collection.mapped_fraction);
            let listed = pb::TargetSegment {
                segment_id: id.0,
                num_rows: row_count(segment.bytes),
                resident_bytes: (segment.bytes.saturating_sub(mapped) + index_bytes).0,
            };
            let channel = &mut channels[segment.channel.shard as usize - 1];
            channel.sealed.push(listed);
            channel.dropped_ids.extend(segment.compacted_from.iter().map(|input| input.0));
        };
        let mut stand_ins = BTreeSet::new();
        for (output, segment) in self.sealed.of_collection(id) {
            match segment.stand_ins(now) {
                Some(inputs) if inputs.iter().all(|input| self.dropped.contains_key(input)) => {
                    stand_ins.extend(inputs);
                }
                _ => list(output, segment),
            }
        }
        for input in stand_ins {
            list(input, &self.dropped[&input].0);
        }
        Ok(channels)
    }

    /// Whether a compaction's inputs may be standing in for an output that is being indexed.
    pub(crate) fn is_building(&self, id: CollectionId, now: Timestamp) -> bool {
        let mut sealed = self.sealed.of_collection(id);
        now < self.sealed.indexed_by
            && !self.dropped.is_empty()
            && sealed.any(|(_, segment)| segment.stand_ins(now).is_some())
    }

    fn built_indexes(&self, segment: &Segment, now: Timestamp) -> impl Iterator<Item = &Index> {
        let indexes = &self.collections[&segment.channel.collection].indexes;
        indexes.iter().filter(move |index| index.ready_at <= now)
    }

    pub(crate) fn segment_info(
        &self,
        id: SegmentId,
        now: Timestamp,
    ) -> Result<pb::GetSegmentInfoResponse> {
        let segment = self.segment(id).ok_or_else(|| ErrorCode::SegmentNotFound.because(id))?;
        let digest =
            |(source, rows): &(RowSource, Range<u64>)| RowDigest::of(*source, rows.clone());
        let collection = self.collection(segment.channel.collection)?;
        let costs = collection.costs;
        let info = pb::SegmentLoadInfo {
            segment_id: id.0,
            channel: segment.channel.to_wire(),
            bytes: segment.bytes.0,
            mapped_bytes: segment.bytes.scaled(collection.mapped_fraction).0,
            deferred_bytes: segment.bytes.scaled(costs.deferred_fraction).0,
            estimate_bytes: (segment.bytes.scaled(costs.load_estimate) + costs.load_buffer).0,
            rows: segment.rows.iter().map(digest).sum::<RowDigest>().into(),
            indexes: self.built_indexes(segment, now).map(Into::into).collect(),
        };
        let index_ids = collection.indexes.iter().map(|index| index.id.0).collect();
        Ok(pb::GetSegmentInfoResponse { status: None, info: Some(info), index_ids })
    }

    /// `None` for a segment that has been erased.
    pub(crate) fn index_info(&self, id: SegmentId, now: Timestamp) -> Option<pb::SegmentIndexes> {
        let built = self.built_indexes(self.segment(id)?, now).map(|index| index.id.0);
        Some(pb::SegmentIndexes { segment_id: id.0, built_index_ids: built.collect() })
    }

    pub(crate) fn shard_count(&self, id: CollectionId) -> Result<u32> {
        self.collection(id).map(|_| self.channels(id, 0).len() as u32)
    }

    pub(crate) fn indexes(&self, id: CollectionId) -> Result<Vec<pb::IndexInfo>> {
        Ok(self.collection(id)?.indexes.iter().map(Into::into).collect())
    }
}
