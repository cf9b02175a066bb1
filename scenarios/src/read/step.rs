//! Reads a scenario's `[[workload]]` and `[[fault]]` tables.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use shardstorm_types::{FaultKind, StepKind, WorkloadKind};
use strum::VariantNames;

use super::collections::CollectionNames;
use crate::document::{Node, Value};
use crate::drawn::Drawn;
use crate::error::Result;
use crate::keys::fields::tables;
use crate::keys::forms::name;
use crate::keys::ranges::drawn;
use crate::keys::{Fields, Form, Format};
use crate::plan::{Plan, StepPlan, StepTimes};
use crate::steps::hosts::names_delegator;
use crate::steps::target::NodeLimits;
use crate::steps::workloads::{NodeCounts, Spread};
use crate::steps::{self, ActionPlan, CommonKeys, StepFields};
use crate::syntax::exact_time;

pub(crate) fn section_of(kind: StepKind) -> &'static str {
    match kind {
        StepKind::Workload(_) => "workload",
        StepKind::Fault(_) => "fault",
    }
}

/// `plan` has everything but its steps.
pub(super) fn steps(document: &Node, plan: &Plan) -> Result<Vec<StepPlan>> {
    let (mut steps, names) = (Vec::new(), CollectionNames::new(&plan.collections));
    for table in tables(document, "workload")? {
        let kind = kind(table, "workload", "fault", FaultKind::VARIANTS)?;
        steps.push(step(table, StepKind::Workload(kind), plan, &names, NodeCounts::default())?);
    }
    let most_nodes = plan.most_nodes(&steps);
    for table in tables(document, "fault")? {
        let kind = kind(table, "fault", "workload", WorkloadKind::VARIANTS)?;
        steps.push(step(table, StepKind::Fault(kind), plan, &names, most_nodes)?);
    }
    let mut seen = BTreeMap::new();
    for step in &mut steps {
        let earlier: &mut usize = seen.entry(step.label.clone()).or_default();
        *earlier += 1;
        step.label = format!("{} #{earlier}", step.label);
    }
    Ok(steps)
}

fn kind<K: FromStr + Display + VariantNames>(
    table: &Node,
    section: &'static str,
    other_section: &str,
    other_kinds: &[&str],
) -> Result<K> {
    table.entries()?;
    let Some(node) = table.get("kind") else {
        let problem = table.origin.problem(format!("this [[{section}]] has no `kind`"));
        return Err(problem.suggest("", K::VARIANTS));
    };
    name(section).read(node).map_err(|problem| match node.text() {
        Ok(text) if other_kinds.contains(&text) => {
            problem.help(format!("`{text}` belongs in a [[{other_section}]] table"))
        }
        _ => problem,
    })
}

fn step(
    table: &Node,
    kind: StepKind,
    plan: &Plan,
    names: &CollectionNames<'_>,
    most_nodes: NodeCounts,
) -> Result<StepPlan> {
    let owner = format!("`{kind}`");
    let fields = Fields::new(table, &owner, Format::Scenario, |list| steps::describe(kind, list))?;
    let collection = fields.value("collection", drawn(names.form()))?;
    let named = plan.named(collection.as_ref());
    let shard = fields.value("shard", drawn(steps::shard_number()))?;
    let most_shards = named.iter().map(|each| each.keys.shards.most()).max().unwrap_or(0);
    if let Some(shard) = shard.as_ref().map(Drawn::least).filter(|&shard| shard > most_shards) {
        return Err(steps::no_such_shard(fields, shard, most_shards));
    }
    // The `from` of a transfer is a resource group, and no time.
    let of_transfer = (kind == StepKind::Workload(WorkloadKind::TransferNodes))
        .then(|| without_from(table))
        .transpose()?;
    let timed = Fields { table: of_transfer.as_ref().unwrap_or(table), ..fields };
    let common: CommonKeys = timed.read()?;
    let timing = timing(timed, &common, kind, plan)?;
    let streaming = &plan.cluster.streaming_nodes;
    let nodes = NodeLimits {
        most_query_nodes: most_nodes.query,
        most_streaming_nodes: most_nodes.streaming,
        always_has_streaming_nodes: streaming.least() > 0,
    };
    let indexed_fields = || {
        let indexes = named.iter().flat_map(|each| &each.keys.indexes);
        indexes.map(|index| index.field.as_str()).collect()
    };
    let action =
        ActionPlan::read(&StepFields { kind, fields, nodes, indexed_fields: &indexed_fields })?;
    let is_narrowed = collection.is_some() || shard.is_some();
    if is_narrowed && !steps::acts_on_collections(kind) && !names_delegator(fields) {
        return Err(steps::not_narrowable(kind, fields));
    }
    match &action {
        ActionPlan::Fault { fault, .. } => fault.check(fields)?,
        ActionPlan::Workload(workload) => {
            workload.check(fields, plan.phases.last_start(kind) - timing.start.least())?;
        }
    }
    let CommonKeys { when, run_share, .. } = common;
    let (label, spread) = (label(kind, fields), Spread::of(kind, timing.every.is_some()));
    Ok(StepPlan { kind, label, run_share, timing, when, collection, shard, spread, action })
}

