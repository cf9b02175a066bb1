//! Which hosts the work on a collection needs. A fault elsewhere excuses nothing.

use shardstorm_types::event::{CoordEvent, NodeEvent};
use shardstorm_types::{CollectionId, Event, Host, NodeId, Record, Timestamp};

use super::ClusterModel;

impl ClusterModel {
    /// `self` is the state just before the event.
    pub(super) fn note_needs(&mut self, record: &Record) {
        match record.event {
            Event::Coord(CoordEvent::TaskAdmitted { ref task, .. }) => {
                for node in task.source.into_iter().chain([task.node]) {
                    self.involve(task.channel.collection, self.past_hosts.get(&node).copied());
                }
            }
            Event::Node(
                NodeEvent::Reserved { channel, .. }
                | NodeEvent::SegmentLoaded { channel, .. }
                | NodeEvent::DelegatorStarted { channel, .. },
            ) => self.involve(channel.collection, Some(record.host)),
            Event::Coord(CoordEvent::ReplicasChanged { collection, ref replicas }) => {
                let Some(own) = self.collections.get_mut(&collection) else { return };
                // A node that comes or goes anywhere can make replicas trade their nodes.
                let is_traded = |(id, node): (_, &NodeId)| {
                    own.replica_of(*node).is_some_and(|before| before.id != id)
                };
                let mut nodes = replicas.iter().flat_map(|r| r.nodes.iter().map(|n| (r.id, n)));
                if nodes.any(is_traded) {
                    own.regrouped_at = record.at;
                }
                if replicas.is_empty() {
                    own.hosts.clear();
                }
            }
            _ => {}
        }
    }

    fn involve(&mut self, id: CollectionId, host: Option<Host>) {
        if let Some(collection) = self.collections.get_mut(&id) {
            collection.hosts.extend(host);
        }
    }

    fn needs(&self, ids: &[CollectionId], host: Host) -> bool {
        match host {
            Host::QueryNode(_) => {
                let mut collections = ids.iter().filter_map(|id| self.collections.get(id));
                collections.any(|collection| collection.hosts.contains(&host))
            }
            Host::Proxy => false,
            _ => true,
        }
    }

    /// When a fault last stood in the way of the work on these collections.
    pub(crate) fn hindered_at(&self, ids: &[CollectionId]) -> Timestamp {
        let own = self.faults.on_work(Some(ids), |host| self.needs(ids, host), self.now);
        // A coordinator's start waits for every node.
        let started_at = if self.coord.is_ready { self.coord.ready_at } else { self.now };
        own.max(self.faults.on_any_work(self.now).min(started_at))
    }

    /// When a node that these collections need last joined, began to drain, left or changed replica.
    pub(crate) fn nodes_changed_at(&self, ids: &[CollectionId]) -> Timestamp {
        let needed = self.changed_at.iter().filter(|&(&host, _)| self.needs(ids, host));
        let regrouped = ids.iter().filter_map(|id| Some(self.collections.get(id)?.regrouped_at));
        needed.map(|(_, &at)| at).chain(regrouped).max().unwrap_or_default()
    }

    /// Whether the node is gone, and the coordinator need not have noticed yet.
    pub(crate) fn has_just_died(&self, node: NodeId) -> bool {
        let changed_at = self.past_hosts.get(&node).and_then(|host| self.changed_at.get(host));
        !self.nodes.contains_key(&node)
            && changed_at.is_some_and(|&at| self.now.since(at) <= self.timers.detection)
    }
}
