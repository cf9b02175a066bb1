//! The engines. Each gives processes a [`Platform`], and the driver an [`Engine`].
//!
//! This crate is internal to shardstorm and has no stable API.
//!
//! # Differences from a real network
//!
//! - Messages hold only the fields that matter, and on `direct` a large one takes no longer than a
//!   small one.
//! - Packets between two hosts stay in order, a partition holds them, and loss is delay.
//!   Acknowledgements pass every fault.
//! - The dial timeout doubles after each one, so that a slow link can connect.
//! - `turmoil` draws latency from an exponential curve between the bounds, where the others draw it
//!   uniformly. It panics if one host fails some 64,000 dials, which takes hours of a peer being
//!   down.
//! - On `processes`, `cluster.latency` has no effect, and a hang's `count` starts again with each
//!   process.

mod backlog;
mod core;
mod direct;
mod event_driven;
mod executor;
mod jitter;
mod log;
mod machines;
mod os;
mod process;
mod stepped;
mod wire;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
pub use os::{Standalone, serve_for_rig};
use shardstorm_platform::{Armed, Parking, Platform};
use shardstorm_types::{Call, EngineKind, Host, Record, Seed, StepId};

/// The fixed facts of a run.
pub struct EngineConfig {
    pub seed: Seed,
    /// Every host that may ever run a process, since turmoil-net cannot add one later.
    pub hosts: Vec<Host>,
    pub latency: (Duration, Duration),
    pub sink: Sink,
    /// Whether to keep every call for [`Engine::take_calls`].
    pub keeps_calls: bool,
    /// Whether `direct` leaves out idle ticks and polls. The other engines never do.
    pub parking: Parking,
    /// Whether the services' ticks, wake-ups and abandoned requests are left to chance. `processes`
    /// has the operating system for that.
    pub varies_timing: bool,
}

impl EngineConfig {
    /// Plain timing with no parking, and nothing is recorded.
    pub fn plain(seed: Seed, hosts: Vec<Host>, latency: (Duration, Duration)) -> Self {
        let sink = Box::new(drop);
        let parking = Parking::Off;
        Self { seed, hosts, latency, sink, keeps_calls: false, parking, varies_timing: false }
    }
}

/// Runs `driver` to its end on this thread, in a new cluster that has no process yet.
///
/// # Panics
///
/// If the rig's own code fails. A panic in a service is an event instead.
pub fn run<T: 'static>(
    kind: EngineKind,
    config: EngineConfig,
    driver: impl AsyncFnOnce(Arc<dyn Engine>) -> T + 'static,
) -> T {
    let ended = match kind {
        EngineKind::Direct => direct::run(config, driver),
        EngineKind::TurmoilNet => event_driven::run(config, driver),
        EngineKind::Turmoil => stepped::run(config, driver),
        // Real Milvus needs only the driver's own process from here, in real time.
        EngineKind::Processes | EngineKind::Milvus => os::run(config, driver),
    };
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// A process's main function. The process lives on after it returns, until it exits or is killed.
pub type Main = Box<dyn FnOnce(Platform) -> BoxFuture<'static, ()> + Send>;

/// What a process runs.
pub struct Program {
    pub main: Main,
    /// How this executable runs the same as a child. With none, it always runs inside the rig.
    pub as_child: Option<ChildCommand>,
}

pub struct ChildCommand {
    /// These arguments must make the executable call [`serve_for_rig`].
    pub arguments: Vec<String>,
    /// The input from which the child builds its main function.
    pub description: String,
}

impl Program {
    pub fn new<F>(main: impl FnOnce(Platform) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Self { main: Box::new(|platform| Box::pin(main(platform))), as_child: None }
    }
}

/// Receives each event as it happens. It must not call back into the engine.
pub type Sink = Box<dyn Fn(Record) + Send + Sync>;

/// What the driver can do to a cluster. Whatever needs a process does nothing on an empty host.
pub trait Engine: Send + Sync {
    /// The driver's own process.
    fn platform(&self) -> Platform;
    fn is_running(&self, host: Host) -> bool;
    /// Starts a process on a host that has none.
    fn start(&self, host: Host, program: Program);
    fn kill(&self, host: Host);
    /// Asks the process to stop gracefully.
    fn stop(&self, host: Host);
    /// Freezes or thaws the process. Its connections stay open meanwhile.
    fn set_paused(&self, host: Host, paused: bool);
    /// Arms a failpoint in the host's process, and in any that starts there later.
    fn arm(&self, host: Host, armed: Armed);
    /// A run is refused beforehand if its engine cannot make one of its impairments.
    fn impair(&self, impairment: Impairment);
    /// Takes back the step's failpoints and impairments.
    fn heal(&self, step: StepId);
    /// The number of calls that have ended so far.
    fn rpcs(&self) -> u64;
    fn take_calls(&self) -> Vec<Call>;
}

/// A fault on what some hosts send to others.
#[derive(Clone, Debug)]
pub struct Impairment {
    pub step: StepId,
    pub from: BTreeSet<Host>,
    pub to: BTreeSet<Host>,
    pub effect: LinkEffect,
}

impl Impairment {
    fn covers(&self, from: Host, to: Host) -> bool {
        self.from.contains(&from) && self.to.contains(&to)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LinkEffect {
    /// Nothing arrives until the link heals.
    Cut,
    /// Each packet takes longer, by a time between the bounds.
    Delay(Duration, Duration),
    /// Each packet is lost with this probability, and sent again after TCP's timeout.
    Loss(f64),
    /// Each packet resets its connection with this probability.
    Reset(f64),
}
