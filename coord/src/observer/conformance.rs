//! Milvus 2.6.20's answers in `querycoordv2/observers/target_observer_test.go` and
//! `collection_observer_test.go`.

use std::sync::Arc;
use std::time::Duration;

use shardstorm_proto::pb;
use shardstorm_types::event::RefreshReason;
use shardstorm_types::{ChannelId, NodeId, Refresh, SegmentId, Timestamp, Version};

use super::{LoadClock, Readiness};
use crate::cluster::{LeaderView, LoadStatus, SegmentCopy, Target};
use crate::fixture::{DOCS, Fixture};

const LOAD_TIMEOUT: Duration = Duration::from_secs(3);

fn channel(shard: u32) -> ChannelId {
    ChannelId::new(DOCS, shard)
}

/// Installs a next target with these segments in each shard.
fn pull(fixture: &mut Fixture, shards: &[&[u64]]) {
    let sealed = |segment_id| pb::TargetSegment { segment_id, ..Default::default() };
    let info = |(shard, segments): (u32, &&[u64])| pb::ChannelInfo {
        channel: channel(shard).to_wire(),
        sealed: segments.iter().copied().map(sealed).collect(),
        ..Default::default()
    };
    let next = Target::new(Version(100), &(1..).zip(shards).map(info).collect::<Vec<_>>());
    fixture.cluster.change_collection(DOCS, |docs| docs.next = Some(Arc::new(next)));
}

fn loading(replicas: &[&[u64]], shards: &[&[u64]]) -> Fixture {
    let mut fixture = Fixture::new(replicas);
    fixture.collection().status = LoadStatus::Loading;
    pull(&mut fixture, shards);
    fixture
}

/// Gives the node a delegator that routes these segments to itself.
fn route(fixture: &mut Fixture, node: u64, shard: u32, segments: &[u64]) {
    let routes = segments.iter().map(|&id| (SegmentId(id), Some(NodeId(node)))).collect();
    let view = LeaderView { routes, ..LeaderView::default() };
    fixture.cluster.set_delegator(NodeId(node), channel(shard), Some(view));
}

fn hold(fixture: &mut Fixture, node: u64, shard: u32, segments: &[u64]) {
    for &id in segments {
        let copy =
            SegmentCopy { channel: channel(shard), version: Version(1), indexes: Vec::new() };
        fixture.cluster.set_copy(NodeId(node), SegmentId(id), Some(copy));
    }
}

fn serve(fixture: &mut Fixture, node: u64, shard: u32, segments: &[u64]) {
    hold(fixture, node, shard, segments);
    route(fixture, node, shard, segments);
}

/// The nodes that a pass syncs, and whether it promotes next.
fn pass(fixture: &mut Fixture) -> (Vec<u64>, bool) {
    let Some(seen) = Readiness::of(&fixture.cluster, DOCS) else { return (Vec::new(), false) };
    let promotable = seen.promotable(&fixture.cluster, &fixture.settings);
    let is_promoted =
        promotable.len() == seen.next.channels.len() && fixture.collection().promote().is_some();
    (seen.ready.iter().map(|(node, _)| node.0).collect(), is_promoted)
}

/// The shards and the segments of current, if the load is over.
fn loaded(fixture: &mut Fixture) -> Option<(usize, usize)> {
    let collection = fixture.collection();
    let current =
        collection.current.as_ref().filter(|_| collection.status == LoadStatus::Loaded)?;
    Some((current.channels.len(), current.sizes.len()))
}

/// The second in which a load is given up, if dist is as it is from the first second on.
fn given_up_at(fixture: &Fixture) -> Option<u64> {
    let mut clock = LoadClock::starting(Timestamp(0));
    (1..10).find(|second| {
        let now = Timestamp(second * 1000);
        clock.look(&fixture.cluster, DOCS, now);
        clock.has_run_out(LOAD_TIMEOUT, now)
    })
}

/// collection_observer_test.go, TestObserve: collection 100.
#[test]
fn a_load_ends_when_each_shard_serves_its_segment() {
    let mut fixture = loading(&[&[1, 2, 3]], &[&[1], &[2]]);
    serve(&mut fixture, 1, 1, &[1]);
    serve(&mut fixture, 2, 2, &[2]);
    pass(&mut fixture);
    assert_eq!(loaded(&mut fixture), Some((2, 2)));
}

/// collection_observer_test.go, TestObserve: collection 101.
#[test]
fn a_load_of_which_nothing_shows_is_given_up() {
    assert_eq!(given_up_at(&loading(&[&[1, 2, 3]], &[&[3], &[4]])), Some(4));
}

