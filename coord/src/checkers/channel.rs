//! The channel checker: it keeps one delegator for each channel in each replica.

use shardstorm_proto::event::{TaskFacts, TaskKey, TaskKind};

use super::Round;
use super::balance::Scores;
use super::segment::is_stray;
use crate::cluster::ReplicaDist;

pub(super) fn check(round: &mut Round<'_>) -> Vec<TaskFacts> {
    let mut tasks = Vec::new();
    for replica in round.cluster.replicas() {
        tasks.extend(lacks(&replica, round));
        tasks.extend(superseded(&replica));
    }
    for (&node, info) in &round.cluster.nodes {
        let strays =
            info.dist.delegators.keys().filter(|&&channel| is_stray(round.cluster, node, channel));
        let unsubscribe =
            |&id| TaskFacts::new(TaskKey::Channel(None, id), id, TaskKind::Unsubscribe, node);
        tasks.extend(strays.map(unsubscribe));
    }
    tasks
}

fn lacks(replica: &ReplicaDist<'_>, round: &mut Round<'_>) -> Vec<TaskFacts> {
    let wanted = replica.collection.next.iter().flat_map(|next| next.channels.keys().copied());
    let mut lacking: Vec<_> =
        wanted.filter(|&channel| replica.delegators(channel).next().is_none()).collect();
    if lacking.is_empty() {
        return Vec::new();
    }
    round.random.shuffle(&mut lacking);
    let mut scores = Scores::of_channels(replica, round);
    let watch = |channel| {
        // The assignment is forced, so an exhausted node will do.
        let node = scores.lowest(|_| true)?;
        scores.add(node, round.settings.collection_channel_factor);
        Some(replica.channel_task(TaskKind::Watch, channel, node))
    };
    lacking.into_iter().filter_map(watch).collect()
}

/// An older delegator goes once a newer one is serviceable.
fn superseded(replica: &ReplicaDist<'_>) -> Vec<TaskFacts> {
    let old = replica.all_delegators().filter(|&(_, channel, old)| {
        replica
            .delegators(channel)
            .any(|(_, new)| new.serviceable && new.watch_version > old.watch_version)
    });
    old.map(|(node, channel, _)| replica.channel_task(TaskKind::Unsubscribe, channel, node))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{Fixture, summary};

    #[test]
    fn a_channel_of_next_is_watched_once() {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        fixture.next(1, &[]);
        assert_eq!(summary(&check(&mut fixture.round())), ["watch on node 1"]);
        fixture.delegator(2, 1, &[]);
        assert_eq!(check(&mut fixture.round()), []);
    }

    #[test]
    fn the_older_delegator_stays_until_the_newer_is_serviceable() {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        fixture.next(1, &[]).delegator(1, 1, &[]);
        fixture.delegator(2, 1, &[]).serviceable = false;
        assert_eq!(check(&mut fixture.round()), []);
        fixture.delegator(2, 1, &[]);
        assert_eq!(summary(&check(&mut fixture.round())), ["unsubscribe on node 1"]);
    }
}
