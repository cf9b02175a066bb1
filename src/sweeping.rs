//! What `run` and `compare` share: their options, the progress bar and the interrupt.

use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use shardstorm_chaos::sweep::{Seeds, Summary, Sweep, SweepVerdict};
use shardstorm_proto::Seed;
use shardstorm_reports::{OutputFolder, json, terminal};
use shardstorm_scenarios::{Override, Scenario, printable};

use crate::exit::{Exit, Failure};
use crate::{console, logging};

#[derive(Args)]
pub(crate) struct SweepOptions {
    /// A built-in scenario's name, or the path of a scenario file
    scenario: PathBuf,
    /// How many seeds to run
    #[arg(long, value_name = "N", default_value = "100")]
    runs: NonZeroU64,
    /// The seed to count from
    #[arg(long, value_name = "S", default_value_t = 0)]
    first_seed: u64,
    /// Run only this seed
    #[arg(long, value_name = "S", conflicts_with_all = ["runs", "first_seed"])]
    seed: Option<u64>,
    /// Change a value of the scenario, such as cluster.nodes=8; may be repeated
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<Override>,
    /// Worker threads [default: all cores]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The share of seeds that run twice, to prove determinism
    #[arg(long, value_name = "SHARE", default_value_t = 0.02, value_parser = share)]
    recheck: f64,
    /// What runs the cluster: turmoil-net, the event-driven simulation
    #[arg(long, value_name = "NAME", default_value = "turmoil-net", value_parser = engine)]
    engine: Engine,
    /// Where summary.json goes [default: a new folder under shardstorm-out/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print only the summary's JSON on standard output
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy)]
enum Engine {
    TurmoilNet,
}

fn engine(name: &str) -> Result<Engine, String> {
    match name {
        "turmoil-net" => Ok(Engine::TurmoilNet),
        "turmoil" | "processes" => Err(format!("`{name}` is not supported yet; use `turmoil-net`")),
        _ => Err("unknown engine; use `turmoil-net`".to_owned()),
    }
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("expected a share from 0 to 1, such as 0.25")
}

impl SweepOptions {
    /// With no `profiles`, the scenario's default.
    pub(crate) fn execute(self, profiles: &[String]) -> Result<Exit, Failure> {
        let scenario = Scenario::open(&self.scenario)?.with(&self.set)?;
        let mut sweep = Sweep::new(scenario, profiles, self.seeds()?)?;
        sweep.jobs = self.jobs.unwrap_or(sweep.jobs);
        sweep.recheck = self.recheck;
        catch_interrupts()?;
        let folder = match &self.out {
            Some(path) => OutputFolder::claim(path)?,
            None => OutputFolder::create_under(Path::new("shardstorm-out"))?,
        };
        let summary = match self.engine {
            Engine::TurmoilNet => run_with_progress(&sweep)?,
        };
        // A full disk must not cost the printed result, nor a bad terminal the file.
        let written = folder.write(&summary);
        if self.json {
            console::print(&json(&summary))?;
        } else {
            console::print_styled(&terminal(&summary))?;
        }
        console::note(&format!("Wrote {}", printable(&written?.to_string_lossy())));
        Ok(match summary.verdict {
            _ if INTERRUPTED.load(Ordering::Relaxed) => Exit::Interrupted,
            SweepVerdict::Pass => Exit::Success,
            SweepVerdict::Fail => Exit::Finding,
        })
    }

    fn seeds(&self) -> Result<Seeds, Failure> {
        let (first, count) =
            self.seed.map_or((self.first_seed, self.runs), |seed| (seed, NonZeroU64::MIN));
        Seeds::counting_from(Seed(first), count).ok_or_else(|| {
            let message = format!("--first-seed and --runs pass the largest seed, {}", u64::MAX);
            Failure::new(Exit::BadInput, message)
        })
    }
}

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

fn catch_interrupts() -> Result<(), Failure> {
    let on_signal = || {
        if INTERRUPTED.swap(true, Ordering::Relaxed) {
            std::process::exit(Exit::Interrupted as i32);
        }
        console::note("\nFinishing the seeds that have begun. Interrupt again to quit at once.");
    };
    ctrlc::set_handler(on_signal)
        .map_err(|error| Failure::new(Exit::RigFailed, format!("cannot catch interrupts: {error}")))
}

fn run_with_progress(sweep: &Sweep) -> Result<Summary, Failure> {
    // It hides itself where standard error is no terminal. Among log lines it would be torn up.
    let bar = if logging::is_on() {
        ProgressBar::hidden()
    } else {
        ProgressBar::new(sweep.seeds().count())
    };
    let style =
        ProgressStyle::with_template("{bar:30} {pos}/{len} seeds{msg}, {elapsed}, {eta} left");
    bar.set_style(style.expect("the template is valid"));
    bar.enable_steady_tick(Duration::from_millis(200));
    let summary = sweep.run_watched(|progress| {
        bar.set_position(progress.done);
        bar.set_message(format!(", {} failed", progress.failed));
        if INTERRUPTED.load(Ordering::Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    bar.finish_and_clear();
    Ok(summary?)
}
