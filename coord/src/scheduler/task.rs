//! A task, its actions, and when each counts as finished or stale.
//!
//! Models `querycoordv2/task/task.go` and `action.go`.

use std::time::Duration;

use shardstorm_types::event::{TaskEnd, TaskFacts, TaskKind};
use shardstorm_types::{ErrorCode, NodeId, StaleLoads, TaskTimeouts, Timestamp};

use crate::cluster::Cluster;
use crate::policy::{Handover, TaskPolicy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    Low,
    Normal,
    High,
}

impl Priority {
    pub(crate) fn of(task: &TaskFacts) -> Self {
        use TaskKind as K;
        match task.kind {
            // The removal of a duplicate, as opposed to that of a stray.
            K::Unsubscribe if task.key.replica().is_some() => Self::High,
            K::Watch | K::MoveChannel => Self::High,
            K::Load | K::Release | K::ReleaseGrowing | K::Unsubscribe => Self::Normal,
            // A drain's moves are no more urgent than the balancer's others.
            K::ReleaseDuplicate | K::MoveSegment | K::SetRoute | K::RemoveRoute => Self::Low,
            K::LoadIndex | K::Reopen | K::DropIndex => Self::Low,
        }
    }
}

/// What an executor does in one step of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Grow,
    Reduce,
    ReduceGrowing,
    LoadIndex,
    Reopen,
    DropIndex,
    SetRoute,
    RemoveRoute,
    Watch,
    Unsubscribe,
}

impl Action {
    pub(crate) fn is_on_channel(self) -> bool {
        matches!(self, Self::Watch | Self::Unsubscribe)
    }
}

/// The task's steps in order, each with the node whose executor runs it.
pub(super) fn steps(task: &TaskFacts) -> impl Iterator<Item = (Action, NodeId)> + use<> {
    use TaskKind as K;
    let (first, second) = match task.kind {
        K::Load => (Action::Grow, None),
        K::Release | K::ReleaseDuplicate => (Action::Reduce, None),
        K::ReleaseGrowing => (Action::ReduceGrowing, None),
        K::MoveSegment => (Action::Grow, Some(Action::Reduce)),
        K::LoadIndex => (Action::LoadIndex, None),
        K::Reopen => (Action::Reopen, None),
        K::DropIndex => (Action::DropIndex, None),
        K::SetRoute => (Action::SetRoute, None),
        K::RemoveRoute => (Action::RemoveRoute, None),
        K::Watch => (Action::Watch, None),
        K::Unsubscribe => (Action::Unsubscribe, None),
        K::MoveChannel => (Action::Watch, Some(Action::Unsubscribe)),
    };
    std::iter::once((first, task.node)).chain(second.zip(task.source))
}

/// The nodes whose dispatches advance the task, and whose loss ends it.
pub(super) fn nodes(task: &TaskFacts) -> impl Iterator<Item = NodeId> + use<> {
    std::iter::once(task.node).chain(task.source)
}

pub(super) struct Task {
    pub(super) facts: TaskFacts,
    pub(super) priority: Priority,
    pub(super) stage: Stage,
    /// How many of its steps are finished.
    pub(super) step: usize,
    pub(super) call: Call,
    /// Set when an executor first accepts the present step, if timeouts are enforced.
    pub(super) deadline: Option<Timestamp>,
    /// The shard leader through which a move's first step went.
    pub(super) leader: Option<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    /// No dispatch has started it.
    Waiting,
    /// It runs, and may have become stale.
    Unchecked,
    /// It runs, and a dispatch has looked at it since the last setback.
    Checked,
}

/// The state of the present step's RPC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Call {
    Unsent,
    InFlight,
    Answered,
    Failed(ErrorCode),
}

/// Whether dist shows the action's effect. `None` for an action that dist does not show.
pub(super) fn shows_in_dist(
    task: &TaskFacts,
    action: Action,
    node: NodeId,
    cluster: &Cluster,
) -> Option<bool> {
    let delegator = cluster.delegator(node, task.channel);
    let segment = task.key.segment();
    let has_copy = || segment.is_some_and(|segment| cluster.copy(node, segment).is_some());
    Some(match action {
        Action::Grow => has_copy(),
        Action::Reduce => !has_copy(),
        Action::ReduceGrowing => {
            delegator.zip(segment).is_none_or(|(d, id)| !d.growing.contains_key(&id))
        }
        Action::Watch => delegator.is_some(),
        Action::Unsubscribe => delegator.is_none(),
        _ => return None,
    })
}

/// Whether a channel move's new delegator is far enough along for the old one to go.
fn has_taken_over(task: &TaskFacts, cluster: &Cluster, handover: Handover) -> bool {
    let serves = cluster.delegator(task.node, task.channel).is_some_and(|view| view.serviceable);
    let leads = cluster.leader_for(task) == Some(task.node);
    match handover {
        Handover::AtOnce => true,
        Handover::Serviceable => serves,
        Handover::RoutesCurrent => routes_current(task, cluster).unwrap_or(true),
        Handover::Leader => leads,
        Handover::ServiceableLeader => leads && serves,
    }
}

