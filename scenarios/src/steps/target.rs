//! How a step names hosts.

use shardstorm_types::{Host, RpcMethod, ShardFilter};
use strum::Display;

use crate::drawn::Sample;
use crate::limits;

/// Hosts by role, resolved when the step begins. Numbers count from 1 and wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
pub enum Target {
    /// One node, drawn from the step's salt.
    #[strum(to_string = "querynode")]
    AnyQueryNode,
    #[strum(to_string = "querynode:{0}")]
    QueryNode(u32),
    /// Streaming nodes too, since they run the same service.
    #[strum(to_string = "querynode:all")]
    AllQueryNodes,
    /// One streaming node, drawn; one QueryNode if the cluster has none.
    #[strum(to_string = "streamingnode")]
    AnyStreamingNode,
    #[strum(to_string = "streamingnode:{0}")]
    StreamingNode(u32),
    /// The node of one delegator of these shards, drawn.
    Delegator(ShardFilter),
    /// One QueryNode that runs no delegator, drawn.
    Worker,
    Coord,
    Meta,
    /// The read client. Only links can name it.
    Proxy,
}

impl Sample for Target {}

impl Target {
    /// One of each variant, with the number 1 where it takes one.
    pub(super) fn all() -> [Self; 10] {
        [
            Self::AnyQueryNode,
            Self::QueryNode(1),
            Self::AllQueryNodes,
            Self::AnyStreamingNode,
            Self::StreamingNode(1),
            Self::Delegator(ShardFilter::default()),
            Self::Worker,
            Self::Coord,
            Self::Meta,
            Self::Proxy,
        ]
    }

    /// The step's `collection` and `shard` say which delegators it means.
    pub(super) fn narrowed(self, filter: ShardFilter) -> Self {
        if let Self::Delegator(_) = self { Self::Delegator(filter) } else { self }
    }

    pub(super) fn serves(self, method: RpcMethod) -> bool {
        method.is_served_by(match self {
            Self::Coord => Host::Coord,
            Self::Meta => Host::Meta,
            Self::Proxy => Host::Proxy,
            _ => Host::QueryNode(1),
        })
    }

    /// Whether the two can be different hosts, with a link between them.
    pub(super) fn can_link(self, peer: Self) -> bool {
        let is_one_host = matches!(
            self,
            Self::QueryNode(_) | Self::StreamingNode(_) | Self::Coord | Self::Meta | Self::Proxy
        );
        self != peer || !is_one_host
    }
}

/// The nodes that a step can name.
#[derive(Clone, Copy)]
pub(crate) struct NodeLimits {
    pub(crate) most_query_nodes: u32,
    pub(crate) most_streaming_nodes: u32,
    pub(crate) always_has_streaming_nodes: bool,
}

impl NodeLimits {
    /// A case's node numbers wrap around, so that deleting a `scale` leaves the other steps valid.
    pub(crate) const OF_CASE: Self = Self {
        most_query_nodes: limits::NODES,
        most_streaming_nodes: limits::NODES,
        always_has_streaming_nodes: false,
    };
}
