use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use shardstorm_planner::{PlanError, PlanRequest, estimate};
use shardstorm_reports::Guard;
use shardstorm_scenarios::{Override, Setup, suggestion};
use shardstorm_summary::plan::{Event, Vary};
use shardstorm_types::{EngineKind, Seed};
use strum::{VariantArray, VariantNames};

use crate::exit::{Exit, Failure};
use crate::numbers::{any_count, count, growth};
use crate::options::{Output, RunOptions, require_repeatable, time};
use crate::{console, planning, sweeping};

const DEFAULT_GOAL: Duration = Duration::from_mins(10);
const LONGEST_GOAL: Duration = Duration::from_secs(7 * 86_400);
const MOST_RUNS: u64 = 100_000;
const FRESH_RUNS: u64 = 30;
/// A run with more collections than this takes seconds, so it gets half as many.
const MANY_COLLECTIONS: usize = 100;
const CHECK_RUNS: u64 = 2;

/// Check today's size against each event and say what to change, or search for a size; exit 1 if a check fails or no size passes
#[derive(Args)]
#[command(
    after_help = "Example:\n  shardstorm plan steady --vary memory --stress node-loss,compact-all"
)]
pub(crate) struct Plan {
    /// A built-in scenario's name, or the path of a scenario file
    scenario: PathBuf,
    /// What to search for: the memory of each node, the number of nodes, their frontier, how much
    /// more data fits, or the cheapest fleet [default: only check today's size]
    #[arg(long, value_name = "memory|nodes|both|data|shape", value_parser = vary)]
    vary: Option<Vary>,
    /// A CSV of machines to price the nodes by, and for --vary shape to choose from, with name, cpus,
    /// memory, price and optionally disk
    #[arg(long, value_name = "FILE")]
    shapes: Option<PathBuf>,
    /// Print only the arithmetic, and make no run
    #[arg(long, conflicts_with_all = ["tune", "resume"])]
    estimate: bool,
    /// Plan for this much more data, such as 30%
    #[arg(long, value_name = "PERCENT", value_parser = growth, allow_hyphen_values = true)]
    growth: Option<f64>,
    /// Try the Milvus settings that matter, and print those that help
    #[arg(long)]
    tune: bool,
    /// Go on with the interrupted plan in --out, or else in the newest default folder
    #[arg(long)]
    resume: bool,
    /// How long any change may take to converge [default: the scenario's `within`, else 10m]
    #[arg(long, value_name = "TIME", value_parser = time)]
    within: Option<Duration>,
    /// Also plan for each of these: node-loss, rolling-restart, compact-10, compact-all,
    /// replace-index, cold-start, all, or scenario for no other [default: all; with --vary, node-loss and rolling-restart; with --tune, none]
    #[arg(long, value_name = "EVENT,...", value_delimiter = ',', value_parser = stress)]
    stress: Vec<Stress>,
    /// Change only this pool of nodes
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// The behaviours to plan for; the first gets the recommendation [default: the scenario's, else milvus-2.6]
    #[arg(long, alias = "profile", value_name = "A,B", value_delimiter = ',')]
    profiles: Vec<String>,
    /// How many fresh seeds an answer must pass [default: 30, or 15 with over 100 collections; without --vary, 2 for each check]
    #[arg(long, value_name = "N", value_parser = count::<u64>(1..=MOST_RUNS))]
    runs: Option<u64>,
    /// The seed to count from
    #[arg(long, value_name = "S", default_value_t = 0, value_parser = any_count::<u64>)]
    first_seed: u64,
    /// Change a value of the scenario, such as cluster.nodes=8; may be repeated
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<Override>,
    #[command(flatten)]
    run: RunOptions,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy)]
enum Stress {
    All,
    One(Event),
}

fn vary(name: &str) -> Result<Vary, String> {
    name.parse().map_err(|_| suggestion(name, Vary::VARIANTS))
}

fn stress(name: &str) -> Result<Stress, String> {
    match name {
        "all" => Ok(Stress::All),
        _ => name
            .parse()
            .map(Stress::One)
            .map_err(|_| suggestion(name, &<Event as VariantNames>::VARIANTS[1..])),
    }
}

