use std::path::PathBuf;

use clap::Args;
use shardstorm_chaos::cases::{Regression, Standing};
use shardstorm_chaos::sweep::Progress;
use shardstorm_reports::{json, terminal};
use shardstorm_scenarios::CaseFile;

use crate::exit::{Exit, Failure};
use crate::options::{Machine, Output};
use crate::progress::{Bar, is_interrupted};
use crate::{console, filing};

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
    machine: Machine,
    #[command(flatten)]
    output: Output,
}

impl Regress {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let mut files = if self.paths.is_empty() { CaseFile::built_in()? } else { Vec::new() };
        for path in &self.paths {
            files.extend(CaseFile::open_all(path)?);
        }
        let files = files.into_iter().map(|file| file.on(self.machine.engine));
        let files = files.collect::<Result<Vec<_>, _>>()?;
        let (folder, bench, bar) = (self.output.claim()?, self.machine.bench(), Bar::start(None)?);
        let total = files.len();
        let mut reports = bench.regress(&files, |done| bar.show(Progress::Cases { done, total }));
        for (file, report) in files.iter().zip(&mut reports) {
            if !self.refresh || report.result != Standing::Stale || is_interrupted() {
                continue;
            }
            let Some(path) = file.path() else {
                report.detail += "; a built-in case cannot be rewritten, so name its file";
                continue;
            };
            if let Some(fresh) = bench.refresh(file.case(), report) {
                filing::write_case(path, &fresh)?;
            }
        }
        drop(bar);
        let regression = Regression::of(reports, is_interrupted());
        let saved = folder.save_regression(&regression);
        let text =
            if self.output.json { json(&regression) } else { terminal::regression(&regression) };
        console::print_styled(&text)?;
        console::wrote(&saved?);
        Ok(match regression.verdict.into() {
            _ if regression.partial => Exit::Interrupted,
            _ if regression.cases.iter().any(|case| case.result == Standing::Broken) => {
                Exit::RigFailed
            }
            exit => exit,
        })
    }
}
