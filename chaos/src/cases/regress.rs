//! Checks that saved cases still fail, or still pass, as they say they do.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use shardstorm_scenarios::{Case, CaseFile, CaseStatus, Dropped, Schedule, Setup};
use shardstorm_summary::{CaseReport, CaseResult};
use shardstorm_types::{Check, EngineKind, Signature};

use super::{describe_run, is_clean, retimed, shows, signatures, unreached};
use crate::{Interrupted, Outcome, Runner, StepFate};

/// How many seeds after its own a stale case is tried on.
const NEARBY_SEEDS: u64 = 200;

/// One report for each file, in order. `on_case` is told how many are done. If it returns `Break`,
/// or a run is abandoned, the reports of the remaining files are missing.
pub fn regress(
    runner: &Runner,
    files: &[CaseFile],
    on_case: impl Fn(usize) -> ControlFlow<()> + Sync,
) -> Vec<CaseReport> {
    let done = AtomicUsize::new(0);
    let check_file = |file: &CaseFile| match check(runner, file.name(), file.case()) {
        Ok(mut report) => {
            report.built_in = file.path().is_none();
            allow_for_upgrade(&mut report, file.dropped());
            (Some(report), on_case(done.fetch_add(1, Ordering::Relaxed) + 1))
        }
        Err(Interrupted) => (None, ControlFlow::Break(())),
    };
    let checked = runner.pool().map_until(files, check_file, |(_, flow)| flow.is_break());
    checked.into_iter().filter_map(|(report, _)| report).collect()
}

/// A case that cannot run as it was saved does not show that the services got worse.
fn allow_for_upgrade(report: &mut CaseReport, dropped: &[Dropped]) {
    let Some(notice) = Dropped::notice(dropped) else { return };
    report.warnings.insert(0, notice);
    if report.result == CaseResult::Regressed {
        report.result = CaseResult::Stale;
    }
}

/// Looks for a seed on which a stale case holds again, and records the result in `report`.
///
/// `own_engine` is the one that its file names. One seed gives another run on each engine, so a case
/// that is stale on another may well hold on its own.
pub fn refresh(
    runner: &Runner,
    stale: &Case,
    own_engine: EngineKind,
    report: &mut CaseReport,
) -> Result<Option<Case>, Interrupted> {
    let engine = stale.schedule.engine;
    if own_engine != engine && !is_gone_on(own_engine, runner, stale)? {
        report.detail += &format!("; it is a case for {own_engine}, and is left as it is");
        return Ok(None);
    }
    if stale.status == CaseStatus::Fixed && !is_gone_on(engine, runner, stale)? {
        report.detail += "; its own finding is back, and a seed that passes would only hide that";
        return Ok(None);
    }
    let (old, distances) = (stale.schedule.seed, (1..=NEARBY_SEEDS).collect::<Vec<_>>());
    let found = runner.pool().try_find(&distances, |&distance| {
        let mut case = stale.clone();
        case.schedule = retimed(case.schedule, distance);
        let outcome = runner.run(case.schedule.clone(), &case.setup)?;
        if case.status == CaseStatus::Open && !shows(case.claim, &outcome) {
            return Ok(None);
        }
        let checked = check(runner, &report.case, &case)?;
        Ok(checked.result.is_sound().then(|| (case.stamped(outcome.digest), checked)))
    })?;
    let Some((_, (case, checked))) = found else {
        report.detail += &format!("; none of the next {NEARBY_SEEDS} seeds can take its place");
        return Ok(None);
    };
    let [on, before] = [engine, own_engine]
        .map(|each| if engine == own_engine { String::new() } else { format!(" on {each}") });
    let detail =
        format!("seed {}{on} replaces seed {old}{before}: {}", checked.seed, checked.detail);
    *report = CaseReport { result: CaseResult::Refreshed, detail, ..checked };
    Ok(Some(case))
}

/// One run in real time that lacks the finding proves nothing.
fn is_gone_on(engine: EngineKind, runner: &Runner, case: &Case) -> Result<bool, Interrupted> {
    let schedule = Schedule { engine, ..case.schedule.clone() };
    Ok(engine.is_deterministic() && !shows(case.claim, &runner.run(schedule, &case.setup)?))
}

