//! Whole runs with write-ahead logs and streaming nodes. A number is that of a Milvus report.

use std::collections::BTreeSet;

use shardstorm_chaos::{Outcome, Recording, run};
use shardstorm_scenarios::Scenario;
use shardstorm_types::event::{CoordEvent, LogState, MetaEvent, NodeEvent, RigEvent};
use shardstorm_types::{Bytes, EngineKind, ErrorCode, Event, Host, Seed, Timestamp};

/// `tables` has semicolons for line ends.
fn outcome_under(profile: &str, tables: &str) -> Outcome {
    let text = format!("format = 1\n{tables}").replace(';', "\n");
    let scenario = Scenario::parse("test.toml", text).unwrap().on(EngineKind::Direct).unwrap();
    let outcome =
        run(&scenario.schedule(Seed(0)), scenario.behavior(profile).unwrap(), Recording::On);
    assert_eq!(outcome.verdict.findings, []);
    outcome
}

fn outcome(tables: &str) -> Outcome {
    outcome_under("milvus-2.6", tables)
}

/// The scenario time, in seconds, of each event that passes `test`.
fn times(outcome: &Outcome, test: impl Fn(&Event) -> bool) -> Vec<f64> {
    let seconds = |at: Timestamp| at.since(outcome.time_zero).as_secs_f64();
    let records = outcome.events.iter().filter(|record| record.at >= outcome.time_zero);
    records.filter(|r| test(&r.event)).map(|record| seconds(record.at)).collect()
}

fn longest_outage_s(outcome: &Outcome) -> u64 {
    outcome.verdict.metrics.outage_ms.finite.max() / 1000
}

const TWO_REPLICAS: &str = "
    [cluster]; nodes = 4; streaming_nodes = 4
    [[collection]]; shards = 2; replicas = 2; segments = 8
    [run]; duration = '8m'; read_every = '1s'
    [[workload]]; kind = 'insert'; rate = '100KB/s'; until = '8m'";

const SIX_MINUTES: &str = "[[fault]]; kind = 'log-unavailable'; shard = 2; at = '30s'; for = '6m'";

/// 53298
#[test]
fn a_log_with_no_owner_stops_its_shard_on_every_replica() {
    let outcome = outcome(&format!("{TWO_REPLICAS}; {SIX_MINUTES}"));
    assert!((300..=420).contains(&longest_outage_s(&outcome)), "{}", longest_outage_s(&outcome));
    let (mut errors, mut served) = (BTreeSet::new(), BTreeSet::new());
    for record in &outcome.events {
        let Event::Rig(RigEvent::ReadEnded { shards, .. }) = &record.event else { continue };
        let is_midway = (60..380).contains(&record.at.since(outcome.time_zero).as_secs());
        for read in shards {
            match read.result {
                Err(error) => _ = errors.insert((read.channel.shard, error)),
                Ok(_) if is_midway => _ = served.insert(read.channel.shard),
                Ok(_) => {}
            }
        }
    }
    assert_eq!((errors, served), ([(2, ErrorCode::ChannelTSafeStalled)].into(), [1].into()));
    let one_shards_writes = Bytes(17_000_000)..Bytes(19_000_000);
    assert!(one_shards_writes.contains(&outcome.verdict.writes.denied));
}

#[test]
fn before_delegators_gave_up_on_a_stall_reads_hung_and_that_is_an_outage_too() {
    let outcome = outcome_under("milvus-2.6.15", &format!("{TWO_REPLICAS}; {SIX_MINUTES}"));
    assert_eq!(outcome.verdict.reads.failed, 0);
    assert!((300..=420).contains(&longest_outage_s(&outcome)), "{}", longest_outage_s(&outcome));
}

#[test]
fn a_cluster_without_streaming_nodes_has_no_log_to_lose() {
    let tables = TWO_REPLICAS.replace("streaming_nodes = 4", "streaming_nodes = 0");
    let outcome = outcome_under("milvus-2.5", &format!("{tables}; {SIX_MINUTES}"));
    assert_eq!((longest_outage_s(&outcome), outcome.verdict.writes.denied), (0, Bytes::ZERO));
}

#[test]
fn a_log_moves_at_once_from_an_owner_that_stops_and_after_its_lease_from_one_that_crashes() {
    let reopened_after = |kind: &str| {
        let outcome = outcome(&format!(
            "[cluster]; nodes = 1; streaming_nodes = 2
            [[collection]]; shards = 1; segments = 1
            [run]; duration = '1m'
            [[fault]]; kind = '{kind}'; target = 'delegator'; at = '10s'"
        ));
        let opens = |event: &Event| {
            matches!(event, Event::Meta(MetaEvent::LogChanged { state: LogState::Open(_), .. }))
        };
        times(&outcome, opens)[0] - 10.0
    };
    assert!(reopened_after("stop") < 0.1);
    assert!((10.0..=15.1).contains(&reopened_after("crash")));
}

/// 52860. Its loads took 132 s, which on four nodes for each replica is 200 MB/s.
#[test]
fn new_replicas_wait_for_streaming_nodes_until_the_next_check() {
    let outcome = outcome(
        "[cluster]; nodes = 8; streaming_nodes = 2; memory = '64GiB'; cpus = 16; load_speed = '200MB/s'
        [[collection]]; shards = 1; replicas = 2; rows = 32000000; dim = 768; vector_index = 'HNSW'
        [run]; duration = '5m'
        [[workload]]; kind = 'scale'; nodes = 16; at = '30s'
        [[workload]]; kind = 'scale'; target = 'streamingnode'; nodes = 4; at = '30s'
        [[workload]]; kind = 'set-replicas'; replicas = 4; at = '37s'",
    );
    let all_have_hosts = times(&outcome, |event| {
        matches!(event, Event::Coord(CoordEvent::ReplicasChanged { replicas, .. })
            if replicas.len() == 4 && replicas.iter().all(|r| !r.delegator_hosts.is_empty()))
    });
    let waited = all_have_hosts[0] - 37.0;
    assert!((50.0..=60.0).contains(&waited), "{waited}");
    let took = outcome.verdict.metrics.convergence_ms.finite.max() / 1000;
    assert!((160..=210).contains(&took), "{took}");
}

#[test]
fn a_scale_drains_only_its_target() {
    let outcome = outcome(
        "[cluster]; nodes = 3; streaming_nodes = 3
        [[collection]]; shards = 3; segments = 3
        [run]; duration = '1m'
        [[workload]]; kind = 'scale'; target = 'streamingnode'; nodes = 1; at = '5s'",
    );
    let drains = outcome.events.iter().filter(|r| r.event == NodeEvent::Draining {}.into());
    let hosts: BTreeSet<_> = drains.map(|record| record.host).collect();
    assert_eq!(hosts, [Host::StreamingNode(2), Host::StreamingNode(3)].into());
    assert_eq!(outcome.verdict.reads.failed, 0);
}
