//! A kind of machine that a QueryNode could run on.

use serde::{Deserialize, Serialize};
use shardstorm_types::Bytes;
use strum::Display;

#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub name: String,
    pub cpus: u32,
    pub memory: Bytes,
    pub disk: Option<Bytes>,
    /// Of one machine, in the list's [`PriceUnit`].
    pub price: f64,
}

impl Shape {
    /// The memory of each node that Milvus's sizing tool takes for so much in all.
    pub fn usual_memory(total: Bytes) -> Bytes {
        const UP_TO_GIB: [(u64, u64); 4] = [(8, 8), (96, 16), (512, 32), (2048, 64)];
        let fitting = UP_TO_GIB.into_iter().find(|&(most, _)| total <= Bytes::gib(most));
        Bytes::gib(fitting.map_or(128, |(_, size)| size))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PriceList {
    pub shapes: Vec<Shape>,
    pub unit: PriceUnit,
}

/// What the prices of one list are in, as far as it says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PriceUnit {
    /// A sign such as `$`, or a code such as `CHF`.
    pub currency: Option<String>,
    pub period: Option<Period>,
    /// Whether the period is only what the prices' size suggests.
    pub is_period_assumed: bool,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Period {
    Hour,
    Day,
    Month,
    Year,
}

impl Period {
    /// The clouds count 730 hours to a month.
    pub fn in_a_month(self) -> f64 {
        match self {
            Self::Hour => 730.0,
            Self::Day => 730.0 / 24.0,
            Self::Month => 1.0,
            Self::Year => 1.0 / 12.0,
        }
    }
}
