//! Cases over made-up runs, in which the schedule says what happens.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use shardstorm_scenarios::{Case, CaseFile, CaseStatus, Schedule};
use shardstorm_summary::{CaseResult, Confidence, CureCheck, Origin};
use shardstorm_types::{
    Behavior, Cause, Check, FaultKind, IndexOrder, Profile, Release, Seed, StepKind, Switch,
    TaskTimeouts, Timestamp,
};

use super::cure::find_cure;
use super::regress::check;
use super::*;
use crate::sweep::tests::{self as sweeps, scenario};
use crate::{Recording, Runner, ShrinkProgress, StepFate};

/// It takes a crash, a pause, two nodes, the old release and a seed that is not 1 to fail.
fn made_up(schedule: &Schedule, behavior: Behavior, _: Recording) -> Outcome {
    let kinds = schedule.steps.iter().map(|step| step.action.kind()).collect::<Vec<_>>();
    let fails = [FaultKind::Crash, FaultKind::Pause]
        .iter()
        .all(|&kind| kinds.contains(&StepKind::Fault(kind)))
        && schedule.cluster.nodes >= 2
        && behavior.release == Release::BehindCurrent
        && schedule.seed != Seed(1);
    let mut outcome = Outcome { simulated: Duration::from_secs(9999), ..Outcome::default() };
    outcome.verdict.findings.extend(fails.then(|| Finding {
        signature: Signature::of(Check::WrongRead),
        at: Timestamp(0) + schedule.steps.last().unwrap().at,
        subject: Default::default(),
        detail: String::new(),
        waits: Vec::new(),
    }));
    let is_idle = |kind| kind == StepKind::Fault(FaultKind::Loss);
    let fate = |&kind| if is_idle(kind) { StepFate::NoEffect } else { StepFate::TookEffect };
    Outcome { digest: kinds.len() as u64, steps: kinds.iter().map(fate).collect(), ..outcome }
}

fn runner(jobs: usize) -> Runner {
    sweeps::runner(jobs, made_up)
}

fn large(seed: u64) -> Case {
    let steps = "[[fault]]; kind = 'pause'; every = '1m'; [[fault]]; kind = 'loss'; at = '9s'; \
        [[workload]]; kind = 'import'; every = '20s'";
    let schedule = scenario(steps).schedule(Seed(seed));
    let (claim, digest) = (Claim::Finding(Signature::of(Check::WrongRead)), schedule.steps.len());
    Case::new("made-up", claim, Profile::MILVUS_2_6.into(), schedule, digest as u64)
}

fn go_on(_: ShrinkProgress) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

fn result_of(case: &Case) -> CaseResult {
    check(&runner(1), "case", case).unwrap().result
}

fn file_of(case: &Case) -> CaseFile {
    CaseFile::parse("case", case.to_string()).unwrap()
}

fn replayed(runner: &Runner, file: &CaseFile, profile: Option<&str>) -> Replay {
    let case = file.varied(profile, &[]).unwrap();
    replay(runner, file, &case, &[], Recording::Off, Origin::default()).unwrap()
}

#[test]
fn shrinking_keeps_what_the_failure_needs_and_finds_its_cure_on_any_number_of_threads() {
    let small = shrink(&runner(1), &large(0), go_on).unwrap();
    let schedule = &small.case.schedule;
    assert!(small.is_minimal && large(0).schedule.steps.len() > 100);
    assert_eq!(schedule.steps.len(), 2);
    assert_eq!((schedule.cluster.nodes, schedule.collections[0].shards), (2, 1));
    let cure = small.case.passes_with.as_ref().unwrap();
    assert_eq!(cure.to_string(), "milvus-2.6 with release=any-difference");
    assert_eq!(file_of(&small.case).case(), &small.case);
    assert_eq!(shrink(&runner(5), &large(0), go_on).unwrap(), small);
}

#[test]
fn a_shrink_that_is_stopped_still_fails_and_does_not_claim_to_be_minimal() {
    let stopped = shrink(&runner(2), &large(0), |_| ControlFlow::Break(())).unwrap();
    assert_eq!((stopped.is_minimal, result_of(&stopped.case)), (false, CaseResult::Ok));
}

#[test]
fn a_case_that_does_not_fail_is_neither_shrunk_nor_explained() {
    assert!(matches!(shrink(&runner(1), &large(1), go_on), Err(CaseError::NotShown { .. })));
    assert!(matches!(RecordedFailure::of(&runner(1), &large(1)), Err(CaseError::NotShown { .. })));
}

#[test]
fn a_replay_tells_the_same_run_from_the_same_finding_and_from_a_pass() {
    let replayed =
        |case: Case, profile| replayed(&runner(1), &file_of(&case), profile).comparison.outcome;
    assert_eq!(replayed(large(0), None), ReplayOutcome::Identical);
    assert_eq!(replayed(large(0).stamped(0), None), ReplayOutcome::AnotherPath);
    assert_eq!(replayed(large(0), Some("proposed")), ReplayOutcome::NoLongerFailing);
    let claim = Claim::Finding(Signature::of(Check::OomKill));
    assert_eq!(replayed(Case { claim, ..large(0) }, None), ReplayOutcome::OtherFindings);
}

