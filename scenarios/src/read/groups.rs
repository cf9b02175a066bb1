//! Checks the resource groups that collections and steps name against those that have nodes.

use std::collections::BTreeMap;

use shardstorm_types::ResourceGroup;

use crate::document::Node;
use crate::drawn::Drawn;
use crate::error::{Result, quoted};
use crate::keys::fields::{blame, tables};
use crate::plan::{Plan, StepPlan};
use crate::steps::workloads::WorkloadPlan;

const KEY: &str = "resource_groups";

pub(super) fn check(document: &Node, plan: &Plan) -> Result<()> {
    // The most QueryNodes that each group begins with.
    let mut nodes = BTreeMap::from([(ResourceGroup::default(), plan.cluster.nodes.most())]);
    for pool in plan.cluster.pools.iter().filter(|pool| !pool.is_streaming) {
        *nodes.entry(ResourceGroup::default()).or_default() -= pool.nodes.most();
        *nodes.entry(pool.resource_group.clone()).or_default() += pool.nodes.most();
    }
    for workload in plan.steps.iter().filter_map(StepPlan::workload) {
        if let WorkloadPlan::TransferNodes { to, .. } = workload {
            nodes.entry(to.clone()).or_default();
        }
    }
    for (collection, table) in plan.collections.iter().zip(tables(document, "collection")?) {
        let keys = &collection.keys;
        check_names(&keys.resource_groups, &nodes, table, KEY)?;
        check_count(&keys.resource_groups, Some(&keys.replicas), table)?;
        if keys.loaded.ends().any(|is_loaded| is_loaded) {
            check_room(
                &ResourceGroup::of_replicas(&keys.resource_groups, keys.replicas.least()),
                &nodes,
                table,
            )?;
        }
    }
    for (step, table) in plan.steps.iter().zip(tables(document, "workload")?) {
        match step.workload() {
            Some(WorkloadPlan::Scale { .. } | WorkloadPlan::TransferNodes { .. })
                if plan.cluster.is_standalone =>
            {
                return Err(blame(table, &["kind"]).problem("a standalone always has its one node"));
            }
            Some(
                WorkloadPlan::Load { resource_groups, .. }
                | WorkloadPlan::SetReplicas { resource_groups, .. },
            ) => {
                check_names(resource_groups, &nodes, table, KEY)?;
                check_count(resource_groups, step.new_replicas(), table)?;
            }
            Some(WorkloadPlan::TransferNodes { from: Some(from), to, .. }) if from == to => {
                return Err(blame(table, &["to"]).problem("`from` and `to` are the same group"));
            }
            Some(WorkloadPlan::TransferNodes { from, .. }) => {
                check_names(from.as_slice(), &nodes, table, "from")?
            }
            _ => {}
        }
    }
    Ok(())
}

fn check_names(
    named: &[ResourceGroup],
    known: &BTreeMap<ResourceGroup, u32>,
    table: &Node,
    key: &str,
) -> Result<()> {
    let Some(unknown) = named.iter().find(|group| !known.contains_key(group)) else {
        return Ok(());
    };
    let (name, known) = (unknown.to_string(), known.keys().map(ResourceGroup::to_string));
    let message = format!("no pool or transfer gives the resource group {} a node", quoted(&name));
    Err(blame(table, &[key]).problem(message).suggest(&name, &known.collect::<Vec<_>>()))
}

fn check_count(named: &[ResourceGroup], replicas: Option<&Drawn<u32>>, table: &Node) -> Result<()> {
    let count = named.len() as u32;
    if count > 1 && replicas.is_some_and(|own| own.ends().any(|replicas| replicas != count)) {
        let problem =
            blame(table, &[KEY]).problem(format!("{count} resource groups need {count} replicas"));
        return Err(problem.help("name one group for all the replicas, or one for each"));
    }
    Ok(())
}

/// Milvus refuses a first load into a group that has fewer nodes than replicas.
fn check_room(
    of_replicas: &[ResourceGroup],
    nodes: &BTreeMap<ResourceGroup, u32>,
    table: &Node,
) -> Result<()> {
    let mut left = nodes.clone();
    for group in of_replicas {
        let room = left.entry(group.clone()).or_default();
        *room = room.checked_sub(1).ok_or_else(|| {
            let message = format!(
                "the resource group {} has {} of the QueryNodes, which is too few for these replicas",
                quoted(&group.to_string()),
                nodes[group]
            );
            let help = "each replica needs a node of its own; `resource_groups` says where they go";
            blame(table, &[KEY, "replicas"]).problem(message).help(help)
        })?;
    }
    Ok(())
}
