//! Runs the tasks of a simulation on one thread, in the order in which they were woken. Whenever all
//! of them wait, the clock jumps to the next timer.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use shardstorm_platform::time::SimulatedClock;
use shardstorm_platform::{Abort, TaskHandle};
use slab::Slab;

/// The driver borrows from its caller, so it has no place among the tasks.
const DRIVER: usize = usize::MAX;

thread_local! {
    static TASKS: RefCell<Slab<Option<Spawned>>> = RefCell::default();
    static WOKEN: RefCell<VecDeque<Arc<Signal>>> = RefCell::default();
}

struct Spawned {
    task: Pin<Box<dyn Future<Output = ()>>>,
    signal: Arc<Signal>,
    waker: Waker,
}

/// What wakes or aborts one task. Only its own thread uses it.
struct Signal {
    place: usize,
    /// Stays set once the task has ended, so that it wakes no other in its place.
    is_woken: AtomicBool,
    has_ended: AtomicBool,
    is_aborted: AtomicBool,
}

impl Signal {
    fn woken(place: usize) -> Arc<Self> {
        let [is_woken, has_ended, is_aborted] = Default::default();
        let signal = Arc::new(Self { place, is_woken, has_ended, is_aborted });
        signal.wake_by_ref();
        signal
    }

    fn end(&self) {
        self.is_woken.store(true, Ordering::Relaxed);
        self.has_ended.store(true, Ordering::Relaxed);
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        if !self.is_woken.load(Ordering::Relaxed) {
            self.is_woken.store(true, Ordering::Relaxed);
            WOKEN.with_borrow_mut(|woken| woken.push_back(self));
        }
    }
}

impl Abort for Signal {
    fn abort(self: Arc<Self>) {
        self.is_aborted.store(true, Ordering::Relaxed);
        self.wake();
    }
}

/// Must be called inside [`block_on`].
pub(crate) fn spawn(task: impl Future<Output = ()> + 'static) -> TaskHandle {
    TASKS.with_borrow_mut(|tasks| {
        let signal = Signal::woken(tasks.vacant_key());
        let waker = signal.clone().into();
        tasks.insert(Some(Spawned { task: Box::pin(task), signal: signal.clone(), waker }));
        TaskHandle(signal)
    })
}

/// Drops the tasks that are left, also while a panic unwinds.
struct Simulation(SimulatedClock);

impl Drop for Simulation {
    fn drop(&mut self) {
        // A task that is dropped can spawn another.
        while let Some(left) = Some(TASKS.take()).filter(|left| !left.is_empty()) {
            left.iter().flat_map(|(_, own)| own).for_each(|own| own.signal.end());
        }
        WOKEN.take();
    }
}

/// Runs a simulation until its `driver` ends.
pub(crate) fn block_on<T>(driver: impl Future<Output = T>) -> T {
    let simulation = Simulation(SimulatedClock::start());
    let (mut driver, waker) = (pin!(driver), Signal::woken(DRIVER).into());
    loop {
        let Some(signal) = WOKEN.with_borrow_mut(VecDeque::pop_front) else {
            assert!(simulation.0.jump(), "the driver waits for what nothing can bring");
            continue;
        };
        if signal.has_ended.load(Ordering::Relaxed) {
            continue;
        }
        signal.is_woken.store(false, Ordering::Relaxed);
        if signal.place != DRIVER {
            take_turn(&signal);
        } else if let Poll::Ready(result) = driver.as_mut().poll(&mut Context::from_waker(&waker)) {
            signal.end();
            return result;
        }
    }
}

fn take_turn(signal: &Signal) {
    // It is taken out, because it may spawn others.
    let own = TASKS.with_borrow_mut(|tasks| tasks[signal.place].take());
    let mut own = own.expect("a task that has not ended keeps its place");
    if signal.is_aborted.load(Ordering::Relaxed)
        || own.task.as_mut().poll(&mut Context::from_waker(&own.waker)).is_ready()
    {
        signal.end();
        TASKS.with_borrow_mut(|tasks| tasks.remove(signal.place));
    } else {
        TASKS.with_borrow_mut(|tasks| tasks[signal.place] = Some(own));
    }
}
