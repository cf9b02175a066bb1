//! `release_fence=all-routes`: which delegators may route to each of a worker's copies.

use std::collections::BTreeMap;

use shardstorm_types::{NodeId, SegmentId, Version};

/// Each segment's grants, oldest first. A copy is freed only once it has none.
#[derive(Default)]
pub(crate) struct Grants(BTreeMap<SegmentId, Vec<Grant>>);

/// One answer that lets a delegator route to a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grant {
    pub(crate) delegator: NodeId,
    /// Tells this answer from one that the same delegator got while it was asked to drop its route.
    stamp: Version,
}

impl Grants {
    /// `stamp` must differ from call to call.
    pub(crate) fn grant(&mut self, segment: SegmentId, delegator: NodeId, stamp: Version) {
        let grants = self.0.entry(segment).or_default();
        grants.retain(|grant| grant.delegator != delegator);
        grants.push(Grant { delegator, stamp });
    }

    pub(crate) fn first(&self, segment: SegmentId) -> Option<Grant> {
        self.0.get(&segment)?.first().copied()
    }

    pub(crate) fn revoke(&mut self, segment: SegmentId, grant: Grant) {
        let Some(grants) = self.0.get_mut(&segment) else { return };
        grants.retain(|&held| held != grant);
        if grants.is_empty() {
            self.0.remove(&segment);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_that_is_renewed_during_a_recall_survives_it() {
        let (mut grants, id) = (Grants::default(), SegmentId(1));
        grants.grant(id, NodeId(5), Version(1));
        let recalled = grants.first(id).unwrap();
        grants.grant(id, NodeId(5), Version(2));
        grants.revoke(id, recalled);
        let renewed = grants.first(id).unwrap();
        grants.revoke(id, renewed);
        assert_eq!(grants.first(id), None);
    }
}
