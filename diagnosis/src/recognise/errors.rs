//! The meaning of a known error, which depends on where it turns up.

use shardstorm_logs::{Level, Message, Phrase, Record, Role, number_after, values, word_after};
use shardstorm_summary::diagnosis::DenialReason;

use super::meaning::{LONGEST_NAME, MIB, Meaning, amount, base, id_after, is_in_a_name};
use crate::sign::{Detail, Kind, Usage};

/// Many of the phrases are harmless elsewhere than in a load or a read.
pub(super) fn of_error<'a>(record: &Record<'a>, role: Option<Role>) -> Option<Meaning<'a>> {
    let phrase = record.phrase?;
    let is_from = |starts: &[&str]| starts.iter().any(|start| record.caller.starts_with(start));
    let says = |words: &str| record.text.contains(words) || record.error.contains(words);
    let is_client = record.time.is_none();
    let is_failure = record.level >= Level::Warn || record.message == Some(Message::NodePenalised);
    if !is_failure
        || role == Some(Role::DataNode)
        || is_from(&["data", "index", "compact", "import"])
    {
        return None;
    }
    let is_of_load = is_client
        || matches!(
            record.message,
            Some(Message::LoadFailed | Message::TaskFailed | Message::LoadRequestFailed)
        )
        || is_from(&["task/", "segments/"])
        || (is_from(&["querynodev2/", "delegator/", "funcutil/"])
            && (says("load") || says("Load")));
    let is_of_read =
        record.message.is_none() && !is_from(&["task/", "observers/", "checkers/", "pipeline/"]);
    let (kind, detail) = match phrase {
        Phrase::SessionExpired if role != Some(Role::Proxy) => (Kind::LeaseLost, Detail::None),
        Phrase::IndexExists => (
            Kind::IndexExists,
            id_after(record.error, "exist at").map_or(Detail::None, Detail::Field),
        ),
        Phrase::MemoryRefused => (Kind::MemoryRefused, usage(record, MEMORY)),
        Phrase::DiskRefused => (Kind::DiskRefused, usage(record, DISK)),
        Phrase::ObjectMissing
            if is_of_load
                || role == Some(Role::QueryNode)
                || says("LoadSegment")
                || says("failed to read object") =>
        {
            return Some(missing_object(record));
        }
        Phrase::TooFewNodes if (is_of_load || says("spawn replica")) && !says("recover") => {
            let number = |key| values(record.error, key).next()?.parse().ok();
            let replicas = record.get(&["replicaNumber"]).or_else(|| number("expectedNodeNum"));
            (Kind::TooFewNodes, Detail::Replicas { replicas, nodes: number("currentNodeNum") })
        }
        Phrase::MemoryQuota => (Kind::WritesDenied, Detail::Denial(DenialReason::Memory)),
        Phrase::DiskQuota => (Kind::WritesDenied, Detail::Denial(DenialReason::Disk)),
        Phrase::TimeTickQuota => (Kind::WritesDenied, Detail::Denial(DenialReason::TimeTickDelay)),
        Phrase::IndexNotFound if is_of_load => {
            let name = values(record.error, "collection").next();
            let name =
                name.filter(|name| name.len() <= LONGEST_NAME && name.chars().all(is_in_a_name));
            (Kind::IndexMissing, name.map_or(Detail::None, |name| Detail::Name(name.into())))
        }
        Phrase::SegmentNotFound if is_from(&["task/"]) && !says("release") => {
            (Kind::SegmentNotFound, Detail::None)
        }
        // A delegator that is closed has been released, or has been replaced.
        Phrase::NoLeader if is_of_read && !says("delegator closed") => {
            (Kind::NoLeader, Detail::None)
        }
        Phrase::SegmentLacks if is_of_read => (Kind::SegmentLacks, Detail::None),
        _ => return None,
    };
    let mut meaning = Meaning { detail, ..base(record, kind) };
    let node = &mut meaning.ids.node;
    if record.message == Some(Message::NodePenalised) {
        *node = record.get(&["nodeID"]);
    } else if kind == Kind::LeaseLost {
        *node = record.get(&["serverID", "ServerID", "nodeID"]);
    } else if matches!(kind, Kind::NoLeader | Kind::SegmentLacks) {
        let labels = ["on QueryNode", "QueryNode ID =", "client of node", "[node="];
        let in_error = || labels.into_iter().find_map(|label| id_after(record.error, label));
        let mut tried = record.ids("nodes");
        *node = node.or_else(in_error).or(tried.next().filter(|_| tried.next().is_none()));
    }
    Some(meaning)
}

/// The names of what is used, what is predicted and the total: as fields from 2.6, and before in the error.
type UsageNames = [(&'static str, &'static str); 3];

const MEMORY: UsageNames = [
    ("memUsageMB", "memUsage ="),
    ("predictMemUsageMB", "predictMemUsage ="),
    ("totalMemMB", "totalMem ="),
];
const DISK: UsageNames = [
    ("diskUsageMB", "diskUsage ="),
    ("predictDiskUsageMB", "predictDiskUsage ="),
    ("totalDiskMB", "totalDisk ="),
];

fn usage(record: &Record<'_>, names: UsageNames) -> Detail {
    let figure =
        |(key, label)| amount(record.get(&[key]).or_else(|| number_after(record.error, label)));
    let exceeded = |key: &str| {
        let number = |key| values(record.error, key).next()?.parse::<f64>().ok();
        amount(number(&format!("{key}(MB)")).or_else(|| Some(number(key)? / MIB)))
    };
    let [used, predicted, total] = names.map(figure);
    // The threshold ends the error, and so has nothing after it.
    let threshold = record.get(&["thresholdFactor"]).or_else(|| {
        let last = record.error.split_once("thresholdFactor =")?.1.trim_start();
        last.get(..8)?.parse().ok()
    });
    let usage = Usage {
        used,
        predicted: predicted.or_else(|| exceeded("predict")),
        total: total.or_else(|| exceeded("limit")),
        threshold: threshold.filter(|factor| (0.01..=1.0).contains(factor)),
    };
    if usage == Usage::default() { Detail::None } else { Detail::Usage(usage.into()) }
}

/// A binlog's path is `KIND_log/COLLECTION/PARTITION/SEGMENT/...`.
fn missing_object<'a>(record: &Record<'a>) -> Meaning<'a> {
    let path =
        ["object=", "[key=", "(key="].into_iter().find_map(|label| word_after(record.error, label));
    let path = path
        .or(record.value("path"))
        .filter(|path| path.chars().all(|own| own == '/' || is_in_a_name(own)));
    let path = path.filter(|path| path.len() <= 2 * LONGEST_NAME && path.contains('/'));
    let parts = path.and_then(|path| path.split_once("_log/")).map_or("", |(_, rest)| rest);
    let part = |index| parts.split('/').nth(index)?.parse().ok();
    let http_status = record.error.contains("errcode:404").then_some(404);
    let mut meaning = base(record, Kind::ObjectMissing);
    meaning.ids.collection = meaning.ids.collection.or(part(0));
    meaning.ids.segment = meaning.ids.segment.or(part(2));
    Meaning { detail: Detail::Object { path: path.map(Into::into), http_status }, ..meaning }
}
