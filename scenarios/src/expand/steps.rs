//! Turns each `[[workload]]` and `[[fault]]` into the steps of one run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::RngCore;
use shardstorm_types::{CollectionRange, ShardFilter, whole_millis};

use super::{Layout, Member, fit};
use crate::drawn::Draws;
use crate::plan::{CollectionRef, Plan, StepPlan, TableId};
use crate::schedule::{Action, Lasts, Phases, Step, Workload};
use crate::steps::Occurrence;
use crate::steps::workloads::{Spread, WorkloadPlan};

/// The steps in order of time, and the table of each.
///
/// There can be millions, so they are put straight into one vector that never has to grow, and
/// sorted in place.
pub(super) fn draw_all(
    plan: &Plan,
    layout: &Layout<'_>,
    draws: Draws,
) -> (Vec<Step>, Vec<TableId>) {
    let drawn = plan.steps.iter().enumerate().filter_map(|(index, table)| {
        let draws = draws.of(&table.label);
        draws.is_in_run(&table.run_share).then_some((TableId(index), table, draws))
    });
    let most = drawn.clone().map(|(_, table, draws)| most_steps(table, layout, draws)).sum();
    let (mut steps, mut origins) = (Vec::with_capacity(most), Vec::with_capacity(most));
    for (id, table, draws) in drawn {
        add_steps(table, layout, draws, &mut steps);
        origins.extend(steps[origins.len()..].iter().map(|step| (whole_millis(step.at), id)));
    }
    origins.sort_unstable();
    let tables = origins.into_iter().map(|(_, id)| id).collect();
    steps.sort_by_cached_key(|step| whole_millis(step.at));
    (steps, tables)
}

/// The collections that an occurrence applies to.
struct Scope<'a> {
    /// With none, the step names no collection.
    range: Option<CollectionRange>,
    /// Those on which the step has work to do.
    members: Vec<&'a Member<'a>>,
    most_shards: u32,
}

impl<'a> Scope<'a> {
    /// `None` if this run has none of the collections that are named.
    fn new(table: &StepPlan, named: Option<CollectionRef>, all: &'a [Member<'a>]) -> Option<Self> {
        let members = named.map_or(all, |CollectionRef { table, member }| {
            let (first, last) = ((table, member.unwrap_or(1)), (table, member.unwrap_or(u32::MAX)));
            let start = all.partition_point(|each| (each.table, each.number) < first);
            &all[start..all.partition_point(|each| (each.table, each.number) <= last)]
        });
        let range = CollectionRange { first: members.first()?.id, last: members.last()?.id };
        let has_work = |member: &&Member<'_>| match table.workload() {
            Some(WorkloadPlan::ReplaceIndex { fields, .. }) => {
                let is_named = |field| fields.as_ref().is_none_or(|fields| fields.contains(field));
                member.drawn.indexes.iter().any(|index| is_named(&index.field))
            }
            _ => true,
        };
        Some(Self {
            range: named.map(|_| range),
            members: members.iter().filter(has_work).collect(),
            most_shards: members.iter().map(|member| member.drawn.shards).fold(1, u32::max),
        })
    }
}

/// The scope of each value that the table's `collection` can take.
fn scopes<'a>(
    table: &StepPlan,
    layout: &'a Layout<'a>,
) -> BTreeMap<Option<CollectionRef>, Scope<'a>> {
    let choices: BTreeSet<_> = match &table.collection {
        Some(named) => named.ends().map(Some).collect(),
        None => [None].into(),
    };
    let scope = |named| Some((named, Scope::new(table, named, &layout.members)?));
    choices.into_iter().filter_map(scope).collect()
}

fn most_steps(table: &StepPlan, layout: &Layout<'_>, draws: Draws) -> usize {
    let collections = match table.spread {
        Spread::Once | Spread::OneCollection => Some(1),
        Spread::EachCollection => scopes(table, layout).values().map(|s| s.members.len()).max(),
    };
    let reloads = table.workload().and_then(WorkloadPlan::reload_after).is_some();
    let each_time = collections.unwrap_or(0) * (1 + usize::from(reloads));
    times(table, &layout.phases, draws).count() * each_time
}

