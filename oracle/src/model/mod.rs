//! The oracle's own model of the cluster, built from events alone.

mod coord;
mod faults;
mod loading;
mod locations;
mod logs;
mod needs;
mod node;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use coord::{CoordModel, Next, OpenTask};
pub(crate) use faults::{Call, Faults, LOOK_BACK};
pub use loading::LoadPace;
use loading::Loading;
use locations::Locations;
use logs::Stall;
pub(crate) use node::{Delegator, Node, SegmentCopy};
use shardstorm_types::event::{MetaEvent, NodeEvent, ReplicaFacts, RigEvent, TaskFacts};
use shardstorm_types::{
    ChannelId, CollectionId, Event, Host, IndexId, MilvusSettings, NodeId, Record, SegmentId,
    Timestamp, Version,
};

use crate::timers::Timers;

#[derive(Default)]
pub(crate) struct ClusterModel {
    pub(crate) now: Timestamp,
    pub(crate) settings: Arc<MilvusSettings>,
    pub(crate) timers: Timers,
    pub(crate) faults: Faults,
    /// Whether the driver keeps replicas to resource groups.
    pub(crate) has_resource_groups: bool,
    pub(crate) collections: BTreeMap<CollectionId, Collection>,
    /// Every segment that was ever sealed.
    pub(crate) segments: BTreeMap<SegmentId, Segment>,
    /// For each index, the first one on its field.
    pub(crate) index_origins: BTreeMap<IndexId, IndexId>,
    /// The nodes that run and have their lease.
    pub(crate) nodes: BTreeMap<NodeId, Node>,
    pub(crate) running: BTreeSet<Host>,
    pub(crate) coord: CoordModel,
    /// Counts the changes to the catalogue's segments.
    pub(crate) catalogue_revision: u64,
    pub(crate) locations: Locations,
    pub(crate) loading: Loading,
    /// When any node last ended a load.
    load_ended_at: Timestamp,
    /// When each host's node last joined, began to drain or left.
    changed_at: BTreeMap<Host, Timestamp>,
    stalls: BTreeMap<ChannelId, Stall>,
    hosts: BTreeMap<Host, NodeId>,
    /// Where every node ran, also those that are gone.
    past_hosts: BTreeMap<NodeId, Host>,
}

#[derive(Default)]
pub(crate) struct Collection {
    pub(crate) shards: u32,
    pub(crate) live: BTreeSet<SegmentId>,
    pub(crate) indexes: Vec<IndexId>,
    /// When the last index that is being built will be ready.
    pub(crate) built_at: Timestamp,
    /// How many replicas the driver has been promised: 0 unless it is loaded.
    pub(crate) wanted: u32,
    /// The number in a request to load, resize or release it that is still to be accepted.
    pub(crate) asked: Option<u32>,
    /// Whether the coordinator has given up the load that it last accepted.
    pub(crate) is_given_up: bool,
    /// How the coordinator says that it has grouped the nodes. That is checked against `wanted`.
    pub(crate) replicas: Vec<ReplicaFacts>,
    /// Whether a target has become current since it was loaded.
    pub(crate) has_served: bool,
    /// When a load of one of its segments or indexes last ended, and when one was last refused.
    pub(crate) load_ended_at: Timestamp,
    pub(crate) refused_at: Timestamp,
    /// The leaders that the client has cached, for each shard in turn.
    pub(crate) cached_leaders: Vec<Vec<NodeId>>,
    pub(crate) current: Version,
    /// The shards whose part of current is newer than that.
    promoted_alone: BTreeMap<ChannelId, Version>,
    pub(crate) next: Option<Next>,
    observer: Observer,
    /// Those that have held some of it since it was loaded, or have had a task for it.
    hosts: BTreeSet<Host>,
    /// When a node last went from one of its replicas to another.
    regrouped_at: Timestamp,
}

/// Whether the target observer leaves out its passes, each of which would have promoted.
#[derive(Clone, Copy)]
enum Observer {
    Running { last_skipped_pass: Timestamp },
    Parked,
}

impl Default for Observer {
    fn default() -> Self {
        Self::Running { last_skipped_pass: Timestamp::default() }
    }
}

pub(crate) struct Segment {
    pub(crate) channel: ChannelId,
    /// The catalogue's revision when it was sealed.
    pub(crate) born: u64,
    pub(crate) is_erased: bool,
    pub(crate) was_loaded: bool,
    /// The inputs of the compaction that made it.
    pub(crate) inputs: Arc<[SegmentId]>,
}

impl Collection {
    /// How many replicas must serve. A request for fewer may have taken effect before its answer.
    pub(crate) fn owed(&self) -> usize {
        self.wanted.min(self.asked.unwrap_or(u32::MAX)) as usize
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.owed() > 0
    }