fn without_from(table: &Node) -> Result<Node> {
    let others = table.entries()?.iter().filter(|entry| entry.key != "from");
    Ok(Node { origin: table.origin.clone(), value: Value::Table(others.cloned().collect()) })
}

/// Names the table's random streams by its kind and what it applies to.
///
/// The name leaves out the table's position, so that adding or removing other tables does not
/// change its draws. It leaves out amounts, so that tuning one does not change the others.
fn label(kind: StepKind, fields: Fields<'_>) -> String {
    let keys = ["collection", "shard", "target", "peer", "method", "mode", "when"];
    let parts = keys.iter().filter_map(|&key| Some(format!(" {key}={}", fields.get(key)?)));
    format!("{kind}{}", parts.collect::<String>().replace(['"', '\''], ""))
}

fn timing(
    fields: Fields<'_>,
    common: &CommonKeys,
    kind: StepKind,
    plan: &Plan,
) -> Result<StepTimes> {
    let goes_on =
        matches!(kind, StepKind::Workload(WorkloadKind::Insert | WorkloadKind::AutoCompact));
    if fields.has("at") && (fields.has("every") || fields.has("from")) {
        let problem = fields.problem(&["at"], "`at` cannot go with `every` or `from`");
        return Err(problem.help("a step happens once `at` a time, or `every` so long `from` one"));
    }
    // A step that goes on by itself has a start and an end even when it does not repeat.
    if !fields.has("every") && !goes_on && (fields.has("from") || fields.has("until")) {
        let problem = fields.problem(&["from", "until"], "`from` and `until` need `every`");
        return Err(problem.help("a step that happens once takes `at`"));
    }
    let (start_key, start) =
        if fields.has("at") { ("at", &common.at) } else { ("from", &common.from) };
    let timing = StepTimes {
        start: start.clone(),
        every: common.every.clone(),
        until: common.until.clone(),
    };
    let (start, until) = (timing.start.most(), timing.until.as_ref().map(Drawn::most));
    if let Some(until) = until.filter(|&until| until <= start) {
        let message =
            format!("this step ends at {} and starts at {}", exact_time(until), exact_time(start));
        return Err(fields.problem(&["until"], message));
    }
    let Some(every) = &timing.every else {
        let end = plan.phases.duration.most();
        if start > end {
            let (start, end) = (exact_time(start), exact_time(end));
            let message = format!("this step starts at {start}, after `duration` ends at {end}");
            return Err(fields.problem(&[start_key], message));
        }
        return Ok(timing);
    };
    let (first, horizon) = (timing.start.least() + every.least(), plan.phases.last_start(kind));
    if first >= horizon || until.is_some_and(|until| first > until) {
        let end = exact_time(until.map_or(horizon, |until| until.min(horizon)));
        let message =
            format!("this step first comes at {}, and its time ends at {end}", exact_time(first));
        let problem = fields.problem(&["from", "every"], message);
        return Err(problem.help("a repeating step first comes one `every` after `from`"));
    }
    Ok(timing)
}
