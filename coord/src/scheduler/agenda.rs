//! What each node's dispatch has to look at. Milvus's walks over all the node's tasks, of which a large
//! load has a million. Most of those only wait, and nothing but a setback can change that.
//!
//! Milvus has no such file: this only saves the simulation time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::{NodeId, TaskId};

use super::task::{Call, Priority, Stage, Task, nodes};

/// Tasks get slots in this order.
pub(super) type Turn = (Reverse<Priority>, TaskId);

#[derive(Debug, Default, PartialEq)]
pub(super) struct Agenda {
    /// How many running tasks involve the node.
    pub(super) running: u32,
    /// Those that a dispatch may find finished, failed, stale or late.
    pub(super) alert: BTreeSet<Turn>,
    /// Those whose segment step only waits for a slot, by the node that runs the step.
    pub(super) queues: BTreeMap<NodeId, BTreeSet<Turn>>,
    /// The node's own calls in flight: for segments, and for channels.
    pub(super) in_flight: [u32; 2],
}

/// Where a running task is listed.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Listing {
    turn: Turn,
    nodes: [Option<NodeId>; 2],
    wait: Wait,
    /// The node, and whether the call is for a channel.
    in_flight: Option<(NodeId, bool)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Wait {
    Dispatch,
    Slot(NodeId),
    Answer,
}

impl Listing {
    /// `None` for a task that has not started.
    pub(super) fn of(id: TaskId, task: &Task) -> Option<Self> {
        let step = task.present().map(|(action, node)| (node, action.is_on_channel()));
        let wait = match (task.stage, step, task.call) {
            (Stage::Waiting, ..) => return None,
            // Dist alone can finish a channel's step.
            (Stage::Checked, Some((node, false)), Call::Unsent) => Wait::Slot(node),
            (Stage::Checked, Some((_, false)), Call::InFlight) if task.deadline.is_none() => {
                Wait::Answer
            }
            _ => Wait::Dispatch,
        };
        let mut nodes = nodes(&task.facts);
        let first = nodes.next();
        Some(Self {
            turn: (Reverse(task.priority), id),
            nodes: [first, nodes.find(|&second| Some(second) != first)],
            wait,
            in_flight: step.filter(|_| task.call == Call::InFlight),
        })
    }
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Agendas(BTreeMap<NodeId, Agenda>);

impl Agendas {
    /// `None` if no running task involves the node.
    pub(super) fn of(&self, node: NodeId) -> Option<&Agenda> {
        self.0.get(&node)
    }

    pub(super) fn relist(&mut self, before: Option<Listing>, after: Option<Listing>) {
        if before == after {
            return;
        }
        // Entered first, so that an agenda is not dropped only to be made again.
        let keeps_place = before.map(|own| own.wait) == after.map(|own| own.wait);
        after.into_iter().for_each(|listing| self.enter(listing));
        before.into_iter().for_each(|listing| self.leave(listing, keeps_place));
    }

    fn enter(&mut self, Listing { turn, nodes, wait, in_flight }: Listing) {
        for node in nodes.into_iter().flatten() {
            let agenda = self.0.entry(node).or_default();
            agenda.running += 1;
            match wait {
                Wait::Dispatch => _ = agenda.alert.insert(turn),
                Wait::Slot(on) => _ = agenda.queues.entry(on).or_default().insert(turn),
                Wait::Answer => {}
            }
            if let Some((_, is_on_channel)) = in_flight.filter(|&(on, _)| on == node) {
                agenda.in_flight[usize::from(is_on_channel)] += 1;
            }
        }
    }

    fn leave(&mut self, Listing { turn, nodes, wait, in_flight }: Listing, keeps_place: bool) {
        for node in nodes.into_iter().flatten() {
            let agenda = self.0.get_mut(&node).expect("the task was entered");
            agenda.running -= 1;
            match wait {
                Wait::Dispatch if !keeps_place => _ = agenda.alert.remove(&turn),
                Wait::Slot(on) if !keeps_place => {
                    let is_emptied =
                        |_: &_, queue: &mut BTreeSet<_>| queue.remove(&turn) && queue.is_empty();
                    agenda.queues.extract_if(on..=on, is_emptied).count();
                }
                _ => {}
            }
            if let Some((_, is_on_channel)) = in_flight.filter(|&(on, _)| on == node) {
                agenda.in_flight[usize::from(is_on_channel)] -= 1;
            }
            if agenda.running == 0 {
                self.0.remove(&node);
            }
        }
    }
}
