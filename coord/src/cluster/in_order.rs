//! Look-ups for keys that mostly rise. A checker walks every segment in every round, and in a large
//! collection a search from the top for each would be most of a run's time.
//!
//! Milvus has no such file: this only saves the simulation time.

use shardstorm_types::SegmentId;

/// A key that is further on than this is searched for.
const NEAR: usize = 16;

pub(crate) trait OfSegment {
    fn segment(&self) -> SegmentId;
}

impl OfSegment for SegmentId {
    fn segment(&self) -> SegmentId {
        *self
    }
}

impl<V> OfSegment for (SegmentId, V) {
    fn segment(&self) -> SegmentId {
        self.0
    }
}

pub(crate) struct InOrder<'a, T> {
    entries: &'a [T],
    /// Where the last look-up ended.
    at: usize,
}

impl<'a, T: OfSegment> InOrder<'a, T> {
    /// `entries` are ordered by segment.
    pub(crate) fn new(entries: &'a [T]) -> Self {
        Self { entries, at: 0 }
    }

    /// The segment's first entry.
    #[inline]
    pub(crate) fn get(&mut self, segment: SegmentId) -> Option<&'a T> {
        let is_before = |at: usize| self.entries.get(at).is_some_and(|own| own.segment() < segment);
        if is_before(self.at + NEAR) || (self.at > 0 && !is_before(self.at - 1)) {
            self.at = self.entries.partition_point(|own| own.segment() < segment);
        }
        while is_before(self.at) {
            self.at += 1;
        }
        self.entries.get(self.at).filter(|own| own.segment() == segment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_first_entry_of_keys_that_rise_leap_or_fall() {
        let entries: Vec<_> = (0..200).map(|at| (SegmentId(at / 2 * 3), at)).collect();
        let mut in_order = InOrder::new(&entries);
        for key in [0, 1, 3, 3, 9, 150, 151, 6, 0, 297, 298, 1000, 12].map(SegmentId) {
            assert_eq!(in_order.get(key), entries.iter().find(|own| own.0 == key));
        }
    }
}
