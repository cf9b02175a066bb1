use std::path::{Path, PathBuf};

use clap::Args;
use shardstorm_chaos::{Interrupted, Progress};
use shardstorm_diagnosis::{Evidence, Examined, ReadError, examine};
use shardstorm_reports::{Content, Guard, NamedFile, diagnosis_reruns, terminal};
use shardstorm_summary::diagnosis::DiagnosisOutput;

use crate::description::Description;
use crate::exit::{Exit, Failure};
use crate::options::{Jobs, Output};
use crate::progress::Bar;
use crate::{console, reruns};

/// Name the cause of an incident from Milvus's logs, and write a scenario that shows it
#[derive(Args)]
#[command(
    after_help = "Example:\n  shardstorm diagnose milvus-log.tar.gz values.yaml -o incident.toml"
)]
pub(crate) struct Diagnose {
    /// Logs, pods' descriptions and clients' errors, with any files that `import` reads: files, folders,
    /// tar, gzip or zip archives, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Write a scenario here, run it, and try remedies
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    scenario: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten, next_help_heading = "What the logs lack")]
    description: Description,
}

impl Diagnose {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let evidence = self.read()?;
        let Examined { mut diagnosis, incident } = examine(&evidence, &self.description.options())?;
        let guard = Guard::reading(evidence.paths());
        let file = self.scenario.as_deref().filter(|_| incident.is_some());
        let claimed =
            file.map(|path| NamedFile::claim(path, Content::Scenario, &guard)).transpose()?;
        let mut folder = self.output.claim(guard.clone())?;
        let runner = self.jobs.start_runner()?;
        let output = match file.zip(claimed).zip(incident.as_ref()) {
            Some(((path, claimed), incident)) => {
                let scenario = incident.scenario(&path.to_string_lossy())?;
                claimed.write(|out| out.write_all(scenario.text().as_bytes()))?;
                incident.reproduce(&scenario, diagnosis, &runner, &Bar::start(None))?
            }
            None => {
                diagnosis.reproduced = self.scenario.as_ref().map(|_| false);
                DiagnosisOutput { summary: diagnosis, cases: Default::default() }
            }
        };
        let summary = &output.summary;
        // A stream cannot be read a second time.
        let can_go_on = incident.is_some() && !self.paths.iter().any(|path| path == Path::new("-"));
        let command: Vec<_> =
            std::env::args_os().skip(1).map(|own| own.to_string_lossy().into_owned()).collect();
        let again = can_go_on.then_some(&command[..]);
        let printout =
            terminal::diagnosis(summary, folder.path(), again, self.output.verbosity.detail());
        console::print_result(self.output.json, summary.tagged(), &printout.text)?;
        file.into_iter().for_each(console::wrote);
        console::wrote(
            &folder
                .save_diagnosis(&output, &reruns::stories(&diagnosis_reruns(&output), &runner))?,
        );
        console::print_next(self.output.json, &printout)?;
        Ok(if summary.causes.is_empty() { Exit::Success } else { Exit::Finding })
    }

    fn read(&self) -> Result<Evidence, Failure> {
        let bar = Bar::start(None);
        let evidence = Evidence::gather(&self.paths, |done, total| {
            bar.show(Progress::Reading { done, total })
        });
        let evidence = evidence.map_err(|error| match error {
            ReadError::Interrupted => Interrupted.into(),
            ReadError::Unreadable { .. } => Failure::bad_input(error),
        })?;
        if evidence.is_empty() {
            let names = self.paths.iter().map(|path| format!("`{}`", path.display()));
            return Err(Failure::bad_input(format!(
                "there is no line of Milvus's in {}\n\
                 help: give its logs, `kubectl describe pod` or a client's error, as text or in tar, gzip or zip",
                names.collect::<Vec<_>>().join(", ")
            )));
        }
        Ok(evidence)
    }
}
