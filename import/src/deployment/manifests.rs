//! Deployments and their autoscalers, as `helm template` or `kubectl get` prints them.

use serde_json::Value;

use super::{count, group, scaled_to_least, version_of_image};
use crate::Refusal;
use crate::config::{self, Role};
use crate::facts::{Facts, Group, Manifests, NoStreaming};
use crate::tree::{self, child, list, part, text, word};

/// Returns whether the object is, or may be, one of Milvus's.
pub(super) fn read(object: &Value, facts: &mut Facts) -> Refusal<bool> {
    let spec = part(object, "spec");
    if let Some(target) = text(spec, "scaleTargetRef.name") {
        let is_of_nodes = ["querynode", "streamingnode"].iter().any(|name| target.contains(name));
        facts.manifests.least_nodes.insert(target, count(spec, "minReplicas")?.unwrap_or(1));
        return Ok(is_of_nodes);
    }
    let labels = [part(object, "metadata.labels"), part(spec, "template.metadata.labels")];
    let component = labels.into_iter().find_map(|labels| {
        let label = child(labels, "component").or(child(labels, "app.kubernetes.io/component"));
        label.and_then(tree::scalar)
    });
    let component = component.unwrap_or_default();
    let role = match component.as_str() {
        "querynode" | "streamingnode" => Role::Node,
        "mixcoord" | "querycoord" | "datacoord" => Role::Coordinator,
        "standalone" => Role::All,
        "proxy" => Role::Proxy,
        _ => return Ok(false),
    };
    let name = text(object, "metadata.name");
    // Other programs have a component called `proxy` too.
    let is_labelled = role != Role::Proxy && facts.one_cluster.owns(object)?;
    let containers = list(spec, "template.spec.containers");
    let container = containers.iter().find(|own| word(own, "name") == component);
    let container = container.or(containers.first()).unwrap_or(&Value::Null);
    config::read_environment(list(container, "env"), role, facts)?;
    if matches!(role, Role::Node | Role::All) {
        let image = text(container, "image");
        facts.found_version = facts.found_version.or(image.as_deref().and_then(version_of_image));
        if role == Role::All {
            facts.no_streaming = Some(NoStreaming::Standalone);
        }
        let read = group(spec, part(container, "resources"), &component, facts)?;
        let own = Group { is_streaming: component == "streamingnode", ..read };
        // Helm and the operator both name a Deployment after its installation and its component.
        let installation = name.as_ref().and_then(|name| Some(name.split_once(&component)?.0));
        facts
            .one_cluster
            .has("the start of its Deployment's name", installation.filter(|_| !is_labelled))?;
        let name = name.unwrap_or(component);
        let earlier = facts.manifests.groups.insert(name, own.clone());
        if earlier.is_some_and(|earlier| (earlier.nodes, earlier.size) != (own.nodes, own.size)) {
            return Err("an earlier Deployment has the same name and other nodes; \
                        import one cluster at a time"
                .to_owned());
        }
    }
    Ok(true)
}

pub(super) fn finish(facts: &mut Facts) {
    let Manifests { groups, least_nodes } = std::mem::take(&mut facts.manifests);
    facts.deployed.retain(|old| groups.values().all(|new| new.is_streaming != old.is_streaming));
    for (name, own) in groups {
        let own = match least_nodes.get(&name) {
            Some(&least) => scaled_to_least(own, least, facts),
            None => own,
        };
        facts.deployed.push(own);
    }
}
