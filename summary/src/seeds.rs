//! Ranges of seeds, and how machines share one.

use std::num::NonZeroU64;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use shardstorm_types::Seed;

/// Consecutive seeds, at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seeds {
    pub first: Seed,
    pub last: Seed,
}

impl Seeds {
    /// `None` if they would run past the largest seed.
    pub fn counting_from(first: Seed, count: NonZeroU64) -> Option<Self> {
        Some(Self { first, last: Seed(first.0.checked_add(count.get() - 1)?) })
    }

    pub fn only(seed: Seed) -> Self {
        Self { first: seed, last: seed }
    }

    pub fn count(self) -> u64 {
        self.last.0.saturating_sub(self.first.0).saturating_add(1)
    }

    /// A part gets one block, not every Nth seed, so that a summary names what ran in a few
    /// ranges. `None` if there are too few seeds for this part to get one.
    pub fn share_of(self, part: Part) -> Option<Self> {
        let edge = |number: u32| {
            (u128::from(self.count()) * u128::from(number)).div_ceil(u128::from(part.of)) as u64
        };
        let (start, end) = (edge(part.number - 1), edge(part.number));
        let count = NonZeroU64::new(end - start)?;
        Self::counting_from(Seed(self.first.0 + start), count)
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        let (first, last) = (self.first.max(other.first), self.last.min(other.last));
        (first <= last).then_some(Self { first, last })
    }

    /// Inserts this range into sorted ranges that it does not overlap, and joins those that touch.
    pub(crate) fn join(self, ranges: &mut Vec<Self>) {
        ranges.insert(ranges.partition_point(|range| range.first < self.first), self);
        ranges.dedup_by(|later, earlier| {
            let touches = earlier.last.0.checked_add(1) == Some(later.first.0);
            if touches {
                earlier.last = later.last;
            }
            touches
        });
    }
}

impl std::fmt::Display for Seeds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.count() {
            1 => write!(f, "seed {}", self.first),
            _ => write!(f, "seeds {} to {}", self.first, self.last),
        }
    }
}

/// One machine's share, as `2/4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    /// From 1 to `of`.
    pub(crate) number: u32,
    pub(crate) of: u32,
}

impl Part {
    pub const WHOLE: Self = Self { number: 1, of: 1 };
    pub(crate) const MOST: u32 = 10_000;
}

impl FromStr for Part {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(number, of)| {
            Some(Self { number: number.trim().parse().ok()?, of: of.trim().parse().ok()? })
        });
        let part = numbers.filter(|part| (1..=part.of).contains(&part.number));
        part.filter(|part| part.of <= Self::MOST).ok_or_else(|| {
            format!("expected I/N, such as 2/4, with I from 1 to N and N up to {}", Self::MOST)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_cover_every_seed_once() {
        for (first, count, of) in [(5, 100, 7), (0, 2, 5), (u64::MAX - 9, 10, 3), (0, u64::MAX, 4)]
        {
            let seeds = Seeds::counting_from(Seed(first), count.try_into().unwrap()).unwrap();
            let mut joined = Vec::new();
            for share in (1..=of).rev().filter_map(|number| seeds.share_of(Part { number, of })) {
                share.join(&mut joined);
            }
            assert_eq!(joined, [seeds]);
        }
    }

    #[test]
    fn a_part_counts_from_one() {
        assert_eq!("2/4".parse(), Ok(Part { number: 2, of: 4 }));
        for text in ["0/4", "5/4", "2", "1/0", "-1/2", "1/10001"] {
            assert!(text.parse::<Part>().is_err(), "{text}");
        }
    }
}
