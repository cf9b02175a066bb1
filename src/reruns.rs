//! Runs a result's cases again, for the stories and timelines on its page.

use shardstorm_chaos::Runner;
use shardstorm_chaos::cases::{CaseError, FailingRun, RecordedFailure, record, shows};
use shardstorm_reports::{CaseStory, Rerun, Stories};

pub(crate) fn stories(reruns: &[Rerun<'_>], runner: &Runner) -> Stories {
    // Each run's events are dropped as soon as its story is told.
    let stories = runner.pool().map(reruns, |rerun| {
        let story = story(rerun, runner).unwrap_or_else(|error| match error {
            CaseError::Interrupted(_) => CaseStory::Interrupted,
            _ => CaseStory::EndsOtherwise,
        });
        (rerun.path.to_owned(), story)
    });
    stories.into_iter().collect()
}

fn story(rerun: &Rerun<'_>, runner: &Runner) -> Result<CaseStory, CaseError> {
    let Rerun { failing, cured, .. } = rerun;
    if failing.is_some_and(|case| case.claim.hangs_or_breaks_the_rig()) {
        return Ok(CaseStory::NotRunAgain);
    }
    let first = failing.or(cured.as_ref()).expect("a rerun has a case");
    if !first.schedule.engine.is_deterministic() && runner.kept_run(first.digest).is_none() {
        return Ok(CaseStory::NotRepeatable);
    }
    let failing = match *failing {
        Some(case) => {
            Some(FailingRun { case: case.clone(), recorded: RecordedFailure::of(runner, case)? })
        }
        None => None,
    };
    let cured = match cured {
        Some(case) if failing.is_none() || case.schedule.engine.is_deterministic() => {
            Some((case.clone(), record(runner, case)?))
        }
        _ => None,
    };
    let cured = cured.filter(|(case, outcome)| !shows(case.claim.main(), outcome));
    Ok(runner.interrupt().abandonable(move || {
        CaseStory::of(failing.as_ref(), cured.as_ref().map(|(case, outcome)| (case, outcome)))
    })?)
}
