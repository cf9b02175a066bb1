//! Turns logs and polls into the oracle's events. It does no input or output of its own.

mod catalogue;
mod coord;
mod log;
mod node;
mod targets;
mod tasks;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use shardstorm_types::event::{
    CoordEvent, Exit, Memory, MetaEvent, NodeEvent, ReplicaFacts, RigEvent,
};
use shardstorm_types::{
    Bytes, ChannelId, CollectionId, ErrorCode, Event, Host, NodeId, ROW_BYTES, ReplicaId, Version,
};
use tokio::time::Instant;

use self::catalogue::Catalogue;
use self::coord::Coord;
use self::log::Line;
pub(super) use self::log::code_of;
use self::node::{Holdings, Node};
use self::targets::Targets;
use super::faults::Faults;
use super::messages::{Distribution, Replica};
use super::stream::Stream;
use crate::protocol::{Failure, Machine, Result, Setup};

/// See [`node`].
pub(super) const LOOKS_KEPT: usize = 3;

#[derive(Default)]
pub(super) struct Events(pub(super) Vec<(Host, Event)>);

impl Events {
    pub(super) fn push(&mut self, host: Host, event: impl Into<Event>) {
        self.0.push((host, event.into()));
    }
}

/// What one round of polls found. A process that did not answer is left out.
#[derive(Default)]
pub(super) struct Look {
    pub(super) logs: BTreeMap<Host, Vec<String>>,
    /// The processes that are healthy for the first time, with their ids.
    pub(super) came_up: BTreeMap<Host, u64>,
    pub(super) replicas: BTreeMap<CollectionId, Vec<Replica>>,
    pub(super) distributions: BTreeMap<Host, Distribution>,
}

#[derive(Default)]
pub(super) struct Translator {
    pub(super) events: Events,
    pub(super) catalogue: Catalogue,
    pub(super) machine: Machine,
    dist_pull_interval: Duration,
    graceful_stop_timeout: Duration,
    targets: Targets,
    coord: Coord,
    /// The nodes that have their lease, and the hosts whose process has had one.
    nodes: BTreeMap<Host, Node>,
    up: BTreeSet<Host>,
    /// Of the processes that have left, those that gave their drain up.
    timed_out: BTreeSet<Host>,
    replica_ids: BTreeMap<u64, ReplicaId>,
    /// When each shard was last seen to have a replica that could not be read.
    down_at: BTreeMap<ChannelId, Instant>,
}

fn replica_id(ids: &mut BTreeMap<u64, ReplicaId>, real: u64) -> ReplicaId {
    let unused = ReplicaId(ids.len() as u64 + 1);
    *ids.entry(real).or_insert(unused)
}

impl Translator {
    pub(super) fn new(setup: &Setup) -> Self {
        let Setup { machine, dist_pull_interval, graceful_stop_timeout, .. } = *setup;
        Self { machine, dist_pull_interval, graceful_stop_timeout, ..Self::default() }
    }

    pub(super) fn is_up(&self, host: Host) -> bool {
        self.up.contains(&host)
    }

    pub(super) fn node_on(&self, host: Host) -> Option<NodeId> {
        self.nodes.get(&host).map(|node| node.id)
    }

    pub(super) fn is_up_to_date(&self) -> bool {
        self.nodes.values().all(Node::is_up_to_date)
    }

    /// Returns the memory that a node starts with.
    pub(super) fn started(&mut self, host: Host) -> Option<Memory> {
        if host == Host::Coord {
            for (collection, _) in self.catalogue.collections() {
                self.targets.forget_next(collection);
                let restored = CoordEvent::CurrentRestored { collection, version: Version::NONE };
                self.events.push(host, restored);
            }
        }
        let (capacity, overhead) = (self.machine.memory, self.machine.fixed_memory);
        host.is_node().then_some(Memory { capacity, overhead, ..Memory::default() })
    }

    pub(super) fn stopping(&mut self, host: Host) {
        if let Some(node) = self.nodes.get_mut(&host) {
            node.draining_since = Some(Instant::now());
            self.events.push(host, NodeEvent::Draining {});
        }
    }

    pub(super) fn paused(&mut self, host: Host, paused: bool) {
        if let Some(node) = self.nodes.get_mut(&host) {
            node.is_paused = paused;
            node.was_paused = true;
        }
        if host == Host::Coord {
            self.coord.is_paused = paused;
        }
        self.events.push(host, RigEvent::ProcessPaused { paused });
    }

    /// Notes that the host's drain is over. Returns whether the oracle has been told all that it did.
    pub(super) fn leave(&mut self, host: Host) -> bool {
        self.nodes.get_mut(&host).map(|node| node.is_leaving = true).is_none()
    }

