//! One change to the cluster, and what it waits for until it has converged.

use std::collections::BTreeSet;
use std::time::Duration;

use shardstorm_types::event::{DataChange, Phase, ReplicaFacts};
use shardstorm_types::{
    ChannelId, CollectionId, IndexId, NodeId, SegmentId, Span, Subject, Timestamp,
};

use crate::model::ClusterModel;

pub(crate) struct Change {
    pub(crate) opened_at: Timestamp,
    /// How long the cluster had been without loads by then.
    pub(crate) idle_before: Duration,
    pub(crate) phase: Phase,
    pub(super) what: What,
    /// What it was last seen to wait for.
    pub(super) waiting: Option<Pending>,
    /// When it last got one step further.
    pub(crate) advanced_at: Timestamp,
    /// Whether a release has taken away some of what it waited for.
    pub(super) is_cut_short: bool,
}

pub(super) enum What {
    Data {
        collection: CollectionId,
        kind: DataChange,
        /// The catalogue's revision just after this change.
        revision: u64,
        channels: Vec<ChannelId>,
        /// A compaction's inputs, or the growing segment that a flush sealed.
        obsolete: Vec<SegmentId>,
        outputs: BTreeSet<SegmentId>,
        /// The inputs of earlier, still open compactions whose outputs this one merges. A target that
        /// defers those also has newer segments, so its revision alone does not show that it lags.
        ancestors: BTreeSet<SegmentId>,
    },
    /// The load of a collection, or of more replicas.
    Load(CollectionId),
    Indexes(CollectionId, Vec<IndexId>),
    NodeLoss(NodeId),
    /// Nodes have left a replica's resource group, or the replica has left theirs.
    Transfer(CollectionId),
}

/// Why a change is still open. It is cheap to make, and put into words only for a finding.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pending {
    NotServing(ChannelId),
    ViewBehind(ChannelId, NodeId),
    NotFreed(ChannelId, SegmentId, NodeId),
    IndexMissing(ChannelId, SegmentId, NodeId),
}

impl Pending {
    pub(crate) fn subject(self) -> Subject {
        match self {
            Self::NotServing(channel) => Subject::channel(channel),
            Self::ViewBehind(channel, node) => Subject::channel(channel).on(node),
            Self::NotFreed(channel, segment, node) | Self::IndexMissing(channel, segment, node) => {
                Subject::segment(channel, segment).on(node)
            }
        }
    }
}

impl Change {
    /// `None` for a change to the whole cluster, such as the loss of a node.
    pub(super) fn collection(&self) -> Option<CollectionId> {
        match self.what {
            What::Data { collection, .. }
            | What::Load(collection)
            | What::Transfer(collection)
            | What::Indexes(collection, _) => Some(collection),
            What::NodeLoss(_) => None,
        }
    }

    pub(crate) fn describe(&self, pending: Pending, model: &ClusterModel) -> String {
        let what = match &self.what {
            What::Data { collection, kind, .. } => format!("the {kind} in {collection}"),
            What::Load(collection) => format!("the load of {collection}"),
            What::Indexes(collection, _) => format!("the index replacement in {collection}"),
            What::Transfer(collection) => format!("the transfer of {collection}"),
            What::NodeLoss(node) => format!("the loss of {}", model.name(*node)),
        };
        let wait = match pending {
            Pending::NotServing(channel) => format!("every replica to serve {channel}"),
            Pending::ViewBehind(channel, node) => {
                format!("the delegator of {channel} on {} to read its outputs", model.name(node))
            }
            Pending::NotFreed(_, segment, node) => {
                format!("{} to free {segment}", model.name(node))
            }
            Pending::IndexMissing(_, segment, node) => {
                format!("{segment} on {node} to get the new index", node = model.name(node))
            }
        };
        format!("{what} has waited {} for {wait}", Span(model.now.since(self.opened_at)))
    }

