//! `balance/channel_level_score_balancer_test.go`.

use super::*;
use crate::DelegatorHosts;
use crate::fixture::CH1;

/// Shard 1 has nodes 1 and 2, and shard 2 has nodes 3 and 4.
fn two_exclusive_shards(segments: &[Sealed]) -> Fixture {
    let mut f = cluster(&[&[1, 2, 3, 4]]);
    f.settings.channel_exclusive_factor = 2;
    f.serving(1, 2, segments).collection().replicas[0].shard_nodes =
        vec![ids(&[1, 2]), ids(&[3, 4])];
    f
}

/// `channel_level_score_balancer_test.go`: `TestExclusiveChannelBalance_ChannelOutBound`.
#[test]
fn channel_level_channel_out_bound() {
    assert_eq!(counts(two_exclusive_shards(&[]).lead(ch(1, 2), 1), 1), (0, 1));
}

/// `channel_level_score_balancer_test.go`: `TestExclusiveChannelBalance_SegmentOutbound`.
#[test]
fn channel_level_segment_outbound() {
    let mut f = two_exclusive_shards(&[(1, 2, 10)]);
    f.lead(ch(1, 1), 1).lead(ch(1, 2), 3).put(ch(1, 2), 1, &[1]);
    assert_eq!(counts(&f, 1), (1, 0));
}

/// `channel_level_score_balancer_test.go`: `TestExclusiveChannelBalance_SegmentUnbalance`.
#[test]
fn channel_level_segment_unbalance() {
    let mut f = two_exclusive_shards(&[(1, 1, 10), (2, 1, 10), (3, 2, 10), (4, 2, 10)]);
    f.lead(ch(1, 1), 1).lead(ch(1, 2), 3).put(ch(1, 1), 1, &[1, 2]).put(ch(1, 2), 3, &[3, 4]);
    assert_eq!(counts(&f, 1), (2, 0));
}

/// The shard has nodes 1 to 3, and node 4 is another's. Its delegator is on streaming node 7.
fn with_streaming(profile: &str, holder: u64) -> Fixture {
    let mut f = cluster_of(profile, &[&[1, 2, 3, 4]]);
    f.cluster.delegator_hosts = DelegatorHosts::StreamingNodes;
    f.node(7);
    f.serving(1, 1, &[1, 2, 3, 4, 5, 6].map(|id| (id, 1, 10)));
    f.put(CH1, holder, &[1, 2, 3, 4, 5, 6]).lead(CH1, 7);
    let replica = &mut f.collection().replicas[0];
    replica.streaming.rw = ids(&[7]);
    replica.shard_nodes = vec![ids(&[1, 2, 3])];
    f
}

/// `BalanceReplica` takes the streaming node for one to be emptied. Pull request 52140 mends that.
#[test]
fn probe_with_streaming_nodes_a_shards_own_nodes_are_not_evened() {
    assert_eq!(counts(&with_streaming("milvus-2.6.20", 1), 1), (0, 0));
    assert_eq!(counts(&with_streaming("milvus-2.6.20", 4), 1), (5, 0), "it still gathers");
    assert_eq!(counts(&with_streaming("milvus-master", 1), 1), (4, 0));
}
