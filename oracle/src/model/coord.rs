//! What the coordinator believes and intends, from its events.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::event::{CoordEvent, RefreshReason, Report, TaskFacts};
use shardstorm_types::{
    ChannelId, CollectionId, Cursor, IndexId, NodeId, SegmentId, TaskId, Timestamp, Version,
};

use super::{ClusterModel, Observer};

#[derive(Default)]
pub(crate) struct CoordModel {
    pub(crate) is_ready: bool,
    pub(crate) ready_at: Timestamp,
    /// The time of the coordinator's last event.
    heard_at: Timestamp,
    /// The nodes that the coordinator believes to be registered.
    pub(crate) nodes: BTreeMap<NodeId, KnownNode>,
    pub(crate) tasks: BTreeMap<TaskId, OpenTask>,
    /// The collections that have some of `tasks`.
    pub(crate) busy: BTreeMap<CollectionId, OwnTasks>,
    /// How many nodes report each segment.
    reported_copies: BTreeMap<SegmentId, u32>,
    /// The collections that the present process has found loaded.
    recovered: BTreeSet<CollectionId>,
}

#[derive(Default)]
pub(crate) struct KnownNode {
    pub(crate) joined_at: Timestamp,
    pub(crate) has_reported: bool,
    /// Whether its pulls are left out until it has news.
    is_parked: bool,
    /// Each copy with its indexes.
    copies: BTreeMap<SegmentId, Vec<IndexId>>,
    /// Each delegator's version, and whether it is serviceable.
    delegators: BTreeMap<ChannelId, (Version, bool)>,
    pub(crate) failing_since: Option<Timestamp>,
}

pub(crate) struct OpenTask {
    pub(crate) facts: TaskFacts,
    pub(crate) admitted_at: Timestamp,
    /// When the last of its actions was sent, if one has been.
    pub(crate) sent_at: Option<Timestamp>,
}

#[derive(Default)]
pub(crate) struct OwnTasks {
    open: BTreeSet<TaskId>,
    /// How many have had no slot yet.
    pub(crate) unsent: u32,
}

pub(crate) struct Next {
    pub(crate) version: Version,
    pub(crate) segments: Vec<SegmentId>,
    pub(crate) installed_at: Timestamp,
    /// How many of its segments dist shows.
    pub(crate) reported: usize,
    /// The most of its segments that dist has shown at once.
    high_water: usize,
    /// For each shard that awaits promotion, when one of its segments last raised `high_water`.
    rises: BTreeMap<ChannelId, Timestamp>,
}

impl Next {
    pub(crate) fn rose_at(&self) -> Option<Timestamp> {
        self.rises.values().copied().max()
    }

    pub(crate) fn contains(&self, segment: SegmentId) -> bool {
        self.segments.binary_search(&segment).is_ok()
    }
}

impl CoordModel {
    /// It pulls from its nodes all the time, unless it is frozen or those pulls are parked.
    pub(crate) fn silent_since(&self) -> Option<Timestamp> {
        let is_due = !self.nodes.is_empty() && self.nodes.values().all(|known| !known.is_parked);
        is_due.then_some(self.heard_at)
    }

    pub(super) fn wake_parked_pulls(&mut self, now: Timestamp) {
        for known in self.nodes.values_mut().filter(|known| known.is_parked) {
            known.is_parked = false;
            self.heard_at = now;
        }
    }

    fn admit(&mut self, id: TaskId, facts: TaskFacts, now: Timestamp) {
        self.end(id);
        let own = self.busy.entry(facts.channel.collection).or_default();
        own.open.insert(id);
        own.unsent += 1;
        self.tasks.insert(id, OpenTask { facts, admitted_at: now, sent_at: None });
    }

    fn send(&mut self, id: TaskId, now: Timestamp) {
        if let Some(task) = self.tasks.get_mut(&id)
            && task.sent_at.replace(now).is_none()
        {
            self.busy.entry(task.facts.channel.collection).and_modify(|own| own.unsent -= 1);
        }
    }

