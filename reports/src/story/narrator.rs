//! Puts into words each event that bears on one subject.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use shardstorm_chaos::{Outcome, StepFate};
use shardstorm_scenarios::{Schedule, printable, step_in_brief};
use shardstorm_types::event::{
    CoordEvent, Exit, LogState, MetaEvent, NodeEvent, RefreshReason, RigEvent, RouteLoss, TaskEnd,
    TaskFacts,
};
use shardstorm_types::{
    Bytes, ChannelId, CollectionId, Event, Host, NodeId, Record, SegmentId, StepId, StepKind,
    Subject, TaskId, Timestamp, Version, WorkloadKind,
};

use super::VERSION as V;
use super::selection::Line;
use super::selection::Relevance::{self, Background, Direct, Disturbance};
use crate::node_names::NodeNames;
use crate::wording::plural;

pub(super) const WITHHOLDS: &str =
    "the segment checker holds releases back, since a delegator is not at the current version";

/// What to say about an event, if anything.
type Remark = Option<(Relevance, String)>;

pub(super) struct Narrator<'a> {
    schedule: &'a Schedule,
    outcome: &'a Outcome,
    subject: Subject,
    names: NodeNames,
    tasks: BTreeMap<TaskId, (Relevance, TaskFacts)>,
    /// The subject's next target.
    next: (Version, BTreeSet<SegmentId>),
    /// Which of next, current and the delegators' views have the subject's segment.
    holders: BTreeSet<Holder>,
    views: BTreeMap<(NodeId, ChannelId), Version>,
    replicas: BTreeMap<CollectionId, usize>,
    /// The capacity and the overhead of the subject's node, as last told.
    limits: (Bytes, Bytes),
    is_withholding: bool,
    /// Whether an index of the segment was dropped. Until then, indexes only come with a load.
    has_dropped: bool,
    /// The versions that the current line mentions.
    versions: Vec<Version>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Next,
    Current,
    View(NodeId),
}

/// Whatever gains or loses the subject's segment bears on it directly.
fn with_change(relevance: Relevance, text: String, change: Option<String>) -> (Relevance, String) {
    match change {
        Some(change) => (Direct, text + &change),
        None => (relevance, text),
    }
}

impl<'a> Narrator<'a> {
    pub(super) fn new(schedule: &'a Schedule, outcome: &'a Outcome, subject: Subject) -> Self {
        Self {
            schedule,
            outcome,
            subject,
            names: NodeNames::of_run(&outcome.events),
            tasks: BTreeMap::new(),
            next: Default::default(),
            holders: BTreeSet::new(),
            views: BTreeMap::new(),
            replicas: BTreeMap::new(),
            limits: Default::default(),
            is_withholding: false,
            has_dropped: false,
            versions: Vec::new(),
        }
    }

    /// Must see every event, in order.
    pub(super) fn tell(&mut self, record: &Record) -> Option<Line> {
        self.names.observe(record);
        let told = match &record.event {
            Event::Rig(event) => self.of_rig(event, record.host),
            Event::Meta(event) => self.of_meta(event),
            Event::Coord(event) => self.of_targets(event).or_else(|| self.of_tasks(event)),
            Event::Node(event) => {
                self.of_worker(event, record.host).or_else(|| self.of_delegator(event, record.host))
            }
        };
        let versions = std::mem::take(&mut self.versions);
        let (relevance, text) = told?;
        // If the warm-up finished, the only thing told of it is where the segment was loaded.
        let Outcome { time_zero, simulated, .. } = *self.outcome;
        let is_placement = matches!(record.event,
            Event::Node(NodeEvent::SegmentLoaded { segment, .. }) if self.is_segment(segment));
        let is_routine =
            record.at < time_zero && time_zero < Timestamp(0) + simulated && !is_placement;
        let is_of_segment = matches!(record.event, Event::Node(
            NodeEvent::SegmentLoaded { segment, .. }
            | NodeEvent::SegmentReleased { segment }
            | NodeEvent::IndexLoaded { segment, .. }
            | NodeEvent::IndexDropped { segment, .. }
        ) if self.is_segment(segment));
        (!is_routine).then_some(Line { at: record.at, relevance, text, versions, is_of_segment })
    }

    fn is_segment(&self, segment: SegmentId) -> bool {
        self.subject.segment == Some(segment)
    }

    fn is_collection(&self, collection: CollectionId) -> bool {
        self.subject.collection == Some(collection)
    }

