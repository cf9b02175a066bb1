//! The progress bar, and the interrupt that ends the work behind it.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use shardstorm_chaos::sweep::{Progress, Watcher};

use crate::exit::{Exit, Failure};
use crate::{console, logging};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub(crate) fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// It is cleared when it is dropped.
pub(crate) struct Bar {
    bar: ProgressBar,
    /// Work that has one fills the bar with time, and not with seeds.
    budget: Option<Duration>,
}

impl Bar {
    /// From now on, an interrupt only asks the work to end. A command starts at most one.
    pub(crate) fn start(budget: Option<Duration>) -> Result<Self, Failure> {
        let on_signal = || {
            if INTERRUPTED.swap(true, Ordering::Relaxed) {
                std::process::exit(Exit::Interrupted as i32);
            }
            console::note("\nFinishing the runs that have begun. Interrupt again to quit at once.");
        };
        ctrlc::set_handler(on_signal).map_err(|error| {
            Failure::new(Exit::RigFailed, format!("cannot catch interrupts: {error}"))
        })?;
        // It hides itself where standard error is no terminal. Among log lines it would be torn up.
        let bar = if logging::is_on() { ProgressBar::hidden() } else { ProgressBar::new(1) };
        let style = ProgressStyle::with_template("{bar:30} {elapsed} {wide_msg}");
        bar.set_style(style.expect("the template is valid"));
        bar.enable_steady_tick(Duration::from_millis(200));
        Ok(Self { bar, budget })
    }

    /// Breaks once there has been an interrupt.
    pub(crate) fn show(&self, progress: Progress) -> ControlFlow<()> {
        let (done, total, message) = match progress {
            Progress::Cases { done, total } => {
                (done as u64, total as u64, format!("{done}/{total} cases"))
            }
            Progress::Seeds { done, total, failed } => {
                let of = if self.budget.is_some() { String::new() } else { format!("/{total}") };
                (done, total, format!("{done}{of} seeds, {failed} with a finding"))
            }
            Progress::Planning { done, total, runs } => {
                (done as u64, total as u64, format!("{done}/{total} plans, {runs} runs"))
            }
            Progress::Shrinking(claim, shrink) => {
                let (steps, trials) = (shrink.steps, shrink.trials);
                let message = format!("shrinking {claim}: {steps} steps after {trials} trials");
                ((shrink.first_steps - steps) as u64, shrink.first_steps as u64, message)
            }
        };
        let by_time = self.budget.map(|budget| (self.bar.elapsed().as_secs(), budget.as_secs()));
        let (done, total) = by_time.unwrap_or((done, total));
        self.bar.set_length(total);
        self.bar.set_position(done);
        self.bar.set_message(message);
        if is_interrupted() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Watcher for Bar {
    fn progress(&self, progress: Progress) -> ControlFlow<()> {
        self.show(progress)
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
