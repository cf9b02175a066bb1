//! What the driver assumes of every schedule. The importer's tests include this file too.

use std::time::Duration;

use shardstorm_scenarios::Schedule;
use shardstorm_scenarios::schedule::{Action, Compaction, Fault, NodeCounts, Target, Workload};
use shardstorm_types::{CollectionId, ShardFilter};

pub(crate) fn assert_valid(schedule: &Schedule) {
    let Schedule { cluster, collections, phases, steps, .. } = schedule;
    let fits = |replicas: u32, nodes: NodeCounts| {
        (1..=nodes.query).contains(&replicas)
            && (nodes.streaming == 0 || replicas <= nodes.streaming)
    };
    assert!(cluster.machine.base_memory < cluster.machine.memory);
    assert!(cluster.latency.0 <= cluster.latency.1);
    assert!(
        collections.iter().all(|c| c.shards > 0 && fits(c.replicas, schedule.nodes_at_start()))
    );
    assert!(steps.is_sorted_by_key(|step| step.at));
    let has_shard = |collection: CollectionId, shard: Option<u32>| {
        let shards = schedule.collection(collection).shards;
        shard.is_none_or(|shard| (1..=shards).contains(&shard))
    };
    let mut nodes = schedule.nodes_at_start();
    let mut replicas: Vec<_> = collections.iter().map(|c| c.replicas).collect();
    for step in steps {
        assert!(step.at <= phases.duration + phases.settle);
        match &step.action {
            Action::Fault { fault, .. } => {
                assert!(step.at <= phases.duration);
                assert_fault_can_act(fault, schedule);
            }
            // The probes are taken to fire at once, which is one of the orders that must work.
            Action::Workload(workload) => match *workload {
                Workload::Insert { collection, shard, over, .. }
                | Workload::Upsert { collection, shard, over, .. } => {
                    assert!(has_shard(collection, shard) && over > Duration::ZERO);
                }
                Workload::Import { collection, shard, ref segments } => {
                    assert!(has_shard(collection, shard) && !segments.is_empty());
                }
                Workload::Compact {
                    collection,
                    compaction: Compaction::Merge { shard, .. },
                    ..
                } => {
                    assert!(has_shard(collection, Some(shard)));
                }
                Workload::ReplaceIndex { collection, ref fields, .. } => {
                    let known = 1..=schedule.collection(collection).indexes.len() as u64;
                    assert!(!fields.is_empty() && fields.iter().all(|id| known.contains(&id.0)));
                }
                Workload::SetReplicas { collection, replicas: count, .. }
                | Workload::Load { collection, replicas: Some(count), .. } => {
                    replicas[collection.0 as usize - 1] = count;
                }
                Workload::Scale { nodes: count, target, .. } => nodes = nodes.scaled(target, count),
                _ => {}
            },
        }
        assert!(replicas.iter().all(|&count| fits(count, nodes)), "{step:?}");
    }
}

fn assert_fault_can_act(fault: &Fault, schedule: &Schedule) {
    let matches_a_shard = |shards: ShardFilter| {
        let mut ids = schedule
            .collection_ids()
            .filter(|&id| shards.collections.is_none_or(|c| c.contains(id)));
        ids.any(|id| (1..=schedule.collection(id).shards).contains(&shards.shard.unwrap_or(1)))
    };
    match *fault {
        Fault::SlowLoad { shards, .. }
        | Fault::DropIndexError { shards, .. }
        | Fault::Stop { target: Target::Delegator(shards), .. } => assert!(matches_a_shard(shards)),
        Fault::MemoryPressure { target: Target::StreamingNode(number), .. } => {
            assert!((1..=schedule.cluster.streaming_nodes).contains(&number));
        }
        Fault::Partition { link } if matches!(link.target, Target::Coord | Target::Meta) => {
            assert_ne!(link.peer, Some(link.target));
        }
        Fault::RpcError { target: Some(target), method: Some(method), .. } => {
            assert_eq!(target == Target::Meta, method.is_served_by(shardstorm_types::Host::Meta));
        }
        _ => {}
    }
}
