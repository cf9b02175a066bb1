//! The parameters that scenarios and failpoints share: which shards and which calls a fault hits.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantNames};

use crate::names::names;
use crate::{ChannelId, CollectionId};

/// The collections with the ids from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CollectionRange {
    pub first: CollectionId,
    pub last: CollectionId,
}

impl CollectionRange {
    pub fn contains(self, id: CollectionId) -> bool {
        (self.first..=self.last).contains(&id)
    }
}

impl From<CollectionId> for CollectionRange {
    fn from(id: CollectionId) -> Self {
        Self { first: id, last: id }
    }
}

/// Narrows a step to some collections or to one shard of each. The default matches every channel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardFilter {
    pub collections: Option<CollectionRange>,
    pub shard: Option<u32>,
}

impl ShardFilter {
    pub fn matches(self, channel: ChannelId) -> bool {
        self.collections.is_none_or(|range| range.contains(channel.collection))
            && self.shard.is_none_or(|shard| shard == channel.shard)
    }
}

names! {
    /// Which half of a call is lost.
    Lose {
        /// The handler does not run.
        Request,
        /// The handler runs, and the caller sees a failure all the same.
        Reply,
    }
}

/// The methods that `rpc-error` can fail: all but those through which the workload arrives.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantNames,
)]
pub enum RpcMethod {
    GetDataDistribution,
    WatchDmChannels,
    UnsubDmChannel,
    LoadSegments,
    ReleaseSegments,
    SyncDistribution,
    DropIndex,
    Query,
    QuerySegments,
    GetShardLeaders,
    GetRecoveryInfoV2,
    GetSegmentInfo,
    GetIndexInfo,
    ListIndexes,
    ConsumeStream,
    Register,
    KeepAlive,
    Deregister,
    GetSession,
    WatchSessions,
    PutRecord,
    GetRecord,
    ReleaseRoute,
}

impl RpcMethod {
    /// Whether the process on `host` serves this method.
    pub fn is_served_by(self, host: crate::Host) -> bool {
        match self {
            Self::GetDataDistribution
            | Self::WatchDmChannels
            | Self::UnsubDmChannel
            | Self::LoadSegments
            | Self::ReleaseSegments
            | Self::ReleaseRoute
            | Self::SyncDistribution
            | Self::DropIndex
            | Self::Query
            | Self::QuerySegments => host.is_node(),
            Self::GetShardLeaders => host == crate::Host::Coord,
            _ => host == crate::Host::Meta,
        }
    }
}
