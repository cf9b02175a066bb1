//! The runs of one scenario under one profile, summed up.

mod cases;
mod finding;
mod status;
mod table_use;
mod totals;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardstorm_oracle::Verdict;
use shardstorm_scenarios::{Override, Scenario, Schedule, Setup, TableId};
use shardstorm_types::{
    Behavior, Bugs, Check, EngineKind, FaultKind, MilvusVersion, Probe, Profile, Seed, Signature,
    StepKind, Streaming, Switch, whole_millis,
};
use strum::IntoEnumIterator;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::per_run::RunValues;
use crate::statistics::Proportion;
use crate::{
    CONFIRMING_ENGINE, Confirmation, Distribution, MetricName, Percentile, Run, Seeds, StepFate,
    hex,
};
pub use cases::SavedRun;
pub use finding::{FindingSummary, Status};
pub use status::{Documented, ResultSpec};
pub use table_use::{NEVER_TOOK_EFFECT, TableUse};
pub use totals::{CheckedTime, CutDrainSums, ShardTimeSums, TaskCounts, WriteSums};

/// In a result that mixes engines, one seed in 64 runs on `turmoil-net`. Such a run costs about 8
/// times as much, so these take about a tenth of the time. A day's first seed is a multiple of 64,
/// and the remainder is small, so that even a night of 20 runs has one.
const TURMOIL_NET_MODULUS: u64 = 64;
const TURMOIL_NET_REMAINDER: u64 = 7;

/// Every field is a sum, a least value or a histogram, or follows from those. So results over
/// different seeds can be joined from their JSON alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SweepResult {
    pub scenario: String,
    pub profile: String,
    /// The release of Milvus that was simulated. Results of older releases of shardstorm lack it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// The version that the profile names, if `release` stood in for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked_release: Option<String>,
    /// The value that each switch had, and under `bugs` the past bugs that were switched on.
    /// Under `milvus.KEY`, each setting in which the profile differs from Milvus's defaults.
    pub behavior: BTreeMap<String, String>,
    /// As `PATH=VALUE`, in order.
    pub overrides: Vec<String>,
    /// Absent for the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<EngineKind>,
    /// How many of `runs` were on `turmoil-net` in place of `engine`. Only a night with no
    /// `--engine` has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turmoil_net_runs: Option<u64>,
    /// Only a result of real Milvus has these two: its version, and the findings that it could not have had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub milvus_version: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked: Vec<Signature>,
    /// The seeds that ran, in order, with a gap between any two ranges.
    pub seeds: Vec<Seeds>,
    pub runs: u64,
    /// Whether the scenario states its goals. A broken rule then fails no run.
    #[serde(default)]
    pub has_goals: bool,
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
    /// This and what follows it, up to `reads`, is `None` unless every run measured it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_resident_bytes: Option<Distribution>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outage_ms: Option<Distribution>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_ms: Option<Distribution>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_task_ms: Option<Distribution>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<TaskCounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes: Option<WriteSums>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut_drains: Option<CutDrainSums>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs_without_streaming_nodes: Option<u64>,
    #[serde(flatten)]
    pub checked: CheckedTime,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Until>,
}

/// The probe at which a sweep was to stop.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Until {
    pub probe: Probe,
    pub reached: Option<Reached>,
}

/// The least seed that reaches a probe.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reached {
    pub seed: Seed,
    #[serde(with = "hex")]
    pub digest: u64,
    /// A saved case, relative to the output folder.
    pub case: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadCounts {
    pub ok: u64,
    pub failed: u64,
}

impl SweepResult {
    /// With no run in it. `unchecked` are the findings that its engine cannot have.
    pub fn empty(scenario: &Scenario, setup: &Setup, unchecked: &[Signature]) -> Self {
        let unused = |id| TableUse {
            table: scenario.table(id).to_string(),
            optional: scenario.is_optional(id),
            ..TableUse::default()
        };
        let named =
            Self::named(scenario.name(), scenario.engine(), setup, scenario.overrides(), unchecked);
        Self { tables: scenario.tables().map(unused).collect(), ..named }
    }

