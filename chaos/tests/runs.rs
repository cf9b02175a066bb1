//! Whole simulated runs, each about one mechanism. Those that do not concern the wire use `direct`.

use std::thread;
use std::time::Duration;

use shardstorm_chaos::{Outcome, Recording, StepFate, run};
use shardstorm_scenarios::{Scenario, Schedule};
use shardstorm_types::event::*;
use shardstorm_types::*;
use strum::IntoEnumIterator;

const SMALL: &str = "format = 1
    [cluster]; nodes = 3
    [run]; duration = '90s'; settle = '5m'; quiet = '5m'; read_every = '2s'
    [[collection]]; name = 'docs'; segments = 9; indexes = [{ field = 'price' }]";

/// `tables` adds to a small cluster, with semicolons for line ends.
fn small(tables: &str) -> Scenario {
    Scenario::parse("test.toml", format!("{SMALL}\n{tables}").replace(';', "\n")).unwrap()
}

fn outcome(profile: &str, set: &[&str], tables: &str) -> Outcome {
    recorded(&small(tables), profile, set)
}

fn recorded(scenario: &Scenario, profile: &str, set: &[&str]) -> Outcome {
    recorded_on(EngineKind::Direct, scenario, profile, set)
}

fn recorded_on(engine: EngineKind, scenario: &Scenario, profile: &str, set: &[&str]) -> Outcome {
    let overrides: Vec<_> = set.iter().map(|text| text.parse().unwrap()).collect();
    let scenario = scenario.with(&overrides).unwrap();
    let schedule = Schedule { engine, ..scenario.schedule(Seed(0)) };
    run(&schedule, scenario.behavior(profile).unwrap(), Recording::WithCalls)
}

fn signatures(outcome: &Outcome) -> Vec<String> {
    outcome.verdict.findings.iter().map(|finding| finding.signature.to_string()).collect()
}

#[track_caller]
fn clean(set: &[&str], tables: &str) -> Outcome {
    let outcome = outcome("proposed", set, tables);
    assert_eq!(outcome.verdict.findings, [], "with {tables}");
    outcome
}

/// The records from the last such event of the coordinator on.
fn from_last(outcome: &Outcome, is_it: fn(&CoordEvent) -> bool) -> &[Record] {
    let is_it = |record: &Record| matches!(&record.event, Event::Coord(event) if is_it(event));
    &outcome.events[outcome.events.iter().rposition(is_it).unwrap()..]
}

/// The records from scenario time 0 on whose events match.
macro_rules! matching {
    ($outcome:expr, $($pattern:tt)+) => {
        $outcome.events.iter().filter(|r| r.at >= $outcome.time_zero && matches!(&r.event, $($pattern)+)).collect::<Vec<_>>()
    };
}

#[test]
fn a_seed_gives_the_same_run_twice_on_any_thread_recorded_or_not() {
    let scenario = Scenario::built_in("chaos").unwrap();
    let mut digests = Vec::new();
    for (seed, profile) in (0..14).zip(Profile::MAIN.into_iter().cycle()) {
        let engine = if seed < 2 { EngineKind::TurmoilNet } else { EngineKind::Direct };
        let schedule = Schedule { engine, ..scenario.schedule(Seed(seed)) };
        let plain = || run(&schedule, profile.behavior(), Recording::Off);
        let (there, recorded) = thread::scope(|scope| {
            let there = scope.spawn(plain);
            let recorded = run(&schedule, profile.behavior(), Recording::On);
            (there.join().unwrap(), recorded)
        });
        assert_eq!(there, Outcome { events: Vec::new(), calls: Vec::new(), ..recorded });
        digests.push(there.digest);
    }
    digests.dedup();
    assert_eq!(digests.len(), 14);
}

#[test]
fn every_fault_takes_effect_and_the_cluster_recovers() {
    let busy = "[[workload]]; kind = 'import'; every = '10s'; until = '60s'
        [[workload]]; kind = 'replace-index'; at = '12s'
        [[workload]]; kind = 'rolling-restart'; at = '30s'; grace = '1m'";
    let engines = [EngineKind::TurmoilNet, EngineKind::Direct];
    for (kind, engine) in FaultKind::iter().flat_map(|kind| engines.map(|engine| (kind, engine))) {
        let scenario =
            small(&format!("{busy}; [[fault]]; kind = '{kind}'; at = '11s'; for = '40s'"));
        let outcome = recorded_on(engine, &scenario, "proposed", &[]);
        let began =
            matching!(outcome, Event::Rig(RigEvent::StepBegan { kind: StepKind::Fault(_), .. }));
        let Event::Rig(RigEvent::StepBegan { step, .. }) = began[0].event else { unreachable!() };
        assert_eq!(outcome.steps[step.0 as usize - 1], StepFate::TookEffect, "{kind} on {engine}");
        let found = signatures(&outcome);
        assert!(!found.iter().any(|found| found.starts_with("not-converged")), "{kind}");
        assert_eq!(outcome.verdict.metrics.recovery_ms.finite.len(), 1, "{kind}");
    }
}

