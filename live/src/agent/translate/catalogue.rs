//! Which collections and sealed segments DataCoord has, and what the rig calls them.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::event::{DataChange, MetaEvent};
use shardstorm_types::{Bytes, ChannelId, CollectionId, Host, ROW_BYTES, SegmentId};

use super::Events;
use crate::agent::messages::{Description, SegmentInfo};

#[derive(Default)]
pub(in crate::agent) struct Catalogue {
    /// By Milvus's own ids and names.
    collections: BTreeMap<u64, CollectionId>,
    channels: BTreeMap<String, ChannelId>,
    segment_ids: BTreeMap<u64, SegmentId>,
    sealed: BTreeMap<SegmentId, Sealed>,
    live: BTreeSet<SegmentId>,
}

#[derive(Clone, Copy)]
pub(in crate::agent) struct Sealed {
    pub(in crate::agent) channel: ChannelId,
    pub(in crate::agent) rows: u64,
}

impl Sealed {
    pub(in crate::agent) fn bytes(self) -> Bytes {
        Bytes(self.rows * ROW_BYTES)
    }
}

impl Catalogue {
    pub(in crate::agent) fn create(
        &mut self,
        id: CollectionId,
        described: &Description,
        events: &mut Events,
    ) {
        self.collections.insert(described.collection_id, id);
        let ids = (1..).map(|shard| ChannelId::new(id, shard));
        self.channels.extend(described.channels.iter().cloned().zip(ids));
        let shards = described.channels.len() as u32;
        let created = MetaEvent::CollectionCreated { collection: id, shards, indexes: Vec::new() };
        events.push(Host::Meta, created);
    }

    /// `listed` are all the segments that a target would now name, and `new` those not seen before.
    pub(in crate::agent) fn update(
        &mut self,
        collection: CollectionId,
        listed: &[u64],
        new: &[SegmentInfo],
        events: &mut Events,
    ) {
        for info in new {
            let Some(channel) = self.channel(&info.channel) else { continue };
            let id = self.segment(info.id);
            let gone = info.compacted_from.iter().filter(|input| !listed.contains(input));
            let mut dropped: Vec<_> = gone.map(|&input| self.segment(input)).collect();
            dropped.retain(|input| self.live.remove(input));
            self.sealed.insert(id, Sealed { channel, rows: info.rows });
            self.live.insert(id);
            let kind = if info.compacted_from.is_empty() {
                DataChange::Flush
            } else {
                DataChange::Compaction
            };
            let changed = MetaEvent::SegmentsChanged {
                collection,
                kind,
                added: vec![(channel, id)],
                dropped,
                is_pairwise: false,
                ready_at: None,
            };
            events.push(Host::Meta, changed);
        }
    }

    /// Each collection, with Milvus's id for it.
    pub(in crate::agent) fn collections(&self) -> Vec<(CollectionId, u64)> {
        self.collections.iter().map(|(&real, &id)| (id, real)).collect()
    }

    pub(in crate::agent) fn real_id(&self, id: CollectionId) -> u64 {
        let found = self.collections.iter().find(|&(_, &own)| own == id);
        *found.expect("a collection is created before any step").0
    }

    pub(super) fn collection(&self, real: u64) -> Option<CollectionId> {
        self.collections.get(&real).copied()
    }

    pub(super) fn channel(&self, name: &str) -> Option<ChannelId> {
        self.channels.get(name).copied()
    }

    /// Segments count from 1, in the order in which they are first seen.
    pub(super) fn segment(&mut self, real: u64) -> SegmentId {
        let unused = SegmentId(self.segment_ids.len() as u64 + 1);
        *self.segment_ids.entry(real).or_insert(unused)
    }

    pub(super) fn sealed(&self, id: SegmentId) -> Option<Sealed> {
        self.sealed.get(&id).copied()
    }

    pub(in crate::agent) fn sealed_as(&self, real: u64) -> Option<(SegmentId, Sealed)> {
        let id = *self.segment_ids.get(&real)?;
        Some((id, self.sealed(id)?))
    }

    pub(in crate::agent) fn live_in(
        &self,
        channel: ChannelId,
    ) -> impl Iterator<Item = (SegmentId, Sealed)> {
        let live = self.live.iter().map(|&id| (id, self.sealed[&id]));
        live.filter(move |(_, own)| own.channel == channel)
    }

    pub(in crate::agent) fn live_of(&self, id: CollectionId) -> BTreeSet<SegmentId> {
        let is_own = |segment: &SegmentId| self.sealed[segment].channel.collection == id;
        self.live.iter().copied().filter(is_own).collect()
    }
}
