//! Options that several commands share.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use shardstorm_chaos::sweep::Scope;
use shardstorm_chaos::{Runner, ThreadPool};
use shardstorm_reports::terminal::Detail;
use shardstorm_reports::{Guard, OutputFolder};
use shardstorm_scenarios::{CaseFile, Dropped, Override, Scenario, printable, quoted, suggestion};
use shardstorm_summary::night::FailOn;
use shardstorm_summary::{Part, Seeds};
use shardstorm_types::{EngineKind, Probe, Seed};
use strum::VariantNames;

use crate::exit::Failure;
use crate::numbers::{any_count, count, positive, share};
use crate::{console, signals};

const DEFAULT_PARENT: &str = "shardstorm-out";
const DEFAULT_RUNS: NonZeroU64 = NonZeroU64::new(100).unwrap();

#[derive(Args)]
pub(crate) struct Jobs {
    /// Worker threads [default: all cores; one for real Milvus]
    #[arg(long, value_name = "N", value_parser = threads)]
    jobs: Option<NonZeroUsize>,
}

impl Jobs {
    pub(crate) fn or(&self, default: NonZeroUsize) -> Self {
        Self { jobs: self.jobs.or(Some(default)) }
    }

    pub(crate) fn count(&self) -> usize {
        ThreadPool::new(self.jobs).threads()
    }

    /// From this call on, a signal abandons the runner's runs, and no longer kills the process.
    pub(crate) fn start_runner(&self) -> Result<Runner, Failure> {
        Ok(Runner::new(self.jobs).with_interrupt(signals::catch()?))
    }
}

#[derive(Args)]
pub(crate) struct RunOptions {
    #[command(flatten)]
    pub(crate) jobs: Jobs,
    /// What runs the cluster: turmoil-net, direct, turmoil, processes or milvus [default: a case's own;
    /// direct for plan, nightly and compare --fix; else turmoil-net]
    #[arg(long, value_name = "NAME", value_parser = engine)]
    pub(crate) engine: Option<EngineKind>,
}

impl RunOptions {
    pub(crate) fn scenario(&self, path: &Path, changes: &[Override]) -> Result<Scenario, Failure> {
        let scenario = Scenario::open(path)?.with(changes)?;
        note_changes_to(&scenario);
        Ok(scenario.on(self.engine.unwrap_or(EngineKind::DEFAULT))?)
    }

    /// For a command that runs the case many times, and relies on the same run each time.
    pub(crate) fn repeatable_case(&self, path: &Path) -> Result<CaseFile, Failure> {
        let file = CaseFile::open(path)?.on(self.engine)?;
        note_upgrade(file.name(), file.dropped());
        require_repeatable(Some(file.case().schedule.engine))?;
        Ok(file)
    }
}

pub(crate) fn note_upgrade(name: &str, dropped: &[Dropped]) {
    if let Some(notice) = Dropped::notice(dropped) {
        console::note(&format!("note: {}: {notice}", printable(name)));
    }
}

/// Says how the scenario that runs differs from the one that the user asked for.
pub(crate) fn note_changes_to(scenario: &Scenario) {
    note_upgrade(scenario.path(), scenario.dropped());
    if let added @ 1.. = scenario.added_streaming_nodes() {
        console::note(&format!(
            "note: each replica needs a streaming node, so --set gives {} {added} more of them",
            quoted(scenario.name())
        ));
    }
}

pub(crate) fn require_repeatable(engine: Option<EngineKind>) -> Result<(), Failure> {
    let Some(engine) = engine.filter(|engine| !engine.is_deterministic()) else { return Ok(()) };
    Err(Failure::bad_input(format!(
        "this command needs runs that repeat, which those on `{engine}` do not; use `--engine turmoil-net`"
    )))
}

#[derive(Args)]
pub(crate) struct Output {
    /// The output folder [default: a new folder under shardstorm-out/]
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,
    /// Print only the summary's JSON on standard output
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) verbosity: Verbosity,
    /// Set by `compare --format markdown`.
    #[arg(skip)]
    pub(crate) is_markdown: bool,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Verbosity {
    /// Print everything that the short text leaves out
    #[arg(long)]
    verbose: bool,
}

impl Verbosity {
    pub(crate) fn detail(self) -> Detail {
        if self.verbose { Detail::Verbose } else { Detail::Brief }
    }
}

impl Output {
    pub(crate) fn claim(&self, guard: Guard) -> Result<OutputFolder, Failure> {
        Ok(match &self.out {
            Some(path) => OutputFolder::claim(path, guard)?,
            None => OutputFolder::create_under(Path::new(DEFAULT_PARENT), guard)?,
        })
    }

