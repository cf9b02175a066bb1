//! Look-ups in a map for keys that mostly rise. A walk over a large collection's segments would
//! otherwise spend most of its time on searches from the top.

use std::collections::BTreeMap;
use std::collections::btree_map::Range;

/// A key that is further on than this is searched for.
const NEAR: usize = 8;

pub struct Cursor<'a, K, V> {
    map: &'a BTreeMap<K, V>,
    /// The last key asked for, and the first entry from there on.
    last: Option<K>,
    next: Option<(&'a K, &'a V)>,
    rest: Range<'a, K, V>,
}

impl<'a, K: Copy + Ord, V> Cursor<'a, K, V> {
    pub fn new(map: &'a BTreeMap<K, V>) -> Self {
        Self { map, last: None, next: None, rest: Range::default() }
    }

    pub fn get(&mut self, key: K) -> Option<&'a V> {
        let has_risen = self.last.replace(key).is_some_and(|last| last <= key);
        let mut steps = 0..if has_risen { NEAR } else { 0 };
        let is_behind = |next: Option<(&K, _)>| next.is_some_and(|(&own, _)| own < key);
        while is_behind(self.next) && steps.next().is_some() {
            self.next = self.rest.next();
        }
        if !has_risen || is_behind(self.next) {
            self.rest = self.map.range(key..);
            self.next = self.rest.next();
        }
        self.next.filter(|&(&own, _)| own == key).map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_keys_that_rise_leap_or_fall() {
        let map: BTreeMap<_, _> = (0..100).map(|at| (at * 3, at)).collect();
        let mut cursor = Cursor::new(&map);
        for key in [3, 3, 4, 9, 150, 151, 6, 0, 297, 298, 1000, 12] {
            assert_eq!(cursor.get(key), map.get(&key));
        }
    }
}
