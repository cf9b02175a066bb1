//! What must hold of the coordinator's beliefs. A breach is a `panic` finding.

use std::collections::BTreeMap;

use shardstorm_types::{CollectionId, SegmentId};

use super::{Cluster, Collection, CollectionDist, Holding, Target};

impl Cluster {
    /// About how many items an audit walks over.
    pub(crate) fn item_count(&self) -> usize {
        self.by_collection.len()
            + self.nodes.values().map(|node| 1 + node.dist.segments.len()).sum::<usize>()
    }

    /// Makes the sums and the index by collection afresh from the nodes' reports, and compares.
    pub(crate) fn audit(&self) {
        let mut fresh = BTreeMap::<CollectionId, CollectionDist>::new();
        let mut copies = Vec::new();
        for (&node, known) in &self.nodes {
            let mut all_rows = 0;
            for (&segment, copy) in &known.dist.segments {
                let (channel, version) = (copy.channel, copy.version);
                let size = self.collections.get(&channel.collection).and_then(|c| c.size(segment));
                let rows = size.map_or(0, |size| size.rows as i64);
                let dist = fresh.entry(channel.collection).or_default();
                copies.push((Holding { segment, version, node, channel }, &copy.indexes[..]));
                let share = dist.shares.entry(node).or_default();
                share.copies += 1;
                share.sealed_rows += rows;
                all_rows += rows;
            }
            for (&channel, view) in &known.dist.delegators {
                let rows =
                    view.growing.values().map(|rows| rows.clone().count() as i64).sum::<i64>();
                let dist = fresh.entry(channel.collection).or_default();
                dist.delegators.entry(channel).or_default().push(node);
                let share = dist.shares.entry(node).or_default();
                share.delegators += 1;
                share.growing_rows += rows;
                all_rows += rows;
            }
            let unserviceable = known.dist.delegators.values().filter(|view| !view.serviceable);
            assert_eq!(
                known.dist.unserviceable,
                unserviceable.count() as i64,
                "delegators of {node}"
            );
            assert_eq!(known.dist.rows, all_rows, "the rows of {node}");
        }
        let collection_of = |(holding, _): &(Holding, _)| holding.channel.collection;
        copies.sort_unstable_by_key(|own| (collection_of(own), own.0));
        let unindexed = fresh.keys().filter(|id| !self.by_collection.contains_key(id));
        for id in self.by_collection.keys().chain(unindexed) {
            let wanted = fresh.get(id).unwrap_or(&self.empty);
            let (own, first) =
                (self.dist(*id), copies.partition_point(|own| collection_of(own) < *id));
            let count = copies[first..].partition_point(|own| collection_of(own) == *id);
            assert!(
                (&own.delegators, &own.shares) == (&wanted.delegators, &wanted.shares)
                    && own.holdings.are(&copies[first..first + count]),
                "the index of {id} differs from the nodes' reports"
            );
        }
        self.collections.values().for_each(check_targets);
    }
}

fn check_targets(collection: &Collection) {
    collection.targets().for_each(check_target);
    if let (Some(current), Some(next)) = (&collection.current, &collection.next) {
        assert!(current.version < next.version, "next is no newer than current");
        assert!(current.channels.keys().eq(next.channels.keys()), "the targets differ in shards");
    }
}

fn check_target(target: &Target) {
    let mut listed = Vec::<&SegmentId>::new();
    for (channel, part) in &target.channels {
        assert!(part.version >= target.version, "{channel} is older than its target");
        let outputs = part.swaps.iter().flat_map(|swap| &swap.outputs);
        let mut inputs = part.swaps.iter().flat_map(|swap| &swap.inputs);
        assert!(
            outputs.chain(&part.stand_ins).all(|id| target.sizes.contains_key(id)),
            "{channel} lacks an output or a stand-in"
        );
        assert!(
            !inputs.any(|id| target.sizes.contains_key(id)),
            "{channel} has both sides of a swap"
        );
        listed.extend(&part.sealed);
    }
    listed.sort_unstable();
    assert!(target.sizes.keys().eq(listed), "a target's sizes are not those of its segments");
}
