//! Makes a case small while it keeps its finding, its probe and its cure.
//!
//! The search is greedy: it tries the cuts of a pass in order, keeps each that holds, and goes
//! round the passes again while any does. Cuts that make runs cheaper come first.
//!
//! The saved case keeps its `settle` and `quiet`. They end early in a cluster that converges, and
//! in one that does not, a shorter wait would prove less. Trial runs skip those phases when the
//! finding comes before them.

mod cut;
mod weaken;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_scenarios::{Case, Schedule, Setup};
use shardstorm_summary::CureCheck;
use shardstorm_types::event::Phase;
use shardstorm_types::{Cause, Check, Mechanism, Timestamp};
use xxhash_rust::xxh3::xxh3_128;

use self::cut::Cut;
use super::cure::find_cure;
use super::recorded::first_firing;
use super::{CaseError, Controls, finding_of, is_clean, require, shows};
use crate::{Interrupted, Outcome, Recording, Runner, ShrinkProgress};

/// Later rounds cost as much as the earlier ones, and gain a second here and a segment there.
const ROUNDS: u32 = 3;
/// Up to this many collections are removed one at a time.
const FEW_COLLECTIONS: usize = 8;
const TICK: Duration = Duration::from_millis(1);

/// Called after each trial. Once it returns `Break`, the search ends with what it has.
pub trait OnTrial: Fn(ShrinkProgress) -> ControlFlow<()> + Sync {}
impl<F: Fn(ShrinkProgress) -> ControlFlow<()> + Sync> OnTrial for F {}

#[derive(Clone, Debug, PartialEq)]
pub struct ShrinkResult {
    pub case: Case,
    /// Whether the search ran to its end. If so, removing any one step loses the finding, the
    /// probe or the cure.
    pub is_minimal: bool,
    /// How the case's cure fared on retimed runs. `None` if it has none, or if time ran out.
    pub cure: Option<CureCheck>,
}

/// If runs are abandoned, the result is the smallest case that a whole run has verified.
pub fn shrink(
    runner: &Runner,
    case: &Case,
    on_trial: impl OnTrial,
) -> Result<ShrinkResult, CaseError> {
    let schedule = Arc::new(case.schedule.clone());
    let outcome = runner.run(schedule.clone(), &case.setup)?;
    require(case.claim, &outcome)?;
    let cure = match &case.passes_with {
        Some(cure) if is_clean(&runner.run(schedule.clone(), cure)?) => Some(cure),
        _ => None,
    };
    let (trials, is_stopped) = (AtomicU64::new(0), AtomicBool::new(false));
    let count_trial = |steps| {
        let trials = trials.fetch_add(1, Ordering::Relaxed) + 1;
        let progress = ShrinkProgress { first_steps: case.schedule.steps.len(), steps, trials };
        is_stopped.fetch_or(on_trial(progress).is_break(), Ordering::Relaxed);
    };
    let mut search = Search {
        runner,
        case,
        cure,
        count_trial: &count_trial,
        is_stopped: &is_stopped,
        verified: (schedule.clone(), outcome.digest),
        best: schedule,
        last_phase: Phase::Quiet,
        refuted: Mutex::default(),
    };
    let mut is_minimal = search.run().is_ok() && !is_stopped.load(Ordering::Relaxed);
    let (schedule, digest) = search.verified;
    let (schedule, passes_with) = (Arc::unwrap_or_clone(schedule), cure.cloned());
    let mut case = Case { schedule, passes_with, ..case.clone() }.stamped(digest);
    let mut cure = None;
    if is_minimal && case.claim.finding().is_some() {
        match checked_cure(runner, &case) {
            Ok(found) => (case.passes_with, cure) = found.unzip(),
            Err(Interrupted) => is_minimal = false,
        }
    }
    Ok(ShrinkResult { case, is_minimal, cure })
}

