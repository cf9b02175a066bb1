//! Counts tasks, and times drains and loads, from scenario time 0.

use shardstorm_types::event::{CoordEvent, NodeEvent, Phase, TaskEnd, TaskKind};
use shardstorm_types::{Event, Record, whole_millis};

use crate::Verdict;
use crate::model::ClusterModel;

#[derive(Default)]
pub(crate) struct Figures(Verdict);

impl Figures {
    /// `model` is the state just before the event.
    pub(crate) fn observe(&mut self, record: &Record, model: &ClusterModel, phase: Phase) {
        let Verdict { tasks, metrics, cut_drains, .. } = &mut self.0;
        let age = |since| whole_millis(record.at.since(since));
        match record.event {
            _ if phase == Phase::WarmUp => {}
            Event::Coord(CoordEvent::TaskAdmitted { ref task, .. }) if phase == Phase::Duration => {
                match task.kind {
                    TaskKind::Load => tasks.load += 1,
                    TaskKind::Release | TaskKind::ReleaseDuplicate => tasks.release += 1,
                    TaskKind::MoveSegment => tasks.move_segment += 1,
                    TaskKind::MoveChannel => tasks.move_channel += 1,
                    _ => {}
                }
            }
            Event::Coord(CoordEvent::TaskEnded { id, end: TaskEnd::Succeeded }) => {
                if let Some(task) =
                    model.coord.tasks.get(&id).filter(|t| t.facts.kind == TaskKind::Load)
                {
                    metrics.load_task_ms.record(age(task.admitted_at), 1);
                }
            }
            _ => {
                if let Some(node) = model.node_lost_in(record).map(|id| &model.nodes[&id])
                    && let Some(since) = node.draining_since
                {
                    if matches!(record.event, Event::Node(NodeEvent::Closed {}))
                        && !node.holds_data()
                    {
                        metrics.drain_ms.record(age(since), 1);
                    } else {
                        metrics.drain_ms.censored += 1;
                        cut_drains.count += 1;
                        cut_drains.longest_ms = cut_drains.longest_ms.max(age(since));
                    }
                }
            }
        }
    }

    /// A drain that is still open is censored.
    pub(crate) fn finish(mut self, model: &ClusterModel) -> Verdict {
        let draining = model.nodes.values().filter(|node| node.draining_since.is_some());
        self.0.metrics.drain_ms.censored += draining.count() as u64;
        self.0
    }
}