/// Whether the new delegator has a route to each segment of the current target, whatever its view.
/// `None` if there is no such target, and so nothing to wait for.
fn routes_current(task: &TaskFacts, cluster: &Cluster) -> Option<bool> {
    let current = cluster.collections.get(&task.channel.collection)?.current.as_ref()?;
    let view = cluster.delegator(task.node, task.channel)?;
    Some(view.workers(&current.channels.get(&task.channel)?.sealed).all(|worker| worker.is_some()))
}

impl Task {
    pub(super) fn present(&self) -> Option<(Action, NodeId)> {
        steps(&self.facts).nth(self.step)
    }

    /// The present step, if it is to be sent. A channel's is sent again until dist shows its effect.
    pub(super) fn due(&self) -> Option<(Action, NodeId)> {
        self.present().filter(|(action, _)| match self.call {
            Call::Unsent => true,
            Call::Answered => action.is_on_channel(),
            Call::InFlight | Call::Failed(_) => false,
        })
    }

    /// Advances a running task, and says how it has ended if it has.
    pub(super) fn progress(
        &mut self,
        policy: TaskPolicy,
        segment_timeout: Duration,
        cluster: &Cluster,
        now: Timestamp,
    ) -> Option<TaskEnd> {
        self.stage = Stage::Checked;
        if let Call::Failed(error) = self.call {
            return Some(TaskEnd::Failed(error));
        }
        self.advance(cluster, policy.handover);
        if self.present().is_none() {
            return Some(TaskEnd::Succeeded);
        }
        if policy.timeouts == TaskTimeouts::OnStall && self.is_fetching(cluster) {
            self.deadline = self.deadline.map(|_| now + segment_timeout);
        }
        let is_late = self.deadline.is_some_and(|deadline| now > deadline);
        let is_unwanted =
            policy.stale_loads == StaleLoads::Cancelled && self.has_left_targets(cluster);
        let error = (self.staleness(cluster))
            .or(is_unwanted.then_some(ErrorCode::SegmentReduplicate))
            .or(is_late.then_some(ErrorCode::DeadlineExceeded));
        error.map(TaskEnd::Cancelled)
    }

    /// Moves past the steps that are finished.
    fn advance(&mut self, cluster: &Cluster, handover: Handover) {
        while self
            .present()
            .is_some_and(|(action, node)| self.is_finished(action, node, cluster, handover))
        {
            self.step += 1;
            self.call = Call::Unsent;
            self.deadline = None;
        }
    }

    fn is_finished(
        &self,
        action: Action,
        node: NodeId,
        cluster: &Cluster,
        handover: Handover,
    ) -> bool {
        let task = &self.facts;
        let shows = shows_in_dist(task, action, node, cluster).unwrap_or(true);
        match action {
            Action::Watch if task.kind == TaskKind::MoveChannel => {
                shows && has_taken_over(task, cluster, handover)
            }
            Action::Watch | Action::Unsubscribe => shows,
            _ => shows && self.call == Call::Answered,
        }
    }

    /// Targets are not consulted: a load goes on after its segment has left next, and a release
    /// does not face the in-use test again.
    pub(super) fn staleness(&self, cluster: &Cluster) -> Option<ErrorCode> {
        let replica = cluster.replica_for(&self.facts);
        if self.facts.key.replica().is_some() && replica.is_none() {
            return Some(ErrorCode::ReplicaNotFound);
        }
        steps(&self.facts).find_map(|(action, id)| match cluster.nodes.get(&id) {
            None => Some(ErrorCode::NodeNotFound),
            Some(_) if !matches!(action, Action::Grow | Action::Watch | Action::SetRoute) => None,
            Some(node) if node.is_stopping => Some(ErrorCode::NodeOffline),
            Some(_) => {
                replica.is_some_and(|r| !r.is_rw(id)).then_some(ErrorCode::NodeStateUnexpected)
            }
        })
    }

    /// Whether it loads a segment that is in neither target.
    fn has_left_targets(&self, cluster: &Cluster) -> bool {
        let collection = cluster.collections.get(&self.facts.channel.collection);
        let loaded =
            self.facts.key.segment().filter(|_| matches!(self.present(), Some((Action::Grow, _))));
        loaded.is_some_and(|id| collection.is_none_or(|c| !c.wants(id)))
    }

    /// Whether the node of its present step reports that it is fetching the task's segment.
    fn is_fetching(&self, cluster: &Cluster) -> bool {
        let node = self.present().and_then(|(_, node)| cluster.nodes.get(&node));
        node.zip(self.facts.key.segment())
            .is_some_and(|(node, id)| node.fetching.binary_search(&id).is_ok())
    }

    /// Whether this is a plain load of a segment that its replica has by now.
    pub(super) fn is_needless_load(&self, cluster: &Cluster) -> bool {
        let wanted = cluster.replica_for(&self.facts).zip(self.facts.key.segment());
        self.facts.kind == TaskKind::Load
            && wanted.is_some_and(|(r, id)| cluster.replica_has(r, self.facts.channel, id))
    }
}
