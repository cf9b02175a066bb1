//! Reads a record's ids and figures. Names are taken only where they have the form of Milvus's own.

use std::time::Duration;

use shardstorm_logs::{Level, Message, Phrase, Record, Role, number_after, values, word_after};
use shardstorm_summary::diagnosis::DenialReason;

use crate::sign::{Detail, Ids, Kind, Usage};

const LONGEST_NAME: usize = 255;
const MIB: f64 = (1 << 20) as f64;

/// A sign, without its place and its time.
pub(crate) struct Meaning<'a> {
    pub(crate) kind: Kind,
    pub(crate) ids: Ids,
    pub(crate) channel: Option<&'a str>,
    pub(crate) detail: Detail,
}

/// A line has one meaning as a rule, and a plan of the balancer has one for each move.
pub(crate) fn meanings<'a>(
    record: &Record<'a>,
    role: Option<Role>,
    mut each: impl FnMut(Meaning<'a>),
) {
    // The verdict must be the same whatever the level that a cluster logs at.
    if record.level == Level::Debug {
        return;
    }
    if record.message == Some(Message::BalancePlanned) {
        return record.text.split("Plan:[").skip(1).filter_map(planned_move).for_each(each);
    }
    if let Some(meaning) = of_error(record, role).or_else(|| of_message(record)) {
        each(meaning);
    }
}

fn base<'a>(record: &Record<'a>, kind: Kind) -> Meaning<'a> {
    let named = ["channelName", "channel", "shard", "vchannel"].into_iter();
    let channel =
        named.filter_map(|key| record.value(key)).find(|name| collection_of(name).is_some());
    let channel = channel.or_else(|| channel_in(record.error)).or_else(|| channel_in(record.text));
    let only = |key| {
        let mut ids = record.ids(key);
        ids.next().filter(|_| ids.next().is_none())
    };
    let segment = record.get(&["segmentID", "segment"]).or_else(|| only("segmentIDs"));
    let ids = Ids {
        collection: record.get(&["collectionID", "collection"]).or_else(|| collection_of(channel?)),
        segment: segment.or_else(|| values(record.error, "segment").next()?.parse().ok()),
        node: record.get(&["node", "workID", "workerID"]),
        leader: record.get(&["shardLeader", "leader", "leaderID"]),
        task: record.get(&["taskID"]),
    };
    Meaning { kind, ids, channel, detail: Detail::None }
}

/// A shard's channel ends in `_COLLECTIONvSHARD`.
fn collection_of(channel: &str) -> Option<u64> {
    let (collection, shard) = channel.rsplit_once('_')?.1.split_once('v')?;
    let is_name = channel.len() <= LONGEST_NAME && channel.chars().all(is_in_a_name);
    shard.parse::<u16>().ok().filter(|_| is_name).and(collection.parse().ok())
}

fn is_in_a_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "-_.".contains(letter)
}

fn channel_in(text: &str) -> Option<&str> {
    let after = text.match_indices("channel").map(|(at, word)| &text[at + word.len()..]);
    let names = after.filter_map(|rest| word_after(rest.strip_prefix([' ', '='])?, ""));
    names.into_iter().find(|name| collection_of(name).is_some())
}

fn id_after(text: &str, label: &str) -> Option<u64> {
    word_after(text, label)?.parse().ok()
}

fn duration(record: &Record<'_>, key: &str) -> Option<Duration> {
    humantime::parse_duration(record.value(key)?).ok().or_else(|| {
        // Go writes fractions finer than a nanosecond's worth of some units.
        let (whole, fraction) = record.value(key)?.split_once('.')?;
        let unit = fraction.trim_start_matches(|letter: char| letter.is_ascii_digit());
        humantime::parse_duration(&format!("{whole}{unit}")).ok()
    })
}

/// Many of the phrases are harmless elsewhere than in a load or a read.
fn of_error<'a>(record: &Record<'a>, role: Option<Role>) -> Option<Meaning<'a>> {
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
        Phrase::ObjectMissing if is_of_load => return Some(missing_object(record)),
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

