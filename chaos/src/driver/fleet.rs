//! Starts the cluster's processes and keeps them running, as Kubernetes would.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_platform::time::{sleep, timeout};
use shardstorm_platform::wait_until;
use shardstorm_scenarios::schedule::{Action, Fault, NodeCounts, Schedule, Workload};
use shardstorm_types::{Behavior, Bug, Host, MilvusSettings};
use tokio::sync::Notify;

use super::context::Context;
use crate::Service;

/// How long a process that ended by itself stays down.
const RESTART_DELAY: Duration = Duration::from_secs(10);
/// The roles of a standalone that can fail. The metadata service stands for etcd too, which is outside.
pub(super) const STANDALONE: [Host; 2] = [Host::Coord, Host::QueryNode(1)];

/// Every host that the schedule can need.
pub(super) fn hosts(schedule: &Schedule) -> Vec<Host> {
    let most = schedule.most_nodes();
    let is_deployed = schedule.cluster.deployment.deployer.is_some();
    let spares = schedule.steps.iter().map(|step| match step.action {
        _ if schedule.cluster.is_standalone => 0,
        Action::Workload(Workload::RollingRestart { .. }) if is_deployed => u32::MAX,
        Action::Workload(Workload::RollingRestart { surge, .. }) => surge,
        Action::Fault { fault: Fault::Stop { replaced: true, .. }, .. } => u32::MAX,
        _ => 0,
    });
    let surge = spares.max().unwrap_or(0);
    let with_spares = |count: u32| 1..=count + surge.min(count);
    [Host::Proxy, Host::Meta, Host::Coord]
        .into_iter()
        .chain(with_spares(most.query).map(Host::QueryNode))
        .chain(with_spares(most.streaming).map(Host::StreamingNode))
        .collect()
}

pub(super) struct Fleet {
    context: Arc<Context>,
    pub(super) behavior: Behavior,
    pub(super) hosts: Vec<Host>,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    counts: NodeCounts,
    /// The place in the scenario's cluster that each host fills, named by the host that had it first.
    /// A successor runs beside its predecessor, and so on another host. A host with no place is spare.
    places: BTreeMap<Host, Host>,
    /// Whether a rolling restart that the run waits for is under way.
    is_rolling: bool,
    /// What runs in place of the run's own coordinator, during a quick warm-up.
    warm_up_coord: Option<(MilvusSettings, Behavior)>,
    /// Whether a coordinator with the run's own behaviour has been started.
    has_own_coord: bool,
    /// How many faults keep each host down.
    holds: BTreeMap<Host, u32>,
    pauses: BTreeMap<Host, u32>,
    /// The hosts whose processes a step has ended, and that need no delay before a restart.
    ended_on_purpose: BTreeSet<Host>,
}

impl State {
    fn is_held_down(&self, host: Host) -> bool {
        self.holds.get(&host).is_some_and(|&holds| holds > 0)
    }
}

impl Fleet {
    pub(super) fn new(context: &Arc<Context>, behavior: Behavior) -> Self {
        let schedule = &context.schedule;
        let (hosts, most) = (hosts(schedule), schedule.most_nodes());
        let has_place = |&host: &Host| !host.is_node() || most.has(host);
        let places = hosts.iter().copied().filter(has_place).map(|host| (host, host)).collect();
        let state = State { counts: schedule.nodes_at_start(), places, ..State::default() };
        Self {
            context: context.clone(),
            behavior,
            hosts,
            state: Mutex::new(state),
            changed: Notify::new(),
        }
    }

    pub(super) fn counts(&self) -> NodeCounts {
        self.state.lock().counts
    }

    pub(super) fn set_counts(&self, counts: NodeCounts) {
        self.state.lock().counts = counts;
        self.changed.notify_waiters();
    }

    /// Takes effect when the next coordinator starts.
    pub(super) fn set_warm_up_coord(&self, coord: Option<(MilvusSettings, Behavior)>) {
        self.state.lock().warm_up_coord = coord;
    }

    pub(super) fn should_run(&self, host: Host) -> bool {
        let state = self.state.lock();
        let is_wanted = state
            .places
            .get(&host)
            .is_some_and(|&place| !place.is_node() || state.counts.has(place));
        is_wanted && !state.is_held_down(host)
    }

    /// The host that now has the place which a scenario calls `place`.
    pub(super) fn host_in(&self, place: Host) -> Host {
        let state = self.state.lock();
        state.places.iter().find(|&(_, &own)| own == place).map_or(place, |(&host, _)| host)
    }

    pub(super) fn is_rolling(&self) -> bool {
        self.state.lock().is_rolling
    }

    pub(super) fn set_rolling(&self, is_rolling: bool) {
        self.state.lock().is_rolling = is_rolling;
    }

