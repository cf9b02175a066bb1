//! The sealed segments that a node holds.
//!
//! Models `querynodev2/segments/manager.go` and `segment.go`.

use std::collections::BTreeMap;

use shardstorm_proto::pb;
use shardstorm_types::event::NodeEvent;
use shardstorm_types::{
    Bytes, ChannelId, CollectionId, Cursor, ErrorCode, FieldId, IndexId, Result, RowDigest,
    SegmentId, Version,
};

use super::ledger::Ledger;

#[derive(Default)]
pub(crate) struct Segments {
    by_id: BTreeMap<SegmentId, Sealed>,
    /// How many segments each collection has. One with no segment has no entry.
    counts: BTreeMap<CollectionId, u32>,
    /// For each shard, what its last read asked for and got. The next mostly asks the same.
    last_reads: BTreeMap<ChannelId, (Vec<SegmentId>, RowDigest)>,
}

struct Sealed {
    channel: ChannelId,
    version: Version,
    /// In memory, and on disk.
    bytes: Bytes,
    mapped: Bytes,
    rows: RowDigest,
    /// The engine has one index slot for each field, although everything above it goes by id.
    slots: BTreeMap<FieldId, (IndexId, Bytes)>,
}

impl Segments {
    pub(crate) fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub(crate) fn has(&self, segment: SegmentId) -> bool {
        self.by_id.contains_key(&segment)
    }

    pub(crate) fn indexes(&self, segment: SegmentId) -> impl Iterator<Item = IndexId> {
        let sealed = self.by_id.get(&segment).into_iter();
        sealed.flat_map(|sealed| sealed.slots.values()).map(|slot| slot.0)
    }

    pub(crate) fn has_index(&self, segment: SegmentId, index: IndexId) -> bool {
        self.indexes(segment).any(|held| held == index)
    }

    /// Adds the segment without its indexes. Its admission has taken its place on disk.
    pub(crate) fn insert(
        &mut self,
        info: &pb::SegmentLoadInfo,
        version: Version,
        ledger: &mut Ledger,
        events: &mut Vec<NodeEvent>,
    ) {
        let channel = ChannelId::from_wire(info.channel);
        let segment = SegmentId(info.segment_id);
        let (mapped, rows) = (Bytes(info.mapped_bytes), info.rows.into());
        let bytes = Bytes(info.bytes).saturating_sub(mapped);
        let sealed = Sealed { channel, version, bytes, mapped, rows, slots: BTreeMap::new() };
        self.by_id.insert(segment, sealed);
        *self.counts.entry(channel.collection).or_default() += 1;
        ledger.memory.data += bytes;
        events.push(NodeEvent::SegmentLoaded { channel, segment, bytes });
    }

    /// Returns the memory and the disk that the segment took.
    pub(crate) fn remove(
        &mut self,
        segment: SegmentId,
        events: &mut Vec<NodeEvent>,
    ) -> (Bytes, Bytes) {
        let Some(sealed) = self.by_id.remove(&segment) else { return Default::default() };
        self.last_reads.remove(&sealed.channel);
        let id = sealed.channel.collection;
        if let Some(count @ 2..) = self.counts.remove(&id) {
            self.counts.insert(id, count - 1);
        }
        events.push(NodeEvent::SegmentReleased { segment });
        (sealed.bytes + sealed.slots.values().map(|slot| slot.1).sum(), sealed.mapped)
    }

    /// Skips an index that is there already, and fails if another one fills its field's slot.
    pub(crate) fn attach(
        &mut self,
        segment: SegmentId,
        info: &pb::IndexInfo,
        ledger: &mut Ledger,
        events: &mut Vec<NodeEvent>,
    ) -> Result<()> {
        let Some(sealed) = self.by_id.get_mut(&segment) else { return Ok(()) };
        let field = FieldId(info.field_id);
        let index = IndexId(info.index_id);
        let bytes = Bytes(info.bytes);
        match sealed.slots.get(&field) {
            Some(&(held, _)) if held == index => {}
            Some(&(held, _)) => {
                return Err(ErrorCode::Segcore.because(format_args!("{field} already has {held}")));
            }
            None => {
                sealed.slots.insert(field, (index, bytes));
                ledger.memory.data += bytes;
                events.push(NodeEvent::IndexLoaded { segment, index, bytes });
            }
        }
        Ok(())
    }

    pub(crate) fn detach(
        &mut self,
        segment: SegmentId,
        index: IndexId,
        ledger: &mut Ledger,
        events: &mut Vec<NodeEvent>,
    ) {
        let Some(sealed) = self.by_id.get_mut(&segment) else { return };
        for (_, (_, bytes)) in sealed.slots.extract_if(.., |_, slot| slot.0 == index) {
            ledger.memory.data -= bytes;
            events.push(NodeEvent::IndexDropped { segment, index });
        }
    }

    pub(crate) fn read(
        &mut self,
        channel: ChannelId,
        segments: Vec<SegmentId>,
    ) -> Result<RowDigest> {
        if let Some(&(_, rows)) =
            self.last_reads.get(&channel).filter(|(asked, _)| *asked == segments)
        {
            return Ok(rows);
        }
        let mut held = Cursor::new(&self.by_id);
        let rows_of = |&id| {
            held.get(id).map(|own| own.rows).ok_or_else(|| ErrorCode::SegmentNotLoaded.because(id))
        };
        let rows = segments.iter().map(rows_of).sum::<Result<_>>()?;
        self.last_reads.insert(channel, (segments, rows));
        Ok(rows)
    }

    pub(crate) fn collections(&self) -> impl Iterator<Item = CollectionId> {
        self.counts.keys().copied()
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = SegmentId> {
        self.by_id.keys().copied()
    }

    pub(crate) fn report(&self, id: SegmentId) -> Option<pb::SegmentVersionInfo> {
        self.by_id.get(&id).map(|sealed| pb::SegmentVersionInfo {
            segment_id: id.0,
            channel: sealed.channel.to_wire(),
            version: sealed.version.0,
            index_ids: sealed.slots.values().map(|slot| slot.0.0).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_attaches_only_once_the_old_index_is_dropped() {
        let (mut segments, events) = (Segments::default(), &mut Vec::new());
        let ledger = &mut Ledger::new(Bytes(1000), Bytes::ZERO, 0.9);
        let id = SegmentId(1);
        let [old, new] =
            [1000, 1001].map(|index_id| pb::IndexInfo { index_id, field_id: 7, bytes: 5 });
        let info = pb::SegmentLoadInfo { segment_id: 1, bytes: 100, ..Default::default() };
        segments.insert(&info, Version(1), ledger, events);
        segments.attach(id, &old, ledger, events).unwrap();
        segments.attach(id, &old, ledger, events).unwrap();

        let refusal = segments.attach(id, &new, ledger, events).unwrap_err();
        assert_eq!(refusal.code, ErrorCode::Segcore);
        assert_eq!(segments.ids().find_map(|id| segments.report(id)).unwrap().index_ids, [1000]);

        segments.detach(id, IndexId(1000), ledger, events);
        segments.attach(id, &new, ledger, events).unwrap();
        assert_eq!(segments.ids().find_map(|id| segments.report(id)).unwrap().index_ids, [1001]);
        assert_eq!(ledger.memory.data, Bytes(105));

        assert_eq!(segments.remove(id, events), (Bytes(105), Bytes::ZERO));
    }
}
