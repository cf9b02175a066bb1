//! Cuts a next target down to the compactions that fit in free memory.
//!
//! A compaction changes no rows, so its inputs can stand in for its outputs for as long as need be.
//! Each promotion frees the inputs of the swaps that were taken, which makes room for more.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use shardstorm_types::{Bytes, ChannelId, CollectionId, SegmentId};

use super::Rooms;
use crate::cluster::{Cluster, ReplicaDist, Swap, Target};

/// `next` with only the swaps that fit. `None` if they all do.
pub(crate) fn trim(cluster: &Cluster, id: CollectionId, next: &Target) -> Option<Target> {
    let current = cluster.collections.get(&id)?.current.as_deref()?;
    let swaps =
        next.channels.iter().flat_map(|(&id, part)| part.swaps.iter().map(move |s| (id, s)));
    let mut swaps = Some(swaps.collect::<Vec<_>>()).filter(|swaps| !swaps.is_empty())?;
    let budget = Budget { replicas: cluster.all_replicas(id).collect(), current, next };
    swaps.retain(|(_, swap)| budget.can_wait(swap));
    // Oldest first, so that none starves. Outputs that are already loaded need no more room.
    swaps.sort_by_key(|(_, swap)| swap.outputs[0]);

    let optional: BTreeSet<_> = swaps.iter().flat_map(|(_, swap)| &swap.outputs).collect();
    let needed: Vec<_> = next.segments().filter(|segment| !optional.contains(segment)).collect();
    let mut rooms = budget.rooms();
    budget.place(&needed, &mut rooms);
    let mut put_off = swaps.clone();
    put_off.retain(|(_, swap)| {
        let mut after = rooms.clone();
        let fits = budget.place(&swap.outputs, &mut after);
        match fits {
            true => rooms = after,
            false => _ = budget.place(&swap.inputs, &mut rooms),
        }
        !fits
    });
    // With nothing else to load, the smallest swap is tried anyway: the estimate may be wrong, and a
    // cluster that is too small should be seen to refuse loads.
    if put_off.len() == swaps.len() && budget.missing(&needed) == Bytes::ZERO {
        let least = (0..put_off.len()).min_by_key(|&at| budget.missing(&put_off[at].1.outputs))?;
        put_off.remove(least);
    }
    (!put_off.is_empty()).then(|| without(&put_off, next, current))
}

struct Budget<'a> {
    replicas: Vec<ReplicaDist<'a>>,
    current: &'a Target,
    next: &'a Target,
}

impl Budget<'_> {
    fn size(&self, segment: SegmentId) -> Bytes {
        let size = self.next.sizes.get(&segment).or(self.current.sizes.get(&segment));
        size.map_or(Bytes::ZERO, |size| size.resident)
    }

    /// An erased input cannot be loaded again, so it stands in only while its holder stays.
    fn can_wait(&self, swap: &Swap) -> bool {
        let stays = |replica: &ReplicaDist<'_>, &segment: &SegmentId| {
            replica.copies_of(segment).iter().any(|holding| replica.replica.is_rw(holding.node))
        };
        swap.inputs.iter().all(|input| self.current.sizes.contains_key(input))
            && self.replicas.iter().all(|replica| swap.erased.iter().all(|id| stays(replica, id)))
    }

    /// Each replica's free memory. Right after a promotion that leaves out the inputs which are
    /// about to be released, and a step that waited for them would take two passes.
    fn rooms(&self) -> Vec<Rooms> {
        let rooms_of = |replica: &ReplicaDist<'_>| {
            let mut rooms = Rooms::of(replica.replica, replica.cluster);
            let has_caught_up = |channel: &ChannelId| {
                self.current.channels[channel]
                    .sealed
                    .iter()
                    .all(|&id| !replica.copies_of(id).is_empty())
            };
            let caught_up: Vec<_> =
                self.current.channels.keys().copied().filter(has_caught_up).collect();
            for holding in replica.holdings().filter(|h| caught_up.contains(&h.channel)) {
                if let Some(&size) = replica.collection.retired.get(&holding.segment) {
                    rooms.give_back(holding.node, size);
                }
            }
            rooms
        };
        self.replicas.iter().map(rooms_of).collect()
    }

    fn missing(&self, segments: &[SegmentId]) -> Bytes {
        self.replicas.iter().flat_map(|replica| self.lacks(replica, segments)).sum()
    }

    /// The sizes of those that the replica lacks, largest first.
    fn lacks(&self, replica: &ReplicaDist<'_>, segments: &[SegmentId]) -> Vec<Bytes> {
        let lacking = segments.iter().filter(|&&segment| replica.copies_of(segment).is_empty());
        let mut sizes: Vec<_> = lacking.map(|&segment| self.size(segment)).collect();
        sizes.sort_unstable_by_key(|&size| Reverse(size));
        sizes
    }

    /// Takes room for what each replica lacks, and says whether there was enough.
    fn place(&self, segments: &[SegmentId], rooms: &mut [Rooms]) -> bool {
        let mut fits = true;
        for (replica, rooms) in self.replicas.iter().zip(rooms) {
            for size in self.lacks(replica, segments) {
                // A replica with no worker loads nothing, and so need not hold the others back.
                let Some(node) = rooms.roomiest() else { break };
                fits &= rooms.fits(node, size);
                rooms.take(node, size);
            }
        }
        fits
    }
}

