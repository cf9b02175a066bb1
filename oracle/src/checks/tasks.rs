//! `conflicting-tasks`, `false-drop-success` and `misrouted-drop`.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::event::{CoordEvent, NodeEvent, RigEvent, TaskFacts, TaskKey, TaskKind};
use shardstorm_types::{Check, Event, Host, Record, Subject, TaskId};

use super::Findings;
use crate::model::ClusterModel;

#[derive(Default)]
pub(super) struct TaskChecks {
    open: BTreeSet<(TaskKey, TaskId)>,
    keys: BTreeMap<TaskId, TaskKey>,
}

/// From what the task acts on, since a coordinator that makes wrong keys would report those.
fn conflict_key(task: &TaskFacts, model: &ClusterModel) -> TaskKey {
    // A checker can have made the task just before its replica was removed.
    let replica = model.replica_of(task.channel.collection, task.node).map(|replica| replica.id);
    let replica = replica.or(task.key.replica());
    match (task.kind, task.key.segment()) {
        (TaskKind::Watch | TaskKind::Unsubscribe | TaskKind::MoveChannel, _) | (_, None) => {
            TaskKey::Channel(replica, task.channel)
        }
        (TaskKind::ReleaseGrowing, Some(segment)) => TaskKey::Growing(replica, segment),
        (_, Some(segment)) => TaskKey::Sealed(replica, segment),
    }
}

pub(crate) fn subject_of(id: Option<TaskId>, task: &TaskFacts) -> Subject {
    Subject {
        segment: task.key.segment(),
        task: id,
        ..Subject::channel(task.channel).on(task.node)
    }
}

impl TaskChecks {
    fn with_key(&self, key: TaskKey) -> impl Iterator<Item = TaskId> {
        self.open.range((key, TaskId(0))..=(key, TaskId(u64::MAX))).map(|&(_, id)| id)
    }

    pub(super) fn observe(&mut self, record: &Record, model: &ClusterModel, out: &mut Findings) {
        let facts = |id| model.coord.task(id);
        match record.event {
            Event::Rig(RigEvent::ProcessEnded { .. }) if record.host == Host::Coord => {
                *self = Self::default()
            }
            Event::Coord(CoordEvent::TaskAdmitted { id, ref task }) => {
                let key = conflict_key(task, model);
                if let Some(other) = self.with_key(key).find_map(facts) {
                    let detail = format!(
                        "a task to {} was admitted while one to {} was open",
                        model.describe(task),
                        model.describe(other)
                    );
                    out.add(Check::ConflictingTasks, subject_of(Some(id), task), detail);
                }
                self.open.insert((key, id));
                self.keys.insert(id, key);
            }
            Event::Coord(CoordEvent::TaskEnded { id, .. }) => {
                _ = self.keys.remove(&id).map(|key| self.open.remove(&(key, id)))
            }
            Event::Coord(CoordEvent::ActionAnswered { id, error: None }) => {
                if let Some(task) = facts(id).filter(|task| task.kind == TaskKind::DropIndex) {
                    check_drop_success(id, task, model, out);
                }
            }
            Event::Node(NodeEvent::DropForwardFailed { channel, segment, worker, error }) => {
                // A holder that has just crashed was still the right place to ask.
                let was_holder = model.holds(worker, segment)
                    || model.coord.reported_copy(worker, segment).is_some();
                if !was_holder {
                    let detail = format!(
                        "a drop of an index of {segment} failed with {error} on {worker}, which does not hold it",
                        worker = model.name(worker)
                    );
                    let subject = Subject::segment(channel, segment).on(worker);
                    out.add(Check::MisroutedDrop, subject, detail);
                }
            }
            _ => {}
        }
    }
}

fn check_drop_success(id: TaskId, task: &TaskFacts, model: &ClusterModel, out: &mut Findings) {
    let Some(segment) = task.key.segment() else { return };
    let Some(copy) = model.copy(task.node, segment) else { return };
    if let Some(index) = task.indexes.iter().find(|index| copy.indexes.contains_key(index)) {
        let detail = format!(
            "DropIndex answered success, but {} still has {index} of {segment}",
            model.name(task.node)
        );
        out.add(Check::FalseDropSuccess, subject_of(Some(id), task), detail);
    }
}
