//! The process: its start-up and its graceful stop. Models `querycoordv2/server.go`.

use std::sync::Arc;

use futures_util::future::join_all;
use shardstorm_platform::grpc::serve_coord;
use shardstorm_platform::{Lease, Periodic, Platform, TaskHandle};
use shardstorm_proto::pb;
use shardstorm_types::event::{CoordEvent, Exit};
use shardstorm_types::{Behavior, MilvusSettings, SaveCurrent};

use crate::cluster::{DelegatorHosts, LoadStatus};
use crate::coord::Coord;
use crate::dist_handler::DistHandler;
use crate::loads::LoadManager;
use crate::service::Service;
use crate::store::{self, CURRENT_TARGETS, LOADS, OtherParts};
use crate::{checkers, membership, node_join};

/// Runs a coordinator until it has stopped.
pub async fn run(
    platform: Platform,
    hosts: DelegatorHosts,
    settings: Arc<MilvusSettings>,
    behavior: Behavior,
) {
    let coord = Arc::new(Coord::new(platform.clone(), hosts, settings, behavior.into()));
    let policy = coord.policy.server;
    let loads = Arc::new(LoadManager::new(coord.clone()));
    serve_coord(&platform, Arc::new(Service { coord: coord.clone(), loads: loads.clone() })).await;
    let ttl = coord.settings.session_ttl;
    let (role, takes_over) = (pb::Role::Coord.into(), policy.takes_over);
    let request = pb::RegisterRequest { role, takes_over, ..Default::default() };
    let Some(lease) = Lease::acquire(&platform, &coord.meta, ttl, request).await else {
        return;
    };
    start(&coord, &loads).await;

    platform.stop_signal().wait().await;
    // Held to the end, so that no load or release comes between the snapshot and the exit.
    let _frozen = loads.freeze().await;
    coord.state.lock().observers.values().for_each(TaskHandle::abort);
    if policy.save_current != SaveCurrent::Never {
        store::save_current_targets(&coord).await;
    }
    lease.exit(&platform, Exit::Stopped).await;
}

async fn start(coord: &Arc<Coord>, loads: &Arc<LoadManager>) {
    let platform = &coord.platform;
    let (header, mut loaded) = LOADS.read(coord).await;
    if coord.policy.defects.forgets_loads {
        loaded.clear();
    }
    let ((), mut targets) = CURRENT_TARGETS.read(coord).await;
    match coord.policy.server.save_current {
        SaveCurrent::OnStop | SaveCurrent::Never => {
            CURRENT_TARGETS.write(coord, &(), &[], OtherParts::Delete).await
        }
        SaveCurrent::OnPromotion => {
            // The record may be of an earlier load of a collection that is loading again.
            targets.retain(|id, _| {
                loaded.get(id).is_some_and(|load| load.status == LoadStatus::Loaded)
            });
            platform.spawn(store::save_after_promotions(coord.clone()));
        }
    }

    let mut revision = membership::follow_sessions(coord, 0).await;
    let nodes: Vec<_> = coord.state.lock().cluster.nodes.keys().copied().collect();
    join_all(
        nodes.into_iter().map(async |node| DistHandler::new(coord.clone(), node).pass().await),
    )
    .await;

    loads.restore(header, loaded).await;
    coord.update(|state| {
        for id in state.cluster.collections.keys().copied().collect::<Vec<_>>() {
            state.cluster.change_collection(id, |collection| {
                collection.current = targets.remove(&id);
                let version = collection.current_version();
                coord.emit(CoordEvent::CurrentRestored { collection: id, version });
            });
        }
    });

    let follower = coord.clone();
    platform.spawn(async move {
        loop {
            revision = membership::follow_sessions(&follower, revision).await;
        }
    });
    platform.spawn(loads.clone().keep_replicas_even());
    platform.spawn(loads.clone().free_streaming_nodes());
    platform.spawn(loads.clone().give_up_stalled_loads());
    platform.spawn(node_join::run(coord.clone()));
    checkers::start(coord);
    coord.ready.open();
    coord.emit(CoordEvent::Ready {});
}