fn without(swaps: &[(ChannelId, &Swap)], next: &Target, current: &Target) -> Target {
    let mut trimmed = next.clone();
    trimmed.remove_sizes(swaps.iter().flat_map(|(_, swap)| &swap.outputs).copied().collect());
    let inputs = swaps.iter().flat_map(|(_, swap)| &swap.inputs);
    trimmed.sizes.extend(inputs.map(|input| (*input, current.sizes[input])));
    for &(channel, swap) in swaps {
        trimmed.channels.entry(channel).and_modify(|part| {
            part.sealed.extend(&swap.inputs);
            part.stand_ins.extend(&swap.inputs);
        });
    }
    for part in trimmed.channels.values_mut() {
        part.sealed.retain(|segment| trimmed.sizes.contains_key(segment));
        part.swaps.retain(|swap| trimmed.sizes.contains_key(&swap.outputs[0]));
        part.stand_ins.sort_unstable();
    }
    super::invariants::check_trimmed(&trimmed, next);
    trimmed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{CH1, DOCS, Fixture};

    /// Segments 1 to 3 are loaded in each replica, and have been rewritten as 11 to 13.
    fn rewritten(replicas: &[&[u64]], also: &[u64]) -> Fixture {
        let mut fixture = Fixture::new(replicas);
        fixture.current(1, &[1, 2, 3]).next(2, &[&[11, 12, 13], also].concat());
        for (nodes, segment) in replicas.iter().flat_map(|nodes| [1, 2, 3].map(|id| (nodes, id))) {
            fixture.copy(nodes[0], segment);
        }
        *swaps(&mut fixture) = [1, 2, 3]
            .map(|id| Swap {
                inputs: vec![SegmentId(id)],
                outputs: vec![SegmentId(id + 10)],
                erased: Vec::new(),
            })
            .into();
        fixture
    }

    fn swaps(fixture: &mut Fixture) -> &mut Vec<Swap> {
        let next = std::sync::Arc::make_mut(fixture.collection().next.as_mut().unwrap());
        &mut next.channels.get_mut(&CH1).unwrap().swaps
    }

    fn step(fixture: &Fixture) -> Vec<u64> {
        let next = fixture.cluster.collections[&DOCS].next.as_deref().unwrap();
        let trimmed = trim(&fixture.cluster, DOCS, next).unwrap_or(next.clone());
        let listed: BTreeSet<_> = trimmed.channels[&CH1].sealed.iter().copied().collect();
        assert!(trimmed.segments().eq(listed));
        trimmed.segments().map(|segment| segment.0).collect()
    }

    #[test]
    fn the_oldest_swaps_that_fit_the_tightest_replica_are_taken() {
        assert_eq!(step(rewritten(&[&[1]], &[]).room(1, 3)), [11, 12, 13]);
        assert_eq!(step(rewritten(&[&[1], &[2]], &[]).room(1, 3).room(2, 2)), [3, 11, 12]);
    }

    #[test]
    fn new_rows_come_first_and_one_swap_is_tried_only_without_them() {
        assert_eq!(step(rewritten(&[&[1]], &[20]).room(1, 1)), [1, 2, 3, 20]);
        assert_eq!(step(rewritten(&[&[1]], &[]).room(1, 0)), [2, 3, 11]);
    }

    #[test]
    fn a_loaded_output_is_kept_and_what_is_being_released_counts_as_room() {
        assert_eq!(step(rewritten(&[&[1]], &[]).copy(1, 13).room(1, 0)), [1, 2, 13]);
        let mut fixture = rewritten(&[&[1]], &[]);
        let size = fixture.collection().size(SegmentId(1)).unwrap().resident;
        fixture.collection().retired.insert(SegmentId(9), size);
        assert_eq!(step(fixture.copy(1, 9).room(1, 1)), [3, 11, 12]);
    }

    #[test]
    fn an_erased_input_stands_in_only_while_it_is_loaded() {
        let mut fixture = rewritten(&[&[1]], &[]);
        swaps(&mut fixture)[2].erased = vec![SegmentId(3)];
        assert_eq!(step(fixture.room(1, 1)), [2, 3, 11]);
        fixture.lose_copy(1, 3);
        assert_eq!(step(&fixture), [1, 2, 13]);
    }
}
