//! How much memory a real QueryNode needs for each index, beside the size that a scenario gives it.
//!
//! `SHARDSTORM_MILVUS=DIR cargo bench --bench resident-memory -- [NAME...]` gives the figures in
//! `docs/findings.md`. Each row has a cluster of its own, with one node.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use shardstorm_live::{Installation, MemoryTrial};
use shardstorm_scenarios::Scenario;
use shardstorm_sim::{EngineConfig, Program};
use shardstorm_types::{Bytes, Host, Profile, Seed};

/// Each row's name, its index, the number of collections, their rows and dimensions, and the index's
/// parameters, first as a scenario has them and then those that change only how long it takes to build.
type Row = (
    &'static str,
    &'static str,
    u32,
    u64,
    u32,
    &'static [(&'static str, u32)],
    &'static [(&'static str, u32)],
);

const ROWS: [Row; 7] = [
    ("FLAT", "FLAT", 1, 90_000, 768, &[], &[]),
    ("FLAT-large", "FLAT", 1, 270_000, 768, &[], &[]),
    ("IVF_FLAT", "IVF_FLAT", 1, 90_000, 768, &[("nlist", 16)], &[]),
    ("IVF_SQ8", "IVF_SQ8", 1, 360_000, 768, &[("nlist", 16)], &[]),
    ("IVF_PQ", "IVF_PQ", 1, 2_400_000, 64, &[("nlist", 16), ("m", 64)], &[]),
    ("HNSW", "HNSW", 1, 90_000, 768, &[("M", 16)], &[("efConstruction", 16)]),
    ("small", "IVF_FLAT", 50, 1_800, 768, &[("nlist", 16)], &[]),
];

fn measure(
    installation: &Installation,
    &(_, index, collections, rows, dim, sizing, building): &Row,
) -> Result<[Bytes; 2], Box<dyn Error>> {
    let keys: String = sizing.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
    let text = format!(
        "format = 1\n[[collection]]\nshards = 1\nrows = {rows}\ndim = {dim}\nvector_index = '{index}'\n{keys}"
    );
    let schedule = Scenario::parse("trial", text)?.schedule(Seed(0));
    let (own, count) = (&schedule.collections[0], f64::from(collections));
    let expected =
        own.segments.iter().copied().sum::<Bytes>().scaled(own.resident_fraction * count);
    let parameters =
        sizing.iter().chain(building).map(|&(key, value)| (key.to_owned(), value.into()));
    let parameters = serde_json::Value::Object(parameters.collect()).to_string();
    let trial = MemoryTrial { collections, rows, dim, index: index.to_owned(), parameters };
    let config = EngineConfig::plain(schedule.seed, Vec::new(), (Duration::ZERO, Duration::ZERO));
    let real = shardstorm_live::run(
        installation,
        &schedule,
        &Profile::MILVUS_2_3.behavior(),
        config,
        async |engine, milvus| {
            // Milvus's own programs run in place of these.
            [Host::Coord, Host::QueryNode(1)]
                .into_iter()
                .for_each(|host| engine.start(host, Program::new(async |_| {})));
            milvus.measure(trial).await
        },
    )?;
    Ok([real, expected])
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder =
        PathBuf::from(std::env::var_os("SHARDSTORM_MILVUS").ok_or("SHARDSTORM_MILVUS is not set")?);
    let installation = Installation::open(&folder, Path::new(env!("CARGO_BIN_EXE_shardstorm")))?;
    let named: Vec<_> = std::env::args().skip(1).filter(|name| !name.starts_with('-')).collect();
    println!(
        "| Index | Collections | Rows in each | Dimensions | Real | Ours | Difference |\n|---|---|---|---|---|---|---|"
    );
    for row in ROWS.iter().filter(|row| named.is_empty() || named.iter().any(|name| name == row.0))
    {
        let ([real, ours], (_, index, collections, rows, dim, ..)) =
            (measure(&installation, row)?, row);
        let difference = (ours.0 as f64 / real.0 as f64 - 1.0) * 100.0;
        println!(
            "| `{index}` | {collections} | {rows} | {dim} | {real} | {ours} | {difference:+.0}% |"
        );
    }
    Ok(())
}
