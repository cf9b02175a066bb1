//! The engine of OS processes: the services are children of the rig, on loopback TCP, in real time.
//!
//! The driver and the read client stay in the rig. A child takes failpoints on standard input and
//! writes its events to standard output. A crash, a stop and a pause are signals.

mod backend;
mod children;
mod messages;
mod serving;

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rustix::process::Signal;
pub use serving::{Standalone, serve_for_rig};
use shardstorm_platform::time::sleep;
use shardstorm_platform::{Armed, Platform};
use shardstorm_types::event::RigEvent;
use shardstorm_types::{Call, Host, Record, Seed, StepId, Timestamp};
use tokio::runtime::Runtime;

use self::backend::{Os, Role, wall_clock};
use self::children::Children;
use self::messages::Start;
use crate::core::{Core, Panic};
use crate::machines::{Machines, process_seed};
use crate::{Engine, EngineConfig, Impairment, Program, Sink};

const READ_LOG_EVERY: Duration = Duration::from_millis(5);

fn runtime() -> io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

pub(crate) fn run<T>(
    config: EngineConfig,
    driver: impl AsyncFnOnce(Arc<dyn Engine>) -> T,
) -> Result<T, Panic> {
    let failed = |error: io::Error| Box::new(format!("cannot run processes: {error}")) as Panic;
    runtime().map_err(failed)?.block_on(async {
        let origin = wall_clock();
        let os = Arc::new(Os::new(origin, None, Role::Rig));
        let children = Mutex::new(Children::new(os.clone()).map_err(failed)?);
        let log = Arc::new(Log { children, sink: config.sink });
        let shared = log.clone();
        // What the rig saw happen may be the effect of something that a child has logged.
        let sink = move |record: Record| {
            shared.catch_up(record.at);
            (shared.sink)(record);
        };
        let core = Core::new(os, Box::new(sink), config.keeps_calls, false);
        let own = Machines::new(core.clone(), config.seed, &config.hosts, None);
        let engine =
            Arc::new(Processes { own, core: core.clone(), log, seed: config.seed, origin });
        let reader = engine.clone();
        engine.platform().spawn(async move {
            loop {
                sleep(READ_LOG_EVERY).await;
                reader.log.catch_up(reader.core.now());
            }
        });
        let result = core.drive(driver(engine.clone())).await;
        engine.log.children.lock().machines.clear();
        result
    })
}

struct Log {
    children: Mutex<Children>,
    sink: Sink,
}

impl Log {
    /// Events get the time at which the rig reads them, so that time never goes back.
    fn catch_up(&self, at: Timestamp) {
        let news = self.children.lock().news();
        news.into_iter().for_each(|(host, event)| (self.sink)(Record { at, host, event }));
    }
}

struct Processes {
    /// The processes that run inside the rig. No fault is aimed at them.
    own: Machines,
    core: Arc<Core>,
    log: Arc<Log>,
    seed: Seed,
    origin: SystemTime,
}

impl Engine for Processes {
    fn platform(&self) -> Platform {
        self.own.platform()
    }

    fn is_running(&self, host: Host) -> bool {
        self.log.children.lock().is_running(host) || self.own.is_running(host)
    }

    fn start(&self, host: Host, program: Program) {
        let Some(command) = program.as_child else { return self.own.start(host, program) };
        self.core.emit(host, RigEvent::ProcessStarted {}.into());
        let mut children = self.log.children.lock();
        let machine = children.machines.entry(host).or_default();
        machine.starts += 1;
        let start = Start {
            host,
            seed: process_seed(self.seed, host, machine.starts),
            origin: self.origin,
            disk: machine.disk.contents(),
            keeps_calls: self.core.calls.is_some(),
            description: command.description,
            orders: Vec::new(),
        };
        if let Err(error) = children.start(&command.arguments, start) {
            self.core.fail(Box::new(format!("cannot start a process for {host}: {error}")));
        }
    }

    fn kill(&self, host: Host) {
        self.log.children.lock().kill(host);
        self.log.catch_up(self.core.now());
    }

    fn stop(&self, host: Host) {
        self.log.children.lock().signal(host, Signal::TERM);
    }

    fn set_paused(&self, host: Host, paused: bool) {
        self.log.children.lock().signal(host, if paused { Signal::STOP } else { Signal::CONT });
    }

    fn arm(&self, host: Host, armed: Armed) {
        self.log.children.lock().arm(host, armed);
    }

    fn impair(&self, impairment: Impairment) {
        self.own.impair(impairment);
    }

    fn heal(&self, step: StepId) {
        self.log.children.lock().disarm(step);
    }

    fn rpcs(&self) -> u64 {
        self.own.rpcs() + self.log.children.lock().rpcs
    }

    fn take_calls(&self) -> Vec<Call> {
        let mut calls = self.own.take_calls();
        calls.append(&mut self.log.children.lock().calls);
        calls
    }
}
