//! The meaning of each known message.

use std::time::Duration;

use shardstorm_logs::{Level, Message, Record, values, word_after};
use shardstorm_summary::diagnosis::DenialReason;

use super::meaning::{MIB, Meaning, amount, base, collection_of, id_after};
use crate::sign::{Detail, Ids, Kind, Usage};

fn duration(record: &Record<'_>, key: &str) -> Option<Duration> {
    humantime::parse_duration(record.value(key)?).ok()
}

pub(super) fn planned_move(plan: &str) -> Option<Meaning<'_>> {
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

pub(super) fn of_message<'a>(record: &Record<'a>) -> Option<Meaning<'a>> {
    use Message as M;
    let elapsed = |key| duration(record, key).map_or(Detail::None, Detail::Elapsed);
    let (kind, detail) = match record.message? {
        M::TaskAdded => return of_task(record.value("task")?),
        M::LoadSent => (Kind::LoadSent, Detail::None),
        M::LoadDone => (Kind::LoadDone, elapsed("elapsed")),
        // A load is cancelled whenever its segment is no longer wanted.
        M::LoadFailed | M::TaskFailed if !record.error.contains("canceled") => {
            (Kind::LoadFailed, Detail::None)
        }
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
        // A node that has not answered yet has its last heartbeat in 1970.
        M::HeartbeatLate if record.value("lastHeartBeatTime")?.starts_with("20") => {
            (Kind::PullFailed, Detail::None)
        }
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
