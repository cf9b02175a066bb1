//! Whether the ticks and polls that could change nothing are left out, and the audit of that.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::transport::PollTopic;

#[derive(Clone)]
pub enum Parking {
    Off,
    On,
    /// Nothing is left out, and whatever [`Parking::On`] would have left out must change nothing.
    Audit(Arc<Audit>),
}

/// What parking leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skipped {
    /// A tick of a loop that has no work.
    Tick,
    DistPull,
    ObserverPass,
    IndexList,
}

/// Counts what it has checked. A breach is a panic of the process that would have missed a change.
#[derive(Default)]
pub struct Audit {
    is_muted: Option<fn(PollTopic) -> bool>,
    checked: Mutex<BTreeMap<Skipped, u64>>,
}

impl Audit {
    /// Drops the announcements of some topics, to show that the audit finds a missing one.
    pub fn muting(is_muted: fn(PollTopic) -> bool) -> Self {
        Self { is_muted: Some(is_muted), ..Self::default() }
    }

    pub fn checked(&self, what: Skipped) -> u64 {
        self.checked.lock().get(&what).copied().unwrap_or(0)
    }

    pub(crate) fn mutes(&self, topic: PollTopic) -> bool {
        self.is_muted.is_some_and(|is_muted| is_muted(topic))
    }

    pub(crate) fn check(&self, what: Skipped, is_same: bool) {
        *self.checked.lock().entry(what).or_default() += 1;
        assert!(is_same, "parking would have skipped a change: {what:?}");
    }
}
