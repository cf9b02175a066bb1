//! What Kubernetes is asked to run: how many nodes of what size, and with which settings.

mod compose_file;
mod helm;
mod manifests;
mod operator;
mod tables;

pub(crate) use self::tables::read as read_table;

use std::time::Duration;

use serde_json::Value;
use shardstorm_scenarios::limits;
use shardstorm_scenarios::schedule::PodCount;
use shardstorm_types::{MilvusVersion, ResourceGroup};

use crate::Refusal;
use crate::config::{self, Role};
use crate::facts::{Facts, Group, NodeSize, Rollout};
use crate::tree::{self, get, list, part, text, word};

/// A cluster is deployed by Helm or by the operator, and never by both.
const DEPLOYER: &str = "what deploys it";

pub(crate) fn read(document: &Value, facts: &mut Facts) -> Refusal<Option<&'static str>> {
    Ok(match word(document, "kind").as_str() {
        "milvus" | "milvuscluster" => {
            operator::read(document, facts)?;
            Some("the operator's resource")
        }
        "deployment" | "statefulset" | "pod" | "horizontalpodautoscaler" => {
            manifests::read(document, facts)?.then_some("Kubernetes manifests")
        }
        _ if compose_file::read(document, facts)? => Some("a Compose file"),
        _ => helm::add_layer(document, facts)?.then_some("Helm values"),
    })
}

/// Reads what means something only once every file is in. Manifests are what Helm makes of its
/// values, so they come last.
pub(crate) fn finish(facts: &mut Facts) -> Refusal<()> {
    if let Some(values) = facts.helm_values.take() {
        let of_manifests = facts.rollout;
        helm::read(&values, facts).map_err(|why| format!("in the merged Helm values, {why}"))?;
        if !facts.manifests.groups.is_empty() {
            facts.rollout = Rollout {
                has_standby: of_manifests.has_standby || facts.rollout.has_standby,
                ..of_manifests
            };
        }
    }
    manifests::finish(facts);
    tables::finish(facts);
    Ok(())
}

/// `owner` has the number of pods, and `resources` their size.
fn group(owner: &Value, resources: &Value, name: &str, facts: &mut Facts) -> Refusal<Group> {
    let mut read = || {
        let nodes = match text(owner, "replicas").as_deref() {
            None => Some(1),
            Some("-1") => {
                facts.not_modelled.insert(format!("the autoscaler of `{name}`"));
                None
            }
            Some(_) => count(owner, "replicas")?,
        };
        let [limit, request] =
            ["limits.memory", "requests.memory"].map(|path| tree::quantity(resources, path));
        let (limit, request) = (limit?, request?);
        if limit.is_none() && request.is_some() {
            facts.notes.push(format!(
                "`{name}` has no memory limit, so its request is taken; Milvus sees the whole machine"
            ));
        }
        let size = NodeSize {
            memory: limit.or(request),
            cpus: text(resources, "limits.cpu").map(|cpus| cores(&cpus)).transpose()?,
            disk: tree::quantity(resources, "limits.ephemeral-storage")?,
        };
        let is_default = text(owner, "replicas").is_none();
        Ok(Group { nodes, is_default, size, has_no_limit: limit.is_none(), ..Group::default() })
    };
    read().map_err(|why: String| format!("under `{name}`, {why}"))
}

/// A component's `groups` take the place of its own `replicas`. Resources that are given further in
/// replace those further out entirely. `variables` is the key of a container's environment.
fn groups(
    component: &Value,
    resources: &Value,
    name: &str,
    variables: &str,
    facts: &mut Facts,
) -> Refusal<Vec<Group>> {
    let role = if name == "standalone" { Role::All } else { Role::Node };
    let is_streaming = name == "streamingNode";
    config::read_environment(list(component, variables), role, facts)?;
    let shared = label(list(component, variables)).unwrap_or_default();
    if list(component, "groups").is_empty() {
        return Ok(vec![Group {
            is_streaming,
            resource_group: shared,
            ..group(component, resources, name, facts)?
        }]);
    }
    let named = list(component, "groups").iter().map(|own| {
        config::read_environment(list(own, "extraEnv"), role, facts)?;
        let read = group(
            own,
            get(own, "resources").unwrap_or(resources),
            &format!("{name}.groups"),
            facts,
        )?;
        let resource_group = label(list(own, "extraEnv")).unwrap_or(shared.clone());
        Ok(Group { name: text(own, "name"), is_streaming, resource_group, ..read })
    });
    named.collect()
}

