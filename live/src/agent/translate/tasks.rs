//! QueryCoord's tasks, from the way in which its log prints them.

use std::collections::BTreeMap;

use shardstorm_logs::values;
use shardstorm_types::event::{CoordEvent, MetaEvent, TaskEnd, TaskFacts, TaskKey, TaskKind};
use shardstorm_types::{ChannelId, ErrorCode, Host, NodeId, ReplicaId, SegmentId, TaskId};

use super::log::code_of;
use super::{Catalogue, Events};

#[derive(Default)]
pub(super) struct Tasks {
    /// By Milvus's own id.
    open: BTreeMap<u64, Task>,
    admitted: u64,
}

struct Task {
    id: TaskId,
    facts: TaskFacts,
    error: Option<ErrorCode>,
}

impl Tasks {
    /// `replica` gives the rig's id for one of Milvus's, and `growing` the channel of a segment that
    /// is not sealed.
    pub(super) fn added(
        &mut self,
        text: &str,
        catalogue: &mut Catalogue,
        replica: impl FnOnce(u64) -> ReplicaId,
        growing: impl FnOnce(SegmentId) -> Option<ChannelId>,
        events: &mut Events,
    ) -> Option<()> {
        let first = |key| values(text, key).next();
        let number = |key| first(key)?.parse::<u64>().ok();
        let nodes: Vec<_> =
            values(text, "node").filter_map(|id| id.parse().ok()).map(NodeId).collect();
        // Data that belongs to no replica has -1 here.
        let replica = number("replicaID").map(replica);
        let (key, channel) = match number("segmentID").map(|real| catalogue.segment(real)) {
            None => {
                let channel = catalogue.channel(first("channel")?)?;
                (TaskKey::Channel(replica, channel), channel)
            }
            Some(id) => {
                let is_growing = first("streaming") == Some("true");
                let key = if is_growing { TaskKey::Growing } else { TaskKey::Sealed };
                let channel =
                    catalogue.sealed(id).map(|own| own.channel).or_else(|| growing(id))?;
                (key(replica, id), channel)
            }
        };
        let kind = match (first("type")?, key) {
            ("Grow", TaskKey::Channel(..)) => TaskKind::Watch,
            ("Move", TaskKey::Channel(..)) => TaskKind::MoveChannel,
            (_, TaskKey::Channel(..)) => TaskKind::Unsubscribe,
            (_, TaskKey::Growing(..)) => TaskKind::ReleaseGrowing,
            ("Grow", _) => TaskKind::Load,
            ("Move", _) => TaskKind::MoveSegment,
            ("Reduce", _) if first("reason") == Some("redundancies of segment") => {
                TaskKind::ReleaseDuplicate
            }
            ("Reduce", _) => TaskKind::Release,
            _ => TaskKind::LoadIndex,
        };
        let facts = TaskFacts {
            source: nodes.get(1).copied(),
            ..TaskFacts::new(key, channel, kind, *nodes.first()?)
        };
        self.admitted += 1;
        let id = TaskId(self.admitted);
        self.open.insert(number("id")?, Task { id, facts: facts.clone(), error: None });
        events.push(Host::Coord, CoordEvent::TaskAdmitted { id, task: facts });
        Some(())
    }

    pub(super) fn sent(&self, real: u64, step: usize, events: &mut Events) {
        if let Some(Task { id, facts, .. }) = self.open.get(&real) {
            let node = facts.source.filter(|_| step > 0).unwrap_or(facts.node);
            events.push(Host::Coord, CoordEvent::ActionSent { id: *id, node });
        }
    }

    pub(super) fn failed(&mut self, real: u64, error: &str, events: &mut Events) {
        let Some(task) = self.open.get_mut(&real) else { return };
        let (code, collection) = (code_of(error), task.facts.channel.collection);
        task.error = Some(code);
        if let Some(segment) =
            task.facts.key.segment().filter(|_| code == ErrorCode::SegmentNotFound)
        {
            // That is DataCoord's answer, and the first sign that its garbage collector has run.
            events.push(Host::Meta, MetaEvent::SegmentsErased { segments: vec![segment] });
            events.push(Host::Coord, CoordEvent::SegmentNotFoundSeen { collection, segment });
        }
    }

    pub(super) fn removed(&mut self, real: u64, status: &str, events: &mut Events) {
        let Some(Task { id, error, .. }) = self.open.remove(&real) else { return };
        let error = error.unwrap_or(ErrorCode::ServiceInternal);
        let end = match status {
            "succeeded" => TaskEnd::Succeeded,
            "failed" if error != ErrorCode::DeadlineExceeded => TaskEnd::Failed(error),
            _ => TaskEnd::Cancelled(error),
        };
        events.push(Host::Coord, CoordEvent::TaskEnded { id, end });
    }
}
