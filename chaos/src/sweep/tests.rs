//! Sweeps over made-up runs, in which the seed says what happens.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use shardstorm_oracle::{Figures, Reads, Verdict};
use shardstorm_proto::event::RigEvent;
use shardstorm_proto::{
    Check, FaultKind, Finding, Host, Mechanism, Probe, Record, Signature, StepKind, Subject,
    Timestamp,
};

use super::*;
use crate::StepFate;

const FILE: &str = "format = 1\n[[collection]]\n[[fault]]\nkind = 'crash'\n";

/// Seeds 3, 7, 11... have two findings of one check, and seed 50 never converges.
fn made_up(schedule: &Schedule, _: Behavior, _: Recording) -> Outcome {
    let seed = schedule.seed.0;
    let finding = |mechanism| Finding {
        signature: Signature::by(Check::ReleasedInUse, mechanism),
        at: Timestamp(5000 + seed % 1000),
        subject: Subject::default(),
        detail: format!("in seed {seed}"),
        waits: Vec::new(),
    };
    let mechanisms = [Mechanism::ViewAhead, Mechanism::StaleReport];
    let mut figures = Figures::default();
    figures.convergence_ms.record(seed % 100 * 10, 1);
    figures.convergence_ms.censored = u64::from(seed == 50);
    figures.retained_bytes.record(1 << (seed * 7 % 41), 1000);
    figures.peak_retained_bytes.record(1024, 1);
    let fate = |step: &shardstorm_scenarios::schedule::Step| match step.action.kind() {
        StepKind::Fault(FaultKind::Crash) => StepFate::TookEffect,
        StepKind::Fault(_) => StepFate::NoEffect,
        StepKind::Workload(_) => StepFate::NotDue,
    };
    Outcome {
        verdict: Verdict {
            findings: if seed % 4 == 3 { mechanisms.map(finding).into() } else { Vec::new() },
            probes: [Probe::LoadBegan].into(),
            figures,
            reads: Reads { ok: 9, failed: 1 },
        },
        digest: seed,
        simulated: Duration::from_secs(60),
        rpcs: 100,
        time_zero: Timestamp(4000),
        steps: schedule.steps.iter().map(fate).collect(),
        events: Vec::new(),
        calls: Vec::new(),
    }
}

fn sweep(rest: &str, runs: u64) -> Sweep {
    let scenario = Scenario::parse("made-up.toml", format!("{FILE}{}", rest.replace("; ", "\n")));
    Sweep::new(scenario.unwrap(), &[], Seeds { first: Seed(0), last: Seed(runs - 1) }).unwrap()
}

fn run(sweep: &Sweep, runner: impl Runner) -> Result<Summary, RigFailure> {
    sweep.run_with(&runner, &|_| ControlFlow::Continue(()))
}

fn result(sweep: &Sweep) -> SweepResult {
    run(sweep, made_up).unwrap().results.remove(0)
}

fn misses(expect: &str, runs: u64, tolerance: Tolerance) -> Vec<String> {
    let sweep = sweep(&format!("[[expect]]; {expect}"), runs);
    let misses = judge(&result(&sweep), &sweep.scenario.expects()[0], tolerance);
    misses.iter().map(Miss::to_string).collect()
}

#[test]
fn runs_are_counted_and_a_finding_keeps_its_least_seed() {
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
    let mut sweep = sweep("", 100);
    let behavior = sweep.profiles[0].1;
    let mut shuffled = SweepResult::empty(&sweep.scenario, "milvus-2.6", behavior);
    let mut seeds = Vec::from_iter((0..100).map(Seed));
    Seed(1).stream("order").shuffle(&mut seeds);
    for seed in seeds {
        let expansion = sweep.scenario.expand(seed);
        shuffled.add(&expansion, &made_up(&expansion.schedule, behavior, Recording::Off), false);
    }
    for jobs in [1, 7] {
        sweep.jobs = NonZeroUsize::new(jobs).unwrap();
        let json = |result| serde_json::to_string(&result).unwrap();
        assert_eq!(json(result(&sweep)), json(shuffled.clone()));
    }
}

