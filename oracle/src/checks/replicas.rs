//! `wrong-replicas`. The other checks rest on the coordinator's grouping of the nodes, so this one
//! holds that grouping against what the driver asked for.

use std::collections::BTreeSet;

use shardstorm_types::event::{CoordEvent, RigEvent};
use shardstorm_types::{Check, CollectionId, Event, Record, Subject};

use super::Findings;
use crate::model::ClusterModel;

#[derive(Default)]
pub(super) struct ReplicaCheck {
    /// The collections to look at when this instant ends.
    due: BTreeSet<CollectionId>,
}

impl ReplicaCheck {
    pub(super) fn observe(&mut self, record: &Record, model: &ClusterModel) {
        match record.event {
            Event::Rig(RigEvent::LoadChangeAccepted { collection })
            | Event::Coord(CoordEvent::ReplicasChanged { collection, .. }) => {
                _ = self.due.insert(collection)
            }
            Event::Coord(CoordEvent::Ready {}) => self.due.extend(model.collections.keys()),
            _ => {}
        }
    }

    pub(super) fn end_instant(&mut self, model: &ClusterModel, out: &mut Findings) {
        for id in std::mem::take(&mut self.due) {
            let Some(collection) = model.collections.get(&id) else { continue };
            let (kept, wanted) = (collection.replicas.len() as u32, collection.wanted);
            let mut nodes = collection.replicas.iter().flat_map(|r| &r.nodes);
            let mut seen = BTreeSet::new();
            let detail = match nodes.find(|&&node| !seen.insert(node)) {
                Some(&node) => format!("{} is in two replicas of {id}", model.name(node)),
                // A crash can keep the release from being written.
                None if collection.is_given_up => continue,
                None if kept == wanted || Some(kept) == collection.asked => continue,
                None => format!(
                    "the coordinator keeps {kept} of the replicas of {id}, and has accepted {wanted}"
                ),
            };
            out.add(Check::WrongReplicas, Subject::collection(id), detail);
        }
    }
}
