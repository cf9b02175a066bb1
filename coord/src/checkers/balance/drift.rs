//! Tells which collections a change in other collections may have unbalanced.
//!
//! A node's score counts every collection's rows a little, so any change moves every score. But a
//! balanced collection has some slack, and needs no new look until the changes have used that up.
//!
//! Milvus has no such file: this only saves the simulation time.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::{CollectionId, NodeId};

/// Follows one quantity: the rows on each node, or the delegators.
#[derive(Default)]
pub(super) struct Drift {
    last: BTreeMap<NodeId, i64>,
    /// The sum of all changes so far, whatever their sign.
    travelled: u64,
    /// For each collection that is at rest, the value of `travelled` at which its slack is used up.
    limits: BTreeMap<CollectionId, u64>,
    by_limit: BTreeSet<(u64, CollectionId)>,
}

impl Drift {
    pub(super) fn measure(&mut self, totals: impl Iterator<Item = (NodeId, i64)>) {
        for (node, total) in totals {
            self.travelled += self.last.insert(node, total).unwrap_or(0).abs_diff(total);
        }
    }

    pub(super) fn rest(&mut self, id: CollectionId, slack: f64) {
        let limit = self.travelled.saturating_add((slack as u64).max(1));
        if let Some(old) = self.limits.insert(id, limit) {
            self.by_limit.remove(&(old, id));
        }
        self.by_limit.insert((limit, id));
    }

    /// Takes the collections whose slack is used up.
    pub(super) fn take_due(&mut self) -> impl Iterator<Item = CollectionId> {
        let used_up =
            self.by_limit.extract_if(..=(self.travelled, CollectionId(u64::MAX)), |_| true);
        used_up.map(|(_, id)| id)
    }
}
