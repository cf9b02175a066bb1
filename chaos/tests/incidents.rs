//! Whole runs of the mechanisms that real incidents turn on. A number is that of a Milvus report.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_chaos::{Outcome, Recording, run};
use shardstorm_scenarios::{Override, Scenario};
use shardstorm_types::event::{CoordEvent, NodeEvent, TaskEnd, TaskKind};
use shardstorm_types::{Bytes, EngineKind, ErrorCode, Event, Host, Probe, Seed};

fn outcome_of(scenario: &Scenario, set: &[&str]) -> Outcome {
    let set: Vec<Override> = set.iter().map(|text| text.parse().unwrap()).collect();
    let scenario = scenario.with(&set).unwrap().on(EngineKind::Direct).unwrap();
    let behavior = scenario.behavior(scenario.default_profile()).unwrap();
    run(&scenario.schedule(Seed(0)), behavior, Recording::On)
}

/// `tables` has semicolons for line ends.
fn outcome(tables: &str, set: &[&str]) -> Outcome {
    let text = format!("format = 1\n{tables}").replace(';', "\n");
    outcome_of(&Scenario::parse("test.toml", text).unwrap(), set)
}

fn signatures(outcome: &Outcome) -> Vec<String> {
    outcome.verdict.findings.iter().map(|finding| finding.signature.to_string()).collect()
}

fn peak_resident(outcome: &Outcome) -> Bytes {
    Bytes(outcome.verdict.metrics.peak_resident_bytes.finite.max())
}

fn node_events(outcome: &Outcome) -> impl Iterator<Item = (Host, &NodeEvent)> {
    outcome.events.iter().filter_map(|record| match &record.event {
        Event::Node(event) => Some((record.host, event)),
        _ => None,
    })
}

fn drains(outcome: &Outcome) -> usize {
    node_events(outcome).filter(|(_, event)| matches!(event, NodeEvent::Draining {})).count()
}

/// No two of the nodes could hold all of the data.
const TIGHT_ROLLOUT: &str = "
    [cluster]; nodes = 3; streaming_nodes = 2; memory = '4GiB'; load_speed = '50MB/s'
    [[collection]]; segments = 60; segment_size = '128MiB'
    [run]; duration = '10s'; settle = '2m'; quiet = '1m'
    [[workload]]; kind = 'rolling-restart'; at = '1s'";

#[test]
fn a_rollout_that_starts_the_new_node_first_needs_no_spare_room_and_outlasts_settle() {
    let surging = outcome(TIGHT_ROLLOUT, &[]);
    assert_eq!((signatures(&surging), drains(&surging)), (vec![], 5));
    assert_eq!(surging.verdict.reads.failed, 0);
    let short = outcome(TIGHT_ROLLOUT, &["workload.1.surge=0"]);
    assert_eq!(signatures(&short), ["not-converged:insufficient-capacity"]);
}

#[test]
fn a_rollout_replaces_only_its_target() {
    assert_eq!(drains(&outcome(TIGHT_ROLLOUT, &["workload.1.target=querynode"])), 3);
    assert_eq!(drains(&outcome(TIGHT_ROLLOUT, &["workload.1.target=streamingnode"])), 2);
}

/// 45527
#[test]
fn a_watch_whose_growing_rows_do_not_fit_is_refused_and_the_node_lives() {
    let tables = "[cluster]; nodes = 4; streaming_nodes = 1; memory = '2GiB'
        [[collection]]; shards = 1; segments = 1; loaded = false
        [run]; duration = '70s'; settle = '2m'; quiet = '10m'
        [[workload]]; kind = 'insert'; rate = '40MB/s'; flush_at = '64MiB'; until = '1m'
        [[workload]]; kind = 'load'; at = '65s'";
    assert_eq!(signatures(&outcome(tables, &[])), [""; 0]);
    let lagging = outcome(tables, &["workload.insert.flush_lag=1h"]);
    assert_eq!(signatures(&lagging), ["not-converged:insufficient-capacity"]);
    assert!(lagging.verdict.probes.contains(&Probe::DelegatorRefused));
}

