//! Groups a night's findings, so that one case of each kind is shrunk and shown.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardstorm_types::{Seed, Signature};

use crate::{ConfirmedOn, CureCheck, FindingSummary, Status, SweepOutput, SweepResult};

/// All the findings of one signature and one status. A bug that is expected of one profile must
/// not hide its coming back under another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub signature: Signature,
    pub status: Status,
    pub runs: u64,
    /// The indexes of the results that have it.
    pub results: Vec<usize>,
    /// The result and the seed that `case` comes from.
    pub from: usize,
    pub seed: Seed,
    pub case: String,
    pub shrunk: Shrunk,
    /// Whether `case` is a run on `turmoil-net`.
    #[serde(default, skip_serializing_if = "ConfirmedOn::is_not_recorded")]
    pub confirmed_on: ConfirmedOn,
    /// How the case's `passes_with` fared on retimed runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cure: Option<CureCheck>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shrunk {
    No,
    /// Time ran out.
    Partly,
    Fully,
}

impl Group {
    /// Whether this group's case was shrunk, and can serve `other` too. A confirmed case stays
    /// good when a later run also confirms the finding, which saves shrinking it again.
    fn has_shrunk_case_for(&self, other: &Self) -> bool {
        self.shrunk != Shrunk::No
            && (self.signature, self.from, self.confirmed_on)
                == (other.signature, other.from, other.confirmed_on)
            && (self.seed == other.seed || self.confirmed_on == ConfirmedOn::TurmoilNet)
    }

    fn take_case_of(&mut self, other: &Self) {
        self.seed = other.seed;
        self.case.clone_from(&other.case);
        self.shrunk = other.shrunk;
        self.cure = other.cure;
    }
}

/// Groups the findings of `results`, and keeps those shrunk cases of `earlier` that still apply.
pub(super) fn regroup(results: &[SweepResult], earlier: &[Group]) -> Vec<Group> {
    let mut members = BTreeMap::<(Status, Signature), Vec<(usize, &FindingSummary)>>::new();
    for (index, result) in results.iter().enumerate() {
        for finding in &result.findings {
            members.entry((finding.status, finding.signature)).or_default().push((index, finding));
        }
    }
    let groups = members.into_iter().filter_map(|((status, signature), members)| {
        // A confirmed case is the best evidence, and the simplest scenario shrinks fastest. The
        // choice ignores rates, so that the part which ran this seed chooses the same.
        let &(from, finding) = members.iter().min_by_key(|(index, finding)| {
            (finding.confirmed_on == ConfirmedOn::Unconfirmed, results[*index].tables.len())
        })?;
        let saved =
            results[from].saved_cases().find(|run| run.claim.finding() == Some(signature))?;
        let mut group = Group {
            signature,
            status,
            runs: members.iter().map(|(_, finding)| finding.runs).sum(),
            results: members.iter().map(|&(index, _)| index).collect(),
            from,
            seed: saved.drawn_from,
            case: saved.path.to_owned(),
            shrunk: Shrunk::No,
            confirmed_on: finding.confirmed_on,
            cure: None,
        };
        if let Some(old) = earlier.iter().find(|old| old.has_shrunk_case_for(&group)) {
            group.take_case_of(old);
        }
        Some(group)
    });
    groups.collect()
}

/// Gives each group of a merged night a case that one of the parts has shrunk. It prefers the one
/// that a single machine would have shrunk.
pub(crate) fn take_shrunk_cases(merged: &mut SweepOutput, parts: &[SweepOutput]) {
    let Some(night) = &mut merged.summary.night else { return };
    night.groups = regroup(&merged.summary.results, &[]);
    for group in &mut night.groups {
        let shrunk = parts.iter().filter_map(|part| {
            let groups = &part.summary.night.as_ref()?.groups;
            let own = groups.iter().find(|own| own.has_shrunk_case_for(group))?;
            Some((own, part.cases.get(&own.case)?))
        });
        if let Some((own, case)) = shrunk.min_by_key(|(own, _)| own.seed != group.seed) {
            group.take_case_of(own);
            merged.cases.insert(own.case.clone(), case.clone());
        }
    }
}
