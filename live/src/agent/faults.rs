//! The faults that the simulation makes with failpoints: on a node's loads and on its memory.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use shardstorm_platform::Failpoint;
use shardstorm_types::{Bytes, ChannelId, Host, SegmentId, StepId};
use tokio::time::Instant;

use crate::protocol::Machine;

/// What the gate does with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Passage {
    Open,
    Held,
    Erased,
}

#[derive(Default)]
pub(super) struct Faults {
    armed: Vec<(Host, StepId, Failpoint)>,
    /// How many loads each step has made hang.
    hangs: BTreeMap<StepId, u32>,
    loads: BTreeMap<(Host, SegmentId), HeldLoad>,
    /// No node can load these, since they are about to be erased.
    pub(super) doomed: BTreeSet<SegmentId>,
    /// The steps that have had an effect, and those of them that are still to be reported.
    effective: BTreeSet<(Host, StepId)>,
    pub(super) unreported: Vec<(Host, StepId)>,
}

struct HeldLoad {
    /// It hangs until these have ended.
    hung_by: Vec<StepId>,
    /// How much it would still take with no fault, as of `counted_to`.
    work_left: Duration,
    counted_to: Instant,
}

impl Faults {
    pub(super) fn arm(&mut self, host: Host, step: StepId, failpoint: Failpoint) {
        self.armed.push((host, step, failpoint));
    }

    pub(super) fn heal(&mut self, step: StepId) {
        self.armed.retain(|&(_, own, _)| own != step);
        self.loads.values_mut().for_each(|load| load.hung_by.retain(|&own| own != step));
    }

    /// Collects what `answer` returns for each of the host's failpoints, and marks those as effective.
    fn hits<T>(
        &mut self,
        host: Host,
        mut answer: impl FnMut(StepId, Failpoint) -> Option<T>,
    ) -> Vec<T> {
        let mut answers = Vec::new();
        for &(_, step, failpoint) in self.armed.iter().filter(|(own, ..)| *own == host) {
            if let Some(found) = answer(step, failpoint) {
                answers.push(found);
                if self.effective.insert((host, step)) {
                    self.unreported.push((host, step));
                }
            }
        }
        answers
    }

    /// The node's capacity, and what it uses beside its data.
    pub(super) fn memory(&mut self, host: Host, machine: Machine) -> (Bytes, Bytes) {
        let (mut capacity, mut overhead) = (machine.memory, machine.fixed_memory);
        self.hits(host, |_, failpoint| {
            match failpoint {
                Failpoint::MemoryLimit(limit) => capacity = limit,
                Failpoint::MemoryPressure(bytes) => overhead += bytes,
                _ => return None,
            }
            Some(())
        });
        (capacity, overhead)
    }

    /// `usual` is how long the scenario says that this load takes. A slow one is held for a multiple of that.
    pub(super) fn passage(
        &mut self,
        (host, segment): (Host, SegmentId),
        channel: ChannelId,
        usual: Duration,
        now: Instant,
    ) -> Passage {
        if self.doomed.contains(&segment) {
            return Passage::Erased;
        }
        if !self.loads.contains_key(&(host, segment)) {
            let hung_by = self.claim_hangs(host, channel);
            self.loads
                .insert((host, segment), HeldLoad { hung_by, work_left: usual, counted_to: now });
        }
        let factors = self.hits(host, |_, failpoint| match failpoint {
            Failpoint::SlowLoad { shards, factor } => shards.matches(channel).then_some(factor),
            _ => None,
        });
        let load = self.loads.get_mut(&(host, segment)).expect("it was just added");
        let passed = now - std::mem::replace(&mut load.counted_to, now);
        if !load.hung_by.is_empty() {
            return Passage::Held;
        }
        load.work_left = match factors.into_iter().reduce(|all, factor| all * factor) {
            Some(factor) => load.work_left.saturating_sub(passed.div_f64(factor.max(1.0))),
            None => Duration::ZERO,
        };
        if load.work_left.is_zero() { Passage::Open } else { Passage::Held }
    }

    fn claim_hangs(&mut self, host: Host, channel: ChannelId) -> Vec<StepId> {
        let mut hangs = std::mem::take(&mut self.hangs);
        let claimed = self.hits(host, |step, failpoint| match failpoint {
            Failpoint::HangLoad { shards, count } if shards.matches(channel) => {
                let so_far = hangs.entry(step).or_default();
                *so_far += 1;
                (*so_far <= count).then_some(step)
            }
            _ => None,
        });
        self.hangs = hangs;
        claimed
    }

    /// Whether the load has reached the gate, and does not hang there.
    pub(super) fn is_fetching(&self, host: Host, segment: SegmentId) -> bool {
        self.loads.get(&(host, segment)).is_some_and(|load| load.hung_by.is_empty())
    }

    /// The next request for such a segment begins a new load.
    pub(super) fn forget_loads(&mut self, has_ended: impl Fn(Host, SegmentId) -> bool) {
        self.loads.retain(|&(host, segment), _| !has_ended(host, segment));
    }
}

#[cfg(test)]
mod tests {
    use shardstorm_types::{CollectionId, ShardFilter};

    use super::*;

    const NODE: Host = Host::QueryNode(1);

    fn passage(faults: &mut Faults, segment: u64, at: Instant) -> Passage {
        let channel = ChannelId::new(CollectionId(1), 1);
        faults.passage((NODE, SegmentId(segment)), channel, Duration::from_secs(1), at)
    }

    fn armed(failpoint: Failpoint) -> Faults {
        let mut faults = Faults::default();
        faults.arm(NODE, StepId(1), failpoint);
        faults
    }

    #[test]
    fn as_many_loads_hang_as_the_step_says_until_it_ends() {
        let mut faults = armed(Failpoint::HangLoad { shards: ShardFilter::default(), count: 1 });
        let now = Instant::now();
        let seen = [1, 1, 2].map(|id| passage(&mut faults, id, now));
        assert_eq!(seen, [Passage::Held, Passage::Held, Passage::Open]);
        assert_eq!(faults.unreported, [(NODE, StepId(1))]);
        assert!(!faults.is_fetching(NODE, SegmentId(1)));
        faults.heal(StepId(1));
        assert_eq!(passage(&mut faults, 1, now), Passage::Open);
    }

    #[test]
    fn a_slow_load_is_held_for_a_multiple_of_its_usual_time() {
        let mut faults =
            armed(Failpoint::SlowLoad { shards: ShardFilter::default(), factor: 10.0 });
        let now = Instant::now();
        let seen =
            [0, 9, 11].map(|seconds| passage(&mut faults, 1, now + Duration::from_secs(seconds)));
        assert_eq!(seen, [Passage::Held, Passage::Held, Passage::Open]);
        assert!(faults.is_fetching(NODE, SegmentId(1)));
    }
}
