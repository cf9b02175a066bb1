//! A comment names the test in 2.6.20's `internal/querynodev2`. Those with no file are in
//! `delegator/distribution_test.go`.

use shardstorm_proto::pb;
use shardstorm_types::event::{NodeEvent, RouteLoss};
use shardstorm_types::{
    Bytes, ChannelId, CollectionId, DELETE_BYTES, ErrorCode, MilvusVersion, NodeId, Position,
    ROW_BYTES, ReadId, SegmentId, Version,
};

use super::{Delegator, Deletes};
use crate::policy::Policy;

fn policy(release: &str) -> Policy {
    let behavior = release.parse::<MilvusVersion>().unwrap().behavior();
    Policy::new(&behavior, &behavior.milvus.settings())
}

fn view(target_version: u64, sealed: &[u64], inserted: u64) -> pb::TargetView {
    let checkpoint = Position { inserted, imported: 0 }.into();
    pb::TargetView { target_version, sealed_ids: sealed.to_vec(), checkpoint, ..Default::default() }
}

struct Shard {
    delegator: Delegator,
    events: Vec<NodeEvent>,
    /// Each growing segment has ten rows.
    rows: u64,
    reads: u64,
}

impl Shard {
    /// Its watch names the sealed segments.
    fn watching(sealed: &[u64]) -> Self {
        let (channel, mut events) = (ChannelId::new(CollectionId(1), 1), Vec::new());
        let policy = policy("2.6.20").view;
        let delegator =
            Delegator::new(channel, Version(1), view(10, sealed, 0), policy, &mut events);
        Self { delegator, events, rows: 0, reads: 0 }
    }

    /// Each route is a segment and its node.
    fn routing(routes: &[(u64, u64)]) -> Self {
        let mut shard = Self::watching(&[]);
        routes.iter().for_each(|&(segment, node)| shard.route(segment, node, 1));
        shard
    }

    /// What `TestRemoveDistribution` begins with.
    fn preset() -> Self {
        let mut shard = Self::routing(&[(1, 1), (2, 2), (3, 1)]);
        shard.grow(&[4, 5]);
        shard.sync(&[1, 2, 3], 0);
        shard
    }

    fn route(&mut self, segment: u64, node: u64, version: u64) {
        self.delegator.set_route(
            SegmentId(segment),
            NodeId(node),
            Version(version),
            &mut self.events,
        );
    }

    fn grow(&mut self, segments: &[u64]) -> Bytes {
        let range = |&segment_id: &u64| {
            self.rows += 10;
            pb::RowRange { segment_id, start: self.rows - 10, end: self.rows }
        };
        let ranges: Vec<_> = segments.iter().map(range).collect();
        self.delegator.consume(&ranges, &mut self.events)
    }

    /// The first `flushed` growing segments have been sealed or dropped.
    fn sync(&mut self, sealed: &[u64], flushed: u64) {
        self.delegator.update_version(view(1000, sealed, flushed * 10), &mut self.events);
    }

    fn release(&mut self, segment: u64, node: u64) {
        self.delegator.release_route(SegmentId(segment), NodeId(node), &mut self.events);
    }

    fn lose(&mut self, segment: u64, why: RouteLoss) {
        self.delegator.lose_route(SegmentId(segment), why, &mut self.events);
    }

    /// An offline route has the node 0.
    fn routes(&self) -> Vec<(u64, u64)> {
        self.delegator.audit();
        self.delegator
            .report()
            .routes
            .iter()
            .map(|route| (route.segment_id, route.node_id))
            .collect()
    }

    fn growing(&self) -> Vec<u64> {
        self.delegator.report().growing.iter().map(|rows| rows.segment_id).collect()
    }

    fn serves(&self) -> bool {
        self.delegator.audit();
        self.delegator.report().serviceable
    }

    /// The sealed segments that a read covers, and how many growing ones.
    fn read(&mut self) -> Result<(Vec<u64>, u64), ErrorCode> {
        self.reads += 1;
        let read = self.delegator.pin(ReadId(self.reads), &mut self.events).map_err(|e| e.code)?;
        let mut sealed: Vec<_> = read.sealed.values().flatten().map(|id| id.0).collect();
        sealed.sort_unstable();
        Ok((sealed, read.growing.count / 10))
    }
}