    /// How much what happens to a whole shard matters.
    fn of_shard(&self, channel: ChannelId) -> Option<Relevance> {
        match self.subject.channel {
            Some(own) if own == channel => Some(Direct),
            None if self.is_collection(channel.collection) => Some(Background),
            _ => None,
        }
    }

    /// A finding whose subject is only a node is about that node's memory.
    fn is_node(&self, host: Host) -> bool {
        self.names.latest_on(host).is_some_and(|node| self.subject == Subject::default().on(node))
    }

    /// The words to add if a target or a view has gained or lost the subject's segment.
    fn membership(&mut self, holder: Holder, has: bool) -> Option<String> {
        let segment = self.subject.segment?;
        let has_changed =
            if has { self.holders.insert(holder) } else { self.holders.remove(&holder) };
        has_changed.then(|| format!(", {} {segment}", if has { "with" } else { "without" }))
    }

    fn step(&self, step: StepId) -> Option<(StepKind, String)> {
        let index = step.0 as usize - 1;
        let own = &self.schedule.steps[index];
        (self.outcome.steps[index] == StepFate::TookEffect)
            .then(|| (own.action.kind(), printable(&step_in_brief(own, self.schedule))))
    }

    fn of_rig(&mut self, event: &RigEvent, host: Host) -> Remark {
        use WorkloadKind::{Compact, Import, Insert, Upsert};

        Some(match *event {
            RigEvent::StepBegan { step, .. } => match self.step(step)? {
                (StepKind::Workload(Compact | Import | Insert | Upsert), brief) => {
                    (Background, format!("workload: {brief}"))
                }
                (StepKind::Workload(_), brief) => (Disturbance, format!("operator: {brief}")),
                (StepKind::Fault(_), brief) => (Disturbance, format!("fault: {brief}")),
            },
            RigEvent::ProcessEnded { exit } => {
                let how = match exit {
                    Exit::Stopped => "stops",
                    Exit::DrainTimedOut => "gives up draining, and stops",
                    Exit::Killed => "is killed",
                    Exit::LeaseLost => "has lost its lease, and exits",
                    Exit::OutOfMemory => "runs out of memory",
                    Exit::Panicked => "panics",
                };
                self.holders
                    .retain(|holder| host != Host::Coord || matches!(holder, Holder::View(_)));
                (Disturbance, format!("{host} {how}"))
            }
            RigEvent::ReadEnded { ref shards, .. } => shards.iter().find_map(|read| {
                let error = self.of_shard(read.channel).and(read.result.err())?;
                Some((Background, format!("a read of {} fails with {error}", read.channel)))
            })?,
            _ => return None,
        })
    }

    fn of_meta(&self, event: &MetaEvent) -> Remark {
        let text = match event {
            MetaEvent::SegmentsChanged { kind, added, dropped, .. } => {
                let segment = self.subject.segment?;
                match added.iter().find(|(_, id)| *id == segment) {
                    Some((channel, _)) => format!("{kind} makes {segment} in {channel}"),
                    None if dropped.contains(&segment) => format!("{kind} replaces {segment}"),
                    None => return None,
                }
            }
            MetaEvent::SegmentsErased { segments } => {
                let segment = segments.iter().find(|&&id| self.is_segment(id))?;
                format!("{segment} is erased from storage")
            }
            &MetaEvent::LogChanged { channel, state } => {
                let how = match state {
                    LogState::Open(node) => format!("opens on {}", self.names.name(node)),
                    LogState::Silent(node) => format!("stops with {}", self.names.name(node)),
                    LogState::Unowned => "has no owner".to_owned(),
                };
                let relevance = self.of_shard(channel).map(|_| Disturbance)?;
                return Some((relevance, format!("the write-ahead log of {channel} {how}")));
            }
            _ => return None,
        };
        Some((Direct, text))
    }

