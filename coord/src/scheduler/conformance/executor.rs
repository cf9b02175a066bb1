//! `executor_test.go`: a node's two pools of slots.

use std::ops::Range;
use std::sync::Arc;

use shardstorm_types::event::TaskKind::{self, Load, SetRoute, Watch};
use shardstorm_types::{ChannelId, MilvusSettings, NodeId};

use super::dispatch;
use crate::fixture::{DOCS, Fixture, task};
use crate::scheduler::{Order, Scheduler};

/// Node 1 has not told of its CPUs.
fn capped(task_execution_cap: u32, channel_task_cap_fraction: f64) -> Fixture {
    let mut f = Fixture::new(&[&[1]]);
    f.next(1, &[]).node(1).dist.cpus = 0;
    let settings =
        MilvusSettings { task_execution_cap, channel_task_cap_fraction, ..Default::default() };
    f.scheduler = Scheduler::new(Arc::new(settings), f.policy.tasks);
    f
}

/// Offers a task for each of these shards or segments, and returns the steps that get a slot.
fn offer(f: &mut Fixture, kind: TaskKind, ids: Range<u32>) -> Vec<Order> {
    for id in ids {
        let offered = match kind {
            Watch => f.replica().channel_task(kind, ChannelId::new(DOCS, id), NodeId(1)),
            _ => task(kind, id.into(), 1),
        };
        f.add(offered).unwrap();
    }
    dispatch(f, 1)
}

/// How many watches, and how many loads, the node runs at once.
fn pools(cap: u32, fraction: f64) -> [usize; 2] {
    let mut f = capped(cap, fraction);
    [Watch, Load].map(|kind| offer(&mut f, kind, 1..300).len())
}

/// `TestExecutorCapacity`, `GetChannelTaskCap`.
#[test]
fn executor_channel_task_cap() {
    assert_eq!(pools(256, 0.1), [26, 230]);
}

/// `TestExecutorCapacity`, `GetChannelTaskCap_SmallTotal`.
#[test]
fn executor_channel_task_cap_small_total() {
    assert_eq!(pools(5, 0.1), [1, 4]);
}

/// `TestExecutorCapacity`, `GetNonChannelTaskCap_MinOne`.
#[test]
fn executor_non_channel_task_cap_min_one() {
    assert_eq!(pools(5, 1.0), [5, 1]);
}

/// `TestExecutorChannelPoolCapacity`.
#[test]
fn executor_channel_pool_capacity() {
    let mut f = capped(5, 0.4);
    let offers = [(Watch, 1..3), (Watch, 3..4), (Load, 1..2)];
    assert_eq!(offers.map(|(kind, ids)| offer(&mut f, kind, ids).len()), [2, 0, 1]);
}

/// `TestExecutorNonChannelPoolCapacity`.
#[test]
fn executor_non_channel_pool_capacity() {
    let mut f = capped(5, 0.4);
    let offers = [(Load, 1..4), (Load, 4..5), (Watch, 1..2)];
    assert_eq!(offers.map(|(kind, ids)| offer(&mut f, kind, ids).len()), [3, 0, 1]);
}

/// `TestExecutorRemoveTaskDecrementsCorrectPool`.
#[test]
fn executor_remove_task_decrements_correct_pool() {
    let mut f = capped(10, 0.5);
    let [watch, load] = [Watch, Load].map(|kind| offer(&mut f, kind, 1..2).remove(0));
    assert_eq!(f.scheduler.busy_slots(NodeId(1)), [1, 1]);
    f.scheduler.answer(&watch, None);
    assert_eq!(f.scheduler.busy_slots(NodeId(1)), [1, 0]);
    f.scheduler.answer(&load, None);
    assert_eq!(f.scheduler.busy_slots(NodeId(1)), [0, 0]);
}

/// `TestExecutorDeadlockReproduction`.
#[test]
fn executor_deadlock_reproduction() {
    let mut f = capped(5, 0.4);
    let offers = [(Watch, 1..6), (SetRoute, 1..2), (Watch, 6..7)];
    assert_eq!(offers.map(|(kind, ids)| offer(&mut f, kind, ids).len()), [2, 1, 0]);
}
