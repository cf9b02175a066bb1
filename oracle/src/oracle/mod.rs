//! Takes each event to the model, the checks and the gauges, and answers the driver.

mod snapshot;
mod stalls;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use shardstorm_types::event::{CoordEvent, Phase, RigEvent};
use shardstorm_types::{
    CollectionId, Event, Goals, Host, MilvusSettings, NodeId, Probe, Record, SegmentId,
    ShardFilter, Timestamp,
};

pub use self::snapshot::{NodeMemory, ShardVersion, Versions};
use crate::changes::Changes;
use crate::checks::{Checks, Findings};
use crate::clients::Clients;
use crate::diagnosis::History;
use crate::exact::flaws;
use crate::figures::Figures;
use crate::memory::MemoryGauge;
use crate::model::{ClusterModel, LoadPace, Node};
use crate::touched::Touched;
use crate::{Metric, Metrics, Verdict, probes};

pub struct Oracle {
    phase: Phase,
    model: ClusterModel,
    checks: Checks,
    changes: Changes,
    memory: MemoryGauge,
    history: History,
    findings: Findings,
    probes: BTreeSet<Probe>,
    figures: Figures,
    clients: Clients,
    /// What the events of the present instant concern.
    touched: Touched,
    /// Whether the cluster has been found to hold the wrong things, and has not changed since.
    is_known_inexact: bool,
}

impl Oracle {
    /// `latency` is the longest that a packet takes with no fault.
    pub fn new(settings: Arc<MilvusSettings>, latency: Duration) -> Self {
        Self {
            history: History::new(&settings),
            model: ClusterModel::new(settings, latency),
            phase: Phase::WarmUp,
            checks: Checks::default(),
            changes: Changes::default(),
            memory: MemoryGauge::default(),
            findings: Findings::default(),
            probes: BTreeSet::new(),
            figures: Figures::default(),
            clients: Clients::default(),
            touched: Touched::default(),
            is_known_inexact: false,
        }
    }

    /// Without this, a load that has begun to fetch its data is taken to advance for ever.
    pub fn with_load_pace(mut self, pace: Option<LoadPace>) -> Self {
        self.model.loading.pace = pace;
        self
    }

    pub fn with_resource_groups(mut self, has_any: bool) -> Self {
        self.model.has_resource_groups = has_any;
        self
    }

    /// Returns the probes that the event fired.
    pub fn observe(&mut self, record: &Record) -> Vec<Probe> {
        self.advance_to(record.at);
        if let Event::Coord(CoordEvent::LoadGivenUp { collection }) = record.event {
            self.judge_given_up(collection);
        }
        self.checks.observe(record, &self.model, &mut self.findings);
        self.changes.observe(record, &self.model, self.phase);
        self.memory.observe(record, &self.model);
        self.history.observe(record, &self.model);
        self.clients.observe(record, &self.model, &self.changes, self.phase);
        self.figures.observe(record, &self.model, self.phase);
        self.touched.observe(record, &self.model);
        self.model.apply(record);
        if let Event::Rig(RigEvent::PhaseBegan { phase }) = record.event {
            self.begin(phase);
        }
        let fired = probes::fired_by(record, &self.model);
        self.probes.extend(&fired);
        fired
    }

    fn begin(&mut self, phase: Phase) {
        self.phase = phase;
        if phase == Phase::Duration {
            // Probes count only from scenario time 0, so that the warm-up cannot make a run look thorough.
            self.probes.clear();
            self.memory.restart(&self.model);
            self.checks.take_shard_time(self.model.now);
        }
    }

    /// Ends the present instant if `now` is later. The questions below answer as of the last
    /// instant that has ended.
    pub fn advance_to(&mut self, now: Timestamp) {
        if now > self.model.now {
            self.end_instant();
            self.model.now = now;
            self.findings.now = now;
        }
    }

    fn end_instant(&mut self) {
        let touched = std::mem::take(&mut self.touched);
        self.checks.end_instant(&self.model, &touched, &mut self.findings);
        if touched.is_any {
            self.is_known_inexact = false;
            self.changes.close_converged(&self.model, &touched.collections);
            self.memory.end_instant(&self.model);
        }
    }

    /// Whether the host's node is registered and the coordinator has heard from it.
    pub fn is_member(&self, host: Host) -> bool {
        let known = self.model.node_on(host).and_then(|node| self.model.coord.nodes.get(&node));
        self.model.coord.is_ready && known.is_some_and(|known| known.has_reported)
    }

    pub fn is_coord_ready(&self) -> bool {
        self.model.coord.is_ready
    }

    pub fn has_open_tasks(&self) -> bool {
        !self.model.coord.tasks.is_empty()
    }

    pub fn node_on(&self, host: Host) -> Option<NodeId> {
        self.model.node_on(host)
    }

    /// Whether every replica serves the collection, and clients can find it.
    pub fn serves(&self, id: CollectionId) -> bool {
        self.model.unreadable_shard(id).is_none()
            && self.model.channels(id).all(|channel| self.model.is_reachable_by_clients(channel))
    }

