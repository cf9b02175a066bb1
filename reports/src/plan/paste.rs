//! The advice as the settings of Helm, of the operator and of Milvus.

use itertools::Itertools;
use shardstorm_summary::plan::{Advice, PlanSummary, Remedy};
use shardstorm_types::Bytes;

use crate::document::{Block, blocks, listing};

/// One value in a YAML file.
pub(super) struct Entry {
    /// With a dot between its keys.
    pub(super) path: String,
    pub(super) value: String,
    pub(super) comment: Option<&'static str>,
}

pub(super) fn yaml(mut entries: Vec<Entry>) -> String {
    entries.sort_by(|one, other| one.path.cmp(&other.path));
    let (mut text, mut open) = (String::new(), Vec::new());
    for Entry { path, value, comment } in &entries {
        let mut sections: Vec<_> = path.split('.').collect();
        let name = sections.pop().unwrap_or_default();
        let shared = open.iter().zip(&sections).take_while(|(one, other)| one == other).count();
        for (depth, section) in sections.iter().enumerate().skip(shared) {
            text += &format!("{}{section}:\n", "  ".repeat(depth));
        }
        let indent = "  ".repeat(sections.len());
        text.extend(comment.map(|comment| format!("{indent}# {comment}\n")));
        text += &format!("{indent}{name}: {value}\n");
        open = sections;
    }
    text
}

fn quantity(bytes: Bytes) -> String {
    match bytes.0.div_ceil(1 << 20) {
        mib if mib % 1024 == 0 => format!("{}Gi", mib / 1024),
        mib => format!("{mib}Mi"),
    }
}

pub(super) fn settings(summary: &PlanSummary, advice: &Advice) -> Block {
    let is_helm = summary.deployed_by.as_deref() == Some("helm");
    let (mut pods, mut milvus, mut commands) = (Vec::new(), Vec::new(), Vec::new());
    let entry = |path: String, value: String| Entry { path, value, comment: None };
    let nodes = if summary.standalone { "standalone" } else { "queryNode" };
    // Each pool is an entry of its own in a list, which only the user's file shows.
    let has_one_pool = !advice
        .set
        .iter()
        .any(|own| own.starts_with("cluster.pool.") && !own.contains(".streaming."));
    let mut pod = |component: &str, key: &str, value: String| {
        let root = if is_helm { "" } else { "spec.components." };
        if has_one_pool || component != "queryNode" {
            pods.push(entry(format!("{root}{component}.{key}"), value));
        }
    };
    if summary.is_new() {
        pod(nodes, "resources.limits.memory", quantity(advice.size.memory));
        if !summary.standalone {
            pod(nodes, "replicas", advice.size.nodes.to_string());
        }
    }
    for remedy in &advice.remedies {
        match remedy {
            Remedy::Nodes { .. } | Remedy::Memory { .. } if summary.is_new() => {}
            Remedy::Nodes { to, .. } => pod(nodes, "replicas", to.to_string()),
            Remedy::Memory { to_bytes } => pod(nodes, "resources.limits.memory", quantity(*to_bytes)),
            Remedy::Disk { to_bytes } => pod(nodes, "resources.limits.ephemeral-storage", quantity(*to_bytes)),
            Remedy::StreamingNodes { to } => pod("streamingNode", "replicas", to.to_string()),
            Remedy::StreamingMemory { to_bytes } => pod("streamingNode", "resources.limits.memory", quantity(*to_bytes)),
            Remedy::CoordinatorStandby => pod("mixCoordinator", "activeStandby", "{enabled: true}".to_owned()),
            Remedy::OnePodAtATime if is_helm => ["queryNode", "streamingNode"].into_iter().for_each(|component| {
                pod(component, "strategy", "{rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}".to_owned());
            }),
            Remedy::SecondReplica => milvus.push(entry("queryCoord.clusterLevelLoadReplicaNumber".to_owned(), "2".to_owned())),
            Remedy::Setting { key, to } => milvus.push(entry(key.clone(), to.clone())),
            Remedy::Grace { to_ms, .. } => commands.extend([
                "# For each Deployment of QueryNodes or streaming nodes. This rolls them once more with the old grace.".to_owned(),
                format!(
                    r#"kubectl patch deployment NAME -p '{{"spec":{{"template":{{"spec":{{"terminationGracePeriodSeconds":{}}}}}}}}}'"#,
                    to_ms / 1000
                ),
            ]),
            Remedy::OnePodAtATime | Remedy::Window { .. } => {}
        }
    }
    let (title, text) = if is_helm {
        let user = yaml(milvus).lines().map(|line| format!("    {line}\n")).join("");
        let files =
            (!user.is_empty()).then(|| format!("extraConfigFiles:\n  user.yaml: |\n{user}"));
        ("# values.yaml", yaml(pods) + &files.unwrap_or_default())
    } else {
        pods.extend(
            milvus.into_iter().map(|own| entry(format!("spec.config.{}", own.path), own.value)),
        );
        ("# The Milvus resource", yaml(pods))
    };
    let values =
        (!text.is_empty()).then(|| listing("yaml", [title].into_iter().chain(text.lines())));
    blocks![values, listing("sh", commands)]
}
