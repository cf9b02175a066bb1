//! `needless-outage` and `slow-recovery`, and how much of the time the first could have fired.
//!
//! Each replica of each shard has its own health. A read may fail only if no replica should have
//! answered it, all the way from its start to its end.

mod health;
mod paths;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::event::{
    Aim, CoordEvent, MetaEvent, NodeEvent, ReplicaFacts, RigEvent, ShardRead,
};
use shardstorm_types::{
    ChannelId, Check, CollectionId, ErrorCode, Event, Mechanism, NodeId, Record, ReplicaId,
    ShardFilter, Span, Subject, Timestamp, Version, whole_millis,
};

use self::health::{Condition, ReplicaHealth};
use self::paths::{Paths, Reach, is_past};
use super::Findings;
use crate::ShardTime;
use crate::model::{ClusterModel, Delegator};
use crate::repair_clock::Obstacles;

type Shard = BTreeMap<ReplicaId, ReplicaHealth>;

#[derive(Default)]
pub(super) struct OutageCheck {
    /// Only the collections that should be loaded.
    collections: BTreeMap<CollectionId, Served>,
    /// Those in which the mere passing of time can change a replica's health.
    unsettled: BTreeSet<CollectionId>,
    /// Those to look at when this instant ends, beside the ones that it touched.
    due: BTreeSet<CollectionId>,
    /// The failed reads of this instant, each with its start.
    failed: Vec<(ChannelId, Timestamp, ErrorCode)>,
    /// Those that hung and then succeeded, although no fault could have made a call hang.
    stalled: Vec<(CollectionId, Timestamp)>,
    shards: u64,
    checked_shards: u64,
    counted_to: Timestamp,
    time: ShardTime,
}

#[derive(Default)]
struct Served {
    shards: BTreeMap<ChannelId, Shard>,
    /// How many shards count towards shard time: none until its first load is done.
    counted: u64,
    /// How many of those have no excuse.
    checked: u64,
}

impl OutageCheck {
    pub(super) fn observe(&mut self, record: &Record, model: &ClusterModel) {
        use RigEvent as R;
        if let Some(node) = model.node_lost_in(record) {
            for channel in model.nodes[&node].channels().collect::<BTreeSet<_>>() {
                // A node that has just left a replica can still be read there.
                let relies_on_it = |replica: &ReplicaFacts| {
                    let mut delegators = model.delegators(replica, channel);
                    replica.nodes.contains(&node)
                        || delegators.any(|(_, own)| own.routes.values().any(|&to| to == node))
                };
                let replicas = model.replicas(channel.collection);
                let hurt = |id| replicas.iter().any(|own| own.id == id && relies_on_it(own));
                self.begin_repairs(channel, hurt, record.at);
            }
        }
        match record.event {
            Event::Rig(R::ReadEnded { collection, begun_at, ref shards, was_retried }) => {
                let timers = &model.timers;
                let disturbed_at = model.faults.on_anything(record.at);
                if was_retried
                    && record.at.since(begun_at) > timers.read_patience
                    && shards.iter().all(|shard| shard.result.is_ok())
                    && is_past(disturbed_at, timers.recovery(), begun_at)
                {
                    self.stalled.push((collection, begun_at));
                    self.due.insert(collection);
                }
                for &ShardRead { channel, result } in shards {
                    match result {
                        Ok(read) => {
                            for (_, health) in self.replicas_of(channel) {
                                health.note_read(read.delegator, begun_at);
                            }
                        }
                        Err(error) => self.failed.push((channel, begun_at, error)),
                    }
                }
            }
            // Such a fault reaches no call, and so no collection but its own.
            Event::Rig(R::FaultAimed {
                aim:
                    Aim::Work { shards: ShardFilter { collections: Some(range), .. } }
                    | Aim::Logs { shards: ShardFilter { collections: Some(range), .. } },
                ..
            }) if model.coord.is_ready => {
                self.due.extend(self.collections.range(range.first..=range.last).map(|(id, _)| id));
            }
            Event::Rig(R::FaultAimed { .. } | R::ProcessPaused { .. } | R::ProcessEnded { .. }) => {
                self.due.extend(self.collections.keys());
            }
            Event::Node(NodeEvent::DelegatorStopped { channel }) => {
                let has_reads = |&node: &NodeId| {
                    model.delegator(node, channel).is_some_and(Delegator::has_reads)
                };
                let left =
                    model.node_on(record.host).filter(has_reads).map(|node| (node, record.at));
                for (_, health) in self.replicas_of(channel) {
                    health.left = left.or(health.left);
                    health.handed_over_at = Some(record.at);
                }
            }
            // A worker's answer to a load can arrive after its death, which is then this shard's loss too.
            Event::Node(NodeEvent::RouteSet { channel, worker, .. })
                if model.has_just_died(worker) =>
            {
                let own = model.node_on(record.host);
                let replica = own.and_then(|node| model.replica_of(channel.collection, node));
                self.begin_repairs(channel, |id| replica.is_some_and(|r| r.id == id), record.at);
            }
            Event::Meta(MetaEvent::LogChanged { channel, .. }) => {
                self.due.insert(channel.collection);
            }
            Event::Rig(R::LeadersCached { collection, .. }) => _ = self.due.insert(collection),
            Event::Coord(CoordEvent::CurrentRestored { collection, version: Version::NONE }) => {
                for channel in model.channels(collection) {
                    self.begin_repairs(channel, |_| true, record.at);
                }
            }
            _ => {}
        }
    }