/// The resource group that a container's environment puts its node in.
fn label(variables: &[Value]) -> Option<ResourceGroup> {
    let is_label = |own: &&Value| word(own, "name") == "milvus_server_label_resource_group";
    text(variables.iter().find(is_label)?, "value").map(|name| ResourceGroup::named(&name))
}

/// The role of the component with this label, or of a process that is started with `milvus run` and it.
fn role_of(component: &str) -> Option<Role> {
    match component {
        "querynode" | "streamingnode" => Some(Role::Node),
        "mixcoord" | "mixture" | "querycoord" | "datacoord" => Some(Role::Coordinator),
        "standalone" => Some(Role::All),
        "proxy" => Some(Role::Proxy),
        _ => None,
    }
}

/// What follows `run` in a container's command, which may be a list or one line.
fn component_run_by(container: &Value) -> Option<String> {
    let parts = ["entrypoint", "command", "args"].into_iter().filter_map(|key| get(container, key));
    let lines =
        parts.flat_map(|own| own.as_array().map_or(std::slice::from_ref(own), Vec::as_slice));
    let line = lines.filter_map(tree::scalar).collect::<Vec<_>>().join(" ");
    let mut words = line
        .split_whitespace()
        .skip_while(|own| !own.ends_with("milvus"))
        .skip_while(|&own| own != "run");
    words.nth(1).map(str::to_lowercase)
}

/// A Deployment's `strategy`, or the value of the chart that becomes one.
fn read_strategy(strategy: &Value, facts: &mut Facts) -> Refusal<()> {
    let pods = |key: &str| {
        let read = |text: String| {
            PodCount::parse(&text).ok_or(format!("`{key}` is not a number of pods or a percentage"))
        };
        text(part(strategy, "rollingUpdate"), key).map(read).transpose()
    };
    let (surge, unavailable) = match word(strategy, "type").as_str() {
        "recreate" => (Some(PodCount::Pods(0)), Some(PodCount::Percent(100))),
        _ => (pods("maxSurge")?, pods("maxUnavailable")?),
    };
    let rollout = &mut facts.rollout;
    (rollout.max_surge, rollout.max_unavailable) =
        (surge.or(rollout.max_surge), unavailable.or(rollout.max_unavailable));
    Ok(())
}

fn read_grace(pod: &Value, facts: &mut Facts) -> Refusal<()> {
    let grace = tree::whole(pod, "terminationGracePeriodSeconds")?.map(Duration::from_secs);
    facts.rollout.grace = grace.map(|own| own.min(limits::TIME)).or(facts.rollout.grace);
    Ok(())
}

fn count(owner: &Value, path: &str) -> Refusal<Option<u32>> {
    let read = |text: String| {
        text.parse().ok().filter(|&count| count <= limits::NODES).ok_or_else(|| {
            format!("`{path}` is not -1, or a number up to the limit of {} nodes", limits::NODES)
        })
    };
    text(owner, path).map(read).transpose()
}

/// A cluster must get through its events at its smallest.
fn scaled_to_least(group: Group, least: u32, facts: &mut Facts) -> Group {
    facts
        .not_modelled
        .insert(format!("the autoscaler; its least number of nodes, {least}, is taken"));
    Group { nodes: Some(least), is_default: false, ..group }
}

/// Milvus takes Go's count, which is the limit rounded down, and at least 1.
fn cores(text: &str) -> Refusal<u32> {
    let (number, scale) = text.strip_suffix('m').map_or((text, 1.0), |millis| (millis, 0.001));
    let cores = number.parse::<f64>().ok().filter(|&number| number > 0.0);
    let cores = cores.map(|number| (number * scale).floor().max(1.0));
    let cores = cores.filter(|cores| (1.0..=4096.0).contains(cores));
    cores
        .map(|cores| cores as u32)
        .ok_or("`limits.cpu` is not a number of cores such as 4 or 500m".to_owned())
}

/// The version of a tag such as `v2.6.2` or `2.5-20260101-gpu`.
pub(crate) fn version(tag: &str) -> Option<MilvusVersion> {
    tag.split(['-', '@']).next()?.parse().ok()
}

fn version_of_image(image: &str) -> Option<MilvusVersion> {
    version(image.split('@').next()?.rsplit(':').next()?)
}
