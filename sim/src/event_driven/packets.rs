//! Moves turmoil-net's packets between the hosts' kernels and the wire.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::Duration;

use shardstorm_platform::time::sleep;
use shardstorm_types::event::RigEvent;
use shardstorm_types::{Host, Timestamp};
use turmoil_net::{Packet, TcpFlags, TcpSegment, Transport};

use super::EventDriven;
use crate::core::Core;
use crate::wire::Payload;

impl Payload for Packet {
    fn is_bare_ack(&self) -> bool {
        let ack_only = TcpFlags { ack: true, ..TcpFlags::default() };
        matches!(&self.payload, Transport::Tcp(tcp) if tcp.flags == ack_only && tcp.payload.is_empty())
    }

    fn resets(&self) -> Option<(Self, Self)> {
        let Transport::Tcp(tcp) = &self.payload else { return None };
        let reset = |src, src_port, dst, dst_port| {
            let flags = TcpFlags { rst: true, ..TcpFlags::default() };
            let tcp = TcpSegment { src_port, dst_port, flags, payload: Default::default(), ..*tcp };
            Packet { src, dst, ttl: self.ttl, payload: Transport::Tcp(tcp) }
        };
        Some((
            reset(self.src, tcp.src_port, self.dst, tcp.dst_port),
            reset(self.dst, tcp.dst_port, self.src, tcp.src_port),
        ))
    }
}

/// Moves packets between the hosts' kernels for as long as the simulation runs.
pub(super) async fn carry(backend: &EventDriven, core: &Core) {
    let mut outgoing = Vec::new();
    let mut timer = sleep(Duration::ZERO);
    let mut deadline = None;
    loop {
        let next_arrival = exchange(backend, core, &mut outgoing);
        if let Some(at) = next_arrival.filter(|&at| Some(at) != deadline) {
            timer.restart(at.since(core.now()));
        }
        deadline = next_arrival;
        let mut touched = pin!(backend.network.touched.notified());
        poll_fn(|cx| {
            let is_due = deadline.is_some() && Pin::new(&mut timer).poll(cx).is_ready();
            if is_due { Poll::Ready(()) } else { touched.as_mut().poll(cx) }
        })
        .await;
    }
}

/// Delivers what has arrived, and takes what the kernels send, until both are done. Returns the
/// time of the next arrival.
fn exchange(backend: &EventDriven, core: &Core, outgoing: &mut Vec<Packet>) -> Option<Timestamp> {
    let now = core.now();
    let kernels = backend.network.kernels.lock();
    let kernels = kernels.as_ref().expect("the network is entered while tasks run");
    let mut wire = backend.network.wire.lock();
    let mut streams = backend.network.streams.lock();
    let mut must_sweep = backend.network.is_touched.swap(false, Ordering::Relaxed);
    loop {
        while let Some(packet) = wire.take_arrived(now) {
            must_sweep |= streams.arrived(&packet);
            kernels.deliver(packet);
        }
        if !std::mem::take(&mut must_sweep) {
            break;
        }
        kernels.egress_all(outgoing);
        for packet in outgoing.drain(..) {
            streams.sent(&packet);
            let link =
                wire.link(backend.network.host_at(packet.src), backend.network.host_at(packet.dst));
            wire.send(link, packet, now);
        }
    }
    for step in wire.newly_hit.drain(..) {
        core.emit(Host::Driver, RigEvent::StepTookEffect { step }.into());
    }
    wire.next_arrival()
}
