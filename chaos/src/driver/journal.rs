//! Where every event goes: to the oracle, into the digest, and to whoever waits for it.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use shardstorm_oracle::Oracle;
use shardstorm_platform::wait_until;
use shardstorm_sim::Engine;
use shardstorm_types::event::RigEvent;
use shardstorm_types::{Event, Goals, Host, Probe, Record, StepId, Timestamp};
use tokio::sync::Notify;
use xxhash_rust::xxh3::Xxh3Default;

use crate::{Outcome, Recording, StepFate};

pub(super) struct Journal {
    /// `None` once the run is over.
    state: Mutex<Option<State>>,
    /// Signalled when a probe fires or a process ends.
    changed: Notify,
}

struct State {
    oracle: Oracle,
    digest: Xxh3Default,
    encoded: Vec<u8>,
    events: Option<Vec<Record>>,
    fates: Vec<StepFate>,
    firings: BTreeMap<Probe, u64>,
    exits: BTreeMap<Host, u64>,
}

impl Journal {
    pub(super) fn new(oracle: Oracle, steps: usize, recording: Recording) -> Self {
        let state = State {
            oracle,
            digest: Xxh3Default::new(),
            encoded: Vec::new(),
            events: (recording != Recording::Off).then(Vec::new),
            fates: vec![StepFate::NotDue; steps],
            firings: BTreeMap::new(),
            exits: BTreeMap::new(),
        };
        Self { state: Mutex::new(Some(state)), changed: Notify::new() }
    }

    fn with<T>(&self, use_state: impl FnOnce(&mut State) -> T) -> T {
        use_state(self.state.lock().as_mut().expect("nothing runs after the run is over"))
    }

    pub(super) fn record(&self, record: Record) {
        self.with(|state| {
            state.encoded.clear();
            state.encoded = postcard::to_extend(&record, std::mem::take(&mut state.encoded))
                .expect("events encode");
            state.digest.update(&state.encoded);
            for probe in state.oracle.observe(&record) {
                *state.firings.entry(probe).or_default() += 1;
                self.changed.notify_waiters();
            }
            match record.event {
                Event::Rig(RigEvent::StepTookEffect { step }) => {
                    state.fates[step.0 as usize - 1] = StepFate::TookEffect
                }
                Event::Rig(RigEvent::ProcessEnded { .. }) => {
                    *state.exits.entry(record.host).or_default() += 1;
                    self.changed.notify_waiters();
                }
                _ => {}
            }
            if let Some(events) = &mut state.events {
                events.push(record);
            }
        });
    }

    pub(super) fn note_due(&self, step: StepId) {
        self.with(|state| state.fates[step.0 as usize - 1] = StepFate::NoEffect);
    }

    pub(super) fn is_due(&self, step: StepId) -> bool {
        self.with(|state| state.fates[step.0 as usize - 1] != StepFate::NotDue)
    }

    pub(super) fn ask<T>(&self, now: Timestamp, question: impl FnOnce(&mut Oracle) -> T) -> T {
        self.with(|state| {
            state.oracle.advance_to(now);
            question(&mut state.oracle)
        })
    }

    /// Resolves once `count` differs from what it is at this call.
    fn next_change(
        &self,
        count: impl Fn(&mut State) -> Option<u64> + Copy,
    ) -> impl Future<Output = ()> {
        let before = self.with(count);
        wait_until(&self.changed, move || (self.with(count) != before).then_some(()))
    }

    pub(super) fn next_firing(&self, probe: Probe) -> impl Future<Output = ()> {
        self.next_change(move |state| state.firings.get(&probe).copied())
    }

    pub(super) fn next_exit(&self, host: Host) -> impl Future<Output = ()> {
        self.next_change(move |state| state.exits.get(&host).copied())
    }

    pub(super) fn finish(
        &self,
        time_zero: Timestamp,
        now: Timestamp,
        goals: Option<Goals>,
        engine: &dyn Engine,
    ) -> Outcome {
        let mut state = self.state.lock().take().expect("a run finishes once");
        state.oracle.advance_to(now);
        Outcome {
            verdict: state.oracle.finish(goals),
            digest: state.digest.digest(),
            simulated: now.since(Timestamp::default()),
            rpcs: engine.rpcs(),
            time_zero,
            steps: state.fates,
            events: state.events.unwrap_or_default(),
            calls: engine.take_calls(),
            ..Outcome::default()
        }
    }
}