#[test]
fn every_workload_takes_effect_with_no_finding_and_no_wrong_row() {
    for kind in WorkloadKind::iter() {
        let loaded = format!("collection.docs.loaded={}", kind != WorkloadKind::Load);
        let to = if kind == WorkloadKind::TransferNodes { "to = 'spare'" } else { "" };
        let outcome =
            clean(&[&loaded], &format!("[[workload]]; kind = '{kind}'; at = '10s'; {to}"));
        assert_eq!(outcome.steps, [StepFate::TookEffect], "{kind}");
        assert!(outcome.verdict.reads.ok > 0, "{kind}");
    }
}

#[test]
fn a_step_whose_probe_never_fires_has_no_effect() {
    let outcome = clean(&[], "[[fault]]; kind = 'crash'; when = 'partial-drop'");
    assert_eq!(outcome.steps, [StepFate::NoEffect]);
}

#[test]
fn delegators_and_growing_rows_stay_on_streaming_nodes_and_sealed_segments_off_them() {
    let outcome =
        clean(&["cluster.streaming_nodes=2"], "[[workload]]; kind = 'insert'; rate = '8MB/s'");
    let is_streaming = |record: &&Record| matches!(record.host, Host::StreamingNode(_));
    let growing = matching!(outcome, Event::Node(NodeEvent::GrowingChanged { .. }));
    assert!(!growing.is_empty() && growing.iter().all(is_streaming));
    let sealed = matching!(outcome, Event::Node(NodeEvent::SegmentLoaded { .. }));
    assert!(!sealed.is_empty() && !sealed.iter().any(is_streaming));
    assert!(outcome.verdict.probes.contains(&Probe::Handoff));
}

#[test]
fn only_a_graceful_stop_of_the_coordinator_keeps_the_current_target() {
    for (kind, is_lost) in [("stop", false), ("crash", true)] {
        let fault = format!("[[fault]]; kind = '{kind}'; target = 'coord'; at = '20s'; for = '5s'");
        let outcome = clean(&[], &fault);
        assert_eq!(matching!(outcome, Event::Coord(CoordEvent::CurrentRestored { .. })).len(), 1);
        assert_eq!(outcome.verdict.probes.contains(&Probe::CurrentLost), is_lost);
    }
}

#[test]
fn nothing_else_touches_the_targets_while_a_restarted_observer_makes_its_first_pull() {
    let outcome = clean(
        &[],
        "[[fault]]; kind = 'crash'; target = 'coord'; at = '5s'; for = '1s'
         [[fault]]; kind = 'rpc-error'; method = 'GetRecoveryInfoV2'; at = '5s'; for = '30s'",
    );
    let restarted =
        from_last(&outcome, |event| matches!(event, CoordEvent::CurrentRestored { .. }));
    let of_targets = |record: &&Record| {
        use CoordEvent::{NextInstalled, ReadinessChecked, RefreshBegan, RefreshFailed};
        matches!(
            record.event,
            Event::Coord(
                RefreshBegan { .. }
                    | RefreshFailed { .. }
                    | NextInstalled { .. }
                    | ReadinessChecked { .. }
            )
        )
    };
    let first: Vec<_> = restarted.iter().filter(of_targets).take(2).collect();
    assert!(matches!(
        first[1].event,
        Event::Coord(CoordEvent::RefreshFailed { .. } | CoordEvent::NextInstalled { .. })
    ));
    assert!(first[1].at.since(first[0].at) > MilvusSettings::default().update_next_target_interval);
}

#[test]
fn a_stopped_coordinator_leaves_no_key_held_for_its_successor() {
    let outcome = clean(
        &[],
        "[[workload]]; kind = 'replace-index'; at = '5s'
         [[fault]]; kind = 'rpc-error'; method = 'DropIndex'; for = '20s'
         [[fault]]; kind = 'stop'; target = 'coord'; when = 'drop-admitted'; for = '25s'",
    );
    let drops = matching!(outcome, Event::Coord(CoordEvent::TaskAdmitted { task, .. }) if task.kind == TaskKind::DropIndex);
    assert!(drops.len() >= 2 * 9, "each of the nine drops is admitted by both coordinators");
}

