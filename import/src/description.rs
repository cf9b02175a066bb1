//! A scenario from the few facts that an operator knows by heart.

use std::fmt::Write;

use shardstorm_scenarios::syntax::{size, text};
use shardstorm_scenarios::{Error, Scenario};
use shardstorm_types::{Bytes, MilvusVersion, Profile, Streaming};

/// One collection. What is `None` keeps a scenario's default.
#[derive(Clone, Debug)]
pub struct Data {
    pub rows: u64,
    pub dim: u32,
    pub index: String,
    pub replicas: Option<u32>,
    pub shards: Option<u32>,
    pub vector_type: Option<String>,
    pub scalar_bytes: Option<u64>,
}

/// The QueryNodes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fleet {
    pub nodes: Option<u32>,
    pub memory: Option<Bytes>,
    pub cpus: Option<u32>,
}

impl Data {
    pub(crate) fn replicas(&self) -> u32 {
        self.replicas.unwrap_or(1)
    }

    pub(crate) fn table(&self) -> String {
        let mut table = format!(
            "[[collection]]\nname = \"main\"\nrows = {}\ndim = {}\nvector_index = {}\n",
            self.rows,
            self.dim,
            text(&self.index)
        );
        let keys = [
            ("vector_type", self.vector_type.as_deref().map(text), "\"float32\""),
            ("scalar_bytes", self.scalar_bytes.map(|bytes| bytes.to_string()), "0"),
            ("shards", self.shards.map(|count| count.to_string()), "2"),
            ("replicas", self.replicas.map(|count| count.to_string()), "1"),
        ];
        for (key, given, usual) in keys {
            let value = given.unwrap_or(format!("{usual} # assumed"));
            writeln!(table, "{key} = {value}").expect("a string takes any text");
        }
        table
    }
}

/// Faults that a user wrote can last any time, so no limit is assumed beside those.
pub(crate) fn goals(has_faults: bool) -> String {
    let mark = if has_faults { "# " } else { "" };
    format!(
        r#"# What clients may suffer. Planned work may fail no read and deny no write.
[goals]
# While a fault is in force or being repaired.
{mark}longest_outage = "1m" # assumed
"#
    )
}

/// The text of a valid scenario.
pub fn init(
    data: &Data,
    nodes: u32,
    memory: Bytes,
    cpus: Option<u32>,
    version: Option<MilvusVersion>,
) -> Result<String, Error> {
    let (profile_is, profile_input) = match version {
        Some(_) => ("", ""),
        None => (" # assumed", "\"behavior.profile\", "),
    };
    let version = version.unwrap_or_default();
    // Milvus's sizing tool gives a node one core for each 4 GiB.
    let cores = cpus.unwrap_or((memory.0 >> 32).clamp(1, 4096) as u32);
    let cores_are = if cpus.is_some() { "" } else { " # assumed" };
    let (streaming_pool, pool_input) = match version.behavior().streaming {
        Streaming::On => (streaming_pool(data, nodes, cores), "\"cluster.pool.streaming\", "),
        Streaming::Off => (String::new(), ""),
    };
    let scenario = format!(
        r#"# Check the values that are marked as assumed, and then run `shardstorm plan` on this file.
format = 1
description = "A Milvus cluster under steady writes."

# The release that the cluster runs, as in "milvus-2.6.15".
[behavior]
profile = "{profile}"{profile_is}

# The QueryNodes, which hold the sealed segments.
[cluster]
nodes = {nodes}
memory = {memory}
cpus = {cores}{cores_are}
# What a node uses with nothing loaded, and what its searches add.
base_memory = "512MiB" # assumed
search_memory = "0B" # assumed
# How fast one node loads from the object store.
load_speed = "300MB/s" # assumed
# Mapped data and DiskANN need local disk, which is unlimited unless it is given.
# disk = "500GiB"

{streaming_pool}{collection}# With this, the index is mapped from disk.
# mmap = true

# For many small collections, add a table such as this one.
# [[collection]]
# name = "tenant"
# count = 300
# shards = 1
# segments = 2
# segment_size = "16MiB"

# Keys that are not here have the defaults of that release.
[milvus]
# "queryCoord.queryNodeTaskParallelismFactor" = 20

{goals}
[run]
duration = "5m"

[[workload]]
kind = "insert"
collection = "main"
rate = "2MB/s" # assumed

# Milvus merges small segments by its own policy.
[[workload]]
kind = "auto-compact"

# `plan` repeats these in its report. Remove a name once you have checked its value.
[inputs]
assumed = [{profile_input}"cluster.base_memory", "cluster.load_speed", {pool_input}"workload"]
"#,
        memory = size(memory),
        profile = Profile::of(version),
        collection = data.table(),
        goals = goals(false),
    );
    Scenario::parse("the new scenario", &scenario)?;
    Ok(scenario)
}

fn streaming_pool(data: &Data, query_nodes: u32, cores_of_each: u32) -> String {
    // Milvus's sizing tool gives them an eighth of the QueryNodes' cores, on machines of up to 8.
    let all_cores = query_nodes.saturating_mul(cores_of_each).div_ceil(16) * 2;
    let cpus = all_cores.min(8);
    // Each replica needs one, and one more lets any be lost.
    let nodes = all_cores.div_ceil(8).min(query_nodes).max(data.replicas().saturating_add(1));
    let memory = size(Bytes::gib(4 * u64::from(cpus)));
    format!(
        r#"# The streaming nodes, which hold the delegators and the rows that are not yet flushed.
[[cluster.pool]]
name = "streaming"
streaming = true
nodes = {nodes} # assumed
memory = {memory} # assumed
cpus = {cpus} # assumed

"#
    )
}
