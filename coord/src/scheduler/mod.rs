//! Admits tasks by conflict key and priority, and hands their steps to each node's executor.
//!
//! It never retries and has no back-off: a checker's later round makes a lost task again.
//!
//! Models `querycoordv2/task/scheduler.go`.

mod agenda;
#[cfg(test)]
mod conformance;
mod invariants;
mod pending;
mod task;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use shardstorm_types::event::{CoordEvent, TaskEnd, TaskFacts, TaskKey, TaskKind};
use shardstorm_types::{
    AuditBudget, ChannelId, CollectionId, DropRegistration, ErrorCode, MilvusSettings, NodeId,
    ReplicaId, SegmentId, TaskCap, TaskId, TaskTimeouts, Timestamp,
};
pub(crate) use task::{Action, Priority};

use self::agenda::{Agendas, Listing};
use self::pending::Open;
pub(crate) use self::pending::Pending;
use self::task::{Call, Stage, Task, nodes};
use crate::cluster::Cluster;
use crate::policy::TaskPolicy;

pub(crate) struct Scheduler {
    settings: Arc<MilvusSettings>,
    policy: TaskPolicy,
    tasks: BTreeMap<TaskId, Task>,
    keys: BTreeMap<TaskKey, TaskId>,
    waiting: Vec<TaskId>,
    agendas: Agendas,
    /// The last one for which tasks have been marked as unchecked.
    last_setback: u64,
    /// Only the collections that have some.
    by_collection: BTreeMap<CollectionId, Open>,
    audits: AuditBudget,
    last_id: TaskId,
    /// What has happened since the coordinator last took these.
    pub(crate) events: Vec<CoordEvent>,
    /// The collections whose open tasks have changed since the coordinator last took these.
    pub(crate) changed: Vec<CollectionId>,
}

/// A step for an executor to run.
#[derive(Debug)]
pub(crate) struct Order {
    pub(crate) id: TaskId,
    pub(crate) step: usize,
    pub(crate) action: Action,
    pub(crate) node: NodeId,
    pub(crate) task: TaskFacts,
}

#[derive(Debug, Default)]
pub(crate) struct Dispatch {
    pub(crate) orders: Vec<Order>,
    /// The failed tasks that this dispatch removed.
    pub(crate) failed: Vec<(TaskFacts, ErrorCode)>,
}

impl Scheduler {
    pub(crate) fn new(settings: Arc<MilvusSettings>, policy: TaskPolicy) -> Self {
        Self {
            settings,
            policy,
            tasks: BTreeMap::new(),
            keys: BTreeMap::new(),
            waiting: Vec::new(),
            agendas: Agendas::default(),
            last_setback: 0,
            by_collection: BTreeMap::new(),
            audits: AuditBudget::default(),
            last_id: TaskId::default(),
            events: Vec::new(),
            changed: Vec::new(),
        }
    }

    /// Returns the new task's id, or `None` if it is rejected.
    pub(crate) fn add(&mut self, facts: TaskFacts, cluster: &Cluster) -> Option<TaskId> {
        self.add_at(Priority::of(&facts), facts, cluster)
    }

    fn add_at(
        &mut self,
        priority: Priority,
        facts: TaskFacts,
        cluster: &Cluster,
    ) -> Option<TaskId> {
        match self.keys.get(&facts.key) {
            // A task that displaces another is admitted with no further checks.
            Some(&holder) if priority > self.tasks[&holder].priority => {
                self.remove(holder, TaskEnd::Cancelled(ErrorCode::ServiceInternal));
            }
            Some(&holder) => {
                if facts.kind == TaskKind::DropIndex {
                    self.events.push(CoordEvent::DropRejected { task: facts, holder });
                }
                return None;
            }
            None if !is_possible(&facts, cluster) => return None,
            None => {}
        }
        self.last_id.0 += 1;
        let id = self.last_id;
        let holds_key = facts.kind != TaskKind::DropIndex
            || self.policy.drop_registration == DropRegistration::Registered;
        if holds_key {
            self.keys.insert(facts.key, id);
        }
        self.changed.push(facts.channel.collection);
        self.events.push(CoordEvent::TaskAdmitted { id, task: facts.clone() });
        self.by_collection.entry(facts.channel.collection).or_default().insert(id);
        let (stage, call) = (Stage::Waiting, Call::Unsent);
        let task = Task { facts, priority, stage, step: 0, call, deadline: None, leader: None };
        self.tasks.insert(id, task);
        self.waiting.push(id);
        Some(id)
    }

