//! The rig: it drives a cluster through a schedule, sweeps over seeds, and works on saved cases.
//!
//! This crate is internal to shardstorm and has no stable API.

pub mod cases;
mod driver;
mod guard;
pub mod night;
mod outcome;
pub mod plan;
mod service;
mod statistics;
pub mod sweep;

pub use guard::{run, run_by_phases};
pub use outcome::{Outcome, Recording, StepFate};
pub use service::{FOR_RIG, Service};
