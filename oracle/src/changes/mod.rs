//! Follows each change until it has converged, and each run until it has recovered.
//!
//! - An import, a flush or a compaction has converged when each replica's serving view has its
//!   outputs or their descendants, and what they replace is freed everywhere.
//! - A load, or the loss of a node, has converged when each replica can read each shard from live
//!   nodes.
//! - A transfer between resource groups has converged when the nodes that a replica gives up are empty.
//! - An index replacement has converged when each copy has the new index or a later one.

mod change;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use change::{Change, Pending};
use shardstorm_types::event::{CoordEvent, DataChange, MetaEvent, NodeEvent, Phase, RigEvent};
use shardstorm_types::{
    CollectionId, Event, FaultKind, Host, Record, SegmentId, StepId, StepKind, Timestamp,
    WorkloadKind, whole_millis,
};

use self::change::{What, left_behind};
use crate::Metric;
use crate::model::ClusterModel;

#[derive(Default)]
pub(crate) struct Changes {
    /// By the order in which they opened.
    open: BTreeMap<u64, Change>,
    opened: u64,
    /// The keys of `open`. Those of the whole cluster have no collection.
    by_collection: BTreeSet<(Option<CollectionId>, u64)>,
    /// Every collection that is not in here has been found readable, and has not changed since.
    maybe_unreadable: BTreeSet<CollectionId>,
    convergence_ms: Metric,
    /// The faults and operations that are under way.
    disturbances: BTreeMap<StepId, Disturbance>,
    /// The nodes whose drain a fault began. That fault is in force until they exit.
    stopping: BTreeSet<Host>,
    recovery: Recovery,
    /// When a fault that took effect last ended.
    healed_at: Option<Timestamp>,
    /// When the last change converged that such a fault may have caused or held up.
    repaired_at: Timestamp,
}

#[derive(Clone, Copy)]
struct Disturbance {
    kind: StepKind,
    is_forever: bool,
    took_effect: bool,
}

impl Disturbance {
    fn is_fault(self) -> bool {
        matches!(self.kind, StepKind::Fault(_))
    }
}

#[derive(Clone, Copy, Default)]
enum Recovery {
    #[default]
    Undisturbed,
    Since(Timestamp),
    TookMs(u64),
}

impl Changes {
    /// `model` is the state just before the event.
    pub(crate) fn observe(&mut self, record: &Record, model: &ClusterModel, phase: Phase) {
        let is_loaded = |id| model.collections.get(&id).is_some_and(|c| c.is_loaded());
        let what = match record.event {
            Event::Meta(MetaEvent::SegmentsChanged {
                collection,
                kind,
                ref added,
                ref dropped,
                ..
            }) => {
                let (mut channels, sealed): (Vec<_>, Vec<_>) = added.iter().copied().unzip();
                channels.sort_unstable();
                channels.dedup();
                let outputs = sealed.iter().copied().collect();
                let ancestors = self.ancestors_of(collection, dropped);
                let obsolete = if kind == DataChange::Flush { sealed } else { dropped.clone() };
                let revision = model.catalogue_revision + 1;
                let data = What::Data {
                    collection,
                    kind,
                    revision,
                    channels,
                    obsolete,
                    outputs,
                    ancestors,
                };
                is_loaded(collection).then_some(data)
            }
            Event::Meta(MetaEvent::IndexesReplaced { collection, ref replaced, .. }) => {
                let new = replaced.iter().map(|&(_, new)| new).collect();
                is_loaded(collection).then_some(What::Indexes(collection, new))
            }
            Event::Rig(RigEvent::LoadChangeAccepted { collection }) => {
                let asks_more =
                    model.collections.get(&collection).is_some_and(|c| c.asked > Some(c.wanted));
                asks_more.then_some(What::Load(collection))
            }
            Event::Coord(CoordEvent::ReplicasChanged { collection, ref replicas })
                if model.has_resource_groups && is_loaded(collection) =>
            {
                let is_left = |replicas| left_behind(collection, replicas, model).is_some();
                (is_left(replicas) && !is_left(model.replicas(collection)))
                    .then_some(What::Transfer(collection))
            }
            Event::Rig(RigEvent::LoadChangeAsked { collection, replicas: 0 })
            | Event::Coord(CoordEvent::LoadGivenUp { collection }) => {
                self.cut_short(collection, model);
                None
            }
            _ => model
                .node_lost_in(record)
                .filter(|id| model.nodes[id].holds_data())
                .map(What::NodeLoss),
        };
        if let Some(what) = what {
            let change = Change {
                opened_at: record.at,
                idle_before: model.time_without_loads(),
                phase,
                what,
                waiting: None,
                advanced_at: record.at,
                is_cut_short: false,
            };
            self.opened += 1;
            self.by_collection.insert((change.collection(), self.opened));
            self.open.insert(self.opened, change);
        }
        if let Event::Rig(event) = &record.event {
            self.follow_disturbances(event, record.at);
        }
        self.follow_stops(record);
    }

