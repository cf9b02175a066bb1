//! Milvus's own settings, wherever they are written.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use shardstorm_scenarios::limits;
use shardstorm_types::ResourceGroup;
use shardstorm_types::settings::{Balancer, KEYS, Key, Unit, Warmup};

use crate::catalogue;
use crate::facts::{Facts, Rank};
use crate::{Refusal, tree};

/// This one, from before Milvus 2.4.7, turns all the others on.
pub(crate) const MMAP_ALL: &str = "queryNode.mmap.mmapEnabled";
pub(crate) const MMAP_INDEX: &str = "queryNode.mmap.vectorIndex";
pub(crate) const MMAP_SCALARS: &str = "queryNode.mmap.scalarField";
/// The replicas of a collection whose load names no number. With 0 it has one.
pub(crate) const REPLICAS: &str = "queryCoord.clusterLevelLoadReplicaNumber";

const LOAD_GROUPS: &str = "queryCoord.clusterLevelLoadResourceGroups";
const AUTO_INDEX: &str = "autoIndex.params.build";
/// Stands for the name of a balancer that is not modelled.
pub(crate) const OTHER_BALANCER: &str = "other";

/// These change a real cluster's size or timing, and the model ignores them. They are listed even
/// from a file that has every key.
pub(crate) const UNMODELLED_KEYS: &[&str] = &[
    "queryNode.loadMemoryUsageFactor",
    MMAP_SCALARS,
    "queryNode.mmap.scalarIndex",
    "queryNode.mmap.growingMmapEnabled",
    "queryNode.lazyload.enabled",
    "queryNode.segcore.interimIndex.enableIndex",
    "queryNode.segcore.interimIndex.memExpansionRate",
    "queryNode.deltaDataExpansionRate",
    "queryNode.cache.warmup",
];

/// Any other key that someone has set in these sections is listed too.
const SECTIONS_THAT_MATTER: [&str; 6] = [
    "querycoord",
    "querynode",
    "datacoordsegment",
    "datacoordcompaction",
    "streaming",
    "quotaandlimits",
];
const LONGEST_KEY: usize = 100;

/// Which of Milvus's processes an environment is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Node,
    Coordinator,
    Proxy,
    All,
}

impl Role {
    /// The process that reads a key. `plain` is as [`Key::plain`] gives it.
    fn reading(plain: &str) -> Self {
        let is_under = |sections: &[&str]| sections.iter().any(|own| plain.starts_with(own));
        // Admission's threshold is read on the node, whatever its name says.
        match () {
            () if is_under(&["querynode", "querycoordoverloadedmemory"]) => Self::Node,
            () if is_under(&["querycoord", "datacoord", "quotaandlimits"]) => Self::Coordinator,
            () if is_under(&["proxy"]) => Self::Proxy,
            () => Self::All,
        }
    }
}

const SECTIONS: &[&str] = &[
    "etcd",
    "minio",
    "mq",
    "rootcoord",
    "proxy",
    "querycoord",
    "querynode",
    "indexcoord",
    "indexnode",
    "datacoord",
    "datanode",
    "log",
    "grpc",
    "common",
    "quotaandlimits",
    "streaming",
    "woodpecker",
    "autoindex",
    "trace",
    "tls",
    "knowhere",
    "localstorage",
    "pulsar",
    "kafka",
    "rocksmq",
];

impl Facts {
    /// The replicas that the settings give to every collection, if they do.
    pub(crate) fn configured_replicas(&self) -> Option<u32> {
        self.settings.get(REPLICAS)?.1.parse().ok().filter(|&replicas| replicas > 0)
    }
}

