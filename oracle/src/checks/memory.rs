//! `oom-kill` and `memory-leak`.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::event::{Exit, RigEvent};
use shardstorm_types::{
    Check, Event, FaultKind, Host, Mechanism, NodeId, Record, StepId, StepKind, Subject,
};

use super::Findings;
use crate::model::ClusterModel;

#[derive(Default)]
pub(super) struct MemoryChecks {
    /// The memory faults that are under way, and the hosts on which each has taken effect.
    faults: BTreeMap<StepId, BTreeSet<Host>>,
}

impl MemoryChecks {
    pub(super) fn observe(&mut self, record: &Record, model: &ClusterModel, out: &mut Findings) {
        let Event::Rig(event) = &record.event else { return };
        match *event {
            RigEvent::StepBegan {
                step,
                kind: StepKind::Fault(FaultKind::MemoryLimit | FaultKind::MemoryPressure),
                ..
            } => _ = self.faults.insert(step, BTreeSet::new()),
            RigEvent::StepTookEffect { step } => {
                if let Some(hosts) = self.faults.get_mut(&step) {
                    hosts.insert(record.host);
                }
            }
            RigEvent::StepEnded { step } => _ = self.faults.remove(&step),
            RigEvent::ProcessEnded { exit: Exit::OutOfMemory } => {
                let (host, node) = (record.host, model.node_on(record.host));
                let memory = node.map(|node| model.nodes[&node].memory).unwrap_or_default();
                let mechanism = match self.faults.values().any(|hosts| hosts.contains(&host)) {
                    true => Mechanism::Injected,
                    false => Mechanism::Outgrown,
                };
                let capacity = memory.capacity;
                let used =
                    if memory.resident() > capacity { memory.resident() } else { memory.total() };
                let detail = format!("{host} used {used} of its {capacity}, and was killed");
                let subject = Subject { node, ..Subject::default() };
                out.add_by(Check::OomKill, mechanism, subject, detail);
            }
            _ => {}
        }
    }
}

pub(super) fn check_ledgers(model: &ClusterModel, touched: &BTreeSet<NodeId>, out: &mut Findings) {
    for (&id, node) in touched.iter().filter_map(|id| model.nodes.get_key_value(id)) {
        let booked = (node.memory.data, node.memory.reserved);
        let held = (node.data, node.reserved);
        if booked != held {
            let detail = format!(
                "{} accounts for {} bytes of data and {} reserved, but has {} and {}",
                node.host, booked.0.0, booked.1.0, held.0.0, held.1.0
            );
            out.add(Check::MemoryLeak, Subject::default().on(id), detail);
        }
    }
}
