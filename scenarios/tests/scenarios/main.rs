//! The scenario format, as a user of the crate meets it.

mod cases;
mod counts;
mod expansion;
mod format1;
mod properties;
mod reading;
mod refusals;
mod schema;
mod secrets;
mod valid;
mod vectors;

use proptest::test_runner::{Config, RngSeed};
use shardstorm_scenarios::{CaseFile, Error, Override, Scenario};

/// Every key, workload and fault, with ranges and choices wherever they can clash.
const SWARM: &str = include_str!("swarm.toml");

fn swarm() -> Scenario {
    Scenario::parse("swarm.toml", SWARM).unwrap()
}

fn open(text: &str) -> CaseFile {
    CaseFile::parse("case.toml", text).unwrap()
}

fn config(seed: u64, cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}

/// A scenario whose collection `docs` is continued by `rest`, with `;` for a new line.
fn parse(rest: &str) -> Result<Scenario, Error> {
    let rest = rest.replace("; ", "\n");
    Scenario::parse("test.toml", format!("format = 1\n[[collection]]\nname = \"docs\"\n{rest}\n"))
}

fn set(changes: &[&str]) -> Vec<Override> {
    changes.iter().map(|change| change.parse().unwrap()).collect()
}
