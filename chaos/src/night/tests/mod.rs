//! Nights over made-up runs, of which every fourth has two kinds of `released-in-use`.

use shardstorm_scenarios::{Date, Known, Schedule};
use shardstorm_summary::night::*;
use shardstorm_summary::{Status, SweepVerdict};
use shardstorm_types::{Behavior, Cause, Signature};

use super::*;
use crate::sweep::tests::{StopAt, made_up, merged, part_of, runner, scenario, scope, stored};
use crate::{Outcome, Recording, Simulator};

mod confirming;
mod history;

const ALLOWED: &str = "[[expect]]; allow = ['released-in-use']; ";

fn rules() -> NightRules {
    let date = Date::parse("2027-01-10").unwrap();
    NightRules { budget_s: None, date, known: Vec::new(), fail_on: Vec::new(), baseline: None }
}

fn plan(tables: &str, scope: Scope, rules: NightRules) -> Nightly {
    Nightly::new(&[scenario(tables)], None, &[], Engines::Mixed, scope, rules).unwrap()
}

fn run_with(nightly: &Nightly, simulator: Simulator, baseline: Option<&Summary>) -> SweepOutput {
    let mut output = nightly.begin(Origin::default());
    nightly.run(&runner(3, simulator), &mut output, &[], baseline, &()).unwrap();
    stored(output)
}

fn run(nightly: &Nightly) -> SweepOutput {
    run_with(nightly, made_up, None)
}

fn night(tables: &str, runs: u64, rules: NightRules) -> Night {
    run(&plan(tables, scope(0, runs), rules)).summary.night.unwrap()
}

/// Accepts the first of the two findings, at any rate, until tonight.
fn known() -> Known {
    Known {
        signature: "released-in-use/view-ahead".parse().unwrap(),
        reason: "filed".to_owned(),
        expires: rules().date,
        max_rate: 1.0,
        scenario: None,
        profile: None,
    }
}

fn topics(notices: &[Notice]) -> Vec<AlarmKind> {
    notices.iter().map(|notice| notice.topic).collect()
}

#[test]
fn what_one_profile_expects_is_news_under_another() {
    let tables = format!(
        "{ALLOWED}[[expect]]; profile = 'proposed'; allow = ['released-in-use/view-ahead']"
    );
    let night = night(&tables, 8, rules());
    let groups =
        night.groups.iter().map(|g| format!("{} {} {:?}", g.status, g.signature, g.results));
    let expected = [
        "new released-in-use/stale-report [1]",
        "expected released-in-use/view-ahead [0, 1]",
        "expected released-in-use/stale-report [0]",
    ];
    assert_eq!(groups.collect::<Vec<_>>(), expected);
    assert_eq!(topics(&night.alarms), [AlarmKind::NewFinding]);
}

#[test]
fn each_group_gets_a_shrunk_case_beside_the_whole_one() {
    let SweepOutput { summary, cases } = run(&plan("", scope(0, 4), rules()));
    let group = &summary.night.as_ref().unwrap().groups[0];
    let whole = summary.results[0].findings[0].case.as_ref().unwrap();
    assert_eq!(group.shrunk, Shrunk::Fully);
    assert_eq!([&group.case, whole].map(|path| cases[path].schedule.steps.len()), [0, 1]);
}

#[test]
fn a_known_finding_is_accepted_within_its_date_and_rate_and_hides_no_other() {
    let statuses = |expires, max_rate| {
        let known = Known { expires: Date::parse(expires).unwrap(), max_rate, ..known() };
        let night = night("", 100, NightRules { known: vec![known], ..rules() });
        let count = |status| night.groups.iter().filter(|group| group.status == status).count();
        (count(Status::Known), night.alarms.len(), topics(&night.warnings))
    };
    assert_eq!(statuses("2027-01-10", 0.25), (1, 1, vec![]));
    assert_eq!(statuses("2027-01-10", 0.22), (1, 1, vec![AlarmKind::Known]));
    assert_eq!(statuses("2027-01-10", 0.05), (0, 2, vec![]));
    assert_eq!(statuses("2027-01-09", 0.25), (0, 2, vec![AlarmKind::Known]));
}

#[test]
fn going_blind_fails_a_night_that_has_enough_runs_and_never_a_part() {
    for lost in ["find = ['oom-kill']", "probes = ['handoff']"] {
        let tables = format!("{ALLOWED}{lost}");
        assert_eq!(topics(&night(&tables, 20, rules()).alarms), [AlarmKind::Expectation]);
        let short = night(&tables, 19, rules());
        assert_eq!(short.alarms, []);
        assert_eq!(topics(&short.warnings), [AlarmKind::Expectation]);
        let part = |part: &str| (part.to_owned(), run(&plan(&tables, part_of(part, 60), rules())));
        let parts = ["1/2", "2/2"].map(part);
        assert!(parts.iter().all(|(_, part)| part.summary.verdict == SweepVerdict::Pass));
        let merged = merged(parts.into());
        assert_eq!(merged.summary.verdict, SweepVerdict::Fail);
        assert_eq!(merged, part("1/1").1);
    }
}

