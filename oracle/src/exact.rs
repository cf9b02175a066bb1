//! Whether the cluster holds just what it should, and is at rest.

use shardstorm_types::event::ReplicaFacts;
use shardstorm_types::{Bytes, CollectionId, Subject};

use crate::checks::subject_of;
use crate::memory::{resident, retained};
use crate::model::{ClusterModel, Collection};

/// One way in which a collection is not exact, with a sentence about it.
type Flaw = (Subject, String);

/// The gravest come first. Each collection that is not exact has at least one.
pub(crate) fn flaws(model: &ClusterModel) -> impl Iterator<Item = Flaw> {
    (model.loaded().filter_map(|(id, collection)| missing(id, collection, model)))
        .chain(surplus(model))
        .chain(unrest(model))
        .chain(unfinished_operations(model))
}

fn missing(id: CollectionId, collection: &Collection, model: &ClusterModel) -> Option<Flaw> {
    if let Some(channel) = model.unreadable_shard(id) {
        return Some((Subject::channel(channel), format!("a replica does not serve {channel}")));
    }
    let lacking_index = || {
        model.copies(id).find_map(|(segment, node, copy)| {
            let index =
                collection.indexes.iter().find(|index| !copy.indexes.contains_key(index))?;
            let subject = Subject::segment(copy.channel, segment).on(node);
            Some((subject, format!("{segment} on {} lacks {index}", model.name(node))))
        })
    };
    let mut replicas = collection.replicas.iter();
    replicas.find_map(|replica| unread(collection, replica, model)).or_else(lacking_index)
}

/// A live segment that the replica lacks, or leaves out of its reads.
fn unread(collection: &Collection, replica: &ReplicaFacts, model: &ClusterModel) -> Option<Flaw> {
    collection.live.iter().find_map(|&segment| {
        let channel = model.segments[&segment].channel;
        let what = match model.serving(replica, channel) {
            _ if !model.replica_holds(replica, segment) => "lacks",
            Some((_, delegator)) if delegator.has_in_view(segment) => return None,
            _ => "does not read",
        };
        Some((Subject::segment(channel, segment), format!("{} {what} {segment}", replica.id)))
    })
}

fn surplus(model: &ClusterModel) -> impl Iterator<Item = Flaw> {
    let kept = resident(model).into_iter().filter_map(|(segment, channel)| {
        let (node, bytes) = retained(segment, channel, model)
            .into_iter()
            .find(|&(_, bytes)| bytes > Bytes::ZERO)?;
        let subject = Subject::segment(channel, segment).on(node);
        Some((subject, format!("{} retains {bytes} of {segment}", model.name(node))))
    });
    let delegators = model
        .nodes
        .iter()
        .flat_map(|(&id, node)| node.delegators.iter().map(move |each| (id, each)));
    let spare = delegators.filter_map(|(node, (&channel, delegator))| {
        let replica = model.replica_of(channel.collection, node);
        let serving = replica.and_then(|replica| model.serving(replica, channel));
        let (subject, name) = (Subject::channel(channel).on(node), model.name(node));
        if serving.is_none_or(|(serving, _)| serving != node) {
            return Some((subject, format!("{name} runs a spare delegator of {channel}")));
        }
        let (segment, _) =
            delegator.routes.iter().find(|&(&id, &worker)| !model.holds(worker, id))?;
        let text = format!(
            "the delegator of {channel} on {name} keeps a route to {segment}, which is gone"
        );
        Some((subject, text))
    });
    kept.chain(spare)
}

fn unrest(model: &ClusterModel) -> impl Iterator<Item = Flaw> {
    let tasks = model.coord.tasks.iter().map(|(&id, task)| {
        let text = format!("a task to {} is open", model.describe(&task.facts));
        (subject_of(Some(id), &task.facts), text)
    });
    let loads = model.nodes.iter().flat_map(move |(&id, node)| {
        node.loads.iter().map(move |(&segment, load)| {
            let subject = Subject::segment(load.channel, segment).on(id);
            (subject, format!("{} has memory reserved for {segment}", node.host))
        })
    });
    tasks.chain(loads)
}

/// A cluster has not converged while a load, a release or a drain is unfinished.
fn unfinished_operations(model: &ClusterModel) -> impl Iterator<Item = Flaw> {
    let requests = model.collections.iter().filter_map(|(&id, collection)| {
        let what = match collection.asked {
            Some(_) => "has not been accepted",
            None if collection.replicas.len() != collection.owed() => "has not been carried out",
            None => return None,
        };
        Some((Subject::collection(id), format!("a request to load or release {id} {what}")))
    });
    let draining = model.nodes.iter().filter(|(_, node)| node.draining_since.is_some());
    let drains = draining.flat_map(|(&id, node)| {
        node.channels().map(move |channel| {
            (Subject::channel(channel).on(id), format!("{} is still being drained", node.host))
        })
    });
    requests.chain(drains)
}