    fn follow_stops(&mut self, record: &Record) {
        let is_stop = |each: &Disturbance| each.kind == StepKind::Fault(FaultKind::Stop);
        match record.event {
            Event::Node(NodeEvent::Draining {}) if self.disturbances.values().any(is_stop) => {
                self.stopping.insert(record.host);
            }
            Event::Rig(RigEvent::ProcessEnded { .. }) if self.stopping.remove(&record.host) => {
                self.healed_at = Some(record.at);
            }
            _ => {}
        }
    }

    /// The time that these changes would have taken is not known, only that it is longer.
    fn cut_short(&mut self, released: CollectionId, model: &ClusterModel) {
        let waited_for_it =
            self.open_in(None).filter(|_| model.unreadable_shard(released).is_some());
        let all = waited_for_it.chain(self.open_in(Some(released)));
        for key in all.map(|(key, _)| key).collect::<Vec<_>>() {
            let change = self.open.get_mut(&key).expect("the index lists open changes");
            change.is_cut_short = true;
            if change.collection().is_some() {
                self.close(key, model);
            }
        }
    }

    /// Whether a fault has been in force, or its damage under repair, at any time since then.
    pub(crate) fn has_met_fault(&self, since: Timestamp, model: &ClusterModel) -> bool {
        let timers = &model.timers;
        let was_repairing = |healed_at: Timestamp| {
            since <= (healed_at + timers.recovery()).max(self.repaired_at + timers.reaction)
                || self.oldest().is_some_and(|change| self.follows_fault(change, model))
        };
        self.disturbances.values().any(|each| each.is_fault() && each.took_effect)
            || !self.stopping.is_empty()
            || self.healed_at.is_some_and(was_repairing)
    }

    /// A node that a fault has cut off can lose its lease after the fault has ended.
    fn follows_fault(&self, change: &Change, model: &ClusterModel) -> bool {
        self.healed_at.is_some_and(|at| change.opened_at <= at + model.timers.detection)
    }

    fn close(&mut self, key: u64, model: &ClusterModel) {
        let Some(change) = self.open.remove(&key) else { return };
        let now = model.now;
        if self.follows_fault(&change, model) {
            self.repaired_at = now;
        }
        self.by_collection.remove(&(change.collection(), key));
        match change.phase {
            Phase::WarmUp => {}
            _ if change.is_cut_short => self.convergence_ms.censored += 1,
            _ => self.convergence_ms.record(whole_millis(now.since(change.opened_at)), 1),
        }
    }

    /// Oldest first.
    pub(crate) fn open(&self) -> impl Iterator<Item = &Change> {
        self.open.values()
    }

    pub(crate) fn oldest(&self) -> Option<&Change> {
        self.open().next()
    }

    fn open_in(&self, collection: Option<CollectionId>) -> impl Iterator<Item = (u64, &Change)> {
        let own = self.by_collection.range((collection, 0)..=(collection, u64::MAX));
        own.map(|&(_, key)| (key, &self.open[&key]))
    }

