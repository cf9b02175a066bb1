//! The runs of one scenario under one profile, summed up.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardstorm_proto::{
    Behavior, Cause, Check, FaultKind, Finding, Probe, Seed, Signature, StepKind, Switch,
    whole_millis,
};
use shardstorm_scenarios::{Expansion, Expect, Scenario};
use strum::IntoEnumIterator;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Distribution, Seeds, judge};
use crate::{Outcome, StepFate};

/// Every field is a sum, a least value or a histogram, or follows from those. So results over
/// different seeds can be joined from their JSON alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SweepResult {
    pub scenario: String,
    pub profile: String,
    /// The value that each switch had.
    pub behavior: BTreeMap<String, String>,
    /// As `PATH=VALUE`, in order.
    pub overrides: Vec<String>,
    /// The seeds that ran, in order, with a gap between any two ranges.
    pub seeds: Vec<Seeds>,
    pub runs: u64,
    pub failed_runs: u64,
    pub rechecked_runs: u64,
    pub simulated_ms: u64,
    pub rpcs: u64,
    /// In order of signature.
    pub findings: Vec<FindingSummary>,
    /// The runs in which each check fired. One run can have several findings of one check, so
    /// this is not a sum over `findings`.
    pub checks: BTreeMap<Check, u64>,
    pub convergence_ms: Distribution,
    pub recovery_ms: Distribution,
    pub retained_bytes: Distribution,
    pub peak_retained_bytes: Distribution,
    pub peak_node_bytes: Distribution,
    pub reads: ReadCounts,
    /// The steps that took effect.
    pub faults: BTreeMap<FaultKind, u64>,
    /// The runs that reached each.
    pub probes: BTreeMap<Probe, u64>,
    /// In the order of [`Scenario::tables`].
    pub tables: Vec<TableUse>,
    pub warnings: Vec<String>,
    /// The wrapping sum of a hash of each seed with its run's digest.
    #[serde(with = "hex")]
    pub digest: u64,
}

/// All findings of one signature.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FindingSummary {
    pub check: Check,
    pub cause: Option<Cause>,
    pub signature: Signature,
    pub status: Status,
    pub runs: u64,
    /// The least seed that has it. `at_ms`, `detail` and `waits` are from that run.
    pub first_seed: Seed,
    /// In scenario time, which is negative during the warm-up.
    pub at_ms: i64,
    pub detail: String,
    pub waits: Vec<String>,
    /// A saved case, relative to the output folder.
    pub case: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    New,
    /// An `[[expect]]` for exactly this behaviour and these overrides foresees it.
    Expected,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadCounts {
    pub ok: u64,
    pub failed: u64,
}

/// What became of the steps of one `[[workload]]` or `[[fault]]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableUse {
    pub table: String,
    pub scheduled: u64,
    /// Those whose time came before their run ended.
    pub due: u64,
    pub took_effect: u64,
}

