//! The rig: it drives a cluster through a schedule, and sweeps over seeds.
//!
//! This crate is internal to shardstorm and has no stable API.

mod driver;
mod outcome;
pub mod sweep;

pub use driver::run;
pub use outcome::{Outcome, Recording, StepFate};