/// 40947 and 42692
#[test]
fn writes_are_denied_before_they_fill_a_node_and_slowed_only_under_a_rate_limit() {
    let tables = "[cluster]; nodes = 4; streaming_nodes = 1; memory = '8GiB'
        [[collection]]; shards = 1; segments = 1
        [run]; duration = '4m'; settle = '10s'; quiet = '5m'
        [[workload]]; kind = 'insert'; rate = '100MB/s'; flush_lag = '1h'; until = '3m'";
    let protection = "milvus.quotaAndLimits.limitWriting.memProtection";
    let protected = outcome(tables, &[]);
    let (probes, writes) = (&protected.verdict.probes, protected.verdict.writes);
    assert_eq!(signatures(&protected), ["missed-goal/denied-writes"]);
    assert!(!probes.contains(&Probe::WritesThrottled) && probes.contains(&Probe::WritesDenied));
    assert_eq!(writes.accepted + writes.denied, Bytes(180 * 100_000_000));
    // The level is read every 3 s, and rows come once a second.
    let high = Bytes::gib(8).scaled(0.95);
    assert!((high..=high + Bytes(400_000_000)).contains(&peak_resident(&protected)));

    let dml = "milvus.quotaAndLimits.dml";
    let limit =
        [&format!("{dml}.enabled=true")[..], &format!("{dml}.insertRate.collection.max=96")];
    let limited = outcome(tables, &limit);
    assert!(limited.verdict.probes.contains(&Probe::WritesThrottled));
    assert!(peak_resident(&limited).0.abs_diff(high.0) < Bytes::mib(200).0);

    let lower = outcome(tables, &[&format!("{protection}.queryNodeMemoryHighWaterLevel=0.5")]);
    assert!(peak_resident(&lower).0.abs_diff(Bytes::gib(4).0) < Bytes::mib(400).0);
    let unprotected = outcome(tables, &[&format!("{protection}.enabled=false")]);
    assert!(signatures(&unprotected).contains(&"oom-kill/outgrown".to_owned()));
}

#[test]
fn a_node_between_the_water_levels_turns_no_write_away() {
    let tables =
        "[cluster]; nodes = 1; streaming_nodes = 0; memory = '10GiB'; base_memory = '8.7GiB'
        [[collection]]; shards = 1; segments = 1; segment_size = '16MiB'
        [run]; duration = '2m'; settle = '1s'; quiet = '2m'
        [[workload]]; kind = 'insert'; rate = '5MB/s'; flush_at = '2GiB'";
    let writes = outcome(tables, &[]).verdict.writes;
    assert!(writes.accepted > Bytes::mib(570), "{writes:?}");
    assert_eq!(writes.denied, Bytes::ZERO);
}

/// 42662
#[test]
fn automatic_compaction_keeps_repeated_upserts_from_piling_up() {
    let peak_after = |rounds: u32, more: &str| {
        let minutes = rounds * 5 + 1;
        let tables = format!(
            "[cluster]; nodes = 1; streaming_nodes = 1; [[collection]]; shards = 1; segments = 4
             segment_size = '256MiB'; [run]; duration = '{minutes}m'; read_every = '1m'
             [[workload]]; kind = 'upsert'; fraction = 1.0; every = '5m'; until = '{minutes}m'; {more}"
        );
        let outcome = outcome(&tables, &[]);
        assert_eq!(signatures(&outcome), [""; 0]);
        peak_resident(&outcome)
    };
    assert!(peak_after(8, "") > Bytes::gib(9));
    assert!(peak_after(8, "[[workload]]; kind = 'auto-compact'") < Bytes::gib(4));
}

#[test]
fn deletes_stay_on_the_delegator_until_an_l0_compaction() {
    let tables = "[cluster]; nodes = 1; streaming_nodes = 1
        [[collection]]; shards = 1; segments = 4; segment_size = '1GiB'
        [run]; duration = '5m'; [[workload]]; kind = 'delete'; fraction = 0.125; over = '10s'";
    let sizes = |more: &str| {
        let outcome = outcome(&format!("{tables}; {more}"), &[]);
        let sizes = node_events(&outcome).filter_map(|(_, event)| match event {
            NodeEvent::DeletesChanged { bytes, .. } => Some(*bytes),
            _ => None,
        });
        let sizes: Vec<_> = sizes.collect();
        (sizes.iter().max().copied(), sizes.last().copied())
    };
    // An eighth of four million rows, at 16 bytes each.
    let all = Some(Bytes::mib(8));
    assert_eq!(sizes(""), (all, all));
    assert_eq!(sizes("[[workload]]; kind = 'auto-compact'"), (all, Some(Bytes::ZERO)));
}

