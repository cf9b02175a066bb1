//! What must hold of how replicas share the nodes. A breach is a `panic` finding.

use std::collections::BTreeSet;

use shardstorm_types::NodeId;

use super::NodeSet;

/// Each available node is in one replica, and the replicas are even unless they wait for a drain.
pub(super) fn check_sharing(sets: &[&mut NodeSet], available: &BTreeSet<NodeId>) {
    let mut placed = BTreeSet::new();
    for set in sets {
        assert!(set.rw.is_subset(available), "a node that is gone may be given work");
        assert!(
            set.rw.iter().chain(&set.ro).all(|&node| placed.insert(node)),
            "a node is in two places"
        );
    }
    assert!(available.is_subset(&placed), "a node is left idle");
    let sizes = || sets.iter().map(|set| set.rw.len());
    let is_waiting = sets.iter().any(|set| !set.ro.is_disjoint(available));
    let spread = sizes().max().unwrap_or(0) - sizes().min().unwrap_or(0);
    assert!(is_waiting || spread <= 1, "the replicas are uneven");
    assert!(
        !is_waiting || sizes().min() < Some(available.len().div_ceil(sets.len())),
        "a node is drained for no replica"
    );
}
