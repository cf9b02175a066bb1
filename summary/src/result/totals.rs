//! The tasks, the writes, the cut drains and the checked shard time of many runs.

use serde::{Deserialize, Serialize};
use shardstorm_oracle::{CutDrains, ShardTime, Tasks, Writes};
use shardstorm_types::Bytes;

/// The tasks that the scheduler admitted during `duration`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskCounts {
    pub load: u64,
    pub release: u64,
    pub move_segment: u64,
    pub move_channel: u64,
}

impl From<Tasks> for TaskCounts {
    fn from(Tasks { load, release, move_segment, move_channel }: Tasks) -> Self {
        Self { load, release, move_segment, move_channel }
    }
}

impl TaskCounts {
    pub(super) fn merge(&mut self, other: &Self) {
        self.load = self.load.saturating_add(other.load);
        self.release = self.release.saturating_add(other.release);
        self.move_segment = self.move_segment.saturating_add(other.move_segment);
        self.move_channel = self.move_channel.saturating_add(other.move_channel);
    }
}

/// The rows of inserts and upserts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriteSums {
    pub accepted_bytes: u64,
    /// Turned away by a quota, or for want of an open log.
    pub denied_bytes: u64,
}

impl From<Writes> for WriteSums {
    fn from(Writes { accepted, denied }: Writes) -> Self {
        Self { accepted_bytes: accepted.0, denied_bytes: denied.0 }
    }
}

impl WriteSums {
    pub(super) fn merge(&mut self, other: &Self) {
        self.accepted_bytes = self.accepted_bytes.saturating_add(other.accepted_bytes);
        self.denied_bytes = self.denied_bytes.saturating_add(other.denied_bytes);
    }

    pub(super) fn warning(self) -> Option<String> {
        let offered = Bytes(self.accepted_bytes.saturating_add(self.denied_bytes));
        let denied = Bytes(self.denied_bytes);
        (self.denied_bytes > 0).then(|| {
            format!("a quota, or a log with no owner, turned away {denied} of the {offered} that were written")
        })
    }
}

/// The drains of nodes that were killed, or gave up, before their data had moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CutDrainSums {
    pub count: u64,
    /// The most time that one of them was given.
    pub longest_ms: u64,
}

impl From<CutDrains> for CutDrainSums {
    fn from(CutDrains { count, longest_ms }: CutDrains) -> Self {
        Self { count, longest_ms }
    }
}

impl CutDrainSums {
    pub(super) fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.longest_ms = self.longest_ms.max(other.longest_ms);
    }
}

/// The two sums behind `checked_share`. Shares cannot be merged, and sums can.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardTimeSums {
    pub total_ms: u64,
    /// The part in which a failed read would have been a finding.
    pub checked_ms: u64,
}

impl From<ShardTime> for ShardTimeSums {
    fn from(ShardTime { total_ms, checked_ms }: ShardTime) -> Self {
        Self { total_ms, checked_ms }
    }
}

impl ShardTimeSums {
    pub(super) fn merge(&mut self, other: &Self) {
        self.total_ms = self.total_ms.saturating_add(other.total_ms);
        self.checked_ms = self.checked_ms.saturating_add(other.checked_ms);
    }

    /// `None` if no shard was ever loaded.
    fn checked_share(self) -> Option<f64> {
        (self.total_ms > 0).then(|| self.checked_ms as f64 / self.total_ms as f64)
    }
}

/// A result's `shard_time`, which is written with the `checked_share` that follows from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Written")]
pub struct CheckedTime {
    pub shard_time: Option<ShardTimeSums>,
}

#[derive(Serialize)]
struct Written {
    /// Absent if it was not measured, and `null` if there was nothing to measure.
    #[serde(skip_serializing_if = "Option::is_none")]
    checked_share: Option<Option<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shard_time: Option<ShardTimeSums>,
}

impl From<CheckedTime> for Written {
    fn from(CheckedTime { shard_time }: CheckedTime) -> Self {
        Self { checked_share: shard_time.map(ShardTimeSums::checked_share), shard_time }
    }
}
