//! How far a scenario's figures can be trusted.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::Override;
use crate::document::Node;
use crate::error::{Result, quoted};
use crate::keys::fields::{blame, tables};
use crate::keys::forms::{list, text};
use crate::keys::{Fields, Form, Format, Keys, keys};
use crate::plan::Plan;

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
        /// What the real cluster has and the model leaves out.
        not_modelled: Vec<String> = list(text()).or(Vec::new()),
    }
}

impl ListedInputs {
    pub(crate) fn from_document(document: &Node) -> Result<Self> {
        Fields::section(document, "inputs", Format::Scenario, Self::describe)?.read()
    }
}

pub(crate) fn inputs(document: &Node, listed: &ListedInputs, changes: &[Override]) -> Vec<Input> {
    let lists = [
        (&listed.measured, Basis::Measured),
        (&listed.assumed, Basis::Assumed),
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

pub(crate) fn check_plannable(document: &Node, plan: &Plan) -> Result<()> {
    for (collection, table) in plan.collections.iter().zip(tables(document, "collection")?) {
        let name = quoted(&collection.keys.name);
        if collection.group.is_placeholder {
            let message =
                format!("{name} is a placeholder, so a plan would be for data that does not exist");
            let help = "import the cluster's segments, or describe the data and delete this line";
            return Err(blame(table, &["placeholder"]).problem(message).help(help));
        }
        if collection.is_mapped_by_an_unknown_share() {
            let message =
                format!("the vector index of {name} is mapped from disk, so its memory is unknown");
            let help = "add `resident_fraction`, the share of a segment that must stay in memory";
            return Err(blame(table, &["mmap"]).problem(message).help(help));
        }
    }
    Ok(())
}
