//! Joins one collection's failed reads into outages.

use std::collections::BTreeSet;
use std::time::Duration;

use shardstorm_types::Timestamp;

/// So many reads wait to be counted, since one that retries ends after later ones.
const READS_HELD_BACK: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Read {
    pub(super) begun_at: Timestamp,
    pub(super) ended_at: Timestamp,
    pub(super) fate: Fate,
    /// Whether a fault was in force, or being repaired, at some time during it.
    pub(super) met_fault: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    Answered,
    AnsweredOnRetry,
    /// It failed, or took so long that its caller met an outage all the same.
    Lost,
    /// It still hung when the run ended.
    Hung,
}

#[derive(Clone, Copy)]
pub(super) struct Outage {
    pub(super) began_at: Timestamp,
    pub(super) lasted: Duration,
    /// The part before any fault had to do with it.
    pub(super) planned: Duration,
    pub(super) met_fault: bool,
    pub(super) is_endless: bool,
}

/// Reads overlap, so they count in the order in which they began.
#[derive(Default)]
pub(super) struct Outages {
    held_back: BTreeSet<Read>,
    open: Option<Stretch>,
    /// When the newest of the answered reads began.
    answered_at: Timestamp,
    ended: Vec<Outage>,
}

/// Lost reads with no answered one between them.
#[derive(Clone, Copy)]
struct Stretch {
    began_at: Timestamp,
    /// When the newest of them began, and when the last of them ended.
    tried_at: Timestamp,
    failed_at: Timestamp,
    longest_read: Duration,
    /// When the first of them began that met a fault.
    faulted_at: Option<Timestamp>,
    hangs: bool,
}

impl Stretch {
    fn of(read: Read) -> Self {
        Self {
            began_at: read.begun_at,
            tried_at: read.begun_at,
            failed_at: read.ended_at,
            longest_read: read.ended_at.since(read.begun_at),
            faulted_at: read.met_fault.then_some(read.begun_at),
            hangs: read.fate == Fate::Hung,
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            began_at: self.began_at.min(other.began_at),
            tried_at: self.tried_at.max(other.tried_at),
            failed_at: self.failed_at.max(other.failed_at),
            longest_read: self.longest_read.max(other.longest_read),
            faulted_at: self.faulted_at.into_iter().chain(other.faulted_at).min(),
            hangs: self.hangs || other.hangs,
        }
    }

    fn until(self, over_at: Timestamp) -> Outage {
        let Self { began_at, faulted_at, .. } = self;
        let lasted = over_at.since(began_at).max(self.longest_read).max(Duration::from_millis(1));
        let planned = faulted_at.map_or(lasted, |at| at.since(began_at));
        Outage { began_at, lasted, planned, met_fault: faulted_at.is_some(), is_endless: false }
    }
}

impl Outages {
    pub(super) fn add(&mut self, read: Read) {
        self.held_back.insert(read);
        self.count_reads(READS_HELD_BACK);
    }

    /// Counts the oldest reads, until only `keep` are held back.
    fn count_reads(&mut self, keep: usize) {
        while self.held_back.len() > keep
            && let Some(read) = self.held_back.pop_first()
        {
            self.count(read);
        }
    }

    fn count(&mut self, read: Read) {
        let Read { begun_at, ended_at, fate, .. } = read;
        if fate < Fate::Lost {
            self.answered_at = begun_at.max(self.answered_at);
            if let Some(open) = self.open.take_if(|open| open.tried_at < begun_at) {
                // A read that was retried shows that the outage went on after it began.
                self.ended.push(open.until(match fate {
                    Fate::AnsweredOnRetry => ended_at,
                    _ => open.failed_at.clamp(begun_at, ended_at),
                }));
            }
        } else if begun_at < self.answered_at {
            // Later reads were answered while this one hung, so it stands alone.
            self.ended.push(Stretch::of(read).until(ended_at));
        } else {
            let own = Stretch::of(read);
            self.open = Some(self.open.map_or(own, |open| open.and(own)));
        }
    }

    /// `is_repaired` says whether a read that began now would be answered, since a run can end
    /// between a repair and the next read.
    pub(super) fn finish(mut self, now: Timestamp, is_repaired: bool) -> Vec<Outage> {
        self.count_reads(0);
        let last = self
            .open
            .map(|open| Outage { is_endless: open.hangs || !is_repaired, ..open.until(now) });
        self.ended.extend(last);
        self.ended
    }
}
