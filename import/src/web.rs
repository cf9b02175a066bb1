//! The JSON of Milvus's web UI. Nearly every field is left out when it is zero or empty.

use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;
use shardstorm_types::{Bytes, ResourceGroup};

use crate::facts::{Compaction, Facts, Listing, NoStreaming, NodeFacts, NodeSize, Row, Source};
use crate::tree::{child, list, part, scalar, text, whole, whole_number, word};
use crate::{Refusal, deployment, segment_state};

pub(crate) fn read(document: &Value, facts: &mut Facts) -> Refusal<Option<&'static str>> {
    let items = document.as_array().map_or(std::slice::from_ref(document), Vec::as_slice);
    let has = |key: &str| items.iter().any(|item| child(item, key).is_some());
    let holds_segments = ["segments", "dm_channels", "leader_views"].iter().any(|key| has(key));
    Ok(Some(if let segments @ [_, ..] = list(document, "data.segmentInfos") {
        read_sdk_segments(segments, facts)?;
        "the loaded segments"
    } else if has("segment_id") && has("num_rows") {
        read_sdk_segments(items, facts)?;
        "the loaded segments"
    } else if has("nodes_info") {
        cluster(document, facts)?;
        "the cluster's nodes"
    } else if holds_segments && (document.is_array() || has("collection_id")) {
        for target in items {
            facts.listings.push(listing(target, Source::Target, collection_of(target))?);
        }
        "targets"
    } else if holds_segments && is_of_data_coord(document) {
        facts.listings.push(listing(document, Source::DataCoord, None)?);
        "DataCoord's distribution"
    } else if holds_segments {
        facts.listings.push(listing(document, Source::Dist, None)?);
        "the distribution"
    } else if has("input_segments") {
        each(items, "task", |task| compaction(task, facts))?;
        "compactions"
    } else if has("segment_id") && document.is_array() {
        let (source, kind) = match () {
            () if has("loaded_insert_row_count") || !has("channel") => {
                (Source::QueryNodes, "the QueryNodes' segments")
            }
            () if has("mem_size") || items.iter().any(is_stored) => {
                (Source::DataCoord, "DataCoord's segments")
            }
            () => (Source::QueryCoord, "QueryCoord's segments"),
        };
        let rows = rows(items, source, None)?;
        facts.listings.push(Listing { source, rows, channels: BTreeSet::new(), version: None });
        kind
    } else if has("rw_nodes") || has("ro_nodes") {
        each(items, "replica", |replica| self::replica(replica, facts))?;
        "replicas"
    } else if has("collection_name") && has("collection_id") || has("collection_names") {
        names(items, facts);
        "the names of collections"
    } else if has("cfg") && has("name") {
        each(items, "group", |group| {
            let name = ResourceGroup::named(&text(group, "name").unwrap_or_default());
            facts
                .node_groups
                .extend(ids(group, "nodes")?.into_iter().map(|node| (node, name.clone())));
            Ok(())
        })?;
        "resource groups"
    } else if has("task_name") || has("task_type") {
        facts.not_modelled.insert("the coordinator's open tasks: a run begins at rest".to_owned());
        "tasks"
    } else if items.is_empty() || document.as_object().is_some_and(|entries| entries.is_empty()) {
        "empty"
    } else {
        return Ok(None);
    }))
}

/// The SDKs and the REST API list each segment once, with all its nodes.
pub(crate) fn read_sdk_segments(items: &[Value], facts: &mut Facts) -> Refusal<()> {
    let (source, rows) = (Source::QueryCoord, rows(items, Source::QueryCoord, None)?);
    facts.listings.push(Listing { source, rows, channels: BTreeSet::new(), version: None });
    Ok(())
}

/// Whether a segment has something that only DataCoord reports.
fn is_stored(segment: &Value) -> bool {
    word(segment, "state") == "dropped"
        || ["is_indexed", "compacted"].iter().any(|key| child(segment, key).is_some())
}

/// Both coordinators give a distribution, in nearly the same form.
fn is_of_data_coord(dist: &Value) -> bool {
    list(dist, "leader_views").is_empty()
        && (list(dist, "segments").iter().any(is_stored)
            || list(dist, "dm_channels").iter().any(|own| child(own, "watch_state").is_some()))
}