/// Nothing that a machine has is negative, or past a pebibyte.
fn amount(mib: Option<f64>) -> Option<f64> {
    mib.filter(|mib| (0.0..=1e9).contains(mib))
}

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
    let path = path.filter(|path| path.len() <= 2 * LONGEST_NAME && path.contains('/'));
    let parts = path.and_then(|path| path.split_once("_log/")).map_or("", |(_, rest)| rest);
    let part = |index| parts.split('/').nth(index)?.parse().ok();
    let http_status = record.error.contains("errcode:404").then_some(404);
    let mut meaning = base(record, Kind::ObjectMissing);
    meaning.ids.collection = meaning.ids.collection.or(part(0));
    meaning.ids.segment = meaning.ids.segment.or(part(2));
    Meaning { detail: Detail::Object { path: path.map(Into::into), http_status }, ..meaning }
}

fn planned_move(plan: &str) -> Option<Meaning<'_>> {
    let id = |label| id_after(plan, label);
    let segment = id("segmentID:");
    let channel = word_after(plan, "channel:").filter(|name| collection_of(name).is_some());
    Some(Meaning {
        kind: Kind::Moved,
        ids: Ids { collection: id("collectionID:"), segment, ..Ids::default() },
        channel: channel.filter(|_| segment.is_none()),
        detail: Detail::Move { from: id("from:")?, to: id("to:")? },
    })
}

fn of_task(task: &str) -> Option<Meaning<'_>> {
    let first = |key| values(task, key).next();
    let kind = match (first("type")?, first("reason")) {
        ("Move", _) => Kind::Moved,
        ("Reduce", Some("segment not exists in target")) => Kind::Retired,
        (_, Some("drop index")) => Kind::IndexDropped,
        _ => return None,
    };
    let id = |key| first(key)?.parse().ok();
    let mut nodes = values(task, "node").map(|node| node.parse().ok());
    let node = nodes.next().flatten();
    // A move first grows on its new node.
    let detail = match kind {
        Kind::Moved => Detail::Move { to: node?, from: nodes.next()?? },
        _ => Detail::None,
    };
    let ids = Ids {
        collection: id("collectionID"),
        segment: id("segmentID"),
        node,
        leader: None,
        task: id("id"),
    };
    let channel = first("shard").or(first("channel")).filter(|name| collection_of(name).is_some());
    Some(Meaning { kind, ids, channel, detail })
}

fn of_message<'a>(record: &Record<'a>) -> Option<Meaning<'a>> {
    use Message as M;
    let elapsed = |key| duration(record, key).map_or(Detail::None, Detail::Elapsed);
    let (kind, detail) = match record.message? {
        M::TaskAdded => return of_task(record.value("task")?),
        M::LoadSent => (Kind::LoadSent, Detail::None),
        M::LoadDone => (Kind::LoadDone, elapsed("elapsed")),
        M::LoadFailed | M::TaskFailed => (Kind::LoadFailed, Detail::None),
        M::LoadOutdated => (Kind::LoadOutdated, Detail::None),
        M::IndexDropSent => (Kind::IndexDropped, Detail::None),
        M::LoadRequested => (Kind::LoadRequested, Detail::None),
        M::LoadTargets => {
            let [segments, shards, replicas] =
                ["segmentTargetNum", "channelTargetNum", "replicaNum"]
                    .map(|key| record.get(&[key]));
            (Kind::LoadTargets, Detail::Targets { segments, shards, replicas })
        }
        M::LoadProgress => {
            (Kind::LoadProgress, Detail::Percent(record.get(&["collectionLoadPercentage"])?))
        }
        M::LoadTimedOut | M::PartitionsTimedOut => (Kind::LoadTimedOut, elapsed("loadTime")),
        M::Released => (Kind::Released, Detail::None),
        M::NextRefreshed => (Kind::NextRefreshed, Detail::None),
        M::RefreshForced => (Kind::RefreshForced, Detail::None),
        M::Promoting => (Kind::Promoted, Detail::None),
        M::LeaderLacks => (Kind::Lagging, Detail::None),
        M::ViewUpdated => {
            (Kind::ViewUpdated, Detail::Versions { view: record.get(&["newVersion"]), next: None })
        }
        M::ServiceabilityChanged
            if record.value("serviceable")? == "false"
                && record.value("action")? == "RemoveDistributions" =>
        {
            let ratio = record.get(&["loadedRatio"]).filter(|ratio| (0.0..=1.0).contains(ratio));
            (Kind::ViewBroken, ratio.map_or(Detail::None, Detail::LoadedRatio))
        }
        M::SegmentMove | M::ChannelMove => {
            (Kind::Moved, Detail::Move { from: record.get(&["from"])?, to: record.get(&["to"])? })
        }
        M::LoadPredicted => {
            let [used, predicted, total] = ["memUsage(MB)", "predictMemUsage(MB)", "memLimit(MB)"]
                .map(|key| amount(record.get(&[key])));
            (
                Kind::Admission,
                Detail::Usage(Usage { used, predicted, total, threshold: None }.into()),
            )
        }
        M::WritesDenied => {
            let reason = record.value("denyReason").or(record.value("reason")).unwrap_or_default();
            let reasons = [
                ("memory", DenialReason::Memory),
                ("disk", DenialReason::Disk),
                ("tick", DenialReason::TimeTickDelay),
                ("force", DenialReason::Forced),
            ];
            let reason = reasons.into_iter().find(|(word, _)| reason.to_lowercase().contains(word));
            (Kind::WritesDenied, reason.map_or(Detail::None, |(_, reason)| Detail::Denial(reason)))
        }
        message => return with_own_ids(record, message),
    };
    Some(Meaning { detail, ..base(record, kind) })
}

