use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::Args;
use shardstorm_chaos::night::{self, Engines};
use shardstorm_reports::Guard;
use shardstorm_scenarios::{CaseFile, Date, Known, Scenario, Setup, everyday_names};
use shardstorm_summary::night::{FailOn, NightRules};
use shardstorm_summary::{Part, Summary};
use shardstorm_types::{Profile, Seed};

use crate::exit::{Exit, Failure};
use crate::history::History;
use crate::options::{NightOptions, SweepOptions, note_changes_to, require_repeatable, time};
use crate::real_milvus;
use crate::sweeping::SweepFolder;
use crate::{console, sweeping};

const DEFAULT_BUDGET: Duration = Duration::from_secs(2 * 3600);
/// A day's seeds are its date and six more digits, so no two days share one.
const SEEDS_A_DAY: NonZeroU64 = NonZeroU64::new(1_000_000).unwrap();

/// Check the saved cases, then each scenario against its expectations; exit 1 if anything is new
#[derive(Args)]
#[command(
    after_help = "Example:\n  shardstorm nightly ours.toml --faults chaos --budget 2h --history nights"
)]
pub(crate) struct Nightly {
    /// Built-in names, or paths of scenario files [default: all built-in but `large`]
    #[arg(value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// How long to take [default: 2h, or no limit with --runs]
    #[arg(long, value_name = "TIME", value_parser = time)]
    budget: Option<Duration>,
    /// A folder of cases to check beside the built-in ones; may be repeated
    #[arg(long, value_name = "DIR")]
    cases: Vec<PathBuf>,
    /// Check only the cases of --cases
    #[arg(long)]
    skip_built_in_cases: bool,
    /// Check only the expectations of this profile
    #[arg(long, value_name = "P")]
    profile: Option<String>,
    /// A folder of nights: compare with the last one there, store this one, and keep the trend
    #[arg(long, value_name = "DIR", conflicts_with_all = ["out", "baseline", "part"])]
    history: Option<PathBuf>,
    #[command(flatten)]
    night: NightOptions,
    #[command(flatten)]
    options: SweepOptions,
}

impl Nightly {
    pub(crate) fn execute(mut self) -> Result<Exit, Failure> {
        #[expect(clippy::disallowed_methods, reason = "no run sees this clock")]
        let date = Date::of(SystemTime::now());
        let Some(path) = self.history.take() else { return self.run(date, None) };
        let history = History(&path);
        self.night.baseline = history.last_night()?;
        self.options.output.out = Some(history.tonight(&date, self.options.resume)?);
        let exit = self.run(date, Some(&history))?;
        // The night has its verdict, whatever becomes of the trend.
        if let Err(failure) = history.keep_trend() {
            failure.report();
        }
        Ok(exit)
    }

    /// A day's seeds are for its first night, so a later one goes on from those that it used.
    fn first_seed(date: &Date, last: Option<&Summary>) -> Seed {
        let same_day = last.filter(|last| last.date() == Some(date)).into_iter();
        let used = same_day.flat_map(|last| &last.results).filter_map(|own| own.seeds.last());
        let todays = date.number() * SEEDS_A_DAY.get();
        let used = used
            .map(|seeds| seeds.last.0)
            .filter(|last| (todays..todays + SEEDS_A_DAY.get()).contains(last));
        Seed(used.max().map_or(todays, |last| last + 1))
    }

