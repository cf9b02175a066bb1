//! Holds a result against an `[[expect]]`.

use std::fmt;

use shardstorm_proto::{Bytes, Probe, Seed, Signature};
use shardstorm_scenarios::Expect;

use super::{Percentile, SweepResult};

/// How `at_least` and `at_most` are read. Whichever it is, each finding of `find` and each probe
/// must occur in some run, and nothing unlisted may.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tolerance {
    /// The share of these very runs must be within the bound.
    Exact,
    /// The runs are a sample, perhaps of a handful. A share misses only if a true rate at the
    /// bound would give one as far off less than once in a hundred samples.
    Sampling,
}

const SIGNIFICANCE: f64 = 0.01;

/// One way in which a result is not what was expected.
#[derive(Clone, Debug, PartialEq)]
pub enum Miss {
    NeverFound(Signature),
    TooRare {
        pattern: Signature,
        found: u64,
        runs: u64,
        at_least: f64,
    },
    TooCommon {
        pattern: Signature,
        found: u64,
        runs: u64,
        at_most: f64,
    },
    Unexpected {
        signature: Signature,
        found: u64,
        first_seed: Seed,
        detail: String,
    },
    ProbeNotReached(Probe),
    TooLittleRetained {
        median: Bytes,
        least: Bytes,
    },
    TooMuchRetained {
        median: Bytes,
        most: Bytes,
    },
    /// There is a bound on retained memory, and no run measured it.
    RetainedUnknown,
}

/// Empty if the result meets the expectation.
pub fn judge(result: &SweepResult, expect: &Expect, tolerance: Tolerance) -> Vec<Miss> {
    let runs = result.runs;
    let mut misses = Vec::new();
    for &pattern in &expect.find {
        match (result.runs_with(pattern), expect.at_least) {
            (0, _) => misses.push(Miss::NeverFound(pattern)),
            (found, Some(at_least)) if tolerance.is_below(found, runs, at_least) => {
                misses.push(Miss::TooRare { pattern, found, runs, at_least });
            }
            _ => {}
        }
    }
    for &pattern in &expect.rare {
        let (found, at_most) = (result.runs_with(pattern), expect.at_most);
        if tolerance.is_above(found, runs, at_most) {
            misses.push(Miss::TooCommon { pattern, found, runs, at_most });
        }
    }
    let unexpected = result.findings.iter().filter(|finding| !expect.admits(finding.signature));
    misses.extend(unexpected.map(|finding| Miss::Unexpected {
        signature: finding.signature,
        found: finding.runs,
        first_seed: finding.first_seed,
        detail: finding.detail.clone(),
    }));
    let unreached = expect.probes.iter().filter(|probe| !result.probes.contains_key(probe));
    misses.extend(unreached.copied().map(Miss::ProbeNotReached));
    let median = result.peak_retained_bytes.value(Percentile::P50).map(Bytes);
    misses.extend(match (median, expect.min_peak_retained, expect.max_peak_retained) {
        (None, Some(_), _) | (None, _, Some(_)) => Some(Miss::RetainedUnknown),
        (Some(median), Some(least), _) if median < least => {
            Some(Miss::TooLittleRetained { median, least })
        }
        (Some(median), _, Some(most)) if median > most => {
            Some(Miss::TooMuchRetained { median, most })
        }
        _ => None,
    });
    misses
}

/// Whether a finding is no news. One that should be rare and clearly is not, is news.
pub(super) fn foresees(expect: &Expect, found: Signature, result: &SweepResult) -> bool {
    let is_too_common = |&pattern: &Signature| {
        pattern.covers(found)
            && Tolerance::Sampling.is_above(result.runs_with(pattern), result.runs, expect.at_most)
    };
    expect.admits(found) && !expect.rare.iter().any(is_too_common)
}

impl Tolerance {
    fn is_below(self, found: u64, runs: u64, share: f64) -> bool {
        (found as f64 / runs as f64) < share
            && (self == Self::Exact || chance_of_at_most(found, runs, share) < SIGNIFICANCE)
    }

    fn is_above(self, found: u64, runs: u64, share: f64) -> bool {
        (found as f64 / runs as f64) > share
            && (self == Self::Exact
                || chance_of_at_most(runs - found, runs, 1.0 - share) < SIGNIFICANCE)
    }
}

/// The binomial distribution's lower tail, for `hits` below `trials`.
fn chance_of_at_most(hits: u64, trials: u64, rate: f64) -> f64 {
    if rate >= 1.0 {
        return 0.0;
    }
    // In logarithms, since the first terms underflow long before the sum is negligible.
    let mut log_term = trials as f64 * (1.0 - rate).ln();
    let mut sum = log_term.exp();
    for hit in 1..=hits {
        log_term += ((trials - hit + 1) as f64 / hit as f64 * rate / (1.0 - rate)).ln();
        sum += log_term.exp();
    }
    sum
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NeverFound(pattern) => write!(f, "no run found {pattern}"),
            Self::TooRare { pattern, found, runs, at_least } => {
                write!(f, "{found} of {runs} runs found {pattern}, a share below {at_least}")
            }
            Self::TooCommon { pattern, found, runs, at_most } => {
                write!(f, "{found} of {runs} runs found {pattern}, a share above {at_most}")
            }
            Self::Unexpected { signature, found, first_seed, detail } => write!(
                f,
                "{signature} is not expected, and is in {found} of the runs; seed {first_seed}: {detail}"
            ),
            Self::ProbeNotReached(probe) => write!(f, "no run reached {probe}"),
            Self::TooLittleRetained { median, least } => {
                write!(f, "the median peak of retained memory is {median}, below {least}")
            }
            Self::TooMuchRetained { median, most } => {
                write!(f, "the median peak of retained memory is {median}, above {most}")
            }
            Self::RetainedUnknown => f.write_str("no run measured retained memory"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_binomial_tail_matches_known_values() {
        assert!((chance_of_at_most(2, 10, 0.5) - 56.0 / 1024.0).abs() < 1e-12);
        assert!((chance_of_at_most(49_999, 99_999, 0.5) - 0.5).abs() < 1e-6);
        assert_eq!(chance_of_at_most(9, 10, 1.0), 0.0);
    }
}
