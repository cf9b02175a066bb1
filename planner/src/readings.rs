//! What a plan reads from the events of each trial as they pass, so that no run is made again for a chart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardstorm_oracle::READ_PATIENCE;
use shardstorm_summary::plan::Course;
use shardstorm_types::event::{NodeEvent, Phase, RigEvent};
use shardstorm_types::{Bytes, Event, Host, Record, Timestamp};

#[derive(Default)]
pub(crate) struct Readings {
    samples: Samples,
    fullest: FullestMoment,
    streaming: StreamingPeaks,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Seen {
    /// `None` if the warm-up never ended.
    pub(crate) course: Option<Course>,
    pub(crate) fullest: Option<Moment>,
    pub(crate) streaming: StreamingPeaks,
}

/// The most that any streaming node has had.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct StreamingPeaks {
    pub(crate) resident: Bytes,
    pub(crate) growing: Bytes,
}

impl Readings {
    pub(crate) fn observe(&mut self, record: &Record) {
        self.samples.observe(record);
        self.fullest.observe(record);
        if let Host::StreamingNode(_) = record.host
            && let Event::Node(NodeEvent::MemoryChanged { memory }) = record.event
        {
            self.streaming.resident = self.streaming.resident.max(memory.resident());
            self.streaming.growing = self.streaming.growing.max(memory.data);
        }
    }

    /// Loads are refused from this share of a node's memory.
    pub(crate) fn finish(self, limit: f64) -> Seen {
        let course = self.samples.course((limit * 100.0).round() as u8);
        Seen { course, fullest: self.fullest.best, streaming: self.streaming }
    }
}

const STEPS: u64 = 90;

#[derive(Default)]
struct Samples {
    time_zero: Option<Timestamp>,
    ended_at: Timestamp,
    percent_by_node: BTreeMap<Host, u8>,
    /// Each change of the fullest node's level.
    levels: Vec<(Timestamp, u8)>,
    /// When each read began, and whether it was answered in time.
    reads: Vec<(Timestamp, bool)>,
}

impl Samples {
    fn observe(&mut self, record: &Record) {
        self.ended_at = record.at;
        match record.event {
            Event::Rig(RigEvent::PhaseBegan { phase: Phase::Duration }) => {
                return self.time_zero = Some(record.at);
            }
            Event::Rig(RigEvent::ReadEnded { begun_at, ref shards, .. }) => {
                let is_prompt = record.at <= begun_at + READ_PATIENCE;
                let is_answered = is_prompt && shards.iter().all(|shard| shard.result.is_ok());
                return self.reads.push((begun_at, is_answered));
            }
            Event::Node(NodeEvent::MemoryChanged { memory })
                if matches!(record.host, Host::QueryNode(_)) =>
            {
                let share = memory.resident().0 as f64 / memory.capacity.0.max(1) as f64;
                let percent = (share * 100.0).round() as u8;
                if self.percent_by_node.insert(record.host, percent) == Some(percent) {
                    return;
                }
            }
            Event::Rig(RigEvent::ProcessEnded { .. }) => {
                _ = self.percent_by_node.remove(&record.host)
            }
            _ => return,
        }
        let fullest = self.percent_by_node.values().copied().max().unwrap_or(0);
        if self.levels.last().is_none_or(|&(_, last)| last != fullest) {
            self.levels.push((record.at, fullest));
        }
    }

    fn course(&self, limit_percent: u8) -> Option<Course> {
        let zero = self.time_zero?;
        let step_ms = (self.ended_at.0 - zero.0) / STEPS + 1;
        let step_of = |at: Timestamp| (at.0.saturating_sub(zero.0) / step_ms) as usize;
        let mut reads = vec![(0_u32, 0_u32); STEPS as usize];
        for &(at, is_answered) in &self.reads {
            let (answered, all) = &mut reads[step_of(at)];
            (*answered, *all) = (*answered + u32::from(is_answered), *all + 1);
        }
        let mut levels = self.levels.iter().peekable();
        let mut level = 0;
        let fullest_in = |step| {
            let mut most = level;
            while let Some(&(at, next)) = levels.next_if(|&&(at, _)| step_of(at) <= step) {
                (level, most) = (next, if at < zero { next } else { most.max(next) });
            }
            most
        };
        let percent =
            |(answered, all): (u32, u32)| (answered * 100).checked_div(all).map(|own| own as u8);
        Some(Course {
            step_ms,
            answered_percent: reads.into_iter().map(percent).collect(),
            fullest_percent: (0..STEPS as usize).map(fullest_in).collect(),
            limit_percent,
        })
    }
}

/// Looks for the load that sets the size. Loads reserve whatever is free, and those that must wait
/// for others lose only time, so it is the one that would need the most even if it were alone.
#[derive(Default)]
struct FullestMoment {
    events_seen: usize,
    reserved: BTreeMap<Host, Bytes>,
    best: Option<Moment>,
}

/// The greatest is on a QueryNode if any is, then the fullest, and then the latest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Moment {
    is_query_node: bool,
    permille_full: u64,
    /// The number of events up to and including this one.
    pub(crate) events: usize,
    pub(crate) host: Host,
}

impl FullestMoment {
    fn observe(&mut self, record: &Record) {
        self.events_seen += 1;
        let Event::Node(NodeEvent::MemoryChanged { memory }) = record.event else { return };
        let before = self.reserved.insert(record.host, memory.reserved).unwrap_or(Bytes::ZERO);
        let alone = memory.resident() + memory.reserved.saturating_sub(before);
        self.best = self.best.max(Some(Moment {
            is_query_node: matches!(record.host, Host::QueryNode(_)),
            permille_full: alone.0 * 1000 / memory.capacity.0.max(1),
            events: self.events_seen,
            host: record.host,
        }));
    }
}
