//! How far a scenario's figures can be trusted.

use serde::{Deserialize, Serialize};
use shardstorm_types::Behavior;
use strum::Display;

use crate::Override;
use crate::document::Node;
use crate::error::{Result, quoted};
use crate::keys::fields::{blame, tables};
use crate::keys::forms::{list, text};
use crate::keys::{Fields, Form, Format, Keys, keys};
use crate::plan::Plan;
use crate::schedule;
use crate::tables::collection::CollectionPlan;
use crate::tables::footprint::GUESSED_NONZEROS;
use crate::tables::vectors::Vectors;

/// One cluster took over a day to load twenty times as many. See Milvus's issue 48867.
const MANY_SEGMENTS: u64 = 50_000;
/// The values on which a capacity plan depends most.
const KEYS: [&str; 9] = [
    "cluster.nodes",
    "cluster.memory",
    "cluster.base_memory",
    "cluster.load_speed",
    "cluster.load_peak",
    "cluster.disk",
    "cluster.storage_speed",
    "collection",
    "workload",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub basis: Basis,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Basis {
    Measured,
    /// The file gives it, and does not say where it comes from.
    Stated,
    Assumed,
    /// The file has only a first guess, and `plan` finds the value.
    ToFind,
    /// A size that nobody has given. While there is one, no plan passes.
    Unknown,
    NotModelled,
}

keys! {
    /// `[inputs]`. It changes no run.
    pub(crate) struct ListedInputs {
        /// The values that come from a real cluster. `import` writes these lists, and `plan` prints
        /// them.
        measured: Vec<String> = list(text()).or(Vec::new()),
        /// The values that had to be assumed.
        assumed: Vec<String> = list(text()).or(Vec::new()),
        /// With `cluster.nodes` or `cluster.memory` here, `plan` says what to buy.
        to_find: Vec<String> = list(text()).or(Vec::new()),
        /// The sizes that nobody has given. No plan passes until each is removed, or set with `--set`.
        unknown: Vec<String> = list(text()).or(Vec::new()),
        /// What the real cluster has and the model leaves out.
        not_modelled: Vec<String> = list(text()).or(Vec::new()),
    }
}

impl ListedInputs {
    pub(crate) fn from_document(document: &Node) -> Result<Self> {
        Fields::section(document, "inputs", Format::Scenario, Self::describe)?.read()
    }
}

pub(crate) fn inputs(
    document: &Node,
    plan: &Plan,
    listed: &ListedInputs,
    changes: &[Override],
) -> Vec<Input> {
    let lists = [
        (&listed.measured, Basis::Measured),
        (&listed.assumed, Basis::Assumed),
        (&listed.to_find, Basis::ToFind),
        (&listed.unknown, Basis::Unknown),
        (&listed.not_modelled, Basis::NotModelled),
    ];
    let mut inputs = Vec::new();
    for (names, basis) in lists {
        inputs.extend(names.iter().map(|name| Input { name: name.clone(), basis }));
    }
    for key in KEYS {
        if !inputs.iter().any(|input| input.name.starts_with(key)) {
            let basis = if is_written(document, key) { Basis::Stated } else { Basis::Assumed };
            inputs.push(Input { name: key.to_owned(), basis });
        }
    }
    for change in changes {
        inputs.retain(|input| !change.covers(&input.name));
        inputs.push(Input { name: change.path().to_owned(), basis: Basis::Stated });
    }
    let of_unknown_size = plan.collections.iter().filter(|own| has_unknown_size(own));
    inputs.extend(of_unknown_size.map(|own| Input {
        name: format!("collection.{}.nonzeros", own.keys.name),
        basis: Basis::Unknown,
    }));
    inputs.sort_by_key(|input| input.basis);
    inputs
}

pub(crate) fn is_written(document: &Node, path: &str) -> bool {
    let Some((table, key)) = path.split_once('.') else { return document.get(path).is_some() };
    document.get(table).is_some_and(|table| {
        let pools = table.get("pool").and_then(|pools| pools.list().ok()).unwrap_or_default();
        pools.iter().chain([table]).any(|table| table.get(key).is_some())
    })
}

fn has_unknown_size(collection: &CollectionPlan) -> bool {
    collection.segments.vectors.as_ref().is_some_and(Vectors::has_unknown_size)
}

fn evicts(plan: &Plan, behavior: &Behavior) -> bool {
    let most = plan.milvus.iter().map(|(&key, value)| (key, value.most().0)).collect();
    behavior.evicts(&schedule::settings(behavior, &most))
}

pub(crate) fn cautions(plan: &Plan, behavior: &Behavior) -> Vec<String> {
    let (mut lines, evicts) = (Vec::new(), evicts(plan, behavior));
    for collection in &plan.collections {
        let name = quoted(&collection.keys.name);
        if has_unknown_size(collection) {
            lines.push(format!(
                "the size of {name} is unknown, since its sparse field has no `nonzeros`; \
                 {GUESSED_NONZEROS} are taken"
            ));
        }
        if collection.has_unknown_parts() && (collection.group.mmap || evicts) {
            let cause = if collection.group.mmap { "`mmap`" } else { "eviction" };
            lines.push(format!(
                "{cause} changes nothing for {name}; add `resident_fraction`, or describe its vectors"
            ));
        }
    }
    let segments = plan
        .collections
        .iter()
        .map(|own| u64::from(own.most()) * u64::from(own.segments.keys.count.most()));
    let general = [
        (
            evicts,
            "with eviction, a search fetches what is not cached, and no run shows how slow that is",
        ),
        (
            plan.cluster.is_standalone && plan.steps.iter().any(|step| step.workload().is_some()),
            "a standalone has room here for one index build or compaction at a time; \
             more at once take more, which `build_memory` sets",
        ),
        (
            segments.sum::<u64>() >= MANY_SEGMENTS,
            "the coordinator's own work takes no time in the model, so with this many segments a real \
             load can take hours longer",
        ),
    ];
    lines.extend(general.into_iter().filter(|&(is_so, _)| is_so).map(|(_, line)| line.to_owned()));
    lines
}

pub(crate) fn check_plannable(document: &Node, plan: &Plan, behavior: &Behavior) -> Result<()> {
    for (collection, table) in plan.collections.iter().zip(tables(document, "collection")?) {
        let name = quoted(&collection.keys.name);
        if collection.group.is_placeholder {
            let message =
                format!("{name} is a placeholder, so a plan would be for data that does not exist");
            let help = "import the cluster's segments, or describe the data and delete this line";
            return Err(blame(table, &["placeholder"]).problem(message).help(help));
        }
        if collection.has_unknown_parts() && (collection.group.mmap || evicts(plan, behavior)) {
            let place =
                if collection.group.mmap { "is mapped from disk" } else { "can be evicted" };
            let message = format!("the vector index of {name} {place}, so its memory is unknown");
            let help = "add `resident_fraction`, the share of a segment that must stay in memory";
            return Err(blame(table, &["mmap"]).problem(message).help(help));
        }
    }
    Ok(())
}
