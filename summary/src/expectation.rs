//! Checks a result against an `[[expect]]`.

use shardstorm_scenarios::Expectation;
use shardstorm_types::{Bytes, Probe, Seed, Signature};

use crate::statistics::{ENOUGH_RUNS, Proportion};
use crate::{Percentile, SweepResult};

/// One way in which a result is not what was expected.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unmet {
    #[error("no run found {pattern}")]
    NeverFound { pattern: Signature, at_least: Option<f64> },
    #[error("{pattern} is in {found} of the runs, a share below {at_least}")]
    TooRare { pattern: Signature, found: u64, at_least: f64 },
    #[error("{pattern} is in {found} of the runs, a share above {at_most}")]
    TooCommon { pattern: Signature, found: u64, at_most: f64 },
    #[error(
        "{signature} is not expected, and is in {found} of the runs; seed {first_seed}: {detail}"
    )]
    Unexpected { signature: Signature, found: u64, first_seed: Seed, detail: String },
    #[error("no run reached {0}")]
    ProbeNotReached(Probe),
    #[error("the median peak of retained memory is {median}, below {least}")]
    TooLittleRetained { median: Bytes, least: Bytes },
    #[error("the median peak of retained memory is {median}, above {most}")]
    TooMuchRetained { median: Bytes, most: Bytes },
    /// There is a bound on retained memory, and no run measured it.
    #[error("no run measured retained memory")]
    RetainedUnknown,
}

impl Unmet {
    /// Whether `runs` runs are enough to rule out chance as the reason.
    pub fn is_beyond_chance(&self, runs: u64) -> bool {
        let rate = |hits| Proportion { hits, runs };
        match *self {
            Self::NeverFound { at_least: Some(least), .. } => rate(0).is_clearly_below(least),
            Self::TooRare { found, at_least, .. } => rate(found).is_clearly_below(at_least),
            Self::TooCommon { found, at_most, .. } => rate(found).is_clearly_above(at_most),
            Self::Unexpected { .. } => true,
            _ => runs >= ENOUGH_RUNS,
        }
    }
}

/// Empty if these runs meet the expectation. It makes no allowance for chance.
pub fn judge(result: &SweepResult, expectation: &Expectation) -> Vec<Unmet> {
    let share = |hits| Proportion { hits, runs: result.runs }.share();
    let mut misses = Vec::new();
    for &pattern in &expectation.find {
        match (result.runs_with(pattern), expectation.at_least) {
            (0, at_least) => misses.push(Unmet::NeverFound { pattern, at_least }),
            (found, Some(at_least)) if share(found) < at_least => {
                misses.push(Unmet::TooRare { pattern, found, at_least });
            }
            _ => {}
        }
    }
    for (pattern, at_most) in expectation.caps() {
        let found = result.runs_with(pattern);
        if share(found) > at_most {
            misses.push(Unmet::TooCommon { pattern, found, at_most });
        }
    }
    let unexpected =
        result.findings.iter().filter(|own| !expectation.admits(own.signature, result.has_goals));
    misses.extend(unexpected.map(|finding| Unmet::Unexpected {
        signature: finding.signature,
        found: finding.runs,
        first_seed: finding.first_seed,
        detail: finding.detail.clone(),
    }));
    let unreached = expectation.probes.iter().filter(|probe| !result.probes.contains_key(probe));
    misses.extend(unreached.copied().map(Unmet::ProbeNotReached));
    let median = result.peak_retained_bytes.value(Percentile::P50).map(Bytes);
    misses.extend(match (median, expectation.min_peak_retained, expectation.max_peak_retained) {
        (None, Some(_), _) | (None, _, Some(_)) => Some(Unmet::RetainedUnknown),
        (Some(median), Some(least), _) if median < least => {
            Some(Unmet::TooLittleRetained { median, least })
        }
        (Some(median), _, Some(most)) if median > most => {
            Some(Unmet::TooMuchRetained { median, most })
        }
        _ => None,
    });
    misses
}
