//! Runs the same small scenarios on real Milvus and in simulation, and compares their figures.

mod figures;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::Serialize;
use shardstorm_scenarios::{Scenario, Schedule, Setup};
use shardstorm_summary::FORMAT;
use shardstorm_types::{EngineKind, Profile, Seed, whole_millis};
use statrs::statistics::{Data, Max, Median, Min};
use strum::IntoEnumIterator;

pub use self::figures::Figure;
pub use crate::sweep::RunError as CalibrationError;
use crate::sweep::{Breakdown, RigFailure};
use crate::{Progress, ProgressListener, Recording, Runner};

/// The first has the cold load.
const SCENARIOS: [&str; 3] = ["small-data", "small-workers", "small-delegators"];
pub const PROFILE: Profile = Profile::MILVUS_2_3;
const SIMULATED_RUNS: u64 = 25;
/// Two medians agree within this share of the real one, or within so many seconds.
const TOLERATED_SHARE: f64 = 0.25;
const TOLERATED_S: f64 = 2.0;
const LONGEST_OVERHEAD: Duration = Duration::from_secs(8);
const OVERHEAD_PRECISION: Duration = Duration::from_millis(50);

#[derive(Debug, Serialize)]
pub struct Calibration {
    pub format: u32,
    pub milvus_version: String,
    pub real_runs: u64,
    pub simulated_runs: u64,
    /// The only fitted value. It is fitted on the cold load alone.
    pub load_overhead_ms: u64,
    pub rows: Vec<Row>,
}

/// Medians. What never ended is infinite, which JSON has as `null`.
#[derive(Debug, Serialize)]
pub struct Row {
    pub name: Figure,
    pub real: f64,
    pub simulated: f64,
    pub agrees: bool,
    /// The least and the most.
    pub real_range: [f64; 2],
    pub simulated_range: [f64; 2],
}

#[derive(Default)]
struct Samples {
    figures: Vec<(Figure, f64)>,
    milvus_version: Option<String>,
}

impl Samples {
    fn of(&self, figure: Figure) -> Data<Vec<f64>> {
        let samples = self.figures.iter().filter(|(own, _)| *own == figure);
        Data::new(samples.map(|&(_, value)| value).collect())
    }
}

/// Each scenario's name with one of its schedules.
pub fn schedules(engine: EngineKind, runs: u64) -> Vec<(&'static str, Schedule)> {
    let of_scenario = |name| {
        let scenario = Scenario::built_in(name).expect("it is built in");
        (0..runs).map(move |seed| (name, Schedule { engine, ..scenario.schedule(Seed(seed)) }))
    };
    SCENARIOS.into_iter().flat_map(of_scenario).collect()
}

/// `runner` must have real Milvus.
pub fn calibrate(
    runner: &Runner,
    real_runs: u64,
    listener: &impl ProgressListener,
) -> Result<Calibration, CalibrationError> {
    let real = sample(runner, &schedules(EngineKind::Milvus, real_runs), listener)?;
    let (overhead, rows) = compare(runner, EngineKind::DEFAULT, &real)?;
    Ok(Calibration {
        format: FORMAT,
        rows,
        milvus_version: real.milvus_version.unwrap_or_default(),
        real_runs,
        simulated_runs: SIMULATED_RUNS,
        load_overhead_ms: whole_millis(overhead),
    })
}

/// Returns the fitted load overhead too.
fn compare(
    runner: &Runner,
    engine: EngineKind,
    real: &Samples,
) -> Result<(Duration, Vec<Row>), CalibrationError> {
    let overhead = fit_overhead(runner, engine, real.of(Figure::ColdLoad).median())?;
    let simulated = simulate(runner, engine, &SCENARIOS, overhead)?;
    Ok((overhead, Figure::iter().map(|figure| row(figure, real, &simulated)).collect()))
}

