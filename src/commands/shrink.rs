use std::path::{Path, PathBuf};

use clap::Args;
use shardstorm_chaos::Progress;
use shardstorm_chaos::cases::shrink;
use shardstorm_reports::{Content, Guard, NamedFile};
use shardstorm_types::Probe;

use crate::exit::{Exit, Failure};
use crate::options::{RunOptions, probe};
use crate::progress::Bar;
use crate::shrinking::announce;

/// Make a case minimal; exit 1 if it does not fail
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm shrink found.toml -o small.toml")]
pub(crate) struct Shrink {
    /// The path of a case file, or a built-in case's name
    case: PathBuf,
    /// Keep reaching this probe, too
    #[arg(long, value_name = "PROBE", value_parser = probe)]
    keep: Option<Probe>,
    /// Where the result goes [default: beside the case, as NAME.min.toml]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    run: RunOptions,
}

impl Shrink {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let file = self.run.repeatable_case(&self.case)?;
        let mut case = file.case().clone();
        case.claim = self.keep.map_or(case.claim, |probe| case.claim.keeping(probe));
        let path = self.output.unwrap_or_else(|| Path::new(file.name()).with_extension("min.toml"));
        let (guard, runner) = (Guard::reading(file.path()), self.run.jobs.start_runner()?);
        let output = NamedFile::claim(&path, Content::Case, &guard)?;
        let bar = Bar::start(None);
        let watch = |progress| bar.show(Progress::Shrinking(case.claim, progress));
        let small = shrink(&runner, &case, watch)?;
        drop(bar);
        output.write(|out| write!(out, "{}", small.case))?;
        announce(&case, &small, format!("Wrote {}", path.display()))
    }
}
