//! The lines of Milvus's log that the rig understands. Their wording is that of 2.3.5.

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::{Map, Value};
use shardstorm_types::{Bytes, ErrorCode};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(tag = "message")]
pub(super) enum Line {
    #[serde(rename = "finish to update next targets for collection")]
    Pulled {
        time: String,
        #[serde(rename = "collectionID")]
        collection: u64,
        segments: Vec<u64>,
    },
    #[serde(rename = "finish to update current target for collection")]
    Promoted {
        #[serde(rename = "collectionID")]
        collection: u64,
        version: u64,
    },
    #[serde(
        rename = "load collection timeout, cancel it",
        alias = "collection timeout due to all partition removed"
    )]
    LoadGivenUp {
        #[serde(rename = "collectionID", alias = "collection")]
        collection: u64,
    },
    #[serde(rename = "task added")]
    TaskAdded { task: String },
    #[serde(rename = "execute the action of task")]
    ActionSent {
        #[serde(rename = "taskID")]
        task: u64,
        step: usize,
    },
    #[serde(rename = "failed to load segment")]
    LoadFailed {
        #[serde(rename = "segmentID")]
        segment: u64,
        node: u64,
        error: String,
    },
    #[serde(rename = "task scheduler recordSegmentTaskError")]
    TaskFailed {
        #[serde(rename = "taskID")]
        task: u64,
        error: String,
    },
    #[serde(rename = "task removed")]
    TaskRemoved {
        #[serde(rename = "taskID")]
        task: u64,
        status: String,
    },
    #[serde(rename = "a node down, remove it")]
    NodeDown {
        #[serde(rename = "nodeID")]
        node: u64,
    },
    /// This and the next come from a node.
    #[serde(rename = "request resource for loading segments (unit in MiB)")]
    Reserved {
        #[serde(rename = "segmentIDs")]
        segments: Vec<u64>,
        #[serde(rename = "memory")]
        mib: f64,
    },
    #[serde(rename = "load segment done", alias = "load segment failed when load data into memory")]
    LoadEnded {
        #[serde(rename = "segmentID")]
        segment: u64,
    },
}

impl Line {
    /// `None` for any other line.
    pub(super) fn parse(text: &str) -> Option<Self> {
        // Some lines repeat a key, which only a map lets pass.
        let fields = serde_json::from_str(text).ok().or_else(|| plain_fields(text))?;
        serde_json::from_value(Value::Object(fields)).ok()
    }
}

/// Until a process has started, it logs as `[time] [LEVEL] [caller] ["message"] [key=value]`. A
/// restarted QueryCoord pulls its first target by then.
fn plain_fields(text: &str) -> Option<Map<String, Value>> {
    let (mut fields, mut rest) = (Map::new(), text);
    let mut unnamed = ["time", "level", "caller", "message"].into_iter();
    while let Some(field) = rest.trim_start().strip_prefix('[') {
        let (key, field) = unnamed.next().map(|key| (key, field)).or(field.split_once('='))?;
        let mut quoted = serde_json::Deserializer::from_str(field).into_iter::<String>();
        let value;
        (value, rest) = match field.starts_with('"') {
            true => (quoted.next()?.ok()?, field[quoted.byte_offset()..].strip_prefix(']')?),
            false => field.split_once(']').map(|(value, rest)| (value.to_owned(), rest))?,
        };
        fields.insert(key.to_owned(), serde_json::from_str(&value).unwrap_or(Value::String(value)));
    }
    Some(fields)
}

/// `time` is as in `2024/01/31 23:59:59.999 +00:00`.
pub(super) fn since_epoch(time: &str) -> Option<Duration> {
    let time = humantime::parse_rfc3339_weak(&time.strip_suffix(" +00:00")?.replace('/', "-"));
    time.ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()
}

/// The values in text such as `[id=7] [actions={[node=1]}, {[node=2]}]`.
pub(super) fn values<'a>(text: &'a str, key: &str) -> Vec<&'a str> {
    let after_key = text.split('[').filter_map(|part| part.strip_prefix(key)?.strip_prefix('='));
    after_key.filter_map(|rest| rest.split(']').next()).collect()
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
    let mib = |name: &str| error.split_once(name)?.1.split_whitespace().next()?.parse::<f64>().ok();
    Some(from_mib(mib("predictMemUsage =")? - mib(" memUsage =")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_read_by_its_message_whatever_else_it_has() {
        let line = r#"{"level":"INFO","nodeID":1,"message":"a node down, remove it","nodeID":7}"#;
        assert_eq!(Line::parse(line), Some(Line::NodeDown { node: 7 }));
        assert_eq!(Line::parse(r#"{"message":"something else"}"#), None);
        assert_eq!(Line::parse("[INFO] some library's own line"), None);
    }

    #[test]
    fn an_early_line_is_read_although_it_is_not_json() {
        let line = r#"[1970/01/01 00:00:01.000 +00:00] [DEBUG] [a.go:1] ["finish to update next targets for collection"] [collectionID=3] [segments="[8,9]"]"#;
        let time = "1970/01/01 00:00:01.000 +00:00".to_owned();
        let pulled = Line::Pulled { time, collection: 3, segments: vec![8, 9] };
        assert_eq!(Line::parse(line), Some(pulled));
    }

    #[test]
    fn the_parts_of_a_line_are_found() {
        let time = since_epoch("1970/01/01 00:01:02.345 +00:00");
        assert_eq!(time, Some(Duration::from_millis(62_345)));
        let task = "[id=7] [actions={[type=Grow][node=1]}, {[node=2]}]";
        assert_eq!(values(task, "node"), ["1", "2"]);
        let error = "OOM if load, memUsage = 10.5 MB, predictMemUsage = 12.5 MB, totalMem = 13 MB";
        assert_eq!(code_of(error), ErrorCode::SegmentRequestResourceFailed);
        assert_eq!(need_of(error), Some(Bytes::mib(2)));
    }
}
