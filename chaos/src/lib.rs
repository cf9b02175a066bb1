//! The rig: it drives a cluster through a schedule, sweeps over seeds, and works on saved cases.
//!
//! Each module uses only those above it in this list:
//!
//! - `driver` takes one cluster through one schedule.
//! - `runner` gives each run a thread, spreads runs over cores, and abandons them on an interrupt.
//! - [`sweep`] runs seeds, and [`cases`] replays, shrinks and checks saved runs.
//! - [`night`] spends a time budget on both, and [`calibration`] holds the model against real Milvus.
//!
//! This crate is internal to shardstorm and has no stable API.

pub mod calibration;
pub mod cases;
mod driver;
pub mod night;
mod outcome;
mod progress;
mod runner;
mod service;
mod stopwatch;
pub mod sweep;

pub use outcome::{Outcome, Recording};
pub use progress::{Progress, ProgressListener, ShrinkProgress};
pub use runner::{Interrupt, Interrupted, Runner, Simulator, ThreadPool, run};
pub use service::{FOR_RIG, Service};
pub use shardstorm_summary::StepFate;
pub use stopwatch::Stopwatch;
