//! Runs the compactions that DataCoord's policy asks for, as the DataNodes' slots allow.
//!
//! Models `datacoord/compaction_trigger.go`, `compaction_policy_l0.go` and the task scheduler.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shardstorm_proto::pb;
use shardstorm_types::event::{DataChange, MetaEvent};
use shardstorm_types::{Bytes, ChannelId, CollectionId, SegmentId, Timestamp, whole_millis};

use super::merge_policy::{self, Candidate};
use super::slots::{DataNodes, Scheduler, Task};
use super::{Catalogue, Segment};

/// After so many looks with no new L0 segment, Milvus compacts those that there are.
const IDLE_LOOKS: u32 = 3;

/// What an `auto-compact` step grants one collection.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Grant {
    ends_at: Timestamp,
    data_nodes: DataNodes,
    speed: Bytes,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Job {
    channel: ChannelId,
    work: Work,
    takes: Duration,
    /// Its DataNode and its end. With `None`, it waits.
    run: Option<(u32, Timestamp)>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Work {
    Merge(Vec<SegmentId>),
    /// Applies the shard's deletes up to this count.
    LevelZero(u64),
}

impl Catalogue {
    pub(super) fn begin_auto_compaction(
        &mut self,
        collection: CollectionId,
        asked: &pb::AutoCompact,
        now: Timestamp,
    ) -> bool {
        let grant = Grant {
            ends_at: now + Duration::from_millis(asked.duration_ms),
            data_nodes: DataNodes {
                count: asked.data_nodes.max(1),
                cpus: asked.cpus,
                memory: Bytes(asked.memory_bytes),
            },
            speed: Bytes(asked.bytes_per_second.max(1)),
        };
        self.grants.insert(collection, grant);
        true
    }

    /// Its compactions that are under way are given up.
    pub(super) fn end_auto_compaction(&mut self, collection: CollectionId) {
        if self.grants.remove(&collection).is_some() {
            let own = self.jobs.iter().filter(|(_, job)| job.channel.collection == collection);
            for number in own.map(|(&number, _)| number).collect::<Vec<_>>() {
                self.jobs.remove(&number);
            }
        }
    }

    pub(super) fn advance_compactions(&mut self, now: Timestamp) {
        let before = std::mem::replace(&mut self.compacted_at, now);
        let has_ticked = |every| now.0 / whole_millis(every) > before.0 / whole_millis(every);
        let done = self.jobs.iter().filter(|(_, job)| job.run.is_some_and(|(_, end)| end <= now));
        for number in done.map(|(&number, _)| number).collect::<Vec<_>>() {
            let job = self.jobs.remove(&number).expect("it was just listed");
            self.finish(job, now);
        }
        let looks_at_deletes = has_ticked(self.settings.level_zero_trigger_interval);
        let looks_at_segments = has_ticked(self.settings.mix_trigger_interval);
        if looks_at_deletes || looks_at_segments {
            for (id, grant) in self.grants.clone() {
                if grant.ends_at <= now {
                    self.end_auto_compaction(id);
                    continue;
                }
                for channel in self.channels(id, 0) {
                    if looks_at_deletes {
                        self.plan_level_zero(channel, grant);
                    }
                    if looks_at_segments {
                        self.plan_merges(channel, grant, now);
                    }
                }
            }
        }
        self.start_jobs(now);
    }

    /// Each job has a grant, and no two take the same segment or the same shard's deletes.
    pub(super) fn audit_jobs(&self) {
        let mut inputs = BTreeSet::new();
        let mut level_zero = BTreeSet::new();
        for Job { channel, work, .. } in self.jobs.values() {
            assert!(self.grants.contains_key(&channel.collection), "a compaction has no grant");
            let is_alone = match work {
                Work::Merge(own) => own.iter().all(|id| inputs.insert(id)),
                Work::LevelZero(_) => level_zero.insert(channel),
            };
            assert!(is_alone, "two compactions of {channel} share an input");
        }
    }

    fn work_in(&self, channel: ChannelId) -> impl Iterator<Item = &Work> {
        self.jobs.values().filter(move |job| job.channel == channel).map(|job| &job.work)
    }

    fn enqueue(&mut self, channel: ChannelId, work: Work, reads: Bytes, grant: Grant) {
        let number = self.jobs.last_key_value().map_or(0, |(last, _)| last + 1);
        let takes = Duration::from_secs_f64(reads.0 as f64 / grant.speed.0 as f64);
        self.jobs.insert(number, Job { channel, work, takes, run: None });
    }

    fn plan_level_zero(&mut self, channel: ChannelId, grant: Grant) {
        let (mut deletes, settings) = (self.shards[&channel].deletes, &self.settings);
        if deletes.flushed == deletes.compacted
            || self.work_in(channel).any(|work| matches!(work, Work::LevelZero(_)))
        {
            return;
        }
        deletes.idle_looks += 1;
        if deletes.level_zero_bytes().0 >= settings.level_zero_min_bytes.into()
            || deletes.level_zero_segments >= settings.level_zero_min_logs
            || deletes.idle_looks > IDLE_LOOKS
        {
            deletes.level_zero_segments = 0;
            let work = Work::LevelZero(deletes.flushed);
            self.enqueue(channel, work, deletes.level_zero_bytes(), grant);
        }
        self.shards.update(&channel, |shard| shard.deletes = deletes);
    }

    fn plan_merges(&mut self, channel: ChannelId, grant: Grant, now: Timestamp) {
        let busy: BTreeSet<_> = self
            .work_in(channel)
            .flat_map(|work| if let Work::Merge(inputs) = work { &inputs[..] } else { &[] })
            .collect();
        let free = self
            .sealed
            .of_channel(channel)
            .filter(|(id, segment)| !busy.contains(id) && segment.stand_ins(now).is_none());
        let mut partitions = BTreeMap::<u32, Vec<_>>::new();
        for (id, &Segment { partition, bytes, dead, .. }) in free {
            partitions.entry(partition).or_default().push(Candidate { id, bytes, dead });
        }
        let plans =
            partitions.into_values().flat_map(|own| merge_policy::plan(own, &self.settings));
        for inputs in plans.collect::<Vec<_>>() {
            let reads = inputs.iter().map(|input| self.sealed[input].bytes).sum();
            self.enqueue(channel, Work::Merge(inputs), reads, grant);
        }
    }

    /// All collections share the DataNodes of the grant that has the most.
    fn start_jobs(&mut self, now: Timestamp) {
        let offers = self.grants.values().map(|grant| grant.data_nodes);
        let is_waiting = self.jobs.values().any(|job| job.run.is_none());
        let Some(nodes) = offers.max_by_key(|nodes| nodes.count).filter(|_| is_waiting) else {
            return;
        };
        let describe = |job: &Job| Task {
            channel: job.channel,
            deletes: match job.work {
                Work::Merge(_) => None,
                Work::LevelZero(total) => Some(total - self.shards[&job.channel].deletes.compacted),
            },
            node: job.run.map(|(node, _)| node),
        };
        let (numbers, tasks): (Vec<u64>, Vec<_>) =
            self.jobs.iter().map(|(&number, job)| (number, describe(job))).unzip();
        let scheduler = Scheduler { rule: self.compaction_slots, settings: &self.settings, nodes };
        for (place, node) in scheduler.starts(&tasks) {
            self.jobs.update(&numbers[place], |job| job.run = Some((node, now + job.takes)));
        }
    }

    fn finish(&mut self, Job { channel, work, .. }: Job, now: Timestamp) {
        match work {
            Work::Merge(inputs) if inputs.iter().all(|input| self.sealed.contains_key(input)) => {
                let added = self.rewrite(&inputs, 1, now, now);
                self.record_change(DataChange::Compaction, added, inputs);
            }
            // A `compact` step has taken one of the inputs meanwhile.
            Work::Merge(_) => {}
            Work::LevelZero(total) => {
                self.shards.update(&channel, |shard| shard.deletes.compacted = total);
                self.events.push(MetaEvent::DeletesCompacted { channel, total });
            }
        }
    }
}