fn add_steps(table: &StepPlan, layout: &Layout<'_>, draws: Draws, steps: &mut Vec<Step>) {
    let scopes = scopes(table, layout);
    for (number, time) in times(table, &layout.phases, draws).enumerate() {
        let draws = draws.of(&number.to_string());
        let named = draws.optional("collection", &table.collection);
        let Some(scope) = scopes.get(&named) else { continue };
        if table.workload().is_none() {
            let filter = filter(table, scope.range, scope.most_shards, draws);
            steps.push(draw_step(table, time.0, &occurrence(layout, time, filter, draws)));
            continue;
        }
        let members = match table.spread {
            // A workload on the whole cluster uses the streams of the first collection.
            Spread::Once => &scope.members[..1],
            Spread::EachCollection => &scope.members,
            Spread::OneCollection => {
                let member = draws.stream("any collection").choose(&scope.members);
                member.map_or(&[][..], std::slice::from_ref)
            }
        };
        for member in members {
            add_workload(table, layout, time, member, draws.of(&member.drawn.name), steps);
        }
    }
}

fn add_workload(
    table: &StepPlan,
    layout: &Layout<'_>,
    time: (Duration, Duration),
    member: &Member<'_>,
    draws: Draws,
    steps: &mut Vec<Step>,
) {
    let filter = filter(table, Some(member.id.into()), member.drawn.shards, draws);
    let occurrence = Occurrence {
        collection: Some(&member.drawn),
        segment_size: Some(&member.plan.segments.keys.size),
        ..occurrence(layout, time, filter, draws)
    };
    let step = draw_step(table, time.0, &occurrence);
    if let Action::Workload(
        Workload::Insert { over: Duration::ZERO, .. }
        | Workload::AutoCompact { over: Duration::ZERO, .. },
    ) = step.action
    {
        return;
    }
    let Step { at, when, salt, .. } = step;
    steps.push(step);
    if let Some(lasts) = table.workload().and_then(WorkloadPlan::reload_after)
        && let Lasts::For(released) = draws.value("for", lasts)
        && at + released <= layout.phases.last_start(table.kind)
    {
        let load =
            Workload::Load { collection: member.id, replicas: None, resource_groups: Vec::new() };
        let action = Action::Workload(load);
        steps.push(Step { at: at + released, when, salt, action });
    }
}

fn filter(
    table: &StepPlan,
    collections: Option<CollectionRange>,
    shards: u32,
    draws: Draws,
) -> ShardFilter {
    let shard = draws.optional("shard", &table.shard).map(|shard| fit::wrap(shard, shards));
    ShardFilter { collections, shard }
}

fn occurrence<'a>(
    layout: &'a Layout<'_>,
    (at, until): (Duration, Duration),
    filter: ShardFilter,
    draws: Draws,
) -> Occurrence<'a> {
    let (cluster, time_left) = (&layout.cluster, until.saturating_sub(at));
    Occurrence { draws, cluster, filter, collection: None, segment_size: None, time_left }
}

fn draw_step(table: &StepPlan, at: Duration, occurrence: &Occurrence<'_>) -> Step {
    let draws = occurrence.draws;
    let (when, salt) = (draws.optional("when", &table.when), draws.stream("salt").next_u64());
    Step { at, when, salt: salt as u32, action: table.action.draw(occurrence) }
}

/// When each occurrence starts, and when the next one does or the table's time ends.
fn times(
    table: &StepPlan,
    phases: &Phases,
    draws: Draws,
) -> impl Iterator<Item = (Duration, Duration)> {
    let horizon = phases.last_start(table.kind);
    let start = draws.value("start", &table.timing.start);
    let until =
        draws.optional("until", &table.timing.until).map_or(horizon, |until| until.min(horizon));
    let every = table.timing.every.as_ref();
    let once = every.is_none().then_some((start.min(phases.duration), until));
    let mut random = draws.stream("every");
    let mut next = every.map(|every| start + every.draw(&mut random));
    let repeats = std::iter::from_fn(move || {
        let at = next.filter(|&at| at <= until && at < horizon)?;
        next = every.map(|every| at + every.draw(&mut random));
        Some((at, next?.min(until)))
    });
    once.into_iter().chain(repeats)
}