    /// The same for a case, which has no tables.
    pub fn named(
        scenario: &str,
        engine: EngineKind,
        setup: &Setup,
        changes: &[Override],
        unchecked: &[Signature],
    ) -> Self {
        let value = |switch: Switch| (switch.to_string(), setup.behavior.get(switch).to_owned());
        let bugs = Some(setup.behavior.bugs).filter(|bugs| !bugs.is_empty());
        let bugs = bugs.map(|bugs| (Bugs::KEY.to_owned(), bugs.to_string()));
        let settings = setup.behavior.settings_from(&Profile::default().behavior());
        Self {
            scenario: scenario.to_owned(),
            profile: setup.profile.clone(),
            release: Some(setup.version.modelled().to_string()),
            asked_release: setup.version.notice().map(|_| setup.version.to_string()),
            behavior: Switch::iter().map(value).chain(bugs).chain(settings).collect(),
            engine: (engine != EngineKind::DEFAULT).then_some(engine),
            unchecked: unchecked.to_vec(),
            overrides: changes.iter().map(ToString::to_string).collect(),
            peak_resident_bytes: Some(Distribution::default()),
            outage_ms: Some(Distribution::default()),
            drain_ms: Some(Distribution::default()),
            load_task_ms: Some(Distribution::default()),
            tasks: Some(TaskCounts::default()),
            writes: Some(WriteSums::default()),
            cut_drains: Some(CutDrainSums::default()),
            runs_without_streaming_nodes: Some(0),
            checked: CheckedTime { shard_time: Some(ShardTimeSums::default()) },
            ..Self::default()
        }
    }

    /// The engine that runs this seed. The seed alone decides, so that split and resumed work
    /// chooses as unbroken work does.
    pub fn engine_of(&self, seed: Seed) -> EngineKind {
        let is_mixed = self.turmoil_net_runs.is_some();
        if is_mixed && seed.0 % TURMOIL_NET_MODULUS == TURMOIL_NET_REMAINDER {
            return CONFIRMING_ENGINE;
        }
        self.main_engine()
    }

    pub fn main_engine(&self) -> EngineKind {
        self.engine.unwrap_or(EngineKind::DEFAULT)
    }

    /// What was run, as opposed to how that went.
    pub(crate) fn identity(&self) -> (&str, &str, &BTreeMap<String, String>, &[String]) {
        (&self.scenario, &self.profile, &self.behavior, &self.overrides)
    }

    /// As in `proposed with cluster.memory=8GiB`.
    pub fn setup(&self) -> String {
        let changes = self.overrides.iter().map(|change| change.trim_start_matches("behavior."));
        match changes.collect::<Vec<_>>().join(", ") {
            changes if changes.is_empty() => self.profile.clone(),
            changes => format!("{} with {changes}", self.profile),
        }
    }

    pub fn title(&self) -> String {
        let engine = self.engine.map(|engine| format!(" on {engine}")).unwrap_or_default();
        format!("{} under {}{engine}", self.scenario, self.setup())
    }

    /// `None` unless every run measured it.
    pub fn metric(&self, name: MetricName) -> Option<&Distribution> {
        match name {
            MetricName::ConvergenceMs => Some(&self.convergence_ms),
            MetricName::RecoveryMs => Some(&self.recovery_ms),
            MetricName::RetainedBytes => Some(&self.retained_bytes),
            MetricName::PeakRetainedBytes => Some(&self.peak_retained_bytes),
            MetricName::PeakNodeBytes => Some(&self.peak_node_bytes),
            MetricName::PeakResidentBytes => self.peak_resident_bytes.as_ref(),
            MetricName::OutageMs => self.outage_ms.as_ref(),
            MetricName::DrainMs => self.drain_ms.as_ref(),
            MetricName::LoadTaskMs => self.load_task_ms.as_ref(),
        }
    }

