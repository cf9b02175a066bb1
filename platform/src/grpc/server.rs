//! Serves a tonic service on the process's address.

use std::convert::Infallible;
use std::future::{poll_fn, ready};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use shardstorm_proto::pb;
use shardstorm_proto::pb::meta_server::{Meta, MetaServer};
use shardstorm_proto::pb::query_coord_server::{QueryCoord, QueryCoordServer};
use shardstorm_proto::pb::query_node_server::{QueryNode, QueryNodeServer};
use shardstorm_types::{Lose, Reply, Result};
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;
use tower_service::Service;

use super::inspection::Inspection;
use super::{HttpRequest, HttpResponse, MAX_MESSAGE_BYTES};
use crate::Platform;
use crate::transport::{Handlers, ReplyFuture, Request};

type HttpReply = BoxFuture<'static, Result<HttpResponse, Infallible>>;

/// What a tonic handler returns.
pub type Answer<R> = Result<tonic::Response<R>, tonic::Status>;

/// Puts a handler's error inside a successful reply, as Milvus does.
pub fn answer<R: Reply>(result: Result<R>) -> Answer<R> {
    Ok(tonic::Response::new(R::from_result(result)))
}

/// The same, for a reply that holds only its status.
pub fn ack(result: Result<()>) -> Answer<pb::Ack> {
    answer(result.map(|()| pb::Ack::default()))
}

pub async fn serve_meta(platform: &Platform, handlers: Arc<impl Meta>) {
    let server = MetaServer::from_arc(handlers.clone());
    serve(platform, Handlers::Meta(handlers), server.max_decoding_message_size(MAX_MESSAGE_BYTES))
        .await;
}

pub async fn serve_coord(platform: &Platform, handlers: Arc<impl QueryCoord>) {
    let server = QueryCoordServer::from_arc(handlers.clone());
    serve(platform, Handlers::Coord(handlers), server.max_decoding_message_size(MAX_MESSAGE_BYTES))
        .await;
}

pub async fn serve_node(platform: &Platform, handlers: Arc<impl QueryNode>) {
    let server = QueryNodeServer::from_arc(handlers.clone());
    serve(platform, Handlers::Node(handlers), server.max_decoding_message_size(MAX_MESSAGE_BYTES))
        .await;
}

/// Starts to listen, and serves in the background for the life of the process. `service` is the
/// same `handlers` behind tonic's codec.
async fn serve<S>(platform: &Platform, handlers: Handlers, service: S)
where
    S: Service<HttpRequest, Response = HttpResponse, Error = Infallible, Future = HttpReply>,
    S: NamedService + Clone + Send + Sync + 'static,
{
    if let Some(transport) = platform.call_transport() {
        let platform = platform.clone();
        return transport
            .serve(Box::new(move |request| handle(&platform, handlers.clone(), request)));
    }
    let mut listener = platform.listen().await.expect("the engine gives each process an address");
    let (process, inspection) = (platform.clone(), Arc::new(Inspection::new(platform, S::NAME)));
    platform.spawn(async move {
        loop {
            let Ok(stream) = poll_fn(|cx| listener.poll_accept(cx)).await else { continue };
            let (platform, service, inspection) =
                (process.clone(), service.clone(), inspection.clone());
            let handler = service_fn(move |request: http::Request<Incoming>| {
                let (request, inspection) = (request.map(Body::new), inspection.clone());
                let (platform, service) = (platform.clone(), service.clone());
                async move {
                    match Inspection::is_asked(&request) {
                        // Boxed, so that the future of every other call stays small.
                        true => Box::pin(inspection.answer(request)).await,
                        false => handle_http(&platform, service, request).await,
                    }
                }
            });
            let connection = Builder::new(process.clone())
                // The header would put the wall clock on the wire.
                .auto_date_header(false)
                .max_concurrent_streams(None)
                // A healed partition delivers many abandoned calls at once.
                .max_pending_accept_reset_streams(usize::MAX)
                .serve_connection(TokioIo::new(stream), handler);
            process.spawn(async move { drop(connection.await) });
        }
    });
}

fn lost() -> Status {
    Status::unavailable("the call was lost")
}

/// Calls the handler, unless a failpoint loses the request or the reply.
fn handle(platform: &Platform, handlers: Handlers, request: Request) -> ReplyFuture {
    match platform.failpoints().rpc_error(request.method) {
        None => (request.invoke)(handlers),
        Some(Lose::Request) => ready(Err(lost())).boxed(),
        Some(Lose::Reply) => (request.invoke)(handlers).map(|_| Err(lost())).boxed(),
    }
}

/// The same over HTTP/2, where a path is `/package.Service/Method`.
fn handle_http<S>(platform: &Platform, mut service: S, request: HttpRequest) -> HttpReply
where
    S: Service<HttpRequest, Response = HttpResponse, Error = Infallible, Future = HttpReply>,
{
    let method = request.uri().path().rsplit('/').next().unwrap_or_default();
    match platform.failpoints().rpc_error(method) {
        None => service.call(request),
        // An unread body would make h2 reset the stream, and it times those by the wall clock.
        Some(Lose::Request) => {
            request.into_body().collect().map(|_| Ok(lost().into_http())).boxed()
        }
        Some(Lose::Reply) => service.call(request).map(|_| Ok(lost().into_http())).boxed(),
    }
}
