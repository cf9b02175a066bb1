//! Checks that span tables: replicas against nodes, and the limits on the worst draw.
//!
//! The worst draw is calculated without expanding the scenario, so that a refusal is quick.

use std::time::Duration;

use shardstorm_types::Bytes;

use crate::document::Node;
use crate::drawn::Drawn;
use crate::error::{Origin, Result};
use crate::keys::fields::{blame, tables};
use crate::limits;
use crate::plan::{Plan, StepPlan};
use crate::schedule::Lasts;
use crate::steps::workloads::{CompactionPlan, ImportPlan, NodeCounts, Spread, WorkloadPlan};
use crate::tables::cluster::check_all_nodes;
use crate::tables::collection::CollectionPlan;

pub(crate) fn check(document: &Node, plan: &Plan) -> Result<()> {
    let (mut totals, mut sizes) = (Totals::default(), Vec::new());
    for (collection, table) in plan.collections.iter().zip(tables(document, "collection")?) {
        check_replicas(&collection.keys.replicas, plan.most_nodes(&[]), plan, table)?;
        let (count, bytes) = (f64::from(collection.most()), initial_bytes(collection));
        totals.segments += count * f64::from(collection.segments.keys.count.most());
        totals.bytes += count * bytes;
        sizes.push(bytes);
        totals.check(blame(table, &["count", "segments"]))?;
    }
    let data = InitialData { total: totals.bytes, of_table: sizes };
    let least_replicas = least_replicas(plan);
    let most_nodes = plan.most_nodes(&plan.steps);
    let step_tables = tables(document, "workload")?.iter().chain(tables(document, "fault")?);
    for (step, table) in plan.steps.iter().zip(step_tables) {
        if let Some(replicas) = step.new_replicas() {
            check_replicas(replicas, most_nodes, plan, table)?;
        }
        if let Some(nodes) = plan.scales_to(step) {
            check_scale(nodes, least_replicas, most_nodes, blame(table, &["nodes"]))?;
        }
        totals.add(step, plan, &data);
        totals.check(blame(table, &["every"]))?;
    }
    Ok(())
}

fn check_replicas(
    replicas: &Drawn<u32>,
    nodes: NodeCounts,
    plan: &Plan,
    table: &Node,
) -> Result<()> {
    let (replicas, streaming) = (replicas.least(), &plan.cluster.streaming_nodes);
    let (most, what) = if streaming.least() > 0 && nodes.streaming < nodes.query {
        (nodes.streaming, "streaming nodes")
    } else {
        (nodes.query, "nodes")
    };
    if replicas > most {
        let message =
            format!("{replicas} replicas need {replicas} {what}, and the cluster has {most}");
        return Err(blame(table, &["replicas"]).problem(message));
    }
    Ok(())
}

/// The fewest replicas that the most demanding collection can have at any time in any run.
fn least_replicas(plan: &Plan) -> u32 {
    let is_certain = |collection: &&CollectionPlan| {
        collection.group.run_share.least() == 1.0
            && collection.group.count.as_ref().is_none_or(|count| count.least() > 0)
    };
    let certain = plan.collections.iter().filter(is_certain);
    let at_start = certain.map(|collection| collection.keys.replicas.least()).max().unwrap_or(1);
    plan.steps.iter().filter_map(StepPlan::new_replicas).map(Drawn::least).fold(at_start, u32::min)
}

fn check_scale(nodes: u32, replicas: u32, most: NodeCounts, origin: &Origin) -> Result<()> {
    check_all_nodes(most.query + most.streaming, origin)?;
    if nodes < replicas {
        let message = format!("{replicas} replicas need {replicas} nodes, and this leaves {nodes}");
        return Err(origin.problem(message));
    }
    Ok(())
}

/// The most collections that one occurrence of the step can apply to.
fn most_collections(step: &StepPlan, plan: &Plan) -> u32 {
    let Some(named) = &step.collection else {
        return plan.collections.iter().map(CollectionPlan::most).sum();
    };
    let counts = named.ends().map(|named| match named.member {
        Some(_) => 1,
        None => plan.collections[named.table].most(),
    });
    counts.fold(0, u32::max)
}

/// The bytes at the start of a run, on the worst draw.
struct InitialData {
    total: f64,
    /// Of one collection of each table.
    of_table: Vec<f64>,
}

