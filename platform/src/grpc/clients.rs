//! Typed clients that retry as Milvus's do. A handler can therefore run more than once.

use std::sync::{Arc, LazyLock};

use futures_util::future::BoxFuture;
use http::Uri;
use shardstorm_proto::pb;
use shardstorm_types::{
    Address, CollectionId, ErrorCode, Host, MilvusSettings, NodeId, Reply, Result,
};

use super::channel::{Channel, Http2, Method};
use super::kept::KeptIndexLists;
use super::{MAX_MESSAGE_BYTES, PollTopic};
use crate::time::sleep;
use crate::transport::Handlers;
use crate::{Platform, idle, within};

/// HTTP/2 wants an authority, and nothing here routes by it.
static ORIGIN: LazyLock<Uri> = LazyLock::new(|| Uri::from_static("http://shardstorm"));

#[derive(Clone)]
struct Peer {
    channel: Channel,
    attempts: u32,
    /// For a QueryNode: where to ask whether it still exists.
    registration: Option<(Arc<MetaClient>, NodeId)>,
    index_lists: Arc<KeptIndexLists>,
}

impl Peer {
    fn new(platform: &Platform, address: Address, settings: &Arc<MilvusSettings>) -> Self {
        let channel = Channel::new(platform, address, settings);
        Self {
            channel,
            attempts: settings.grpc_max_attempts,
            registration: None,
            index_lists: Arc::default(),
        }
    }

    async fn call<Q: Clone + Send + 'static, R: Reply + 'static>(
        &self,
        method: &Method<Q, R>,
        request: Q,
    ) -> Result<R> {
        let settings = self.channel.settings();
        let mut backoff = settings.grpc_initial_backoff;
        let mut attempts_left = self.attempts;
        loop {
            let (error, maybe_gone) = match self.channel.call(method, request.clone()).await {
                Err(status) => (ErrorCode::ServiceUnavailable.because(status.message()), true),
                Ok(reply) => match reply.into_result() {
                    Err(error) if error.code == ErrorCode::NodeNotMatch => (error, true),
                    Err(error) if error.code.is_retriable() => (error, false),
                    answer => return answer,
                },
            };
            if maybe_gone {
                self.check_registration().await?;
            }
            attempts_left -= 1;
            if attempts_left == 0 {
                return Err(error);
            }
            sleep(backoff).await;
            backoff = (backoff * 2).min(settings.grpc_max_backoff);
        }
    }

    /// Fails only if the peer is known to be gone. Boxed, because it makes a call itself.
    fn check_registration(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let Some((meta, node)) = &self.registration else { return Ok(()) };
            let asked = meta.get_session(pb::SessionRequest { node_id: node.0 });
            match within(self.channel.settings().broker_timeout, asked).await {
                Err(error) if error.code == ErrorCode::NodeNotFound => Err(error),
                _ => Ok(()),
            }
        })
    }
}

/// Makes a [`Method`].
macro_rules! method {
    ($service:ident, $stub:ty, $name:ident, $method:ident) => {
        &Method {
            name: stringify!($name),
            over_http2: |http2, request| {
                let mut stub = <$stub>::with_origin(http2, ORIGIN.clone())
                    .max_decoding_message_size(MAX_MESSAGE_BYTES);
                Box::pin(async move { stub.$method(request).await })
            },
            directly: |handlers, request| {
                Box::pin(async move {
                    let Handlers::$service(handlers) = handlers else {
                        return Err(tonic::Status::unimplemented(stringify!($name)));
                    };
                    let reply = handlers.$method(tonic::Request::new(request)).await?;
                    Ok(Box::new(reply.into_inner()) as _)
                })
            },
        }
    };
}

/// `reads` gives the topic of a request whose answer can be watched.
macro_rules! client {
    (
        $(#[$doc:meta])* $client:ident => $service:ident, $stub:ty;
        $($name:ident: $method:ident($request:ident) -> $reply:ident $(, reads $topic:expr)?;)+
    ) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $client(Peer);

        impl $client {
            /// A client on the same connection that tries each call at most this often.
            pub fn with_attempts(&self, attempts: u32) -> Self {
                Self(Peer { attempts: attempts.min(self.0.attempts), ..self.0.clone() })
            }

            $(pub async fn $method(&self, request: pb::$request) -> Result<pb::$reply> {
                let topics: &[fn(&pb::$request) -> PollTopic] = &[$($topic)?];
                idle::note_call(|| self.0.channel.watch(topics.first()?(&request)));
                self.0.call(method!($service, $stub, $name, $method), request).await
            })+
        }
    };
}

