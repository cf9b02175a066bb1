//! Every change to the distribution and the targets. Each keeps the sums and the index by
//! collection in step, and tells the checkers which collection to look at.
//!
//! Models the updates of `querycoordv2/dist/dist_handler.go`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use shardstorm_types::event::Report;
use shardstorm_types::{ChannelId, CollectionId, NodeId, SegmentId};

use super::{
    ByNode, Cluster, Collection, CollectionDist, DistUpdate, Holding, LeaderView, SegmentCopy,
    Share, Target,
};

impl Cluster {
    /// Returns what changed, if anything did.
    pub(crate) fn update_dist(&mut self, node: NodeId, mut update: DistUpdate) -> Option<Report> {
        let known = &mut self.nodes.get_mut(&node)?.dist;
        if !update.is_delta {
            add_unlisted(&mut update.segments, &known.segments);
            add_unlisted(&mut update.delegators, &known.delegators);
        }
        let is_resized = (known.memory, known.cpus) != (update.memory, update.cpus);
        known.memory = update.memory;
        known.cpus = update.cpus;
        if is_resized {
            self.note_nodes_changed();
        }

        let mut report = Report::default();
        for (segment, copy) in update.segments {
            if self.copy(node, segment) != copy.as_ref() {
                report.segments.push((segment, copy.as_ref().map(|copy| copy.indexes.clone())));
                self.set_copy(node, segment, copy);
            }
        }
        for (channel, view) in update.delegators {
            let state = view.as_ref().map(|view| (view.target_version, view.serviceable));
            if self.set_delegator(node, channel, view) {
                report.delegators.push((channel, state));
            }
        }
        (is_resized || report != Report::default()).then_some(report)
    }

    pub(crate) fn remove_node(&mut self, node: NodeId) {
        self.update_dist(node, DistUpdate::default());
        self.nodes.remove(&node);
    }

    /// The set of nodes and their sizes affect every collection.
    pub(crate) fn note_nodes_changed(&mut self) {
        self.changes.note_setback(None);
        self.collections.keys().for_each(|&id| self.changes.note_content(id));
    }

    pub(crate) fn set_copy(&mut self, node: NodeId, segment: SegmentId, copy: Option<SegmentCopy>) {
        let Some(known) = self.nodes.get_mut(&node) else { return };
        let removed = match copy.clone() {
            Some(copy) => known.dist.segments.insert(segment, copy),
            None => known.dist.segments.remove(&segment),
        };
        for (copy, sign) in [(removed, -1), (copy, 1)] {
            let Some(SegmentCopy { channel, version, indexes }) = copy else { continue };
            let (id, holding) = (channel.collection, Holding { segment, version, node, channel });
            let size = self.collections.get(&id).and_then(|collection| collection.size(segment));
            let sealed_rows = sign * size.map_or(0, |size| size.rows as i64);
            let change = Share { copies: sign, sealed_rows, ..Share::default() };
            let holdings = &mut self.change_share(id, node, change).holdings;
            match sign {
                1 => holdings.insert(holding, &indexes),
                _ => holdings.remove(holding, &indexes),
            }
        }
    }

    /// Returns whether anything changed.
    pub(crate) fn set_delegator(
        &mut self,
        node: NodeId,
        channel: ChannelId,
        view: Option<LeaderView>,
    ) -> bool {
        let Some(known) = self.nodes.get_mut(&node).map(|known| &mut known.dist) else {
            return false;
        };
        if let (Some(old), Some(new)) = (known.delegators.get_mut(&channel), &view)
            && old.has_same_content(new)
        {
            let has_moved = std::mem::replace(&mut old.target_version, new.target_version)
                != new.target_version;
            if has_moved {
                self.changes.note_versions(channel.collection);
            }
            return has_moved;
        }
        let counts = |view: Option<&LeaderView>| {
            view.map_or([0; 3], |view| [1, view.growing_rows(), (!view.serviceable).into()])
        };
        let (before, after) = (counts(known.delegators.get(&channel)), counts(view.as_ref()));
        let [delegators, growing_rows, unserviceable] = [0, 1, 2].map(|at| after[at] - before[at]);
        known.unserviceable += unserviceable;
        match view {
            Some(view) => drop(known.delegators.insert(channel, view)),
            None if known.delegators.remove(&channel).is_none() => return false,
            None => {}
        }
        let change = Share { delegators, growing_rows, ..Share::default() };
        let dist = self.change_share(channel.collection, node, change);
        let nodes = dist.delegators.entry(channel).or_default();
        match (nodes.binary_search(&node), delegators) {
            (Err(at), _) => nodes.insert(at, node),
            (Ok(at), -1) => _ = nodes.remove(at),
            (Ok(_), _) => {}
        }
        if nodes.is_empty() {
            dist.delegators.remove(&channel);
        }
        true
    }