    pub(super) fn ended(&mut self, host: Host, exit: Exit) {
        let gave_up = self.timed_out.remove(&host) && exit == Exit::Stopped;
        let exit = if gave_up { Exit::DrainTimedOut } else { exit };
        self.nodes.remove(&host);
        self.up.remove(&host);
        if host == Host::Coord {
            self.coord = Coord::default();
        }
        self.events.push(host, RigEvent::ProcessEnded { exit });
    }

    pub(super) fn apply(
        &mut self,
        look: Look,
        faults: &mut Faults,
        streams: &BTreeMap<ChannelId, Stream>,
        now: Instant,
    ) -> Result<()> {
        for (&host, &id) in look.came_up.iter().filter(|(host, _)| host.is_node()) {
            self.up.insert(host);
            self.nodes.insert(host, Node::new(host, NodeId(id)));
            self.events.push(host, NodeEvent::Registered { node: NodeId(id) });
        }
        self.follow_replicas(&look);
        for (host, node) in &mut self.nodes {
            // Milvus ends a drain early only when the node is empty.
            let is_in_time =
                node.draining_since.is_some_and(|since| now - since < self.graceful_stop_timeout);
            let seen =
                look.distributions.get(host).map(|reply| Holdings::of(reply, &mut self.catalogue));
            node.take_look(seen.or((node.is_leaving && is_in_time).then(Holdings::default)));
            node.add_copies(&self.catalogue, &mut self.events);
        }
        for (&host, lines) in &look.logs {
            self.read_log(host, lines)?;
        }
        let unflushed =
            |channel| Bytes(streams.get(&channel).map_or(0, Stream::unflushed) * ROW_BYTES);
        for node in self.nodes.values_mut() {
            node.follow_delegators(&self.catalogue, &self.targets, unflushed, &mut self.events);
        }
        for (&host, node) in &mut self.nodes {
            node.remove_what_is_gone(&mut self.events);
            node.begin_fetches(|segment| faults.is_fetching(host, segment), &mut self.events);
            node.follow_memory(faults.memory(host, self.machine), &mut self.events);
        }
        for (host, node) in
            self.nodes.extract_if(.., |_, node| node.is_leaving && node.is_up_to_date())
        {
            if node.holds_data() {
                self.timed_out.insert(host);
            }
            self.events.push(host, NodeEvent::Closed {});
        }
        self.follow_pulls(now);
        for &channel in streams.keys() {
            if !self.is_sound(channel) {
                self.down_at.insert(channel, now);
            }
        }
        Ok(())
    }

    fn follow_replicas(&mut self, look: &Look) {
        for (&collection, replicas) in &look.replicas {
            let is_draining = |id: &NodeId| {
                self.nodes.values().any(|node| node.id == *id && node.draining_since.is_some())
            };
            let describe = |replica: &Replica| {
                let ids: BTreeSet<_> = replica.node_ids.iter().copied().map(NodeId).collect();
                let nodes = Vec::from_iter(ids);
                let workers: Vec<_> = nodes.iter().copied().filter(|id| !is_draining(id)).collect();
                let id = replica_id(&mut self.replica_ids, replica.id);
                ReplicaFacts { id, delegator_hosts: workers.clone(), workers, nodes }
            };
            let mut replicas: Vec<_> = replicas.iter().map(describe).collect();
            replicas.sort_by_key(|replica| replica.id);
            let is_released = replicas.is_empty();
            if self.coord.set_replicas(collection, replicas, &mut self.events) && is_released {
                self.targets.forget_next(collection);
            }
        }
        // This comes last: the oracle takes a collection that it has not heard of to be forgotten.
        if look.came_up.contains_key(&Host::Coord) {
            self.up.insert(Host::Coord);
            self.coord.is_ready = true;
            self.events.push(Host::Coord, CoordEvent::Ready {});
        }
    }

    fn follow_pulls(&mut self, now: Instant) {
        let coord = &mut self.coord;
        if coord.is_ready
            && !coord.is_paused
            && coord.pulled_at.is_none_or(|at| now - at >= self.dist_pull_interval)
        {
            coord.pulled_at = Some(now);
            let awake = self.nodes.values().filter(|node| !node.is_paused);
            coord.pull(awake.map(|node| (node.id, node.report())).collect(), &mut self.events);
        }
    }

    pub(super) fn read_log(&mut self, host: Host, lines: &[String]) -> Result<()> {
        let mut known = lines.iter().filter_map(|text| Line::parse(text));
        known.try_for_each(|line| self.read_line(host, line))
    }

