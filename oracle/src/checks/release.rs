//! `released-in-use`.

use std::collections::BTreeMap;

use shardstorm_types::event::{CoordEvent, NodeEvent, RouteLoss, TaskFacts, TaskKind};
use shardstorm_types::{
    ChannelId, Check, Event, Mechanism, NodeId, Record, SegmentId, Subject, Version,
};

use super::Findings;
use crate::model::ClusterModel;

#[derive(Default)]
pub(super) struct ReleaseCheck {
    /// For each copy whose release was ordered: what the coordinator knew when it decided that.
    /// The order can outlive its task, and even its coordinator.
    decisions: BTreeMap<(NodeId, SegmentId), Mechanism>,
}

impl ReleaseCheck {
    pub(super) fn observe(&mut self, record: &Record, model: &ClusterModel, out: &mut Findings) {
        match (&record.event, model.node_on(record.host)) {
            (Event::Coord(CoordEvent::TaskAdmitted { task, .. }), _) => {
                self.decisions.extend(decision(task, model))
            }
            (&Event::Node(NodeEvent::RouteRemoved { channel, segment, why }), Some(node)) => {
                if why == RouteLoss::Released
                    && let Some(delegator) = model.delegator(node, channel)
                    && let Some(&worker) = delegator.routes.get(&segment)
                {
                    self.check_views(channel, (worker, segment), Some(node), model, out);
                }
            }
            (&Event::Node(NodeEvent::SegmentReleased { segment }), Some(worker)) => {
                if let Some(channel) = model.copy(worker, segment).map(|copy| copy.channel)
                    && !self.check_views(channel, (worker, segment), None, model, out)
                {
                    check_pinned_reads(channel, (worker, segment), model, out);
                }
                self.decisions.remove(&(worker, segment));
            }
            _ => {}
        }
        if let Some(lost) = model.node_lost_in(record) {
            self.decisions.retain(|&(node, _), _| node != lost);
        }
    }

    /// Looks at the serving delegators, or only at the one `on` that node. Returns whether one of
    /// them needs the copy.
    fn check_views(
        &self,
        channel: ChannelId,
        (worker, segment): (NodeId, SegmentId),
        on: Option<NodeId>,
        model: &ClusterModel,
        out: &mut Findings,
    ) -> bool {
        // Leftovers of an earlier load serve no reads, and a dead worker's copy is already lost.
        let collection = model.collections.get(&channel.collection);
        let Some(collection) = collection.filter(|c| c.has_served && model.holds(worker, segment))
        else {
            return false;
        };
        let mut serving =
            collection.replicas.iter().filter_map(|replica| model.serving(replica, channel));
        let victim = serving
            .find(|(node, d)| on.is_none_or(|on| on == *node) && d.reads_from(segment, worker));
        let Some((node, _)) = victim else { return false };
        // No report would have helped: the in-use test asks only the holder's own replica.
        let is_foreign =
            collection.replica_of(worker).is_some_and(|own| !own.nodes.contains(&node));
        let decided = self.decisions.get(&(worker, segment)).copied();
        let mechanism = if is_foreign {
            Mechanism::RoutedCopy
        } else {
            decided.unwrap_or(Mechanism::StaleReport)
        };
        let why = match mechanism {
            Mechanism::ViewAhead => "that delegator was known to be ahead of current",
            Mechanism::NoCurrent => "the coordinator had no current target",
            Mechanism::RoutedCopy => "its route had not been pointed at another copy",
            _ => "the coordinator's last report of that delegator was out of date",
        };
        let detail = format!(
            "{segment} was released from {worker} while the delegator of {channel} on {node} read it; {why}",
            worker = model.name(worker),
            node = model.name(node)
        );
        let subject = Subject::segment(channel, segment).on(node);
        out.add_by(Check::ReleasedInUse, mechanism, subject, detail);
        true
    }
}

fn check_pinned_reads(
    channel: ChannelId,
    (worker, segment): (NodeId, SegmentId),
    model: &ClusterModel,
    out: &mut Findings,
) {
    let Some(collection) = model.collections.get(&channel.collection).filter(|c| c.has_served)
    else {
        return;
    };
    let mut delegators =
        collection.replicas.iter().flat_map(|replica| model.delegators(replica, channel));
    if let Some((node, _)) = delegators.find(|(_, delegator)| delegator.has_pinned(segment, worker))
    {
        let detail = format!(
            "{segment} was released from {worker} under a read of {channel} that {node} had pinned",
            worker = model.name(worker),
            node = model.name(node)
        );
        let subject = Subject::segment(channel, segment).on(node);
        out.add_by(Check::ReleasedInUse, Mechanism::PinnedRead, subject, detail);
    }
}

/// If the task releases a copy: which, and what would be to blame if that turned out to be in use.
fn decision(task: &TaskFacts, model: &ClusterModel) -> Option<((NodeId, SegmentId), Mechanism)> {
    let segment = task.key.segment()?;
    let collection = model.collections.get(&task.channel.collection)?;
    let (holder, mechanism) = match (task.kind, collection.replica_of(task.node)) {
        (TaskKind::MoveSegment, _) => (task.source?, Mechanism::RoutedCopy),
        (TaskKind::ReleaseDuplicate, _) | (TaskKind::Release, None) => {
            (task.node, Mechanism::RoutedCopy)
        }
        (TaskKind::Release, Some(_)) if collection.current == Version::NONE => {
            (task.node, Mechanism::NoCurrent)
        }
        (TaskKind::Release, Some(replica)) => {
            let mut reported =
                replica.nodes.iter().filter_map(|&node| model.coord.reported(node, task.channel));
            let is_ahead =
                reported.any(|(version, _)| version > collection.current_of(task.channel));
            (task.node, if is_ahead { Mechanism::ViewAhead } else { Mechanism::StaleReport })
        }
        _ => return None,
    };
    Some(((holder, segment), mechanism))
}
