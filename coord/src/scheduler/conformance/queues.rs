//! `task_test.go`: which tasks are admitted, and which a node's dispatch reaches in what order.

use shardstorm_types::NodeId;
use shardstorm_types::event::TaskFacts;
use shardstorm_types::event::TaskKind::{Load, MoveSegment, SetRoute, Watch};

use super::{dispatch, led_by, task_from};
use crate::fixture::{Fixture, channel_task, task};
use crate::scheduler::Action;
use crate::scheduler::Priority::{High, Low, Normal};

/// `TestSubmitDuplicateSubscribeChannelTask`.
#[test]
fn task_submit_duplicate_subscribe_channel_task() {
    assert_eq!(led_by(3).add(channel_task(Watch, 3)), None);
}

fn only_a_higher_priority_replaces(offered: &TaskFacts) {
    let mut f = Fixture::new(&[&[1, 2, 3]]);
    let admitted = [Normal, Normal, Low, High]
        .map(|priority| f.scheduler.add_at(priority, offered.clone(), &f.cluster).is_some());
    assert_eq!((admitted, f.scheduler.task_count()), ([true, false, false, true], 1));
}

/// `TestSegmentTaskReplace`.
#[test]
fn task_segment_task_replace() {
    only_a_higher_priority_replaces(&task(Load, 1, 3));
}

/// `TestChannelTaskReplace`.
#[test]
fn task_channel_task_replace() {
    only_a_higher_priority_replaces(&channel_task(Watch, 3));
}

/// The segments of the steps that the node's dispatch sends.
fn sent(f: &mut Fixture, node: u64) -> Vec<u64> {
    dispatch(f, node).iter().map(|order| order.task.key.segment().unwrap().0).collect()
}

/// `TestNodeTaskQueueRangeByNodePriority`.
#[test]
fn task_node_task_queue_range_by_node_priority() {
    let mut f = led_by(1);
    for (segment, priority) in [(400, Low), (401, Normal), (402, High)] {
        f.scheduler.add_at(priority, task(Load, segment, 1), &f.cluster).unwrap();
    }
    assert_eq!(sent(&mut f, 1), [402, 401, 400]);
}

/// `TestNodeTaskQueueNodeBucketing`.
#[test]
fn task_node_task_queue_node_bucketing() {
    let mut f = led_by(1);
    for (segment, node) in [(100, 1), (101, 2), (102, 1)] {
        f.add(task(Load, segment, node)).unwrap();
    }
    assert_eq!([3, 2, 1].map(|node| sent(&mut f, node)), [vec![], vec![101], vec![100, 102]]);
}

/// The dispatch of either node sends the first step, which is for node 1. Its end frees both.
fn both_nodes_reach(offered: &TaskFacts, first: Action) {
    for node in [1, 2] {
        let mut f = led_by(1);
        f.copy(2, 1).add(offered.clone()).unwrap();
        assert!(dispatch(&mut f, 3).is_empty());
        let orders = dispatch(&mut f, node);
        let steps: Vec<_> = orders.iter().map(|order| (order.action, order.node.0)).collect();
        assert_eq!(steps, [(first, 1)]);
        f.scheduler.remove_node(NodeId(node));
        assert!(f.scheduler.is_idle_for(NodeId(3 - node)));
    }
}

/// `TestNodeTaskQueueMoveTaskDualNode`.
#[test]
fn task_node_task_queue_move_task_dual_node() {
    both_nodes_reach(&task_from(MoveSegment, 2, 1), Action::Grow);
}

/// `TestNodeTaskQueueLeaderActionDualNode`.
#[test]
fn task_node_task_queue_leader_action_dual_node() {
    both_nodes_reach(&task_from(SetRoute, 2, 1), Action::SetRoute);
}
