//! The checkers compare the distribution with the targets, and offer tasks to the scheduler.
//!
//! Each has its own timer, and there is no order between them. Models
//! `querycoordv2/checkers/controller.go`.

mod balance;
mod channel;
#[cfg(test)]
mod conformance;
mod index;
mod invariants;
mod leader;
mod placement;
mod scores;
mod segment;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use shardstorm_platform::{Ticker, first_of};
use shardstorm_types::event::{CoordEvent, TaskFacts};
use shardstorm_types::{CollectionId, MilvusSettings, Random, Seed, Timestamp};
use tokio::sync::Notify;

use self::balance::Balancer;
use self::channel::ChannelChecker;
use self::leader::LeaderChecker;
use self::segment::SegmentChecker;
use crate::cluster::{Cluster, Subscriber};
use crate::coord::{Coord, State};
use crate::scheduler::{Pending, Scheduler};

/// How many of a round's tasks are held against the invariants.
const CHECKED_TASKS: usize = 32;

/// Everything that one round of a checker may look at.
pub(crate) struct Round<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) scheduler: &'a Scheduler,
    pub(crate) settings: &'a MilvusSettings,
    pub(crate) now: Timestamp,
    /// Shuffles whatever Milvus iterates in Go's random map order.
    pub(crate) random: Random,
    /// The collections that have changed since this checker's last round.
    pub(crate) changed: &'a BTreeSet<CollectionId>,
    pub(crate) pending: OnceCell<Pending>,
}

impl Round<'_> {
    fn pending(&self) -> &Pending {
        self.pending.get_or_init(|| Pending::of(self.scheduler, self.cluster))
    }
}

/// What one round has decided.
#[derive(Default)]
struct Decision {
    tasks: Vec<TaskFacts>,
    events: Vec<CoordEvent>,
    /// The changed collections for which a new target version alone could call for other tasks.
    follows_versions: BTreeSet<CollectionId>,
    /// Whether the round has more to do once these tasks have been offered.
    goes_on: bool,
}

impl From<Vec<TaskFacts>> for Decision {
    fn from(tasks: Vec<TaskFacts>) -> Self {
        Self { tasks, ..Self::default() }
    }
}

trait Checker: Send + 'static {
    /// Also labels its random streams.
    const NAME: &str;
    const SUBSCRIBER: Subscriber;

    fn check(&mut self, round: &mut Round<'_>) -> Decision;

    /// Whether the next round could find something although no collection changes.
    fn has_unfinished_work(&self) -> bool {
        false
    }
}

pub(crate) fn start(coord: &Arc<Coord>) {
    let Coord { settings, triggers, policy, .. } = &**coord;
    let segments = SegmentChecker::new(policy.segments);
    spawn(coord, segments, settings.check_segment_interval, triggers.segment.clone());
    let channels = ChannelChecker { policy: policy.channels };
    spawn(coord, channels, settings.check_channel_interval, triggers.channel.clone());
    spawn(coord, LeaderChecker, settings.check_leader_interval, Arc::default());
    let balancer = Balancer::new(policy.balance);
    spawn(coord, balancer, settings.check_balance_interval, triggers.balance.clone());
    coord.platform.spawn(index::run(coord.clone(), policy.indexes));
}

fn spawn<C: Checker>(coord: &Arc<Coord>, mut checker: C, period: Duration, trigger: Arc<Notify>) {
    let coord = coord.clone();
    coord.platform.clone().spawn(async move {
        let mut ticker = Ticker::new(&coord.platform, C::NAME, period);
        loop {
            let tick = coord.tick_for(C::SUBSCRIBER, checker.has_unfinished_work(), &mut ticker);
            first_of(tick, trigger.notified()).await;
            run_round(&coord, &mut checker);
        }
    });
}

fn run_round<C: Checker>(coord: &Coord, checker: &mut C) {
    let state = &mut *coord.state.lock();
    let mut changed = state.cluster.changes.take_due(C::SUBSCRIBER);
    if changed.is_empty() && !checker.has_unfinished_work() {
        return;
    }
    let _span = tracing::debug_span!("round", of = C::NAME).entered();
    while decide(coord, state, checker, std::mem::take(&mut changed)) {}
}

/// Returns whether the round goes on.
fn decide<C: Checker>(
    coord: &Coord,
    state: &mut State,
    checker: &mut C,
    changed: BTreeSet<CollectionId>,
) -> bool {
    let now = coord.platform.now();
    let mut round = Round {
        cluster: &state.cluster,
        scheduler: &state.scheduler,
        settings: &coord.settings,
        now,
        // Drawn from the time, so that skipping a round changes no later one.
        random: Seed(coord.platform.seed().0 ^ now.0).stream(C::NAME),
        changed: &changed,
        pending: OnceCell::new(),
    };
    let decision = checker.check(&mut round);
    // A round can offer a task for each segment, and a defect shows in any of them.
    for task in decision.tasks.iter().take(CHECKED_TASKS) {
        invariants::check_task(task, &round, coord.policy.segments.in_use_test);
    }
    for id in changed {
        let follows = decision.follows_versions.contains(&id);
        state.cluster.changes.follow_versions(C::SUBSCRIBER, id, follows);
    }
    decision.events.into_iter().for_each(|event| coord.emit(event));
    offer(coord, state, decision.tasks);
    decision.goes_on
}

/// Offers the tasks in order. A rejected one is forgotten.
fn offer(coord: &Coord, state: &mut State, tasks: Vec<TaskFacts>) {
    for task in tasks {
        state.scheduler.add(task, &state.cluster);
    }
    coord.publish(state);
}
