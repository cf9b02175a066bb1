//! Events in; findings and measurements out.
//!
//! The oracle builds its own model of the cluster. What should be loaded comes from the driver, and
//! which rows exist from the catalogue. What is resident and routed comes from the
//! nodes' events, never from the coordinator's. It knows neither the switches under test nor the
//! scenario, and it keeps no log: each event is handled as it arrives.
//!
//! This crate is internal to shardstorm and has no stable API.

mod changes;
mod checks;
mod clients;
mod diagnosis;
mod exact;
mod figures;
mod measurements;
mod memory;
mod model;
mod oracle;
mod probes;
mod repair_clock;
mod timers;
mod touched;

pub use measurements::{CutDrains, Metric, Metrics, Reads, ShardTime, Tasks, Verdict, Writes};
pub use model::LoadPace;
pub use oracle::{NodeMemory, Oracle, ShardVersion, Versions};
pub use timers::READ_PATIENCE;
