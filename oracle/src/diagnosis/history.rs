//! What keeps happening. A cause needs that, since the final state alone cannot tell a load
//! that is refused for ever from one that is about to be tried.

use std::collections::BTreeMap;
use std::time::Duration;

use shardstorm_types::event::{
    CoordEvent, DelegatorLoad, Exit, MetaEvent, NodeEvent, RigEvent, TaskEnd, TaskFacts, TaskKey,
    TaskKind,
};
use shardstorm_types::{
    Bytes, ChannelId, CollectionId, ErrorCode, Event, Host, MilvusSettings, NodeId, Record,
    SegmentId, Timestamp,
};

use crate::model::ClusterModel;

pub(crate) struct History {
    /// How long a healthy cluster can go between two tries at the same thing.
    pub(super) patience: Duration,
    pub(super) refusals: Streaks<SegmentId, Refusal>,
    pub(super) delegator_refusals: Streaks<ChannelId, (NodeId, DelegatorLoad, Bytes)>,
    /// DropIndex tasks that were rejected because an index load held their conflict key.
    pub(super) starved_drops: Streaks<TaskKey, TaskFacts>,
    pub(super) failures: Streaks<TaskKey, (TaskFacts, ErrorCode)>,
    /// Moves that succeeded, since the nodes or the replicas last changed.
    pub(super) moves: Streaks<TaskKey, TaskFacts>,
    /// When a task of each collection last succeeded, other than a move that was made before.
    pub(crate) advanced_at: BTreeMap<CollectionId, Timestamp>,
    pub(super) targets: BTreeMap<CollectionId, TargetHistory>,
    /// For each collection, the last node that was killed for memory while it held some of it.
    pub(super) oom_kills: BTreeMap<CollectionId, (Timestamp, Host)>,
    /// When each node last began a load after more than a round without any.
    idle_until: BTreeMap<NodeId, Timestamp>,
    /// The last event that a cluster at rest would not have had.
    pub(crate) active_at: Timestamp,
    pub(crate) refused_at: Option<Timestamp>,
    swept_at: Timestamp,
}

#[derive(Clone, Copy)]
pub(super) struct Refusal {
    pub(super) channel: ChannelId,
    pub(super) node: NodeId,
    pub(super) need: Bytes,
    pub(super) bytes: Bytes,
    pub(super) is_of_disk: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct TargetHistory {
    pub(super) promoted_at: Timestamp,
    pub(super) replaced_since_promotion: u32,
    pub(super) is_refresh_failing: bool,
}

/// For each key, how often something has happened with no long gap, and its last occurrence.
pub(super) struct Streaks<K, V> {
    gap: Duration,
    streaks: BTreeMap<K, (u32, Timestamp, V)>,
}

impl<K: Ord, V> Streaks<K, V> {
    fn new(gap: Duration) -> Self {
        Self { gap, streaks: BTreeMap::new() }
    }

    /// Returns the streak's new length.
    fn extend(&mut self, key: K, last: V, now: Timestamp) -> u32 {
        let running = self.streaks.get(&key).filter(|(_, at, _)| now.since(*at) <= self.gap);
        let length = running.map_or(0, |streak| streak.0) + 1;
        self.streaks.insert(key, (length, now, last));
        length
    }

    fn forget_ended(&mut self, now: Timestamp) {
        self.streaks.retain(|_, (_, at, _)| now.since(*at) <= self.gap);
    }

    /// The streaks that still run and are at least this long, each with its length.
    pub(super) fn running(
        &self,
        at_least: u32,
        now: Timestamp,
    ) -> impl Iterator<Item = (&K, u32, &V)> {
        let running = self.streaks.iter().filter(move |(_, (_, at, _))| now.since(*at) <= self.gap);
        let counted = running.map(|(key, (count, _, last))| (key, *count, last));
        counted.filter(move |&(_, count, _)| count >= at_least)
    }
}

impl History {
    pub(crate) fn new(settings: &MilvusSettings) -> Self {
        let round = settings.slowest_checker_interval().max(settings.update_next_target_interval);
        let patience = (round * 3 + settings.exhaustion_penalty).max(settings.session_ttl * 2);
        let retries = settings.grpc_max_backoff * settings.grpc_max_attempts;
        let longest_task =
            retries.max(settings.segment_task_timeout).max(settings.channel_task_timeout);
        Self {
            patience,
            refusals: Streaks::new(patience),
            delegator_refusals: Streaks::new(patience),
            starved_drops: Streaks::new(patience),
            failures: Streaks::new(patience + longest_task),
            moves: Streaks::new(patience),
            advanced_at: BTreeMap::new(),
            targets: BTreeMap::new(),
            oom_kills: BTreeMap::new(),
            idle_until: BTreeMap::new(),
            active_at: Timestamp::default(),
            refused_at: None,
            swept_at: Timestamp::default(),
        }
    }

