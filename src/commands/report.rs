use std::path::PathBuf;

use clap::Args;
use shardstorm_reports::{OutputFolder, Rerun, Stored, read_folder, terminal};

use crate::exit::{Exit, Failure};
use crate::options::{Jobs, Verbosity};
use crate::signals::unless_interrupted;
use crate::{console, reruns};

/// Print a stored result, and write its report and its other files again
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm report shardstorm-out/0001")]
pub(crate) struct Report {
    /// An output folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Print only the summary's JSON on standard output
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    verbosity: Verbosity,
    #[command(flatten)]
    jobs: Jobs,
}

impl Report {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        // The result is printed first, since the folder may be one that cannot be written to.
        let stored = read_folder(&self.folder)?;
        let (folder, detail) = (&self.folder, self.verbosity.detail());
        let (tagged, printout) = match &stored {
            Stored::Sweep(output) => {
                (output.summary.tagged(), terminal::summary(&output.summary, Some(folder), detail))
            }
            Stored::Regression(regression) => {
                (regression.tagged(), terminal::regression(regression, detail))
            }
            Stored::Plan(output) => {
                (output.summary.tagged(), terminal::plan(&output.summary, folder, detail))
            }
            Stored::Diagnosis(output) => (
                output.summary.tagged(),
                terminal::diagnosis(&output.summary, folder, None, detail),
            ),
            Stored::Trend(trend) => (trend.tagged(), terminal::trend(trend, detail)),
        };
        console::print_result(self.json, tagged, &printout.text)?;
        if matches!(stored, Stored::Trend(_)) {
            console::note(
                "The page of a trend is made from its nights, so only `trend` writes it.",
            );
            console::print_next(self.json, &printout)?;
            return Ok(Exit::Success);
        }
        let runner = self.jobs.start_runner()?;
        let stories = |cases: &[Rerun<'_>]| reruns::stories(cases, &runner);
        let main_file = OutputFolder::render_again(&self.folder, stories)?;
        let replaced = || Failure::bad_input("the result was replaced just now");
        console::wrote(&main_file.ok_or_else(replaced)?);
        console::print_next(self.json, &printout)?;
        Ok(unless_interrupted(Exit::Success))
    }
}
