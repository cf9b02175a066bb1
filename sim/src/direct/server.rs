//! The server's end of each connection: it runs handlers as tasks of its process.

use std::collections::BTreeMap;
use std::future::{pending, ready};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_util::FutureExt;
use shardstorm_platform::grpc::{Handler, PollTopic, Request};
use shardstorm_platform::{Latch, ProcessApi};
use tokio::sync::oneshot;

use super::connection::{CallId, Connection, Server, ServerEnd, Servers, ToClient, ToServer};
use crate::process::Process;

/// Held by a task of the server's process, so that the end of the process closes its connections.
struct Listening(Arc<Server>, Arc<Servers>, Arc<Process>);

impl Drop for Listening {
    fn drop(&mut self) {
        let Self(server, servers, process) = self;
        let host = process.host();
        servers.lock().extract_if(host..=host, |_, other| Arc::ptr_eq(other, server)).count();
        let handler = server.handler.lock().take();
        drop(handler);
        for connection in std::mem::take(&mut *server.connections.lock()).into_values() {
            connection.take_server_end();
            connection.tell_client(ToClient::Close);
        }
    }
}

impl Server {
    pub(super) fn process(&self) -> Option<Arc<Process>> {
        self.process.upgrade()
    }

    pub(super) fn start(self: &Arc<Self>, servers: &Arc<Servers>, handler: Handler) {
        let process = self.process().expect("the caller is a task of the process");
        *self.handler.lock() = Some(Arc::new(handler));
        servers.lock().insert(process.host(), self.clone());
        let listening = Listening(self.clone(), servers.clone(), process.clone());
        process.spawn_boxed(Box::pin(async move {
            let _listening = listening;
            pending().await
        }));
    }

    pub(super) fn announce(&self, topic: PollTopic) {
        if let Some(latch) = self.watched.lock().remove(&topic) {
            latch.open();
        }
    }

    pub(super) fn next_announcement(&self, topic: PollTopic) -> Arc<Latch> {
        self.watched.lock().entry(topic).or_default().clone()
    }
}

pub(super) fn receive(connection: &Arc<Connection>, message: ToServer) {
    match message {
        ToServer::Dial => accept(connection),
        ToServer::Request(id, request) => _ = handle(connection, id, request),
        ToServer::Cancel(id) => {
            let handler =
                connection.server.lock().as_mut().and_then(|end| end.handlers.remove(&id));
            if let Some(handler) = handler {
                handler.abort();
            }
        }
        ToServer::Ping => {
            let process = connection.server.lock().as_ref().and_then(|end| end.server.process());
            let connection = connection.clone();
            // As a task, because a frozen process answers no ping.
            if let Some(process) = process {
                process
                    .spawn_boxed(Box::pin(async move { connection.tell_client(ToClient::Pong) }));
            }
        }
        ToServer::Close => {
            let Some(end) = connection.take_server_end() else { return };
            end.server.connections.lock().remove(&connection.id);
            end.handlers.values().for_each(|handler| handler.abort());
        }
    }
}

/// The kernel accepts a connection even for a process that is frozen.
fn accept(connection: &Arc<Connection>) {
    let Some(server) = connection.servers.lock().get(&connection.peer).cloned() else {
        return connection.tell_client(ToClient::Close);
    };
    server.connections.lock().insert(connection.id, connection.clone());
    *connection.server.lock() = Some(ServerEnd { server, handlers: BTreeMap::new() });
    connection.tell_client(ToClient::Accepted);
}

/// `None` if nobody is there to take the request.
fn handle(connection: &Arc<Connection>, id: CallId, request: Request) -> Option<()> {
    let (process, handler) = {
        let end = connection.server.lock();
        let server = &end.as_ref()?.server;
        (server.process()?, server.handler.lock().clone()?)
    };
    let replier = connection.clone();
    let finish = move |reply| {
        if let Some(end) = &mut *replier.server.lock() {
            end.handlers.remove(&id);
        }
        replier.tell_client(ToClient::Reply(id, reply));
    };
    let task = if process.is_running() {
        // Most handlers answer at once, and need no task. The others are polled again by theirs.
        let (reply, polled) = process.catch_panic(|| {
            let mut reply = handler(request);
            let polled = reply.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            (reply, polled)
        })?;
        match polled {
            // The handler may have ended its own process.
            _ if !process.is_alive() => return None,
            Poll::Ready(reply) => {
                connection.tell_client(ToClient::Reply(id, reply));
                return Some(());
            }
            Poll::Pending => process.spawn_boxed(Box::pin(async move { finish(reply.await) })),
        }
    } else if process.starts_abandoned_request() {
        // Only the second task can be cancelled, so the handler runs at least up to its first wait.
        let (started, start) = oneshot::channel();
        process.spawn_boxed(Box::pin(async move {
            let mut reply = handler(request);
            let early = reply.as_mut().now_or_never();
            drop(started.send(early.map_or(reply, |early| ready(early).boxed())));
        }));
        process.spawn_boxed(Box::pin(async move {
            if let Ok(reply) = start.await {
                finish(reply.await);
            }
        }))
    } else {
        process.spawn_boxed(Box::pin(async move { finish(handler(request).await) }))
    };
    connection.server.lock().as_mut()?.handlers.insert(id, task);
    Some(())
}
