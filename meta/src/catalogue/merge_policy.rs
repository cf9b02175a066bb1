//! Which of a shard's segments DataCoord compacts together.
//!
//! Models `generatePlans` in `datacoord/compaction_trigger.go`.

use std::cmp::Reverse;

use shardstorm_types::{Bytes, MilvusSettings, SegmentId};

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) id: SegmentId,
    pub(super) bytes: Bytes,
    pub(super) dead: Bytes,
}

impl Candidate {
    fn live(&self) -> Bytes {
        self.bytes - self.dead
    }
}

/// Milvus's default for `dataCoord.segment.expansionRate`.
const EXPANSION_RATE: f64 = 1.25;

/// The inputs of each compaction. Each has one output.
pub(super) fn plan(
    mut candidates: Vec<Candidate>,
    settings: &MilvusSettings,
) -> Vec<Vec<SegmentId>> {
    let full = Bytes::mib(settings.segment_max_mib.into());
    candidates.sort_by_key(|each| (Reverse((each.live(), each.bytes)), each.id));
    let is_worn = |each: &Candidate| {
        each.dead > Bytes::ZERO && each.dead >= each.bytes.scaled(settings.deleted_ratio_threshold)
    };
    let (mut worn, mut small): (Vec<_>, Vec<_>) = candidates.into_iter().partition(is_worn);
    small.retain(|each| each.bytes < full.scaled(settings.small_proportion));

    let mut plans = Vec::new();
    let (fewest, least) =
        (settings.fewest_to_merge as usize, full.scaled(settings.compactable_proportion));
    plans.extend(std::iter::from_fn(|| take(&mut small, full, fewest, least)));
    // A segment with many dead rows is rewritten whatever its size, and small ones ride along.
    while let Some(mut inputs) = take(&mut worn, full, 1, Bytes::ZERO) {
        let room = full - inputs.iter().map(Candidate::live).sum();
        inputs.extend(take(&mut small, room, 1, Bytes::ZERO).unwrap_or_default());
        plans.push(inputs);
    }
    plans.extend(worn.into_iter().map(|too_large| vec![too_large]));
    plans.extend(std::iter::from_fn(|| take(&mut small, full, fewest, Bytes::ZERO)));
    // What is left over, smallest first, may stretch a plan.
    for tiny in
        small.into_iter().rev().filter(|each| each.bytes < full.scaled(EXPANSION_RATE - 1.0))
    {
        let size = |inputs: &[Candidate]| inputs.iter().map(|input| input.bytes).sum::<Bytes>();
        let most = full.scaled(EXPANSION_RATE);
        if let Some(inputs) = plans.iter_mut().find(|inputs| size(inputs) + tiny.bytes <= most) {
            inputs.push(tiny);
        }
    }
    plans.into_iter().map(|inputs| inputs.iter().map(|input| input.id).collect()).collect()
}

/// Takes the largest whose live rows fit in `room` together, if they are `fewest` and fill `least`.
fn take(
    from: &mut Vec<Candidate>,
    room: Bytes,
    fewest: usize,
    least: Bytes,
) -> Option<Vec<Candidate>> {
    let mut filled = Bytes::ZERO;
    let (taken, left): (Vec<_>, Vec<_>) = from.iter().partition(|each| {
        let fits = filled + each.live() <= room;
        filled += if fits { each.live() } else { Bytes::ZERO };
        fits
    });
    (taken.len() >= fewest && filled >= least).then(|| {
        *from = left;
        taken
    })
}
