//! What can be done with a saved case: replay, shrink, record and check it, and look for its cure.
//!
//! Every search here takes the first success in a fixed order, so no result depends on the
//! number of threads.

mod controls;
mod cure;
mod fix;
mod investigation;
mod promote;
mod recorded;
mod regress;
mod replay;
mod shrink;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use shardstorm_scenarios::{Case, CaseFile, CaseStatus, Claim, Schedule, Setup};
use shardstorm_summary::Unreached;
use shardstorm_types::{Finding, Seed, Signature};

use crate::{Interrupted, Outcome, Runner};
pub use controls::Controls;
pub use cure::{Effect, FixTrials, try_fixes};
pub use fix::Fix;
pub use investigation::{CuredRun, FailingRun, Investigation};
pub use promote::promote;
pub use recorded::{Moment, RecordedFailure, record};
pub use regress::{refresh, regress};
pub use replay::{Comparison, Replay, ReplayOutcome, replay};
pub use shrink::{OnTrial, ShrinkResult, shrink};

/// Why there is no result for a case.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CaseError {
    #[error("the case does not show {claim}: {}", describe_run(instead))]
    NotShown { claim: Claim, instead: BTreeSet<Signature> },
    #[error("the case still fails under each switch and profile, so it cannot be filed as fixed")]
    NoCure,
    #[error("the case has a probe and no finding, so it cannot be filed as fixed")]
    NothingToFix,
    #[error(
        "the upgraded case does not fail, so it is stale and not cured; mend it with `regress --refresh`"
    )]
    Stale,
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

fn describe_run(findings: &BTreeSet<Signature>) -> String {
    match findings.iter().map(Signature::to_string).collect::<Vec<_>>().join(", ") {
        found if found.is_empty() => "the run is clean".to_owned(),
        found => format!("the run has {found}"),
    }
}

/// The same cluster and steps, with the timing of the seed that is `distance` higher: other
/// latencies, phases of loops and map orders.
pub fn retimed(schedule: Schedule, distance: u64) -> Schedule {
    Schedule { seed: Seed(schedule.seed.0.wrapping_add(distance)), ..schedule }
}

fn finding_of(claim: Claim, outcome: &Outcome) -> Option<&Finding> {
    let wanted = claim.finding()?;
    outcome.verdict.findings.iter().find(|finding| wanted.covers(finding.signature))
}

pub fn shows(claim: Claim, outcome: &Outcome) -> bool {
    (claim.finding().is_none() || finding_of(claim, outcome).is_some())
        && claim.probe().is_none_or(|probe| outcome.verdict.probes.contains(&probe))
}

/// Whether an open case has lost its finding to an upgrade. One run in real time cannot show that.
pub fn is_stale(runner: &Runner, file: &CaseFile) -> Result<bool, Interrupted> {
    let Case { status, claim, schedule, setup, .. } = file.case();
    Ok(!file.dropped().is_empty()
        && *status == CaseStatus::Open
        && schedule.engine.is_deterministic()
        && !shows(claim.main(), &runner.run(schedule.clone(), setup)?))
}

/// What the case's finding needs and a clean run never reached. Without a `failing` run to check
/// that against, the signature alone says what it needs.
fn unreached(
    case: &Case,
    failing: Option<&Outcome>,
    (setup, passing): (&Setup, &Outcome),
) -> Option<Unreached> {
    missed_probes(case, failing, (setup, passing)).filter(|_| is_clean(passing))
}

/// The states that the finding needs, which the failing run reached and the passing one did not.
pub fn missed_probes(
    case: &Case,
    failing: Option<&Outcome>,
    (setup, passing): (&Setup, &Outcome),
) -> Option<Unreached> {
    let signature = case.claim.finding()?;
    let failing = failing.filter(|outcome| shows(case.claim.main(), outcome));
    Unreached::of(&case.setup.profile, signature, setup.behavior, |probe| {
        !passing.verdict.probes.contains(&probe)
            && failing.is_none_or(|outcome| outcome.verdict.probes.contains(&probe))
    })
}

fn require(claim: Claim, outcome: &Outcome) -> Result<(), CaseError> {
    if shows(claim, outcome) {
        return Ok(());
    }
    Err(CaseError::NotShown { claim, instead: signatures(outcome) })
}

fn signatures(outcome: &Outcome) -> BTreeSet<Signature> {
    outcome.verdict.findings.iter().map(|finding| finding.signature).collect()
}

fn is_clean(outcome: &Outcome) -> bool {
    !outcome.verdict.fails()
}
