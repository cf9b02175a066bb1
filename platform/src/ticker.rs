//! Paces a periodic loop as Go's ticker does: at a fixed rate, with missed ticks merged.

use std::time::Duration;

use futures_util::FutureExt;
use shardstorm_types::{Seed, whole_millis};
use tokio::sync::Notify;

use crate::time::{Instant, sleep};
use crate::{Parking, Platform, Skipped, wait_until};

/// A tick is late by at most a tenth of the period, and by at most this.
const MOST_JITTER_MS: u64 = 100;

/// Its times are milliseconds from when it was made.
pub struct Ticker {
    made_at: Instant,
    period: u64,
    first: u64,
    /// The first point of the grid that has not been ticked or skipped, and when its tick comes.
    next: u64,
    next_due: u64,
    parking: Parking,
    /// With one, each tick comes a little after its point of the grid.
    jitter: Option<Seed>,
}

impl Ticker {
    /// The first tick comes at a drawn phase, so that seeds differ in how their loops interleave.
    pub fn new(platform: &Platform, label: &str, period: Duration) -> Self {
        let phase = platform.random(label).duration(Duration::from_millis(1), period);
        let jitter = platform.jitters_ticks().then(|| platform.seed().child(label));
        Self::starting_in(phase, period, platform.parking(), jitter)
    }

    fn starting_in(
        phase: Duration,
        period: Duration,
        parking: Parking,
        jitter: Option<Seed>,
    ) -> Self {
        let (first, period) = (whole_millis(phase), whole_millis(period).max(1));
        Self {
            made_at: Instant::now(),
            period,
            first,
            next: first,
            next_due: first,
            parking,
            jitter,
        }
    }

    fn now(&self) -> u64 {
        whole_millis(self.made_at.elapsed())
    }

    /// When the tick of this point of the grid comes. That depends on no earlier draw, so a loop that
    /// parks keeps the ticks of one that does not.
    fn due(&self, point: u64) -> u64 {
        let Some(Seed(seed)) = self.jitter.filter(|_| point > self.first) else { return point };
        let mut random = Seed(seed ^ (point - self.first)).stream("jitter");
        point + random.between(0, (self.period / 10).min(MOST_JITTER_MS))
    }

    pub async fn tick(&mut self) {
        sleep(Duration::from_millis(self.next_due.saturating_sub(self.now()))).await;
        self.skip_missed(Duration::ZERO);
    }

    /// The next tick, of which those without work may be left out. Whoever makes `has_work` true
    /// must call `notify_waiters` on `changed`.
    pub async fn tick_when(&mut self, changed: &Notify, has_work: impl Fn() -> bool) {
        match self.parking.clone() {
            Parking::On if !has_work() => {
                wait_until(changed, || has_work().then_some(())).await;
                self.skip_missed(Duration::ZERO);
                self.tick().await;
            }
            Parking::Audit(audit) if !has_work() => {
                let signal = changed.notified();
                self.tick().await;
                if signal.now_or_never().is_none() {
                    audit.check(Skipped::Tick, !has_work());
                }
            }
            // A loop that is busy keeps the tick that it is late for.
            _ => self.tick().await,
        }
    }

    /// Skips the ticks that a parked loop slept through, and returns how long ago the last of them
    /// was. A tick within the last `frozen_for` is still due, as it would be for a loop that polls.
    pub(crate) fn skip_missed(&mut self, frozen_for: Duration) -> Option<Duration> {
        let now = self.now();
        let woken_at = now.saturating_sub(whole_millis(frozen_for));
        if woken_at < self.next_due {
            return None;
        }
        let mut last = woken_at - (woken_at - self.next) % self.period;
        let mut last_due = if last == self.next { self.next_due } else { self.due(last) };
        if woken_at < last_due {
            last -= self.period;
            last_due = self.due(last);
        }
        self.next = last + self.period;
        self.next_due = self.due(self.next);
        Some(Duration::from_millis(now - last_due))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join;

    use super::*;
    use crate::Latch;

    const PERIOD: Duration = Duration::from_millis(500);

    /// The times of the first three ticks that come after `idle_for`, in milliseconds.
    async fn ticks_after(idle_for: Duration, parking: Parking) -> Vec<u64> {
        let began = Instant::now();
        let mut ticker = Ticker::starting_in(PERIOD / 5, PERIOD, parking, Some(Seed(7)));
        let (changed, work) = (Notify::new(), Latch::default());
        let give_work = async {
            sleep(idle_for).await;
            work.open();
            changed.notify_waiters();
        };
        let mut ticks = Vec::new();
        let tick = async {
            while ticks.len() < 3 {
                ticker.tick_when(&changed, || work.is_open()).await;
                if began.elapsed() > idle_for {
                    ticks.push(whole_millis(began.elapsed()));
                }
            }
        };
        join(give_work, tick).await;
        ticks
    }

    #[tokio::test(start_paused = true)]
    async fn jitter_is_small_and_the_same_for_a_loop_that_parks() {
        let mut offsets = std::collections::BTreeSet::new();
        for idle_for in (1..3000).step_by(7).map(Duration::from_millis) {
            let polled = ticks_after(idle_for, Parking::Off).await;
            assert_eq!(ticks_after(idle_for, Parking::On).await, polled, "{idle_for:?}");
            offsets.extend(polled.iter().map(|at| at % 500));
        }
        assert!(
            offsets.len() > 3 && offsets.iter().all(|at| (100..=150).contains(at)),
            "{offsets:?}"
        );
    }

    #[tokio::test(start_paused = true)]
    #[should_panic = "parking would have skipped a change: Tick"]
    async fn the_audit_finds_work_that_came_with_no_signal() {
        let mut ticker =
            Ticker::starting_in(PERIOD, PERIOD, Parking::Audit(Default::default()), None);
        let began = Instant::now();
        ticker.tick_when(&Notify::new(), || began.elapsed() > PERIOD / 2).await;
    }
}
