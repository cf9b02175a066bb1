//! A failing run and its cured twin, each with its story.

use shardstorm_chaos::Outcome;
use shardstorm_chaos::cases::{FailingRun, Investigation};
use shardstorm_scenarios::Case;

use super::{Story, StoryEvent, parting};

/// One run with its story.
pub(crate) struct Account<'a> {
    pub(crate) case: &'a Case,
    pub(crate) outcome: &'a Outcome,
    pub(crate) story: Story,
}

/// A failing run, a cured one, or both, with the decision at which they part.
pub(crate) struct Accounts<'a> {
    pub(crate) failing: Option<Account<'a>>,
    pub(crate) cured: Option<Account<'a>>,
    pub(crate) parting: Option<StoryEvent>,
}

impl<'a> Accounts<'a> {
    pub(crate) fn of(
        failing: Option<&'a FailingRun>,
        cured: Option<(&'a Case, &'a Outcome)>,
    ) -> Self {
        let failing = failing.map(|FailingRun { case, recorded }| Account {
            case,
            outcome: &recorded.outcome,
            story: Story::of_failure(case, recorded),
        });
        let cured = cured.map(|(case, outcome)| {
            let story = Story::of_cure(case, outcome, failing.as_ref());
            Account { case, outcome, story }
        });
        let parting = failing.as_ref().zip(cured.as_ref()).and_then(|(failing, cured)| {
            let schedule = &failing.case.schedule;
            parting::parting(schedule, failing.outcome, cured.outcome, failing.story.at_ms)
        });
        Self { failing, cured, parting }
    }

    pub(crate) fn of_investigation(found: &'a Investigation) -> Self {
        Self::of(found.failing.as_ref(), found.cured.as_ref().map(|run| (&run.case, &run.outcome)))
    }
}
