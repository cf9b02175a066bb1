//! Compaction and garbage collection.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use shardstorm_proto::pb;
use shardstorm_types::event::{DataChange, MetaEvent};
use shardstorm_types::{Bytes, ChannelId, CollectionId, RowSource, Seed, SegmentId, Timestamp};

use super::{Catalogue, Segment};

type Rows = Vec<(RowSource, Range<u64>)>;

impl Catalogue {
    pub(super) fn compact(
        &mut self,
        collection: CollectionId,
        compact: &pb::Compact,
        now: Timestamp,
    ) -> bool {
        let channels = self.channels(collection, compact.shard);
        let is_candidate =
            |s: &Segment| channels.contains(&s.channel) && s.stand_ins(now).is_none();
        let candidates =
            self.sealed.of_collection(collection).filter(|(_, segment)| is_candidate(segment));
        let mut inputs: Vec<_> = candidates.map(|(id, _)| id).collect();
        match compact.pick() {
            pb::Pick::Oldest => {}
            pb::Pick::Newest => inputs.reverse(),
            pb::Pick::Random => Seed(compact.seed).stream("pick").shuffle(&mut inputs),
            pb::Pick::Smallest => inputs.sort_by_cached_key(|input| self.sealed[input].bytes),
        }
        let indexed_at = now + Duration::from_millis(compact.build_time_ms);
        let mut added = Vec::new();
        if compact.inputs > 0 {
            let home =
                |input: &SegmentId| (self.sealed[input].channel, self.sealed[input].partition);
            let first = inputs.first().map(home);
            let neighbours = inputs.into_iter().filter(|input| Some(home(input)) == first);
            inputs = neighbours.take(compact.inputs as usize).collect();
            if compact.pick() == pb::Pick::Smallest {
                inputs.truncate(self.worth_merging(&inputs, compact));
            }
            added = self.rewrite(&inputs, compact.outputs.max(1), indexed_at, now);
        } else {
            // The slack keeps 0.07 of 100 segments from rounding up to 8.
            inputs.truncate((inputs.len() as f64 * compact.fraction - 1e-9).ceil() as usize);
            for &input in &inputs {
                added.extend(self.rewrite(&[input], 1, indexed_at, now));
            }
        }
        self.record_change(DataChange::Compaction, added, inputs)
    }

    /// How many of the smallest segments a merge takes: none if the shard has too few, and no more
    /// than its outputs can hold.
    fn worth_merging(&self, smallest: &[SegmentId], compact: &pb::Compact) -> usize {
        let room =
            Bytes::mib(self.settings.segment_max_mib.into()).scaled(compact.outputs.max(1).into());
        let mut sum = Bytes::ZERO;
        let fitting = smallest.iter().take_while(|input| {
            sum += self.sealed[input].bytes;
            sum <= room
        });
        let (fitting, wanted) = (fitting.count(), compact.inputs as usize);
        if smallest.len() == wanted && fitting >= wanted.min(2) { fitting } else { 0 }
    }

    /// Drops `inputs`, which share a channel and a partition, and adds segments that hold their live rows.
    pub(super) fn rewrite(
        &mut self,
        inputs: &[SegmentId],
        outputs: u32,
        indexed_at: Timestamp,
        now: Timestamp,
    ) -> Vec<(ChannelId, SegmentId)> {
        let mut rows = Rows::new();
        let mut bytes = Bytes::ZERO;
        let mut home = None;
        for &input in inputs {
            let Some(segment) = self.sealed.remove(input) else { continue };
            rows.extend(segment.rows.iter().cloned());
            bytes += segment.live_bytes();
            home = Some((segment.channel, segment.partition));
            self.dropped.insert(input, (segment, now));
        }
        let Some((channel, partition)) = home else { return Vec::new() };
        let parts = split(rows, outputs.into());
        let mut parts_left = parts.len() as u64;
        let into_segment = |rows| {
            let share = Bytes(bytes.0 / parts_left);
            bytes -= share;
            parts_left -= 1;
            let indexed_at = (indexed_at > now).then_some(indexed_at);
            Segment {
                compacted_from: inputs.to_vec(),
                indexed_at,
                partition,
                ..Segment::new(channel, share, rows)
            }
        };
        let added = parts.into_iter().map(into_segment).map(|segment| self.add(segment)).collect();
        assert_eq!(bytes, Bytes::ZERO, "a compaction's outputs hold all its inputs' live bytes");
        added
    }

