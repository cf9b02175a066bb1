//! How long loads may take, and how much of the time the cluster has had none.

use std::time::Duration;

use shardstorm_types::Bytes;

use super::ClusterModel;
use super::node::Load;

/// Loads vary at random and share threads, so one is given this many times its fair time.
const SLACK: f64 = 10.0;

/// The worst that the driver has given any node.
#[derive(Clone, Copy, Debug)]
pub struct LoadPace {
    /// Resident bytes a second.
    pub speed: Bytes,
    pub overhead: Duration,
}

#[derive(Default)]
pub(crate) struct Loading {
    /// `None` if it is not known, as on real Milvus.
    pub(crate) pace: Option<LoadPace>,
    /// The most loads that the cluster has had in flight at once.
    most_at_once: usize,
    /// The time without a load, up to the start of the last one.
    idle: Duration,
}

impl ClusterModel {
    /// `self` is the state just before the load begins.
    pub(super) fn note_load(&mut self) {
        let in_flight = self.locations.load_count();
        self.loading.most_at_once = self.loading.most_at_once.max(in_flight + 1);
        self.loading.idle = self.time_without_loads();
    }

    /// Since the run began. The round that it takes to hand out the next load does not count.
    pub(crate) fn time_without_loads(&self) -> Duration {
        let is_loading = self.locations.load_count() > 0;
        let busy_until = if is_loading { self.now } else { self.load_ended_at + self.timers.round };
        self.loading.idle + self.now.since(busy_until)
    }

    /// Whether the load is fetching its data, and its bytes account for the time that this takes.
    pub(crate) fn is_advancing(&self, load: &Load) -> bool {
        // The oracle does not know by how much a fault slows a load.
        let pace = self.loading.pace.filter(|_| !self.faults.was_any_since(load.since));
        let is_overdue = pace.is_some_and(|LoadPace { speed, overhead }| {
            let alone_s = load.reserved.0 as f64 / speed.0 as f64 + overhead.as_secs_f64();
            let taken = self.now.since(load.since).saturating_sub(self.timers.reaction);
            taken.as_secs_f64() > alone_s * self.loading.most_at_once as f64 * SLACK
        });
        load.is_fetching && !is_overdue
    }
}
