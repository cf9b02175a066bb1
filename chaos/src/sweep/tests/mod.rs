//! Sweeps over made-up runs, in which the seed says what happens.

mod each_fix;
mod expectations;
mod figures;
mod unreached;

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use shardstorm_oracle::{Metrics, Reads, ShardTime, Tasks, Verdict, Writes};
use shardstorm_scenarios::{Claim, Expansion};
use shardstorm_summary::*;
use shardstorm_types::event::RigEvent;
use shardstorm_types::{
    Behavior, Check, FaultKind, Finding, Host, Mechanism, Probe, Profile, Record, Seed, Signature,
    StepKind, Subject, Timestamp,
};

use super::*;
use crate::{Interrupt, Outcome, Progress, Recording, Simulator, StepFate};

const FILE: &str =
    "format = 1\ncluster.streaming_nodes = 2\n[[collection]]\n[[fault]]\nkind = 'crash'\n";

/// Seeds 3, 7, 11... have two findings of one check, and seed 50 never converges.
pub(crate) fn made_up(schedule: &Schedule, _: Behavior, _: Recording) -> Outcome {
    let seed = schedule.seed.0;
    let finding = |mechanism| Finding {
        signature: Signature::by(Check::ReleasedInUse, mechanism),
        at: Timestamp(5000 + seed % 1000),
        subject: Subject::default(),
        detail: format!("in seed {seed}"),
        waits: Vec::new(),
    };
    let mechanisms = [Mechanism::ViewAhead, Mechanism::StaleReport];
    let mut metrics = Metrics::default();
    metrics.convergence_ms.record(seed % 100 * 10, 1);
    metrics.convergence_ms.censored = u64::from(seed == 50);
    metrics.retained_bytes.record(1 << (seed * 7 % 41), 1000);
    metrics.peak_retained_bytes.record(1024, 1);
    metrics.peak_resident_bytes.record(2000, 1);
    metrics.outage_ms.record(100, seed % 2);
    metrics.drain_ms.record(200, 2);
    metrics.load_task_ms.record(300, 3);
    let fate = |step: &shardstorm_scenarios::schedule::Step| match step.action.kind() {
        StepKind::Fault(FaultKind::Crash) => StepFate::TookEffect,
        StepKind::Fault(_) => StepFate::NoEffect,
        StepKind::Workload(_) => StepFate::NotDue,
    };
    Outcome {
        verdict: Verdict {
            findings: if seed % 4 == 3 { mechanisms.map(finding).into() } else { Vec::new() },
            probes: [Probe::LoadBegan].into(),
            metrics,
            reads: Reads { ok: 9, failed: 1 },
            writes: Writes::default(),
            tasks: Tasks { load: 4, release: 3, move_segment: 2, move_channel: 1 },
            shard_time: ShardTime { total_ms: 1000 + seed % 100, checked_ms: 900 },
            ..Verdict::default()
        },
        digest: seed,
        simulated: Duration::from_secs(60),
        rpcs: 100,
        time_zero: Timestamp(4000),
        steps: schedule.steps.iter().map(fate).collect(),
        ..Outcome::default()
    }
}

pub(crate) fn scenario(rest: &str) -> Scenario {
    Scenario::parse("made-up.toml", format!("{FILE}{}", rest.replace("; ", "\n"))).unwrap()
}

pub(crate) fn scope(first: u64, runs: u64) -> Scope {
    Seeds::counting_from(Seed(first), runs.try_into().unwrap()).unwrap().into()
}

pub(crate) fn part_of(part: &str, runs: u64) -> Scope {
    Scope { part: part.parse().unwrap(), ..scope(0, runs) }
}

/// As one machine would have stored it.
pub(crate) fn merged(parts: Vec<(String, SweepOutput)>) -> SweepOutput {
    let mut merged = merge(parts).unwrap().output;
    merged.summary.request.parts = Part::WHOLE.into();
    stored(merged)
}

fn sweep_of(kind: Kind, rest: &str, profiles: &[&str], scope: Scope) -> Sweep {
    let profiles = profiles.iter().map(ToString::to_string).collect::<Vec<_>>();
    Sweep::new(kind, &scenario(rest), &profiles, scope).unwrap()
}

pub(crate) fn runner(jobs: usize, simulator: Simulator) -> Runner {
    Runner::new(NonZeroUsize::new(jobs)).with_simulator(simulator)
}

fn sweep(rest: &str, runs: u64) -> Sweep {
    sweep_of(Kind::Run, rest, &[], scope(0, runs))
}

fn comparison(scope: Scope) -> Sweep {
    sweep_of(Kind::Compare, "", &["milvus-2.6", "proposed"], scope)
}