/// A `milvus.yaml` or one of its overrides, a ConfigMap of those, or a dump of `/_cluster/configs`.
pub(crate) fn read_file(
    name: &str,
    document: &Value,
    facts: &mut Facts,
) -> Refusal<Option<&'static str>> {
    let Some(entries) = document.as_object() else { return Ok(None) };
    if tree::word(document, "kind") == "configmap" {
        let files = tree::child(document, "data");
        let found = read_embedded(files, facts)?;
        if found {
            facts.one_cluster.owns(document)?;
            check_one_cluster(facts, |alone| read_embedded(files, alone))?;
        }
        return Ok(found.then_some("a ConfigMap of Milvus's settings"));
    }
    let is_ours =
        |key: &&String| SECTIONS.iter().any(|section| Key::plain(key).starts_with(section));
    let sections = entries.keys().filter(is_ours).count();
    // A dump has `value[source]`, but for the values that it masks.
    let labelled = entries.values().filter_map(Value::as_str).filter(|text| text.ends_with(']'));
    let is_dump = entries.values().all(Value::is_string)
        && labelled.count() * 2 > entries.values().filter(|value| !is_masked(value)).count();
    let rank = match name {
        _ if sections == 0 => return Ok(None),
        _ if is_dump => Rank::Running,
        "user.yaml" => Rank::User,
        "default.yaml" => Rank::Default,
        "milvus.yaml" => Rank::Shipped,
        // Only the shipped file has nearly every section.
        _ if sections >= 12 && entries.values().any(Value::is_object) => Rank::Shipped,
        _ => Rank::User,
    };
    let kind = if is_dump { "the running cluster's settings" } else { "Milvus's settings" };
    if is_dump {
        let note = "the running cluster's settings are as its proxy had them at its start, so later edits are missing";
        facts.notes.push(note.to_owned());
    }
    check_one_cluster(facts, |alone| read(document, rank, alone))?;
    read(document, rank, facts).map(|()| Some(kind))
}

/// Two documents of one file that give a key different values are of two clusters.
fn check_one_cluster<T>(
    facts: &mut Facts,
    read_document: impl FnOnce(&mut Facts) -> Refusal<T>,
) -> Refusal<()> {
    let mut alone = Facts::default();
    read_document(&mut alone)?;
    alone.settings.into_iter().try_for_each(|(name, (_, value))| {
        facts.one_cluster.has_in_this_file(&format!("`{name}`"), value)
    })
}

/// Files that are strings within a map. Returns whether there was one of Milvus's.
pub(crate) fn read_embedded(files: Option<&Value>, facts: &mut Facts) -> Refusal<bool> {
    let mut found = false;
    let names = [
        ("milvus.yaml", Rank::Shipped),
        ("default.yaml", Rank::Default),
        ("user.yaml", Rank::Deployment),
    ];
    for (name, rank) in names {
        let Some(text) = files.and_then(|files| tree::child(files, name)?.as_str()) else {
            continue;
        };
        let read_all =
            |documents: Vec<Value>| documents.iter().try_for_each(|each| read(each, rank, facts));
        tree::yaml(text).and_then(read_all).map_err(|why| format!("in its `{name}`, {why}"))?;
        found = true;
    }
    Ok(found)
}

fn is_masked(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.starts_with("***"))
}

/// A container's `env`. Milvus takes a variable whose name, like a key's, is equal but for case and marks.
pub(crate) fn read_environment(variables: &[Value], role: Role, facts: &mut Facts) -> Refusal<()> {
    let mut own = Map::new();
    for variable in variables {
        let name = tree::text(variable, "name").unwrap_or_default();
        let name = name.strip_prefix("MILVUS_CONF_").unwrap_or(&name);
        let plain = Key::plain(name);
        let reader = Role::reading(&plain);
        let is_read = [role, reader].contains(&Role::All) || role == reader;
        match (tree::child(variable, "value"), known_keys().find(|key| Key::plain(key) == plain)) {
            (Some(value), _) if is_read => _ = own.insert(name.to_owned(), value.clone()),
            (Some(_), Some(key)) => facts.notes.push(format!(
                "{key} is set in the environment of a process that does not read it, and is left out"
            )),
            (None, Some(key)) => {
                facts.not_modelled.insert(format!("{key}, whose value is in another object"));
            }
            (_, None) => {}
        }
    }
    read(&own.into(), Rank::Environment, facts)
}

fn known_keys() -> impl Iterator<Item = &'static str> {
    let modelled = KEYS.iter().map(|key| key.name);
    modelled
        .chain([MMAP_ALL, MMAP_INDEX, REPLICAS, LOAD_GROUPS, AUTO_INDEX])
        .chain(UNMODELLED_KEYS.iter().copied())
}

