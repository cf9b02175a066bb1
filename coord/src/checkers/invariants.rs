//! What must hold of a task that a checker offers. A breach is a `panic` finding.
//!
//! This reads the nodes' reports themselves, and none of the indexes that the checkers use.

use shardstorm_types::event::{TaskFacts, TaskKind};
use shardstorm_types::{InUseTest, NodeId, SegmentId};

use super::Round;
use crate::cluster::{Collection, LeaderView, Replica, Target};

/// Each task has a reason in dist and the targets, and goes to a node that may take it.
pub(super) fn check_task(task: &TaskFacts, round: &Round<'_>, test: InUseTest) {
    let (cluster, id) = (round.cluster, task.channel.collection);
    let collection = cluster.collections.get(&id);
    let holder = task.source.unwrap_or(task.node);
    let replica =
        collection.and_then(|c| c.replicas.iter().find(|r| r.nodes().any(|n| n == holder)));
    assert_eq!(
        replica.map(|replica| replica.id),
        task.key.replica(),
        "the replica of the task to {task}"
    );
    let is_justified = match (collection.zip(replica), task.key.segment()) {
        (Some((collection, replica)), Some(segment)) => {
            is_segment_task_justified(task, segment, collection, replica, round, test)
        }
        (None, Some(segment)) => cluster.copy(holder, segment).is_some(),
        (Some((_, replica)), None) if task.kind == TaskKind::Watch => {
            views(task, replica, round).is_empty()
        }
        (_, None) => cluster.delegator(holder, task.channel).is_some(),
    };
    assert!(is_justified, "nothing calls for the task to {task}");
    let takers = match (task.kind, replica) {
        (TaskKind::Load | TaskKind::MoveSegment, Some(replica)) => &replica.workers.rw,
        (TaskKind::Watch | TaskKind::MoveChannel, Some(replica)) => {
            &replica.delegator_nodes(cluster.delegator_hosts).rw
        }
        _ => return,
    };
    let node = &cluster.nodes[&task.node];
    let is_move_allowed =
        |source| source != task.node && !node.is_stopping && node.exhausted_until <= round.now;
    assert!(
        takers.contains(&task.node) && task.source.is_none_or(is_move_allowed),
        "the task to {task} goes to a node that may not take it"
    );
}

fn views<'a>(task: &TaskFacts, replica: &Replica, round: &Round<'a>) -> Vec<&'a LeaderView> {
    replica.nodes().filter_map(|node| round.cluster.delegator(node, task.channel)).collect()
}

fn is_segment_task_justified(
    task: &TaskFacts,
    segment: SegmentId,
    collection: &Collection,
    replica: &Replica,
    round: &Round<'_>,
    test: InUseTest,
) -> bool {
    let (cluster, holder) = (round.cluster, task.source.unwrap_or(task.node));
    let lists =
        |target: Option<&Target>| target.is_some_and(|target| target.sizes.contains_key(&segment));
    let (in_next, in_current) =
        (lists(collection.next.as_deref()), lists(collection.current.as_deref()));
    let is_wanted = in_next || in_current;
    let version_on = |node: NodeId| cluster.copy(node, segment).map(|copy| copy.version);
    let (held, newest) = (version_on(holder), replica.nodes().filter_map(version_on).max());
    let route_of = |view: &LeaderView| view.routes.get(&segment).copied();
    let (own_view, views) =
        (cluster.delegator(task.node, task.channel), views(task, replica, round));
    match task.kind {
        TaskKind::Load => in_next && newest.is_none() && !views.is_empty(),
        TaskKind::Release => held.is_some() && !is_wanted && !views.is_empty(),
        TaskKind::ReleaseDuplicate => {
            let lets_go = |view: &&LeaderView| route_of(view) != Some(Some(holder));
            let is_free = match test {
                InUseTest::EveryDelegator => views.iter().all(lets_go),
                InUseTest::FirstDelegator => views.iter().any(lets_go),
            };
            held.is_some() && held < newest && is_free
        }
        TaskKind::ReleaseGrowing => own_view.is_some_and(|view| {
            view.growing.contains_key(&segment)
                && view.target_version == collection.current_version_of(task.channel)
        }),
        TaskKind::MoveSegment => held.is_some() && is_wanted,
        TaskKind::SetRoute => {
            let is_news = own_view.is_some_and(|view| route_of(view) != Some(Some(holder)));
            held.is_some() && held == newest && is_wanted && is_news
        }
        TaskKind::RemoveRoute => {
            own_view.and_then(route_of).is_some() && newest.is_none() && !is_wanted
        }
        // The index checker asks the catalogue between its look at dist and its offer.
        _ => true,
    }
}
