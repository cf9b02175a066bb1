//! Keeps one bad run from taking the others with it.
//!
//! The engine catches a service that panics or never waits. What is left is a panic in the rig
//! itself, a loop that never returns to the engine, and a run that the user will not wait for.
//! So each run has a thread of its own, which can be left behind.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use shardstorm_oracle::Verdict;
use shardstorm_scenarios::Schedule;
use shardstorm_types::{Finding, Signature, Subject, Timestamp};

use super::{Interrupt, Interrupted};
use crate::{Outcome, StepFate};

const STACK_BYTES: usize = 8 << 20;
/// A run has hung after this many polls without an event, which is two minutes. Polls are counted
/// and not timed, so that suspending the machine does not make a run look hung.
const SILENT_POLLS: u32 = 1200;

/// Counts a run's events, which shows that it is making progress.
#[derive(Clone, Default)]
pub(super) struct Heartbeat(Arc<AtomicU64>);

impl Heartbeat {
    pub(super) fn beat(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

/// A panic or a hang becomes an outcome with a finding. An interrupt gives no outcome at all.
pub(super) fn supervise(
    schedule: &Schedule,
    interrupt: &Interrupt,
    poll_interval: Duration,
    work: impl FnOnce(Heartbeat) -> Outcome + Send + 'static,
) -> Result<Outcome, Interrupted> {
    interrupt.check()?;
    let (heartbeat, (sender, ended)) = (Heartbeat::default(), mpsc::channel());
    let (watched, span) = (heartbeat.clone(), tracing::Span::current());
    let builder = thread::Builder::new().name(format!("seed {}", schedule.seed));
    let spawned = builder
        .stack_size(STACK_BYTES)
        .spawn(move || drop(sender.send(span.in_scope(|| work(heartbeat)))));
    let thread = match spawned {
        Ok(thread) => thread,
        Err(error) => {
            let detail = format!("cannot start a thread: {error}");
            return Ok(failed_run(schedule, Signature::RIG_PANIC, detail));
        }
    };
    let (mut beats, mut silent) = (0, 0);
    while silent < SILENT_POLLS {
        match ended.recv_timeout(poll_interval) {
            Ok(outcome) => return Ok(outcome),
            Err(RecvTimeoutError::Timeout) => {
                interrupt.check()?;
                let before = std::mem::replace(&mut beats, watched.0.load(Ordering::Relaxed));
                silent = if beats == before { silent + 1 } else { 0 };
            }
            Err(RecvTimeoutError::Disconnected) => {
                let panic = thread.join().err();
                let message = panic.as_deref().and_then(message_of).unwrap_or("no message");
                let detail = format!("the rig panicked: {message}");
                return Ok(failed_run(schedule, Signature::RIG_PANIC, detail));
            }
        }
    }
    let detail = format!("the run hung after {beats} events, and was given up");
    Ok(failed_run(schedule, Signature::SPIN, detail))
}

fn message_of(panic: &(dyn Any + Send)) -> Option<&str> {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied())
}

/// A run of which nothing is known but how it ended.
pub(super) fn failed_run(schedule: &Schedule, signature: Signature, detail: String) -> Outcome {
    let (at, subject) = (Timestamp::default(), Subject::default());
    let findings = vec![Finding { signature, at, subject, detail, waits: Vec::new() }];
    Outcome {
        verdict: Verdict { findings, ..Verdict::default() },
        steps: vec![StepFate::NotDue; schedule.steps.len()],
        ..Outcome::default()
    }
}

#[cfg(test)]
mod tests {
    use shardstorm_scenarios::Scenario;
    use shardstorm_types::Seed;

    use super::*;

    fn supervised(work: impl FnOnce(Heartbeat) -> Outcome + Send + 'static) -> Finding {
        let schedule = Scenario::built_in("steady").unwrap().schedule(Seed(0));
        let outcome = supervise(&schedule, &Interrupt::default(), Duration::from_millis(1), work);
        outcome.unwrap().verdict.findings.remove(0)
    }

    #[test]
    fn a_panic_becomes_a_finding_that_blames_the_rig() {
        let finding = supervised(|_| panic!("broken"));
        assert_eq!(finding.signature, Signature::RIG_PANIC);
        assert_eq!(finding.detail, "the rig panicked: broken");
    }

    #[test]
    fn an_abandoned_run_has_no_outcome_and_no_other_begins() {
        let schedule = Scenario::built_in("steady").unwrap().schedule(Seed(0));
        let (interrupt, (_release, held)) = (Interrupt::default(), mpsc::channel::<()>());
        let (handler, poll) = (interrupt.clone(), Duration::from_millis(100));
        let abandoned = supervise(&schedule, &interrupt, poll, move |_| {
            handler.abandon_runs();
            let _ = held.recv();
            Outcome::default()
        });
        assert_eq!(abandoned, Err(Interrupted));
        let next = supervise(&schedule, &interrupt, poll, |_| Outcome::default());
        assert_eq!(next, Err(Interrupted));
    }

    #[test]
    fn a_run_that_goes_silent_is_left_behind() {
        let (_release, held) = mpsc::channel::<()>();
        let finding = supervised(move |_| {
            let _ = held.recv();
            Outcome::default()
        });
        assert_eq!(finding.signature, Signature::SPIN);
    }
}
