//! What the oracle hands over at the end of a run.

use std::collections::BTreeSet;
use std::time::Duration;

use hdrhistogram::Histogram;
use shardstorm_types::{Bytes, Finding, Probe};

/// The oracle's verdict on one run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    /// The first finding of each signature, in the order found.
    pub findings: Vec<Finding>,
    pub probes: BTreeSet<Probe>,
    pub metrics: Metrics,
    pub reads: Reads,
    pub writes: Writes,
    pub tasks: Tasks,
    pub shard_time: ShardTime,
    pub cut_drains: CutDrains,
    /// The longest that a first load kept its clients waiting. `None` if one never ended.
    pub first_load: Option<Duration>,
    /// Whether the scenario states its goals.
    pub has_goals: bool,
}

impl Verdict {
    pub fn fails(&self) -> bool {
        self.findings.iter().any(|finding| finding.signature.fails(self.has_goals))
    }
}

/// The drains of nodes that were killed, or gave up, before their data had moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CutDrains {
    pub count: u64,
    /// The most time that one of them was given.
    pub longest_ms: u64,
}

/// The tasks that the scheduler admitted during `duration`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tasks {
    /// Loads of a segment that a replica lacks.
    pub load: u64,
    /// Releases of a sealed segment, duplicates included.
    pub release: u64,
    pub move_segment: u64,
    pub move_channel: u64,
}

/// The time from the end of each shard's load to its release, summed, from scenario time 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShardTime {
    pub total_ms: u64,
    /// The part in which a failed read would have been a finding.
    pub checked_ms: u64,
}

/// The rows of inserts and upserts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Writes {
    pub accepted: Bytes,
    /// Turned away by memory protection, or for want of an open log.
    pub denied: Bytes,
}

/// Reads of all of a collection's shards, from scenario time 0. One that never ends has failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reads {
    pub ok: u64,
    pub failed: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metrics {
    /// One sample for each change.
    pub convergence_ms: Metric,
    /// One sample for each run with a fault, a scaling or a rolling restart.
    pub recovery_ms: Metric,
    /// One sample for each simulated millisecond.
    pub retained_bytes: Metric,
    /// One sample for each run.
    pub peak_retained_bytes: Metric,
    /// One sample for each run.
    pub peak_node_bytes: Metric,
    /// One sample for each run: the same peak, without reservations.
    pub peak_resident_bytes: Metric,
    /// One sample for each unbroken stretch in which a collection's reads fail or hang.
    pub outage_ms: Metric,
    /// One sample for each graceful stop of a node. One that is cut short is censored.
    pub drain_ms: Metric,
    /// One sample for each load of a missing segment that succeeds, from the task's admission.
    pub load_task_ms: Metric,
}

/// A histogram whose samples may be censored: known only to be larger than any that was seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Metric {
    pub finite: Histogram<u64>,
    pub censored: u64,
}

impl Default for Metric {
    fn default() -> Self {
        let finite = Histogram::new(3).expect("three significant figures are supported");
        Self { finite, censored: 0 }
    }
}

impl Metric {
    pub fn record(&mut self, value: u64, count: u64) {
        if count > 0 && self.finite.record_n(value, count).is_err() {
            self.finite.saturating_record_n(value, count);
        }
    }

    /// Adds another run's samples. The result does not depend on the order.
    pub fn merge(&mut self, other: &Self) {
        self.finite.add(&other.finite).expect("the histogram grows as needed");
        self.censored = self.censored.saturating_add(other.censored);
    }

    /// The number of samples, the censored among them.
    pub fn count(&self) -> u64 {
        self.finite.len().saturating_add(self.censored)
    }

    /// To three significant figures. `None` if there are no samples, or if the percentile falls
    /// among the censored.
    pub fn percentile(&self, percent: u32) -> Option<u64> {
        // The nearest rank, as in HdrHistogram's C and Python packages, which read our logs.
        let rank = ((u128::from(self.count()) * u128::from(percent) + 50) / 100).max(1);
        let mut seen = 0;
        self.finite.iter_recorded().find_map(|bucket| {
            seen += u128::from(bucket.count_at_value());
            (seen >= rank).then(|| bucket.value_iterated_to())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn censored_samples_rank_above_every_finite_one() {
        let mut metric = Metric::default();
        (1..=9).for_each(|value| metric.record(value * 100, 1));
        metric.censored = 1;
        assert_eq!(metric.count(), 10);
        let percentiles = [50, 94, 95, 100].map(|percent| metric.percentile(percent));
        assert_eq!(percentiles, [Some(500), Some(900), None, None]);
    }

    #[test]
    fn merging_equals_recording_in_one_place() {
        let (mut left, mut right, mut whole) = <(Metric, Metric, Metric)>::default();
        for value in [0, 7, 1 << 20, 1 << 40] {
            if value < 100 { &mut left } else { &mut right }.record(value, 3);
            whole.record(value, 3);
        }
        left.censored = 1;
        right.censored = 2;
        whole.censored = 3;
        left.merge(&right);
        assert_eq!(left, whole);
    }
}