#[test]
fn an_open_case_is_held_to_its_failure_and_to_its_cure() {
    let cured_by = |profile: Profile| Case { passes_with: Some(profile.into()), ..large(0) };
    assert_eq!(result_of(&cured_by(Profile::PROPOSED)), CaseResult::Ok);
    assert_eq!(result_of(&cured_by(Profile::MILVUS_2_6)), CaseResult::Regressed);
    assert_eq!(result_of(&large(1)), CaseResult::Stale);
    let warnings = check(&runner(1), "case", &cured_by(Profile::PROPOSED)).unwrap().warnings;
    assert!(warnings[0].contains("(loss) never fired"), "{warnings:?}");
}

/// As a file of format 1 that names no timing, which its upgrade has to drop.
fn upgraded(case: &Case) -> CaseFile {
    let text = case.to_string().replace("format = 2", "format = 1");
    CaseFile::parse("case", text).unwrap()
}

#[test]
fn an_upgraded_case_that_does_not_hold_is_stale_and_never_regressed() {
    let cured_by_nothing = Case { passes_with: Some(Profile::MILVUS_2_6.into()), ..large(0) };
    let fixed = Case { status: CaseStatus::Fixed, ..large(0) };
    let files = [&large(0), &large(1), &cured_by_nothing, &fixed].map(upgraded);
    let mut reports = regress(&runner(2), &files, |_| ControlFlow::Continue(()));
    let results: Vec<_> = reports.iter().map(|report| report.result).collect();
    assert_eq!(results, [CaseResult::Ok, CaseResult::Stale, CaseResult::Stale, CaseResult::Stale]);
    assert!(reports.iter().all(|report| report.warnings[0].contains("dropped plain timing")));

    // The next seed is clean, and must not be taken for a fix.
    let fresh = refresh(&runner(2), &fixed, fixed.schedule.engine, &mut reports[3]);
    assert_eq!((fresh, reports[3].result), (Ok(None), CaseResult::Stale));
}

#[test]
fn an_upgraded_case_that_lost_its_finding_is_not_cured_by_any_option() {
    let replayed = |seed, profile| {
        let replay = replayed(&runner(1), &upgraded(&large(seed)), profile);
        (replay.comparison.outcome, replay.recurs_in_stale_case())
    };
    assert_eq!(replayed(1, None), (ReplayOutcome::Stale, true));
    assert_eq!(replayed(1, Some("proposed")), (ReplayOutcome::Stale, false));
    assert_eq!(replayed(0, Some("proposed")), (ReplayOutcome::NoLongerFailing, false));
}

#[test]
fn a_fixed_case_takes_its_cure_and_must_pass() {
    let fixed = promote(&runner(2), &large(0), CaseStatus::Fixed, go_on).unwrap().case;
    assert_eq!(fixed.setup.behavior.release, Release::AnyDifference);
    assert_eq!(result_of(&fixed), CaseResult::Ok);
    let uncured = Case { setup: Profile::MILVUS_2_6.into(), ..fixed };
    assert_eq!(result_of(&uncured), CaseResult::Regressed);
}

#[test]
fn a_stale_case_is_refreshed_from_the_next_seed_that_fails() {
    let refreshed = |case: &Case| {
        let mut report = check(&runner(3), "case", case).unwrap();
        let fresh = refresh(&runner(3), case, case.schedule.engine, &mut report).unwrap();
        (fresh.map(|case| case.schedule.seed), report.result)
    };
    assert_eq!(refreshed(&large(1)), (Some(Seed(2)), CaseResult::Refreshed));
    let mut hopeless = large(1);
    hopeless.schedule.steps.clear();
    assert_eq!(refreshed(&hopeless), (None, CaseResult::Stale));
}

#[test]
fn a_switch_that_helps_on_one_seed_only_is_no_cure() {
    let runner = sweeps::runner(2, |schedule, mut behavior, recording| {
        let is_lucky = behavior.task_timeouts == TaskTimeouts::OnStall && schedule.seed == Seed(0);
        behavior.release = if is_lucky { Release::AnyDifference } else { Release::BehindCurrent };
        made_up(schedule, behavior, recording)
    });
    let effects = trials(&runner).unwrap().effects;
    assert_eq!(effects[0].0, Fix::Switch(Switch::TaskTimeouts, "on-stall"));
    assert_eq!(effects[0].1.check, CureCheck { runs: 6, failing: 5, recurs: true });
    assert_eq!(find_cure(&runner, &large(0)), Ok(None));
}

fn trials(runner: &Runner) -> Result<FixTrials, Interrupted> {
    let case = large(0);
    try_fixes(runner, &case, &made_up(&case.schedule, case.setup.behavior, Recording::Off))
}

