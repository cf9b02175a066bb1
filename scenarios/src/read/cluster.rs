//! `[cluster]`, `[[collection]]` and `[run]`.

use std::collections::BTreeSet;
use std::time::Duration;

use shardstorm_proto::{Bytes, ROW_BYTES};

use super::fields::{Fields, blame, refuse_planned, tables};
use super::values::{count, duration, flag, label, name, number, rate, share, size, time};
use crate::document::Node;
use crate::drawn::Drawn;
use crate::error::{Result, quoted};
use crate::limits;
use crate::plan::{ClusterPlan, CollectionPlan, IndexPlan, PhasesPlan};
use crate::schedule::Start;

/// A segment holds at least one row.
pub(super) const SMALLEST_SEGMENT: Bytes = Bytes(ROW_BYTES);

pub(super) const CLUSTER_KEYS: &[&str] = &[
    "nodes",
    "streaming_nodes",
    "memory",
    "base_memory",
    "cpus",
    "load_speed",
    "load_overhead",
    "load_peak",
    "latency",
];
pub(super) const RUN_KEYS: &[&str] = &["start", "duration", "settle", "quiet", "read_every"];

pub(super) fn cluster(document: &Node) -> Result<ClusterPlan> {
    let fields =
        Fields::section(document, "cluster", CLUSTER_KEYS, &["disk", "storage_speed", "pool"])?;
    let millis = Duration::from_millis;
    let cluster = ClusterPlan {
        nodes: fields.drawn_or("nodes", count(1, limits::NODES), 4)?,
        streaming_nodes: fields.drawn_or("streaming_nodes", count(0, limits::NODES), 0)?,
        memory: fields.drawn_or("memory", size(Bytes::mib(1)), Bytes::gib(16))?,
        base_memory: fields.drawn_or("base_memory", size(Bytes::ZERO), Bytes::mib(512))?,
        cpus: fields.drawn_or("cpus", count(1, 4096), 8)?,
        load_speed: fields.drawn_or("load_speed", rate(Bytes(1000)), Bytes(300_000_000))?,
        load_overhead: fields.drawn_or("load_overhead", time, millis(500))?,
        load_peak: fields.drawn_or("load_peak", number(1.0, 100.0), 2.0)?,
        latency: fields.drawn_or("latency", time, Drawn::between(millis(1), millis(5)))?,
    };
    let (base, memory) = (cluster.base_memory.most(), cluster.memory.least());
    if base >= memory {
        let message = format!("a `base_memory` of {base} leaves nothing of a `memory` of {memory}");
        return Err(fields.problem(&["base_memory", "memory"], message));
    }
    let nodes = cluster.nodes.most() + cluster.streaming_nodes.most();
    if nodes > limits::NODES {
        let message = format!("{nodes} nodes in all are past the limit of {}", limits::NODES);
        return Err(fields.problem(&["streaming_nodes"], message));
    }
    Ok(cluster)
}

pub(super) fn collections(document: &Node) -> Result<Vec<CollectionPlan>> {
    let tables = tables(document, "collection")?;
    let Some(first) = tables.first() else {
        let problem = document.origin.problem("the scenario has no collection");
        return Err(problem.help("add a `[[collection]]` table"));
    };
    if let Some(share) = first.get("run_share") {
        let problem = share.origin.problem("the first collection takes no `run_share`");
        return Err(problem.help("it is in every run, so that no run is empty"));
    }
    if let Some(extra) = tables.get(limits::COLLECTIONS) {
        let message = format!("this is past the limit of {} collections", limits::COLLECTIONS);
        return Err(extra.origin.problem(message));
    }
    let mut names = BTreeSet::new();
    let read = |(table, number)| {
        let collection = collection(table, number)?;
        if !names.insert(collection.name.clone()) {
            let message = format!("two collections are called {}", quoted(&collection.name));
            return Err(blame(table, &["name"]).problem(message));
        }
        Ok(collection)
    };
    tables.iter().zip(1..).map(read).collect()
}

fn collection(table: &Node, number: usize) -> Result<CollectionPlan> {
    const KEYS: &[&str] = &[
        "name",
        "shards",
        "replicas",
        "segments",
        "segment_size",
        "indexes",
        "loaded",
        "run_share",
    ];
    refuse_planned(table, &["segment_list", "rows", "dim", "vector_index", "resident_fraction"])?;
    let fields = Fields::new(table, "[[collection]]", KEYS)?;
    let usual_size = Drawn::between(Bytes::mib(64), Bytes::mib(256));
    Ok(CollectionPlan {
        name: fields.value("name", label)?.unwrap_or_else(|| format!("collection-{number}")),
        run_share: fields.drawn_or("run_share", share, 1.0)?,
        shards: fields.drawn_or("shards", count(1, limits::SHARDS), 2)?,
        replicas: fields.drawn_or("replicas", count(1, limits::NODES), 1)?,
        loaded: fields.drawn_or("loaded", flag, true)?,
        segments: fields.drawn_or("segments", count(0, limits::SEGMENTS), 100)?,
        segment_size: fields.drawn_or("segment_size", size(SMALLEST_SEGMENT), usual_size)?,
        indexes: indexes(fields.get("indexes").map_or(Ok(&[][..]), Node::list)?)?,
    })
}

pub(super) fn indexes(tables: &[Node]) -> Result<Vec<IndexPlan>> {
    if let Some(extra) = tables.get(limits::INDEXES) {
        return Err(extra
            .origin
            .problem(format!("this is past the limit of {} indexes", limits::INDEXES)));
    }
    let mut indexes: Vec<IndexPlan> = Vec::new();
    for (table, number) in tables.iter().zip(1..) {
        let fields = Fields::new(table, "an index", &["field", "size"])?;
        let field = fields.value("field", label)?.unwrap_or_else(|| format!("field-{number}"));
        if indexes.iter().any(|index| index.field == field) {
            let message = format!("two indexes are on the field {}", quoted(&field));
            return Err(fields.problem(&["field"], message));
        }
        indexes.push(IndexPlan {
            field,
            size: fields.drawn_or("size", size(Bytes(1)), Bytes::mib(8))?,
        });
    }
    Ok(indexes)
}

pub(super) fn phases(document: &Node) -> Result<PhasesPlan> {
    let fields = Fields::section(document, "run", RUN_KEYS, &[])?;
    let usual = Duration::from_mins(20);
    let read_every = duration(Duration::from_millis(10));
    let phases = PhasesPlan {
        start: fields.drawn_or("start", name("start"), Start::Loaded)?,
        duration: fields.drawn_or("duration", time, usual)?,
        settle: fields.drawn_or("settle", time, usual)?,
        quiet: fields.drawn_or("quiet", time, usual)?,
        read_every: fields.drawn_or("read_every", read_every, Duration::from_secs(5))?,
    };
    if phases.duration.most() + phases.settle.most() + phases.quiet.most() > limits::TIME {
        let message = "`duration`, `settle` and `quiet` together are past the limit of 30 days";
        return Err(fields.problem(&["duration", "settle", "quiet"], message));
    }
    Ok(phases)
}