/// collection_observer_test.go, TestObserve: collection 102.
#[test]
fn a_delegator_alone_is_progress_although_it_is_a_thousandth_of_the_load() {
    let segments: Vec<_> = (5..1004).collect();
    let mut fixture = loading(&[&[1, 2, 3]], &[&segments]);
    route(&mut fixture, 3, 1, &[2]);
    assert_eq!(given_up_at(&fixture), Some(5));
}

/// collection_observer_test.go, TestObserve: collection 103.
#[test]
fn a_load_of_two_replicas_ends_when_both_serve() {
    let segments: Vec<_> = (2000..2010).collect();
    let mut fixture = loading(&[&[2], &[3]], &[&segments]);
    serve(&mut fixture, 2, 1, &segments);
    serve(&mut fixture, 3, 1, &segments);
    assert_eq!(pass(&mut fixture), (vec![2, 3], true));
    assert_eq!(loaded(&mut fixture), Some((1, 10)));
}

/// collection_observer_test.go, TestObservePartition: collection 101, whose partitions are one here.
#[test]
fn a_load_that_stops_at_one_empty_delegator_is_given_up() {
    let mut fixture = loading(&[&[1, 2, 3]], &[&[3], &[4]]);
    route(&mut fixture, 1, 1, &[]);
    assert_eq!(pass(&mut fixture), (vec![], false));
    assert_eq!(given_up_at(&fixture), Some(5));
}

/// target_observer_test.go, TestTriggerUpdateTarget.
#[test]
fn routes_without_copies_in_dist_promote_nothing() {
    let mut fixture = loading(&[&[2]], &[&[11], &[12]]);
    route(&mut fixture, 2, 1, &[11]);
    route(&mut fixture, 2, 2, &[12]);
    assert!(!pass(&mut fixture).1);
}

/// target_observer_test.go, TestIncrementalUpdate_WithNewSegment.
#[test]
fn a_promotion_is_followed_by_a_pull_whose_new_segment_becomes_current() {
    let mut fixture = loading(&[&[2]], &[&[11], &[12]]);
    let docs = fixture.collection();
    docs.promote();
    let (next, day) = (docs.next.as_ref().map(|next| next.version), Duration::from_secs(86_400));
    let reason =
        docs.tracker.refresh_reason(Refresh::Periodic, day, next, Default::default, Timestamp(0));
    assert_eq!(reason, Some(RefreshReason::Missing));
    pull(&mut fixture, &[&[11, 13], &[12]]);
    serve(&mut fixture, 2, 1, &[11, 13]);
    serve(&mut fixture, 2, 2, &[12]);
    pass(&mut fixture);
    assert_eq!(loaded(&mut fixture), Some((2, 3)));
}

/// target_observer_test.go, TestShouldUpdateCurrentTarget_EmptyNextTarget.
#[test]
fn a_next_with_no_channels_is_not_promoted() {
    assert!(!pass(&mut loading(&[&[1]], &[])).1);
}

/// target_observer_test.go, TestShouldUpdateCurrentTarget_OnlyReadyDelegatorsSynced.
#[test]
fn only_the_ready_delegator_is_synced() {
    let mut fixture = loading(&[&[1, 2]], &[&[100]]);
    serve(&mut fixture, 1, 1, &[100]);
    route(&mut fixture, 2, 1, &[]);
    assert_eq!(pass(&mut fixture), (vec![1], true));
}

/// target_observer_test.go, TestShouldUpdateCurrentTarget_AllChannelsSynced.
#[test]
fn next_is_promoted_when_every_channel_is_ready() {
    let mut fixture = loading(&[&[1]], &[&[100], &[101]]);
    serve(&mut fixture, 1, 1, &[100]);
    serve(&mut fixture, 1, 2, &[101]);
    assert!(pass(&mut fixture).1);
}

/// target_observer_test.go, TestShouldUpdateCurrentTarget_PartialChannelsSynced.
#[test]
fn next_is_not_promoted_while_one_channel_is_not_ready() {
    let mut fixture = loading(&[&[1]], &[&[100], &[101]]);
    route(&mut fixture, 1, 1, &[100]);
    route(&mut fixture, 1, 2, &[]);
    assert!(!pass(&mut fixture).1);
}

/// target_observer_test.go, TestShouldUpdateCurrentTarget_NoReadyDelegators.
#[test]
fn nothing_is_synced_while_no_delegator_is_ready() {
    let mut fixture = loading(&[&[1]], &[&[100]]);
    route(&mut fixture, 1, 1, &[]);
    assert_eq!(pass(&mut fixture), (vec![], false));
}
