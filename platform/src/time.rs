//! Sleeps and timeouts. A thread that holds a [`SimulatedClock`] has that clock's time, and any other
//! has tokio's.
//!
//! tokio can pause its own clock, but each jump of that costs more than most of what happens after it.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::marker::PhantomData;
use std::ops::{Add, Sub};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use pin_project_lite::pin_project;
use shardstorm_types::Timestamp;
use slab::Slab;

/// Of so many sleeps that are over at once, one lets other tasks run. So an engine can see a loop that
/// never waits.
const SLEEPS_WITHOUT_YIELD: u64 = 128;
/// A timer is near if it is set for at most this many milliseconds, as a message's latency is.
const NEAR_MS: u64 = 100;

thread_local! {
    /// When the simulation began, and its time. `None` outside one.
    static TIME: Cell<Option<(Instant, Timestamp)>> = const { Cell::new(None) };
    static TIMERS: RefCell<Timers> = RefCell::default();
}

#[derive(Default)]
struct Timers {
    /// Most timers that fire are these, so they are kept out of the large heap.
    near: BinaryHeap<Reverse<Deadline>>,
    /// Most of these are timeouts that never fire. Their deadlines stay here until there are many.
    far: BinaryHeap<Reverse<Deadline>>,
    /// Each with its timer's number.
    wakers: Slab<(u64, Waker)>,
    set: u64,
    over_at_once: u64,
}

/// Timers of one time fire in the order in which they were set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Deadline {
    at: Timestamp,
    number: u64,
    place: usize,
}

impl Deadline {
    fn is_in(self, wakers: &Slab<(u64, Waker)>) -> bool {
        wakers.get(self.place).is_some_and(|&(number, _)| number == self.number)
    }
}

impl Timers {
    /// Returns the waker's place.
    fn set(&mut self, at: Timestamp, waker: Waker) -> usize {
        if self.far.len() > self.wakers.len() * 3 + 64 {
            self.far.retain(|Reverse(deadline)| deadline.is_in(&self.wakers));
        }
        self.set += 1;
        let place = self.wakers.insert((self.set, waker));
        let is_near = at.0 <= SimulatedClock::now().0 + NEAR_MS;
        let heap = if is_near { &mut self.near } else { &mut self.far };
        heap.push(Reverse(Deadline { at, number: self.set, place }));
        place
    }

    /// Fires those with the earliest deadline, and returns that.
    fn fire(&mut self) -> Option<Timestamp> {
        let mut fired_at = None;
        while let heap =
            if self.near.peek() > self.far.peek() { &mut self.near } else { &mut self.far }
            && let Some(&Reverse(next)) = heap.peek()
            && fired_at.is_none_or(|at| at == next.at)
        {
            heap.pop();
            if next.is_in(&self.wakers) {
                fired_at = Some(next.at);
                TIME.set(TIME.get().map(|(began, _)| (began, next.at)));
                self.wakers.remove(next.place).1.wake();
            }
        }
        fired_at
    }
}

/// Gives its thread a time that moves only when it is told to, in whole milliseconds.
pub struct SimulatedClock(PhantomData<*const ()>);

impl SimulatedClock {
    pub fn start() -> Self {
        assert!(TIME.get().is_none(), "a thread runs one simulation at a time");
        TIME.set(Some((Instant::now(), Timestamp::default())));
        Self(PhantomData)
    }

    /// Zero outside a simulation.
    #[inline]
    pub fn now() -> Timestamp {
        TIME.get().map(|(_, now)| now).unwrap_or_default()
    }

    /// Goes to the next deadline, and wakes the tasks that wait for it. Returns whether there was one.
    pub fn jump(&self) -> bool {
        TIMERS.with_borrow_mut(Timers::fire).is_some()
    }
}

impl Drop for SimulatedClock {
    fn drop(&mut self) {
        TIME.set(None);
        drop(TIMERS.take());
    }
}

/// A moment on this thread's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(tokio::time::Instant);

impl Instant {
    #[expect(clippy::disallowed_methods, reason = "this is the platform's clock")]
    pub fn now() -> Self {
        match TIME.get() {
            Some((began, now)) => began + Duration::from_millis(now.0),
            None => Self(tokio::time::Instant::now()),
        }
    }

    pub fn elapsed(self) -> Duration {
        Self::now() - self
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0 + time)
    }
}

/// Zero if the other is later.
impl Sub for Instant {
    type Output = Duration;

    fn sub(self, other: Self) -> Duration {
        self.0 - other.0
    }
}

pub struct Sleep(Timer);

enum Timer {
    Simulated {
        at: Timestamp,
        /// Once it has been set: the place of its waker, and the address in that.
        set: Option<(usize, usize)>,
    },
    Tokio(Pin<Box<tokio::time::Sleep>>),
}