    pub(crate) fn current_of(&self, channel: ChannelId) -> Version {
        self.promoted_alone.get(&channel).copied().unwrap_or(self.current)
    }

    /// The age of an event that every pass of the observer repeats. Skipped passes count too.
    pub(crate) fn since_pass(&self, last_seen_at: Timestamp, now: Timestamp) -> Duration {
        match self.observer {
            Observer::Running { last_skipped_pass } => {
                now.since(last_seen_at.max(last_skipped_pass))
            }
            Observer::Parked => Duration::ZERO,
        }
    }

    fn resume_observer(&mut self, last_skipped_pass: Timestamp) {
        if let Observer::Parked = self.observer {
            self.observer = Observer::Running { last_skipped_pass };
        }
    }

    fn set_current(&mut self, version: Version) {
        self.current = version;
        self.next = None;
        self.promoted_alone.clear();
    }

    pub(crate) fn replica_of(&self, node: NodeId) -> Option<&ReplicaFacts> {
        self.replicas.iter().find(|replica| replica.nodes.contains(&node))
    }
}

impl ClusterModel {
    pub(crate) fn new(settings: Arc<MilvusSettings>, latency: Duration) -> Self {
        Self { timers: Timers::new(&settings, latency), settings, ..Self::default() }
    }

    pub(crate) fn apply(&mut self, record: &Record) {
        self.note_needs(record);
        if let Event::Rig(event) = &record.event {
            self.faults.apply(record.host, event, self.now, &self.timers);
        }
        match &record.event {
            Event::Rig(RigEvent::ProcessStarted {}) => _ = self.running.insert(record.host),
            Event::Rig(RigEvent::ProcessEnded { .. }) => {
                self.running.remove(&record.host);
                if record.host == Host::Coord {
                    self.forget_coord();
                }
            }
            Event::Rig(RigEvent::LoadChangeAsked { collection, replicas }) => {
                self.collection_mut(*collection).asked = Some(*replicas);
            }
            Event::Rig(RigEvent::LoadChangeAccepted { collection }) => {
                let collection = self.collection_mut(*collection);
                collection.wanted = collection.asked.take().unwrap_or(collection.wanted);
                collection.is_given_up = false;
            }
            Event::Rig(RigEvent::LeadersCached { collection, leaders }) => {
                self.collection_mut(*collection).cached_leaders.clone_from(leaders);
            }
            Event::Rig(RigEvent::ProcessPaused { paused: true }) if record.host == Host::Coord => {
                // A frozen coordinator would have stopped pulling, so its silence now counts.
                self.coord.wake_parked_pulls(self.now);
                self.collections.values_mut().for_each(|each| each.resume_observer(self.now));
            }
            Event::Rig(_) => {}
            Event::Meta(event) => self.apply_meta(event),
            Event::Coord(event) => self.apply_coord(event),
            Event::Node(NodeEvent::Registered { node }) => {
                self.changed_at.insert(record.host, self.now);
                self.hosts.insert(record.host, *node);
                self.past_hosts.insert(*node, record.host);
                self.nodes.insert(*node, Node::new(record.host));
            }
            Event::Node(event) => self.apply_node(record.host, event),
        }
        if let Some((id, node)) =
            self.node_lost_in(record).and_then(|id| self.nodes.remove_entry(&id))
        {
            self.changed_at.insert(node.host, self.now);
            if !node.loads.is_empty() {
                self.load_ended_at = self.now;
            }
            self.hosts.remove(&node.host);
            self.locations.remove_node(id);
            for node in self.nodes.values() {
                node.delegators.values().for_each(|delegator| delegator.doubt_routes_to(id));
            }
        }
    }

    fn apply_node(&mut self, host: Host, event: &NodeEvent) {
        let Some(id) = self.node_on(host) else { return };
        if let NodeEvent::SegmentReleased { segment } = *event
            && let Some(copy) = self.copy(id, segment)
        {
            self.all_delegators(copy.channel).for_each(|(_, delegator)| delegator.doubt(segment));
        }
        self.note_times(id, event);
        let node = self.nodes.get_mut(&id).expect("a host names only a node that is there");
        self.locations.apply(id, node, event);
        node.apply(event, &self.segments, self.now);
    }

    fn note_times(&mut self, node: NodeId, event: &NodeEvent) {
        let now = self.now;
        match *event {
            NodeEvent::Draining {} => _ = self.changed_at.insert(self.nodes[&node].host, now),
            NodeEvent::Reserved { .. } => self.note_load(),
            NodeEvent::SegmentLoaded { segment, .. } => {
                if let Some(known) = self.segments.get_mut(&segment) {
                    known.was_loaded = true;
                }
            }
            NodeEvent::LoadRefused { channel, .. }
            | NodeEvent::DelegatorRefused { channel, .. } => {
                if let Some(collection) = self.collections.get_mut(&channel.collection) {
                    collection.refused_at = now;
                }
            }
            NodeEvent::Unreserved { segment } => {
                self.load_ended_at = now;
                if let Some(load) = self.nodes[&node].loads.get(&segment)
                    && let Some(collection) = self.collections.get_mut(&load.channel.collection)
                {
                    collection.load_ended_at = now;
                }
            }
            _ => {}
        }
    }

