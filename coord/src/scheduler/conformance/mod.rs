//! Cases of Milvus 2.6.20's tests in `querycoordv2/task`.

mod executor;
mod queues;
mod tasks;

use shardstorm_types::event::{CoordEvent, TaskEnd, TaskFacts, TaskKind};
use shardstorm_types::{NodeId, Timestamp};

use super::Order;
use crate::fixture::{Fixture, task};

fn dispatch(f: &mut Fixture, node: u64) -> Vec<Order> {
    f.scheduler.dispatch(NodeId(node), &f.cluster, Timestamp(0)).orders
}

/// Of all tasks so far.
fn ends(f: &Fixture) -> Vec<TaskEnd> {
    let end = |event: &CoordEvent| match event {
        CoordEvent::TaskEnded { end, .. } => Some(*end),
        _ => None,
    };
    f.scheduler.events.iter().filter_map(end).collect()
}

/// A task about segment 1 that names a second node.
fn task_from(kind: TaskKind, source: u64, node: u64) -> TaskFacts {
    TaskFacts { source: Some(NodeId(source)), ..task(kind, 1, node) }
}

/// Segment 1 is wanted, and the shard has a delegator on the node.
fn led_by(node: u64) -> Fixture {
    let mut f = Fixture::new(&[&[1, 2, 3]]);
    f.next(1, &[1]).delegator(node, 0, &[]);
    f
}
