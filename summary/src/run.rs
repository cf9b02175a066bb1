//! What a result is told of one run.

use std::time::Duration;

use shardstorm_oracle::Verdict;
use shardstorm_types::Timestamp;

#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    pub verdict: &'a Verdict,
    /// A hash of every event.
    pub digest: u64,
    /// With the warm-up.
    pub simulated: Duration,
    pub rpcs: u64,
    /// The timestamp of scenario time 0.
    pub time_zero: Timestamp,
    /// One for each step of the schedule.
    pub steps: &'a [StepFate],
    /// Only a run on real Milvus has one.
    pub milvus_version: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepFate {
    /// The run had converged and ended before the step's time.
    NotDue,
    /// Its probe never fired, or it found nothing to act on.
    NoEffect,
    TookEffect,
}
