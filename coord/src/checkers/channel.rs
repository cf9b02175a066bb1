//! The channel checker: it keeps one delegator for each channel in each replica.
//!
//! Models `querycoordv2/checkers/channel_checker.go`.

#[cfg(test)]
mod conformance;

use shardstorm_types::event::{TaskFacts, TaskKey, TaskKind};
use shardstorm_types::{CollectionId, NodeId, StuckReplica, WatchPlacement};

use super::{Checker, Decision, Round};
use crate::cluster::{Cluster, ReplicaDist, Subscriber};
use crate::hardened::stuck_replica;
use crate::policy::{ChannelPolicy, Successor};

pub(super) struct ChannelChecker {
    pub(super) policy: ChannelPolicy,
}

impl Checker for ChannelChecker {
    const NAME: &str = "channel checker";
    const SUBSCRIBER: Subscriber = Subscriber::ChannelChecker;

    fn check(&mut self, round: &mut Round<'_>) -> Decision {
        let (mut decision, mut stray) = (Decision::default(), Vec::new());
        let reloads = self.policy.stuck_replica == StuckReplica::Reload;
        for &id in round.changed {
            for replica in round.cluster.replicas(id) {
                decision.tasks.extend(lacks(&replica, self.policy.placement, round));
                decision.tasks.extend(unwanted(&replica));
                decision.tasks.extend(superseded(&replica, self.policy.successor, round));
                if reloads {
                    decision.tasks.extend(stuck_replica::unsubscriptions(&replica));
                }
                if reloads || replica.collection.next.is_none() {
                    decision.follows_versions.insert(id);
                }
            }
            stray.extend(strays(round.cluster, id));
        }
        stray.sort_by_key(|task| (task.node, task.channel));
        decision.tasks.extend(stray);
        decision
    }
}

/// Unsubscribes the delegators that belong to no replica.
fn strays(cluster: &Cluster, id: CollectionId) -> impl Iterator<Item = TaskFacts> {
    cluster.stray_nodes(id).into_iter().flat_map(move |node| {
        let own =
            cluster.dist(id).delegators.iter().filter(move |(_, nodes)| nodes.contains(&node));
        own.map(move |(&channel, _)| {
            TaskFacts::new(TaskKey::Channel(None, channel), channel, TaskKind::Unsubscribe, node)
        })
    })
}

/// A missing delegator goes to its log's node, if the replica has that.
fn lacks(
    replica: &ReplicaDist<'_>,
    placement: WatchPlacement,
    round: &mut Round<'_>,
) -> Vec<TaskFacts> {
    let wanted = replica.collection.next.iter().flat_map(|next| next.channels.keys().copied());
    let mut lacking: Vec<_> =
        wanted.filter(|&channel| replica.delegators(channel).next().is_none()).collect();
    if lacking.is_empty() {
        return Vec::new();
    }
    round.random.shuffle(&mut lacking);
    let (cluster, pending) = (round.cluster, round.pending());
    let load = |&id: &NodeId| {
        let node = cluster.nodes.get(&id).filter(|node| !node.is_stopping)?;
        Some((node.dist.delegators.len() as i64 + pending.total(id).delegators, id))
    };
    let hosts = &replica.replica.delegator_nodes(cluster.delegator_hosts).rw;
    let mut hosts: Vec<_> = hosts.iter().filter_map(load).collect();
    hosts.sort_unstable();
    let turns = match placement {
        // No task is open until the round ends, so each channel finds the same node emptiest.
        WatchPlacement::EachAlone => 1,
        WatchPlacement::InTurn => hosts.len(),
    };
    let mut emptiest = hosts.iter().take(turns).map(|&(_, node)| node).cycle();
    let watch = |channel| {
        let is_host = |owner: &NodeId| hosts.iter().any(|(_, node)| node == owner);
        let node = cluster.log_owner(channel).filter(is_host).or_else(|| emptiest.next())?;
        Some(replica.channel_task(TaskKind::Watch, channel, node))
    };
    lacking.into_iter().filter_map(watch).collect()
}

/// Unsubscribes the delegators of channels that are in neither target.
fn unwanted(replica: &ReplicaDist<'_>) -> impl Iterator<Item = TaskFacts> {
    let channels = replica.dist.delegators.keys().copied();
    channels.filter(|&channel| !replica.collection.wants_channel(channel)).flat_map(
        move |channel| {
            let remove =
                move |(node, _)| replica.channel_task(TaskKind::Unsubscribe, channel, node);
            replica.delegators(channel).map(remove)
        },
    )
}

