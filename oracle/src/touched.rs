//! Which parts of the cluster the events of one instant have changed. Only those are checked again.

use std::collections::BTreeSet;

use shardstorm_types::event::{CoordEvent, MetaEvent, NodeEvent, RigEvent};
use shardstorm_types::{CollectionId, Event, NodeId, Record};

use crate::model::ClusterModel;

#[derive(Default)]
pub(crate) struct Touched {
    /// Whether anything happened that bears on what is held or served, or on recovery.
    pub(crate) is_any: bool,
    pub(crate) collections: BTreeSet<CollectionId>,
    pub(crate) nodes: BTreeSet<NodeId>,
}

impl Touched {
    /// `model` is the state just before the event.
    pub(crate) fn observe(&mut self, record: &Record, model: &ClusterModel) {
        if model.node_lost_in(record).is_some() {
            self.collections.extend(model.collections.keys());
        }
        match &record.event {
            Event::Node(event) => {
                let Some(node) = model.node_on(record.host) else { return };
                if is_routine(event, node, model) {
                    return;
                }
                self.nodes.insert(node);
                self.collections.extend(collection_of(event, model));
            }
            Event::Meta(
                MetaEvent::SegmentsChanged { collection, .. }
                | MetaEvent::IndexesReplaced { collection, .. },
            )
            | Event::Rig(
                RigEvent::LoadChangeAsked { collection, .. }
                | RigEvent::LoadChangeAccepted { collection },
            )
            | Event::Coord(
                CoordEvent::ReplicasChanged { collection, .. }
                | CoordEvent::LoadGivenUp { collection },
            ) => _ = self.collections.insert(*collection),
            Event::Coord(CoordEvent::Ready {}) => self.collections.extend(model.collections.keys()),
            Event::Coord(_)
            | Event::Rig(
                RigEvent::ReadEnded { .. }
                | RigEvent::ReadAbandoned { .. }
                | RigEvent::LeadersCached { .. },
            )
            | Event::Meta(MetaEvent::RowsInserted { .. } | MetaEvent::WritesLimited { .. }) => {
                return;
            }
            Event::Rig(_) | Event::Meta(_) => {}
        }
        self.is_any = true;
    }
}

/// A cluster at rest goes on reading, and on syncing its delegators to equal targets.
fn is_routine(event: &NodeEvent, node: NodeId, model: &ClusterModel) -> bool {
    match event {
        NodeEvent::ReadPinned { .. } | NodeEvent::ReadUnpinned { .. } => true,
        NodeEvent::ViewChanged { channel, segments, .. } => {
            model.delegator(node, *channel).is_some_and(|delegator| *delegator.view == **segments)
        }
        _ => false,
    }
}

fn collection_of(event: &NodeEvent, model: &ClusterModel) -> Option<CollectionId> {
    use NodeEvent as E;
    let channel = match *event {
        E::Reserved { channel, .. }
        | E::SegmentLoaded { channel, .. }
        | E::DelegatorStarted { channel, .. }
        | E::DelegatorStopped { channel }
        | E::ViewChanged { channel, .. }
        | E::RouteSet { channel, .. }
        | E::RouteRemoved { channel, .. }
        | E::ServiceableChanged { channel, .. }
        | E::GrowingChanged { channel, .. }
        | E::GrowingReleased { channel, .. } => channel,
        E::Unreserved { segment }
        | E::SegmentReleased { segment }
        | E::IndexLoaded { segment, .. }
        | E::IndexDropped { segment, .. } => model.segments.get(&segment)?.channel,
        E::Registered { .. }
        | E::Draining {}
        | E::Closed {}
        | E::MemoryChanged { .. }
        | E::LoadRefused { .. }
        | E::DelegatorRefused { .. }
        | E::DeletesChanged { .. }
        | E::TransferBegan { .. }
        | E::DropFailed { .. }
        | E::DropForwardFailed { .. }
        | E::ReadPinned { .. }
        | E::ReadUnpinned { .. } => return None,
    };
    Some(channel.collection)
}
