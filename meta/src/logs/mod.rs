//! The write-ahead logs: which one each shard uses, who owns it, and whether it advances.
//!
//! Models `streamingcoord/server/balancer/balancer_impl.go` and `channel/manager.go`.

#[cfg(test)]
mod conformance;
mod placement;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardstorm_platform::Disk;
use shardstorm_proto::pb;
use shardstorm_types::event::LogState;
use shardstorm_types::{ChannelId, LogId, Timestamp};

pub(crate) use self::placement::Hosts;
use self::placement::{Owners, place};
use crate::table::Table;

/// Milvus's default for `rootCoord.dmlChannelNum`.
const LOG_COUNT: u64 = 16;

pub(crate) struct Logs {
    shards: Table<ChannelId, Shard>,
    /// How many shards use each log.
    sizes: BTreeMap<LogId, u32>,
    /// Empty until a streaming node has registered. Without those, logs need no owner.
    owners: Table<(), Owners>,
    hosts: Hosts,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Shard {
    log: LogId,
    /// `None` in a cluster without streaming nodes.
    state: Option<LogState>,
    /// When its stream last advanced, if that has stopped.
    stalled_at: Option<Timestamp>,
}

impl Logs {
    pub(crate) fn open(disk: &Arc<dyn Disk>) -> Self {
        let shards: Table<ChannelId, Shard> = Table::open(disk, "shard-logs");
        let mut sizes = BTreeMap::new();
        shards.values().for_each(|shard| *sizes.entry(shard.log).or_default() += 1);
        Self { shards, sizes, owners: Table::open(disk, "log-owners"), hosts: Hosts::default() }
    }

    /// A new shard takes the log that has the fewest. No shard is ever dropped, so they take turns.
    pub(crate) fn add_shard(&mut self, channel: ChannelId) {
        let log = LogId(self.shards.len() as u64 % LOG_COUNT);
        *self.sizes.entry(log).or_default() += 1;
        self.shards.insert(channel, Shard { log, state: None, stalled_at: None });
    }

    pub(crate) fn log_of(&self, channel: ChannelId) -> LogId {
        self.shards[&channel].log
    }

    pub(crate) fn stalled_at(&self, channel: ChannelId) -> Option<Timestamp> {
        self.shards.get(&channel)?.stalled_at
    }

    pub(crate) fn channels(&self) -> Vec<ChannelId> {
        self.shards.keys().copied().collect()
    }

    pub(crate) fn owners(&self) -> Vec<pb::LogOwner> {
        let owners = self.owners.values().flatten();
        owners.map(|(log, node)| pb::LogOwner { log_id: log.0, node_id: node.0 }).collect()
    }

    /// Shares the logs out among the hosts. Returns whether any has another owner.
    pub(crate) fn assign(&mut self, hosts: Hosts) -> bool {
        self.hosts = hosts;
        let before = self.owners.get(&());
        if before.is_none() && self.hosts == Hosts::default() {
            return false;
        }
        let owners = place(&self.sizes, before.unwrap_or(&Owners::new()), &self.hosts);
        let has_changed = before != Some(&owners);
        if has_changed {
            self.owners.insert((), owners);
        }
        has_changed
    }

    /// Brings the shard up to date with its log's owner, and returns its state if that is new.
    /// A silent owner was last heard of at `heard_at`.
    pub(crate) fn follow_owner(
        &mut self,
        channel: ChannelId,
        is_withheld: impl FnOnce() -> bool,
        heard_at: Timestamp,
        now: Timestamp,
    ) -> Option<LogState> {
        let Shard { log, state: before, stalled_at } = self.shards[&channel];
        let owner = self.owners.get(&())?.get(&log);
        let (state, stalled_at) = match (is_withheld(), owner) {
            (true, _) | (_, None) => (LogState::Unowned, stalled_at.or(Some(now))),
            (_, Some(&node)) if self.hosts.silent.contains(&node) => {
                (LogState::Silent(node), stalled_at.or(Some(heard_at)))
            }
            (_, Some(&node)) => (LogState::Open(node), None),
        };
        if before == Some(state) {
            return None;
        }
        self.shards.insert(channel, Shard { log, state: Some(state), stalled_at });
        Some(state)
    }
}

#[cfg(test)]
mod tests {
    use shardstorm_platform::MemoryDisk;
    use shardstorm_types::{CollectionId, NodeId};

    use super::*;

    const CH1: ChannelId = ChannelId { collection: CollectionId(1), shard: 1 };

    #[test]
    fn a_log_waits_for_its_silent_owner_and_needs_one_only_once_it_has_had_one() {
        let disk: Arc<dyn Disk> = Arc::new(MemoryDisk::default());
        Logs::open(&disk).add_shard(CH1);
        let after = |live: &[u64], silent: &[u64]| {
            let [live, silent] = [live, silent].map(|ids| ids.iter().map(|&n| NodeId(n)).collect());
            let mut logs = Logs::open(&disk);
            logs.assign(Hosts { live, silent });
            (logs.follow_owner(CH1, || false, Timestamp(1), Timestamp(2)), logs.stalled_at(CH1))
        };
        assert_eq!(after(&[], &[]), (None, None));
        assert_eq!(after(&[1, 2], &[]), (Some(LogState::Open(NodeId(1))), None));
        assert_eq!(after(&[2], &[1]), (Some(LogState::Silent(NodeId(1))), Some(Timestamp(1))));
        assert_eq!(after(&[2], &[]), (Some(LogState::Open(NodeId(2))), None));
        assert_eq!(after(&[], &[]), (Some(LogState::Unowned), Some(Timestamp(2))));
    }
}
