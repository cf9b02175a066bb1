//! Runs a seed at a size, once, and says whether it met the goal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use shardstorm_chaos::{Interrupted, Outcome, Progress, ProgressListener, Runner};
use shardstorm_oracle::Metric;
use shardstorm_scenarios::schedule::{Action, Step, Workload};
use shardstorm_scenarios::{Override, Schedule, Setup};
use shardstorm_summary::plan::{Event, EventCheck, PlanSummary, Sample, Size};
use shardstorm_types::{Bytes, Check, Class, Mechanism, Seed, Signature, whole_millis};
use xxhash_rust::xxh3::xxh3_64;

use crate::estimate::Arithmetic;
use crate::readings::{Readings, Seen};
use crate::sizing::{self, Sizing};
use crate::{PlanError, PlanRequest};

/// The numbers are a hash of the scenario's overrides, and the profile's place in the request.
type TrialKey = (u64, usize, Event, Sizing, Seed);

/// Every run of a plan so far. The search and the tables around its answer repeat many, and a plan
/// that is resumed repeats them all.
#[derive(Default)]
pub struct Trials(Mutex<BTreeMap<TrialKey, Arc<Trial>>>);

/// The form in which [`Trials`] are saved.
#[derive(Serialize, Deserialize)]
pub struct SavedTrials(Vec<(TrialKey, Trial)>);

impl Trials {
    pub fn to_saved(&self) -> SavedTrials {
        SavedTrials(self.0.lock().iter().map(|(&key, trial)| (key, Trial::clone(trial))).collect())
    }
}

impl From<SavedTrials> for Trials {
    fn from(saved: SavedTrials) -> Self {
        Self(Mutex::new(saved.0.into_iter().map(|(key, trial)| (key, Arc::new(trial))).collect()))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub(crate) findings: Vec<Signature>,
    pub(crate) digest: u64,
    /// Each time that some change took to converge, and how many took it.
    convergence_ms: Vec<(u64, u64)>,
    unconverged: u32,
    pub(crate) peak_resident: Bytes,
    pub(crate) outage_s: u64,
    /// `None` if reads were still failing at the end.
    pub(crate) longest_outage_ms: Option<u64>,
    first_load_ms: Option<u64>,
    cut_drain_ms: Option<u64>,
    /// Whether it ended before every step had had its time.
    is_cut_short: bool,
    pub(crate) seen: Seen,
}

impl Trial {
    fn of(outcome: Outcome, schedule: &Schedule, seen: Seen) -> Self {
        let is_cut_short = is_cut_short(&outcome, schedule);
        let (verdict, collections) = (outcome.verdict, schedule.collections.len() as f64);
        let (outages, convergence) = (&verdict.metrics.outage_ms, &verdict.metrics.convergence_ms);
        // Each collection is read once in each period. Reads that were only held up are in `outage_ms`.
        let failing_s = verdict.reads.failed as f64 * schedule.phases.read_every.as_secs_f64();
        let total_s = failing_s.max(outages.finite.mean() * outages.finite.len() as f64 / 1000.0);
        let times = convergence.finite.iter_recorded();
        Self {
            findings: verdict.findings.iter().map(|finding| finding.signature).collect(),
            digest: outcome.digest,
            convergence_ms: times
                .map(|own| (own.value_iterated_to(), own.count_at_value()))
                .collect(),
            unconverged: convergence.censored as u32,
            peak_resident: Bytes(verdict.metrics.peak_resident_bytes.finite.max()),
            outage_s: (total_s / collections).ceil() as u64,
            longest_outage_ms: (outages.censored == 0).then(|| outages.finite.max()),
            first_load_ms: verdict.first_load.map(whole_millis),
            cut_drain_ms: (verdict.cut_drains.count > 0).then_some(verdict.cut_drains.longest_ms),
            is_cut_short,
            seen,
        }
    }