/// Under `proposed`, each run retains as many more bytes as its seed.
fn by_profile(schedule: &Schedule, behavior: Behavior, recording: Recording) -> Outcome {
    let mut outcome = made_up(schedule, behavior, recording);
    if behavior == Profile::PROPOSED.behavior() {
        let peak = &mut outcome.verdict.metrics.peak_retained_bytes;
        *peak = Default::default();
        peak.record(1024 + schedule.seed.0, 1);
    }
    outcome
}

fn run_with(sweep: &Sweep, runner: &Runner) -> Result<SweepOutput, RigFailure> {
    let mut output = sweep.begin(Origin::default());
    sweep.run(runner, &mut output, &()).map(|()| output)
}

fn output(sweep: &Sweep) -> SweepOutput {
    run_with(sweep, &runner(3, by_profile)).unwrap()
}

fn run(sweep: &Sweep, simulator: Simulator) -> Result<Summary, RigFailure> {
    run_with(sweep, &runner(5, simulator)).map(|output| output.summary)
}

fn result(sweep: &Sweep) -> SweepResult {
    output(sweep).summary.results.remove(0)
}

/// As it is after a trip through a file, without what depends on the machine.
pub(crate) fn stored(mut output: SweepOutput) -> SweepOutput {
    output.summary.timing = Elapsed::default();
    let text = serde_json::to_string(&output.summary.tagged()).unwrap();
    let Stored::Sweep(summary) = read(&text).unwrap() else { panic!("{text}") };
    SweepOutput { summary, ..output }
}

pub(crate) struct StopAt(pub(crate) u64);

