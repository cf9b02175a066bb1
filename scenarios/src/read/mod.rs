//! Checks a document and turns it into a plan, behaviours and expectations.
//!
//! A value is refused when no seed can honour it. When only some draws clash, such as three
//! replicas on two to four nodes, the expansion adjusts the value.

pub(crate) mod behavior;
mod collections;
pub(crate) mod expect;
mod groups;
pub(crate) mod milvus;
pub(crate) mod schema;
mod step;
pub(crate) mod totals;

pub(crate) use behavior::behaviors;
pub(crate) use expect::expects;
pub(crate) use step::section_of;

use shardstorm_types::Profile;

use crate::document::Node;
use crate::drawn::Drawn;
use crate::error::Result;
use crate::keys::forms::{count, label, text};
use crate::keys::{Fields, Form, Format};
use crate::plan::Plan;
use crate::tables::cluster::ClusterPlan;
use crate::tables::footprint::Rules;
use crate::tables::goals::GoalKeys;
use crate::tables::run::PhasesPlan;
use crate::{limits, provenance, schedule};

/// Refuses a newer format, and returns the one that the file gives. It is checked first, because
/// "this file is newer" explains an unknown key better than "unknown key" does.
pub(crate) fn check_format(document: &Node) -> Result<Option<u32>> {
    let Some(node) = document.get("format") else { return Ok(None) };
    let (format, known) = (count(1, u32::MAX).read(node)?, limits::FORMAT);
    if format > known {
        return Err(node
            .origin
            .problem(format!("format {format} is newer than this build, which reads {known}"))
            .help("use a newer shardstorm"));
    }
    Ok(Some(format))
}

/// Checks the format and the top-level keys, and returns the name and the description.
pub(crate) fn heading(document: &Node) -> Result<(Option<String>, String)> {
    let format = check_format(document)?;
    let fields = Fields::new(document, "a scenario", Format::Scenario, schema::describe)?;
    if format.is_none() {
        let problem = document.origin.problem("the scenario has no `format`");
        return Err(problem.help("begin the file with `format = 1`"));
    }
    let description = fields.value("description", text())?;
    Ok((fields.value("name", label())?, description.unwrap_or_default()))
}

pub(crate) fn plan(document: &Node) -> Result<Plan> {
    let cluster = ClusterPlan::from_document(document, Format::Scenario)?;
    let milvus = milvus::settings(document)?;
    let behavior = Profile::default().behavior();
    let least = milvus.iter().map(|(&key, value)| (key, value.least().0)).collect();
    let rules = Rules {
        behavior,
        settings: schedule::settings(&behavior, &least),
        load_peak: cluster.machine.load_peak.most(),
        is_standalone: cluster.is_standalone,
    };
    let mut plan = Plan {
        cluster,
        collections: collections::collections(document, &rules)?,
        milvus,
        phases: PhasesPlan::from_document(document, Format::Scenario)?,
        goals: GoalKeys::from_document(document, Format::Scenario)?,
        steps: Vec::new(),
    };
    let is_counted = provenance::is_written(document, "cluster.streaming_nodes")
        || plan.cluster.is_standalone
        || plan.cluster.pools.iter().any(|pool| pool.is_streaming);
    // A step may name any streaming node that the collections are sure to bring.
    if !is_counted {
        plan.cluster.streaming_nodes = Drawn::between(0, plan.most_replicas());
    }
    plan.steps = step::steps(document, &plan)?;
    if !is_counted {
        // Each replica needs a streaming node of its own.
        let room = limits::NODES.saturating_sub(plan.most_nodes(&plan.steps).query);
        plan.cluster.streaming_nodes = plan.most_replicas().min(room).into();
    }
    totals::check(document, &plan)?;
    groups::check(document, &plan)?;
    Ok(plan)
}
