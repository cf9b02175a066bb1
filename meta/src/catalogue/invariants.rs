//! The laws of the catalogue, which hold whatever the algorithm. A breach is a `panic` finding.
//!
//! The oracle takes the catalogue's word for which rows exist, so nothing else would notice.

use std::collections::BTreeMap;

use shardstorm_proto::pb;
use shardstorm_types::{Bytes, ChannelId, ROW_BYTES, RowSource, SegmentId};

use super::Catalogue;

impl Catalogue {
    /// About how many items an audit walks over.
    pub(crate) fn item_count(&self) -> usize {
        self.shards.len() + self.sealed.len()
    }

    /// Each row of a shard is in exactly one live segment.
    pub(crate) fn audit(&self) {
        let mut ranges = Vec::new();
        for (id, segment) in self.sealed.iter() {
            assert!(
                segment.dead <= segment.bytes && !self.dropped.contains_key(id),
                "{id} is not live"
            );
            for (source, rows) in &segment.rows {
                ranges.push((segment.channel, *source, rows.start, rows.end));
            }
        }
        let has_writes = self.collections.values().any(|collection| !collection.writes.is_empty());
        let has_work = has_writes || self.unflushed.len() + self.grants.len() > 0;
        assert_eq!(self.is_busy(), has_work, "whether time changes the catalogue");
        ranges.sort_unstable();
        let mut ends = BTreeMap::new();
        for (channel, source, start, end) in ranges {
            let before = ends.insert((channel, source), end).unwrap_or(0);
            assert!(
                before == start && start < end,
                "the rows of {channel} have a gap or an overlap"
            );
        }
        for (&channel, shard) in self.shards.iter() {
            let sealed = [RowSource::Imported, RowSource::Inserted]
                .map(|source| ends.get(&(channel, source)).copied().unwrap_or(0));
            let growing_from = self.checkpoint(channel);
            let deletes = shard.deletes;
            assert!(
                deletes.compacted <= deletes.flushed && deletes.flushed <= deletes.total,
                "the deletes of {channel} are out of order"
            );
            assert_eq!(sealed, [shard.head.imported, growing_from], "the sealed rows of {channel}");
            let growing = Bytes((shard.head.inserted - growing_from) * ROW_BYTES);
            assert!(shard.upserted <= growing, "{channel} has replaced more than it has written");
        }
        self.audit_jobs();
    }

    /// A target holds as many rows as lie before its checkpoint.
    pub(crate) fn audit_target(&self, channels: &[pb::ChannelInfo]) {
        for info in channels {
            let segments = info.sealed.iter().map(|listed| {
                self.segment(SegmentId(listed.segment_id)).expect("a listed segment exists")
            });
            let ranges = segments.flat_map(|segment| &segment.rows);
            let rows: u64 = ranges.map(|(_, rows)| rows.end - rows.start).sum();
            let checkpoint = info.seek_position.unwrap_or_default();
            let channel = ChannelId::from_wire(info.channel);
            assert_eq!(
                rows,
                checkpoint.imported + checkpoint.inserted,
                "the rows of {channel}'s target"
            );
        }
    }
}
