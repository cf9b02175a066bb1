//! `[[collection]]`. The keys that give its segments are in `segments` and `vectors`.

use std::collections::BTreeSet;

use shardstorm_types::{Bytes, ResourceGroup};

use super::footprint::{Footprint, GROWING_OVERHEAD, Rules};
use super::segments::{self, Place, SegmentsPlan};
use crate::document::Node;
use crate::drawn::{Draw, Drawn, Draws};
use crate::error::{Result, quoted};
use crate::keys::fields::at_most;
use crate::keys::forms::{
    checked, count, flag, list, list_schema, number, resource_group, share, size,
};
use crate::keys::ranges::drawn;
use crate::keys::{Fields, Form, Format, Key, KeyList, Keys, Numbered, Pairs, inline, keys, table};
use crate::{limits, syntax};

table! {
    pub struct Collection from CollectionKeys {
        /// `collection-1` and so on, if not given.
        name: String as String = Numbered("collection"),
        /// Each is one channel, with a delegator in each replica. A collection with `rows` has one
        /// unless this is given, as in Milvus.
        shards: u32 = drawn(count(1, limits::SHARDS)).or(2),
        /// Each has segments of its own in each shard, growing ones too. A partition key makes 16
        /// unless it is told otherwise.
        partitions: u32 = drawn(count(1, limits::PARTITIONS)).or_neutral(1),
        /// At most `nodes`, and at most `streaming_nodes` if there are any.
        replicas: u32 = drawn(count(1, limits::NODES)).or(1),
        /// One resource group for all its replicas, or one for each. If empty, the default group.
        resource_groups: Vec<ResourceGroup> as Vec<ResourceGroup> =
            list(resource_group()).or_neutral(Vec::new()),
        /// Whether it is loaded from the start, or waits for a `load` step.
        loaded: bool = drawn(flag()).or(true),
        /// The share of a segment that takes memory. The rest is mapped from disk.
        resident_fraction: f64 = drawn(share()).or(1.0),
        costs: Costs = inline::<CostsPlan>(),
        /// The QueryNodes with which each replica begins. If empty, the coordinator chooses.
        replica_nodes: Vec<Vec<u32>> as Vec<Vec<u32>> = replica_nodes().or(Vec::new()),
        /// Scalar indexes. The first is on the field with the id 1, and so on.
        indexes: Vec<Index> as Vec<IndexPlan> = Indexes,
    }
    plus {
        /// Each segment's size, without its indexes.
        segments: Vec<Bytes>,
        /// Empty, or one for each segment.
        places: Vec<Place>,
    }
}

table! {
    /// What a collection takes beside its segments. For one with `rows`, they follow from those.
    #[derive(Copy)]
    pub struct Costs from CostsPlan {
        /// The share of a segment that its load leaves for a read to fetch.
        deferred_fraction: f64 = drawn(share()).or_neutral(0.0),
        /// The multiple of a segment's whole size that its load reserves, in place of `load_peak`.
        load_estimate: Option<f64> = drawn(number(0.0, 1000.0)).optional(),
        /// What each load reserves on top of that.
        load_buffer: Bytes = drawn(size(Bytes::ZERO)).or_neutral(Bytes::ZERO),
        /// What each of its delegators takes, with the filters of the shard's keys.
        delegator_memory: Bytes = drawn(size(Bytes::ZERO)).or_neutral(Bytes::ZERO),
        /// What each growing segment takes beside its rows.
        growing_overhead: Bytes = drawn(size(Bytes::ZERO)).or_neutral(Bytes::ZERO),
    }
}

