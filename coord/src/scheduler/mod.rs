//! Admits tasks by conflict key and priority, and hands their steps to each node's executor.
//!
//! It never retries and has no back-off: a checker's later round makes a lost task again.
//!
//! Models `querycoordv2/task/scheduler.go`.

#[cfg(test)]
mod conformance;
mod invariants;
mod task;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use shardstorm_types::event::{CoordEvent, TaskEnd, TaskFacts, TaskKey, TaskKind};
use shardstorm_types::{
    ChannelId, CollectionId, DropRegistration, ErrorCode, MilvusSettings, NodeId, ReplicaId,
    StaleLoads, TaskCap, TaskId, TaskTimeouts, Timestamp,
};
pub(crate) use task::{Action, Priority, shows_in_dist, steps};

use self::task::{Call, Task, nodes};
use crate::cluster::Cluster;
use crate::policy::TaskPolicy;

pub(crate) struct Scheduler {
    settings: Arc<MilvusSettings>,
    policy: TaskPolicy,
    tasks: BTreeMap<TaskId, Task>,
    keys: BTreeMap<TaskKey, TaskId>,
    waiting: Vec<TaskId>,
    /// The running tasks that involve each node, in the order in which they get slots.
    running: BTreeMap<NodeId, BTreeSet<(Reverse<Priority>, TaskId)>>,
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
            running: BTreeMap::new(),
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
        self.tasks.insert(
            id,
            Task { facts, priority, step: 0, call: Call::Unsent, deadline: None, leader: None },
        );
        self.waiting.push(id);
        Some(id)
    }

    fn remove(&mut self, id: TaskId, end: TaskEnd) -> Option<TaskFacts> {
        let task = self.tasks.remove(&id)?;
        if self.keys.get(&task.facts.key) == Some(&id) {
            self.keys.remove(&task.facts.key);
        }
        for node in nodes(&task.facts) {
            if let Some(running) = self.running.get_mut(&node) {
                running.remove(&(Reverse(task.priority), id));
            }
        }
        self.changed.push(task.facts.channel.collection);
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
        self.running.remove(&node);
    }

    /// The node that an open move is taking the channel from.
    pub(crate) fn move_source(&self, replica: ReplicaId, channel: ChannelId) -> Option<NodeId> {
        self.tasks[self.keys.get(&TaskKey::Channel(Some(replica), channel))?].facts.source
    }

    /// Whether a dispatch for this node would find nothing to do.
    pub(crate) fn is_idle_for(&self, node: NodeId) -> bool {
        self.waiting.is_empty() && self.running.get(&node).is_none_or(BTreeSet::is_empty)
    }

    /// Advances the tasks that involve the node, and sends their steps, also those of other nodes.
    pub(crate) fn dispatch(&mut self, node: NodeId, cluster: &Cluster, now: Timestamp) -> Dispatch {
        self.start_waiting(cluster);
        let involved = self.running.get(&node).into_iter().flatten();
        let involved: Vec<_> = involved.map(|&(_, id)| id).collect();
        let mut dispatch = Dispatch::default();
        let mut open = Vec::new();
        for id in involved {
            let Some(end) = self.progress(id, cluster, now) else {
                open.push(id);
                continue;
            };
            if let (Some(task), TaskEnd::Failed(error)) = (self.remove(id, end), end) {
                dispatch.failed.push((task, error));
            }
        }
        dispatch.orders = self.fill_slots(&open, cluster, now);
        self.check_dispatch(node, &dispatch, cluster, now);
        dispatch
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
            for node in nodes(&task.facts) {
                self.running.entry(node).or_default().insert((Reverse(task.priority), id));
            }
        }
    }

    /// Advances a running task, and says how it has ended if it has.
    fn progress(&mut self, id: TaskId, cluster: &Cluster, now: Timestamp) -> Option<TaskEnd> {
        let task = self.tasks.get_mut(&id)?;
        if let Call::Failed(error) = task.call {
            return Some(TaskEnd::Failed(error));
        }
        task.advance(cluster, self.policy.handover);
        if task.present().is_none() {
            invariants::check_success(&task.facts, cluster);
            return Some(TaskEnd::Succeeded);
        }
        if self.policy.timeouts == TaskTimeouts::OnStall && task.is_fetching(cluster) {
            task.deadline = task.deadline.map(|_| now + self.settings.segment_task_timeout);
        }
        let is_late = task.deadline.is_some_and(|deadline| now > deadline);
        let is_unwanted =
            self.policy.stale_loads == StaleLoads::Cancelled && task.has_left_targets(cluster);
        let error = (task.staleness(cluster))
            .or(is_unwanted.then_some(ErrorCode::SegmentReduplicate))
            .or(is_late.then_some(ErrorCode::DeadlineExceeded));
        error.map(TaskEnd::Cancelled)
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

    fn running_on(&self, node: NodeId) -> impl Iterator<Item = &Task> {
        self.running.get(&node).into_iter().flatten().map(|(_, id)| &self.tasks[id])
    }

    /// How many slots of each pool the node's calls in flight take.
    fn busy_slots(&self, node: NodeId) -> [u32; 2] {
        let mut busy = [0; 2];
        let in_flight = self.running_on(node).filter(|task| task.call == Call::InFlight);
        for (action, on) in in_flight.filter_map(Task::present) {
            busy[self.pool_of(action)] += u32::from(on == node);
        }
        busy
    }

    fn fill_slots(&mut self, open: &[TaskId], cluster: &Cluster, now: Timestamp) -> Vec<Order> {
        let (mut orders, mut busy) = (Vec::new(), BTreeMap::new());
        for &id in open {
            let Some((action, node)) = self.tasks[&id].due() else { continue };
            let pool = self.pool_of(action);
            let busy = &mut busy.entry(node).or_insert_with(|| self.busy_slots(node))[pool];
            let has_slot = *busy < self.slots(node, cluster)[pool];
            let Some(task) = self.tasks.get_mut(&id).filter(|_| has_slot) else { continue };
            *busy += 1;
            task.call = Call::InFlight;
            if self.policy.timeouts != TaskTimeouts::Off {
                let timeout = match action.is_on_channel() {
                    true => self.settings.channel_task_timeout,
                    false => self.settings.segment_task_timeout,
                };
                task.deadline.get_or_insert(now + timeout);
            }
            self.events.push(CoordEvent::ActionSent { id, node });
            orders.push(Order { id, step: task.step, action, node, task: task.facts.clone() });
        }
        orders
    }

    /// Frees the order's slot. A failed task keeps its key until a later dispatch.
    pub(crate) fn answer(&mut self, order: &Order, error: Option<ErrorCode>) {
        if let Some(task) = self.tasks.get_mut(&order.id).filter(|task| task.step == order.step) {
            task.call = error.map_or(Call::Answered, Call::Failed);
            if error.is_some() {
                self.changed.push(task.facts.channel.collection);
            }
            self.events.push(CoordEvent::ActionAnswered { id: order.id, error });
        }
    }

    /// Notes the leader that a step goes through. Returns whether earlier steps used the same.
    pub(crate) fn keep_leader(&mut self, id: TaskId, leader: NodeId) -> bool {
        self.tasks.get_mut(&id).is_some_and(|task| *task.leader.get_or_insert(leader) == leader)
    }

    pub(crate) fn open_tasks(&self) -> impl Iterator<Item = &TaskFacts> {
        self.tasks.values().map(|task| &task.facts)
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
