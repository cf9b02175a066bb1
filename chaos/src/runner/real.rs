//! Runs on real Milvus.

use std::sync::Arc;

use shardstorm_live::{Failure, Installation};
use shardstorm_scenarios::Schedule;
use shardstorm_types::{Behavior, Record, Signature};

use super::guard::failed_run;
use crate::{Outcome, driver};

pub(super) fn run(
    installation: Option<Installation>,
    schedule: Arc<Schedule>,
    behavior: Behavior,
    watch: impl Fn(&Record) + Send + Sync + 'static,
) -> Outcome {
    let outcome = match installation {
        Some(milvus) => driver::run_on_milvus(&milvus, schedule.clone(), behavior, watch),
        None => Err(Failure("only `run`, `replay` and `calibrate` run real Milvus".to_owned())),
    };
    outcome.unwrap_or_else(|failure| {
        // The finding keeps a caller that does not look for the failure from seeing a clean run.
        let outcome = failed_run(&schedule, Signature::RIG_PANIC, failure.to_string());
        Outcome { rig_failure: Some(failure), ..outcome }
    })
}
