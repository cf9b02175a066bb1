//! The balance checker: it drains read-only nodes, and evens out the others by score.
//!
//! Models `querycoordv2/checkers/balance_checker.go`.

#[cfg(test)]
mod conformance;
mod drift;
mod invariants;
mod moves;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use shardstorm_types::event::{TaskFacts, TaskKind};
use shardstorm_types::{
    AuditBudget, BalanceGate, BalanceOffer, BalanceOrder, BalanceRest, CollectionId,
    MilvusSettings, NodeId, Timestamp, whole_millis,
};

use self::drift::Drift;
use self::moves::Goal;
use super::{Checker, Decision, Round};
use crate::cluster::{Cluster, Collection, LoadStatus, Replica, Subscriber};
use crate::policy::BalancePolicy;

pub(super) struct Balancer {
    policy: BalancePolicy,
    /// The round under way. Each collection's moves are submitted before the next is looked at.
    batch: Option<Batch>,
    /// What is left of each goal's cycle over the collections, the next one last. A cycle can last
    /// for many rounds.
    queues: [Vec<CollectionId>; 2],
    /// No normal round begins before this time.
    rests_until: Timestamp,
    /// The collections that have a read-only node, and those of them that have changed since their turn.
    draining: BTreeSet<CollectionId>,
    drains_due: BTreeSet<CollectionId>,
    /// The collections that may be uneven. The others wait in `rows` and `delegators`.
    suspects: BTreeSet<CollectionId>,
    rows: Drift,
    delegators: Drift,
    /// Whether a normal round could find something.
    has_round_due: bool,
    /// Whether a drain keeps normal rounds waiting.
    is_draining: bool,
    /// The nodes that take no move at present, because they refused a load.
    exhausted: Vec<NodeId>,
    audits: AuditBudget,
    pace: invariants::Pace,
}

/// What one round has done so far.
struct Batch {
    goal: Goal,
    collections: u32,
    segments: u32,
    channels: u32,
}

impl Batch {
    fn has_room(&self, offer: BalanceOffer, settings: &MilvusSettings) -> bool {
        let may_look = self.collections < settings.balance_collections_per_round;
        match (offer, self.goal) {
            (BalanceOffer::OneCollection, Goal::Drain) => true,
            (BalanceOffer::OneCollection, Goal::Even) => may_look && !self.has_moves(),
            (BalanceOffer::EachCollection | BalanceOffer::EachRound, _) => {
                may_look
                    && self.segments < settings.balance_segment_batch_size
                    && self.channels < settings.balance_channel_batch_size
            }
        }
    }

    fn has_moves(&self) -> bool {
        self.segments + self.channels > 0
    }
}

impl Checker for Balancer {
    const NAME: &str = "balance checker";
    const SUBSCRIBER: Subscriber = Subscriber::BalanceChecker;

    fn check(&mut self, round: &mut Round<'_>) -> Decision {
        self.follow_changes(round);
        let mut batch = self.batch.take().unwrap_or_else(|| self.begin(Goal::Drain, round));
        let mut tasks = self.next_moves(&mut batch, round);
        if tasks.is_empty() && batch.goal == Goal::Drain {
            self.is_draining =
                batch.has_moves() || (self.policy.waits_for_drains && !self.draining.is_empty());
            if self.is_draining {
                self.queues[Goal::Even as usize].clear();
            }
            if self.is_draining || !round.settings.auto_balance || !self.has_rested(round) {
                self.check_waiting(round);
                return Decision::default();
            }
            batch = self.begin(Goal::Even, round);
            tasks = self.next_moves(&mut batch, round);
        }
        if batch.goal == Goal::Even {
            self.check_passed_over(round);
        }
        self.pace.note_moves(batch.goal, &tasks, round);
        if !tasks.is_empty() {
            self.batch = Some(batch);
            return Decision { goes_on: true, ..tasks.into() };
        }
        if batch.has_moves() || self.policy.rest == BalanceRest::EveryRound {
            self.rests_until = round.now + round.settings.auto_balance_interval;
        }
        self.has_round_due = !self.suspects.is_empty();
        self.check_waiting(round);
        Decision::default()
    }

    fn has_unfinished_work(&self) -> bool {
        !self.drains_due.is_empty()
            || !self.exhausted.is_empty()
            || (self.has_round_due && !self.is_draining)
    }
}

impl Balancer {
    pub(super) fn new(policy: BalancePolicy) -> Self {
        Self {
            policy,
            batch: None,
            queues: Default::default(),
            rests_until: Timestamp::default(),
            draining: BTreeSet::new(),
            drains_due: BTreeSet::new(),
            suspects: BTreeSet::new(),
            rows: Drift::default(),
            delegators: Drift::default(),
            has_round_due: false,
            is_draining: false,
            exhausted: Vec::new(),
            audits: AuditBudget::default(),
            pace: invariants::Pace::default(),
        }
    }

    fn follow_changes(&mut self, round: &Round<'_>) {
        let (cluster, settings) = (round.cluster, round.settings);
        for &id in round.changed {
            let collection = cluster.collections.get(&id);
            let drains = settings.enable_stopping_balance
                && collection.is_some_and(|c| c.replicas.iter().any(Replica::is_draining));
            for (set, belongs) in [
                (&mut self.draining, drains),
                (&mut self.drains_due, drains),
                (&mut self.suspects, collection.is_some_and(is_serving)),
            ] {
                if belongs {
                    set.insert(id);
                } else {
                    set.remove(&id);
                }
            }
        }
        let exhausted = cluster.nodes.iter().filter(|(_, node)| round.now < node.exhausted_until);
        let exhausted: Vec<_> = exhausted.map(|(&id, _)| id).collect();
        let have_nodes_changed = exhausted != self.exhausted;
        if have_nodes_changed {
            self.exhausted = exhausted;
            let serving = cluster.collections.iter().filter(|(_, each)| is_serving(each));
            self.suspects.extend(serving.map(|(id, _)| id));
            self.drains_due.extend(&self.draining);
        }
        self.has_round_due |=
            settings.auto_balance && (have_nodes_changed || !round.changed.is_empty());
    }

