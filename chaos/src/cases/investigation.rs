//! The runs that an explanation tells of: one that fails, and one that is cured.

use shardstorm_scenarios::Case;

use super::{
    CaseError, Controls, Effect, Fix, FixTrials, RecordedFailure, record, shows, try_fixes,
};
use crate::{Interrupted, Outcome, Recording, Runner};

/// It has at least one of the two runs.
#[derive(Clone, Debug)]
pub struct Investigation {
    pub failing: Option<FailingRun>,
    pub cured: Option<CuredRun>,
    /// Cures are searched for only if the run that was asked about fails.
    pub trials: Option<FixTrials>,
}

#[derive(Clone, Debug)]
pub struct FailingRun {
    pub case: Case,
    pub recorded: RecordedFailure,
}

/// A run that lacks the case's finding. It may have others.
#[derive(Clone, Debug)]
pub struct CuredRun {
    pub case: Case,
    /// With its events.
    pub outcome: Outcome,
    /// `None` if it was the user who changed the case.
    pub fix: Option<Fix>,
    /// `None` if there is no failing run.
    pub effect: Option<Effect>,
}

impl FailingRun {
    fn of(case: &Case, outcome: Outcome) -> Result<Self, CaseError> {
        let case = case.clone().stamped(outcome.digest);
        Ok(Self { recorded: RecordedFailure::in_run(&case, outcome)?, case })
    }
}

impl Investigation {
    /// `asked` is the `saved` case with the user's options. If they cure it, the saved one is run too.
    pub fn begin(runner: &Runner, saved: &Case, asked: &Case) -> Result<Self, Interrupted> {
        let outcome = record(runner, asked)?;
        if shows(asked.claim.main(), &outcome) {
            let failing = FailingRun::of(asked, outcome).ok();
            return Ok(Self { failing, cured: None, trials: None });
        }
        let failing = match saved == asked {
            true => None,
            false => FailingRun::of(saved, record(runner, saved)?).ok(),
        };
        let case = asked.clone().stamped(outcome.digest);
        let cured = CuredRun { case, outcome, fix: None, effect: None };
        Ok(Self { failing, cured: Some(cured), trials: None })
    }

    /// Checks the user's cure, or else searches for the best one. This takes many runs.
    pub fn finish(&mut self, runner: &Runner) -> Result<(), Interrupted> {
        let Some(FailingRun { case, recorded }) = &self.failing else { return Ok(()) };
        if let Some(cured) = &mut self.cured {
            let Case { schedule, setup, .. } = &cured.case;
            let check = Controls::of(runner, case)?.check(runner, schedule, setup)?;
            cured.effect =
                Some(Effect::of(case, &recorded.outcome, (setup, &cured.outcome), check));
            return Ok(());
        }
        let trials = try_fixes(runner, case, &recorded.outcome)?;
        if let Some((fix, effect)) = trials.effects.iter().find(|(_, effect)| effect.is_cure()) {
            let setup = fix.applied_to(&case.setup);
            let outcome = runner.record(case.schedule.clone(), &setup, Recording::On)?;
            let case = Case { setup, ..case.clone() }.stamped(outcome.digest);
            self.cured =
                Some(CuredRun { case, outcome, fix: Some(*fix), effect: Some(effect.clone()) });
        }
        self.trials = Some(trials);
        Ok(())
    }

    /// The failing case, if there is one.
    pub fn case(&self) -> &Case {
        let cured = self.cured.as_ref().map(|cured| &cured.case);
        self.failing.as_ref().map(|failing| &failing.case).or(cured).expect("there is a run")
    }
}
