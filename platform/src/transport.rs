//! Carries whole calls between processes, for an engine that has no sockets, HTTP/2 or protobuf.

use std::any::Any;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use shardstorm_proto::pb;
use shardstorm_types::{Address, CollectionId};

/// The handlers of a process's tonic service.
#[derive(Clone)]
pub(crate) enum Handlers {
    Meta(Arc<dyn pb::meta_server::Meta>),
    Coord(Arc<dyn pb::query_coord_server::QueryCoord>),
    Node(Arc<dyn pb::query_node_server::QueryNode>),
}

/// A call on its way. Its message is never encoded.
pub struct Request {
    pub(crate) method: &'static str,
    /// Gives the message to the method's handler.
    pub(crate) invoke: Box<dyn FnOnce(Handlers) -> ReplyFuture + Send>,
}

/// The caller knows the message's type.
pub type Response = Result<Box<dyn Any + Send>, tonic::Status>;

pub(crate) type ReplyFuture = BoxFuture<'static, Response>;

/// A process's server.
pub type Handler = Box<dyn Fn(Request) -> ReplyFuture + Send + Sync>;

/// What a server's answer to one kind of poll depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PollTopic {
    /// A QueryNode's answer to GetDataDistribution.
    Distribution,
    /// The metadata service's answer to ListIndexes.
    Indexes(CollectionId),
    /// The metadata service's answer to GetRecoveryInfoV2.
    Segments(CollectionId),
    /// Whether a QueryNode takes requests at all.
    Availability,
}

/// A connection with open calls is pinged after `interval` of silence, and closed if the ping is
/// not answered within `timeout`.
#[derive(Clone, Copy, Debug)]
pub struct KeepAlive {
    pub interval: Duration,
    pub timeout: Duration,
}

/// One process's access to the transport.
pub trait CallTransport: Send + Sync {
    /// Serves on the process's address until the process ends.
    fn serve(&self, handler: Handler);
    fn connect(
        &self,
        address: &Address,
        keep_alive: KeepAlive,
    ) -> BoxFuture<'static, io::Result<Arc<dyn CallConnection>>>;
    /// Says that this process may now answer polls about `topic` differently.
    fn announce(&self, topic: PollTopic);
}

/// The client's end of a connection. Dropping it closes the connection.
pub trait CallConnection: Send + Sync {
    fn is_closed(&self) -> bool;
    /// Dropping the future cancels the call.
    fn call(&self, request: Request) -> BoxFuture<'static, io::Result<Response>>;
    /// `None` while a fault could delay or fail a call, because then every poll must be sent.
    fn watch(&self, topic: PollTopic) -> Option<Box<dyn TopicWatch>>;
}

/// Tells whether a poll would still get the answer that it got when this watch began.
pub trait TopicWatch: Send + Sync {
    fn has_changed(&self) -> bool;
    /// Resolves to how long ago the change was, which is zero unless the caller was frozen.
    fn changed(&self) -> BoxFuture<'_, Duration>;
    /// Draws the time that one message would take.
    fn draw_latency(&self) -> Duration;
    /// The connection's next request stands for one that is already on its way, and arrives after
    /// `remaining`.
    fn backdate_next_request(&self, remaining: Duration);
}