impl InitialData {
    /// The largest collection that the step can apply to.
    fn largest(&self, step: &StepPlan) -> f64 {
        match &step.collection {
            Some(named) => named.ends().map(|named| self.of_table[named.table]).fold(0.0, f64::max),
            None => self.of_table.iter().copied().fold(0.0, f64::max),
        }
    }
}

fn initial_bytes(collection: &CollectionPlan) -> f64 {
    let segments = f64::from(collection.segments.keys.count.most());
    collection.segments.most_bytes() + segments * index_bytes(collection)
}

fn index_bytes(collection: &CollectionPlan) -> f64 {
    collection.keys.indexes.iter().map(|index| index.size.most().0 as f64).sum()
}

/// Upper bounds, as floats so that no product overflows.
#[derive(Default)]
pub(crate) struct Totals {
    steps: f64,
    pub(crate) segments: f64,
    pub(crate) bytes: f64,
}

impl Totals {
    fn add(&mut self, step: &StepPlan, plan: &Plan, data: &InitialData) {
        let (timing, horizon) = (&step.timing, plan.phases.last_start(step.kind));
        let end = timing.until.as_ref().map_or(horizon, |until| until.most().min(horizon));
        let window = end.saturating_sub(timing.start.least());
        let repeats =
            |every: &Drawn<Duration>| (window.as_millis() / every.least().as_millis()) as f64;
        let occurrences = timing.every.as_ref().map_or(1.0, repeats);
        let Some(workload) = step.workload() else {
            self.steps += occurrences;
            return;
        };
        let is_for_each = step.spread == Spread::EachCollection;
        let copies = if is_for_each { most_collections(step, plan).into() } else { 1.0 };
        let steps = occurrences * copies;
        self.steps += steps;
        let named = plan.named(step.collection.as_ref());
        let (segments, bytes) = match workload {
            WorkloadPlan::Insert { rate, flush_at, .. } => {
                let bytes = rate.most().0 as f64 * window.as_secs_f64() * copies;
                // Each further partition has a segment of its own in each write, and makes the others smaller.
                let more =
                    named.iter().map(|own| own.keys.partitions.most() - 1).max().unwrap_or(0);
                let flushes = steps + bytes / Bytes::gib(1).0 as f64;
                (bytes / flush_at.least().0 as f64 + flushes * f64::from(more), bytes)
            }
            WorkloadPlan::Upsert { fraction, flush_at, .. } => {
                let bytes =
                    fraction.most() * data.total.min(data.largest(step) * copies) * occurrences;
                (bytes / flush_at.least().0 as f64, bytes)
            }
            WorkloadPlan::Import { segments: ImportPlan::Drawn(import), .. } => {
                let (segments, size) = (&import.segments, &import.size);
                let sizes =
                    named.iter().map(|c| size.as_ref().unwrap_or(&c.segments.keys.size).most().0);
                let segments = f64::from(segments.most()) * steps;
                (segments, segments * sizes.max().unwrap_or(0) as f64)
            }
            WorkloadPlan::Compact { compaction: CompactionPlan::Merge(merge), .. } => {
                (f64::from(merge.outputs.most().saturating_sub(merge.inputs.least())) * steps, 0.0)
            }
            WorkloadPlan::Release { lasts: Some(lasts), .. }
                if lasts.ends().any(|lasts| lasts != Lasts::Forever) =>
            {
                self.steps += steps;
                (0.0, 0.0)
            }
            _ => (0.0, 0.0),
        };
        self.segments += segments;
        self.bytes += bytes + segments * named.into_iter().map(index_bytes).fold(0.0, f64::max);
    }

    /// `origin` is the table that was added last.
    pub(crate) fn check(&self, origin: &Origin) -> Result<()> {
        let past = |total: f64, what: &str, limit: u32| {
            format!("this can bring a run to {total:.0} {what}, past the limit of {limit}")
        };
        let message = if self.steps > limits::STEPS.into() {
            past(self.steps, "steps", limits::STEPS)
        } else if self.segments > limits::SEGMENTS.into() {
            past(self.segments.ceil(), "segments", limits::SEGMENTS)
        } else if self.bytes > limits::SIZE.0 as f64 {
            "this can bring a run's data past the limit of 1 PiB".to_owned()
        } else {
            return Ok(());
        };
        Err(origin.problem(message).help("limits apply to the worst draw of every range"))
    }
}
