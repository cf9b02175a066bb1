//! What must hold of the open tasks. A breach is a `panic` finding.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use shardstorm_types::event::{TaskFacts, TaskKind};
use shardstorm_types::{NodeId, Timestamp};

use super::task::{Call, Task, steps};
use super::{Action, Dispatch, Scheduler};
use crate::cluster::{Cluster, Replica};

impl Scheduler {
    pub(crate) fn task_count(&self) -> usize {
        self.tasks.len()
    }

    /// The tables of keys and of running tasks list the open tasks, and no others.
    pub(crate) fn audit(&self) {
        for (key, id) in &self.keys {
            assert!(
                self.tasks.get(id).is_some_and(|task| task.facts.key == *key),
                "{id} keeps a key"
            );
        }
        for (_, id) in self.running.values().flatten() {
            assert!(self.tasks.contains_key(id), "{id} has ended, and still runs");
        }
        for (id, task) in &self.tasks {
            let holds_key = self.keys.get(&task.facts.key) == Some(id);
            assert!(holds_key || task.facts.kind == TaskKind::DropIndex, "{id} has lost its key");
            let is_listed = |(_, node)| {
                self.running
                    .get(&node)
                    .is_some_and(|own| own.contains(&(Reverse(task.priority), *id)))
            };
            // The task of a lost node ends with it, unless it has no key to be found by.
            let is_reachable =
                steps(&task.facts).all(is_listed) || self.waiting.binary_search(id).is_ok();
            assert!(is_reachable || !holds_key, "no dispatch will reach {id}");
        }
    }

    /// A dispatch fills the free slots with the steps that wait, and takes no more than those.
    pub(super) fn check_dispatch(
        &self,
        node: NodeId,
        dispatch: &Dispatch,
        cluster: &Cluster,
        now: Timestamp,
    ) {
        let mut free = BTreeMap::new();
        let mut free_for = |(action, on): (Action, NodeId)| {
            let pools = free.entry(on).or_insert_with(|| {
                let (slots, busy) = (self.slots(on, cluster), self.busy_slots(on));
                [0, 1].map(|pool| i64::from(slots[pool]) - i64::from(busy[pool]))
            });
            pools[self.pool_of(action)]
        };
        for task in self.running_on(node) {
            check_open(task, cluster, now);
            let waiting = task.present().filter(|_| task.call == Call::Unsent);
            assert!(waiting.is_none_or(|step| free_for(step) <= 0), "a task waits for a free slot");
        }
        for order in &dispatch.orders {
            let step = (order.action, order.node);
            assert!(free_for(step) >= 0, "{} was sent with no slot", order.id);
            assert_eq!(self.tasks[&order.id].present(), Some(step), "the step of {}", order.id);
        }
    }
}

/// A task that a dispatch leaves open can still succeed, and has time left.
fn check_open(task: &Task, cluster: &Cluster, now: Timestamp) {
    let facts = &task.facts;
    assert!(
        steps(facts).all(|(_, node)| cluster.nodes.contains_key(&node)),
        "the task to {facts} has lost a node"
    );
    let replica = facts.key.replica().map(|_| cluster.replica_for(facts));
    let adds = matches!(
        facts.kind,
        TaskKind::Load
            | TaskKind::MoveSegment
            | TaskKind::SetRoute
            | TaskKind::Watch
            | TaskKind::MoveChannel
    );
    let may_take =
        |replica: &Replica| replica.is_rw(facts.node) && !cluster.nodes[&facts.node].is_stopping;
    assert!(
        replica.is_none_or(|replica| replica.is_some_and(|own| !adds || may_take(own))),
        "the task to {facts} is stale"
    );
    assert!(task.deadline.is_none_or(|at| now <= at), "the task to {facts} is overdue");
}

/// Dist shows what a task that has succeeded did last.
pub(super) fn check_success(task: &TaskFacts, cluster: &Cluster) {
    let holder = task.source.unwrap_or(task.node);
    let (copy, delegator) = (
        task.key.segment().and_then(|id| cluster.copy(holder, id)),
        cluster.delegator(holder, task.channel),
    );
    let shows = match task.kind {
        TaskKind::Load => copy.is_some(),
        TaskKind::Release | TaskKind::ReleaseDuplicate | TaskKind::MoveSegment => copy.is_none(),
        TaskKind::ReleaseGrowing => delegator
            .is_none_or(|view| view.growing.keys().all(|&id| Some(id) != task.key.segment())),
        TaskKind::Watch => delegator.is_some(),
        TaskKind::Unsubscribe | TaskKind::MoveChannel => delegator.is_none(),
        _ => true,
    };
    assert!(shows, "the task to {task} has succeeded with no effect");
}
