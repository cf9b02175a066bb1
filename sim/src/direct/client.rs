//! The client's end of a connection: the dial, the calls and the keep-alive pings.

use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use shardstorm_platform::grpc::{
    CallConnection, KeepAlive, PollTopic, Request, Response, TopicWatch,
};
use shardstorm_platform::time::{SimulatedClock, sleep, timeout};
use shardstorm_platform::{ProcessApi, wait_until};
use shardstorm_types::Address;
use tokio::sync::{Notify, oneshot};

use super::connection::{
    CallId, ClientState, Connection, Message, Pings, Servers, ToClient, ToServer,
};
use super::network::Network;
use super::watch::Watch;
use crate::process::Process;

/// Closes the connection when it is dropped.
struct Client(Arc<Connection>);

impl Drop for Client {
    fn drop(&mut self) {
        if close(&self.0) {
            self.0.tell_server(ToServer::Close, None);
        }
    }
}

/// Fails the open calls. Returns whether the connection was still open.
fn close(connection: &Connection) -> bool {
    let mut client = connection.client.lock();
    client.calls.clear();
    connection.client_changed.notify_waiters();
    std::mem::replace(&mut client.state, ClientState::Closed) != ClientState::Closed
}

pub(super) async fn connect(
    network: Arc<Network<Message>>,
    servers: Arc<Servers>,
    process: Arc<Process>,
    address: Address,
    keep_alive: KeepAlive,
) -> io::Result<Arc<dyn CallConnection>> {
    let (host, peer) =
        (process.host(), network.host_at(&address).ok_or(io::ErrorKind::AddrNotAvailable)?);
    let links = network.with_wire(|wire| (wire.link(host, peer), wire.link(peer, host)));
    let (to_server, to_client) = links.ok_or(io::ErrorKind::NetworkDown)?;
    let connection = Arc::new(Connection {
        id: network.next_connection_id(),
        network,
        servers,
        host,
        peer,
        to_server,
        to_client,
        client: Mutex::default(),
        client_changed: Notify::new(),
        server: Mutex::default(),
        disturbances: Mutex::default(),
        watches_ended: Notify::new(),
    });

    let client = Client(connection.clone());
    connection.tell_server(ToServer::Dial, None);
    let answer =
        || Some(connection.client.lock().state).filter(|&state| state != ClientState::Dialing);
    if wait_until(&connection.client_changed, answer).await == ClientState::Closed {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    // This task owns the connection too, so that the end of the process closes it.
    process.spawn_boxed(Box::pin(ping_when_silent(Client(connection), keep_alive)));
    Ok(Arc::new(client))
}

/// Pings as hyper does. Returns when the connection is closed, or when a ping goes unanswered.
async fn ping_when_silent(client: Client, keep_alive: KeepAlive) {
    let connection = &client.0;
    let leaves = |pings| {
        wait_until(&connection.client_changed, move || {
            let end = connection.client.lock();
            (end.pings != pings || end.state == ClientState::Closed).then_some(())
        })
    };
    loop {
        let due = connection.client.lock().heard_at + keep_alive.interval;
        sleep(due.since(SimulatedClock::now())).await;
        let pings = {
            let end = &mut *connection.client.lock();
            end.pings = match end.state {
                ClientState::Closed => return,
                _ if end.heard_at + keep_alive.interval > due => continue,
                _ if end.calls.is_empty() => Pings::Suspended,
                _ => Pings::AwaitingPong,
            };
            end.pings
        };
        if pings == Pings::Suspended {
            leaves(pings).await;
            continue;
        }
        connection.tell_server(ToServer::Ping, None);
        if timeout(keep_alive.timeout, leaves(pings)).await.is_err() {
            return;
        }
    }
}

pub(super) fn receive(connection: &Connection, message: ToClient) {
    let mut client = connection.client.lock();
    if client.state == ClientState::Closed {
        return;
    }
    client.heard_at = SimulatedClock::now();
    match message {
        ToClient::Reply(id, reply) => {
            if let Some(caller) = client.calls.remove(&id) {
                drop(caller.send(reply));
            }
        }
        ToClient::Accepted => {
            client.state = ClientState::Open;
            connection.client_changed.notify_waiters();
        }
        ToClient::Pong => {
            client.pings = Pings::Scheduled;
            connection.client_changed.notify_waiters();
        }
        ToClient::Close => {
            drop(client);
            close(connection);
        }
    }
}

/// Cancels the call if it is still open when this is dropped.
struct OpenCall(Arc<Connection>, CallId);

impl Drop for OpenCall {
    fn drop(&mut self) {
        if self.0.client.lock().calls.remove(&self.1).is_some() {
            self.0.tell_server(ToServer::Cancel(self.1), None);
        }
    }
}

impl CallConnection for Client {
    fn is_closed(&self) -> bool {
        self.0.client.lock().state == ClientState::Closed
    }

    fn call(&self, request: Request) -> BoxFuture<'static, io::Result<Response>> {
        let (caller, reply) = oneshot::channel();
        let mut client = self.0.client.lock();
        client.last_call += 1;
        let (id, latency) = (client.last_call, client.next_latency.take());
        if client.state == ClientState::Open {
            client.calls.insert(id, caller);
            if client.pings == Pings::Suspended {
                client.pings = Pings::Scheduled;
                self.0.client_changed.notify_waiters();
            }
            drop(client);
            self.0.tell_server(ToServer::Request(id, request), latency);
        }
        let open = OpenCall(self.0.clone(), id);
        Box::pin(async move {
            let _open = open;
            reply.await.map_err(|_| io::ErrorKind::ConnectionReset.into())
        })
    }

    fn watch(&self, topic: PollTopic) -> Option<Box<dyn TopicWatch>> {
        Some(Box::new(Watch::begin(&self.0, topic)?))
    }
}
