//! Upgrades a summary of format 1, which the releases 88b215a and 78caeb3 wrote.
//!
//! Format 1 has no `kind`, and 88b215a wrote fewer fields. A figure that it did not measure stays
//! absent, since no value would be true.
//!
//! A switch that has since been removed, such as `oom_kill`, stays in `behavior` and `overrides`.
//! They are a record of what ran, and the names of the result's cases are a hash of them.

use serde_json::{Value, json};

use crate::json::parse_tree;
use crate::night::{Baseline, Earlier, Group};
use crate::{ReadError, Status, Stored, Summary};

pub(crate) fn upgrade(mut file: Value) -> Result<Stored, ReadError> {
    let has = |key| file.get(key).is_some();
    if has("cases") {
        fill(&mut file, "cases/*", "built_in", &json!(false));
        parse_tree(&file).map(Stored::Regression)
    } else if has("nights") {
        parse_tree(&file).map(Stored::Trend)
    } else if has("plans") {
        fill_plan(&mut file);
        parse_tree(&file).map(Stored::Plan)
    } else {
        upgrade_sweep(file).map(Stored::Sweep)
    }
}

fn fill_plan(file: &mut Value) {
    // No command asks the empty question, so such a plan is never resumed.
    fill(file, "", "question", &json!(""));
    for list in ["checks", "not_run", "fleets"] {
        fill(file, "", list, &json!([]));
    }
    fill(file, "plans/*", "attempts", &json!(0));
    for counted in ["plans/*", "plans/*/today", "outlook/curve/*", "outlook/map/*"] {
        fill(file, counted, "inconclusive", &json!(0));
    }
}

fn upgrade_sweep(mut file: Value) -> Result<Summary, ReadError> {
    let lacks_states = file.pointer("/night/states").is_none();
    fill(&mut file, "night/cases/*", "built_in", &json!(false));
    // These three get their true values below.
    fill(&mut file, "night/baseline", "earlier", &json!([]));
    fill(&mut file, "night", "states", &json!([]));
    fill(&mut file, "night", "too_short", &json!(false));
    let mut summary: Summary = parse_tree(&file)?;
    if lacks_states && let Some(night) = &mut summary.night {
        if let Some(baseline) = &mut night.baseline {
            baseline.earlier = seen_before(&night.groups, baseline);
        }
        summary.derive_states();
    }
    Ok(summary)
}

/// A finding was in the baseline if a result that has a counterpart there does not list it as new.
fn seen_before(groups: &[Group], baseline: &Baseline) -> Vec<Earlier> {
    let was_there = |group: &&Group| {
        group.results.iter().any(|&result| {
            let mut new = baseline.new.iter();
            let is_new = new.any(|new| new.result == result && new.signature == group.signature);
            !is_new && !baseline.unmatched.contains(&result)
        })
    };
    let seen = groups.iter().filter(|group| group.status != Status::Expected).filter(was_there);
    seen.map(|group| Earlier {
        signature: group.signature,
        first_seen: None,
        results: Vec::new(),
        last_seen: Default::default(),
    })
    .collect()
}

/// Gives `field` to each object at `path` that lacks it. A `*` stands for every item of a list.
fn fill(node: &mut Value, path: &str, field: &str, value: &Value) {
    let (step, rest) = path.split_once('/').unwrap_or((path, ""));
    match (step, node) {
        ("", Value::Object(fields)) => {
            fields.entry(field).or_insert_with(|| value.clone());
        }
        ("*", Value::Array(items)) => {
            for item in items {
                fill(item, rest, field, value);
            }
        }
        (key, Value::Object(fields)) => {
            if let Some(child) = fields.get_mut(key) {
                fill(child, rest, field, value);
            }
        }
        _ => {}
    }
}
