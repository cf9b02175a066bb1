//! What one QueryCoord process knows: its nodes, their distributions, and the replicas.
//!
//! Its distributions cannot be read. They are taken to be what the nodes showed one pull earlier.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::event::{CoordEvent, ReplicaFacts, Report};
use shardstorm_types::{CollectionId, Host, NodeId, Timestamp};
use tokio::time::Instant;

use super::Events;
use super::tasks::Tasks;

#[derive(Default)]
pub(super) struct Coord {
    pub(super) is_ready: bool,
    pub(super) is_paused: bool,
    pub(super) tasks: Tasks,
    pub(super) pulled_at: Option<Instant>,
    known: BTreeMap<NodeId, Known>,
    lost: BTreeSet<NodeId>,
    replicas: BTreeMap<CollectionId, Vec<ReplicaFacts>>,
}

#[derive(Default)]
struct Known {
    reported: Report,
    /// What the next pull will bring.
    upcoming: Option<Report>,
}

impl Coord {
    /// Returns whether they have changed.
    pub(super) fn set_replicas(
        &mut self,
        collection: CollectionId,
        replicas: Vec<ReplicaFacts>,
        events: &mut Events,
    ) -> bool {
        let has_changed =
            self.replicas.insert(collection, replicas.clone()).as_ref() != Some(&replicas);
        if has_changed {
            events.push(Host::Coord, CoordEvent::ReplicasChanged { collection, replicas });
        }
        has_changed
    }

    pub(super) fn lose(&mut self, node: NodeId, events: &mut Events) {
        self.lost.insert(node);
        if self.known.remove(&node).is_some() {
            events.push(Host::Coord, CoordEvent::NodeLost { node });
        }
    }

    /// `answers` has the nodes that would answer a pull now.
    pub(super) fn pull(&mut self, mut answers: BTreeMap<NodeId, Report>, events: &mut Events) {
        for &node in answers.keys().filter(|node| !self.lost.contains(node)) {
            self.known.entry(node).or_insert_with(|| {
                events.push(Host::Coord, CoordEvent::NodeJoined { node });
                Known::default()
            });
        }
        for (&node, known) in &mut self.known {
            let Some(answer) = answers.remove(&node) else {
                events.push(Host::Coord, CoordEvent::DistPullFailed { node });
                continue;
            };
            let whole = known.upcoming.replace(answer.clone()).unwrap_or(answer);
            let report = Report {
                segments: changes(&known.reported.segments, &whole.segments),
                delegators: changes(&known.reported.delegators, &whole.delegators),
            };
            known.reported = whole;
            // Only `report-stale` asks when a pull began, and that cannot be checked here.
            let begun_at = Timestamp::default();
            let pulled = CoordEvent::DistPulled { node, begun_at, report: Some(report) };
            events.push(Host::Coord, pulled);
        }
    }
}

fn changes<K: Copy + PartialEq, V: Clone + PartialEq>(
    before: &[(K, Option<V>)],
    after: &[(K, Option<V>)],
) -> Vec<(K, Option<V>)> {
    let gone = before.iter().filter(|(key, _)| after.iter().all(|(own, _)| own != key));
    let changed = after.iter().filter(|entry| !before.contains(entry)).cloned();
    changed.chain(gone.map(|&(key, _)| (key, None))).collect()
}