    /// The node that leaves the cluster with this event. One that has lost its lease is gone
    /// even while its process is frozen, since it can only exit.
    #[inline]
    pub(crate) fn node_lost_in(&self, record: &Record) -> Option<NodeId> {
        match record.event {
            Event::Rig(RigEvent::ProcessEnded { .. }) | Event::Node(NodeEvent::Closed {}) => {
                self.node_on(record.host)
            }
            Event::Meta(MetaEvent::LeaseExpired { node }) => {
                self.nodes.contains_key(&node).then_some(node)
            }
            _ => None,
        }
    }

    fn apply_meta(&mut self, event: &MetaEvent) {
        match event {
            MetaEvent::CollectionCreated { collection, shards, indexes } => {
                self.index_origins.extend(indexes.iter().map(|&index| (index, index)));
                let created = Collection {
                    shards: *shards,
                    indexes: indexes.clone(),
                    ..Collection::default()
                };
                self.collections.insert(*collection, created);
            }
            MetaEvent::SegmentsChanged {
                collection,
                added,
                dropped,
                is_pairwise,
                ready_at,
                ..
            } => {
                self.catalogue_revision += 1;
                let collection = self.collections.entry(*collection).or_default();
                collection.built_at = collection.built_at.max(ready_at.unwrap_or_default());
                let all: Arc<[SegmentId]> = dropped[..].into();
                for (place, &(channel, id)) in added.iter().enumerate() {
                    collection.live.insert(id);
                    let born = self.catalogue_revision;
                    let inputs = if *is_pairwise { [dropped[place]].into() } else { all.clone() };
                    let segment =
                        Segment { channel, born, is_erased: false, was_loaded: false, inputs };
                    self.segments.insert(id, segment);
                }
                for id in dropped.iter() {
                    collection.live.remove(id);
                }
            }
            MetaEvent::SegmentsErased { segments } => {
                for &id in segments {
                    if let Some(segment) = self.segments.get_mut(&id) {
                        segment.is_erased = true;
                    }
                }
            }
            MetaEvent::IndexesReplaced { collection, replaced, ready_at } => {
                let collection = self.collections.entry(*collection).or_default();
                collection.built_at = collection.built_at.max(*ready_at);
                for &(old, new) in replaced {
                    collection.indexes.retain(|&index| index != old);
                    collection.indexes.push(new);
                    let origin = self.index_origins.get(&old).copied().unwrap_or(old);
                    self.index_origins.insert(new, origin);
                }
            }
            MetaEvent::LogChanged { channel, state } => self.apply_log(*channel, *state),
            MetaEvent::LeaseExpired { .. } | MetaEvent::RowsInserted { .. } => {}
            MetaEvent::WritesLimited { .. } | MetaEvent::DeletesCompacted { .. } => {}
        }
    }

    pub(crate) fn node_on(&self, host: Host) -> Option<NodeId> {
        self.hosts.get(&host).copied()
    }

    /// The most replicas that the nodes which are not leaving could run. Each needs a QueryNode, and
    /// a streaming node if the cluster has had any.
    pub(crate) fn most_replicas(&self) -> usize {
        let is_streaming = |host: &Host| matches!(host, Host::StreamingNode(_));
        let staying = self.nodes.values().filter(|node| node.draining_since.is_none());
        let (streaming, workers): (Vec<_>, Vec<_>) =
            staying.map(|node| node.host).partition(is_streaming);
        match self.past_hosts.values().any(is_streaming) {
            true => workers.len().min(streaming.len()),
            false => workers.len(),
        }
    }

    /// Whether a replica has no QueryNode because its resource group has none to give. Only the
    /// coordinator knows which nodes a group has, so with groups its word is taken for this.
    pub(crate) fn has_empty_group(&self, id: CollectionId) -> bool {
        self.has_resource_groups && self.replicas(id).iter().any(|own| own.workers.is_empty())
    }

    /// What findings call a node, also one that is gone: its host, as scenarios and charts do.
    pub(crate) fn name(&self, node: NodeId) -> String {
        self.past_hosts.get(&node).map_or_else(|| node.to_string(), Host::to_string)
    }

    pub(crate) fn describe(&self, task: &TaskFacts) -> String {
        task.describe(|node| self.name(node))
    }

    pub(crate) fn loaded(&self) -> impl Iterator<Item = (CollectionId, &Collection)> {
        self.collections.iter().filter(|(_, c)| c.is_loaded()).map(|(&id, c)| (id, c))
    }

