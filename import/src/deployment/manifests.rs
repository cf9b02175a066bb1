//! Deployments, StatefulSets, pods and autoscalers, as `helm template` or `kubectl get` prints them.

use std::collections::BTreeMap;

use serde_json::Value;
use shardstorm_scenarios::schedule::Deployer;

use super::{
    component_run_by, count, group, label, read_grace, read_strategy, role_of, scaled_to_least,
    version_of_image,
};
use crate::Refusal;
use crate::config::{self, Role};
use crate::facts::{Facts, Group, Manifests, NoStreaming};
use crate::tree::{self, child, get, list, part, text, word};

/// Returns whether the object is, or may be, one of Milvus's.
pub(super) fn read(object: &Value, facts: &mut Facts) -> Refusal<bool> {
    let spec = part(object, "spec");
    if let Some(target) = text(spec, "scaleTargetRef.name") {
        let is_of_nodes = ["querynode", "streamingnode"].iter().any(|name| target.contains(name));
        facts.manifests.least_nodes.insert(target, count(spec, "minReplicas")?.unwrap_or(1));
        return Ok(is_of_nodes);
    }
    let is_pod = word(object, "kind") == "pod";
    let pod = if is_pod { spec } else { part(spec, "template.spec") };
    let containers = list(pod, "containers");
    let component =
        label_of(object, "component").or(label_of(object, "app.kubernetes.io/component"));
    let component = component.or(containers.iter().find_map(component_run_by)).unwrap_or_default();
    let Some(role) = role_of(&component) else { return Ok(false) };
    // Other programs have a component called `proxy` too.
    let is_labelled = role != Role::Proxy && facts.one_cluster.owns(object)?;
    let is_milvus =
        |own: &&Value| word(own, "name") == component || component_run_by(own).is_some();
    let container = containers
        .iter()
        .find(is_milvus)
        .or(containers.iter().find(|own| word(own, "image").contains("milvus")));
    let container = container.or(containers.first()).unwrap_or(&Value::Null);
    let has_ended = ["succeeded", "failed"].contains(&word(object, "status.phase").as_str());
    if has_ended || get(object, "metadata.deletionTimestamp").is_some() {
        return Ok(true);
    }
    config::read_environment(list(container, "env"), role, facts)?;
    if role == Role::Coordinator && !is_pod && component != "datacoord" {
        // Only a coordinator that can stand by gets a rolling strategy.
        facts.rollout.has_standby = word(spec, "strategy.type") == "rollingupdate";
    }
    if !matches!(role, Role::Node | Role::All) {
        return Ok(true);
    }
    let read = group(spec, part(container, "resources"), &component, facts)?;
    let resource_group = label(list(container, "env")).unwrap_or_default();
    let own = Group { is_streaming: component == "streamingnode", resource_group, ..read };
    // The operator keeps an empty Deployment of the release before.
    if own.nodes != Some(0) {
        let image = text(container, "image");
        facts.found_version = facts.found_version.or(image.as_deref().and_then(version_of_image));
    }
    if own.nodes != Some(0) && !own.is_streaming {
        read_rollout(object, pod, facts)?;
    }
    if role == Role::All {
        facts.no_streaming = Some(NoStreaming::Standalone);
    }
    // Helm and the operator both name a Deployment after its installation and its component.
    let name = text(object, "metadata.name");
    let installation = name.as_ref().and_then(|name| Some(name.split_once(&component)?.0));
    facts
        .one_cluster
        .has("the start of its Deployment's name", installation.filter(|_| !is_labelled))?;
    let name = name.unwrap_or(component);
    if is_pod {
        note_kills(object, facts);
        facts.manifests.pods.insert(name, Group { is_default: false, ..own });
        return Ok(true);
    }
    let earlier = facts.manifests.groups.insert(name, own.clone());
    if earlier.is_some_and(|earlier| (earlier.nodes, earlier.size) != (own.nodes, own.size)) {
        return Err(
            "an earlier Deployment has the same name and other nodes; import one cluster at a time"
                .to_owned(),
        );
    }
    Ok(true)
}

/// In lower case.
fn label_of(object: &Value, key: &str) -> Option<String> {
    let labels = [part(object, "metadata.labels"), part(object, "spec.template.metadata.labels")];
    labels.into_iter().find_map(|own| tree::scalar(child(own, key)?)).map(|own| own.to_lowercase())
}

fn read_rollout(object: &Value, pod: &Value, facts: &mut Facts) -> Refusal<()> {
    let owners = list(object, "metadata.ownerReferences").iter().chain([object]);
    let is_operators = label_of(object, "app.kubernetes.io/managed-by")
        .is_some_and(|own| own.contains("operator"))
        || facts.rollout.deployer == Some(Deployer::Operator);
    facts.rollout.deployer = Some(match () {
        () if owners.into_iter().any(|own| word(own, "kind") == "statefulset") => {
            Deployer::StatefulSet
        }
        () if is_operators => Deployer::Operator,
        // Any other Deployment rolls as the chart's do.
        () => Deployer::Helm,
    });
    read_grace(pod, facts)?;
    // The operator scales two Deployments itself, so their strategy is never used.
    if !is_operators {
        read_strategy(part(object, "spec.strategy"), facts)?;
    }
    Ok(())
}

fn note_kills(pod: &Value, facts: &mut Facts) {
    let was_killed = |status: &Value| word(status, "lastState.terminated.reason") == "oomkilled";
    let note = "a pod has been killed for its memory, so it needs more than it has".to_owned();
    if list(pod, "status.containerStatuses").iter().any(was_killed) && !facts.notes.contains(&note)
    {
        facts.notes.push(note);
    }
}

/// Pods count only for a kind of node that has no Deployment in the files.
pub(super) fn finish(facts: &mut Facts) {
    let Manifests { groups, least_nodes, pods } = std::mem::take(&mut facts.manifests);
    let mut found = Vec::new();
    for (name, own) in groups {
        found.push(match least_nodes.get(&name) {
            Some(&least) => scaled_to_least(own, least, facts),
            None => own,
        });
    }
    let mut alike = BTreeMap::new();
    for pod in pods
        .into_values()
        .filter(|pod| found.iter().all(|own: &Group| own.is_streaming != pod.is_streaming))
    {
        let kind = (pod.is_streaming, pod.resource_group.clone(), pod.size);
        let group: &mut Group = alike.entry(kind).or_insert(Group { nodes: Some(0), ..pod });
        group.nodes = group.nodes.map(|count| count + 1);
    }
    found.extend(alike.into_values());
    facts.deployed.retain(|old| found.iter().all(|new| new.is_streaming != old.is_streaming));
    facts.deployed.extend(found);
}
