//! The insert stream: rows arrive, and fill one growing segment for each shard and partition.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use shardstorm_proto::pb;
use shardstorm_types::event::MetaEvent;
use shardstorm_types::{Bytes, ChannelId, CollectionId, ROW_BYTES, SegmentId, Timestamp};

use super::{Catalogue, row_count};

/// A steady flow of rows into one shard.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Write {
    channel: ChannelId,
    rows_per_ms: f64,
    flush_at_rows: u64,
    flush_lag: Duration,
    kind: WriteKind,
    began_at: Timestamp,
    ends_at: Timestamp,
    /// It includes the rows that were turned away. The client does not send them again.
    rows_offered: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum WriteKind {
    Insert,
    /// A delete and an insert of each row.
    Upsert,
    Delete,
}

impl WriteKind {
    /// The kind, and the share of the live rows that the write replaces or deletes.
    fn of(write: &pb::Write) -> (Self, f64) {
        match (write.upsert_fraction, write.delete_fraction) {
            (fraction, _) if fraction > 0.0 => (Self::Upsert, fraction),
            (_, fraction) if fraction > 0.0 => (Self::Delete, fraction),
            _ => (Self::Insert, 0.0),
        }
    }
}

impl Catalogue {
    pub(super) fn begin_write(
        &mut self,
        collection: CollectionId,
        write: &pb::Write,
        now: Timestamp,
    ) -> bool {
        let channels = self.channels(collection, write.shard);
        let (kind, fraction) = WriteKind::of(write);
        let duration_ms = write.duration_ms.max(1);
        let bytes_per_ms = |channel| {
            if kind == WriteKind::Insert {
                return write.bytes_per_second as f64 / 1000.0 / channels.len() as f64;
            }
            let live: Bytes =
                self.sealed.of_channel(channel).map(|(_, segment)| segment.live_bytes()).sum();
            live.0 as f64 * fraction / duration_ms as f64
        };
        let writes = channels.iter().map(|&channel| Write {
            channel,
            rows_per_ms: bytes_per_ms(channel) / ROW_BYTES as f64,
            flush_at_rows: row_count(Bytes(write.flush_at_bytes)),
            flush_lag: Duration::from_millis(write.flush_lag_ms),
            kind,
            began_at: now,
            ends_at: now + Duration::from_millis(duration_ms),
            rows_offered: 0,
        });
        let writes: Vec<_> = writes.filter(|w| w.rows_per_ms * duration_ms as f64 >= 1.0).collect();
        let has_rows = !writes.is_empty();
        if has_rows {
            self.writing.insert(collection);
            self.collections.update(&collection, |collection| collection.writes.extend(writes));
        }
        has_rows
    }

    /// Whether anything changes with the mere passing of time.
    pub(crate) fn is_busy(&self) -> bool {
        !self.writing.is_empty() || !self.unflushed.is_empty() || !self.grants.is_empty()
    }

    /// Makes the writes, flushes and compactions that are due by `now`. `share_of` gives what is left
    /// of a shard's rate limit, and denies all its writes with 0. Returns the channels that are being written to.
    pub(crate) fn advance(
        &mut self,
        now: Timestamp,
        share_of: impl Fn(ChannelId) -> f64,
    ) -> Vec<ChannelId> {
        let mut written = Vec::new();
        for id in std::mem::take(&mut self.writing) {
            self.touch(id);
            let mut writes = self.collections[&id].writes.clone();
            written.extend(writes.iter().map(|write| write.channel));
            for write in &mut writes {
                self.advance_write(write, share_of(write.channel), now);
            }
            let ended: Vec<_> = writes.extract_if(.., |write| write.ends_at <= now).collect();
            // DataCoord seals a growing segment once nothing writes to it.
            for idle in ended.iter().filter(|w| writes.iter().all(|busy| busy.channel != w.channel))
            {
                self.seal(idle.channel, idle.flush_lag, now);
                self.flush_deletes(idle.channel);
            }
            if !writes.is_empty() {
                self.writing.insert(id);
            }
            self.collections.update(&id, |collection| collection.writes = writes);
        }
        self.flush_all_due(now);
        self.advance_compactions(now);
        written
    }

