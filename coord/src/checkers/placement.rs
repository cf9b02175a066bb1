//! Which of a replica's workers loads each missing segment.
//!
//! Models `querycoordv2/assign/assign_policy_roundrobin.go`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use shardstorm_types::{Bytes, ChannelId, NodeId, Placement, SegmentId};

use super::Round;
use crate::cluster::{LoadStatus, ReplicaDist};
use crate::hardened::Rooms;

/// The placement is forced: it ignores the exhaustion penalty, and always names a node.
pub(super) struct Placer<'a> {
    replica: &'a ReplicaDist<'a>,
    least_loaded_first: Vec<NodeId>,
    /// With none, free memory plays no part.
    rooms: Option<Rooms>,
}

impl<'a> Placer<'a> {
    pub(super) fn new(
        placement: Placement,
        replica: &'a ReplicaDist<'a>,
        round: &Round<'_>,
    ) -> Self {
        let cluster = round.cluster;
        // Milvus adds the rows of a node's open tasks to its count of segments.
        let count = |&id: &NodeId| {
            let node = cluster.nodes.get(&id).filter(|node| !node.is_stopping)?;
            Some((id, node.dist.segments.len() as i64 + round.pending().total(id).rows))
        };
        let counts: BTreeMap<NodeId, i64> =
            replica.replica.workers.rw.iter().filter_map(count).collect();
        let mut rooms =
            (placement == Placement::FreeMemory).then(|| Rooms::of(replica.replica, cluster));
        if let Some(rooms) = &mut rooms {
            counts.keys().for_each(|&node| rooms.take(node, round.pending().total(node).incoming));
        }
        let mut least_loaded_first: Vec<_> = counts.keys().copied().collect();
        least_loaded_first.sort_by_key(|node| counts[node]);
        Self { replica, least_loaded_first, rooms }
    }

    /// Assigns one shard's segments round-robin. With no worker, it places none.
    pub(super) fn place(
        &mut self,
        channel: ChannelId,
        mut segments: Vec<SegmentId>,
    ) -> Vec<(SegmentId, NodeId)> {
        let (collection, own) = (self.replica.collection, self.replica.replica.workers_of(channel));
        let workers: Vec<_> =
            self.least_loaded_first.iter().copied().filter(|node| own.contains(node)).collect();
        let size = |id| collection.size(id).map_or(Bytes::ZERO, |size| size.resident);
        if self.rooms.is_some() {
            segments.sort_by_key(|&id| Reverse(size(id)));
        }
        let place = |(turn, id): (usize, SegmentId)| {
            let mut in_turn = workers.iter().copied().cycle().skip(turn % workers.len().max(1));
            let wished =
                collection.layout.get(&id).filter(|_| collection.status == LoadStatus::Loading);
            let wished = wished.and_then(|nodes| nodes.iter().find(|node| workers.contains(node)));
            let Some(rooms) = &mut self.rooms else {
                return Some((id, wished.copied().or(in_turn.next())?));
            };
            let mut choices = wished.copied().into_iter().chain(in_turn.take(workers.len()));
            // A load that fits nowhere is still sent, so that it is refused and not just missing.
            let Some(node) = choices.find(|&node| rooms.fits(node, size(id))) else {
                return Some((id, rooms.roomiest()?));
            };
            rooms.take(node, size(id));
            Some((id, node))
        };
        segments.into_iter().enumerate().filter_map(place).collect()
    }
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

    fn nodes(placement: Placement, fixture: &Fixture) -> Vec<u64> {
        let placed = Placer::new(placement, &fixture.replica(), &fixture.round())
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