    /// `tables` has the table that each step of the schedule comes from.
    pub fn add(&mut self, schedule: &Schedule, tables: &[TableId], run: Run<'_>, rechecked: bool) {
        self.add_run(schedule, run);
        self.rechecked_runs += u64::from(rechecked);
        assert_eq!(run.steps.len(), tables.len(), "a run has a fate for each step");
        for (table, &fate) in tables.iter().zip(run.steps) {
            let table = &mut self.tables[table.index()];
            table.scheduled += 1;
            table.due += u64::from(fate != StepFate::NotDue);
            table.took_effect += u64::from(fate == StepFate::TookEffect);
        }
    }

    pub fn add_run(&mut self, schedule: &Schedule, run: Run<'_>) {
        let (seed, verdict) = (schedule.seed, run.verdict);
        Seeds::only(seed).join(&mut self.seeds);
        self.runs += 1;
        self.has_goals = verdict.has_goals;
        self.failed_runs += u64::from(verdict.fails());
        self.simulated_ms += whole_millis(run.simulated);
        self.rpcs += run.rpcs;
        self.milvus_version = self.milvus_version.take().or(run.milvus_version.map(str::to_owned));
        let is_exception = schedule.engine != self.main_engine();
        self.turmoil_net_runs = self.turmoil_net_runs.map(|runs| runs + u64::from(is_exception));
        let streaming = self.behavior.get(<&str>::from(Switch::Streaming));
        let is_off = streaming.is_some_and(|value| value.parse() == Ok(Streaming::Off));
        if let Some(runs) = &mut self.runs_without_streaming_nodes {
            // A standalone is its own streaming node.
            let has_none = schedule.cluster.streaming_nodes == 0 && !schedule.cluster.is_standalone;
            *runs += u64::from(is_off || has_none);
        }
        for finding in &verdict.findings {
            let mut found = FindingSummary::of_run(schedule, finding, run);
            if is_exception {
                found.set_confirmation(Confirmation::Seen { seed, digest: run.digest });
            }
            self.add_finding(found);
        }
        let fired = |&check: &Check| verdict.findings.iter().any(|f| f.signature.check == check);
        for check in Check::iter().filter(fired) {
            *self.checks.entry(check).or_default() += 1;
        }
        self.add_measurements(seed, verdict);
        for &probe in &verdict.probes {
            *self.probes.entry(probe).or_default() += 1;
        }
        for (step, &fate) in schedule.steps.iter().zip(run.steps) {
            if let (StepKind::Fault(kind), StepFate::TookEffect) = (step.action.kind(), fate) {
                *self.faults.entry(kind).or_default() += 1;
            }
        }
        if let Some(Until { probe, reached: reached @ None }) = &mut self.until
            && verdict.probes.contains(probe)
        {
            *reached = Some(Reached { seed, digest: run.digest, case: None });
        }
        self.digest =
            self.digest.wrapping_add(xxh3_64_with_seed(&run.digest.to_le_bytes(), seed.0));
    }

    /// What the earlier runs did not measure stays unknown, since it would cover only some runs.
    fn add_measurements(&mut self, seed: Seed, verdict: &Verdict) {
        let metrics = &verdict.metrics;
        for (all, run) in [
            (Some(&mut self.convergence_ms), &metrics.convergence_ms),
            (Some(&mut self.recovery_ms), &metrics.recovery_ms),
            (Some(&mut self.retained_bytes), &metrics.retained_bytes),
            (Some(&mut self.peak_retained_bytes), &metrics.peak_retained_bytes),
            (Some(&mut self.peak_node_bytes), &metrics.peak_node_bytes),
            (self.peak_resident_bytes.as_mut(), &metrics.peak_resident_bytes),
            (self.outage_ms.as_mut(), &metrics.outage_ms),
            (self.drain_ms.as_mut(), &metrics.drain_ms),
            (self.load_task_ms.as_mut(), &metrics.load_task_ms),
        ] {
            if let Some(all) = all {
                all.add(seed, run);
            }
        }
        if let Some(tasks) = &mut self.tasks {
            tasks.merge(&verdict.tasks.into());
        }
        if let Some(writes) = &mut self.writes {
            writes.merge(&verdict.writes.into());
        }
        if let Some(drains) = &mut self.cut_drains {
            drains.merge(&verdict.cut_drains.into());
        }
        if let Some(sums) = &mut self.checked.shard_time {
            sums.merge(&verdict.shard_time.into());
        }
        self.reads.ok += verdict.reads.ok;
        self.reads.failed += verdict.reads.failed;
    }

