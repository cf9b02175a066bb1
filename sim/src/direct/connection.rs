//! The two ends of one connection, and the messages between them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_platform::grpc::{Handler, PollTopic, Request, Response};
use shardstorm_platform::{Latch, TaskHandle};
use shardstorm_types::{Host, Timestamp};
use tokio::sync::{Notify, oneshot};

use super::network::Network;
use crate::process::Process;
use crate::wire::{LinkId, Payload};

pub(super) type CallId = u64;

pub(super) struct Connection {
    pub(super) id: u64,
    pub(super) network: Arc<Network<Message>>,
    pub(super) servers: Arc<Servers>,
    pub(super) host: Host,
    pub(super) peer: Host,
    pub(super) to_server: LinkId,
    pub(super) to_client: LinkId,
    pub(super) client: Mutex<ClientEnd>,
    /// Signalled when the client's state changes, a pong arrives, or a call wakes the pings.
    pub(super) client_changed: Notify,
    /// `None` before the server has accepted the connection, and after it has lost it.
    pub(super) server: Mutex<Option<ServerEnd>>,
    /// When each fault began that could have changed what becomes of its calls.
    pub(super) disturbances: Mutex<Vec<Timestamp>>,
    /// Signalled when a fault, or the loss of the server's end, has ended its watches.
    pub(super) watches_ended: Notify,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum ClientState {
    #[default]
    Dialing,
    Open,
    Closed,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Pings {
    #[default]
    Scheduled,
    /// The connection is silent and has no call, so the next call brings a ping with it.
    Suspended,
    AwaitingPong,
}

#[derive(Default)]
pub(super) struct ClientEnd {
    pub(super) state: ClientState,
    pub(super) pings: Pings,
    pub(super) last_call: CallId,
    pub(super) calls: BTreeMap<CallId, oneshot::Sender<Response>>,
    pub(super) heard_at: Timestamp,
    /// Set when the next request stands for one that left earlier.
    pub(super) next_latency: Option<Duration>,
}

/// The servers that listen.
pub(super) type Servers = Mutex<BTreeMap<Host, Arc<Server>>>;

#[derive(Default)]
pub(super) struct Server {
    pub(super) process: Weak<Process>,
    /// Present while the process listens.
    pub(super) handler: Mutex<Option<Arc<Handler>>>,
    pub(super) connections: Mutex<BTreeMap<u64, Arc<Connection>>>,
    /// For each topic that is watched, what opens at its next announcement.
    pub(super) watched: Mutex<BTreeMap<PollTopic, Arc<Latch>>>,
}

pub(super) struct ServerEnd {
    pub(super) server: Arc<Server>,
    /// The handlers that could not answer at once.
    pub(super) handlers: BTreeMap<CallId, TaskHandle>,
}

pub(super) enum ToServer {
    Dial,
    Request(CallId, Request),
    Cancel(CallId),
    Ping,
    Close,
}

pub(super) enum ToClient {
    Accepted,
    Reply(CallId, Response),
    Pong,
    Close,
}

pub(super) enum Message {
    ToServer(Arc<Connection>, ToServer),
    ToClient(Arc<Connection>, ToClient),
}

impl Payload for Message {
    fn stream(&self) -> Option<u64> {
        let (Self::ToServer(connection, _) | Self::ToClient(connection, _)) = self;
        Some(connection.id)
    }

    fn resets(&self) -> Option<(Self, Self)> {
        let (Self::ToServer(connection, _) | Self::ToClient(connection, _)) = self;
        let server = Self::ToServer(connection.clone(), ToServer::Close);
        let client = Self::ToClient(connection.clone(), ToClient::Close);
        Some(if matches!(self, Self::ToServer(..)) { (server, client) } else { (client, server) })
    }
}

impl Connection {
    pub(super) fn take_server_end(&self) -> Option<ServerEnd> {
        let end = self.server.lock().take();
        self.watches_ended.notify_waiters();
        end
    }

    pub(super) fn tell_server(self: &Arc<Self>, message: ToServer, latency: Option<Duration>) {
        self.network.send(self.to_server, Message::ToServer(self.clone(), message), latency);
    }

    pub(super) fn tell_client(self: &Arc<Self>, message: ToClient) {
        self.network.send(self.to_client, Message::ToClient(self.clone(), message), None);
    }
}
