//! All that a node holds, as plain state machines.

mod bandwidth;
#[cfg(test)]
mod conformance;
mod delegator;
mod deletes;
mod grants;
mod ledger;
mod segments;
mod unreported;

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_platform::TaskHandle;
use shardstorm_types::event::NodeEvent;
use shardstorm_types::{
    AuditBudget, Bytes, ChannelId, CollectionId, NodeId, ReadId, SegmentId, Timestamp, Version,
};

pub(crate) use self::bandwidth::{Bandwidth, Outlook, Share};
pub(crate) use self::delegator::Delegator;
pub(crate) use self::deletes::Deletes;
use self::grants::Grants;
pub(crate) use self::ledger::Ledger;
use self::segments::Segments;
pub(crate) use self::unreported::Unreported;

#[derive(Default)]
pub(crate) struct State {
    /// Moves when a handler that may change the distribution returns.
    pub(crate) stamp: Version,
    /// The node has drained, and takes no more requests.
    pub(crate) is_closed: bool,
    pub(crate) unreported: Unreported,
    pub(crate) ledger: Ledger,
    /// The part of the ledger's overhead that is for collections.
    collections_memory: Bytes,
    /// And that which is for delegators.
    delegators_memory: BTreeMap<ChannelId, Bytes>,
    pub(crate) segments: Segments,
    /// Segments with an admitted load, of their data or of indexes.
    pub(crate) loading: BTreeSet<SegmentId>,
    /// Those of the loads that are fetching their data.
    pub(crate) fetching: BTreeMap<SegmentId, ChannelId>,
    pub(crate) bandwidth: Bandwidth,
    pub(crate) delegators: BTreeMap<ChannelId, Delegator>,
    /// The task that feeds each delegator from the stream.
    pub(crate) consumers: BTreeMap<ChannelId, TaskHandle>,
    /// Channels whose watch has begun and not finished.
    pub(crate) subscribing: BTreeSet<ChannelId>,
    pub(crate) last_read: ReadId,
    /// The reads in flight. Unlike a delegator's pins, they outlast the delegator.
    pub(crate) reads: BTreeMap<ReadId, ChannelId>,
    /// The copies to which a delegator is about to route, each with its number of calls.
    pub(crate) forwarding: BTreeMap<(SegmentId, NodeId), u32>,
    pub(crate) grants: Grants,
    /// What the present update has done so far.
    pub(crate) events: Vec<NodeEvent>,
    audits: AuditBudget,
}

impl State {
    pub(crate) fn new(ledger: Ledger, now: Timestamp) -> Self {
        Self { stamp: Version::default().advance(now), ledger, ..Self::default() }
    }

    /// Whether the node holds nothing, and no load, watch or read is under way.
    pub(crate) fn is_drained(&self) -> bool {
        self.segments.is_empty()
            && self.delegators.is_empty()
            && self.loading.is_empty()
            && self.subscribing.is_empty()
            && self.reads.is_empty()
    }

    /// The collections of which the node holds a segment or a delegator.
    pub(crate) fn collections(&self) -> BTreeSet<CollectionId> {
        let delegated = self.delegators.keys().map(|channel| channel.collection);
        self.segments.collections().chain(delegated).collect()
    }

    pub(crate) fn charge_collections(&mut self, each: Bytes) {
        use NodeEvent as E;
        let adds_or_removes = |event: &E| {
            matches!(event, E::SegmentLoaded { .. } | E::SegmentReleased { .. })
                || matches!(event, E::DelegatorStarted { .. } | E::DelegatorStopped { .. })
        };
        if each > Bytes::ZERO && self.events.iter().any(adds_or_removes) {
            let charge = each.scaled(self.collections().len() as f64);
            let before = std::mem::replace(&mut self.collections_memory, charge);
            self.ledger.memory.overhead = self.ledger.memory.overhead + charge - before;
        }
    }

    /// The same for the fixed costs of the delegators that the pending events are about.
    pub(crate) fn charge_delegators(&mut self) {
        use NodeEvent as E;
        for event in &self.events {
            let (E::DelegatorStarted { channel, .. }
            | E::DelegatorStopped { channel }
            | E::GrowingChanged { channel, .. }
            | E::GrowingReleased { channel, .. }) = *event
            else {
                continue;
            };
            let charge = self.delegators.get(&channel).map_or(Bytes::ZERO, Delegator::overhead);
            let before = match charge {
                Bytes::ZERO => self.delegators_memory.remove(&channel),
                _ => self.delegators_memory.insert(channel, charge),
            };
            self.ledger.memory.overhead =
                self.ledger.memory.overhead + charge - before.unwrap_or_default();
        }
    }

    /// The part of the ledger's overhead that comes and goes with what the node holds.
    pub(crate) fn charged(&self) -> Bytes {
        self.collections_memory + self.delegators_memory.values().copied().sum()
    }

    /// Asserts the laws of the state, as often as the budget allows. A breach is a `panic` finding.
    ///
    /// The ledger's totals are left to the oracle, which names a difference `memory-leak`.
    pub(crate) fn audit(&mut self) {
        let views = self.delegators.values().map(|each| 1 + each.view_size());
        if !self.audits.allows(|| self.loading.len() + views.sum::<usize>()) {
            return;
        }
        assert!(
            self.fetching.keys().all(|id| self.loading.contains(id)),
            "a fetch was not admitted"
        );
        assert!(self.bandwidth.loads() <= self.fetching.len(), "bandwidth is shared with no load");
        assert!(
            self.consumers.keys().eq(self.delegators.keys()),
            "each delegator has one consumer"
        );
        assert!(
            self.subscribing.iter().all(|id| !self.delegators.contains_key(id)),
            "a channel is watched twice"
        );
        assert!(self.forwarding.values().all(|&calls| calls > 0), "a finished call holds a copy");
        self.delegators.values().for_each(Delegator::audit);
    }
}
