//! One connection to a peer, made on demand and made again when it breaks.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use shardstorm_types::{Address, MilvusSettings, Timestamp};
use tonic::Status;
use tonic::body::Body;

use super::{Answer, CallConnection, HttpRequest, HttpResponse, KeepAlive, PollTopic, TopicWatch};
use crate::time::{HyperTimer, timeout};
use crate::transport::{Handlers, ReplyFuture, Request};
use crate::{Parking, Platform};

/// h2 forgets a reset stream by the wall clock, and answers its late frames differently from
/// then on. A call that timed out is such a stream, so it must never be forgotten that way.
const RESET_STREAM_MEMORY: Duration = Duration::from_secs(365 * 86_400);

/// One gRPC method, and how it is called on each kind of connection.
pub(super) struct Method<Q, R> {
    pub(super) name: &'static str,
    pub(super) over_http2: fn(Http2, Q) -> BoxFuture<'static, Answer<R>>,
    pub(super) directly: fn(Handlers, Q) -> ReplyFuture,
}

/// What a tonic stub sends through.
#[derive(Clone)]
pub(super) struct Http2(SendRequest<Body>);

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
    Http2(Http2),
    Direct(Arc<dyn CallConnection>),
}

impl Connection {
    fn is_closed(&self) -> bool {
        match self {
            Self::Http2(Http2(sender)) => sender.is_closed(),
            Self::Direct(connection) => connection.is_closed(),
        }
    }
}

struct State {
    connection: Option<Connection>,
    dial_timeout: Duration,
}

impl State {
    fn open(&self) -> Option<Connection> {
        self.connection.as_ref().filter(|open| !open.is_closed()).cloned()
    }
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

    /// Sends the request once.
    pub(super) async fn call<Q: Send + 'static, R: 'static>(
        &self,
        method: &Method<Q, R>,
        request: Q,
    ) -> Result<R, Status> {
        let (shared, broken) =
            (&*self.0, |error: io::Error| Status::unavailable(error.to_string()));
        let connection = match shared.state.try_lock().ok().and_then(|state| state.open()) {
            Some(open) => open,
            // Boxed, so that the calls that need no dial do not carry its state.
            None => Box::pin(shared.connect()).await.map_err(broken)?,
        };
        let _sent = Sent { shared, method: method.name, began_at: shared.platform.now() };
        match connection {
            Connection::Http2(http2) => Ok((method.over_http2)(http2, request).await?.into_inner()),
            Connection::Direct(connection) => {
                let directly = method.directly;
                let invoke = Box::new(move |handlers| directly(handlers, request));
                let reply = connection.call(Request { method: method.name, invoke }).await;
                Ok(*reply.map_err(broken)??.downcast().expect("a method has one type of reply"))
            }
        }
    }
}

impl Shared {
    async fn connect(&self) -> io::Result<Connection> {
        let failed_before = self.failed_dials.load(Ordering::Acquire);
        let mut state = self.state.lock().await;
        if let Some(open) = state.open() {
            return Ok(open);
        }
        // Callers that queued behind a dial share its failure, and do not each dial in turn.
        if self.failed_dials.load(Ordering::Acquire) != failed_before {
            return Err(io::ErrorKind::NotConnected.into());
        }
        let dialed = timeout(state.dial_timeout, self.dial()).await;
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
            .timer(HyperTimer)
            .keep_alive_interval(keep_alive.interval)
            .keep_alive_timeout(keep_alive.timeout)
            .reset_stream_duration(RESET_STREAM_MEMORY)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(io::Error::other)?;
        self.platform.spawn(async move { drop(connection.await) });
        Ok(Connection::Http2(Http2(sender)))
    }
}

/// Reports a call when it is over, whichever way.
struct Sent<'a> {
    shared: &'a Shared,
    method: &'static str,
    began_at: Timestamp,
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        self.shared.platform.call_ended(self.method, &self.shared.address, self.began_at);
    }
}

impl tower_service::Service<HttpRequest> for Http2 {
    type Response = HttpResponse;
    type Error = hyper::Error;
    type Future = BoxFuture<'static, hyper::Result<HttpResponse>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: HttpRequest) -> Self::Future {
        let reply = self.0.send_request(request);
        Box::pin(async { Ok(reply.await?.map(Body::new)) })
    }
}
