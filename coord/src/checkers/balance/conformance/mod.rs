//! Milvus's tests of its balancers, its assign policies and its balance checker, restated for this
//! model. Each asserts Milvus's answer. A `probe_` test comes from reading the source, and has no Go
//! test behind it. Paths are under `internal/querycoordv2/`, in 2.6.20 unless a test names a release.

mod channel_level;
mod checker;
mod placement;
mod score;

use std::collections::BTreeSet;
use std::sync::Arc;

use shardstorm_proto::pb;
use shardstorm_types::event::TaskFacts;
use shardstorm_types::{
    Bytes, ChannelId, CollectionId, NodeId, Profile, ReplicaId, SegmentId, Version,
};

use super::moves::{self, Goal};
use crate::cluster::{LeaderView, LoadStatus, Replica, SegmentCopy, Target};
use crate::fixture::{DOCS, Fixture};
use crate::policy::Policy;

/// A segment's id, shard and rows.
type Sealed = (u64, u32, u64);
/// A segment, its source and its destination.
type Move = (u64, u64, u64);

fn ids(nodes: &[u64]) -> BTreeSet<NodeId> {
    nodes.iter().copied().map(NodeId).collect()
}

fn ch(collection: u64, shard: u32) -> ChannelId {
    ChannelId::new(CollectionId(collection), shard)
}

/// As in the Go tests, there are no streaming nodes.
fn cluster(replicas: &[&[u64]]) -> Fixture {
    cluster_of("milvus-2.6.20", replicas)
}

fn cluster_of(profile: &str, replicas: &[&[u64]]) -> Fixture {
    let mut f = Fixture::new(replicas);
    let behavior = Profile::named(profile).behavior();
    f.policy = Policy::from(behavior);
    f.settings = behavior.milvus.settings();
    f
}

fn target(collection: u64, shards: u32, segments: &[Sealed]) -> Option<Arc<Target>> {
    let info = |shard| pb::ChannelInfo {
        channel: ch(collection, shard).to_wire(),
        sealed: (segments.iter().filter(|segment| segment.1 == shard))
            .map(|&(segment_id, _, num_rows)| pb::TargetSegment {
                segment_id,
                num_rows,
                resident_bytes: 1000,
            })
            .collect(),
        ..Default::default()
    };
    Some(Arc::new(Target::new(Version(1), &Vec::from_iter((1..=shards).map(info)))))
}

/// Builds clusters of several collections and shards.
trait Build {
    /// Gives a collection a current target. Any but the first gets one replica, on the first's nodes.
    fn serving(&mut self, id: u64, shards: u32, segments: &[Sealed]) -> &mut Self;
    /// Gives the first collection a next target.
    fn wanting(&mut self, shards: u32, segments: &[Sealed]) -> &mut Self;
    fn put(&mut self, channel: ChannelId, node: u64, segments: &[u64]) -> &mut Self;
    /// Puts the channel's only delegator on the node.
    fn lead(&mut self, channel: ChannelId, node: u64) -> &mut Self;
    fn sized(&mut self, node: u64, mib: u64) -> &mut Self;
}

impl Build for Fixture {
    fn serving(&mut self, id: u64, shards: u32, segments: &[Sealed]) -> &mut Self {
        let first = self.collection().replicas[0].clone();
        let collection = self.cluster.collections.entry(CollectionId(id)).or_default();
        collection.status = LoadStatus::Loaded;
        if collection.replicas.is_empty() {
            collection.replicas.push(Replica { id: ReplicaId(100 + id), ..first });
        }
        let current = target(id, shards, segments);
        self.cluster.change_collection(CollectionId(id), |collection| collection.current = current);
        self.changed.insert(CollectionId(id));
        self
    }

    fn wanting(&mut self, shards: u32, segments: &[Sealed]) -> &mut Self {
        let next = target(1, shards, segments);
        self.cluster.change_collection(DOCS, |collection| collection.next = next);
        self
    }

    fn put(&mut self, channel: ChannelId, node: u64, segments: &[u64]) -> &mut Self {
        for &segment in segments {
            let copy = SegmentCopy { channel, version: Version(node), indexes: Vec::new() };
            self.cluster.set_copy(NodeId(node), SegmentId(segment), Some(copy));
        }
        self
    }

    fn lead(&mut self, channel: ChannelId, node: u64) -> &mut Self {
        for other in Vec::from_iter(self.cluster.nodes.keys().copied()) {
            self.cluster.set_delegator(other, channel, None);
        }
        let view = LeaderView { serviceable: true, ..LeaderView::default() };
        self.cluster.set_delegator(NodeId(node), channel, Some(view));
        self
    }

    fn sized(&mut self, node: u64, mib: u64) -> &mut Self {
        self.node(node).dist.memory = Bytes::mib(mib);
        self
    }
}

/// The segment moves in order of segment, and the number of channel moves.
fn plans(f: &Fixture, goal: Goal, id: u64) -> (Vec<Move>, usize) {
    let (tasks, _) = moves::plan(goal, CollectionId(id), f.policy.balance, &f.round());
    let describe = |task: &TaskFacts| Some((task.key.segment()?.0, task.source?.0, task.node.0));
    let mut segments: Vec<_> = tasks.iter().filter_map(describe).collect();
    segments.sort_unstable();
    let channels = tasks.len() - segments.len();
    (segments, channels)
}

fn even(f: &Fixture, id: u64) -> (Vec<Move>, usize) {
    plans(f, Goal::Even, id)
}

/// How many segments and how many channels a normal round moves.
fn counts(f: &Fixture, id: u64) -> (usize, usize) {
    let (segments, channels) = even(f, id);
    (segments.len(), channels)
}