impl From<PlanError> for Failure {
    fn from(error: PlanError) -> Self {
        let exit = match error {
            PlanError::IdleWorkload(_)
            | PlanError::NothingLoaded
            | PlanError::OneNode
            | PlanError::NoSuchPool(_)
            | PlanError::TooMuchGrowth => Exit::BadInput,
            PlanError::Rig { .. } => Exit::RigFailed,
            PlanError::Interrupted(_) => Exit::Interrupted,
        };
        Self::new(exit, error)
    }
}

impl Plan {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let request = self.request()?;
        request.check_shape()?;
        // From here on, a signal ends in a partial plan.
        let runner = self.run.jobs.start_runner()?;
        let estimate = estimate(&request, sweeping::origin());
        let guard = Guard::reading(request.scenario.file()).and(&self.shapes);
        let output = &self.output;
        match self.estimate {
            true => planning::deliver(&mut output.claim(guard)?, &estimate, output),
            false => planning::run(&request, estimate, &runner, output, self.resume, guard),
        }
    }

    fn request(&self) -> Result<PlanRequest, Failure> {
        if self.within.is_some_and(|own| !(Duration::from_secs(1)..=LONGEST_GOAL).contains(&own)) {
            return Err(Failure::bad_input("--within must be from 1s to the limit of 7 days"));
        }
        require_repeatable(self.run.engine)?;
        let scenario = self.run.scenario(&self.scenario, &self.set)?;
        let scenario = scenario.on(self.run.engine.unwrap_or(EngineKind::Direct))?;
        scenario.check_plannable()?;
        let mut setups = Vec::<Setup>::new();
        let default = [scenario.default_profile().to_owned()];
        for profile in if self.profiles.is_empty() { &default } else { &self.profiles[..] } {
            let setup = scenario.setup(profile)?;
            for warning in setup.warnings() {
                console::note(&format!("warning: {warning}"));
            }
            if !setups.contains(&setup) {
                setups.push(setup);
            }
        }
        let prices = self.shapes.as_deref().map(shardstorm_import::shapes).transpose()?;
        if self.vary == Some(Vary::Shape) && prices.is_none() {
            return Err(Failure::bad_input("--vary shape and --shapes FILE go together"));
        }
        let first = scenario.schedule(Seed(self.first_seed));
        let is_large = first.collections.len() > MANY_COLLECTIONS;
        let within = self.within.or(first.phases.within).unwrap_or(DEFAULT_GOAL);
        let fresh_runs = if is_large { FRESH_RUNS / 2 } else { FRESH_RUNS };
        let count = |runs| NonZeroU64::new(runs).expect("the option's range begins at 1");
        let mut request = PlanRequest {
            scenario,
            setups,
            events: Vec::new(),
            notes: Vec::new(),
            vary: self.vary.filter(|_| !self.estimate),
            prices,
            growth: self.growth,
            tunes: self.tune,
            is_large,
            within: Duration::from_millis(within.as_millis() as u64),
            pool: self.pool.clone(),
            first_seed: Seed(self.first_seed),
            runs: count(self.runs.unwrap_or(fresh_runs)),
            check_runs: count(self.runs.filter(|_| self.vary.is_none()).unwrap_or(CHECK_RUNS)),
        };
        let mut events = BTreeSet::from([Event::Scenario]);
        let possible = request.possible_events();
        if self.stress.is_empty() && self.vary.is_none() && !self.tune {
            events.extend(&possible);
            // Milvus paces its compactions, so this is an upper bound.
            request.notes.push(Event::CompactAll);
        }
        if self.stress.is_empty() && self.vary.is_some() {
            events.extend(request.usual_events());
        }
        for stress in &self.stress {
            match stress {
                Stress::All => events.extend(<Event as VariantArray>::VARIANTS),
                Stress::One(event) => events.extend([event]),
            }
        }
        for event in events.extract_if(.., |event| !possible.contains(event)) {
            let why =
                format!("{event} needs a collection with `indexes`, and Milvus 2.6.2 or later");
            if !self.stress.iter().any(|stress| matches!(stress, Stress::All)) {
                return Err(Failure::bad_input(why));
            }
            console::note(&format!("warning: {why}; it is left out"));
        }
        request.events.extend(events);
        Ok(request)
    }
}