    /// Adds the runs of other seeds.
    pub(crate) fn merge(&mut self, other: &Self) {
        fn add(sum: &mut u64, more: u64) {
            *sum = sum.saturating_add(more);
        }
        fn add_counts<K: Copy + Ord>(sums: &mut BTreeMap<K, u64>, more: &BTreeMap<K, u64>) {
            more.iter().for_each(|(&key, &count)| add(sums.entry(key).or_default(), count));
        }
        /// What one side did not measure is unknown for the whole.
        fn add_measured<T>(sum: &mut Option<T>, more: &Option<T>, merge: fn(&mut T, &T)) {
            match (sum.as_mut(), more) {
                (Some(sum), Some(more)) => merge(sum, more),
                _ => *sum = None,
            }
        }
        other.seeds.iter().for_each(|range| range.join(&mut self.seeds));
        add(&mut self.runs, other.runs);
        self.has_goals |= other.has_goals;
        add(&mut self.failed_runs, other.failed_runs);
        add(&mut self.rechecked_runs, other.rechecked_runs);
        if let Some(runs) = &mut self.turmoil_net_runs {
            add(runs, other.turmoil_net_runs.unwrap_or(0));
        }
        add(&mut self.simulated_ms, other.simulated_ms);
        add(&mut self.rpcs, other.rpcs);
        self.milvus_version = self.milvus_version.take().or(other.milvus_version.clone());
        add(&mut self.reads.ok, other.reads.ok);
        add(&mut self.reads.failed, other.reads.failed);
        other.findings.iter().for_each(|finding| self.add_finding(finding.clone()));
        add_counts(&mut self.checks, &other.checks);
        add_counts(&mut self.faults, &other.faults);
        add_counts(&mut self.probes, &other.probes);
        self.convergence_ms.merge(&other.convergence_ms);
        self.recovery_ms.merge(&other.recovery_ms);
        self.retained_bytes.merge(&other.retained_bytes);
        self.peak_retained_bytes.merge(&other.peak_retained_bytes);
        self.peak_node_bytes.merge(&other.peak_node_bytes);
        add_measured(
            &mut self.peak_resident_bytes,
            &other.peak_resident_bytes,
            Distribution::merge,
        );
        add_measured(&mut self.outage_ms, &other.outage_ms, Distribution::merge);
        add_measured(&mut self.drain_ms, &other.drain_ms, Distribution::merge);
        add_measured(&mut self.load_task_ms, &other.load_task_ms, Distribution::merge);
        add_measured(&mut self.tasks, &other.tasks, TaskCounts::merge);
        add_measured(&mut self.writes, &other.writes, WriteSums::merge);
        add_measured(&mut self.cut_drains, &other.cut_drains, CutDrainSums::merge);
        add_measured(
            &mut self.runs_without_streaming_nodes,
            &other.runs_without_streaming_nodes,
            |sum, &more| add(sum, more),
        );
        add_measured(&mut self.checked.shard_time, &other.checked.shard_time, ShardTimeSums::merge);
        for (table, more) in self.tables.iter_mut().zip(&other.tables) {
            add(&mut table.scheduled, more.scheduled);
            add(&mut table.due, more.due);
            add(&mut table.took_effect, more.took_effect);
        }
        self.digest = self.digest.wrapping_add(other.digest);
    }

    fn add_finding(&mut self, more: FindingSummary) {
        match self.findings.binary_search_by_key(&more.signature, |known| known.signature) {
            Err(place) => self.findings.insert(place, more),
            Ok(place) => self.findings[place].merge(more),
        }
    }

