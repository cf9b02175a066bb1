//! Whether a finding is expected, documented or new.

use serde::{Deserialize, Serialize};
use shardstorm_scenarios::Expectation;
use shardstorm_types::Signature;

use super::{Status, SweepResult};
use crate::hex;

/// The largest share of runs that counts as [`Documented::IfRare`].
const RARE: f64 = 0.02;

/// What one result was asked to run, and what is expected of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResultSpec {
    /// A hash of the scenario's name and text.
    #[serde(with = "hex")]
    pub fingerprint: u64,
    /// The `[[expect]]` tables that apply to these runs.
    pub expects: Vec<Expectation>,
    #[serde(default)]
    pub documented: Documented,
    /// What the scenario's sizes and times leave out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cautions: Vec<String>,
    /// The keys that the size of its data lacks. Runs on a guess do not pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_sizes: Vec<String>,
}

/// When a documented defect of the behaviour counts as known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Documented {
    /// In a user's own scenario, it is what their cluster would suffer.
    #[default]
    Never,
    /// A long night of a built-in scenario meets races that its expectations do not list.
    IfRare,
    /// `--faults chaos` is sure to set them off. A night holds their rates against its baseline.
    Always,
}

impl SweepResult {
    /// With the reason, where that is not obvious.
    pub(super) fn status_of(
        &self,
        found: Signature,
        spec: &ResultSpec,
    ) -> (Status, Option<String>) {
        let admitting = spec.expects.iter().filter(|own| own.admits(found, self.has_goals));
        match admitting.map(|expectation| self.is_too_common(expectation, found)).min() {
            Some(false) if found != Signature::RIG_PANIC => (Status::Expected, None),
            Some(true) => (Status::New, Some("it is expected to be rarer".to_owned())),
            _ => match self.switches().documents(found).filter(|_| self.accepts(found, spec)) {
                Some(why) => (Status::Known, Some(format!("documented: {why}"))),
                None => (Status::New, None),
            },
        }
    }

    /// Whether the finding should be rare, and clearly is not.
    fn is_too_common(&self, expectation: &Expectation, found: Signature) -> bool {
        let mut caps = expectation.caps().filter(|(pattern, _)| pattern.covers(found));
        caps.any(|(pattern, cap)| self.rate_of(pattern).is_clearly_above(cap))
    }

    /// A cluster that never answered a read has passed nothing, whatever kept it from that.
    fn accepts(&self, found: Signature, spec: &ResultSpec) -> bool {
        self.reads.ok > 0
            && match spec.documented {
                Documented::Never => false,
                Documented::IfRare => !self.rate_of(found).is_clearly_above(RARE),
                Documented::Always => true,
            }
    }
}
