//! Changes a schedule's size and goal, and adds an event to it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shardstorm_scenarios::schedule::{
    Action, Compaction, Deployer, Fault, Lasts, Machine, Pick, Place, Start, Step, Target, Tier,
    Workload,
};
use shardstorm_scenarios::{Schedule, limits};
use shardstorm_summary::plan::{Event, Size};
use shardstorm_types::{Bytes, FieldId, Host, ResourceGroup};

use crate::tweaks::Tweaks;

/// More than any run can fill on one node.
pub(crate) const HUGE_MEMORY: Bytes = Bytes::gib(1 << 18);
/// The `thinning` that leaves the data as it is.
pub(crate) const WHOLE: u64 = 10_000;
/// With hundreds of collections, reads would be most of a run's work, and they decide no size.
/// So each collection lengthens the period of reads by this much, up to the next.
const READ_SPACING: Duration = Duration::from_millis(100);
const LONGEST_READ_PERIOD: Duration = Duration::from_secs(30);
/// It is taken where a scenario names none.
pub(crate) const USUAL_DEPLOYER: Deployer = Deployer::Operator;
/// How long a standalone that has died stays down.
const RESTART_DELAY: Duration = Duration::from_secs(10);
const EVENT_AT: Duration = Duration::from_secs(30);
/// With no build time, Milvus 2.6 starves the replacement at any size.
const INDEX_BUILD_TIME: Duration = Duration::from_secs(60);

/// What a trial changes. What is `None` stays as the scenario has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Sizing {
    pub(crate) nodes: Option<u32>,
    pub(crate) memory: Option<Bytes>,
    pub(crate) cpus: Option<u32>,
    pub(crate) disk: Option<Bytes>,
    /// The data is divided by this many [`WHOLE`]ths. So more of it is easier, as with memory and nodes.
    pub(crate) thinning: Option<u64>,
    pub(crate) tweaks: Tweaks,
    /// The powers of two by which the load speed and the rate of data changes are multiplied.
    pub(crate) speed: i32,
    pub(crate) churn: i32,
    /// With no limit on memory, disk or speed.
    pub(crate) is_unlimited: bool,
}

impl Sizing {
    /// Where 0.3 is 30% more data.
    pub(crate) fn growth(self) -> Option<f64> {
        self.thinning.map(|thinning| WHOLE as f64 / thinning as f64 - 1.0)
    }

    pub(crate) fn apply(self, schedule: &mut Schedule, pool: Option<&str>) {
        let cluster = &mut schedule.cluster;
        let is_varied =
            |name: &str, is_streaming: bool| pool.map_or(!is_streaming, |own| own == name);
        let reshape = |machine: &mut Machine| {
            machine.memory = self.memory.unwrap_or(machine.memory);
            machine.cpus = self.cpus.unwrap_or(machine.cpus);
            machine.disk = self.disk.or(machine.disk);
        };
        let pools =
            cluster.pools.iter_mut().filter(|each| is_varied(&each.name, each.is_streaming));
        let mut pools = pools.peekable();
        if pools.peek().is_none() {
            reshape(&mut cluster.machine);
        }
        pools.for_each(|each| reshape(&mut each.machine));
        if let Some(growth) = self.growth() {
            grow(schedule, growth);
        }
        if let Some(nodes) = self.nodes.filter(|&nodes| nodes != size_of(schedule, pool).nodes) {
            match schedule.cluster.pools.iter_mut().find(|each| Some(&*each.name) == pool) {
                Some(own) => {
                    own.nodes = nodes;
                    schedule.cluster.count_pools();
                }
                None => schedule.cluster.resize(nodes),
            }
            // Today's placement says nothing of another number of nodes.
            for collection in &mut schedule.collections {
                collection.replica_nodes.clear();
                collection.places.iter_mut().for_each(|place| place.nodes.clear());
            }
            schedule.normalize();
        }
        if self.speed != 0 {
            scale_speeds(schedule, 2f64.powi(self.speed));
        }
        if self.churn != 0 {
            scale_churn(schedule, self.churn > 0);
        }
        if self.is_unlimited {
            remove_limits(schedule);
        }
    }
}

/// Milvus caps a segment's size, so more data is more segments, as far as whole ones go.
pub(crate) fn grow(schedule: &mut Schedule, growth: f64) {
    for collection in schedule.collections.iter_mut().filter(|own| !own.segments.is_empty()) {
        let (old, multiple) = (&collection.segments, 1.0 + growth);
        let count = (old.len() as f64 * multiple).ceil() as usize;
        let repeated = old.iter().copied().cycle().take(count);
        let wanted = old.iter().copied().sum::<Bytes>().0 as f64 * multiple;
        let rest = wanted / repeated.clone().sum::<Bytes>().0 as f64;
        collection.segments =
            repeated.map(|size| size.scaled(rest).max(limits::SMALLEST_SEGMENT)).collect();
        // A new segment goes to the same shard as the one that it repeats.
        let places = collection.places.iter().map(|place| Place { nodes: Vec::new(), ..*place });
        collection.places = places.cycle().take(count).collect();
    }
}