    fn of_targets(&mut self, event: &CoordEvent) -> Remark {
        use CoordEvent as E;
        let is_about_targets = self.subject.channel.is_none();
        let plain = if is_about_targets { Direct } else { Background };
        let has_segment = self.subject.segment.is_some();
        let segment = self.subject.segment.unwrap_or_default();
        Some(match *event {
            E::NextInstalled { collection, version, reason, ref segments }
                if self.is_collection(collection) =>
            {
                let change = self.membership(Holder::Next, segments.contains(&segment));
                self.next = (version, segments.iter().copied().collect());
                let (relevance, who) = match reason {
                    RefreshReason::Missing if has_segment && change.is_none() => return None,
                    RefreshReason::Missing => (Background, "the observer pulls next"),
                    RefreshReason::Expired => (plain, "the timer replaces next with"),
                    RefreshReason::Stale => (plain, "the observer replaces a stale next with"),
                    RefreshReason::Scheduler => (plain, "the scheduler replaces next with"),
                    RefreshReason::ShardsPromoted => (Background, "the promoted shards go on to"),
                    RefreshReason::Trimmed => (plain, "next is cut down to what fits, as"),
                };
                self.versions.push(version);
                with_change(relevance, format!("{who} {V}"), change)
            }
            E::ReadinessChecked { collection, version }
                if self.is_collection(collection) && is_about_targets =>
            {
                self.versions.push(version);
                (Background, format!("the observer checks whether {V} is ready"))
            }
            E::Promoted { collection, version } if self.is_collection(collection) => {
                let change = self.membership(Holder::Current, self.next.1.contains(&segment));
                self.versions.push(version);
                with_change(plain, format!("{V} becomes current"), change)
            }
            E::ShardsPromoted { collection, version, ref channels }
                if self.is_collection(collection) =>
            {
                let own = self.subject.channel.filter(|own| channels.contains(own));
                let change = own
                    .and_then(|_| self.membership(Holder::Current, self.next.1.contains(&segment)));
                self.versions.push(version);
                let shards = channels.iter().map(|each| format!("ch{}", each.shard)).join(", ");
                with_change(Background, format!("{V} becomes current for {shards}"), change)
            }
            E::RefreshFailed { collection, .. } if self.is_collection(collection) => {
                (plain, "a pull of next fails".to_owned())
            }
            E::CurrentRestored { collection, version: Version::NONE }
                if self.is_collection(collection) =>
            {
                (Direct, "the coordinator starts with no current target".to_owned())
            }
            E::LoadGivenUp { collection } if self.is_collection(collection) => {
                let why = "which has made no progress for loadTimeoutSeconds";
                (Direct, format!("the coordinator gives up the load of {collection}, {why}"))
            }
            E::SegmentNotFoundSeen { collection, segment } if self.is_collection(collection) => {
                let relevance = if self.is_segment(segment) { Direct } else { plain };
                (relevance, format!("a load of {segment} gets ErrSegmentNotFound"))
            }
            E::NextMarkedStale { collection, .. } if self.is_collection(collection) => {
                (plain, "the scheduler marks next stale".to_owned())
            }
            E::NodeLost { node } => {
                (Background, format!("the coordinator drops {}", self.names.name(node)))
            }
            E::ReplicasChanged { collection, ref replicas } if self.is_collection(collection) => {
                self.replicas
                    .insert(collection, replicas.len())
                    .filter(|&old| old != replicas.len())?;
                let replicas = plural(replicas.len() as u64, "replica");
                (Disturbance, format!("{collection} now has {replicas}"))
            }
            _ => return None,
        })
    }

    fn describe(&self, task: &TaskFacts) -> String {
        task.describe(|node| self.names.name(node))
    }

    fn relevance_of(&self, task: &TaskFacts) -> Option<Relevance> {
        match task.key.segment() {
            Some(segment) => self.is_segment(segment).then_some(Direct),
            None => self.of_shard(task.channel),
        }
    }

    fn of_tasks(&mut self, event: &CoordEvent) -> Remark {
        Some(match *event {
            CoordEvent::ReleasesWithheld { collection, copies }
                if self.is_collection(collection) =>
            {
                let was_withholding = std::mem::replace(&mut self.is_withholding, copies > 0);
                let relevance = if self.subject.segment.is_some() { Direct } else { Background };
                (copies > 0 && !was_withholding).then(|| (relevance, WITHHOLDS.to_owned()))?
            }
            CoordEvent::TaskAdmitted { id, ref task } => {
                // A new coordinator counts from 1 again.
                self.tasks.remove(&id);
                let relevance = self.relevance_of(task)?;
                self.tasks.insert(id, (relevance, task.clone()));
                (relevance, format!("task admitted: {}", self.describe(task)))
            }
            CoordEvent::DropRejected { ref task, holder } => {
                let holder =
                    self.tasks.get(&holder).map_or("another task".to_owned(), |(_, task)| {
                        format!("the task to {}", self.describe(task))
                    });
                (self.relevance_of(task)?, format!("the drop is rejected: {holder} has its key"))
            }
            CoordEvent::TaskEnded { id, end } => {
                let (relevance, task) = self.tasks.remove(&id)?;
                let task = self.describe(&task);
                match end {
                    TaskEnd::Succeeded => return None,
                    TaskEnd::Failed(error) => {
                        (relevance, format!("task fails with {error}: {task}"))
                    }
                    TaskEnd::Cancelled(error) => {
                        (relevance, format!("task cancelled with {error}: {task}"))
                    }
                }
            }
            _ => return None,
        })
    }

