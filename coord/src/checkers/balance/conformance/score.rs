//! `balance/score_based_balancer_test.go` and `assign/assign_policy_score_test.go`.

use shardstorm_types::Timestamp;
use shardstorm_types::event::TaskKind;

use super::*;
use crate::fixture::{CH1, channel_move, task};

/// A drain assigns segments by score alone, so those to assign wait on read-only node 9.
fn assigner(nodes: &[u64]) -> Fixture {
    let mut f = cluster(&[&[nodes, &[9]].concat()]);
    f.read_only(9);
    f
}

fn assigned(f: &Fixture, id: u64) -> Vec<(u64, u64)> {
    plans(f, Goal::Drain, id).0.into_iter().map(|(segment, _, to)| (segment, to)).collect()
}

/// `score_based_balancer_test.go`: `TestAssignSegment`.
#[test]
fn score_assign_segment() {
    let mut f = assigner(&[1, 2, 3]);
    f.serving(1, 1, &[(1, 1, 5), (2, 1, 10), (3, 1, 15)]).put(CH1, 9, &[1, 2, 3]);
    assert_eq!(assigned(&f, 1).iter().map(|plan| plan.1).collect::<BTreeSet<_>>().len(), 3);

    let mut f = assigner(&[1, 2]);
    f.serving(1, 1, &[(1, 1, 5), (2, 1, 10)]).put(CH1, 9, &[1, 2]);
    f.node(1).exhausted_until = Timestamp(3_600_000);
    assert_eq!(assigned(&f, 1), [(1, 2), (2, 2)]);

    let mut f = assigner(&[1, 2, 3]);
    f.serving(1, 1, &[(1, 1, 10), (3, 1, 20), (5, 1, 30), (7, 1, 5), (8, 1, 10), (9, 1, 15)]);
    f.serving(2, 1, &[(2, 1, 300), (4, 1, 180), (6, 1, 20)]).put(CH1, 9, &[7, 8, 9]);
    for node in 1..=3 {
        f.put(CH1, node, &[2 * node - 1]).put(ch(2, 1), node, &[2 * node]);
    }
    assert_eq!(assigned(&f, 1), [(7, 1), (8, 2), (9, 3)]);

    let mut f = assigner(&[1, 2, 3]);
    f.serving(1, 1, &[(1, 1, 10), (2, 1, 20), (3, 1, 40), (4, 1, 60), (5, 1, 50)]);
    f.serving(2, 1, &[(6, 1, 15), (7, 1, 10)]).put(CH1, 9, &[4, 5]).put(ch(2, 1), 9, &[6, 7]);
    for node in 1..=3 {
        f.put(CH1, node, &[node]);
    }
    assert_eq!(assigned(&f, 1), [(4, 1), (5, 2)]);
    assert_eq!(assigned(&f, 2), [(6, 1), (7, 2)]);
}

/// `score_based_balancer_test.go`: `TestAssignSegmentWithGrowing`.
#[test]
fn score_assign_segment_with_growing() {
    let mut f = assigner(&[1, 2]);
    f.settings.delegator_overload_factor = 0.3;
    f.serving(1, 1, &[(1, 1, 100), (2, 1, 100), (3, 1, 10), (4, 1, 10)]);
    f.copy(1, 1).copy(2, 2).put(CH1, 9, &[3, 4]);
    f.delegator(1, 1, &[]).growing = [(SegmentId(50), 0..50)].into();
    assert_eq!(assigned(&f, 1), [(3, 2), (4, 2)]);
}

/// `score_based_balancer_test.go`: `TestBalanceOneRound`.
#[test]
fn score_balance_one_round() {
    let mut f = cluster(&[&[1, 2]]);
    f.serving(1, 1, &[(1, 1, 10), (2, 1, 20), (3, 1, 30)]).copy(1, 1).put(CH1, 2, &[2, 3]);
    assert_eq!(even(&f, 1), (vec![(2, 2, 1)], 0));
    f.copy(1, 2).lose_copy(2, 2);
    assert_eq!(even(&f, 1), (vec![], 0));
}

/// `score_based_balancer_test.go`: `TestDelegatorPreserveMemory`.
#[test]
fn score_delegator_preserve_memory() {
    let mut f = cluster(&[&[1, 2]]);
    f.serving(1, 1, &[1, 2, 3, 4, 5].map(|id| (id, 1, 10))).copy(1, 1).put(CH1, 2, &[2, 3, 4, 5]);
    f.delegator(1, 1, &[]).growing = [(SegmentId(50), 0..10)].into();
    for (factor, expected) in [(0.0, vec![1]), (1.0, vec![]), (2.0, vec![2])] {
        f.settings.delegator_overload_factor = factor;
        let (segments, channels) = even(&f, 1);
        assert_eq!(
            (segments.iter().map(|plan| plan.2).collect::<Vec<_>>(), channels),
            (expected, 0)
        );
    }
}

