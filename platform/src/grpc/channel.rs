//! One connection to a peer, made on demand and made again when it breaks.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;

use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioIo, TokioTimer};
use shardstorm_types::{Address, MilvusSettings, Timestamp};
use tonic::body::Body;

use super::{CallConnection, KeepAlive, PollTopic, Request, Response, TopicWatch};
use crate::{Parking, Platform};

/// h2 forgets a reset stream by the wall clock, and answers its late frames differently from
/// then on. A call that timed out is such a stream, so it must never be forgotten that way.
const RESET_STREAM_MEMORY: Duration = Duration::from_secs(365 * 86_400);

#[derive(Clone)]
pub(super) struct Channel(Arc<Shared>);

struct Shared {
    platform: Platform,
    address: Address,
    settings: Arc<MilvusSettings>,
    state: tokio::sync::Mutex<State>,
    failed_dials: AtomicU64,
}

#[derive(Clone)]
enum Connection {
    Http2(SendRequest<Body>),
    Direct(Arc<dyn CallConnection>),
}

impl Connection {
    fn is_closed(&self) -> bool {
        match self {
            Self::Http2(sender) => sender.is_closed(),
            Self::Direct(connection) => connection.is_closed(),
        }
    }
}

struct State {
    connection: Option<Connection>,
    dial_timeout: Duration,
}

impl Channel {
    pub(super) fn new(
        platform: &Platform,
        address: Address,
        settings: &Arc<MilvusSettings>,
    ) -> Self {
        let state = State { connection: None, dial_timeout: settings.grpc_dial_timeout };
        Self(Arc::new(Shared {
            platform: platform.clone(),
            address,
            settings: settings.clone(),
            state: state.into(),
            failed_dials: AtomicU64::new(0),
        }))
    }

    pub(super) fn settings(&self) -> &MilvusSettings {
        &self.0.settings
    }

    pub(super) fn parking(&self) -> Parking {
        self.0.platform.parking()
    }

    /// `None` if the engine cannot tell whether the answer about `topic` has changed.
    pub(super) fn watch(&self, topic: PollTopic) -> Option<Box<dyn TopicWatch>> {
        if let Parking::Off = self.parking() {
            return None;
        }
        match self.0.state.try_lock().ok()?.connection.as_ref()? {
            Connection::Http2(_) => None,
            Connection::Direct(connection) => connection.watch(topic),
        }
    }
}

impl Shared {
    async fn connection(&self) -> io::Result<Connection> {
        let failed_before = self.failed_dials.load(Ordering::Acquire);
        let mut state = self.state.lock().await;
        if let Some(open) = state.connection.as_ref().filter(|open| !open.is_closed()) {
            return Ok(open.clone());
        }
        // Callers that queued behind a dial share its failure, and do not each dial in turn.
        if self.failed_dials.load(Ordering::Acquire) != failed_before {
            return Err(io::ErrorKind::NotConnected.into());
        }
        // Boxed, so that the calls that need no dial do not carry its state.
        let dialed = tokio::time::timeout(state.dial_timeout, Box::pin(self.dial())).await;
        // As in gRPC, a dial that timed out gets longer next time, so a slow link connects.
        state.dial_timeout = match dialed {
            Ok(_) => self.settings.grpc_dial_timeout,
            Err(_) => (state.dial_timeout * 2)
                .min(self.settings.grpc_max_backoff.max(self.settings.grpc_dial_timeout)),
        };
        let dialed = dialed.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        state.connection = dialed.as_ref().ok().cloned();
        self.failed_dials.fetch_add(u64::from(dialed.is_err()), Ordering::AcqRel);
        dialed
    }

    async fn dial(&self) -> io::Result<Connection> {
        let keep_alive = KeepAlive {
            interval: self.settings.grpc_keep_alive_time,
            timeout: self.settings.grpc_keep_alive_timeout,
        };
        if let Some(transport) = self.platform.call_transport() {
            return transport.connect(&self.address, keep_alive).await.map(Connection::Direct);
        }
        let stream = self.platform.dial(&self.address).await?;
        let (sender, connection) = Builder::new(self.platform.clone())
            .timer(TokioTimer::new())
            .keep_alive_interval(keep_alive.interval)
            .keep_alive_timeout(keep_alive.timeout)
            .reset_stream_duration(RESET_STREAM_MEMORY)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(io::Error::other)?;
        self.platform.spawn(async move { drop(connection.await) });
        Ok(Connection::Http2(sender))
    }
}

/// Reports a call when it is over, whichever way.
struct Sent {
    shared: Arc<Shared>,
    uri: http::Uri,
    began_at: Timestamp,
}

impl Drop for Sent {
    fn drop(&mut self) {
        self.shared.platform.call_ended(self.uri.path(), &self.shared.address, self.began_at);
    }
}

impl tower_service::Service<Request> for Channel {
    type Response = Response;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let shared = self.0.clone();
        Box::pin(async move {
            let connection = shared.connection().await?;
            let (uri, began_at) = (request.uri().clone(), shared.platform.now());
            let _sent = Sent { shared, uri, began_at };
            match connection {
                Connection::Http2(mut sender) => {
                    let reply = sender.send_request(request).await.map_err(io::Error::other)?;
                    Ok(reply.map(Body::new))
                }
                Connection::Direct(connection) => connection.call(request).await,
            }
        })
    }
}
