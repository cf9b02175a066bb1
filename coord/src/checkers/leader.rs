//! The leader checker: it makes each delegator's routes agree with dist.
//!
//! This is how a new delegator learns of the segments that are already loaded.
//!
//! Models `querycoordv2/checkers/leader_checker.go`.

use shardstorm_types::event::{TaskFacts, TaskKind};

use super::{Checker, Decision, Round};
use crate::cluster::{InOrder, Subscriber};

pub(super) struct LeaderChecker;

impl Checker for LeaderChecker {
    const NAME: &str = "leader checker";
    const SUBSCRIBER: Subscriber = Subscriber::LeaderChecker;

    fn check(&mut self, round: &mut Round<'_>) -> Decision {
        route_changes(round).into()
    }
}

fn route_changes(round: &Round<'_>) -> Vec<TaskFacts> {
    let mut tasks = Vec::new();
    for replica in round.changed.iter().flat_map(|&id| round.cluster.replicas(id)) {
        for (node, channel, view) in
            replica.all_delegators().filter(|&(node, ..)| replica.replica.is_rw(node))
        {
            let mut routes = InOrder::new(view.routes.as_slice());
            let newest = replica.by_segment().filter_map(|copies| copies.last());
            for holding in newest.filter(|holding| holding.channel == channel) {
                if routes.get(holding.segment).and_then(|&(_, worker)| worker) != Some(holding.node)
                    && replica.collection.wants(holding.segment)
                {
                    let task =
                        replica.segment_task(TaskKind::SetRoute, channel, holding.segment, node);
                    tasks.push(TaskFacts { source: Some(holding.node), ..task });
                }
            }
            // A route to a dead node thus stays for as long as a target wants its segment.
            let mut wanted = replica.collection.sizes_in_order();
            for &segment in view.routes.keys() {
                if wanted(segment).is_none() && replica.copies_of(segment).is_empty() {
                    tasks.push(replica.segment_task(TaskKind::RemoveRoute, channel, segment, node));
                }
            }
        }
    }
    tasks
}

#[cfg(test)]
mod tests {
    use shardstorm_types::NodeId;

    use super::*;
    use crate::fixture::{Fixture, summary};

    #[test]
    fn a_route_is_pointed_at_the_newest_copy() {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        fixture.next(1, &[7]).copy(1, 7).copy(2, 7).delegator(1, 1, &[(7, 1)]);
        let tasks = route_changes(&fixture.round());
        assert_eq!(summary(&tasks), ["set-route segment 7 on node 1"]);
        assert_eq!(tasks[0].source, Some(NodeId(2)));
    }

    #[test]
    fn a_route_goes_only_when_its_segment_is_neither_wanted_nor_loaded() {
        let mut fixture = Fixture::new(&[&[1]]);
        fixture.next(1, &[7]).copy(1, 8).delegator(1, 1, &[(7, 5), (8, 1), (9, 1)]);
        assert_eq!(summary(&route_changes(&fixture.round())), ["remove-route segment 9 on node 1"]);
    }
}
