use super::*;
use crate::fixture::{DOCS, Fixture, LOGS, summary};

/// Node 1 has the delegator and all the segments, and the other nodes have nothing.
fn lopsided(nodes: &[u64], segments: u64) -> Fixture {
    let ids: Vec<_> = (1..=segments).collect();
    let mut fixture = Fixture::new(&[nodes]);
    fixture.current(1, &ids).delegator(1, 1, &[]);
    ids.iter().for_each(|&segment| _ = fixture.copy(1, segment));
    fixture
}

fn balancer_of(fixture: &Fixture) -> Balancer {
    Balancer::new(fixture.policy.balance)
}

fn destinations(fixture: &Fixture) -> Vec<u64> {
    let tasks = balancer_of(fixture).check(&mut fixture.round()).tasks;
    tasks.iter().map(|task| task.node.0).collect()
}

#[test]
fn segments_spread_a_batch_at_a_time() {
    assert_eq!(destinations(&lopsided(&[1, 2], 4)), [2, 2]);
    assert_eq!(destinations(&lopsided(&[1, 2, 3], 30)), [2, 3, 2, 3, 2]);
}

#[test]
fn a_delegator_on_its_logs_node_is_not_balanced_away() {
    let mut fixture = Fixture::new(&[&[1, 2]]);
    fixture.current(1, &[]).delegator(1, 1, &[]);
    // Enough other delegators there to outweigh its own collection's score.
    for id in (2..=30).map(CollectionId) {
        let channel = shardstorm_types::ChannelId::new(id, 1);
        fixture.cluster.set_delegator(NodeId(1), channel, Some(Default::default()));
    }
    fixture.policy.balance.gate = BalanceGate::Off;
    assert_eq!(destinations(&fixture), [2]);
    fixture.cluster.log_owners.insert(Default::default(), NodeId(1));
    assert_eq!(destinations(&fixture), [0; 0]);
}

#[test]
fn a_move_that_would_only_reverse_the_gap_is_skipped() {
    assert_eq!(destinations(&lopsided(&[1, 2], 1)), [0; 0]);
}

#[test]
fn a_gap_under_a_twentieth_of_a_share_is_left_unless_the_tolerance_is_void() {
    let moves = |tolerance| {
        let mut fixture = Fixture::new(&[&[1, 2, 3]]);
        fixture.policy.balance.scores.tolerance = tolerance;
        fixture.current(1, &Vec::from_iter(1..=300)).delegator(3, 1, &[]);
        // Node 3 has less, for its delegator's sake.
        for (node, segments) in [(1, 1..=105), (2, 106..=207), (3, 208..=300)] {
            segments.for_each(|segment| _ = fixture.copy(node, segment));
        }
        destinations(&fixture).len()
    };
    assert_eq!(moves(shardstorm_types::BalanceTolerance::OfShare), 0);
    assert_eq!(moves(shardstorm_types::BalanceTolerance::Void), 1);
}

#[test]
fn pending_moves_count_as_done_and_the_balancer_rests_between_rounds() {
    let mut fixture = lopsided(&[1, 2], 4);
    let mut balancer = balancer_of(&fixture);
    for task in balancer.check(&mut fixture.round()).tasks {
        fixture.add(task).unwrap();
    }
    assert!(!balancer.check(&mut fixture.round()).goes_on);
    assert_eq!(destinations(&fixture), [0; 0]);
    assert_eq!(balancer.rests_until, Timestamp(3000));
}

#[test]
fn a_change_waits_for_the_round_that_an_idle_balancer_would_have_made() {
    let first_move_at = |rest| {
        let fixture = lopsided(&[1, 2], 4);
        let mut balancer = Balancer::new(BalancePolicy { rest, ..fixture.policy.balance });
        (34_200..).step_by(300).find(|&now| {
            !balancer.check(&mut Round { now: Timestamp(now), ..fixture.round() }).tasks.is_empty()
        })
    };
    assert_eq!(first_move_at(BalanceRest::AfterMoves), Some(34_200));
    assert_eq!(first_move_at(BalanceRest::EveryRound), Some(36_300));
}

#[test]
fn the_gate_holds_normal_moves_while_a_delegator_is_unserviceable_and_lets_a_drain_through() {
    let mut fixture = lopsided(&[1, 2], 4);
    fixture.delegator(1, 1, &[]).serviceable = false;
    assert_eq!(destinations(&fixture), [0; 0]);
    fixture.policy.balance.gate = BalanceGate::Off;
    assert_eq!(destinations(&fixture), [2, 2]);
    fixture.policy.balance.gate = BalanceGate::On;
    assert_eq!(destinations(fixture.read_only(1)), [2]);
}

