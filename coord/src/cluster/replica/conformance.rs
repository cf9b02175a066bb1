//! Cases of Milvus's tests in `querycoordv2/meta/`, about how replicas and shards share the nodes.

use std::collections::BTreeSet;

use shardstorm_types::settings::Balancer;
use shardstorm_types::{MilvusSettings, NodeId};

use super::{NodeSet, Replica, share_nodes};

fn ids(nodes: &[u64]) -> BTreeSet<NodeId> {
    nodes.iter().copied().map(NodeId).collect()
}

fn set(rw: &[u64], ro: &[u64]) -> NodeSet {
    NodeSet { rw: ids(rw), ro: ids(ro) }
}

fn shared(mut sets: Vec<NodeSet>, available: &[u64]) -> Vec<NodeSet> {
    share_nodes(sets.iter_mut().collect(), &ids(available));
    sets
}

/// How many nodes each shard has to itself, from the fewest to the most.
fn shard_sizes(replica: &mut Replica, workers: BTreeSet<NodeId>, factor: u32) -> Vec<usize> {
    replica.workers.rw = workers;
    replica.share_among_shards(&MilvusSettings {
        balancer: Balancer::ChannelLevel,
        channel_exclusive_factor: factor,
        ..MilvusSettings::default()
    });
    let mut sizes: Vec<_> = replica.shard_nodes.iter().map(BTreeSet::len).collect();
    sizes.sort_unstable();
    sizes
}

/// `replica_manager_helper_test.go`, `TestNoModificationCase`.
#[test]
fn helper_no_modification_case() {
    let cases: [&[&[u64]]; 3] = [&[&[1, 2, 3, 4]], &[&[5, 6], &[7, 8]], &[&[5], &[6, 7]]];
    for replicas in cases {
        let sets: Vec<_> = replicas.iter().map(|rw| set(rw, &[])).collect();
        assert_eq!(shared(sets.clone(), &replicas.concat()), sets);
    }
}

/// `replica_manager_helper_test.go`, `TestRecoverNode`.
#[test]
fn helper_recover_node() {
    assert_eq!(shared(vec![set(&[1, 2], &[3])], &[1, 2, 3, 4]), [set(&[1, 2, 3, 4], &[])]);
    assert_eq!(
        shared(vec![set(&[6], &[7]), set(&[8], &[])], &[5, 6, 7, 8]),
        [set(&[6, 7], &[]), set(&[5, 8], &[])]
    );
}

/// `replica_manager_test.go`, `TestSpawn`.
#[test]
fn replica_manager_spawn() {
    for (nodes, replicas) in
        [(1, 1), (2, 2), (3, 2), (2, 1), (3, 1), (4, 2), (5, 3), (4, 3), (5, 2), (5, 5)]
    {
        let sets = shared(vec![NodeSet::default(); replicas], &Vec::from_iter(1..=nodes));
        let sizes = || sets.iter().map(|set| set.rw.len());
        assert_eq!(sizes().sum::<usize>(), nodes as usize);
        assert!(sizes().max().unwrap() - sizes().min().unwrap() <= 1);
    }
}

/// `replica_manager_test.go`, `TestSQNodeRecoveryWithRONodes`.
#[test]
fn replica_manager_sq_node_recovery_with_ro_nodes() {
    assert_eq!(
        shared(vec![set(&[101, 102, 103], &[104])], &[101, 102, 104, 105]),
        [set(&[101, 102, 104, 105], &[103])]
    );
}

/// `replica_manager_test.go`, `TestSQNodeRecoveryWithUnrecoverableNodes`.
#[test]
fn replica_manager_sq_node_recovery_with_unrecoverable_nodes() {
    assert_eq!(shared(vec![set(&[101], &[999])], &[101, 102]), [set(&[101, 102], &[999])]);
}

/// `replica_test.go`, `TestChannelExclusiveMode`.
#[test]
fn replica_channel_exclusive_mode() {
    let mut replica = Replica { shard_nodes: vec![ids(&[]); 4], ..Replica::default() };
    for (nodes, each) in [(0..10, 0), (0..20, 5), (4..20, 4), (8..20, 0)] {
        assert_eq!(shard_sizes(&mut replica, nodes.map(NodeId).collect(), 4), [each; 4]);
    }
}

/// `replica_test.go`, `TestTryBalanceNodeForChannelUnbalancedToBalanced`.
#[test]
fn replica_unbalanced_to_balanced() {
    let shard_nodes = vec![ids(&[1, 2, 3, 4]), ids(&[5]), ids(&[])];
    let mut replica = Replica { shard_nodes, ..Replica::default() };
    assert_eq!(shard_sizes(&mut replica, ids(&[1, 2, 3, 4, 5]), 1), [1, 2, 2]);
}

/// From reading `updateExpectedNodeCountForReplicas`. No Go test has this.
#[test]
fn probe_the_odd_node_goes_to_the_replica_that_can_take_one_back() {
    assert_eq!(
        shared(vec![set(&[1], &[]), set(&[2], &[3])], &[1, 2, 3]),
        [set(&[1], &[]), set(&[2, 3], &[])]
    );
}