/// The largest multiple of its data that keeps a schedule within a scenario's limits.
pub(crate) fn most_growth(schedule: &Schedule) -> f64 {
    let segments = || schedule.collections.iter().flat_map(|each| &each.segments);
    let by_count = f64::from(limits::SEGMENTS) / segments().count().max(1) as f64;
    let bytes: f64 = segments().map(|size| size.0 as f64).sum();
    by_count.min(limits::SIZE.0 as f64 / bytes.max(1.0)).max(1.0)
}

fn machines(schedule: &mut Schedule) -> impl Iterator<Item = &mut Machine> {
    let cluster = &mut schedule.cluster;
    cluster.pools.iter_mut().map(|pool| &mut pool.machine).chain([&mut cluster.machine])
}

fn scale_speeds(schedule: &mut Schedule, factor: f64) {
    machines(schedule).for_each(|machine| machine.load_speed = machine.load_speed.scaled(factor));
    schedule.cluster.storage_speed =
        schedule.cluster.storage_speed.map(|speed| speed.scaled(factor));
}

pub(crate) fn remove_limits(schedule: &mut Schedule) {
    scale_speeds(schedule, 1000.0);
    machines(schedule).for_each(|machine| (machine.memory, machine.disk) = (HUGE_MEMORY, None));
}

/// Amounts are halved or doubled. Merges and imports come half or twice as often instead.
fn scale_churn(schedule: &mut Schedule, is_doubled: bool) {
    let factor = if is_doubled { 2.0 } else { 0.5 };
    // Merges and imports are thinned out apart, since they often take turns.
    let (mut is_second, mut steps) = ([true; 2], Vec::new());
    for mut step in std::mem::take(&mut schedule.steps) {
        let counted = match &mut step.action {
            Action::Workload(Workload::Insert { rate, .. }) => {
                *rate = rate.scaled(factor).max(Bytes(1));
                None
            }
            Action::Workload(
                Workload::Upsert { fraction, .. }
                | Workload::Delete { fraction, .. }
                | Workload::Compact { compaction: Compaction::Rewrite { fraction, .. }, .. },
            ) => {
                *fraction = (*fraction * factor).min(1.0);
                None
            }
            Action::Workload(Workload::Compact { .. }) => Some(&mut is_second[0]),
            Action::Workload(Workload::Import { .. }) => Some(&mut is_second[1]),
            _ => None,
        };
        let copies = counted.map_or(1, |is_second| {
            *is_second = !*is_second;
            if is_doubled { 2 } else { usize::from(!*is_second) }
        });
        steps
            .extend((0..copies).map(|copy| Step { salt: step.salt ^ copy as u32, ..step.clone() }));
    }
    schedule.steps = steps;
}

pub(crate) fn size_of(schedule: &Schedule, pool: Option<&str>) -> Size {
    let cluster = &schedule.cluster;
    if let Some(own) = cluster.pools.iter().find(|each| Some(&*each.name) == pool) {
        return Size { nodes: own.nodes, memory: own.machine.memory };
    }
    let least = cluster.pools_of(false).map(|each| each.machine.memory).min();
    Size { nodes: cluster.nodes, memory: least.unwrap_or(cluster.machine.memory) }
}

/// The QueryNodes of each size, if they differ and the plan is for them all.
pub(crate) fn pools_of(schedule: &Schedule, pool: Option<&str>) -> Vec<Size> {
    let (cluster, mut counts) = (&schedule.cluster, BTreeMap::<Bytes, u32>::new());
    for number in 1..=cluster.nodes {
        *counts.entry(cluster.machine_of(Host::QueryNode(number)).memory).or_default() += 1;
    }
    let is_uneven = counts.len() > 1 && pool.is_none();
    counts.into_iter().filter(|_| is_uneven).map(|(memory, nodes)| Size { nodes, memory }).collect()
}

