//! Replicas, and how a collection's replicas share the nodes.
//!
//! Models `querycoordv2/meta/replica.go` and `replica_manager.go`.

#[cfg(test)]
mod conformance;
mod invariants;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use shardstorm_types::event::ReplicaFacts;
use shardstorm_types::settings::Balancer;
use shardstorm_types::{ChannelId, MilvusSettings, NodeId, ReplicaId, ResourceGroup};

/// Which nodes run delegators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DelegatorHosts {
    QueryNodes,
    StreamingNodes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Replica {
    pub(crate) id: ReplicaId,
    pub(crate) group: ResourceGroup,
    pub(crate) workers: NodeSet,
    pub(crate) streaming: NodeSet,
    /// The workers that each shard has to itself, if the shards may have any. All are empty while
    /// there are too few.
    pub(crate) shard_nodes: Vec<BTreeSet<NodeId>>,
}

/// Workers that are balanced against each other.
#[derive(Clone, Copy)]
pub(crate) struct Pool<'a> {
    /// With none, they serve every shard.
    pub(crate) shard: Option<u32>,
    pub(crate) nodes: &'a BTreeSet<NodeId>,
}

impl Pool<'_> {
    pub(crate) fn serves(self, channel: ChannelId) -> bool {
        self.shard.is_none_or(|shard| shard == channel.shard)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NodeSet {
    /// Read-write: these may be given segments and channels.
    pub(crate) rw: BTreeSet<NodeId>,
    /// Read-only: these are being drained.
    pub(crate) ro: BTreeSet<NodeId>,
}

impl NodeSet {
    /// Lets go of the read-only nodes that are drained.
    pub(crate) fn free(&mut self, is_drained: impl Fn(NodeId) -> bool) {
        self.ro.retain(|&node| !is_drained(node));
    }
}

impl Replica {
    pub(crate) fn node_sets(&self) -> impl Iterator<Item = &BTreeSet<NodeId>> {
        [&self.workers.rw, &self.workers.ro, &self.streaming.rw, &self.streaming.ro].into_iter()
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.node_sets().flatten().copied()
    }

    pub(crate) fn is_draining(&self) -> bool {
        !self.workers.ro.is_empty() || !self.streaming.ro.is_empty()
    }

    pub(crate) fn is_rw(&self, node: NodeId) -> bool {
        self.workers.rw.contains(&node) || self.streaming.rw.contains(&node)
    }

    pub(crate) fn has(&self, node: NodeId) -> bool {
        self.is_rw(node) || self.workers.ro.contains(&node) || self.streaming.ro.contains(&node)
    }

    pub(crate) fn pools(&self) -> impl Iterator<Item = Pool<'_>> {
        let own = (1..).zip(&self.shard_nodes).filter(|(_, nodes)| !nodes.is_empty());
        let mut own = own.map(|(shard, nodes)| Pool { shard: Some(shard), nodes }).peekable();
        let shared = own.peek().is_none().then_some(Pool { shard: None, nodes: &self.workers.rw });
        own.chain(shared)
    }

    /// The nodes that may be given the shard's segments.
    pub(crate) fn workers_of(&self, channel: ChannelId) -> &BTreeSet<NodeId> {
        let own = self.shard_nodes.get(channel.shard as usize - 1);
        own.filter(|nodes| !nodes.is_empty()).unwrap_or(&self.workers.rw)
    }

    /// Shares the workers out among the shards, so that as few as possible change their shard.
    pub(crate) fn share_among_shards(&mut self, settings: &MilvusSettings) {
        let (workers, shards) = (&self.workers.rw, self.shard_nodes.len());
        let is_exclusive = settings.balancer == Balancer::ChannelLevel
            && workers.len() >= shards * settings.channel_exclusive_factor as usize;
        let mut sets: Vec<_> = self.shard_nodes.iter_mut().collect();
        sets.iter_mut().for_each(|set| set.retain(|node| is_exclusive && workers.contains(node)));
        if !is_exclusive {
            return;
        }
        sets.sort_by_key(|set| Reverse(set.len()));
        let mut free = workers.clone();
        for (place, set) in sets.iter_mut().enumerate() {
            while set.len() > even_share(workers.len(), shards, place) {
                set.pop_last();
            }
            free.retain(|node| !set.contains(node));
        }
        for (place, set) in sets.into_iter().enumerate() {
            let lacking = even_share(workers.len(), shards, place) - set.len();
            set.extend(std::iter::from_fn(|| free.pop_first()).take(lacking));
        }
    }

    /// The nodes on which its delegators run.
    pub(crate) fn delegator_nodes(&self, hosts: DelegatorHosts) -> &NodeSet {
        match hosts {
            DelegatorHosts::QueryNodes => &self.workers,
            DelegatorHosts::StreamingNodes => &self.streaming,
        }
    }

    pub(crate) fn facts(&self, hosts: DelegatorHosts) -> ReplicaFacts {
        ReplicaFacts {
            id: self.id,
            workers: self.workers.rw.iter().copied().collect(),
            delegator_hosts: self.delegator_nodes(hosts).rw.iter().copied().collect(),
            nodes: self.nodes().collect(),
        }
    }
}

