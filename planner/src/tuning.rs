//! Tries Milvus settings at today's size, each on the same seeds as the cluster without it.

use shardstorm_summary::plan::{Change, Figures, Tuning};
use shardstorm_types::{Bytes, Seed};
use statrs::statistics::{Data, Median};

use crate::PlanError;
use crate::sizing::Sizing;
use crate::trials::{TrialCache, TrialResult};
use crate::tweaks::{CANDIDATES, Tweaks, values};

/// A candidate must look good on these before it is given others.
const SCREENING_SEEDS: u64 = 2;
/// It must then do better on all of these. By chance alone, that happens once in 256 times.
const PAIRED_SEEDS: u64 = 8;
/// A smaller gain is not worth a change of settings.
const LEAST_TIME_SAVED: f64 = 0.2;
const LEAST_MEMORY_SAVED: f64 = 0.05;

/// One seed's runs, over all the events.
#[derive(Clone, Copy, Default)]
struct Score {
    misses: u64,
    time_ms: f64,
    memory: f64,
    outage_s: f64,
}

/// The share that is saved, if the change is clearly better on every seed in time or in memory.
/// Getting through more runs is worth more than any saving.
fn gain(before: &[Score], after: &[Score]) -> Option<f64> {
    let pairs = || before.iter().zip(after);
    let saved = |of: fn(&Score) -> f64, least| {
        let share = 1.0 - after.iter().map(of).sum::<f64>() / before.iter().map(of).sum::<f64>();
        let is_better = |(old, new): (&Score, &Score)| of(new) < of(old) || new.misses < old.misses;
        (pairs().all(is_better) && share >= least).then_some(share)
    };
    if pairs().any(|(old, new)| new.misses > old.misses) {
        return None;
    }
    if pairs().all(|(old, new)| new.misses < old.misses) {
        return Some(1.0 + saved(|own| own.time_ms, 0.0).unwrap_or(0.0));
    }
    // A run that misses ends early, and so may only seem to need less memory.
    let in_memory = || saved(|own| own.memory, LEAST_MEMORY_SAVED);
    let is_whole = after.iter().all(|own| own.misses == 0);
    saved(|own| own.time_ms, LEAST_TIME_SAVED).or_else(|| in_memory().filter(|_| is_whole))
}

fn scores(cache: &TrialCache, tweaks: Tweaks, seeds: &[Seed]) -> Result<Vec<Score>, PlanError> {
    let (sizing, goal_ms) =
        (Sizing { tweaks, ..Sizing::default() }, cache.request.within.as_secs_f64() * 1000.0);
    cache.runner.pool().try_map(seeds, |&seed| {
        let mut score = Score::default();
        for &event in &cache.request.events {
            let series = cache.series(0, event);
            let (trial, passes) =
                (series.trial(sizing, seed)?, series.result(sizing, seed)? == TrialResult::Pass);
            score.misses += u64::from(!passes);
            score.time_ms += if passes { trial.slowest_ms() as f64 } else { goal_ms };
            score.memory = score.memory.max(trial.peak_resident.0 as f64);
            score.outage_s += trial.outage_s as f64;
        }
        Ok(score)
    })
}

fn figures(scores: &[Score], events: usize) -> Figures {
    let median =
        |of: fn(&Score) -> f64| Data::new(scores.iter().map(of).collect::<Vec<_>>()).median();
    let runs = (scores.len() * events) as u64;
    Figures {
        runs,
        passed: runs - scores.iter().map(|own| own.misses).sum::<u64>(),
        convergence_ms: median(|own| own.time_ms) as u64,
        peak_resident_bytes: Bytes(median(|own| own.memory) as u64),
        outage_s: median(|own| own.outage_s) as u64,
    }
}

/// Takes the change that helps most, and then tries the others that helped on top of it.
pub(crate) fn tune(cache: &TrialCache) -> Result<Tuning, PlanError> {
    let (request, behavior) = (cache.request, &cache.request.setups[0].behavior);
    let today = request.today();
    let (screening, paired) =
        (request.seeds(0, SCREENING_SEEDS), request.seeds(SCREENING_SEEDS, PAIRED_SEEDS));
    let of = |place| values(place, &today, behavior);
    let mut open: Vec<_> =
        (0..CANDIDATES.len()).filter(|&place| of(place).1 != of(place).2).collect();
    let mut tried: Vec<_> = open.iter().map(|&place| CANDIDATES[place].0.to_owned()).collect();
    tried.dedup();
    let (mut taken, mut changes) = (Tweaks::default(), Vec::new());
    loop {
        let mut helpful = Vec::new();
        for &place in &open {
            let on = |seeds| -> Result<_, PlanError> {
                Ok(gain(&scores(cache, taken, seeds)?, &scores(cache, taken.with(place), seeds)?))
            };
            if on(&screening)?.is_some()
                && let Some(gain) = on(&paired)?
            {
                helpful.push((gain, place));
            }
        }
        let Some(&(_, best)) = helpful.iter().max_by(|a, b| a.0.total_cmp(&b.0)) else {
            return Ok(Tuning { tried, changes });
        };
        let (key, from, to) = of(best);
        let [before, after] = [taken, taken.with(best)].map(|tweaks| {
            scores(cache, tweaks, &paired).map(|scores| figures(&scores, request.events.len()))
        });
        let (name, from, to) = (key.name.to_owned(), key.spell(from), key.spell(to));
        changes.push(Change { key: name, from, to, before: before?, after: after? });
        taken = taken.with(best);
        let others = helpful.into_iter().map(|(_, place)| place);
        open = others.filter(|&place| CANDIDATES[place].0 != key.name).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timed(seconds: [f64; 3], misses: u64) -> [Score; 3] {
        seconds.map(|time| Score { misses, time_ms: time * 1000.0, memory: 1.0, outage_s: 0.0 })
    }

    #[test]
    fn a_change_helps_only_by_a_clear_margin_on_every_seed_and_with_no_new_miss() {
        let before = timed([100.0, 100.0, 100.0], 0);
        assert_eq!(gain(&before, &timed([50.0, 50.0, 50.0], 0)), Some(0.5));
        assert_eq!(gain(&before, &timed([90.0, 90.0, 90.0], 0)), None);
        assert_eq!(gain(&before, &timed([10.0, 10.0, 101.0], 0)), None);
        assert_eq!(gain(&before, &timed([50.0, 50.0, 50.0], 1)), None);
        assert!(gain(&timed([100.0; 3], 1), &timed([99.0; 3], 0)) > Some(1.0));
    }
}
