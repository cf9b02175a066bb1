//! `checkers/segment_checker_test.go`.

use std::sync::Arc;

use shardstorm_types::SegmentId;
use shardstorm_types::event::TaskFacts;

use super::told;
use crate::checkers::Checker;
use crate::checkers::segment::SegmentChecker;
use crate::fixture::{CH1, DOCS, Fixture};

fn tasks(f: &Fixture) -> Vec<TaskFacts> {
    SegmentChecker::new(f.policy.segments).check(&mut f.round()).tasks
}

/// `TestLoadSegments`.
#[test]
fn segment_load_segments() {
    let mut f = Fixture::new(&[&[1, 2]]);
    f.next(1, &[1]).delegator(2, 0, &[]);
    assert_eq!(told(&tasks(&f)), ["load segment 1 on node 1, replica 1, Normal"]);
}

/// `TestSkipLoadSegments`: the shard has no delegator.
#[test]
fn segment_skip_load_segments() {
    assert_eq!(tasks(Fixture::new(&[&[1, 2]]).next(1, &[1])), []);
}

/// `TestReleaseSegments`.
#[test]
fn segment_release_segments() {
    let mut f = Fixture::new(&[&[1, 2]]);
    f.next(1, &[]).copy(1, 2).delegator(2, 0, &[]);
    assert_eq!(told(&tasks(&f)), ["release segment 2 on node 1, replica 1, Normal"]);
}

/// `TestReleaseRepeatedSegments`.
#[test]
fn segment_release_repeated_segments() {
    let mut f = Fixture::new(&[&[1, 2]]);
    f.next(1, &[1]).copy(1, 1).copy(2, 1).delegator(2, 0, &[(1, 2)]);
    assert_eq!(told(&tasks(&f)), ["release-duplicate segment 1 on node 1, replica 1, Low"]);
    f.delegator(2, 0, &[(1, 1)]);
    assert_eq!(tasks(&f), []);
}

/// `TestReleaseDirtySegments`.
#[test]
fn segment_release_dirty_segments() {
    let mut f = Fixture::new(&[&[1]]);
    f.node(2);
    f.next(1, &[1]).copy(2, 1).delegator(2, 0, &[(1, 2)]);
    assert_eq!(told(&tasks(&f)), ["release segment 1 on node 2, no replica, Normal"]);
}

/// Current has version 5 and its checkpoint at 10. Each growing segment is given with its start.
fn growing(version: u64, segments: &[(u64, u64)]) -> Fixture {
    let mut f = Fixture::new(&[&[1, 2]]);
    f.current(5, &[3]).next(6, &[3]).copy(2, 3);
    f.delegator(2, version, &[(3, 2)]).growing =
        segments.iter().map(|&(id, start)| (SegmentId(id), start..start + 1)).collect();
    f
}

fn release_of_growing(id: u64) -> String {
    format!("release-growing segment {id} on node 2, replica 1, Normal")
}

/// `TestReleaseGrowingSegments`.
#[test]
fn segment_release_growing_segments() {
    let f = growing(5, &[(2, 2), (3, 3), (4, 11)]);
    assert_eq!(told(&tasks(&f)), [2, 3].map(release_of_growing));
}

/// `TestReleaseCompactedGrowingSegments`.
#[test]
fn segment_release_compacted_growing_segments() {
    let mut f = growing(5, &[(4, 11)]);
    let current = Arc::make_mut(f.collection().current.as_mut().unwrap());
    current.channels.get_mut(&CH1).unwrap().dropped = vec![SegmentId(4)];
    assert_eq!(told(&tasks(&f)), [release_of_growing(4)]);
}

/// `TestSkipReleaseGrowingSegments`.
#[test]
fn segment_skip_release_growing_segments() {
    assert_eq!(tasks(&growing(4, &[(2, 2)])), []);
    assert_eq!(told(&tasks(&growing(5, &[(2, 2)]))), [release_of_growing(2)]);
}

/// `TestReleaseDroppedSegments`.
#[test]
fn segment_release_dropped_segments() {
    let mut f = Fixture::new(&[&[1]]);
    f.copy(1, 1).cluster.remove_collection(DOCS);
    assert_eq!(told(&tasks(&f)), ["release segment 1 on node 1, no replica, Normal"]);
}

/// `TestFilterOutExistedOnLeader`. Newer copies on node 3 make the three others duplicates.
#[test]
fn segment_filter_out_existed_on_leader() {
    let mut f = Fixture::new(&[&[1, 2, 3]]);
    f.next(1, &[1, 2, 3]).copy(1, 1).copy(2, 2).copy(1, 3).copy(3, 1).copy(3, 2).copy(3, 3);
    let gone = |f: &Fixture| -> Vec<_> {
        tasks(f).iter().map(|task| task.key.segment().unwrap().0).collect()
    };
    assert!(gone(&f).is_empty());
    f.delegator(1, 0, &[(1, 1)]);
    assert_eq!(gone(&f), [2, 3]);
    f.delegator(2, 0, &[(2, 2)]);
    assert_eq!(gone(&f), [3]);
    f.delegator(1, 0, &[(3, 2)]);
    assert_eq!(gone(&f), [1, 3]);
}

/// `TestFilterOutSegmentInUse`.
#[test]
fn segment_filter_out_segment_in_use() {
    let is_released = |versions: &[u64]| {
        let mut f = Fixture::new(&[&[1, 2]]);
        f.current(5, &[]).next(6, &[]).copy(1, 1);
        (1..).zip(versions).for_each(|(node, &version)| _ = f.delegator(node, version, &[]));
        !tasks(&f).is_empty()
    };
    let cases: [&[u64]; 5] = [&[], &[4], &[5], &[5, 0], &[4, 5]];
    assert_eq!(cases.map(is_released), [false, false, true, true, false]);
}
