//! How a step names hosts.

use std::fmt;

use shardstorm_types::{Host, RpcMethod, ShardFilter};

use crate::drawn::Sample;
use crate::limits;

/// Hosts by role, resolved when the step begins. Numbers count from 1 and wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// One node, drawn from the step's salt.
    AnyQueryNode,
    QueryNode(u32),
    /// Streaming nodes too, since they run the same service.
    AllQueryNodes,
    /// One streaming node, drawn; one QueryNode if the cluster has none.
    AnyStreamingNode,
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

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AnyQueryNode => f.write_str("querynode"),
            Self::QueryNode(number) => write!(f, "querynode:{number}"),
            Self::AllQueryNodes => f.write_str("querynode:all"),
            Self::AnyStreamingNode => f.write_str("streamingnode"),
            Self::StreamingNode(number) => write!(f, "streamingnode:{number}"),
            Self::Delegator(_) => f.write_str("delegator"),
            Self::Worker => f.write_str("worker"),
            Self::Coord => f.write_str("coord"),
            Self::Meta => f.write_str("meta"),
            Self::Proxy => f.write_str("proxy"),
        }
    }
}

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
        use Target as T;
        self != peer
            || matches!(
                self,
                T::AnyQueryNode
                    | T::AllQueryNodes
                    | T::AnyStreamingNode
                    | T::Delegator(_)
                    | T::Worker
            )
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
