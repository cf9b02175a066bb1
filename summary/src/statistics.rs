//! Tests of significance.

use statrs::distribution::{Beta, Binomial, ContinuousCDF, DiscreteCDF, StudentsT};
use statrs::stats_tests::{Alternative, fishers_exact};

/// A result that chance gives less often than this is significant.
pub(crate) const SIGNIFICANCE: f64 = 0.01;

/// Where an expectation states no rate, this many runs are taken to be enough to judge it. A
/// finding that a fifth of all runs have is absent from 20 runs about 1% of the time.
pub const ENOUGH_RUNS: u64 = 20;

/// A count of runs with some property, out of all runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Proportion {
    pub hits: u64,
    pub runs: u64,
}

impl Proportion {
    pub(crate) fn share(self) -> f64 {
        self.hits as f64 / self.runs as f64
    }

    /// Whether a true rate of `rate` would hardly ever give so few hits.
    pub(crate) fn is_clearly_below(self, rate: f64) -> bool {
        Binomial::new(rate, self.runs).is_ok_and(|chance| chance.cdf(self.hits) < SIGNIFICANCE)
    }

    pub(crate) fn is_clearly_above(self, rate: f64) -> bool {
        Self { hits: self.misses(), ..self }.is_clearly_below(1.0 - rate)
    }

    /// The p-value of this rate being higher than the other, by Fisher's exact test.
    pub(crate) fn chance_of_lead_over(self, other: Self) -> f64 {
        let table = [other.hits, other.misses(), self.hits, self.misses()];
        fishers_exact(&table, Alternative::Less).unwrap_or(1.0)
    }

    /// The highest true rate that gives so few hits with the chance `risk`, by Clopper and Pearson.
    pub fn upper_bound(self, risk: f64) -> f64 {
        Beta::new(self.hits as f64 + 1.0, self.misses() as f64)
            .map_or(1.0, |rate| rate.inverse_cdf(1.0 - risk))
    }

    fn misses(self) -> u64 {
        self.runs.saturating_sub(self.hits)
    }
}

/// Student's 95% interval for the mean of `count` values. It needs at least two.
pub(crate) fn interval_of_mean(count: f64, sum: f64, squares: f64) -> Option<(f64, f64)> {
    let factor = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(0.975);
    let mean = sum / count;
    let variance = (squares - sum * mean).max(0.0) / (count - 1.0);
    let margin = factor * (variance / count).sqrt();
    Some((mean - margin, mean + margin))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_seven_empty_runs_to_rule_out_a_rate_of_a_half() {
        assert!(!Proportion { hits: 0, runs: 6 }.is_clearly_below(0.5));
        assert!(Proportion { hits: 0, runs: 7 }.is_clearly_below(0.5));
        assert!(Proportion { hits: 7, runs: 7 }.is_clearly_above(0.5));
        assert!(Proportion { hits: 9, runs: 10 }.is_clearly_below(1.0));
        assert!(!Proportion { hits: 0, runs: 0 }.is_clearly_below(1.0));
    }

    #[test]
    fn a_lead_has_its_exact_chance() {
        let (all, none) = (Proportion { hits: 4, runs: 4 }, Proportion { hits: 0, runs: 4 });
        assert!((all.chance_of_lead_over(none) - 1.0 / 70.0).abs() < 1e-9);
        assert_eq!(none.chance_of_lead_over(all), 1.0);
    }

    #[test]
    fn the_interval_of_one_to_five_is_the_textbook_one() {
        let (low, high) = interval_of_mean(5.0, 15.0, 55.0).unwrap();
        assert!((low - 1.0368).abs() < 1e-3 && (high - 4.9632).abs() < 1e-3);
        assert_eq!(interval_of_mean(1.0, 3.0, 9.0), None);
    }
}