/// Finds DataCoord's distributions that only the other files give away. Such a one has no
/// delegator, and all its segments on one node that is no QueryNode.
pub(crate) fn finish(facts: &mut Facts) {
    let holders = |dist: &Listing| -> BTreeSet<u64> {
        dist.rows.iter().flat_map(|row| row.nodes.iter().copied()).collect()
    };
    let is_certain = |dist: &Listing| dist.version.is_some() || holders(dist).len() > 1;
    let mut nodes: BTreeSet<_> = facts.nodes.keys().copied().collect();
    for dist in facts.listings.iter().filter(|dist| is_certain(dist)) {
        nodes.extend(holders(dist).into_iter().chain(dist.channels.iter().filter_map(|own| own.2)));
    }
    for dist in facts.listings.iter_mut().filter(|dist| dist.source == Source::Dist) {
        let own = holders(dist);
        if !is_certain(dist) && !nodes.is_empty() && !own.is_empty() && own.is_disjoint(&nodes) {
            dist.source = Source::DataCoord;
            for row in &mut dist.rows {
                (row.nodes, row.raw_size) = (Vec::new(), row.size.take());
            }
            facts.notes.push(
                "one distribution has all its segments on a node that is no QueryNode, \
                 and is taken to be DataCoord's"
                    .to_owned(),
            );
        }
    }
}

fn collection_of(item: &Value) -> Option<String> {
    text(item, "collection_id")
}

/// Reads each item, and adds the item's number to any error.
fn each(items: &[Value], what: &str, mut read: impl FnMut(&Value) -> Refusal<()>) -> Refusal<()> {
    (1..).zip(items).try_for_each(|(number, item)| {
        read(item).map_err(|why| format!("in {what} {number}, {why}"))
    })
}

fn cluster(document: &Value, facts: &mut Facts) -> Refusal<()> {
    let mut streaming = BTreeSet::new();
    facts.nodes.clear();
    each(list(document, "nodes_info"), "node", |node| {
        let infos = part(node, "infos");
        let (kind, id) = (word(infos, "type"), whole(infos, "id")?.or(whole(node, "identifier")?));
        let (Some(id), "querynode" | "streamingnode") = (id, kind.as_str()) else { return Ok(()) };
        // In 2.6 a streaming node registers as a QueryNode too.
        if kind == "streamingnode" {
            streaming.insert(id);
        }
        let bytes = |key: &str| -> Refusal<Option<Bytes>> {
            let Some(text) = text(infos, &format!("hardware_infos.{key}")) else { return Ok(None) };
            let number: f64 = text.parse().map_err(|_| format!("`{key}` is not a number"))?;
            Ok((number >= 1.0).then_some(Bytes(number as u64)))
        };
        let cpus = bytes("cpu_core_count")?.map(|count| count.0.min(4096) as u32);
        // The disk is in 10^9 bytes, with six decimals. No real one has a billion of those.
        let disk = text(infos, "hardware_infos.disk").and_then(|text| text.parse::<f64>().ok());
        let disk =
            disk.filter(|&own| own >= 1.0).map(|own| if own < 1e9 { own * 1e9 } else { own });
        let disk = disk.map(|bytes| Bytes::mib(1).scaled((bytes / Bytes::mib(1).0 as f64).round()));
        let size = NodeSize { memory: bytes("memory")?, cpus, disk };
        if word(infos, "system_info.deploy_mode") == "standalone" {
            facts.no_streaming = Some(NoStreaming::Standalone);
        }
        let build = text(infos, "system_info.build_version");
        facts.found_version =
            build.as_deref().and_then(deployment::version).or(facts.found_version);
        let known = facts.nodes.entry(id).or_default();
        if size.memory.is_some() {
            *known = NodeFacts { size, usage: bytes("memory_usage")?, is_streaming: false };
        }
        Ok(())
    })?;
    facts.nodes.iter_mut().for_each(|(id, node)| node.is_streaming = streaming.contains(id));
    // A restart gives a node a new id, so two dumps of one cluster agree only in this.
    let mut sizes: Vec<_> = facts.nodes.values().map(|node| Some(node.size.memory?.0)).collect();
    sizes.sort_unstable();
    facts.one_cluster.has("the number or the memory of its nodes", Some(sizes))
}

fn listing(holder: &Value, source: Source, collection: Option<String>) -> Refusal<Listing> {
    let (mut channels, mut version) = (BTreeSet::new(), None);
    for (key, name, node) in
        [("dm_channels", "channel_name", "node_id"), ("leader_views", "channel", "leader_id")]
    {
        each(list(holder, key), "channel", |channel| {
            let own = collection_of(channel).or(collection.clone()).unwrap_or_default();
            let node = whole(channel, node)?.filter(|&id| id > 0 && source == Source::Dist);
            channels.extend(text(channel, name).map(|name| (own, name, node)));
            version = version.max(whole(channel, "target_version").ok().flatten());
            Ok(())
        })?;
    }
    let rows = rows(list(holder, "segments"), source, collection)?;
    Ok(Listing { source, rows, channels, version })
}

