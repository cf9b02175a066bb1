//! Finds the cause of a failure to converge.
//!
//! The first cause that has its evidence is reported. Patience is three rounds of the slowest
//! checker or of the observer, plus the exhaustion penalty: a minute by default.
//!
//! 1. `unreachable`: the coordinator or the metadata service is down, no next target can be pulled,
//!    or a registered node has been silent for longer than patience.
//! 2. `missing-replica`: the coordinator keeps fewer replicas than it has accepted.
//! 3. `bad-placement`: a needed load has been refused three times, and another of the replica's
//!    nodes has room for it.
//! 4. `capacity-deadlock`: it would fit once a node freed data that waits for a promotion.
//! 5. `insufficient-capacity`: it would not fit even then, a node was just killed for memory, or
//!    the nodes are fewer than the replicas.
//! 6. `unloadable-target`: next has an erased segment that a replica lacks.
//! 7. `index-starvation`: an index load has kept a drop out three times in a row.
//! 8. `stuck-task`: a task is older than patience, and no load that is fetching data explains that.
//!    A task is also stuck if it got no slot although its nodes were idle.
//! 9. `failing-task`: the last two tasks for one key failed, and not for lack of memory.
//! 10. `promotion-blocked`: each shard has had next's segments in some replica for two passes.
//! 11. `loads-time-out`: loads that are fetching data have twice been cut by their timeout.
//! 12. `target-churn`: next has been replaced twice since the last promotion.
//! 13. `lagging-replica`: promotions go on, and one replica has had no sync for longer than
//!     patience.
//! 14. `release-starved`: an unread copy stays, because current changes faster than the delegators'
//!     reports can follow.
//! 15. `flapping`: only moves keep the cluster from rest, and the same data has moved four times.
//!     Moves that follow a running workload are none.
//! 16. `too-slow`: the collection waits for loads that are fetching data, or within the
//!     reaction time it advanced, or a fault ended or a node came or went that it depends on. Its
//!     loads and Milvus's timers must account for all the time since the last setback.
//!
//! With none of these, one old task or one failure is enough for `stuck-task` or `failing-task`.
//! Otherwise the cause is `unknown`, which is a gap in the oracle.

mod capacity;
mod history;
mod pace;
mod steps;

use std::time::Duration;

pub(crate) use history::History;
use shardstorm_types::event::{TaskFacts, TaskKind};
use shardstorm_types::{Cause, CollectionId, ErrorCode, Host, Span, Subject, Timestamp};

use self::history::TargetHistory;
use crate::changes::Pending;
use crate::checks::subject_of;
use crate::model::{ClusterModel, Collection, Delegator, OpenTask};

/// How many occurrences in a row count as a pattern.
const REPEATS: u32 = 3;

/// A cause, what it is about, and the waits that lead to it.
pub(crate) struct Diagnosis {
    pub(crate) cause: Cause,
    pub(crate) subject: Option<Subject>,
    pub(crate) waits: Vec<String>,
}

fn because(cause: Cause, subject: Option<Subject>, wait: String) -> Option<Diagnosis> {
    Some(Diagnosis { cause, subject, waits: vec![wait] })
}

/// How a collection shows that it has stalled.
pub(crate) struct Symptom {
    pub(crate) subject: Subject,
    pub(crate) text: String,
    /// How long its oldest change has been open.
    pub(crate) age: Duration,
    /// What that change waits for. With `None`, no change is open, and the collection is not exact.
    pub(crate) pending: Option<Pending>,
    /// When it last got a step further.
    pub(crate) advanced_at: Timestamp,
    /// For how much of that change's age no load has been in flight.
    pub(crate) idle: Duration,
}

/// One collection that has not converged.
pub(crate) struct Stall<'a> {
    pub(crate) model: &'a ClusterModel,
    pub(crate) history: &'a History,
    pub(crate) id: CollectionId,
    pub(crate) collection: &'a Collection,
    pub(crate) symptom: &'a Symptom,
}

