//! The stepped engine: turmoil's own simulation, with its runtimes, its clock and its TCP.
//!
//! Each host has a runtime that turmoil advances a millisecond at a time. It runs one task for
//! good, which starts the host's processes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering};
use std::task::{Context, Poll, ready};
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::Mutex;
use shardstorm_platform::{Connection, Listener};
use shardstorm_types::event::RigEvent;
use shardstorm_types::{Address, Host, StepId, Timestamp, whole_millis};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use turmoil::Sim;
use turmoil::net::{TcpListener, TcpStream};

use crate::core::{Backend, Core, Opening, Panic};
use crate::machines::Machines;
use crate::{Engine, EngineConfig, Impairment, LinkEffect};

/// The ports above this are for dials, since turmoil never frees the port of a failed dial.
const LISTEN_PORTS: u16 = 1023;

/// turmoil panics when more connections than this wait to be accepted.
const TCP_CAPACITY: usize = 1 << 16;

pub(crate) fn run<T: 'static>(
    config: EngineConfig,
    driver: impl AsyncFnOnce(Arc<dyn Engine>) -> T + 'static,
) -> Result<T, Panic> {
    let mut sim = turmoil::Builder::new()
        .rng_seed(config.seed.child("turmoil").0)
        .epoch(UNIX_EPOCH)
        .simulation_duration(Duration::MAX)
        .min_message_latency(config.latency.0)
        .max_message_latency(config.latency.1)
        .ephemeral_ports(LISTEN_PORTS + 1..=u16::MAX)
        .tcp_capacity(TCP_CAPACITY)
        .enable_random_order()
        .build();
    let interfaces =
        config.hosts.iter().map(|&host| (host, Interface::add(&mut sim, host))).collect();
    let backend = Arc::new(Stepped {
        now: AtomicU64::new(0),
        interfaces,
        driver_ip: sim.lookup(Host::Driver.address().0),
        faults: Mutex::default(),
    });
    let core = Core::new(backend.clone(), config.sink, config.keeps_calls, config.varies_timing);
    let engine = Arc::new(Machines::new(core.clone(), config.seed, &config.hosts, None));
    let result = Rc::new(RefCell::new(None));
    let (driven, outlet) = (core.clone(), result.clone());
    sim.client(Host::Driver.address().0, async move {
        outlet.replace(Some(driven.drive(driver(engine)).await));
        Ok(())
    });
    loop {
        backend.now.store(whole_millis(sim.elapsed()), Ordering::Relaxed);
        sim.step().expect("no host ends with an error");
        if let Some(result) = result.take() {
            return result;
        }
        backend.set_links(&sim, config.latency);
        for step in backend.newly_hit(&sim) {
            core.emit(Host::Driver, RigEvent::StepTookEffect { step }.into());
        }
    }
}

struct Stepped {
    now: AtomicU64,
    interfaces: BTreeMap<Host, Interface>,
    driver_ip: IpAddr,
    faults: Mutex<Faults>,
}

struct Interface {
    ip: IpAddr,
    /// A new one for each process, whose predecessor's listener may not have been dropped yet.
    port: AtomicU16,
    spawns: UnboundedSender<Box<dyn FnOnce() + Send>>,
}

impl Interface {
    fn add(sim: &mut Sim<'_>, host: Host) -> Self {
        let (spawns, mut asked) = unbounded_channel::<Box<dyn FnOnce() + Send>>();
        sim.client(host.address().0, async move {
            while let Some(spawn) = asked.recv().await {
                spawn();
            }
            Ok(())
        });
        Self { ip: sim.lookup(host.address().0), port: AtomicU16::new(1), spawns }
    }
}

/// turmoil's links have no direction, so the lower address comes first.
type Link = (IpAddr, IpAddr);

#[derive(Default)]
struct Faults {
    active: BTreeMap<StepId, (LinkEffect, BTreeSet<Link>)>,
    /// The links to set again, which can only be done between steps.
    changed: BTreeSet<Link>,
    not_hit: BTreeSet<StepId>,
}

