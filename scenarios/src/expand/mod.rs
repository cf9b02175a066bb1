//! Draws a plan for one seed.
//!
//! Every value has its own random stream, named by its table, its occurrence and its key. Those
//! names are part of what a saved seed means: changing one changes every user's schedules.

pub(crate) mod fit;
mod steps;

use shardstorm_types::{CollectionId, EngineKind, Seed};

use crate::drawn::Draws;
use crate::plan::{Plan, TableId};
use crate::schedule::{Cluster, Collection, Phases, Schedule, WarmUp};
use crate::tables::collection::CollectionPlan;

/// A schedule, and where in the scenario its steps come from.
#[derive(Clone, Debug, PartialEq)]
pub struct Expansion {
    pub schedule: Schedule,
    /// One for each step.
    pub tables: Vec<TableId>,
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
}

pub(crate) fn expand(plan: &Plan, seed: Seed, engine: EngineKind) -> Expansion {
    let draws = Draws(seed.child("scenario"));
    let cluster = plan.cluster.draw(draws.of("cluster"));
    let members = members(plan, &cluster, draws.of("collection"));
    let layout = Layout { cluster, phases: draws.of("run").table(&plan.phases), members };
    let (steps, tables) = steps::draw_all(plan, &layout, draws.of("step"));
    let milvus =
        plan.milvus.iter().map(|(&key, value)| (key, draws.of("milvus").value(key, value).0));
    let mut schedule = Schedule {
        seed,
        engine,
        warm_up: WarmUp::Quick,
        cluster: layout.cluster,
        collections: layout.members.into_iter().map(|member| member.drawn).collect(),
        milvus: milvus.collect(),
        phases: layout.phases,
        goals: plan.goals,
        steps,
    };
    fit::replicas_and_nodes(&mut schedule);
    fit::node_numbers(&mut schedule);
    Expansion { schedule, tables }
}

fn members<'a>(plan: &'a Plan, cluster: &Cluster, draws: Draws) -> Vec<Member<'a>> {
    let mut members = Vec::new();
    for (table, plan) in plan.collections.iter().enumerate() {
        let count = draws.of(&plan.keys.name).optional("count", &plan.group.count);
        for number in 1..=count.unwrap_or(1) {
            let name = plan.member_name(number);
            let draws = draws.of(&name);
            if draws.is_in_run(&plan.group.run_share) {
                let mut drawn = plan.draw(name, draws);
                drawn.replicas = drawn.replicas.min(fit::most_replicas(cluster));
                fit::places(&mut drawn, cluster.nodes);
                let id = CollectionId(members.len() as u64 + 1);
                members.push(Member { table, number, id, plan, drawn });
            }
        }
    }
    members
}
