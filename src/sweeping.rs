//! Takes a sweep from its output folder, through checkpoints, to its report and its exit code.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_chaos::cases::Bench;
use shardstorm_chaos::sweep::{Dossier, Origin, Progress, RigFailure, Summary, Sweep, Watcher};
use shardstorm_reports::{OutputFolder, Stored, json, read_summary, terminal};
use xxhash_rust::xxh3::xxh3_64;

use crate::console;
use crate::exit::{Exit, Failure};
use crate::options::{DEFAULT_PARENT, SweepOptions};
use crate::progress::{Bar, is_interrupted};

pub(crate) fn origin() -> Origin {
    // Any change to the program may change its runs, so the program itself names the build.
    let program = std::env::current_exe().and_then(std::fs::read);
    let arguments = std::env::args_os().skip(1);
    Origin {
        build: program.map_or("unknown".to_owned(), |bytes| format!("{:016x}", xxh3_64(&bytes))),
        command: arguments.map(|argument| argument.to_string_lossy().into_owned()).collect(),
    }
}

/// An output folder, with the work that `--resume` found in it.
pub(crate) struct Workplace {
    folder: OutputFolder,
    pub(crate) stored: Option<Dossier>,
}

impl Workplace {
    pub(crate) fn open(options: &SweepOptions) -> Result<Self, Failure> {
        let newest = || OutputFolder::newest_under(Path::new(DEFAULT_PARENT));
        let Some(path) = options.output.out.clone().or_else(newest).filter(|_| options.resume)
        else {
            return Ok(Self { folder: options.output.claim()?, stored: None });
        };
        let (folder, stored) = OutputFolder::reopen(&path)?;
        Ok(Self { folder, stored: stored.map(|stored| of_sweep(stored, &path)).transpose()? })
    }

    /// `work` adds to the dossier what it lacks.
    pub(crate) fn run(
        self,
        sweep: &Sweep,
        options: &SweepOptions,
        budget: Option<Duration>,
        work: impl FnOnce(&mut Dossier, &Keeper) -> Result<(), RigFailure>,
    ) -> Result<Exit, Failure> {
        let Self { mut folder, stored } = self;
        let mut dossier = match stored {
            None => sweep.begin(origin()),
            Some(stored) => sweep.resume(origin(), stored).map_err(|why| {
                let path = folder.path().display();
                Failure::new(
                    Exit::BadInput,
                    format!("this command is not the one that wrote `{path}`: {why}"),
                )
            })?,
        };
        let bar = Bar::start(budget)?;
        folder.save(&dossier)?;
        let keeper = Keeper { bar, folder: Mutex::new(folder) };
        let worked = work(&mut dossier, &keeper);
        drop(keeper.bar);
        let mut folder = keeper.folder.into_inner();
        if let Err(failure) = worked {
            folder.save(&dossier)?;
            return Err(failure.into());
        }
        deliver(&mut folder, &dossier, options.output.json, &options.machine.bench())
    }
}

pub(crate) struct Keeper {
    bar: Bar,
    folder: Mutex<OutputFolder>,
}

impl Watcher for Keeper {
    fn progress(&self, progress: Progress) -> ControlFlow<()> {
        self.bar.show(progress)
    }

    /// The work goes on if this fails, since there may be room again by its end.
    fn checkpoint(&self, dossier: &Dossier) {
        if let Err(error) = self.folder.lock().save(dossier) {
            console::note(&format!("warning: no checkpoint: {error}"));
        }
    }
}

/// Saves, prints and renders, and gives the exit code that the verdict calls for.
pub(crate) fn deliver(
    folder: &mut OutputFolder,
    dossier: &Dossier,
    as_json: bool,
    bench: &Bench,
) -> Result<Exit, Failure> {
    // A full disk must not cost the printed result, nor a bad terminal the files.
    let saved = folder.save(dossier);
    let printed = print(&dossier.summary, as_json, saved.is_ok().then(|| folder.path()));
    saved?;
    console::wrote(&folder.render(dossier, bench)?);
    printed?;
    Ok(exit_of(&dossier.summary))
}

pub(crate) fn print(
    summary: &Summary,
    as_json: bool,
    folder: Option<&Path>,
) -> Result<(), Failure> {
    match as_json {
        true => console::print(&json(summary)),
        false => console::print_styled(&terminal::summary(summary, folder)),
    }
}

pub(crate) fn exit_of(summary: &Summary) -> Exit {
    match summary.verdict.into() {
        _ if is_interrupted() => Exit::Interrupted,
        _ if summary.has_rig_failed() => Exit::RigFailed,
        exit => exit,
    }
}

pub(crate) fn of_sweep<T>(stored: Stored<T>, path: &Path) -> Result<T, Failure> {
    match stored {
        Stored::Sweep(sweep) => Ok(sweep),
        Stored::Regression(_) | Stored::Plan(_) => {
            let message = format!(
                "`{}` holds the result of `regress` or `plan`, which is no sweep",
                path.display()
            );
            Err(Failure::new(Exit::BadInput, message))
        }
    }
}

pub(crate) fn baseline(path: Option<&Path>) -> Result<Option<Summary>, Failure> {
    path.map(|path| of_sweep(read_summary(path)?, path)).transpose()
}