impl SweepResult {
    pub(super) fn empty(scenario: &Scenario, profile: &str, behavior: Behavior) -> Self {
        let unused = |id| TableUse {
            table: scenario.table(id).to_string(),
            scheduled: 0,
            due: 0,
            took_effect: 0,
        };
        Self {
            scenario: scenario.name().to_owned(),
            profile: profile.to_owned(),
            behavior: Switch::iter().map(|s| (s.to_string(), behavior.get(s).to_owned())).collect(),
            overrides: scenario.overrides().iter().map(ToString::to_string).collect(),
            tables: scenario.tables().map(unused).collect(),
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, expansion: &Expansion, outcome: &Outcome, rechecked: bool) {
        let (seed, verdict) = (expansion.schedule.seed, &outcome.verdict);
        self.add_seed(seed);
        self.runs += 1;
        self.failed_runs += u64::from(!verdict.findings.is_empty());
        self.rechecked_runs += u64::from(rechecked);
        self.simulated_ms += whole_millis(outcome.simulated);
        self.rpcs += outcome.rpcs;
        for finding in &verdict.findings {
            self.add_finding(seed, finding, outcome);
        }
        let fired = |&check: &Check| verdict.findings.iter().any(|f| f.signature.check == check);
        Check::iter().filter(fired).for_each(|check| *self.checks.entry(check).or_default() += 1);
        self.convergence_ms.add(seed, &verdict.figures.convergence_ms);
        self.recovery_ms.add(seed, &verdict.figures.recovery_ms);
        self.retained_bytes.add(seed, &verdict.figures.retained_bytes);
        self.peak_retained_bytes.add(seed, &verdict.figures.peak_retained_bytes);
        self.peak_node_bytes.add(seed, &verdict.figures.peak_node_bytes);
        self.reads.ok += verdict.reads.ok;
        self.reads.failed += verdict.reads.failed;
        verdict.probes.iter().for_each(|&probe| *self.probes.entry(probe).or_default() += 1);
        self.add_steps(expansion, &outcome.steps);
        self.digest =
            self.digest.wrapping_add(xxh3_64_with_seed(&outcome.digest.to_le_bytes(), seed.0));
    }

    fn add_seed(&mut self, seed: Seed) {
        let place = self.seeds.partition_point(|range| range.first < seed);
        self.seeds.insert(place, Seeds { first: seed, last: seed });
        self.seeds.dedup_by(|later, earlier| {
            let touches = earlier.last.0 + 1 == later.first.0;
            if touches {
                earlier.last = later.last;
            }
            touches
        });
    }

    fn add_finding(&mut self, seed: Seed, finding: &Finding, outcome: &Outcome) {
        let signature = finding.signature;
        let from_this_run = |runs| FindingSummary {
            check: signature.check,
            cause: signature.cause,
            signature,
            status: Status::New,
            runs,
            first_seed: seed,
            at_ms: finding.at.0 as i64 - outcome.time_zero.0 as i64,
            detail: finding.detail.clone(),
            waits: finding.waits.clone(),
            case: None,
        };
        match self.findings.binary_search_by_key(&signature, |known| known.signature) {
            Err(place) => self.findings.insert(place, from_this_run(1)),
            Ok(place) => match &mut self.findings[place] {
                known if seed < known.first_seed => *known = from_this_run(known.runs + 1),
                known => known.runs += 1,
            },
        }
    }

    fn add_steps(&mut self, expansion: &Expansion, fates: &[StepFate]) {
        assert_eq!(fates.len(), expansion.tables.len(), "an outcome has a fate for each step");
        for ((step, table), &fate) in
            expansion.schedule.steps.iter().zip(&expansion.tables).zip(fates)
        {
            let table = &mut self.tables[table.index()];
            table.scheduled += 1;
            table.due += u64::from(fate != StepFate::NotDue);
            table.took_effect += u64::from(fate == StepFate::TookEffect);
            if let (StepKind::Fault(kind), StepFate::TookEffect) = (step.action.kind(), fate) {
                *self.faults.entry(kind).or_default() += 1;
            }
        }
    }

    /// Fills in what depends on all the runs. `expects` are the tables that speak of them.
    pub(super) fn finish(&mut self, expects: &[&Expect]) {
        for index in 0..self.findings.len() {
            let signature = self.findings[index].signature;
            let foreseen = expects.iter().any(|expect| judge::foresees(expect, signature, self));
            self.findings[index].status = if foreseen { Status::Expected } else { Status::New };
        }
        self.warnings = self.tables.iter().filter_map(TableUse::warning).collect();
    }

    /// The runs with a finding that `pattern` covers.
    pub fn runs_with(&self, pattern: Signature) -> u64 {
        if pattern == Signature::of(pattern.check) {
            return self.checks.get(&pattern.check).copied().unwrap_or(0);
        }
        self.finding(pattern).map_or(0, |finding| finding.runs)
    }

    pub fn finding(&self, signature: Signature) -> Option<&FindingSummary> {
        self.findings.iter().find(|finding| finding.signature == signature)
    }
}

impl TableUse {
    fn warning(&self) -> Option<String> {
        let reason = match self {
            Self { took_effect: 1.., .. } => return None,
            Self { scheduled: 0, .. } => "no seed scheduled it",
            Self { due: 0, .. } => "every run ended before its time",
            _ => "it found nothing to act on, or its probe never fired",
        };
        Some(format!("{} never took effect: {reason}", self.table))
    }
}

/// As text, because many JSON readers round numbers past 2^53.
mod hex {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(digest: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{digest:016x}"))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        u64::from_str_radix(&String::deserialize(deserializer)?, 16).map_err(Error::custom)
    }
}
