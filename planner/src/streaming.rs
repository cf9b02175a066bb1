//! The streaming nodes' own answer. They hold no sealed data, so the other answers say nothing of them.

use shardstorm_scenarios::Schedule;
use shardstorm_summary::plan::Streaming;
use shardstorm_types::event::NodeEvent;
use shardstorm_types::{Bytes, Event, Host};

use crate::PlanError;
use crate::sizing::Sizing;
use crate::trials::TrialSeries;

pub(crate) fn unmeasured(schedule: &Schedule, replicas: u32) -> Option<Streaming> {
    let (cluster, nodes) = (&schedule.cluster, schedule.cluster.streaming_nodes);
    let sizes = (1..=nodes).map(|number| cluster.machine_of(Host::StreamingNode(number)).memory);
    let memory_bytes = sizes.min()?;
    Some(Streaming {
        nodes,
        memory_bytes,
        least_nodes: replicas,
        peak_bytes: None,
        needed_bytes: None,
    })
}

pub(crate) fn measure(streaming: &mut Streaming, series: &TrialSeries) -> Result<(), PlanError> {
    let (cache, setup) = (series.cache, series.setup());
    let schedule = series.schedule(Sizing::default(), cache.request.first_seed);
    let settings = schedule.settings(&setup.behavior);
    let level = match settings.insert_limit() {
        Some(_) => settings.low_water_level,
        None => settings.high_water_level,
    };
    let peak = cache.runner.fold_events(schedule, setup, Bytes::ZERO, |peak, record| {
        if let Host::StreamingNode(_) = record.host
            && let Event::Node(NodeEvent::MemoryChanged { memory }) = record.event
        {
            *peak = memory.resident().max(*peak);
        }
    })?;
    streaming.peak_bytes = Some(peak);
    streaming.needed_bytes = Some(peak.scaled(1.0 / level));
    Ok(())
}
