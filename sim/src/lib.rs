//! The engines. Each gives processes a [`Platform`], and the driver an [`Engine`].
//!
//! This crate is internal to shardstorm and has no stable API.

mod event_driven;

use std::collections::BTreeSet;
use std::time::Duration;

pub use event_driven::{World, simulate};
use futures_util::future::BoxFuture;
use shardstorm_platform::{Armed, Platform};
use shardstorm_proto::{Call, Host, Record, StepId};

/// A process's main function. The process lives on after it returns, until it exits or is killed.
pub type Program = Box<dyn FnOnce(Platform) -> BoxFuture<'static, ()> + Send>;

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
