//! Shares a node's bandwidth equally among its loads.
//!
//! All of them advance alike, so one count serves for all, and only the load that ends next needs a
//! timer. Milvus has no such file: it really fetches.

use std::collections::BTreeMap;
use std::sync::Arc;

use shardstorm_types::{SegmentId, Timestamp, whole_millis};
use tokio::sync::Notify;

/// Rounding must not leave a sliver of work that costs another wake-up.
const SLIVER_MS: f64 = 1e-6;

/// Work is in the milliseconds that it would take at full speed.
#[derive(Default)]
pub(crate) struct Bandwidth {
    /// What each load has been given since there was none.
    given_ms: f64,
    counted_to: Timestamp,
    /// Each is signalled when it ends, and when it is the first and may end sooner than it thinks.
    loads: BTreeMap<Share, Arc<Notify>>,
}

/// One load's place. The earlier it ends, the lower it is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Share {
    /// The value of `given_ms` at which it ends. The bits of positive numbers sort as those do.
    end_bits: u64,
    segment: SegmentId,
}

pub(crate) enum Outlook {
    Done,
    /// It ends after so long, unless more loads begin.
    EndsNext {
        after_ms: f64,
    },
    Behind,
}

impl Bandwidth {
    pub(crate) fn loads(&self) -> usize {
        self.loads.len()
    }

    /// This comes before each of the calls below. `crowding` says how many times as long work takes
    /// with so many loads.
    pub(crate) fn advance(&mut self, now: Timestamp, crowding: impl Fn(usize) -> f64) {
        let mut time_ms = whole_millis(now.since(self.counted_to)) as f64;
        self.counted_to = now;
        while let Some((&first, _)) = self.loads.first_key_value() {
            let crowding = crowding(self.loads());
            let needed_ms = self.left_ms(first) * crowding;
            if needed_ms > time_ms + SLIVER_MS {
                return self.given_ms += time_ms / crowding;
            }
            (time_ms, self.given_ms) =
                ((time_ms - needed_ms).max(0.0), f64::from_bits(first.end_bits));
            self.loads[&first].notify_one();
            self.leave(first);
        }
        self.given_ms = 0.0;
    }

    pub(crate) fn join(&mut self, segment: SegmentId, work_ms: f64, signal: Arc<Notify>) -> Share {
        let share = Share { end_bits: (self.given_ms + work_ms).to_bits(), segment };
        self.loads.insert(share, signal);
        share
    }

    pub(crate) fn leave(&mut self, share: Share) {
        if self.loads.remove(&share).is_some()
            && let Some(first) = self.loads.values().next()
        {
            first.notify_one();
        }
    }

    pub(crate) fn left_ms(&self, share: Share) -> f64 {
        match self.loads.contains_key(&share) {
            true => (f64::from_bits(share.end_bits) - self.given_ms).max(0.0),
            false => 0.0,
        }
    }

    pub(crate) fn outlook(&self, share: Share, crowding: impl Fn(usize) -> f64) -> Outlook {
        match self.loads.keys().next() {
            Some(&first) if first == share => {
                Outlook::EndsNext { after_ms: self.left_ms(share) * crowding(self.loads()) }
            }
            _ if self.loads.contains_key(&share) => Outlook::Behind,
            _ => Outlook::Done,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loads_share_equally_and_speed_up_as_others_end() {
        let (mut bandwidth, equally) = (Bandwidth::default(), |loads| loads as f64);
        let long = bandwidth.join(SegmentId(1), 100.0, Arc::default());
        bandwidth.advance(Timestamp(20), equally);
        let short = bandwidth.join(SegmentId(2), 10.0, Arc::default());
        assert!(matches!(bandwidth.outlook(short, equally), Outlook::EndsNext { after_ms: 20.0 }));
        assert!(matches!(bandwidth.outlook(long, equally), Outlook::Behind));
        bandwidth.advance(Timestamp(50), equally);
        assert!(matches!(bandwidth.outlook(short, equally), Outlook::Done));
        assert!(matches!(bandwidth.outlook(long, equally), Outlook::EndsNext { after_ms: 60.0 }));
    }
}
