//! `checkers/balance_checker_test.go` and `balance/stopping_balancer_test.go`.

use shardstorm_types::event::TaskKind;
use shardstorm_types::{Seed, Timestamp};

use super::*;
use crate::checkers::balance::Balancer;
use crate::checkers::{Checker, Round};
use crate::fixture::{CH1, channel_move, task};

/// `stopping_balancer_test.go`: `TestBalanceReplica_NoRONodes`.
#[test]
fn stopping_no_ro_nodes() {
    assert_eq!(plans(cluster(&[&[1, 2, 3]]).serving(1, 1, &[]), Goal::Drain, 1), (vec![], 0));
}

/// `stopping_balancer_test.go`: `TestBalanceReplica_WithRONodes`.
#[test]
fn stopping_with_ro_nodes() {
    let mut f = cluster(&[&[1, 2, 3, 4]]);
    f.serving(1, 1, &[(101, 1, 1000), (102, 1, 1000)]).copy(3, 101).copy(4, 102).lead(CH1, 3);
    assert_eq!(plans(f.read_only(3).read_only(4), Goal::Drain, 1), (vec![], 1));
}

/// `stopping_balancer_test.go`: `TestBalanceReplica_NoRWNodes`.
#[test]
fn stopping_no_rw_nodes() {
    let mut f = cluster(&[&[1, 2]]);
    assert_eq!(plans(f.serving(1, 1, &[]).read_only(1).read_only(2), Goal::Drain, 1), (vec![], 0));
}

/// `balance_checker_test.go`: `TestBalanceChecker_ConstructNormalBalanceQueue_FilterServiceableCollections`.
#[test]
fn balance_checker_filter_serviceable_collections() {
    let mut f = cluster(&[&[1]]);
    for id in 1..=5 {
        f.serving(id, 1, &[]);
    }
    for id in 1..=4 {
        f.lead(ch(id, 1), 1);
    }
    f.cluster.collections.get_mut(&CollectionId(2)).unwrap().status = LoadStatus::Loading;
    let unserviceable = LeaderView::default();
    f.cluster.set_delegator(NodeId(1), ch(4, 1), Some(unserviceable));
    let mut balancer = Balancer::new(f.policy.balance);
    balancer.begin(Goal::Even, &mut f.round());
    let queue: BTreeSet<_> = balancer.queues[Goal::Even as usize].iter().map(|id| id.0).collect();
    assert_eq!(queue, [1, 3].into());
}

/// `balance_checker_test.go`: `TestBalanceChecker_ProcessBalanceQueue_BatchSizeLimit`.
#[test]
fn balance_checker_batch_size_limit() {
    let mut f = cluster(&[&[1, 2]]);
    f.settings.balance_segment_batch_size = 1;
    for id in 1..=2 {
        let segments = [10 * id, 10 * id + 1];
        f.serving(id, 1, &segments.map(|segment| (segment, 1, 100)));
        f.lead(ch(id, 1), id).put(ch(id, 1), 1, &segments);
    }
    let mut balancer = Balancer::new(f.policy.balance);
    let first = balancer.check(&mut f.round()).tasks;
    assert_eq!(first.len(), 1);
    f.add(first[0].clone()).unwrap();
    assert_eq!(balancer.check(&mut f.round()).tasks, []);
}

/// Node 1 has two segments of each of three collections. A later collection has more rows.
fn three_uneven(release: &str) -> Fixture {
    let mut f = cluster_of(release, &[&[1, 2, 3]]);
    for id in 1..=3 {
        let segments = [10 * id, 10 * id + 1];
        f.serving(id, 1, &segments.map(|segment| (segment, 1, 100 * id)));
        f.lead(ch(id, 1), id).put(ch(id, 1), 1, &segments);
    }
    f
}

