//! What a scenario says that its runs give.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use shardstorm_types::{Behavior, Bytes, Check, Class, Probe, Signature};

use crate::Override;
use crate::behaviors::Behaviors;
use crate::document::{Entry, Node, Value};
use crate::error::Result;
use crate::keys::forms::{form, list, name, positive_share, share, signature, size};
use crate::keys::{Form, keys};
use crate::plan::Plan;
use crate::syntax::word;

/// One `[[expect]]`.
#[derive(Clone, Debug)]
pub struct Expect {
    pub profile: String,
    pub set: Vec<Override>,
    /// The profile, with the file's switches and those of `set` on top.
    pub behavior: Behavior,
    pub expectation: Expectation,
    /// The scenario with `set` applied. Comparing this, and not the text of the overrides, makes
    /// `8Gi` on a command line match `8GiB` in the file.
    pub(crate) plan: Arc<Plan>,
    pub(crate) behaviors: Behaviors,
}

keys! {
    /// What the runs must give. The signatures are patterns, as in [`Signature::covers`]. The
    /// default is no finding at all.
    #[derive(Default, Serialize, Deserialize)]
    pub struct Expectation {
        /// Findings that must occur.
        find: Vec<Signature> = list(signature()).or(Vec::new()),
        /// The least share of runs for each of `find`. If not given, one run is enough.
        at_least: Option<f64> = positive_share().optional(),
        /// Findings that may occur in any number of runs.
        allow: Vec<Signature> = list(signature()).or(Vec::new()),
        /// Findings that may each occur in at most a share of the runs. In a list that share is
        /// `at_most`, and a table gives each finding its own.
        rare: Vec<Signature> = rare_findings().or(Vec::new()),
        /// The shares of a `rare` table. They stand apart so that `rare` is always a list in JSON.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        rare_caps("rare"): BTreeMap<Signature, f64> = rare_caps().or(BTreeMap::new()),
        /// The largest share of runs for each finding in the list `rare`.
        at_most: f64 = share().or(0.05),
        /// Probes that some run must reach.
        probes: Vec<Probe> = list(name::<Probe>("probe")).or(Vec::new()),
        /// A lower bound on the median of `peak_retained_bytes`.
        min_peak_retained: Option<Bytes> = size(Bytes::ZERO).optional(),
        /// An upper bound on the median of `peak_retained_bytes`.
        max_peak_retained: Option<Bytes> = size(Bytes::ZERO).optional(),
    }
}

impl Expectation {
    /// Whether a finding of this kind may occur at all.
    pub fn allows(&self, found: Signature) -> bool {
        self.find.iter().chain(&self.allow).chain(&self.rare).any(|pattern| pattern.covers(found))
    }

    /// The same in a result. Where a scenario states no goals, the harm that it counts on may miss
    /// the default ones too.
    pub fn admits(&self, found: Signature, has_goals: bool) -> bool {
        let expects_harm =
            self.find.iter().chain(&self.allow).any(|own| own.class() == Class::Harm);
        self.allows(found) || (found.check == Check::MissedGoal && !has_goals && expects_harm)
    }

    /// Each pattern of `rare`, with the largest share of runs that may have it.
    pub fn caps(&self) -> impl Iterator<Item = (Signature, f64)> {
        let cap = |pattern| self.rare_caps.get(pattern).copied().unwrap_or(self.at_most);
        self.rare.iter().map(move |pattern| (*pattern, cap(pattern)))
    }
}

/// The findings of either form of `rare`.
fn rare_findings() -> impl Form<Value = Vec<Signature>> {
    let read = |node: &Node| match &node.value {
        Value::Table(entries) => entries.iter().map(signature_of).collect(),
        Value::List(_) => list(signature()).read(node),
        _ => Err(node.expected("a list of findings, or a table with a share for each")),
    };
    let schema = || json!({ "anyOf": [list(signature()).schema(), rare_caps().schema()] });
    form(read, |findings| list(signature()).write(findings), schema)
}

/// The shares of the table form of `rare`. The list form has none.
fn rare_caps() -> impl Form<Value = BTreeMap<Signature, f64>> {
    let read = |node: &Node| {
        let entries = node.entries().unwrap_or_default().iter();
        entries.map(|entry| Ok((signature_of(entry)?, share().read(&entry.node)?))).collect()
    };
    let write = |caps: &BTreeMap<Signature, f64>| {
        let pairs = caps.iter().map(|(finding, cap)| format!("{} = {cap}", word(finding)));
        format!("{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
    };
    let schema = || {
        let (names, caps) = (signature().schema(), share().schema());
        json!({ "type": "object", "propertyNames": names, "additionalProperties": caps })
    };
    form(read, write, schema)
}

fn signature_of(Entry { key, key_origin, .. }: &Entry) -> Result<Signature> {
    signature().read(&Node { origin: key_origin.clone(), value: Value::Text(key.clone()) })
}

/// Tells a scenario's tables apart: `proposed with cluster.memory=8GiB`.
impl fmt::Display for Expect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.profile)?;
        for (index, change) in self.set.iter().enumerate() {
            write!(f, "{} {change}", if index == 0 { " with" } else { "," })?;
        }
        Ok(())
    }
}