    fn read_line(&mut self, host: Host, line: Line<'_>) -> Result<()> {
        let Self { events, catalogue, targets, coord: Coord { tasks, .. }, nodes, .. } = self;
        match line {
            Line::Pulled { time, collection, segments } => {
                if let Some(collection) = catalogue.collection(collection) {
                    let segments = segments.into_iter().map(|id| catalogue.segment(id)).collect();
                    targets.pulled(collection, time, segments, events);
                }
            }
            Line::Promoted { collection, version } => {
                if let Some(id) = catalogue.collection(collection)
                    && !targets.promoted(id, version, events)
                {
                    let why = "QueryCoord promoted a target whose pull is not in its log";
                    return Err(Failure(why.to_owned()));
                }
            }
            Line::LoadGivenUp { collection } => {
                if let Some(collection) = catalogue.collection(collection) {
                    targets.forget_next(collection);
                    events.push(Host::Coord, CoordEvent::LoadGivenUp { collection });
                }
            }
            Line::TaskAdded { task } => {
                let growing =
                    |segment| nodes.values().find_map(|node| node.channel_of_growing(segment));
                let replica = |real| replica_id(&mut self.replica_ids, real);
                tasks.added(task, catalogue, replica, growing, events);
            }
            Line::ActionSent { task, step } => tasks.sent(task, step, events),
            Line::TaskFailed { task, error } => tasks.failed(task, error, events),
            Line::TaskRemoved { task, status } => tasks.removed(task, status, events),
            Line::LoadFailed { segment, node, error } => {
                self.note_refusal(segment, NodeId(node), error)
            }
            Line::NodeDown { node } => self.note_node_down(NodeId(node))?,
            Line::Reserved { segments, mib } => {
                let Some(node) = nodes.get_mut(&host) else { return Ok(()) };
                for (id, sealed) in segments.iter().filter_map(|&real| catalogue.sealed_as(real)) {
                    node.reserve(id, sealed.channel, log::from_mib(mib), events);
                }
            }
            Line::LoadEnded { segment } => {
                if let Some(node) = nodes.get_mut(&host) {
                    node.unreserve(catalogue.segment(segment), events);
                }
            }
        }
        Ok(())
    }

    fn note_refusal(&mut self, real: u64, id: NodeId, text: &str) {
        let error = code_of(text);
        let is_refusal = matches!(
            error,
            ErrorCode::SegmentRequestResourceFailed | ErrorCode::ServiceMemoryLimitExceeded
        );
        let host =
            self.nodes.iter().find(|(_, node)| is_refusal && node.id == id).map(|(&host, _)| host);
        if let Some((host, (segment, sealed))) = host.zip(self.catalogue.sealed_as(real)) {
            let (channel, bytes) = (sealed.channel, sealed.bytes());
            let need = log::need_of(text).unwrap_or(bytes);
            self.events.push(
                host,
                NodeEvent::LoadRefused { channel, segment, need, bytes, error, is_of_disk: false },
            );
        }
    }

    fn note_node_down(&mut self, id: NodeId) -> Result<()> {
        self.coord.lose(id, &mut self.events);
        let Some((&host, node)) = self.nodes.iter_mut().find(|(_, node)| node.id == id) else {
            return Ok(());
        };
        match (node.draining_since, node.is_paused) {
            (Some(_), false) => node.is_leaving = true,
            (None, false) if !node.was_paused => {
                return Err(Failure(format!(
                    "{host} lost its lease with no fault; the machine may be too busy"
                )));
            }
            _ => {
                self.nodes.remove(&host);
                self.events.push(Host::Meta, MetaEvent::LeaseExpired { node: id });
            }
        }
        Ok(())
    }

    /// Whether the shard has delegators, and each can read all that it should.
    fn is_sound(&self, channel: ChannelId) -> bool {
        let is_awake = |id| self.nodes.values().any(|node| node.id == id && !node.is_paused);
        let nodes = self.nodes.values();
        let mut delegators =
            nodes.filter_map(|node| Some((node.id, node.delegator(channel)?))).peekable();
        delegators.peek().is_some()
            && delegators.all(|(id, (is_serviceable, mut workers))| {
                is_serviceable && is_awake(id) && workers.all(is_awake)
            })
    }

    pub(super) fn was_down(&self, channel: ChannelId, since: Instant) -> bool {
        !self.is_sound(channel) || self.down_at.get(&channel).is_some_and(|&at| at >= since)
    }

    /// The proxy does not say which delegator it asked. A wrong count is put down to one that lacks segments.
    pub(super) fn likely_reader(&self, channel: ChannelId, was_right: bool) -> NodeId {
        let rank = |node: &Node| Some((node.delegator(channel)?.0 == was_right, node.id));
        self.nodes.values().filter_map(rank).max().map(|(_, id)| id).unwrap_or_default()
    }
}