#[test]
fn the_digest_notices_one_changed_run() {
    let sweep = sweep("", 10);
    let changed = |schedule: &Schedule, behavior, recording| Outcome {
        digest: schedule.seed.0.min(8),
        ..made_up(schedule, behavior, recording)
    };
    assert_ne!(run(&sweep, changed).unwrap().results[0].digest, result(&sweep).digest);
}

#[test]
fn each_percentile_names_the_least_seed_that_reaches_it() {
    let tail = |runs| {
        let figure = result(&sweep("", runs)).convergence_ms;
        Percentile::ALL.map(|p| (figure.value(p), figure.seed_reaching(p).unwrap().0))
    };
    assert_eq!(tail(50), [(Some(240), 24), (Some(440), 44), (Some(490), 49), (Some(490), 49)]);
    assert_eq!(tail(51), [(Some(250), 25), (Some(460), 46), (None, 50), (None, 50)]);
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
            "[[workload]] 1 (import, line 10) never took effect: every run ended before its time",
            "[[fault]] 2 (pause, line 5) never took effect: it found nothing to act on, or its probe never fired",
            "[[fault]] 3 (crash, line 7) never took effect: no seed scheduled it",
        ]
    );
}

#[test]
fn a_finding_is_expected_only_as_its_table_says() {
    let statuses = |expect: &str| {
        let findings = result(&sweep(&format!("[[expect]]; {expect}"), 100)).findings;
        Vec::from_iter(findings.iter().map(|finding| finding.status))
    };
    assert_eq!(statuses("find = ['released-in-use']"), [Status::Expected; 2]);
    assert_eq!(statuses("allow = ['released-in-use/view-ahead']"), [Status::Expected, Status::New]);
    assert_eq!(statuses("rare = ['released-in-use']; at_most = 0.3"), [Status::Expected; 2]);
    assert_eq!(statuses("rare = ['released-in-use']"), [Status::New; 2]);
    assert_eq!(statuses("find = ['released-in-use']; profile = 'proposed'"), [Status::New; 2]);
    assert_eq!(statuses("find = ['released-in-use']; set.cluster.nodes = 9"), [Status::New; 2]);
}

#[test]
fn a_sweep_of_an_expectation_runs_its_profile_and_overrides() {
    let table = "[[expect]]; profile = 'proposed'; find = ['released-in-use']; \
        set = { refresh = 'periodic', 'cluster.nodes' = 9 }";
    let Sweep { scenario, seeds, .. } = sweep(table, 4);
    let checked = |schedule: &Schedule, behavior: Behavior, recording| {
        assert_eq!((schedule.cluster.nodes, behavior), (9, scenario.expects()[0].behavior));
        made_up(schedule, behavior, recording)
    };
    let sweep = Sweep::of_expect(&scenario, &scenario.expects()[0], seeds);
    let result = run(&sweep, checked).unwrap().results.remove(0);
    assert_eq!(result.overrides, ["behavior.refresh=periodic", "cluster.nodes=9"]);
    assert_eq!(result.behavior["refresh"], "periodic");
    assert_eq!(result.findings[0].status, Status::Expected);
}

#[test]
fn an_expectation_that_is_met_at_its_bounds_has_no_miss() {
    let expect = "find = ['released-in-use']; at_least = 0.25; rare = ['released-in-use/stale-report']; \
        at_most = 0.25; probes = ['load-began']; min_peak_retained = '1KiB'; max_peak_retained = '1KiB'";
    assert_eq!(misses(expect, 100, Tolerance::Exact), [""; 0]);
}

