//! `assign/assign_policy_roundrobin_test.go`, and the placement of older releases.

use shardstorm_types::event::TaskKind;

use super::*;
use crate::checkers::Checker;
use crate::checkers::channel::ChannelChecker;
use crate::checkers::segment::SegmentChecker;
use crate::fixture::{CH1, summary, task};

fn segment_tasks(f: &Fixture) -> Vec<TaskFacts> {
    SegmentChecker::new(f.policy.segments).check(&mut f.round()).tasks
}

fn all_stopping(f: &mut Fixture) -> &Fixture {
    for node in f.cluster.nodes.values_mut() {
        node.is_stopping = true;
    }
    f
}

fn per_node(tasks: &[TaskFacts], nodes: u64) -> Vec<usize> {
    (1..=nodes).map(|node| tasks.iter().filter(|task| task.node.0 == node).count()).collect()
}

/// `assign_policy_roundrobin_test.go`: `TestRoundRobinAssignPolicy_AssignSegment_EvenDistribution`.
#[test]
fn round_robin_segment_even_distribution() {
    let mut f = cluster(&[&[1, 2, 3]]);
    f.next(1, &Vec::from_iter(1..=9)).lead(CH1, 1);
    assert_eq!(per_node(&segment_tasks(&f), 3), [3, 3, 3]);
}

/// `assign_policy_roundrobin_test.go`: `TestRoundRobinAssignPolicy_AssignSegment_SortBySegmentCountOnly`.
#[test]
fn round_robin_segment_sort_by_segment_count_only() {
    let mut f = cluster(&[&[1, 2]]);
    f.next(1, &Vec::from_iter(1..=12)).lead(CH1, 1);
    f.put(CH1, 1, &Vec::from_iter(2..=11)).copy(2, 12);
    assert_eq!(summary(&segment_tasks(&f)), ["load segment 1 on node 2"]);
}

/// `assign_policy_roundrobin_test.go`: `TestRoundRobinAssignPolicy_AssignSegment_AllNodesNotNormal`.
#[test]
fn round_robin_segment_all_nodes_not_normal() {
    let mut f = cluster(&[&[1, 2]]);
    f.next(1, &[1]).lead(CH1, 1);
    assert_eq!(segment_tasks(all_stopping(&mut f)).len(), 1);
}

/// `assign_policy_roundrobin_test.go`: `TestRoundRobinAssignPolicy_AssignSegment_BatchLimitOnlyForBalance`.
#[test]
fn round_robin_segment_batch_limit_only_for_balance() {
    let mut f = cluster(&[&[1, 2]]);
    f.settings.balance_segment_batch_size = 2;
    f.next(1, &[1, 2, 3, 4, 5]).lead(CH1, 1);
    assert_eq!(segment_tasks(&f).len(), 5, "no batch limit");
    assert_eq!(segment_tasks(all_stopping(&mut f)).len(), 5, "onto stopping nodes");
}

/// `assign_policy_roundrobin_test.go`: `TestRoundRobinAssignPolicy_AssignChannel_EvenDistribution`.
/// The checker gives the policy one channel at a time, so here each watch is admitted before the next.
#[test]
fn round_robin_channel_even_distribution() {
    let mut f = cluster(&[&[1, 2, 3]]);
    f.wanting(6, &[]);
    let mut admitted = Vec::new();
    for shard in 1..=6 {
        let offered = ChannelChecker { policy: f.policy.channels }.check(&mut f.round()).tasks;
        let watch = f.replica().channel_task(TaskKind::Watch, ch(1, shard), offered[0].node);
        f.add(watch.clone()).unwrap();
        admitted.push(watch);
    }
    assert_eq!(per_node(&admitted, 3), [2, 2, 2]);
}

/// `calculateSegmentLoad`, before and after pull request 50774.
#[test]
fn probe_open_tasks_do_not_count_in_the_placement_of_missing_segments() {
    let placed = |release| {
        let mut f = cluster_of(release, &[&[1, 2]]);
        f.next(1, &[1, 2]).lead(CH1, 1).add(task(TaskKind::Load, 1, 1)).unwrap();
        segment_tasks(&f)[0].node
    };
    assert_eq!(placed("milvus-2.6.20"), NodeId(1));
    assert_eq!(placed("milvus-2.6.19"), NodeId(2));
}

/// 2.6.9's segment checker calls the balancer's `AssignSegment`. Node 2 has more segments, and fewer rows.
#[test]
fn probe_older_releases_place_the_largest_segment_first_on_the_lowest_score() {
    let placed = |release| {
        let mut f = cluster_of(release, &[&[1, 2]]);
        f.settings.delegator_overload_factor = 0.0;
        f.wanting(1, &[(1, 1, 100), (2, 1, 10), (3, 1, 10), (4, 1, 50), (5, 1, 70), (6, 1, 60)]);
        summary(&segment_tasks(f.lead(CH1, 1).copy(1, 1).put(CH1, 2, &[2, 3])))
    };
    let by_score =
        [(5, 2), (6, 2), (4, 1)].map(|(id, to)| format!("load segment {id} on node {to}"));
    assert_eq!(placed("milvus-2.3.5"), by_score);
    assert_eq!(placed("milvus-2.6.9"), by_score);
    assert!(placed("milvus-2.6.10")[0].ends_with("node 1"));
}
