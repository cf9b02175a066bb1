//! Which streaming node owns which log.
//!
//! Models `streamingcoord/server/balancer/policy/vchannelfair/`, by the number of shards alone.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::{LogId, NodeId};

pub(super) type Owners = BTreeMap<LogId, NodeId>;

/// The streaming nodes that are registered and not stopping.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Hosts {
    pub(crate) live: BTreeSet<NodeId>,
    /// These are overdue with their lease. They keep their logs until it ends.
    pub(crate) silent: BTreeSet<NodeId>,
}

/// Gives each log that has lost its owner to the node with the fewest shards, and then moves logs
/// for as long as that narrows a gap. `shards` says how many each log has.
pub(super) fn place(shards: &BTreeMap<LogId, u32>, before: &Owners, hosts: &Hosts) -> Owners {
    let mut owners = before.clone();
    owners.retain(|_, node| hosts.live.contains(node) || hosts.silent.contains(node));
    let mut largest_first: Vec<_> = shards.iter().map(|(&log, &count)| (log, count)).collect();
    largest_first.sort_by_key(|&(_, count)| Reverse(count));
    let load_of = |node: NodeId, owners: &Owners| -> u32 {
        owners.iter().filter(|&(_, &owner)| owner == node).map(|(log, _)| shards[log]).sum()
    };
    while let Some((least, to)) = hosts.live.iter().map(|&n| (load_of(n, &owners), n)).min() {
        let orphan = largest_first.iter().find(|(log, _)| !owners.contains_key(log));
        let narrows_gap = |(log, count): &&(LogId, u32)| {
            hosts.live.contains(&owners[log]) && load_of(owners[log], &owners) > least + count
        };
        let Some(&(log, _)) = orphan.or_else(|| largest_first.iter().find(narrows_gap)) else {
            break;
        };
        owners.insert(log, to);
    }
    owners
}
