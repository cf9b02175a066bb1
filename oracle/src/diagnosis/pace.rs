//! The causes that come down to how fast things happen.

use shardstorm_types::event::TaskKind;
use shardstorm_types::{Cause, ErrorCode, Span, Subject};

use super::{Diagnosis, REPEATS, Stall, because};
use crate::changes::Pending;
use crate::checks::subject_of;
use crate::repair_clock::Obstacles;

impl Stall<'_> {
    /// The segment checker can release only between a pull and the next promotion.
    pub(super) fn release_starved(&self) -> Option<Diagnosis> {
        let (model, settings) = (self.model, &self.model.settings);
        let is_outpaced = settings.update_next_target_interval
            <= (settings.dist_pull_interval + model.timers.latency * 4)
                .max(settings.check_segment_interval)
                * 2;
        let is_read =
            |segment, channel| model.all_delegators(channel).any(|(_, d)| d.has_in_view(segment));
        let is_being_released = model.coord.tasks_of(self.id).any(|(_, task)| {
            matches!(task.facts.kind, TaskKind::Release | TaskKind::ReleaseGrowing)
        });
        let has_waited = model.now.since(self.symptom.advanced_at) > model.timers.reaction;
        if !is_outpaced || !has_waited || is_being_released || self.is_promotion_overdue() {
            return None;
        }
        let mut unwanted =
            crate::memory::resident_of(self.id, model).filter(|&(segment, channel)| {
                let is_flushed =
                    || model.all_delegators(channel).any(|(_, d)| d.growing.contains_key(&segment));
                match self.collection.live.contains(&segment) {
                    true => is_flushed() && is_read(segment, channel),
                    false => model.segments.contains_key(&segment) && !is_read(segment, channel),
                }
            });
        let (segment, channel) = unwanted.next()?;
        let wait = format!(
            "{segment} is not released, because current gets a new version every {}, and each round of the segment checker finds the delegator's last report behind it",
            Span(settings.update_next_target_interval)
        );
        because(Cause::ReleaseStarved, Some(Subject::segment(channel, segment)), wait)
    }

    pub(super) fn flapping(&self) -> Option<Diagnosis> {
        // Moves hold up no change but a drain. They only keep a cluster from coming to rest.
        if self.symptom.pending.is_some() {
            return None;
        }
        let mut moves = self.history.moves.running(REPEATS + 1, self.model.now);
        let (_, count, task) = moves.find(|(_, _, task)| self.is_own(task))?;
        let wait = format!(
            "the task to {} has moved the same data again, which makes {count} moves with no change of nodes",
            self.model.describe(task)
        );
        because(Cause::Flapping, Some(subject_of(None, task)), wait)
    }

    /// Loads that fetch data, but too slowly for their timeout, and so start again from nothing.
    pub(super) fn loads_time_out(&self) -> Option<Diagnosis> {
        let failing = self.history.failures.running(REPEATS - 1, self.model.now);
        let cut = failing.filter(|(_, _, (task, error))| {
            (task.kind, *error) == (TaskKind::Load, ErrorCode::DeadlineExceeded)
                && self.is_own(task)
                && self.timed_out_for_transfer(task)
        });
        let count = Some(cut.count()).filter(|&count| count > 0)?;
        let wait = format!(
            "loads are cut again and again at the task timeout of {} ({count} of them), and each time fetch their data anew",
            Span(self.model.settings.segment_task_timeout)
        );
        because(Cause::LoadsTimeOut, None, wait)
    }

    /// Whether loads can be what this stall waits for. A copy that no target has needs none to go.
    fn may_wait_for_loads(&self) -> bool {
        let Some(Pending::NotFreed(_, segment, _)) = self.symptom.pending else { return true };
        self.is_promotion_overdue()
            || self.model.locations.loaders(segment).next().is_some()
            || self.collection.next.as_ref().is_some_and(|next| next.contains(segment))
    }

    /// Whether the change has had more time, with no load in flight and no setback, than all of
    /// Milvus's timers can take. A quicker cluster would then be no help.
    fn has_had_its_time(&self) -> bool {
        let Self { model, collection, .. } = *self;
        let set_back_at = Obstacles::of(model).set_back_at(&[self.id]).max(collection.built_at);
        let timers = model.timers.reaction * REPEATS
            + model.timers.regrouping
            + model.settings.next_target_survive_time;
        self.symptom.idle.min(model.now.since(set_back_at)) > timers
    }

    pub(super) fn too_slow(&self) -> Option<Diagnosis> {
        if self.has_had_its_time() {
            return None;
        }
        let (model, collection) = (self.model, self.collection);
        let reaction =
            model.timers.reaction.max(self.model.settings.slowest_checker_interval() * REPEATS);
        let is_recent = |at| model.now.since(at) <= reaction;
        let loads = model.nodes.values().flat_map(|node| node.loads.values());
        let fetching = loads
            .filter(|load| model.is_advancing(load) && load.channel.collection == self.id)
            .count();
        let is_queued = || {
            let mut own = model.coord.tasks_of(self.id).map(|(_, task)| task);
            own.any(|task| self.waits_for_transfer(&task.facts, task.sent_at.is_none()))
        };
        let may_wait = self.may_wait_for_loads();
        let advanced_at = self.symptom.advanced_at;
        let load_ended_at = if may_wait { collection.load_ended_at } else { advanced_at };
        let steps = [
            (advanced_at, "it last got a step further"),
            (model.hindered_at(&[self.id]).min(model.now), "a fault ended"),
            (model.nodes_changed_at(&[self.id]), "a node came or went"),
            (collection.built_at.min(model.now), "an index was being built"),
            (load_ended_at, "its last load ended"),
        ];
        let (at, what) = steps.into_iter().rev().max_by_key(|&(at, _)| at)?;
        let wait = match fetching {
            1.. if may_wait => format!("loads are still fetching their data ({fetching} of them)"),
            _ if is_queued() => "its tasks wait for loads that are fetching their data".to_owned(),
            _ if is_recent(at) => format!(
                "{what} only {} ago, and Milvus's timers may take {} from there",
                Span(model.now.since(at)),
                Span(reaction)
            ),
            _ => return None,
        };
        because(Cause::TooSlow, None, wait)
    }
}
