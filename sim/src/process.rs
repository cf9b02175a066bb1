//! A process as its thread sees it: a set of tasks that can be frozen or killed together.

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker, ready};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use shardstorm_platform::grpc::CallTransport;
use shardstorm_platform::time::{Sleep, sleep};
use shardstorm_platform::{
    Connection, Disk, Failpoints, Latch, Listener, Parking, ProcessApi, TaskHandle,
};
use shardstorm_types::event::{Exit, RigEvent};
use shardstorm_types::{Address, Call, Event, Host, NodeId, Seed, Timestamp};

use crate::backlog::BacklogListener;
use crate::core::{Core, Panic};
use crate::executor;
use crate::jitter::{Detour, Jitter};

/// Gives a process what its calls go through in place of sockets.
pub(crate) type MakeTransport = Box<dyn Fn(Weak<Process>) -> Box<dyn CallTransport> + Send + Sync>;

pub(crate) struct Process {
    this: Weak<Self>,
    core: Arc<Core>,
    host: Host,
    seed: Seed,
    disk: Arc<dyn Disk>,
    failpoints: Failpoints,
    transport: Option<Box<dyn CallTransport>>,
    stop_signal: Latch,
    tasks: Mutex<Tasks>,
    /// Says what `tasks` does, to each poll and event, with no lock.
    is_running: AtomicBool,
    /// With none, its timing is plain.
    jitter: Option<Mutex<Jitter>>,
    thaws: Arc<AtomicU32>,
}

#[derive(Default)]
struct Tasks {
    state: State,
    spawned: u64,
    /// By spawn order. A crash aborts them in that order, which fixes the order of their drops.
    handles: BTreeMap<u64, TaskHandle>,
}

#[derive(Default)]
enum State {
    #[default]
    Running,
    /// Holds the tasks that were woken meanwhile.
    Paused(Vec<Waker>),
    Ended,
}

fn is_rig(host: Host) -> bool {
    matches!(host, Host::Driver | Host::Proxy)
}

impl Process {
    pub(crate) fn new(
        core: &Arc<Core>,
        host: Host,
        seed: Seed,
        disk: Arc<dyn Disk>,
        transport: Option<&MakeTransport>,
    ) -> Arc<Self> {
        let reporter = core.clone();
        let on_first_hit =
            move |step| reporter.emit(host, RigEvent::StepTookEffect { step }.into());
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            core: core.clone(),
            host,
            seed,
            disk,
            failpoints: Failpoints::new(seed.to_string(), on_first_hit),
            transport: transport.map(|make| make(this.clone())),
            stop_signal: Latch::default(),
            tasks: Mutex::default(),
            is_running: AtomicBool::new(true),
            jitter: (core.varies_timing && !is_rig(host)).then(|| Mutex::new(Jitter::new(seed))),
            thaws: Arc::default(),
        })
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.is_running() || !matches!(self.tasks.lock().state, State::Ended)
    }

    /// Alive, and not frozen.
    pub(crate) fn is_running(&self) -> bool {
        self.is_running.load(Ordering::Relaxed)
    }

    /// Runs some of this process's code. A panic in it ends the process, and gives `None`.
    pub(crate) fn catch_panic<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        catch_unwind(AssertUnwindSafe(work)).map_err(|panic| self.handle_panic(panic)).ok()
    }

    pub(crate) fn set_paused(&self, paused: bool) {
        let mut tasks = self.tasks.lock();
        match &mut tasks.state {
            State::Running if paused => tasks.state = State::Paused(Vec::new()),
            State::Paused(woken) if !paused => {
                woken.drain(..).for_each(Waker::wake);
                tasks.state = State::Running;
                self.thaws.fetch_add(1, Ordering::Relaxed);
            }
            _ => {}
        }
        self.is_running.store(matches!(tasks.state, State::Running), Ordering::Relaxed);
    }

    /// Draws whether a request that arrives during a freeze will start even if its caller gives up.
    /// In Go that is a race, which the request mostly wins.
    pub(crate) fn starts_abandoned_request(&self) -> bool {
        self.jitter.as_ref().is_some_and(|jitter| jitter.lock().random.chance(0.75))
    }

    fn handle_spin(&self) {
        if is_rig(self.host) {
            return self.handle_panic(Box::new(format!("the {} spun", self.host)));
        }
        self.emit_event(RigEvent::Spun {}.into());
        self.exit(Exit::Killed);
    }

    fn handle_panic(&self, panic: Panic) {
        if is_rig(self.host) || self.core.in_sink.load(Ordering::Relaxed) {
            return self.core.fail(panic);
        }
        let text = panic.downcast_ref::<&str>().map(|text| (*text).to_owned());
        let message = text.or_else(|| panic.downcast_ref::<String>().cloned()).unwrap_or_default();
        self.emit_event(RigEvent::Panicked { message }.into());
        self.exit(Exit::Panicked);
    }
}

