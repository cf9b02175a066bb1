//! One step of a case. It is read like a scenario's table in which nothing is left to draw.

use std::collections::BTreeMap;
use std::time::Duration;

use shardstorm_types::{
    CollectionId, CollectionRange, FaultKind, ShardFilter, StepKind, WorkloadKind,
};
use strum::VariantNames;

use crate::document::Node;
use crate::drawn::Draws;
use crate::edit::ShardCounts;
use crate::error::Result;
use crate::keys::forms::unknown;
use crate::keys::{Fields, Format};
use crate::schedule::{Schedule, Step};
use crate::steps::target::NodeLimits;
use crate::steps::{self, ActionPlan, CaseStepKeys, Occurrence, StepFields};
use crate::syntax::exact_time;

pub(super) struct StepReader<'a> {
    /// It has everything but its steps.
    schedule: &'a Schedule,
    ids: BTreeMap<&'a str, CollectionId>,
    shard_counts: ShardCounts,
}

impl<'a> StepReader<'a> {
    pub(super) fn new(schedule: &'a Schedule) -> Self {
        let names = schedule.collections.iter().map(|each| each.name.as_str());
        let ids = names.zip(schedule.collection_ids()).collect();
        Self { schedule, ids, shard_counts: ShardCounts::default() }
    }

    pub(super) fn read(&mut self, table: &Node) -> Result<Step> {
        let (schedule, kind) = (self.schedule, kind(table)?);
        let owner = format!("`{kind}`");
        let fields = Fields::new(table, &owner, Format::Case, |list| steps::describe(kind, list))?;
        let CaseStepKeys { at, when, salt } = fields.read()?;
        let (last, is_fault) =
            (schedule.phases.last_start(kind), matches!(kind, StepKind::Fault(_)));
        if at > last {
            let phase = if is_fault { "duration" } else { "settle" };
            let (at, last) = (exact_time(at), exact_time(last));
            let message = format!("this step starts at {at}, after `{phase}` ends at {last}");
            return Err(fields.problem(&["at"], message));
        }
        let filter = self.filter(fields)?;
        let collection = filter.collections.map(|range| schedule.collection(range.first));
        if collection.is_none() && !is_fault && steps::acts_on_collections(kind) {
            return Err(fields.lacks("collection"));
        }
        let indexes = collection.map_or(&[][..], |collection| &collection.indexes);
        let indexed_fields = &|| indexes.iter().map(|index| index.field.as_str()).collect();
        let nodes = NodeLimits::OF_CASE;
        let plan = ActionPlan::read(&StepFields { kind, fields, nodes, indexed_fields })?;
        let action = plan.draw(&Occurrence {
            draws: Draws::NONE,
            cluster: &schedule.cluster,
            filter,
            collection,
            segment_size: None,
            time_left: Duration::ZERO,
        });
        if action.filter() != filter {
            return Err(steps::not_narrowable(kind, fields));
        }
        Ok(Step { at, when, salt: salt.unwrap_or(0), action })
    }

    fn filter(&mut self, fields: Fields<'_>) -> Result<ShardFilter> {
        let find = |node: &Node| {
            let name = node.text()?;
            let names = || self.ids.keys().collect::<Vec<_>>();
            self.ids.get(name).copied().ok_or_else(|| unknown(node, "collection", name, &names()))
        };
        let id = |key| fields.get(key).map(find).transpose();
        let collections = match (id("collection")?, id("through")?) {
            (only, None) => only.map(CollectionRange::from),
            (Some(first), Some(last)) if first <= last => Some(CollectionRange { first, last }),
            _ => {
                let message = "`through` needs a `collection` that is listed before it";
                return Err(fields.problem(&["through"], message));
            }
        };
        let shard = fields.value("shard", steps::shard_number())?;
        let most = self.shard_counts.most(self.schedule, collections);
        match shard {
            Some(shard) if shard > most => Err(steps::no_such_shard(fields, shard, most)),
            _ => Ok(ShardFilter { collections, shard }),
        }
    }
}

fn kind(table: &Node) -> Result<StepKind> {
    table.entries()?;
    let node = table.get("kind").ok_or_else(|| table.origin.problem("this step has no `kind`"))?;
    let text = node.text()?;
    let kind = text.parse().map(StepKind::Workload).or_else(|_| text.parse().map(StepKind::Fault));
    let known = [WorkloadKind::VARIANTS, FaultKind::VARIANTS];
    kind.map_err(|_| unknown(node, "kind of step", text, &known.concat()))
}
