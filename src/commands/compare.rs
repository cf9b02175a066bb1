use std::path::PathBuf;

use clap::Args;
use shardstorm_chaos::sweep::Sweep;
use shardstorm_summary::Kind;
use shardstorm_types::Profile;

use crate::exit::{Exit, Failure};
use crate::options::SweepOptions;
use crate::real_milvus;
use crate::sweeping::run_sweep;

/// Run the same schedules under several profiles; exit 1 if the last has a finding
#[derive(Args)]
#[command(
    after_help = "Example:\n  shardstorm compare steady --profiles milvus-2.6,upstream --runs 20"
)]
pub(crate) struct Compare {
    /// A built-in scenario's name, or the path of a scenario file
    scenario: PathBuf,
    /// The behaviours to test; the last decides the verdict [default: the scenario's release, proposed]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    profiles: Vec<String>,
    /// Also run each switch in which the first and the last profile differ: alone, and left out
    #[arg(long)]
    each_fix: bool,
    #[command(flatten)]
    options: SweepOptions,
}

impl Compare {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let options = &self.options;
        let scenario = options.run.scenario(&self.scenario, &options.set)?;
        let default = [Profile::of(scenario.version()), Profile::PROPOSED].map(|it| it.to_string());
        let profiles = if self.profiles.is_empty() { &default } else { &self.profiles[..] };
        let mut sweep = Sweep::new(Kind::Compare, &scenario, profiles, options.scope()?)?;
        if self.each_fix {
            let message = "--each-fix needs a first and a last profile that differ";
            sweep = sweep.with_each_fix().ok_or_else(|| Failure::bad_input(message))?;
        }
        real_milvus::refuse(scenario.engine())?;
        run_sweep(&sweep, &scenario, options, options.run.jobs.start_runner()?)
    }
}