impl Stall<'_> {
    pub(crate) fn diagnose(&self) -> Diagnosis {
        let causes: &[fn(&Self) -> Option<Diagnosis>] = &[
            Self::unreachable,
            Self::missing_replica,
            // Comes first, because segments are likely to be erased while a target waits for memory.
            Self::out_of_room,
            Self::unloadable_target,
            Self::index_starvation,
            |stall| stall.stuck_task(stall.history.patience),
            |stall| stall.failing_task(REPEATS - 1),
            Self::promotion_blocked,
            // The timer replaces next meanwhile, but that is not what holds these loads back.
            Self::loads_time_out,
            Self::target_churn,
            Self::lagging_replica,
            Self::release_starved,
            Self::flapping,
            Self::too_slow,
            // Nothing else accounts for the wait, so less evidence will do.
            |stall| stall.stuck_task(stall.model.timers.reaction),
            |stall| stall.failing_task(1),
        ];
        let found = causes.iter().find_map(|cause| cause(self));
        let mut diagnosis =
            found.unwrap_or(Diagnosis { cause: Cause::Unknown, subject: None, waits: Vec::new() });
        diagnosis.waits.splice(..0, self.state_of_next());
        diagnosis
    }

    fn target(&self) -> TargetHistory {
        self.history.targets.get(&self.id).copied().unwrap_or_default()
    }

    fn is_own(&self, task: &TaskFacts) -> bool {
        task.channel.collection == self.id
    }

    /// Whether the observer has had several passes since the last promotion.
    fn is_promotion_overdue(&self) -> bool {
        self.since_pass(self.target().promoted_at)
            > self.model.settings.update_next_target_interval * REPEATS
    }

    fn since_pass(&self, last_seen_at: Timestamp) -> Duration {
        self.collection.since_pass(last_seen_at, self.model.now)
    }

    fn state_of_next(&self) -> Option<String> {
        let next = self.collection.next.as_ref().filter(|_| self.is_promotion_overdue())?;
        let loaded = next.reported;
        Some(format!(
            "promotion waits for the next target, which is {} old and has {loaded} of its {} segments loaded",
            Span(self.since_pass(next.installed_at)),
            next.segments.len()
        ))
    }

    fn unreachable(&self) -> Option<Diagnosis> {
        let model = self.model;
        let is_long_ago = |since| model.now.since(since) > self.history.patience;
        let silent = model.coord.nodes.iter().find(|(_, known)| {
            let unheard_since = (!known.has_reported).then_some(known.joined_at);
            known.failing_since.or(unheard_since).is_some_and(is_long_ago)
        });
        let wait = match silent {
            _ if !model.running.contains(&Host::Meta) => "the metadata service is down".to_owned(),
            _ if !model.coord.is_ready => {
                "the coordinator is down, or cannot finish starting".to_owned()
            }
            _ if model.coord.silent_since().is_some_and(is_long_ago) => {
                "the coordinator has gone silent".to_owned()
            }
            _ if self.target().is_refresh_failing => {
                "the coordinator cannot pull a next target".to_owned()
            }
            Some((node, _)) => {
                format!("{} is registered, but does not answer the coordinator", model.name(*node))
            }
            None => return None,
        };
        because(Cause::Unreachable, None, wait)
    }

    fn missing_replica(&self) -> Option<Diagnosis> {
        let (kept, owed) = (self.collection.replicas.len(), self.collection.owed());
        let wait =
            format!("the coordinator keeps {kept} of the {owed} replicas that it has accepted");
        (kept < owed).then(|| because(Cause::MissingReplica, None, wait))?
    }

    fn unloadable_target(&self) -> Option<Diagnosis> {
        let is_lacking = |id| {
            self.collection.replicas.iter().any(|replica| !self.model.replica_holds(replica, id))
        };
        let is_loading = |id| self.model.locations.loaders(id).next().is_some();
        let (id, segment) = self.collection.next.as_ref()?.segments.iter().find_map(|&id| {
            let segment = self.model.segments.get(&id)?;
            (segment.is_erased && is_lacking(id) && !is_loading(id)).then_some((id, segment))
        })?;
        let wait = format!("the next target waits for {id}, which has been erased");
        because(Cause::UnloadableTarget, Some(Subject::segment(segment.channel, id)), wait)
    }

    fn index_starvation(&self) -> Option<Diagnosis> {
        let mut starved = self.history.starved_drops.running(REPEATS, self.model.now);
        let (key, count, drop) = starved.find(|(_, _, drop)| self.is_own(drop))?;
        let segment = key.segment()?;
        Some(Diagnosis {
            cause: Cause::IndexStarvation,
            subject: Some(Subject::segment(drop.channel, segment).on(drop.node)),
            waits: vec![
                format!(
                    "the load of the new index of {segment} on {} waits for the old one to be dropped",
                    self.model.name(drop.node)
                ),
                format!(
                    "the drop waits for the conflict key, which that load has held {count} times in a row"
                ),
            ],
        })
    }

    /// Whether a load that is fetching data accounts for the time that this task takes. One that
    /// `needs_slot` waits for any load on its node. Dist shows a finished load only a round later.
    fn waits_for_transfer(&self, task: &TaskFacts, needs_slot: bool) -> bool {
        let model = self.model;
        let since_load = model.now.since(self.collection.load_ended_at);
        let waits_for_sync =
            task.kind == TaskKind::MoveChannel && since_load <= model.timers.reaction;
        waits_for_sync
            || model.nodes.iter().any(|(&id, node)| {
                let has_just_loaded = model.now.since(node.load_ended_at) <= model.timers.round;
                let mut advancing = node.loads.iter().filter(|(_, load)| model.is_advancing(load));
                (id == task.node && has_just_loaded)
                    || advancing.any(|(&segment, load)| {
                        (needs_slot && (id == task.node || Some(id) == task.source))
                            || Some(segment) == task.key.segment()
                            || (task.kind == TaskKind::MoveChannel && load.channel == task.channel)
                    })
            })
    }

    /// Whether slow loads account for this task's timeout. Its next try may be on another node.
    fn timed_out_for_transfer(&self, task: &TaskFacts) -> bool {
        let open = self.model.coord.tasks_of(task.channel.collection).map(|(_, open)| &open.facts);
        let mut tries = open.filter(|open| open.key == task.key).chain([task]);
        tries.any(|each| self.waits_for_transfer(each, true))
    }

    /// Whether the task got no slot although its nodes were idle. Loads that began there afterwards
    /// are no excuse for its wait.
    fn was_passed_over(&self, task: &OpenTask, patience: Duration) -> bool {
        let model = self.model;
        let mut nodes = task.facts.source.into_iter().chain([task.facts.node]);
        task.sent_at.is_none()
            && nodes.all(|id| {
                self.history.last_idle(id, model).is_some_and(|at| {
                    at.since(task.admitted_at) > patience
                        && model.now.since(at) <= model.timers.reaction
                })
            })
    }

    fn stuck_task(&self, patience: Duration) -> Option<Diagnosis> {
        let model = self.model;
        for (&id, node) in &model.nodes {
            let hung = node.loads.iter().find(|(_, load)| {
                !model.is_advancing(load)
                    && load.channel.collection == self.id
                    && model.now.since(load.since) > patience
            });
            if let Some((&segment, load)) = hung {
                let wait = format!(
                    "the load of {segment} on {id} has hung for {}",
                    Span(model.now.since(load.since)),
                    id = model.name(id)
                );
                let subject = Subject::segment(load.channel, segment).on(id);
                return because(Cause::StuckTask, Some(subject), wait);
            }
        }
        let (id, task) = model.coord.tasks_of(self.id).find(|(_, task)| {
            // A channel's action is sent again and again, so that shows no progress.
            let moved_at = task.sent_at.filter(|_| task.facts.key.segment().is_some());
            let needs_slot = task.sent_at.is_none() || task.facts.source.is_some();
            model.now.since(moved_at.unwrap_or(task.admitted_at)) > patience
                && (!self.waits_for_transfer(&task.facts, needs_slot)
                    || self.was_passed_over(task, patience))
        })?;
        let what = if task.sent_at.is_some() { "has not ended" } else { "has had no slot" };
        let wait = format!(
            "the task to {} {what} in {}",
            model.describe(&task.facts),
            Span(model.now.since(task.admitted_at))
        );
        because(Cause::StuckTask, Some(subject_of(Some(id), &task.facts)), wait)
    }

    /// A load can finish just as its task times out. No later task then ends its failures.
    fn has_loaded(&self, task: &TaskFacts) -> bool {
        task.kind == TaskKind::Load
            && task.key.segment().is_some_and(|segment| self.model.holds(task.node, segment))
    }

    fn failing_task(&self, at_least: u32) -> Option<Diagnosis> {
        let mut failing = self.history.failures.running(at_least, self.model.now);
        let (_, count, (task, error)) = failing.find(|(_, _, (task, error))| {
            let has_other_cause = match error {
                ErrorCode::ServiceMemoryLimitExceeded
                | ErrorCode::ServiceDiskLimitExceeded
                | ErrorCode::SegmentRequestResourceFailed => true,
                ErrorCode::DeadlineExceeded => self.timed_out_for_transfer(task),
                _ => false,
            };
            self.is_own(task) && !has_other_cause && !self.has_loaded(task)
        })?;
        let wait = format!(
            "the task to {task} has failed with {error} ({count} in a row)",
            task = self.model.describe(task)
        );
        because(Cause::FailingTask, Some(subject_of(None, task)), wait)
    }

    fn promotion_blocked(&self) -> Option<Diagnosis> {
        let model = self.model;
        let next = self.collection.next.as_ref().filter(|_| self.is_promotion_overdue())?;
        let is_loaded = |channel| {
            self.collection.replicas.iter().any(|replica| {
                let mut own = next
                    .segments
                    .iter()
                    .filter(|id| model.segments.get(id).is_some_and(|s| s.channel == channel));
                model.delegators(replica, channel).next().is_some()
                    && own.all(|&id| model.replica_holds(replica, id))
            })
        };
        let loaded_for = self.since_pass(next.rose_at().unwrap_or(self.target().promoted_at));
        let is_blocked = model.channels(self.id).all(is_loaded)
            && loaded_for > self.model.settings.update_next_target_interval * 2;
        let wait = format!(
            "every shard has had its segments for {}, and next is not promoted",
            Span(loaded_for)
        );
        is_blocked.then(|| because(Cause::PromotionBlocked, None, wait))?
    }

    fn target_churn(&self) -> Option<Diagnosis> {
        let count =
            Some(self.target().replaced_since_promotion).filter(|&count| count >= REPEATS - 1)?;
        let wait = format!(
            "next has been replaced {count} times since the last promotion, each time before it had loaded"
        );
        because(Cause::TargetChurn, Some(Subject::collection(self.id)), wait)
    }

    fn lagging_replica(&self) -> Option<Diagnosis> {
        let (model, patience) = (self.model, self.history.patience);
        if self.is_promotion_overdue() || self.symptom.age <= patience {
            return None;
        }
        let replicas = self.collection.replicas.iter();
        let mut shards = replicas.flat_map(|r| model.channels(self.id).map(move |c| (r, c)));
        let (replica, channel) = shards.find(|&(replica, channel)| {
            let is_behind =
                |(_, own): (_, &Delegator)| self.since_pass(own.view_changed_at) > patience;
            // A delegator that has only just started has had no time to fall behind.
            match model.serving(replica, channel) {
                Some(serving) => is_behind(serving),
                None => model.delegators(replica, channel).all(is_behind),
            }
        })?;
        let wait = format!(
            "current advances, while {} is not ready for any next target on {channel}",
            replica.id
        );
        because(Cause::LaggingReplica, Some(Subject::channel(channel)), wait)
    }
}
