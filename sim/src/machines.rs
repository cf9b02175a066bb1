//! The hosts whose processes run on the rig's own thread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use shardstorm_platform::{Armed, MemoryDisk, Platform, ProcessApi as _};
use shardstorm_types::event::{Exit, RigEvent};
use shardstorm_types::{Call, Host, Seed, StepId};

use crate::core::Core;
use crate::process::{MakeTransport, Process};
use crate::{Engine, Impairment, Program};

/// The seed of a host's process, counting those from 1.
pub(crate) fn process_seed(run: Seed, host: Host, number: u32) -> Seed {
    run.child(&format!("{host} process {number}"))
}

#[derive(Default)]
struct Machine {
    process: Option<Arc<Process>>,
    starts: u32,
    disk: Arc<MemoryDisk>,
    armed: Vec<Armed>,
}

pub(crate) struct Machines {
    core: Arc<Core>,
    seed: Seed,
    transport: Option<MakeTransport>,
    driver: Arc<Process>,
    machines: Mutex<BTreeMap<Host, Machine>>,
}

impl Machines {
    pub(crate) fn new(
        core: Arc<Core>,
        seed: Seed,
        hosts: &[Host],
        transport: Option<MakeTransport>,
    ) -> Self {
        let disk = Arc::new(MemoryDisk::default());
        let driver =
            Process::new(&core, Host::Driver, seed.child("driver"), disk, transport.as_ref());
        let machines = hosts.iter().map(|&host| (host, Machine::default())).collect();
        Self { core, seed, transport, driver, machines: Mutex::new(machines) }
    }

    fn process(&self, host: Host) -> Option<Arc<Process>> {
        self.machines.lock().get(&host)?.process.clone().filter(|process| process.is_alive())
    }
}

impl Engine for Machines {
    fn platform(&self) -> Platform {
        Platform::new(self.driver.clone())
    }

    fn is_running(&self, host: Host) -> bool {
        self.process(host).is_some()
    }

    fn start(&self, host: Host, program: Program) {
        assert!(!self.is_running(host), "{host} already runs a process");
        let mut machines = self.machines.lock();
        let machine = machines.get_mut(&host).expect("the host is in the configuration");
        machine.starts += 1;
        let seed = process_seed(self.seed, host, machine.starts);
        let process =
            Process::new(&self.core, host, seed, machine.disk.clone(), self.transport.as_ref());
        machine.armed.iter().for_each(|armed| process.failpoints().arm(armed.clone()));
        machine.process = Some(process.clone());
        let platform = Platform::new(process);
        platform.emit(RigEvent::ProcessStarted {});
        let spawn = move || _ = platform.spawn_boxed((program.main)(platform.clone()));
        self.core.backend.on_host(host, Box::new(spawn));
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
            process.emit_event(RigEvent::ProcessPaused { paused }.into());
            self.core.backend.calls_disturbed(host);
        }
    }

    fn arm(&self, host: Host, armed: Armed) {
        if let Some(process) = self.process(host) {
            process.failpoints().arm(armed.clone());
            if armed.loses_calls() {
                self.core.backend.calls_disturbed(host);
            }
        }
        if let Some(machine) = self.machines.lock().get_mut(&host) {
            machine.armed.push(armed);
        }
    }

    fn impair(&self, impairment: Impairment) {
        self.core.backend.impair(impairment);
    }

    fn heal(&self, step: StepId) {
        for machine in self.machines.lock().values_mut() {
            if machine.armed.extract_if(.., |armed| armed.step() == step).count() > 0
                && let Some(process) = &machine.process
            {
                process.failpoints().disarm(step);
            }
        }
        self.core.backend.heal(step);
    }

    fn rpcs(&self) -> u64 {
        self.core.rpcs.load(Ordering::Relaxed)
    }

    fn take_calls(&self) -> Vec<Call> {
        self.core.take_calls()
    }
}
