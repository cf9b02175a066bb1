//! `TestVChannelFairPolicy` in Milvus's `vchannelfair/vchannel_fair_policy_test.go`. Its logs 1, 3 and
//! 5 have two, three and three shards. Its case with two nodes turns on the weight that keeps one
//! collection's logs apart, which is not modelled.

use std::collections::BTreeSet;

use shardstorm_types::{LogId, NodeId};

use super::placement::{Hosts, place};

/// How many different nodes own the three logs.
fn owners_after(before: &[(u64, u64)], nodes: &[u64]) -> usize {
    let shards = [(1, 2), (3, 3), (5, 3)].map(|(log, count)| (LogId(log), count)).into();
    let before = before.iter().map(|&(log, node)| (LogId(log), NodeId(node))).collect();
    let hosts = Hosts { live: nodes.iter().copied().map(NodeId).collect(), ..Hosts::default() };
    place(&shards, &before, &hosts).into_values().collect::<BTreeSet<_>>().len()
}

#[test]
fn vchannel_fair_policy_with_no_node() {
    assert_eq!(owners_after(&[(1, 2)], &[]), 0);
}

#[test]
fn vchannel_fair_policy_moves_a_log_to_an_idle_node() {
    assert_eq!(owners_after(&[(1, 2), (3, 2), (5, 3)], &[1, 2, 3]), 3);
}

#[test]
fn vchannel_fair_policy_spreads_unassigned_logs() {
    assert_eq!(owners_after(&[], &[1, 2, 3]), 3);
}
