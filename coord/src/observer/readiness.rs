//! Which delegators may be synced to the next target, and whether it may become current.
//!
//! Models `shouldUpdateCurrentTarget` in `querycoordv2/observers/target_observer.go`.

use std::collections::BTreeSet;
use std::sync::Arc;

use shardstorm_types::{ChannelId, CollectionId, MilvusSettings, NodeId, SegmentId, Timestamp};

use crate::cluster::{
    ByNode, Cluster, Collection, InOrder, LeaderView, LoadStatus, Progress, Replica, ReplicaDist,
    Target,
};

/// One look at a next target.
pub(super) struct Readiness {
    pub(super) next: Arc<Target>,
    /// These are synced even if other shards are not ready, which is how versions split.
    pub(super) ready: Vec<(NodeId, ChannelId)>,
}

impl Readiness {
    /// `None` if there is no next target, or if it is stale.
    pub(super) fn of(cluster: &Cluster, id: CollectionId) -> Option<Self> {
        let collection = cluster.collections.get(&id).filter(|c| !c.tracker.is_stale())?;
        let next = collection.next.clone().filter(|next| !next.channels.is_empty())?;
        let mut ready = Vec::new();
        for replica in &collection.replicas {
            for &channel in next.channels.keys() {
                ready.extend(
                    ready_delegators(cluster, replica, &next, channel).map(|node| (node, channel)),
                );
            }
        }
        Some(Self { next, ready })
    }

    /// Whether no delegator of the collection is left out.
    pub(super) fn is_unanimous(&self, cluster: &Cluster, id: CollectionId) -> bool {
        let ready: BTreeSet<_> = self.ready.iter().collect();
        let mut replicas = cluster.collections.get(&id).into_iter().flat_map(|c| &c.replicas);
        replicas.all(|replica| {
            self.next.channels.keys().all(|&channel| {
                let mut delegators = cluster.delegators(replica, channel).peekable();
                delegators.peek().is_some()
                    && delegators.all(|(node, _)| ready.contains(&(node, channel)))
            })
        })
    }

    /// The channels whose part of next may become current. One ready replica is enough.
    pub(super) fn promotable(
        &self,
        cluster: &Cluster,
        settings: &MilvusSettings,
    ) -> Vec<ChannelId> {
        let lacking = match self.next.channels.keys().next() {
            Some(channel) if settings.need_segment_data_ready => {
                cluster.dist(channel.collection).lacks(&self.next)
            }
            _ => Vec::new(),
        };
        let mut lacking = InOrder::new(&lacking);
        let allowed = self.next.channels.iter().filter(|&(channel, part)| {
            self.ready.iter().any(|(_, ready)| ready == channel)
                && part.sealed.iter().all(|&segment| lacking.get(segment).is_none())
        });
        allowed.map(|(&channel, _)| channel).collect()
    }
}

fn ready_delegators<'a>(
    cluster: &'a Cluster,
    replica: &'a Replica,
    next: &'a Target,
    channel: ChannelId,
) -> impl Iterator<Item = NodeId> {
    let known = ByNode::set_of(cluster.nodes.keys());
    let is_ready = move |view: &LeaderView| {
        let is_known = |worker: Option<_>| worker.is_some_and(|id| known[id]);
        (view.serviceable && view.target_version == next.version)
            || (!view.catching_up && view.workers(&next.channels[&channel].sealed).all(is_known))
    };
    cluster
        .delegators(replica, channel)
        .filter(move |(_, view)| is_ready(view))
        .map(|(node, _)| node)
}

pub(super) fn progress(cluster: &Cluster, id: CollectionId) -> Progress {
    let Some(Collection { replicas, next: Some(next), .. }) = cluster.collections.get(&id) else {
        return Progress::default();
    };
    let copies =
        |replica| next.sizes.len() - ReplicaDist::new(cluster, id, replica).lacks(next).len();
    let ready_channels = |replica| {
        let channels = next.channels.keys();
        channels
            .filter(|&&channel| ready_delegators(cluster, replica, next, channel).next().is_some())
            .count()
    };
    Progress {
        segments: next.sizes.len() - cluster.dist(id).lacks(next).len(),
        copies: replicas.iter().map(copies).sum(),
        ready_channels: replicas.iter().map(ready_channels).sum(),
    }
}

impl Collection {
    /// Promotes the present next target, which may not be the one that was checked. A stale one stays.
    pub(super) fn promote(&mut self) -> Option<&Target> {
        let next = self.next.take_if(|_| !self.tracker.is_stale())?;
        next.channels.keys().for_each(|&channel| self.retire(channel, &next));
        self.current = Some(next);
        self.status = LoadStatus::Loaded;
        self.current.as_deref()
    }

    /// A node is fetching the segment, or dist shows a copy of it that it did not show before.
    pub(crate) fn note_progress(&mut self, channel: ChannelId, segment: SegmentId, now: Timestamp) {
        if self.is_in_next(segment) {
            self.tracker.note_progress(channel, now);
        }
    }

    fn is_in_next(&self, segment: SegmentId) -> bool {
        self.next.as_ref().is_some_and(|next| next.sizes.contains_key(&segment))
    }

    /// Marks next stale if the segment is in it, and returns whether it is.
    pub(crate) fn mark_stale(&mut self, segment: SegmentId) -> bool {
        let is_in_next = self.is_in_next(segment);
        if is_in_next {
            self.tracker.mark_stale();
        }
        is_in_next
    }
}

#[cfg(test)]
mod conformance;