    fn end(&mut self, id: TaskId) {
        let Some(task) = self.tasks.remove(&id) else { return };
        let own = self.busy.entry(task.facts.channel.collection).or_default();
        own.open.remove(&id);
        own.unsent -= u32::from(task.sent_at.is_none());
        if own.open.is_empty() {
            self.busy.remove(&task.facts.channel.collection);
        }
    }

    pub(crate) fn tasks_of(&self, id: CollectionId) -> impl Iterator<Item = (TaskId, &OpenTask)> {
        let open = self.busy.get(&id).into_iter().flat_map(|own| &own.open);
        open.map(|id| (*id, &self.tasks[id]))
    }

    pub(crate) fn task(&self, id: TaskId) -> Option<&TaskFacts> {
        self.tasks.get(&id).map(|task| &task.facts)
    }

    /// The delegator's version and serviceability, as dist has them.
    pub(crate) fn reported(&self, node: NodeId, channel: ChannelId) -> Option<(Version, bool)> {
        self.nodes.get(&node)?.delegators.get(&channel).copied()
    }

    /// The copy's indexes, if dist has the copy.
    pub(crate) fn reported_copy(&self, node: NodeId, segment: SegmentId) -> Option<&[IndexId]> {
        self.nodes.get(&node)?.copies.get(&segment).map(Vec::as_slice)
    }

    pub(crate) fn is_reported(&self, segment: SegmentId) -> bool {
        self.reported_copies.contains_key(&segment)
    }

    /// Returns the segments that no node reported before, and those that none reports now.
    fn apply_report(&mut self, node: NodeId, report: &Report) -> [Vec<SegmentId>; 2] {
        let known = self.nodes.entry(node).or_default();
        known.has_reported = true;
        for &(channel, state) in &report.delegators {
            match state {
                Some(state) => known.delegators.insert(channel, state),
                None => known.delegators.remove(&channel),
            };
        }
        let [mut arrived, mut gone] = [Vec::new(), Vec::new()];
        for (segment, indexes) in &report.segments {
            let before = match indexes {
                Some(indexes) => known.copies.insert(*segment, indexes.clone()),
                None => known.copies.remove(segment),
            };
            let count = self.reported_copies.entry(*segment).or_default();
            let was_reported = *count > 0;
            *count = *count + u32::from(indexes.is_some()) - u32::from(before.is_some());
            if *count == 0 {
                self.reported_copies.remove(segment);
                if was_reported {
                    gone.push(*segment);
                }
            } else if !was_reported {
                arrived.push(*segment);
            }
        }
        [arrived, gone]
    }
}

impl ClusterModel {
    /// Targets, dist and tasks live in the coordinator's memory only.
    pub(super) fn forget_coord(&mut self) {
        self.coord = CoordModel::default();
        for collection in self.collections.values_mut() {
            collection.resume_observer(self.now);
            collection.set_current(Version::NONE);
        }
    }

