//! `[goals]`.

use std::time::Duration;

use shardstorm_types::Goals;

use crate::document::Node;
use crate::error::Result;
use crate::keys::forms::{share, time};
use crate::keys::{Fields, Form, Format, Keys, keys};

keys! {
    pub(crate) struct GoalKeys {
        /// The longest outage while a fault is in force or being repaired. If not given, it only
        /// has to end.
        longest_outage: Option<Duration> = time().optional(),
        /// The longest outage with no fault, as in an upgrade.
        planned_outage: Duration = time().or(Duration::ZERO),
        /// The largest share of a run's reads that may fail.
        failed_reads: Option<f64> = share().optional(),
        /// The largest share of writes that may be denied while no fault is in force.
        denied_writes: f64 = share().or(0.0),
    }
}

impl GoalKeys {
    /// `None` if the document has no such table.
    pub(crate) fn from_document(document: &Node, format: Format) -> Result<Option<Goals>> {
        if document.get("goals").is_none() {
            return Ok(None);
        }
        let Self { longest_outage, planned_outage, failed_reads, denied_writes } =
            Fields::section(document, "goals", format, Self::describe)?.read()?;
        Ok(Some(Goals { longest_outage, planned_outage, failed_reads, denied_writes }))
    }
}

impl From<Goals> for GoalKeys {
    fn from(Goals { longest_outage, planned_outage, failed_reads, denied_writes }: Goals) -> Self {
        Self { longest_outage, planned_outage, failed_reads, denied_writes }
    }
}