pub(crate) fn read(document: &Value, rank: Rank, facts: &mut Facts) -> Refusal<()> {
    let known: BTreeMap<_, _> = known_keys().map(|name| (Key::plain(name), name)).collect();
    let mut open = vec![(String::new(), document)];
    while let Some((path, value)) = open.pop() {
        if value.is_object() && known.get(&Key::plain(&path)) == Some(&AUTO_INDEX) {
            facts.catalogue.auto_index = catalogue::index(value)?;
            continue;
        }
        if let Value::Object(entries) = value {
            let dot = if path.is_empty() { "" } else { "." };
            let short = entries.iter().filter(|(key, _)| path.len() + key.len() <= LONGEST_KEY);
            open.extend(short.map(|(key, value)| (format!("{path}{dot}{key}"), value)));
            continue;
        }
        let listed = value
            .as_array()
            .map(|items| items.iter().filter_map(tree::scalar).collect::<Vec<_>>().join(","));
        let listed = listed.filter(|_| known.get(&Key::plain(&path)) == Some(&LOAD_GROUPS));
        let Some(text) = listed.or(tree::scalar(value)).filter(|_| !is_masked(value)) else {
            continue;
        };
        let (text, source) =
            text.rsplit_once('[').filter(|_| text.ends_with(']')).unwrap_or((&text, ""));
        let rank = if source.to_lowercase().contains("etcd") { Rank::Etcd } else { rank };
        match known.get(&Key::plain(&path)) {
            Some(&name)
                if !text.is_empty()
                    && facts.settings.get(name).is_none_or(|&(old, _)| old <= rank) =>
            {
                facts.settings.insert(name, (rank, checked(name, text.trim())?));
                if name == LOAD_GROUPS {
                    facts.load_groups =
                        text.split(',').map(|own| ResourceGroup::named(own.trim())).collect();
                } else if name == AUTO_INDEX {
                    facts.catalogue.auto_index = catalogue::index(&text.into())?;
                }
            }
            None if [Rank::User, Rank::Deployment, Rank::Environment].contains(&rank)
                && may_matter(&path, text) =>
            {
                facts.not_modelled.insert(format!("the setting {path}"));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whether an unknown key turns something on, or gives it an amount. Only its name is ever shown.
fn may_matter(path: &str, value: &str) -> bool {
    let plain = Key::plain(path);
    SECTIONS_THAT_MATTER.iter().any(|section| plain.starts_with(section))
        && plain.chars().all(|letter| letter.is_ascii_alphanumeric())
        && !plain.ends_with("port")
        && (value.eq_ignore_ascii_case("true") || value.parse::<f64>().is_ok())
}

/// A flag, a number or a known name, as TOML. Other text is never kept, since it could be a secret.
fn checked(name: &str, text: &str) -> Refusal<String> {
    let flag = match text.to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" | "disable" => Some(false),
        _ => None,
    };
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
    let flag_text = flag.map(|flag| flag.to_string());
    let number_text = number.map(|number| number.to_string());
    if name == REPLICAS {
        let replicas = text.parse().ok().filter(|&replicas: &u32| replicas <= limits::NODES);
        let refusal = || format!("`{name}` is not a whole number up to {}", limits::NODES);
        return replicas.map(|replicas| replicas.to_string()).ok_or_else(refusal);
    }
    let Some(key) = Key::find(name) else {
        return Ok(flag_text.or(number_text).unwrap_or("set".to_owned()));
    };
    let fits = |number: &f64| {
        (key.min..=key.max).contains(number) && (key.unit != Unit::Count || number.fract() == 0.0)
    };
    match key.unit {
        Unit::Flag => flag_text.ok_or_else(|| format!("`{name}` is not `true` or `false`")),
        Unit::Balancer => Ok(match text.parse::<Balancer>() {
            Ok(balancer) => format!("\"{balancer}\""),
            Err(_) => OTHER_BALANCER.to_owned(),
        }),
        Unit::Warmup => (text.parse::<Warmup>().map(|warmup| format!("\"{warmup}\"")))
            .map_err(|_| format!("`{name}` is not `sync`, `async` or `disable`")),
        _ => (number.filter(fits).and(number_text)).ok_or_else(|| {
            format!("`{name}` is not a bare number from {} to {}", key.min, key.max)
        }),
    }
}