#[test]
fn a_sizing_result_fails_a_night_only_on_request() {
    let verdict = |fail_on| {
        let nightly = plan("", scope(0, 4), NightRules { fail_on, ..rules() });
        let too_slow: Simulator = |schedule, behavior, recording| {
            let mut outcome = made_up(schedule, behavior, recording);
            let findings = &mut outcome.verdict.findings;
            findings.truncate(1);
            for finding in findings {
                finding.signature = Signature::not_converged(Cause::TooSlow);
            }
            outcome
        };
        run_with(&nightly, too_slow, None).summary.verdict
    };
    assert_eq!(verdict(vec![FailOn::Drift]), SweepVerdict::Pass);
    assert_eq!(verdict(vec![FailOn::Sizing]), SweepVerdict::Fail);
}

/// All of a run's many samples are alike, which would fool a test that counted samples.
fn lumpy(schedule: &Schedule, behavior: Behavior, recording: Recording, scale: u64) -> Outcome {
    let mut outcome = made_up(schedule, behavior, recording);
    let mut random = schedule.seed.stream("lumps");
    outcome.verdict.metrics = Default::default();
    let (value, count) = (random.between(1000, 9000) * scale, random.between(500, 1000));
    outcome.verdict.metrics.convergence_ms.record(value, count);
    outcome.verdict.findings.retain(|_| scale == 1);
    outcome
}

#[test]
fn only_a_real_change_shows_against_a_baseline() {
    let against = |first, simulator, baseline| {
        let rules = NightRules { fail_on: vec![FailOn::Drift], ..rules() };
        run_with(&plan(ALLOWED, scope(first, 60), rules), simulator, baseline).summary
    };
    let before = against(0, |s, b, r| lumpy(s, b, r, 1), None);
    for night in 1..=10 {
        let again = against(night * 1000, |s, b, r| lumpy(s, b, r, 1), Some(&before));
        let Baseline { new, gone, drift, figures, .. } = again.night.unwrap().baseline.unwrap();
        assert_eq!((new.len(), gone.len(), drift.len(), figures.unwrap().len()), (0, 0, 0, 3));
    }
    let slower = against(1000, |s, b, r| lumpy(s, b, r, 3), Some(&before));
    assert_eq!(slower.verdict, SweepVerdict::Fail);
    let Baseline { new, gone, drift, .. } = slower.night.unwrap().baseline.unwrap();
    assert_eq!((new.len(), gone.len(), gone[0].beyond_chance, drift.len()), (0, 2, true, 3));
}

#[test]
fn a_load_time_is_compared_only_with_a_baseline_that_measured_it_on_the_same_engine() {
    let nightly = plan(ALLOWED, scope(0, 60), rules());
    let drift = |before: &Summary| {
        let slower: Simulator = |schedule, behavior, recording| {
            let mut outcome = made_up(schedule, behavior, recording);
            outcome.verdict.metrics.load_task_ms.record(900, 1000);
            outcome
        };
        let night = run_with(&nightly, slower, Some(before)).summary.night.unwrap();
        night.baseline.unwrap().drift.iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    let before = run(&nightly).summary;
    assert_eq!(drift(&before)[0], "load task p50 went from 300ms to 900ms");
    let (mut unmeasured, mut elsewhere) = (before.clone(), before);
    unmeasured.results[0].load_task_ms = None;
    elsewhere.results[0].engine = None;
    assert!(drift(&unmeasured).is_empty() && drift(&elsewhere).is_empty());
}

#[test]
fn a_spent_budget_still_gives_each_expectation_a_run() {
    let rules = NightRules { budget_s: Some(0.0), ..rules() };
    let tables = format!("{ALLOWED}[[expect]]; profile = 'proposed'; set.refresh = 'periodic'");
    let summary = run(&plan(&tables, scope(0, 1000), rules)).summary;
    assert_eq!((summary.partial, summary.results[0].runs, summary.results[1].runs), (false, 1, 1));
    assert_eq!(summary.results[1].behavior["refresh"], "periodic");
}

#[test]
fn an_interrupted_night_is_resumed_to_the_same_end() {
    let sweep = plan(&format!("{ALLOWED}[[expect]]; profile = 'proposed'"), scope(0, 40), rules());
    let mut broken = sweep.begin(Origin::default());
    sweep.run(&runner(3, made_up), &mut broken, &[], None, &StopAt(30)).unwrap();
    assert!(broken.summary.partial);
    let mut resumed = stored(broken).resume(sweep.begin(Origin::default())).unwrap();
    sweep.run(&runner(3, made_up), &mut resumed, &[], None, &()).unwrap();
    assert_eq!(stored(resumed), run(&sweep));
}
