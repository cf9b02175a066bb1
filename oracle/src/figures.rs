//! Counts reads, writes and tasks, and times outages, drains and loads, from scenario time 0.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use shardstorm_types::event::{
    CoordEvent, MetaEvent, NodeEvent, Phase, RigEvent, TaskEnd, TaskKind,
};
use shardstorm_types::{
    Bytes, ChannelId, CollectionId, Event, ROW_BYTES, Record, Timestamp, whole_millis,
};

use crate::Verdict;
use crate::model::ClusterModel;

/// The proxy retries for longer than a dead node's lease, so most reads during an outage succeed in the
/// end. To its caller, a read that was retried, or that waited for a log, for longer than this met an
/// outage all the same.
const HIDDEN_BY_RETRIES: Duration = Duration::from_secs(6);

/// So many of a collection's reads wait to be counted, since one that retries ends after later ones.
const READS_HELD_BACK: usize = 32;

#[derive(Default)]
pub(crate) struct Figures {
    /// Its reads, writes and tasks, and the metrics of outages, drains and loads.
    counted: Verdict,
    /// The rows in each stream.
    inserted: BTreeMap<ChannelId, u64>,
    held_back: BTreeMap<CollectionId, BTreeSet<Read>>,
    outages: BTreeMap<CollectionId, Outage>,
    /// When the newest of each collection's successful reads began.
    served_at: BTreeMap<CollectionId, Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Read {
    begun_at: Timestamp,
    ended_at: Timestamp,
    /// It succeeded, and no outage held it up for long.
    is_ok: bool,
    was_retried: bool,
}

/// Reads overlap, so they count in the order in which they began.
#[derive(Clone, Copy)]
struct Outage {
    began_at: Timestamp,
    /// When the newest of the failed reads began, and when the last of them ended.
    tried_at: Timestamp,
    failed_at: Timestamp,
}

impl Figures {
    /// `model` is the state just before the event.
    pub(crate) fn observe(&mut self, record: &Record, model: &ClusterModel, phase: Phase) {
        let Verdict { reads, writes, tasks, metrics, .. } = &mut self.counted;
        let age = |since| whole_millis(record.at.since(since));
        match record.event {
            _ if phase == Phase::WarmUp => {}
            Event::Rig(RigEvent::ReadEnded { collection, begun_at, ref shards, was_retried }) => {
                let is_ok = shards.iter().all(|shard| shard.result.is_ok());
                *(if is_ok { &mut reads.ok } else { &mut reads.failed }) += 1;
                if model.collections.get(&collection).is_some_and(|c| c.is_loaded()) {
                    let has_stalled =
                        || shards.iter().any(|s| model.has_stalled_since(s.channel, begun_at));
                    let was_held_up = (was_retried || has_stalled())
                        && record.at.since(begun_at) > HIDDEN_BY_RETRIES;
                    let is_ok = is_ok && !was_held_up;
                    let read = Read { begun_at, ended_at: record.at, is_ok, was_retried };
                    self.held_back.entry(collection).or_default().insert(read);
                    self.count_reads(collection, READS_HELD_BACK);
                }
            }
            Event::Meta(MetaEvent::RowsInserted { channel, total }) => {
                let before = self.inserted.insert(channel, total).unwrap_or(0);
                writes.accepted += Bytes((total - before) * ROW_BYTES);
            }
            Event::Meta(MetaEvent::WritesLimited { denied, .. }) => writes.denied += denied,
            Event::Rig(RigEvent::LoadChangeAsked { collection, replicas: 0 })
            | Event::Coord(CoordEvent::LoadGivenUp { collection }) => {
                self.count_reads(collection, 0);
                let is_open = self.outages.remove(&collection).is_some();
                self.counted.metrics.outage_ms.censored += u64::from(is_open);
            }
            Event::Coord(CoordEvent::TaskAdmitted { ref task, .. }) if phase == Phase::Duration => {
                match task.kind {
                    TaskKind::Load => tasks.load += 1,
                    TaskKind::Release | TaskKind::ReleaseDuplicate => tasks.release += 1,
                    TaskKind::MoveSegment => tasks.move_segment += 1,
                    TaskKind::MoveChannel => tasks.move_channel += 1,
                    _ => {}
                }
            }
            Event::Coord(CoordEvent::TaskEnded { id, end: TaskEnd::Succeeded }) => {
                if let Some(task) =
                    model.coord.tasks.get(&id).filter(|t| t.facts.kind == TaskKind::Load)
                {
                    metrics.load_task_ms.record(age(task.admitted_at), 1);
                }
            }
            _ => {
                if let Some(node) = model.node_lost_in(record).map(|id| &model.nodes[&id])
                    && let Some(since) = node.draining_since
                {
                    match matches!(record.event, Event::Node(NodeEvent::Closed {}))
                        && !node.holds_data()
                    {
                        true => metrics.drain_ms.record(age(since), 1),
                        false => metrics.drain_ms.censored += 1,
                    }
                }
            }
        }
    }

    /// Counts the collection's oldest reads, until only `keep` are held back.
    fn count_reads(&mut self, id: CollectionId, keep: usize) {
        while let Some(reads) = self.held_back.get_mut(&id).filter(|reads| reads.len() > keep)
            && let Some(read) = reads.pop_first()
        {
            self.follow_outage(id, read);
        }
    }

    fn follow_outage(&mut self, id: CollectionId, read: Read) {
        let Read { begun_at, ended_at, is_ok, was_retried } = read;
        let served_at = self.served_at.entry(id).or_default();
        if is_ok {
            *served_at = begun_at.max(*served_at);
            if let Some(outage) = self.outages.get(&id).copied().filter(|o| o.tried_at < begun_at) {
                self.outages.remove(&id);
                // A read that was retried shows that the outage went on after it began.
                let over_at = match was_retried {
                    true => ended_at,
                    false => outage.failed_at.clamp(begun_at, ended_at),
                };
                let lasted = over_at.since(outage.began_at);
                self.counted.metrics.outage_ms.record(whole_millis(lasted), 1);
            }
        } else if begun_at >= *served_at {
            let first = Outage { began_at: begun_at, tried_at: begun_at, failed_at: ended_at };
            let outage = self.outages.entry(id).or_insert(first);
            outage.began_at = outage.began_at.min(begun_at);
            outage.tried_at = outage.tried_at.max(begun_at);
            outage.failed_at = outage.failed_at.max(ended_at);
        }
    }

    /// Whatever is still open is censored. A run can also end between a repair and the next read.
    pub(crate) fn finish(mut self, model: &ClusterModel) -> Verdict {
        for id in self.held_back.keys().copied().collect::<Vec<_>>() {
            self.count_reads(id, 0);
        }
        let metrics = &mut self.counted.metrics;
        for (id, outage) in self.outages {
            match model.channels(id).all(|channel| model.is_reachable_by_clients(channel)) {
                true => metrics.outage_ms.record(whole_millis(model.now.since(outage.began_at)), 1),
                false => metrics.outage_ms.censored += 1,
            }
        }
        let draining = model.nodes.values().filter(|node| node.draining_since.is_some());
        metrics.drain_ms.censored += draining.count() as u64;
        self.counted
    }
}