keys! {
    /// The keys that only a scenario has, since they concern the table and not one run.
    pub(crate) struct GroupKeys {
        /// Makes this many collections, called `NAME-1` and so on, each with its own draws.
        count: Option<Drawn<u32>> = drawn(count(0, limits::COLLECTIONS)).optional(),
        /// The share of seeds that have each of the table's collections.
        run_share: Drawn<f64> = drawn(share()).or(1.0),
        /// Whether the vector index is mapped from disk. Only described vectors tell how much that is.
        mmap: bool = flag().or(false),
        /// Whether the table stands in for data that nobody has described. `plan` refuses it.
        is_placeholder("placeholder"): bool = flag().or(false),
    }
}

table! {
    pub struct Index from IndexPlan {
        field: String as String = Numbered("field"),
        /// On each segment.
        size: Bytes = drawn(size(Bytes(1))).or(Bytes::mib(8)),
    }
}

/// One `[[collection]]` of a scenario.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CollectionPlan {
    pub(crate) keys: CollectionKeys,
    pub(crate) group: GroupKeys,
    pub(crate) segments: SegmentsPlan,
    /// Whether `resident_fraction` was given, and is not just the default.
    has_resident_fraction: bool,
}

pub(crate) fn describe(list: &mut KeyList) {
    CollectionKeys::describe(list);
    segments::describe(list);
    if list.format == Format::Scenario {
        GroupKeys::describe(list);
    }
}

impl CollectionPlan {
    /// Its limits are checked by the sizes that `rules` give.
    pub(crate) fn from_table(table: &Node, number: usize, rules: &Rules) -> Result<Self> {
        let fields = Fields::new(table, "[[collection]]", Format::Scenario, describe)?;
        let mut keys: CollectionKeys = Fields { number, ..fields }.read()?;
        if fields.has("rows") && !fields.has("shards") {
            keys.shards = 1.into();
        }
        let (group, has_resident_fraction) =
            (fields.read::<GroupKeys>()?, fields.has("resident_fraction"));
        let maps_index = group.mmap && !has_resident_fraction;
        let most = (keys.shards.most(), keys.partitions.most());
        let segments = SegmentsPlan::read(fields, most, maps_index, rules)?;
        Ok(Self { keys, group, segments, has_resident_fraction })
    }

    /// Mere sizes do not tell how much of a segment is its vector index.
    pub(crate) fn has_unknown_parts(&self) -> bool {
        !self.has_resident_fraction && self.segments.vectors.is_none()
    }

    /// `draws` are those of the collection called `name`. It has a footprint if it has `rows`.
    pub(crate) fn draw(
        &self,
        name: String,
        draws: Draws,
        rules: &Rules,
    ) -> (Collection, Option<Footprint>) {
        let mut drawn = Collection { name, ..draws.table(&self.keys) };
        let described = self.segments.vectors.as_ref();
        let footprint = described.map(|own| own.footprint((drawn.shards, drawn.partitions), rules));
        match footprint {
            Some(footprint) => drawn.take_sizes_from(footprint),
            None => (drawn.segments, drawn.places) = self.segments.draw(draws),
        }
        if (footprint.is_some() || drawn.partitions > 1)
            && drawn.costs.growing_overhead == Bytes::ZERO
        {
            drawn.costs.growing_overhead = GROWING_OVERHEAD;
        }
        (drawn, footprint)
    }

    /// How many collections the table stands for, on the worst draw.
    pub(crate) fn most(&self) -> u32 {
        self.group.count.as_ref().map_or(1, Drawn::most)
    }

    pub(crate) fn member_name(&self, number: u32) -> String {
        match self.group.count {
            Some(_) => format!("{}-{number}", self.keys.name),
            None => self.keys.name.clone(),
        }
    }
}

/// The inverse of [`CollectionPlan::member_name`]: `tenant-7` gives `tenant` and 7.
pub(crate) fn split_member_name(name: &str) -> Option<(&str, u32)> {
    let (table, digits) = name.rsplit_once('-')?;
    let number = digits.parse().ok().filter(|_| !digits.starts_with(['0', '+']))?;
    Some((table, number))
}

