//! Cases of Milvus's tests in `querycoordv2/assign/`, about where a missing delegator goes.

use std::collections::BTreeMap;
use std::sync::Arc;

use shardstorm_proto::pb;
use shardstorm_types::{ChannelId, LogId, NodeId, Version};

use super::ChannelChecker;
use crate::checkers::Checker;
use crate::cluster::Target;
use crate::fixture::{DOCS, Fixture};

/// The node of each of three missing shards. Shard `n` uses log `n`.
fn watchers(nodes: &[u64], log_owners: &[(u64, u64)]) -> Vec<u64> {
    let mut fixture = Fixture::new(&[nodes]);
    let channels = [1, 2, 3].map(|shard| pb::ChannelInfo {
        channel: ChannelId::new(DOCS, shard).to_wire(),
        log_id: shard.into(),
        ..Default::default()
    });
    fixture.collection().next = Some(Arc::new(Target::new(Version(1), &channels)));
    fixture.cluster.log_owners =
        log_owners.iter().map(|&(log, node)| (LogId(log), NodeId(node))).collect();
    let mut checker = ChannelChecker { policy: fixture.policy.channels };
    let tasks = checker.check(&mut fixture.round()).tasks;
    let by_shard: BTreeMap<_, _> = tasks.iter().map(|task| (task.channel, task.node.0)).collect();
    by_shard.into_values().collect()
}

/// `streaming_query_node_channel_helper_test.go`, `TestAssignChannelToWALLocatedFirst`. The third
/// log's node is not in the replica, so that shard falls to the node with the fewest delegators.
#[test]
fn assign_channel_to_wal_located_first() {
    assert_eq!(watchers(&[1, 2], &[(1, 1), (2, 2), (3, 3)]), [1, 2, 1]);
}

/// From reading `createChannelLoadTask`. No Go test has this.
#[test]
fn probe_missing_channels_with_no_local_log_all_go_to_one_node() {
    assert_eq!(watchers(&[1, 2, 3], &[]), [1, 1, 1]);
}
