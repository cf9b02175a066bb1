//! Takes a sweep from its output folder, through checkpoints, to its report and its exit code.

use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_chaos::sweep::{RigFailure, Sweep};
use shardstorm_chaos::{Progress, ProgressListener, Runner};
use shardstorm_reports::terminal::Printout;
use shardstorm_reports::{
    FileError, Guard, OutputFolder, Stored, read_summary, summary_path, terminal,
};
use shardstorm_scenarios::{Scenario, printable};
use shardstorm_summary::{Origin, Summary, SweepOutput};
use xxhash_rust::xxh3::Xxh3Default;

use crate::exit::{Exit, Failure};
use crate::options::{Output, SweepOptions};
use crate::progress::Bar;
use crate::signals::unless_interrupted;
use crate::{console, reruns};

pub(crate) fn origin() -> Origin {
    // Any change to the program may change its runs, so the program itself names the build.
    let mut hash = Xxh3Default::new();
    let hashed =
        std::env::current_exe().and_then(|path| io::copy(&mut File::open(path)?, &mut hash));
    let arguments = std::env::args_os().skip(1);
    Origin {
        build: hashed.map_or("unknown".to_owned(), |_| format!("{:016x}", hash.digest())),
        command: arguments.map(|argument| argument.to_string_lossy().into_owned()).collect(),
    }
}

/// An output folder, with the work that `--resume` found in it.
pub(crate) struct SweepFolder {
    folder: OutputFolder,
    /// The folder that was asked for, if it holds the baseline. `folder` is then its successor.
    of_baseline: Option<OutputFolder>,
    pub(crate) stored: Option<SweepOutput>,
}

impl SweepFolder {
    pub(crate) fn open(
        output: &Output,
        resumes: bool,
        mut guard: Guard,
        baseline: Option<&Path>,
    ) -> Result<Self, Failure> {
        let path = if resumes { output.folder_to_resume() } else { output.out.clone() };
        let Some(mut path) = path else {
            return Ok(Self { folder: output.claim(guard)?, of_baseline: None, stored: None });
        };
        let mut of_baseline = None;
        let successor = OutputFolder::successor_of(&path);
        if !baseline.is_some_and(|baseline| is_same_folder(baseline, &path)) {
            guard = guard.and(baseline.map(summary_path));
        } else if !resumes || successor.exists() {
            of_baseline = Some(OutputFolder::claim_later(&path, guard.clone())?);
            path = successor;
        }
        let (folder, stored) = match resumes {
            true => OutputFolder::resume(&path, guard)?,
            false => (OutputFolder::claim(&path, guard)?, None),
        };
        let stored = stored.map(|stored| of_sweep(stored, &path)).transpose()?;
        Ok(Self { folder, of_baseline, stored })
    }

    /// `empty` is the command's output with no run in it. `work` adds what an output lacks.
    pub(crate) fn run(
        self,
        empty: SweepOutput,
        options: &SweepOptions,
        runner: &Runner,
        budget: Option<Duration>,
        work: impl FnOnce(&mut SweepOutput, &Checkpointer) -> Result<(), RigFailure>,
    ) -> Result<Exit, Failure> {
        let Self { mut folder, of_baseline, stored } = self;
        let mut output = match stored {
            None => empty,
            Some(stored) => stored.resume(empty).map_err(|why| {
                let path = folder.path().display();
                Failure::bad_input(format!(
                    "this command is not the one that wrote `{path}`: {why}"
                ))
            })?,
        };
        let bar = Bar::start(budget);
        folder.save(&output)?;
        let checkpointer = Checkpointer { bar, folder: Mutex::new(folder) };
        let worked = work(&mut output, &checkpointer);
        drop(checkpointer.bar);
        let mut folder = checkpointer.folder.into_inner();
        if let Err(failure) = worked {
            folder.save(&output)?;
            folder.save_milvus_logs(runner.take_milvus_logs())?;
            return Err(failure.into());
        }
        Self { folder, of_baseline, stored: None }.deliver(&output, &options.output, runner)
    }

    /// Saves, prints and renders, and gives the exit code that the verdict calls for.
    pub(crate) fn deliver(
        mut self,
        output: &SweepOutput,
        shown: &Output,
        runner: &Runner,
    ) -> Result<Exit, Failure> {
        // The result is printed even if the disk is full, and saved even if printing fails.
        let saved = self.save(output);
        let (summary, folder) = (&output.summary, saved.is_ok().then(|| self.folder.path()));
        let mut printout = terminal::summary(summary, folder, shown.verbosity.detail());
        if shown.is_markdown {
            printout = Printout { text: terminal::markdown(summary), next: String::new() };
        }
        let printed = console::print_result(shown.json, summary.tagged(), &printout.text);
        saved?;
        self.folder.save_milvus_logs(runner.take_milvus_logs())?;
        console::wrote(
            &self
                .folder
                .render(output, &reruns::stories(&shardstorm_reports::reruns(output), runner))?,
        );
        printed?;
        console::print_next(shown.json, &printout)?;
        Ok(exit_of(&output.summary))
    }

    fn save(&mut self, output: &SweepOutput) -> Result<(), FileError> {
        self.folder.save(output)?;
        if let Some(mut asked_for) = self.of_baseline.take_if(|_| !output.summary.partial) {
            asked_for.replace_by(&mut self.folder, output).inspect_err(|_| {
                let kept = printable(&self.folder.path().to_string_lossy());
                console::note(&format!("The new result is whole, and stays in {kept}"));
            })?;
            self.folder = asked_for;
        }
        Ok(())
    }
}

pub(crate) fn is_same_folder(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// The whole of `run` and `compare`, once their sweep is set up.
pub(crate) fn run_sweep(
    sweep: &Sweep,
    scenario: &Scenario,
    options: &SweepOptions,
    runner: Runner,
) -> Result<Exit, Failure> {
    let guard = Guard::reading(scenario.file());
    let folder = SweepFolder::open(&options.output, options.resume, guard, None)?;
    folder.run(sweep.begin(origin()), options, &runner, None, |output, listener| {
        sweep.run(&runner, output, listener)
    })
}

/// Shows progress, and saves the results so far.
pub(crate) struct Checkpointer {
    bar: Bar,
    folder: Mutex<OutputFolder>,
}

impl ProgressListener for Checkpointer {
    fn progress(&self, progress: Progress) -> ControlFlow<()> {
        self.bar.show(progress)
    }

    /// The work goes on if this fails, since there may be room again by its end.
    fn checkpoint(&self, output: &SweepOutput) {
        if let Err(error) = self.folder.lock().save(output) {
            console::note(&format!("warning: no checkpoint: {error}"));
        }
    }
}

pub(crate) fn exit_of(summary: &Summary) -> Exit {
    unless_interrupted(if summary.has_rig_failed() {
        Exit::RigFailed
    } else {
        summary.verdict.into()
    })
}

pub(crate) fn of_sweep<S, P, D>(stored: Stored<S, P, D>, path: &Path) -> Result<S, Failure> {
    let Stored::Sweep(sweep) = stored else {
        return Err(Failure::bad_input(format!(
            "`{}` holds the result of `regress`, `plan`, `trend` or `diagnose`, which is not a sweep",
            path.display()
        )));
    };
    Ok(sweep)
}

pub(crate) fn baseline(path: Option<&Path>) -> Result<Option<Summary>, Failure> {
    path.map(|path| of_sweep(read_summary(path)?, path)).transpose()
}
