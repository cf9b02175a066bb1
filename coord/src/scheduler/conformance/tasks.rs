//! `task_test.go`: each kind of task from its admission to its end.

use shardstorm_types::event::TaskEnd::{self, Cancelled, Failed, Succeeded};
use shardstorm_types::event::TaskFacts;
use shardstorm_types::event::TaskKind::{
    Load, LoadIndex, MoveSegment, Release, ReleaseGrowing, RemoveRoute, SetRoute, Unsubscribe,
    Watch,
};
use shardstorm_types::{ErrorCode, NodeId, SegmentId};

use super::{dispatch, ends, led_by, task_from};
use crate::fixture::{CH1, Fixture, channel_move, channel_task, task};
use crate::scheduler::Action;

/// The actions that a dispatch sent, and the ends of all tasks so far.
type Turn = (Vec<Action>, Vec<TaskEnd>);

const WAITS: Turn = (Vec::new(), Vec::new());
const TURNED_READ_ONLY: TaskEnd = Cancelled(ErrorCode::NodeStateUnexpected);

/// Dispatches, and answers each order with success.
fn turn(f: &mut Fixture, node: u64) -> Turn {
    let orders = dispatch(f, node);
    orders.iter().for_each(|order| f.scheduler.answer(order, None));
    (orders.iter().map(|order| order.action).collect(), ends(f))
}

fn sends(action: Action) -> Turn {
    (vec![action], Vec::new())
}

fn ended(end: TaskEnd) -> Turn {
    (Vec::new(), vec![end])
}

fn with(task: TaskFacts, leader: u64) -> Fixture {
    let mut f = led_by(leader);
    f.add(task).unwrap();
    f
}

/// `TestSubscribeChannelTask`.
#[test]
fn task_subscribe_channel_task() {
    let mut f = Fixture::new(&[&[1, 2, 3]]);
    f.next(1, &[]).add(channel_task(Watch, 3)).unwrap();
    assert_eq!(turn(&mut f, 3), sends(Action::Watch));
    f.delegator(3, 0, &[]).serviceable = false;
    assert_eq!(turn(&mut f, 3), ended(Succeeded));
}

/// `TestUnsubscribeChannelTask`: a delegator that dist shows.
#[test]
fn task_unsubscribe_channel_task() {
    let mut f = with(channel_task(Unsubscribe, 1), 1);
    assert_eq!(turn(&mut f, 1), sends(Action::Unsubscribe));
    f.cluster.set_delegator(NodeId(1), CH1, None);
    assert_eq!(turn(&mut f, 1), ended(Succeeded));
}

/// `TestUnsubscribeChannelTask`: one that it does not show needs no call.
#[test]
fn task_unsubscribe_absent_channel_task() {
    assert_eq!(turn(&mut with(channel_task(Unsubscribe, 1), 2), 1), ended(Succeeded));
}

/// `TestSegmentTaskWaitsDistAfterLoadRPC`.
#[test]
fn task_segment_task_waits_dist_after_load_rpc() {
    let mut f = with(task(Load, 1, 3), 3);
    assert_eq!([turn(&mut f, 3), turn(&mut f, 3)], [sends(Action::Grow), WAITS]);
    assert_eq!(turn(f.copy(3, 1), 3), ended(Succeeded));
}

/// `TestSegmentActionFinishStates`: an update needs its answer, and nothing of dist.
#[test]
fn task_segment_action_finish_states() {
    let mut f = with(task(LoadIndex, 1, 3), 3);
    let order = dispatch(&mut f, 3).remove(0);
    assert_eq!(turn(&mut f, 3), WAITS);
    f.scheduler.answer(&order, None);
    assert_eq!(turn(&mut f, 3), ended(Succeeded));
}

/// `TestLoadSegmentTaskFailed`.
#[test]
fn task_load_segment_task_failed() {
    let mut f = with(task(Load, 1, 3), 3);
    let order = dispatch(&mut f, 3).remove(0);
    f.scheduler.answer(&order, Some(ErrorCode::ServiceInternal));
    assert_eq!(f.scheduler.task_count(), 1);
    assert_eq!(turn(&mut f, 3), ended(Failed(ErrorCode::ServiceInternal)));
}

/// `TestSegmentTaskWaitsDistAfterReleaseRPC`.
#[test]
fn task_segment_task_waits_dist_after_release_rpc() {
    let mut f = with(task(Release, 1, 3), 3);
    assert_eq!([turn(f.copy(3, 1), 3), turn(&mut f, 3)], [sends(Action::Reduce), WAITS]);
    f.lose_copy(3, 1);
    assert_eq!(turn(&mut f, 3), ended(Succeeded));
}

fn releasing_growing() -> Fixture {
    let release = led_by(3).replica().segment_task(ReleaseGrowing, CH1, SegmentId(1), NodeId(3));
    with(release, 3)
}

/// `TestReleaseGrowingSegmentTask`: the call is sent although dist shows no such segment.
#[test]
fn task_release_growing_segment_task() {
    let mut f = releasing_growing();
    assert_eq!(turn(&mut f, 3), sends(Action::ReduceGrowing));
    assert_eq!(turn(&mut f, 3), ended(Succeeded));
}

