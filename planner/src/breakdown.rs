//! Where the memory goes on the fullest node, at its fullest.

use std::collections::BTreeMap;
use std::sync::Arc;

use shardstorm_chaos::Interrupted;
use shardstorm_oracle::Oracle;
use shardstorm_summary::plan::Breakdown;
use shardstorm_types::event::NodeEvent;
use shardstorm_types::{Bytes, Event, Host, Record, Seed};

use crate::sizing::Sizing;
use crate::trials::TrialSeries;

/// Looks for the load that sets the size. Loads reserve whatever is free, and those that must wait
/// for others lose only time, so it is the one that would need the most even if it were alone.
#[derive(Default)]
struct FullestMoment {
    events_seen: usize,
    reserved: BTreeMap<Host, Bytes>,
    best: Option<Moment>,
}

/// The greatest is on a QueryNode if any is, then the fullest, and then the latest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Moment {
    is_query_node: bool,
    permille_full: u128,
    /// The number of events up to and including this one.
    events: usize,
    host: Host,
}

impl FullestMoment {
    fn observe(&mut self, record: &Record) {
        self.events_seen += 1;
        let Event::Node(NodeEvent::MemoryChanged { memory }) = record.event else { return };
        let before = self.reserved.insert(record.host, memory.reserved).unwrap_or(Bytes::ZERO);
        let alone = memory.resident() + memory.reserved.saturating_sub(before);
        self.best = self.best.max(Some(Moment {
            is_query_node: matches!(record.host, Host::QueryNode(_)),
            permille_full: u128::from(alone.0) * 1000 / u128::from(memory.capacity.0.max(1)),
            events: self.events_seen,
            host: record.host,
        }));
    }
}

/// It runs the seed twice, to find the moment and then to stop an oracle there. A large cluster
/// has too many events to keep.
pub(crate) fn fullest_node(
    series: &TrialSeries,
    sizing: Sizing,
    seed: Seed,
) -> Result<Option<Breakdown>, Interrupted> {
    let (runner, setup) = (series.cache.runner, series.setup());
    let schedule = Arc::new(series.schedule(sizing, seed));
    let search = FullestMoment::default();
    let search = runner.fold_events(schedule.clone(), setup, search, FullestMoment::observe)?;
    let Some(fullest) = search.best else { return Ok(None) };
    let settings = Arc::new(schedule.settings(&setup.behavior));
    let start = (Oracle::new(settings.clone(), schedule.cluster.latency.1), fullest.events);
    let (oracle, _) = runner.fold_events(schedule, setup, start, |(oracle, left), record| {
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
