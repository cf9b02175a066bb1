//! Keeps a schedule valid when the shrinker or the planner changes it.

use std::collections::BTreeMap;

use shardstorm_types::{CollectionId, CollectionRange, ShardFilter};

use crate::expand::fit;
use crate::schedule::Schedule;

/// Remembers [`Schedule::most_shards`], so that many steps over many collections stay linear.
#[derive(Default)]
pub(crate) struct ShardCounts(BTreeMap<Option<CollectionRange>, u32>);

impl ShardCounts {
    pub(crate) fn most(&mut self, schedule: &Schedule, range: Option<CollectionRange>) -> u32 {
        *self.0.entry(range).or_insert_with(|| schedule.most_shards(range))
    }
}

impl Schedule {
    /// The most shards that any of these collections has. With no range, all of them count.
    pub fn most_shards(&self, range: Option<CollectionRange>) -> u32 {
        let collections = match range {
            Some(range) => &self.collections[range.first.0 as usize - 1..range.last.0 as usize],
            None => &self.collections,
        };
        collections.iter().map(|each| each.shards).fold(1, u32::max)
    }

    /// Also removes the steps that name only these collections. Another collection must remain.
    pub fn remove_collections(&mut self, gone: CollectionRange) {
        self.collections.drain(gone.first.0 as usize - 1..gone.last.0 as usize);
        let kept_up_to = |id: u64| id - id.min(gone.last.0).saturating_sub(gone.first.0 - 1);
        self.steps.retain_mut(|step| {
            let filter = step.action.filter();
            let Some(old) = filter.collections else { return true };
            let (first, last) = (kept_up_to(old.first.0 - 1) + 1, kept_up_to(old.last.0));
            let new = CollectionRange { first: CollectionId(first), last: CollectionId(last) };
            step.action.set_filter(ShardFilter { collections: Some(new), ..filter });
            first <= last
        });
    }

    /// Makes the steps and placements agree with counts and times that were lowered, so that the
    /// schedule can be saved as a case.
    pub fn normalize(&mut self) {
        let most = fit::most_replicas(&self.cluster);
        self.collections.iter_mut().for_each(|each| each.replicas = each.replicas.min(most));
        self.cluster.fit_pools();
        self.collections.iter_mut().for_each(|each| fit::places(each, self.cluster.nodes));
        let phases = self.phases;
        self.steps.retain(|step| step.at <= phases.last_start(step.action.kind()));
        let mut counts = ShardCounts::default();
        for index in 0..self.steps.len() {
            let filter = self.steps[index].action.filter();
            let shard = filter.shard.map(|at| fit::wrap(at, counts.most(self, filter.collections)));
            self.steps[index].action.set_filter(ShardFilter { shard, ..filter });
        }
        fit::replicas_and_nodes(self);
        fit::node_numbers(self);
    }
}
