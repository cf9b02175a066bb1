//! The causes that come down to memory or to the number of nodes.

use std::cell::{LazyCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::event::{DelegatorLoad, ReplicaFacts};
use shardstorm_types::{Bytes, Cause, NodeId, SegmentId, Subject};

use super::history::Refusal;
use super::steps::Steps;
use super::{Diagnosis, REPEATS, Stall, because};
use crate::memory::{resident_on, retained};
use crate::model::{Node, SegmentCopy};

impl Stall<'_> {
    pub(super) fn out_of_room(&self) -> Option<Diagnosis> {
        let refusals = self.history.refusals.running(REPEATS, self.model.now);
        let own = refusals.filter(|(_, _, refusal)| refusal.channel.collection == self.id);
        // Thousands of loads can be refused, and a node's sum is the same for each of them.
        let sums = RefCell::new(BTreeMap::new());
        let kept_on =
            |node| *sums.borrow_mut().entry(node).or_insert_with(|| self.kept_for_promotion(node));
        let steps = LazyCell::new(|| Steps::of(self.collection, self.model));
        let judged = own.filter_map(|(&segment, count, refusal)| {
            // No order of loads could free the inputs of the segment's own step first.
            let own_inputs = LazyCell::new(|| steps.inputs_with(segment));
            let needed_on = |node| -> Bytes {
                let copies = own_inputs.iter().filter_map(|&id| self.model.copy(node, id));
                copies.map(SegmentCopy::total).sum()
            };
            self.judge_refusal(segment, count, *refusal, |node| {
                kept_on(node).saturating_sub(needed_on(node))
            })
        });
        let found = judged.min_by_key(|diagnosis| diagnosis.cause);
        let found = found.map(|found| self.with_shortfall(found, kept_on));
        found.or_else(|| self.no_room_for_delegator()).or_else(|| self.out_of_nodes())
    }

    fn no_room_for_delegator(&self) -> Option<Diagnosis> {
        let model = self.model;
        let refusals = self.history.delegator_refusals.running(REPEATS, model.now);
        let mut own = refusals.filter(|(channel, ..)| channel.collection == self.id);
        own.find_map(|(&channel, count, &(id, what, need))| {
            let (node, replica) = (model.nodes.get(&id)?, self.collection.replica_of(id)?);
            let is_watch = what == DelegatorLoad::Watch;
            // A refused move blocks nothing, unless the delegator is on a node that must be drained.
            let stays = |(host, _)| replica.delegator_hosts.contains(&host);
            if self.fits(node, need, node.reserved)
                || (is_watch && model.delegators(replica, channel).any(stays))
            {
                return None;
            }
            let has_room = |other: &&NodeId| {
                is_watch && model.nodes.get(other).is_some_and(|n| self.fits(n, need, Bytes::ZERO))
            };
            let mut waits = vec![format!(
                "{what} of {channel} has been refused {count} times: it needs {need}, and {} uses {} of {}",
                node.host,
                node.memory.total(),
                node.memory.capacity
            )];
            let roomy = replica.delegator_hosts.iter().find(has_room);
            waits.extend(roomy.map(|&other| self.describe_room(other)));
            let cause = roomy.map_or(Cause::InsufficientCapacity, |_| Cause::BadPlacement);
            Some(Diagnosis { cause, subject: Some(Subject::channel(channel).on(id)), waits })
        })
    }

    /// Room for one load proves nothing if the replica could not hold all that is being refused.
    fn with_shortfall(&self, mut found: Diagnosis, kept_on: impl Fn(NodeId) -> Bytes) -> Diagnosis {
        let model = self.model;
        let refuser = found.subject.and_then(|subject| subject.node);
        let Some(replica) = refuser.and_then(|node| self.collection.replica_of(node)) else {
            return found;
        };
        let lacking =
            self.history.refusals.running(1, model.now).filter(|&(&segment, _, refusal)| {
                self.collection.live.contains(&segment)
                    && replica.nodes.contains(&refusal.node)
                    && !model.replica_holds(replica, segment)
            });
        let lacking: Bytes = lacking.map(|(.., refusal)| refusal.bytes).sum();
        let room_on = |(&id, node): (&NodeId, &Node)| {
            (self.usable(node) + kept_on(id) + node.reserved).saturating_sub(node.memory.total())
        };
        let workers = replica.workers.iter().filter_map(|id| model.nodes.get_key_value(id));
        let room: Bytes = workers.map(room_on).sum();
        if lacking > room && found.cause != Cause::InsufficientCapacity {
            found.cause = Cause::InsufficientCapacity;
            found.waits.truncate(1);
            found.waits.push(format!("{} lacks {lacking} of live segments, and would have room for {room} with no retained data", replica.id));
        }
        found
    }

    /// Whether `need` would be admitted if `freed` were.
    fn fits(&self, node: &Node, need: Bytes, freed: Bytes) -> bool {
        node.memory.total().saturating_sub(freed) + need <= self.usable(node)
    }

    /// The memory up to which the node admits loads.
    fn usable(&self, node: &Node) -> Bytes {
        node.memory.capacity.scaled(self.model.settings.overloaded_memory_threshold)
    }

    /// The collection's compacted inputs and flushed growing segments on a node, which stay until
    /// the next target is promoted. A compacted input that is in that target would stay even then.
    fn kept_for_promotion(&self, node: NodeId) -> Bytes {
        let own = resident_on(&self.model.nodes[&node])
            .filter(|(_, channel)| channel.collection == self.id);
        let own = own.collect::<BTreeSet<_>>().into_iter();
        let kept = own.filter(|(segment, _)| {
            let is_wanted = self.collection.live.contains(segment)
                || self.collection.next.as_ref().is_some_and(|next| next.contains(*segment));
            !is_wanted || !self.model.holds(node, *segment)
        });
        let shares = kept.flat_map(|(segment, channel)| retained(segment, channel, self.model));
        shares.filter(|&(holder, _)| holder == node).map(|(_, bytes)| bytes).sum()
    }

    fn judge_refusal(
        &self,
        segment: SegmentId,
        count: u32,
        Refusal { channel, node, need, is_of_disk, .. }: Refusal,
        kept_on: impl Fn(NodeId) -> Bytes,
    ) -> Option<Diagnosis> {
        let model = self.model;
        let (refuser, replica) = (model.nodes.get(&node)?, self.collection.replica_of(node)?);
        let is_index_load = model.holds(node, segment);
        // A refused balancing move blocks nothing, since the replica already holds the segment.
        let is_optional =
            !is_index_load && replica.workers.iter().any(|&worker| model.holds(worker, segment));
        let subject = Some(Subject::segment(channel, segment).on(node));
        if is_of_disk && !is_optional {
            let refused = format!(
                "the load of {segment} has been refused {count} times: the disk of {node} is full",
                node = model.name(node)
            );
            return because(self.cause_of_full_disk(refuser), subject, refused);
        }
        // Room that loads in flight have reserved comes back by itself.
        if is_optional
            || (refuser.reserved > Bytes::ZERO && self.fits(refuser, need, refuser.reserved))
        {
            return None;
        }
        let candidates = if is_index_load { &[node][..] } else { &replica.workers };
        let mut candidates = candidates.iter().filter_map(|&id| Some((id, model.nodes.get(&id)?)));
        let roomy = candidates
            .clone()
            .find(|&(id, other)| id != node && self.fits(other, need, Bytes::ZERO));
        let fits_once_freed = |(id, other): (NodeId, &Node)| {
            let kept = kept_on(id);
            (kept > Bytes::ZERO && self.fits(other, need, kept + other.reserved))
                .then_some((id, kept))
        };
        let (cause, why) = if let Some((other, _)) = roomy {
            (Cause::BadPlacement, self.describe_room(other))
        } else if self.fits(refuser, need, Bytes::ZERO) {
            return None;
        } else if let Some((other, kept)) = candidates.find_map(fits_once_freed) {
            let other = model.name(other);
            let why = format!(
                "it would fit once {other} frees {kept} of retained data, which waits for promotion"
            );
            (Cause::CapacityDeadlock, why)
        } else {
            (Cause::InsufficientCapacity, self.describe_shortage(segment, need, replica))
        };
        let refused = format!(
            "the load of {segment} has been refused {count} times: it needs {need}, and {node} uses {} of {}",
            refuser.memory.total(),
            refuser.memory.capacity,
            node = model.name(node)
        );
        Some(Diagnosis { cause, subject, waits: vec![refused, why] })
    }

    fn describe_room(&self, node: NodeId) -> String {
        let node = self.model.name(node);
        format!("it would fit on {node}, but placement does not look at free memory")
    }

    fn describe_shortage(&self, segment: SegmentId, need: Bytes, replica: &ReplicaFacts) -> String {
        let free = |node: &Node| self.usable(node).saturating_sub(node.memory.total());
        let workers = replica.workers.iter().filter_map(|id| self.model.nodes.get(id));
        let most = workers.map(free).max().unwrap_or_default();
        format!(
            "{segment} ({need}) fits on no node of {} that could take it, even with nothing retained but what it replaces; the roomiest has {most} free",
            replica.id
        )
    }

    /// Events do not report disk use, so this asks whether any copy on the node waits to be freed.
    fn cause_of_full_disk(&self, node: &Node) -> Cause {
        let mut own = node.copies.iter().filter(|(_, copy)| copy.channel.collection == self.id);
        match own.any(|(segment, _)| !self.collection.live.contains(segment)) {
            true => Cause::CapacityDeadlock,
            false => Cause::InsufficientCapacity,
        }
    }

    fn out_of_nodes(&self) -> Option<Diagnosis> {
        let model = self.model;
        let is_recent = |&(at, _): &(_, _)| model.now.since(at) <= self.history.patience;
        if let Some((_, host)) = self.history.oom_kills.get(&self.id).copied().filter(is_recent) {
            let wait = format!("{host} has just been killed for its memory use");
            return because(Cause::InsufficientCapacity, None, wait);
        }
        if model.has_empty_group(self.id) {
            let wait = "the resource group of a replica has no node for it".to_owned();
            return because(Cause::InsufficientCapacity, None, wait);
        }
        let needed = self.collection.asked.unwrap_or(self.collection.wanted);
        let most = model.most_replicas();
        let wait =
            format!("the nodes are enough for {most} of the {needed} replicas that are asked for");
        (needed as usize > most).then(|| because(Cause::InsufficientCapacity, None, wait))?
    }
}
