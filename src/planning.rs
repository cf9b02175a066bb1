//! Takes a plan from its output folder, through checkpoints, to its report and its exit code.

use std::ops::ControlFlow;
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_chaos::{Progress, ProgressListener, Runner};
use shardstorm_planner::{PlanError, PlanListener, PlanRequest, Trials, plan};
use shardstorm_reports::terminal::Detail;
use shardstorm_reports::{Guard, OutputFolder, Stored, terminal};
use shardstorm_summary::plan::{PlanOutput, PlanSummary};

use crate::console::{self};
use crate::exit::{Exit, Failure};
use crate::options::Output;
use crate::progress::Bar;
use crate::signals::unless_interrupted;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(3);

/// The folder, and the runs that `--resume` found in it.
fn open(
    asked: &PlanSummary,
    output: &Output,
    resumes: bool,
    guard: Guard,
) -> Result<(OutputFolder, Trials), Failure> {
    let Some(path) = output.folder_to_resume().filter(|_| resumes) else {
        return Ok((output.claim(guard)?, Trials::default()));
    };
    match OutputFolder::resume(&path, guard)? {
        (folder, None) => Ok((folder, Trials::default())),
        (folder, Some(Stored::Plan(stored))) if stored.summary.question == asked.question => {
            let trials = folder.saved_trials()?;
            Ok((folder, trials))
        }
        _ => Err(Failure::bad_input(format!(
            "this command is not the one that wrote `{}`: the scenario, the options or the build differ",
            path.display()
        ))),
    }
}

/// Goes on from the `estimate`.
pub(crate) fn run(
    request: &PlanRequest,
    estimate: PlanOutput,
    runner: &Runner,
    output: &Output,
    resumes: bool,
    guard: Guard,
) -> Result<Exit, Failure> {
    match request.check_workloads(runner) {
        // After an interrupt the plan makes no run, and is partial with no answers.
        Ok(()) | Err(PlanError::Interrupted(_)) => {}
        Err(refusal) => return Err(refusal.into()),
    }
    let (mut folder, trials) = open(&estimate.summary, output, resumes, guard)?;
    let mut unfinished = estimate.clone();
    unfinished.summary.partial = true;
    folder.save_plan(&unfinished)?;
    let listener = Listener {
        bar: Bar::start(None),
        saved_at: Mutex::default(),
        folder: Mutex::new(&mut folder),
        trials: &trials,
        output,
    };
    let planned = plan(request, estimate, &trials, runner, &listener);
    if !planned.as_ref().is_ok_and(|planned| !planned.summary.partial) {
        listener.save();
    }
    drop(listener);
    deliver(&mut folder, &planned?, output)
}

/// Saves, prints, and gives the exit code that the verdict calls for.
pub(crate) fn deliver(
    folder: &mut OutputFolder,
    planned: &PlanOutput,
    output: &Output,
) -> Result<Exit, Failure> {
    let saved = folder.save_plan(planned);
    let summary = &planned.summary;
    let printout = terminal::plan(summary, folder.path(), output.verbosity.detail());
    console::print_result(output.json, summary.tagged(), &printout.text)?;
    console::wrote(&saved?);
    console::print_next(output.json, &printout)?;
    Ok(unless_interrupted(summary.verdict.into()))
}

struct Listener<'a> {
    bar: Bar,
    saved_at: Mutex<Duration>,
    folder: Mutex<&'a mut OutputFolder>,
    trials: &'a Trials,
    output: &'a Output,
}

impl Listener<'_> {
    /// The work goes on if this fails, since there may be room again by its end.
    fn save(&self) {
        if let Err(error) = self.folder.lock().save_trials(self.trials) {
            console::note(&format!("warning: no checkpoint: {error}"));
        }
    }
}

impl ProgressListener for Listener<'_> {
    fn progress(&self, progress: Progress) -> ControlFlow<()> {
        let mut saved_at = self.saved_at.lock();
        if self.bar.elapsed() - *saved_at >= CHECKPOINT_INTERVAL {
            self.save();
            *saved_at = self.bar.elapsed();
        }
        self.bar.show(progress)
    }
}

impl PlanListener for Listener<'_> {
    fn checked(&self, summary: &PlanSummary) {
        let is_verbose = self.output.verbosity.detail() == Detail::Verbose;
        if let Some(check) = summary.checks.last().filter(|_| is_verbose) {
            self.bar.beside(|| console::note_styled(&terminal::plan_check(summary, check)));
        }
    }
}
