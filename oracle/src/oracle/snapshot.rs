//! Parts of the model, for explanations and timelines.

use std::collections::BTreeMap;

use shardstorm_types::event::Memory;
use shardstorm_types::{Bytes, ChannelId, CollectionId, Host, NodeId, SegmentId, Version};

use super::Oracle;
use crate::memory::{resident, retained};

/// Which target each part of one collection is at. [`Version::NONE`] stands for none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Versions {
    pub current: Version,
    pub next: Version,
    pub shards: Vec<ShardVersion>,
}

/// Of the serving delegator, or else of the newest one. A shard with no delegator has no entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShardVersion {
    pub shard: u32,
    /// Its place among the collection's replicas, from 1.
    pub replica: usize,
    pub version: Version,
    pub is_serviceable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeMemory {
    pub host: Host,
    pub memory: Memory,
    /// The part of `memory.data` that the catalogue no longer needs.
    pub retained: Bytes,
}

impl Oracle {
    pub fn versions(&self, id: CollectionId) -> Versions {
        let model = &self.model;
        let Some(collection) = model.collections.get(&id) else { return Versions::default() };
        let mut shards = Vec::new();
        for (place, replica) in (1..).zip(&collection.replicas) {
            shards.extend(model.channels(id).filter_map(|channel| {
                let delegators = model.delegators(replica, channel).map(|(_, delegator)| delegator);
                let best =
                    delegators.max_by_key(|each| (each.is_serviceable, each.watch_version))?;
                Some(ShardVersion {
                    shard: channel.shard,
                    replica: place,
                    version: best.version,
                    is_serviceable: best.is_serviceable,
                })
            }));
        }
        let next = collection.next.as_ref().map_or(Version::NONE, |next| next.version);
        Versions { current: collection.current, next, shards }
    }

    /// This walks over every resident segment.
    pub fn node_memory(&self) -> Vec<NodeMemory> {
        let model = &self.model;
        let mut kept = BTreeMap::<NodeId, Bytes>::new();
        for (segment, channel) in resident(model) {
            for (node, bytes) in retained(segment, channel, model) {
                *kept.entry(node).or_default() += bytes;
            }
        }
        let nodes = model.nodes.iter().map(|(id, node)| NodeMemory {
            host: node.host,
            memory: node.memory,
            retained: kept.get(id).copied().unwrap_or_default(),
        });
        nodes.collect()
    }

    /// A segment that one of the shard's delegators should read and cannot.
    pub fn unreadable_segment(&self, channel: ChannelId) -> Option<SegmentId> {
        let model = &self.model;
        let delegators = model.nodes.values().filter_map(|node| node.delegators.get(&channel));
        delegators.filter(|delegator| delegator.has_served).find_map(|delegator| {
            let is_routed = |id| delegator.routes.get(&id).is_some_and(|&on| model.holds(on, id));
            delegator.view.iter().copied().find(|&id| !is_routed(id))
        })
    }
}