    fn of_worker(&mut self, event: &NodeEvent, node: Host) -> Remark {
        use NodeEvent as E;
        let text = match *event {
            E::Draining {} => return Some((Background, format!("{node} begins to drain"))),
            E::MemoryChanged { memory } if self.is_node(node) => {
                let limits = (memory.capacity, memory.overhead);
                (std::mem::replace(&mut self.limits, limits) != limits).then(|| {
                    let (capacity, overhead, data) = (limits.0, limits.1, memory.data + memory.reserved);
                    format!("{node} has {capacity}: {data} for segments and loads, {overhead} for the rest")
                })?
            }
            E::Reserved { segment, bytes, .. } if self.is_node(node) => {
                return Some((Background, format!("{node} reserves {bytes} for {segment}")));
            }
            E::SegmentLoaded { segment, .. } if self.is_segment(segment) => {
                format!("{node} has loaded {segment}")
            }
            E::SegmentLoaded { segment, .. }
                if self.subject.channel.is_none() && self.next.1.contains(&segment) =>
            {
                self.versions.push(self.next.0);
                format!("one more segment of next {V} is loaded")
            }
            E::LoadRefused { segment, need, .. }
                if self.is_segment(segment) || self.is_node(node) =>
            {
                format!("{node} has no room for the {need} that a load of {segment} needs")
            }
            E::DelegatorRefused { channel, what, need }
                if self.subject.channel == Some(channel) =>
            {
                format!("{node} has no room for the {need} that {what} of {channel} needs")
            }
            E::SegmentReleased { segment } if self.is_segment(segment) => {
                format!("{node} releases {segment}")
            }
            E::IndexLoaded { segment, index, .. }
                if self.is_segment(segment) && self.has_dropped =>
            {
                format!("{node} has loaded {index} of {segment}")
            }
            E::IndexDropped { segment, index } if self.is_segment(segment) => {
                self.has_dropped = true;
                format!("{node} drops {index} of {segment}")
            }
            E::DropFailed { segment, dropped } if self.is_segment(segment) => {
                format!("{node} fails to drop an index of {segment}, having dropped {dropped}")
            }
            E::DropForwardFailed { segment, worker, error, .. } if self.is_segment(segment) => {
                let worker = self.names.name(worker);
                format!("{node} forwards the drop to {worker}, and gets {error}")
            }
            _ => return None,
        };
        Some((Direct, text))
    }

    fn of_delegator(&mut self, event: &NodeEvent, node: Host) -> Remark {
        use NodeEvent as E;
        let id = self.names.latest_on(node).unwrap_or_default();
        let (channel, what) = match *event {
            E::DelegatorStarted { channel, .. } => (channel, "starts".to_owned()),
            E::DelegatorStopped { channel } => (channel, "stops".to_owned()),
            E::ServiceableChanged { channel, serviceable } => {
                (channel, format!("is {}serviceable", if serviceable { "" } else { "un" }))
            }
            E::ViewChanged { channel, version, ref segments } => {
                self.of_shard(channel)?;
                // The observer repeats its sync on every pass.
                if self.views.insert((id, channel), version) == Some(version) {
                    return None;
                }
                let has = self.subject.segment.is_some_and(|segment| segments.contains(&segment));
                let change = self.membership(Holder::View(id), has);
                self.versions.push(version);
                let Some(change) = change else {
                    let text = format!("the delegator of {channel} on {node} is synced to {V}");
                    return Some((Background, text));
                };
                (channel, format!("is synced to {V}{change}"))
            }
            E::RouteSet { channel, segment, worker } if self.is_segment(segment) => {
                (channel, format!("routes {segment} to {}", self.names.name(worker)))
            }
            E::RouteRemoved { channel, segment, why } if self.is_segment(segment) => {
                let why = match why {
                    RouteLoss::Released => "for a release",
                    RouteLoss::Removed => "on the leader checker's order",
                    RouteLoss::Offline => "as its worker is offline",
                };
                (channel, format!("drops the route of {segment} {why}"))
            }
            _ => return None,
        };
        Some((self.of_shard(channel)?, format!("the delegator of {channel} on {node} {what}")))
    }
}
