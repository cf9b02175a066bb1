//! The progress bar. It also tells the work behind it when to stop.

use std::ops::ControlFlow;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use shardstorm_chaos::{Progress, ProgressListener};

use crate::logging;
use crate::signals::is_interrupted;

/// It is cleared when it is dropped.
pub(crate) struct Bar {
    bar: ProgressBar,
    /// With a budget, the bar shows the time spent instead of the seeds done.
    budget: Option<Duration>,
}

impl Bar {
    pub(crate) fn start(budget: Option<Duration>) -> Self {
        // It hides itself where standard error is no terminal. Log lines would break it up.
        let bar = if logging::is_on() { ProgressBar::hidden() } else { ProgressBar::new(1) };
        let style = ProgressStyle::with_template("{bar:30} {elapsed} {wide_msg}");
        bar.set_style(style.expect("the template is valid"));
        bar.enable_steady_tick(Duration::from_millis(200));
        Self { bar, budget }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.bar.elapsed()
    }

    /// Takes the bar off the screen while `print` runs.
    pub(crate) fn beside<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }

    /// Breaks once there has been an interrupt.
    pub(crate) fn show(&self, progress: Progress) -> ControlFlow<()> {
        let (done, total, message) = match progress {
            Progress::Reading { done, total } => {
                (done.0, total.max(done).0, format!("{done} read"))
            }
            Progress::Remedies { done, total } => {
                (done as u64, total as u64, format!("{done}/{total} remedies tried"))
            }
            Progress::Cases { done, total } => {
                (done as u64, total as u64, format!("{done}/{total} cases"))
            }
            Progress::Seeds { done, total, failed } => {
                let of = if self.budget.is_some() { String::new() } else { format!("/{total}") };
                (done, total, format!("{done}{of} seeds, {failed} with a finding"))
            }
            Progress::Confirming { done, total } => {
                (done as u64, total as u64, format!("{done}/{total} findings tried on turmoil-net"))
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

impl ProgressListener for Bar {
    fn progress(&self, progress: Progress) -> ControlFlow<()> {
        self.show(progress)
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