client! {
    /// Calls the metadata service.
    MetaClient => Meta, pb::meta_client::MetaClient<Http2>;
    GetRecoveryInfoV2: get_recovery_info_v2(GetRecoveryInfoRequest) -> GetRecoveryInfoResponse,
        reads |request| PollTopic::Segments(CollectionId(request.collection_id));
    GetSegmentInfo: get_segment_info(GetSegmentInfoRequest) -> GetSegmentInfoResponse;
    GetIndexInfo: get_index_info(GetIndexInfoRequest) -> GetIndexInfoResponse;
    ConsumeStream: consume_stream(ConsumeStreamRequest) -> ConsumeStreamResponse;
    ReadObject: read_object(ReadObjectRequest) -> ReadObjectResponse;
    DescribeCollection: describe_collection(DescribeCollectionRequest) -> DescribeCollectionResponse;
    ReportMemory: report_memory(ReportMemoryRequest) -> Ack;
    Register: register(RegisterRequest) -> RegisterResponse;
    KeepAlive: keep_alive(KeepAliveRequest) -> Ack;
    Deregister: deregister(SessionRequest) -> Ack;
    GetSession: get_session(SessionRequest) -> GetSessionResponse;
    WatchSessions: watch_sessions(WatchSessionsRequest) -> WatchSessionsResponse;
    PutRecord: put_record(PutRecordRequest) -> Ack;
    GetRecord: get_record(GetRecordRequest) -> GetRecordResponse;
    Apply: apply(ApplyRequest) -> ApplyResponse;
}

client! {
    /// Calls the coordinator.
    CoordClient => Coord, pb::query_coord_client::QueryCoordClient<Http2>;
    LoadCollection: load_collection(LoadCollectionRequest) -> Ack;
    UpdateResourceGroups: update_resource_groups(UpdateResourceGroupsRequest) -> Ack;
    ReleaseCollection: release_collection(ReleaseCollectionRequest) -> Ack;
    GetShardLeaders: get_shard_leaders(GetShardLeadersRequest) -> GetShardLeadersResponse;
}

client! {
    /// Calls one QueryNode, and stops with ErrNodeNotFound once its registration is gone.
    NodeClient => Node, pb::query_node_client::QueryNodeClient<Http2>;
    GetDataDistribution: get_data_distribution(GetDataDistributionRequest) -> GetDataDistributionResponse,
        reads |_| PollTopic::Distribution;
    GetComponentStates: get_component_states(GetComponentStatesRequest) -> Ack;
    WatchDmChannels: watch_dm_channels(WatchDmChannelsRequest) -> Ack;
    UnsubDmChannel: unsub_dm_channel(UnsubDmChannelRequest) -> Ack;
    LoadSegments: load_segments(LoadSegmentsRequest) -> Ack;
    ReleaseSegments: release_segments(ReleaseSegmentsRequest) -> Ack;
    ReleaseRoute: release_route(ReleaseRouteRequest) -> Ack;
    SyncDistribution: sync_distribution(SyncDistributionRequest) -> Ack, reads |_| PollTopic::Availability;
    DropIndex: drop_index(DropIndexRequest) -> Ack;
    Query: query(QueryRequest) -> QueryResponse;
    QuerySegments: query_segments(QuerySegmentsRequest) -> QuerySegmentsResponse;
}

impl MetaClient {
    pub fn new(platform: &Platform, settings: &Arc<MilvusSettings>) -> Self {
        Self(Peer::new(platform, Host::Meta.address(), settings))
    }

    pub async fn list_indexes(
        &self,
        request: pb::ListIndexesRequest,
    ) -> Result<pb::ListIndexesResponse> {
        let (peer, id) = (&self.0, CollectionId(request.collection_id));
        idle::note_call(|| peer.channel.watch(PollTopic::Indexes(id)));
        let method = method!(Meta, pb::meta_client::MetaClient<Http2>, ListIndexes, list_indexes);
        peer.index_lists.answer(&peer.channel, id, peer.call(method, request)).await
    }
}

impl CoordClient {
    pub fn new(platform: &Platform, settings: &Arc<MilvusSettings>) -> Self {
        Self(Peer::new(platform, Host::Coord.address(), settings))
    }
}

impl NodeClient {
    pub fn new(
        platform: &Platform,
        settings: &Arc<MilvusSettings>,
        meta: &MetaClient,
        node: NodeId,
        address: Address,
    ) -> Self {
        let registration = Some((Arc::new(meta.with_attempts(1)), node));
        Self(Peer { registration, ..Peer::new(platform, address, settings) })
    }
}
