//! The values of the `milvus` chart. Its defaults here are those of chart 5.0.19.

use serde_json::Value;
use shardstorm_scenarios::limits;
use shardstorm_types::{MilvusVersion, ReleaseNumber};

use super::{DEPLOYER, count, group, scaled_to_least, version};
use crate::Refusal;
use crate::config::{self, Role};
use crate::facts::{Facts, Group, NoStreaming};
use crate::tree::{get, list, part, text, word};

/// What chart 5.0.19 installs unless it is told otherwise.
const DEFAULT_VERSION: MilvusVersion = MilvusVersion::Release(ReleaseNumber(2, 6, 15));

const NODES: [&str; 3] = ["queryNode", "streamingNode", "standalone"];
/// Milvus's own `queryNode` section has none of these.
const OF_A_COMPONENT: [&str; 7] =
    ["replicas", "resources", "enabled", "hpa", "extraEnv", "persistence", "nodeSelector"];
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
    let is_cluster = word(values, "cluster.enabled") != "false";
    let components: &[_] = match is_cluster {
        false => &[("standalone", Role::All)],
        true => &[
            ("proxy", Role::Proxy),
            ("streamingNode", Role::Node),
            ("queryNode", Role::Node),
            ("dataCoordinator", Role::Coordinator),
            ("queryCoordinator", Role::Coordinator),
            ("mixCoordinator", Role::Coordinator),
        ],
    };
    for &(name, role) in components {
        config::read_environment(list(part(values, name), "extraEnv"), role, facts)?;
    }
    facts.deployed = match is_cluster {
        true => cluster(values, facts)?,
        false => {
            facts.no_streaming = Some(NoStreaming::Standalone);
            vec![Group { nodes: Some(1), ..component(values, "standalone", facts)? }]
        }
    };
    Ok(())
}

fn component(values: &Value, name: &str, facts: &mut Facts) -> Refusal<Group> {
    let own = part(values, name);
    group(own, part(own, "resources"), name, facts)
}

fn cluster(values: &Value, facts: &mut Facts) -> Refusal<Vec<Group>> {
    let mut groups = vec![component(values, "queryNode", facts)?];
    if word(values, "streaming.enabled") == "false" {
        facts.no_streaming = Some(NoStreaming::OldCluster);
    } else if facts.is_from_2_6() {
        groups.push(Group { is_streaming: true, ..component(values, "streamingNode", facts)? });
    }
    // The chart makes each Deployment once for each resource group. Its autoscaler then names none of them.
    let copies = list(values, "replicaResourceGroups").len().min(limits::NODES as usize) as u32;
    if copies > 0 {
        groups.iter_mut().for_each(|group| group.nodes = group.nodes.map(|nodes| nodes * copies));
        facts.not_modelled.insert(format!(
            "the {copies} resource groups: their nodes are added up, and serve all collections"
        ));
    } else if word(values, "queryNode.hpa.enabled") == "true" {
        let least = count(values, "queryNode.hpa.minReplicas")?.unwrap_or(1);
        groups[0] = scaled_to_least(groups[0].clone(), least, facts);
    }
    facts.not_modelled.insert(
        "Kubernetes's limit of 30 s on a drain, which the chart does not raise; a step's `grace` sets one"
            .to_owned(),
    );
    Ok(groups)
}