    /// Whether the coordinator has given up the load that it last accepted.
    pub fn is_given_up(&self, id: CollectionId) -> bool {
        self.model.collections.get(&id).is_some_and(|collection| collection.is_given_up)
    }

    /// How much of their data the replicas have loaded and routed.
    pub fn load_progress(&self) -> usize {
        let routes =
            |node: &Node| node.delegators.values().map(|d| 1 + d.routes.len()).sum::<usize>();
        self.model.nodes.values().map(|node| node.copies.len() + routes(node)).sum()
    }

    /// How much the replicas have loaded, without the routes, which take longer to count.
    pub fn resident_count(&self) -> usize {
        self.model.locations.count()
    }

    /// When a node last refused a load.
    pub fn refused_at(&self) -> Option<Timestamp> {
        self.history.refused_at
    }

    /// Whether some node is fetching a segment that its replica lacks.
    pub fn is_fetching(&self) -> bool {
        let model = &self.model;
        model.nodes.iter().any(|(&id, node)| {
            node.loads.iter().filter(|(_, load)| model.is_advancing(load)).any(
                |(&segment, load)| {
                    let replica = model.replica_of(load.channel.collection, id);
                    replica.is_some_and(|replica| !model.replica_holds(replica, segment))
                },
            )
        })
    }

    /// Whether every change from before `settle` has converged.
    pub fn has_settled(&self) -> bool {
        self.changes.oldest().is_none_or(|change| change.phase > Phase::Duration)
    }

    /// Whether the cluster is exact, and has been for two rounds of the slowest checker.
    pub fn is_at_rest(&mut self) -> bool {
        let model = &self.model;
        let is_quiet = model.now.since(self.history.active_at)
            >= model.settings.slowest_checker_interval() * 2
            && self.changes.oldest().is_none()
            && model.coord.tasks.is_empty();
        if is_quiet && !self.is_known_inexact {
            self.is_known_inexact = flaws(model).next().is_some();
        }
        is_quiet && !self.is_known_inexact
    }

    pub fn delegator_hosts(&self, shards: ShardFilter) -> Vec<Host> {
        let delegates = |node: &&Node| node.delegators.keys().any(|&each| shards.matches(each));
        self.model.nodes.values().filter(delegates).map(|node| node.host).collect()
    }

    /// The hosts of the workers to which a delegator on another node routes.
    pub fn remote_worker_hosts(&self) -> Vec<Host> {
        let mut workers = BTreeSet::<&NodeId>::new();
        for (id, node) in &self.model.nodes {
            let routed = node.delegators.values().flat_map(|d| d.routes.values());
            workers.extend(routed.filter(|&worker| worker != id));
        }
        workers.into_iter().filter_map(|id| Some(self.model.nodes.get(id)?.host)).collect()
    }

    /// The live segments of next targets that no node has begun to load.
    pub fn unloaded_in_next(&self, shards: ShardFilter) -> Vec<(CollectionId, SegmentId)> {
        let model = &self.model;
        let sent = model.coord.tasks.values().filter(|task| task.sent_at.is_some());
        let sent: BTreeSet<_> = sent.filter_map(|task| task.facts.key.segment()).collect();
        let mut found = Vec::new();
        for (id, collection) in model.loaded() {
            for &segment in collection.next.iter().flat_map(|next| &next.segments) {
                if collection.live.contains(&segment)
                    && shards.matches(model.segments[&segment].channel)
                    && model.locations.holders(id, segment).next().is_none()
                    && model.locations.loaders(segment).next().is_none()
                    && !sent.contains(&segment)
                {
                    found.push((id, segment));
                }
            }
        }
        found
    }

    /// With no `goals`, the default ones apply.
    pub fn finish(mut self, goals: Option<Goals>) -> Verdict {
        self.end_instant();
        self.memory.sample_up_to(self.model.now);
        let once = |value| {
            let mut metric = Metric::default();
            metric.record(value, 1);
            metric
        };
        let (convergence_ms, recovery_ms) = self.changes.finish();
        let counted = self.figures.finish(&self.model);
        let clients = self.clients.finish(&self.model);
        let mut findings = self.findings.found;
        findings.extend(clients.missed_goals(goals, &findings, self.model.now));
        findings.sort_by_key(|finding| finding.at);
        let metrics = Metrics {
            outage_ms: clients.outage_ms(),
            convergence_ms,
            recovery_ms,
            retained_bytes: self.memory.retained_bytes,
            peak_retained_bytes: once(self.memory.peak_retained.0),
            peak_node_bytes: once(self.memory.peak_node.0),
            peak_resident_bytes: once(self.memory.peak_resident.0),
            ..counted.metrics
        };
        let shard_time = self.checks.take_shard_time(self.model.now);
        Verdict {
            findings,
            reads: clients.reads,
            writes: clients.writes,
            first_load: (!clients.is_unserved()).then_some(clients.first_load),
            has_goals: goals.is_some(),
            probes: self.probes,
            metrics,
            shard_time,
            ..counted
        }
    }
}
