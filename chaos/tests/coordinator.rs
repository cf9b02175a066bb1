//! Whole runs in which the coordinator gives a load up, or waits as only some releases do.

use shardstorm_chaos::{Outcome, Recording, StepFate, run};
use shardstorm_scenarios::schedule::WarmUp;
use shardstorm_scenarios::{Scenario, Schedule};
use shardstorm_types::event::*;
use shardstorm_types::*;

fn outcome(profile: &str, tables: &str) -> Outcome {
    warmed_up(WarmUp::Quick, profile, tables)
}

/// `tables` has semicolons for line ends.
fn warmed_up(warm_up: WarmUp, profile: &str, tables: &str) -> Outcome {
    let text = format!("format = 1; {tables}").replace(';', "\n");
    let scenario = Scenario::parse("test.toml", text).unwrap();
    let schedule = Schedule { engine: EngineKind::Direct, warm_up, ..scenario.schedule(Seed(0)) };
    run(&schedule, scenario.behavior(profile).unwrap(), Recording::On)
}

fn signatures(outcome: &Outcome) -> Vec<String> {
    outcome.verdict.findings.iter().map(|finding| finding.signature.to_string()).collect()
}

/// The scenario times of the events that match, in seconds.
macro_rules! times {
    ($outcome:expr, $($pattern:tt)+) => {
        $outcome.events.iter()
            .filter(|record| record.at >= $outcome.time_zero && matches!(&record.event, $($pattern)+))
            .map(|record| record.at.since($outcome.time_zero).as_secs_f64())
            .collect::<Vec<_>>()
    };
}

const TOO_LARGE: &str = "[cluster]; nodes = 1; memory = '4GiB'
    [[collection]]; segments = 6; segment_size = '1GiB'";

#[test]
fn a_load_that_does_not_fit_is_given_up_and_the_finding_still_blames_capacity() {
    let outcome = outcome(
        "milvus-2.6",
        &format!("{TOO_LARGE}; [run]; start = 'cold'; duration = '12m'; read_every = '30s'"),
    );
    assert_eq!(
        signatures(&outcome),
        ["not-converged:insufficient-capacity", "missed-goal/never-served"]
    );
    let finding = &outcome.verdict.findings[0];
    assert!(finding.detail.starts_with("the coordinator gave up the load"), "{finding:?}");
    assert!(finding.detail.contains("the roomiest has"), "{finding:?}");

    let routed = times!(outcome, Event::Node(NodeEvent::RouteSet { .. }));
    let given_up = times!(outcome, Event::Coord(CoordEvent::LoadGivenUp { .. }));
    let stalled_for = given_up[0] - routed.last().unwrap();
    assert!(given_up.len() == 1 && (600.0..604.0).contains(&stalled_for), "{stalled_for}");
    let freed = times!(outcome, Event::Node(NodeEvent::SegmentReleased { .. }));
    assert!(freed.len() == routed.len() && freed[0] > given_up[0], "{freed:?}");
}

#[test]
fn a_paced_warm_up_that_is_given_up_blames_capacity_alone() {
    let outcome = warmed_up(WarmUp::Paced, "milvus-2.6", TOO_LARGE);
    assert_eq!(
        signatures(&outcome),
        ["not-converged:insufficient-capacity", "missed-goal/never-served"]
    );
    assert!(outcome.verdict.findings[0].detail.starts_with("the coordinator gave up the load"));
}

#[test]
fn a_load_that_was_given_up_can_be_asked_for_again() {
    let outcome = outcome(
        "milvus-2.6",
        "[milvus]; 'queryCoord.loadTimeoutSeconds' = 90
         [run]; duration = '3m'; read_every = '5s'
         [[collection]]; segments = 2; segment_size = '1MiB'; loaded = false
         [[fault]]; kind = 'hang-load'; count = 9; for = '2m'
         [[workload]]; kind = 'load'; at = '1s'
         [[workload]]; kind = 'load'; at = '150s'",
    );
    assert_eq!(signatures(&outcome), ["not-converged:stuck-task"]);
    assert_eq!(outcome.steps, [StepFate::TookEffect; 3]);
    assert!(times!(outcome, Event::Coord(CoordEvent::Promoted { .. }))[0] > 150.0);
}

