//! The rows that have been written to one shard, and whether the broker can have lost any.

use std::collections::BTreeMap;
use std::ops::Range;

use shardstorm_types::event::{CoordEvent, NodeEvent, RigEvent};
use shardstorm_types::{ChannelId, Event, Host};

/// The mock broker keeps the last 5 MiB of a topic, and drops the rest without a word.
pub(super) const ROWS_KEPT: u64 = 4096;

#[derive(Default)]
pub(super) struct Stream {
    shard: u32,
    shards: u32,
    /// Its rows have keys in here. Those between them belong to other shards, and are never used.
    pub(super) keys: Range<i64>,
    /// The rows that Milvus has acknowledged, and those of them that it has flushed.
    pub(super) written: u64,
    pub(super) flushed: u64,
    /// A new delegator reads on from the checkpoint in the next target.
    flushed_at_pull: u64,
    /// For each frozen node, how far the stream was when it froze.
    frozen_at: BTreeMap<Host, u64>,
    /// Whether some delegator has needed rows that the broker may no longer have had.
    pub(super) was_overrun: bool,
}

impl Stream {
    pub(super) fn new(shard: u32, shards: u32) -> Self {
        let first = i64::from(shard) << 40;
        Self { shard, shards, keys: first..first, ..Self::default() }
    }

    /// The next keys that Milvus's proxy sends to this shard.
    pub(super) fn next_keys(&self, count: u64) -> Vec<i64> {
        let is_own = |key: &i64| {
            let hash =
                murmur3::murmur3_32(&mut &key.to_le_bytes()[..], 0).expect("a slice can be read");
            (hash & 0x7fff_ffff) % self.shards + 1 == self.shard
        };
        (self.keys.end..).filter(is_own).take(count as usize).collect()
    }

    pub(super) fn note_written(&mut self, keys: &[i64]) {
        self.written += keys.len() as u64;
        self.keys.end = keys.last().map_or(self.keys.end, |last| last + 1);
        self.was_overrun |= self.frozen_at.values().any(|at| self.written - at > ROWS_KEPT);
    }

    pub(super) fn unflushed(&self) -> u64 {
        self.written - self.flushed
    }
}

pub(super) fn follow(streams: &mut BTreeMap<ChannelId, Stream>, events: &[(Host, Event)]) {
    for (&channel, stream) in streams {
        for (host, event) in events {
            match *event {
                Event::Coord(CoordEvent::NextInstalled { collection, .. })
                    if collection == channel.collection =>
                {
                    stream.flushed_at_pull = stream.flushed
                }
                Event::Node(NodeEvent::DelegatorStarted { channel: own, .. }) if own == channel => {
                    stream.was_overrun |= stream.written - stream.flushed_at_pull > ROWS_KEPT
                }
                Event::Rig(RigEvent::ProcessPaused { paused: true }) if host.is_node() => {
                    _ = stream.frozen_at.insert(*host, stream.written)
                }
                Event::Rig(RigEvent::ProcessPaused { .. } | RigEvent::ProcessEnded { .. }) => {
                    _ = stream.frozen_at.remove(host)
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use shardstorm_types::{CollectionId, Version};

    use super::*;

    #[test]
    fn a_delegator_that_starts_too_far_back_may_have_lost_rows() {
        let channel = ChannelId::new(CollectionId(1), 1);
        let started = NodeEvent::DelegatorStarted { channel, watch_version: Version(1) };
        let is_overrun_after = |rows| {
            let mut stream = Stream::new(1, 2);
            stream.note_written(&stream.next_keys(rows));
            let mut streams = [(channel, stream)].into();
            follow(&mut streams, &[(Host::QueryNode(1), started.clone().into())]);
            streams[&channel].was_overrun
        };
        assert_eq!([ROWS_KEPT, ROWS_KEPT + 1].map(is_overrun_after), [false, true]);
    }
}
