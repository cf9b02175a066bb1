//! Checks a document and turns it into a plan, behaviours and expectations.
//!
//! A value is refused when no seed can honour it. When only some draws clash, such as three
//! replicas on two to four nodes, the expansion settles it.

mod behavior;
mod cluster;
mod expect;
mod fault;
mod fields;
mod milvus;
mod step;
mod totals;
mod values;
mod workload;

pub(crate) use behavior::behaviors;
pub(crate) use expect::expects;
pub(crate) use step::section_of;

use crate::document::Node;
use crate::error::Result;
use crate::limits;
use crate::plan::Plan;
use fields::Fields;

const KEYS: &[&str] = &[
    "format",
    "name",
    "description",
    "cluster",
    "collection",
    "milvus",
    "behavior",
    "profiles",
    "run",
    "workload",
    "fault",
    "expect",
];

/// Checks the format and the top-level keys, and returns the name and the description.
pub(crate) fn heading(document: &Node) -> Result<(Option<String>, String)> {
    // A newer file may have keys that this build does not know, and its format explains those.
    let format = document.get("format");
    if let Some(node) = format {
        let format = values::count(1, u32::MAX)(node)?;
        if format > limits::FORMAT {
            let known = limits::FORMAT;
            return Err(node
                .origin
                .problem(format!("format {format} is newer than this build, which reads {known}"))
                .help("use a newer shardstorm"));
        }
    }
    let fields = Fields::new(document, "a scenario", KEYS)?;
    if format.is_none() {
        let problem = document.origin.problem("the scenario has no `format`");
        return Err(problem.help("begin the file with `format = 1`"));
    }
    let description = fields.get("description").map(Node::text).transpose()?;
    Ok((fields.value("name", values::label)?, description.unwrap_or_default().to_owned()))
}

pub(crate) fn plan(document: &Node) -> Result<Plan> {
    let mut plan = Plan {
        cluster: cluster::cluster(document)?,
        collections: cluster::collections(document)?,
        milvus: milvus::settings(document)?,
        phases: cluster::phases(document)?,
        steps: Vec::new(),
    };
    plan.steps = step::steps(document, &plan)?;
    totals::check(document, &plan)?;
    Ok(plan)
}