/// `TestAddDistribution`, "one_node", and `TestPeek`, "peek_readable".
#[test]
fn a_new_route_is_not_read_until_a_view_has_it() {
    let mut shard = Shard::routing(&[]);
    shard.sync(&[], 0);
    shard.route(1, 1, 1);
    shard.route(2, 1, 1);
    assert_eq!((shard.routes(), shard.read()), (vec![(1, 1), (2, 1)], Ok((vec![], 0))));
}

/// `TestAddDistribution`, "duplicate segment".
#[test]
fn a_repeated_load_sets_one_route() {
    let shard = Shard::routing(&[(1, 1), (1, 1)]);
    let sets = shard.events.iter().filter(|event| matches!(event, NodeEvent::RouteSet { .. }));
    assert_eq!((shard.routes(), sets.count()), (vec![(1, 1)], 1));
}

/// `TestAddDistribution`, "multiple_nodes".
#[test]
fn segments_are_grouped_by_their_nodes() {
    let Shard { mut delegator, mut events, .. } = Shard::preset();
    let sealed = delegator.pin(ReadId(1), &mut events).unwrap().sealed;
    assert_eq!(sealed[&NodeId(1)], [SegmentId(1), SegmentId(3)]);
    assert_eq!(sealed[&NodeId(2)], [SegmentId(2)]);
}

/// `TestAddDistribution`, "remove_growing".
#[test]
fn a_sealed_copy_is_not_read_beside_its_growing_one() {
    let mut shard = Shard::routing(&[]);
    shard.grow(&[1]);
    shard.sync(&[], 0);
    shard.route(1, 1, 1);
    assert_eq!((shard.routes(), shard.read()), (vec![(1, 1)], Ok((vec![], 1))));
}

/// `TestAddGrowing`, "normal_case".
#[test]
fn growing_segments_are_read_after_a_sync() {
    let mut shard = Shard::routing(&[]);
    shard.grow(&[1, 2]);
    shard.sync(&[], 0);
    assert_eq!(shard.read(), Ok((vec![], 2)));
}

/// `TestRemoveDistribution`, "remove with no read".
#[test]
fn a_removal_with_no_read_in_flight_waits_for_nothing() {
    let mut shard = Shard::preset();
    shard.release(1, 1);
    shard.delegator.release_growing(SegmentId(5), &mut shard.events);
    assert_eq!((shard.routes(), shard.growing()), (vec![(2, 2), (3, 1)], vec![4]));
    assert!(!shard.delegator.has_reads_up_to(ReadId(u64::MAX)));
}

/// `TestRemoveDistribution`, "remove with wrong nodeID".
#[test]
fn a_release_for_another_node_leaves_the_route() {
    let mut shard = Shard::preset();
    shard.release(1, 2);
    assert_eq!((shard.routes(), shard.serves()), (vec![(1, 1), (2, 2), (3, 1)], true));
}

/// `TestRemoveDistribution`, "remove with wildcardNodeID".
#[test]
fn a_removal_that_names_no_node_takes_the_route() {
    let mut shard = Shard::preset();
    shard.lose(1, RouteLoss::Removed);
    assert_eq!((shard.routes(), shard.growing()), (vec![(2, 2), (3, 1)], vec![4, 5]));
}

/// `TestRemoveDistribution`, "remove with read".
#[test]
fn a_removal_shows_at_once_and_ends_with_the_read_in_flight() {
    let mut shard = Shard::preset();
    shard.read().unwrap();
    shard.release(1, 1);
    assert_eq!(shard.routes(), [(2, 2), (3, 1)]);
    assert!(shard.delegator.has_reads_up_to(ReadId(1)));
    shard.delegator.unpin(ReadId(1), &mut shard.events);
    assert!(!shard.delegator.has_reads_up_to(ReadId(1)));
}

/// `TestMarkOfflineSegments`, "offlineHits".
#[test]
fn one_offline_segment_of_the_view_stops_the_shard() {
    let mut shard = Shard::routing(&[(1, 1), (2, 1)]);
    shard.sync(&[1, 2], 0);
    shard.lose(2, RouteLoss::Offline);
    assert_eq!((shard.serves(), shard.routes()), (false, vec![(1, 1), (2, 0)]));
}

/// `TestMarkOfflineSegments`, "offlineMissed".
#[test]
fn an_unknown_segment_cannot_go_offline() {
    let mut shard = Shard::preset();
    shard.lose(4, RouteLoss::Offline);
    assert_eq!((shard.serves(), shard.routes().len()), (true, 3));
}

