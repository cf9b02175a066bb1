//! Stored results: the contents of `summary.json`, and all that can be computed from them without
//! a run.
//!
//! [`Stored`] is a result of any kind, and [`read`] opens one. It upgrades a file of an older
//! format, so no other code knows a file's age.
//!
//! This crate is internal to shardstorm and has no stable API.

mod common;
mod confirmation;
mod cure_check;
pub mod diagnosis;
mod drift;
mod expectation;
mod format1;
mod hex;
mod json;
mod metric;
mod paired;
mod per_run;
pub mod plan;
mod read;
mod regression;
mod result;
mod run;
mod seeds;
mod statistics;
mod stored;
mod sweep;
pub mod trend;

pub use common::{CASES_FOLDER, Elapsed, FORMAT, Origin, SweepVerdict, is_case_path};
pub use confirmation::{CONFIRMING_ENGINE, Confirmation, ConfirmedOn, MOST_TRIES};
pub use cure_check::{Confidence, CureCheck, ENOUGH_FAILURES};
pub use drift::{Compared, Movement};
pub use expectation::{Unmet, judge};
pub use json::{ReadError, parse_json};
pub use metric::{Distribution, MetricName, Percentile};
pub use paired::{Measure, Paired};
pub use read::read;
pub use regression::{CaseReport, CaseResult, Regression};
pub use result::{
    CheckedTime, CutDrainSums, Documented, FindingSummary, NEVER_TOOK_EFFECT, Reached, ReadCounts,
    ResultSpec, SavedRun, ShardTimeSums, Status, SweepResult, TableUse, TaskCounts, Until,
    WriteSums,
};
pub use run::{Run, StepFate};
pub use seeds::{Part, Seeds};
pub use statistics::{ENOUGH_RUNS, Proportion};
pub use stored::{Stored, StoredOutput, Tagged};
pub use sweep::{
    CleanRun, Cost, EachFix, FixEffect, Judgement, Kind, MergeError, Merged, Mismatch, Parts,
    Request, Summary, SweepOutput, Unreached, merge, night,
};