    fn run(&self, date: Date, history: Option<&History<'_>>) -> Result<Exit, Failure> {
        let options = &self.options;
        let night = &self.night;
        if options.part != Part::WHOLE && options.first_seed().is_none() {
            let message = "--part needs --first-seed, since parts may begin on different days";
            return Err(Failure::bad_input(message));
        }
        if night.fail_on.contains(&FailOn::Drift)
            && night.baseline.is_none()
            && history.is_none()
            && options.part == Part::WHOLE
        {
            console::note("warning: there is no --baseline, so no drift can fail this night");
        }
        require_repeatable(options.run.engine)?;
        let scenarios = self.open_scenarios()?;
        let mut cases = if self.skip_built_in_cases { Vec::new() } else { CaseFile::built_in()? };
        for path in &self.cases {
            cases.extend(CaseFile::open_all(path)?);
        }
        cases.iter().try_for_each(|file| real_milvus::refuse(file.case().schedule.engine))?;
        let baseline = sweeping::baseline(night.baseline.as_deref())?;
        let budget = self.budget.or(options.runs().is_none().then_some(DEFAULT_BUDGET));
        let todays = Self::first_seed(&date, baseline.as_ref().filter(|_| history.is_some()));
        let rules = NightRules {
            budget_s: budget.map(|budget| budget.as_secs_f64()),
            date,
            known: night.known.as_deref().map(Known::open_all).transpose()?.unwrap_or_default(),
            fail_on: night.fail_on.iter().copied().collect::<BTreeSet<_>>().into_iter().collect(),
            baseline: night.baseline.as_ref().map(|path| path.to_string_lossy().into_owned()),
        };
        let plan = |first| {
            let scope = options.scope_or(first, SEEDS_A_DAY)?;
            let profile = self.profile.as_deref();
            let engines = options.run.engine.map_or(Engines::Mixed, Engines::Only);
            night::Nightly::new(
                &scenarios,
                profile,
                &options.overrides(),
                engines,
                scope,
                rules.clone(),
            )
            .map_err(Failure::from)
        };
        // Bad input is refused before the folder is touched.
        plan(todays)?;
        let guard = Guard::reading(scenarios.iter().filter_map(Scenario::file))
            .and(cases.iter().filter_map(CaseFile::path))
            .and(&night.known);
        let runner = options.run.jobs.start_runner()?;
        let place =
            SweepFolder::open(&options.output, options.resume, guard, night.baseline.as_deref())?;
        let first =
            place.stored.as_ref().map_or(todays, |stored| stored.summary.request.seeds.first);
        let nightly = plan(first)?;
        console::note(&format!(
            "Seeds count from --first-seed {}",
            options.first_seed().unwrap_or(first)
        ));
        let empty = nightly.begin(sweeping::origin());
        place.run(empty, options, &runner, budget, |output, listener| {
            nightly.run(&runner, output, &cases, baseline.as_ref(), listener)
        })
    }

    fn open_scenarios(&self) -> Result<Vec<Scenario>, Failure> {
        let built_in = everyday_names().map(PathBuf::from).collect::<Vec<_>>();
        let mut scenarios = Vec::<Scenario>::new();
        for path in if self.scenarios.is_empty() { &built_in } else { &self.scenarios } {
            let scenario = self.options.run.scenario(path, &[])?;
            if let Some(twin) = scenarios.iter().find(|other| other.name() == scenario.name()) {
                let one = twin.path();
                let other = scenario.path();
                let name = scenario.name();
                let message = format!("`{one}` and `{other}` are both called `{name}`; rename one");
                return Err(Failure::bad_input(message));
            }
            // A refusal is left to the night, which puts the overrides on each expectation.
            if let Ok(changed) = scenario.with(&self.options.overrides()) {
                note_changes_to(&changed);
            }
            scenarios.push(scenario);
        }
        if self.scenarios.is_empty() {
            scenarios.sort_by_cached_key(rank);
        }
        Ok(scenarios)
    }
}

/// Released Milvus comes first, and last the scenarios that plant a bug to test the rig.
fn rank(scenario: &Scenario) -> (bool, bool) {
    let setups = scenario.expects().iter().filter_map(|own| scenario.setup(&own.profile).ok());
    let setups: Vec<_> = setups.collect();
    let is_released = |own: &Setup| own.behavior == Profile::default().behavior();
    (setups.iter().any(|own| own.planted_bugs().next().is_some()), !setups.iter().any(is_released))
}
