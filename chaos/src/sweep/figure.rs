//! One figure over many runs: its histogram, and seeds that reach its tail.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2DeflateSerializer};
use serde::{Deserialize, Serialize};
use shardstorm_oracle::Figure;
use shardstorm_proto::Seed;

/// The percentiles that a summary reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Percentile {
    P50,
    P90,
    P99,
    Max,
}

impl Percentile {
    pub const ALL: [Self; 4] = [Self::P50, Self::P90, Self::P99, Self::Max];

    fn percent(self) -> u32 {
        match self {
            Self::P50 => 50,
            Self::P90 => 90,
            Self::P99 => 99,
            Self::Max => 100,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Stored")]
pub struct Distribution {
    figure: Figure,
    /// The seeds whose largest sample beats that of every lower seed, in order. That is all it
    /// takes to find the least seed that reaches any value, and n runs leave about ln n of them.
    records: Vec<Record>,
}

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
    /// Takes in one run's samples.
    pub fn add(&mut self, seed: Seed, run: &Figure) {
        if run.count() == 0 {
            return;
        }
        self.figure.merge(run);
        let place = self.records.partition_point(|record| record.seed < seed);
        self.records.insert(place, Record { seed, max: run.percentile(100) });
        self.records.dedup_by(|later, earlier| rank(later.max) <= rank(earlier.max));
    }

    /// With the censored.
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

    /// The least seed with a sample at or above the percentile.
    pub fn seed_reaching(&self, percentile: Percentile) -> Option<Seed> {
        let wanted = rank(self.value(percentile));
        self.records.iter().find(|record| rank(record.max) >= wanted).map(|record| record.seed)
    }
}

/// The part of the JSON from which the rest follows.
#[derive(Serialize, Deserialize)]
struct Stored {
    censored: u64,
    records: Vec<Record>,
    /// The finite samples, in HdrHistogram's compressed V2 encoding and then base64.
    histogram: String,
}

#[derive(Serialize)]
struct Written {
    count: u64,
    #[serde(flatten)]
    values: BTreeMap<Percentile, Option<u64>>,
    seeds: BTreeMap<Percentile, Option<Seed>>,
    #[serde(flatten)]
    stored: Stored,
}

impl From<Distribution> for Written {
    fn from(all: Distribution) -> Self {
        let histogram = encode(&all.figure.finite);
        Self {
            count: all.count(),
            values: Percentile::ALL.map(|p| (p, all.value(p))).into(),
            seeds: Percentile::ALL.map(|p| (p, all.seed_reaching(p))).into(),
            stored: Stored { censored: all.censored(), records: all.records, histogram },
        }
    }
}

impl TryFrom<Stored> for Distribution {
    type Error = String;
    fn try_from(Stored { censored, records, histogram }: Stored) -> Result<Self, String> {
        let damaged = |error: &dyn std::error::Error| format!("a histogram is damaged: {error}");
        let bytes = BASE64_STANDARD.decode(histogram).map_err(|error| damaged(&error))?;
        let mut finite: Histogram<u64> = Deserializer::new()
            .deserialize(&mut bytes.as_slice())
            .map_err(|error| damaged(&error))?;
        finite.auto(true);
        Ok(Self { figure: Figure { finite, censored }, records })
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
