//! What a plan can vary, and the events that it can try.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};

#[derive(
    Clone, Copy, Debug, Display, EnumString, VariantNames, PartialEq, Eq, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Vary {
    Memory,
    Nodes,
    Both,
    /// How much more data today's cluster can take.
    Data,
    /// The cheapest fleet of one of the request's shapes.
    Shape,
}

/// What a cluster must get through. Each but the first is added to the scenario.
#[derive(
    Clone,
    Copy,
    Debug,
    Display,
    EnumString,
    VariantArray,
    VariantNames,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Event {
    Scenario,
    NodeLoss,
    RollingRestart,
    #[serde(rename = "compact-10")]
    #[strum(serialize = "compact-10")]
    Compact10,
    CompactAll,
    ReplaceIndex,
    ColdStart,
}
