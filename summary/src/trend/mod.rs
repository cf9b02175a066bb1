//! Several nights over time.
//!
//! A summary is large, so only one is held at a time. Each is read twice: for what the charts show,
//! and then, once the nights are in order, for the test of drift.

mod series;
mod signatures;

use serde::{Deserialize, Serialize};
use shardstorm_scenarios::Date;

use crate::drift::is_side_effect;
use crate::night::ResultName;
use crate::{Compared, Movement, Origin, Summary, SweepVerdict};
pub use series::{Point, Series};
pub use signatures::{Rate, SignatureTrend};

#[derive(Clone, Debug, PartialEq)]
pub struct Trend {
    pub summary: TrendSummary,
    pub series: Vec<Series>,
}

/// The `summary.json` of a trend. Each night's percentiles are left to the CSV file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrendSummary {
    pub version: String,
    #[serde(flatten)]
    pub origin: Origin,
    /// The oldest first.
    pub nights: Vec<TrendNight>,
    pub signatures: Vec<SignatureTrend>,
    pub figures: Vec<SlowDrift>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrendNight {
    /// As it was given.
    pub folder: String,
    pub date: Date,
    pub build: String,
    pub verdict: SweepVerdict,
    pub partial: bool,
    pub runs: u64,
}

/// One percentile of one series, in its first nights and in its last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlowDrift {
    pub scenario: String,
    pub setup: String,
    /// How many nights are pooled on each side.
    pub nights: usize,
    #[serde(flatten)]
    pub compared: Compared,
}

/// What is kept of a night after its first reading.
struct Outline {
    night: TrendNight,
    began_ms: Option<u64>,
    names: Vec<ResultName>,
    points: Vec<Point>,
}

impl Outline {
    fn of(folder: &str, date: Date, summary: &Summary) -> Self {
        let night = TrendNight {
            folder: folder.to_owned(),
            date,
            build: summary.origin.build.clone(),
            verdict: summary.verdict,
            partial: summary.partial,
            runs: summary.results.iter().map(|result| result.runs).fold(0, u64::saturating_add),
        };
        Self {
            night,
            began_ms: summary.timing.began_ms,
            names: summary.results.iter().map(ResultName::of).collect(),
            points: summary.results.iter().enumerate().map(Point::of).collect(),
        }
    }
}

impl Trend {
    /// `read` gives the date and the summary of the night in a folder.
    pub fn of<E>(
        folders: &[String],
        origin: Origin,
        read: impl Fn(&str) -> Result<(Date, Summary), E>,
    ) -> Result<Self, E> {
        let outlines = folders
            .iter()
            .map(|folder| read(folder).map(|(date, summary)| Outline::of(folder, date, &summary)));
        let mut outlines = outlines.collect::<Result<Vec<_>, E>>()?;
        outlines.sort_by_key(|outline| (outline.night.date.clone(), outline.began_ms));
        let nights: Vec<_> = outlines.iter().map(|outline| outline.night.clone()).collect();
        let series = series::follow(outlines);
        let figures =
            series::drift(&series, nights.len(), |night| Ok(read(&nights[night].folder)?.1))?;
        let summary = TrendSummary {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            origin,
            signatures: signatures::follow(&series, &nights),
            nights,
            figures,
        };
        Ok(Self { summary, series })
    }
}

impl TrendSummary {
    /// Only a change for the worse counts.
    pub fn has_drifted(&self) -> bool {
        let counts = |own: &SlowDrift| {
            let moved = self.figures.iter().filter(|other| {
                (&other.scenario, &other.setup) == (&own.scenario, &own.setup)
                    && other.compared.movement == Movement::Moved
            });
            let moved = moved.map(|other| (other.compared.figure, other.compared.is_worse()));
            own.compared.is_worse() && !is_side_effect(own.compared.figure, moved)
        };
        self.figures.iter().any(counts) || self.signatures.iter().any(|signature| signature.rising)
    }
}

/// The first third and the last third. A change too slow to show from one night to the next adds
/// up between them, and pooling nights gives the test more runs.
fn ends<T>(nights: &[T]) -> (&[T], &[T]) {
    let each = nights.len().div_ceil(3).min(nights.len() / 2);
    (&nights[..each], &nights[nights.len() - each..])
}
