//! The changes of Milvus settings that a plan can try.

use serde::{Deserialize, Serialize};
use shardstorm_scenarios::Schedule;
use shardstorm_scenarios::schedule::Collection;
use shardstorm_types::settings::Key;
use shardstorm_types::{Behavior, Bytes};

const SEGMENT_SIZE: &str = "dataCoord.segment.maxSize";

/// Each key, with its new value as a function of today's.
type Candidate = (&'static str, fn(f64) -> f64);
pub(crate) const CANDIDATES: [Candidate; 9] = [
    ("queryCoord.queryNodeTaskParallelismFactor", |_| 1.0),
    ("queryCoord.queryNodeTaskParallelismFactor", |_| 4.0),
    ("queryCoord.queryNodeTaskParallelismFactor", |_| 20.0),
    ("queryCoord.segmentTaskTimeout", |today| today * 3.0),
    ("queryCoord.channelTaskTimeout", |today| today * 3.0),
    ("queryCoord.NextTargetSurviveTime", |today| today * 4.0),
    (SEGMENT_SIZE, |today| (today / 2.0).ceil()),
    (SEGMENT_SIZE, |today| today * 2.0),
    ("queryCoord.balancer", |today| 1.0 - today),
];

/// A set of candidates, one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Tweaks(u16);

/// The key, today's value and the candidate's.
pub(crate) fn values(
    place: usize,
    schedule: &Schedule,
    behavior: &Behavior,
) -> (&'static Key, f64, f64) {
    let (name, new) = CANDIDATES[place];
    let (key, usual) =
        behavior.milvus.iter().find(|(key, _)| key.name == name).expect("each is a modelled key");
    let today = schedule.milvus.get(name).copied().unwrap_or(usual);
    (key, today, new(today).clamp(key.min, key.max))
}

impl Tweaks {
    pub(crate) fn with(self, place: usize) -> Self {
        Self(self.0 | 1 << place)
    }

    pub(crate) fn apply(self, schedule: &mut Schedule, behavior: &Behavior) {
        for place in (0..CANDIDATES.len()).filter(|&place| self.with(place) == self) {
            let (key, today, new) = values(place, schedule, behavior);
            schedule.milvus.insert(key.name, new);
            if key.name == SEGMENT_SIZE {
                let cap = Bytes::mib(today as u64);
                schedule.collections.iter_mut().for_each(|own| recut(own, cap, new / today));
            }
        }
    }
}

/// The segments as compaction would leave them once the cap has been multiplied. Small ones stay.
fn recut(collection: &mut Collection, cap: Bytes, factor: f64) {
    let is_capped = |size: &Bytes| size.0 > cap.0 / 2;
    let (capped, small): (Vec<_>, Vec<_>) =
        collection.segments.iter().copied().partition(is_capped);
    if !capped.is_empty() {
        let count = (capped.len() as f64 / factor).ceil();
        let size = capped.into_iter().sum::<Bytes>().scaled(1.0 / count);
        collection.segments = [vec![size; count as usize], small].concat();
        collection.places.clear();
    }
}