fn row(name: Figure, real: &Samples, simulated: &Samples) -> Row {
    let [(real, real_range), (simulated, simulated_range)] = [real, simulated]
        .map(|samples| samples.of(name))
        .map(|data| (data.median(), [data.min(), data.max()]));
    let tolerated = (real * TOLERATED_SHARE).max(if name.is_ratio() { 0.0 } else { TOLERATED_S });
    let agrees = real.is_finite() && (real - simulated).abs() <= tolerated;
    Row { name, real, simulated, agrees, real_range, simulated_range }
}

/// The least overhead with which a simulated cold load takes as long as the real one.
fn fit_overhead(
    runner: &Runner,
    engine: EngineKind,
    cold_load_s: f64,
) -> Result<Duration, CalibrationError> {
    let (mut low, mut high) = (Duration::ZERO, LONGEST_OVERHEAD);
    while high - low > OVERHEAD_PRECISION {
        let middle = (low + high) / 2;
        match simulate(runner, engine, &SCENARIOS[..1], middle)?.of(Figure::ColdLoad).median()
            < cold_load_s
        {
            true => low = middle,
            false => high = middle,
        }
    }
    Ok(high)
}

fn simulate(
    runner: &Runner,
    engine: EngineKind,
    names: &[&str],
    overhead: Duration,
) -> Result<Samples, CalibrationError> {
    let mut own = schedules(engine, SIMULATED_RUNS);
    own.retain(|(name, _)| names.contains(name));
    own.iter_mut().for_each(|(_, schedule)| schedule.cluster.machine.load_overhead = overhead);
    sample(runner, &own, &())
}

fn sample(
    runner: &Runner,
    schedules: &[(&str, Schedule)],
    listener: &impl ProgressListener,
) -> Result<Samples, CalibrationError> {
    let (setup, done) = (Setup::from(PROFILE), AtomicU64::new(0));
    let mut samples = Samples::default();
    // In batches, so that a failure of the rig does not wait for all the other runs.
    for batch in schedules.chunks(runner.pool().threads() * 2) {
        let outcomes = runner.pool().map(batch, |(_, schedule)| {
            let outcome = runner.record(schedule.clone(), &setup, Recording::On);
            let (done, total) = (done.fetch_add(1, Ordering::Relaxed) + 1, schedules.len() as u64);
            let _ = listener.progress(Progress::Seeds { done, total, failed: 0 });
            outcome
        });
        for ((name, schedule), outcome) in batch.iter().zip(outcomes) {
            let outcome = outcome?;
            if let Some(failure) = outcome.rig_failure {
                let cause = Breakdown::Cluster(failure);
                return Err(RigFailure::of(name, &setup, schedule, cause).into());
            }
            samples.figures.extend(figures::of_run(schedule, &outcome.events));
            samples.milvus_version = outcome.milvus_version;
        }
    }
    Ok(samples)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scenarios_give_every_figure_once_in_each_run() {
        let samples = sample(&Runner::new(None), &schedules(EngineKind::Direct, 3), &()).unwrap();
        for figure in Figure::iter() {
            let data = samples.of(figure);
            assert!(data.iter().count() == 3 && data.max().is_finite(), "{figure:?}: {data}");
        }
        let peak = samples.of(Figure::PeakCopies).median();
        // Inputs and outputs are there together, and the balancer may be moving a few.
        assert!((1.5..=2.2).contains(&peak), "{peak}");
        // A dead node counts until its lease ends, which is 10 to 15 s later.
        assert!(samples.of(Figure::WorkerKilled).min() > 10.0);
    }

    #[test]
    fn medians_agree_within_a_quarter_or_two_seconds() {
        let agrees = |figure, real, simulated| {
            let [real, simulated] = [real, simulated]
                .map(|value| Samples { figures: vec![(figure, value)], ..Samples::default() });
            row(figure, &real, &simulated).agrees
        };
        assert!(agrees(Figure::Flush, 20.0, 24.9) && agrees(Figure::Flush, 2.0, 3.9));
        assert!(!agrees(Figure::Flush, 20.0, 25.1) && !agrees(Figure::PeakCopies, 2.0, 1.0));
        assert!(!agrees(Figure::Flush, f64::INFINITY, 1.0));
    }
}
