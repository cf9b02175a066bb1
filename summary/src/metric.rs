//! One metric over many runs: its histogram, and seeds that reach its tail.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2DeflateSerializer};
use serde::{Deserialize, Serialize};
use shardstorm_oracle::Metric;
use shardstorm_types::{Bytes, Seed, Span};
use strum::{Display, EnumIter};

use crate::per_run::RunValues;

/// With a sample for each simulated millisecond, this is two million years. A file with more is
/// damaged.
const MOST_SAMPLES: u64 = 1 << 56;

#[derive(
    Clone, Copy, Debug, Display, EnumIter, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MetricName {
    ConvergenceMs,
    RecoveryMs,
    RetainedBytes,
    PeakRetainedBytes,
    PeakNodeBytes,
    PeakResidentBytes,
    OutageMs,
    DrainMs,
    LoadTaskMs,
}

impl MetricName {
    /// The others may not have been measured.
    pub fn is_in_every_summary(self) -> bool {
        !matches!(self, Self::PeakResidentBytes | Self::OutageMs | Self::DrainMs | Self::LoadTaskMs)
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::ConvergenceMs => "convergence",
            Self::RecoveryMs => "recovery",
            Self::RetainedBytes => "retained",
            Self::PeakRetainedBytes => "peak retained",
            Self::PeakNodeBytes => "peak node",
            Self::PeakResidentBytes => "peak resident",
            Self::OutageMs => "outage",
            Self::DrainMs => "drain",
            Self::LoadTaskMs => "load task",
        }
    }

    pub fn is_time(self) -> bool {
        match self {
            Self::ConvergenceMs
            | Self::RecoveryMs
            | Self::OutageMs
            | Self::DrainMs
            | Self::LoadTaskMs => true,
            Self::RetainedBytes
            | Self::PeakRetainedBytes
            | Self::PeakNodeBytes
            | Self::PeakResidentBytes => false,
        }
    }

    /// `None` is a censored sample.
    pub fn show(self, sample: Option<u64>) -> String {
        match sample {
            None => "never".to_owned(),
            Some(millis) if self.is_time() => Span(Duration::from_millis(millis)).to_string(),
            Some(bytes) => Bytes(bytes).to_string(),
        }
    }
}

/// The percentiles that a summary reports.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Percentile {
    P50 = 50,
    P90 = 90,
    P99 = 99,
    Max = 100,
}

impl Percentile {
    pub const ALL: [Self; 4] = [Self::P50, Self::P90, Self::P99, Self::Max];

    /// Those that two sweeps can be compared in. The maximum grows with the number of runs.
    pub const COMPARED: [Self; 3] = [Self::P50, Self::P90, Self::P99];

