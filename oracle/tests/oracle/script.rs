//! Tells the oracle a story about a cluster with two nodes and one shard.

use std::sync::Arc;
use std::time::Duration;

use shardstorm_oracle::{LoadPace, Metrics, Oracle, Verdict};
use shardstorm_types::event::*;
use shardstorm_types::*;

pub(crate) const DOCS: CollectionId = CollectionId(1);
pub(crate) const CH1: ChannelId = ChannelId { collection: DOCS, shard: 1 };
pub(crate) const S1: SegmentId = SegmentId(1);
pub(crate) const S2: SegmentId = SegmentId(2);
pub(crate) const WORKER: Host = Host::QueryNode(2);
pub(crate) const OLD_INDEX: IndexId = IndexId(1);
pub(crate) const NEW_INDEX: IndexId = IndexId(2);
pub(crate) const CURRENT: u64 = 10;
pub(crate) const NEXT: u64 = 11;

/// Sizes in bytes. With Milvus's defaults a node admits loads up to 900.
pub(crate) const SEGMENT: u64 = 400;
pub(crate) const INDEX: u64 = 10;
const CAPACITY: u64 = 1000;

pub(crate) struct Script {
    oracle: Oracle,
    now: Timestamp,
    memory: [Memory; 2],
    last_task: TaskId,
    goals: Option<Goals>,
}

pub(crate) fn task(kind: TaskKind, segment: SegmentId, node: u64) -> TaskFacts {
    TaskFacts::new(TaskKey::Sealed(Some(ReplicaId(1)), segment), CH1, kind, NodeId(node))
}

pub(crate) fn move_of_s1() -> TaskFacts {
    TaskFacts { source: Some(NodeId(2)), ..task(TaskKind::MoveSegment, S1, 1) }
}

pub(crate) fn replica(id: u64, nodes: &[u64]) -> ReplicaFacts {
    let nodes: Vec<_> = nodes.iter().copied().map(NodeId).collect();
    ReplicaFacts {
        id: ReplicaId(id),
        workers: nodes.clone(),
        delegator_hosts: nodes.clone(),
        nodes,
    }
}

/// `S2` is imported, and is in next.
pub(crate) fn imported(script: &mut Script) -> &mut Script {
    script.import(S2).next(NEXT + 1, RefreshReason::Stale, &[S1, S2])
}

/// The signatures that a story gives, when it is told about a serving cluster.
pub(crate) fn findings(story: impl FnOnce(&mut Script) -> &mut Script) -> Vec<String> {
    verdict(story).findings.iter().map(|finding| finding.signature.to_string()).collect()
}

pub(crate) fn verdict(story: impl FnOnce(&mut Script) -> &mut Script) -> Verdict {
    let mut script = Script::serving();
    story(&mut script);
    script.oracle.advance_to(script.now);
    script.oracle.finish(script.goals)
}

pub(crate) fn metrics(story: impl FnOnce(&mut Script) -> &mut Script) -> Metrics {
    verdict(story).metrics
}

/// The story must give just this signature when it is told with `true`, and none with `false`.
#[track_caller]
pub(crate) fn fires(signature: &str, story: impl Fn(&mut Script, bool) -> &mut Script) {
    assert_eq!(findings(|script| story(script, true)), [signature]);
    assert_eq!(findings(|script| story(script, false)), [""; 0], "the near miss");
}