/// The collections whose moves a new balancer hands over first.
fn first_offered(f: &Fixture, seed: u64) -> Vec<u64> {
    let mut round = Round { random: Seed(seed).stream(""), ..f.round() };
    let tasks = Balancer::new(f.policy.balance).check(&mut round).tasks;
    let mut collections: Vec<_> = tasks.iter().map(|task| task.channel.collection.0).collect();
    collections.dedup();
    collections
}

/// `replicasToBalance` in 2.4.18 and `sortCollections` in 2.6.0. The later queue is in another Go
/// package than its items, so it reads a priority of 0 for all, and keeps the order of a map.
#[test]
fn probe_the_order_of_collections_follows_the_release() {
    let firsts = |release| {
        let f = three_uneven(release);
        Vec::from_iter(BTreeSet::from_iter((0..30).map(|seed| first_offered(&f, seed)[0])))
    };
    assert_eq!(firsts("milvus-2.4.18"), [1]);
    assert_eq!(firsts("milvus-2.6.0"), [3]);
    assert_eq!(firsts("milvus-2.6.20"), [1, 2, 3]);
}

/// `replicasToBalance` in 2.4.18.
#[test]
fn probe_an_old_round_evens_one_collection_and_drains_them_all() {
    let mut f = three_uneven("milvus-2.4.18");
    assert_eq!(first_offered(&f, 0), [1]);
    for collection in f.cluster.collections.values_mut() {
        let workers = &mut collection.replicas[0].workers;
        workers.ro.extend(workers.rw.take(&NodeId(1)));
    }
    assert_eq!(first_offered(&f, 0), [1, 2, 3]);
}

/// `Check` in 2.6.0 and in 2.6.20. The read-only node is empty.
#[test]
fn probe_a_drain_with_nothing_to_move_stops_normal_rounds_only_in_old_releases() {
    let evens = |release| {
        let mut f = three_uneven(release);
        f.node(4);
        f.collection().replicas[0].workers.ro = ids(&[4]);
        !first_offered(&f, 0).is_empty()
    };
    assert_eq!(["milvus-2.6.0", "milvus-2.6.20"].map(evens), [false, true]);
}

/// `replicasToBalance` in 2.3.5. The open task is another collection's.
#[test]
fn probe_the_oldest_balancer_waits_for_every_segment_task() {
    let mut f = three_uneven("milvus-2.3.5");
    f.settings.balance_collections_per_round = 3;
    f.serving(1, 1, &[(1, 1, 1)]).add(task(TaskKind::Load, 1, 2)).unwrap();
    let mut balancer = Balancer::new(f.policy.balance);
    assert_eq!(balancer.check(&mut f.round()).tasks, []);
    f.scheduler.remove_node(NodeId(2));
    let later = balancer.check(&mut Round { now: Timestamp(10_000), ..f.round() }).tasks;
    assert_eq!(later[0].channel.collection, CollectionId(2));
}

/// `permitBalanceSegment` and `permitBalanceChannel` in 2.4.18's `balance/balance.go`.
#[test]
fn probe_one_release_keeps_segment_moves_and_channel_moves_apart() {
    let behind_open_moves = |release| {
        let lopsided = || {
            let mut f = cluster_of(release, &[&[1, 2]]);
            f.serving(1, 1, &[1, 2, 3, 4].map(|id| (id, 1, 100)));
            f.put(CH1, 1, &[1, 2, 3, 4]).lead(CH1, 1);
            f
        };
        let (mut evening, mut draining) = (lopsided(), lopsided());
        evening.add(channel_move(1, 2)).unwrap();
        let segment_move = task(TaskKind::MoveSegment, 1, 2);
        draining.add(TaskFacts { source: Some(NodeId(1)), ..segment_move }).unwrap();
        (counts(&evening, 1).0 > 0, plans(draining.read_only(1), Goal::Drain, 1).1 > 0)
    };
    assert_eq!(behind_open_moves("milvus-2.4.18"), (false, false));
    assert_eq!(behind_open_moves("milvus-2.5.27"), (true, true));
}
