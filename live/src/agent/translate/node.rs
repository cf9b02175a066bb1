//! Turns one node's polled distributions into its events.
//!
//! No poll sees all nodes at one moment. Applied as they come, two polls could show a copy gone and a
//! route to it that had in truth been changed first. So new copies are taken from the newest look,
//! delegators from the one before, and whatever has gone from the one before that.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::event::{Memory, NodeEvent, Report, RouteLoss};
use shardstorm_types::{Bytes, ChannelId, Host, NodeId, SegmentId, Version};
use tokio::time::Instant;

use super::{Catalogue, Events, LOOKS_KEPT, Targets};
use crate::agent::messages::Distribution;

/// What one poll showed.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Holdings {
    copies: BTreeSet<SegmentId>,
    delegators: BTreeMap<ChannelId, View>,
}

#[derive(Clone, Default, PartialEq)]
struct View {
    watch_version: Version,
    /// Milvus's own.
    target_version: u64,
    routes: BTreeMap<SegmentId, NodeId>,
    growing: BTreeSet<SegmentId>,
}

impl Holdings {
    pub(super) fn of(reply: &Distribution, catalogue: &mut Catalogue) -> Self {
        let sealed = reply.segments.iter().filter_map(|copy| catalogue.sealed_as(copy.id));
        let copies = sealed.map(|(id, _)| id).collect();
        let mut delegators = BTreeMap::new();
        for view in &reply.views {
            let Some(channel) = catalogue.channel(&view.channel) else { continue };
            let watch = reply.channels.iter().find(|held| held.channel == view.channel);
            let routes = view.routes.iter();
            let own = View {
                watch_version: Version(watch.map_or(0, |held| held.version)),
                target_version: view.target_version,
                routes: routes
                    .map(|(&id, to)| (catalogue.segment(id), NodeId(to.node_id)))
                    .collect(),
                growing: view.growing.keys().map(|&id| catalogue.segment(id)).collect(),
            };
            delegators.insert(channel, own);
        }
        Self { copies, delegators }
    }
}

/// What the oracle has been told of a delegator.
#[derive(Default)]
struct Delegator {
    watch_version: Version,
    version: Version,
    view: BTreeSet<SegmentId>,
    routes: BTreeMap<SegmentId, NodeId>,
    growing: BTreeMap<SegmentId, Bytes>,
    is_serviceable: bool,
}

pub(super) struct Node {
    host: Host,
    pub(super) id: NodeId,
    pub(super) is_paused: bool,
    pub(super) was_paused: bool,
    pub(super) draining_since: Option<Instant>,
    /// Its drain is over, so it no longer answers polls.
    pub(super) is_leaving: bool,
    /// The newest first.
    looks: [Holdings; LOOKS_KEPT],
    copies: BTreeMap<SegmentId, Bytes>,
    /// Each load's reservation, and whether it has begun to fetch.
    loads: BTreeMap<SegmentId, (Bytes, bool)>,
    delegators: BTreeMap<ChannelId, Delegator>,
    memory: Memory,
}

impl Node {
    pub(super) fn new(host: Host, id: NodeId) -> Self {
        Self {
            host,
            id,
            is_paused: false,
            was_paused: false,
            draining_since: None,
            is_leaving: false,
            looks: Default::default(),
            copies: BTreeMap::new(),
            loads: BTreeMap::new(),
            delegators: BTreeMap::new(),
            memory: Memory::default(),
        }
    }

    /// With no answer, it is taken to be as it was.
    pub(super) fn take_look(&mut self, seen: Option<Holdings>) {
        let seen = seen.unwrap_or_else(|| self.looks[0].clone());
        self.looks.rotate_right(1);
        self.looks[0] = seen;
    }

    pub(super) fn is_up_to_date(&self) -> bool {
        self.looks.iter().all(|look| *look == self.looks[0])
    }

    pub(super) fn holds_data(&self) -> bool {
        !self.copies.is_empty() || !self.delegators.is_empty()
    }

    pub(super) fn add_copies(&mut self, catalogue: &Catalogue, events: &mut Events) {
        for segment in self.looks[0].copies.clone() {
            if self.copies.contains_key(&segment) {
                continue;
            }
            let Some(sealed) = catalogue.sealed(segment) else { continue };
            let (channel, bytes) = (sealed.channel, sealed.bytes());
            // A quick load begins and ends between two reads of the log.
            self.reserve(segment, channel, bytes, events);
            self.begin_fetches(|id| id == segment, events);
            self.unreserve(segment, events);
            self.copies.insert(segment, bytes);
            events.push(self.host, NodeEvent::SegmentLoaded { channel, segment, bytes });
        }
    }

    pub(super) fn reserve(
        &mut self,
        segment: SegmentId,
        channel: ChannelId,
        bytes: Bytes,
        events: &mut Events,
    ) {
        if !self.copies.contains_key(&segment) && !self.loads.contains_key(&segment) {
            self.loads.insert(segment, (bytes, false));
            events.push(self.host, NodeEvent::Reserved { channel, segment, bytes });
        }
    }

    pub(super) fn begin_fetches(
        &mut self,
        is_fetching: impl Fn(SegmentId) -> bool,
        events: &mut Events,
    ) {
        for (&segment, (_, has_begun)) in &mut self.loads {
            if !*has_begun && is_fetching(segment) {
                *has_begun = true;
                events.push(self.host, NodeEvent::TransferBegan { segment });
            }
        }
    }

