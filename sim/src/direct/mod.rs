//! The `direct` engine: each request is handed to its handler in the peer's tonic service, after
//! the link's delay.
//!
//! It has the wire of `turmoil-net`, and so its faults, but no sockets, HTTP/2 or protobuf. What
//! those add to a call is kept: a dial takes a round trip, a connection ends with either process or with a
//! reset, a silent one is pinged and closed, and a caller that gives up cancels its handler.

mod client;
mod connection;
mod network;
mod server;
mod watch;

use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use shardstorm_platform::grpc::{CallConnection, CallTransport, Handler, KeepAlive, PollTopic};
use shardstorm_platform::time::SimulatedClock;
use shardstorm_platform::{Connection, Listener, Parking};
use shardstorm_types::{Address, Host, StepId, Timestamp};

use self::connection::{Message, Server, Servers};
use self::network::Network;
use crate::core::{Backend, Core, Opening, Panic};
use crate::machines::Machines;
use crate::process::MakeTransport;
use crate::{Engine, EngineConfig, Impairment, executor};

pub(crate) fn run<T>(
    config: EngineConfig,
    driver: impl AsyncFnOnce(Arc<dyn Engine>) -> T,
) -> Result<T, Panic> {
    executor::block_on(async {
        let network = Arc::new(Network::new(&config));
        let backend =
            Arc::new(Direct { network, servers: Arc::default(), parking: config.parking });
        let core =
            Core::new(backend.clone(), config.sink, config.keeps_calls, config.varies_timing);
        let transport = Some(backend.clone().transport());
        let engine = Arc::new(Machines::new(core.clone(), config.seed, &config.hosts, transport));
        engine.platform().spawn(backend.network.clone().carry(core.clone(), deliver));
        core.drive(driver(engine)).await
    })
}

fn deliver(message: Message) {
    match message {
        Message::ToServer(connection, message) => server::receive(&connection, message),
        Message::ToClient(connection, message) => client::receive(&connection, message),
    }
}

struct Direct {
    network: Arc<Network<Message>>,
    servers: Arc<Servers>,
    parking: Parking,
}

impl Direct {
    fn transport(self: Arc<Self>) -> MakeTransport {
        Box::new(move |process| {
            let server = Arc::new(Server { process, ..Server::default() });
            Box::new(Endpoint { direct: self.clone(), server })
        })
    }

    /// Makes the parked polls go out again, to meet a fault that has just begun. `is_reached` is
    /// given the client and the server of each connection.
    fn end_watches(&self, is_reached: impl Fn(Host, Host) -> bool) {
        for server in self.servers.lock().values() {
            for own in
                server.connections.lock().values().filter(|own| is_reached(own.host, own.peer))
            {
                own.disturbances.lock().push(self.now());
                own.watches_ended.notify_waiters();
            }
        }
    }
}

impl Backend for Direct {
    fn now(&self) -> Timestamp {
        SimulatedClock::now()
    }

    fn has_own_executor(&self) -> bool {
        true
    }

    fn listen(&self, _: Host) -> Opening<dyn Listener> {
        Box::pin(async { Err(io::ErrorKind::Unsupported.into()) })
    }

    fn dial(&self, _: Host, _: &Address) -> Opening<dyn Connection> {
        Box::pin(async { Err(io::ErrorKind::Unsupported.into()) })
    }

    fn impair(&self, impairment: Impairment) {
        self.end_watches(|one, other| {
            impairment.covers(one, other) || impairment.covers(other, one)
        });
        self.network.with_wire(|wire| wire.impair(impairment));
    }

    fn heal(&self, step: StepId) {
        self.network.heal(step);
    }

    fn parking(&self) -> Parking {
        self.parking.clone()
    }

    fn calls_disturbed(&self, host: Host) {
        self.end_watches(|client, server| client == host || server == host);
    }
}

/// One process's access to the network.
struct Endpoint {
    direct: Arc<Direct>,
    server: Arc<Server>,
}

impl CallTransport for Endpoint {
    fn serve(&self, handler: Handler) {
        self.server.start(&self.direct.servers, handler);
    }

    fn connect(
        &self,
        address: &Address,
        keep_alive: KeepAlive,
    ) -> BoxFuture<'static, io::Result<Arc<dyn CallConnection>>> {
        let process = self.server.process().expect("the caller is a task of the process");
        let Direct { network, servers, .. } = &*self.direct;
        Box::pin(client::connect(
            network.clone(),
            servers.clone(),
            process,
            address.clone(),
            keep_alive,
        ))
    }

    fn announce(&self, topic: PollTopic) {
        self.server.announce(topic);
    }
}
