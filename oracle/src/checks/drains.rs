//! `drain-timeout`, and the `needless-exit` of a node that does not wait for its drain.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::event::NodeEvent;
use shardstorm_types::{Check, CollectionId, Event, Mechanism, NodeId, Record, Span, Subject};

use super::Findings;
use crate::model::ClusterModel;
use crate::repair_clock::{Obstacles, RepairClock};

#[derive(Default)]
pub(super) struct DrainCheck {
    draining: BTreeMap<NodeId, Drain>,
}

struct Drain {
    clock: RepairClock,
    /// The node's own, and those that have had a task meanwhile, which the balancer may wait for.
    collections: BTreeSet<CollectionId>,
}

impl Drain {
    fn collections(&self) -> Vec<CollectionId> {
        self.collections.iter().copied().collect()
    }
}

impl DrainCheck {
    pub(super) fn observe(&mut self, record: &Record, model: &ClusterModel, out: &mut Findings) {
        if let (Event::Node(NodeEvent::Draining {}), Some(node)) =
            (&record.event, model.node_on(record.host))
        {
            let collections = model.nodes[&node].channels().map(|own| own.collection).collect();
            self.draining
                .insert(node, Drain { clock: RepairClock::starting(record.at), collections });
        }
        if let Some((node, drain)) =
            model.node_lost_in(record).and_then(|id| self.draining.remove_entry(&id))
            && let Event::Node(NodeEvent::Closed {}) = record.event
        {
            let facts = &model.nodes[&node];
            let took = record.at.since(facts.draining_since.unwrap_or_default());
            if took >= model.settings.graceful_stop_timeout && facts.channels().next().is_some() {
                report(node, drain, model, out);
            } else if facts.holds_data() {
                let detail =
                    format!("{} left after {}, before its data had moved", facts.host, Span(took));
                out.add(Check::NeedlessExit, Subject::default().on(node), detail);
            }
        }
    }

    pub(super) fn tick(&mut self, model: &ClusterModel) {
        if !self.draining.is_empty() {
            let obstacles = Obstacles::of(model);
            for drain in self.draining.values_mut() {
                drain.collections.extend(model.coord.busy.keys());
                drain.clock.count(&drain.collections(), &obstacles);
            }
        }
    }
}

fn report(id: NodeId, mut drain: Drain, model: &ClusterModel, out: &mut Findings) {
    let (node, obstacles) = (&model.nodes[&id], Obstacles::of(model));
    let (since, ids) = (node.draining_since.unwrap_or(model.now), drain.collections());
    let is_crowded_out = |id| {
        obstacles.lacks_nodes(id)
            || model.collections.get(&id).is_some_and(|c| c.refused_at > since)
    };
    let (mechanism, why) = if node.channels().any(|channel| is_crowded_out(channel.collection)) {
        (Mechanism::NoRoom, "no other node could take its data")
    } else if drain.clock.count(&ids, &obstacles) > model.timers.reaction {
        (Mechanism::Stuck, "nothing kept its data from moving")
    } else if model.hindered_at(&ids) > since {
        (Mechanism::Injected, "a fault was in the way")
    } else {
        (Mechanism::Slow, "its loads and Milvus's timers need longer")
    };
    let detail = format!(
        "{} gave up its drain after {}, with {} of its segments and {} of its delegators left: {why}",
        node.host,
        Span(model.now.since(since)),
        node.copies.len(),
        node.delegators.len()
    );
    let subject = node.channels().next().map_or_else(Subject::default, Subject::channel).on(id);
    out.add_by(Check::DrainTimeout, mechanism, subject, detail);
}
