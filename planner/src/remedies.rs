//! The changes that a plan can advise, each with the overrides that make it.

use std::time::Duration;

use shardstorm_scenarios::schedule::{Cluster, Deployer, Machine, Workload};
use shardstorm_scenarios::{Override, Schedule, syntax};
use shardstorm_summary::plan::{Event, PlanSummary, Remedy};
use shardstorm_types::settings::Balancer;
use shardstorm_types::{Bytes, Cause, Host, StepKind, WorkloadKind, whole_millis};

use crate::PlanRequest;

/// What to tell the user, and what that is in the scenario.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Change {
    pub(crate) remedies: Vec<Remedy>,
    pub(crate) set: Vec<String>,
    /// The only event that it can help, if there is just one.
    pub(crate) only_for: Option<Event>,
}

impl Change {
    fn new(remedy: Remedy, set: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            remedies: vec![remedy],
            set: set.into_iter().map(Into::into).collect(),
            only_for: None,
        }
    }

    fn for_upgrades(self) -> Self {
        Self { only_for: Some(Event::RollingRestart), ..self }
    }

    pub(crate) fn is_for_restarts(&self) -> bool {
        self.only_for == Some(Event::RollingRestart) || self.is_grace() || self.is_window()
    }

    pub(crate) fn is_grace(&self) -> bool {
        matches!(self.remedies[..], [Remedy::Grace { .. }])
    }

    pub(crate) fn is_window(&self) -> bool {
        matches!(self.remedies[..], [Remedy::Window { .. }])
    }
}

pub(crate) fn overrides(changes: &[Change]) -> Vec<String> {
    changes.iter().flat_map(|change| change.set.clone()).collect()
}

/// A value that `syntax` has written, as an option takes it.
fn bare(written: String) -> String {
    written.replace('"', "")
}

/// Gives the pods, and the steps that stop nodes, this long to drain. `None` if all have that already.
pub(crate) fn grace(request: &PlanRequest, length: Duration) -> Option<Change> {
    let today = request.today();
    let of_steps = today.workloads().filter_map(|workload| match *workload {
        Workload::RollingRestart { grace, .. } | Workload::Scale { grace, .. } => grace,
        _ => None,
    });
    let of_pods = today.cluster.deployment.pod_grace().filter(|&own| own < length);
    let of_steps = of_steps.min().filter(|&own| own < length);
    let from = of_pods.into_iter().chain(of_steps).min()?;
    let tables = request.scenario.tables().map(|id| request.scenario.table(id)).filter(|table| {
        use WorkloadKind as K;
        of_steps.is_some() && matches!(table.kind, StepKind::Workload(K::RollingRestart | K::Scale))
    });
    let paths = tables.map(|table| format!("workload.{}.grace", table.number));
    let paths = paths.chain(of_pods.map(|_| "cluster.grace".to_owned()));
    let remedy = Remedy::Grace { from_ms: whole_millis(from), to_ms: whole_millis(length) };
    Some(Change::new(remedy, paths.map(|path| format!("{path}={}", bare(syntax::time(length))))))
}

/// Those without which no size gets through a restart.
pub(crate) fn for_restarts(request: &PlanRequest) -> Vec<Change> {
    let today = request.today();
    let deployment = today.cluster.deployment;
    if today.cluster.is_standalone {
        return vec![window(request.within)];
    }
    let longest = today.settings(&request.setups[0].behavior).graceful_stop_timeout;
    let mut changes = Vec::from_iter(grace(request, longest));
    if deployment.deployer == Some(Deployer::Helm) && !deployment.has_standby() {
        changes.push(
            Change::new(Remedy::CoordinatorStandby, ["cluster.coordinator_standby=true"])
                .for_upgrades(),
        );
    }
    if deployment.deployer == Some(Deployer::Helm) || deployment.max_unavailable.is_some() {
        let set = ["cluster.max_surge=1", "cluster.max_unavailable=0"];
        changes.push(Change::new(Remedy::OnePodAtATime, set).for_upgrades());
    }
    changes
}

pub(crate) fn window(length: Duration) -> Change {
    let set = ["planned_outage", "longest_outage"]
        .map(|goal| format!("goals.{goal}={}", bare(syntax::time(length))));
    Change::new(Remedy::Window { ms: whole_millis(length) }, set)
}

/// Those that today's checks point to, and that buy no QueryNode.
pub(crate) fn for_failures(request: &PlanRequest, summary: &PlanSummary) -> Vec<Change> {
    let today = request.today();
    let settings = today.settings(&request.setups[0].behavior);
    let has_cause = |cause| {
        summary
            .checks
            .iter()
            .flat_map(|check| &check.today.findings)
            .any(|found| found.cause == Some(cause))
    };
    let candidates = [
        (
            settings.balancer == Balancer::ChannelLevel,
            "queryCoord.balancer",
            Balancer::ScoreBased.to_string(),
        ),
        (
            has_cause(Cause::TargetChurn),
            "queryCoord.NextTargetSurviveTime",
            (settings.next_target_survive_time * 4).as_secs().max(1).to_string(),
        ),
        (
            has_cause(Cause::LoadsTimeOut),
            "queryCoord.segmentTaskTimeout",
            (settings.segment_task_timeout * 3).as_millis().to_string(),
        ),
    ];
    let setting = |(_, key, to): (bool, &str, String)| {
        let set = [format!("milvus.{key}={to}")];
        Change::new(Remedy::Setting { key: key.to_owned(), to }, set)
    };
    let mut changes: Vec<_> = candidates.into_iter().filter(|own| own.0).map(setting).collect();
    let streaming = summary
        .streaming
        .and_then(|own| own.needed_bytes.filter(|&needed| needed > own.memory_bytes));
    // With no pool of their own, they have the QueryNodes' memory, and grow with that.
    if let Some(needed) = streaming.filter(|_| today.cluster.pools_of(true).next().is_some()) {
        let to_bytes = machine_sizes().find(|&size| size >= needed.scaled(2.0)).unwrap_or(needed);
        let mut after = today.cluster.clone();
        after
            .pools
            .iter_mut()
            .filter(|pool| pool.is_streaming)
            .for_each(|pool| pool.machine.memory = to_bytes);
        changes.push(Change::new(
            Remedy::StreamingMemory { to_bytes },
            differences(&today.cluster, &after),
        ));
    }
    changes
}

