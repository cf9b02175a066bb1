//! What the open tasks will add to each node, or take from it. Placement counts that as done.
//!
//! Models the task deltas of `querycoordv2/task/scheduler.go`.

use std::collections::BTreeMap;

use shardstorm_types::{Bytes, CollectionId, NodeId, OpenTasks};

use crate::cluster::Cluster;
use crate::scheduler::{Action, Scheduler, shows_in_dist, steps};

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

#[derive(Default)]
pub(crate) struct Pending {
    totals: BTreeMap<NodeId, Delta>,
    by_collection: BTreeMap<(CollectionId, NodeId), Delta>,
}

impl Pending {
    pub(super) fn of(scheduler: &Scheduler, cluster: &Cluster) -> Self {
        let mut pending = Self::default();
        let all_steps =
            scheduler.open_tasks().flat_map(|task| steps(task).map(move |step| (task, step)));
        for (task, (action, node)) in all_steps {
            let Some(is_shown) = shows_in_dist(task, action, node, cluster) else { continue };
            let id = task.channel.collection;
            let size = cluster
                .collections
                .get(&id)
                .zip(task.key.segment())
                .and_then(|(c, segment)| c.size(segment));
            let sign = |adds, takes| i64::from(action == adds) - i64::from(action == takes);
            let copies = sign(Action::Grow, Action::Reduce);
            let rows = copies * size.map_or(0, |size| size.rows as i64);
            for delta in [
                pending.totals.entry(node).or_default(),
                pending.by_collection.entry((id, node)).or_default(),
            ] {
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
        pending
    }

    pub(crate) fn total(&self, node: NodeId) -> Delta {
        self.totals.get(&node).copied().unwrap_or_default()
    }

    pub(crate) fn of_collection(&self, id: CollectionId, node: NodeId) -> Delta {
        self.by_collection.get(&(id, node)).copied().unwrap_or_default()
    }
}
