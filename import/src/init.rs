//! A scenario from the few facts that an operator knows by heart.

use shardstorm_scenarios::schedule::Deployer;
use shardstorm_scenarios::syntax::size;
use shardstorm_scenarios::{Error, Scenario};
use shardstorm_types::{Bytes, MilvusVersion, Profile, Streaming};

use crate::description::{Data, Described, Fleet, Inputs, first_guess, goals};

/// What follows the collection's keys.
const HINTS: &str = r#"# With this, the index is mapped from disk.
# mmap = true

# For many small collections, add a table such as this one.
# [[collection]]
# name = "tenant"
# count = 300
# rows = 10_000
# dim = 768
# vector_index = "HNSW"

# Keys that are not here have the defaults of that release.
[milvus]
# "queryCoord.queryNodeTaskParallelismFactor" = 20

"#;

/// The text of a valid scenario, and notes for whoever asked for it.
pub fn init(
    data: &Data,
    fleet: Fleet,
    version: Option<MilvusVersion>,
) -> Result<(String, Vec<String>), Error> {
    let (mut inputs, mut collection) = (Inputs::default(), Described::default());
    collection.add(data, true);
    if let lacking @ [_, ..] = &collection.lacking()[..] {
        return Err(Error::new(&format!("the collection needs {}", lacking.join(" and ")), None));
    }
    inputs.notes.extend(version.and_then(MilvusVersion::notice));
    let table = collection.table(&mut inputs);
    inputs
        .assumed
        .extend(["cluster.base_memory", "cluster.load_speed", "workload"].map(str::to_owned));
    let mut mark = |name: &str, is_given: bool| match is_given {
        true => "",
        false => {
            inputs.assumed.insert(name.to_owned());
            " # assumed"
        }
    };
    let profile_is = mark("behavior.profile", version.is_some());
    let (version, replicas) = (version.unwrap_or_default(), data.replicas.unwrap_or(1));
    let (nodes, memory) = first_guess(collection.memory(version), replicas, fleet);
    // Milvus's sizing tool gives a node one core for each 4 GiB.
    let cores = fleet.cpus.unwrap_or((memory.0 >> 32).clamp(1, 4096) as u32);
    let cores_are = if fleet.cpus.is_some() { "" } else { " # assumed" };
    let has_streaming_nodes = version.behavior().streaming == Streaming::On && !fleet.is_standalone;
    mark("cluster.pool.streaming", !has_streaming_nodes);
    let streaming_pool =
        if has_streaming_nodes { streaming_pool(replicas, nodes, cores) } else { String::new() };
    let deployer_is = mark("cluster.deployed_by", fleet.deployer.is_some() || fleet.is_standalone);
    let mut guess = |name: &str, is_given: bool| match is_given {
        true => "",
        false => {
            inputs.to_find.insert(name.to_owned());
            " # a first guess; `plan` finds it"
        }
    };
    let memory_is = guess("cluster.memory", fleet.memory.is_some());
    let roles = match fleet.is_standalone {
        true if nodes == 1 => "standalone = true".to_owned(),
        true => return Err(Error::new("a standalone has one node; leave out --nodes", None)),
        false => format!(
            "# An upgrade by \"helm\" is harsher than one by the \"operator\".\ndeployed_by = \"{}\"{deployer_is}\nnodes = {nodes}{}",
            fleet.deployer.unwrap_or(Deployer::Operator),
            guess("cluster.nodes", fleet.nodes.is_some()),
        ),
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
{roles}
memory = {memory}{memory_is}
cpus = {cores}{cores_are}
# What a node uses with nothing loaded, and what its searches add.
base_memory = "512MiB" # assumed
search_memory = "0B" # assumed
# How fast one node loads from the object store.
load_speed = "300MB/s" # assumed
# Mapped data and DiskANN need local disk, which is unlimited unless it is given.
# disk = "500GiB"

{streaming_pool}{table}{HINTS}{goals}
[run]
duration = "5m"

[[workload]]
kind = "insert"
collection = "main"
rate = "2MB/s" # assumed

# Milvus merges small segments by its own policy.
[[workload]]
kind = "auto-compact"
{lists}"#,
        memory = size(memory),
        profile = Profile::of(version),
        goals = goals(false),
        lists = inputs.table(),
    );
    Scenario::parse("the new scenario", &scenario)?;
    Ok((scenario, inputs.notes))
}

fn streaming_pool(replicas: u32, query_nodes: u32, cores_of_each: u32) -> String {
    // Milvus's sizing tool gives them an eighth of the QueryNodes' cores, on machines of up to 8.
    let all_cores = query_nodes.saturating_mul(cores_of_each).div_ceil(16) * 2;
    let cpus = all_cores.min(8);
    // Each replica needs one, and one more lets any be lost.
    let nodes = all_cores.div_ceil(8).min(query_nodes).max(replicas.saturating_add(1));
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