impl Script {
    /// Node 1 runs the delegator, which reads `S1` on node 2. The first read has succeeded.
    fn serving() -> Self {
        let memory = [Memory { capacity: Bytes(CAPACITY), ..Memory::default() }; 2];
        let oracle = Oracle::new(Arc::default(), Duration::from_millis(5));
        // A segment takes 100 s.
        let pace = LoadPace { speed: Bytes(SEGMENT / 100), overhead: Duration::ZERO };
        let oracle = oracle.with_load_pace(Some(pace));
        let mut script =
            Self { oracle, now: Timestamp(0), memory, last_task: TaskId(0), goals: None };
        script
            .emit(Host::Meta, RigEvent::ProcessStarted {})
            .emit(Host::Coord, RigEvent::ProcessStarted {});
        script.meta(MetaEvent::CollectionCreated {
            collection: DOCS,
            shards: 1,
            indexes: vec![OLD_INDEX],
        });
        script.change(DataChange::Import, S1, &[]).coord(CoordEvent::Ready {});
        for node in [1, 2] {
            script.node(node, NodeEvent::Registered { node: NodeId(node) }).book(node, |_| {});
            script.coord(CoordEvent::NodeJoined { node: NodeId(node) });
        }
        script.ask(1).regroup(&[replica(1, &[1, 2])]).accept();
        script.node(1, NodeEvent::DelegatorStarted { channel: CH1, watch_version: Version(1) });
        script.load(2, S1).sync(CURRENT, &[S1]).serviceable(true);
        script.report_delegator(CURRENT).report_copies(2, &[S1]);
        script.next(CURRENT, RefreshReason::Missing, &[S1]).promote(CURRENT);
        script.next(NEXT, RefreshReason::Missing, &[S1]);
        script.cache(&[1]).wait(5).phase(Phase::Duration).read(Ok(0)).wait(1);
        script
    }

    pub(crate) fn emit(&mut self, host: Host, event: impl Into<Event>) -> &mut Self {
        self.oracle.observe(&Record { at: self.now, host, event: event.into() });
        self
    }

    pub(crate) fn meta(&mut self, event: MetaEvent) -> &mut Self {
        self.emit(Host::Meta, event)
    }

    pub(crate) fn coord(&mut self, event: CoordEvent) -> &mut Self {
        self.emit(Host::Coord, event)
    }

    pub(crate) fn node(&mut self, node: u64, event: NodeEvent) -> &mut Self {
        self.emit(Host::QueryNode(node as u32), event)
    }

    pub(crate) fn when(
        &mut self,
        condition: bool,
        story: impl FnOnce(&mut Self) -> &mut Self,
    ) -> &mut Self {
        if condition { story(self) } else { self }
    }

    pub(crate) fn repeat(
        &mut self,
        times: u64,
        mut story: impl FnMut(&mut Self, u64) -> &mut Self,
    ) -> &mut Self {
        (0..times).for_each(|round| _ = story(self, round));
        self
    }

    /// Lets time pass, in which the coordinator shows each second that it is alive.
    pub(crate) fn wait(&mut self, seconds: u64) -> &mut Self {
        self.repeat(seconds, |script, _| {
            script.now.0 += 1000;
            script.coord(CoordEvent::ReleasesWithheld { collection: DOCS, copies: 0 })
        })
    }

    pub(crate) fn aim_at(&mut self, goals: Goals) -> &mut Self {
        self.goals = Some(goals);
        self
    }

    pub(crate) fn ask(&mut self, replicas: u32) -> &mut Self {
        self.emit(Host::Driver, RigEvent::LoadChangeAsked { collection: DOCS, replicas })
    }

    pub(crate) fn accept(&mut self) -> &mut Self {
        self.emit(Host::Driver, RigEvent::LoadChangeAccepted { collection: DOCS })
    }

    pub(crate) fn regroup(&mut self, replicas: &[ReplicaFacts]) -> &mut Self {
        self.coord(CoordEvent::ReplicasChanged { collection: DOCS, replicas: replicas.to_vec() })
    }

    /// The client caches these leaders.
    pub(crate) fn cache(&mut self, leaders: &[u64]) -> &mut Self {
        let leaders = vec![leaders.iter().copied().map(NodeId).collect()];
        self.emit(Host::Proxy, RigEvent::LeadersCached { collection: DOCS, leaders })
    }

    /// Begins a fault on the link between the two hosts. [`Self::heal`] ends it.
    pub(crate) fn impair(&mut self, near: Host, far: Host, harm: LinkHarm) -> &mut Self {
        let aim = Aim::Link { near: vec![near], far: vec![far], harm };
        self.fault(FaultKind::Partition)
            .emit(Host::Driver, RigEvent::FaultAimed { step: StepId(1), aim })
    }