    pub(crate) fn slowest_ms(&self) -> u64 {
        self.convergence_ms.last().map_or(0, |&(time, _)| time)
    }
}

/// A change that misses its deadline ends the run. Later steps, and the rest of a rollout, are then lost.
fn is_cut_short(outcome: &Outcome, schedule: &Schedule) -> bool {
    let phases = schedule.phases;
    let ran = outcome.simulated.saturating_sub(outcome.time_zero.since(Default::default()));
    let mut steps = schedule.steps.iter().filter(|step| step.at <= phases.duration);
    let is_unfinished = |step: &Step| {
        ran < step.at + phases.within.unwrap_or_default()
            || matches!(
                step.action,
                Action::Workload(Workload::RollingRestart { .. } | Workload::Scale { .. })
            )
    };
    ran < phases.duration || steps.any(is_unfinished)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TrialResult {
    Pass,
    Miss(Signature),
    /// A defect that no capacity cures ended it early, so its later peaks were never simulated.
    Inconclusive(Signature),
}

impl TrialResult {
    pub(crate) fn miss(self) -> Option<Signature> {
        if let Self::Miss(found) = self { Some(found) } else { None }
    }

    pub(crate) fn defect(self) -> Option<Signature> {
        if let Self::Inconclusive(found) = self { Some(found) } else { None }
    }
}

pub trait PlanListener: ProgressListener {
    /// The summary's last check has just ended.
    fn checked(&self, _: &PlanSummary) {}
}

impl PlanListener for () {}

/// What the trials of one plan share.
pub(crate) struct TrialCache<'a> {
    pub(crate) request: &'a PlanRequest,
    pub(crate) runner: &'a Runner,
    pub(crate) listener: &'a dyn PlanListener,
    pub(crate) arithmetic: Arithmetic,
    pub(crate) trials: &'a Trials,
    overrides: u64,
    plans_done: &'a AtomicUsize,
}

/// The trials of one profile and one event.
pub(crate) struct TrialSeries<'a> {
    pub(crate) cache: &'a TrialCache<'a>,
    setup: usize,
    pub(crate) event: Event,
}

impl<'a> TrialCache<'a> {
    pub(crate) fn new(
        request: &'a PlanRequest,
        runner: &'a Runner,
        listener: &'a dyn PlanListener,
        trials: &'a Trials,
        plans_done: &'a AtomicUsize,
    ) -> Self {
        let overrides = xxh3_64(format!("{:?}", request.scenario.overrides()).as_bytes());
        Self {
            request,
            runner,
            listener,
            arithmetic: Arithmetic::of(request),
            trials,
            overrides,
            plans_done,
        }
    }

    /// Works on the scenario as it is with these overrides too, exactly as `--set` would make it.
    /// `None` if it does not take them.
    pub(crate) fn with<T>(
        &self,
        set: &[String],
        work: impl FnOnce(&TrialCache) -> Result<T, PlanError>,
    ) -> Result<Option<T>, PlanError> {
        let overrides: Vec<Override> =
            set.iter().map(|own| own.parse().expect("it has a path and a value")).collect();
        let Ok(scenario) = self.request.scenario.with(&overrides) else { return Ok(None) };
        let request = PlanRequest { scenario, ..self.request.clone() };
        work(&TrialCache::new(&request, self.runner, self.listener, self.trials, self.plans_done))
            .map(Some)
    }