    fn ancestors_of(&self, collection: CollectionId, inputs: &[SegmentId]) -> BTreeSet<SegmentId> {
        let mut found = BTreeSet::new();
        for (_, change) in self.open_in(Some(collection)) {
            if let What::Data { kind: DataChange::Compaction, obsolete, outputs, ancestors, .. } =
                &change.what
                && inputs.iter().any(|input| outputs.contains(input))
            {
                found.extend(obsolete.iter().chain(ancestors));
            }
        }
        found
    }

    /// Recovery counts from the last heal. A fault that is never healed counts from when it took
    /// effect, and a scaling or rolling restart from its end.
    fn follow_disturbances(&mut self, event: &RigEvent, now: Timestamp) {
        let is_over = match *event {
            RigEvent::StepBegan { step, kind, forever } => {
                if matches!(
                    kind,
                    StepKind::Fault(_)
                        | StepKind::Workload(WorkloadKind::Scale | WorkloadKind::RollingRestart)
                ) {
                    let begun = Disturbance { kind, is_forever: forever, took_effect: false };
                    self.disturbances.insert(step, begun);
                }
                false
            }
            RigEvent::StepTookEffect { step } => {
                self.disturbances.get_mut(&step).is_some_and(|disturbance| {
                    !std::mem::replace(&mut disturbance.took_effect, true) && disturbance.is_forever
                })
            }
            RigEvent::StepEnded { step } => {
                let ended = self.disturbances.remove(&step).filter(|each| each.took_effect);
                if ended.is_some_and(Disturbance::is_fault) {
                    self.healed_at = Some(now);
                }
                ended.is_some()
            }
            _ => false,
        };
        if is_over {
            self.recovery = Recovery::Since(now);
        }
    }

    pub(crate) fn close_converged(
        &mut self,
        model: &ClusterModel,
        touched: &BTreeSet<CollectionId>,
    ) {
        self.maybe_unreadable.extend(touched);
        let mut converged = Vec::new();
        for &id in touched {
            for &(_, key) in self.by_collection.range((Some(id), 0)..=(Some(id), u64::MAX)) {
                let change = self.open.get_mut(&key).expect("the index lists open changes");
                match change.pending(model) {
                    None => converged.push(key),
                    pending if pending != change.waiting => {
                        change.waiting = pending;
                        change.advanced_at = model.now;
                    }
                    _ => {}
                }
            }
        }
        if self.open_in(None).next().is_some() && self.is_all_readable(model) {
            converged.extend(self.open_in(None).map(|(key, _)| key));
        }
        converged.into_iter().for_each(|key| self.close(key, model));
        if let Recovery::Since(healed_at) = self.recovery
            && self.oldest().is_none_or(|oldest| oldest.opened_at > healed_at)
            && model
                .nodes
                .values()
                .all(|node| node.draining_since.is_none_or(|since| since > healed_at))
            && self.is_all_readable(model)
        {
            self.recovery = Recovery::TookMs(whole_millis(model.now.since(healed_at)));
        }
    }

    fn is_all_readable(&mut self, model: &ClusterModel) -> bool {
        while self.maybe_unreadable.first().is_some_and(|&id| model.unreadable_shard(id).is_none())
        {
            self.maybe_unreadable.pop_first();
        }
        self.maybe_unreadable.is_empty()
    }

    /// The convergence and recovery figures, with whatever is still open as censored.
    pub(crate) fn finish(mut self) -> (Metric, Metric) {
        self.convergence_ms.censored += self.open.len() as u64;
        let mut recovery_ms = Metric::default();
        match self.recovery {
            Recovery::Undisturbed => {}
            Recovery::Since(_) => recovery_ms.censored = 1,
            Recovery::TookMs(millis) => recovery_ms.record(millis, 1),
        }
        (self.convergence_ms, recovery_ms)
    }
}