#[test]
fn a_cure_of_a_rare_failure_may_be_luck_wherever_it_is_reported() {
    let rare = sweeps::runner(2, |schedule, behavior, recording| {
        let mut outcome = made_up(schedule, behavior, recording);
        outcome.verdict.findings.retain(|_| schedule.seed.0.is_multiple_of(10));
        outcome
    });
    for (runner, expected) in [(rare, Confidence::MayBeLuck), (runner(2), Confidence::Holds)] {
        let replayed = replayed(&runner, &file_of(&large(0)), Some("proposed"));
        let checks = [
            replayed.output.summary.clean_run.unwrap().cure.unwrap(),
            shrink(&runner, &large(0), go_on).unwrap().cure.unwrap(),
            trials(&runner).unwrap().effects[0].1.check,
        ];
        assert_eq!(checks.map(CureCheck::confidence), [expected; 3]);
    }
}

#[test]
fn a_case_that_stopped_failing_by_itself_is_not_taken_for_cured() {
    let summary = replayed(&runner(2), &file_of(&large(1)), None).output.summary;
    assert_eq!(summary.clean_run.unwrap().cure.unwrap().confidence(), Confidence::Luck);
}

#[test]
fn the_reports_own_fix_ranks_first_even_if_it_leaves_another_finding() {
    let runner = sweeps::runner(2, |schedule, behavior, recording| {
        let mut outcome = made_up(schedule, Profile::MILVUS_2_6.behavior(), recording);
        let findings = &mut outcome.verdict.findings;
        if behavior.index_order == IndexOrder::LoadFirst
            && let Some(other) = findings.first().cloned()
        {
            let signature = Signature::not_converged(Cause::IndexStarvation);
            findings.insert(0, Finding { signature, ..other });
        }
        // An earlier switch happens to hide both.
        findings.retain(|_| behavior.release == Release::BehindCurrent);
        outcome
    });
    let claim = Claim::Finding(Signature::not_converged(Cause::IndexStarvation));
    let case = Case { claim, ..large(0) };
    let failing = runner.run(case.schedule.clone(), &case.setup).unwrap();
    let effects = try_fixes(&runner, &case, &failing).unwrap().effects;
    let ranked = |rank: usize| (effects[rank].0.to_string(), effects[rank].1.leaves.len());
    assert_eq!(ranked(0), ("index_order=drop-first".to_owned(), 1));
    assert_eq!(ranked(1), ("release=any-difference".to_owned(), 0));
    let cure = find_cure(&runner, &case).unwrap().unwrap().0.behavior;
    assert_eq!((cure.index_order, cure.release), (IndexOrder::DropFirst, Release::AnyDifference));
}

#[test]
fn an_abandoned_run_gives_no_verdict_on_a_case() {
    let runner = runner(2);
    runner.interrupt().abandon_runs();
    let files = [file_of(&large(0))];
    assert_eq!(regress(&runner, &files, |_| ControlFlow::Continue(())), []);
    assert_eq!(shrink(&runner, &large(0), go_on), Err(CaseError::Interrupted(Interrupted)));
    assert_eq!(trials(&runner), Err(Interrupted));
}

#[test]
fn a_shrink_that_is_abandoned_at_any_trial_keeps_a_case_that_replays_exactly() {
    let trials = AtomicU64::new(0);
    let count = |progress: ShrinkProgress| {
        trials.store(progress.trials, Ordering::Relaxed);
        ControlFlow::Continue(())
    };
    shrink(&runner(1), &large(0), count).unwrap();
    for last_trial in 1..=trials.into_inner() {
        let runner = runner(1);
        let on_trial = |progress: ShrinkProgress| {
            if progress.trials == last_trial {
                runner.interrupt().abandon_runs();
            }
            ControlFlow::Continue(())
        };
        let ShrinkResult { case, is_minimal, .. } = shrink(&runner, &large(0), on_trial).unwrap();
        let outcome = made_up(&case.schedule, case.setup.behavior, Recording::Off);
        assert!(!is_minimal && shows(case.claim, &outcome) && outcome.digest == case.digest);
    }
}

#[test]
fn one_collection_among_thousands_is_found_in_few_runs() {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    let runner = sweeps::runner(1, |schedule, behavior, recording| {
        RUNS.fetch_add(1, Ordering::Relaxed);
        let mut outcome = made_up(schedule, behavior, recording);
        let is_there = schedule.collections.iter().any(|each| each.name == "c1234");
        outcome.verdict.findings.retain(|_| is_there);
        outcome
    });
    let mut case = large(0);
    let mut collection = case.schedule.collections[0].clone();
    collection.segments.truncate(1);
    for number in 0..2000 {
        collection.name = format!("c{number}");
        case.schedule.collections.push(collection.clone());
    }
    let small = shrink(&runner, &case, go_on).unwrap().case.schedule;
    assert_eq!((small.collections.len(), small.collections[0].name.as_str()), (1, "c1234"));
    assert!(RUNS.load(Ordering::Relaxed) < 300, "{RUNS:?}");
}
