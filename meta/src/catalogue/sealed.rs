//! The sealed segments that have not been compacted away.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;

use shardstorm_platform::Disk;
use shardstorm_types::{ChannelId, CollectionId, Cursor, SegmentId, Timestamp};

use super::Segment;
use crate::table::Table;

/// A table that can also be read by collection, so that work on one does not scan the others.
pub(super) struct Sealed {
    table: Table<SegmentId, Segment>,
    by_collection: BTreeSet<(CollectionId, SegmentId)>,
    /// No segment gets its vector index later than this.
    pub(super) indexed_by: Timestamp,
}

impl Sealed {
    pub(super) fn open(disk: &Arc<dyn Disk>) -> Self {
        let table: Table<SegmentId, Segment> = Table::open(disk, "sealed");
        let keys = table.iter().map(|(&id, segment)| (segment.channel.collection, id));
        let indexed_by = table.values().filter_map(|segment| segment.indexed_at).max();
        Self { by_collection: keys.collect(), indexed_by: indexed_by.unwrap_or_default(), table }
    }

    pub(super) fn insert(&mut self, id: SegmentId, segment: Segment) {
        self.by_collection.insert((segment.channel.collection, id));
        self.indexed_by = self.indexed_by.max(segment.indexed_at.unwrap_or_default());
        self.table.insert(id, segment);
    }

    pub(super) fn update(&mut self, id: SegmentId, change: impl FnOnce(&mut Segment)) {
        self.table.update(&id, change);
    }

    pub(super) fn remove(&mut self, id: SegmentId) -> Option<Segment> {
        let segment = self.table.remove(&id)?;
        self.by_collection.remove(&(segment.channel.collection, id));
        Some(segment)
    }

    /// Oldest first.
    pub(super) fn of_collection(
        &self,
        id: CollectionId,
    ) -> impl Iterator<Item = (SegmentId, &Segment)> {
        let own = self.by_collection.range((id, SegmentId(0))..=(id, SegmentId(u64::MAX)));
        let mut table = Cursor::new(&self.table);
        own.map(move |&(_, id)| (id, table.get(id).expect("the index lists the table's segments")))
    }

    pub(super) fn of_channel(
        &self,
        channel: ChannelId,
    ) -> impl Iterator<Item = (SegmentId, &Segment)> {
        self.of_collection(channel.collection)
            .filter(move |(_, segment)| segment.channel == channel)
    }
}

impl Deref for Sealed {
    type Target = BTreeMap<SegmentId, Segment>;

    fn deref(&self) -> &Self::Target {
        &self.table
    }
}
