//! Simulated time: one tokio runtime whose clock jumps to the next timer whenever all tasks wait.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use shardstorm_types::{Timestamp, whole_millis};
use tokio::runtime::Runtime;
use tokio::time::Instant;

pub(crate) fn paused_runtime() -> (Runtime, Clock) {
    let clock = Clock::default();
    let follower = clock.clone();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .on_thread_unpark(move || follower.read_runtime())
        .build()
        .expect("a runtime without I/O needs nothing from the OS");
    runtime.block_on(async { clock.read_runtime() });
    (runtime, clock)
}

/// A copy of the runtime's time, which takes a lock to read. It moves only while the thread is parked.
#[derive(Clone, Default)]
pub(crate) struct Clock(Arc<Reading>);

#[derive(Default)]
struct Reading {
    started: OnceLock<Instant>,
    millis: AtomicU64,
}

impl Clock {
    fn started(&self) -> Instant {
        *self.0.started.get_or_init(Instant::now)
    }

    fn read_runtime(&self) {
        self.0.millis.store(whole_millis(self.started().elapsed()), Ordering::Relaxed);
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp(self.0.millis.load(Ordering::Relaxed))
    }

    pub(crate) fn instant_of(&self, at: Timestamp) -> Instant {
        self.started() + at.since(Timestamp::default())
    }
}