/// The fewest and the most nodes, and the least memory, that the schedule can be given.
pub(crate) fn bounds(schedule: &Schedule, pool: Option<&str>) -> (u32, u32, Bytes) {
    let (cluster, own) = (&schedule.cluster, size_of(schedule, pool).nodes);
    let named = cluster.pools.iter().find(|each| Some(&*each.name) == pool);
    let is_streaming = named.is_some_and(|own| own.is_streaming);
    let of_kind = if is_streaming { cluster.streaming_nodes } else { cluster.nodes };
    let asked = schedule.steps.iter().filter_map(|step| match step.action {
        Action::Workload(
            Workload::SetReplicas { replicas, .. }
            | Workload::Load { replicas: Some(replicas), .. },
        ) => Some(replicas),
        _ => None,
    });
    let replicas =
        schedule.collections.iter().map(|each| each.replicas).chain(asked).max().unwrap_or(1);
    let varied = cluster.pools_of(false).filter(|_| named.is_none()).chain(named);
    let fixed = varied.map(|each| each.machine.fixed_memory());
    let base = fixed.max().unwrap_or(cluster.machine.fixed_memory());
    let most = match cluster.is_standalone {
        true => 1,
        false => limits::NODES - (cluster.nodes + cluster.streaming_nodes - own),
    };
    let groups = if named.is_some() { 1 } else { cluster.groups().len() as u32 };
    (replicas.saturating_sub(of_kind - own).max(groups), most, base + Bytes::mib(1))
}

/// The phases must be long enough that only the goal ends them. A plan is judged by harm alone.
pub(crate) fn set_goal(schedule: &mut Schedule, within: Duration) {
    schedule.goals.get_or_insert_default();
    let (phases, enough) = (&mut schedule.phases, within + Duration::from_secs(1));
    phases.within = Some(within);
    (phases.settle, phases.quiet) = (phases.settle.max(enough), phases.quiet.max(enough));
}

pub(crate) fn thin_out_reads(schedule: &mut Schedule) {
    let spaced = (READ_SPACING * schedule.collections.len() as u32).min(LONGEST_READ_PERIOD);
    schedule.phases.read_every = schedule.phases.read_every.max(spaced);
}

/// `tightest` gives the resource group that can least afford to lose a node.
pub(crate) fn add_event(
    schedule: &mut Schedule,
    event: Event,
    tightest: impl FnOnce() -> ResourceGroup,
) {
    let loaded = schedule.collection_ids().filter(|&id| schedule.collection(id).loaded);
    let compact = |fraction| {
        let compaction = Compaction::Rewrite { shard: None, fraction };
        let build_time = Duration::ZERO;
        let each = |collection| Workload::Compact {
            collection,
            compaction,
            pick: Pick::Random,
            build_time,
        };
        loaded.clone().map(each).map(Action::Workload).collect()
    };
    let replace_indexes = |collection| {
        let count = schedule.collection(collection).indexes.len() as u64;
        let fields = (1..=count).map(FieldId).collect();
        let workload = Workload::ReplaceIndex { collection, fields, build_time: INDEX_BUILD_TIME };
        (count > 0).then_some(Action::Workload(workload))
    };
    let actions: Vec<Action> = match event {
        Event::Scenario => return,
        Event::ColdStart => return schedule.phases.start = Start::Cold,
        Event::NodeLoss => {
            let fault = Fault::Crash { target: victim(schedule, tightest) };
            let is_alone = schedule.cluster.is_standalone;
            vec![Action::Fault {
                fault,
                lasts: if is_alone { Lasts::For(RESTART_DELAY) } else { Lasts::Forever },
            }]
        }
        Event::RollingRestart => {
            let restart = Workload::RollingRestart { grace: None, surge: 1, target: Tier::All };
            vec![Action::Workload(restart)]
        }
        Event::Compact10 => compact(0.1),
        Event::CompactAll => compact(1.0),
        Event::ReplaceIndex => loaded.clone().filter_map(replace_indexes).collect(),
    };
    let Schedule { phases, steps, cluster, .. } = schedule;
    if event == Event::RollingRestart {
        cluster.deployment.deployer.get_or_insert(USUAL_DEPLOYER);
        // Each node may take the whole limit to drain, and its successor as long to fill.
        let all = phases.quiet * 2 * (cluster.nodes + cluster.streaming_nodes);
        phases.settle =
            phases.settle.max(all.min(limits::TIME.saturating_sub(phases.duration + phases.quiet)));
    }
    let at = EVENT_AT.min(phases.duration);
    let place = steps.partition_point(|step| step.at <= at);
    let added = (0..).zip(actions).map(|(salt, action)| Step { at, when: None, salt, action });
    steps.splice(place..place, added);
}

/// If nodes differ, the largest is the worst to lose.
fn victim(schedule: &Schedule, tightest: impl FnOnce() -> ResourceGroup) -> Target {
    let cluster = &schedule.cluster;
    let group = if cluster.has_resource_groups() { tightest() } else { ResourceGroup::default() };
    let memory = |&number: &u32| {
        let host = Host::QueryNode(number);
        (cluster.group_of(host) == group, cluster.machine_of(host).memory)
    };
    match (1..=cluster.nodes).max_by_key(memory) {
        Some(largest) if (1..=cluster.nodes).any(|n| memory(&n) < memory(&largest)) => {
            Target::QueryNode(largest)
        }
        _ => Target::AnyQueryNode,
    }
}
