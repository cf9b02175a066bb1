//! A coordinator's state for unit tests. Each collection has one shard.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use shardstorm_proto::pb;
use shardstorm_types::event::{TaskFacts, TaskKey, TaskKind};
use shardstorm_types::{
    Bytes, ChannelId, CollectionId, IndexId, MilvusSettings, MilvusVersion, NodeId, Position,
    Profile, ReplicaId, Seed, SegmentId, TaskId, Timestamp, Version,
};

use crate::checkers::Round;
use crate::cluster::{
    Cluster, Collection, DelegatorHosts, LeaderView, LoadStatus, Node, NodeDist, NodeSet, Replica,
    ReplicaDist, SegmentCopy, Target,
};
use crate::policy::Policy;
use crate::scheduler::Scheduler;

pub(crate) const DOCS: CollectionId = CollectionId(1);
pub(crate) const LOGS: CollectionId = CollectionId(2);
pub(crate) const CH1: ChannelId = ChannelId { collection: DOCS, shard: 1 };

const SEGMENT_BYTES: u64 = 1000;

pub(crate) struct Fixture {
    pub(crate) cluster: Cluster,
    pub(crate) scheduler: Scheduler,
    pub(crate) settings: MilvusSettings,
    pub(crate) policy: Policy,
    pub(crate) changed: BTreeSet<CollectionId>,
}

fn target(channel: ChannelId, version: u64, segments: &[u64]) -> Option<Arc<Target>> {
    let channel = pb::ChannelInfo {
        channel: channel.to_wire(),
        seek_position: Position { inserted: 10, imported: 0 }.into(),
        sealed: segments
            .iter()
            .map(|&segment_id| pb::TargetSegment {
                segment_id,
                num_rows: 100,
                resident_bytes: SEGMENT_BYTES,
            })
            .collect(),
        ..Default::default()
    };
    Some(Arc::new(Target::new(Version(version), &[channel])))
}

/// A task about a sealed segment of the first replica.
pub(crate) fn task(kind: TaskKind, segment: u64, node: u64) -> TaskFacts {
    TaskFacts::new(TaskKey::Sealed(Some(ReplicaId(1)), SegmentId(segment)), CH1, kind, NodeId(node))
}

/// A task about the channel of the first replica.
pub(crate) fn channel_task(kind: TaskKind, node: u64) -> TaskFacts {
    TaskFacts::new(TaskKey::Channel(Some(ReplicaId(1)), CH1), CH1, kind, NodeId(node))
}

pub(crate) fn channel_move(from: u64, to: u64) -> TaskFacts {
    TaskFacts { source: Some(NodeId(from)), ..channel_task(TaskKind::MoveChannel, to) }
}

pub(crate) fn summary(tasks: &[TaskFacts]) -> Vec<String> {
    let describe = |task: &TaskFacts| match task.key.segment() {
        Some(segment) => format!("{} {segment} on {}", task.kind, task.node),
        None => format!("{} on {}", task.kind, task.node),
    };
    tasks.iter().map(describe).collect()
}

impl Fixture {
    /// One replica for each list of nodes.
    pub(crate) fn new(replicas: &[&[u64]]) -> Self {
        let settings = MilvusSettings::default();
        let policy = Policy::from(Profile::MILVUS_2_6.behavior());
        let scheduler = Scheduler::new(Arc::new(settings.clone()), policy.tasks);
        let mut fixture = Self {
            cluster: Cluster::new(DelegatorHosts::QueryNodes),
            scheduler,
            settings,
            policy,
            changed: [DOCS].into(),
        };
        fixture.collection().status = LoadStatus::Loaded;
        for (id, nodes) in (1..).map(ReplicaId).zip(replicas) {
            let workers =
                NodeSet { rw: nodes.iter().copied().map(NodeId).collect(), ..NodeSet::default() };
            fixture.collection().replicas.push(Replica { id, workers, ..Replica::default() });
            nodes.iter().for_each(|&node| _ = fixture.node(node));
        }
        fixture
    }

    /// The same, with the switches and settings of a release such as `2.4.18`.
    pub(crate) fn of_release(version: &str, replicas: &[&[u64]]) -> Self {
        let behavior = version.parse::<MilvusVersion>().unwrap().behavior();
        let (settings, policy) = (behavior.milvus.settings(), Policy::from(behavior));
        let scheduler = Scheduler::new(Arc::new(settings.clone()), policy.tasks);
        Self { scheduler, settings, policy, ..Self::new(replicas) }
    }

