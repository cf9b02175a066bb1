//! Milvus's error codes, and how they travel in replies.

use serde::{Deserialize, Serialize};
use strum::{Display, FromRepr};

use shardstorm_proto::pb;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(
    Clone, Copy, Debug, Display, FromRepr, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize,
)]
#[strum(prefix = "Err")]
#[repr(u32)]
pub enum ErrorCode {
    ServiceNotReady = 1,
    /// Also any failure of the transport.
    ServiceUnavailable = 2,
    ServiceMemoryLimitExceeded = 3,
    ServiceInternal = 5,
    CollectionNotFound = 100,
    CollectionNotLoaded = 101,
    CollectionNotFullyLoaded = 103,
    CollectionOnRecovering = 106,
    ReplicaNotFound = 400,
    ChannelNotFound = 500,
    ChannelNotAvailable = 503,
    SegmentNotFound = 600,
    SegmentNotLoaded = 601,
    SegmentReduplicate = 603,
    SegmentRequestResourceFailed = 605,
    NodeNotFound = 901,
    NodeOffline = 902,
    NodeNotMatch = 904,
    NodeStateUnexpected = 906,
    ParameterInvalid = 1100,
    Segcore = 2000,
    DeadlineExceeded = 10001,
    // Out of order, because a variant's place is part of every saved digest.
    ServiceDiskLimitExceeded = 7,
    ChannelTSafeStalled = 505,
}

impl ErrorCode {
    /// Whether a gRPC client tries the call again by itself.
    pub fn is_retriable(self) -> bool {
        matches!(self, Self::ServiceNotReady | Self::ServiceUnavailable)
    }

    pub fn because(self, reason: impl ToString) -> Error {
        Error { code: self, reason: reason.to_string() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {reason}")]
pub struct Error {
    pub code: ErrorCode,
    pub reason: String,
}

/// A gRPC reply with a status inside.
pub trait Reply: Default {
    fn status(&mut self) -> &mut Option<pb::Status>;

    fn from_result(result: Result<Self>) -> Self {
        result.unwrap_or_else(|Error { code, reason }| {
            let mut reply = Self::default();
            *reply.status() = Some(pb::Status { code: code as u32, reason });
            reply
        })
    }

    fn into_result(mut self) -> Result<Self> {
        match self.status().take() {
            Some(pb::Status { code, reason }) if code != 0 => {
                let code = ErrorCode::from_repr(code).unwrap_or(ErrorCode::ServiceInternal);
                Err(Error { code, reason })
            }
            _ => Ok(self),
        }
    }
}

macro_rules! replies {
    ($($message:ident),* $(,)?) => {$(
        impl Reply for pb::$message {
            fn status(&mut self) -> &mut Option<pb::Status> {
                &mut self.status
            }
        }
    )*};
}

replies!(
    Ack,
    ApplyResponse,
    ConsumeStreamResponse,
    GetDataDistributionResponse,
    GetIndexInfoResponse,
    GetRecordResponse,
    GetRecoveryInfoResponse,
    GetSegmentInfoResponse,
    GetSessionResponse,
    GetShardLeadersResponse,
    ListIndexesResponse,
    QueryResponse,
    QuerySegmentsResponse,
    ReadObjectResponse,
    DescribeCollectionResponse,
    RegisterResponse,
    WatchSessionsResponse,
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_survives_the_trip_inside_a_reply() {
        let error = ErrorCode::SegmentNotFound.because("segment 7");
        let reply = pb::Ack::from_result(Err(error.clone()));
        assert_eq!(reply.status.as_ref().map(|status| status.code), Some(600));
        assert_eq!(reply.into_result(), Err(error.clone()));
        assert_eq!(error.to_string(), "ErrSegmentNotFound: segment 7");
    }
}
