//! Cases of Milvus 2.6.20's `querycoordv2/meta/channel_dist_manager_test.go`.

use shardstorm_types::{ChannelId, NodeId, Version};

use super::{DistUpdate, LeaderView};
use crate::fixture::{DOCS, Fixture, LOGS};

/// A node's whole report, with each delegator's shard, version and whether it is serviceable.
/// Returns the shards that this is news of.
fn report(f: &mut Fixture, node: u64, delegators: &[(u32, u64, bool)]) -> Vec<u32> {
    let describe = |&(shard, version, serviceable): &(u32, u64, bool)| {
        let view =
            LeaderView { watch_version: Version(version), serviceable, ..Default::default() };
        (ChannelId::new(DOCS, shard), Some(view))
    };
    let update =
        DistUpdate { delegators: delegators.iter().map(describe).collect(), ..Default::default() };
    let news = f.cluster.update_dist(NodeId(node), update).unwrap_or_default();
    news.delegators.iter().map(|(channel, _)| channel.shard).collect()
}

/// The suite's distribution: shard 1 on nodes 1 and 2, and shard 2 on nodes 2 and 3.
fn three_nodes() -> Fixture {
    let mut f = Fixture::new(&[&[1, 3], &[2]]);
    report(&mut f, 1, &[(1, 1, true)]);
    report(&mut f, 2, &[(1, 1, true), (2, 1, true)]);
    report(&mut f, 3, &[(2, 1, true)]);
    f
}

fn hosts(f: &Fixture) -> Vec<Vec<u64>> {
    let shards = f.cluster.dist(DOCS).delegators.values();
    shards.map(|nodes| nodes.iter().map(|node| node.0).collect()).collect()
}

/// `TestGetBy`.
#[test]
fn channel_dist_get_by() {
    let f = three_nodes();
    assert_eq!(hosts(&f), [[1, 2], [2, 3]]);
    let shares = f.cluster.dist(DOCS).shares.values();
    assert_eq!(shares.map(|share| share.delegators).collect::<Vec<_>>(), [1, 2, 1]);
    assert!(f.cluster.dist(LOGS).delegators.is_empty());
}

/// `TestNodeOffline`.
#[test]
fn channel_dist_node_offline() {
    let mut f = three_nodes();
    report(&mut f, 2, &[]);
    assert_eq!(hosts(&f), [[1], [3]]);
}

/// `TestUpdateReturnsNewServiceableChannels`, from its second report on.
#[test]
fn channel_dist_update_returns_new_serviceable_channels() {
    let mut f = Fixture::new(&[&[1]]);
    report(&mut f, 1, &[(1, 1, false)]);
    assert_eq!(report(&mut f, 1, &[(1, 1, true)]), [1]);
    assert!(report(&mut f, 1, &[(1, 1, true)]).is_empty());
    assert_eq!(report(&mut f, 1, &[(1, 1, true), (2, 1, true)]), [2]);
}

/// The leader of a shard in a replica, if node 1 has an older delegator of shard 1 than node 2.
fn leader(serviceable: [bool; 2], replica: usize, shard: u32) -> Option<u64> {
    let mut f = Fixture::new(&[&[1, 2, 4], &[3]]);
    report(&mut f, 1, &[(1, 1, serviceable[0])]);
    report(&mut f, 2, &[(1, 2, serviceable[1])]);
    let replica = &f.cluster.collections[&DOCS].replicas[replica];
    f.cluster.leader(replica, ChannelId::new(DOCS, shard)).map(|(node, _)| node.0)
}

/// `TestGetShardLeader`: neither, the older, and both are serviceable.
#[test]
fn channel_dist_get_shard_leader() {
    let cases = [[false, false], [true, false], [true, true]];
    assert_eq!(cases.map(|serviceable| leader(serviceable, 0, 1)), [2, 1, 2].map(Some));
}

/// `TestGetShardLeader`: another replica, and another channel.
#[test]
fn channel_dist_get_shard_leader_finds_none() {
    assert_eq!([leader([true; 2], 1, 1), leader([true; 2], 0, 2)], [None, None]);
}
