//! Cases of Milvus 2.6.20's tests of the checkers. Paths are under `internal/querycoordv2`.

mod channel;
mod leader;
mod segment;

use shardstorm_types::event::{TaskFacts, TaskKind};
use shardstorm_types::{ChannelId, CollectionId, NodeId, SegmentId, TaskId};

use crate::fixture::{DOCS, Fixture, LOGS, channel_task, summary, task};
use crate::scheduler::Priority;

/// Each task with its replica and priority.
fn told(tasks: &[TaskFacts]) -> Vec<String> {
    let tell = |(task, line): (&TaskFacts, String)| {
        let replica = task.key.replica().map_or("no replica".to_owned(), |id| id.to_string());
        format!("{line}, {replica}, {:?}", Priority::of(task))
    };
    tasks.iter().zip(summary(tasks)).map(tell).collect()
}

/// `task/task_test.go`, `TestSegmentTaskDeltaWithDistFilter`.
#[test]
fn task_segment_task_delta_with_dist_filter() {
    let mut f = Fixture::new(&[&[1, 2, 3]]);
    let rows = |f: &Fixture, node| f.round().pending().of_collection(DOCS, NodeId(node)).rows;
    f.current(1, &[101, 102]).add(task(TaskKind::Load, 101, 2)).unwrap();
    assert_eq!((rows(&f, 2), rows(&f, 3)), (100, 0));
    assert_eq!(rows(f.copy(2, 101), 2), 0);
    f.copy(1, 102).add(task(TaskKind::Release, 102, 1)).unwrap();
    assert_eq!(rows(&f, 1), -100);
    f.lose_copy(1, 102);
    assert_eq!(rows(&f, 1), 0);
    f.add(channel_task(TaskKind::Watch, 2)).unwrap();
    assert_eq!(f.round().pending().total(NodeId(2)).delegators, 1);
}

/// Offers a load and a watch, both on `node`.
fn grow(f: &mut Fixture, id: CollectionId, segment: u64, node: u64) -> [Option<TaskId>; 2] {
    let replica = f.cluster.replicas(id).next().unwrap();
    let (node, segment) = (NodeId(node), SegmentId(segment));
    let load = replica.segment_task(TaskKind::Load, ChannelId::new(id, 1), segment, node);
    let watch = replica.channel_task(TaskKind::Watch, ChannelId::new(id, 2), node);
    [load, watch].map(|task| f.add(task))
}

/// `task/task_test.go`, `TestCalculateTaskDelta`.
#[test]
fn task_calculate_task_delta() {
    let mut f = Fixture::new(&[&[1, 2, 3]]);
    f.current(1, &[1]).other_collection(LOGS, 3, &[2]);
    assert!(
        [grow(&mut f, DOCS, 1, 1), grow(&mut f, LOGS, 2, 2)].iter().flatten().all(Option::is_some)
    );
    let deltas = |f: &Fixture, node| {
        let (round, node) = (f.round(), NodeId(node));
        let pending = round.pending();
        [pending.of_collection(DOCS, node), pending.of_collection(LOGS, node), pending.total(node)]
            .map(|delta| (delta.rows, delta.delegators))
    };
    assert_eq!(deltas(&f, 1), [(100, 1), (0, 0), (100, 1)]);
    assert_eq!(deltas(&f, 2), [(0, 0), (100, 1), (100, 1)]);
    f.scheduler.remove_node(NodeId(1));
    assert_eq!((deltas(&f, 1), deltas(&f, 2)[2]), ([(0, 0); 3], (100, 1)));
}
