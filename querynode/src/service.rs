//! The gRPC handlers.
//!
//! Models `querynodev2/services.go`.

use std::sync::{Arc, OnceLock};

use futures_util::future::Either;
use shardstorm_platform::grpc::{Answer, ack, answer};
use shardstorm_proto::pb;
use shardstorm_types::{ErrorCode, NodeId, Result};
use tonic::Request;
use tracing::{Instrument, Span};

use crate::log::request_span;
use crate::node::Node;
use crate::worker::loader;
use crate::{hardened, report};

/// Listens from the start, and serves once the node has its id.
#[derive(Default)]
pub(crate) struct Service(OnceLock<Arc<Node>>);

impl Service {
    pub(crate) fn open(&self, node: Arc<Node>) {
        self.0.get_or_init(|| node);
    }

    fn node(&self, target_id: u64) -> Result<&Arc<Node>> {
        let node = self.0.get().filter(|node| !node.state().is_closed);
        let node =
            node.ok_or_else(|| ErrorCode::ServiceNotReady.because("starting or stopping"))?;
        if node.id != NodeId(target_id) {
            return Err(ErrorCode::NodeNotMatch.because(format_args!("this is {}", node.id)));
        }
        Ok(node)
    }

    /// Runs a handler for as long as the caller waits. A delegator thus passes a cancellation
    /// on, as Go's contexts do, and sets no route for a load whose task is gone.
    async fn run<'a, F: Future<Output = Result<()>>>(
        &'a self,
        span: Span,
        target_id: u64,
        handler: impl FnOnce(&'a Arc<Node>) -> F,
    ) -> Answer<pb::Ack> {
        ack(async { handler(self.node(target_id)?).await }.instrument(span).await)
    }
}

#[tonic::async_trait]
#[deny(clippy::missing_trait_methods)]
impl pb::query_node_server::QueryNode for Service {
    async fn get_data_distribution(
        &self,
        request: Request<pb::GetDataDistributionRequest>,
    ) -> Answer<pb::GetDataDistributionResponse> {
        let request = request.into_inner();
        let node = self.node(request.target_id);
        answer(node.map(|node| node.change(|state| report::answer(state, node, &request))))
    }

    async fn get_component_states(
        &self,
        request: Request<pb::GetComponentStatesRequest>,
    ) -> Answer<pb::Ack> {
        ack(self.node(request.get_ref().target_id).map(drop))
    }

    async fn watch_dm_channels(
        &self,
        request: Request<pb::WatchDmChannelsRequest>,
    ) -> Answer<pb::Ack> {
        let request = request.into_inner();
        let span = request_span("WatchDmChannels", request.channel);
        self.run(span, request.target_id, |node| {
            let own = node.clone();
            node.platform.detach_cancellable(async move |abandoned| {
                own.stamped(own.watch(request, &abandoned)).await
            })
        })
        .await
    }

    async fn unsub_dm_channel(
        &self,
        request: Request<pb::UnsubDmChannelRequest>,
    ) -> Answer<pb::Ack> {
        let request = request.into_inner();
        let span = request_span("UnsubDmChannel", request.channel);
        self.run(span, request.target_id, |node| node.stamped(node.unsubscribe(request))).await
    }

    async fn load_segments(&self, request: Request<pb::LoadSegmentsRequest>) -> Answer<pb::Ack> {
        let request = request.into_inner();
        let span =
            request_span("LoadSegments", request.info.as_ref().map_or(0, |info| info.channel));
        self.run(span, request.target_id, |node| match request.need_transfer {
            true => Either::Left(node.stamped(node.forward_load(request))),
            false => Either::Right(loader::load(node, request)),
        })
        .await
    }

    async fn release_segments(
        &self,
        request: Request<pb::ReleaseSegmentsRequest>,
    ) -> Answer<pb::Ack> {
        let request = request.into_inner();
        let span = request_span("ReleaseSegments", request.channel);
        self.run(span, request.target_id, |node| match request.need_transfer {
            true => Either::Left(node.stamped(node.forward_release(request))),
            false => Either::Right(node.release(request)),
        })
        .await
    }

    async fn release_route(&self, request: Request<pb::ReleaseRouteRequest>) -> Answer<pb::Ack> {
        let request = request.into_inner();
        let span = request_span("ReleaseRoute", request.channel);
        self.run(span, request.target_id, |node| hardened::release_route(node, request)).await
    }

    async fn sync_distribution(
        &self,
        request: Request<pb::SyncDistributionRequest>,
    ) -> Answer<pb::Ack> {
        let request = request.into_inner();
        let span = request_span("SyncDistribution", request.channel);
        self.run(span, request.target_id, |node| node.stamped(node.sync(request))).await
    }

    async fn drop_index(&self, request: Request<pb::DropIndexRequest>) -> Answer<pb::Ack> {
        let request = request.into_inner();
        let span = request_span("DropIndex", request.channel);
        self.run(span, request.target_id, |node| match request.need_transfer {
            true => Either::Left(node.stamped(node.forward_drop(request))),
            false => Either::Right(node.drop_indexes(request)),
        })
        .await
    }

    async fn query(&self, request: Request<pb::QueryRequest>) -> Answer<pb::QueryResponse> {
        let request = request.into_inner();
        let query = async {
            let node = self.node(request.target_id)?;
            let own = node.clone();
            // A read runs to its end, even if the caller gives up.
            node.platform.detach(async move { own.query(request).await }).await
        };
        answer(query.await)
    }

    async fn query_segments(
        &self,
        request: Request<pb::QuerySegmentsRequest>,
    ) -> Answer<pb::QuerySegmentsResponse> {
        let request = request.into_inner();
        answer(async { self.node(request.target_id)?.query_segments(request).await }.await)
    }
}
