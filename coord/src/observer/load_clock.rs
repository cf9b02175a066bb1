//! Tells when a first load has gone without progress for too long.
//!
//! Models `observeTimeout` and `observePartitionLoadStatus` in
//! `querycoordv2/observers/collection_observer.go`.

use std::time::Duration;

use shardstorm_types::{CollectionId, Timestamp};

use crate::cluster::{Cluster, ReplicaDist, Target};

pub(crate) struct LoadClock {
    /// At the last look, and not the highest so far. So regaining what a lost node held is progress.
    loaded: usize,
    progressed_at: Timestamp,
    /// The collection's revision at the last look.
    revision: Option<u64>,
}

impl LoadClock {
    pub(crate) fn starting(now: Timestamp) -> Self {
        Self { loaded: 0, progressed_at: now, revision: None }
    }

    pub(crate) fn has_run_out(&self, timeout: Duration, now: Timestamp) -> bool {
        now.since(self.progressed_at) > timeout
    }

    /// Only what a delegator reports counts, so a segment that is being fetched is no progress.
    pub(crate) fn look(&mut self, cluster: &Cluster, id: CollectionId, now: Timestamp) {
        let Some(collection) = cluster.collections.get(&id) else { return };
        let Some(next) = &collection.next else { return };
        let revision = Some(cluster.changes.revision(id));
        if std::mem::replace(&mut self.revision, revision) == revision {
            return;
        }
        let loaded = cluster.all_replicas(id).map(|replica| loaded_in(&replica, next)).sum();
        let whole = (next.channels.len() + next.sizes.len()) * collection.replicas.len();
        // A whole load counts only once it is promoted, which stops this clock.
        if self.loaded < loaded && loaded < whole {
            self.progressed_at = now;
        }
        self.loaded = loaded;
    }
}

/// The channels for which the replica has a delegator, and the segments to which one has a route.
fn loaded_in(replica: &ReplicaDist<'_>, next: &Target) -> usize {
    let mut loaded = 0;
    for (&channel, part) in &next.channels {
        let mut views: Vec<_> = replica.delegators(channel).map(|(_, view)| view).collect();
        loaded += usize::from(!views.is_empty());
        views.retain(|view| !view.routes.is_empty());
        let mut workers: Vec<_> = views.iter().map(|view| view.workers(&part.sealed)).collect();
        for _ in part.sealed.iter().take_while(|_| !views.is_empty()) {
            let routes = workers.iter_mut().filter_map(|own| own.next().flatten());
            loaded += routes.count().min(1);
        }
    }
    loaded
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{DOCS, Fixture};

    /// The times of progress after each look, one a second, at a delegator with so many routes.
    fn progress_with(routes: &[usize]) -> Vec<u64> {
        let (mut fixture, mut clock) = (Fixture::new(&[&[1]]), LoadClock::starting(Timestamp(0)));
        fixture.next(1, &[7, 8, 9]);
        let look = |(second, &count): (u64, &usize)| {
            fixture.delegator(1, 0, &[(7, 1), (8, 1), (9, 1)][..count]);
            clock.look(&fixture.cluster, DOCS, Timestamp(second * 1000));
            clock.progressed_at.0 / 1000
        };
        (1..).zip(routes).map(look).collect()
    }

    #[test]
    fn any_rise_is_progress_even_after_a_fall() {
        assert_eq!(progress_with(&[0, 0, 2, 0, 1, 1]), [1, 1, 3, 3, 5, 5]);
    }

    #[test]
    fn the_last_route_is_no_progress_without_a_promotion() {
        assert_eq!(progress_with(&[2, 3, 3]), [1, 1, 1]);
    }
}
