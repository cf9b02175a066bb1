//! The gRPC handlers.
//!
//! Models `querycoordv2/services.go`.

use std::sync::Arc;

use shardstorm_platform::grpc::{Answer, ack, answer};
use shardstorm_proto::pb;
use shardstorm_types::{ChannelId, CollectionId, ErrorCode, NodeId, ResourceGroup, Result};
use tonic::Request;

use crate::cluster::{Cluster, LeaderView, LoadStatus};
use crate::coord::Coord;
use crate::loads::LoadManager;

/// More than any cluster has nodes for, so a request for even more is refused all the same.
const MOST_REPLICAS: u32 = 1 << 16;

pub(crate) struct Service {
    pub(crate) coord: Arc<Coord>,
    pub(crate) loads: Arc<LoadManager>,
}

impl Service {
    fn require_serving(&self) -> Result<()> {
        let is_serving = self.coord.ready.is_open() && !self.coord.platform.stop_signal().is_open();
        is_serving
            .then_some(())
            .ok_or_else(|| ErrorCode::ServiceNotReady.because("starting or stopping"))
    }

    /// A change that has been persisted must take effect, even if its caller has given up.
    async fn finish<F>(&self, change: impl FnOnce(Arc<LoadManager>) -> F) -> Answer<pb::Ack>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let finished = async {
            self.require_serving()?;
            self.coord.platform.detach(change(self.loads.clone())).await
        };
        ack(finished.await)
    }
}

#[tonic::async_trait]
#[deny(clippy::missing_trait_methods)]
impl pb::query_coord_server::QueryCoord for Service {
    async fn load_collection(
        &self,
        request: Request<pb::LoadCollectionRequest>,
    ) -> Answer<pb::Ack> {
        let pb::LoadCollectionRequest { collection_id, replicas, layout, resource_groups } =
            request.into_inner();
        let named: Vec<_> = resource_groups.iter().map(|name| ResourceGroup::named(name)).collect();
        self.finish(async move |loads| {
            let groups = ResourceGroup::of_replicas(&named, replicas.clamp(1, MOST_REPLICAS));
            loads.load(CollectionId(collection_id), groups, layout.unwrap_or_default()).await
        })
        .await
    }

    async fn update_resource_groups(
        &self,
        request: Request<pb::UpdateResourceGroupsRequest>,
    ) -> Answer<pb::Ack> {
        let groups = request.into_inner().groups.into_iter();
        let requests =
            groups.map(|group| (ResourceGroup::named(&group.name), group.nodes)).collect();
        self.finish(async move |loads| {
            loads.request_nodes(requests).await;
            Ok(())
        })
        .await
    }

    async fn release_collection(
        &self,
        request: Request<pb::ReleaseCollectionRequest>,
    ) -> Answer<pb::Ack> {
        let id = CollectionId(request.get_ref().collection_id);
        self.finish(async move |loads| {
            loads.release(id).await;
            Ok(())
        })
        .await
    }

    async fn get_shard_leaders(
        &self,
        request: Request<pb::GetShardLeadersRequest>,
    ) -> Answer<pb::GetShardLeadersResponse> {
        let checks_workers = self.coord.policy.server.checks_leaders_workers;
        let mut shards = self.require_serving().and_then(|()| {
            shard_leaders(&self.coord.state.lock().cluster, request.into_inner(), checks_workers)
        });
        if self.coord.policy.defects.no_failover {
            shards.iter_mut().flatten().for_each(|shard| shard.leaders.truncate(1));
        }
        answer(shards.map(|shards| pb::GetShardLeadersResponse { status: None, shards }))
    }
}

/// Lists the channels of current. Unless asked not to, it fails if any of them cannot be read.
fn shard_leaders(
    cluster: &Cluster,
    request: pb::GetShardLeadersRequest,
    checks_workers: bool,
) -> Result<Vec<pb::ShardLeaders>> {
    let id = CollectionId(request.collection_id);
    let collection =
        cluster.collections.get(&id).ok_or_else(|| ErrorCode::CollectionNotLoaded.because(id))?;
    let current = collection.current.as_ref().ok_or_else(|| match collection.status {
        LoadStatus::Loading => ErrorCode::CollectionNotFullyLoaded.because(id),
        LoadStatus::Loaded => ErrorCode::CollectionOnRecovering.because(id),
    })?;
    let describe = |&channel: &ChannelId| {
        let describe_leader = |(node, view): (NodeId, &LeaderView)| {
            let is_lost = |worker| !cluster.nodes.contains_key(worker);
            let is_hidden = checks_workers && view.routes.values().flatten().any(is_lost);
            let address = cluster.nodes[&node].address.clone();
            pb::ShardLeader {
                node_id: node.0,
                address,
                serviceable: view.serviceable && !is_hidden,
            }
        };
        let leaders =
            collection.replicas.iter().filter_map(|replica| cluster.leader(replica, channel));
        let (mut leaders, unserviceable): (Vec<_>, Vec<_>) =
            leaders.map(describe_leader).partition(|leader| leader.serviceable);
        if request.with_unserviceable_shards {
            leaders.extend(unserviceable);
        } else if leaders.is_empty() {
            return Err(ErrorCode::ChannelNotAvailable.because(channel));
        }
        Ok(pb::ShardLeaders { channel: channel.to_wire(), leaders })
    };
    current.channels.keys().map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{DOCS, Fixture};

    fn leaders(fixture: &Fixture) -> Result<Vec<u64>, ErrorCode> {
        asking(fixture, false)
    }

    fn asking(fixture: &Fixture, with_unserviceable_shards: bool) -> Result<Vec<u64>, ErrorCode> {
        let request =
            pb::GetShardLeadersRequest { collection_id: DOCS.0, with_unserviceable_shards };
        let shards = shard_leaders(&fixture.cluster, request, false).map_err(|error| error.code)?;
        Ok(shards[0].leaders.iter().map(|leader| leader.node_id).collect())
    }

    #[test]
    fn the_leader_is_the_newest_serviceable_delegator_of_a_current_channel() {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        fixture.delegator(1, 1, &[]).serviceable = false;
        assert_eq!(leaders(&fixture), Err(ErrorCode::CollectionOnRecovering));
        fixture.current(1, &[]);
        assert_eq!(leaders(&fixture), Err(ErrorCode::ChannelNotAvailable));
        assert_eq!(asking(&fixture, true), Ok(vec![1]));
        fixture.delegator(1, 1, &[]);
        fixture.delegator(2, 1, &[]).serviceable = false;
        assert_eq!(leaders(&fixture), Ok(vec![1]));
        fixture.delegator(2, 1, &[]);
        assert_eq!(leaders(&fixture), Ok(vec![2]));
    }

    #[test]
    fn a_leader_that_routes_to_a_lost_node_is_hidden_where_workers_are_checked() {
        let mut fixture = Fixture::new(&[&[1]]);
        fixture.current(1, &[]);
        fixture.delegator(1, 1, &[]).routes.insert(shardstorm_types::SegmentId(1), Some(NodeId(9)));
        let request = pb::GetShardLeadersRequest { collection_id: DOCS.0, ..Default::default() };
        let is_listed = |checks| shard_leaders(&fixture.cluster, request, checks).is_ok();
        assert_eq!([false, true].map(is_listed), [true, false]);
    }
}