/// Gives the replicas these groups, one each. One that is in a wanted group stays there. Of the others
/// the first ones move, and the rest are dropped. `new` makes any that are still lacking.
pub(crate) fn regroup(
    replicas: &mut Vec<Replica>,
    mut wanted: Vec<ResourceGroup>,
    mut new: impl FnMut() -> Replica,
) {
    let mut stays = |replica: &Replica| {
        let place = wanted.iter().position(|group| *group == replica.group);
        place.map(|place| wanted.remove(place)).is_some()
    };
    let mut others =
        replicas.extract_if(.., |replica| !stays(replica)).collect::<Vec<_>>().into_iter();
    let moved =
        wanted.into_iter().map(|group| Replica { group, ..others.next().unwrap_or_else(&mut new) });
    replicas.extend(moved);
    replicas.sort_by_key(|replica| replica.id);
}

/// Shares each group's nodes among the replicas that are in it. A node that a replica of another group
/// still holds is left to that one until it is drained.
pub(crate) fn share_groups(
    replicas: &mut [Replica],
    nodes_in: impl Fn(&ResourceGroup) -> BTreeSet<NodeId>,
) {
    for group in replicas.iter().map(|replica| replica.group.clone()).collect::<BTreeSet<_>>() {
        let (own, others): (Vec<_>, Vec<_>) =
            replicas.iter_mut().partition(|replica| replica.group == group);
        let mut available = nodes_in(&group);
        available.retain(|&node| !others.iter().any(|replica| replica.has(node)));
        share_nodes(own.into_iter().map(|replica| &mut replica.workers).collect(), &available);
    }
}

/// The first places get what is left over.
fn even_share(nodes: usize, groups: usize, place: usize) -> usize {
    nodes / groups + usize::from(place < nodes % groups)
}

/// Moves towards an even share of the `available` nodes for each replica. A node that has to
/// leave a replica turns read-only, and another gets it only after [`NodeSet::free`].
pub(crate) fn share_nodes(mut sets: Vec<&mut NodeSet>, available: &BTreeSet<NodeId>) {
    let mut free = available.clone();
    for set in &mut sets {
        set.ro.extend(set.rw.extract_if(.., |node| !available.contains(node)));
        free.retain(|node| !set.rw.contains(node) && !set.ro.contains(node));
    }
    // Leftover nodes go to the replicas that have or can take back the most, so that few nodes move.
    sets.sort_by_key(|set| Reverse(set.rw.len() + set.ro.intersection(available).count()));
    let replicas = sets.len();
    for (place, set) in sets.iter_mut().enumerate() {
        let wanted = even_share(available.len(), replicas, place);
        while set.rw.len() > wanted {
            set.ro.extend(set.rw.pop_last());
        }
        while set.rw.len() < wanted {
            let returning = set.ro.extract_if(.., |node| available.contains(node)).next();
            let Some(node) = returning.or_else(|| free.pop_first()) else { break };
            set.rw.insert(node);
        }
    }
    invariants::check_sharing(&sets, available);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nodes<const N: usize>(ids: [u64; N]) -> BTreeSet<NodeId> {
        ids.map(NodeId).into()
    }

    #[test]
    fn a_new_replica_gets_a_node_only_once_that_is_drained() {
        let available = nodes([1, 2, 3, 4]);
        let (mut old, mut new) =
            (NodeSet { rw: available.clone(), ..NodeSet::default() }, NodeSet::default());
        share_nodes(vec![&mut old, &mut new], &available);
        assert_eq!((&old.rw, &old.ro, &new.rw), (&nodes([1, 2]), &nodes([3, 4]), &nodes([])));
        old.free(|node| node == NodeId(4));
        share_nodes(vec![&mut old, &mut new], &available);
        assert_eq!((&old.rw, &old.ro, &new.rw), (&nodes([1, 2]), &nodes([3]), &nodes([4])));
    }

    #[test]
    fn shards_have_nodes_of_their_own_from_three_each_and_keep_them() {
        let mut replica = Replica { shard_nodes: vec![nodes([]); 2], ..Replica::default() };
        let mut share = |workers| {
            replica.workers.rw = workers;
            replica.share_among_shards(&MilvusSettings::default());
            replica.shard_nodes.clone()
        };
        assert_eq!(share(nodes([1, 2, 3, 4, 5, 6, 7])), [nodes([1, 2, 3, 4]), nodes([5, 6, 7])]);
        assert_eq!(share(nodes([1, 2, 3, 4, 6, 7])), [nodes([1, 2, 3]), nodes([4, 6, 7])]);
        assert_eq!(share(nodes([1, 2, 3, 4, 6])), [nodes([]), nodes([])]);
    }

    #[test]
    fn losing_one_of_four_nodes_moves_no_other() {
        let set = |ids| NodeSet { rw: nodes(ids), ..NodeSet::default() };
        let (mut a, mut b) = (set([1, 2]), set([3, 4]));
        share_nodes(vec![&mut a, &mut b], &nodes([2, 3, 4]));
        assert_eq!((&a.rw, &a.ro, &b), (&nodes([2]), &nodes([1]), &set([3, 4])));
    }
}
