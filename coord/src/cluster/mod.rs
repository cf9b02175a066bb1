//! What the coordinator believes about its collections and nodes.
//!
//! Models `querycoordv2/meta/collection_manager.go` and `querycoordv2/session/node_manager.go`.

mod by_node;
mod changes;
#[cfg(test)]
mod conformance;
mod dist;
mod in_order;
mod invariants;
mod replica;
mod replica_dist;
mod target;
mod tracker;
mod update;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use by_node::ByNode;
pub(crate) use changes::{Changes, Subscriber};
pub(crate) use dist::{
    CollectionDist, DistUpdate, Holding, LeaderView, NodeDist, SegmentCopy, Share,
};
pub(crate) use in_order::InOrder;
pub use replica::DelegatorHosts;
#[cfg(test)]
pub(crate) use replica::NodeSet;
pub(crate) use replica::{Pool, Replica, regroup, share_groups, share_nodes};
pub(crate) use replica_dist::ReplicaDist;
use serde::{Deserialize, Serialize};
use shardstorm_proto::pb;
use shardstorm_types::event::TaskFacts;
use shardstorm_types::{
    Bytes, ChannelId, CollectionId, LogId, NodeId, ResourceGroup, SegmentId, Timestamp, Version,
};
pub(crate) use target::{Size, Swap, Target};
pub(crate) use tracker::{NextTracker, Progress};

pub(crate) struct Cluster {
    pub(crate) delegator_hosts: DelegatorHosts,
    pub(crate) collections: BTreeMap<CollectionId, Collection>,
    /// The registered nodes. A crashed one stays until its lease ends.
    pub(crate) nodes: BTreeMap<NodeId, Node>,
    pub(crate) log_owners: BTreeMap<LogId, NodeId>,
    /// Also of the collections that are no longer loaded.
    by_collection: BTreeMap<CollectionId, CollectionDist>,
    /// Stands for a collection of which no node has reported anything.
    empty: CollectionDist,
    pub(crate) changes: Changes,
}

#[derive(Default)]
pub(crate) struct Collection {
    pub(crate) status: LoadStatus,
    pub(crate) replicas: Vec<Replica>,
    pub(crate) current: Option<Arc<Target>>,
    pub(crate) next: Option<Arc<Target>>,
    /// Whether start-up has promoted next, and leaves the pull of another to the first pass.
    pub(crate) awaits_next: bool,
    pub(crate) moves_need_both_targets: bool,
    pub(crate) tracker: NextTracker,
    /// The inputs of the swaps that this pass of the observer promoted, each with its size.
    pub(crate) retired: BTreeMap<SegmentId, Bytes>,
    /// Where the first load is to put each segment's copies.
    pub(crate) layout: BTreeMap<SegmentId, Vec<NodeId>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum LoadStatus {
    /// No target has been promoted since the load request.
    #[default]
    Loading,
    Loaded,
}

#[derive(Default)]
pub(crate) struct Node {
    pub(crate) role: pb::Role,
    pub(crate) address: String,
    /// The resource group that it was started for.
    pub(crate) label: ResourceGroup,
    pub(crate) is_stopping: bool,
    /// It joins no replica until a health check has passed.
    pub(crate) is_waiting: bool,
    /// After the node refuses a load, the balancer sends it nothing until this time.
    pub(crate) exhausted_until: Timestamp,
    /// Empty, with no CPUs, until the first pull succeeds.
    pub(crate) dist: NodeDist,
    /// Kept apart from dist, because it changes with every insert and must not wake the checkers.
    pub(crate) headroom: pb::Headroom,
    /// The segments whose data it was fetching at the last pull, in order.
    pub(crate) fetching: Vec<SegmentId>,
}

impl Collection {
    pub(crate) fn current_version(&self) -> Version {
        self.current.as_ref().map_or(Version::NONE, |target| target.version)
    }

    pub(crate) fn current_version_of(&self, channel: ChannelId) -> Version {
        let part = self.current.as_ref().and_then(|target| target.channels.get(&channel));
        part.map_or(Version::NONE, |part| part.version)
    }

    fn targets(&self) -> impl Iterator<Item = &Target> {
        self.next.iter().chain(&self.current).map(|target| &**target)
    }

    pub(crate) fn has_target(&self) -> bool {
        self.targets().next().is_some()
    }

    /// `None` for a segment that is in neither target.
    pub(crate) fn size(&self, segment: SegmentId) -> Option<Size> {
        self.targets().find_map(|target| target.sizes.get(&segment).copied())
    }

    fn in_order(target: &Option<Arc<Target>>) -> impl FnMut(SegmentId) -> Option<Size> {
        let mut sizes = InOrder::new(target.as_ref().map_or(&[][..], |own| own.sizes.as_slice()));
        move |segment| sizes.get(segment).map(|&(_, size)| size)
    }

    /// Does what [`Self::size`] does, for segments that are mostly asked about in order.
    pub(crate) fn sizes_in_order(&self) -> impl FnMut(SegmentId) -> Option<Size> {
        let [mut next, mut current] = [&self.next, &self.current].map(Self::in_order);
        move |segment| next(segment).or_else(|| current(segment))
    }

    pub(crate) fn wants(&self, segment: SegmentId) -> bool {
        self.size(segment).is_some()
    }

    /// Like [`Self::sizes_in_order`], and `None` too for a segment that the balancer may not move.
    /// Current also stands for next in the moment between a pass's promotion and its pull.
    pub(crate) fn movable_sizes_in_order(&self) -> impl FnMut(SegmentId) -> Option<Size> {
        let (mut sizes, mut current) = (self.sizes_in_order(), Self::in_order(&self.current));
        let mut next = Self::in_order(if self.next.is_some() { &self.next } else { &self.current });
        move |segment| match self.moves_need_both_targets {
            true => next(segment).filter(|_| !self.awaits_next && current(segment).is_some()),
            false => sizes(segment),
        }
    }