pub fn sleep(time: Duration) -> Sleep {
    Sleep(match TIME.get() {
        Some((_, now)) => {
            let millis = time.as_secs().saturating_mul(1000);
            let millis = millis.saturating_add(time.subsec_nanos().div_ceil(1_000_000).into());
            Timer::Simulated { at: Timestamp(now.0.saturating_add(millis)), set: None }
        }
        None => Timer::Tokio(Box::pin(tokio::time::sleep(time))),
    })
}

pub fn sleep_until(at: Instant) -> Sleep {
    sleep(at - Instant::now())
}

impl Sleep {
    /// Ends after `time` from now instead. The task that waits for it goes on waiting.
    pub fn restart(&mut self, time: Duration) {
        if let Timer::Tokio(timer) = &mut self.0 {
            return timer.as_mut().reset((Instant::now() + time).0);
        }
        let waiter = self.unset();
        *self = sleep(time);
        if let Some(waker) = waiter
            && Pin::new(self).poll(&mut Context::from_waker(&waker)).is_ready()
        {
            waker.wake();
        }
    }

    /// Returns the waker, if it was waiting.
    fn unset(&mut self) -> Option<Waker> {
        let Timer::Simulated { at, set } = &mut self.0 else { return None };
        let (place, _) = set.take().filter(|_| TIME.get().is_some_and(|(_, now)| now < *at))?;
        Some(TIMERS.with_borrow_mut(|timers| timers.wakers.remove(place).1))
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let (at, set) = match &mut self.0 {
            Timer::Simulated { at, set } => (*at, set),
            Timer::Tokio(timer) => return timer.as_mut().poll(cx),
        };
        let (is_over, waker) = (at <= SimulatedClock::now(), cx.waker().data() as usize);
        match *set {
            Some(_) if is_over => Poll::Ready(()),
            Some((_, known)) if known == waker => Poll::Pending,
            None if is_over => TIMERS.with_borrow_mut(|timers| {
                timers.over_at_once += 1;
                if !timers.over_at_once.is_multiple_of(SLEEPS_WITHOUT_YIELD) {
                    return Poll::Ready(());
                }
                cx.waker().wake_by_ref();
                Poll::Pending
            }),
            _ => TIMERS.with_borrow_mut(|timers| {
                if let Some((place, _)) = *set {
                    timers.wakers.remove(place);
                }
                *set = Some((timers.set(at, cx.waker().clone()), waker));
                Poll::Pending
            }),
        }
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.unset();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedOut;

pin_project! {
    pub struct Timeout<F> {
        #[pin]
        work: F,
        limit: Sleep,
    }
}

/// Gives `work` up after `limit`. A tie goes to the work.
pub fn timeout<F: Future>(limit: Duration, work: F) -> Timeout<F> {
    Timeout { work, limit: sleep(limit) }
}

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, TimedOut>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        match this.work.poll(cx) {
            Poll::Ready(result) => Poll::Ready(Ok(result)),
            Poll::Pending => Pin::new(this.limit).poll(cx).map(|()| Err(TimedOut)),
        }
    }
}

/// Gives hyper this thread's clock.
pub(crate) struct HyperTimer;

impl hyper::rt::Sleep for Sleep {}

impl hyper::rt::Timer for HyperTimer {
    fn sleep(&self, time: Duration) -> Pin<Box<dyn hyper::rt::Sleep>> {
        Box::pin(sleep(time))
    }

    fn sleep_until(&self, at: std::time::Instant) -> Pin<Box<dyn hyper::rt::Sleep>> {
        Box::pin(sleep_until(Instant(at.into())))
    }

    fn now(&self) -> std::time::Instant {
        Instant::now().0.into()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::task::Wake;

    use parking_lot::Mutex;

    use super::*;

    type Log = Arc<Mutex<Vec<(char, u64)>>>;

    struct Named(char, Log);

    impl Wake for Named {
        fn wake(self: Arc<Self>) {
            self.1.lock().push((self.0, SimulatedClock::now().0));
        }
    }

    fn waiting(name: char, micros: u64, log: &Log) -> Sleep {
        let (mut timer, waker) =
            (sleep(Duration::from_micros(micros)), Arc::new(Named(name, log.clone())).into());
        assert!(Pin::new(&mut timer).poll(&mut Context::from_waker(&waker)).is_pending());
        timer
    }

    #[test]
    fn timers_fire_by_deadline_and_then_in_order_unless_they_are_dropped_or_restarted() {
        let (clock, log) = (SimulatedClock::start(), Log::default());
        let _kept = [waiting('a', 5000, &log), waiting('b', 4001, &log), waiting('c', 1000, &log)];
        drop(waiting('d', 2000, &log));
        let [mut later, mut now] = [waiting('e', 3000, &log), waiting('f', 3000, &log)];
        later.restart(Duration::from_millis(9));
        now.restart(Duration::ZERO);
        while clock.jump() {}
        assert_eq!(*log.lock(), [('f', 0), ('c', 1), ('a', 5), ('b', 5), ('e', 9)]);
    }
}
