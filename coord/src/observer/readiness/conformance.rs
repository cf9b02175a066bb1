//! Cases of Milvus 2.6.20's tests of readiness. Paths are under `internal/querycoordv2`.

use std::sync::Arc;

use shardstorm_types::{ChannelId, NodeId, SegmentId, Version};

use super::Readiness;
use crate::cluster::{LeaderView, SegmentCopy, Target};
use crate::fixture::{CH1, DOCS, Fixture};

const CH2: ChannelId = ChannelId { collection: DOCS, shard: 2 };

/// The nodes that are synced, and whether next is promoted.
fn look(f: &Fixture) -> (Vec<u64>, bool) {
    let Some(seen) = Readiness::of(&f.cluster, DOCS) else { return (Vec::new(), false) };
    let is_promoted = seen.promotable(&f.cluster, &f.settings).len() == seen.next.channels.len();
    (seen.ready.iter().map(|(node, _)| node.0).collect(), is_promoted)
}

/// Node 1 has both shards' delegators and segments. The first routes to segment 100.
fn two_shards(second: LeaderView) -> Fixture {
    let mut f = Fixture::new(&[&[1]]);
    f.next(100, &[100, 101]).copy(1, 100).delegator(1, 0, &[(100, 1)]);
    let channels = &mut Arc::make_mut(f.collection().next.as_mut().unwrap()).channels;
    let mut part = channels[&CH1].clone();
    part.sealed = channels.get_mut(&CH1).unwrap().sealed.split_off(1);
    channels.insert(CH2, part);
    let copy = SegmentCopy { channel: CH2, version: Version(1), indexes: Vec::new() };
    f.cluster.set_copy(NodeId(1), SegmentId(101), Some(copy));
    f.cluster.set_delegator(NodeId(1), CH2, Some(second));
    f
}

/// `observers/target_observer_test.go`, `TestShouldUpdateCurrentTarget_EmptyNextTarget`.
#[test]
fn observer_empty_next_target() {
    let mut f = Fixture::new(&[&[1]]);
    f.collection().next = Some(Arc::new(Target::new(Version(100), &[])));
    assert_eq!(look(&f), (vec![], false));
}

/// The same file, `TestShouldUpdateCurrentTarget_OnlyReadyDelegatorsSynced`.
#[test]
fn observer_only_ready_delegators_synced() {
    let mut f = Fixture::new(&[&[1, 2]]);
    f.next(100, &[100]).copy(1, 100).delegator(1, 0, &[(100, 1)]);
    f.delegator(2, 0, &[]).serviceable = false;
    assert_eq!(look(&f), (vec![1], true));
}

/// The same file, `TestShouldUpdateCurrentTarget_AllChannelsSynced`.
#[test]
fn observer_all_channels_synced() {
    let routes = [(SegmentId(101), Some(NodeId(1)))].into_iter().collect();
    let second = LeaderView { serviceable: true, routes, ..LeaderView::default() };
    assert_eq!(look(&two_shards(second)), (vec![1, 1], true));
}

/// The same file, `TestShouldUpdateCurrentTarget_PartialChannelsSynced`.
#[test]
fn observer_partial_channels_synced() {
    assert_eq!(look(&two_shards(LeaderView::default())), (vec![1], false));
}

/// The same file, `TestShouldUpdateCurrentTarget_NoReadyDelegators`.
#[test]
fn observer_no_ready_delegators() {
    let mut f = Fixture::new(&[&[1]]);
    f.next(100, &[100]).delegator(1, 0, &[]).serviceable = false;
    assert_eq!(look(&f), (vec![], false));
}

/// The target has one segment. The delegator on node 1 routes segment 2 to node 2.
fn routing_to_node_2(wanted: u64, catching_up: bool) -> Fixture {
    let mut f = Fixture::new(&[&[1, 2]]);
    f.next(1012, &[wanted]).delegator(1, 1011, &[(2, 2)]).catching_up = catching_up;
    f
}

fn is_ready(f: &Fixture) -> bool {
    look(f).0 == [1]
}

/// `utils/util_test.go`, `TestCheckLeaderAvaliable`.
#[test]
fn util_check_leader_available() {
    assert!(is_ready(&routing_to_node_2(2, false)));
}

/// The same file, `TestCheckLeaderAvaliableFailed`: the leader is offline.
#[test]
fn util_leader_not_available() {
    let mut f = routing_to_node_2(2, false);
    f.cluster.remove_node(NodeId(1));
    assert!(!is_ready(&f));
}

/// The same test: the worker is offline.
#[test]
fn util_shard_worker_not_available() {
    let mut f = routing_to_node_2(2, false);
    f.cluster.remove_node(NodeId(2));
    assert!(!is_ready(&f));
}

/// The same test: the target's segment has no route.
#[test]
fn util_segment_lacks() {
    assert!(!is_ready(&routing_to_node_2(1, false)));
}

/// The same test: the delegator is behind its stream, and then has caught up.
#[test]
fn util_catching_up_streaming_data() {
    assert_eq!([true, false].map(|behind| is_ready(&routing_to_node_2(2, behind))), [false, true]);
}
