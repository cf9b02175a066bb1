//! One replica with its part of the distribution. Milvus gets this by filtering the managers of
//! `querycoordv2/meta/segment_dist_manager.go` and `channel_dist_manager.go`.

use std::cell::OnceCell;

use shardstorm_types::event::{TaskFacts, TaskKey, TaskKind};
use shardstorm_types::{ChannelId, CollectionId, InUseTest, NodeId, SegmentId};

use super::{ByNode, Cluster, Collection, CollectionDist, Holding, LeaderView, Replica, Target};

/// What each checker works on.
pub(crate) struct ReplicaDist<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) id: CollectionId,
    pub(crate) collection: &'a Collection,
    pub(crate) replica: &'a Replica,
    /// Of the whole collection.
    pub(crate) dist: &'a CollectionDist,
    /// Gathered on first use, because not every checker needs them. `None` if it has all of `dist`.
    copies: OnceCell<Option<Vec<Holding>>>,
}

impl<'a> ReplicaDist<'a> {
    pub(crate) fn new(cluster: &'a Cluster, id: CollectionId, replica: &'a Replica) -> Self {
        Self {
            cluster,
            id,
            collection: &cluster.collections[&id],
            replica,
            dist: cluster.dist(id),
            copies: OnceCell::new(),
        }
    }

    fn copies(&self) -> &[Holding] {
        let all = self.dist.holdings.all();
        let own = self.copies.get_or_init(|| {
            let others = self.dist.shares.keys().filter(|&&node| !self.replica.has(node));
            others.clone().next()?;
            let is_other = ByNode::set_of(others);
            Some(all.iter().copied().filter(|own| !is_other[own.node]).collect())
        });
        own.as_deref().unwrap_or(all)
    }

    pub(crate) fn holdings(&self) -> impl Iterator<Item = Holding> {
        self.copies().iter().copied()
    }

    /// Each segment's copies, the one with the highest load version last.
    pub(crate) fn by_segment(&self) -> impl Iterator<Item = &[Holding]> {
        self.copies().chunk_by(|a, b| a.segment == b.segment)
    }

    pub(crate) fn copies_of(&self, segment: SegmentId) -> &[Holding] {
        let copies = self.copies();
        let first = copies.partition_point(|holding| holding.segment < segment);
        let count = copies[first..].iter().take_while(|h| h.segment == segment).count();
        &copies[first..first + count]
    }

    /// The segments of `target` of which it has no copy, in order.
    pub(crate) fn lacks(&self, target: &Target) -> Vec<SegmentId> {
        target.lacking_in(self.copies())
    }

    pub(crate) fn delegators(
        &self,
        channel: ChannelId,
    ) -> impl Iterator<Item = (NodeId, &'a LeaderView)> {
        self.cluster.delegators(self.replica, channel)
    }

    /// The delegators that are asked before a copy of the shard is released.
    pub(crate) fn asked_delegators(
        &self,
        channel: ChannelId,
        test: InUseTest,
    ) -> impl Iterator<Item = &'a LeaderView> {
        let only = match test {
            InUseTest::EveryDelegator => None,
            // Milvus lists a replica's read-only nodes first.
            InUseTest::FirstDelegator => {
                self.delegators(channel).map(|(node, _)| (self.replica.is_rw(node), node)).min()
            }
        };
        let is_asked = move |node| only.is_none_or(|(_, first)| first == node);
        self.delegators(channel).filter(move |&(node, _)| is_asked(node)).map(|(_, view)| view)
    }

    /// In the order of the replica's nodes, and then by channel.
    pub(crate) fn all_delegators(
        &self,
    ) -> impl Iterator<Item = (NodeId, ChannelId, &'a LeaderView)> {
        let mut all = Vec::new();
        for &channel in self.dist.delegators.keys() {
            all.extend(self.delegators(channel).map(|(node, view)| (node, channel, view)));
        }
        all.sort_by_cached_key(|&(node, ..)| {
            (self.replica.node_sets().position(|set| set.contains(&node)), node)
        });
        all.into_iter()
    }

    pub(crate) fn segment_task(
        &self,
        kind: TaskKind,
        channel: ChannelId,
        segment: SegmentId,
        node: NodeId,
    ) -> TaskFacts {
        let key = match kind {
            TaskKind::ReleaseGrowing => TaskKey::Growing(Some(self.replica.id), segment),
            _ => TaskKey::Sealed(Some(self.replica.id), segment),
        };
        TaskFacts::new(key, channel, kind, node)
    }

    /// A task about one copy, on the node that holds it.
    pub(crate) fn copy_task(&self, kind: TaskKind, holding: Holding) -> TaskFacts {
        self.segment_task(kind, holding.channel, holding.segment, holding.node)
    }

    pub(crate) fn channel_task(
        &self,
        kind: TaskKind,
        channel: ChannelId,
        node: NodeId,
    ) -> TaskFacts {
        TaskFacts::new(TaskKey::Channel(Some(self.replica.id), channel), channel, kind, node)
    }
}