/// `TestDistribution_MarkOfflineSegments`
#[test]
fn an_offline_route_has_neither_node_nor_version() {
    let mut shard = Shard::routing(&[(1, 100), (2, 100)]);
    shard.delegator.lose_worker(NodeId(100), &mut shard.events);
    let routes = shard.delegator.report().routes;
    let left: Vec<_> = routes.iter().map(|route| (route.node_id, route.version)).collect();
    assert_eq!(left, [(0, Version::NONE.0); 2]);
}

/// `Test_SyncTargetVersion`, its first sync.
#[test]
fn a_read_covers_the_view_and_the_other_routes_stay() {
    let mut shard = Shard::routing(&[(4, 1), (5, 1), (6, 1)]);
    shard.sync(&[4, 5], 0);
    assert_eq!((shard.read(), shard.routes().len()), (Ok((vec![4, 5], 0)), 3));
}

/// `Test_SyncTargetVersion`, its second sync, which has the version of the first.
#[test]
fn a_view_with_an_unrouted_segment_is_taken_and_stops_the_shard() {
    let mut shard = Shard::routing(&[(4, 1), (5, 1), (6, 1)]);
    shard.sync(&[4, 5], 0);
    shard.sync(&[333], 0);
    assert_eq!((shard.serves(), shard.read()), (false, Err(ErrorCode::ChannelNotAvailable)));
}

/// `TestNewChannelQueryView`
#[test]
fn a_watch_gives_a_version_and_no_service() {
    let shard = Shard::watching(&[4, 5, 6]);
    assert_eq!((shard.delegator.report().target_version, shard.serves()), (10, false));
}

/// `TestDistribution_UpdateServiceable`
#[test]
fn a_delegator_with_every_segment_serves_only_once_it_is_synced() {
    let mut shard = Shard::watching(&[4, 5, 6]);
    for segment in [4, 5, 6] {
        shard.route(segment, 1, 1);
        assert_eq!((shard.serves(), shard.read()), (false, Err(ErrorCode::ChannelNotAvailable)));
    }
    shard.sync(&[4, 5, 6], 0);
    assert!(shard.serves());
}

/// `TestDistribution_SyncTargetVersion`
#[test]
fn a_sync_replaces_the_watchs_view() {
    let mut shard = Shard::watching(&[4, 5, 6]);
    shard.route(4, 1, 1);
    shard.sync(&[4, 5], 0);
    assert_eq!(shard.delegator.synced_version(), Some(Version(1000)));
    assert_eq!([4, 5, 6].map(|id| shard.delegator.has_in_view(SegmentId(id))), [true, true, false]);
}

/// `TestPinReadableSegments_RequiredLoadRatio`, "full_result_with_target_version_filter".
#[test]
fn a_full_read_has_the_sealed_and_the_growing_segments() {
    let mut shard = Shard::routing(&[(1, 1), (2, 1)]);
    shard.grow(&[4]);
    shard.sync(&[1, 2], 0);
    assert_eq!(shard.read(), Ok((vec![1, 2], 1)));
}

/// `TestPinReadableSegments_RequiredLoadRatio`, "insufficient_load_ratio".
#[test]
fn half_of_the_view_is_not_enough_for_a_read() {
    let mut shard = Shard::routing(&[(1, 1)]);
    shard.sync(&[1, 2], 0);
    assert_eq!(shard.read(), Err(ErrorCode::ChannelNotAvailable));
}

/// `TestAddDistributions_TargetVersionSetting`, "existing_segment_retains_target_version".
#[test]
fn a_segment_that_is_loaded_again_stays_readable() {
    let mut shard = Shard::routing(&[(1, 1)]);
    shard.sync(&[1], 0);
    shard.route(1, 1, 2);
    assert_eq!((shard.delegator.report().routes[0].version, shard.read()), (2, Ok((vec![1], 0))));
}

/// `TestAddDistributions_TargetVersionSetting`, "lower_version_segment_ignored".
#[test]
fn an_older_load_changes_no_route() {
    let mut shard = Shard::routing(&[]);
    shard.route(1, 1, 2);
    shard.route(1, 1, 1);
    assert_eq!(shard.delegator.report().routes[0].version, 2);
}

/// `TestDistribution_SealedSegmentExistsOnNode`, "segment_migrated_to_different_node".
#[test]
fn a_newer_load_moves_the_route() {
    let mut shard = Shard::routing(&[(100, 1)]);
    shard.route(100, 2, 2);
    assert_eq!(shard.routes(), [(100, 2)]);
}

