//! Tells a cure from a pass that only kept away from the state in which a defect shows.

use serde::{Deserialize, Serialize};
use shardstorm_scenarios::Expectation;
use shardstorm_types::{Behavior, Cause, Check, IndexOrder, Mechanism, Probe, Signature};

use crate::{ResultSpec, SweepResult};

/// A finding about which a pass says nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unreached {
    /// The profile under which the finding occurred.
    pub profile: String,
    pub signature: Signature,
    /// What the finding needs, and no passing run reached.
    pub probes: Vec<Probe>,
}

/// The states without which a finding cannot occur, and which its cure leaves within reach.
///
/// A symptom does not belong here: a cure takes away `read-failed`, or the `drop-rejected` of a
/// starving index. Nor does what only one value of a switch reaches, such as `current-lost`.
fn preconditions(signature: Signature) -> &'static [Probe] {
    match (signature.check, signature.mechanism, signature.cause) {
        (Check::ReleasedInUse, Some(Mechanism::ViewAhead), _) => &[Probe::DelegatorAhead],
        (Check::ReleasedInUse, Some(Mechanism::NoCurrent), _) => &[Probe::CoordStarting],
        (Check::RefreshOutsideObserver | Check::BadPromotion, ..)
        | (Check::NotConverged, _, Some(Cause::UnloadableTarget)) => &[Probe::SegmentNotFound],
        (Check::ConflictingTasks | Check::FalseDropSuccess | Check::MisroutedDrop, ..) => {
            &[Probe::DropAdmitted]
        }
        _ => &[],
    }
}

/// A behaviour that has no DropIndex task at all has cured that task's defects.
fn is_abolished(probe: Probe, behavior: Behavior) -> bool {
    probe == Probe::DropAdmitted
        && matches!(behavior.index_order, IndexOrder::NeverDrops | IndexOrder::Reopen)
}

impl Unreached {
    /// `is_missed` says whether the failing side reached a probe and the `passing` side did not.
    pub fn of(
        profile: &str,
        signature: Signature,
        passing: Behavior,
        is_missed: impl Fn(Probe) -> bool,
    ) -> Option<Self> {
        let needed = preconditions(signature).iter().copied();
        let probes: Vec<_> =
            needed.filter(|&p| !is_abolished(p, passing) && is_missed(p)).collect();
        (!probes.is_empty()).then(|| Self { profile: profile.to_owned(), signature, probes })
    }

    /// The findings of `failing` about which it says nothing that `passing` lacks them.
    pub(crate) fn between(
        failing: &SweepResult,
        spec: &ResultSpec,
        passing: &SweepResult,
    ) -> Vec<Self> {
        let is_missed =
            |probe| failing.probes.contains_key(&probe) && !passing.probes.contains_key(&probe);
        let signatures = failing.findings.iter().map(|finding| finding.signature);
        signatures
            .filter(|&found| passing.finding(found).is_none())
            .filter(|&found| !spec.expects.iter().any(|e| is_side_effect(found, e, failing)))
            .filter_map(|found| Self::of(&failing.profile, found, passing.switches(), is_missed))
            .collect()
    }

    /// As in `delegator-ahead, which released-in-use/view-ahead needs`.
    pub fn describe(&self) -> String {
        let probes = self.probes.iter().map(Probe::to_string).collect::<Vec<_>>();
        format!("{}, which {} needs", probes.join(" and "), self.signature)
    }
}

/// Whether the scenario found what it looks for, and only tolerates this finding beside that.
fn is_side_effect(found: Signature, expectation: &Expectation, result: &SweepResult) -> bool {
    let sought = &expectation.find;
    expectation.allows(found)
        && !sought.iter().any(|pattern| pattern.covers(found))
        && sought.iter().any(|&pattern| result.runs_with(pattern) > 0)
}
