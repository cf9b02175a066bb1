//! Tries a night's findings on `turmoil-net`.
//!
//! One seed gives a different run on each engine, so the first try may miss a race. Later tries
//! keep the schedule, and take their timing from the following seeds. Every finding has its first
//! try before any has its second, and new findings go first in each round.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::atomic::{AtomicUsize, Ordering};

use shardstorm_summary::{CONFIRMING_ENGINE, Confirmation, Status, Summary, SweepOutput};
use shardstorm_types::Seed;

use crate::cases::retimed;
use crate::sweep::Search;
use crate::{Interrupted, Outcome, Progress, ProgressListener};

/// One run. It serves all the findings of a result that have the same first seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Attempt {
    earlier_tries: u64,
    result: usize,
    first_seed: Seed,
}

/// What an attempt's run showed.
struct Tried {
    seed: Seed,
    outcome: Outcome,
}

/// Each attempt that is still to be made, with the most urgent status among its findings.
fn pending(summary: &Summary) -> BTreeMap<Attempt, Status> {
    let mut attempts = BTreeMap::new();
    for (result, own) in summary.results.iter().enumerate() {
        for finding in &own.findings {
            let Some(earlier_tries) = finding.tries_so_far() else { continue };
            let attempt = Attempt { earlier_tries, result, first_seed: finding.first_seed };
            let status = attempts.entry(attempt).or_insert(finding.status);
            *status = finding.status.min(*status);
        }
    }
    attempts
}

/// How many runs it takes to give every finding its first try.
pub(super) fn untried_runs(summary: &Summary) -> usize {
    pending(summary).keys().take_while(|attempt| attempt.earlier_tries == 0).count()
}

/// The pending attempts of the findings with the fewest tries, in the order in which to make them.
fn next_round(summary: &Summary) -> Vec<Attempt> {
    let mut attempts: Vec<_> = pending(summary).into_iter().collect();
    let fewest = attempts.first().map(|(attempt, _)| attempt.earlier_tries);
    attempts.retain(|(attempt, _)| Some(attempt.earlier_tries) == fewest);
    attempts.sort_by_key(|&(_, status)| status);
    attempts.into_iter().map(|(attempt, _)| attempt).collect()
}

/// Gives each unconfirmed finding one try, and more for as long as `may_retime`. Returns `Break`
/// if it was interrupted.
pub(super) fn confirm_findings(
    search: &Search<impl ProgressListener>,
    output: &mut SweepOutput,
    may_retime: impl Fn() -> bool + Sync,
) -> ControlFlow<()> {
    let is_allowed = |attempt: &Attempt| attempt.earlier_tries == 0 || may_retime();
    loop {
        let round = next_round(&output.summary);
        if !round.first().is_some_and(is_allowed) {
            return Continue(());
        }
        let (done, total) = (AtomicUsize::new(0), round.len());
        let make = |attempt: &Attempt| match is_allowed(attempt).then(|| run(search, *attempt)) {
            None => (None, Continue(())),
            Some(Err(Interrupted)) => (None, Break(())),
            Some(Ok(tried)) => {
                let done = done.fetch_add(1, Ordering::Relaxed) + 1;
                (Some(tried), search.listener.progress(Progress::Confirming { done, total }))
            }
        };
        let made = search.runner.pool().map_until(&round, make, |(_, flow)| flow.is_break());
        for (&attempt, (tried, _)) in round.iter().zip(&made) {
            if let Some(tried) = tried {
                record(&mut output.summary, attempt, tried);
            }
        }
        output.summary.timing = search.stopwatch.read();
        search.sweep.conclude(output);
        search.listener.checkpoint(output);
        made.iter().try_for_each(|(_, flow)| *flow)?;
    }
}

fn run(search: &Search<impl ProgressListener>, attempt: Attempt) -> Result<Tried, Interrupted> {
    let variant = &search.sweep.variants[attempt.result];
    let drawn = variant.schedule(attempt.first_seed, CONFIRMING_ENGINE);
    let schedule = retimed(drawn, attempt.earlier_tries);
    Ok(Tried { seed: schedule.seed, outcome: search.runner.run(schedule, &variant.setup)? })
}

fn record(summary: &mut Summary, attempt: Attempt, tried: &Tried) {
    let served = summary.results[attempt.result].findings.iter_mut().filter(|finding| {
        finding.first_seed == attempt.first_seed
            && finding.tries_so_far() == Some(attempt.earlier_tries)
    });
    for finding in served {
        finding.set_confirmation(match tried.outcome.has(finding.signature) {
            true => Confirmation::Reproduced { seed: tried.seed, digest: tried.outcome.digest },
            false => Confirmation::NotReproduced { tries: attempt.earlier_tries + 1 },
        });
    }
}
