use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use shardstorm_chaos::cases::{Comparison, replay};
use shardstorm_chaos::sweep::{Breakdown, RigFailure};
use shardstorm_chaos::{Interrupt, Recording};
use shardstorm_reports::{Content, Guard, NamedFile, OutputFolder, TraceFormat, terminal};
use shardstorm_scenarios::{CaseFile, Override};
use shardstorm_summary::Tagged;
use shardstorm_types::EngineKind;

use crate::exit::{Exit, Failure};
use crate::options::{RunOptions, Verbosity, note_upgrade};
use crate::real_milvus::MilvusOption;
use crate::{console, reruns, sweeping};

/// Run a saved case again; exit 1 if the run fails
#[derive(Args)]
#[command(
    after_help = "Example:\n  shardstorm replay released-in-use-view-ahead --profile proposed"
)]
pub(crate) struct Replay {
    /// The path of a case file, or a built-in case's name
    case: PathBuf,
    /// Replay the same schedule under this profile, in place of the saved behaviour
    #[arg(long, value_name = "P")]
    profile: Option<String>,
    /// Change a switch or another value of the case; may be repeated
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<Override>,
    /// Write the events: a Chrome trace if FILE ends in .json, else JSON Lines
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Also write an output folder, with a report
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print only the summary's JSON on standard output
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    verbosity: Verbosity,
    #[command(flatten)]
    run: RunOptions,
    #[command(flatten)]
    milvus: MilvusOption,
}

#[derive(Serialize)]
struct Printed {
    #[serde(flatten)]
    summary: Tagged,
    replay: Comparison,
}

/// Fails once runs are abandoned, because a trace of gigabytes takes long to write.
struct UntilInterrupted<'a, W> {
    out: W,
    interrupt: &'a Interrupt,
}

impl<W: Write> Write for UntilInterrupted<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.interrupt.check().map_err(io::Error::other)?;
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

impl Replay {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let file = CaseFile::open(&self.case)?;
        note_upgrade(file.name(), file.dropped());
        let moved = CaseFile::open(&self.case)?.on(self.run.engine)?;
        let case = moved.varied(self.profile.as_deref(), &self.set)?;
        let runner = if case.schedule.engine == EngineKind::Milvus {
            let schedule = [case.schedule.clone()].into_iter();
            self.milvus.start_runner(&self.run.jobs, file.name(), &case.setup.behavior, schedule)?
        } else {
            self.milvus.refuse_if_given()?;
            self.run.jobs.start_runner()?
        };
        let guard = Guard::reading(file.path());
        // The folder comes second, since claiming it removes what it holds.
        let trace = self.trace.as_deref();
        let trace = trace.map(|path| NamedFile::claim(path, Content::Trace, &guard));
        let trace = trace.transpose()?.map(|file| (TraceFormat::of(file.path()), file));
        let folder = self.out.as_deref().map(|out| OutputFolder::claim(out, guard.clone()));
        let mut folder = folder.transpose()?;
        let needs_events = folder.is_some() && !case.schedule.engine.is_deterministic();
        let plain = if needs_events { Recording::On } else { Recording::Off };
        let recording = trace.as_ref().map_or(plain, |(format, _)| format.recording());
        let replay = replay(&runner, &file, &case, &self.set, recording, sweeping::origin())?;
        if let Some(failure) = replay.outcome.rig_failure.clone() {
            let cause = Breakdown::Cluster(failure);
            return Err(RigFailure::of(&case.scenario, &case.setup, &case.schedule, cause).into());
        }
        let summary = &replay.output.summary;
        let printed = Printed { summary: summary.tagged(), replay: replay.comparison };
        let detail = self.verbosity.detail();
        let printout = terminal::replay((&case, file.name()), &replay, self.out.as_deref(), detail);
        console::print_result(self.json, printed, &printout.text)?;
        if let Some((format, file)) = trace {
            let interrupt = runner.interrupt();
            let written = file.write(|out| {
                format.write(&case.schedule, &replay.outcome, UntilInterrupted { out, interrupt })
            });
            match written {
                Ok(()) => console::wrote(file.path()),
                Err(_) if interrupt.check().is_err() => {
                    console::note("Interrupted, so there is no trace.")
                }
                Err(error) => return Err(error.into()),
            }
        }
        if let Some(folder) = &mut folder {
            folder.save(&replay.output)?;
            folder.save_milvus_logs(runner.take_milvus_logs())?;
            let stories = reruns::stories(&shardstorm_reports::reruns(&replay.output), &runner);
            console::wrote(&folder.render(&replay.output, &stories)?);
        }
        console::print_next(self.json, &printout)?;
        Ok(match sweeping::exit_of(summary) {
            Exit::Success if replay.recurs_in_stale_case() => Exit::Finding,
            exit => exit,
        })
    }
}
