//! Reads and memory over the time of one run, for the page's charts.

use std::collections::BTreeMap;

use shardstorm_oracle::READ_PATIENCE;
use shardstorm_summary::plan::{Course, Event, EventCheck};
use shardstorm_types::event::{NodeEvent, Phase, RigEvent};
use shardstorm_types::{self as types, Host, Record, Timestamp};

use crate::PlanError;
use crate::sizing::Sizing;
use crate::trials::{TrialCache, TrialSeries};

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
            types::Event::Rig(RigEvent::PhaseBegan { phase: Phase::Duration }) => {
                return self.time_zero = Some(record.at);
            }
            types::Event::Rig(RigEvent::ReadEnded { begun_at, ref shards, .. }) => {
                let is_prompt = record.at <= begun_at + READ_PATIENCE;
                let is_answered = is_prompt && shards.iter().all(|shard| shard.result.is_ok());
                return self.reads.push((begun_at, is_answered));
            }
            types::Event::Node(NodeEvent::MemoryChanged { memory })
                if matches!(record.host, Host::QueryNode(_)) =>
            {
                let share = memory.resident().0 as f64 / memory.capacity.0.max(1) as f64;
                self.percent_by_node.insert(record.host, (share * 100.0).round() as u8);
            }
            types::Event::Rig(RigEvent::ProcessEnded { .. }) => {
                _ = self.percent_by_node.remove(&record.host)
            }
            _ => return,
        }
        let fullest = self.percent_by_node.values().copied().max().unwrap_or(0);
        if self.levels.last().is_none_or(|&(_, last)| last != fullest) {
            self.levels.push((record.at, fullest));
        }
    }

    /// `None` if the warm-up never ended.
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

/// The event in which the nodes are fullest.
pub(crate) fn fullest(checks: &[EventCheck]) -> Option<Event> {
    let counted = checks.iter().filter(|check| !check.is_note);
    counted.max_by_key(|check| check.today.peak_resident_bytes).map(|check| check.event)
}

/// Gives the upgrade and the `fullest` event their courses. `checks` are of the first profile.
pub(crate) fn draw(
    cache: &TrialCache,
    checks: &mut [EventCheck],
    fullest: Option<Event>,
) -> Result<(), PlanError> {
    let is_drawn = |check: &&mut EventCheck| {
        check.event == Event::RollingRestart || Some(check.event) == fullest
    };
    let mut drawn: Vec<_> = checks.iter_mut().filter(is_drawn).collect();
    let events: Vec<_> = drawn.iter().map(|check| check.event).collect();
    let courses =
        cache.runner.pool().try_map(&events, |&event| of_worst_run(&cache.series(0, event)))?;
    drawn.iter_mut().zip(courses).for_each(|(check, course)| check.course = course);
    Ok(())
}

fn of_worst_run(series: &TrialSeries) -> Result<Option<Course>, PlanError> {
    let (request, today) = (series.cache.request, Sizing::default());
    let mut worst = ((false, 0), request.first_seed);
    for seed in request.seeds(0, request.check_runs.get()) {
        let outage = series.trial(today, seed)?.longest_outage_ms.unwrap_or(u64::MAX);
        worst = worst.max(((!series.is_sound(today, seed)?, outage), seed));
    }
    let (_, seed) = worst;
    let schedule = series.schedule(today, seed);
    let limit = schedule.settings(&series.setup().behavior).overloaded_memory_threshold;
    let samples = series.cache.runner.fold_events(
        schedule,
        series.setup(),
        Samples::default(),
        Samples::observe,
    )?;
    Ok(samples.course((limit * 100.0).round() as u8))
}
