//! What the rig takes from the log of Milvus 2.3.5.

use std::time::Duration;

use shardstorm_logs::{Message, Record, number_after};
use shardstorm_types::{Bytes, ErrorCode};

#[derive(Debug, PartialEq)]
pub(super) enum Line<'a> {
    /// `time` is since 1970.
    Pulled {
        time: Duration,
        collection: u64,
        segments: Vec<u64>,
    },
    Promoted {
        collection: u64,
        version: u64,
    },
    LoadGivenUp {
        collection: u64,
    },
    TaskAdded {
        task: &'a str,
    },
    ActionSent {
        task: u64,
        step: usize,
    },
    LoadFailed {
        segment: u64,
        node: u64,
        error: &'a str,
    },
    TaskFailed {
        task: u64,
        error: &'a str,
    },
    TaskRemoved {
        task: u64,
        status: &'a str,
    },
    NodeDown {
        node: u64,
    },
    /// This and the next come from a node.
    Reserved {
        segments: Vec<u64>,
        mib: f64,
    },
    LoadEnded {
        segment: u64,
    },
}

impl<'a> Line<'a> {
    /// `None` for any other line.
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let record = Record::parse(text)?;
        let id = |key| record.get::<u64>(&[key]);
        let collection = || record.get(&["collectionID", "collection"]);
        let error = record.error;
        Some(match record.message? {
            Message::NextPulled => Self::Pulled {
                time: Duration::from_millis(record.time?.0.try_into().ok()?),
                collection: collection()?,
                segments: record.ids("segments").collect(),
            },
            Message::Promoted => {
                Self::Promoted { collection: collection()?, version: id("version")? }
            }
            Message::LoadTimedOut => Self::LoadGivenUp { collection: collection()? },
            Message::TaskAdded => Self::TaskAdded { task: record.value("task")? },
            Message::ActionSent => {
                Self::ActionSent { task: id("taskID")?, step: record.get(&["step"])? }
            }
            Message::LoadFailed => {
                Self::LoadFailed { segment: id("segmentID")?, node: id("node")?, error }
            }
            Message::TaskFailed => Self::TaskFailed { task: id("taskID")?, error },
            Message::TaskRemoved => {
                Self::TaskRemoved { task: id("taskID")?, status: record.value("status")? }
            }
            Message::NodeDown => Self::NodeDown { node: id("nodeID")? },
            Message::Reserved => Self::Reserved {
                segments: record.ids("segmentIDs").collect(),
                mib: record.get(&["memory"])?,
            },
            Message::NodeLoadEnded => Self::LoadEnded { segment: id("segmentID")? },
            _ => return None,
        })
    }
}

pub(super) fn from_mib(mib: f64) -> Bytes {
    Bytes::mib(1).scaled(mib)
}

pub(in crate::agent) fn code_of(error: &str) -> ErrorCode {
    let known = [
        ("OOM if load", ErrorCode::SegmentRequestResourceFailed),
        ("memory limit exceeded", ErrorCode::ServiceMemoryLimitExceeded),
        ("segment not found", ErrorCode::SegmentNotFound),
        ("deadline exceeded", ErrorCode::DeadlineExceeded),
        ("node not found", ErrorCode::NodeNotFound),
        ("channel not", ErrorCode::ChannelNotAvailable),
    ];
    let found = known.into_iter().find(|(words, _)| error.contains(words));
    found.map_or(ErrorCode::ServiceInternal, |(_, code)| code)
}

/// What a refused load would have reserved, if the error says.
pub(super) fn need_of(error: &str) -> Option<Bytes> {
    let mib = |label| number_after(error, label);
    Some(from_mib(mib("predictMemUsage =")? - mib(" memUsage =")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_read_by_its_message_whatever_else_it_has() {
        let line = r#"{"level":"INFO","time":"1970/01/01 00:00:01.000 +00:00","nodeID":1,"message":"a node down, remove it","nodeID":7}"#;
        assert_eq!(Line::parse(line), Some(Line::NodeDown { node: 7 }));
        assert_eq!(Line::parse(r#"{"message":"something else"}"#), None);
        assert_eq!(Line::parse("[INFO] some library's own line"), None);
    }

    #[test]
    fn an_early_line_is_read_although_it_is_not_json() {
        let line = r#"[1970/01/01 00:00:01.000 +00:00] [DEBUG] [a.go:1] ["finish to update next targets for collection"] [collectionID=3] [segments="[8,9]"]"#;
        let time = Duration::from_secs(1);
        let pulled = Line::Pulled { time, collection: 3, segments: vec![8, 9] };
        assert_eq!(Line::parse(line), Some(pulled));
    }

    #[test]
    fn a_refusal_has_its_code_and_its_need() {
        let error = "OOM if load, memUsage = 10.5 MB, predictMemUsage = 12.5 MB, totalMem = 13 MB";
        assert_eq!(code_of(error), ErrorCode::SegmentRequestResourceFailed);
        assert_eq!(need_of(error), Some(Bytes::mib(2)));
    }
}
