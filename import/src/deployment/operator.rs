//! The operator's `Milvus` resource, with the defaults that its webhook fills in.

use serde_json::Value;
use shardstorm_types::{MilvusVersion, ReleaseNumber};

use super::{DEPLOYER, group, version, version_of_image};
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
    let is_cluster = match word(resource, "spec.mode").as_str() {
        "" => word(resource, "kind") == "milvuscluster" || get(components, "queryNode").is_some(),
        mode => mode == "cluster",
    };
    if !is_cluster {
        facts.no_streaming = Some(NoStreaming::Standalone);
        facts.deployed = groups(components, "standalone", Role::All, facts)?;
        return Ok(());
    }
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
        true => groups(components, "streamingNode", Role::Node, facts)?,
        false => Vec::new(),
    };
    facts.deployed = groups(components, "queryNode", Role::Node, facts)?;
    facts.deployed.extend(streaming.into_iter().map(|own| Group { is_streaming: true, ..own }));
    Ok(())
}

/// A component's `groups` take the place of its own `replicas`.
fn groups(components: &Value, name: &str, role: Role, facts: &mut Facts) -> Refusal<Vec<Group>> {
    let component = part(components, name);
    config::read_environment(list(component, "env"), role, facts)?;
    // Resources that are given further in replace those further out entirely.
    let resources = get(component, "resources").unwrap_or(part(components, "resources"));
    if list(component, "groups").is_empty() {
        return Ok(vec![group(component, resources, name, facts)?]);
    }
    let named = list(component, "groups").iter().map(|own| {
        config::read_environment(list(own, "extraEnv"), role, facts)?;
        let resources = get(own, "resources").unwrap_or(resources);
        let read = group(own, resources, &format!("{name}.groups"), facts)?;
        Ok(Group { name: text(own, "name"), ..read })
    });
    named.collect()
}