/// `TestSyncTargetVersion_RedundantGrowingLogic`, "…due_to_sealed".
#[test]
fn a_growing_segment_that_the_view_has_as_sealed_is_kept_and_not_read() {
    let mut shard = Shard::routing(&[(1, 1)]);
    shard.grow(&[1, 2]);
    shard.sync(&[1], 1);
    assert_eq!((shard.read(), shard.growing()), (Ok((vec![1], 1)), vec![1, 2]));
}

/// `TestSyncTargetVersion_RedundantGrowingLogic`, "multiple_growing_segments_become_redundant".
#[test]
fn sealed_and_dropped_growing_segments_all_leave_the_reads() {
    let mut shard = Shard::routing(&[(1, 1), (2, 1)]);
    shard.grow(&[1, 2, 3]);
    shard.sync(&[1, 2], 3);
    assert_eq!(shard.read(), Ok((vec![1, 2], 0)));
}

/// `delegator/delegator_data_test.go`, `TestProcessInsert`, "normal_insert".
#[test]
fn the_first_rows_of_a_segment_make_it_a_growing_one() {
    let mut shard = Shard::routing(&[]);
    assert_eq!((shard.grow(&[100]), shard.growing()), (Bytes(10 * ROW_BYTES), vec![100]));
}

/// `delegator/delegator_data_test.go`, `TestProcessDelete`, where the worker is not found.
#[test]
fn a_worker_that_takes_no_delete_stops_the_shard_until_its_segment_is_loaded_again() {
    let mut shard = Shard::routing(&[(1000, 1)]);
    shard.sync(&[1000], 0);
    shard.delegator.lose_worker(NodeId(1), &mut shard.events);
    assert!(!shard.serves());
    shard.route(1000, 1, 2);
    assert!(shard.serves());
}

/// `delegator/delegator_data_test.go`, `TestReleaseSegment`.
#[test]
fn sealed_and_growing_segments_are_released_apart_and_a_repeat_does_nothing() {
    let mut shard = Shard::routing(&[(1000, 1)]);
    shard.grow(&[1001]);
    shard.release(1000, 1);
    assert_eq!((shard.routes(), shard.growing()), (vec![], vec![1001]));
    shard.delegator.release_growing(SegmentId(1001), &mut shard.events);
    shard.events.clear();
    shard.release(1000, 1);
    assert_eq!((shard.growing(), shard.events.len()), (vec![], 0));
}

/// `delegator/delegator_data_test.go`, `TestSyncTargetVersion`.
#[test]
fn a_sync_is_taken_although_its_sealed_segment_is_only_held_as_growing() {
    let mut shard = Shard::routing(&[]);
    shard.grow(&[0, 1, 2, 3, 4]);
    shard.delegator.update_version(view(5, &[2], 0), &mut shard.events);
    assert_eq!(shard.delegator.report().target_version, 5);
}

/// `delegator/delegator_data_test.go`, `TestLevel0Deletions`.
#[test]
fn l0_segments_leave_one_by_one_as_the_deletes_checkpoint_passes_them() {
    let mut deletes = Deletes::default();
    let held = [0, 1, 2].map(|deletes_compacted| {
        deletes.follow(pb::Backlog { deletes_compacted, deletes_flushed: 2, ..Default::default() });
        deletes.bytes().0 / DELETE_BYTES
    });
    assert_eq!(held, [2, 1, 0]);
}

#[test]
fn a_read_that_finds_a_worker_gone_takes_routes_offline_from_2_6() {
    let routes = |release| {
        let mut shard = Shard::routing(&[(1, 1), (2, 2)]);
        let (asked, rule) = ([SegmentId(1), SegmentId(2)], policy(release).offline_routes);
        shard.delegator.lose_read(NodeId(1), &asked, rule, &mut shard.events);
        shard.routes()
    };
    assert_eq!(routes("2.5.27"), [(1, 1), (2, 2)]);
    assert_eq!(routes("2.6.0"), [(1, 0), (2, 0)]);
}

#[test]
fn a_load_reserves_a_multiple_of_its_size_that_follows_the_release() {
    let multiple = |release| policy(release).load_reserve.factor(2.0);
    assert_eq!(["2.3.5", "2.4.18", "2.5.27", "2.6.20"].map(multiple), [1.0, 2.5, 2.0, 2.0]);
}