/// 36064
#[test]
fn a_full_delegator_refuses_its_l0_segments_until_balance_makes_room() {
    let outcome = outcome(
        "behavior.profile = 'milvus-2.5'; [cluster]; nodes = 1; memory = '8GiB'
         [[collection]]; shards = 1; segments = 24; segment_size = '256MiB'
         [run]; duration = '5m'
         [[fault]]; kind = 'memory-pressure'; bytes = '800MiB'; for = 'forever'
         [[workload]]; kind = 'delete'; at = '10s'; over = '10s'
         [[workload]]; kind = 'scale'; nodes = 2; at = '2m'",
        &[],
    );
    let refusals = outcome.events.iter().filter_map(|record| match record.event {
        Event::Node(NodeEvent::DelegatorRefused { .. }) => Some(record.at.since(outcome.time_zero)),
        _ => None,
    });
    let last_refusal = refusals.max().unwrap().as_secs();
    assert!((110..150).contains(&last_refusal), "{last_refusal} s");
    assert_eq!(signatures(&outcome), [""; 0]);
}

/// 52139
#[test]
fn with_three_nodes_for_each_shard_the_default_balancer_keeps_the_shards_apart() {
    let tables =
        "[cluster]; nodes = 5; streaming_nodes = 2; [[collection]]; shards = 2; segments = 36
        [run]; duration = '3m'; [[workload]]; kind = 'scale'; nodes = 6; at = '10s'";
    let shards_on_each_node = |set: &[&str]| {
        let outcome = outcome(tables, set);
        assert_eq!(signatures(&outcome), [""; 0]);
        let mut copies = BTreeMap::new();
        for (host, event) in node_events(&outcome) {
            match *event {
                NodeEvent::SegmentLoaded { channel, segment, .. } => {
                    copies.insert((host, segment), channel)
                }
                NodeEvent::SegmentReleased { segment } => copies.remove(&(host, segment)),
                _ => None,
            };
        }
        let pairs = copies.into_iter().map(|((host, _), shard)| (host, shard));
        pairs.collect::<BTreeSet<_>>().len() as f64 / 6.0
    };
    assert_eq!(shards_on_each_node(&[]), 1.0);
    assert!(shards_on_each_node(&["milvus.queryCoord.balancer=ScoreBasedBalancer"]) > 1.5);
}

#[test]
fn searches_and_collections_take_memory_of_their_own() {
    let tables = "[cluster]; nodes = 1; [run]; duration = '5s'
        [[collection]]; count = 10; segments = 1; segment_size = '1MiB'";
    let set = ["cluster.search_memory=1GiB", "cluster.collection_overhead=100MiB"];
    let more = peak_resident(&outcome(tables, &set)) - peak_resident(&outcome(tables, &[]));
    assert!(more.0.abs_diff(Bytes::mib(2024).0) < Bytes::mib(4).0, "{more}");
}

#[test]
fn a_load_storm_cuts_most_loads_of_each_wave_and_fewer_at_once_cure_it() {
    let storm = Scenario::built_in("load-storm").unwrap();
    let outcome = outcome_of(&storm, &[]);
    // For each five minutes: the loads that succeeded, and those that were cut.
    let (mut loads, mut waves) = (Vec::new(), [(0, 0); 3]);
    for record in &outcome.events {
        let wave = &mut waves[(record.at.0 / 330_000).min(2) as usize];
        match &record.event {
            Event::Coord(CoordEvent::TaskAdmitted { id, task }) if task.kind == TaskKind::Load => {
                loads.push(*id);
            }
            Event::Coord(CoordEvent::TaskEnded { id, end }) if loads.binary_search(id).is_ok() => {
                let deadline = ErrorCode::DeadlineExceeded;
                wave.0 += u32::from(*end == TaskEnd::Succeeded);
                wave.1 += u32::from(
                    [TaskEnd::Cancelled(deadline), TaskEnd::Failed(deadline)].contains(end),
                );
            }
            _ => {}
        }
    }
    assert!(waves[..2].iter().all(|&(done, cut)| cut > 2 * done), "{waves:?}");
    let cured = outcome_of(&storm, &["milvus.queryCoord.queryNodeTaskParallelismFactor=1"]);
    assert_eq!(signatures(&cured), [""; 0]);
    assert!(!cured.verdict.probes.contains(&Probe::TaskTimedOut));
}