    /// Where `--resume` looks for work to go on with.
    pub(crate) fn folder_to_resume(&self) -> Option<PathBuf> {
        self.out.clone().or_else(|| OutputFolder::newest_under(Path::new(DEFAULT_PARENT)))
    }
}

#[derive(Args)]
pub(crate) struct SweepOptions {
    /// How many seeds to run [default: 100; 40 with --fix; 1 on real Milvus; in a night, as many as the budget allows]
    #[arg(long, value_name = "N", value_parser = positive)]
    runs: Option<NonZeroU64>,
    /// The seed to count from [default: 0; in a night, from the date]
    #[arg(long, value_name = "S", value_parser = any_count::<u64>)]
    first_seed: Option<u64>,
    /// Run only this seed
    #[arg(long, value_name = "S", value_parser = any_count::<u64>, conflicts_with_all = ["runs", "first_seed"])]
    seed: Option<u64>,
    /// Change a value of the scenario, such as cluster.nodes=8; may be repeated
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<Override>,
    /// Add the faults of this swarm, scaled to the scenario's nodes
    #[arg(long, value_name = "chaos", value_parser = ["chaos"], hide_possible_values = true)]
    faults: Option<String>,
    /// This machine's share of the seeds, for `merge` to join
    #[arg(long, value_name = "I/N", default_value = "1/1")]
    pub(crate) part: Part,
    /// The share of seeds that run twice, to prove determinism
    #[arg(long, value_name = "SHARE", default_value_t = 0.02, value_parser = share)]
    recheck: f64,
    /// Go on with the interrupted work in --out, or else in the newest default folder
    #[arg(long)]
    pub(crate) resume: bool,
    #[command(flatten)]
    pub(crate) run: RunOptions,
    #[command(flatten)]
    pub(crate) output: Output,
}

impl SweepOptions {
    pub(crate) fn overrides(&self) -> Vec<Override> {
        self.set.iter().cloned().chain(self.faults.as_ref().map(|_| Override::swarm())).collect()
    }

    pub(crate) fn first_seed(&self) -> Option<Seed> {
        self.seed.or(self.first_seed).map(Seed)
    }

    pub(crate) fn runs(&self) -> Option<NonZeroU64> {
        self.seed.map(|_| NonZeroU64::MIN).or(self.runs)
    }

    pub(crate) fn scope(&self) -> Result<Scope, Failure> {
        self.scope_or(Seed(0), DEFAULT_RUNS)
    }

    /// `first` and `runs` stand in for what the options leave out.
    pub(crate) fn scope_or(&self, first: Seed, runs: NonZeroU64) -> Result<Scope, Failure> {
        let seeds =
            Seeds::counting_from(self.first_seed().unwrap_or(first), self.runs().unwrap_or(runs));
        let seeds = seeds.ok_or_else(|| {
            let message = format!("--first-seed and --runs pass the largest seed, {}", u64::MAX);
            Failure::bad_input(message)
        })?;
        Ok(Scope { seeds, part: self.part, recheck: self.recheck, until: None })
    }
}

/// What a night is judged by.
#[derive(Args)]
pub(crate) struct NightOptions {
    /// A file of findings that are accepted for now
    #[arg(long, value_name = "FILE")]
    pub(crate) known: Option<PathBuf>,
    /// The output folder of an earlier night, to compare with
    #[arg(long, value_name = "DIR")]
    pub(crate) baseline: Option<PathBuf>,
    /// What else fails the night: sizing, drift
    #[arg(long, value_name = "WHAT,...", value_delimiter = ',', value_parser = fail_on)]
    pub(crate) fail_on: Vec<FailOn>,
}

fn threads(text: &str) -> Result<NonZeroUsize, String> {
    Ok(NonZeroUsize::new(count(1..=u64::MAX)(text)?).expect("the range begins at 1"))
}

fn engine(name: &str) -> Result<EngineKind, String> {
    name.parse().map_err(|_| format!("unknown engine; {}", suggestion(name, EngineKind::VARIANTS)))
}

fn fail_on(name: &str) -> Result<FailOn, &'static str> {
    name.parse().map_err(|_| "choose from `sizing`, `drift`")
}

pub(crate) fn probe(name: &str) -> Result<Probe, String> {
    name.parse().map_err(|_| format!("unknown probe; {}", suggestion(name, Probe::VARIANTS)))
}

pub(crate) fn time(text: &str) -> Result<Duration, &'static str> {
    // A capital `M` would be read as months.
    let time = humantime::parse_duration(text).ok().filter(|_| !text.contains('M'));
    time.filter(|time| !time.is_zero()).ok_or("expected a time with a unit, such as 30m or 2h")
}
