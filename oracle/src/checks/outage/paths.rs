//! Whether faults have reached the calls that a read needs, or those that tell a client where to read.

use std::time::Duration;

use shardstorm_types::event::ReplicaFacts;
use shardstorm_types::{ChannelId, Host, NodeId, RpcMethod, Timestamp};

use super::health::ReplicaHealth;
use crate::model::{Call, ClusterModel, Delegator};

/// What faults can do to a call, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Clear,
    /// It may hang, and cannot fail before a ping has timed out.
    Waiting,
    Broken,
}

pub(super) struct Paths<'a> {
    model: &'a ClusterModel,
    /// Whether no fault is recent enough to matter, which spares a look at each call.
    is_calm: bool,
    /// Whether the coordinator should now answer a client.
    pub(super) can_ask_coord: bool,
}

impl<'a> Paths<'a> {
    pub(super) fn of(model: &'a ClusterModel) -> Self {
        let (faults, timers, now) = (&model.faults, &model.timers, model.now);
        let asking = faults.on_call((Host::Proxy, Host::Coord, RpcMethod::GetShardLeaders), now);
        // A coordinator's stop and its start both wait for the metadata service, and the start also
        // for the lease of its predecessor.
        let storing = faults.on_call((Host::Coord, Host::Meta, RpcMethod::PutRecord), now);
        let can_ask_coord = match model.coord.is_ready {
            true => is_past(asking.max(storing), timers.report, now),
            false => is_past(faults.on_any_work(now).max(asking), timers.recovery(), now),
        };
        let is_calm = is_past(faults.on_anything(now), timers.pull_timeout + timers.report, now);
        Self { model, is_calm, can_ask_coord }
    }

    fn is_clear(&self, call: Call, wait: Duration) -> bool {
        let now = self.model.now;
        is_past(self.model.faults.on_call(call, now), wait, now)
    }

    fn hosts(
        &self,
        nodes: impl Iterator<Item = NodeId>,
        replica: &ReplicaFacts,
    ) -> impl Iterator<Item = Host> {
        nodes.filter(|node| replica.nodes.contains(node)).map(|node| self.model.nodes[&node].host)
    }

    /// Whether the client reaches the replica's delegators of the shard, and they its workers.
    pub(super) fn carry_reads(
        &self,
        replica: &ReplicaFacts,
        channel: ChannelId,
        health: &ReplicaHealth,
    ) -> Reach {
        if self.is_calm {
            return Reach::Clear;
        }
        let ClusterModel { locations, nodes, .. } = self.model;
        let reach_of = |(node, delegator): (NodeId, &Delegator)| {
            let host = nodes[&node].host;
            let served_at = health
                .served_at
                .filter(|_| health.cached.is_some_and(|(cached, _)| cached == node));
            let remote =
                self.hosts(locations.workers(channel), replica).filter(|&worker| worker != host);
            let calls = remote.map(|worker| (host, worker, RpcMethod::QuerySegments));
            let calls = calls.chain([(Host::Proxy, host, RpcMethod::Query)]);
            calls.map(|call| self.reach(call, delegator, served_at)).max()
        };
        self.model.delegators(replica, channel).filter_map(reach_of).max().unwrap_or(Reach::Clear)
    }

    /// `served_at` is when the delegator's last successful read began.
    fn reach(&self, call: Call, delegator: &Delegator, served_at: Option<Timestamp>) -> Reach {
        let ClusterModel { faults, timers, now, .. } = self.model;
        let has_served_since =
            |fault_at| served_at.is_some_and(|at| is_past(fault_at, timers.report, at));
        let is_fresh = |at| delegator.snapshot_changed_at < at && now.since(at) < timers.keep_alive;
        if self.is_clear(call, timers.report)
            || has_served_since(faults.on_connected_call(call, timers, *now))
        {
            Reach::Clear
        } else if served_at.is_some_and(is_fresh)
            && has_served_since(faults.on_fresh_call(call, *now))
        {
            Reach::Waiting
        } else {
            Reach::Broken
        }
    }

    /// Whether the coordinator hears from the replica's delegators of the shard.
    pub(super) fn carry_reports(&self, replica: &ReplicaFacts, channel: ChannelId) -> bool {
        let wait = self.model.timers.pull_timeout + self.model.timers.report;
        let is_heard =
            |host| self.is_clear((Host::Coord, host, RpcMethod::GetDataDistribution), wait);
        self.is_calm
            || self.hosts(self.model.locations.delegator_nodes(channel), replica).all(is_heard)
    }
}

/// Whether a disturbance, if there ever was one, has been over for longer than `wait`.
pub(super) fn is_past(disturbed_at: Timestamp, wait: Duration, now: Timestamp) -> bool {
    disturbed_at == Timestamp::default() || now.since(disturbed_at) > wait
}
