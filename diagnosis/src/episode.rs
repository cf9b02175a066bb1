//! Signs that belong together, and the figures that they agree on.

use itertools::Itertools;

use crate::sign::{Ids, Sign};

/// Never empty, and in the order of time.
#[derive(Clone, Debug)]
pub(crate) struct Episode<'a>(Vec<&'a Sign>);

impl<'a> Episode<'a> {
    pub(crate) fn of(signs: impl IntoIterator<Item = &'a Sign>) -> Option<Self> {
        let mut signs = Vec::from_iter(signs);
        signs.sort_by_key(|sign| sign.at);
        (!signs.is_empty()).then_some(Self(signs))
    }

    /// A pause of more than `pause` seconds ends one. The signs come in the order of time.
    pub(crate) fn split(signs: impl IntoIterator<Item = &'a Sign>, pause: f64) -> Vec<Self> {
        let signs = Vec::from_iter(signs);
        let runs = signs.chunk_by(|one, next| next.seconds_after(one) <= pause);
        runs.map(|run| Self(run.to_vec())).collect()
    }

    pub(crate) fn signs(&self) -> impl DoubleEndedIterator<Item = &'a Sign> + Clone {
        self.0.iter().copied()
    }

    pub(crate) fn first(&self) -> &'a Sign {
        self.0[0]
    }

    pub(crate) fn last(&self) -> &'a Sign {
        self.0[self.0.len() - 1]
    }

    pub(crate) fn seconds(&self) -> f64 {
        self.last().seconds_after(self.first())
    }

    pub(crate) fn lines(&self) -> u64 {
        self.signs().map(|sign| sign.count).sum()
    }

    pub(crate) fn is_timed(&self) -> bool {
        self.signs().any(|sign| sign.is_timed)
    }

    /// One failure is logged by each process that it passes, and each line has some of its ids. An id
    /// is taken from the nearest lines that have it, and only if they agree on it.
    pub(crate) fn ids_around(&self, anchor: &Sign) -> Ids {
        let mut ids = anchor.ids;
        for seconds in [0.0, 0.05, 2.0] {
            let is_near = |sign: &&Sign| sign.seconds_after(anchor).abs() <= seconds;
            let near: Vec<_> = self.signs().filter(is_near).collect();
            let fields: [fn(&mut Ids) -> &mut Option<u64>; 4] = [
                |ids| &mut ids.segment,
                |ids| &mut ids.collection,
                |ids| &mut ids.node,
                |ids| &mut ids.leader,
            ];
            for field in fields {
                let matching = near.iter().filter(|sign| sign.may_match(ids));
                let found = agreed(matching.filter_map(|sign| *field(&mut sign.ids.clone())));
                *field(&mut ids) = field(&mut ids).or(found);
            }
        }
        ids
    }

    /// The anchor, the first line of other wordings, and the last line.
    pub(crate) fn proof(&self, anchor: &'a Sign) -> Vec<&'a Sign> {
        let wordings = [anchor].into_iter().chain(self.signs()).unique_by(|sign| sign.words);
        wordings.take(3).chain([self.last()]).collect()
    }
}

pub(crate) fn agreed<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Option<T> {
    values.into_iter().all_equal_value().ok()
}

/// The middle one of the pauses between these signs.
pub(crate) fn period(signs: &[&Sign]) -> Option<f64> {
    let pauses = signs.windows(2).map(|pair| pair[1].seconds_after(pair[0]));
    let pauses: Vec<_> = pauses.sorted_by(f64::total_cmp).collect();
    pauses.get(pauses.len() / 2).copied()
}

/// In the order of their keys.
pub(crate) fn grouped<'a, K: Ord>(
    signs: impl IntoIterator<Item = &'a Sign>,
    key: impl Fn(&'a Sign) -> Option<K>,
) -> std::collections::BTreeMap<K, Vec<&'a Sign>> {
    let mut groups = std::collections::BTreeMap::<K, Vec<_>>::new();
    for sign in signs {
        if let Some(key) = key(sign) {
            groups.entry(key).or_default().push(sign);
        }
    }
    groups
}