    pub(crate) fn percent(self) -> u32 {
        self as u32
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Kept")]
pub struct Distribution {
    figure: Metric,
    /// The seeds whose largest sample beats that of every lower seed, in order. That is all it
    /// takes to find the lowest seed that reaches any value, and n runs leave about ln n of them.
    records: Vec<Record>,
    most_in_a_run: u64,
    /// Each run's own percentiles. It is empty unless they are known for every run.
    per_run: PerRun,
}

type PerRun = BTreeMap<Percentile, RunValues>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Record {
    seed: Seed,
    /// `None` if the run had a censored sample.
    max: Option<u64>,
}

/// Orders samples with the censored last.
fn rank(sample: Option<u64>) -> (bool, Option<u64>) {
    (sample.is_none(), sample)
}

impl Distribution {
    /// Adds one run's samples.
    pub fn add(&mut self, seed: Seed, run: &Metric) {
        if run.count() == 0 {
            return;
        }
        self.figure.merge(run);
        self.most_in_a_run = self.most_in_a_run.max(run.count());
        for percentile in Percentile::COMPARED {
            let own = run.percentile(percentile.percent());
            self.per_run.entry(percentile).or_default().add(own, 1);
        }
        self.add_record(Record { seed, max: run.percentile(100) });
    }

    /// Adds the runs of other seeds.
    pub(crate) fn merge(&mut self, other: &Self) {
        if [&*self, other].iter().any(|side| side.count() > 0 && side.per_run.is_empty()) {
            self.per_run.clear();
        } else {
            for (&percentile, values) in &other.per_run {
                self.per_run.entry(percentile).or_default().merge(values);
            }
        }
        self.figure.merge(&other.figure);
        self.most_in_a_run = self.most_in_a_run.max(other.most_in_a_run);
        other.records.iter().for_each(|&record| self.add_record(record));
    }

    fn add_record(&mut self, record: Record) {
        self.records.insert(self.records.partition_point(|old| old.seed < record.seed), record);
        self.records.dedup_by(|later, earlier| rank(later.max) <= rank(earlier.max));
    }

    /// The samples that are not censored.
    pub fn finite(&self) -> &Histogram<u64> {
        &self.figure.finite
    }

    pub(crate) fn per_run(&self, percentile: Percentile) -> Option<&RunValues> {
        self.per_run.get(&percentile)
    }

    /// A lower bound on the effective number of independent samples. It is the number of
    /// runs if all have as many samples, and less if a few runs have most of them.
    pub(crate) fn independent_runs(&self) -> u64 {
        self.count().checked_div(self.most_in_a_run).unwrap_or(0)
    }

    pub(crate) fn share_above(&self, value: u64) -> f64 {
        let above = self.count().saturating_sub(self.figure.finite.count_between(0, value));
        above as f64 / self.count() as f64
    }

    /// The number of samples, censored ones included.
    pub fn count(&self) -> u64 {
        self.figure.count()
    }

    pub fn censored(&self) -> u64 {
        self.figure.censored
    }

    /// `None` if there are no samples, or if it falls among the censored.
    pub fn value(&self, percentile: Percentile) -> Option<u64> {
        self.figure.percentile(percentile.percent())
    }

    /// The lowest seed with a sample at or above the percentile.
    pub fn seed_reaching(&self, percentile: Percentile) -> Option<Seed> {
        let wanted = rank(self.value(percentile));
        self.records.iter().find(|record| rank(record.max) >= wanted).map(|record| record.seed)
    }
}

/// The fields that are read back. The others are computed from them.
#[derive(Serialize, Deserialize)]
struct Kept {
    censored: u64,
    most_in_a_run: u64,
    records: Vec<Record>,
    /// The finite samples, in HdrHistogram's compressed V2 encoding and then base64.
    histogram: String,
    /// Left out if no run has more than one sample, since the histogram then says the same.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    per_run: PerRun,
}

#[derive(Serialize)]
struct Written {
    count: u64,
    #[serde(flatten)]
    values: BTreeMap<Percentile, Option<u64>>,
    seeds: BTreeMap<Percentile, Option<Seed>>,
    #[serde(flatten)]
    kept: Kept,
}

impl From<Distribution> for Written {
    fn from(all: Distribution) -> Self {
        let histogram = encode(&all.figure.finite);
        Self {
            count: all.count(),
            values: Percentile::ALL.map(|p| (p, all.value(p))).into(),
            seeds: Percentile::ALL.map(|p| (p, all.seed_reaching(p))).into(),
            kept: Kept {
                censored: all.censored(),
                most_in_a_run: all.most_in_a_run,
                records: all.records,
                histogram,
                per_run: if all.most_in_a_run > 1 { all.per_run } else { PerRun::new() },
            },
        }
    }
}

impl TryFrom<Kept> for Distribution {
    type Error = String;
    fn try_from(kept: Kept) -> Result<Self, String> {
        let Kept { censored, most_in_a_run, records, histogram, mut per_run } = kept;
        let damaged = |error: &dyn std::error::Error| format!("a histogram is damaged: {error}");
        let bytes = BASE64_STANDARD.decode(histogram).map_err(|error| damaged(&error))?;
        let mut finite: Histogram<u64> = Deserializer::new()
            .deserialize(&mut bytes.as_slice())
            .map_err(|error| damaged(&error))?;
        finite.auto(true);
        if finite.len().saturating_add(censored) > MOST_SAMPLES {
            return Err("a figure has more samples than any sweep can give".to_owned());
        }
        if most_in_a_run == 1 {
            let mut values = RunValues::default();
            for bucket in finite.iter_recorded() {
                values.add(Some(bucket.value_iterated_to()), bucket.count_at_value());
            }
            values.add(None, censored);
            per_run = Percentile::COMPARED.map(|percentile| (percentile, values.clone())).into();
        }
        if per_run.values().any(|values| values.runs() > finite.len() + censored) {
            return Err("a figure has more runs than samples".to_owned());
        }
        Ok(Self { figure: Metric { finite, censored }, records, most_in_a_run, per_run })
    }
}

fn encode(histogram: &Histogram<u64>) -> String {
    // The encoding holds the histogram's capacity, which depends on the order in which it grew.
    let mut tight = Histogram::<u64>::new_with_max(histogram.max().max(2), histogram.sigfig())
        .expect("the bounds are those of a histogram that exists");
    tight.add(histogram).expect("it has room for the largest sample");
    let mut bytes = Vec::new();
    V2DeflateSerializer::new().serialize(&tight, &mut bytes).expect("counts stay below 2^63");
    BASE64_STANDARD.encode(bytes)
}
