//! What a plan is asked to find, and the check that it can be found.

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::time::Duration;

use shardstorm_chaos::{Runner, StepFate};
use shardstorm_scenarios::{Expansion, PriceList, Scenario, Schedule, Setup};
use shardstorm_summary::plan::{Event, Vary};
use shardstorm_types::{IndexOrder, Seed, StepKind, WorkloadKind};
use strum::VariantArray;

use crate::{PlanError, sizing};

/// How many seeds a search uses before its answer is checked on others.
pub(crate) const SEARCH_SEEDS: u64 = 4;
/// How many of them are also run at the sizes around an answer.
pub(crate) const NEARBY_SEEDS: u64 = 2;

#[derive(Clone, Debug)]
pub struct PlanRequest {
    pub scenario: Scenario,
    pub setups: Vec<Setup>,
    pub events: Vec<Event>,
    /// Those of `events` that nobody asked for, and that are too rare to fail a plan.
    pub notes: Vec<Event>,
    /// With none, there is no search.
    pub vary: Option<Vary>,
    /// The machines to choose from, or only to price the nodes by.
    pub prices: Option<PriceList>,
    /// The share by which the data has grown, in every run.
    pub growth: Option<f64>,
    pub tunes: bool,
    /// Whether runs take so long that only the nearest larger size is tried around an answer.
    pub is_large: bool,
    pub within: Duration,
    /// The only pool to change. With none, all QueryNodes change.
    pub pool: Option<String>,
    pub first_seed: Seed,
    /// How many fresh seeds an answer must pass.
    pub runs: NonZeroU64,
    /// How many seeds today's size is checked on.
    pub check_runs: NonZeroU64,
}

impl PlanRequest {
    /// The seed's schedule under a profile, with the data grown.
    pub(crate) fn schedule(&self, seed: Seed, setup: &Setup) -> Schedule {
        let mut schedule = self.scenario.expand(seed, &setup.behavior).schedule;
        if let Some(growth) = self.growth {
            sizing::grow(&mut schedule, growth);
        }
        schedule
    }

    /// The first seed's, under the profile that gets the recommendation.
    pub(crate) fn today(&self) -> Schedule {
        self.schedule(self.first_seed, &self.setups[0])
    }

    /// What a recommended size must get through unless the user says otherwise. A node that is the
    /// only one of its replica cannot be lost, whatever its memory.
    pub fn usual_events(&self) -> Vec<Event> {
        let schedule = self.today();
        let replicas = schedule.collections.iter().map(|own| own.replicas).max().unwrap_or(1);
        let can_lose = matches!(self.vary, Some(Vary::Nodes | Vary::Shape | Vary::Both))
            || schedule.cluster.is_standalone
            || schedule.cluster.nodes > replicas;
        can_lose.then_some(Event::NodeLoss).into_iter().chain([Event::RollingRestart]).collect()
    }

    /// The events that have something to act on.
    pub fn possible_events(&self) -> Vec<Event> {
        let schedule = self.scenario.schedule(self.first_seed);
        let has_indexes = schedule.collections.iter().any(|each| !each.indexes.is_empty());
        // Such a release refuses to replace an index of a loaded collection.
        let can_replace =
            self.setups.iter().all(|setup| setup.behavior.index_order != IndexOrder::NeverDrops);
        let all = <Event as VariantArray>::VARIANTS.iter().copied();
        all.filter(|&event| (has_indexes && can_replace) || event != Event::ReplaceIndex).collect()
    }

    pub(crate) fn seeds(&self, skipped: u64, count: u64) -> Vec<Seed> {
        (0..count)
            .map(|index| Seed(self.first_seed.0.wrapping_add(skipped).wrapping_add(index)))
            .collect()
    }

    /// Refuses an unknown pool, a cluster that holds nothing, and too much growth. It makes no run.
    pub fn check_shape(&self) -> Result<(), PlanError> {
        let schedule = self.scenario.schedule(self.first_seed);
        if let Some(name) = &self.pool
            && schedule.cluster.pools.iter().all(|pool| pool.name != *name)
        {
            return Err(PlanError::NoSuchPool(name.clone()));
        }
        if schedule.cluster.is_standalone && self.vary == Some(Vary::Nodes) {
            return Err(PlanError::OneNode);
        }
        let is_load = |id| self.scenario.table(id).kind == StepKind::Workload(WorkloadKind::Load);
        if !schedule.collections.iter().any(|own| own.loaded)
            && !self.scenario.tables().any(is_load)
        {
            return Err(PlanError::NothingLoaded);
        }
        match 1.0 + self.growth.unwrap_or(0.0) > sizing::most_growth(&schedule) {
            true => Err(PlanError::TooMuchGrowth),
            false => Ok(()),
        }
    }

    /// Refuses a workload that never takes effect. It takes a few runs.
    pub fn check_workloads(&self, runner: &Runner) -> Result<(), PlanError> {
        let is_workload = |&id: &_| matches!(self.scenario.table(id).kind, StepKind::Workload(_));
        let mut idle: BTreeSet<_> = self.scenario.tables().filter(is_workload).collect();
        // Only some seeds may schedule a table, so this tries as many as the plan would run.
        for seed in self.seeds(0, SEARCH_SEEDS + self.runs.get().min(100)) {
            if idle.is_empty() {
                break;
            }
            runner.interrupt().check()?;
            let Expansion { mut schedule, tables, .. } =
                self.scenario.expand(seed, &self.setups[0].behavior);
            if !tables.iter().any(|table| idle.contains(table)) {
                continue;
            }
            sizing::set_goal(&mut schedule, self.within);
            sizing::thin_out_reads(&mut schedule);
            sizing::remove_limits(&mut schedule);
            // A defect that ends the run early must not make its later steps look idle.
            schedule.phases.within = None;
            for (table, fate) in tables.iter().zip(runner.run(schedule, &self.setups[0])?.steps) {
                if fate == StepFate::TookEffect {
                    idle.remove(table);
                }
            }
        }
        idle.first()
            .map_or(Ok(()), |&id| Err(PlanError::IdleWorkload(self.scenario.table(id).to_string())))
    }
}
