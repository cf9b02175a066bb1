//! Takes one cluster through one schedule.

mod catalogue;
mod context;
mod deployer;
mod faults;
mod fleet;
mod in_flight;
mod journal;
mod loads;
mod operator;
mod phases;
mod queue;
mod reader;
mod rollout;
#[cfg(test)]
mod tests;
mod warm_up;

use std::sync::Arc;
use std::time::Duration;

use shardstorm_live::{Cluster, Failure, Installation, OBSERVER_LATENCY, can_check};
use shardstorm_oracle::{LoadPace, Oracle};
use shardstorm_platform::{Latch, Parking};
use shardstorm_scenarios::Schedule;
use shardstorm_sim::{Engine, EngineConfig};
use shardstorm_types::{Behavior, Bytes, Record};

use self::context::Context;
use self::journal::Journal;
use self::phases::Phases;
use crate::{Outcome, Recording};

/// `None` in simulation.
type RealMilvus = Option<Arc<Cluster>>;

/// Runs a schedule on this thread. `adjust` lets a test change what the engine is given.
///
/// # Panics
///
/// If the rig itself fails. A panic in a service is a finding instead.
pub(crate) fn run(
    schedule: Arc<Schedule>,
    behavior: Behavior,
    recording: Recording,
    watch: impl Fn(&Record) + Send + Sync + 'static,
    adjust: impl FnOnce(&mut EngineConfig),
) -> Outcome {
    let schedule = Arc::new(Arc::unwrap_or_clone(schedule).under(&behavior));
    let (kind, latency) = (schedule.engine, schedule.cluster.latency.1);
    let (mut config, drive) = prepare(schedule, behavior, latency, recording, watch);
    adjust(&mut config);
    shardstorm_sim::run(kind, config, async |engine| drive(engine, None).await)
}

/// Runs a schedule on real Milvus, from this thread.
pub(crate) fn run_on_milvus(
    installation: &Installation,
    schedule: Arc<Schedule>,
    behavior: Behavior,
    watch: impl Fn(&Record) + Send + Sync + 'static,
) -> Result<Outcome, Failure> {
    let schedule = Arc::new(Arc::unwrap_or_clone(schedule).under(&behavior));
    // A run in real time cannot be repeated for its events, so it always keeps them.
    let (config, drive) =
        prepare(schedule.clone(), behavior, OBSERVER_LATENCY, Recording::On, watch);
    shardstorm_live::run(installation, &schedule, &behavior, config, async |engine, milvus| {
        let mut outcome = drive(engine, Some(milvus)).await;
        outcome.verdict.findings.retain(|finding| can_check(finding.signature));
        outcome
    })
}

fn slowest_pace(schedule: &Schedule) -> LoadPace {
    let cluster = &schedule.cluster;
    let machines = cluster.pools.iter().map(|pool| pool.machine).chain([cluster.machine]);
    let speeds = machines.clone().map(|own| own.load_speed).chain(cluster.storage_speed);
    // A load also fetches what it leaves on disk.
    let resident = schedule.collections.iter().map(|own| own.resident_fraction).fold(1.0, f64::min);
    let overheads =
        machines.map(|own| own.load_overhead.mul_f64(1.0 + own.load_contention.unwrap_or(0.0)));
    LoadPace {
        speed: Bytes((speeds.min().unwrap_or_default().0 as f64 * resident) as u64),
        overhead: overheads.max().unwrap_or_default(),
    }
}

/// Returns what an engine is given, and the driver to run in it. The oracle allows for `latency`.
fn prepare(
    schedule: Arc<Schedule>,
    behavior: Behavior,
    latency: Duration,
    recording: Recording,
    watch: impl Fn(&Record) + Send + Sync + 'static,
) -> (EngineConfig, impl AsyncFnOnce(Arc<dyn Engine>, RealMilvus) -> Outcome + 'static) {
    let settings = Arc::new(schedule.settings(&behavior));
    let pace = schedule.engine.is_deterministic().then(|| slowest_pace(&schedule));
    let oracle = Oracle::new(settings.clone(), latency)
        .with_load_pace(pace)
        .with_resource_groups(schedule.has_resource_groups());
    let journal = Arc::new(Journal::new(oracle, schedule.steps.len(), recording));
    let sink = journal.clone();
    let config = EngineConfig {
        seed: schedule.seed,
        hosts: fleet::hosts(&schedule),
        latency: schedule.cluster.latency,
        sink: Box::new(move |record| {
            watch(&record);
            sink.record(record);
        }),
        keeps_calls: recording == Recording::WithCalls,
        parking: Parking::On,
        varies_timing: true,
    };
    let drive = async move |engine: Arc<dyn Engine>, milvus: RealMilvus| {
        let context = Arc::new(Context {
            platform: engine.platform(),
            warm_up: warm_up::kind(&schedule, milvus.is_some()),
            engine,
            milvus,
            schedule,
            settings,
            journal,
            reads: Default::default(),
            faults_over: Latch::default(),
            workload_over: Latch::default(),
        });
        let time_zero = Phases::new(&context, behavior).run().await;
        context.reads.abandon(&context.platform);
        let (milvus_version, milvus_logs) = match &context.milvus {
            Some(milvus) => (Some(milvus.version().await), Some(milvus.logs().await)),
            None => (None, None),
        };
        let (now, goals) = (context.platform.now(), context.schedule.goals);
        let outcome = context.journal.finish(time_zero, now, goals, &*context.engine);
        Outcome { milvus_version, milvus_logs, ..outcome }
    };
    (config, drive)
}
