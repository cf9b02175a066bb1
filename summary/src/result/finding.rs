//! The findings of one signature, summed up over a result's runs.

use serde::{Deserialize, Serialize};
use shardstorm_scenarios::Schedule;
use shardstorm_types::{Cause, Check, Class, Finding, Seed, Signature};
use strum::Display;

use crate::{Confirmation, ConfirmedOn, MOST_TRIES, Run, hex};

/// All findings of one signature.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FindingSummary {
    pub check: Check,
    pub cause: Option<Cause>,
    pub signature: Signature,
    /// It follows from the signature, so reading a file sets it again.
    #[serde(default = "harm")]
    pub class: Class,
    pub status: Status,
    /// Why it has that status, where that is not obvious.
    pub note: Option<String>,
    pub runs: u64,
    /// The lowest seed that has it. `at_ms`, `detail` and `waits` are from that run.
    pub first_seed: Seed,
    /// The digest of that run.
    #[serde(with = "hex")]
    pub first_digest: u64,
    /// In scenario time, which is negative during the warm-up.
    pub at_ms: i64,
    pub detail: String,
    pub waits: Vec<String>,
    /// A saved case, relative to the output folder.
    pub case: Option<String>,
    #[serde(default, skip_serializing_if = "ConfirmedOn::is_not_recorded")]
    pub confirmed_on: ConfirmedOn,
    /// Absent if all the result's runs are on `turmoil-net`, or if it has not been tried there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmation: Option<Confirmation>,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    New,
    /// A night's list of known findings accepts it, or it is a documented defect of its release.
    Known,
    /// An `[[expect]]` for exactly this behaviour and these overrides lists it.
    Expected,
}

fn harm() -> Class {
    Class::Harm
}

impl FindingSummary {
    pub(super) fn of_run(schedule: &Schedule, finding: &Finding, run: Run<'_>) -> Self {
        let signature = finding.signature;
        Self {
            check: signature.check,
            cause: signature.cause,
            signature,
            class: signature.class(),
            status: Status::New,
            note: None,
            runs: 1,
            first_seed: schedule.seed,
            first_digest: run.digest,
            at_ms: finding.at.0 as i64 - run.time_zero.0 as i64,
            detail: finding.detail.clone(),
            waits: finding.waits.clone(),
            case: None,
            confirmed_on: ConfirmedOn::seen_on(schedule.engine),
            confirmation: None,
        }
    }

    /// Adds the same finding from other seeds. The order of adding does not change the sum.
    pub(super) fn merge(&mut self, other: Self) {
        let runs = self.runs.saturating_add(other.runs);
        let seen =
            [self.confirmation, other.confirmation].into_iter().filter_map(|each| match each {
                Some(Confirmation::Seen { seed, digest }) => Some((seed, digest)),
                _ => None,
            });
        let seen = seen.min();
        // Tries on `turmoil-net` are of the first seed's schedule, so they go where that seed goes.
        if other.first_seed < self.first_seed {
            *self = other;
        }
        self.runs = runs;
        if let Some((seed, digest)) = seen {
            self.set_confirmation(Confirmation::Seen { seed, digest });
        }
    }

    pub fn set_confirmation(&mut self, confirmation: Confirmation) {
        self.confirmation = Some(confirmation);
        self.confirmed_on = match confirmation {
            Confirmation::Seen { .. } | Confirmation::Reproduced { .. } => ConfirmedOn::TurmoilNet,
            Confirmation::NotReproduced { .. } => ConfirmedOn::Unconfirmed,
        };
    }

    /// How many tries on `turmoil-net` it has had, if it is unconfirmed and may have another.
    pub fn tries_so_far(&self) -> Option<u64> {
        // A run that hangs takes minutes and leaves a thread spinning, so it is not retimed.
        let most = if self.signature == Signature::SPIN { 1 } else { MOST_TRIES };
        let tries = match self.confirmation {
            Some(Confirmation::NotReproduced { tries }) => tries,
            _ => 0,
        };
        (self.confirmed_on == ConfirmedOn::Unconfirmed && tries < most).then_some(tries)
    }
}