    /// The records of the listed segments that are not `known`, and of their ancestors down to
    /// and with the known ones.
    pub(crate) fn lineages(&self, listed: &[pb::ChannelInfo], known: &[u64]) -> Vec<pb::Lineage> {
        if known.is_empty() {
            return Vec::new();
        }
        let known: BTreeSet<_> = known.iter().collect();
        let listed = listed.iter().flat_map(|channel| &channel.sealed).map(|s| s.segment_id);
        let mut left: Vec<_> = listed.filter(|id| !known.contains(id)).collect();
        let (mut seen, mut lineages) = (BTreeSet::new(), Vec::new());
        while let Some(id) = left.pop() {
            let erased = self.erased.get(&SegmentId(id));
            let inputs = erased.or(self.segment(SegmentId(id)).map(|s| &s.compacted_from));
            if let Some(inputs) = inputs.filter(|_| seen.insert(id)) {
                let compacted_from: Vec<_> = inputs.iter().map(|id| id.0).collect();
                left.extend(compacted_from.iter().filter(|_| !known.contains(&id)));
                lineages.push(pb::Lineage {
                    segment_id: id,
                    compacted_from,
                    is_erased: erased.is_some(),
                });
            }
        }
        lineages
    }

    pub(super) fn collect(&mut self, id: SegmentId, now: Timestamp) -> bool {
        if !self.sealed.contains_key(&id) {
            return false;
        }
        let added = self.rewrite(&[id], 1, now, now);
        self.record_change(DataChange::Compaction, added, vec![id]);
        self.erase(vec![id]);
        true
    }

    /// Erases the segments that were dropped at least `tolerance` ago.
    pub(crate) fn collect_garbage(&mut self, tolerance: Duration, now: Timestamp) {
        let old =
            self.dropped.iter().filter(|(_, (_, dropped_at))| now.since(*dropped_at) >= tolerance);
        self.erase(old.map(|(&id, _)| id).collect());
    }

    fn erase(&mut self, segments: Vec<SegmentId>) {
        if !segments.is_empty() {
            for &id in &segments {
                let (segment, _) = self.dropped.remove(&id).expect("only a dropped one is erased");
                self.erased.insert(id, segment.compacted_from);
            }
            self.events.push(MetaEvent::SegmentsErased { segments });
        }
    }
}

/// Cuts rows into at most `parts` lists of about equal size, joining adjacent ranges.
fn split(mut rows: Rows, parts: u64) -> Vec<Rows> {
    rows.sort_by_key(|(source, range)| (*source, range.start));
    let total: u64 = rows.iter().map(|(_, range)| range.end - range.start).sum();
    let mut sizes =
        (0..parts.min(total)).map(|part| total / parts + u64::from(part < total % parts));
    let (mut result, mut room) = (Vec::<Rows>::new(), 0);
    for (source, mut range) in rows {
        while !range.is_empty() {
            if room == 0 {
                room = sizes.next().expect("the sizes add up to the rows");
                result.push(Rows::new());
            }
            let end = range.end.min(range.start + room);
            let part = result.last_mut().expect("a part was just opened");
            match part.last_mut() {
                Some((same, last)) if *same == source && last.end == range.start => last.end = end,
                _ => part.push((source, range.start..end)),
            }
            room -= end - range.start;
            range.start = end;
        }
    }
    result
}
