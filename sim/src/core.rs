//! What the processes on one thread share, whichever engine they run on.

use std::any::Any;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use shardstorm_platform::{Connection, Latch, Listener, Parking, first_of};
use shardstorm_types::event::NodeEvent;
use shardstorm_types::{Address, Call, Event, Host, NodeId, Record, StepId, Timestamp};

use crate::{Impairment, Sink, log};

/// Far more than a cluster of the largest allowed size needs within one millisecond.
const POLLS_OF_A_SPIN: u64 = 1 << 22;

pub(crate) type Panic = Box<dyn Any + Send>;
pub(crate) type Opening<T> = BoxFuture<'static, io::Result<Box<T>>>;

/// The part in which the engines differ: the clock and the network.
pub(crate) trait Backend: Send + Sync {
    fn now(&self) -> Timestamp;
    fn listen(&self, host: Host) -> Opening<dyn Listener>;
    fn dial(&self, host: Host, address: &Address) -> Opening<dyn Connection>;
    fn impair(&self, impairment: Impairment);
    fn heal(&self, step: StepId);

    fn address(&self, host: Host) -> Address {
        host.address()
    }

    /// Calls `spawn` where the tasks that it spawns run on `host`.
    fn on_host(&self, _host: Host, spawn: Box<dyn FnOnce() + Send>) {
        spawn();
    }

    /// Whether its tasks run on [`crate::executor`], and not on tokio.
    fn has_own_executor(&self) -> bool {
        false
    }

    fn parking(&self) -> Parking {
        Parking::Off
    }

    /// The host's process has been frozen or thawed, or has begun to lose calls.
    fn calls_disturbed(&self, _host: Host) {}

    /// A task has just run up to its next wait.
    fn task_yielded(&self, _core: &Core) {}
}

pub(crate) struct Core {
    pub(crate) backend: Arc<dyn Backend>,
    sink: Sink,
    pub(crate) varies_timing: bool,

    /// Still set after a panic that came from the sink and not from the service that called it.
    pub(crate) in_sink: AtomicBool,
    rig_panic: Mutex<Option<Panic>>,
    rig_failed: Latch,
    /// The runtime drops the remaining tasks in no fixed order, so nothing is recorded then.
    pub(crate) over: Latch,
    /// Where each node registered, so that logs can call it by its host.
    pub(crate) hosts: Mutex<BTreeMap<NodeId, Host>>,
    pub(crate) rpcs: AtomicU64,
    polls: AtomicU64,
    /// The time when `polls` last was a multiple of [`POLLS_OF_A_SPIN`].
    polled_at: AtomicU64,
    pub(crate) calls: Option<Mutex<Vec<Call>>>,
}

impl Core {
    pub(crate) fn new(
        backend: Arc<dyn Backend>,
        sink: Sink,
        keeps_calls: bool,
        varies_timing: bool,
    ) -> Arc<Self> {
        Arc::new(Self {
            backend,
            sink,
            varies_timing,
            in_sink: AtomicBool::new(false),
            rig_panic: Mutex::default(),
            rig_failed: Latch::default(),
            over: Latch::default(),
            hosts: Mutex::default(),
            rpcs: AtomicU64::new(0),
            polls: AtomicU64::new(0),
            polled_at: AtomicU64::new(0),
            calls: keeps_calls.then(Mutex::default),
        })
    }

    /// Runs `work` unless a task of the rig panics first, and then ends the recording.
    pub(crate) async fn drive<T>(&self, work: impl Future<Output = T>) -> Result<T, Panic> {
        let failed = async {
            self.rig_failed.wait().await;
            Err(self.rig_panic.lock().take().expect("the panic is stored before the latch opens"))
        };
        let result = first_of(failed, async { Ok(work.await) }).await;
        self.over.open();
        result
    }

    pub(crate) fn fail(&self, panic: Panic) {
        self.rig_panic.lock().get_or_insert(panic);
        self.rig_failed.open();
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.backend.now()
    }

    pub(crate) fn take_calls(&self) -> Vec<Call> {
        self.calls.as_ref().map(|calls| std::mem::take(&mut *calls.lock())).unwrap_or_default()
    }

    /// Counts one poll of a task. The clock moves only when all tasks wait, so one that never
    /// does would keep the run from ending.
    pub(crate) fn poll_shows_spin(&self) -> bool {
        (self.polls.fetch_add(1, Ordering::Relaxed) + 1).is_multiple_of(POLLS_OF_A_SPIN)
            && self.polled_at.swap(self.now().0, Ordering::Relaxed) == self.now().0
    }

    pub(crate) fn emit(&self, host: Host, event: Event) {
        if self.over.is_open() || self.rig_failed.is_open() {
            return;
        }
        let at = self.now();
        match &event {
            Event::Node(NodeEvent::Registered { node }) => {
                _ = self.hosts.lock().insert(*node, host)
            }
            Event::Rig(event) => log::rig_event(at, host, event),
            _ => {}
        }
        self.in_sink.store(true, Ordering::Relaxed);
        (self.sink)(Record { at, host, event });
        self.in_sink.store(false, Ordering::Relaxed);
    }
}