    /// Fills in what depends on all the runs.
    pub fn finish(&mut self, spec: &ResultSpec) {
        for index in 0..self.findings.len() {
            let status = self.status_of(self.findings[index].signature, spec);
            (self.findings[index].status, self.findings[index].note) = status;
        }
        self.warnings = self.tables.iter().filter_map(|table| table.warning(self.runs)).collect();
        self.warnings.extend(self.ran_under().warnings());
        self.warnings.extend_from_slice(&spec.cautions);
        self.warnings.extend(self.writes.and_then(WriteSums::warning));
        if self.runs_without_streaming_nodes > Some(0) && self.switches().streaming == Streaming::On
        {
            let warning = "`cluster.streaming_nodes` is 0, so delegators run on the QueryNodes; a cluster of Milvus 2.6 or later always has streaming nodes";
            self.warnings.push(warning.to_owned());
        }
        if let Some(Until { probe, reached: None }) = self.until {
            self.warnings.push(format!("no run reached {probe}, so it has no case"));
        }
        self.name_cases();
    }

    /// The behaviour that it ran under, without any entry of `behavior` that is not a switch.
    pub fn switches(&self) -> Behavior {
        // A switch that is newer than the result follows its profile.
        let unlisted = Profile::default().behavior();
        let own = self.profile.parse().map_or(unlisted, Profile::behavior);
        let base = Behavior { bugs: Bugs::default(), milvus: unlisted.milvus, ..own };
        self.behavior.iter().fold(base, |behavior, (name, value)| {
            behavior.with_option(name, value).unwrap_or(behavior)
        })
    }

    pub fn ran_under(&self) -> Setup {
        let named = self.profile.parse::<Profile>().unwrap_or_default();
        let release = self.asked_release.as_ref().or(self.release.as_ref());
        let stored = release.and_then(|release| release.parse::<MilvusVersion>().ok());
        let is_another = |&stored: &MilvusVersion| stored != named.version().modelled();
        let version = stored.filter(is_another).unwrap_or(named.version());
        Setup { profile: self.profile.clone(), version, behavior: self.switches() }
    }

    pub(crate) fn adds_up(&self) -> bool {
        let seeds = self.seeds.iter().try_fold(0_u64, |sum, range| sum.checked_add(range.count()));
        seeds == Some(self.runs)
            && self.failed_runs <= self.runs
            && self.turmoil_net_runs.is_none_or(|runs| runs <= self.runs)
            && self.checked.shard_time.is_none_or(|sums| sums.checked_ms <= sums.total_ms)
            && self.findings.iter().all(|finding| {
                let most = if self.is_failed_by(finding) { self.failed_runs } else { self.runs };
                (1..=most).contains(&finding.runs)
            })
    }

    pub fn is_failed_by(&self, finding: &FindingSummary) -> bool {
        finding.signature.fails(self.has_goals)
    }

    /// The runs in which some reads failed or hung. `None` if that is not known.
    pub(crate) fn rate_of_outages(&self) -> Option<Proportion> {
        let outages = self.outage_ms.as_ref()?;
        let counted = outages.per_run(Percentile::P50).map(RunValues::runs);
        let hits = counted.or((outages.count() == 0).then_some(0))?;
        Some(Proportion { hits, runs: self.runs })
    }

    /// The run at which a sweep that sought a probe stopped.
    pub fn reached(&self) -> Option<&Reached> {
        self.until.as_ref()?.reached.as_ref()
    }

    /// The runs with a finding that `pattern` covers.
    pub fn runs_with(&self, pattern: Signature) -> u64 {
        if pattern == Signature::of(pattern.check) {
            return self.checks.get(&pattern.check).copied().unwrap_or(0);
        }
        self.finding(pattern).map_or(0, |finding| finding.runs)
    }

    pub(crate) fn rate_of(&self, pattern: Signature) -> Proportion {
        Proportion { hits: self.runs_with(pattern), runs: self.runs }
    }

    pub fn finding(&self, signature: Signature) -> Option<&FindingSummary> {
        self.findings.iter().find(|finding| finding.signature == signature)
    }
}
