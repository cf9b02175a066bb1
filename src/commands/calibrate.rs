use std::num::NonZeroU64;

use clap::Args;
use shardstorm_chaos::calibration::{self, CalibrationError, PROFILE};
use shardstorm_reports::terminal;
use shardstorm_types::EngineKind;

use crate::console;
use crate::exit::{Exit, Failure};
use crate::numbers::positive;
use crate::options::Jobs;
use crate::progress::Bar;
use crate::real_milvus::{MOST_RUNS, MilvusOption};

/// Run small scenarios on real Milvus and in simulation; exit 1 if a figure disagrees
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm calibrate --milvus ~/milvus")]
pub(crate) struct Calibrate {
    #[command(flatten)]
    milvus: MilvusOption,
    /// How often each of the three scenarios runs on real Milvus, for a minute or two each time
    #[arg(long, value_name = "N", default_value = "5", value_parser = positive)]
    runs: NonZeroU64,
    #[command(flatten)]
    jobs: Jobs,
    /// Print only JSON on standard output
    #[arg(long)]
    json: bool,
}

impl Calibrate {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        if self.runs > MOST_RUNS {
            return Err(Failure::bad_input(format!("--runs is past the limit of {MOST_RUNS}")));
        }
        let schedules = calibration::schedules(EngineKind::Milvus, self.runs.get()).into_iter();
        let schedules = schedules.map(|(_, schedule)| schedule);
        let runner =
            self.milvus.start_runner(&self.jobs, "calibrate", &PROFILE.behavior(), schedules)?;
        let result = calibration::calibrate(&runner, self.runs.get(), &Bar::start(None));
        let result = result.map_err(|error| match error {
            CalibrationError::Interrupted(interrupted) => Failure::from(interrupted),
            CalibrationError::Rig(failure) => failure.into(),
        })?;
        console::print_result(self.json, &result, &terminal::calibration(&result))?;
        Ok(if result.rows.iter().all(|row| row.agrees) { Exit::Success } else { Exit::Finding })
    }
}
