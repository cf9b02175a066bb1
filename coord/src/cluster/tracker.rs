//! Decides when the observer replaces the next target.
//!
//! Models `shouldUpdateNextTarget` in `querycoordv2/observers/target_observer.go`.

use std::collections::BTreeMap;
use std::time::Duration;

use shardstorm_types::event::RefreshReason;
use shardstorm_types::{ChannelId, Refresh, Timestamp, Version};

/// How far next has loaded, by dist.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    /// Segments that some node holds.
    pub(crate) segments: usize,
    /// Pairs of a replica and a segment that it holds.
    pub(crate) copies: usize,
    /// Pairs of a replica and a channel for which it has a ready delegator.
    pub(crate) ready_channels: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Baseline {
    version: Version,
    progress: Progress,
    /// When the timer last started.
    at: Timestamp,
}

#[derive(Debug, Default)]
pub(crate) struct NextTracker {
    baseline: Option<Baseline>,
    /// The last version to which the observer began to sync a delegator.
    synced: Version,
    is_stale: bool,
    /// For each shard that awaits promotion: when its segments were pulled, or one last made progress.
    waiting: BTreeMap<ChannelId, Timestamp>,
    /// Whether some shards have been promoted from the present next.
    is_partly_promoted: bool,
}

impl NextTracker {
    pub(crate) fn is_stale(&self) -> bool {
        self.is_stale
    }

    pub(crate) fn mark_stale(&mut self) {
        self.is_stale = true;
    }

    pub(crate) fn note_sync(&mut self, version: Version) {
        self.synced = version;
    }

    pub(crate) fn has_synced(&self, version: Version) -> bool {
        self.synced == version
    }

    pub(crate) fn note_progress(&mut self, channel: ChannelId, now: Timestamp) {
        self.waiting.entry(channel).and_modify(|since| *since = now);
    }

    pub(crate) fn note_promotion(&mut self, channels: &[ChannelId]) {
        self.waiting.retain(|channel, _| !channels.contains(channel));
        self.is_partly_promoted = true;
    }

    pub(crate) fn waiting(&self) -> impl Iterator<Item = ChannelId> {
        self.waiting.keys().copied()
    }

    /// Starts the wait of the shards that have new segments to load.
    pub(crate) fn note_fresh(&mut self, channels: impl Iterator<Item = ChannelId>, now: Timestamp) {
        self.waiting.extend(channels.map(|channel| (channel, now)));
        self.is_partly_promoted = false;
    }

    /// Takes the stale mark off, so that a report that arrives during the pull survives it.
    pub(crate) fn begin_pull(&mut self) {
        self.is_stale = false;
    }

    /// `installed` is `None` if the pull failed or installed nothing.
    pub(crate) fn end_pull(
        &mut self,
        reason: RefreshReason,
        installed: Option<(Version, Progress)>,
        now: Timestamp,
    ) {
        match installed {
            Some((version, progress)) => {
                self.baseline = Some(Baseline { version, progress, at: now })
            }
            None => self.is_stale |= reason == RefreshReason::Stale,
        }
    }

    /// Restarts the timers, as a pull of the same target at that time would have.
    pub(crate) fn note_repeated_pull(&mut self, at: Timestamp) {
        self.waiting.values_mut().for_each(|since| *since = at);
        if let Some(baseline) = &mut self.baseline {
            baseline.at = at;
        }
    }

    /// Why next should be replaced now, if it should. `sample` is only called when it matters.
    pub(crate) fn refresh_reason(
        &mut self,
        policy: Refresh,
        survive_time: Duration,
        next: Option<Version>,
        sample: impl FnOnce() -> Progress,
        now: Timestamp,
    ) -> Option<RefreshReason> {
        if self.is_stale {
            return Some(RefreshReason::Stale);
        }
        let (Some(version), Some(baseline)) = (next, &mut self.baseline) else {
            return Some(RefreshReason::Missing);
        };
        let is_due = now.since(baseline.at) > survive_time;
        let is_expired = match policy {
            // The timer runs from the observer's own pull, whoever has replaced next since.
            Refresh::Periodic => is_due,
            Refresh::OnStall => self.waiting.values().all(|&at| now.since(at) > survive_time),
            _ if baseline.version != version => {
                *baseline = Baseline { version, progress: sample(), at: now };
                false
            }
            Refresh::OnProgress if self.synced == version => false,
            Refresh::OnProgress => {
                let before = std::mem::replace(&mut baseline.progress, sample());
                let has_risen = baseline.progress.segments > before.segments;
                if has_risen {
                    baseline.at = now;
                }
                is_due && !has_risen
            }
            Refresh::HighWater if !is_due => false,
            Refresh::HighWater => {
                let (seen, stored) = (sample(), baseline.progress);
                baseline.progress.copies = seen.copies.max(stored.copies);
                baseline.progress.ready_channels = seen.ready_channels.max(stored.ready_channels);
                if baseline.progress != stored {
                    baseline.at = now;
                }
                baseline.progress == stored
            }
        };
        let partly = self.is_partly_promoted.then_some(RefreshReason::ShardsPromoted);
        is_expired.then_some(RefreshReason::Expired).or(partly)
    }
}

#[cfg(test)]
mod tests {
    use RefreshReason::{Expired, Missing, Stale};

    use super::*;

    const V100: Version = Version(100);
    const V101: Version = Version(101);

