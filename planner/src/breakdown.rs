//! Where the memory goes on the fullest node, at its fullest.

use std::sync::Arc;

use shardstorm_oracle::Oracle;
use shardstorm_summary::plan::Breakdown;
use shardstorm_types::Seed;

use crate::PlanError;
use crate::sizing::Sizing;
use crate::trials::TrialSeries;

/// It runs the seed again, and stops an oracle at that moment. A large cluster has too many events
/// to keep.
pub(crate) fn fullest_node(
    series: &TrialSeries,
    sizing: Sizing,
    seed: Seed,
) -> Result<Option<Breakdown>, PlanError> {
    let (runner, setup) = (series.cache.runner, series.setup());
    let schedule = Arc::new(series.schedule(sizing, seed));
    let Some(fullest) = series.trial(sizing, seed)?.seen.fullest else { return Ok(None) };
    let settings = Arc::new(schedule.settings(&setup.behavior));
    let start = (Oracle::new(settings.clone(), schedule.cluster.latency.1), fullest.events);
    let (_, (oracle, _)) =
        runner.fold_events(schedule, setup, start, |(oracle, left), record| {
            if *left > 0 {
                *left -= 1;
                oracle.observe(record);
            }
        })?;
    let Some(node) = oracle.node_memory().into_iter().find(|node| node.host == fullest.host) else {
        return Ok(None);
    };
    let memory = node.memory;
    let line = memory.capacity.scaled(settings.overloaded_memory_threshold).max(memory.total());
    Ok(Some(Breakdown {
        data: memory.data.saturating_sub(node.retained),
        base: memory.overhead,
        retained: node.retained,
        reserved: memory.reserved,
        free: line - memory.total(),
        admission_margin: memory.capacity.saturating_sub(line),
    }))
}
