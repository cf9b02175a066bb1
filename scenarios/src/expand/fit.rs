//! Adjusts values that were drawn independently and do not fit together.

use std::collections::BTreeMap;

use crate::schedule::{Action, Cluster, Collection, NodeCounts, Place, Schedule, Target, Workload};
use crate::steps::Reference;

/// Both count from 1.
pub(crate) fn wrap(number: u32, count: u32) -> u32 {
    (number - 1) % count + 1
}

pub(crate) fn most_replicas(cluster: &Cluster) -> u32 {
    NodeCounts { query: cluster.nodes, streaming: cluster.streaming_nodes }.most_replicas()
}

/// Drops the parts of a placement that name segments, nodes or replicas that do not exist.
pub(crate) fn places(collection: &mut Collection, nodes: u32) {
    collection.places.truncate(collection.segments.len());
    for place in &mut collection.places {
        place.shard = place.shard.map(|shard| wrap(shard, collection.shards));
        place.nodes.retain(|&number| number <= nodes);
    }
    if collection.places.iter().all(|place| *place == Place::default()) {
        collection.places.clear();
    }
    let named = &mut collection.replica_nodes;
    if named.len() != collection.replicas as usize || named.iter().flatten().any(|&n| n > nodes) {
        named.clear();
    }
}

/// Keeps the replicas within the nodes throughout the run.
///
/// A step that waits for a probe may happen at any later time or never. So every later step must
/// fit whether it has happened or not.
pub(crate) fn replicas_and_nodes(schedule: &mut Schedule) {
    let mut nodes_now = schedule.nodes_at_start();
    let mut replicas_now: Vec<_> = schedule.collections.iter().map(|c| c.replicas).collect();
    // How many collections have each number of replicas, so that a `scale` need not visit them all.
    let mut histogram = BTreeMap::<u32, usize>::new();
    replicas_now.iter().for_each(|&replicas| *histogram.entry(replicas).or_default() += 1);
    let (mut nodes_after_probe, mut replicas_after_probe) = (u32::MAX, 1);
    for step in &mut schedule.steps {
        let Action::Workload(workload) = &mut step.action else { continue };
        match workload {
            Workload::SetReplicas { collection, replicas, .. }
            | Workload::Load { collection, replicas: Some(replicas), .. } => {
                let most = nodes_now.most_replicas().min(nodes_after_probe);
                *replicas = most.min(*replicas);
                match step.when {
                    Some(_) => replicas_after_probe = replicas_after_probe.max(*replicas),
                    None => {
                        let now = &mut replicas_now[collection.0 as usize - 1];
                        *histogram.entry(*now).or_default() -= 1;
                        *histogram.entry(*replicas).or_default() += 1;
                        *now = *replicas;
                    }
                }
            }
            Workload::Scale { nodes, target, .. } => {
                let most = histogram.iter().rfind(|&(_, &collections)| collections > 0);
                *nodes = most.map_or(1, |(&most, _)| most).max(replicas_after_probe).max(*nodes);
                match step.when {
                    Some(_) => nodes_after_probe = nodes_after_probe.min(*nodes),
                    None => nodes_now = nodes_now.scaled(*target, *nodes),
                }
            }
            _ => {}
        }
    }
}

/// Wraps node numbers around the most nodes that the run ever has.
pub(crate) fn node_numbers(schedule: &mut Schedule) {
    let NodeCounts { query: nodes, streaming } = schedule.most_nodes();
    for step in &mut schedule.steps {
        step.action.visit(&mut |reference| {
            let Reference::Host(target) = reference else { return };
            *target = match *target {
                Target::StreamingNode(number) if streaming > 0 => {
                    Target::StreamingNode(wrap(number, streaming))
                }
                Target::StreamingNode(number) | Target::QueryNode(number) => {
                    Target::QueryNode(wrap(number, nodes))
                }
                other => other,
            };
        });
    }
}