    pub(super) fn place_of(&self, host: Host) -> Option<Host> {
        self.state.lock().places.get(&host).copied()
    }

    /// Like [`Self::place_of`], and a host that has no place stands for itself.
    pub(super) fn place_or_own(&self, host: Host) -> Host {
        self.place_of(host).unwrap_or(host)
    }

    /// Starts another node in this place, and returns its host.
    pub(super) fn add_successor(&self, place: Host) -> Host {
        let state = &mut *self.state.lock();
        let is_spare = |host: &Host| {
            discriminant(host) == discriminant(&place) && !state.places.contains_key(host)
        };
        let spares = self.hosts.iter().copied().filter(is_spare);
        let is_busy =
            |&host: &Host| (state.is_held_down(host), self.context.engine.is_running(host));
        let new = spares.min_by_key(is_busy).expect("`hosts` has spares");
        state.places.insert(new, place);
        self.changed.notify_waiters();
        new
    }

    /// These hosts, and in a standalone the rest of its one process.
    pub(super) fn whole_processes(&self, mut hosts: Vec<Host>) -> Vec<Host> {
        if self.context.schedule.cluster.is_standalone
            && hosts.iter().any(|own| STANDALONE.contains(own))
        {
            hosts.retain(|host| !STANDALONE.contains(host));
            hosts.extend(STANDALONE);
        }
        hosts
    }

    /// The host's process is not started again once it has ended.
    pub(super) fn retire(&self, host: Host) {
        self.state.lock().places.remove(&host);
    }

    /// The hosts that should run a QueryNode or a streaming node now.
    pub(super) fn nodes(&self) -> Vec<Host> {
        self.hosts.iter().copied().filter(|&host| host.is_node() && self.should_run(host)).collect()
    }

    /// Adds or takes away one reason for the host to stay down.
    pub(super) fn hold_down(&self, host: Host, change: i32) {
        count(&mut self.state.lock().holds, host, change);
        self.changed.notify_waiters();
    }

    pub(super) fn start(self: &Arc<Self>) {
        for &host in self.hosts.iter().filter(|&&host| host != Host::Proxy) {
            self.context.platform.spawn(self.clone().supervise(host));
        }
    }

    async fn supervise(self: Arc<Self>, host: Host) {
        loop {
            wait_until(&self.changed, || self.should_run(host).then_some(())).await;
            let exit = self.context.journal.next_exit(host);
            self.context.engine.start(host, self.service_on(host).program());
            exit.await;
            if !self.state.lock().ended_on_purpose.remove(&host) {
                for other in self.whole_processes(vec![host]).into_iter().filter(|&own| own != host)
                {
                    self.context.engine.kill(other);
                }
                sleep(RESTART_DELAY).await;
            }
        }
    }

    fn service_on(&self, host: Host) -> Service {
        let (schedule, mut behavior) = (&self.context.schedule, self.behavior);
        if host == Host::Coord {
            let state = &mut *self.state.lock();
            if let Some((settings, behavior)) = state.warm_up_coord.clone() {
                return Service::on(host, schedule, behavior).with_settings(settings);
            }
            // Taking over from the warm-up is no restart that the scenario asked for.
            if !std::mem::replace(&mut state.has_own_coord, true) {
                behavior.bugs = behavior.bugs.without(Bug::ForgetsLoads);
            }
        }
        Service::on(self.state.lock().places[&host], schedule, behavior)
    }

    /// Returns whether there is a process to end.
    fn mark_ended_on_purpose(&self, host: Host) -> bool {
        let is_running = self.context.engine.is_running(host);
        if is_running {
            self.state.lock().ended_on_purpose.insert(host);
        }
        is_running
    }

    /// Returns whether there was a process to kill.
    pub(super) fn kill(&self, host: Host) -> bool {
        let was_running = self.mark_ended_on_purpose(host);
        self.context.engine.kill(host);
        was_running
    }

    /// Asks the process to stop, kills it after `grace`, and returns once it has ended.
    pub(super) async fn stop(&self, host: Host, grace: Option<Duration>) {
        if self.mark_ended_on_purpose(host) {
            let exit = self.context.journal.next_exit(host);
            self.context.engine.stop(host);
            match grace {
                None => exit.await,
                Some(grace) => {
                    if timeout(grace, exit).await.is_err() {
                        self.context.engine.kill(host);
                    }
                }
            }
        }
    }

    /// Adds or takes away one reason for the host's process to be frozen.
    pub(super) fn freeze(&self, host: Host, change: i32) {
        let pauses = count(&mut self.state.lock().pauses, host, change);
        self.context.engine.set_paused(host, pauses > 0);
    }
}

fn count(counts: &mut BTreeMap<Host, u32>, host: Host, change: i32) -> u32 {
    let count = counts.entry(host).or_default();
    *count = count.saturating_add_signed(change);
    *count
}
