//! When each packet arrives.
//!
//! The wire shows what an application sees of TCP, and leaves out how TCP gets there. Packets
//! between two hosts stay in order, a cut link holds them until it heals, and loss is delay.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::time::Duration;

use shardstorm_types::event::LinkHarm;
use shardstorm_types::{Host, Random, Seed, StepId, Timestamp};
use slab::Slab;

use crate::{Impairment, LinkEffect};

/// Linux's least retransmission timeout. It doubles with each further loss of the packet.
const RETRANSMIT_AFTER: Duration = Duration::from_millis(200);
const MAX_RETRANSMISSIONS: u32 = 5;

/// What the wire needs to know of the things that it carries.
pub(crate) trait Payload: Sized {
    /// An ACK only opens the sender's window. It takes no time, and no fault holds it.
    fn is_bare_ack(&self) -> bool {
        false
    }

    /// Messages with one value here that are sent at one instant travel as one packet.
    fn stream(&self) -> Option<u64> {
        None
    }

    /// The two packets that end this packet's connection: for its receiver, and for its sender.
    fn resets(&self) -> Option<(Self, Self)>;
}

/// One direction between two hosts.
#[derive(Clone, Copy)]
pub(crate) struct LinkId(usize);

pub(crate) struct Wire<P> {
    seed: Seed,
    latency: (Duration, Duration),
    link_ids: BTreeMap<(Host, Host), LinkId>,
    links: Vec<Link<P>>,
    impairments: Vec<Active>,
    /// By arrival time and then by the order of sending, each with its place in `packets`.
    in_flight: BinaryHeap<Reverse<(Timestamp, u64, usize)>>,
    packets: Slab<P>,
    sent: u64,
    /// Steps that have just touched their first packet.
    pub(crate) newly_hit: Vec<StepId>,
}

struct Link<P> {
    from: Host,
    to: Host,
    random: Random,
    last_arrival: Timestamp,
    /// The time and the stream of the last packet that left.
    last_sent: Option<(Timestamp, u64)>,
    held: VecDeque<P>,
}

struct Active {
    impairment: Impairment,
    was_hit: bool,
}

impl<P> Link<P> {
    fn is_under(&self, active: &Active) -> bool {
        active.impairment.covers(self.from, self.to)
    }
}

impl<P: Payload> Wire<P> {
    pub(crate) fn new(seed: Seed, latency: (Duration, Duration)) -> Self {
        Self {
            seed,
            latency,
            link_ids: Default::default(),
            links: Vec::new(),
            impairments: Vec::new(),
            in_flight: Default::default(),
            packets: Slab::new(),
            sent: 0,
            newly_hit: Vec::new(),
        }
    }

    pub(crate) fn link(&mut self, from: Host, to: Host) -> LinkId {
        *self.link_ids.entry((from, to)).or_insert_with(|| {
            self.links.push(Link {
                from,
                to,
                random: self.seed.stream(&format!("link {from} {to}")),
                last_arrival: Timestamp::default(),
                last_sent: None,
                held: VecDeque::new(),
            });
            LinkId(self.links.len() - 1)
        })
    }

    pub(crate) fn impair(&mut self, impairment: Impairment) {
        self.impairments.push(Active { impairment, was_hit: false });
    }

    pub(crate) fn heal(&mut self, step: StepId, now: Timestamp) {
        if self.impairments.extract_if(.., |active| active.impairment.step == step).count() == 0 {
            return;
        }
        for link in self.link_ids.values().copied().collect::<Vec<_>>() {
            for packet in std::mem::take(&mut self.links[link.0].held) {
                self.send(link, packet, now);
            }
        }
    }

    pub(crate) fn is_impaired(&self, link: LinkId) -> bool {
        self.impairments.iter().any(|active| self.links[link.0].is_under(active))
    }

    pub(crate) fn draw_latency(&mut self, link: LinkId) -> Duration {
        self.links[link.0].random.duration(self.latency.0, self.latency.1)
    }

    pub(crate) fn send(&mut self, link: LinkId, packet: P, now: Timestamp) {
        let stream = packet.stream().map(|stream| (now, stream));
        if packet.is_bare_ack() || (stream.is_some() && self.links[link.0].last_sent == stream) {
            return self.depart(link, packet, now);
        }
        let latency = self.draw_latency(link);
        self.send_with_latency(link, packet, latency, now);
    }

    pub(crate) fn send_with_latency(
        &mut self,
        id: LinkId,
        packet: P,
        latency: Duration,
        now: Timestamp,
    ) {
        let link = &mut self.links[id.0];
        link.last_sent = packet.stream().map(|stream| (now, stream));
        let (mut delay, mut is_cut, mut is_reset) = (latency, !link.held.is_empty(), false);
        for active in &mut self.impairments {
            if !link.is_under(active) {
                continue;
            }
            let before = (delay, is_cut, is_reset);
            match active.impairment.effect {
                LinkEffect::Cut | LinkEffect::Loss(1.0..) => is_cut = true,
                LinkEffect::Delay(low, high) => delay += link.random.duration(low, high),
                LinkEffect::Loss(chance) => delay += retransmissions(&mut link.random, chance),
                LinkEffect::Reset(chance) => is_reset |= link.random.chance(chance),
            }
            if (delay, is_cut, is_reset) != before && !std::mem::replace(&mut active.was_hit, true)
            {
                self.newly_hit.push(active.impairment.step);
            }
        }
        if is_cut {
            link.last_sent = None;
            return link.held.push_back(packet);
        }
        match is_reset.then(|| packet.resets()).flatten() {
            Some((to_receiver, to_sender)) => {
                self.depart(id, to_sender, now + delay);
                self.depart(id, to_receiver, now + delay);
            }
            None => self.depart(id, packet, now + delay),
        }
    }

    /// The packet arrives at `earliest`, unless it has to wait for those ahead of it.
    fn depart(&mut self, link: LinkId, packet: P, earliest: Timestamp) {
        let link = &mut self.links[link.0];
        if !link.held.is_empty() {
            return link.held.push_back(packet);
        }
        link.last_arrival = link.last_arrival.max(earliest);
        self.sent += 1;
        self.in_flight.push(Reverse((link.last_arrival, self.sent, self.packets.insert(packet))));
    }

    pub(crate) fn take_arrived(&mut self, now: Timestamp) -> Option<P> {
        self.next_arrival().filter(|&at| at <= now)?;
        self.in_flight.pop().map(|Reverse((.., place))| self.packets.remove(place))
    }

    pub(crate) fn next_arrival(&self) -> Option<Timestamp> {
        self.in_flight.peek().map(|&Reverse((arrival, ..))| arrival)
    }
}

impl LinkEffect {
    pub fn harm(self) -> LinkHarm {
        match self {
            Self::Cut | Self::Loss(1.0..) => LinkHarm::Cuts,
            Self::Reset(_) => LinkHarm::Resets,
            Self::Delay(_, high) => LinkHarm::Delays(high),
            Self::Loss(_) => LinkHarm::Delays(RETRANSMIT_AFTER * ((1 << MAX_RETRANSMISSIONS) - 1)),
        }
    }
}

fn retransmissions(random: &mut Random, loss: f64) -> Duration {
    let losses = (0..MAX_RETRANSMISSIONS).take_while(|_| random.chance(loss));
    losses.map(|earlier| RETRANSMIT_AFTER * (1 << earlier)).sum()
}
