//! The limits that full nodes put on writes.
//!
//! Models the memory protection of `rootcoord/quota_center.go`.

use std::collections::BTreeMap;
use std::time::Duration;

use shardstorm_proto::pb;
use shardstorm_types::{CollectionId, MilvusSettings, NodeId, Timestamp};

/// A node falls silent once it has room again. The half interval lets its next report be late.
const REPORT_LIFE_IN_INTERVALS: f64 = 1.5;

pub(crate) struct Quotas {
    report_life: Duration,
    /// The share of the collection's rate limit that the node leaves, and since when.
    limits: BTreeMap<(CollectionId, NodeId), (f64, Timestamp)>,
}

impl Quotas {
    pub(crate) fn new(settings: &MilvusSettings) -> Self {
        let report_life = settings.quota_interval.mul_f64(REPORT_LIFE_IN_INTERVALS);
        Self { report_life, limits: BTreeMap::new() }
    }

    pub(crate) fn note(&mut self, report: &pb::ReportMemoryRequest, share: f64, now: Timestamp) {
        for &id in &report.collection_ids {
            self.limits.insert((CollectionId(id), NodeId(report.node_id)), (share, now));
        }
    }

    /// The fullest of the collection's nodes decides.
    pub(crate) fn write_share(&self, id: CollectionId, now: Timestamp) -> f64 {
        let own = self.limits.range((id, NodeId(0))..=(id, NodeId(u64::MAX)));
        let fresh = own.filter(|(_, (_, at))| now.since(*at) <= self.report_life);
        fresh.map(|(_, &(share, _))| share).fold(1.0, f64::min)
    }
}

#[cfg(test)]
mod conformance {
    use super::*;

    /// `internal/rootcoord/quota_center_test.go`, "test MemoryFactor factors".
    #[test]
    fn the_share_falls_evenly_between_the_water_levels() {
        for (low_water_level, high_water_level, levels) in [
            (0.8, 0.9, [0.1, 0.8, 0.82, 0.85, 0.88, 0.9]),
            (0.85, 0.95, [0.25, 0.85, 0.87, 0.9, 0.93, 0.95]),
        ] {
            let settings =
                MilvusSettings { low_water_level, high_water_level, ..Default::default() };
            let percent = |level| (settings.write_share(level) * 100.0).round();
            assert_eq!(levels.map(percent), [100.0, 100.0, 80.0, 50.0, 20.0, 0.0]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fullest_node_limits_its_own_collections_for_as_long_as_it_reports() {
        let mut quotas = Quotas::new(&MilvusSettings::default());
        for (node_id, share, at) in [(1, 0.2, 0), (2, 0.6, 3000)] {
            let report =
                pb::ReportMemoryRequest { node_id, water_level: 0.0, collection_ids: vec![1] };
            quotas.note(&report, share, Timestamp(at));
        }
        let shares =
            [4000, 5000, 8000].map(|at| quotas.write_share(CollectionId(1), Timestamp(at)));
        assert_eq!(shares, [0.2, 0.6, 1.0]);
        assert_eq!(quotas.write_share(CollectionId(2), Timestamp(4000)), 1.0);
    }
}
