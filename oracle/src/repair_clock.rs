//! Counts the time that a repair or a drain takes with nothing in its way.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use shardstorm_types::{CollectionId, Timestamp};

use crate::model::ClusterModel;

/// What keeps a correct cluster from getting on, at one instant. It takes a walk over the loads,
/// so it is made once for all who ask.
pub(crate) struct Obstacles<'a> {
    model: &'a ClusterModel,
    /// The collections that have a load in flight.
    loading: BTreeSet<CollectionId>,
    /// Those with a task that has had no slot yet, which other collections' loads may fill.
    queued: BTreeSet<CollectionId>,
    /// When any node last had a load in flight.
    loaded_at: Timestamp,
    most_replicas: usize,
}

impl<'a> Obstacles<'a> {
    pub(crate) fn of(model: &'a ClusterModel) -> Self {
        let loads = model.nodes.values().flat_map(|node| node.loads.values());
        let loading: BTreeSet<_> = loads.map(|load| load.channel.collection).dedup().collect();
        let unsent = model.coord.busy.iter().filter(|(_, tasks)| tasks.unsent > 0);
        let ended_at = model.nodes.values().map(|node| node.load_ended_at).max();
        Self {
            model,
            queued: unsent.map(|(&id, _)| id).collect(),
            loaded_at: if loading.is_empty() { ended_at.unwrap_or_default() } else { model.now },
            loading,
            most_replicas: model.most_replicas(),
        }
    }

    pub(crate) fn lacks_nodes(&self, id: CollectionId) -> bool {
        self.model.collections.get(&id).is_some_and(|c| c.owed() > self.most_replicas)
            || self.model.has_empty_group(id)
    }

    /// When something last happened after which the work on these collections may have to start again.
    pub(crate) fn set_back_at(&self, ids: &[CollectionId]) -> Timestamp {
        let model = self.model;
        if ids.iter().any(|&id| self.lacks_nodes(id)) {
            return model.now;
        }
        let refused_at = ids.iter().filter_map(|id| Some(model.collections.get(id)?.refused_at));
        refused_at.fold(model.hindered_at(ids).max(model.nodes_changed_at(ids)), Timestamp::max)
    }

    /// When the work last waited for a load.
    fn loaded_at(&self, id: CollectionId) -> Timestamp {
        if self.queued.contains(&id) {
            self.loaded_at
        } else if self.loading.contains(&id) {
            self.model.now
        } else {
            self.model.collections.get(&id).map(|c| c.load_ended_at).unwrap_or_default()
        }
    }
}

/// A clock that stands still during loads, and starts again from zero after each setback.
#[derive(Clone, Copy)]
pub(crate) struct RepairClock {
    counted_to: Timestamp,
    used: Duration,
}

impl RepairClock {
    pub(crate) fn starting(now: Timestamp) -> Self {
        Self { counted_to: now, used: Duration::ZERO }
    }

    /// Counts up to the present, and returns how much has been used.
    pub(crate) fn count(&mut self, ids: &[CollectionId], obstacles: &Obstacles<'_>) -> Duration {
        let (now, round) = (obstacles.model.now, obstacles.model.timers.round);
        // It takes a round to hand out the next load.
        let loaded_at = ids.iter().map(|&id| obstacles.loaded_at(id) + round);
        let free_from = loaded_at.fold(self.counted_to, Timestamp::max);
        self.used = (self.used + now.since(free_from)).min(now.since(obstacles.set_back_at(ids)));
        self.counted_to = now;
        self.used
    }
}