    fn advance_write(&mut self, write: &mut Write, share: f64, now: Timestamp) {
        let channel = write.channel;
        let elapsed_ms = now.min(write.ends_at).0 - write.began_at.0;
        let due = (write.rows_per_ms * elapsed_ms as f64) as u64;
        let offered = due - std::mem::replace(&mut write.rows_offered, due);
        let accepted = (offered as f64 * self.accepted_share(write, share)).round() as u64;
        if write.kind != WriteKind::Insert {
            self.add_deletes(channel, accepted);
        }
        let mut denied = Bytes::ZERO;
        if write.kind == WriteKind::Delete {
            self.kill_rows(channel, Bytes(accepted * ROW_BYTES));
        } else {
            let head = self.shards[&channel].head.inserted;
            self.append(write, accepted, now);
            self.events.push(MetaEvent::RowsInserted { channel, total: head + accepted });
            denied = Bytes((offered - accepted) * ROW_BYTES);
        }
        if accepted < offered {
            let is_stopped = accepted == 0;
            self.events.push(MetaEvent::WritesLimited { channel, denied, is_stopped });
        }
    }

    /// With no rate limit, a write runs at full speed until it is denied.
    fn accepted_share(&self, write: &Write, share_of_limit: f64) -> f64 {
        match self.settings.insert_limit().filter(|_| write.kind == WriteKind::Insert) {
            None => share_of_limit.ceil(),
            Some(limit) => {
                let all = self.collections[&write.channel.collection].writes.iter();
                let inserts = all.filter(|other| other.kind == WriteKind::Insert);
                let rows_per_ms: f64 = inserts.map(|insert| insert.rows_per_ms).sum();
                (limit * share_of_limit / (rows_per_ms * 1000.0 * ROW_BYTES as f64)).min(1.0)
            }
        }
    }

    /// Also flushes what is waiting for that.
    pub(super) fn stop_writes(&mut self, collection: CollectionId, now: Timestamp) -> bool {
        self.writing.remove(&collection);
        self.collections.update(&collection, |collection| collection.writes.clear());
        self.end_auto_compaction(collection);
        for channel in self.channels(collection, 0) {
            self.seal(channel, Duration::ZERO, now);
            self.flush_due(channel, Timestamp(u64::MAX));
            self.flush_deletes(channel);
        }
        true
    }

    fn append(&mut self, write: &Write, mut rows: u64, now: Timestamp) {
        let channel = write.channel;
        while rows > 0 {
            let mut shard = self.shards[&channel];
            let (_, start) = *shard.growing.get_or_insert_with(|| {
                let id = SegmentId(self.last_segment_id.increment());
                self.stream.insert((channel, shard.head.inserted), id);
                (id, shard.head.inserted)
            });
            let full_at = start + write.flush_at_rows;
            let taken = rows.min(full_at.saturating_sub(shard.head.inserted));
            rows -= taken;
            shard.head.inserted += taken;
            if write.kind == WriteKind::Upsert {
                shard.upserted += Bytes(taken * ROW_BYTES);
            }
            self.shards.insert(channel, shard);
            if shard.head.inserted < full_at {
                continue;
            }
            match shard.filled + 1 < self.collections[&channel.collection].partitions {
                true => self.close_growing(channel),
                false => self.seal(channel, write.flush_lag, now),
            }
        }
    }

    /// The channel's inserted rows from `from` on, by segment.
    pub(crate) fn stream_from(&self, channel: ChannelId, from: u64) -> Vec<pb::RowRange> {
        let mut end = self.shards.get(&channel).map_or(0, |shard| shard.head.inserted);
        let mut ranges = Vec::new();
        for (&(_, start), segment) in self.stream.range((channel, 0)..=(channel, u64::MAX)).rev() {
            if end <= from {
                break;
            }
            ranges.push(pb::RowRange { segment_id: segment.0, start: start.max(from), end });
            end = start;
        }
        ranges.reverse();
        ranges
    }
}
