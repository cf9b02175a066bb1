//! What `shrink` and `promote` say once they have a smaller case.

use shardstorm_chaos::cases::ShrinkResult;
use shardstorm_reports::trust;
use shardstorm_scenarios::Case;

use crate::console;
use crate::exit::{Exit, Failure};

/// Prints how much smaller a case became, and then `last_line`.
pub(crate) fn announce(
    before: &Case,
    after: &ShrinkResult,
    last_line: String,
) -> Result<Exit, Failure> {
    let sizes = |case: &Case| {
        let schedule = &case.schedule;
        let collections = &case.schedule.collections;
        [
            ("steps", schedule.steps.len() as u64),
            ("nodes", u64::from(schedule.cluster.nodes + schedule.cluster.streaming_nodes)),
            ("shards", collections.iter().map(|each| u64::from(each.shards)).sum()),
            ("segments", collections.iter().map(|each| each.segments.len() as u64).sum()),
            ("seconds", schedule.phases.duration.as_secs()),
        ]
    };
    let case = &after.case;
    let changes = sizes(before).into_iter().zip(sizes(case));
    let changes = changes.map(|((what, from), (_, to))| format!("{what} {from} -> {to}"));
    let cure = match &case.passes_with {
        _ if !after.is_minimal => "Interrupted, so it may not be minimal.".to_owned(),
        Some(cure) => {
            format!("It is {} under {}, and passes under {cure}.", case.status, case.setup)
        }
        None => format!("It is {} under {}.", case.status, case.setup),
    };
    let trust = after.cure.map(|check| format!(" {}", trust(Some(check))));
    console::print_lines([
        format!("{}: {}", case.claim, changes.collect::<Vec<_>>().join(", ")),
        cure + &trust.unwrap_or_default(),
        last_line,
    ])?;
    Ok(if after.is_minimal { Exit::Success } else { Exit::Interrupted })
}
