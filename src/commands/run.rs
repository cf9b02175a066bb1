use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::Args;
use shardstorm_chaos::sweep::{Scope, Sweep};
use shardstorm_scenarios::Scenario;
use shardstorm_summary::Kind;
use shardstorm_types::{EngineKind, Probe, Profile, Seed};

use crate::exit::{Exit, Failure};
use crate::options::{SweepOptions, probe};
use crate::real_milvus::{MOST_RUNS, MilvusOption};
use crate::sweeping::run_sweep;

/// Run a scenario's seeds under one profile; exit 1 if a run fails
#[derive(Args)]
#[command(
    after_help = "Example:\n  shardstorm run steady --profile proposed --runs 20 --set cluster.nodes=8"
)]
pub(crate) struct Run {
    /// A built-in scenario's name, or the path of a scenario file
    scenario: PathBuf,
    /// The behaviour to test [default: the scenario's, else milvus-2.6; milvus-2.3 on real Milvus]
    #[arg(long, value_name = "P")]
    profile: Option<String>,
    /// Stop at the first run that reaches this probe, and save it as a case
    #[arg(long, value_name = "PROBE", value_parser = probe, conflicts_with = "part")]
    until: Option<Probe>,
    #[command(flatten)]
    options: SweepOptions,
    #[command(flatten)]
    milvus: MilvusOption,
}

impl Run {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let options = &self.options;
        let scenario = options.run.scenario(&self.scenario, &options.overrides())?;
        if scenario.engine() == EngineKind::Milvus {
            return self.on_milvus(&scenario);
        }
        self.milvus.refuse_if_given()?;
        let scope = Scope { until: self.until, ..options.scope()? };
        let sweep = Sweep::new(Kind::Run, &scenario, self.profile.as_slice(), scope)?;
        run_sweep(&sweep, &scenario, options, options.run.jobs.start_runner()?)
    }

    fn on_milvus(&self, scenario: &Scenario) -> Result<Exit, Failure> {
        let options = &self.options;
        if options.runs() > Some(MOST_RUNS) {
            let message = format!("--runs is past the limit of {MOST_RUNS} for real Milvus");
            return Err(Failure::bad_input(message));
        }
        let own =
            Some(scenario.default_profile()).filter(|&name| name != Profile::default().to_string());
        let profile =
            self.profile.as_deref().or(own).map_or(Profile::MILVUS_2_3.to_string(), str::to_owned);
        let scope = Scope { until: self.until, ..options.scope_or(Seed(0), NonZeroU64::MIN)? };
        let schedules =
            (scope.seeds.first.0..=scope.seeds.last.0).map(|seed| scenario.schedule(Seed(seed)));
        let behavior = scenario.behavior(&profile)?;
        let runner =
            self.milvus.start_runner(&options.run.jobs, scenario.path(), &behavior, schedules)?;
        run_sweep(&Sweep::new(Kind::Run, scenario, &[profile], scope)?, scenario, options, runner)
    }
}