    pub(crate) fn has_stand_ins(&self) -> bool {
        self.next
            .iter()
            .flat_map(|next| next.channels.values())
            .any(|part| !part.stand_ins.is_empty())
    }

    /// Whether the segment is in next only until there is room for its compaction's outputs.
    pub(crate) fn is_stand_in(&self, channel: ChannelId, segment: SegmentId) -> bool {
        let part = self.next.as_ref().and_then(|next| next.channels.get(&channel));
        part.is_some_and(|part| part.stand_ins.binary_search(&segment).is_ok())
    }

    pub(crate) fn wants_channel(&self, channel: ChannelId) -> bool {
        self.targets().any(|target| target.channels.contains_key(&channel))
    }

    pub(crate) fn wants_growing(&self, channel: ChannelId, segment: SegmentId) -> bool {
        self.targets()
            .filter_map(|target| target.channels.get(&channel))
            .any(|c| c.growing.contains(&segment))
    }

    pub(crate) fn replica_of(&self, node: NodeId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.has(node))
    }
}

impl Cluster {
    pub(crate) fn new(delegator_hosts: DelegatorHosts) -> Self {
        Self {
            delegator_hosts,
            collections: BTreeMap::new(),
            nodes: BTreeMap::new(),
            log_owners: BTreeMap::new(),
            by_collection: BTreeMap::new(),
            empty: CollectionDist::default(),
            changes: Changes::default(),
        }
    }

    pub(crate) fn dist(&self, id: CollectionId) -> &CollectionDist {
        self.by_collection.get(&id).unwrap_or(&self.empty)
    }

    /// Whether the node is known to hold nothing of the collection.
    pub(crate) fn is_clear_of(&self, node: NodeId, id: CollectionId) -> bool {
        let has_reported = |known: &Node| known.dist.cpus > 0;
        self.nodes.get(&node).is_none_or(has_reported) && !self.dist(id).shares.contains_key(&node)
    }

    /// The nodes that hold data of the collection for none of its replicas.
    pub(crate) fn stray_nodes(&self, id: CollectionId) -> Vec<NodeId> {
        let collection = self.collections.get(&id);
        let holders = self.dist(id).shares.keys().copied();
        holders.filter(|&node| collection.is_none_or(|c| c.replica_of(node).is_none())).collect()
    }

    pub(crate) fn replica_for(&self, task: &TaskFacts) -> Option<&Replica> {
        let id = task.key.replica()?;
        self.collections.get(&task.channel.collection)?.replicas.iter().find(|own| own.id == id)
    }

    /// The leader of the task's shard in its replica.
    pub(crate) fn leader_for(&self, task: &TaskFacts) -> Option<NodeId> {
        self.leader(self.replica_for(task)?, task.channel).map(|(node, _)| node)
    }

    pub(crate) fn all_replicas(&self, id: CollectionId) -> impl Iterator<Item = ReplicaDist<'_>> {
        let replicas = self.collections.get(&id).into_iter().flat_map(|c| &c.replicas);
        replicas.map(move |replica| ReplicaDist::new(self, id, replica))
    }

    /// None if the collection has no target, because checkers then leave it alone.
    pub(crate) fn replicas(&self, id: CollectionId) -> impl Iterator<Item = ReplicaDist<'_>> {
        self.all_replicas(id).take_while(|replica| replica.collection.has_target())
    }

    /// The streaming node that has the shard's write-ahead log.
    pub(crate) fn log_owner(&self, channel: ChannelId) -> Option<NodeId> {
        let mut targets = self.collections.get(&channel.collection)?.targets();
        let log = targets.find_map(|target| target.channels.get(&channel))?.log;
        self.log_owners.get(&log).copied()
    }

    /// The nodes with this role that may be given work.
    pub(crate) fn available(&self, role: pb::Role) -> BTreeSet<NodeId> {
        let usable = self.nodes.iter().filter(|(_, node)| node.role == role && !node.is_stopping);
        usable.filter(|(_, node)| !node.is_waiting).map(|(&id, _)| id).collect()
    }

    pub(crate) fn copy(&self, node: NodeId, segment: SegmentId) -> Option<&SegmentCopy> {
        self.nodes.get(&node)?.dist.segments.get(&segment)
    }

    pub(crate) fn delegator(&self, node: NodeId, channel: ChannelId) -> Option<&LeaderView> {
        self.nodes.get(&node)?.dist.delegators.get(&channel)
    }

    pub(crate) fn delegators<'a>(
        &'a self,
        replica: &'a Replica,
        channel: ChannelId,
    ) -> impl Iterator<Item = (NodeId, &'a LeaderView)> {
        let hosts =
            self.dist(channel.collection).delegators.get(&channel).map_or(&[][..], Vec::as_slice);
        let own = replica
            .node_sets()
            .flat_map(move |set| hosts.iter().filter(move |node| set.contains(node)));
        own.filter_map(move |&node| Some((node, self.delegator(node, channel)?)))
    }

    /// The newest serviceable delegator, or the newest of all if none is serviceable.
    pub(crate) fn leader<'a>(
        &'a self,
        replica: &'a Replica,
        channel: ChannelId,
    ) -> Option<(NodeId, &'a LeaderView)> {
        self.delegators(replica, channel)
            .max_by_key(|(_, view)| (view.serviceable, view.watch_version))
    }

    pub(crate) fn replica_has(
        &self,
        replica: &Replica,
        channel: ChannelId,
        segment: SegmentId,
    ) -> bool {
        let holdings = &self.dist(channel.collection).holdings;
        holdings.holders(channel, segment).any(|node| replica.has(node))
    }
}
