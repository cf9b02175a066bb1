//! The real clock and real TCP.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use shardstorm_platform::time::Instant;
use shardstorm_platform::{Connection, Listener};
use shardstorm_types::{Address, Host, StepId, Timestamp, whole_millis};
use tokio::net::{TcpListener, TcpStream};

use super::messages::{Batch, line};
use crate::Impairment;
use crate::core::{Backend, Core, Opening};

#[expect(clippy::disallowed_methods, reason = "this engine runs in real time")]
pub(super) fn wall_clock() -> SystemTime {
    SystemTime::now()
}

pub(super) struct Os {
    /// The run's time at one instant. From there a clock takes over that is never set back.
    calibrated: (Duration, Instant),
    names: Mutex<BTreeMap<Address, SocketAddr>>,
    listener: Mutex<Option<TcpListener>>,
    pub(super) role: Role,
}

pub(super) enum Role {
    Rig,
    /// A child of the rig, with the messages that it has not sent yet.
    Child(Host, Mutex<Batch>),
    /// Started by hand, with the address that it advertises. Only this role dials raw addresses.
    Standalone(Address),
}

impl Os {
    pub(super) fn new(origin: SystemTime, listener: Option<TcpListener>, role: Role) -> Self {
        let calibrated = (wall_clock().duration_since(origin).unwrap_or_default(), Instant::now());
        Self { calibrated, names: Mutex::default(), listener: Mutex::new(listener), role }
    }

    pub(super) fn resolve(&self, name: Address, to: Option<SocketAddr>) {
        match to {
            Some(to) => self.names.lock().insert(name, to),
            None => self.names.lock().remove(&name),
        };
    }

    pub(super) fn names(&self) -> BTreeMap<Address, SocketAddr> {
        self.names.lock().clone()
    }

    pub(super) fn note(&self, add: impl FnOnce(&mut Batch)) {
        if let Role::Child(_, batch) = &self.role {
            add(&mut batch.lock());
        }
    }
}

impl Backend for Os {
    fn now(&self) -> Timestamp {
        Timestamp(whole_millis(self.calibrated.0 + self.calibrated.1.elapsed()))
    }

    fn address(&self, host: Host) -> Address {
        match &self.role {
            Role::Standalone(address) => address.clone(),
            Role::Rig | Role::Child(..) => host.address(),
        }
    }

    fn listen(&self, _: Host) -> Opening<dyn Listener> {
        let listener = self.listener.lock().take().ok_or(io::ErrorKind::AddrInUse);
        Box::pin(async { Ok(Box::new(Acceptor(listener?)) as Box<dyn Listener>) })
    }

    fn dial(&self, _: Host, address: &Address) -> Opening<dyn Connection> {
        let named = self.names.lock().get(address).map(SocketAddr::to_string);
        let literal = matches!(self.role, Role::Standalone(_)).then(|| address.0.clone());
        let peer = named.or(literal).ok_or(io::ErrorKind::AddrNotAvailable);
        Box::pin(async { connection(TcpStream::connect(peer?).await?) })
    }

    fn impair(&self, _: Impairment) {
        unreachable!("faults on links are refused for this engine");
    }

    fn heal(&self, _: StepId) {}

    /// What a task did reaches the log before any other task can tell a peer of it. So the log's
    /// order is one in which no effect comes before its cause.
    fn task_yielded(&self, core: &Core) {
        let Role::Child(host, batch) = &self.role else { return };
        let mut batch = batch.lock();
        if batch.is_urgent() {
            let (rpcs, calls) = (core.rpcs.swap(0, Ordering::Relaxed), core.take_calls());
            let batch = Batch { rpcs, calls, ..std::mem::take(&mut *batch) };
            // One write, so that lines do not mix. The first newline ends any that a kill cut short.
            let text = format!("\n{}", line(&(host, batch)));
            if io::stdout().write_all(text.as_bytes()).is_err() {
                std::process::exit(1);
            }
        }
    }
}

fn connection(stream: TcpStream) -> io::Result<Box<dyn Connection>> {
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

struct Acceptor(TcpListener);

impl Listener for Acceptor {
    fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Box<dyn Connection>>> {
        Poll::Ready(connection(ready!(self.0.poll_accept(cx))?.0))
    }
}
