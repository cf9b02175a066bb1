//! The shards whose write-ahead logs have stopped, and whether a correct cluster would have mended that.

use shardstorm_types::event::{LogState, ReplicaFacts};
use shardstorm_types::{ChannelId, Host, RpcMethod, Timestamp};

use super::ClusterModel;

/// The last time that a shard's stream stood still.
#[derive(Clone, Copy)]
pub(super) enum Stall {
    Lasting,
    EndedAt(Timestamp),
}

impl ClusterModel {
    pub(super) fn apply_log(&mut self, channel: ChannelId, state: LogState) {
        match state {
            LogState::Silent(_) | LogState::Unowned => {
                self.stalls.insert(channel, Stall::Lasting);
            }
            LogState::Open(_) if self.is_stalled(channel) => {
                self.stalls.insert(channel, Stall::EndedAt(self.now));
            }
            LogState::Open(_) => {}
        }
    }

    pub(crate) fn is_stalled(&self, channel: ChannelId) -> bool {
        matches!(self.stalls.get(&channel), Some(Stall::Lasting))
    }

    /// Whether a correct cluster could leave the shard's log without a working owner now: a fault
    /// keeps it so, no streaming node could take it, or one's lease has yet to end.
    pub(crate) fn may_lack_log_owner(&self, channel: ChannelId) -> bool {
        let Self { faults, timers, now, .. } = self;
        let streaming =
            || self.nodes.values().filter(|node| matches!(node.host, Host::StreamingNode(_)));
        let cut_off_at = streaming()
            .map(|node| faults.on_call((node.host, Host::Meta, RpcMethod::KeepAlive), *now));
        let disturbed_at = cut_off_at.fold(self.nodes_changed_at(&[]), Timestamp::max);
        now.since(faults.on_log(channel, *now)) <= timers.report
            || streaming().all(|node| node.draining_since.is_some())
            || now.since(disturbed_at) <= timers.detection
    }

    /// Whether the replica's delegators should know by now that the shard's last stall is over.
    pub(crate) fn has_heard_log_resume(&self, replica: &ReplicaFacts, channel: ChannelId) -> bool {
        let Self { faults, timers, now, .. } = self;
        let Some(&Stall::EndedAt(ended_at)) = self.stalls.get(&channel) else { return true };
        now.since(ended_at) > timers.report
            && self.delegators(replica, channel).all(|(node, _)| {
                let call = (self.nodes[&node].host, Host::Meta, RpcMethod::ConsumeStream);
                now.since(faults.on_call(call, *now)) > timers.staleness
            })
    }
}