/// The delegators that a newer one has replaced.
fn superseded(
    replica: &ReplicaDist<'_>,
    successor: Successor,
    round: &Round<'_>,
) -> Vec<TaskFacts> {
    let old = replica.all_delegators().filter(|&(_, channel, old)| {
        let Some((node, new)) = round.cluster.leader(replica.replica, channel) else {
            return false;
        };
        // A drain can move a channel back to the older delegator, and then both would be removed.
        let is_staying = || round.scheduler.move_source(replica.replica.id, channel) != Some(node);
        new.watch_version > old.watch_version
            && match successor {
                Successor::Leader => true,
                Successor::ServiceableLeader => new.serviceable,
                Successor::StayingLeader => new.serviceable && is_staying(),
            }
    });
    old.map(|(node, channel, _)| replica.channel_task(TaskKind::Unsubscribe, channel, node))
        .collect()
}

#[cfg(test)]
mod tests {
    use shardstorm_types::ChannelId;

    use super::*;
    use crate::fixture::{Fixture, LOGS, channel_move, summary};

    fn check(fixture: &Fixture) -> Vec<TaskFacts> {
        ChannelChecker { policy: fixture.policy.channels }.check(&mut fixture.round()).tasks
    }

    #[test]
    fn a_channel_of_next_is_watched_once() {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        fixture.next(1, &[]);
        assert_eq!(summary(&check(&fixture)), ["watch on node 1"]);
        fixture.delegator(2, 1, &[]);
        assert_eq!(check(&fixture), []);
    }

    #[test]
    fn a_replica_gives_up_its_view_only_with_no_room_and_another_that_serves() {
        let tasks = |room, is_other_serviceable| {
            let mut fixture = Fixture::new(&[&[1], &[2]]);
            fixture.policy.channels.stuck_replica = StuckReplica::Reload;
            fixture.current(2, &[8]).next(3, &[8]).copy(1, 8).copy(2, 7).room(2, room);
            fixture.delegator(1, 2, &[(8, 1)]).serviceable = is_other_serviceable;
            fixture.delegator(2, 1, &[(7, 2)]);
            summary(&check(&fixture))
        };
        assert_eq!(tasks(0, true), ["unsubscribe on node 2"]);
        assert!(tasks(1, true).is_empty() && tasks(0, false).is_empty());
    }

    #[test]
    fn the_older_delegator_stays_until_the_newer_is_serviceable() {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        fixture.next(1, &[]).delegator(1, 1, &[]);
        fixture.delegator(2, 1, &[]).serviceable = false;
        assert_eq!(check(&fixture), []);
        fixture.delegator(2, 1, &[]);
        assert_eq!(summary(&check(&fixture)), ["unsubscribe on node 1"]);
    }

    #[test]
    fn of_two_that_cannot_serve_milvus_removes_the_older() {
        let tasks = |rule| {
            let mut fixture = Fixture::new(&[&[1, 2]]);
            fixture.policy.channels.successor = rule;
            fixture.next(1, &[]).delegator(1, 1, &[]).serviceable = false;
            fixture.delegator(2, 1, &[]).serviceable = false;
            summary(&check(&fixture))
        };
        assert_eq!(tasks(Successor::Leader), ["unsubscribe on node 1"]);
        assert!(tasks(Successor::ServiceableLeader).is_empty());
        assert!(tasks(Successor::StayingLeader).is_empty());
    }

    #[test]
    fn a_delegator_that_is_being_moved_away_supersedes_none() {
        let tasks = |rule| {
            let mut fixture = Fixture::new(&[&[1, 2]]);
            fixture.policy.channels.successor = rule;
            fixture.next(1, &[]).delegator(1, 1, &[]);
            fixture.delegator(2, 1, &[]);
            fixture.add(channel_move(2, 1)).unwrap();
            summary(&check(&fixture))
        };
        assert_eq!(tasks(Successor::Leader), ["unsubscribe on node 1"]);
        assert!(tasks(Successor::StayingLeader).is_empty());
    }

    #[test]
    fn a_watch_passes_over_its_logs_node_once_that_is_stopping() {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        fixture.next(1, &[]).cluster.log_owners.insert(Default::default(), NodeId(2));
        assert_eq!(summary(&check(&fixture)), ["watch on node 2"]);
        fixture.node(2).is_stopping = true;
        assert_eq!(summary(&check(&fixture)), ["watch on node 1"]);
    }

    #[test]
    fn a_watch_goes_to_the_node_with_the_fewest_delegators_and_open_watches() {
        let mut fixture = Fixture::new(&[&[1, 2, 3]]);
        fixture.next(1, &[]).other_collection(LOGS, 1, &[]);
        assert_eq!(summary(&check(&fixture)), ["watch on node 2"]);
        let other = ChannelId::new(LOGS, 2);
        let open = TaskFacts::new(TaskKey::Channel(None, other), other, TaskKind::Watch, NodeId(2));
        fixture.add(open).unwrap();
        assert_eq!(summary(&check(&fixture)), ["watch on node 3"]);
    }
}
