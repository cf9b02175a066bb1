//! All that a command found: the contents of `summary.json`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use serde::{Deserialize, Serialize};
use shardstorm_scenarios::Scenario;

use super::{Seeds, SweepResult};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    /// Of the build that wrote it.
    pub version: String,
    pub verdict: SweepVerdict,
    /// Whether it was interrupted before all its seeds had run.
    pub partial: bool,
    /// The built-in name or the path of each scenario. It stays out of `results`, which are
    /// equal wherever the file lies.
    pub sources: BTreeMap<String, String>,
    /// One for each profile, in the order given.
    pub results: Vec<SweepResult>,
    pub timing: Timing,
}

/// Whether the last profile has a finding, expected or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SweepVerdict {
    Pass,
    Fail,
}

impl Summary {
    pub(super) fn new(
        scenario: &Scenario,
        asked: Seeds,
        results: Vec<SweepResult>,
        timing: Timing,
    ) -> Self {
        let last = results.last().expect("a sweep has a profile");
        Self {
            format: 1,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            verdict: if last.failed_runs == 0 { SweepVerdict::Pass } else { SweepVerdict::Fail },
            partial: last.seeds != [asked],
            sources: [(scenario.name().to_owned(), scenario.path().to_owned())].into(),
            results,
            timing,
        }
    }
}

/// The only part of a summary that differs between two equal commands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub wall_s: f64,
    /// Of the whole process.
    pub cpu_s: f64,
}

pub(super) struct Stopwatch {
    wall: Instant,
    cpu: ProcessTime,
}

impl Stopwatch {
    #[expect(clippy::disallowed_methods, reason = "no run sees this clock")]
    pub(super) fn start() -> Self {
        Self { wall: Instant::now(), cpu: ProcessTime::now() }
    }

    pub(super) fn stop(self) -> Timing {
        let seconds = |time: Duration| time.as_millis() as f64 / 1000.0;
        Timing { wall_s: seconds(self.wall.elapsed()), cpu_s: seconds(self.cpu.elapsed()) }
    }
}
