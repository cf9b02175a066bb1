//! The operator's `Milvus` resource, with the defaults that its webhook fills in.

use serde_json::Value;
use shardstorm_scenarios::schedule::{Deployer, PodCount};
use shardstorm_types::{MilvusVersion, ReleaseNumber};

use super::{DEPLOYER, groups, version, version_of_image};
use crate::Refusal;
use crate::config::{self, Role};
use crate::facts::{Facts, Group, NoStreaming, Rank};
use crate::one_cluster::CLUSTER_NAME;
use crate::tree::{get, list, part, text, word};

/// What operator 1.3.8 installs unless it is told otherwise.
const DEFAULT_VERSION: MilvusVersion = MilvusVersion::Release(ReleaseNumber(2, 6, 11));

pub(super) fn read(resource: &Value, facts: &mut Facts) -> Refusal<()> {
    facts.one_cluster.has(CLUSTER_NAME, text(resource, "metadata.name"))?;
    facts.one_cluster.has("its `Milvus` resource", get(resource, "spec").cloned())?;
    facts.one_cluster.has(DEPLOYER, Some("the operator"))?;
    facts.one_cluster.has_namespace_of(resource)?;
    config::read(part(resource, "spec.config"), Rank::Deployment, facts)?;
    let components = part(resource, "spec.components");
    facts.default_version = Some(DEFAULT_VERSION);
    facts.found_version = (facts.found_version)
        .or(text(components, "version").as_deref().and_then(version))
        .or(text(components, "image").as_deref().and_then(version_of_image));
    config::read_environment(list(components, "env"), Role::All, facts)?;
    facts.rollout.deployer = Some(Deployer::Operator);
    let mode = word(resource, "spec.mode");
    if mode != "cluster" && word(resource, "kind") != "milvuscluster" {
        if mode.is_empty() && get(components, "queryNode").is_some() {
            let note =
                "with no `spec.mode` the operator runs a standalone, so `queryNode` is left out";
            facts.notes.push(note.to_owned());
        }
        facts.no_streaming = Some(NoStreaming::Standalone);
        facts.deployed = component(components, "standalone", facts)?;
        return Ok(());
    }
    read_update_mode(components, facts);
    let others = [
        ("proxy", Role::Proxy),
        ("dataCoord", Role::Coordinator),
        ("queryCoord", Role::Coordinator),
        ("mixCoord", Role::Coordinator),
    ];
    for (name, role) in others {
        config::read_environment(list(part(components, name), "env"), role, facts)?;
    }
    let streaming = match facts.is_from_2_6() {
        true => component(components, "streamingNode", facts)?,
        false => Vec::new(),
    };
    facts.deployed = [component(components, "queryNode", facts)?, streaming].concat();
    Ok(())
}

fn component(components: &Value, name: &str, facts: &mut Facts) -> Refusal<Vec<Group>> {
    let own = part(components, name);
    groups(own, get(own, "resources").unwrap_or(part(components, "resources")), name, "env", facts)
}

/// The cases of `deploy_ctrl_util.go` in which the QueryNodes are not replaced one by one.
fn read_update_mode(components: &Value, facts: &mut Facts) {
    let (all, rollout) = (Some(PodCount::Percent(100)), &mut facts.rollout);
    if word(components, "imageUpdateMode") == "force" {
        (rollout.max_surge, rollout.max_unavailable) = (all, all);
    } else if word(components, "queryNode.replicas") == "-1" {
        rollout.max_surge = all;
    }
    let mut unmodelled = vec![
        "a change of the QueryNodes' limits, for which the operator starts all new ones first",
    ];
    if word(components, "imageUpdateMode") == "all"
        || word(components, "enableRollingUpdate") == "false"
    {
        unmodelled.push("an upgrade of all components at once, which this resource asks for");
    }
    facts.not_modelled.extend(unmodelled.into_iter().map(str::to_owned));
}