    /// Returns the collection's index, for the caller to bring in step.
    fn change_share(&mut self, id: CollectionId, node: NodeId, by: Share) -> &mut CollectionDist {
        let dist = self.by_collection.entry(id).or_default();
        let share = dist.shares.entry(node).or_default();
        share.copies += by.copies;
        share.delegators += by.delegators;
        share.sealed_rows += by.sealed_rows;
        share.growing_rows += by.growing_rows;
        if *share == Share::default() {
            dist.shares.remove(&node);
        }
        self.nodes
            .entry(node)
            .and_modify(|known| known.dist.rows += by.sealed_rows + by.growing_rows);
        self.changes.note_content(id);
        dist
    }

    /// For every change that may replace one of the collection's targets.
    pub(crate) fn change_collection<T>(
        &mut self,
        id: CollectionId,
        change: impl FnOnce(&mut Collection) -> T,
    ) -> Option<T> {
        let collection = self.collections.get_mut(&id)?;
        let (next, current) = (collection.next.clone(), collection.current.clone());
        let status = collection.status;
        let result = change(collection);
        if collection.status != status {
            self.changes.note_content(id);
        }
        let address = |target: &Option<Arc<Target>>| target.as_ref().map(Arc::as_ptr);
        if (address(&next), address(&current))
            == (address(&collection.next), address(&collection.current))
        {
            return Some(result);
        }
        // Between a promotion and the next pull, current stands for both targets.
        let newest = collection.next.as_ref().or(collection.current.as_ref());
        if has_same_content(next.as_ref().or(current.as_ref()), newest)
            && has_same_content(current.as_ref(), collection.current.as_ref())
        {
            self.changes.note_versions(id);
        } else {
            let is_kept = |old| {
                [&collection.next, &collection.current]
                    .iter()
                    .any(|new| has_same_content(Some(old), new.as_ref()))
            };
            if !next.iter().chain(&current).all(is_kept) {
                self.changes.note_setback(Some(id));
            }
            self.recount_rows(id);
        }
        Some(result)
    }

    pub(crate) fn remove_collection(&mut self, id: CollectionId) {
        self.collections.remove(&id);
        self.changes.note_setback(Some(id));
        self.recount_rows(id);
    }

    fn recount_rows(&mut self, id: CollectionId) {
        self.changes.note_content(id);
        let Some(dist) = self.by_collection.get_mut(&id) else { return };
        let mut rows = ByNode::<i64>::for_nodes(dist.shares.keys());
        if let Some(collection) = self.collections.get(&id) {
            let mut sizes = collection.sizes_in_order();
            for holding in dist.holdings.all() {
                rows[holding.node] += sizes(holding.segment).map_or(0, |size| size.rows as i64);
            }
        }
        for (&node, share) in &mut dist.shares {
            let change = rows[node] - share.sealed_rows;
            share.sealed_rows += change;
            self.nodes.entry(node).and_modify(|known| known.dist.rows += change);
        }
    }
}

/// Marks as gone whatever is known and that a whole report does not list.
fn add_unlisted<K: Copy + Ord, V>(listed: &mut Vec<(K, Option<V>)>, known: &BTreeMap<K, V>) {
    let keys: BTreeSet<K> = listed.iter().map(|&(key, _)| key).collect();
    listed.extend(known.keys().filter(|key| !keys.contains(key)).map(|&key| (key, None)));
}

fn has_same_content(one: Option<&Arc<Target>>, other: Option<&Arc<Target>>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => Arc::ptr_eq(one, other) || one.has_same_content(other),
        (one, other) => one.is_none() && other.is_none(),
    }
}