impl Stepped {
    fn set_links(&self, sim: &Sim<'_>, normal: (Duration, Duration)) {
        let faults = &mut *self.faults.lock();
        for (a, b) in std::mem::take(&mut faults.changed) {
            let ((mut low, mut high), mut is_cut) = (normal, false);
            for (effect, _) in faults.active.values().filter(|(_, links)| links.contains(&(a, b))) {
                match *effect {
                    LinkEffect::Cut => is_cut = true,
                    LinkEffect::Delay(least, most) => (low, high) = (low + least, high + most),
                    LinkEffect::Loss(_) | LinkEffect::Reset(_) => unreachable!("it is refused"),
                }
            }
            sim.set_link_latency(a, b, low);
            sim.set_link_max_message_latency(a, b, high);
            // turmoil's `partition` drops segments that it never sends again.
            if is_cut { sim.hold(a, b) } else { sim.release(a, b) }
        }
    }

    /// The steps on whose links a message is under way for the first time.
    fn newly_hit(&self, sim: &Sim<'_>) -> Vec<StepId> {
        let Faults { active, not_hit, .. } = &mut *self.faults.lock();
        let mut busy = BTreeSet::new();
        if !not_hit.is_empty() {
            sim.links(|links| busy.extend(links.filter_map(|mut l| l.next().map(|_| l.pair()))));
        }
        not_hit.extract_if(.., |step| !active[step].1.is_disjoint(&busy)).collect()
    }
}

impl Backend for Stepped {
    fn now(&self) -> Timestamp {
        Timestamp(self.now.load(Ordering::Relaxed))
    }

    fn listen(&self, host: Host) -> Opening<dyn Listener> {
        let own = &self.interfaces[&host].port;
        let port = own.load(Ordering::Relaxed) % LISTEN_PORTS + 1;
        own.store(port, Ordering::Relaxed);
        Box::pin(async move {
            let listener = Arc::new(TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await?);
            Ok(Box::new(Acceptor { listener, next: None }) as Box<dyn Listener>)
        })
    }

    fn dial(&self, _: Host, address: &Address) -> Opening<dyn Connection> {
        let peer = self.interfaces.iter().find(|(host, _)| host.address() == *address);
        let peer = peer.map(|(_, peer)| (peer.ip, peer.port.load(Ordering::Relaxed)));
        Box::pin(async move {
            let stream = TcpStream::connect(peer.ok_or(io::ErrorKind::AddrNotAvailable)?).await?;
            Ok(Box::new(stream) as Box<dyn Connection>)
        })
    }

    fn impair(&self, Impairment { step, from, to, effect }: Impairment) {
        let ip = |host| self.interfaces.get(host).map_or(self.driver_ip, |interface| interface.ip);
        let pairs = from.iter().flat_map(|a| to.iter().map(move |b| (ip(a), ip(b))));
        let links: Vec<_> =
            pairs.filter(|(a, b)| a != b).map(|(a, b)| (a.min(b), a.max(b))).collect();
        let faults = &mut *self.faults.lock();
        faults.active.entry(step).or_insert((effect, BTreeSet::new())).1.extend(&links);
        faults.changed.extend(links);
        faults.not_hit.insert(step);
    }

    fn heal(&self, step: StepId) {
        let faults = &mut *self.faults.lock();
        faults.not_hit.remove(&step);
        faults.changed.extend(faults.active.remove(&step).into_iter().flat_map(|(_, links)| links));
    }

    fn on_host(&self, host: Host, spawn: Box<dyn FnOnce() + Send>) {
        // The receiver lasts as long as the simulation.
        let _ = self.interfaces[&host].spawns.send(spawn);
    }
}

struct Acceptor {
    listener: Arc<TcpListener>,
    next: Option<Opening<dyn Connection>>,
}

impl Listener for Acceptor {
    fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Box<dyn Connection>>> {
        let listener = self.listener.clone();
        let accept = async move { Ok(Box::new(listener.accept().await?.0) as Box<dyn Connection>) };
        let accepted = ready!(self.next.get_or_insert_with(|| Box::pin(accept)).as_mut().poll(cx));
        self.next = None;
        Poll::Ready(accepted)
    }
}
