//! Checks that span a case's steps: their order, replicas against nodes, and the limits.

use crate::document::Node;
use crate::error::{Origin, Problem, Result};
use crate::expand::fit;
use crate::keys::fields::blame;
use crate::read::totals::Totals;
use crate::schedule::{Action, Collection, Compaction, Schedule, Workload};
use crate::syntax::exact_time;
use crate::tables::cluster::check_all_nodes;

/// Gives the table of the step at a place. That means parsing it again, so it is only for errors.
type StepTable<'a> = &'a dyn Fn(usize) -> Node;

/// `collections` and `steps` are the tables that the schedule's own were read from.
pub(super) fn check(schedule: &Schedule, collections: &[Node], steps: StepTable) -> Result<()> {
    for (pair, place) in schedule.steps.windows(2).zip(1..) {
        if pair[1].at < pair[0].at {
            let (this, earlier) = (exact_time(pair[1].at), exact_time(pair[0].at));
            let message = format!("this step is at {this}, and the one above it is at {earlier}");
            return Err(blame(&steps(place), &["at"])
                .problem(message)
                .help("steps go in order of `at`"));
        }
    }
    check_nodes(schedule, collections, steps)?;
    check_data(schedule, collections, steps).map_err(|problem| Problem { help: None, ..problem })
}

fn check_nodes(schedule: &Schedule, collections: &[Node], steps: StepTable) -> Result<()> {
    let short = |table: &Node, key| {
        blame(table, &[key])
            .problem("this leaves a replica with no node of its own")
            .help("each replica needs a node, and a streaming node if the cluster has those")
    };
    let most = fit::most_replicas(&schedule.cluster);
    let mut paired = schedule.collections.iter().zip(collections);
    if let Some((_, table)) = paired.find(|(collection, _)| collection.replicas > most) {
        return Err(short(table, "replicas"));
    }
    let mut most_nodes = schedule.nodes_at_start();
    let mut fitted = schedule.clone();
    fit::replicas_and_nodes(&mut fitted);
    for ((step, fitted), place) in schedule.steps.iter().zip(&fitted.steps).zip(0..) {
        if let Action::Workload(Workload::Scale { nodes, target, .. }) = step.action {
            if step != fitted {
                return Err(short(&steps(place), "nodes"));
            }
            most_nodes = most_nodes.max(most_nodes.scaled(target, nodes));
            check_all_nodes(most_nodes.query + most_nodes.streaming, &Origin::at(0))
                .map_err(at(|| blame(&steps(place), &["nodes"]).clone()))?;
        } else if step != fitted {
            return Err(short(&steps(place), "replicas"));
        }
    }
    Ok(())
}

fn at(origin: impl FnOnce() -> Origin) -> impl FnOnce(Problem) -> Problem {
    |problem| Problem { origin: origin(), ..problem }
}

fn check_data(schedule: &Schedule, collections: &[Node], steps: StepTable) -> Result<()> {
    let sum = |sizes: &[shardstorm_types::Bytes]| sizes.iter().map(|size| size.0 as f64).sum();
    let mut totals = Totals::default();
    let mut add = |collection: &Collection, segments: f64, bytes: f64| {
        let indexes: f64 = collection.indexes.iter().map(|index| index.size.0 as f64).sum();
        totals.segments += segments;
        totals.bytes += bytes + segments * indexes;
        totals.check(&Origin::at(0))
    };
    let initial: Vec<f64> = schedule.collections.iter().map(|each| sum(&each.segments)).collect();
    for ((collection, &bytes), table) in schedule.collections.iter().zip(&initial).zip(collections)
    {
        add(collection, collection.segments.len() as f64, bytes)
            .map_err(at(|| table.origin.clone()))?;
    }
    for (place, step) in schedule.steps.iter().enumerate() {
        let Action::Workload(workload) = &step.action else { continue };
        let Some(id) = step.action.filter().collections.map(|range| range.first) else { continue };
        let (segments, bytes) = match workload {
            Workload::Insert { rate, flush_at, over, .. } => {
                let bytes = rate.0 as f64 * over.as_secs_f64();
                (bytes / flush_at.0 as f64, bytes)
            }
            Workload::Upsert { fraction, flush_at, .. } => {
                let bytes = fraction * initial[id.0 as usize - 1];
                (bytes / flush_at.0 as f64, bytes)
            }
            Workload::Import { segments, .. } => (segments.len() as f64, sum(segments)),
            Workload::Compact { compaction: Compaction::Merge { inputs, outputs, .. }, .. } => {
                (outputs.saturating_sub(*inputs).into(), 0.0)
            }
            _ => continue,
        };
        add(schedule.collection(id), segments, bytes).map_err(at(|| steps(place).origin))?;
    }
    Ok(())
}
