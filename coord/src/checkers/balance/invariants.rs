//! What must hold of balancing, whatever the scores are. A breach is a `panic` finding.

use shardstorm_types::Timestamp;
use shardstorm_types::event::TaskFacts;

use super::moves::{self, Goal};
use super::{Balancer, is_serving};
use crate::checkers::{Checker, Round};

/// The balancer's past, kept apart from what it remembers itself.
#[derive(Default)]
pub(super) struct Pace {
    /// When a normal round last made moves.
    evened_at: Option<Timestamp>,
    /// Since when a normal round has been due, and how many ticks have passed it up.
    due: Option<(Timestamp, u32)>,
}

impl Pace {
    pub(super) fn note_begin(&mut self, goal: Goal, round: &Round<'_>) {
        if goal == Goal::Even {
            let has_rested = |at| round.now.since(at) >= round.settings.auto_balance_interval;
            assert!(round.settings.auto_balance, "balancing is off");
            assert!(self.evened_at.is_none_or(has_rested), "the balancer has not rested");
            self.due = None;
        }
    }

    pub(super) fn note_moves(&mut self, goal: Goal, moves: &[TaskFacts], round: &Round<'_>) {
        moves.iter().for_each(|task| check_move(goal, task, round));
        if goal == Goal::Even && !moves.is_empty() {
            self.evened_at = Some(round.now);
        }
    }
}

/// A drain takes only from read-only nodes. A normal round leaves stand-ins alone, and moves a
/// segment only to a node of its shard.
fn check_move(goal: Goal, task: &TaskFacts, round: &Round<'_>) {
    let collection = &round.cluster.collections[&task.channel.collection];
    let mut replicas = collection.replicas.iter();
    let is_allowed = match goal {
        Goal::Drain => task.source.is_some_and(|id| !replicas.any(|replica| replica.is_rw(id))),
        Goal::Even => task.key.segment().is_none_or(|id| {
            !collection.is_stand_in(task.channel, id)
                && replicas.any(|replica| replica.workers_of(task.channel).contains(&task.node))
        }),
    };
    assert!(is_allowed, "the balancer may not make the task to {task}");
}

impl Balancer {
    /// A collection that normal rounds pass over would get no move if they looked at it.
    pub(super) fn check_passed_over(&mut self, round: &Round<'_>) {
        let cluster = round.cluster;
        let cost = || cluster.item_count() + cluster.collections.len() * cluster.nodes.len();
        if !self.audits.allows(cost) {
            return;
        }
        for (&id, collection) in &cluster.collections {
            if is_serving(collection) && !self.suspects.contains(&id) {
                let (moves, _) = moves::plan(Goal::Even, id, self.policy, round);
                assert!(moves.is_empty(), "{id} is uneven, and the balancer passes it over");
            }
        }
    }

    /// When a round ends, a collection that may be uneven is sure to get its turn soon.
    pub(super) fn check_waiting(&mut self, round: &Round<'_>) {
        let settings = round.settings;
        if self.suspects.is_empty() || self.is_draining || !settings.auto_balance {
            self.pace.due = None;
            return;
        }
        assert!(self.has_unfinished_work(), "the balancer sleeps with work to do");
        let (since, ticks) = self.pace.due.get_or_insert((round.now, 0));
        *ticks += 1;
        // A frozen coordinator has few ticks in much time, and changes of nodes make many in little.
        let limit = (settings.auto_balance_interval + settings.check_balance_interval) * 4;
        assert!(
            round.now.since(*since).min(settings.check_balance_interval * *ticks) <= limit,
            "the balancer rests for too long"
        );
    }
}