/// `score_based_balancer_test.go`: `TestBalanceWithExecutingTask`.
#[test]
fn score_balance_with_executing_task() {
    let mut f = cluster(&[&[1, 2, 3]]);
    f.serving(1, 1, &[(1, 1, 10), (2, 1, 10), (3, 1, 20), (4, 1, 30), (5, 1, 30)]);
    f.copy(1, 1).copy(2, 2).put(CH1, 3, &[3, 4]);
    f.add(task(TaskKind::Load, 5, 1)).unwrap();
    assert_eq!(even(&f, 1), (vec![(3, 3, 2)], 0));
}

/// `score_based_balancer_test.go`: `TestBalanceMultiRound`.
#[test]
fn score_balance_multi_round() {
    let mut f = cluster(&[&[1, 2, 3]]);
    f.serving(1, 1, &[(1, 1, 20), (3, 1, 20)]).serving(2, 1, &[(2, 1, 20), (4, 1, 30)]);
    f.copy(1, 1).copy(2, 3).put(ch(2, 1), 1, &[2]).put(ch(2, 1), 2, &[4]);
    assert_eq!(even(&f, 1).0, [(3, 2, 3)], "first round");
    f.copy(3, 3).lose_copy(2, 3);
    assert_eq!(even(&f, 2).0, [], "second round");
}

/// `score_based_balancer_test.go`: `TestMultiReplicaBalance`.
#[test]
fn score_multi_replica_balance() {
    let mut f = cluster(&[&[1, 2], &[3, 4]]);
    f.serving(1, 4, &[1, 2, 3, 4].map(|id| (id, 1, 30))).put(CH1, 1, &[1, 2]).put(CH1, 3, &[3, 4]);
    f.lead(ch(1, 1), 1).lead(ch(1, 2), 1).lead(ch(1, 3), 3).lead(ch(1, 4), 3);
    assert_eq!(counts(&f, 1), (0, 2));
    f.lead(ch(1, 2), 2).lead(ch(1, 4), 4);
    assert_eq!(counts(&f, 1), (2, 0));
}

/// `score_based_balancer_test.go`: `TestQNMemoryCapacity`.
#[test]
fn score_qn_memory_capacity() {
    let mut f = cluster(&[&[1, 2]]);
    f.serving(1, 1, &[(1, 1, 10), (2, 1, 10), (3, 1, 20), (4, 1, 20)]);
    f.copy(1, 1).put(CH1, 2, &[2, 3, 4]).sized(1, 1024).sized(2, 1024);
    assert!(matches!(even(&f, 1).0[..], [(3 | 4, 2, 1)]), "{:?}", even(&f, 1));
    assert_eq!(even(f.sized(2, 2048), 1), (vec![(2, 2, 1)], 0));
}

/// `score_based_balancer_test.go`: `TestBalanceSegmentAndChannel`.
#[test]
fn score_balance_segment_and_channel() {
    let mut f = cluster(&[&[1, 2, 3]]);
    f.settings.balance_channel_batch_size = 5;
    f.serving(1, 3, &[1, 2, 3].map(|id| (id, 1, 10))).put(CH1, 1, &[1, 2, 3]);
    assert_eq!(counts(&f, 1).0, 2, "segments");
    for shard in 1..=3 {
        f.lead(ch(1, shard), 1);
    }
    assert_eq!(counts(&f, 1).1, 2, "channels");
}

/// `score_based_balancer_test.go`: `TestBalanceChannelOnMultiCollections`.
#[test]
fn score_balance_channel_on_multi_collections() {
    let spread = |nodes: &[u64], on_second| {
        let mut f = cluster(&[nodes]);
        for id in 1..=10 {
            f.serving(id, 1, &[]).lead(ch(id, 1), if id <= on_second { 2 } else { 1 });
        }
        f
    };
    assert!((1..=10).all(|id| counts(&spread(&[1], 0), id).1 == 0));
    assert_eq!(counts(&spread(&[1, 2], 0), 1).1, 1);
    assert_eq!(counts(&spread(&[1, 2], 1), 6).1, 1);
    assert_eq!(counts(&spread(&[1, 2], 5), 6).1, 0);
}

/// `score_based_balancer_test.go`: `TestBalanceChannelOnDifferentQN`.
#[test]
fn score_balance_channel_on_different_qn() {
    let mut f = cluster(&[&[1, 2]]);
    f.settings.balance_channel_batch_size = 10;
    f.serving(1, 5, &[]).sized(1, 1024).sized(2, 0);
    for shard in 1..=5 {
        f.lead(ch(1, shard), 1);
    }
    assert_eq!(counts(&f, 1).1, 2);
    assert_eq!(counts(f.sized(2, 4096), 1).1, 4);
}

