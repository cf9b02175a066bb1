//! `[run]`.

use std::time::Duration;

use shardstorm_types::StepKind;
use strum::{Display, EnumString, VariantNames};

use crate::document::Node;
use crate::drawn::Sample;
use crate::error::Result;
use crate::keys::forms::{duration, name, time};
use crate::keys::ranges::drawn;
use crate::keys::{Fields, Form, Format, Keys, table};
use crate::limits;

table! {
    #[derive(Copy)]
    pub struct Phases from PhasesPlan {
        /// Whether time 0 is when the collections serve, or when the processes start.
        start: Start = drawn(name::<Start>("start")).or(Start::Loaded),
        /// The phase with workload and faults.
        duration: Duration = drawn(time()).or(Duration::from_mins(20)),
        /// The time allowed to converge, with faults healed and repeating workloads still going.
        settle: Duration = drawn(time()).or(Duration::from_mins(20)),
        /// The time allowed to match the targets exactly, with no workload.
        quiet: Duration = drawn(time()).or(Duration::from_mins(20)),
        /// How often the client reads each collection.
        read_every: Duration = drawn(duration(Duration::from_millis(10)))
            .or(Duration::from_secs(5)),
        /// Ends the run as `not-converged` once any change or drain has taken longer.
        within: Option<Duration> = drawn(duration(Duration::from_secs(1))).optional(),
    }
}

/// When scenario time 0 is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Start {
    /// When the collections serve.
    Loaded,
    /// When the processes start.
    Cold,
}

impl Sample for Start {}

impl Phases {
    /// The latest scenario time at which a step of this kind can begin.
    pub fn last_start(self, kind: StepKind) -> Duration {
        match kind {
            StepKind::Workload(_) => self.duration + self.settle,
            StepKind::Fault(_) => self.duration,
        }
    }
}

impl PhasesPlan {
    pub(crate) fn from_document(document: &Node, format: Format) -> Result<Self> {
        let fields = Fields::section(document, "run", format, Self::describe)?;
        let phases: Self = fields.read()?;
        if phases.duration.most() + phases.settle.most() + phases.quiet.most() > limits::TIME {
            let message = "`duration`, `settle` and `quiet` together are past the limit of 30 days";
            return Err(fields.problem(&["duration", "settle", "quiet"], message));
        }
        Ok(phases)
    }

    /// [`Phases::last_start`] in the longest run.
    pub(crate) fn last_start(&self, kind: StepKind) -> Duration {
        match kind {
            StepKind::Workload(_) => self.duration.most() + self.settle.most(),
            StepKind::Fault(_) => self.duration.most(),
        }
    }
}