impl Collection {
    /// What the file itself says stands.
    fn take_sizes_from(&mut self, own: Footprint) {
        let (size, costs) = (own.segment_size(), &mut self.costs);
        let share = |part: f64| part / size.0 as f64;
        self.segments = vec![size; own.segments as usize];
        costs.load_estimate.get_or_insert(self.resident_fraction * share(own.segment.estimate));
        self.resident_fraction *= share(own.segment.resident()).min(1.0);
        if costs.deferred_fraction == 0.0 {
            costs.deferred_fraction = share(own.segment.deferred).min(1.0);
        }
        let sizes = [
            (&mut costs.load_buffer, Bytes(own.segment.buffer as u64)),
            (&mut costs.delegator_memory, own.delegator),
        ];
        for (given, found) in sizes.into_iter().filter(|(given, _)| **given == Bytes::ZERO) {
            *given = found;
        }
    }

    /// The group of each replica.
    pub fn replica_groups(&self) -> Vec<ResourceGroup> {
        ResourceGroup::of_replicas(&self.resource_groups, self.replicas)
    }

    pub(crate) fn from_case(table: &Node) -> Result<Self> {
        let fields = Fields::new(table, "a case's [[collection]]", Format::Case, describe)?;
        let collection: Self = Draws::NONE.table(&fields.read::<CollectionKeys>()?);
        let (segments, places) = segments::read_from_case(fields, collection.shards)?;
        Ok(Self { segments, places, ..collection })
    }

    pub(crate) fn to_case(&self) -> Pairs {
        let mut pairs = CollectionKeys::exactly(self).pairs();
        segments::write(&self.segments, &self.places, &mut pairs);
        pairs
    }
}

fn replica_nodes() -> impl Form<Value = Vec<Vec<u32>>> {
    let number = count(1, limits::NODES);
    checked(list(list(number)), move |_, replicas| {
        let mut seen = BTreeSet::new();
        for node in replicas.list()?.iter().flat_map(Node::list).flatten() {
            let number = number.read(node)?;
            if !seen.insert(number) {
                return Err(node.origin.problem(format!("node {number} is named twice")));
            }
        }
        Ok(())
    })
}

struct Indexes;

impl Key for Indexes {
    type Plan = Vec<IndexPlan>;

    fn describe(&self, name: &'static str, list: &mut KeyList) {
        list.add(name, || list_schema(KeyList::schema(IndexPlan::describe)));
    }

    fn read(&self, name: &'static str, collection: Fields<'_>) -> Result<Self::Plan> {
        let tables = match collection.get(name) {
            Some(node) => at_most(node.list()?, limits::INDEXES, "indexes")?,
            None if collection.is_case() => return Err(collection.lacks(name)),
            None => &[],
        };
        let mut indexes = Vec::<IndexPlan>::new();
        for (table, number) in tables.iter().zip(1..) {
            let fields = Fields::new(table, "an index", collection.format, IndexPlan::describe)?;
            let index: IndexPlan = Fields { number, ..fields }.read()?;
            if indexes.iter().any(|earlier| earlier.field == index.field) {
                let message = format!("two indexes are on the field {}", quoted(&index.field));
                return Err(fields.problem(&["field"], message));
            }
            indexes.push(index);
        }
        Ok(indexes)
    }

    fn write(&self, name: &'static str, indexes: &Self::Plan, out: &mut Pairs) {
        out.put(name, syntax::list(indexes.iter().map(|index| index.pairs().on_one_line())));
    }
}

impl Draw<Vec<Index>> for Vec<IndexPlan> {
    fn draw_key(&self, key: &str, draws: Draws) -> Vec<Index> {
        let size = |index: &IndexPlan| draws.of(key).value(&index.field, &index.size);
        self.iter().map(|index| Index { field: index.field.clone(), size: size(index) }).collect()
    }

    fn exactly(indexes: &Vec<Index>) -> Self {
        indexes.iter().map(IndexPlan::exactly).collect()
    }
}
