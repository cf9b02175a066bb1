//! The values of the `milvus` chart. Its defaults here are those of chart 5.0.19.

use serde_json::{Value, json};
use shardstorm_scenarios::limits;
use shardstorm_scenarios::schedule::Deployer;
use shardstorm_types::{MilvusVersion, ReleaseNumber, ResourceGroup};

use super::{DEPLOYER, count, groups, read_strategy, scaled_to_least, version};
use crate::Refusal;
use crate::config::{self, Role};
use crate::facts::{Facts, Group, NoStreaming, Rank};
use crate::tree::{self, get, list, part, text, word};

/// What chart 5.0.19 installs unless it is told otherwise.
const DEFAULT_VERSION: MilvusVersion = MilvusVersion::Release(ReleaseNumber(2, 6, 15));

const NODES: [&str; 3] = ["queryNode", "streamingNode", "standalone"];
/// Milvus's own `queryNode` section has none of these.
const OF_A_COMPONENT: [&str; 8] = [
    "groups",
    "replicas",
    "resources",
    "enabled",
    "hpa",
    "extraEnv",
    "persistence",
    "nodeSelector",
];
const ONLY_OF_THIS_CHART: [&str; 5] = [
    "extraConfigFiles",
    "customConfigMap",
    "mixCoordinator",
    "queryCoordinator",
    "replicaResourceGroups",
];
/// Other charts have these too.
const ALSO_OF_THIS_CHART: [&str; 3] = ["image.all", "cluster.enabled", "streaming.enabled"];
/// Where Flux and Argo CD keep a release's values.
const WRAPPED: [&str; 2] = ["spec.values", "spec.source.helm.valuesObject"];

/// A key that is `null` counts too, since a layer may do nothing but remove one.
fn is_of_the_chart(values: &Value) -> bool {
    let has = |owner: &Value, key: &str| owner.get(key).is_some() || get(owner, key).is_some();
    ONLY_OF_THIS_CHART.iter().any(|key| has(values, key))
        || NODES.iter().any(|name| OF_A_COMPONENT.iter().any(|key| has(part(values, name), key)))
}

fn resembles_the_chart(values: &Value) -> bool {
    is_of_the_chart(values) || ALSO_OF_THIS_CHART.iter().any(|path| get(values, path).is_some())
}

/// An umbrella chart has them under the name that it gives to its dependency.
fn values_in(document: &Value) -> Refusal<Option<&Value>> {
    let own = WRAPPED.iter().find_map(|path| get(document, path)).unwrap_or(document);
    let dependencies = own.as_object().into_iter().flatten().filter(|(name, values)| {
        get(values, "queryNode").is_some() && is_of_the_chart(values)
            || name.to_lowercase().contains("milvus") && resembles_the_chart(values)
    });
    // An umbrella chart can keep the values of a dependency that it does not install.
    let mut installed = dependencies.filter(|(_, values)| word(values, "enabled") != "false");
    let dependency = installed.next().map(|(_, values)| values);
    if dependency.is_some() && (installed.next().is_some() || is_of_the_chart(own)) {
        let why = "there is a second cluster: it has the values of Milvus's chart in two places";
        return Err(format!("{why}; import one cluster at a time"));
    }
    Ok(dependency.or(resembles_the_chart(own).then_some(own)))
}

/// Returns whether the document has the chart's values.
pub(super) fn add_layer(document: &Value, facts: &mut Facts) -> Refusal<bool> {
    let Some(layer) = values_in(document)? else { return Ok(false) };
    facts.one_cluster.has(DEPLOYER, is_of_the_chart(layer).then_some("Helm"))?;
    // Layers come in files of their own.
    facts.one_cluster.has_in_this_file("its set of Helm values", layer.clone())?;
    facts.one_cluster.has("its Helm release's name", text(document, "metadata.name"))?;
    facts.one_cluster.has("its Helm release's namespace", text(document, "metadata.namespace"))?;
    // It is also read alone, so that an error can name its file.
    read(layer, &mut Facts::default())?;
    merge(facts.helm_values.get_or_insert(Value::Null), layer);
    Ok(true)
}