#[test]
fn a_shard_with_nodes_of_its_own_gathers_its_segments_there() {
    let mut fixture = lopsided(&[1, 2, 3, 4], 4);
    let own = |ids: [u64; 2]| ids.map(NodeId).into();
    fixture.collection().replicas[0].shard_nodes = vec![own([3, 4]), own([1, 2])];
    assert_eq!(destinations(&fixture), [3], "the delegator goes first");
    fixture.cluster.set_delegator(NodeId(1), crate::fixture::CH1, None);
    fixture.settings.delegator_overload_factor = 0.0;
    fixture.delegator(3, 1, &[]);
    assert_eq!(destinations(&fixture), [3, 4, 3, 4]);
}

#[test]
fn each_read_only_node_gets_a_batch_of_its_own() {
    let mut fixture = Fixture::new(&[&[1, 2, 3]]);
    fixture.current(1, &Vec::from_iter(1..=16)).delegator(3, 1, &[]);
    (1..=16).for_each(|segment| _ = fixture.copy(1 + segment % 2, segment));
    assert_eq!(destinations(fixture.read_only(1).read_only(2)), [3; 10]);
}

#[test]
fn an_exhausted_node_gets_nothing() {
    let mut fixture = lopsided(&[1, 2, 3], 6);
    fixture.node(2).exhausted_until = Timestamp(u64::MAX);
    assert_eq!(destinations(&fixture), [3, 3, 3]);
}

#[test]
fn a_draining_node_gives_up_its_channel_and_then_its_wanted_segments() {
    let mut fixture = lopsided(&[1, 2], 1);
    fixture.copy(1, 9).read_only(1);
    let check =
        |fixture: &Fixture| summary(&balancer_of(fixture).check(&mut fixture.round()).tasks);
    assert_eq!(check(&fixture), ["move-channel on node 2"]);
    fixture.cluster.set_delegator(NodeId(1), crate::fixture::CH1, None);
    assert_eq!(check(&fixture), ["move-segment segment 1 on node 2"]);
}

/// The collection of each move, for each time that the first round hands moves over.
fn offers(fixture: &mut Fixture) -> Vec<Vec<CollectionId>> {
    let mut balancer = balancer_of(fixture);
    let mut offers = Vec::new();
    while let Decision { tasks, goes_on: true, .. } = balancer.check(&mut fixture.round()) {
        offers.push(tasks.iter().map(|task| task.channel.collection).collect());
        for task in tasks {
            fixture.add(task).unwrap();
        }
    }
    offers
}

/// Node 1 has everything: four segments of one collection, and so many of another.
fn two_lopsided(segments: u64) -> Fixture {
    let mut fixture = lopsided(&[1, 2], 4);
    fixture.policy.balance.order = BalanceOrder::ByRows;
    fixture.other_collection(LOGS, 1, &Vec::from_iter(101..=100 + segments));
    fixture
}

#[test]
fn the_collection_with_the_most_rows_goes_first_and_in_a_tie_the_older() {
    assert_eq!(offers(&mut two_lopsided(6)), [vec![LOGS; 3], vec![DOCS; 2]]);
    assert_eq!(offers(&mut two_lopsided(4)), [vec![DOCS; 2], vec![LOGS; 2]]);
}

#[test]
fn a_round_ends_with_the_collection_that_fills_its_batch() {
    assert_eq!(offers(&mut two_lopsided(30)), [vec![LOGS; 5]]);
}

#[test]
fn a_round_may_hand_over_the_moves_of_all_collections_together() {
    let mut fixture = two_lopsided(4);
    fixture.policy.balance.offer = BalanceOffer::EachRound;
    assert_eq!(offers(&mut fixture), [[DOCS, DOCS, LOGS, LOGS]]);
}

#[test]
fn a_shard_gathers_its_segments_once_its_nodes_take_loads_again() {
    let mut fixture = Fixture::new(&[&[1, 2]]);
    fixture.current(1, &[1]).copy(1, 1).delegator(2, 1, &[]);
    fixture.policy.balance.rest = BalanceRest::AfterMoves;
    let mut balancer = balancer_of(&fixture);
    fixture.collection().replicas[0].shard_nodes = vec![[NodeId(2)].into()];
    fixture.node(2).exhausted_until = Timestamp(1000);
    assert_eq!(balancer.check(&mut fixture.round()).tasks, []);
    fixture.changed.clear();
    let later = balancer.check(&mut Round { now: Timestamp(1000), ..fixture.round() });
    assert_eq!(summary(&later.tasks), ["move-segment segment 1 on node 2"]);
}