#[test]
fn a_crashed_node_counts_until_its_lease_ends_and_one_that_is_only_cut_off_for_ever() {
    let crashed = clean(&[], "[[fault]]; kind = 'crash'; at = '10s'; for = 'forever'");
    let lost = matching!(crashed, Event::Coord(CoordEvent::NodeLost { .. }));
    let lost_after = lost[0].at.since(crashed.time_zero);
    assert!((20..=25).contains(&lost_after.as_secs()), "{lost_after:?}");
    let cut_off = clean(&[], "[[fault]]; kind = 'partition'; peer = 'coord'");
    assert!(matching!(cut_off, Event::Coord(CoordEvent::NodeLost { .. })).is_empty());
}

#[test]
fn a_node_past_its_limit_dies_and_returns_after_ten_seconds_with_a_new_id() {
    let fault = "[[fault]]; kind = 'memory-pressure'; bytes = '16GiB'; at = '10s'; for = '1s'";
    let outcome = outcome("proposed", &[], fault);
    assert_eq!(signatures(&outcome), ["oom-kill/injected"]);
    // Ids 1 to 6 went to the four nodes, the warm-up's coordinator and the run's.
    let returned = matching!(outcome, Event::Node(NodeEvent::Registered { node: NodeId(7) }));
    assert_eq!(returned[0].at.since(outcome.verdict.findings[0].at).as_secs(), 10);
}

#[test]
fn a_lost_reply_runs_the_handler_again_and_loads_the_segment_once() {
    let outcome = clean(
        &["milvus.queryCoord.autoBalance=false"],
        "[[workload]]; kind = 'import'; at = '1s'
         [[fault]]; kind = 'rpc-error'; method = 'LoadSegments'; lose = 'reply'; for = '20s'",
    );
    let calls = outcome.calls.iter().filter(|call| call.began_at > outcome.time_zero);
    let loads = calls.filter(|call| call.host == Host::Coord && call.method == "LoadSegments");
    assert!(loads.count() > 1);
    assert_eq!(matching!(outcome, Event::Node(NodeEvent::SegmentLoaded { .. })).len(), 1);
}

#[test]
fn a_watch_that_hangs_for_ever_is_timed_out_only_where_timeouts_are_enforced() {
    let tables = "[[fault]]; kind = 'hang-watch'; for = 'forever'";
    let [off, enforced] = ["task_timeouts=off", "task_timeouts=enforced"]
        .map(|switch| outcome("proposed", &["run.start=cold", switch], tables));
    assert_eq!(signatures(&off), ["not-converged:stuck-task"]);
    assert!(!off.verdict.probes.contains(&Probe::TaskTimedOut));
    assert!(enforced.verdict.probes.contains(&Probe::TaskTimedOut));
}

#[test]
fn loads_share_their_nodes_bandwidth() {
    let time_to_load = |segments| {
        let set = ["cluster.nodes=1", "cluster.load_speed=100MB/s", "cluster.load_overhead=1s"];
        let size = 1_000_000_000 - (8 << 20);
        let import =
            format!("[[workload]]; kind = 'import'; size = '{size}B'; segments = {segments}");
        let outcome = clean(&set, &import);
        let began = matching!(outcome, Event::Node(NodeEvent::TransferBegan { .. }))[0].at;
        let loaded = matching!(outcome, Event::Node(NodeEvent::SegmentLoaded { .. }))[0].at;
        loaded.since(began).as_secs_f64().round()
    };
    assert_eq!([1, 3].map(time_to_load), [11.0, 31.0]);
}

#[test]
fn the_indexes_that_a_failed_drop_did_remove_leave_the_next_drop() {
    let outcome = recorded(&Scenario::built_in("partial-drop").unwrap(), "proposed", &[]);
    let asked_for = outcome.events.iter().filter_map(|record| match &record.event {
        Event::Coord(CoordEvent::TaskAdmitted { task, .. }) if task.kind == TaskKind::DropIndex => {
            (task.key.segment() == Some(SegmentId(1))).then_some(task.indexes.len())
        }
        _ => None,
    });
    assert_eq!(asked_for.collect::<Vec<_>>(), [3, 2, 1]);
}

#[test]
fn until_2_6_1_an_index_of_a_loaded_collection_cannot_be_replaced() {
    let step = "[[workload]]; kind = 'replace-index'; at = '10s'; build_time = '1m'";
    for (profile, is_replaced) in [("milvus-2.6.1", false), ("milvus-2.6.2", true)] {
        let outcome = outcome(profile, &[], step);
        assert_eq!(outcome.steps[0] == StepFate::TookEffect, is_replaced, "{profile}");
        assert_eq!(outcome.verdict.findings, [], "{profile}");
    }
}

