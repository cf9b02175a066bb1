//! Says which engine a result rests on, and whether a finding was confirmed on `turmoil-net`.

use itertools::Itertools;
use shardstorm_summary::plan::PlanSummary;
use shardstorm_summary::{
    CONFIRMING_ENGINE, CaseReport, Confirmation, ConfirmedOn, FindingSummary, Summary,
};
use shardstorm_types::EngineKind;

use crate::wording::{DISCLAIMER, plural, total};

fn describe(engine: EngineKind) -> String {
    let what = match engine {
        EngineKind::TurmoilNet => "real gRPC in a simulated network",
        EngineKind::Direct => "the same services, without HTTP/2",
        EngineKind::Turmoil => "real gRPC in turmoil's stepped simulation",
        EngineKind::Processes => "real processes in real time",
        EngineKind::Milvus => "Milvus's own binaries",
    };
    format!("{engine} ({what})")
}

pub(crate) fn of_summary(summary: &Summary) -> String {
    let engine = describe(summary.results[0].main_engine());
    match total(summary, |result| result.turmoil_net_runs.unwrap_or(0)) {
        0 => format!("The verdict rests on the engine {engine}."),
        runs => format!(
            "The verdict rests on the engine {engine}, and on {CONFIRMING_ENGINE} for {runs} of the {}.",
            plural(total(summary, |result| result.runs), "run"),
        ),
    }
}

/// What the engine's verdict leaves out.
pub(crate) fn limits(summary: &Summary) -> String {
    let result = &summary.results[0];
    if result.main_engine() != EngineKind::Milvus {
        return DISCLAIMER.to_owned();
    }
    let version =
        result.milvus_version.as_ref().map(|version| format!("It was Milvus {version}. "));
    let unchecked = result.unchecked.iter().join(", ");
    format!("{}Not checked on this engine: {unchecked}.", version.unwrap_or_default())
}

/// `None` if no case was checked.
pub(crate) fn of_cases(cases: &[CaseReport]) -> Option<String> {
    let engines = cases.iter().map(|case| case.engine.unwrap_or(EngineKind::DEFAULT));
    let engines = engines.map(describe).sorted().dedup().join(" and ");
    (!engines.is_empty()).then(|| format!("The cases ran on {engines}."))
}

pub(crate) fn of_plan(plan: &PlanSummary) -> String {
    let engine = describe(plan.engine.unwrap_or(EngineKind::DEFAULT));
    format!("The sizes rest on the engine {engine}.")
}

/// `None` for a result from a build that did not record it.
pub(crate) fn confirmed(confirmed_on: ConfirmedOn) -> Option<String> {
    match confirmed_on {
        ConfirmedOn::NotRecorded => None,
        ConfirmedOn::Unconfirmed => Some(format!("not confirmed on {CONFIRMING_ENGINE}")),
        ConfirmedOn::TurmoilNet => Some(format!("confirmed on {CONFIRMING_ENGINE}")),
    }
}

/// As in `confirmed on turmoil-net, retimed with seed 5`.
pub(crate) fn of_finding(finding: &FindingSummary) -> Option<String> {
    let how = match finding.confirmation {
        Some(Confirmation::Seen { seed, .. }) if seed != finding.first_seed => {
            format!(" by seed {seed}")
        }
        Some(Confirmation::Reproduced { seed, .. }) if seed != finding.first_seed => {
            format!(", retimed with seed {seed}")
        }
        Some(Confirmation::NotReproduced { tries }) => format!(" in {}", plural(tries, "run")),
        None if finding.confirmed_on == ConfirmedOn::Unconfirmed => {
            ", where it was not tried".to_owned()
        }
        _ => String::new(),
    };
    Some(confirmed(finding.confirmed_on)? + &how)
}