/// The messages whose ids have names of their own.
fn with_own_ids<'a>(record: &Record<'a>, message: Message) -> Option<Meaning<'a>> {
    use Message as M;
    let refused = || match record.error.contains("connection refused") {
        true => Detail::ConnectionRefused,
        false => Detail::None,
    };
    let left = || Detail::Left {
        segments: record.ids("sealedSegments").count() as u64,
        channels: record.get(&["channelNum"]),
    };
    let (kind, detail) = match message {
        M::NodeUp => (Kind::NodeUp, Detail::None),
        M::NodeStopping => (Kind::NodeStopping, Detail::None),
        M::NodeDown => (Kind::NodeDown, Detail::None),
        M::PullFailed if !record.error.contains("canceled") => (Kind::PullFailed, refused()),
        M::DialFailed => (Kind::DialFailed, refused()),
        M::LeaseLost => (Kind::LeaseLost, Detail::None),
        M::Draining => (Kind::Draining, left()),
        M::DrainTimedOut => (Kind::DrainTimedOut, left()),
        M::Compacted => (Kind::Compacted, Detail::None),
        M::DelegatorChecked if record.level == Level::Info => {
            let [view, next] = ["targetVersion", "newTargetVersion"].map(|key| record.get(&[key]));
            let is_ready = record.error.is_empty() && (view == next || next.is_none());
            (Some(Kind::Lagging).filter(|_| !is_ready)?, Detail::Versions { view, next })
        }
        M::HighWater => {
            let [used, total] =
                ["UsedMem", "TotalMem"].map(|key| amount(Some(record.get::<f64>(&[key])? / MIB)));
            (Kind::WritesDenied, Detail::Usage(Usage { used, total, ..Usage::default() }.into()))
        }
        M::TimeTickLate => {
            let [delay, limit] = ["delay", "MaxDelay"].map(|key| duration(record, key));
            (Kind::WritesDenied, Detail::Delay { delay, limit })
        }
        _ => return None,
    };
    let mut meaning = Meaning { detail, ..base(record, kind) };
    let mut named = ["client_role", "Node", "node"].into_iter().filter_map(|key| record.value(key));
    let named = named.find_map(|name| name.strip_prefix("querynode-")?.parse().ok());
    let node = record.get(&["nodeID", "ServerID", "Server Id", "node"]).or(named);
    match kind {
        Kind::Lagging => meaning.ids.leader = node,
        Kind::Compacted => meaning.ids.segment = record.get(&["compact to segment ID"]),
        // Only a QueryNode that cannot be dialled is of note.
        Kind::DialFailed => meaning.ids.node = Some(named?),
        _ => meaning.ids.node = node,
    }
    Some(meaning)
}