    pub(super) fn apply_coord(&mut self, event: &CoordEvent) {
        use CoordEvent as E;
        let coord = &mut self.coord;
        coord.heard_at = self.now;
        match *event {
            E::Ready {} => {
                coord.is_ready = true;
                coord.ready_at = self.now;
                // A crash can come between persisting a release and reporting it.
                let released =
                    self.collections.iter_mut().filter(|(id, _)| !coord.recovered.contains(id));
                for (_, collection) in released {
                    collection.replicas.clear();
                    collection.has_served = false;
                }
            }
            E::NodeJoined { node } => coord.nodes.entry(node).or_default().joined_at = self.now,
            E::NodeLost { node } => self.forget_node(node),
            E::ReplicasChanged { collection, ref replicas } => {
                coord.recovered.insert(collection);
                let collection = self.collections.entry(collection).or_default();
                collection.replicas.clone_from(replicas);
                if replicas.is_empty() {
                    collection.has_served = false;
                    collection.resume_observer(self.now);
                    collection.set_current(Version::NONE);
                }
            }
            E::LoadGivenUp { collection } => {
                let collection = self.collection_mut(collection);
                collection.wanted = 0;
                collection.is_given_up = true;
            }
            E::NextInstalled { collection, version, reason, ref segments } => {
                self.install_next(collection, version, reason, segments.clone())
            }
            E::Promoted { collection, version } => {
                let collection = self.collection_mut(collection);
                collection.has_served = true;
                collection.set_current(version);
            }
            E::ShardsPromoted { collection, version, ref channels } => {
                let collection = self.collection_mut(collection);
                collection
                    .promoted_alone
                    .extend(channels.iter().map(|&channel| (channel, version)));
                if let Some(next) = &mut collection.next {
                    next.rises.retain(|channel, _| !channels.contains(channel));
                }
            }
            E::ObserverParked { collection } => {
                self.collection_mut(collection).observer = Observer::Parked
            }
            E::ObserverResumed { collection, last_pass_at } => {
                self.collection_mut(collection).resume_observer(last_pass_at)
            }
            E::CurrentRestored { collection, version } => {
                self.collection_mut(collection).current = version;
            }
            E::DistPulled { node, ref report, .. } => {
                let known = coord.nodes.entry(node).or_default();
                known.failing_since = None;
                known.is_parked = false;
                if let Some(report) = report {
                    self.take_report(node, report);
                }
            }
            E::DistPullFailed { node } => {
                if let Some(known) = coord.nodes.get_mut(&node) {
                    known.failing_since.get_or_insert(self.now);
                    known.is_parked = false;
                }
            }
            E::DistPullsParked { node } => coord.nodes.entry(node).or_default().is_parked = true,
            E::TaskAdmitted { id, ref task } => coord.admit(id, task.clone(), self.now),
            E::ActionSent { id, .. } => coord.send(id, self.now),
            E::TaskEnded { id, .. } => coord.end(id),
            _ => {}
        }
    }

    fn forget_node(&mut self, node: NodeId) {
        let copies = self.coord.nodes.get(&node).into_iter().flat_map(|known| known.copies.keys());
        let report =
            Report { segments: copies.map(|&id| (id, None)).collect(), delegators: Vec::new() };
        self.take_report(node, &report);
        self.coord.nodes.remove(&node);
    }

    fn install_next(
        &mut self,
        id: CollectionId,
        version: Version,
        reason: RefreshReason,
        segments: Vec<SegmentId>,
    ) {
        let mut copies = Cursor::new(&self.coord.reported_copies);
        let reported = segments.iter().filter(|&&id| copies.get(id).is_some()).count();
        let next = &mut self.collections.entry(id).or_default().next;
        // Progress on a target still counts for a new one that is only a part of it.
        let rises =
            next.take().filter(|_| reason.keeps_goal()).map(|old| old.rises).unwrap_or_default();
        *next = Some(Next {
            version,
            segments,
            installed_at: self.now,
            reported,
            high_water: reported,
            rises,
        });
    }

    fn take_report(&mut self, node: NodeId, report: &Report) {
        let [arrived, gone] = self.coord.apply_report(node, report);
        // For each collection's next target: the channels of the segments that arrived, and how many left.
        let mut changes = BTreeMap::<CollectionId, (Vec<ChannelId>, usize)>::new();
        for (segment, has_arrived) in
            arrived.iter().map(|id| (id, true)).chain(gone.iter().map(|id| (id, false)))
        {
            let Some(channel) = self.segments.get(segment).map(|known| known.channel) else {
                continue;
            };
            if self.next(channel.collection).is_some_and(|next| next.contains(*segment)) {
                let (arrivals, losses) = changes.entry(channel.collection).or_default();
                if has_arrived {
                    arrivals.push(channel);
                } else {
                    *losses += 1;
                }
            }
        }
        for (id, (arrivals, losses)) in changes {
            let Some(next) = self.collections.get_mut(&id).and_then(|c| c.next.as_mut()) else {
                continue;
            };
            next.reported = next.reported + arrivals.len() - losses;
            if next.reported > next.high_water {
                next.high_water = next.reported;
                next.rises.extend(arrivals.into_iter().map(|channel| (channel, self.now)));
            }
        }
    }
}