    pub(super) fn unreserve(&mut self, segment: SegmentId, events: &mut Events) {
        if self.loads.remove(&segment).is_some() {
            events.push(self.host, NodeEvent::Unreserved { segment });
        }
    }

    /// `unflushed` is how much of a shard is in no sealed segment.
    pub(super) fn follow_delegators(
        &mut self,
        catalogue: &Catalogue,
        targets: &Targets,
        unflushed: impl Fn(ChannelId) -> Bytes,
        events: &mut Events,
    ) {
        let mut tell = |event| events.push(self.host, event);
        for (&channel, seen) in &self.looks[1].delegators {
            let watch_version = seen.watch_version;
            if self.delegators.get(&channel).is_none_or(|own| own.watch_version != watch_version) {
                let started = Delegator { watch_version, ..Delegator::default() };
                if self.delegators.insert(channel, started).is_some() {
                    tell(NodeEvent::DelegatorStopped { channel });
                }
                tell(NodeEvent::DelegatorStarted { channel, watch_version });
            }
            let own = self.delegators.get_mut(&channel).expect("it was just added");
            for (&segment, &worker) in &seen.routes {
                if own.routes.insert(segment, worker) != Some(worker) {
                    tell(NodeEvent::RouteSet { channel, segment, worker });
                }
            }
            let target = targets.find(channel.collection, seen.target_version);
            if let Some((version, all)) = target.filter(|&(version, _)| version != own.version) {
                let is_own = |id: &SegmentId| {
                    catalogue.sealed(*id).is_some_and(|sealed| sealed.channel == channel)
                };
                own.version = version;
                own.view = all.iter().copied().filter(is_own).collect();
                let segments = own.view.iter().copied().collect();
                tell(NodeEvent::ViewChanged { channel, version, segments });
                // It could serve at that moment, whatever it has lost since.
                own.follow_serviceability(channel, &mut tell);
            }
            for (segment, _) in own.routes.extract_if(.., |id, _| !seen.routes.contains_key(id)) {
                tell(NodeEvent::RouteRemoved { channel, segment, why: RouteLoss::Released });
            }
            own.follow_serviceability(channel, &mut tell);
            for &segment in &seen.growing {
                let sealed = catalogue.sealed(segment);
                let bytes = sealed.map_or_else(|| unflushed(channel), |sealed| sealed.bytes());
                if own.growing.insert(segment, bytes) != Some(bytes) {
                    tell(NodeEvent::GrowingChanged { channel, segment, bytes });
                }
            }
            for (segment, _) in own.growing.extract_if(.., |id, _| !seen.growing.contains(id)) {
                tell(NodeEvent::GrowingReleased { channel, segment });
            }
        }
    }

    pub(super) fn remove_what_is_gone(&mut self, events: &mut Events) {
        let looks = &self.looks;
        let is_run = |id: &ChannelId| looks.iter().any(|look| look.delegators.contains_key(id));
        for (channel, _) in self.delegators.extract_if(.., |id, _| !is_run(id)) {
            events.push(self.host, NodeEvent::DelegatorStopped { channel });
        }
        let is_held = |id: &SegmentId| looks.iter().any(|look| look.copies.contains(id));
        for (segment, _) in self.copies.extract_if(.., |id, _| !is_held(id)) {
            events.push(self.host, NodeEvent::SegmentReleased { segment });
        }
    }

    pub(super) fn follow_memory(
        &mut self,
        (capacity, overhead): (Bytes, Bytes),
        events: &mut Events,
    ) {
        let growing = self.delegators.values().flat_map(|own| own.growing.values());
        let data = self.copies.values().chain(growing).copied().sum();
        let reserved = self.loads.values().map(|load| load.0).sum();
        let memory = Memory { capacity, overhead, data, reserved };
        if std::mem::replace(&mut self.memory, memory) != memory {
            events.push(self.host, NodeEvent::MemoryChanged { memory });
        }
    }

    pub(super) fn channel_of_growing(&self, segment: SegmentId) -> Option<ChannelId> {
        let found = self.delegators.iter().find(|(_, own)| own.growing.contains_key(&segment));
        found.map(|(&channel, _)| channel)
    }

    /// Whether its delegator of the channel is serviceable, and the workers that it reads from.
    pub(super) fn delegator(
        &self,
        channel: ChannelId,
    ) -> Option<(bool, impl Iterator<Item = NodeId>)> {
        let own = self.delegators.get(&channel)?;
        Some((own.is_serviceable, own.view.iter().filter_map(|id| own.routes.get(id).copied())))
    }

    /// All that a pull of its distribution would bring.
    pub(super) fn report(&self) -> Report {
        let state = |own: &Delegator| Some((own.version, own.is_serviceable));
        Report {
            segments: self.copies.keys().map(|&id| (id, Some(Vec::new()))).collect(),
            delegators: self.delegators.iter().map(|(&id, own)| (id, state(own))).collect(),
        }
    }
}

impl Delegator {
    /// 2.3 has no such state. As in the model, it means that a read would cover the whole view.
    fn follow_serviceability(&mut self, channel: ChannelId, tell: &mut impl FnMut(NodeEvent)) {
        let serviceable = self.version != Version::NONE
            && self.view.iter().all(|id| self.routes.contains_key(id));
        if std::mem::replace(&mut self.is_serviceable, serviceable) != serviceable {
            tell(NodeEvent::ServiceableChanged { channel, serviceable });
        }
    }
}