impl ProcessApi for Process {
    fn now(&self) -> Timestamp {
        self.core.now()
    }

    fn host(&self) -> Host {
        self.host
    }

    fn host_of(&self, node: NodeId) -> Option<Host> {
        self.core.hosts.lock().get(&node).copied()
    }

    fn seed(&self) -> Seed {
        self.seed
    }

    fn address(&self) -> Address {
        self.core.backend.address(self.host)
    }

    #[expect(clippy::disallowed_methods, reason = "this is the platform's spawn")]
    fn spawn_boxed(&self, future: BoxFuture<'static, ()>) -> TaskHandle {
        let process = self.this.upgrade().expect("the caller holds the process");
        let number = {
            let mut tasks = self.tasks.lock();
            tasks.spawned += 1;
            tasks.spawned
        };
        // Without the lock: a runtime that is shutting down drops the task right here.
        let task = Task { process, number, future, delay: None };
        let handle = match self.core.backend.has_own_executor() {
            true => executor::spawn(task),
            false => TaskHandle(Arc::new(tokio::spawn(task).abort_handle())),
        };
        if !self.core.over.is_open() {
            self.tasks.lock().handles.insert(number, handle.clone());
        }
        handle
    }

    fn listen(&self) -> BoxFuture<'static, io::Result<Box<dyn Listener>>> {
        let listening = self.core.backend.listen(self.host);
        if self.jitter.is_none() {
            return listening;
        }
        let thaws = self.thaws.clone();
        Box::pin(async move {
            Ok(Box::new(BacklogListener { inner: listening.await?, thaws }) as Box<dyn Listener>)
        })
    }

    fn dial(&self, address: &Address) -> BoxFuture<'static, io::Result<Box<dyn Connection>>> {
        self.core.backend.dial(self.host, address)
    }

    fn call_transport(&self) -> Option<&dyn CallTransport> {
        self.transport.as_deref()
    }

    fn parking(&self) -> Parking {
        self.core.backend.parking()
    }

    fn jitters_ticks(&self) -> bool {
        self.jitter.is_some()
    }

    fn disk(&self) -> Arc<dyn Disk> {
        self.disk.clone()
    }

    fn stop_signal(&self) -> &Latch {
        &self.stop_signal
    }

    fn exit(&self, exit: Exit) {
        self.emit_event(RigEvent::ProcessEnded { exit }.into());
        let ended = Tasks { state: State::Ended, ..Tasks::default() };
        let tasks = std::mem::replace(&mut *self.tasks.lock(), ended);
        self.is_running.store(false, Ordering::Relaxed);
        tasks.handles.values().for_each(TaskHandle::abort);
    }

    fn emit_event(&self, event: Event) {
        if self.is_alive() {
            self.core.emit(self.host, event);
        }
    }

    fn failpoints(&self) -> &Failpoints {
        &self.failpoints
    }

    fn call_ended(&self, method: &str, peer: &Address, began_at: Timestamp) {
        self.core.rpcs.fetch_add(1, Ordering::Relaxed);
        if let Some(calls) = &self.core.calls {
            let (host, peer, ended_at) = (self.host, peer.clone(), self.now());
            calls.lock().push(Call { host, peer, method: method.to_owned(), began_at, ended_at });
        }
    }
}

/// Runs a future only while its process does, and catches the panics of its code.
struct Task {
    process: Arc<Process>,
    number: u64,
    future: BoxFuture<'static, ()>,
    delay: Option<Sleep>,
}

impl Task {
    /// Ready once the task may run.
    fn poll_detour(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.delay.is_none() {
            match self.process.jitter.as_ref().and_then(|jitter| jitter.lock().detour()) {
                None => return Poll::Ready(()),
                Some(Detour::Yield) => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Some(Detour::Delay(time)) => self.delay = Some(sleep(time)),
            }
        }
        ready!(Pin::new(self.delay.as_mut().expect("it has just been set")).poll(cx));
        self.delay = None;
        Poll::Ready(())
    }
}

impl Future for Task {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if !self.process.is_running() {
            let State::Paused(woken) = &mut self.process.tasks.lock().state else {
                return Poll::Ready(());
            };
            woken.push(cx.waker().clone());
            return Poll::Pending;
        }
        ready!(self.poll_detour(cx));
        if self.process.core.poll_shows_spin() {
            self.process.handle_spin();
            return Poll::Ready(());
        }
        let Self { process, future, .. } = &mut *self;
        let polled = process.catch_panic(|| future.as_mut().poll(cx)).unwrap_or(Poll::Ready(()));
        self.process.core.backend.task_yielded(&self.process.core);
        polled
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let _handle = self.process.tasks.lock().handles.remove(&self.number);
    }
}
