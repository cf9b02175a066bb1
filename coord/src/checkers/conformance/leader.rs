//! `checkers/leader_checker_test.go`.

use super::told;
use crate::checkers::Checker;
use crate::checkers::leader::LeaderChecker;
use crate::fixture::Fixture;

/// A task, and the worker that it names.
type Change = (String, Option<u64>);

fn changes(f: &Fixture) -> Vec<Change> {
    let tasks = LeaderChecker.check(&mut f.round()).tasks;
    told(&tasks).into_iter().zip(tasks.iter().map(|task| task.source.map(|node| node.0))).collect()
}

fn route_of_1_to(worker: u64) -> [Change; 1] {
    [("set-route segment 1 on node 2, replica 1, Low".to_owned(), Some(worker))]
}

fn removal_of_3() -> [Change; 1] {
    [("remove-route segment 3 on node 2, replica 1, Low".to_owned(), None)]
}

/// `TestSyncLoadedSegments`.
#[test]
fn leader_sync_loaded_segments() {
    let mut f = Fixture::new(&[&[1, 2]]);
    assert_eq!(changes(&f), []);
    f.current(1, &[1]).copy(1, 1).delegator(2, 1, &[]);
    assert_eq!(changes(&f), route_of_1_to(1));
    f.lose_copy(1, 1);
    f.copy(2, 1).delegator(2, 1, &[(1, 1)]);
    assert_eq!(changes(&f), route_of_1_to(2));
}

/// `TestStoppingNode`.
#[test]
fn leader_stopping_node() {
    let mut f = Fixture::new(&[&[1, 2]]);
    f.current(1, &[1]).copy(1, 1).read_only(2).delegator(2, 1, &[]);
    assert_eq!(changes(&f), []);
}

/// `TestIgnoreSyncLoadedSegments`.
#[test]
fn leader_ignore_sync_loaded_segments() {
    let mut f = Fixture::new(&[&[1, 2]]);
    f.current(1, &[1]).next(2, &[1]).copy(1, 1).copy(1, 2).delegator(2, 1, &[]);
    assert_eq!(changes(&f), route_of_1_to(1));
}

/// `TestSyncLoadedSegmentsWithReplicas`.
#[test]
fn leader_sync_loaded_segments_with_replicas() {
    let mut f = Fixture::new(&[&[1, 2], &[3, 4]]);
    f.current(1, &[1]).copy(1, 1).copy(4, 1).delegator(2, 1, &[]);
    f.delegator(4, 1, &[(1, 4)]);
    assert_eq!(changes(&f), route_of_1_to(1));
}

/// `TestSyncRemovedSegments`.
#[test]
fn leader_sync_removed_segments() {
    let mut f = Fixture::new(&[&[1, 2]]);
    f.current(1, &[]).delegator(2, 1, &[(3, 1)]);
    assert_eq!(changes(&f), removal_of_3());
}

/// `TestIgnoreSyncRemovedSegments`.
#[test]
fn leader_ignore_sync_removed_segments() {
    let mut f = Fixture::new(&[&[1, 2]]);
    f.next(1, &[2]).delegator(2, 0, &[(2, 2), (3, 2)]);
    assert_eq!(changes(&f), removal_of_3());
}