/// Only sealed segments with data of their own.
fn rows(items: &[Value], source: Source, collection: Option<String>) -> Refusal<Vec<Row>> {
    let mut rows = Vec::new();
    each(items, "segment", |item| {
        let is_loaded = segment_state::is_loaded(&word(item, "state"), &word(item, "level"));
        if is_loaded == Some(false) || word(item, "is_invisible") == "true" {
            return Ok(());
        }
        let indexes = list(item, "index_fields").iter().chain(list(item, "index"));
        let index_sizes = indexes.map(|index| Ok(Bytes(whole(index, "index_size")?.unwrap_or(0))));
        // In DataCoord's listing, `node_id` is DataCoord's own id.
        let node = whole(item, "node_id")?.filter(|&id| id > 0 && source != Source::DataCoord);
        let size = whole(item, "mem_size")?.filter(|&size| size > 0).map(Bytes);
        let nodes: BTreeSet<_> = node.into_iter().chain(ids(item, "node_ids")?).collect();
        rows.push(Row {
            id: Some(whole(item, "segment_id")?.ok_or("there is no `segment_id`")?),
            collection: collection_of(item).or(collection.clone()).unwrap_or_default(),
            channel: text(item, "channel").or(text(item, "vChannel")),
            nodes: nodes.into_iter().collect(),
            rows: whole(item, "num_of_rows")?
                .or(whole(item, "num_rows")?)
                .or(whole(item, "loaded_insert_row_count")?)
                .filter(|&n| n > 0),
            size: size.filter(|_| source != Source::DataCoord),
            raw_size: size.filter(|_| source == Source::DataCoord),
            index_size: index_sizes.sum::<Refusal<Bytes>>()?,
        });
        Ok(())
    })?;
    Ok(rows)
}

fn ids(item: &Value, key: &str) -> Refusal<Vec<u64>> {
    list(item, key).iter().map(|id| whole_number(id, key)).collect()
}

fn replica(item: &Value, facts: &mut Facts) -> Refusal<()> {
    let replicas = facts.replicas.entry(collection_of(item).unwrap_or_default()).or_default();
    let id = whole(item, "ID")?.unwrap_or(replicas.len() as u64);
    let nodes = [ids(item, "rw_nodes")?, ids(item, "ro_nodes")?].concat();
    replicas.insert(id, BTreeSet::from_iter(nodes));
    let group = ResourceGroup::named(&text(item, "resource_group").unwrap_or_default());
    facts
        .replica_groups
        .entry(collection_of(item).unwrap_or_default())
        .or_default()
        .insert(id, group);
    Ok(())
}

fn names(items: &[Value], facts: &mut Facts) {
    for item in items {
        facts.collection_names.extend(collection_of(item).zip(text(item, "collection_name")));
        let [ids, names] =
            ["collection_ids", "collection_names"].map(|key| list(item, key).iter().map(scalar));
        facts.collection_names.extend(ids.zip(names).filter_map(|(id, name)| id.zip(name)));
    }
}

fn compaction(task: &Value, facts: &mut Facts) -> Refusal<()> {
    let (inputs, outputs) = (ids(task, "input_segments")?, list(task, "result_segments").len());
    let time = text(task, "start_time").or(text(task, "end_time"));
    // A compaction that failed, or that only applied deletes, changed no target.
    let Some(time) = time.filter(|_| outputs > 0 && !inputs.is_empty()) else { return Ok(()) };
    let began = instant(time.trim_matches('"'))
        .ok_or("`start_time` is not a time such as 2026-03-01 12:00:00")?;
    let collection = collection_of(task);
    facts.compactions.insert(Compaction { began, collection, inputs, outputs });
    Ok(())
}

/// Only differences matter, so any time zone is ignored.
fn instant(text: &str) -> Option<Duration> {
    match text.parse::<u64>() {
        Ok(seconds @ ..100_000_000_000) => Some(Duration::from_secs(seconds)),
        Ok(millis @ ..100_000_000_000_000) => Some(Duration::from_millis(millis)),
        Ok(micros @ ..100_000_000_000_000_000) => Some(Duration::from_micros(micros)),
        Ok(nanos) => Some(Duration::from_nanos(nanos)),
        Err(_) => {
            let plain = text.get(.."2026-03-01 12:00:00".len())?.replace('/', "-");
            humantime::parse_rfc3339_weak(&plain).ok()?.duration_since(UNIX_EPOCH).ok()
        }
    }
}
