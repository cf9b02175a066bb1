//! Spaces out the assertions that walk over a service's whole state.

/// How many items an audit may walk over for each call that asks.
const ITEMS_PER_CALL: usize = 4;
/// Each item past this many puts the next audit off by two calls. A large state does not fit the
/// processor's caches, and what is wrong in it stays wrong until an audit comes.
const SMALL_STATE: usize = 256;

/// A small state is audited at almost every change, and a large one so seldom that cost still
/// follows change. It counts calls and not time, so a run stays the same.
#[derive(Clone, Copy, Debug, Default)]
pub struct AuditBudget {
    calls_to_skip: usize,
}

impl AuditBudget {
    /// Whether an audit may run now. If so, `items` says how many it will walk over.
    pub fn allows(&mut self, items: impl FnOnce() -> usize) -> bool {
        let left = self.calls_to_skip.checked_sub(1);
        let pause = |items: usize| items / ITEMS_PER_CALL + items.saturating_sub(SMALL_STATE) * 2;
        self.calls_to_skip = left.unwrap_or_else(|| pause(items()));
        left.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_of_audits_falls_as_the_state_grows() {
        let audits = |items| {
            let mut budget = AuditBudget::default();
            (0..1000).filter(|_| budget.allows(|| items)).count()
        };
        assert_eq!([3, 36, 256, 4000].map(audits), [1000, 100, 16, 1]);
    }
}