    pub(crate) fn round(&self) -> Round<'_> {
        let Self { cluster, scheduler, settings, .. } = self;
        Round {
            cluster,
            scheduler,
            settings,
            now: Timestamp(0),
            random: Seed(0).stream(""),
            changed: &self.changed,
            pending: Default::default(),
        }
    }

    pub(crate) fn add(&mut self, task: TaskFacts) -> Option<TaskId> {
        self.scheduler.add(task, &self.cluster)
    }

    /// The first replica.
    pub(crate) fn replica(&self) -> ReplicaDist<'_> {
        self.cluster.replicas(DOCS).next().unwrap()
    }

    pub(crate) fn collection(&mut self) -> &mut Collection {
        self.cluster.changes.note_setback(None);
        self.cluster.collections.entry(DOCS).or_default()
    }

    /// A loaded collection on the same nodes. One of them has its delegator and all its segments.
    pub(crate) fn other_collection(&mut self, id: CollectionId, node: u64, segments: &[u64]) {
        let (channel, node) = (ChannelId::new(id, 1), NodeId(node));
        let replica =
            Replica { id: ReplicaId(100 + id.0), ..self.collection().replicas[0].clone() };
        let collection = Collection {
            status: LoadStatus::Loaded,
            replicas: vec![replica],
            current: target(channel, 1, segments),
            ..Collection::default()
        };
        self.cluster.collections.insert(id, collection);
        self.changed.insert(id);
        let view = LeaderView { serviceable: true, ..LeaderView::default() };
        self.cluster.set_delegator(node, channel, Some(view));
        for &segment in segments {
            let copy = SegmentCopy { channel, version: Version(1), indexes: Vec::new() };
            self.cluster.set_copy(node, SegmentId(segment), Some(copy));
        }
    }

    pub(crate) fn lose_copy(&mut self, node: u64, segment: u64) {
        self.cluster.set_copy(NodeId(node), SegmentId(segment), None);
    }

    /// Registers the node if it is new.
    pub(crate) fn node(&mut self, node: u64) -> &mut Node {
        self.cluster.changes.note_setback(None);
        let dist = NodeDist { memory: Bytes::gib(1), cpus: 8, ..NodeDist::default() };
        self.cluster.nodes.entry(NodeId(node)).or_insert(Node { dist, ..Node::default() })
    }

    /// Gives the node room for so many more segments.
    pub(crate) fn room(&mut self, node: u64, segments: u64) -> &mut Self {
        let headroom = pb::Headroom { free_bytes: segments * SEGMENT_BYTES, load_peak: 1.0 };
        self.node(node).headroom = headroom;
        self
    }

    pub(crate) fn read_only(&mut self, node: u64) -> &mut Self {
        let workers = &mut self.collection().replicas[0].workers;
        workers.ro.extend(workers.rw.take(&NodeId(node)));
        self
    }

    pub(crate) fn current(&mut self, version: u64, segments: &[u64]) -> &mut Self {
        self.cluster.change_collection(DOCS, |collection| {
            collection.current = target(CH1, version, segments)
        });
        self
    }

    pub(crate) fn next(&mut self, version: u64, segments: &[u64]) -> &mut Self {
        self.cluster
            .change_collection(DOCS, |collection| collection.next = target(CH1, version, segments));
        self
    }

    pub(crate) fn copy(&mut self, node: u64, segment: u64) -> &mut Self {
        self.indexed_copy(node, segment, &[])
    }

    /// The copy on the node with the higher id is the newer one.
    pub(crate) fn indexed_copy(
        &mut self,
        node: u64,
        segment: u64,
        indexes: &[IndexId],
    ) -> &mut Self {
        let copy = SegmentCopy { channel: CH1, version: Version(node), indexes: indexes.to_vec() };
        self.cluster.set_copy(NodeId(node), SegmentId(segment), Some(copy));
        self
    }

    /// A serviceable delegator with these routes from segment to node. The one on the node with
    /// the higher id is the newer one.
    pub(crate) fn delegator(
        &mut self,
        node: u64,
        version: u64,
        routes: &[(u64, u64)],
    ) -> DelegatorDraft<'_> {
        let view = LeaderView {
            watch_version: Version(node),
            target_version: Version(version),
            serviceable: true,
            routes: routes
                .iter()
                .map(|&(id, worker)| (SegmentId(id), Some(NodeId(worker))))
                .collect(),
            ..LeaderView::default()
        };
        DelegatorDraft { cluster: &mut self.cluster, node: NodeId(node), view }
    }
}

/// A delegator that a test may still change. It enters the distribution when this is dropped.
pub(crate) struct DelegatorDraft<'a> {
    cluster: &'a mut Cluster,
    node: NodeId,
    view: LeaderView,
}

impl Deref for DelegatorDraft<'_> {
    type Target = LeaderView;

    fn deref(&self) -> &LeaderView {
        &self.view
    }
}

impl DerefMut for DelegatorDraft<'_> {
    fn deref_mut(&mut self) -> &mut LeaderView {
        &mut self.view
    }
}

impl Drop for DelegatorDraft<'_> {
    fn drop(&mut self) {
        self.cluster.set_delegator(self.node, CH1, Some(std::mem::take(&mut self.view)));
    }
}
