//! The figures on which the model is held against real Milvus. Both engines' come from events, by the same rules.

use std::collections::BTreeSet;

use serde::Serialize;
use shardstorm_scenarios::Schedule;
use shardstorm_scenarios::schedule::{Action, Fault, Target, Workload};
use shardstorm_types::event::{CoordEvent, DataChange, MetaEvent, NodeEvent, RigEvent, ShardRead};
use shardstorm_types::{Event, Record, RowDigest, SegmentId, Timestamp};
use strum::{EnumIter, EnumMessage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, EnumMessage, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Figure {
    /// Cold load, until the first promotion
    ColdLoad,
    /// Flush, until the growing copy is freed
    Flush,
    /// Last compaction output, until the old copies are freed
    Compaction,
    /// Peak copies in that compaction
    PeakCopies,
    /// A worker killed, until reads are right
    WorkerKilled,
    /// A delegator killed, until reads are right
    DelegatorKilled,
    /// A worker stopped, until it exits
    WorkerStopped,
    /// A delegator stopped, until it exits
    DelegatorStopped,
    /// QueryCoord killed, until its successor's first promotion
    CoordRestart,
}

impl Figure {
    /// The others are in seconds.
    pub fn is_ratio(self) -> bool {
        self == Self::PeakCopies
    }
}

/// Each step's figures come from the events between it and the next step. One that never ends is infinite.
pub(super) fn of_run(schedule: &Schedule, events: &[Record]) -> Vec<(Figure, f64)> {
    let step_of = |record: &Record| match record.event {
        Event::Rig(RigEvent::StepBegan { step, .. }) => {
            Some(&schedule.steps[step.0 as usize - 1].action)
        }
        _ => None,
    };
    let (mut figures, mut seen) = (Vec::new(), 0);
    for own in events.chunk_by(|_, next| step_of(next).is_none()) {
        let (began, earlier) = (own[0].at, &events[..seen]);
        seen += own.len();
        let mut add = |figure, span: Option<(Timestamp, Timestamp)>| {
            let seconds = span.map_or(f64::INFINITY, |(from, to)| to.since(from).as_secs_f64());
            figures.push((figure, seconds));
        };
        let first = |is_end: fn(&Event) -> bool| {
            own.iter().find(|record| is_end(&record.event)).map(|end| (began, end.at))
        };
        let promotion =
            || first(|event| matches!(event, Event::Coord(CoordEvent::Promoted { .. })));
        let exit = || first(|event| matches!(event, Event::Rig(RigEvent::ProcessEnded { .. })));
        match step_of(&own[0]) {
            Some(Action::Workload(Workload::Load { .. })) => add(Figure::ColdLoad, promotion()),
            Some(Action::Workload(Workload::Insert { .. })) => add(Figure::Flush, until_freed(own)),
            Some(Action::Workload(Workload::Compact { .. })) => {
                add(Figure::Compaction, until_freed(own));
                let before = earlier.iter().map(change_in_copies).sum();
                let counts = own.iter().scan(before, |count, record| {
                    *count += change_in_copies(record);
                    Some(*count)
                });
                figures.push((Figure::PeakCopies, counts.fold(before, f64::max) / before));
            }
            Some(Action::Fault { fault, .. }) => match *fault {
                Fault::Crash { target: Target::Coord } => add(Figure::CoordRestart, promotion()),
                Fault::Crash { target: Target::Worker } => {
                    add(Figure::WorkerKilled, until_reads_are_right(own))
                }
                Fault::Crash { target: Target::Delegator(_) } => {
                    add(Figure::DelegatorKilled, until_reads_are_right(own))
                }
                Fault::Stop { target: Target::Worker, .. } => add(Figure::WorkerStopped, exit()),
                Fault::Stop { target: Target::Delegator(_), .. } => {
                    add(Figure::DelegatorStopped, exit())
                }
                _ => {}
            },
            _ => {}
        }
    }
    figures
}

fn change_in_copies(record: &Record) -> f64 {
    match record.event {
        Event::Node(NodeEvent::SegmentLoaded { .. }) => 1.0,
        Event::Node(NodeEvent::SegmentReleased { .. }) => -1.0,
        _ => 0.0,
    }
}

/// From the last flush or compaction until all that they have replaced is freed.
fn until_freed(events: &[Record]) -> Option<(Timestamp, Timestamp)> {
    let (mut obsolete, mut changed_at, mut freed_at) = (BTreeSet::<SegmentId>::new(), None, None);
    for Record { at, event, .. } in events {
        match event {
            Event::Meta(MetaEvent::SegmentsChanged { kind, added, dropped, .. }) => {
                if *kind == DataChange::Flush {
                    obsolete.extend(added.iter().map(|(_, id)| id));
                }
                obsolete.extend(dropped);
                changed_at = Some(*at);
            }
            Event::Node(
                NodeEvent::SegmentReleased { segment } | NodeEvent::GrowingReleased { segment, .. },
            ) if obsolete.remove(segment) => freed_at = Some(*at),
            _ => {}
        }
    }
    changed_at.zip(freed_at).filter(|_| obsolete.is_empty())
}

/// Until the first answer to a read that began after the process had ended, and after every bad one.
fn until_reads_are_right(events: &[Record]) -> Option<(Timestamp, Timestamp)> {
    let is_right = |shard: &ShardRead| {
        shard.result.is_ok_and(|read| read.rows == RowDigest::up_to(read.position))
    };
    let reads = events.iter().filter_map(|record| match &record.event {
        Event::Rig(RigEvent::ReadEnded { begun_at, shards, .. }) => {
            Some((*begun_at, record.at, shards.iter().all(is_right)))
        }
        _ => None,
    });
    let is_exit =
        |record: &&Record| matches!(record.event, Event::Rig(RigEvent::ProcessEnded { .. }));
    let killed = events.iter().find(is_exit)?.at;
    let bad = reads.clone().filter(|&(.., is_right)| !is_right);
    let last_bad = bad.map(|(begun_at, ..)| begun_at).fold(killed, Ord::max);
    let later = reads.filter(|&(begun_at, ..)| begun_at > last_bad);
    Some((killed, later.map(|(_, ended_at, _)| ended_at).min()?))
}