    /// What it waits for in each collection that it concerns.
    pub(crate) fn all_pending(&self, model: &ClusterModel) -> Vec<Pending> {
        match self.what {
            What::NodeLoss(_) => {
                model.loaded().filter_map(|(id, _)| not_serving(id, model)).collect()
            }
            _ => self.pending(model).into_iter().collect(),
        }
    }

    /// `None` once it has converged.
    pub(crate) fn pending(&self, model: &ClusterModel) -> Option<Pending> {
        match self.what {
            What::NodeLoss(_) => model.loaded().find_map(|(id, _)| not_serving(id, model)),
            What::Load(id) => not_serving(id, model),
            What::Transfer(id) => left_behind(id, model.replicas(id), model),
            What::Data { collection, .. } | What::Indexes(collection, _)
                if model.replicas(collection).len() < model.collections[&collection].owed() =>
            {
                not_serving(collection, model)
            }
            What::Indexes(collection, ref new) => index_pending(collection, new, model),
            What::Data { kind, revision, ref channels, ref obsolete, ref ancestors, .. } => {
                channels
                    .iter()
                    .find_map(|&channel| view_pending(channel, revision, ancestors, model))
                    .or_else(|| {
                        obsolete.iter().find_map(|&segment| not_freed(kind, segment, model))
                    })
            }
        }
    }
}

fn not_serving(id: CollectionId, model: &ClusterModel) -> Option<Pending> {
    model.unreadable_shard(id).map(Pending::NotServing)
}

/// A copy on a node that its replica must give up, although that node is not stopping.
pub(super) fn left_behind(
    id: CollectionId,
    replicas: &[ReplicaFacts],
    model: &ClusterModel,
) -> Option<Pending> {
    let leaving =
        replicas.iter().flat_map(|own| own.nodes.iter().filter(|node| !own.workers.contains(node)));
    let mut staying = leaving
        .filter_map(|&node| Some((node, model.nodes.get(&node)?)))
        .filter(|(_, own)| own.draining_since.is_none());
    staying.find_map(|(node, own)| {
        let (&segment, copy) = own.copies.iter().find(|(_, copy)| copy.channel.collection == id)?;
        Some(Pending::NotFreed(copy.channel, segment, node))
    })
}

fn view_pending(
    channel: ChannelId,
    revision: u64,
    ancestors: &BTreeSet<SegmentId>,
    model: &ClusterModel,
) -> Option<Pending> {
    model.replicas(channel.collection).iter().find_map(|replica| {
        match model.serving(replica, channel) {
            None => Some(Pending::NotServing(channel)),
            Some((node, delegator)) => (delegator.view_revision < revision
                || ancestors.iter().any(|&id| delegator.has_in_view(id)))
            .then_some(Pending::ViewBehind(channel, node)),
        }
    })
}

fn not_freed(kind: DataChange, segment: SegmentId, model: &ClusterModel) -> Option<Pending> {
    let channel = model.segments.get(&segment)?.channel;
    let holder = match kind {
        DataChange::Flush => model
            .all_delegators(channel)
            .find(|(_, d)| d.growing.contains_key(&segment))
            .map(|(node, _)| node),
        _ => model
            .locations
            .holders(channel.collection, segment)
            .chain(model.locations.loaders(segment))
            .min(),
    };
    holder.map(|node| Pending::NotFreed(channel, segment, node))
}

/// A field has one slot, so a copy that has the new index or a successor has no older one.
fn index_pending(
    collection: CollectionId,
    new: &[IndexId],
    model: &ClusterModel,
) -> Option<Pending> {
    let succeeds = |held: &IndexId, wanted: &IndexId| {
        held >= wanted && model.index_origins.get(held) == model.index_origins.get(wanted)
    };
    let behind = model
        .copies(collection)
        .find(|(.., copy)| !new.iter().all(|i| copy.indexes.keys().any(|held| succeeds(held, i))));
    behind.map(|(segment, node, copy)| Pending::IndexMissing(copy.channel, segment, node))
}
