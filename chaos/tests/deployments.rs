//! Whole runs of standalones, resource groups, partitions and tiered storage.

use shardstorm_chaos::{Outcome, Recording, run};
use shardstorm_scenarios::{Override, Scenario};
use shardstorm_types::event::NodeEvent;
use shardstorm_types::{Bytes, EngineKind, Event, Host, Seed};

/// `tables` has semicolons for line ends.
fn outcome(tables: &str, set: &[&str]) -> Outcome {
    outcome_on(Seed(0), tables, set)
}

fn outcome_on(seed: Seed, tables: &str, set: &[&str]) -> Outcome {
    let text = format!("format = 1\n{tables}").replace(';', "\n");
    let set: Vec<Override> = set.iter().map(|text| text.parse().unwrap()).collect();
    let scenario = Scenario::parse("test.toml", text).unwrap().with(&set).unwrap();
    let scenario = scenario.on(EngineKind::Direct).unwrap();
    let behavior = scenario.behavior(scenario.default_profile()).unwrap();
    run(&scenario.expand(seed, &behavior).schedule, behavior, Recording::On)
}

fn signatures(outcome: &Outcome) -> Vec<String> {
    outcome.verdict.findings.iter().map(|finding| finding.signature.to_string()).collect()
}

fn peak_resident(outcome: &Outcome) -> Bytes {
    Bytes(outcome.verdict.metrics.peak_resident_bytes.finite.max())
}

/// How many segments each of four QueryNodes has at the end.
fn held(outcome: &Outcome) -> [i32; 4] {
    let mut held = [0; 4];
    for record in &outcome.events {
        match (record.host, &record.event) {
            (Host::QueryNode(number), Event::Node(NodeEvent::SegmentLoaded { .. })) => {
                held[number as usize - 1] += 1
            }
            (Host::QueryNode(number), Event::Node(NodeEvent::SegmentReleased { .. })) => {
                held[number as usize - 1] -= 1
            }
            _ => {}
        }
    }
    held
}

const GROUPS: &str = "[[cluster.pool]]; name = 'a'; nodes = 3; resource_group = 'a'
    [[cluster.pool]]; name = 'b'; nodes = 1; resource_group = 'b'
    [[collection]]; shards = 1; segments = 12; segment_size = '64MiB'; resource_groups = ['a']
    [run]; duration = '3m'";

#[test]
fn a_replica_stays_in_its_resource_group_and_follows_transfers() {
    assert_eq!(held(&outcome(GROUPS, &[])), [4, 4, 4, 0]);
    let with = |step: &str| outcome(&format!("{GROUPS}; [[workload]]; at = '10s'; {step}"), &[]);
    let fewer_nodes = with("kind = 'transfer-nodes'; from = 'a'; to = 'b'");
    let mut counts = held(&fewer_nodes);
    counts.sort();
    assert_eq!(counts, [0, 0, 6, 6]);
    let moved = with("kind = 'set-replicas'; replicas = 1; resource_groups = ['b']");
    assert_eq!(held(&moved), [0, 0, 0, 12]);
    for run in [fewer_nodes, moved] {
        assert_eq!((signatures(&run), run.verdict.reads.failed), (vec![], 0));
    }
}

#[test]
fn a_transfer_that_leaves_too_little_room_never_settles() {
    let tables = format!(
        "{GROUPS}; [[workload]]; kind = 'transfer-nodes'; from = 'a'; to = 'b'; at = '10s'"
    );
    let tight = outcome(&tables, &["cluster.memory=1GiB", "collection.1.segment_size=72MiB"]);
    assert_eq!(signatures(&tight), ["not-converged:insufficient-capacity"]);
    assert_eq!(tight.verdict.reads.failed, 0);
}

/// Milvus's report 48239. A new delegator needs what was flushed since the move, and no node may load that.
#[test]
fn a_replica_that_moves_before_its_nodes_do_can_be_down_until_they_follow() {
    let tables = "[cluster]; streaming_nodes = 2
        [[cluster.pool]]; name = 'a'; nodes = 2; resource_group = 'a'
        [[cluster.pool]]; name = 'b'; nodes = 2; resource_group = 'b'
        [[collection]]; replicas = 2; resource_groups = ['a', 'b']; segments = 8
        [run]; duration = '3m'
        [[workload]]; kind = 'insert'; rate = '20MB/s'; flush_at = '128MiB'
        [[workload]]; kind = 'set-replicas'; replicas = 1; resource_groups = ['default']; at = '30s'
        [[workload]]; kind = 'scale'; target = 'streamingnode'; nodes = 1; grace = '30s'; at = '50s'
        [[workload]]; kind = 'transfer-nodes'; to = 'default'; nodes = 2; at = '150s'";
    let failed = |set: &[&str]| -> u64 {
        (0..4).map(|seed| outcome_on(Seed(seed), tables, set).verdict.reads.failed).sum()
    };
    assert!(failed(&[]) > 10);
    assert_eq!(failed(&["workload.4.at=29s"]), 0);
}

#[test]
fn an_upgrade_is_an_outage_only_for_a_standalone() {
    let tables = "[cluster]; nodes = 1; deployed_by = 'operator'; [[collection]]; segments = 8
        [run]; duration = '1m'; [[workload]]; kind = 'rolling-restart'; at = '10s'";
    assert_eq!(signatures(&outcome(tables, &[])), [""; 0]);
    let alone = outcome(&tables.replace("deployed_by = 'operator'", "standalone = true"), &[]);
    assert_eq!(signatures(&alone), ["missed-goal/outage"]);
}

#[test]
fn each_partition_and_each_collection_has_a_fixed_cost() {
    let tables = "[cluster]; nodes = 1; standalone = true; [run]; duration = '5s'
        [[collection]]; name = 'tiny'; rows = 200; dim = 8; vector_index = 'HNSW'";
    let mib = |set: &[&str]| peak_resident(&outcome(tables, set)).0 >> 20;
    // Real Milvus 2.3.5 takes about a quarter of a MiB for a partition, and one for a collection.
    assert!((40..60).contains(&(mib(&["collection.1.partitions=200"]) - mib(&[]))));
    assert!((40..60).contains(&(mib(&["collection.1.count=51"]) - mib(&[]))));
}

#[test]
fn tiered_storage_loads_far_more_than_fits_but_only_from_2_6() {
    let tables = "[cluster]; nodes = 1; memory = '4GiB'; [run]; start = 'cold'; duration = '1m'
        [[collection]]; rows = 8000000; dim = 768; vector_index = 'HNSW'
        [milvus]; 'queryNode.segcore.tieredStorage.evictionEnabled' = true
        'queryNode.segcore.tieredStorage.warmup.vectorIndex' = 'disable'";
    let tiered = outcome(tables, &[]);
    assert_eq!(signatures(&tiered), [""; 0]);
    assert!(peak_resident(&tiered) < Bytes::gib(2));
    let older = outcome(tables, &["behavior.profile=milvus-2.5"]);
    assert!(signatures(&older).contains(&"not-converged:insufficient-capacity".to_owned()));
}