    fn remove(&mut self, id: TaskId, end: TaskEnd) -> Option<TaskFacts> {
        let task = self.tasks.remove(&id)?;
        if self.keys.get(&task.facts.key) == Some(&id) {
            self.keys.remove(&task.facts.key);
        }
        self.agendas.relist(Listing::of(id, &task), None);
        let collection = task.facts.channel.collection;
        if self.by_collection.get_mut(&collection).is_some_and(|open| open.remove(id)) {
            self.by_collection.remove(&collection);
        }
        self.changed.push(collection);
        self.events.push(CoordEvent::TaskEnded { id, end });
        Some(task.facts)
    }

    /// Removes the tasks that involve a lost node. As in Milvus, this walks the key table, and
    /// so misses a task that never registered its key.
    pub(crate) fn remove_node(&mut self, node: NodeId) {
        let involves = |id: &TaskId| nodes(&self.tasks[id].facts).any(|own| own == node);
        let doomed: Vec<_> = self.keys.values().copied().filter(involves).collect();
        for id in doomed {
            self.remove(id, TaskEnd::Cancelled(ErrorCode::NodeOffline));
        }
    }

    /// Every change to an open task goes through here, so that its listing follows.
    fn change<T>(&mut self, id: TaskId, change: impl FnOnce(&mut Task) -> T) -> Option<T> {
        let task = self.tasks.get_mut(&id)?;
        let (before, result) = (Listing::of(id, task), change(task));
        self.agendas.relist(before, Listing::of(id, task));
        Some(result)
    }

    /// Whether a load of the segment would be rejected, because its key is taken.
    pub(crate) fn rejects_load(&self, replica: ReplicaId, segment: SegmentId) -> bool {
        let holder = self.keys.get(&TaskKey::Sealed(Some(replica), segment));
        holder.is_some_and(|id| self.tasks[id].priority >= Priority::Normal)
    }

    /// The node that an open move is taking the channel from.
    pub(crate) fn move_source(&self, replica: ReplicaId, channel: ChannelId) -> Option<NodeId> {
        self.tasks[self.keys.get(&TaskKey::Channel(Some(replica), channel))?].facts.source
    }

    /// Whether a dispatch for this node would find nothing to do.
    pub(crate) fn is_idle_for(&self, node: NodeId) -> bool {
        self.waiting.is_empty() && self.agendas.of(node).is_none()
    }

    /// Advances the tasks that involve the node, and sends their steps, also those of other nodes.
    pub(crate) fn dispatch(&mut self, node: NodeId, cluster: &Cluster, now: Timestamp) -> Dispatch {
        self.follow_setbacks(cluster);
        self.start_waiting(cluster);
        let alert = self.agendas.of(node).into_iter().flat_map(|agenda| &agenda.alert);
        let (mut dispatch, mut open) = (Dispatch::default(), Vec::new());
        let (policy, segment_timeout) = (self.policy, self.settings.segment_task_timeout);
        for turn @ (_, id) in alert.copied().collect::<Vec<_>>() {
            let progress = |task: &mut Task| task.progress(policy, segment_timeout, cluster, now);
            let Some(end) = self.change(id, progress).flatten() else {
                open.push(turn);
                continue;
            };
            match (self.remove(id, end), end) {
                (Some(task), TaskEnd::Failed(error)) => dispatch.failed.push((task, error)),
                (Some(task), TaskEnd::Succeeded) => invariants::check_success(&task, cluster),
                _ => {}
            }
        }
        for (&on, queue) in self.agendas.of(node).into_iter().flat_map(|agenda| &agenda.queues) {
            open.extend(queue.iter().take(self.free_slots(on, cluster)[0].max(0) as usize));
        }
        open.sort();
        open.dedup();
        let open: Vec<_> = open.into_iter().map(|(_, id)| id).collect();
        dispatch.orders = self.fill_slots(&open, cluster, now);
        self.check_dispatch(node, &open, &dispatch, cluster, now);
        dispatch
    }

    fn follow_setbacks(&mut self, cluster: &Cluster) {
        let seen = std::mem::replace(&mut self.last_setback, cluster.changes.last_setback);
        if seen == self.last_setback {
            return;
        }
        let set_back = self
            .by_collection
            .iter()
            .filter(|(id, _)| cluster.changes.last_setback_of(**id) > seen);
        for id in set_back.flat_map(|(_, open)| open.ids()).collect::<Vec<_>>() {
            self.change(id, |task| task.stage = task.stage.min(Stage::Unchecked));
        }
    }

    fn start_waiting(&mut self, cluster: &Cluster) {
        for id in std::mem::take(&mut self.waiting) {
            let Some(task) = self.tasks.get(&id) else { continue };
            let needless =
                || task.is_needless_load(cluster).then_some(ErrorCode::SegmentReduplicate);
            if let Some(error) = task.staleness(cluster).or_else(needless) {
                self.remove(id, TaskEnd::Cancelled(error));
                continue;
            }
            self.change(id, |task| task.stage = Stage::Unchecked);
        }
    }

