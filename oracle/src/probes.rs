//! Which probe an event fires.

use shardstorm_types::event::{
    CoordEvent, MetaEvent, NodeEvent, RefreshReason, RigEvent, RouteLoss, TaskEnd, TaskKind,
};
use shardstorm_types::{CollectionId, ErrorCode, Event, Host, Probe, Record, Version};

use crate::model::ClusterModel;

/// `model` is the state just after the event.
pub(crate) fn fired_by(record: &Record, model: &ClusterModel) -> Vec<Probe> {
    let mut fired = Vec::new();
    if let Event::Coord(CoordEvent::NextInstalled { collection, version, .. }) = record.event {
        let ahead = versions_between_targets(collection, version, model);
        if !ahead.is_empty() {
            fired.push(Probe::DelegatorAhead);
        }
        if ahead.iter().any(|&version| version != ahead[0]) {
            fired.push(Probe::VersionsSplit);
        }
    }
    fired.extend(match &record.event {
        Event::Coord(event) => of_coord(event, model),
        Event::Node(event) => of_node(event),
        Event::Meta(MetaEvent::WritesLimited { channel, is_stopped, .. })
            if !model.is_stalled(*channel) =>
        {
            Some(if *is_stopped { Probe::WritesDenied } else { Probe::WritesThrottled })
        }
        Event::Rig(RigEvent::ProcessStarted {}) => {
            (record.host == Host::Coord).then_some(Probe::CoordStarting)
        }
        Event::Rig(RigEvent::ReadEnded { shards, .. }) => {
            shards.iter().any(|shard| shard.result.is_err()).then_some(Probe::ReadFailed)
        }
        _ => None,
    });
    fired
}

/// The versions of the synced delegators that are past current and short of next.
fn versions_between_targets(id: CollectionId, next: Version, model: &ClusterModel) -> Vec<Version> {
    let Some(collection) = model.collections.get(&id).filter(|c| c.current != Version::NONE) else {
        return Vec::new();
    };
    let mut versions = Vec::new();
    for channel in model.channels(id) {
        let all = collection.replicas.iter().flat_map(|r| model.delegators(r, channel));
        let synced = all.filter(|(_, d)| d.has_served).map(|(_, delegator)| delegator.version);
        versions.extend(synced.filter(|&v| collection.current_of(channel) < v && v < next));
    }
    versions
}

fn of_coord(event: &CoordEvent, model: &ClusterModel) -> Option<Probe> {
    use CoordEvent as E;
    let is_drop = |id| model.coord.task(id).is_some_and(|task| task.kind == TaskKind::DropIndex);
    Some(match *event {
        E::NextInstalled { reason: RefreshReason::Expired, .. } => Probe::NextExpired,
        E::NextInstalled { reason: RefreshReason::Stale, .. } => Probe::StaleRefresh,
        E::ReadinessChecked { collection, .. }
            if !versions_between_targets(collection, Version(u64::MAX), model).is_empty() =>
        {
            Probe::PromotionWithheld
        }
        E::ShardsPromoted { .. } => Probe::ShardPromoted,
        E::RefreshFailed { stale_mark_kept: true, .. } => Probe::StaleMarkKept,
        E::ReleasesWithheld { copies: 1.., .. } => Probe::ReleaseWithheld,
        E::SegmentNotFoundSeen { .. } => Probe::SegmentNotFound,
        E::CurrentRestored { collection, version: Version::NONE }
            if model.collections.get(&collection)?.has_served =>
        {
            Probe::CurrentLost
        }
        E::TaskAdmitted { ref task, .. } => match task.kind {
            TaskKind::DropIndex => Probe::DropAdmitted,
            TaskKind::MoveSegment => Probe::SegmentMove,
            TaskKind::MoveChannel => Probe::ChannelMove,
            _ => return None,
        },
        E::DropRejected { .. } => Probe::DropRejected,
        E::ActionAnswered { id, error: Some(ErrorCode::Segcore) } if is_drop(id) => {
            Probe::DropErrorReported
        }
        E::TaskEnded { end: TaskEnd::Cancelled(ErrorCode::DeadlineExceeded), .. } => {
            Probe::TaskTimedOut
        }
        _ => return None,
    })
}

fn of_node(event: &NodeEvent) -> Option<Probe> {
    Some(match event {
        NodeEvent::TransferBegan { .. } => Probe::LoadBegan,
        NodeEvent::LoadRefused { .. } => Probe::LoadRefused,
        NodeEvent::DelegatorRefused { .. } => Probe::DelegatorRefused,
        NodeEvent::GrowingReleased { .. } => Probe::Handoff,
        NodeEvent::DropFailed { dropped: 1.., .. } => Probe::PartialDrop,
        NodeEvent::Draining {} => Probe::NodeDraining,
        NodeEvent::RouteRemoved { why: RouteLoss::Offline, .. } => Probe::RouteOffline,
        _ => return None,
    })
}
