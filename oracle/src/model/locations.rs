//! Which nodes hold each segment and run each delegator, so that a question about one collection
//! passes over no other, and over no node that has nothing of it.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::event::NodeEvent;
use shardstorm_types::{ChannelId, CollectionId, NodeId, SegmentId};

use super::{Node, SegmentCopy};

const FIRST: NodeId = NodeId(0);
const LAST: NodeId = NodeId(u64::MAX);

#[derive(Default)]
pub(crate) struct Locations {
    copies: BTreeSet<(CollectionId, SegmentId, NodeId)>,
    loads: BTreeSet<(SegmentId, NodeId)>,
    delegators: BTreeSet<(ChannelId, NodeId)>,
    /// How many of a shard's segments each node holds, if any.
    workers: BTreeMap<(ChannelId, NodeId), u32>,
}

impl Locations {
    /// `node` is the state just before the event.
    pub(super) fn apply(&mut self, id: NodeId, node: &Node, event: &NodeEvent) {
        match *event {
            NodeEvent::SegmentLoaded { channel, segment, .. } => {
                let is_new = self.copies.insert((channel.collection, segment, id));
                *self.workers.entry((channel, id)).or_default() += u32::from(is_new);
            }
            NodeEvent::SegmentReleased { segment } => {
                let Some(&SegmentCopy { channel, .. }) = node.copies.get(&segment) else { return };
                self.copies.remove(&(channel.collection, segment, id));
                let worker = (channel, id);
                if let Some(copies @ 2..) = self.workers.remove(&worker) {
                    self.workers.insert(worker, copies - 1);
                }
            }
            NodeEvent::Reserved { segment, .. } => _ = self.loads.insert((segment, id)),
            NodeEvent::Unreserved { segment } => _ = self.loads.remove(&(segment, id)),
            NodeEvent::DelegatorStarted { channel, .. } => {
                _ = self.delegators.insert((channel, id))
            }
            NodeEvent::DelegatorStopped { channel } => _ = self.delegators.remove(&(channel, id)),
            _ => {}
        }
    }

    pub(super) fn remove_node(&mut self, id: NodeId) {
        self.copies.retain(|&(.., node)| node != id);
        self.workers.retain(|&(_, node), _| node != id);
        self.loads.retain(|&(_, node)| node != id);
        self.delegators.retain(|&(_, node)| node != id);
    }

    /// The copies and the delegators of the whole cluster.
    pub(crate) fn count(&self) -> usize {
        self.copies.len() + self.delegators.len()
    }

    pub(crate) fn load_count(&self) -> usize {
        self.loads.len()
    }

    pub(crate) fn copies(&self, id: CollectionId) -> impl Iterator<Item = (SegmentId, NodeId)> {
        let own = self.copies.range((id, SegmentId(0), FIRST)..=(id, SegmentId(u64::MAX), LAST));
        own.map(|&(_, segment, node)| (segment, node))
    }

    pub(crate) fn holders(
        &self,
        id: CollectionId,
        segment: SegmentId,
    ) -> impl Iterator<Item = NodeId> {
        self.copies.range((id, segment, FIRST)..=(id, segment, LAST)).map(|&(.., node)| node)
    }

    pub(crate) fn loaders(&self, segment: SegmentId) -> impl Iterator<Item = NodeId> {
        self.loads.range((segment, FIRST)..=(segment, LAST)).map(|&(_, node)| node)
    }

    /// The nodes that hold some of the shard's sealed segments.
    pub(crate) fn workers(&self, channel: ChannelId) -> impl Iterator<Item = NodeId> {
        self.workers.range((channel, FIRST)..=(channel, LAST)).map(|(&(_, node), _)| node)
    }

    pub(crate) fn delegator_nodes(&self, channel: ChannelId) -> impl Iterator<Item = NodeId> {
        self.delegators.range((channel, FIRST)..=(channel, LAST)).map(|&(_, node)| node)
    }
}
