use std::path::PathBuf;

use clap::Args;
use shardstorm_chaos::Progress;
use shardstorm_chaos::cases::{refresh, regress};
use shardstorm_reports::{Guard, rewrite_case, terminal};
use shardstorm_scenarios::CaseFile;
use shardstorm_summary::{CaseResult, Regression};

use crate::exit::{Exit, Failure};
use crate::options::{Output, RunOptions};
use crate::progress::Bar;
use crate::signals::is_interrupted;
use crate::{console, real_milvus};

/// Check saved cases; exit 1 if one regressed or went stale
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm regress regressions --out results")]
pub(crate) struct Regress {
    /// Case files, or folders of them [default: the built-in cases]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Rewrite each stale case with a nearby seed on which it still fails
    #[arg(long)]
    refresh: bool,
    #[command(flatten)]
    run: RunOptions,
    #[command(flatten)]
    output: Output,
}

impl Regress {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let mut files = if self.paths.is_empty() { CaseFile::built_in()? } else { Vec::new() };
        for path in &self.paths {
            files.extend(CaseFile::open_all(path)?);
        }
        let own_engines: Vec<_> = files.iter().map(|file| file.case().schedule.engine).collect();
        let files = files.into_iter().map(|file| file.on(self.run.engine));
        let files = files.collect::<Result<Vec<_>, _>>()?;
        files.iter().try_for_each(|file| real_milvus::refuse(file.case().schedule.engine))?;
        let guard = Guard::reading(files.iter().filter_map(CaseFile::path));
        let runner = self.run.jobs.start_runner()?;
        let mut folder = self.output.claim(guard)?;
        let bar = Bar::start(None);
        let total = files.len();
        let mut reports =
            regress(&runner, &files, |done| bar.show(Progress::Cases { done, total }));
        for ((file, own_engine), report) in files.iter().zip(own_engines).zip(&mut reports) {
            if !self.refresh || report.result != CaseResult::Stale || is_interrupted() {
                continue;
            }
            let Some(path) = file.path() else {
                report.detail += "; a built-in case cannot be rewritten, so name its file";
                continue;
            };
            // If the search is interrupted, the case stays stale.
            if let Ok(Some(fresh)) = refresh(&runner, file.case(), own_engine, report) {
                rewrite_case(file, path, &fresh)?;
            }
        }
        drop(bar);
        let regression = Regression::of(reports, is_interrupted());
        let saved = folder.save_regression(&regression);
        let printout = terminal::regression(&regression, self.output.verbosity.detail());
        console::print_result(self.output.json, regression.tagged(), &printout.text)?;
        console::wrote(&saved?);
        console::print_next(self.output.json, &printout)?;
        Ok(match regression.verdict.into() {
            _ if regression.partial => Exit::Interrupted,
            _ if regression.cases.iter().any(|case| case.result == CaseResult::Broken) => {
                Exit::RigFailed
            }
            exit => exit,
        })
    }
}
