//! Which other behaviours make a failure go away, and which of them is best.

use std::collections::BTreeSet;
use std::sync::Arc;

use shardstorm_scenarios::{Case, Schedule, Setup};
use shardstorm_summary::CureCheck;
use shardstorm_types::{Probe, Signature};

use super::{Controls, Fix, is_clean, missed_probes, shows, signatures};
use crate::{Interrupted, Outcome, Runner};

/// What a change does to a run from which it takes the case's finding, or its probe if it has none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Effect {
    pub check: CureCheck,
    /// The other findings of the failing run that this one has too.
    pub leaves: BTreeSet<Signature>,
    /// The findings that the failing run did not have.
    pub brings: BTreeSet<Signature>,
    /// The states that the finding needs, and from which the change only keeps the run away.
    pub avoids: Vec<Probe>,
}

impl Effect {
    pub fn of(case: &Case, failing: &Outcome, cured: (&Setup, &Outcome), check: CureCheck) -> Self {
        let before = signatures(failing);
        let (leaves, brings) = signatures(cured.1).into_iter().partition(|s| before.contains(s));
        let avoids = missed_probes(case, Some(failing), cured).map(|missed| missed.probes);
        Self { check, leaves, brings, avoids: avoids.unwrap_or_default() }
    }

    pub fn is_cure(&self) -> bool {
        !self.check.recurs && self.brings.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FixTrials {
    /// The changes under which the run lacks the finding, the best first.
    pub effects: Vec<(Fix, Effect)>,
    /// With those that changed nothing.
    pub tried: usize,
    pub controls: Controls,
}

/// `failing` is the case's own run.
pub fn try_fixes(
    runner: &Runner,
    case: &Case,
    failing: &Outcome,
) -> Result<FixTrials, Interrupted> {
    let (controls, fixes) = (Controls::of(runner, case)?, Fix::all(case));
    let schedule = Arc::new(case.schedule.clone());
    let runs = runner
        .pool()
        .try_map(&fixes, |fix| runner.run(schedule.clone(), &fix.applied_to(&case.setup)))?;
    let mut effects = Vec::new();
    for (&fix, run) in fixes.iter().zip(&runs).filter(|(_, run)| !shows(case.claim.main(), run)) {
        let setup = fix.applied_to(&case.setup);
        let check = controls.check(runner, &schedule, &setup)?;
        effects.push((fix, Effect::of(case, failing, (&setup, run), check)));
    }
    // Among equals, the order of `Fix::all` stays.
    effects.sort_by_key(|(fix, effect)| {
        let is_own = fix.is_meant_for(case.claim);
        (effect.check.recurs, !is_own, !effect.brings.is_empty(), !effect.avoids.is_empty())
    });
    Ok(FixTrials { effects, tried: fixes.len(), controls })
}

/// The first change under which the run has no finding at all.
pub(super) fn find_cure(
    runner: &Runner,
    case: &Case,
) -> Result<Option<(Setup, CureCheck)>, Interrupted> {
    let (controls, candidates) = (Controls::of(runner, case)?, candidates(runner, case)?);
    let schedule: Arc<Schedule> = Arc::new(case.schedule.clone());
    let mut untried = candidates.as_slice();
    while let Some((index, setup)) = runner.pool().try_find(untried, |setup| {
        Ok(is_clean(&runner.run(schedule.clone(), setup)?).then(|| setup.clone()))
    })? {
        let check = controls.check(runner, &schedule, &setup)?;
        if !check.recurs {
            return Ok(Some((setup, check)));
        }
        untried = &untried[index + 1..];
    }
    Ok(None)
}

/// The case's own fix may leave another finding. It is then tried with each second change, before
/// any single one that would only hide them both.
fn candidates(runner: &Runner, case: &Case) -> Result<Vec<Setup>, Interrupted> {
    let (fixes, mut all) = (Fix::all(case), Vec::new());
    // A release has bugs of its own, so the first such fix may have nothing to do with the case.
    for own in fixes.iter().filter(|fix| fix.is_meant_for(case.claim)) {
        let own = own.applied_to(&case.setup);
        if !shows(case.claim.main(), &runner.run(case.schedule.clone(), &own)?) {
            let singles = fixes.iter().filter(|fix| !matches!(fix, Fix::Profile(_)));
            all.extend(singles.map(|fix| fix.applied_to(&own)));
            break;
        }
    }
    all.extend(fixes.iter().map(|fix| fix.applied_to(&case.setup)));
    Ok(all)
}