/// `score_based_balancer_test.go`: `TestBalanceChannelOnChannelExclusive`.
#[test]
fn score_balance_channel_on_channel_exclusive() {
    let mut f = cluster(&[&[1, 2, 3]]);
    f.settings.balance_channel_batch_size = 5;
    for id in 1..=3 {
        f.serving(id, 3, &[]);
        for shard in 1..=3 {
            f.lead(ch(id, shard), id);
        }
    }
    let first = counts(&f, 1).1;
    f.lead(ch(1, 2), 2).lead(ch(1, 3), 3);
    assert_eq!([first, counts(&f, 1).1, counts(&f, 2).1, counts(&f, 3).1], [2, 0, 2, 2]);
}

/// `assign_policy_score_test.go`: `TestScoreBasedAssignPolicy_AssignSegment_PrefersLowScoreNode`.
#[test]
fn score_policy_segment_prefers_low_score_node() {
    let mut f = assigner(&[1, 2, 3]);
    f.serving(1, 1, &[(1, 1, 1000), (100, 1, 50_000), (101, 1, 50_000), (102, 1, 10_000)]);
    f.put(CH1, 1, &[100, 101]).copy(2, 102).copy(9, 1);
    assert_eq!(assigned(&f, 1), [(1, 3)]);
}

/// `ChannelTaskDelta` in `task/scheduler.go` keeps all of a task's steps, whatever dist shows.
#[test]
fn probe_a_channel_task_counts_until_it_ends() {
    let mut f = cluster(&[&[1, 2]]);
    f.next(1, &[]).delegator(1, 1, &[]);
    f.add(channel_move(1, 2)).unwrap();
    f.delegator(2, 1, &[]).serviceable = false;
    assert_eq!(f.round().pending().total(NodeId(2)).delegators, 1);
}

/// `assignSegment` and `assignChannel`, with batch sizes of 5 and 1.
#[test]
fn probe_the_size_of_a_plan_follows_the_release() {
    for (release, expected) in [
        ("milvus-2.3.5", (15, 3)),
        ("milvus-2.4.18", (6, 2)),
        ("milvus-2.6.7", (6, 2)),
        ("milvus-2.6.8", (5, 1)),
        ("milvus-2.6.10", (5, 3)),
    ] {
        let mut f = cluster_of(release, &[&[1, 2, 3, 4]]);
        let segments = Vec::from_iter((1..=20).map(|id| (id, 1, 100)));
        f.serving(1, 4, &segments).put(CH1, 1, &Vec::from_iter(1..=20));
        let segment_moves = counts(&f, 1).0;
        for shard in 1..=4 {
            f.lead(ch(1, shard), 1);
        }
        assert_eq!((segment_moves, counts(&f, 1).1), expected, "{release}");
    }
}

/// `ExecutingTaskDelta` in 2.6.19's `task/scheduler.go`, which pull request 50774 replaces.
#[test]
fn probe_a_load_that_dist_shows_counts_twice_and_unsettles_an_even_collection() {
    let moves = |release| {
        let mut f = cluster_of(release, &[&[1, 2]]);
        f.serving(1, 1, &[(1, 1, 10), (2, 1, 100), (3, 1, 110)]).copy(1, 1).copy(2, 3);
        f.add(task(TaskKind::Load, 2, 1)).unwrap();
        even(f.copy(1, 2), 1).0
    };
    assert_eq!(moves("milvus-2.6.19"), [(1, 1, 2)]);
    assert_eq!(moves("milvus-2.6.20"), []);
}

/// The sort in `AssignSegment`.
#[test]
fn probe_of_equal_segments_the_one_from_the_fuller_node_goes_first() {
    let mut f = cluster(&[&[1, 2, 3]]);
    f.settings.balance_segment_batch_size = 1;
    f.serving(1, 1, &Vec::from_iter((1..=9).map(|id| (id, 1, 100))));
    f.put(CH1, 1, &[1, 2, 3, 4]).put(CH1, 2, &[5, 6, 7, 8, 9]);
    assert_eq!(even(&f, 1).0, [(5, 2, 3)]);
}

/// `AssignSegment` scores only the nodes that pass its filter, and tests only a source with a score.
#[test]
fn probe_a_move_off_an_exhausted_node_need_not_be_worth_it() {
    let mut f = cluster(&[&[1, 2]]);
    assert_eq!(even(f.serving(1, 1, &[(1, 1, 100)]).copy(1, 1), 1).0, []);
    f.node(1).exhausted_until = Timestamp(30_000);
    assert_eq!(even(&f, 1).0, [(1, 1, 2)]);
}

/// `hasEnoughBenefit` in 2.3.5. The scores are 2,310 and 2,200, and 2,310 and 2,211.
#[test]
fn probe_the_oldest_tolerance_is_a_twentieth_of_the_destinations_score() {
    let moves = |rows| {
        let mut f = cluster_of("milvus-2.3.5", &[&[1, 2]]);
        f.serving(1, 1, &[(1, 1, 10), (2, 1, 2090), (3, 1, rows)]);
        even(f.put(CH1, 1, &[1, 2]).copy(2, 3), 1).0.len()
    };
    assert_eq!([2000, 2010].map(moves), [1, 0]);
}
