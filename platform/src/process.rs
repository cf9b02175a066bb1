//! The interface that an engine gives to each process.

use std::io;
use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use shardstorm_types::event::Exit;
use shardstorm_types::{Address, Event, Host, NodeId, Random, Seed, Timestamp};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;

use crate::transport::{CallTransport, PollTopic};
use crate::{Disk, Failpoints, Latch, Parking};

/// Aborts a task. Dropping it leaves the task running.
#[derive(Clone)]
pub struct TaskHandle(pub Arc<dyn Abort>);

impl TaskHandle {
    /// The task is dropped at its next turn.
    pub fn abort(&self) {
        self.0.clone().abort();
    }
}

/// An engine's side of a [`TaskHandle`].
pub trait Abort: Send + Sync {
    fn abort(self: Arc<Self>);
}

impl Abort for tokio::task::AbortHandle {
    fn abort(self: Arc<Self>) {
        Self::abort(&self);
    }
}

/// One process's view of an engine.
pub trait ProcessApi: Send + Sync {
    fn now(&self) -> Timestamp;
    fn host(&self) -> Host;
    /// For logs only. `None` if the engine has not seen the node register.
    fn host_of(&self, node: NodeId) -> Option<Host>;
    /// Differs between processes, also between two that ran on one host.
    fn seed(&self) -> Seed;
    /// Where [`ProcessApi::listen`] listens.
    fn address(&self) -> Address;
    fn spawn_boxed(&self, task: BoxFuture<'static, ()>) -> TaskHandle;
    fn listen(&self) -> BoxFuture<'static, io::Result<Box<dyn Listener>>>;
    fn dial(&self, address: &Address) -> BoxFuture<'static, io::Result<Box<dyn Connection>>>;
    /// With one, gRPC uses it in place of `listen` and `dial`.
    fn call_transport(&self) -> Option<&dyn CallTransport>;
    /// Whether a loop with nothing to do may sleep through its ticks.
    fn parking(&self) -> Parking;
    /// Whether each tick of a periodic loop is to come a little late.
    fn jitters_ticks(&self) -> bool;
    fn disk(&self) -> Arc<dyn Disk>;
    /// Opens when the process is asked to stop gracefully.
    fn stop_signal(&self) -> &Latch;
    /// Ends the process. No task of it runs again once the caller yields.
    fn exit(&self, exit: Exit);
    fn emit_event(&self, event: Event);
    fn failpoints(&self) -> &Failpoints;
    /// Notes that a call which this process sent has been answered, has failed or was given up.
    fn call_ended(&self, method: &str, peer: &Address, began_at: Timestamp);
}

pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

pub trait Listener: Send {
    fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Box<dyn Connection>>>;
}

/// A cheap handle on a [`ProcessApi`].
#[derive(Clone)]
pub struct Platform(Arc<dyn ProcessApi>);

impl Platform {
    pub fn new(process: Arc<dyn ProcessApi>) -> Self {
        Self(process)
    }

    /// Runs a task until it ends or the process does.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> TaskHandle {
        self.spawn_boxed(Box::pin(task))
    }

    /// Runs `work` in a task of its own, so that it goes on if the caller gives up.
    pub fn detach<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        work: F,
    ) -> Detached<T> {
        let (sender, receiver) = oneshot::channel();
        self.spawn(work.map(|result| drop(sender.send(result))));
        Detached { receiver, abandoned: None }
    }

    /// Like [`Self::detach`], and `work` is given a latch that opens if the caller gives up. So it can
    /// stop as a Go handler does when its context is cancelled, and clean up first.
    pub fn detach_cancellable<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        work: impl FnOnce(Arc<Latch>) -> F,
    ) -> Detached<T> {
        let abandoned = Arc::<Latch>::default();
        let mut detached = self.detach(work(abandoned.clone()));
        detached.abandoned = Some(abandoned);
        detached
    }

    pub fn emit(&self, event: impl Into<Event>) {
        self.emit_event(event.into());
    }

    /// What a log calls a node: its host, as every report does.
    pub fn name_of(&self, node: NodeId) -> String {
        self.host_of(node).map_or_else(|| node.to_string(), |host| host.to_string())
    }

    /// Says that this process may now answer polls about `topic` differently.
    pub fn announce(&self, topic: PollTopic) {
        let is_muted = matches!(self.parking(), Parking::Audit(audit) if audit.mutes(topic));
        if !is_muted && let Some(transport) = self.call_transport() {
            transport.announce(topic);
        }
    }

    pub fn random(&self, label: &str) -> Random {
        self.seed().stream(label)
    }
}

/// The result of work that runs in a task of its own.
pub struct Detached<T> {
    receiver: oneshot::Receiver<T>,
    /// Opens when this is dropped.
    abandoned: Option<Arc<Latch>>,
}

impl<T> Future for Detached<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        // Only the end of the process drops the sender, and the task that waits here ends with it.
        ready!(self.receiver.poll_unpin(cx)).map_or(Poll::Pending, Poll::Ready)
    }
}

impl<T> Drop for Detached<T> {
    fn drop(&mut self) {
        self.abandoned.iter().for_each(|latch| latch.open());
    }
}

impl Deref for Platform {
    type Target = dyn ProcessApi;
    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Platform {
    fn execute(&self, task: F) {
        self.spawn(task.map(drop));
    }
}

/// A `tracing` event with the process's time and host: `log!(DEBUG, platform, field = 1, "text")`.
#[macro_export]
macro_rules! log {
    ($level:ident, $platform:expr, $($rest:tt)+) => {
        tracing::event!(
            tracing::Level::$level, at = %$platform.now(), host = %$platform.host(), $($rest)+
        )
    };
}