/// `None` if every collection has one, or if the cluster has no room for one at any size.
pub(crate) fn second_replica(request: &PlanRequest) -> Option<Change> {
    let (tables, cluster) = (request.scenario.tables_with_one_replica(), request.today().cluster);
    if tables.is_empty() || cluster.is_standalone || cluster.has_resource_groups() {
        return None;
    }
    let set = tables.iter().map(|table| format!("collection.{table}.replicas=2"));
    let mut change = Change::new(Remedy::SecondReplica, set);
    if cluster.streaming_nodes == 1 {
        let mut after = Cluster { streaming_nodes: 2, ..cluster.clone() };
        after.pools.iter_mut().filter(|pool| pool.is_streaming).for_each(|pool| pool.nodes = 2);
        change.set.extend(differences(&cluster, &after));
        let has_any =
            request.today().under(&request.setups[0].behavior).cluster.streaming_nodes > 0;
        change.remedies.extend(has_any.then_some(Remedy::StreamingNodes { to: 2 }));
    }
    Some(change)
}

/// The amounts of memory that machines come with, from the smallest.
pub(crate) fn machine_sizes() -> impl Iterator<Item = Bytes> + Clone {
    (1..14).flat_map(|power| [Bytes::gib(1 << power), Bytes::gib(3 << (power - 1))])
}

/// From today's nodes to those of `after`.
pub(crate) fn resize(today: &Schedule, after: &Schedule, pool: Option<&str>) -> Change {
    let [(old, old_machine), (new, new_machine)] = [today, after].map(|schedule| {
        let named = schedule.cluster.pools.iter().find(|own| Some(&*own.name) == pool);
        let last = schedule.cluster.machine_of(Host::QueryNode(schedule.cluster.nodes));
        (&schedule.cluster, named.map_or(last, |own| own.machine))
    });
    let is_streaming = old.pools_of(true).any(|own| Some(&*own.name) == pool);
    let to_bytes = new_machine.memory;
    let remedies = [
        (old.nodes != new.nodes).then_some(Remedy::Nodes { from: old.nodes, to: new.nodes }),
        (old.streaming_nodes != new.streaming_nodes)
            .then_some(Remedy::StreamingNodes { to: new.streaming_nodes }),
        (old_machine.memory != to_bytes).then_some(match is_streaming {
            true => Remedy::StreamingMemory { to_bytes },
            false => Remedy::Memory { to_bytes },
        }),
        new_machine
            .disk
            .filter(|&disk| old_machine.disk != Some(disk))
            .map(|to_bytes| Remedy::Disk { to_bytes }),
    ];
    Change {
        remedies: remedies.into_iter().flatten().collect(),
        set: differences(old, new),
        only_for: None,
    }
}

/// The overrides that turn one cluster's nodes into the other's. No override can remove a pool, so one
/// that is gone keeps a node.
fn differences(old: &Cluster, new: &Cluster) -> Vec<String> {
    let mut set = Vec::new();
    let mut compare = |path: &str, keys: [Vec<(&str, String)>; 2]| {
        let [old, new] = keys;
        let changed = new.into_iter().filter(|pair| !old.contains(pair));
        set.extend(changed.map(|(key, value)| format!("{path}.{key}={value}")));
    };
    let of_machine = |machine: &Machine| {
        let size = |bytes| bare(syntax::size(bytes));
        let keys = [("memory", size(machine.memory)), ("cpus", machine.cpus.to_string())];
        keys.into_iter().chain(machine.disk.map(|disk| ("disk", size(disk)))).collect::<Vec<_>>()
    };
    compare(
        "cluster",
        [old, new].map(|cluster| {
            let counts = [
                (false, "nodes", cluster.nodes),
                (true, "streaming_nodes", cluster.streaming_nodes),
            ];
            let unpooled = counts
                .into_iter()
                .filter(|&(is_streaming, ..)| old.pools_of(is_streaming).next().is_none());
            unpooled
                .map(|(_, key, count)| (key, count.to_string()))
                .chain(of_machine(&cluster.machine))
                .collect()
        }),
    );
    for (before, number) in old.pools.iter().zip(1..) {
        let after = new.pools.iter().find(|pool| pool.name == before.name);
        let after = after.map_or((1, before.machine), |pool| (pool.nodes, pool.machine));
        let keys = [(before.nodes, before.machine), after].map(|(nodes, machine)| {
            [vec![("nodes", nodes.to_string())], of_machine(&machine)].concat()
        });
        compare(&format!("cluster.pool.{}", Override::label(&before.name, number)), keys);
    }
    set
}
