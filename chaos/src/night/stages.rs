//! Divides a night's time among the saved cases, fresh seeds, confirming and shrinking.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::atomic::{AtomicBool, Ordering};

use shardstorm_scenarios::CaseFile;
use shardstorm_summary::night::{Group, Night, Shrunk};
use shardstorm_summary::{Summary, SweepOutput};
use shardstorm_types::{EngineKind, Signature};

use super::confirm::{confirm_findings, untried_runs};
use crate::cases::{CaseError, regress, shrink};
use crate::sweep::{RigFailure, Search};
use crate::{Progress, ProgressListener};

/// The shares of the budget at which the stages of one pass end.
struct Pass {
    /// The search, and the first try of each of its findings on `turmoil-net`.
    search_ends: f64,
    /// Further tries of the findings that are still unconfirmed.
    retiming_ends: f64,
}

/// The second pass uses the time that the first one's shrinking left over.
const PASSES: [Pass; 2] = [
    Pass { search_ends: 0.7, retiming_ends: 0.8 },
    Pass { search_ends: 0.93, retiming_ends: 0.95 },
];
/// The rest is for the report, which runs each group's case once more.
const SHRINKING_ENDS: f64 = 0.98;
/// About how many runs on `direct` take as long as one on `turmoil-net`.
const TURMOIL_NET_COST: f64 = 8.0;

pub(super) struct Stages<'a, L> {
    pub(super) search: Search<'a, L>,
    pub(super) budget_s: Option<f64>,
}

fn night_of(output: &mut SweepOutput) -> &mut Night {
    output.summary.night.as_mut().expect("the output is of a night")
}

impl<L: ProgressListener> Stages<'_, L> {
    /// Returns `Break` if it was interrupted.
    pub(super) fn run(
        &self,
        output: &mut SweepOutput,
        cases: &[CaseFile],
    ) -> Result<ControlFlow<()>, RigFailure> {
        if self.check_cases(output, cases).is_break() {
            return Ok(Break(()));
        }
        for Pass { search_ends, retiming_ends } in PASSES {
            let may_retime = || !self.is_past(retiming_ends, 0.0);
            if self.run_seeds(output, search_ends)?.is_break()
                || confirm_findings(&self.search, output, may_retime).is_break()
                || self.shrink_groups(output).is_break()
            {
                return Ok(Break(()));
            }
        }
        Ok(Continue(()))
    }

    /// Whether this share of the budget will be spent in `more_s` seconds from now.
    fn is_past(&self, share: f64, more_s: f64) -> bool {
        let spent_s = self.search.stopwatch.wall_s() + more_s;
        self.budget_s.is_some_and(|budget_s| spent_s >= budget_s * share)
    }

    fn check_cases(&self, output: &mut SweepOutput, files: &[CaseFile]) -> ControlFlow<()> {
        let is_first_part = output.summary.request.parts.held == [1];
        let night = night_of(output);
        let checked = night.cases.iter().map(|report| report.case.as_str());
        if !is_first_part || checked.eq(files.iter().map(CaseFile::name)) {
            return Continue(());
        }
        let (Search { runner, listener, .. }, total) = (&self.search, files.len());
        night.cases =
            regress(runner, files, |done| listener.progress(Progress::Cases { done, total }));
        if night.cases.len() < total { Break(()) } else { Continue(()) }
    }

    /// Stops early enough to leave time for one try of each finding on `turmoil-net`.
    fn run_seeds(
        &self,
        output: &mut SweepOutput,
        ends: f64,
    ) -> Result<ControlFlow<()>, RigFailure> {
        let runs = |summary: &Summary| summary.results.iter().map(|each| each.runs).sum::<u64>();
        let (began_s, runs_before) = (self.search.stopwatch.wall_s(), runs(&output.summary));
        let is_direct = output.summary.results[0].main_engine() == EngineKind::Direct;
        let cost = if is_direct { TURMOIL_NET_COST } else { 1.0 };
        self.search.run(output, |summary| {
            let searched_s = self.search.stopwatch.wall_s() - began_s;
            let run_s = searched_s / (runs(summary) - runs_before).max(1) as f64;
            self.is_past(ends, untried_runs(summary) as f64 * run_s * cost)
        })
    }

    fn shrink_groups(&self, output: &mut SweepOutput) -> ControlFlow<()> {
        let Search { runner, stopwatch, listener, .. } = self.search;
        let is_time_up = || self.is_past(SHRINKING_ENDS, 0.0);
        let is_stopped = AtomicBool::new(false);
        for index in 0..night_of(output).groups.len() {
            let Group { signature, case: path, shrunk, .. } =
                night_of(output).groups[index].clone();
            // Each trial that hung would leave a thread spinning.
            if shrunk == Shrunk::Fully || signature == Signature::SPIN || is_time_up() {
                continue;
            }
            let Some(case) = output.cases.get(&path) else { continue };
            let on_trial = |progress| {
                if listener.progress(Progress::Shrinking(case.claim, progress)).is_break() {
                    is_stopped.store(true, Ordering::Relaxed);
                }
                if is_stopped.load(Ordering::Relaxed) || is_time_up() {
                    Break(())
                } else {
                    Continue(())
                }
            };
            let small = match shrink(runner, case, on_trial) {
                Ok(small) => small,
                Err(CaseError::Interrupted(_)) => return Break(()),
                Err(_) => continue,
            };
            let group = &mut night_of(output).groups[index];
            if shrunk == Shrunk::No {
                group.case = path.replace(".toml", ".min.toml");
            }
            group.shrunk = if small.is_minimal { Shrunk::Fully } else { Shrunk::Partly };
            group.cure = small.cure;
            let path = group.case.clone();
            output.cases.insert(path, small.case);
            output.summary.timing = stopwatch.read();
            listener.checkpoint(output);
            if is_stopped.load(Ordering::Relaxed) || runner.interrupt().check().is_err() {
                return Break(());
            }
        }
        Continue(())
    }
}
