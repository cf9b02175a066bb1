//! Growing segments are sealed, wait for their flush, and then join the sealed ones.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shardstorm_types::event::DataChange;
use shardstorm_types::{Bytes, ChannelId, ROW_BYTES, RowSource, SegmentId, Timestamp};

use super::{Catalogue, Segment};

const NOT_DUE: Timestamp = Timestamp(u64::MAX);

/// A segment that takes no more rows, and that delegators must still hold as a growing one.
#[derive(Serialize, Deserialize)]
pub(super) struct Unflushed {
    rows: Range<u64>,
    partition: u32,
    /// How much of it replaces older rows.
    upserted: Bytes,
    due_at: Timestamp,
}

impl Catalogue {
    /// Oldest first.
    pub(super) fn unflushed_of(
        &self,
        channel: ChannelId,
    ) -> impl Iterator<Item = (SegmentId, &Unflushed)> {
        let own = self.unflushed.range((channel, SegmentId(0))..=(channel, SegmentId(u64::MAX)));
        own.map(|(&(_, id), segment)| (id, segment))
    }

    /// The shard's first inserted row that is in no sealed segment.
    pub(super) fn checkpoint(&self, channel: ChannelId) -> u64 {
        let shard = &self.shards[&channel];
        let waiting = self.unflushed_of(channel).next().map(|(_, first)| first.rows.start);
        waiting.or(shard.growing.map(|(_, start)| start)).unwrap_or(shard.head.inserted)
    }

    /// Closes the shard's growing segments, which are flushed after `lag`.
    pub(super) fn seal(&mut self, channel: ChannelId, lag: Duration, now: Timestamp) {
        self.close_growing(channel);
        if self.shards[&channel].filled == 0 {
            return;
        }
        self.shards.update(&channel, |shard| shard.filled = 0);
        let waiting = self.unflushed_of(channel).filter(|(_, own)| own.due_at == NOT_DUE);
        for id in waiting.map(|(id, _)| id).collect::<Vec<_>>() {
            self.unflushed.update(&(channel, id), |segment| segment.due_at = now + lag);
        }
        self.flush_due(channel, now);
    }

    /// Real rows go to all partitions at once, whose growing segments so fill together. Here they fill
    /// in turn and wait for the last, which takes the same memory and makes the same sealed segments.
    pub(super) fn close_growing(&mut self, channel: ChannelId) {
        let shard = self.shards[&channel];
        let Some((id, start)) = shard.growing else { return };
        self.shards.update(&channel, |shard| {
            shard.growing = None;
            shard.upserted = Bytes::ZERO;
            shard.filled += 1;
        });
        let (rows, partition) = (start..shard.head.inserted, shard.filled);
        let closed = Unflushed { rows, partition, upserted: shard.upserted, due_at: NOT_DUE };
        self.unflushed.insert((channel, id), closed);
    }

    pub(super) fn flush_all_due(&mut self, now: Timestamp) {
        let mut next = self.unflushed.keys().next();
        while let Some(&(channel, _)) = next {
            self.flush_due(channel, now);
            next =
                self.unflushed.range((channel, SegmentId(u64::MAX))..).next().map(|(key, _)| key);
        }
    }

    /// A segment also waits for the earlier ones, since a checkpoint cannot leave a gap.
    pub(super) fn flush_due(&mut self, channel: ChannelId, by: Timestamp) {
        let due = self.unflushed_of(channel).take_while(|(_, segment)| segment.due_at <= by);
        for id in due.map(|(id, _)| id).collect::<Vec<_>>() {
            let Unflushed { rows, partition, upserted, .. } =
                self.unflushed.remove(&(channel, id)).expect("it was just listed");
            if upserted > Bytes::ZERO {
                self.kill_rows(channel, upserted);
            }
            self.flush_deletes(channel);
            let bytes = Bytes((rows.end - rows.start) * ROW_BYTES);
            let flushed = Segment::new(channel, bytes, vec![(RowSource::Inserted, rows)]);
            self.sealed.insert(id, Segment { partition, ..flushed });
            self.record_change(DataChange::Flush, vec![(channel, id)], Vec::new());
        }
    }
}
