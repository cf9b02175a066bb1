//! The wire, and the task that delivers each message.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_platform::time::{SimulatedClock, Sleep, sleep};
use shardstorm_types::event::RigEvent;
use shardstorm_types::{Address, Host, StepId, Timestamp};

use crate::EngineConfig;
use crate::core::Core;
use crate::wire::{LinkId, Payload, Wire};

pub(super) struct Network<M> {
    hosts: BTreeMap<Address, Host>,
    connections: AtomicU64,
    /// `None` once the run is over.
    carrier: Mutex<Option<Carrier<M>>>,
}

struct Carrier<M> {
    wire: Wire<M>,
    /// Senders move this themselves, so that the delivering task wakes only for an arrival.
    timer: Sleep,
    /// `None` while nothing is due.
    timer_at: Option<Timestamp>,
    is_delivering: bool,
}

/// Empties the wire when the delivering task ends, since messages and the network own each other.
struct Delivering<M>(Arc<Network<M>>);

impl<M> Drop for Delivering<M> {
    fn drop(&mut self) {
        // Dropped outside the lock, because a dropped call sends a cancellation.
        let carrier = self.0.carrier.lock().take();
        drop(carrier);
    }
}

/// Longer than any run.
const NEVER: Duration = Duration::from_secs(365 * 86_400);

impl<M: Payload> Network<M> {
    pub(super) fn new(config: &EngineConfig) -> Self {
        let wire = Wire::new(config.seed, config.latency);
        let carrier = Carrier { wire, timer: sleep(NEVER), timer_at: None, is_delivering: false };
        Self {
            hosts: config.hosts.iter().map(|&host| (host.address(), host)).collect(),
            connections: AtomicU64::new(0),
            carrier: Mutex::new(Some(carrier)),
        }
    }

    pub(super) fn host_at(&self, address: &Address) -> Option<Host> {
        self.hosts.get(address).copied()
    }

    pub(super) fn next_connection_id(&self) -> u64 {
        self.connections.fetch_add(1, Ordering::Relaxed)
    }

    /// `None` once the run is over.
    pub(super) fn with_wire<T>(&self, work: impl FnOnce(&mut Wire<M>) -> T) -> Option<T> {
        self.carrier.lock().as_mut().map(|carrier| work(&mut carrier.wire))
    }

    /// For work that may put messages on the wire.
    fn launch(&self, work: impl FnOnce(&mut Wire<M>, Timestamp)) {
        let mut carrier = self.carrier.lock();
        let Some(own) = carrier.as_mut() else {
            drop(carrier);
            return drop(work);
        };
        let now = SimulatedClock::now();
        work(&mut own.wire, now);
        let due = if own.wire.newly_hit.is_empty() { own.wire.next_arrival() } else { Some(now) };
        if let Some(due) =
            due.filter(|&due| !own.is_delivering && own.timer_at.is_none_or(|at| due < at))
        {
            own.timer_at = Some(due);
            own.timer.restart(due.since(now));
        }
    }

    /// With no `latency`, the link draws one.
    pub(super) fn send(&self, link: LinkId, message: M, latency: Option<Duration>) {
        self.launch(|wire, now| match latency {
            Some(latency) => wire.send_with_latency(link, message, latency, now),
            None => wire.send(link, message, now),
        });
    }

    pub(super) fn heal(&self, step: StepId) {
        self.launch(|wire, now| wire.heal(step, now));
    }

    /// Delivers messages for as long as the simulation runs.
    pub(super) fn carry(
        self: Arc<Self>,
        core: Arc<Core>,
        deliver: fn(M),
    ) -> impl Future<Output = ()> {
        let delivering = Delivering(self);
        poll_fn(move |cx| {
            while let Some(message) = delivering.0.next_message(&core, cx) {
                deliver(message);
            }
            Poll::Pending
        })
    }

    /// If no message has arrived, this sets the timer for the next.
    fn next_message(&self, core: &Core, cx: &mut Context<'_>) -> Option<M> {
        let mut carrier = self.carrier.lock();
        let carrier = carrier.as_mut()?;
        for step in carrier.wire.newly_hit.drain(..) {
            core.emit(Host::Driver, RigEvent::StepTookEffect { step }.into());
        }
        let now = SimulatedClock::now();
        let message = carrier.wire.take_arrived(now);
        carrier.is_delivering = message.is_some();
        if message.is_none() {
            carrier.timer_at = carrier.wire.next_arrival();
            carrier.timer = sleep(carrier.timer_at.map_or(NEVER, |due| due.since(now)));
            let registered = Pin::new(&mut carrier.timer).poll(cx);
            assert!(registered.is_pending(), "what is due has been delivered");
        }
        message
    }
}