/// `TestStreamingReduceWaitsForGrowingSegmentDist`.
#[test]
fn task_streaming_reduce_waits_for_growing_segment_dist() {
    let mut f = releasing_growing();
    f.delegator(3, 0, &[]).growing = [(SegmentId(1), 0..1)].into();
    assert_eq!([turn(&mut f, 3), turn(&mut f, 3)], [sends(Action::ReduceGrowing), WAITS]);
    f.delegator(3, 0, &[]);
    assert_eq!(turn(&mut f, 3), ended(Succeeded));
}

/// `TestMoveSegmentTask`.
#[test]
fn task_move_segment_task() {
    let mut f = led_by(1);
    f.copy(2, 1).add(task_from(MoveSegment, 2, 3)).unwrap();
    assert_eq!(turn(&mut f, 3), sends(Action::Grow));
    assert_eq!(turn(f.copy(3, 1), 2), sends(Action::Reduce));
    f.lose_copy(2, 1);
    assert_eq!(turn(&mut f, 2), ended(Succeeded));
}

/// `TestExecutor_MoveSegmentTask`: a move holds on to the leader of its first step.
#[test]
fn task_executor_move_segment_task() {
    let mut f = led_by(1);
    let offered = task_from(MoveSegment, 2, 3);
    let id = f.copy(2, 1).add(offered.clone()).unwrap();
    let keeps_leader = |f: &mut Fixture| {
        let leader = f.cluster.leader_for(&offered).unwrap();
        f.scheduler.keep_leader(id, leader)
    };
    assert!(keeps_leader(&mut f) && keeps_leader(&mut f));
    f.delegator(2, 0, &[]);
    assert!(!keeps_leader(&mut f) && f.policy.executor.move_keeps_leader);
}

/// `TestBalanceChannelTask`, with the nodes swapped: here the higher id has the newer delegator.
#[test]
fn task_balance_channel_task() {
    let mut f = with(channel_move(1, 2), 1);
    assert_eq!(turn(&mut f, 2), sends(Action::Watch));
    f.delegator(2, 1, &[]);
    assert_eq!(turn(&mut f, 1), sends(Action::Unsubscribe));
    f.cluster.set_delegator(NodeId(1), CH1, None);
    assert_eq!(turn(&mut f, 1), ended(Succeeded));
}

/// `TestLeaderTaskSet`.
#[test]
fn task_leader_task_set() {
    let mut f = with(task_from(SetRoute, 3, 3), 3);
    assert_eq!(turn(&mut f, 3), sends(Action::SetRoute));
    f.delegator(3, 0, &[(1, 3)]);
    assert_eq!(turn(&mut f, 3), ended(Succeeded));
}

/// `TestLeaderTaskRemove`.
#[test]
fn task_leader_task_remove() {
    let mut f = with(task(RemoveRoute, 1, 3), 3);
    f.delegator(3, 0, &[(1, 3)]);
    assert_eq!(turn(&mut f, 3), sends(Action::RemoveRoute));
    f.delegator(3, 0, &[]);
    assert_eq!(turn(&mut f, 3), ended(Succeeded));
}

/// `TestLeaderTaskUsesLeaderExecutor`: the route's worker is gone.
#[test]
fn task_leader_task_uses_leader_executor() {
    let mut f = led_by(1);
    f.cluster.remove_node(NodeId(2));
    f.add(task_from(RemoveRoute, 2, 1)).unwrap();
    assert_eq!([turn(&mut f, 1), turn(&mut f, 1)], [sends(Action::RemoveRoute), ended(Succeeded)]);
}

/// `TestNoExecutor`.
#[test]
fn task_no_executor() {
    let mut f = with(task(Load, 1, 9), 1);
    assert_eq!(turn(&mut f, 9), ended(Cancelled(ErrorCode::NodeNotFound)));
}

/// `TestLeaderTaskStaleByRONode`.
#[test]
fn task_leader_task_stale_by_ro_node() {
    let first_turn = |kind, node| turn(with(task_from(kind, 3, 1), 1).read_only(node), 1);
    assert_eq!(first_turn(SetRoute, 3), sends(Action::SetRoute));
    assert_eq!(first_turn(RemoveRoute, 1), sends(Action::RemoveRoute));
    assert_eq!(first_turn(SetRoute, 1), ended(TURNED_READ_ONLY));
}

/// `TestTaskStaleByRONode`.
#[test]
fn task_stale_by_ro_node() {
    assert_eq!(turn(with(task(Load, 1, 3), 3).read_only(3), 3), ended(TURNED_READ_ONLY));
    let mut f = with(task(Load, 1, 3), 3);
    let replica = &mut f.collection().replicas[0];
    replica.streaming.ro.extend(replica.workers.rw.take(&NodeId(3)));
    assert_eq!(turn(&mut f, 3), ended(TURNED_READ_ONLY));
    assert_eq!(turn(with(task(Release, 1, 3), 3).read_only(3), 3), sends(Action::Reduce));
}

/// `TestTaskStaleBySegmentInDist`.
#[test]
fn task_stale_by_segment_in_dist() {
    let first_turn = |kind| turn(with(task(kind, 1, 3), 3).copy(3, 1), 3);
    assert_eq!(first_turn(Load), ended(Cancelled(ErrorCode::SegmentReduplicate)));
    assert_eq!(first_turn(Release), sends(Action::Reduce));
}