#[test]
fn a_load_may_outlast_the_timeout_for_as_long_as_it_progresses() {
    let outcome = outcome(
        "milvus-2.6",
        "[milvus]; 'queryCoord.loadTimeoutSeconds' = 20
         'queryCoord.taskExecutionCap' = 2; 'queryCoord.queryNodeTaskParallelismFactor' = 2
         [cluster]; nodes = 1; cpus = 1; load_speed = '1MiB/s'
         [run]; start = 'cold'; duration = '1m'; read_every = '5s'
         [[collection]]; segments = 12; segment_size = '5MiB'",
    );
    assert_eq!(outcome.verdict.findings, []);
    let promoted = times!(outcome, Event::Coord(CoordEvent::Promoted { .. }))[0];
    assert!(promoted > 40.0, "{promoted}");
}

const SMALL: &str = "[cluster]; nodes = 3; streaming_nodes = 0
    [run]; duration = '150s'; read_every = '15s'
    [[collection]]; shards = 1; segments = 6; segment_size = '1MiB'";

#[test]
fn a_frozen_delegator_holds_up_the_observer_of_2_3_for_a_segment_tasks_timeout() {
    let longest_pause = |profile| {
        let fault = "[milvus]; 'common.session.ttl' = 240
            [[fault]]; kind = 'pause'; target = 'delegator'; at = '5s'; for = '140s'";
        let outcome = outcome(profile, &format!("{SMALL}; {fault}"));
        let passes = times!(outcome, Event::Coord(CoordEvent::ReadinessChecked { .. }));
        let passes: Vec<_> = passes.into_iter().filter(|&at| at > 5.0).take(2).collect();
        passes[1] - passes[0]
    };
    let [old, new] = ["milvus-2.3", "milvus-2.4"].map(longest_pause);
    assert!((120.0..131.0).contains(&old) && new < 11.0, "{old} and {new}");
}

#[test]
fn a_restarted_coordinator_of_2_3_moves_no_segment_until_it_has_a_next_target() {
    let first_move = |profile| {
        let faults = "[[fault]]; kind = 'crash'; target = 'coord'; at = '5s'; for = '1s'
            [[fault]]; kind = 'stop'; target = 'worker'; at = '9s'; for = 'forever'";
        let outcome = outcome(profile, &format!("{SMALL}; {faults}"));
        let restarted = times!(outcome, Event::Coord(CoordEvent::Ready {}))[0];
        let moves = times!(outcome, Event::Coord(CoordEvent::TaskAdmitted { task, .. })
            if task.kind == TaskKind::MoveSegment);
        moves.into_iter().find(|&at| at > 9.0).unwrap() - restarted
    };
    let [old, new] = ["milvus-2.3", "milvus-2.4"].map(first_move);
    assert!((10.0..21.0).contains(&old) && new < 5.0, "{old} and {new}");
}

#[test]
fn in_some_releases_a_crashed_nodes_replacement_joins_only_once_its_lease_has_ended() {
    for (release, waits) in
        [("2.3.5", true), ("2.4.18", true), ("2.5.27", false), ("2.6.0", true), ("2.6.1", false)]
    {
        let fault = "[[fault]]; kind = 'crash'; target = 'worker'; at = '5s'; for = '1s'";
        let outcome = outcome(&format!("milvus-{release}"), &format!("{SMALL}; {fault}"));
        let lost = times!(outcome, Event::Coord(CoordEvent::NodeLost { .. }))[0];
        let joiner = |record: &Record| match record.event {
            Event::Coord(CoordEvent::NodeJoined { node }) => Some(node),
            _ => None,
        };
        let new = outcome.events.iter().rev().find_map(joiner).unwrap();
        let joined = times!(outcome, Event::Coord(CoordEvent::ReplicasChanged { replicas, .. })
            if replicas[0].nodes.contains(&new))[0];
        assert!((joined >= lost) == waits && joined < lost + 6.0, "{release}: {joined}, {lost}");
    }
}

#[test]
fn from_2_6_0_a_load_that_is_not_ready_still_has_its_delegators_synced_to_a_new_next() {
    for (release, is_synced) in [("2.5.27", false), ("2.6.0", true)] {
        let outcome = outcome(
            &format!("milvus-{release}"),
            "[milvus]; 'queryCoord.NextTargetSurviveTime' = 15
             [run]; start = 'cold'; duration = '1m'; read_every = '5s'
             [[collection]]; segments = 2; segment_size = '1MiB'
             [[fault]]; kind = 'hang-load'; count = 9; for = '50s'",
        );
        let pulled = times!(outcome, Event::Coord(CoordEvent::NextInstalled { .. }))[1];
        let views = times!(outcome, Event::Node(NodeEvent::ViewChanged { .. }));
        assert_eq!(views.iter().any(|at| (pulled..50.0).contains(at)), is_synced, "{release}");
    }
}
