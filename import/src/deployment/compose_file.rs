//! A file of Docker Compose.

use std::time::Duration;

use serde_json::{Value, json};
use shardstorm_scenarios::limits;
use shardstorm_scenarios::number::{plain_size, split_unit};
use shardstorm_types::Bytes;

use super::{DEPLOYER, component_run_by, cores, count, label, role_of, version_of_image};
use crate::Refusal;
use crate::config::{self, Role};
use crate::facts::{Facts, Group, NoStreaming, NodeSize};
use crate::tree::{self, get, text, word};

/// Docker's default `stop_grace_period`.
const USUAL_GRACE: Duration = Duration::from_secs(10);

/// Returns whether the document has a service that runs Milvus.
pub(super) fn read(document: &Value, facts: &mut Facts) -> Refusal<bool> {
    let mut groups = Vec::new();
    let mut is_ours = false;
    for (name, service) in
        get(document, "services").and_then(Value::as_object).into_iter().flatten()
    {
        let has_image = word(service, "image")
            .rsplit('/')
            .next()
            .is_some_and(|own| own.split(':').next() == Some("milvus"));
        let by_name = || (has_image && role_of(name).is_some()).then(|| name.clone());
        let component = component_run_by(service)
            .or_else(by_name)
            .or(has_image.then(|| "standalone".to_owned()));
        let Some((role, component)) = component.and_then(|own| Some((role_of(&own)?, own))) else {
            continue;
        };
        is_ours = true;
        let read = read_service(service, role, facts);
        let read = read.map_err(|why| format!("in the service of the {component}, {why}"))?;
        groups.extend(
            read.map(|own| (role, Group { is_streaming: component == "streamingnode", ..own })),
        );
    }
    if groups.iter().any(|(role, _)| *role == Role::All) {
        if groups.len() > 1 {
            return Err(
                "there is a second cluster beside a standalone; import one cluster at a time"
                    .to_owned(),
            );
        }
        facts.no_streaming = Some(NoStreaming::Standalone);
    }
    if is_ours {
        facts.one_cluster.has(DEPLOYER, Some("Compose"))?;
        facts.deployed.clear();
    }
    for (_, group) in groups {
        match facts.deployed.iter_mut().find(|own| {
            (own.is_streaming, own.size, &own.resource_group)
                == (group.is_streaming, group.size, &group.resource_group)
        }) {
            Some(alike) => {
                alike.nodes = alike.nodes.zip(group.nodes).map(|(one, other)| one + other)
            }
            None => facts.deployed.push(group),
        }
    }
    Ok(is_ours)
}

/// Its nodes, if it runs any.
fn read_service(service: &Value, role: Role, facts: &mut Facts) -> Refusal<Option<Group>> {
    let variables = environment(service);
    config::read_environment(&variables, role, facts)?;
    if !matches!(role, Role::Node | Role::All) {
        return Ok(None);
    }
    let value = |paths: &[&str]| paths.iter().find_map(|path| filled_in(&text(service, path)?));
    facts.found_version =
        facts.found_version.or(value(&["image"]).as_deref().and_then(version_of_image));
    let grace =
        value(&["stop_grace_period"]).map(|own| humantime::parse_duration(&own)).transpose();
    let grace = grace.map_err(|_| "`stop_grace_period` is not a time such as 1m30s")?;
    facts.rollout.grace = Some(grace.unwrap_or(USUAL_GRACE).min(limits::TIME));
    let size = NodeSize {
        memory: value(&["deploy.resources.limits.memory", "mem_limit"])
            .map(|own| memory(&own))
            .transpose()?,
        cpus: value(&["deploy.resources.limits.cpus", "cpus"])
            .map(|own| cores(&own))
            .transpose()?,
        disk: None,
    };
    let nodes = count(service, "deploy.replicas")?.or(count(service, "scale")?).or(Some(1));
    Ok(Some(Group {
        nodes,
        size,
        resource_group: label(&variables).unwrap_or_default(),
        ..Group::default()
    }))
}

/// Docker's units are powers of 1024, however they are spelled.
fn memory(text: &str) -> Refusal<Bytes> {
    let (number, unit) = split_unit(text);
    let unit = unit.to_uppercase();
    let size = match unit.trim_end_matches(['B', 'I']) {
        "" => plain_size(number),
        prefix => plain_size(&format!("{number}{prefix}iB")),
    };
    let is_possible = |size: &Bytes| (Bytes::mib(1)..=limits::SIZE).contains(size);
    size.filter(is_possible).ok_or("the limit of memory is not a size such as 32G".to_owned())
}

/// With each `${NAME:-default}` at its default. `None` if one has none.
fn filled_in(text: &str) -> Option<String> {
    let mut parts = text.split("${");
    let first = parts.next()?.to_owned();
    let filled = parts.try_fold(first, |whole, part| {
        let (variable, rest) = part.split_once('}')?;
        Some(whole + variable.split_once('-')?.1 + rest)
    });
    filled.filter(|own| !own.starts_with('$'))
}

/// As a container of Kubernetes has it. Compose takes a map, or a list of `NAME=value`.
fn environment(service: &Value) -> Vec<Value> {
    let variable = |name: &str, value: Option<String>| json!({ "name": name, "value": value.and_then(|own| filled_in(&own)) });
    match get(service, "environment") {
        Some(Value::Object(entries)) => {
            entries.iter().map(|(name, value)| variable(name, tree::scalar(value))).collect()
        }
        Some(Value::Array(lines)) => {
            let pairs = lines.iter().filter_map(|line| line.as_str()?.split_once('='));
            pairs.map(|(name, value)| variable(name, Some(value.to_owned()))).collect()
        }
        _ => Vec::new(),
    }
}