    fn progress(copies: usize, ready_channels: usize) -> Progress {
        Progress { segments: copies, copies, ready_channels }
    }

    fn pulled(baseline: Progress) -> NextTracker {
        let mut tracker = NextTracker::default();
        tracker.end_pull(Missing, Some((V100, baseline)), Timestamp(0));
        tracker
    }

    fn ask(
        tracker: &mut NextTracker,
        policy: Refresh,
        next: Version,
        seen: Progress,
        second: u64,
    ) -> Option<RefreshReason> {
        let survive_time = Duration::from_secs(300);
        tracker.refresh_reason(policy, survive_time, Some(next), || seen, Timestamp(second * 1000))
    }

    fn stored(tracker: &NextTracker) -> (Version, usize, usize, u64) {
        let Baseline { version, progress, at } = tracker.baseline.unwrap();
        (version, progress.copies, progress.ready_channels, at.0 / 1000)
    }

    #[test]
    fn periodic_expires_whatever_has_loaded_or_been_replaced() {
        let tracker = &mut pulled(progress(0, 0));
        assert_eq!(ask(tracker, Refresh::Periodic, V100, progress(5, 1), 300), None);
        assert_eq!(ask(tracker, Refresh::Periodic, V101, progress(9, 1), 301), Some(Expired));
    }

    #[test]
    fn on_progress_restarts_the_timer_at_each_rise() {
        let tracker = &mut pulled(progress(0, 0));
        assert_eq!(ask(tracker, Refresh::OnProgress, V100, progress(1, 0), 200), None);
        assert_eq!(ask(tracker, Refresh::OnProgress, V100, progress(1, 0), 500), None);
        assert_eq!(ask(tracker, Refresh::OnProgress, V100, progress(1, 0), 501), Some(Expired));
    }

    #[test]
    fn on_progress_takes_a_new_baseline_for_a_new_version() {
        let tracker = &mut pulled(progress(5, 0));
        assert_eq!(ask(tracker, Refresh::OnProgress, V101, progress(1, 0), 400), None);
        assert_eq!(stored(tracker), (V101, 1, 0, 400));
    }

    #[test]
    fn on_progress_has_no_timer_once_syncing_has_begun_but_still_heeds_a_stale_mark() {
        let tracker = &mut pulled(progress(0, 0));
        tracker.note_sync(V100);
        assert_eq!(ask(tracker, Refresh::OnProgress, V100, progress(0, 0), 9000), None);
        tracker.mark_stale();
        assert_eq!(ask(tracker, Refresh::OnProgress, V100, progress(0, 0), 9000), Some(Stale));
    }

    #[test]
    fn high_water_refreshes_when_nothing_rose_even_after_a_sync() {
        let tracker = &mut pulled(progress(3, 0));
        tracker.note_sync(V100);
        assert_eq!(ask(tracker, Refresh::HighWater, V100, progress(3, 0), 301), Some(Expired));
    }

    #[test]
    fn high_water_keeps_next_and_moves_its_baseline_only_as_far_as_it_must() {
        for (before, next, seen, second, after) in [
            // One more pair restarts the timer.
            (progress(3, 0), V100, progress(4, 0), 301, (V100, 4, 0, 301)),
            // Each counter keeps its maximum.
            (progress(1, 0), V100, progress(0, 2), 301, (V100, 1, 2, 301)),
            // A new version takes a new baseline.
            (progress(5, 5), V101, progress(1, 0), 301, (V101, 1, 0, 301)),
            // Nothing is sampled before the timer runs out.
            (progress(1, 0), V100, progress(2, 0), 10, (V100, 1, 0, 0)),
        ] {
            let tracker = &mut pulled(before);
            assert_eq!(ask(tracker, Refresh::HighWater, next, seen, second), None, "{seen:?}");
            assert_eq!(stored(tracker), after);
        }
    }

    #[test]
    fn on_stall_goes_by_the_shards_that_still_wait() {
        let [ch1, ch2] = [1, 2].map(|shard| ChannelId::new(crate::fixture::DOCS, shard));
        let tracker = &mut pulled(progress(0, 0));
        let ask =
            |tracker: &mut _, second| ask(tracker, Refresh::OnStall, V100, progress(0, 0), second);
        tracker.note_fresh([ch1, ch2].into_iter(), Timestamp(0));
        tracker.note_progress(ch1, Timestamp(200_000));
        assert_eq!(ask(tracker, 301), None);
        tracker.note_promotion(&[ch1]);
        assert_eq!(ask(tracker, 300), Some(RefreshReason::ShardsPromoted));
        assert_eq!(ask(tracker, 301), Some(Expired));
    }

    #[test]
    fn a_stale_mark_survives_a_failed_pull_and_a_report_during_a_good_one() {
        let tracker = &mut pulled(progress(0, 0));
        let installed = Some((V101, progress(0, 0)));
        tracker.mark_stale();
        tracker.begin_pull();
        tracker.end_pull(Stale, None, Timestamp(1));
        assert!(tracker.is_stale());

        tracker.begin_pull();
        tracker.mark_stale();
        tracker.end_pull(Stale, installed, Timestamp(2));
        assert!(tracker.is_stale());

        tracker.begin_pull();
        tracker.end_pull(Stale, installed, Timestamp(3));
        assert!(!tracker.is_stale());
    }
}
