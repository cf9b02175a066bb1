//! `[[collection]]`. The keys that give its segments are in `segments` and `vectors`.

use std::collections::BTreeSet;

use shardstorm_types::Bytes;

use super::segments::{self, Place, SegmentsPlan};
use crate::document::Node;
use crate::drawn::{Draw, Drawn, Draws};
use crate::error::{Result, quoted};
use crate::keys::fields::at_most;
use crate::keys::forms::{checked, count, flag, list, list_schema, share, size};
use crate::keys::ranges::drawn;
use crate::keys::{Fields, Form, Format, Key, KeyList, Keys, Numbered, Pairs, keys, table};
use crate::{limits, syntax};

table! {
    pub struct Collection from CollectionKeys {
        /// `collection-1` and so on, if not given.
        name: String as String = Numbered("collection"),
        /// Each is one channel, with a delegator in each replica.
        shards: u32 = drawn(count(1, limits::SHARDS)).or(2),
        /// At most `nodes`, and at most `streaming_nodes` if there are any.
        replicas: u32 = drawn(count(1, limits::NODES)).or(1),
        /// Whether it is loaded from the start, or waits for a `load` step.
        loaded: bool = drawn(flag()).or(true),
        /// The share of a segment that takes memory. The rest is mapped from disk.
        resident_fraction: f64 = drawn(share()).or(1.0),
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
    pub(crate) fn from_table(table: &Node, number: usize) -> Result<Self> {
        let fields = Fields::new(table, "[[collection]]", Format::Scenario, describe)?;
        let keys: CollectionKeys = Fields { number, ..fields }.read()?;
        let (group, has_resident_fraction) =
            (fields.read::<GroupKeys>()?, fields.has("resident_fraction"));
        let maps_index = group.mmap && !has_resident_fraction;
        let segments = SegmentsPlan::read(fields, keys.shards.most(), maps_index)?;
        Ok(Self { keys, group, segments, has_resident_fraction })
    }

    /// Mere sizes do not tell how much of a segment is its vector index.
    pub(crate) fn is_mapped_by_an_unknown_share(&self) -> bool {
        self.group.mmap && !self.has_resident_fraction && self.segments.shares.is_none()
    }

    /// `draws` are those of the collection called `name`.
    pub(crate) fn draw(&self, name: String, draws: Draws) -> Collection {
        let (segments, places) = self.segments.draw(draws);
        let drawn: Collection = draws.table(&self.keys);
        let resident_fraction =
            drawn.resident_fraction * self.segments.shares.map_or(1.0, |own| own.in_memory);
        Collection { name, segments, places, resident_fraction, ..drawn }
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
