//! Keys of steps, which may depend on the cluster and on the collection that the step applies to.

use std::time::Duration;

use shardstorm_types::{Bytes, CollectionId, ShardFilter, StepKind};

use super::target::{NodeLimits, Target};
use crate::drawn::{Draw, Drawn, Draws, Sample};
use crate::error::Result;
use crate::keys::ranges::drawn;
use crate::keys::{Fields, Form, Key, KeyList, Pairs};
use crate::tables::cluster::Cluster;
use crate::tables::collection::Collection;

/// A step's table, with what its keys are checked against.
pub(crate) struct StepFields<'a> {
    pub(crate) kind: StepKind,
    pub(crate) fields: Fields<'a>,
    pub(crate) nodes: NodeLimits,
    /// Lists the indexed fields of the collections that the step can apply to.
    pub(crate) indexed_fields: &'a dyn Fn() -> Vec<&'a str>,
}

/// One step that is being drawn.
pub(crate) struct Occurrence<'a> {
    pub(crate) draws: Draws,
    pub(crate) cluster: &'a Cluster,
    /// From `collection` and `shard`. A workload's names exactly one collection.
    pub(crate) filter: ShardFilter,
    /// A workload's collection.
    pub(crate) collection: Option<&'a Collection>,
    /// The `segment_size` of that collection. A case has none.
    pub(crate) segment_size: Option<&'a Drawn<Bytes>>,
    /// Until the table's next occurrence, or the end of its time.
    pub(crate) time_left: Duration,
}

/// A part of a step that has to change when collections, shards or nodes are removed.
pub(crate) enum Reference<'a> {
    Collection(&'a mut CollectionId),
    Shard(&'a mut u32),
    Shards(&'a mut ShardFilter),
    Host(&'a mut Target),
}

/// How a step's field of type `T` appears in a file. Every plain [`Key`] is one.
pub(crate) trait StepKey<T> {
    type Plan;
    fn describe(&self, name: &'static str, list: &mut KeyList);
    fn read(&self, name: &'static str, step: &StepFields<'_>) -> Result<Self::Plan>;
    fn draw(&self, name: &'static str, plan: &Self::Plan, at: &Occurrence<'_>) -> T;
    /// Writes it into a case. `of` is the collection that the step names.
    fn write(&self, name: &'static str, value: &T, of: Option<&Collection>, out: &mut Pairs);
    fn visit(&self, _value: &mut T, _visitor: &mut dyn FnMut(Reference<'_>)) {}
}

impl<T, K: Key<Plan: Draw<T>>> StepKey<T> for K {
    type Plan = K::Plan;

    fn describe(&self, name: &'static str, list: &mut KeyList) {
        Key::describe(self, name, list);
    }

    fn read(&self, name: &'static str, step: &StepFields<'_>) -> Result<Self::Plan> {
        Key::read(self, name, step.fields)
    }

    fn draw(&self, name: &'static str, plan: &Self::Plan, at: &Occurrence<'_>) -> T {
        plan.draw_key(name, at.draws)
    }

    fn write(&self, name: &'static str, value: &T, _: Option<&Collection>, out: &mut Pairs) {
        Key::write(self, name, &Draw::exactly(value), out);
    }
}

/// A drawn value whose default depends on the run. A case must give it.
pub(super) struct Computed<F: Form> {
    /// With none, a scenario has no such key and always gets the default.
    pub(super) in_scenario: Option<F>,
    pub(super) in_case: F,
    pub(super) default: fn(&Occurrence<'_>) -> F::Value,
}

impl<F: Form> Computed<F> {
    pub(super) fn new(form: F, default: fn(&Occurrence<'_>) -> F::Value) -> Self {
        Self { in_scenario: Some(form), in_case: form, default }
    }
}

impl<T: Sample, F: Form<Value = T>> StepKey<T> for Computed<F> {
    type Plan = Option<Drawn<T>>;

    fn describe(&self, name: &'static str, list: &mut KeyList) {
        let is_case = list.format == crate::keys::Format::Case;
        if let Some(form) = if is_case { Some(self.in_case) } else { self.in_scenario } {
            list.add(name, || drawn(form).schema());
        }
    }

    fn read(&self, name: &'static str, step: &StepFields<'_>) -> Result<Self::Plan> {
        if step.fields.is_case() {
            return step.fields.required(name, drawn(self.in_case)).map(Some);
        }
        self.in_scenario.map_or(Ok(None), |form| step.fields.value(name, drawn(form)))
    }

    fn draw(&self, name: &'static str, plan: &Self::Plan, at: &Occurrence<'_>) -> T {
        at.draws.optional(name, plan).unwrap_or_else(|| (self.default)(at))
    }

    fn write(&self, name: &'static str, value: &T, _: Option<&Collection>, out: &mut Pairs) {
        out.put(name, self.in_case.write(value));
    }
}

/// A field that comes from the keys `collection` and `shard`. The step's reader and writer handle
/// those two for all kinds alike, so the field only has to take its part of the filter.
pub(super) struct FromFilter;

/// The types of such fields.
pub(super) trait FilterPart {
    const HAS_COLLECTION: bool;
    const HAS_SHARD: bool;
    fn take(filter: ShardFilter) -> Self;
    fn reference(&mut self) -> Option<Reference<'_>>;
}

impl FilterPart for CollectionId {
    const HAS_COLLECTION: bool = true;
    const HAS_SHARD: bool = false;

    fn take(filter: ShardFilter) -> Self {
        filter.collections.expect("a workload is drawn for one collection").first
    }

    fn reference(&mut self) -> Option<Reference<'_>> {
        Some(Reference::Collection(self))
    }
}

impl FilterPart for Option<u32> {
    const HAS_COLLECTION: bool = false;
    const HAS_SHARD: bool = true;

    fn take(filter: ShardFilter) -> Self {
        filter.shard
    }

    fn reference(&mut self) -> Option<Reference<'_>> {
        self.as_mut().map(Reference::Shard)
    }
}

impl FilterPart for ShardFilter {
    const HAS_COLLECTION: bool = true;
    const HAS_SHARD: bool = true;

    fn take(filter: ShardFilter) -> Self {
        filter
    }

    fn reference(&mut self) -> Option<Reference<'_>> {
        Some(Reference::Shards(self))
    }
}

impl<T: FilterPart> StepKey<T> for FromFilter {
    type Plan = ();

    fn describe(&self, _: &'static str, list: &mut KeyList) {
        if T::HAS_COLLECTION {
            super::describe_collection(list);
        }
        if T::HAS_SHARD {
            super::describe_shard(list);
        }
    }

    fn read(&self, _: &'static str, _: &StepFields<'_>) -> Result<()> {
        Ok(())
    }

    fn draw(&self, _: &'static str, (): &(), at: &Occurrence<'_>) -> T {
        T::take(at.filter)
    }

    fn write(&self, _: &'static str, _: &T, _: Option<&Collection>, _: &mut Pairs) {}

    fn visit(&self, value: &mut T, visitor: &mut dyn FnMut(Reference<'_>)) {
        value.reference().into_iter().for_each(visitor);
    }
}
