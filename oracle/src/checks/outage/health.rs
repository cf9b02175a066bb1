//! Whether one replica of one shard should answer reads, and since when.

use std::time::Duration;

use shardstorm_types::event::{ReplicaFacts, TaskKey, TaskKind};
use shardstorm_types::{ChannelId, Host, NodeId, RpcMethod, Timestamp, Version};

use crate::model::{ClusterModel, Node};
use crate::repair_clock::{Obstacles, RepairClock};

#[derive(Clone, Copy)]
pub(super) enum Condition {
    /// It is new, has lost a node or has stopped serving, and has a limited time to get back.
    Repairing(RepairClock),
    /// It has used that time up. The reads that fail now belong to that finding.
    Overdue,
    /// It has served since this time. The coordinator hears of that a little later.
    Sound(Timestamp),
}

#[derive(Clone, Copy)]
pub(super) struct ReplicaHealth {
    pub(super) condition: Condition,
    /// Whether this repair has had to wait for nodes that another replica must give up.
    has_lacked_nodes: bool,
    /// Whether its delegators may still be waiting for the shard's log.
    awaits_log: bool,
    /// Since when it has been sound, with no fault on the calls of a read.
    pub(super) reachable_since: Option<Timestamp>,
    /// Since when the coordinator should have named it to any client that asked.
    pub(super) offered_since: Option<Timestamp>,
    /// Its working delegator that the client has cached, and since when.
    pub(super) cached: Option<(NodeId, Timestamp)>,
    /// When the last read began that this cached delegator answered.
    pub(super) served_at: Option<Timestamp>,
    /// The node whose delegator last stopped with reads in flight, and when.
    pub(super) left: Option<(NodeId, Timestamp)>,
    /// When one of the shard's delegators last stopped.
    pub(super) handed_over_at: Option<Timestamp>,
    /// When a read could last hang or fail here.
    pub(super) disturbed_at: Option<Timestamp>,
}

impl ReplicaHealth {
    pub(super) fn repairing(now: Timestamp) -> Self {
        let condition = Condition::Repairing(RepairClock::starting(now));
        Self {
            condition,
            has_lacked_nodes: false,
            // A repair can begin before its delegators have heard that a stall is over.
            awaits_log: true,
            reachable_since: None,
            offered_since: None,
            cached: None,
            served_at: None,
            left: None,
            handed_over_at: None,
            disturbed_at: Some(now),
        }
    }

    pub(super) fn is_sound(&self) -> bool {
        matches!(self.condition, Condition::Sound(_))
    }

    /// Whether it has been sound for long enough that the coordinator knows.
    pub(super) fn is_reported(&self, model: &ClusterModel) -> bool {
        matches!(self.condition, Condition::Sound(since) if model.now.since(since) >= model.timers.report)
    }

    /// Whether a read that began then, and has lasted until now, should have succeeded here.
    pub(super) fn answers_for(&self, begun_at: Timestamp) -> bool {
        let holds = |since: Option<Timestamp>| since.is_some_and(|since| since <= begun_at);
        holds(self.reachable_since)
            && (holds(self.offered_since) || holds(self.cached.map(|(_, since)| since)))
    }

    /// Whether a read that began then may have outlasted its delegator, and met a fault on that node.
    pub(super) fn may_have_lost(&self, begun_at: Timestamp, model: &ClusterModel) -> bool {
        self.left.filter(|&(_, at)| begun_at <= at).is_some_and(|(node, _)| {
            let disturbed_at = |node: &Node| {
                model.faults.on_call((Host::Proxy, node.host, RpcMethod::Query), model.now)
            };
            model.nodes.get(&node).is_none_or(|node| disturbed_at(node) >= begun_at)
        })
    }

    /// Notes a successful read, which shows that the connections that it used were open.
    pub(super) fn note_read(&mut self, delegator: NodeId, begun_at: Timestamp) {
        if self.cached.is_some_and(|(node, since)| node == delegator && since <= begun_at) {
            self.served_at = self.served_at.max(Some(begun_at));
        }
    }

    /// Whether a stall of the shard's log, which a correct cluster could have too, keeps it from
    /// answering.
    pub(super) fn follow_log(
        &mut self,
        replica: &ReplicaFacts,
        channel: ChannelId,
        model: &ClusterModel,
    ) -> bool {
        self.awaits_log = match model.is_stalled(channel) {
            true => model.may_lack_log_owner(channel),
            false => self.awaits_log && !model.has_heard_log_resume(replica, channel),
        };
        self.awaits_log
    }

    /// Brings a repair up to date. Returns the time that it has had, if it has just become overdue.
    pub(super) fn follow_repair(
        &mut self,
        replica: &ReplicaFacts,
        channel: ChannelId,
        model: &ClusterModel,
        obstacles: &Obstacles<'_>,
    ) -> Option<Duration> {
        let works = model.readable(replica, channel).is_some();
        let Condition::Repairing(clock) = &mut self.condition else {
            if works {
                self.condition = Condition::Sound(model.now);
            }
            return None;
        };
        let used = clock.count(&[channel.collection], obstacles);
        self.has_lacked_nodes |= replica.lacks_nodes();
        let regrouping =
            if self.has_lacked_nodes { model.timers.regrouping } else { Duration::ZERO };
        let is_late = used > model.timers.recovery() + regrouping;
        if works && (is_late || !can_relapse(replica, channel, model)) {
            self.condition = Condition::Sound(model.now);
        } else if is_late {
            self.condition = Condition::Overdue;
            return Some(used);
        }
        None
    }
}

/// Whether a replica that works again may stop once more, as a late effect of the same loss.
fn can_relapse(replica: &ReplicaFacts, channel: ChannelId, model: &ClusterModel) -> bool {
    let coord = &model.coord;
    let is_dead = |node: &NodeId| !model.nodes.contains_key(node);
    // With no current target, delegators are synced whether or not they are ready.
    let is_unguided =
        coord.is_ready && model.collections[&channel.collection].current == Version::NONE;
    // One that routes to a dead node can still become the leader.
    let mut workers = model.delegators(replica, channel).flat_map(|(_, d)| d.routes.values());
    // The coordinator may remove a live delegator in favour of one that has died.
    let has_ghost = || {
        replica.nodes.iter().any(|node| is_dead(node) && coord.reported(*node, channel).is_some())
    };
    let is_removing = || {
        let mut tasks = coord.tasks_of(channel.collection).map(|(_, task)| &task.facts);
        tasks.any(|task| {
            task.key == TaskKey::Channel(Some(replica.id), channel)
                && (task.kind == TaskKind::Unsubscribe
                    || (task.kind == TaskKind::MoveChannel && is_dead(&task.node)))
        })
    };
    is_unguided || workers.any(is_dead) || has_ghost() || is_removing()
}