    /// `model` is the state just before the event.
    pub(crate) fn observe(&mut self, record: &Record, model: &ClusterModel) {
        let now = record.at;
        match record.event {
            Event::Coord(ref event) => self.observe_coord(event, model),
            Event::Node(NodeEvent::LoadRefused {
                channel,
                segment,
                need,
                bytes,
                is_of_disk,
                ..
            }) => {
                self.refused_at = Some(now);
                if let Some(node) = model.node_on(record.host) {
                    let refusal = Refusal { channel, node, need, bytes, is_of_disk };
                    self.refusals.extend(segment, refusal, now);
                }
            }
            Event::Node(NodeEvent::DelegatorRefused { channel, what, need }) => {
                self.refused_at = Some(now);
                // No target could have loaded so far, however long it had been left alone.
                self.targets.entry(channel.collection).or_default().replaced_since_promotion = 0;
                if let Some(node) = model.node_on(record.host) {
                    self.delegator_refusals.extend(channel, (node, what, need), now);
                }
            }
            Event::Node(NodeEvent::Reserved { segment, .. }) => {
                self.refusals.streaks.remove(&segment);
                if let Some(id) = model.node_on(record.host) {
                    self.idle_until.extend(self.last_idle(id, model).map(|at| (id, at)));
                }
            }
            Event::Rig(RigEvent::ProcessEnded { exit: Exit::OutOfMemory }) => {
                let killed = model.node_on(record.host).into_iter();
                let held = killed.flat_map(|id| model.nodes[&id].channels());
                self.oom_kills.extend(held.map(|channel| (channel.collection, (now, record.host))));
            }
            _ => {}
        }
        // A cluster at rest goes on pulling, syncing, promoting and reading.
        let is_activity = match &record.event {
            Event::Coord(event) => {
                matches!(event, CoordEvent::TaskEnded { .. } | CoordEvent::ReplicasChanged { .. })
            }
            Event::Node(event) => !matches!(
                event,
                NodeEvent::ViewChanged { .. }
                    | NodeEvent::ReadPinned { .. }
                    | NodeEvent::ReadUnpinned { .. }
            ),
            Event::Rig(event) => {
                matches!(event, RigEvent::ProcessStarted {} | RigEvent::ProcessEnded { .. })
            }
            Event::Meta(event) => {
                !matches!(event, MetaEvent::RowsInserted { .. } | MetaEvent::WritesLimited { .. })
            }
        };
        if is_activity {
            self.active_at = now;
        }
    }

    /// The last time at which the node had been without a load for more than a round.
    pub(super) fn last_idle(&self, id: NodeId, model: &ClusterModel) -> Option<Timestamp> {
        let node = model.nodes.get(&id)?;
        if node.loads.is_empty() && model.now.since(node.load_ended_at) > model.timers.round {
            Some(model.now)
        } else {
            self.idle_until.get(&id).copied()
        }
    }

    /// This only frees memory, and walks over all collections, so it is done seldom.
    fn forget_ended_streaks(&mut self, now: Timestamp) {
        if now.since(self.swept_at) > self.patience {
            self.swept_at = now;
            self.refusals.forget_ended(now);
            self.starved_drops.forget_ended(now);
            self.failures.forget_ended(now);
            self.moves.forget_ended(now);
        }
    }

    fn note_success(&mut self, task: &TaskFacts, model: &ClusterModel) {
        self.failures.streaks.remove(&task.key);
        let is_move = matches!(task.kind, TaskKind::MoveSegment | TaskKind::MoveChannel);
        if !is_move || self.moves.extend(task.key, task.clone(), model.now) == 1 {
            self.advanced_at.insert(task.channel.collection, model.now);
        }
    }

    fn observe_coord(&mut self, event: &CoordEvent, model: &ClusterModel) {
        let now = model.now;
        let facts = |id| model.coord.task(id);
        match *event {
            CoordEvent::DropRejected { ref task, holder }
                if facts(holder).is_some_and(|h| h.kind == TaskKind::LoadIndex) =>
            {
                self.starved_drops.extend(task.key, task.clone(), now);
            }
            CoordEvent::TaskAdmitted { ref task, .. } if task.kind == TaskKind::DropIndex => {
                self.starved_drops.streaks.remove(&task.key);
            }
            // The same data may rightly move once more for each node that comes or goes.
            CoordEvent::ReplicasChanged { collection, .. } => {
                self.moves.streaks.retain(|_, (.., task)| task.channel.collection != collection);
            }
            CoordEvent::TaskEnded { id, end } => match (facts(id), end) {
                (
                    Some(task),
                    TaskEnd::Failed(error)
                    | TaskEnd::Cancelled(error @ ErrorCode::DeadlineExceeded),
                ) => {
                    self.failures.extend(task.key, (task.clone(), error), now);
                }
                (Some(task), TaskEnd::Succeeded) => self.note_success(task, model),
                _ => {}
            },
            CoordEvent::RefreshFailed { collection, .. } => {
                self.targets.entry(collection).or_default().is_refresh_failing = true
            }
            CoordEvent::NextInstalled { collection, reason, .. } => {
                let had_next = model.next(collection).is_some();
                let target = self.targets.entry(collection).or_default();
                target.replaced_since_promotion += u32::from(had_next && !reason.keeps_goal());
                target.is_refresh_failing = false;
                self.forget_ended_streaks(now);
            }
            CoordEvent::Promoted { collection, .. } => {
                let target = TargetHistory { promoted_at: now, ..TargetHistory::default() };
                self.targets.insert(collection, target);
            }
            _ => {}
        }
    }
}
