use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use shardstorm_reports::{Guard, summary_path, terminal};

use crate::exit::{Exit, Failure};
use crate::options::Output;
use crate::{console, history};

/// Show each finding's rate and each figure's percentiles over several nights, and find slow drift
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm trend history/* --out trend")]
pub(crate) struct Trend {
    /// The nights' output folders, in any order. Only their summary.json is read
    #[arg(value_name = "DIR", required = true)]
    nights: Vec<String>,
    /// Exit 1 if a percentile has got worse, or a finding has become more common
    #[arg(long, value_name = "WHAT")]
    fail_on: Option<FailOn>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    Drift,
}

impl Trend {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        self.check_folders()?;
        let trend = history::trend_of(&self.nights)?;
        let guard = Guard::reading(self.nights.iter().map(|night| summary_path(Path::new(night))));
        let mut folder = self.output.claim(guard)?;
        let summary = &trend.summary;
        let printout = terminal::trend(summary, self.output.verbosity.detail());
        console::print_result(self.output.json, summary.tagged(), &printout.text)?;
        console::wrote(&folder.save_trend(&trend)?);
        console::print_next(self.output.json, &printout)?;
        Ok(if self.fail_on.is_some() && summary.has_drifted() {
            Exit::Finding
        } else {
            Exit::Success
        })
    }

    fn check_folders(&self) -> Result<(), Failure> {
        let mut seen = BTreeSet::<PathBuf>::new();
        for folder in &self.nights {
            if Path::new(folder).canonicalize().is_ok_and(|path| !seen.insert(path)) {
                return Err(Failure::bad_input(format!(
                    "`{folder}` is given twice, so its runs would count twice"
                )));
            }
        }
        Ok(())
    }
}