    fn replicas_of(
        &mut self,
        channel: ChannelId,
    ) -> impl Iterator<Item = (&ReplicaId, &mut ReplicaHealth)> {
        let served = self.collections.get_mut(&channel.collection);
        served.and_then(|served| served.shards.get_mut(&channel)).into_iter().flatten()
    }

    fn begin_repairs(
        &mut self,
        channel: ChannelId,
        is_hurt: impl Fn(ReplicaId) -> bool,
        now: Timestamp,
    ) {
        for (_, health) in self.replicas_of(channel).filter(|&(&id, _)| is_hurt(id)) {
            *health = ReplicaHealth::repairing(now);
        }
        self.due.insert(channel.collection);
    }

    pub(super) fn end_instant(
        &mut self,
        model: &ClusterModel,
        touched: &BTreeSet<CollectionId>,
        out: &mut Findings,
    ) {
        self.due.extend(self.failed.iter().map(|(channel, ..)| channel.collection));
        if !self.due.is_empty() || !touched.is_empty() {
            let (due, paths) = (std::mem::take(&mut self.due), Paths::of(model));
            due.union(touched).for_each(|&id| self.review(id, model, &paths, out));
        }
        for (channel, begun_at, error) in self.failed.drain(..) {
            let shard =
                self.collections.get(&channel.collection).and_then(|c| c.shards.get(&channel));
            if let Some(replica) = shard.and_then(|shard| replica_to_blame(shard, begun_at, model))
            {
                let detail = format!(
                    "a read of {channel} failed with {error}, also with fresh shard leaders, although no fault had touched {replica}"
                );
                let subject = Subject::channel(channel);
                out.add_by(Check::NeedlessOutage, Mechanism::ReadFailed, subject, detail);
            }
        }
        for (id, begun_at) in self.stalled.drain(..) {
            // The client does not say which shard held it up, so each must have had a way round.
            let had_way_round = |served: &Served| {
                served.shards.values().all(|own| replica_to_blame(own, begun_at, model).is_some())
            };
            if self.collections.get(&id).is_some_and(had_way_round) {
                let detail = format!(
                    "a read of {id} hung for {}, although each shard had a replica that no fault had touched",
                    Span(model.now.since(begun_at))
                );
                out.add_by(
                    Check::NeedlessOutage,
                    Mechanism::Stalled,
                    Subject::collection(id),
                    detail,
                );
            }
        }
    }

    /// Ends the excuses whose time is up, and the repairs that are done.
    pub(super) fn tick(&mut self, model: &ClusterModel, out: &mut Findings) {
        let paths = LazyCell::new(|| Paths::of(model));
        let obstacles = LazyCell::new(|| Obstacles::of(model));
        for id in self.unsettled.clone() {
            for (&channel, shard) in
                self.collections.get_mut(&id).into_iter().flat_map(|c| &mut c.shards)
            {
                for replica in model.replicas(id) {
                    let repair = shard.get_mut(&replica.id).filter(|health| !health.is_sound());
                    if let Some(used) =
                        repair.and_then(|s| s.follow_repair(replica, channel, model, &obstacles))
                    {
                        let detail = format!(
                            "{} does not serve {channel} after {} with no fault, load or lack of nodes in its way",
                            replica.id,
                            Span(used)
                        );
                        out.add(Check::SlowRecovery, Subject::channel(channel), detail);
                    }
                }
            }
            self.review(id, model, &paths, out);
        }
    }

