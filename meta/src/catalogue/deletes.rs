//! Deletes. Each takes room twice: as a dead row in a segment, and as an entry on the delegator.
//!
//! A compaction of the segment drops the first, and an L0 compaction the second.

use serde::{Deserialize, Serialize};
use shardstorm_types::{Bytes, ChannelId, DELETE_BYTES};

use super::Catalogue;

/// Milvus's default for `dataNode.segment.deleteBufBytes`.
const FLUSH_AT: Bytes = Bytes::mib(16);

/// The first three count the shard's deletes from its first, so each is at most the one before.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Deletes {
    pub(super) total: u64,
    pub(super) flushed: u64,
    pub(super) compacted: u64,
    /// The L0 segments that no compaction has taken yet.
    pub(super) level_zero_segments: u32,
    /// How often the L0 policy has looked at those since the last one came.
    pub(super) idle_looks: u32,
}

impl Deletes {
    pub(super) fn level_zero_bytes(self) -> Bytes {
        Bytes((self.flushed - self.compacted) * DELETE_BYTES)
    }
}

impl Catalogue {
    pub(crate) fn deletes_in(&self, channel: ChannelId) -> u64 {
        self.shards.get(&channel).map_or(0, |shard| shard.deletes.total)
    }

    pub(super) fn add_deletes(&mut self, channel: ChannelId, count: u64) {
        self.shards.update(&channel, |shard| shard.deletes.total += count);
        let Deletes { total, flushed, .. } = self.shards[&channel].deletes;
        if Bytes((total - flushed) * DELETE_BYTES) >= FLUSH_AT {
            self.flush_deletes(channel);
        }
    }

    /// Writes the buffered deletes as one L0 segment.
    pub(super) fn flush_deletes(&mut self, channel: ChannelId) {
        let before = self.shards[&channel].deletes;
        if before.total > before.flushed {
            let level_zero_segments = before.level_zero_segments + 1;
            let after =
                Deletes { flushed: before.total, level_zero_segments, idle_looks: 0, ..before };
            self.shards.update(&channel, |shard| shard.deletes = after);
        }
    }

    /// Spreads the rows that were deleted or replaced evenly over the shard's sealed segments.
    pub(super) fn kill_rows(&mut self, channel: ChannelId, killed: Bytes) {
        let own = self.sealed.of_channel(channel);
        let live: Vec<_> = own.map(|(id, segment)| (id, segment.live_bytes())).collect();
        let total: Bytes = live.iter().map(|&(_, bytes)| bytes).sum();
        let share = killed.0 as f64 / total.0.max(1) as f64;
        for (id, bytes) in live {
            self.sealed.update(id, |segment| segment.dead += bytes.scaled(share).min(bytes));
        }
    }
}
