//! `checkers/channel_checker_test.go`.

use shardstorm_types::event::{TaskFacts, TaskKind};
use shardstorm_types::{ChannelId, NodeId};

use super::told;
use crate::checkers::Checker;
use crate::checkers::channel::ChannelChecker;
use crate::cluster::LeaderView;
use crate::fixture::{DOCS, Fixture, channel_move, channel_task};

fn tasks(f: &Fixture) -> Vec<TaskFacts> {
    ChannelChecker { policy: f.policy.channels }.check(&mut f.round()).tasks
}

/// `TestLoadChannel`.
#[test]
fn channel_load_channel() {
    let mut f = Fixture::new(&[&[1]]);
    assert_eq!(told(&tasks(f.next(1, &[]))), ["watch on node 1, replica 1, High"]);
}

/// `TestReduceChannel`.
#[test]
fn channel_reduce_channel() {
    let (mut f, other) = (Fixture::new(&[&[1]]), ChannelId::new(DOCS, 2));
    f.current(1, &[]).delegator(1, 1, &[]);
    f.cluster.set_delegator(NodeId(1), other, Some(LeaderView::default()));
    assert_eq!(tasks(&f), [f.replica().channel_task(TaskKind::Unsubscribe, other, NodeId(1))]);
}

/// `TestRepeatedChannels`.
#[test]
fn channel_repeated_channels() {
    let mut f = Fixture::new(&[&[1, 2]]);
    f.next(1, &[1]).delegator(1, 0, &[]);
    f.delegator(2, 0, &[]).serviceable = false;
    assert_eq!(tasks(&f), []);
    f.delegator(2, 0, &[]);
    assert_eq!(tasks(&f), [channel_task(TaskKind::Unsubscribe, 1)]);
}

/// `TestReleaseDirtyChannels`.
#[test]
fn channel_release_dirty_channels() {
    let mut f = Fixture::new(&[&[1]]);
    f.node(2);
    f.delegator(1, 0, &[]);
    f.delegator(2, 0, &[]);
    assert_eq!(told(&tasks(&f)), ["unsubscribe on node 2, no replica, Normal"]);
}

/// No Go test has this. `CreateChannelTasksFromPlans` in `balance/utils.go` makes every move urgent.
#[test]
fn probe_a_duplicates_removal_does_not_displace_a_channel_move() {
    let mut f = Fixture::new(&[&[1, 2]]);
    f.next(1, &[]).delegator(1, 1, &[]);
    f.add(channel_move(1, 2)).unwrap();
    f.delegator(2, 1, &[]);
    let removal = tasks(&f).remove(0);
    assert_eq!(f.add(removal), None);
}
