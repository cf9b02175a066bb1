//! Which collections each loop has to look at again, so that cost follows change.
//!
//! Milvus's checkers walk every collection in every round. A round on a collection that has not
//! changed offers only tasks that were rejected before, so it is left out here.
//!
//! Milvus has no such file: this only saves the simulation time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use shardstorm_platform::Latch;
use shardstorm_types::CollectionId;

/// A loop that looks at changed collections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subscriber {
    SegmentChecker,
    ChannelChecker,
    LeaderChecker,
    BalanceChecker,
    ReplicaObserver,
}

#[derive(Default)]
pub(crate) struct Changes {
    inboxes: [Inbox; 5],
    /// For each collection that somebody follows, what opens at its next change.
    watched: BTreeMap<CollectionId, Arc<Latch>>,
    /// Whether some collection has become due since the loops were last woken.
    pub(crate) is_unannounced: bool,
}

#[derive(Default)]
struct Inbox {
    due: BTreeSet<CollectionId>,
    follows_versions: BTreeSet<CollectionId>,
}

impl Changes {
    /// The collection's targets, replicas, tasks or distribution now hold something else.
    pub(crate) fn note_content(&mut self, id: CollectionId) {
        if let Some(latch) = self.watched.remove(&id) {
            latch.open();
        }
        for inbox in &mut self.inboxes {
            self.is_unannounced |= inbox.due.insert(id);
        }
    }

    /// Only target versions have changed, as they do every few seconds in a collection at rest.
    pub(crate) fn note_versions(&mut self, id: CollectionId) {
        for inbox in self.inboxes.iter_mut().filter(|inbox| inbox.follows_versions.contains(&id)) {
            self.is_unannounced |= inbox.due.insert(id);
        }
    }

    /// Says whether a mere change of versions could alter what the subscriber has just decided.
    pub(crate) fn follow_versions(
        &mut self,
        subscriber: Subscriber,
        id: CollectionId,
        follows: bool,
    ) {
        let followed = &mut self.inboxes[subscriber as usize].follows_versions;
        match follows {
            true => followed.insert(id),
            false => followed.remove(&id),
        };
    }

    pub(crate) fn next_change(&mut self, id: CollectionId) -> Arc<Latch> {
        self.watched.entry(id).or_default().clone()
    }

    pub(crate) fn has_due(&self, subscriber: Subscriber) -> bool {
        !self.inboxes[subscriber as usize].due.is_empty()
    }

    pub(crate) fn take_due(&mut self, subscriber: Subscriber) -> BTreeSet<CollectionId> {
        std::mem::take(&mut self.inboxes[subscriber as usize].due)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::LoadStatus;
    use crate::fixture::{DOCS, Fixture};

    fn due(fixture: &mut Fixture) -> Vec<CollectionId> {
        fixture.cluster.changes.take_due(Subscriber::SegmentChecker).into_iter().collect()
    }

    /// One loaded collection beside a hundred others, with nothing due.
    fn at_rest() -> Fixture {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        fixture
            .cluster
            .collections
            .extend((2..=101).map(|id| (CollectionId(id), Default::default())));
        fixture.current(1, &[7]).next(2, &[7]).copy(1, 7);
        due(&mut fixture);
        fixture
    }

    #[test]
    fn a_change_makes_only_its_own_collection_due() {
        let mut fixture = at_rest();
        assert_eq!(due(fixture.next(3, &[7, 8])), [DOCS]);
        assert_eq!(due(fixture.copy(2, 8)), [DOCS]);
        assert_eq!(due(&mut fixture), []);
    }

    #[test]
    fn a_new_version_of_the_same_target_is_due_only_for_those_that_follow_versions() {
        let mut fixture = at_rest();
        assert_eq!(due(fixture.next(3, &[7])), []);
        fixture.cluster.changes.follow_versions(Subscriber::SegmentChecker, DOCS, true);
        assert_eq!(due(fixture.next(4, &[7])), [DOCS]);
    }

    #[test]
    fn a_new_load_status_is_a_change() {
        let mut fixture = at_rest();
        fixture.cluster.change_collection(DOCS, |docs| docs.status = LoadStatus::Loading);
        assert_eq!(due(&mut fixture), [DOCS]);
    }
}