/// Maps are merged key by key. Anything else replaces what was there, and so `null` removes it.
fn merge(below: &mut Value, layer: &Value) {
    match (below, layer) {
        (Value::Object(below), Value::Object(layer)) => layer
            .iter()
            .for_each(|(key, value)| merge(below.entry(key).or_insert(Value::Null), value)),
        (below, layer) => *below = layer.clone(),
    }
}

pub(super) fn read(values: &Value, facts: &mut Facts) -> Refusal<()> {
    if text(values, "customConfigMap").is_some() {
        let note =
            "the `customConfigMap`, which replaces `extraConfigFiles`; import that ConfigMap too";
        facts.not_modelled.insert(note.to_owned());
    } else {
        config::read_embedded(get(values, "extraConfigFiles"), facts)?;
    }
    let tag = text(values, "image.all.tag");
    facts.found_version = facts.found_version.or(tag.as_deref().and_then(version));
    facts.default_version = Some(DEFAULT_VERSION);
    facts.rollout.deployer = Some(Deployer::Helm);
    if word(values, "cluster.enabled") == "false" {
        facts.no_streaming = Some(NoStreaming::Standalone);
        facts.deployed = component(values, "standalone", facts)?;
        return Ok(());
    }
    let others = [
        ("proxy", Role::Proxy),
        ("dataCoordinator", Role::Coordinator),
        ("queryCoordinator", Role::Coordinator),
        ("mixCoordinator", Role::Coordinator),
    ];
    for (name, role) in others {
        config::read_environment(list(part(values, name), "extraEnv"), role, facts)?;
    }
    let has_standby = |name| word(part(values, name), "activeStandby.enabled") == "true";
    facts.rollout.has_standby = has_standby("mixCoordinator") || has_standby("queryCoordinator");
    read_strategy(part(values, "queryNode.strategy"), facts)?;
    if get(values, "queryNode.terminationGracePeriodSeconds").is_some() {
        let note = "`queryNode.terminationGracePeriodSeconds` is left out, since chart 5.0.19 ignores it; \
            if yours does not, import the Deployments too";
        facts.notes.push(note.to_owned());
    }
    facts.deployed = cluster(values, facts)?;
    Ok(())
}

fn component(values: &Value, name: &str, facts: &mut Facts) -> Refusal<Vec<Group>> {
    let own = part(values, name);
    groups(own, part(own, "resources"), name, "extraEnv", facts)
}

fn cluster(values: &Value, facts: &mut Facts) -> Refusal<Vec<Group>> {
    let mut streaming = Vec::new();
    if word(values, "streaming.enabled") == "false" {
        facts.no_streaming = Some(NoStreaming::OldCluster);
    } else if facts.is_from_2_6() {
        streaming = component(values, "streamingNode", facts)?;
    }
    let mut groups = [component(values, "queryNode", facts)?, streaming].concat();
    let names = list(values, "replicaResourceGroups").iter().take(limits::NODES as usize);
    let names: Vec<_> = names.filter_map(tree::scalar).collect();
    if names.is_empty() {
        if word(values, "queryNode.hpa.enabled") == "true" {
            let least = count(values, "queryNode.hpa.minReplicas")?.unwrap_or(1);
            groups[0] = scaled_to_least(groups[0].clone(), least, facts);
        }
        return Ok(groups);
    }
    // The chart makes each Deployment once for each group, and loads a replica in each. Its autoscaler
    // then names none of them.
    let loads = json!({ "queryCoord": {
        "clusterLevelLoadReplicaNumber": names.len(),
        "clusterLevelLoadResourceGroups": names,
    }});
    config::read(&loads, Rank::Default, facts)?;
    let copies = |group: &Group| -> Vec<_> {
        let copy = |name: &String| Group {
            name: Some(name.clone()),
            resource_group: ResourceGroup::named(name),
            ..group.clone()
        };
        match group.is_streaming {
            true => vec![Group {
                nodes: group.nodes.map(|nodes| nodes * names.len() as u32),
                ..group.clone()
            }],
            false => names.iter().map(copy).collect(),
        }
    };
    Ok(groups.iter().flat_map(copies).collect())
}
