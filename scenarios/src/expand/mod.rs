//! Draws a plan for one seed.
//!
//! Every value has its own random stream, named by its table, its occurrence and its key. Those
//! names are part of what a saved seed means: changing one changes every user's schedules.

pub(crate) mod fit;
mod steps;

use std::collections::BTreeMap;

use shardstorm_types::{Behavior, Bytes, CollectionId, EngineKind, Host, Seed};

use crate::drawn::Draws;
use crate::plan::{Plan, TableId};
use crate::schedule::{self, Cluster, Collection, Footprint, Phases, Schedule, WarmUp, Workload};
use crate::tables::collection::CollectionPlan;
use crate::tables::footprint::Rules;

/// A schedule, and where in the scenario its steps come from.
#[derive(Clone, Debug, PartialEq)]
pub struct Expansion {
    pub schedule: Schedule,
    /// One for each step.
    pub tables: Vec<TableId>,
    /// One for each collection. Only those with `rows` have one.
    pub footprints: Vec<Option<Footprint>>,
}

/// All that is drawn before the steps.
struct Layout<'a> {
    cluster: Cluster,
    phases: Phases,
    members: Vec<Member<'a>>,
}

/// A collection that is in this run.
struct Member<'a> {
    /// The index of its table.
    table: usize,
    /// Among its table's collections, from 1.
    number: u32,
    id: CollectionId,
    plan: &'a CollectionPlan,
    drawn: Collection,
    footprint: Option<Footprint>,
}

pub(crate) fn expand(
    plan: &Plan,
    seed: Seed,
    engine: EngineKind,
    behavior: &Behavior,
) -> Expansion {
    let draws = Draws(seed.child("scenario"));
    let cluster = plan.cluster.draw(draws.of("cluster"));
    let milvus =
        plan.milvus.iter().map(|(&key, value)| (key, draws.of("milvus").value(key, value).0));
    let milvus = milvus.collect();
    let rules = Rules {
        behavior: *behavior,
        settings: schedule::settings(behavior, &milvus),
        load_peak: cluster.machine_of(Host::QueryNode(1)).load_peak,
        is_standalone: cluster.is_standalone,
    };
    let members = members(plan, &cluster, draws.of("collection"), &rules);
    let footprints: Vec<_> = members.iter().map(|member| member.footprint).collect();
    let layout = Layout { cluster, phases: draws.of("run").table(&plan.phases), members };
    let (steps, tables) = steps::draw_all(plan, &layout, draws.of("step"));
    let mut schedule = Schedule {
        seed,
        engine,
        warm_up: WarmUp::Quick,
        cluster: layout.cluster,
        collections: layout.members.into_iter().map(|member| member.drawn).collect(),
        milvus,
        phases: layout.phases,
        goals: plan.goals,
        steps,
    };
    fit::replicas_and_nodes(&mut schedule);
    fit::node_numbers(&mut schedule);
    if schedule.cluster.is_standalone && schedule.cluster.machine.build_memory.is_none() {
        schedule.cluster.machine.build_memory = build_memory(&schedule, &footprints, &rules);
    }
    Expansion { schedule, tables, footprints }
}

/// What building the largest index that the workloads can call for takes. `None` if they write nothing.
fn build_memory(
    schedule: &Schedule,
    footprints: &[Option<Footprint>],
    rules: &Rules,
) -> Option<Bytes> {
    // The raw data, the index that is made of it, and that index as it is written out.
    const COPIES: f64 = 3.0;
    let mut reach = BTreeMap::<CollectionId, Bytes>::new();
    for workload in schedule.workloads() {
        let (id, added) = match *workload {
            Workload::Insert { collection, rate, over, .. } => {
                (collection, rate.scaled(over.as_secs_f64()))
            }
            Workload::Import { collection, ref segments, .. } => {
                (collection, segments.iter().copied().sum())
            }
            Workload::Upsert { collection, .. } | Workload::Compact { collection, .. } => {
                (collection, Bytes::ZERO)
            }
            _ => continue,
        };
        let at_start = || schedule.collection(id).segments.iter().copied().sum();
        *reach.entry(id).or_insert_with(at_start) += added;
    }
    let usual = Bytes::mib(rules.settings.segment_max_mib.into());
    let full =
        |id: CollectionId| footprints[id.0 as usize - 1].map_or(usual, |own| own.full_segment);
    reach.into_iter().map(|(id, all)| all.min(full(id)).scaled(COPIES)).max()
}

fn members<'a>(plan: &'a Plan, cluster: &Cluster, draws: Draws, rules: &Rules) -> Vec<Member<'a>> {
    let mut members = Vec::new();
    for (table, plan) in plan.collections.iter().enumerate() {
        let count = draws.of(&plan.keys.name).optional("count", &plan.group.count);
        for number in 1..=count.unwrap_or(1) {
            let name = plan.member_name(number);
            let draws = draws.of(&name);
            if draws.is_in_run(&plan.group.run_share) {
                let (mut drawn, footprint) = plan.draw(name, draws, rules);
                drawn.replicas = drawn.replicas.min(fit::most_replicas(cluster));
                fit::places(&mut drawn, cluster.nodes);
                let id = CollectionId(members.len() as u64 + 1);
                members.push(Member { table, number, id, plan, drawn, footprint });
            }
        }
    }
    members
}