#[test]
fn until_2_6_19_steps_are_sent_only_when_a_pull_has_been_answered() {
    for (profile, follows_pulls) in [("milvus-2.6.19", true), ("milvus-2.6.20", false)] {
        let outcome = outcome(profile, &[], "[[workload]]; kind = 'import'; at = '40s'");
        let pulls = matching!(outcome, Event::Coord(CoordEvent::DistPulled { .. }));
        let steps = matching!(outcome, Event::Coord(CoordEvent::ActionSent { .. }));
        let follows_a_pull = |step: &&Record| pulls.iter().any(|pull| pull.at == step.at);
        assert!(!steps.is_empty() && outcome.verdict.findings.is_empty(), "{profile}");
        assert_eq!(steps.iter().all(follows_a_pull), follows_pulls, "{profile}");
    }
}

#[test]
fn a_stale_mark_replaces_next_long_before_the_timer_would() {
    let outcome = recorded(&Scenario::built_in("segment-not-found").unwrap(), "proposed", &[]);
    let marked = matching!(outcome, Event::Coord(CoordEvent::NextMarkedStale { .. }))[0].at;
    let replaced = matching!(
        outcome,
        Event::Coord(CoordEvent::NextInstalled { reason: RefreshReason::Stale, .. })
    )[0]
    .at;
    assert!(replaced.since(marked) <= Duration::from_secs(11));
}

#[test]
fn under_churn_only_the_conservative_release_retains_ever_more() {
    let scenario = Scenario::built_in("target-churn").unwrap();
    let withheld = |release| {
        let outcome = recorded(&scenario, "milvus-2.6", &[release, "run.quiet=0s"]);
        let counts = outcome.events.iter().filter_map(|record| match record.event {
            Event::Coord(CoordEvent::ReleasesWithheld { copies, .. }) => Some(copies),
            _ => None,
        });
        let peak = outcome.verdict.metrics.peak_retained_bytes.percentile(100).unwrap();
        (counts.collect::<Vec<_>>(), peak)
    };
    let early = withheld("release=behind-current");
    let conservative = withheld("release=any-difference");
    assert!(early.0.is_empty());
    assert!(conservative.0.len() >= 3 && conservative.0.is_sorted(), "{:?}", conservative.0);
    assert!(conservative.1 > early.1);
}

#[test]
fn a_cluster_too_small_to_load_ends_in_its_warm_up() {
    let outcome = outcome("proposed", &["cluster.memory=600MiB"], "");
    assert_eq!(
        signatures(&outcome),
        ["not-converged:insufficient-capacity", "missed-goal/never-served"]
    );
    assert_eq!((outcome.verdict.reads.ok, outcome.verdict.metrics.convergence_ms.censored), (0, 1));
}

#[test]
fn many_small_collections_leave_the_balancer_no_backlog() {
    let small = "[[collection]]; name = 'small'; count = 300; shards = 1; segments = 2; segment_size = ['1MiB', '64MiB']";
    clean(
        &[
            "cluster.nodes=12",
            "run.duration=10s",
            "run.settle=10s",
            "run.quiet=90s",
            "run.read_every=1m",
        ],
        small,
    );
}

#[test]
fn a_large_cluster_begins_balanced_and_a_small_one_is_balanced_from_the_start() {
    let first_move = |segments: u32| {
        let segments = format!("collection.docs.segments={segments}");
        let sizes = "collection.docs.segment_size={ one_of = ['1MiB', '1MiB', '1MiB', '30MiB'] }";
        // With this many nodes for each shard, the default balancer of 2.6.20 evens nothing.
        let balancer = "milvus.queryCoord.balancer=ScoreBasedBalancer";
        let set = [&segments, sizes, balancer, "cluster.nodes=8", "run.duration=10s"];
        let outcome = clean(&set, "");
        let restarted = from_last(&outcome, |event| matches!(event, CoordEvent::Ready {}));
        let is_move = |record: &&Record| matches!(&record.event, Event::Coord(CoordEvent::TaskAdmitted { task, .. }) if task.kind == TaskKind::MoveSegment);
        let first = restarted.iter().find(is_move);
        first.map(|record| record.at.since(outcome.time_zero))
    };
    assert!(first_move(60).unwrap() < Duration::from_secs(4));
    assert_eq!(first_move(2100), None);
}