    /// The node's slots for other actions and for channel actions. Each pool has at least one,
    /// unless the first is shared.
    fn slots(&self, node: NodeId, cluster: &Cluster) -> [u32; 2] {
        let cpus = cluster.nodes.get(&node).map_or(0, |node| node.dist.cpus);
        let cap = match (self.policy.cap, cpus) {
            (TaskCap::Fixed, _) | (_, 0) => f64::from(self.settings.task_execution_cap),
            (TaskCap::PerCpu, _) => {
                (f64::from(cpus) * self.settings.task_parallelism_factor).ceil()
            }
        };
        if !self.policy.has_channel_slots {
            return [cap as u32, 0];
        }
        let for_channels = (cap * self.settings.channel_task_cap_fraction).ceil().max(1.0);
        [(cap - for_channels).max(1.0) as u32, for_channels as u32]
    }

    /// Which of a node's [`Self::slots`] the action takes.
    fn pool_of(&self, action: Action) -> usize {
        usize::from(action.is_on_channel() && self.policy.has_channel_slots)
    }

    /// How many slots of each pool the node's calls in flight take.
    fn busy_slots(&self, node: NodeId) -> [u32; 2] {
        let [segments, channels] = self.agendas.of(node).map_or([0; 2], |agenda| agenda.in_flight);
        if self.policy.has_channel_slots { [segments, channels] } else { [segments + channels, 0] }
    }

    fn free_slots(&self, node: NodeId, cluster: &Cluster) -> [i64; 2] {
        let (slots, busy) = (self.slots(node, cluster), self.busy_slots(node));
        [0, 1].map(|pool| i64::from(slots[pool]) - i64::from(busy[pool]))
    }

    fn fill_slots(&mut self, open: &[TaskId], cluster: &Cluster, now: Timestamp) -> Vec<Order> {
        let (mut orders, mut free) = (Vec::new(), BTreeMap::new());
        for &id in open {
            let Some((action, node)) = self.tasks[&id].due() else { continue };
            let pools = free.entry(node).or_insert_with(|| self.free_slots(node, cluster));
            let free = &mut pools[self.pool_of(action)];
            if *free <= 0 {
                continue;
            }
            *free -= 1;
            let timeout = match action.is_on_channel() {
                true => self.settings.channel_task_timeout,
                false => self.settings.segment_task_timeout,
            };
            let deadline = (self.policy.timeouts != TaskTimeouts::Off).then(|| now + timeout);
            self.events.push(CoordEvent::ActionSent { id, node });
            orders.extend(self.change(id, |task| {
                (task.call, task.deadline) = (Call::InFlight, task.deadline.or(deadline));
                Order { id, step: task.step, action, node, task: task.facts.clone() }
            }));
        }
        orders
    }

    /// Frees the order's slot. A failed task keeps its key until a later dispatch.
    pub(crate) fn answer(&mut self, order: &Order, error: Option<ErrorCode>) {
        if self.tasks.get(&order.id).is_some_and(|task| task.step == order.step) {
            self.change(order.id, |task| task.call = error.map_or(Call::Answered, Call::Failed));
            if error.is_some() {
                self.changed.push(order.task.channel.collection);
            }
            self.events.push(CoordEvent::ActionAnswered { id: order.id, error });
        }
    }

    /// Notes the leader that a step goes through. Returns whether earlier steps used the same.
    pub(crate) fn keep_leader(&mut self, id: TaskId, leader: NodeId) -> bool {
        self.change(id, |task| *task.leader.get_or_insert(leader) == leader) == Some(true)
    }

    pub(crate) fn open_tasks(&self) -> impl Iterator<Item = &TaskFacts> {
        self.tasks.values().map(|task| &task.facts)
    }

    pub(crate) fn open_tasks_of(&self, id: CollectionId) -> impl Iterator<Item = &TaskFacts> {
        let open = self.by_collection.get(&id).into_iter().flat_map(Open::ids);
        open.map(|id| &self.tasks[&id].facts)
    }
}

fn is_possible(task: &TaskFacts, cluster: &Cluster) -> bool {
    let has_leader = || cluster.leader_for(task).is_some();
    match (task.kind, task.source, task.key.segment()) {
        (TaskKind::MoveSegment, Some(source), Some(segment)) => {
            has_leader() && cluster.copy(source, segment).is_some()
        }
        (TaskKind::MoveChannel, Some(source), _) => {
            cluster.delegator(source, task.channel).is_some()
        }
        (TaskKind::Watch, ..) => !has_leader(),
        _ => true,
    }
}
