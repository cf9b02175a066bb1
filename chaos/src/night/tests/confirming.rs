//! Nights in which the two engines disagree.

use std::ops::ControlFlow;

use shardstorm_summary::{Confirmation, ConfirmedOn, MOST_TRIES, Mismatch};
use shardstorm_types::EngineKind::{Direct, TurmoilNet};
use shardstorm_types::Seed;

use super::*;
use crate::Progress;

/// On `direct`, seeds 3, 7, 11... have both findings. On `turmoil-net`, no seed has the second, and
/// only the seeds in `fails` have the first.
fn picky(schedule: &Schedule, behavior: Behavior, fails: &[u64]) -> Outcome {
    if schedule.engine == Direct {
        return made_up(schedule, behavior, Recording::Off);
    }
    let failing = Schedule { seed: Seed(3), ..schedule.clone() };
    let mut outcome = made_up(&failing, behavior, Recording::Off);
    outcome.verdict.findings.truncate(fails.contains(&schedule.seed.0).into());
    Outcome { digest: 1000 + schedule.seed.0, ..outcome }
}

const AT_SEED_5: Simulator = |schedule, behavior, _| picky(schedule, behavior, &[5]);

/// Of the case of each finding: the engine, the seed and the digest.
fn saved_runs(output: &SweepOutput) -> Vec<(EngineKind, u64, u64)> {
    let findings = output.summary.results[0].findings.iter();
    let cases = findings.map(|finding| &output.cases[finding.case.as_ref().unwrap()]);
    cases.map(|case| (case.schedule.engine, case.schedule.seed.0, case.digest)).collect()
}

#[test]
fn a_retimed_run_confirms_one_finding_and_the_other_is_still_an_alarm() {
    let output = run_with(&plan("", scope(0, 4), rules()), AT_SEED_5, None);
    let findings = &output.summary.results[0].findings;
    assert_eq!(findings[0].confirmed_on, ConfirmedOn::TurmoilNet);
    assert_eq!(findings[1].confirmed_on, ConfirmedOn::Unconfirmed);
    assert_eq!(findings[1].confirmation, Some(Confirmation::NotReproduced { tries: MOST_TRIES }));
    assert_eq!(saved_runs(&output), [(TurmoilNet, 5, 1005), (Direct, 3, 3)]);
    let retimed = &output.cases[findings[0].case.as_ref().unwrap()].schedule;
    assert_eq!(retimed.steps, scenario("").schedule(Seed(3)).steps);
    let night = output.summary.night.as_ref().unwrap();
    let shrunk = night.groups.iter().map(|g| (g.shrunk, output.cases[&g.case].schedule.engine));
    assert_eq!(shrunk.collect::<Vec<_>>(), [(Shrunk::Fully, TurmoilNet), (Shrunk::Fully, Direct)]);
    assert_eq!(topics(&night.alarms), [AlarmKind::NewFinding; 2]);
}

#[test]
fn a_spent_budget_still_gives_each_finding_one_try() {
    let nightly = plan("", scope(3, 100), NightRules { budget_s: Some(0.0), ..rules() });
    let output = run_with(&nightly, |s, b, _| picky(s, b, &[3]), None);
    assert_eq!(saved_runs(&output), [(TurmoilNet, 3, 1003), (Direct, 3, 3)]);
    let missed = &output.summary.results[0].findings[1];
    assert_eq!(missed.confirmation, Some(Confirmation::NotReproduced { tries: 1 }));
}

#[test]
fn one_seed_in_64_runs_on_turmoil_net_unless_an_engine_is_given() {
    let today = 20_270_110_000_000;
    let share = |runs| run(&plan(ALLOWED, scope(today, runs), rules())).summary.results.remove(0);
    assert_eq!([1, 20, 640].map(|runs| share(runs).turmoil_net_runs), [0, 1, 10].map(Some));
    let only = Engines::Only(Direct);
    let direct = Nightly::new(&[scenario("")], None, &[], only, scope(0, 20), rules()).unwrap();
    let output = run_with(&direct, AT_SEED_5, None);
    assert_eq!(output.summary.results[0].turmoil_net_runs, None);
    assert_eq!(output.summary.results[0].failed_runs, 5);
    let mixed = plan("", scope(0, 20), rules()).begin(Origin::default());
    assert_eq!(output.resume(mixed), Err(Mismatch::Option("--engine")));
}

#[test]
fn merged_parts_confirm_what_the_whole_night_does() {
    // Seed 71 is one of the second part's runs on `turmoil-net`. Seed 44 is a retiming of that
    // part's first finding, which the whole night never tries.
    let simulators: [(Simulator, _); 4] = [
        (AT_SEED_5, (TurmoilNet, 5, 1005)),
        (|s, b, _| picky(s, b, &[71]), (TurmoilNet, 71, 1071)),
        (|s, b, _| picky(s, b, &[5, 71]), (TurmoilNet, 71, 1071)),
        (|s, b, _| picky(s, b, &[44]), (Direct, 3, 3)),
    ];
    for (simulator, saved) in simulators {
        let part = |part: &str| {
            (part.to_owned(), run_with(&plan("", part_of(part, 80), rules()), simulator, None))
        };
        let merged = merged(vec![part("2/2"), part("1/2")]);
        assert_eq!(saved_runs(&merged)[0], saved);
        assert_eq!(merged, part("1/1").1);
    }
}

struct StopConfirming;

impl ProgressListener for StopConfirming {
    fn progress(&self, progress: Progress) -> ControlFlow<()> {
        match progress {
            Progress::Confirming { .. } => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    }
}

#[test]
fn new_findings_are_tried_first_and_interrupted_tries_are_resumed() {
    let nightly = plan(&format!("{ALLOWED}[[expect]]; profile = 'proposed'"), scope(0, 4), rules());
    let (runner, mut broken) = (runner(1, AT_SEED_5), nightly.begin(Origin::default()));
    nightly.run(&runner, &mut broken, &[], None, &StopConfirming).unwrap();
    let tried = broken.summary.results.iter().map(|each| each.findings[0].confirmation.is_some());
    assert_eq!((broken.summary.partial, tried.collect()), (true, vec![false, true]));
    let mut resumed = stored(broken).resume(nightly.begin(Origin::default())).unwrap();
    nightly.run(&runner, &mut resumed, &[], None, &()).unwrap();
    assert_eq!(stored(resumed), run_with(&nightly, AT_SEED_5, None));
}

#[test]
fn a_night_on_turmoil_net_is_a_baseline_for_one_on_direct() {
    let (tables, only) =
        (format!("{ALLOWED}[[expect]]; profile = 'proposed'"), Engines::Only(TurmoilNet));
    let before = Nightly::new(&[scenario(&tables)], None, &[], only, scope(0, 8), rules()).unwrap();
    let tonight = plan(ALLOWED, scope(0, 8), rules());
    let compared = run_with(&tonight, made_up, Some(&run(&before).summary));
    let Baseline { new, gone, drift, unmatched, figures, .. } =
        compared.summary.night.unwrap().baseline.unwrap();
    assert_eq!([new.len(), gone.len(), drift.len(), unmatched.len()], [0; 4]);
    let figures = figures.unwrap();
    // Three percentiles of the four figures that both engines measure alike.
    assert_eq!(figures.len(), 12);
    for ComparedFigure { compared, .. } in figures {
        assert_eq!(compared.before.unwrap(), compared.now.unwrap(), "{compared:?}");
    }
}