#[test]
fn every_kind_of_miss_is_listed() {
    let expect = "find = ['oom-kill', 'released-in-use/view-ahead']; at_least = 0.26; \
        probes = ['handoff']; min_peak_retained = '2KiB'";
    assert_eq!(
        misses(expect, 100, Tolerance::Exact),
        [
            "no run found oom-kill",
            "25 of 100 runs found released-in-use/view-ahead, a share below 0.26",
            "released-in-use/stale-report is not expected, and is in 25 of the runs; seed 3: in seed 3",
            "no run reached handoff",
            "the median peak of retained memory is 1.0 KiB, below 2.0 KiB",
        ]
    );
    assert_eq!(
        misses("rare = ['released-in-use']; max_peak_retained = '1000B'", 100, Tolerance::Exact),
        [
            "25 of 100 runs found released-in-use, a share above 0.05",
            "the median peak of retained memory is 1.0 KiB, above 1000 B",
        ]
    );
}

#[test]
fn a_small_sample_excuses_a_share_but_not_an_absence() {
    for expect in ["find = ['released-in-use']; at_least = 0.5", "rare = ['released-in-use']"] {
        assert_eq!(misses(expect, 4, Tolerance::Exact).len(), 1);
        assert_eq!(misses(expect, 4, Tolerance::Sampling).len(), 0);
        assert_eq!(misses(expect, 200, Tolerance::Sampling).len(), 1);
    }
    let absent = misses("find = ['released-in-use']", 3, Tolerance::Sampling);
    assert_eq!(absent, ["no run found released-in-use"]);
}

#[test]
fn an_interrupted_sweep_is_partial_and_has_no_gaps() {
    let mut sweep = sweep("", 1_000_000);
    sweep.jobs = NonZeroUsize::new(4).unwrap();
    let stop = |progress: Progress| match progress.done {
        ..10 => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    };
    let summary = sweep.run_with(&made_up, &stop).unwrap();
    let result = &summary.results[0];
    assert!(summary.partial && (10..14).contains(&result.runs));
    assert_eq!(result.seeds, [Seeds { first: Seed(0), last: Seed(result.runs - 1) }]);
}

#[test]
fn a_panic_is_a_rig_failure_with_its_least_seed() {
    let fragile = |schedule: &Schedule, behavior, recording| {
        assert!(schedule.seed.0 < 5, "too far");
        made_up(schedule, behavior, recording)
    };
    let failure = run(&sweep("", 100), fragile).unwrap_err();
    assert_eq!(failure.to_string(), "the rig panicked on seed 5 under milvus-2.6: too far");
}

/// The message of a sweep over one seed whose second event comes at `time(n)` in its nth run.
fn recheck_failure(time: fn(u64) -> u64) -> String {
    let calls = AtomicU64::new(0);
    let unsteady = |schedule: &Schedule, behavior, recording| {
        let digest = time(calls.fetch_add(1, Ordering::Relaxed));
        let event = RigEvent::ProcessStarted {};
        let record =
            |at| Record { at: Timestamp(at), host: Host::Coord, event: event.clone().into() };
        let events =
            if recording == Recording::On { [0, digest].map(record).into() } else { Vec::new() };
        Outcome { digest, events, ..made_up(schedule, behavior, recording) }
    };
    run(&Sweep { recheck: 1.0, ..sweep("", 1) }, unsteady).unwrap_err().to_string()
}

#[test]
fn a_recheck_names_the_first_event_that_differs_or_says_that_it_cannot() {
    assert_eq!(
        recheck_failure(|call| call),
        "seed 0 under milvus-2.6 gave two different runs. Two recorded runs first differ at event 2:\n  \
         0.002s coord Rig(ProcessStarted)\n  0.003s coord Rig(ProcessStarted)"
    );
    assert!(
        recheck_failure(|call| call.min(1)).ends_with("then agreed, so no event can be named.")
    );
}

#[test]
fn the_rechecked_share_runs_twice() {
    let calls = AtomicU64::new(0);
    let counted = |schedule: &Schedule, behavior, recording| {
        calls.fetch_add(1, Ordering::Relaxed);
        made_up(schedule, behavior, recording)
    };
    let summary = run(&Sweep { recheck: 0.25, ..sweep("", 200) }, counted).unwrap();
    let rechecked = summary.results[0].rechecked_runs;
    assert!((30..70).contains(&rechecked));
    assert_eq!(calls.into_inner(), 200 + rechecked);
}
