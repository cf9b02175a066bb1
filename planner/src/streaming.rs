//! The streaming nodes' own answer. They hold no sealed data, so the other answers say nothing of them.

use shardstorm_scenarios::Schedule;
use shardstorm_scenarios::schedule::Workload;
use shardstorm_summary::plan::Streaming;
use shardstorm_types::{Bytes, Host};

use crate::PlanError;
use crate::readings::StreamingPeaks;
use crate::sizing::Sizing;
use crate::trials::TrialSeries;

/// The write-ahead logs of a cluster, and the most that Milvus buffers for each.
const LOGS: u32 = 16;
const LOG_BUFFER: Bytes = Bytes::mib(64);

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
    let is_inserted = schedule
        .workloads()
        .any(|own| matches!(own, Workload::Insert { .. } | Workload::Upsert { .. }));
    let StreamingPeaks { resident: peak, growing } =
        series.trial(Sizing::default(), cache.request.first_seed)?.seen.streaming;
    let buffers = LOG_BUFFER.scaled(LOGS.div_ceil(streaming.nodes).into());
    let by_use = (peak + buffers).scaled(1.0 / settings.flush_memory_level);
    streaming.peak_bytes = Some(peak);
    streaming.needed_bytes =
        is_inserted.then(|| by_use.max(growing.scaled(1.0 / settings.flush_growing_level)));
    Ok(())
}
