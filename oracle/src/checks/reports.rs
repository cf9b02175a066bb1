//! `report-stale`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use shardstorm_types::event::{CoordEvent, NodeEvent};
use shardstorm_types::{Check, Event, NodeId, Record, SegmentId, Subject, Timestamp};

use super::Findings;
use crate::model::ClusterModel;

const PULLS_ALLOWED: u32 = 3;

#[derive(Default)]
pub(super) struct ReportCheck {
    /// Each changed copy, with when it changed and how many later pulls have succeeded.
    changed: BTreeMap<(NodeId, SegmentId), (Timestamp, u32)>,
    /// The copies that have had enough pulls. They are compared once the last report is applied.
    due: Vec<(NodeId, SegmentId)>,
}

fn copies_on(node: NodeId) -> RangeInclusive<(NodeId, SegmentId)> {
    (node, SegmentId(0))..=(node, SegmentId(u64::MAX))
}

impl ReportCheck {
    pub(super) fn observe(&mut self, record: &Record, model: &ClusterModel) {
        match record.event {
            Event::Node(
                NodeEvent::SegmentLoaded { segment, .. }
                | NodeEvent::SegmentReleased { segment }
                | NodeEvent::IndexLoaded { segment, .. }
                | NodeEvent::IndexDropped { segment, .. },
            ) => {
                if let Some(node) = model.node_on(record.host) {
                    self.changed.insert((node, segment), (record.at, 0));
                }
            }
            Event::Coord(CoordEvent::DistPulled { node, begun_at, .. }) => {
                let due = self.changed.extract_if(copies_on(node), |_, (changed_at, pulls)| {
                    *pulls += u32::from(*changed_at < begun_at);
                    *pulls == PULLS_ALLOWED
                });
                self.due.extend(due.map(|(copy, _)| copy));
            }
            // Any number of further pulls would bring what the last one did.
            Event::Coord(CoordEvent::DistPullsParked { node }) => {
                let due = self.changed.extract_if(copies_on(node), |_, _| true);
                self.due.extend(due.map(|(copy, _)| copy));
            }
            _ => {}
        }
        if let Some(lost) = model.node_lost_in(record) {
            self.changed.retain(|&(node, _), _| node != lost);
        }
    }

    pub(super) fn end_instant(&mut self, model: &ClusterModel, out: &mut Findings) {
        for (id, segment) in self.due.drain(..) {
            let is_comparable =
                model.coord.nodes.contains_key(&id) && !self.changed.contains_key(&(id, segment));
            let Some(node) = model.nodes.get(&id).filter(|_| is_comparable) else { continue };
            let agrees = match (node.copies.get(&segment), model.coord.reported_copy(id, segment)) {
                (Some(copy), Some(reported)) => {
                    copy.indexes.len() == reported.len()
                        && reported.iter().all(|i| copy.indexes.contains_key(i))
                }
                (copy, reported) => copy.is_none() && reported.is_none(),
            };
            if !agrees {
                let detail = format!(
                    "{PULLS_ALLOWED} pulls after {id} changed {segment}, the coordinator has not heard of it"
                );
                let subject = Subject { segment: Some(segment), ..Subject::default().on(id) };
                out.add(Check::ReportStale, subject, detail);
            }
        }
    }
}
