//! What a cluster's clients may be made to suffer.

use std::time::Duration;

/// The default lets planned work fail no read and deny no write, and sets no limit under a fault.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Goals {
    /// With a fault in force or being repaired.
    pub longest_outage: Option<Duration>,
    /// With no fault.
    pub planned_outage: Duration,
    /// A share of all reads.
    pub failed_reads: Option<f64>,
    /// A share of what is written while no fault is in force.
    pub denied_writes: f64,
}
