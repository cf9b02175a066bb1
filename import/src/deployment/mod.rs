//! What Kubernetes is asked to run: how many nodes of what size, and with which settings.

mod helm;
mod manifests;
mod operator;

use serde_json::Value;
use shardstorm_scenarios::limits;
use shardstorm_types::MilvusVersion;

use crate::Refusal;
use crate::facts::{Facts, Group, NodeSize};
use crate::tree::{self, text, word};

/// A cluster is deployed by Helm or by the operator, and never by both.
const DEPLOYER: &str = "what deploys it";

pub(crate) fn read(document: &Value, facts: &mut Facts) -> Refusal<Option<&'static str>> {
    Ok(match word(document, "kind").as_str() {
        "milvus" | "milvuscluster" => {
            operator::read(document, facts)?;
            Some("the operator's resource")
        }
        "deployment" | "statefulset" | "horizontalpodautoscaler" => {
            manifests::read(document, facts)?.then_some("Kubernetes manifests")
        }
        _ => helm::add_layer(document, facts)?.then_some("Helm values"),
    })
}

/// Reads what means something only once every file is in. Manifests are what Helm makes of its
/// values, so they come last.
pub(crate) fn finish(facts: &mut Facts) -> Refusal<()> {
    if let Some(values) = facts.helm_values.take() {
        helm::read(&values, facts).map_err(|why| format!("in the merged Helm values, {why}"))?;
    }
    manifests::finish(facts);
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
        Ok(Group { nodes, is_default, size, ..Group::default() })
    };
    read().map_err(|why: String| format!("under `{name}`, {why}"))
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

fn cores(text: &str) -> Refusal<u32> {
    let (number, scale) = text.strip_suffix('m').map_or((text, 1.0), |millis| (millis, 0.001));
    let cores = number.parse::<f64>().ok().map(|number| (number * scale).ceil());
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
