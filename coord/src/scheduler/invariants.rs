//! What must hold of the open tasks. A breach is a `panic` finding.

use shardstorm_types::event::{TaskFacts, TaskKind};
use shardstorm_types::{NodeId, TaskId, Timestamp};

use super::agenda::{Agendas, Listing};
use super::task::{Call, Task, nodes, steps};
use super::{Dispatch, Scheduler};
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
        let mut agendas = Agendas::default();
        for (&id, task) in &self.tasks {
            let holds_key = self.keys.get(&task.facts.key) == Some(&id);
            assert!(holds_key || task.facts.kind == TaskKind::DropIndex, "{id} has lost its key");
            let listing = Listing::of(id, task);
            assert!(
                listing.is_some() || self.waiting.binary_search(&id).is_ok(),
                "no dispatch will reach {id}"
            );
            agendas.relist(None, listing);
        }
        assert!(agendas == self.agendas, "the nodes' agendas differ from the open tasks");
    }

    /// A dispatch fills the free slots with the steps that wait, and takes no more than those. That is
    /// asserted of the tasks that it has `looked_at`, and as often as the budget allows of the rest.
    pub(super) fn check_dispatch(
        &mut self,
        node: NodeId,
        looked_at: &[TaskId],
        dispatch: &Dispatch,
        cluster: &Cluster,
        now: Timestamp,
    ) {
        let is_audit = self.audits.allows(|| self.tasks.len());
        let free_for = |(action, on)| self.free_slots(on, cluster)[self.pool_of(action)];
        let others = self.tasks.values().take_while(|_| is_audit);
        let others = others.filter(|task| nodes(&task.facts).any(|own| own == node));
        for task in looked_at.iter().map(|id| &self.tasks[id]).chain(others) {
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