    /// Milvus makes its normal rounds even when nothing changes, and this leaves those out. So after
    /// a gap, the next round waits for the time at which Milvus's would come.
    fn has_rested(&mut self, round: &Round<'_>) -> bool {
        let tick = whole_millis(round.settings.check_balance_interval);
        let late = whole_millis(round.now.since(self.rests_until));
        if self.policy.rest == BalanceRest::EveryRound && late > 2 * tick {
            let period = (whole_millis(round.settings.auto_balance_interval) / tick + 1) * tick;
            self.rests_until.0 += late.next_multiple_of(period);
            self.queues[Goal::Even as usize].clear();
        }
        round.now >= self.rests_until
    }

    /// Whether a collection is serviceable is tested only when a cycle begins.
    fn begin(&mut self, goal: Goal, round: &mut Round<'_>) -> Batch {
        let (cluster, queue) = (round.cluster, &mut self.queues[goal as usize]);
        if queue.is_empty() {
            let has_gate = self.policy.gate == BalanceGate::On;
            let may_be_evened = |&(&id, collection): &(&CollectionId, &Collection)| {
                is_serving(collection) && (!has_gate || is_serviceable(cluster, id))
            };
            match goal {
                Goal::Drain => queue.extend(&self.draining),
                Goal::Even => {
                    queue.extend(cluster.collections.iter().filter(may_be_evened).map(|(id, _)| id))
                }
            }
            match self.policy.order {
                BalanceOrder::ById => queue.reverse(),
                BalanceOrder::ByRows => {
                    queue.sort_by_cached_key(|&id| (rows_of(cluster, id), Reverse(id)));
                }
                BalanceOrder::Shuffled => round.random.shuffle(queue),
            }
        }
        self.pace.note_begin(goal, round);
        Batch { goal, collections: 0, segments: 0, channels: 0 }
    }

    /// The moves of the next collection that needs any. With none, the round is over.
    fn next_moves(&mut self, batch: &mut Batch, round: &Round<'_>) -> Vec<TaskFacts> {
        let goal = batch.goal;
        if goal == Goal::Even {
            self.suspect_drifted(round);
            if self.policy.gate == BalanceGate::SegmentTasks
                && round.scheduler.open_tasks().any(|task| task.key.segment().is_some())
            {
                return Vec::new();
            }
        }
        let mut moves = Vec::new();
        while batch.has_room(self.policy.offer, round.settings)
            && let Some(id) = self.queues[goal as usize].pop()
        {
            batch.collections += 1;
            if goal == Goal::Drain {
                self.drains_due.remove(&id);
            }
            if ![&self.draining, &self.suspects][goal as usize].contains(&id) {
                continue;
            }
            let (tasks, slack) = moves::plan(goal, id, self.policy, round);
            if !tasks.is_empty() {
                let channels = tasks.iter().filter(|t| t.kind == TaskKind::MoveChannel).count();
                batch.channels += channels as u32;
                batch.segments += (tasks.len() - channels) as u32;
                moves.extend(tasks);
                if self.policy.offer == BalanceOffer::EachCollection {
                    break;
                }
            } else if goal == Goal::Even {
                self.suspects.remove(&id);
                self.rows.rest(id, slack.rows);
                self.delegators.rest(id, slack.delegators);
            }
        }
        moves
    }

    fn suspect_drifted(&mut self, round: &Round<'_>) {
        // A first load has the most tasks to count, and may have no collection beside it.
        if !round.cluster.collections.values().any(is_serving) {
            return;
        }
        let (cluster, pending) = (round.cluster, round.pending());
        let nodes = || cluster.nodes.iter().map(|(&id, node)| (id, &node.dist, pending.total(id)));
        let open_tasks = self.policy.scores.open_tasks;
        self.rows.measure(
            nodes().map(|(id, dist, pending)| (id, dist.rows + pending.counted_rows(open_tasks))),
        );
        self.delegators
            .measure(nodes().map(|(id, dist, pending)| {
                (id, dist.delegators.len() as i64 + pending.delegators)
            }));
        let due = self.rows.take_due().chain(self.delegators.take_due());
        self.suspects.extend(due.filter(|id| cluster.collections.get(id).is_some_and(is_serving)));
    }
}

fn is_serving(collection: &Collection) -> bool {
    collection.status == LoadStatus::Loaded && collection.current.is_some()
}

/// Whether dist has delegators of the collection, and all of them are serviceable.
fn is_serviceable(cluster: &Cluster, id: CollectionId) -> bool {
    let delegators = &cluster.dist(id).delegators;
    let serves = |node, channel| cluster.delegator(node, channel).is_some_and(|d| d.serviceable);
    !delegators.is_empty()
        && delegators.iter().all(|(&channel, nodes)| nodes.iter().all(|&id| serves(id, channel)))
}

/// In one replica.
fn rows_of(cluster: &Cluster, id: CollectionId) -> i64 {
    let rows: i64 = cluster.dist(id).shares.values().map(|share| share.sealed_rows).sum();
    rows / cluster.collections[&id].replicas.len().max(1) as i64
}
