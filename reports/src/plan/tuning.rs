//! The settings that `--tune` found.

use shardstorm_summary::plan::{Change, Figures, Tuning};

use super::paste::{self, Entry};
use super::units::memory;
use crate::document::{Block, Table, blocks, listing, paragraph, row, text};
use crate::wording::time;

pub(super) fn settings(tuning: &Tuning) -> Block {
    let tried = tuning.tried.join(", ");
    let conclusion = match tuning.changes.is_empty() {
        true => text!("No setting clearly helps. These were tried: {}.", tried),
        false => text!("These settings helped on every paired seed. Those tried were {}.", tried),
    };
    let yaml = user_yaml(tuning)
        .map(|own| listing("yaml", ["# user.yaml"].into_iter().chain(own.lines())));
    blocks![paragraph(conclusion), changes(tuning), yaml]
}

fn changes(tuning: &Tuning) -> Table {
    let rows = tuning.changes.iter().map(|Change { key, from, to, before, after }| {
        let both = |of: fn(&Figures) -> String| text!("{} -> {}", of(before), of(after));
        row![
            key,
            text!("{} -> {}", from, to),
            both(|own| format!("{}/{}", own.passed, own.runs)),
            both(|own| time(own.convergence_ms)),
            both(|own| memory(own.peak_resident_bytes)),
            both(|own| format!("{}s", own.outage_s)),
        ]
    });
    let heading =
        row!["Setting", "value", "runs that pass", "slowest change", "peak memory", "outage"];
    Table::new(heading, 2, rows).with_note(text!(
        "Each is on top of those above it. A run that misses is cut off, and so are its figures."
    ))
}

/// What a change costs that no run here shows.
fn cost(change: &Change) -> &'static str {
    match change.key.rsplit('.').next().unwrap_or_default() {
        "queryNodeTaskParallelismFactor" => {
            "It changes how many loads a node takes at once, small ones too."
        }
        "segmentTaskTimeout" | "channelTaskTimeout" => "A task that really hangs is retried later.",
        "NextTargetSurviveTime" => "A target that cannot be loaded is replaced later.",
        "maxSize" => {
            "It takes effect only as the data is compacted again, and changes search speed."
        }
        _ => "The data moves once when this changes.",
    }
}

/// `None` if nothing helps.
pub(crate) fn user_yaml(tuning: &Tuning) -> Option<String> {
    let entry = |change: &Change| Entry {
        path: change.key.clone(),
        value: change.to.clone(),
        comment: Some(cost(change)),
    };
    Some(paste::yaml(tuning.changes.iter().map(entry).collect())).filter(|text| !text.is_empty())
}
