//! The coordinator's log, with one line for each event. Milvus has no such file: it logs in place.

use shardstorm_platform::{Platform, log};
use shardstorm_types::TaskId;
use shardstorm_types::event::{CoordEvent, TaskEnd, TaskFacts};

pub(crate) fn event(platform: &Platform, event: &CoordEvent) {
    if tracing::level_enabled!(tracing::Level::DEBUG) {
        log_membership(platform, event);
        log_target(platform, event);
        log_task(platform, event);
    }
}

/// The fields that every line about a running task has.
pub(crate) fn task_span(id: TaskId, task: &TaskFacts) -> tracing::Span {
    tracing::debug_span!(
        "execute",
        task = id.0,
        collection = task.channel.collection.0,
        shard = task.channel.shard,
        segment = task.key.segment().map(|segment| segment.0),
    )
}

fn log_membership(platform: &Platform, event: &CoordEvent) {
    use CoordEvent as E;
    let name = |&node: &_| platform.name_of(node);
    match event {
        E::Ready {} => log!(DEBUG, platform, "started the checkers"),
        E::NodeJoined { node } => log!(DEBUG, platform, node = %name(node), "node is up"),
        E::NodeLost { node } => log!(DEBUG, platform, node = %name(node), "node is down"),
        E::ReplicasChanged { collection, replicas } => {
            let collection = collection.0;
            if replicas.is_empty() {
                log!(DEBUG, platform, collection, "released the collection");
            }
            for replica in replicas {
                let nodes = replica.nodes.iter().map(name).collect::<Vec<_>>().join(",");
                log!(DEBUG, platform, collection, replica = replica.id.0, %nodes, "assigned nodes to the replica");
            }
        }
        E::LoadGivenUp { collection } => {
            log!(DEBUG, platform, collection = collection.0, "gave the load up")
        }
        E::DistPulled { node, report: Some(report), .. } => {
            let (segments, delegators) = (report.segments.len(), report.delegators.len());
            log!(DEBUG, platform, node = %name(node), segments, delegators, "distribution changed");
        }
        E::DistPulled { node, .. } => {
            log!(TRACE, platform, node = %name(node), "distribution is unchanged")
        }
        E::DistPullFailed { node } => {
            log!(DEBUG, platform, node = %name(node), "failed to pull the distribution")
        }
        _ => {}
    }
}

fn log_target(platform: &Platform, event: &CoordEvent) {
    use CoordEvent as E;
    macro_rules! about {
        ($level:ident, $collection:ident, $($rest:tt)+) => {
            log!($level, platform, collection = $collection.0, $($rest)+)
        };
    }
    match event {
        E::RefreshBegan { collection, reason } => {
            about!(TRACE, collection, ?reason, "pulling the next target")
        }
        E::RefreshFailed { collection, .. } => {
            about!(DEBUG, collection, "failed to pull the next target")
        }
        E::NextInstalled { collection, version, reason, segments } => {
            let segments = segments.len();
            about!(DEBUG, collection, %version, ?reason, segments, "updated the next target");
        }
        E::ReadinessChecked { collection, version } => {
            about!(TRACE, collection, %version, "checked which delegators are ready")
        }
        E::Promoted { collection, version } => {
            about!(DEBUG, collection, %version, "updated the current target")
        }
        E::ShardsPromoted { collection, version, channels } => {
            for shard in channels.iter().map(|channel| channel.shard) {
                about!(DEBUG, collection, shard, %version, "updated the shard's current target");
            }
        }
        E::CurrentRestored { collection, version } => {
            about!(DEBUG, collection, %version, "recovered the current target")
        }
        E::SegmentNotFoundSeen { collection, segment } => {
            about!(DEBUG, collection, segment = segment.0, "a load found no such segment")
        }
        E::NextMarkedStale { collection, segment } => {
            about!(DEBUG, collection, segment = segment.0, "marked the next target stale")
        }
        E::ReleasesWithheld { collection, copies } => {
            about!(DEBUG, collection, copies, "kept copies that a delegator may still use")
        }
        _ => {}
    }
}

fn log_task(platform: &Platform, event: &CoordEvent) {
    use CoordEvent as E;
    let about = |id: TaskId, task: &TaskFacts, verb: &str| {
        log!(
            DEBUG,
            platform,
            task = id.0,
            collection = task.channel.collection.0,
            shard = task.channel.shard,
            segment = task.key.segment().map(|segment| segment.0),
            "{verb} {}",
            task.describe(|node| platform.name_of(node)),
        );
    };
    match event {
        E::TaskAdmitted { id, task } => about(*id, task, "added a task to"),
        E::DropRejected { task, holder } => about(*holder, task, "this task blocks another, to"),
        E::ActionSent { id, node } => {
            log!(DEBUG, platform, task = id.0, node = %platform.name_of(*node), "dispatched an action")
        }
        E::ActionAnswered { id, error: None } => {
            log!(DEBUG, platform, task = id.0, "action returned")
        }
        E::ActionAnswered { id, error: Some(error) } => {
            log!(DEBUG, platform, task = id.0, %error, "action failed")
        }
        E::TaskEnded { id, end } => match end {
            TaskEnd::Succeeded => log!(DEBUG, platform, task = id.0, "task succeeded"),
            TaskEnd::Failed(error) => log!(DEBUG, platform, task = id.0, %error, "task failed"),
            TaskEnd::Cancelled(error) => {
                log!(DEBUG, platform, task = id.0, %error, "task was cancelled")
            }
        },
        _ => {}
    }
}
