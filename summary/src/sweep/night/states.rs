//! Where each finding of a night stands, given the nights before it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardstorm_scenarios::Date;
use shardstorm_types::Signature;
use strum::{Display, EnumIter};

use super::Group;
use crate::{ENOUGH_RUNS, Proportion, Status, Summary, SweepResult};

/// An expected finding has none of these.
#[derive(
    Clone, Copy, Debug, Display, EnumIter, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    #[strum(serialize = "first seen tonight")]
    FirstSeen,
    #[strum(serialize = "still failing")]
    StillFailing,
    #[strum(serialize = "known")]
    Known,
    #[strum(serialize = "gone")]
    Gone,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FindingState {
    pub signature: Signature,
    pub state: State,
    /// Tonight's runs that have it.
    pub runs: u64,
    /// `None` if the date is not known.
    pub first_seen: Option<Date>,
    /// Whether a finding that is gone was rare enough to be absent by chance.
    pub may_be_chance: bool,
}

/// A finding of an earlier night.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Earlier {
    pub signature: Signature,
    pub first_seen: Option<Date>,
    /// Tonight's results whose counterparts had it. There are none if the baseline only remembered it.
    pub results: Vec<usize>,
    #[serde(flatten)]
    pub last_seen: LastSeen,
}

/// All are 0 if they were not kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastSeen {
    /// The runs that had it on the last night that did, and all that night's runs.
    pub runs_with: u64,
    pub runs: u64,
    /// The runs of the nights since.
    pub clean_runs: u64,
}

impl LastSeen {
    /// With one more night, in which `runs_with` of `runs` had the finding.
    fn after(self, runs_with: u64, runs: u64) -> Self {
        match (runs_with, self.runs) {
            (0, 0) => Self { runs_with: 1, runs, clean_runs: 0 },
            (0, _) => Self { clean_runs: self.clean_runs.saturating_add(runs), ..self },
            _ => Self { runs_with, runs, clean_runs: 0 },
        }
    }

    fn has_stopped(self) -> bool {
        let rate = Proportion { hits: self.runs_with, runs: self.runs }.share();
        Proportion { hits: 0, runs: self.clean_runs }.is_clearly_below(rate)
    }
}

/// What tonight inherits from the baseline. A rare finding skips nights, so it is remembered until
/// the nights since lack it beyond chance. `pairs` has each of tonight's results, by index, with its counterpart.
pub(super) fn remembered(baseline: &Summary, pairs: &[(usize, &SweepResult)]) -> Vec<Earlier> {
    let states = baseline.finding_states();
    let cured = states.iter().filter(|own| own.state == State::Gone && !own.may_be_chance);
    let is_cured = |signature| cured.clone().any(|own| own.signature == signature);
    let older =
        baseline.night.iter().flat_map(|night| &night.baseline).flat_map(|own| &own.earlier);
    let mut first_seen: BTreeMap<_, _> = older
        .filter(|seen| !is_cured(seen.signature))
        .map(|seen| (seen.signature, (seen.first_seen.clone(), seen.last_seen)))
        .collect();
    let findings = baseline.results.iter().flat_map(|result| &result.findings);
    for finding in findings.filter(|finding| finding.status != Status::Expected) {
        first_seen
            .entry(finding.signature)
            .or_insert_with(|| (baseline.date().cloned(), LastSeen::default()));
    }
    let runs = baseline.results.iter().map(|result| result.runs).fold(0, u64::saturating_add);
    let all = first_seen.into_iter().map(|(signature, (first_seen, last_seen))| {
        let own = baseline.results.iter().filter_map(|result| result.finding(signature));
        let own = own.filter(|found| found.status != Status::Expected).map(|found| found.runs);
        let last_seen = last_seen.after(own.fold(0, u64::saturating_add), runs);
        let had = pairs.iter().filter(|(_, before)| {
            before.finding(signature).is_some_and(|found| found.status != Status::Expected)
        });
        Earlier {
            signature,
            first_seen,
            last_seen,
            results: had.map(|&(index, _)| index).collect(),
        }
    });
    all.filter(|seen| !seen.last_seen.has_stopped()).collect()
}

impl Summary {
    /// Only a night has one.
    pub fn date(&self) -> Option<&Date> {
        self.request.rules.as_ref().map(|rules| &rules.date)
    }

    /// In the order of the states. Only a night has any.
    pub fn finding_states(&self) -> Vec<FindingState> {
        let Some(night) = &self.night else { return Vec::new() };
        let earlier = night.baseline.as_ref().map_or(&[][..], |baseline| &baseline.earlier);
        let mut states = Vec::new();
        for group in night.groups.iter().filter(|group| group.status != Status::Expected) {
            let Group { signature, status, runs, .. } = *group;
            let before = earlier.iter().find(|seen| seen.signature == signature);
            let state = match (status, before) {
                (Status::Known, _) => State::Known,
                (_, Some(_)) => State::StillFailing,
                (_, None) => State::FirstSeen,
            };
            let first_seen = before.map_or(self.date(), |seen| seen.first_seen.as_ref()).cloned();
            states.push(FindingState { signature, state, runs, first_seen, may_be_chance: false });
        }
        for Earlier { signature, first_seen, results, .. } in earlier.iter().cloned() {
            let gone = night.baseline.iter().flat_map(|baseline| &baseline.gone);
            let gone: Vec<_> =
                gone.filter(|c| c.signature == signature && results.contains(&c.result)).collect();
            if !gone.is_empty() && !states.iter().any(|state| state.signature == signature) {
                let state = State::Gone;
                let may_be_chance = !gone.iter().any(|change| change.beyond_chance);
                states.push(FindingState { signature, state, runs: 0, first_seen, may_be_chance });
            }
        }
        states.sort_by_key(|finding| finding.state);
        states
    }

    /// Fills in the night's `states` and `too_short`.
    pub(crate) fn derive_states(&mut self) {
        let states = self.finding_states();
        let too_short = !self.short_results().is_empty();
        if let Some(night) = &mut self.night {
            night.states = states;
            night.too_short = too_short;
        }
    }

    /// The indexes of a night's results that have too few runs to prove anything.
    pub fn short_results(&self) -> Vec<usize> {
        let all = self.results.iter().enumerate().filter(|_| self.night.is_some());
        all.filter(|(_, result)| result.runs < ENOUGH_RUNS).map(|(index, _)| index).collect()
    }
}
