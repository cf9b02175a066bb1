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

const SUBSCRIBERS: usize = 5;

#[derive(Default)]
pub(crate) struct Changes {
    marks: BTreeMap<CollectionId, Marks>,
    /// What each subscriber has yet to look at.
    due: [Vec<CollectionId>; SUBSCRIBERS],
    /// Whether some collection has become due since the loops were last woken.
    pub(crate) is_unannounced: bool,
    /// A setback is a change that can make an open task stale. They are numbered, and these are the
    /// last of all and the last that concerned the nodes.
    pub(crate) last_setback: u64,
    last_setback_of_nodes: u64,
}

#[derive(Default)]
struct Marks {
    revision: u64,
    last_setback: u64,
    is_due: [bool; SUBSCRIBERS],
    follows_versions: [bool; SUBSCRIBERS],
    /// If somebody follows the collection, what opens at its next change.
    watch: Option<Arc<Latch>>,
}

impl Marks {
    /// Returns whether it was not due for one of them.
    fn make_due(
        &mut self,
        id: CollectionId,
        subscribers: [bool; SUBSCRIBERS],
        due: &mut [Vec<CollectionId>; SUBSCRIBERS],
    ) -> bool {
        let before = self.is_due;
        for at in (0..SUBSCRIBERS).filter(|&at| subscribers[at] && !before[at]) {
            self.is_due[at] = true;
            due[at].push(id);
        }
        self.is_due != before
    }
}

impl Changes {
    /// The collection's targets, replicas, tasks or distribution now hold something else.
    pub(crate) fn note_content(&mut self, id: CollectionId) {
        let marks = self.marks.entry(id).or_default();
        marks.revision += 1;
        if let Some(latch) = marks.watch.take() {
            latch.open();
        }
        self.is_unannounced |= marks.make_due(id, [true; SUBSCRIBERS], &mut self.due);
    }

    /// Only target versions have changed, as they do every few seconds in a collection at rest.
    pub(crate) fn note_versions(&mut self, id: CollectionId) {
        let marks = self.marks.entry(id).or_default();
        self.is_unannounced |= marks.make_due(id, marks.follows_versions, &mut self.due);
    }

    /// The collection's replicas have changed, or its targets may have lost a segment. With no
    /// collection, the nodes have changed.
    pub(crate) fn note_setback(&mut self, id: Option<CollectionId>) {
        self.last_setback += 1;
        match id {
            Some(id) => self.marks.entry(id).or_default().last_setback = self.last_setback,
            None => self.last_setback_of_nodes = self.last_setback,
        }
    }

    pub(crate) fn last_setback_of(&self, id: CollectionId) -> u64 {
        self.marks.get(&id).map_or(0, |marks| marks.last_setback).max(self.last_setback_of_nodes)
    }

    /// Rises with each change of the collection's content.
    pub(crate) fn revision(&self, id: CollectionId) -> u64 {
        self.marks.get(&id).map_or(0, |marks| marks.revision)
    }

    /// Says whether a mere change of versions could alter what the subscriber has just decided.
    pub(crate) fn follow_versions(
        &mut self,
        subscriber: Subscriber,
        id: CollectionId,
        follows: bool,
    ) {
        self.marks.entry(id).or_default().follows_versions[subscriber as usize] = follows;
    }

    pub(crate) fn next_change(&mut self, id: CollectionId) -> Arc<Latch> {
        self.marks.entry(id).or_default().watch.get_or_insert_default().clone()
    }

    pub(crate) fn has_due(&self, subscriber: Subscriber) -> bool {
        !self.due[subscriber as usize].is_empty()
    }

    pub(crate) fn take_due(&mut self, subscriber: Subscriber) -> BTreeSet<CollectionId> {
        let due = self.due[subscriber as usize].drain(..);
        due.inspect(|&id| self.marks.entry(id).or_default().is_due[subscriber as usize] = false)
            .collect()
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
