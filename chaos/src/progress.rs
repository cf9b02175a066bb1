//! How long-running work reports its progress, and is asked to stop.

use std::ops::ControlFlow;

use shardstorm_scenarios::Claim;
use shardstorm_summary::SweepOutput;
use shardstorm_types::Bytes;

/// Its methods are called from many threads.
pub trait ProgressListener: Sync {
    /// Once this returns `Break`, no more runs are started.
    fn progress(&self, _: Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Receives the results so far, every few seconds.
    fn checkpoint(&self, _: &SweepOutput) {}
}

impl ProgressListener for () {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Logs, as they are stored. The total of a stream is 0.
    Reading {
        done: Bytes,
        total: Bytes,
    },
    Remedies {
        done: usize,
        total: usize,
    },
    Cases {
        done: usize,
        total: usize,
    },
    /// `failed` counts the seeds with a finding; in a comparison, under the last profile.
    Seeds {
        done: u64,
        total: u64,
        failed: u64,
    },
    /// Findings are being tried on `turmoil-net`. It counts the runs of one round of tries.
    Confirming {
        done: usize,
        total: usize,
    },
    Shrinking(Claim, ShrinkProgress),
    Planning {
        done: usize,
        total: usize,
        runs: usize,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShrinkProgress {
    /// The number of steps before shrinking.
    pub first_steps: usize,
    /// The number of steps in the smallest schedule so far.
    pub steps: usize,
    pub trials: u64,
}