    /// The node is killed, and the coordinator notices at once.
    pub(crate) fn lose(&mut self, node: u64) -> &mut Self {
        self.exit(Host::QueryNode(node as u32), Exit::Killed)
            .coord(CoordEvent::NodeLost { node: NodeId(node) })
    }

    pub(crate) fn phase(&mut self, phase: Phase) -> &mut Self {
        self.emit(Host::Driver, RigEvent::PhaseBegan { phase })
    }

    /// Begins and ends this phase now.
    pub(crate) fn judge(&mut self, phase: Phase) -> &mut Self {
        self.phase(phase).oracle.judge_phase();
        self
    }

    pub(crate) fn exit(&mut self, host: Host, exit: Exit) -> &mut Self {
        self.emit(host, RigEvent::ProcessEnded { exit })
    }

    pub(crate) fn fault(&mut self, kind: FaultKind) -> &mut Self {
        let kind = StepKind::Fault(kind);
        self.emit(Host::Driver, RigEvent::StepBegan { step: StepId(1), kind, forever: false });
        self.emit(Host::Driver, RigEvent::StepTookEffect { step: StepId(1) })
    }

    pub(crate) fn heal(&mut self) -> &mut Self {
        self.emit(Host::Driver, RigEvent::StepEnded { step: StepId(1) })
    }

    pub(crate) fn import(&mut self, segment: SegmentId) -> &mut Self {
        self.change(DataChange::Import, segment, &[])
    }

    pub(crate) fn compact(&mut self, input: SegmentId, output: SegmentId) -> &mut Self {
        self.change(DataChange::Compaction, output, &[input])
    }

    pub(crate) fn change(
        &mut self,
        kind: DataChange,
        added: SegmentId,
        dropped: &[SegmentId],
    ) -> &mut Self {
        let (added, dropped) = (vec![(CH1, added)], dropped.to_vec());
        self.meta(MetaEvent::SegmentsChanged {
            collection: DOCS,
            kind,
            added,
            dropped,
            is_pairwise: false,
            ready_at: None,
        })
    }

    pub(crate) fn replace_index(&mut self) -> &mut Self {
        let replaced = vec![(OLD_INDEX, NEW_INDEX)];
        self.meta(MetaEvent::IndexesReplaced { collection: DOCS, replaced, ready_at: self.now })
    }

    pub(crate) fn book(&mut self, node: u64, change: impl FnOnce(&mut Memory)) -> &mut Self {
        let memory = &mut self.memory[node as usize - 1];
        change(memory);
        let memory = *memory;
        self.node(node, NodeEvent::MemoryChanged { memory })
    }

    /// Loads the segment with the old index, and routes to it.
    pub(crate) fn load(&mut self, node: u64, segment: SegmentId) -> &mut Self {
        self.node(node, NodeEvent::SegmentLoaded { channel: CH1, segment, bytes: Bytes(SEGMENT) });
        self.book(node, |memory| memory.data += Bytes(SEGMENT))
            .load_index(node, segment, OLD_INDEX);
        self.node(1, NodeEvent::RouteSet { channel: CH1, segment, worker: NodeId(node) })
    }

    pub(crate) fn load_index(
        &mut self,
        node: u64,
        segment: SegmentId,
        index: IndexId,
    ) -> &mut Self {
        self.node(node, NodeEvent::IndexLoaded { segment, index, bytes: Bytes(INDEX) });
        self.book(node, |memory| memory.data += Bytes(INDEX))
    }

    pub(crate) fn drop_old_index(&mut self) -> &mut Self {
        self.node(2, NodeEvent::IndexDropped { segment: S1, index: OLD_INDEX });
        self.book(2, |memory| memory.data -= Bytes(INDEX))
    }

    pub(crate) fn reserve(&mut self, node: u64, segment: SegmentId) -> &mut Self {
        self.node(node, NodeEvent::Reserved { channel: CH1, segment, bytes: Bytes(SEGMENT) });
        self.book(node, |memory| memory.reserved += Bytes(SEGMENT))
    }

