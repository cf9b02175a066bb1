//! A saved run: an explicit schedule, the behaviour that it ran under, and what it showed.

mod editing;
mod file;
mod header;
mod read;
mod text;

use std::fmt;

use shardstorm_types::{Probe, Signature};
use strum::{Display, EnumString, VariantNames};

use crate::{Schedule, Setup};
pub use editing::has_comments;
pub use file::CaseFile;
pub(crate) use read::Batches;
pub use text::step_in_brief;

/// It displays as the text of its file.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// The name of the scenario that it was drawn from.
    pub scenario: String,
    /// The version of shardstorm that took `digest`.
    pub version: String,
    pub status: CaseStatus,
    pub claim: Claim,
    /// The digest of the run of `schedule` under `setup`.
    pub digest: u64,
    pub setup: Setup,
    /// A behaviour under which the run has no finding at all.
    pub passes_with: Option<Setup>,
    pub schedule: Schedule,
}

impl Case {
    /// An open case with no `passes_with`, recorded by this build.
    pub fn new(
        scenario: &str,
        claim: Claim,
        setup: Setup,
        schedule: Schedule,
        digest: u64,
    ) -> Self {
        Self {
            scenario: scenario.to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            status: CaseStatus::Open,
            claim,
            digest,
            setup,
            passes_with: None,
            schedule,
        }
    }

    /// This case with the digest that this build gives it.
    pub fn stamped(self, digest: u64) -> Self {
        Self { digest, version: env!("CARGO_PKG_VERSION").to_owned(), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum CaseStatus {
    /// The run must still show the claim, and be clean under `passes_with`.
    Open,
    /// The run must be clean.
    Fixed,
}

/// What a case was saved for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    Finding(Signature),
    Probe(Probe),
    Both(Signature, Probe),
}

impl Claim {
    pub fn finding(self) -> Option<Signature> {
        match self {
            Self::Finding(signature) | Self::Both(signature, _) => Some(signature),
            Self::Probe(_) => None,
        }
    }

    pub fn probe(self) -> Option<Probe> {
        match self {
            Self::Probe(probe) | Self::Both(_, probe) => Some(probe),
            Self::Finding(_) => None,
        }
    }

    /// Such a run is not made again just to look at it.
    pub fn hangs_or_breaks_the_rig(self) -> bool {
        [Some(Signature::SPIN), Some(Signature::RIG_PANIC)].contains(&self.finding())
    }

    /// The finding alone, or the probe if there is none.
    pub fn main(self) -> Self {
        self.finding().map_or(self, Self::Finding)
    }

    /// The same finding, if there is one, with this probe in place of any other.
    pub fn keeping(self, probe: Probe) -> Self {
        self.finding().map_or(Self::Probe(probe), |signature| Self::Both(signature, probe))
    }

    /// Lower-case letters and dashes, for the name of a file.
    pub fn slug(self) -> String {
        match self {
            Self::Finding(signature) | Self::Both(signature, _) => {
                signature.to_string().replace([':', '/'], "-")
            }
            Self::Probe(probe) => format!("probe-{probe}"),
        }
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finding(signature) => signature.fmt(f),
            Self::Probe(probe) => write!(f, "the probe {probe}"),
            Self::Both(signature, probe) => write!(f, "{signature} with the probe {probe}"),
        }
    }
}
