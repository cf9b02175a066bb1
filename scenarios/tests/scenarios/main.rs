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

use shardstorm_scenarios::{Error, Override, Scenario};

/// Every key, workload and fault, with ranges and choices wherever they can clash.
const SWARM: &str = include_str!("swarm.toml");

/// A scenario with the collection `docs`. Keys at the start of `rest` belong to that collection.
fn parse(rest: &str) -> Result<Scenario, Error> {
    Scenario::parse("test.toml", format!("format = 1\n[[collection]]\nname = \"docs\"\n{rest}\n"))
}

fn set(changes: &[&str]) -> Vec<Override> {
    changes.iter().map(|change| change.parse().unwrap()).collect()
}