#[cfg(test)]
mod tests {
    use shardstorm_types::event::RefreshReason;
    use shardstorm_types::{Timestamp, Version};

    use super::*;
    use crate::fixture::{CH1, DOCS, Fixture};

    /// The nodes to sync, and whether promotion may follow.
    fn look(fixture: &Fixture) -> Option<(Vec<u64>, bool)> {
        let readiness = Readiness::of(&fixture.cluster, DOCS)?;
        let nodes = readiness.ready.iter().map(|(node, _)| node.0).collect();
        let promotable = readiness.promotable(&fixture.cluster, &fixture.settings);
        Some((nodes, promotable.len() == readiness.next.channels.len()))
    }

    fn ready_for_segment_7() -> Fixture {
        let mut fixture = Fixture::new(&[&[1]]);
        fixture.next(2, &[7]).copy(1, 7).delegator(1, 1, &[(7, 1)]);
        fixture
    }

    #[test]
    fn only_the_delegator_with_the_segment_is_synced_and_that_is_enough() {
        let mut fixture = Fixture::new(&[&[1], &[2]]);
        fixture.next(2, &[7]).copy(1, 7).delegator(1, 1, &[(7, 1)]);
        fixture.delegator(2, 1, &[]);
        assert_eq!(look(&fixture), Some((vec![1], true)));
    }

    #[test]
    fn a_third_segment_must_show_in_dist_and_in_the_view() {
        let mut fixture = Fixture::new(&[&[1]]);
        fixture.next(2, &[7, 8, 9]).copy(1, 7).copy(1, 8).delegator(1, 1, &[(7, 1), (8, 1)]);
        assert_eq!(look(&fixture), Some((vec![], false)));
        fixture.delegator(1, 1, &[(7, 1), (8, 1), (9, 1)]);
        assert_eq!(look(&fixture), Some((vec![1], false)));
        fixture.copy(1, 9);
        assert_eq!(look(&fixture), Some((vec![1], true)));
        assert_eq!(fixture.collection().promote().map(|current| current.sizes.len()), Some(3));
        assert!(fixture.collection().next.is_none());
    }

    #[test]
    fn a_ready_shard_is_synced_alone() {
        let mut fixture = ready_for_segment_7();
        let next = Arc::make_mut(fixture.collection().next.as_mut().unwrap());
        next.channels.insert(ChannelId::new(DOCS, 2), next.channels[&CH1].clone());
        assert_eq!(look(&fixture), Some((vec![1], false)));
    }

    #[test]
    fn a_shard_is_promoted_alone_only_onto_a_current_target() {
        let mut fixture = ready_for_segment_7();
        let next = fixture.collection().next.clone().unwrap();
        assert!(!fixture.collection().promote_shards(&next, &[CH1]));
        let collection = fixture.current(1, &[5]).collection();
        assert!(collection.promote_shards(&next, &[CH1]));
        assert_eq!(collection.current_version_of(CH1), Version(2));
        assert!(collection.wants(SegmentId(7)) && !collection.wants(SegmentId(5)));
    }

    #[test]
    fn a_delegator_that_is_catching_up_or_routes_to_a_lost_node_is_not_ready() {
        let mut fixture = ready_for_segment_7();
        fixture.delegator(1, 1, &[(7, 1)]).catching_up = true;
        assert_eq!(look(&fixture), Some((vec![], false)));
        fixture.delegator(1, 1, &[(7, 99)]);
        assert_eq!(look(&fixture), Some((vec![], false)));
    }

    #[test]
    fn progress_counts_segments_once_and_copies_for_each_replica() {
        let mut fixture = Fixture::new(&[&[1], &[2]]);
        fixture.next(2, &[7, 8]).copy(1, 7).copy(1, 8).copy(2, 7);
        fixture.delegator(1, 1, &[(7, 1), (8, 1)]);
        assert_eq!(
            progress(&fixture.cluster, DOCS),
            Progress { segments: 2, copies: 3, ready_channels: 1 }
        );
    }

    #[test]
    fn a_stale_next_is_neither_synced_nor_promoted() {
        let mut fixture = ready_for_segment_7();
        assert!(!fixture.collection().mark_stale(SegmentId(8)));
        assert_eq!(look(&fixture), Some((vec![1], true)));
        assert!(fixture.collection().mark_stale(SegmentId(7)));
        assert_eq!(look(&fixture), None);
        assert!(fixture.collection().promote().is_none());
    }

    #[test]
    fn a_next_that_still_names_the_lost_segment_goes_stale_again_until_a_pull_omits_it() {
        let mut fixture = ready_for_segment_7();
        let mut refresh_and_fail_to_load = |version, segments| {
            fixture.collection().tracker.begin_pull();
            let collection = fixture.next(version, segments).collection();
            let installed = Some((Version(version), Progress::default()));
            collection.tracker.end_pull(RefreshReason::Stale, installed, Timestamp(0));
            collection.mark_stale(SegmentId(7));
            collection.tracker.is_stale()
        };
        assert!(refresh_and_fail_to_load(3, &[7]));
        assert!(!refresh_and_fail_to_load(4, &[8]));
    }

    #[test]
    fn a_delegator_that_already_serves_next_is_ready_whatever_its_routes() {
        let mut fixture = ready_for_segment_7();
        fixture.delegator(1, 2, &[]);
        assert_eq!(look(&fixture), Some((vec![1], true)));
        fixture.delegator(1, 2, &[]).serviceable = false;
        assert_eq!(look(&fixture), Some((vec![], false)));
    }
}
