//! Decides which seed runs next, and adds finished seeds to the summary.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use shardstorm_scenarios::{Schedule, TableId};
use shardstorm_summary::{ENOUGH_RUNS, Kind, Seeds, Summary, SweepResult};
use shardstorm_types::{EngineKind, Seed};

use super::Sweep;
use crate::{Outcome, Progress};

pub(super) struct SeedQueue {
    groups: Vec<WorkGroup>,
    /// How many seeds each group has in all.
    seeds_each: u64,
}

/// Variants that run together on each seed: all those of a comparison, a fix's two sides, or one of
/// a night's.
struct WorkGroup {
    variants: Range<usize>,
    unclaimed: Option<RangeInclusive<u64>>,
    /// The number of seeds that have run or are running.
    claimed: u64,
    /// With `until`, finished seeds wait here for all lower ones, any of which may end the sweep.
    waiting: BTreeMap<Seed, Finished>,
}

/// One seed to run.
pub(super) struct Job {
    group: usize,
    pub(super) variants: Range<usize>,
    pub(super) seed: Seed,
    pub(super) engine: EngineKind,
}

/// One seed's runs.
pub(super) struct Finished {
    pub(super) schedule: Arc<Schedule>,
    /// The table that each step comes from.
    pub(super) tables: Vec<TableId>,
    /// One for each variant of the job.
    pub(super) outcomes: Vec<Outcome>,
    pub(super) rechecked: bool,
}

impl SeedQueue {
    /// The seeds of `sweep` that `summary` lacks.
    pub(super) fn new(sweep: &Sweep, summary: &Summary) -> Self {
        let share = sweep.scope.seeds.share_of(sweep.scope.part);
        let size = match sweep.kind {
            Kind::Nightly => 1,
            _ if !sweep.fix.is_empty() => 2,
            _ => sweep.variants.len(),
        };
        let groups = (0..sweep.variants.len()).step_by(size).map(|first| WorkGroup {
            variants: first..first + size,
            unclaimed: share.map(|seeds| seeds.first.0..=seeds.last.0),
            claimed: summary.results[first].runs,
            waiting: BTreeMap::new(),
        });
        Self { groups: groups.collect(), seeds_each: share.map_or(0, Seeds::count) }
    }

    pub(super) fn total_jobs(&self) -> u64 {
        self.seeds_each.saturating_mul(self.groups.len() as u64)
    }

    /// Once time is up, only a group that has had no run at all gets one.
    pub(super) fn claim(&mut self, summary: &Summary, is_time_up: bool) -> Option<Job> {
        loop {
            let open = self.groups.iter_mut().enumerate().filter(|(_, group)| {
                group.unclaimed.is_some()
                    && group.last_result(summary).reached().is_none()
                    && (!is_time_up || group.claimed == 0)
            });
            let (index, group) = open.min_by_key(|(_, group)| group.work_received(summary))?;
            let result = group.last_result(summary);
            let is_done =
                |seed| result.seeds.iter().any(|range| range.overlap(Seeds::only(seed)).is_some());
            match group.unclaimed.as_mut()?.map(Seed).find(|&seed| !is_done(seed)) {
                Some(seed) => {
                    group.claimed += 1;
                    let (variants, engine) = (group.variants.clone(), result.engine_of(seed));
                    return Some(Job { group: index, variants, seed, engine });
                }
                None => group.unclaimed = None,
            }
        }
    }

    pub(super) fn complete(&mut self, summary: &mut Summary, job: &Job, finished: Finished) {
        let group = &mut self.groups[job.group];
        match summary.request.until {
            Some(_) => group.fold_in_order(summary, finished),
            None => group.fold(summary, &finished),
        }
    }

    pub(super) fn is_finished(&self, summary: &Summary) -> bool {
        let mut results = self.groups.iter().map(|group| group.last_result(summary));
        results.all(|result| result.reached().is_some() || result.runs == self.seeds_each)
    }

    pub(super) fn progress(&self, summary: &Summary) -> Progress {
        let results = || self.groups.iter().map(|group| group.last_result(summary));
        Progress::Seeds {
            done: results().map(|result| result.runs).sum(),
            total: self.total_jobs(),
            failed: results().map(|result| result.failed_runs).sum(),
        }
    }
}

impl WorkGroup {
    fn last_result<'a>(&self, summary: &'a Summary) -> &'a SweepResult {
        &summary.results[self.variants.end - 1]
    }

    /// The group with the lowest value goes next. Each first gets enough runs to be judged. After
    /// that, time is shared by the number of workload and fault tables, since a scenario with more
    /// of them has more to find.
    fn work_received(&self, summary: &Summary) -> (bool, u64) {
        let result = self.last_result(summary);
        if self.claimed < ENOUGH_RUNS {
            return (false, self.claimed);
        }
        // RPCs stand in for time, because resumed work finds them in the summary.
        let cost = result.rpcs / result.runs.max(1) + 1;
        (true, self.claimed.saturating_mul(cost) / result.tables.len().max(1) as u64)
    }

    fn fold(&self, summary: &mut Summary, finished: &Finished) {
        let Finished { schedule, tables, outcomes, rechecked } = finished;
        for (result, outcome) in summary.results[self.variants.clone()].iter_mut().zip(outcomes) {
            result.add(schedule, tables, outcome.as_run(), *rechecked);
        }
        let verdict = |result: usize| &outcomes[result - self.variants.start].verdict;
        for paired in
            summary.differences.iter_mut().filter(|own| self.variants.contains(&own.result))
        {
            paired.add(verdict(paired.first), verdict(paired.result));
        }
    }

    fn fold_in_order(&mut self, summary: &mut Summary, finished: Finished) {
        self.waiting.insert(finished.schedule.seed, finished);
        let first = summary.request.seeds.first;
        while self.last_result(summary).reached().is_none()
            && let Some(next) =
                self.waiting.remove(&Seed(first.0.wrapping_add(self.last_result(summary).runs)))
        {
            self.fold(summary, &next);
        }
    }
}
