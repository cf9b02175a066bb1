//! Which of a replica's workers loads each missing segment.
//!
//! Models `querycoordv2/assign/assign_policy_roundrobin.go`, and a forced assignment of
//! `assign_policy_score.go`.

use std::cmp::Reverse;

use shardstorm_types::{Bytes, ChannelId, NodeId, Placement, SegmentId};

use super::Round;
use super::scores::{self, Scores};
use crate::cluster::{LoadStatus, Pool, ReplicaDist};
use crate::hardened::Rooms;
use crate::policy::PlacementPolicy;

/// More loads than this keep their nodes, and are offered in the order of their segments. Among so many
/// no order is special, and that one spares every table of the simulation its cache misses.
const MOST_LOADS_IN_ANY_ORDER: usize = 1000;

/// The placement is forced: it always names a node, even one that is exhausted or stopping.
pub(super) struct Placer<'a> {
    replica: &'a ReplicaDist<'a>,
    /// In the order in which they get their turns, or win a tie of scores.
    workers: Vec<NodeId>,
    rule: Rule<'a>,
}

enum Rule<'a> {
    InTurn,
    InTurnWithRoom(Rooms),
    ByScore { pools: Vec<(Pool<'a>, Scores)>, row_score: f64 },
}

impl<'a> Placer<'a> {
    pub(super) fn new(
        policy: PlacementPolicy,
        replica: &'a ReplicaDist<'a>,
        round: &mut Round<'_>,
    ) -> Self {
        let cluster = round.cluster;
        let mut workers: Vec<_> = replica.replica.workers.rw.iter().copied().collect();
        workers.retain(|node| cluster.nodes.contains_key(node));
        if policy.rule == Placement::ByScore {
            round.random.shuffle(&mut workers);
        } else {
            workers.sort_by_cached_key(|&node| {
                // Where Milvus counts open tasks, it adds their rows to a count of segments.
                let open = round.pending().total(node).counted_rows(policy.open_tasks_in_turn);
                cluster.nodes[&node].dist.segments.len() as i64 + open
            });
        }
        let rule = match policy.rule {
            Placement::RoundRobin => Rule::InTurn,
            Placement::FreeMemory => {
                let mut rooms = Rooms::of(replica.replica, cluster);
                for &node in &workers {
                    rooms.take(node, round.pending().total(node).incoming);
                }
                Rule::InTurnWithRoom(rooms)
            }
            Placement::ByScore => {
                let scores = |nodes| Scores::of_segments(nodes, replica, policy.scores, round);
                let pools = replica.replica.pools().map(|pool| (pool, scores(pool.nodes)));
                let row_score = scores::of_rows(1, round.settings);
                Rule::ByScore { pools: pools.collect(), row_score }
            }
        };
        Self { replica, workers, rule }
    }

    /// Assigns one shard's segments. With no worker, it places none.
    pub(super) fn place(
        &mut self,
        channel: ChannelId,
        mut segments: Vec<SegmentId>,
    ) -> Vec<(SegmentId, NodeId)> {
        let (collection, own) = (self.replica.collection, self.replica.replica.workers_of(channel));
        let workers: Vec<_> =
            self.workers.iter().copied().filter(|node| own.contains(node)).collect();
        let wished = |id| {
            let nodes = collection.layout.get(&id)?;
            let node = nodes.iter().copied().find(|node| workers.contains(node));
            node.filter(|_| collection.status == LoadStatus::Loading)
        };
        let in_turn = |turn: usize| {
            let (earlier, later) = workers.split_at(turn % workers.len().max(1));
            later.iter().chain(earlier).copied()
        };
        match &mut self.rule {
            Rule::InTurn => {
                let mut placed = assign(segments, |turn, id| wished(id).or(in_turn(turn).next()));
                if placed.len() > MOST_LOADS_IN_ANY_ORDER {
                    placed.sort_unstable();
                }
                placed
            }
            Rule::InTurnWithRoom(rooms) => {
                let size = |id| collection.size(id).map_or(Bytes::ZERO, |size| size.resident);
                segments.sort_by_key(|&id| Reverse(size(id)));
                assign(segments, |turn, id| {
                    let mut choices = wished(id).into_iter().chain(in_turn(turn));
                    // A load that fits nowhere is still sent, so that it is refused and not just missing.
                    let Some(node) = choices.find(|&node| rooms.fits(node, size(id))) else {
                        return rooms.roomiest();
                    };
                    rooms.take(node, size(id));
                    Some(node)
                })
            }
            Rule::ByScore { pools, row_score } => {
                // A shard does not see what this round has given the other shards.
                let pool = pools.iter().find(|(pool, _)| pool.serves(channel));
                let Some((_, mut scores)) = pool.cloned() else { return Vec::new() };
                let rows = |id| collection.size(id).map_or(0, |size| size.rows);
                segments.sort_by_cached_key(|&id| Reverse(rows(id)));
                assign(segments, |_, id| {
                    let node = wished(id).or_else(|| scores.lowest_of(workers.iter().copied()))?;
                    scores.add(node, rows(id) as f64 * *row_score);
                    Some(node)
                })
            }
        }
    }
}

/// `choose` is given each segment with its place in the list.
fn assign(
    segments: Vec<SegmentId>,
    mut choose: impl FnMut(usize, SegmentId) -> Option<NodeId>,
) -> Vec<(SegmentId, NodeId)> {
    segments.into_iter().enumerate().filter_map(|(at, id)| Some((id, choose(at, id)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{CH1, Fixture};

    /// Three segments are missing, and the two nodes have room for so many.
    fn with_rooms(first: u64, second: u64) -> Fixture {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        fixture.next(1, &[7, 8, 9]).room(1, first).room(2, second);
        fixture
    }

    fn nodes(rule: Placement, fixture: &Fixture) -> Vec<u64> {
        let policy = PlacementPolicy { rule, ..fixture.policy.segments.placement };
        let placed = Placer::new(policy, &fixture.replica(), &mut fixture.round())
            .place(CH1, [7, 8, 9].map(SegmentId).into());
        placed.iter().map(|(_, node)| node.0).collect()
    }

    #[test]
    fn free_memory_differs_from_round_robin_only_where_a_node_is_full() {
        assert_eq!(nodes(Placement::RoundRobin, &with_rooms(1, 9)), [1, 2, 1]);
        assert_eq!(nodes(Placement::FreeMemory, &with_rooms(9, 9)), [1, 2, 1]);
        assert_eq!(nodes(Placement::FreeMemory, &with_rooms(1, 9)), [1, 2, 2]);
        assert_eq!(nodes(Placement::FreeMemory, &with_rooms(0, 0)).len(), 3);
    }

    #[test]
    fn a_load_that_fits_nowhere_takes_no_room_from_those_that_do() {
        let mut fixture = with_rooms(2, 0);
        let next = std::sync::Arc::make_mut(fixture.collection().next.as_mut().unwrap());
        next.sizes.get_mut(&SegmentId(7)).unwrap().resident = Bytes::mib(1 << 20);
        assert_eq!(nodes(Placement::FreeMemory, &fixture), [1; 3]);
    }
}
