//! What the open tasks will add to each node, or take from it. Placement counts that as done.
//!
//! Models the task deltas of `querycoordv2/task/scheduler.go`.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use shardstorm_types::{Bytes, CollectionId, NodeId, OpenTasks, TaskId};

use super::Scheduler;
use super::task::{Action, shows_in_dist, steps};
use crate::cluster::Cluster;

#[derive(Clone, Copy, Default)]
pub(crate) struct Delta {
    /// Of the steps that dist does not show yet.
    pub(crate) rows: i64,
    /// Of the steps that it does show.
    shown_rows: i64,
    /// Of all steps, whatever dist shows.
    pub(crate) delegators: i64,
    /// The memory that the loads will take.
    pub(crate) incoming: Bytes,
}

impl Delta {
    pub(crate) fn counted_rows(self, rule: OpenTasks) -> i64 {
        match rule {
            OpenTasks::Ignored => 0,
            OpenTasks::UntilEnded => self.rows + self.shown_rows,
            OpenTasks::UntilShown => self.rows,
        }
    }
}

type Deltas = BTreeMap<NodeId, Delta>;

/// Of one collection.
#[derive(Default)]
pub(super) struct Open {
    ids: BTreeSet<TaskId>,
    /// With the collection's revision when they were summed.
    deltas: RefCell<Option<(u64, Arc<Deltas>)>>,
}

impl Open {
    pub(super) fn ids(&self) -> impl Iterator<Item = TaskId> {
        self.ids.iter().copied()
    }

    pub(super) fn insert(&mut self, id: TaskId) {
        self.ids.insert(id);
        self.deltas.take();
    }

    /// Returns whether that was the last.
    pub(super) fn remove(&mut self, id: TaskId) -> bool {
        self.ids.remove(&id);
        self.deltas.take();
        self.ids.is_empty()
    }
}

#[derive(Default)]
pub(crate) struct Pending {
    totals: Deltas,
    by_collection: BTreeMap<CollectionId, Arc<Deltas>>,
}

impl Pending {
    pub(crate) fn of(scheduler: &Scheduler, cluster: &Cluster) -> Self {
        let mut pending = Self::default();
        for (&id, open) in &scheduler.by_collection {
            let revision = cluster.changes.revision(id);
            let kept = open.deltas.take().filter(|&(summed_at, _)| summed_at == revision);
            let deltas = kept.map_or_else(|| Arc::new(sum(id, scheduler, cluster)), |(_, own)| own);
            for (&node, delta) in &*deltas {
                let total = pending.totals.entry(node).or_default();
                total.rows += delta.rows;
                total.shown_rows += delta.shown_rows;
                total.delegators += delta.delegators;
                total.incoming += delta.incoming;
            }
            open.deltas.replace(Some((revision, deltas.clone())));
            pending.by_collection.insert(id, deltas);
        }
        pending
    }

    pub(crate) fn total(&self, node: NodeId) -> Delta {
        self.totals.get(&node).copied().unwrap_or_default()
    }

    pub(crate) fn of_collection(&self, id: CollectionId, node: NodeId) -> Delta {
        self.by_collection.get(&id).and_then(|own| own.get(&node)).copied().unwrap_or_default()
    }
}

fn sum(id: CollectionId, scheduler: &Scheduler, cluster: &Cluster) -> Deltas {
    let (mut deltas, collection) = (Deltas::new(), cluster.collections.get(&id));
    for task in scheduler.open_tasks_of(id) {
        let size = collection.zip(task.key.segment()).and_then(|(own, segment)| own.size(segment));
        for (action, node) in steps(task) {
            let Some(is_shown) = shows_in_dist(task, action, node, cluster) else { continue };
            let sign = |adds, takes| i64::from(action == adds) - i64::from(action == takes);
            let copies = sign(Action::Grow, Action::Reduce);
            let rows = copies * size.map_or(0, |size| size.rows as i64);
            let delta = deltas.entry(node).or_default();
            delta.delegators += sign(Action::Watch, Action::Unsubscribe);
            if is_shown {
                delta.shown_rows += rows;
            } else {
                delta.rows += rows;
                delta.incoming +=
                    size.filter(|_| copies > 0).map_or(Bytes::ZERO, |size| size.resident);
            }
        }
    }
    deltas
}