/// The cure that the case came with, or else one that is searched for.
fn checked_cure(runner: &Runner, case: &Case) -> Result<Option<(Setup, CureCheck)>, Interrupted> {
    let Some(cure) = &case.passes_with else { return find_cure(runner, case) };
    Ok(Some((cure.clone(), Controls::of(runner, case)?.check(runner, &case.schedule, cure)?)))
}

struct Search<'a> {
    runner: &'a Runner,
    case: &'a Case,
    cure: Option<&'a Setup>,
    count_trial: &'a (dyn Fn(usize) + Sync),
    is_stopped: &'a AtomicBool,
    /// The smallest schedule whose trial held.
    best: Arc<Schedule>,
    /// The smallest schedule whose whole run held, with that run's digest.
    verified: (Arc<Schedule>, u64),
    /// Trials end with this phase.
    last_phase: Phase,
    /// Hashes of the trials that did not hold. One that held is never tried again.
    refuted: Mutex<BTreeSet<u128>>,
}

impl Search<'_> {
    fn run(&mut self) -> Result<(), Interrupted> {
        for _ in 0..ROUNDS {
            let before = self.best.clone();
            self.round()?;
            self.verify_best()?;
            if self.best == before {
                break;
            }
        }
        // These trials are whole runs, because without a step the finding may come later.
        self.last_phase = Phase::Quiet;
        while self.pass(|schedule| cut::runs_of_steps(schedule, 1))? {}
        Ok(())
    }

    /// A trial may be only the start of a run. So `best` is checked in a whole run, and goes back
    /// to the last verified schedule if it fails there.
    fn verify_best(&mut self) -> Result<(), Interrupted> {
        if self.best != self.verified.0 {
            let outcome = self.runner.run(self.best.clone(), &self.case.setup)?;
            if shows(self.case.claim, &outcome) {
                self.verified = (self.best.clone(), outcome.digest);
            }
            self.best = self.verified.0.clone();
        }
        Ok(())
    }

    fn round(&mut self) -> Result<(), Interrupted> {
        let signature = self.case.claim.finding();
        // Any cluster runs out of capacity or time if it is cut far enough, which proves nothing.
        let keeps_size = signature.is_some_and(|s| {
            s.is_sizing_result() || matches!(s.check, Check::OomKill | Check::MissedGoal)
        });
        let keeps_time = signature.is_some_and(|s| {
            matches!(s.cause, Some(Cause::TooSlow | Cause::LoadsTimeOut))
                || s.mechanism == Some(Mechanism::Slow)
        });
        self.cut_what_follows()?;
        self.pass(cut::kinds)?;
        self.remove_collections()?;
        let mut length = self.best.steps.len();
        while length > 0 {
            length = if length == 1 { 0 } else { length.min(self.best.steps.len()).div_ceil(2) };
            self.pass(|schedule| cut::runs_of_steps(schedule, length.max(1)))?;
        }
        if !keeps_size {
            self.pass(cut::nodes)?;
        }
        self.pass(cut::data)?;
        if !keeps_time {
            self.cut_what_follows()?;
            self.pass(cut::waits)?;
        }
        self.pass(cut::strengths)?;
        self.pass(|_| vec![Cut::RoundSizes, Cut::RoundTimes]).map(drop)
    }

    /// A trial costs more with more collections, so removing thousands one at a time would take
    /// quadratic time. They go in halves, then in quarters, and so on.
    fn remove_collections(&mut self) -> Result<(), Interrupted> {
        let mut count = self.best.collections.len();
        loop {
            let left = self.best.collections.len();
            count = if left <= FEW_COLLECTIONS { 1 } else { count.min(left).div_ceil(2) };
            self.pass(|schedule| cut::collections(schedule, count))?;
            if count <= cut::block_size(&self.best) {
                return Ok(());
            }
        }
    }

    /// Cuts the steps after the finding or the probe, which cannot have caused it.
    fn cut_what_follows(&mut self) -> Result<(), Interrupted> {
        let (claim, phases) = (self.case.claim, self.best.phases);
        let recording = if claim.probe().is_some() { Recording::On } else { Recording::Off };
        let outcome = self.runner.record(self.trial_of(&self.best), &self.case.setup, recording)?;
        let found = finding_of(claim, &outcome).map(|finding| finding.at);
        let fired = claim
            .probe()
            .and_then(|probe| first_firing(probe, &self.best, &self.case.setup, &outcome));
        let Some(at) = found.max(fired.map(|index| outcome.events[index].at)) else {
            return Ok(());
        };
        let time = at.since(outcome.time_zero);
        if claim.finding().is_some_and(|signature| signature.check == Check::NotConverged) {
            // `settle` is only judged when it runs out, and that is a tick after its length.
            if time == phases.duration + phases.settle + TICK {
                self.last_phase = Phase::Settle;
            }
        } else if time <= phases.duration {
            self.last_phase = Phase::Duration;
        }
        self.pass(|_| vec![Cut::After(time)]).map(drop)
    }

    /// Returns whether any cut held.
    fn pass(&mut self, cuts_of: impl Fn(&Schedule) -> Vec<Cut>) -> Result<bool, Interrupted> {
        let (mut place, mut has_cut) = (0, false);
        loop {
            let cuts = cuts_of(&self.best);
            let rest = cuts.get(place..).unwrap_or_default();
            let found = self.runner.pool().try_find(rest, |&cut| self.attempt(cut))?;
            let Some((index, (smaller, digest))) = found else { return Ok(has_cut) };
            if self.last_phase == Phase::Quiet {
                self.verified = (smaller.clone(), digest);
            }
            // The same place now holds the next cut, or one that halves again.
            (self.best, place, has_cut) = (smaller, place + index, true);
        }
    }

    /// The smaller schedule and the digest of its trial, if the cut holds.
    fn attempt(&self, cut: Cut) -> Result<Option<(Arc<Schedule>, u64)>, Interrupted> {
        if self.is_stopped.load(Ordering::Relaxed) {
            return Ok(None);
        }
        self.runner.interrupt().check()?;
        let Some(smaller) = cut.applied_to(&self.best).map(Arc::new) else { return Ok(None) };
        // The key is a hash of the case's text, which is exact where `Debug` rounds sizes.
        let trial =
            Case::new("", self.case.claim, self.case.setup.clone(), self.trial_of(&smaller), 0);
        let key = xxh3_128(trial.to_string().as_bytes());
        if self.refuted.lock().contains(&key) {
            return Ok(None);
        }
        let outcome = self.runner.run(trial.schedule, &self.case.setup)?;
        let holds = self.holds(&outcome, &smaller)?;
        (self.count_trial)(self.best.steps.len());
        if !holds {
            self.refuted.lock().insert(key);
        }
        Ok(holds.then_some((smaller, outcome.digest)))
    }

    fn holds(&self, trial: &Outcome, whole: &Arc<Schedule>) -> Result<bool, Interrupted> {
        // A finding at the very end of a shortened trial may be one that a whole run recovers from.
        let end = Timestamp::default() + trial.simulated;
        let is_artefact = self.last_phase != Phase::Quiet
            && finding_of(self.case.claim, trial).is_some_and(|finding| finding.at >= end);
        if is_artefact || !shows(self.case.claim, trial) {
            return Ok(false);
        }
        self.cure.map_or(Ok(true), |cure| Ok(is_clean(&self.runner.run(whole.clone(), cure)?)))
    }

    fn trial_of(&self, schedule: &Schedule) -> Schedule {
        let mut trial = schedule.clone();
        match self.last_phase {
            Phase::WarmUp | Phase::Duration => {
                (trial.phases.settle, trial.phases.quiet) = (Duration::ZERO, TICK);
            }
            Phase::Settle => trial.phases.quiet = TICK,
            Phase::Quiet => {}
        }
        trial
    }
}