    pub(crate) fn unroute(&mut self, segment: SegmentId) -> &mut Self {
        self.node(1, NodeEvent::RouteRemoved { channel: CH1, segment, why: RouteLoss::Released })
    }

    pub(crate) fn free(&mut self, node: u64, segment: SegmentId) -> &mut Self {
        self.node(node, NodeEvent::SegmentReleased { segment });
        self.book(node, |memory| memory.data -= Bytes(SEGMENT + INDEX))
    }

    pub(crate) fn sync(&mut self, version: u64, segments: &[SegmentId]) -> &mut Self {
        self.sync_on(1, version, segments)
    }

    pub(crate) fn sync_on(&mut self, node: u64, version: u64, segments: &[SegmentId]) -> &mut Self {
        let (version, segments) = (Version(version), segments.to_vec());
        self.node(node, NodeEvent::ViewChanged { channel: CH1, version, segments })
    }

    pub(crate) fn serviceable(&mut self, serviceable: bool) -> &mut Self {
        self.node(1, NodeEvent::ServiceableChanged { channel: CH1, serviceable })
    }

    pub(crate) fn pull(&mut self, node: u64, report: Option<Report>) -> &mut Self {
        self.coord(CoordEvent::DistPulled { node: NodeId(node), begun_at: self.now, report })
    }

    pub(crate) fn report_delegator(&mut self, version: u64) -> &mut Self {
        let delegators = vec![(CH1, Some((Version(version), true)))];
        self.pull(1, Some(Report { delegators, ..Report::default() }))
    }

    pub(crate) fn report_copies(&mut self, node: u64, segments: &[SegmentId]) -> &mut Self {
        let segments = segments.iter().map(|&segment| (segment, Some(vec![OLD_INDEX]))).collect();
        self.pull(node, Some(Report { segments, ..Report::default() }))
    }

    pub(crate) fn next(
        &mut self,
        version: u64,
        reason: RefreshReason,
        segments: &[SegmentId],
    ) -> &mut Self {
        let (version, segments) = (Version(version), segments.to_vec());
        self.coord(CoordEvent::RefreshBegan { collection: DOCS, reason });
        self.coord(CoordEvent::NextInstalled { collection: DOCS, version, reason, segments })
    }

    pub(crate) fn check(&mut self, version: u64) -> &mut Self {
        self.coord(CoordEvent::ReadinessChecked { collection: DOCS, version: Version(version) })
    }

    pub(crate) fn promote_unchecked(&mut self, version: u64) -> &mut Self {
        self.coord(CoordEvent::Promoted { collection: DOCS, version: Version(version) })
    }

    pub(crate) fn promote(&mut self, version: u64) -> &mut Self {
        self.check(version).promote_unchecked(version)
    }

    pub(crate) fn admit(&mut self, task: TaskFacts) -> &mut Self {
        self.last_task.0 += 1;
        self.coord(CoordEvent::TaskAdmitted { id: self.last_task, task })
    }

    /// Something about the task that was admitted last.
    pub(crate) fn of_task(&mut self, event: impl FnOnce(TaskId) -> CoordEvent) -> &mut Self {
        self.coord(event(self.last_task))
    }

    pub(crate) fn end_task(&mut self, end: TaskEnd) -> &mut Self {
        self.of_task(|id| CoordEvent::TaskEnded { id, end })
    }

    /// A read of the shard's first 100 rows that misses this many of them, or fails.
    pub(crate) fn read(&mut self, missed: Result<u64, ErrorCode>) -> &mut Self {
        let result = missed.map(|missed| RowsRead {
            delegator: NodeId(1),
            rows: RowDigest::of(RowSource::Imported, missed..100),
            position: Position { inserted: 0, imported: 100 },
        });
        let shards = vec![ShardRead { channel: CH1, result }];
        let begun_at = self.now;
        let read = RigEvent::ReadEnded { collection: DOCS, begun_at, shards, was_retried: false };
        self.emit(Host::Proxy, read)
    }
}
