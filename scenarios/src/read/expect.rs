//! `[[expect]]`.

use std::sync::Arc;

use shardstorm_types::Signature;

use super::behavior::{behaviors, profile};
use crate::document::Node;
use crate::error::{Origin, Problem, Result};
use crate::keys::fields::{at_most, tables};
use crate::keys::forms::text;
use crate::keys::{Fields, Form, Format, KeyList, Keys};
use crate::plan::Plan;
use crate::{Expect, Expectation, Override, limits, overrides};

pub(crate) fn describe(list: &mut KeyList) {
    list.add("profile", || text().schema());
    list.add("set", || serde_json::json!({ "type": "object" }));
    Expectation::describe(list);
}

/// `plan` is the document's own.
pub(crate) fn expects(document: &Node, plan: &Arc<Plan>) -> Result<Vec<Expect>> {
    let tables = at_most(tables(document, "expect")?, limits::EXPECTS, "[[expect]] tables")?;
    tables.iter().map(|table| expect(table, document, plan)).collect()
}

fn expect(table: &Node, document: &Node, plan: &Arc<Plan>) -> Result<Expect> {
    let fields = Fields::new(table, "[[expect]]", Format::Scenario, describe)?;
    let set = fields.get("set").map(Node::flattened).transpose()?.unwrap_or_default();
    let (plan, behaviors) = if set.is_empty() {
        (Arc::clone(plan), behaviors(document)?)
    } else {
        let mut changed = document.clone();
        set.iter().try_for_each(|entry| overrides::apply(&mut changed, entry))?;
        let plan = super::plan(&changed).map_err(|problem| blame_set(problem, fields))?;
        (Arc::new(plan), behaviors(&changed)?)
    };
    let named = fields.get("profile").map(|node| profile(node, &behaviors)).transpose()?;
    let profile = named.map_or_else(|| behaviors.default.clone(), |setup| setup.profile);
    let expectation = fields.read()?;
    check(&expectation, fields)?;
    let behavior = behaviors.resolve(&profile).expect("the name has been checked").behavior;
    let set = set.iter().map(Override::from_entry).collect();
    Ok(Expect { profile, set, behavior, expectation, plan, behaviors })
}

/// The document is valid without `set`, so errors that it causes elsewhere point at `set`.
fn blame_set(problem: Problem, fields: Fields<'_>) -> Problem {
    let in_set = fields.problem(&["set"], format!("with this `set`: {}", problem.message));
    match (&problem.origin, &in_set.origin) {
        (Origin::File(span), Origin::File(set)) if set.contains(&span.start) => problem,
        _ => Problem { help: problem.help, ..in_set },
    }
}

fn check(expectation: &Expectation, fields: Fields<'_>) -> Result<()> {
    for (key, list, patterns) in
        [("at_least", "find", &expectation.find), ("at_most", "rare", &expectation.rare)]
    {
        if fields.has(key) && patterns.is_empty() {
            let message = format!("`{key}` applies to `{list}`, which names no finding");
            return Err(fields.problem(&[key], message));
        }
    }
    if fields.has("at_most") && !expectation.rare_caps.is_empty() {
        let message = "`at_most` applies to a `rare` list, and this table gives each finding a cap";
        return Err(fields.problem(&["at_most"], message));
    }
    let at_least = expectation.at_least.unwrap_or(0.0);
    let is_rarer = |&&found: &&Signature| {
        expectation.caps().any(|(rare, cap)| rare.covers(found) && cap < at_least)
    };
    if let Some(found) = expectation.find.iter().find(is_rarer) {
        let message = format!("`{found}` cannot be both this common and `rare`");
        return Err(fields.problem(&["at_least"], message));
    }
    match expectation.min_peak_retained.zip(expectation.max_peak_retained) {
        Some((least, most)) if least > most => Err(fields
            .problem(&["min_peak_retained"], "`min_peak_retained` is above `max_peak_retained`")),
        _ => Ok(()),
    }
}