    /// The entry is made on first use.
    fn collection_mut(&mut self, id: CollectionId) -> &mut Collection {
        self.collections.entry(id).or_default()
    }

    pub(crate) fn channels(&self, id: CollectionId) -> impl Iterator<Item = ChannelId> + use<> {
        let shards = self.collections.get(&id).map_or(0, |collection| collection.shards);
        (1..=shards).map(move |shard| ChannelId::new(id, shard))
    }

    pub(crate) fn replicas(&self, id: CollectionId) -> &[ReplicaFacts] {
        self.collections.get(&id).map_or(&[], |collection| &collection.replicas)
    }

    pub(crate) fn replica_of(&self, id: CollectionId, node: NodeId) -> Option<&ReplicaFacts> {
        self.collections.get(&id)?.replica_of(node)
    }

    pub(crate) fn next(&self, id: CollectionId) -> Option<&Next> {
        self.collections.get(&id)?.next.as_ref()
    }

    pub(crate) fn copy(&self, node: NodeId, segment: SegmentId) -> Option<&SegmentCopy> {
        self.nodes.get(&node)?.copies.get(&segment)
    }

    pub(crate) fn holds(&self, node: NodeId, segment: SegmentId) -> bool {
        self.copy(node, segment).is_some()
    }

    pub(crate) fn replica_holds(&self, replica: &ReplicaFacts, segment: SegmentId) -> bool {
        let Some(known) = self.segments.get(&segment) else { return false };
        self.locations
            .holders(known.channel.collection, segment)
            .any(|node| replica.nodes.contains(&node))
    }

    pub(crate) fn delegator(&self, node: NodeId, channel: ChannelId) -> Option<&Delegator> {
        self.nodes.get(&node)?.delegators.get(&channel)
    }

    /// Also those that belong to no replica.
    pub(crate) fn all_delegators(
        &self,
        channel: ChannelId,
    ) -> impl Iterator<Item = (NodeId, &Delegator)> {
        self.locations
            .delegator_nodes(channel)
            .filter_map(move |id| Some((id, self.delegator(id, channel)?)))
    }

    /// Every copy of the collection's sealed segments.
    pub(crate) fn copies(
        &self,
        id: CollectionId,
    ) -> impl Iterator<Item = (SegmentId, NodeId, &SegmentCopy)> {
        self.locations
            .copies(id)
            .map(|(segment, node)| (segment, node, &self.nodes[&node].copies[&segment]))
    }

    pub(crate) fn delegators<'a>(
        &'a self,
        replica: &'a ReplicaFacts,
        channel: ChannelId,
    ) -> impl Iterator<Item = (NodeId, &'a Delegator)> {
        self.all_delegators(channel).filter(|(id, _)| replica.nodes.contains(id))
    }

    /// The replica's newest serviceable delegator. An older one has been superseded.
    pub(crate) fn serving<'a>(
        &'a self,
        replica: &'a ReplicaFacts,
        channel: ChannelId,
    ) -> Option<(NodeId, &'a Delegator)> {
        self.delegators(replica, channel)
            .filter(|(_, d)| d.is_serviceable)
            .max_by_key(|(_, d)| d.watch_version)
    }

    /// The serving delegator, if a read on it would succeed.
    pub(crate) fn readable(&self, replica: &ReplicaFacts, channel: ChannelId) -> Option<NodeId> {
        self.serving(replica, channel).filter(|(_, d)| self.works(d)).map(|(node, _)| node)
    }

    /// Nobody tells a delegator that a worker is gone, so being serviceable is not enough.
    pub(crate) fn works(&self, delegator: &Delegator) -> bool {
        delegator.is_serviceable
            && delegator.is_whole(|worker, segment| self.holds(worker, segment))
    }

    /// A shard of the collection that fewer replicas can read than are owed.
    pub(crate) fn unreadable_shard(&self, id: CollectionId) -> Option<ChannelId> {
        let collection = self.collections.get(&id).filter(|c| c.is_loaded())?;
        self.channels(id).find(|&channel| {
            collection.replicas.len() < collection.owed()
                || collection.replicas.iter().any(|r| self.readable(r, channel).is_none())
        })
    }

    /// Whether a client that asked the coordinator now would be sent to a delegator that works.
    pub(crate) fn is_reachable_by_clients(&self, channel: ChannelId) -> bool {
        let is_offered =
            |node| self.coord.reported(node, channel).is_some_and(|(_, serviceable)| serviceable);
        self.collections.get(&channel.collection).is_some_and(|collection| {
            collection.current != Version::NONE
                && !self.is_stalled(channel)
                && collection
                    .replicas
                    .iter()
                    .any(|replica| self.readable(replica, channel).is_some_and(is_offered))
        })
    }
}
