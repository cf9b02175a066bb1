//! gRPC over the platform's connections.
//!
//! hyper is driven directly, because `tonic::transport` spawns on the ambient runtime, where its
//! tasks would survive a crash of their process.

mod channel;
mod clients;
mod inspection;
mod kept;
mod server;

pub use clients::{CoordClient, MetaClient, NodeClient};
pub use server::{Answer, ack, answer, serve_coord, serve_meta, serve_node};

pub use crate::transport::{
    CallConnection, CallTransport, Handler, KeepAlive, PollTopic, Request, Response, TopicWatch,
};

/// Targets of a million segments are far above tonic's default limit.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

type HttpRequest = http::Request<tonic::body::Body>;
type HttpResponse = http::Response<tonic::body::Body>;
