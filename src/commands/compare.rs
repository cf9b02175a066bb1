use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use shardstorm_chaos::sweep::Sweep;
use shardstorm_scenarios::{Change, Scenario};
use shardstorm_summary::Kind;
use shardstorm_types::{EngineKind, Profile, Seed};

use crate::exit::{Exit, Failure};
use crate::options::SweepOptions;
use crate::real_milvus;
use crate::sweeping::run_sweep;

/// A fix runs several scenarios twice, and should be judged in about a minute.
const RUNS_OF_A_FIX: NonZeroU64 = NonZeroU64::new(40).unwrap();

/// Run the same schedules under several profiles, and exit 1 if the last fails; or judge a fix
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm compare 51564 --fix release=any-difference")]
pub(crate) struct Compare {
    /// A built-in scenario's name, or the path of a scenario file
    scenario: PathBuf,
    /// Judge a change: SWITCH=VALUE, bugs=NAME, milvus.KEY=VALUE, or patches such as proposed; may be
    /// repeated. Exit 1 if it cures nothing, or breaks something
    #[arg(long, value_name = "CHANGE", conflicts_with = "each_fix")]
    fix: Vec<String>,
    /// The behaviours to test; the last decides the verdict. With --fix, the one to change [default: the scenario's release, proposed]
    #[arg(long, alias = "profile", value_name = "A,B", value_delimiter = ',')]
    profiles: Vec<String>,
    /// Also run each switch in which the first and the last profile differ: alone, and left out
    #[arg(long)]
    each_fix: bool,
    /// Markdown is a comment for the pull request
    #[arg(long, value_enum, default_value_t = Format::Text, conflicts_with = "json")]
    format: Format,
    #[command(flatten)]
    options: SweepOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Markdown,
}

impl Compare {
    pub(crate) fn execute(mut self) -> Result<Exit, Failure> {
        self.options.output.is_markdown = self.format == Format::Markdown;
        if !self.fix.is_empty() {
            self.options.run.engine.get_or_insert(EngineKind::Direct);
        }
        let options = &self.options;
        let scenario = options.run.scenario(&self.scenario, &options.overrides())?;
        let sweep = if self.fix.is_empty() {
            self.of_profiles(&scenario)?
        } else {
            self.of_fix(&scenario)?
        };
        real_milvus::refuse(scenario.engine())?;
        run_sweep(&sweep, &scenario, options, options.run.jobs.start_runner()?)
    }

    fn of_profiles(&self, scenario: &Scenario) -> Result<Sweep, Failure> {
        let default = [Profile::of(scenario.version()), Profile::PROPOSED].map(|it| it.to_string());
        let profiles = if self.profiles.is_empty() { &default } else { &self.profiles[..] };
        let sweep = Sweep::new(Kind::Compare, scenario, profiles, self.options.scope()?)?;
        if !self.each_fix {
            return Ok(sweep);
        }
        let message = "--each-fix needs a first and a last profile that differ";
        sweep.with_each_fix().ok_or_else(|| Failure::bad_input(message))
    }

    fn of_fix(&self, scenario: &Scenario) -> Result<Sweep, Failure> {
        // clap would quote a change that it refuses, which may hold any of Milvus's settings.
        let changes = self.fix.iter().map(|text| text.parse::<Change>());
        let changes = changes.collect::<Result<Vec<_>, _>>();
        let changes = changes.map_err(|why| Failure::bad_input(format!("in `--fix`: {why}")))?;
        let before = match self.profiles.as_slice() {
            [] => scenario.setup(scenario.default_profile())?,
            [only] => scenario.setup(only)?,
            _ => {
                return Err(Failure::bad_input("with --fix, --profiles names only the first side"));
            }
        };
        let scope = self.options.scope_or(Seed(0), RUNS_OF_A_FIX)?;
        Ok(Sweep::of_fix(scenario, &before, &changes, scope)?)
    }
}