pub(super) fn check(runner: &Runner, name: &str, case: &Case) -> Result<CaseReport, Interrupted> {
    let (Case { claim, setup, .. }, schedule) = (case, &Arc::new(case.schedule.clone()));
    let own = runner.run(schedule.clone(), setup)?;
    let mut has_rig_failed = own.has(Signature::RIG_PANIC);
    let (mut result, mut parts, mut warnings) = (CaseResult::Ok, Vec::new(), Vec::new());
    let must_pass = match (case.status, &case.passes_with) {
        (CaseStatus::Fixed, _) => Some((setup, own.clone())),
        (CaseStatus::Open, cure) => {
            if shows(*claim, &own) {
                parts.push(format!("still shows {claim} under {setup}"));
            } else if let Some(stall) = renamed_stall(case, &own) {
                parts.push(format!("still stalls under {setup}"));
                warnings.push(format!("it was saved for {claim}, and its cause is now {stall}"));
            } else {
                result = CaseResult::Stale;
                let instead = describe_run(&signatures(&own));
                parts.push(format!("no longer shows {claim} under {setup} ({instead})"));
            }
            if cure.is_none() && claim.finding().is_some() {
                parts.push("no cure is known".to_owned());
            }
            let run = |cure| Ok((cure, runner.run(schedule.clone(), cure)?));
            cure.as_ref().map(run).transpose()?
        }
    };
    match must_pass {
        Some((setup, outcome)) if is_clean(&outcome) => {
            parts.push(format!("passes under {setup}"));
            warnings.extend(idle_steps(schedule, setup, &outcome));
            warnings.extend(unreached(case, Some(&own), (setup, &outcome)).map(|missed| {
                format!("the pass under {setup} never reached {}", missed.describe())
            }));
        }
        Some((setup, outcome)) => {
            result = CaseResult::Regressed;
            has_rig_failed |= outcome.has(Signature::RIG_PANIC);
            let instead = describe_run(&signatures(&outcome));
            parts.push(format!("must pass under {setup}, but {instead}"));
        }
        None => {}
    }
    Ok(CaseReport {
        case: name.to_owned(),
        built_in: false,
        finding: claim.finding(),
        probe: claim.probe(),
        seed: schedule.seed,
        engine: (schedule.engine != EngineKind::DEFAULT).then_some(schedule.engine),
        result: if has_rig_failed { CaseResult::Broken } else { result },
        detail: parts.join("; "),
        warnings,
    })
}

/// A stall's cause is a diagnosis, which may get better. The check and the cure identify the case.
fn renamed_stall(case: &Case, own: &Outcome) -> Option<Signature> {
    let is_stall = |found: &Signature| found.check == Check::NotConverged;
    case.claim.finding().filter(|saved| is_stall(saved) && case.passes_with.is_some())?;
    signatures(own).into_iter().find(is_stall).filter(|_| case.claim.probe().is_none())
}

/// Warns of the steps that had no effect, since a pass says nothing about those.
fn idle_steps(schedule: &Schedule, setup: &Setup, outcome: &Outcome) -> Vec<String> {
    const NAMED: usize = 5;
    let reasons = [
        (StepFate::NoEffect, "it found nothing to act on, or its probe never came"),
        (StepFate::NotDue, "the run had ended"),
    ];
    let warning = |(fate, reason): (StepFate, &str)| {
        let steps = (1..).zip(&schedule.steps).zip(&outcome.steps).filter(|(_, had)| **had == fate);
        let mut names = steps
            .map(|((number, step), _)| format!("step {number} ({})", step.action.kind()))
            .collect::<Vec<_>>();
        let more = names.split_off(names.len().min(NAMED)).len();
        names.extend((more > 0).then(|| format!("{more} more")));
        (!names.is_empty()).then(|| {
            format!("in the pass under {setup}, {} never fired: {reason}", names.join(", "))
        })
    };
    reasons.into_iter().filter_map(warning).collect()
}