    pub(crate) fn series(&'a self, setup: usize, event: Event) -> TrialSeries<'a> {
        TrialSeries { cache: self, setup, event }
    }

    /// Each profile with each event.
    pub(crate) fn all_series(&'a self) -> impl Iterator<Item = TrialSeries<'a>> {
        let PlanRequest { setups, events, .. } = self.request;
        (0..setups.len())
            .flat_map(move |setup| events.iter().map(move |&event| self.series(setup, event)))
    }

    /// Checks each series at the size that the scenario has. The runs of all share the threads, and
    /// `checked` is called in order.
    pub(crate) fn check_all(
        &'a self,
        checked: impl FnMut(EventCheck) + Send,
    ) -> Result<(), PlanError> {
        let all: Vec<_> = self.all_series().collect();
        let runs_of = |(place, series): (usize, &TrialSeries)| {
            series.check_seeds().into_iter().map(move |seed| (place, seed))
        };
        let runs: Vec<_> = all.iter().enumerate().flat_map(runs_of).collect();
        let left: Vec<_> = all.iter().map(|series| series.check_seeds().len()).collect();
        let progress = Mutex::new((left, 0, checked));
        let run = |&(place, seed): &(usize, Seed)| {
            all[place].result(Sizing::default(), seed)?;
            let (left, next, checked) = &mut *progress.lock();
            left[place] -= 1;
            while left.get(*next) == Some(&0) {
                checked(all[*next].check(&all[*next].check_seeds())?);
                *next += 1;
            }
            Ok(())
        };
        self.runner.pool().try_map(&runs, run).map(drop)
    }

    pub(crate) fn count_plan(&self) {
        self.plans_done.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn report_progress(&self) -> Result<(), PlanError> {
        let total = self.request.setups.len() * self.request.events.len();
        let done = self.plans_done.load(Ordering::Relaxed).min(total);
        let runs = self.trials.0.lock().len();
        let progress = Progress::Planning { done, total, runs };
        self.listener.progress(progress).continue_value().ok_or(Interrupted.into())
    }
}

impl TrialSeries<'_> {
    pub(crate) fn setup(&self) -> &Setup {
        &self.cache.request.setups[self.setup]
    }

    pub(crate) fn schedule(&self, sizing: Sizing, seed: Seed) -> Schedule {
        let request = self.cache.request;
        let mut schedule = request.schedule(seed, self.setup());
        sizing.apply(&mut schedule, request.pool.as_deref());
        sizing.tweaks.apply(&mut schedule, &self.setup().behavior);
        sizing::set_goal(&mut schedule, request.within);
        sizing::thin_out_reads(&mut schedule);
        sizing::add_event(&mut schedule, self.event, || {
            self.cache.arithmetic.tightest_group(sizing)
        });
        schedule
    }

    pub(crate) fn size(&self, sizing: Sizing) -> Size {
        sizing::size_of(&self.cache.arithmetic.sized(sizing), self.cache.request.pool.as_deref())
    }

    pub(crate) fn trial(&self, sizing: Sizing, seed: Seed) -> Result<Arc<Trial>, PlanError> {
        // Today's number of nodes is the same trial, whether or not it is named.
        let today = self.size(Sizing::default()).nodes;
        let nodes = sizing.nodes.filter(|&nodes| nodes != today);
        let key = (self.cache.overrides, self.setup, self.event, Sizing { nodes, ..sizing }, seed);
        if let Some(trial) = self.cache.trials.0.lock().get(&key) {
            return Ok(trial.clone());
        }
        self.cache.report_progress()?;
        let schedule = Arc::new(self.schedule(sizing, seed));
        let (outcome, readings) = self.cache.runner.fold_events(
            schedule.clone(),
            self.setup(),
            Readings::default(),
            Readings::observe,
        )?;
        let limit = schedule.settings(&self.setup().behavior).overloaded_memory_threshold;
        let trial = Trial::of(outcome, &schedule, readings.finish(limit));
        if [Signature::RIG_PANIC, Signature::SPIN].iter().any(|own| trial.findings.contains(own)) {
            return Err(PlanError::Rig { seed, engine: schedule.engine });
        }
        Ok(self.cache.trials.0.lock().entry(key).or_insert(Arc::new(trial)).clone())
    }

    /// A finding that the seed also has with unlimited capacity is a defect and no miss, unless it
    /// is a sizing result. A missed goal is a miss, unless a defect has caused it.
    pub(crate) fn result(&self, sizing: Sizing, seed: Seed) -> Result<TrialResult, PlanError> {
        let unlimited = Sizing { is_unlimited: true, memory: None, speed: 0, ..sizing };
        let (trial, mut result) = (self.trial(sizing, seed)?, TrialResult::Pass);
        if let Some(&found) = trial.findings.iter().find(|found| found.is_sizing_result()) {
            return Ok(TrialResult::Miss(found));
        }
        let harm = trial.findings.iter().copied().filter(|found| found.class() == Class::Harm);
        let (goals, defects): (Vec<_>, Vec<_>) =
            harm.partition(|own| own.check == Check::MissedGoal);
        for &found in &defects {
            if !matches!(found.check, Check::NotConverged | Check::OomKill) {
                continue;
            }
            if !self.trial(unlimited, seed)?.findings.contains(&found) {
                return Ok(TrialResult::Miss(found));
            }
            if found.check == Check::NotConverged && trial.is_cut_short {
                result = TrialResult::Inconclusive(found);
            }
        }
        let is_own = |goal: &Signature| {
            defects.is_empty() || goal.mechanism == Some(Mechanism::DeniedWrites)
        };
        Ok(goals.into_iter().find(is_own).map_or(result, TrialResult::Miss))
    }

    pub(crate) fn results(
        &self,
        sizing: Sizing,
        seeds: &[Seed],
    ) -> Result<Vec<TrialResult>, PlanError> {
        self.cache.runner.pool().try_map(seeds, |&seed| self.result(sizing, seed))
    }

    /// The first of the seeds that misses, with its finding.
    pub(crate) fn first_miss(
        &self,
        sizing: Sizing,
        seeds: &[Seed],
    ) -> Result<Option<(Seed, Signature)>, PlanError> {
        let miss = |&seed: &Seed| self.result(sizing, seed).map(TrialResult::miss);
        let first = self.cache.runner.pool().try_find(seeds, miss)?;
        Ok(first.map(|(index, found)| (seeds[index], found)))
    }

    /// Whether the run meets the goal and harms nobody, which is what a check asks.
    pub(crate) fn is_sound(&self, sizing: Sizing, seed: Seed) -> Result<bool, PlanError> {
        let is_harm = |found: &Signature| found.class() == Class::Harm || found.is_sizing_result();
        Ok(!self.trial(sizing, seed)?.findings.iter().any(is_harm))
    }

    /// A note decides nothing, and its runs take the longest.
    pub(crate) fn check_seeds(&self) -> Vec<Seed> {
        let request = self.cache.request;
        request.seeds(
            0,
            if request.notes.contains(&self.event) { 1 } else { request.check_runs.get() },
        )
    }

    /// Of the size that the scenario has.
    pub(crate) fn check(&self, seeds: &[Seed]) -> Result<EventCheck, PlanError> {
        let today = self.sample(Sizing::default(), seeds)?;
        Ok(EventCheck {
            profile: self.setup().profile.clone(),
            event: self.event,
            passes: today.passed == today.runs && today.harm().is_none(),
            is_note: self.cache.request.notes.contains(&self.event),
            today,
            course: None,
        })
    }

    pub(crate) fn sample(&self, sizing: Sizing, seeds: &[Seed]) -> Result<Sample, PlanError> {
        let results = self.results(sizing, seeds)?;
        let trials = seeds.iter().map(|&seed| self.trial(sizing, seed));
        let (trials, mut convergence) = (trials.collect::<Result<Vec<_>, _>>()?, Metric::default());
        for trial in &trials {
            trial.convergence_ms.iter().for_each(|&(time, count)| convergence.record(time, count));
            convergence.censored += u64::from(trial.unconverged);
        }
        let defects = results.iter().filter_map(|result| result.defect());
        let longest =
            |longest: u64, trial: &Arc<Trial>| Some(longest.max(trial.longest_outage_ms?));
        let findings: BTreeSet<_> = trials.iter().flat_map(|own| own.findings.clone()).collect();
        Ok(Sample {
            size: self.size(sizing),
            runs: seeds.len() as u64,
            passed: results.iter().filter(|&&result| result == TrialResult::Pass).count() as u64,
            inconclusive: defects.clone().count() as u64,
            p99_convergence_ms: convergence.percentile(99),
            slowest_ms: convergence.percentile(100),
            outage_s: trials.iter().map(|trial| trial.outage_s).max().unwrap_or(0),
            longest_outage_ms: trials.iter().try_fold(0, longest),
            finding: results.iter().filter_map(|result| result.miss()).chain(defects).next(),
            findings: findings.into_iter().collect(),
            first_load_ms: trials
                .iter()
                .try_fold(0, |most: u64, own| Some(most.max(own.first_load_ms?))),
            cut_drain_ms: trials.iter().filter_map(|trial| trial.cut_drain_ms).max(),
            peak_resident_bytes: trials
                .iter()
                .map(|trial| trial.peak_resident)
                .max()
                .unwrap_or_default(),
        })
    }
}