    fn review(
        &mut self,
        id: CollectionId,
        model: &ClusterModel,
        paths: &Paths<'_>,
        out: &mut Findings,
    ) {
        self.count_time(model.now);
        let mut served = self.collections.remove(&id).unwrap_or_default();
        self.shards -= served.counted;
        self.checked_shards -= served.checked;
        self.unsettled.remove(&id);
        let Some(collection) = model.collections.get(&id).filter(|c| c.is_loaded()) else { return };
        for channel in model.channels(id) {
            follow_replicas(served.shards.entry(channel).or_default(), channel, model, out);
        }
        // The coordinator names no leader at all while one shard has none.
        let is_offered = |shard: &Shard, replica: &ReplicaFacts, channel| {
            shard[&replica.id].is_reported(model) && paths.carry_reports(replica, channel)
        };
        let can_refresh = paths.can_ask_coord
            && served.shards.iter().all(|(&channel, shard)| {
                collection.replicas.iter().any(|replica| is_offered(shard, replica, channel))
            });
        let keep =
            |since: Option<Timestamp>, holds: bool| holds.then(|| since.unwrap_or(model.now));
        let mut is_settled = true;
        for (&channel, shard) in &mut served.shards {
            for replica in &collection.replicas {
                let is_offered = can_refresh && is_offered(shard, replica, channel);
                let health = shard.get_mut(&replica.id).expect("each replica has an entry");
                follow_cache(health, replica, channel, model);
                let awaits_log = health.follow_log(replica, channel, model);
                let reach = (health.is_sound() && !awaits_log)
                    .then(|| paths.carry_reads(replica, channel, health));
                let is_reachable = reach.is_some_and(|reach| reach < Reach::Broken);
                health.reachable_since = keep(health.reachable_since, is_reachable);
                if reach != Some(Reach::Clear) {
                    health.disturbed_at = Some(model.now);
                }
                health.offered_since = keep(health.offered_since, is_offered);
                is_settled &= reach == Some(Reach::Clear) && is_offered;
            }
        }
        let is_checked = |health: &ReplicaHealth| {
            health.answers_for(model.now) || matches!(health.condition, Condition::Overdue)
        };
        served.checked =
            served.shards.values().filter(|shard| shard.values().any(is_checked)).count() as u64;
        served.counted = if collection.has_served { served.shards.len() as u64 } else { 0 };
        served.checked = served.checked.min(served.counted);
        self.shards += served.counted;
        self.checked_shards += served.checked;
        if !is_settled {
            self.unsettled.insert(id);
        }
        self.collections.insert(id, served);
    }

    fn count_time(&mut self, now: Timestamp) {
        let millis = whole_millis(now.since(std::mem::replace(&mut self.counted_to, now)));
        self.time.total_ms += self.shards * millis;
        self.time.checked_ms += self.checked_shards * millis;
    }

    /// The shard time since the last call.
    pub(super) fn take_time(&mut self, now: Timestamp) -> ShardTime {
        self.count_time(now);
        std::mem::take(&mut self.time)
    }
}

/// A replica that should have answered a read which began then, and has just failed.
fn replica_to_blame(shard: &Shard, begun_at: Timestamp, model: &ClusterModel) -> Option<ReplicaId> {
    // While a fault holds a read up, a move can put even its fresh leaders out of date.
    let was_held_up = shard.values().any(|health| health.disturbed_at >= Some(begun_at));
    let should_answer = |health: &ReplicaHealth| {
        health.answers_for(begun_at)
            && !(was_held_up && health.handed_over_at >= Some(begun_at))
            && !health.may_have_lost(begun_at, model)
    };
    shard.iter().find(|(_, health)| should_answer(health)).map(|(&id, _)| id)
}

/// Gives each new replica an entry, and notices a sound one that has stopped serving. That is an
/// outage unless another replica serves.
fn follow_replicas(
    shard: &mut Shard,
    channel: ChannelId,
    model: &ClusterModel,
    out: &mut Findings,
) {
    let replicas = model.replicas(channel.collection);
    let removed = shard.extract_if(.., |id, _| replicas.iter().all(|replica| replica.id != *id));
    // The others take over a removed replica's nodes, and with them its damage.
    if removed.filter(|(_, health)| !health.is_sound()).count() > 0 {
        shard.values_mut().for_each(|health| *health = ReplicaHealth::repairing(model.now));
    }
    let is_down = |replica| model.serving(replica, channel).is_none();
    for replica in replicas {
        let health = shard.entry(replica.id).or_insert_with(|| ReplicaHealth::repairing(model.now));
        if health.is_sound() && is_down(replica) {
            *health = ReplicaHealth::repairing(model.now);
            if replicas.iter().all(is_down) {
                let detail =
                    format!("{channel} has no serviceable delegator, and no fault accounts for it");
                let subject = Subject::channel(channel);
                out.add_by(Check::NeedlessOutage, Mechanism::Unserviceable, subject, detail);
            }
        }
    }
}

fn follow_cache(
    health: &mut ReplicaHealth,
    replica: &ReplicaFacts,
    channel: ChannelId,
    model: &ClusterModel,
) {
    let leaders =
        model.collections[&channel.collection].cached_leaders.get(channel.shard as usize - 1);
    let node = leaders.into_iter().flatten().copied().find(|node| {
        health.is_sound()
            && replica.nodes.contains(node)
            && model.delegator(*node, channel).is_some_and(|delegator| model.works(delegator))
    });
    let unchanged = health.cached.filter(|&(cached, _)| Some(cached) == node);
    health.served_at = health.served_at.filter(|_| unchanged.is_some());
    health.cached = unchanged.or(node.map(|node| (node, model.now)));
}
