//! Repeats the passes of a loop that polls, and parks the loop while they could find nothing new.
//!
//! The loop learns of each change on the tick on which it would have if every pass had run.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use shardstorm_types::event::CoordEvent;
use shardstorm_types::{CollectionId, NodeId, Timestamp, whole_millis};

use crate::idle::{IdleWatch, with_answers};
use crate::{Latch, Parking, Platform, Skipped, Ticker, first_of, log};

/// What one pass came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// It was told nothing new, and has nothing left to do.
    Same,
    /// It was told something new, and has taken all of that in.
    Changed,
    /// It failed, or the next pass has work even if it is told the same.
    Unfinished,
}

/// A loop that asks other processes the same questions at each tick.
pub trait Periodic: Send {
    fn poller(&self) -> Poller;

    fn pass(&mut self) -> impl Future<Output = Pass> + Send;

    /// Resolves if the next pass is not to wait for its tick.
    fn due_early(&self) -> impl Future<Output = ()> + Send {
        pending()
    }

    /// What opens at the next change of the state that a pass reads in its own process.
    fn next_change(&self) -> Option<Arc<Latch>> {
        None
    }

    /// The last pass stands for later ones too, of which the last was at this time.
    fn note_repeated(&mut self, _at: Timestamp) {}
}

/// Which loop it is.
#[derive(Clone, Copy)]
pub enum Poller {
    DistPulls(NodeId),
    Observer(CollectionId),
}

impl Poller {
    /// After so many passes over the same inputs, each further one is a repeat.
    fn passes_to_settle(self) -> u32 {
        match self {
            Self::DistPulls(_) => 1,
            // One pass pulls a target, and a second makes it current. Later ones only raise its version.
            Self::Observer(_) => 2,
        }
    }

    fn skipped(self) -> Skipped {
        match self {
            Self::DistPulls(_) => Skipped::DistPull,
            Self::Observer(_) => Skipped::ObserverPass,
        }
    }
}

impl Ticker {
    /// Makes a pass at once, and another at each tick, for ever.
    pub async fn repeat(mut self, platform: &Platform, mut work: impl Periodic) {
        let parking = platform.parking();
        let mut idle = None;
        loop {
            let began_at = platform.now();
            idle = watched_pass(&mut work, idle, &parking).await;
            if let (Parking::On, Some(watch)) = (&parking, &idle)
                && watch.passes >= work.poller().passes_to_settle()
            {
                let is_due = match work.poller() {
                    Poller::DistPulls(node) => self.park_pulls(platform, node, watch).await,
                    Poller::Observer(id) => {
                        self.park_observer(platform, id, watch, began_at, &mut work).await
                    }
                };
                if is_due {
                    continue;
                }
            }
            first_of(self.tick(), work.due_early()).await;
        }
    }

    /// Returns whether the pull of the last tick would have seen the change, and so is to be sent.
    async fn park_pulls(&mut self, platform: &Platform, node: NodeId, watch: &IdleWatch) -> bool {
        log!(TRACE, platform, node = %platform.name_of(node), "parked the distribution pulls");
        platform.emit(CoordEvent::DistPullsParked { node });
        let last_tick = self.skip_missed(watch.changed().await);
        let Some((ago, pull)) = last_tick.zip(watch.last_call()) else { return false };
        let Some(remaining) = pull.draw_latency().checked_sub(ago) else { return false };
        pull.backdate_next_request(remaining);
        true
    }

    /// Returns whether the pass of the last tick would have been under way, and have seen the change.
    async fn park_observer(
        &mut self,
        platform: &Platform,
        collection: CollectionId,
        watch: &IdleWatch,
        pass_began_at: Timestamp,
        work: &mut impl Periodic,
    ) -> bool {
        let parked_at = platform.now();
        log!(TRACE, platform, collection = collection.0, "parked the observer");
        platform.emit(CoordEvent::ObserverParked { collection });
        let last_tick = self.skip_missed(watch.changed().await);
        let time_of = |ago: Duration| Timestamp(platform.now().0 - whole_millis(ago));
        let last_pass_at = last_tick.map_or(parked_at, time_of);
        work.note_repeated(last_pass_at);
        log!(TRACE, platform, collection = collection.0, "resumed the observer");
        platform.emit(CoordEvent::ObserverResumed { collection, last_pass_at });
        last_tick.is_some_and(|ago| ago < parked_at.since(pass_began_at))
    }
}

/// Makes one pass. Returns a watch unless the next pass may differ.
async fn watched_pass(
    work: &mut impl Periodic,
    idle: Option<IdleWatch>,
    parking: &Parking,
) -> Option<IdleWatch> {
    if let Parking::Off = parking {
        work.pass().await;
        return None;
    }
    let idle = idle.filter(|idle| !idle.has_changed());
    let mut idle = idle.unwrap_or_else(|| IdleWatch::new(work.next_change()));
    let (pass, answers) = with_answers(work.pass()).await;
    if idle.passes < work.poller().passes_to_settle() {
        idle.add_pass(answers?);
    } else if let Parking::Audit(audit) = parking
        && !idle.has_new_answer()
    {
        // Another task may have changed the state during the pass. That explains no new answer.
        let is_disturbed = pass == Pass::Unfinished && idle.has_new_state();
        audit.check(work.poller().skipped(), pass == Pass::Same || is_disturbed);
    }
    (pass != Pass::Unfinished && !idle.has_changed()).then_some(idle)
}
