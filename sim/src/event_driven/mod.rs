//! The event-driven engine.
//!
//! One current-thread tokio runtime runs every process. Its clock is paused, and jumps to the
//! next timer whenever all tasks wait. turmoil-net supplies the sockets; it has no clock, so
//! [`wire`] decides when each packet arrives.

mod process;
mod sockets;
mod wire;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_platform::{Armed, Latch, MemoryDisk, Platform, World as _, first_of};
use shardstorm_proto::event::{CoordEvent, Exit, RigEvent};
use shardstorm_proto::{Call, Event, Host, Record, Seed, StepId, Timestamp, whole_millis};
use tokio::time::Instant;

use self::process::Process;
use self::sockets::Network;
use crate::{Engine, Impairment, Program, Sink};

/// The fixed facts of a simulation.
pub struct World {
    pub seed: Seed,
    /// Every host that may ever run a process, since turmoil-net cannot add one later.
    pub hosts: Vec<Host>,
    pub latency: (Duration, Duration),
    pub sink: Sink,
    /// Whether to keep every call for [`Engine::take_calls`].
    pub keeps_calls: bool,
}

/// Runs `driver` to its end in a new simulation on this thread.
///
/// # Panics
///
/// If the rig's own code panics. A panic in a service is an event instead.
pub fn simulate<T>(world: World, driver: impl AsyncFnOnce(Arc<dyn Engine>) -> T) -> T {
    // Declared first, so that it is dropped after the tasks whose sockets it holds.
    let network = Network::enter(world.seed, &world.hosts, world.latency);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .expect("a runtime without I/O needs nothing from the OS");
    let result = runtime.block_on(async {
        let core = Arc::new(Core::new(world.sink, world.keeps_calls, network.0.clone()));
        let engine = Arc::new(EventDriven::new(core.clone(), world.seed, &world.hosts));
        let carried = core.clone();
        engine.platform().spawn(async move { wire::carry(&carried).await });
        let failed = async {
            core.rig_failed.wait().await;
            Err(core.rig_panic.lock().take().expect("the panic is stored before the latch opens"))
        };
        let result = first_of(failed, async { Ok(driver(engine).await) }).await;
        core.over.open();
        result
    });
    drop(runtime);
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Far more than a cluster of the largest allowed size needs within one millisecond.
const POLLS_OF_A_SPIN: u64 = 1 << 22;

/// What all processes share.
struct Core {
    started: Instant,
    network: Arc<Network>,
    sink: Sink,
    /// Still set after a panic that came from the sink and not from the service that called it.
    in_sink: AtomicBool,
    rig_panic: Mutex<Option<Box<dyn Any + Send>>>,
    rig_failed: Latch,
    /// The runtime drops the remaining tasks in no fixed order, so nothing is recorded then.
    over: Latch,
    rpcs: AtomicU64,
    polls: AtomicU64,
    /// The time when `polls` last was a multiple of [`POLLS_OF_A_SPIN`].
    polled_at: AtomicU64,
    calls: Option<Mutex<Vec<Call>>>,
}

impl Core {
    fn new(sink: Sink, keeps_calls: bool, network: Arc<Network>) -> Self {
        Self {
            started: Instant::now(),
            network,
            sink,
            in_sink: AtomicBool::new(false),
            rig_panic: Mutex::default(),
            rig_failed: Latch::default(),
            over: Latch::default(),
            rpcs: AtomicU64::new(0),
            polls: AtomicU64::new(0),
            polled_at: AtomicU64::new(0),
            calls: keeps_calls.then(Mutex::default),
        }
    }

    fn now(&self) -> Timestamp {
        Timestamp(whole_millis(self.started.elapsed()))
    }

    /// Counts one poll of a task. The clock moves only when all tasks wait, so one that never
    /// does would keep the run from ending.
    fn poll_shows_spin(&self) -> bool {
        (self.polls.fetch_add(1, Ordering::Relaxed) + 1).is_multiple_of(POLLS_OF_A_SPIN)
            && self.polled_at.swap(self.now().0, Ordering::Relaxed) == self.now().0
    }

    fn emit(&self, host: Host, event: Event) {
        if self.over.is_open() || self.rig_failed.is_open() {
            return;
        }
        let at = self.now();
        if matches!(event, Event::Coord(CoordEvent::DistPulled { .. })) {
            tracing::trace!(%at, %host, "{event:?}");
        } else {
            tracing::debug!(%at, %host, "{event:?}");
        }
        self.in_sink.store(true, Ordering::Relaxed);
        (self.sink)(Record { at, host, event });
        self.in_sink.store(false, Ordering::Relaxed);
    }
}

#[derive(Default)]
struct Machine {
    process: Option<Arc<Process>>,
    starts: u32,
    disk: Arc<MemoryDisk>,
    armed: Vec<Armed>,
}

struct EventDriven {
    core: Arc<Core>,
    seed: Seed,
    driver: Arc<Process>,
    machines: Mutex<BTreeMap<Host, Machine>>,
}

impl EventDriven {
    fn new(core: Arc<Core>, seed: Seed, hosts: &[Host]) -> Self {
        let driver = Process::new(&core, Host::Driver, seed.child("driver"), Arc::default());
        let machines = hosts.iter().map(|&host| (host, Machine::default())).collect();
        Self { core, seed, driver, machines: Mutex::new(machines) }
    }

    fn process(&self, host: Host) -> Option<Arc<Process>> {
        self.machines.lock().get(&host)?.process.clone().filter(|process| process.is_alive())
    }
}

impl Engine for EventDriven {
    fn platform(&self) -> Platform {
        Platform::new(self.driver.clone())
    }

    fn is_running(&self, host: Host) -> bool {
        self.process(host).is_some()
    }

    fn start(&self, host: Host, program: Program) {
        assert!(!self.is_running(host), "{host} already runs a process");
        let mut machines = self.machines.lock();
        let machine = machines.get_mut(&host).expect("the host is part of the world");
        machine.starts += 1;
        let seed = self.seed.child(&format!("{host} process {}", machine.starts));
        let process = Process::new(&self.core, host, seed, machine.disk.clone());
        machine.armed.iter().for_each(|armed| process.failpoints().arm(armed.clone()));
        machine.process = Some(process.clone());
        let platform = Platform::new(process);
        platform.emit(RigEvent::ProcessStarted {});
        platform.spawn_boxed(program(platform.clone()));
    }

    fn kill(&self, host: Host) {
        if let Some(process) = self.process(host) {
            process.exit(Exit::Killed);
        }
    }

    fn stop(&self, host: Host) {
        if let Some(process) = self.process(host) {
            process.stop_signal().open();
        }
    }

    fn set_paused(&self, host: Host, paused: bool) {
        if let Some(process) = self.process(host) {
            process.set_paused(paused);
        }
    }

    fn arm(&self, host: Host, armed: Armed) {
        if let Some(process) = self.process(host) {
            process.failpoints().arm(armed.clone());
        }
        if let Some(machine) = self.machines.lock().get_mut(&host) {
            machine.armed.push(armed);
        }
    }

    fn impair(&self, impairment: Impairment) {
        self.core.network.wire.lock().impair(impairment);
    }

    fn heal(&self, step: StepId) {
        for machine in self.machines.lock().values_mut() {
            if machine.armed.extract_if(.., |armed| armed.step() == step).count() > 0
                && let Some(process) = &machine.process
            {
                process.failpoints().disarm(step);
            }
        }
        self.core.network.wire.lock().heal(step, self.core.now());
        self.core.network.touch();
    }

    fn rpcs(&self) -> u64 {
        self.core.rpcs.load(Ordering::Relaxed)
    }

    fn take_calls(&self) -> Vec<Call> {
        self.core.calls.as_ref().map(|calls| std::mem::take(&mut *calls.lock())).unwrap_or_default()
    }
}