#[test]
fn a_warm_up_is_quick_and_has_no_finding_however_slow_the_cluster_is() {
    let set = [
        "cluster.load_speed=1MB/s",
        "collection.docs.replicas=2",
        "milvus.queryCoord.checkSegmentInterval=3600000",
        "run.duration=10s",
    ];
    for profile in Profile::MAIN.into_iter() {
        let outcome = outcome(&profile.to_string(), &set, "");
        assert_eq!(outcome.verdict.findings, [], "{profile}");
        assert!(outcome.time_zero < Timestamp(60_000), "{profile}: {}", outcome.time_zero);
        assert!(outcome.verdict.reads.ok > 0 && outcome.verdict.reads.failed == 0, "{profile}");
    }
}

#[test]
fn a_change_in_one_collection_makes_no_task_and_no_dist_report_for_another() {
    let outcome = clean(
        &["milvus.queryCoord.autoBalance=false", "run.read_every=1m"],
        "[[collection]]; name = 'small'; count = 30; shards = 1; segments = 2; segment_size = '1MiB'
         [[workload]]; kind = 'import'; collection = 'docs'; segments = 2; at = '10s'",
    );
    let tasks = matching!(outcome, Event::Coord(CoordEvent::TaskAdmitted { .. }));
    assert_eq!(tasks.len(), 2);
    let reported = outcome.events.iter().filter(|record| record.at > tasks[0].at);
    let segments = reported.filter_map(|record| match &record.event {
        Event::Coord(CoordEvent::DistPulled { report, .. }) => {
            Some(report.as_ref()?.segments.len())
        }
        _ => None,
    });
    assert_eq!(segments.sum::<usize>(), 2);
}

#[test]
fn faults_in_one_collection_make_no_call_for_idle_ones() {
    let idle = "[[collection]]; name = 'idle'; count = 50; shards = 1; segments = 2; segment_size = '1MiB'";
    let fault = "[[fault]]; kind = 'slow-load'; collection = 'docs'; factor = 10; every = '30s'; for = '1s'";
    let set = ["run.duration=10m", "run.read_every=5m"];
    let [calm, struck] = [idle, &format!("{idle};{fault}")].map(|own| clean(&set, own).rpcs);
    // Waking each idle collection at each of the twenty faults would take a thousand calls.
    assert!(struck < calm + 500, "{calm} calls without the faults, and {struck} with them");
}

#[test]
fn a_load_that_is_never_accepted_is_no_pass() {
    let set = ["run.start=cold", "collection.docs.replicas=3", "run.settle=1m", "run.quiet=1m"];
    for (target, cause) in [("coord", "unreachable"), ("querynode", "insufficient-capacity")] {
        let fault = format!("[[fault]]; kind = 'crash'; target = '{target}'; for = 'forever'");
        let outcome = outcome("proposed", &set, &fault);
        assert_eq!(signatures(&outcome)[0], format!("not-converged:{cause}"));
    }
}

#[test]
fn a_drain_with_nowhere_to_go_is_no_pass() {
    let set = ["cluster.nodes=1", "run.settle=1m", "run.quiet=1m"];
    let outcome = outcome("proposed", &set, "[[workload]]; kind = 'rolling-restart'; surge = 0");
    assert_eq!(signatures(&outcome), ["not-converged:insufficient-capacity"]);
    assert_eq!(outcome.steps, [StepFate::TookEffect]);
}

#[test]
fn a_load_that_times_out_is_cancelled_or_else_lands_and_the_leader_checker_routes_it() {
    let set = [
        "milvus.queryCoord.segmentTaskTimeout=5000",
        "milvus.queryCoord.checkSegmentInterval=60000",
    ];
    let tables = "[[workload]]; kind = 'import'; size = '3GB'; at = '1s'";
    let is_import = |segment: SegmentId| segment == SegmentId(10);
    let cancelled = outcome("milvus-master+upstream", &set, tables);
    assert!(matching!(cancelled, Event::Node(NodeEvent::SegmentLoaded { segment, .. }) if is_import(*segment)).is_empty());
    let outcome =
        outcome("milvus-master+upstream", &[set[0], set[1], "abandoned_loads=finished"], tables);
    assert!(outcome.verdict.probes.contains(&Probe::TaskTimedOut));
    let landed = matching!(outcome, Event::Node(NodeEvent::SegmentLoaded { segment, .. }) if is_import(*segment));
    let routed =
        matching!(outcome, Event::Node(NodeEvent::RouteSet { segment, .. }) if is_import(*segment));
    let offered = matching!(outcome, Event::Coord(CoordEvent::TaskAdmitted { task, .. }) if task.kind == TaskKind::SetRoute);
    assert!(landed[0].at < offered[0].at && offered[0].at < routed[0].at);
}