impl ProgressListener for StopAt {
    fn progress(&self, progress: Progress) -> ControlFlow<()> {
        match progress {
            Progress::Seeds { done, .. } if done >= self.0 => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    }
}

#[test]
fn runs_are_counted_and_a_finding_keeps_its_lowest_seed() {
    let summary = run(&sweep("", 100), made_up).unwrap();
    assert_eq!((summary.verdict, summary.partial), (SweepVerdict::Fail, false));
    let result = &summary.results[0];
    assert_eq!((result.runs, result.failed_runs, result.simulated_ms), (100, 25, 6_000_000));
    assert_eq!(result.reads, ReadCounts { ok: 900, failed: 100 });
    assert_eq!((result.faults[&FaultKind::Crash], result.probes[&Probe::LoadBegan]), (100, 100));
    let first = &result.findings[0];
    assert_eq!((first.runs, first.first_seed, first.at_ms), (25, Seed(3), 1003));
    assert_eq!((first.detail.as_str(), first.status), ("in seed 3", Status::New));
    assert_eq!(result.runs_with(Signature::of(Check::ReleasedInUse)), 25);
}

#[test]
fn the_order_of_runs_and_the_number_of_threads_change_nothing() {
    let Variant { scenario, setup, .. } = sweep("", 100).variants.remove(0);
    let mut shuffled = SweepResult::empty(&scenario, &setup, &[]);
    let mut seeds = (0..100).map(Seed).collect::<Vec<_>>();
    Seed(1).stream("order").shuffle(&mut seeds);
    for seed in seeds {
        let Expansion { schedule, tables, .. } = scenario.expand(seed, &setup.behavior);
        let outcome = made_up(&schedule, setup.behavior, Recording::Off);
        shuffled.add(&schedule, &tables, outcome.as_run(), false);
    }
    shuffled.finish(&shardstorm_summary::ResultSpec::default());
    for jobs in [1, 7] {
        let swept = run_with(&sweep("", 100), &runner(jobs, made_up)).unwrap().summary;
        let json = |result| serde_json::to_string(result).unwrap();
        assert_eq!(json(&swept.results[0]), json(&shuffled));
    }
}

#[test]
fn the_digest_notices_one_changed_run() {
    let sweep = sweep("", 10);
    let changed: Simulator = |schedule, behavior, recording| Outcome {
        digest: schedule.seed.0.min(8),
        ..made_up(schedule, behavior, recording)
    };
    assert_ne!(run(&sweep, changed).unwrap().results[0].digest, result(&sweep).digest);
}

#[test]
fn each_percentile_names_the_lowest_seed_that_reaches_it() {
    let tail = |runs| {
        let figure = result(&sweep("", runs)).convergence_ms;
        Percentile::ALL.map(|p| (figure.value(p), figure.seed_reaching(p).unwrap().0))
    };
    assert_eq!(tail(50), [(Some(240), 24), (Some(440), 44), (Some(490), 49), (Some(490), 49)]);
    assert_eq!(tail(51), [(Some(250), 25), (Some(460), 46), (Some(500), 50), (None, 50)]);
}

#[test]
fn the_json_holds_the_whole_summary() {
    let summary = run(&sweep("", 60), made_up).unwrap();
    let json = serde_json::to_value(&summary).unwrap();
    let figure = &json["results"][0]["convergence_ms"];
    assert_eq!([&figure["count"], &figure["censored"], &figure["p50"]], [61, 1, 300]);
    assert!(figure["max"].is_null() && json["results"][0]["recovery_ms"]["p50"].is_null());
    assert!(figure["histogram"].as_str().unwrap().starts_with("HISTF"));
    assert_eq!(serde_json::from_value::<Summary>(json).unwrap(), summary);
}

#[test]
fn a_table_that_never_took_effect_is_named_with_the_reason() {
    let rest = "[[fault]]; kind = 'pause'; [[fault]]; kind = 'crash'; run_share = 0; \
        [[workload]]; kind = 'import'";
    assert_eq!(
        result(&sweep(rest, 3)).warnings,
        [
            "[[workload]] 1 (import, line 11) never took effect: every run ended before its time",
            "[[fault]] 2 (pause, line 6) never took effect: it found nothing to act on, Milvus refused it, or its probe never fired",
            "[[fault]] 3 (crash, line 8) never took effect: no seed scheduled it",
        ]
    );
}

#[test]
fn each_finding_has_the_case_of_its_lowest_seed() {
    let SweepOutput { summary, cases } = output(&sweep("", 100));
    assert_eq!(cases.values().map(|case| case.schedule.seed).collect::<Vec<_>>(), [Seed(3); 2]);
    for finding in &summary.results[0].findings {
        assert_eq!(cases[finding.case.as_ref().unwrap()].claim, Claim::Finding(finding.signature));
    }
}

#[test]
fn until_stops_at_the_lowest_seed_that_reaches_the_probe() {
    let scope = Scope { until: Some(Probe::Handoff), ..scope(10, 1000) };
    let late: Simulator = |schedule, behavior, recording| {
        let mut outcome = made_up(schedule, behavior, recording);
        if schedule.seed.0 >= 30 {
            outcome.verdict.probes.insert(Probe::Handoff);
        }
        outcome
    };
    let summary = run(&sweep_of(Kind::Run, "", &[], scope), late).unwrap();
    let result = &summary.results[0];
    assert_eq!((summary.partial, result.runs), (false, 21));
    assert_eq!(result.reached().unwrap().seed, Seed(30));
}

#[test]
fn a_paired_difference_has_its_mean_and_interval() {
    let differences = output(&comparison(scope(1, 5))).summary.differences;
    let of = |measure| differences.iter().find(|paired| paired.measure == measure).unwrap();
    let (retained, failed) = (of(Measure::PeakRetainedBytes), of(Measure::Failed));
    assert_eq!((retained.pairs, retained.mean, failed.mean), (5, Some(3.0), Some(0.0)));
    assert!((retained.interval.unwrap().0 - 1.0368).abs() < 1e-3);
    assert!(failed.interval.unwrap().1 > 0.0, "five equal pairs prove no equality");
}

#[test]
fn interrupted_work_goes_on_to_the_result_of_unbroken_work() {
    let (sweep, runner) = (comparison(scope(0, 60)), runner(4, by_profile));
    let mut broken = sweep.begin(Origin::default());
    sweep.run(&runner, &mut broken, &StopAt(10)).unwrap();
    assert!(broken.summary.partial && (10..14).contains(&broken.summary.results[0].runs));
    let longer = broken.clone().resume(comparison(scope(0, 61)).begin(Origin::default()));
    assert!(matches!(longer, Err(Mismatch::Seeds(..))));
    let mut resumed = stored(broken).resume(sweep.begin(Origin::default())).unwrap();
    sweep.run(&runner, &mut resumed, &()).unwrap();
    assert_eq!(stored(resumed), stored(output(&sweep)));
}

#[test]
fn an_abandoned_seed_is_counted_under_no_profile_and_runs_again_on_resuming() {
    static INTERRUPT: LazyLock<Interrupt> = LazyLock::new(Interrupt::default);
    let endless: Simulator = |schedule, behavior, recording| {
        while schedule.seed == Seed(2) && behavior == Profile::PROPOSED.behavior() {
            INTERRUPT.abandon_runs();
            std::thread::park();
        }
        by_profile(schedule, behavior, recording)
    };
    let sweep = comparison(scope(0, 3));
    let broken = run_with(&sweep, &runner(1, endless).with_interrupt(INTERRUPT.clone())).unwrap();
    let Summary { partial, results, .. } = &broken.summary;
    assert_eq!((*partial, results[0].runs, results[1].runs), (true, 2, 2));
    let mut resumed = stored(broken).resume(sweep.begin(Origin::default())).unwrap();
    sweep.run(&runner(1, by_profile), &mut resumed, &()).unwrap();
    assert_eq!(stored(resumed), stored(output(&sweep)));
}

#[test]
fn only_a_finding_of_a_run_on_turmoil_net_is_confirmed() {
    let confirmed_on = |engine| {
        let scenario = scenario("").on(engine).unwrap();
        let summary = run(&Sweep::new(Kind::Run, &scenario, &[], scope(0, 8)).unwrap(), made_up);
        let json = serde_json::to_value(summary.unwrap()).unwrap();
        json["results"][0]["findings"][0].get("confirmed_on").unwrap().to_string()
    };
    assert_eq!(confirmed_on(EngineKind::TurmoilNet), r#""turmoil-net""#);
    assert_eq!(confirmed_on(EngineKind::Direct), "null");
}

fn part(part: &str, runs: u64) -> (String, SweepOutput) {
    (part.to_owned(), stored(output(&comparison(part_of(part, runs)))))
}

#[test]
fn merged_parts_equal_the_whole() {
    for runs in [2, 100] {
        let parts = ["3/3", "1/3", "2/3"].map(|name| part(name, runs));
        assert_eq!(merged(parts.into()), part("1/1", runs).1);
    }
}

#[test]
fn a_merge_is_partial_without_a_part_and_refuses_what_does_not_fit() {
    let summary = merge(vec![part("1/3", 9), part("3/3", 9)]).unwrap().output.summary;
    assert_eq!((summary.partial, summary.request.parts.missing()), (true, vec![2]));
    let changed = |change: fn(&mut Summary)| {
        let mut second = part("2/2", 9);
        change(&mut second.1.summary);
        second
    };
    for (other, message) in [
        (part("1/2", 9), "both hold part 1"),
        (part("2/3", 9), "--part differs"),
        (part("2/2", 8), "seeds 0 to 7"),
        (changed(|summary| summary.origin.build = "other".to_owned()), "different builds"),
        (
            changed(|summary| summary.request.subjects[0].fingerprint = 0),
            "versions of the scenario",
        ),
        (changed(|summary| summary.results[1].profile = "mine".to_owned()), "made-up under mine"),
    ] {
        let error = merge(vec![part("1/2", 9), other]).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    let error = merge(vec![part("1/1", 9), part("1/1", 4)]).unwrap_err();
    assert!(matches!(error, MergeError::SameSeed(_, _, Seed(0))));
}

#[test]
fn a_seed_that_breaks_the_rig_is_a_finding_and_stops_no_other() {
    let fragile: Simulator = |schedule, behavior, recording| {
        assert!(schedule.seed.0 != 1, "too far");
        made_up(schedule, behavior, recording)
    };
    let summary = run(&sweep("[[expect]]; allow = ['panic']", 3), fragile).unwrap();
    let (result, finding) = (&summary.results[0], &summary.results[0].findings[0]);
    assert_eq!((result.runs, finding.first_seed, finding.status), (3, Seed(1), Status::New));
    assert!(summary.has_rig_failed());
}

/// A run whose second event comes at `time`.
fn unsteady(schedule: &Schedule, behavior: Behavior, recording: Recording, time: u64) -> Outcome {
    let event = RigEvent::ProcessStarted {};
    let record = |at| Record { at: Timestamp(at), host: Host::Coord, event: event.clone().into() };
    let events = if recording == Recording::On { [0, time].map(record).into() } else { Vec::new() };
    Outcome { digest: time, events, ..made_up(schedule, behavior, recording) }
}

#[test]
fn a_recheck_names_the_first_event_that_differs_or_says_that_it_cannot() {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let failure = |runner| {
        CALLS.store(0, Ordering::Relaxed);
        let sweep = sweep_of(Kind::Run, "", &[], Scope { recheck: 1.0, ..scope(0, 1) });
        run(&sweep, runner).unwrap_err().to_string()
    };
    assert_eq!(
        failure(|s, b, r| unsteady(s, b, r, CALLS.fetch_add(1, Ordering::Relaxed))),
        "seed 0 of made-up under milvus-2.6 gave two different runs on turmoil-net. Two recorded runs first differ at event 2:\n  \
         0.002s coord Rig(ProcessStarted)\n  0.003s coord Rig(ProcessStarted)"
    );
    let once = failure(|s, b, r| unsteady(s, b, r, CALLS.fetch_add(1, Ordering::Relaxed).min(1)));
    assert!(once.ends_with("then agreed, so no event can be named."));
}

#[test]
fn the_rechecked_share_runs_twice() {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let counted: Simulator = |schedule, behavior, recording| {
        CALLS.fetch_add(1, Ordering::Relaxed);
        made_up(schedule, behavior, recording)
    };
    let sweep = sweep_of(Kind::Run, "", &[], Scope { recheck: 0.25, ..scope(0, 200) });
    let rechecked = run(&sweep, counted).unwrap().results[0].rechecked_runs;
    assert!((30..70).contains(&rechecked));
    assert_eq!(CALLS.load(Ordering::Relaxed), 200 + rechecked);
}
