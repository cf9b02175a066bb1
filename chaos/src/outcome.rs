//! What one run yields.

use std::time::Duration;

use shardstorm_live::{Failure, UNMADE_CHECKS};
use shardstorm_oracle::Verdict;
use shardstorm_summary::{Run, StepFate};
use shardstorm_types::{Call, EngineKind, Record, Signature, Timestamp};

/// Whether a run keeps its events. A sweep does not, since any seed can be run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recording {
    Off,
    On,
    /// The RPCs too, which far outnumber the events.
    WithCalls,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub verdict: Verdict,
    /// A hash of every event. Recording does not change it.
    pub digest: u64,
    /// With the warm-up.
    pub simulated: Duration,
    pub rpcs: u64,
    /// The timestamp of scenario time 0, or of the end if the warm-up never finished.
    pub time_zero: Timestamp,
    /// One for each step of the schedule.
    pub steps: Vec<StepFate>,
    /// Empty unless recording was on.
    pub events: Vec<Record>,
    /// Empty unless they were recorded too.
    pub calls: Vec<Call>,
    /// Of real Milvus, as it names itself.
    pub milvus_version: Option<String>,
    /// Its logs, as a `.tar.gz`. The runner takes them out, and keeps them.
    pub milvus_logs: Option<Vec<u8>>,
    /// Why real Milvus could not be taken through the run. The rest then says nothing.
    pub rig_failure: Option<Failure>,
}

impl Outcome {
    pub fn has(&self, signature: Signature) -> bool {
        self.verdict.findings.iter().any(|finding| finding.signature == signature)
    }

    /// The part of it that a summary counts.
    pub(crate) fn as_run(&self) -> Run<'_> {
        Run {
            verdict: &self.verdict,
            digest: self.digest,
            simulated: self.simulated,
            rpcs: self.rpcs,
            time_zero: self.time_zero,
            steps: &self.steps,
            milvus_version: self.milvus_version.as_deref(),
        }
    }
}

/// The findings that no run on this engine can have.
pub(crate) fn unchecked_on(engine: EngineKind) -> &'static [Signature] {
    if engine == EngineKind::Milvus { &UNMADE_CHECKS } else { &[] }
}
