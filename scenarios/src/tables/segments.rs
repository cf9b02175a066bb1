//! The segments with which a collection begins.
//!
//! A scenario gives them in one of three ways: a number and a range of sizes, a list, or the
//! vectors that they hold. A case always lists them.

use shardstorm_types::Bytes;

use super::footprint::Rules;
use super::vectors::{self, Vectors};
use crate::drawn::{Drawn, Draws};
use crate::error::Result;
use crate::keys::fields::at_most;
use crate::keys::forms::{count, list, list_schema, size};
use crate::keys::ranges::drawn;
use crate::keys::{Fields, Form, Format, KeyList, Keys, Pairs, keys};
use crate::limits::{self, SMALLEST_SEGMENT};
use crate::syntax;

const LIST: &str = "segment_list";
/// A case's shorter form of the list, for segments that have no place.
const SIZES: &str = "segment_sizes";
const SIZES_PER_LINE: usize = 6;

keys! {
    pub(crate) struct SegmentKeys {
        /// Sealed segments at the start, over all shards.
        count("segments"): Drawn<u32> = drawn(count(0, limits::SEGMENTS)).or(100),
        /// Drawn for each segment. Scalar indexes come on top.
        size("segment_size"): Drawn<Bytes> = drawn(size(SMALLEST_SEGMENT))
            .or(Drawn::between(Bytes::mib(64), Bytes::mib(256))),
    }
}

keys! {
    struct ListedSegment {
        size: Bytes = size(SMALLEST_SEGMENT).required(),
        /// The shard that has it, counted from 1.
        shard: Option<u32> = count(1, limits::SHARDS).optional(),
        /// The QueryNodes on which the first load puts its copies.
        nodes: Vec<u32> = list(count(1, limits::NODES)).or(Vec::new()),
    }
}

/// Where a segment begins. What it leaves out is chosen as for any other segment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub shard: Option<u32>,
    /// The numbers of the QueryNodes that hold its copies.
    pub nodes: Vec<u32>,
}

type Segments = (Vec<Bytes>, Vec<Place>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SegmentsPlan {
    /// With a list, these are its length and the range of its sizes.
    pub(crate) keys: SegmentKeys,
    pub(crate) list: Option<Segments>,
    /// With these, each release has its own sizes, and `keys` only bound them.
    pub(crate) vectors: Option<Vectors>,
}

pub(super) fn describe(keys: &mut KeyList) {
    keys.add(LIST, || list_schema(KeyList::schema(ListedSegment::describe)));
    match keys.format {
        Format::Case => keys.add(SIZES, || sizes().schema()),
        Format::Scenario => {
            SegmentKeys::describe(keys);
            vectors::describe(keys);
        }
    }
}

pub(crate) fn sizes() -> impl Form<Value = Vec<Bytes>> {
    list(size(SMALLEST_SEGMENT))
}

impl SegmentsPlan {
    pub(super) fn read(
        fields: Fields<'_>,
        (shards, partitions): (u32, u32),
        maps_index: bool,
        rules: &Rules,
    ) -> Result<Self> {
        let given = |names: Vec<&'static str>| names.into_iter().find(|name| fields.has(name));
        let by_count = given(KeyList::names(fields.format, SegmentKeys::describe));
        let by_vectors = given(KeyList::names(fields.format, vectors::describe));
        let mut ways = [by_count, given(vec![LIST]), by_vectors].into_iter().flatten();
        if let (Some(one), Some(other)) = (ways.next(), ways.next()) {
            let message = format!("`{one}` and `{other}` each describe the segments; keep one way");
            return Err(fields.problem(&[other], message));
        }
        let (mut keys, list) = (fields.read::<SegmentKeys>()?, read_list(fields, shards)?);
        let mut vectors = None;
        if let Some((sizes, _)) = &list {
            keys.count = (sizes.len() as u32).into();
            if let Some((&low, &high)) = sizes.iter().min().zip(sizes.iter().max()) {
                keys.size = Drawn::between(low, high);
            }
        } else if by_vectors.is_some() {
            let described = vectors.insert(Vectors::read(fields, maps_index)?);
            let (count, limit) =
                (described.segments((shards, partitions), rules), limits::SEGMENTS);
            if count > limit.into() {
                let message = format!("this makes {count} segments, past the limit of {limit}");
                return Err(fields.problem(&["rows"], message));
            }
            let sized = described.footprint((shards, partitions), rules);
            keys = SegmentKeys { count: sized.segments.into(), size: sized.segment_size().into() };
        }
        Ok(Self { keys, list, vectors })
    }

    pub(super) fn draw(&self, draws: Draws) -> Segments {
        self.list.clone().unwrap_or_else(|| {
            let count = draws.value("segments", &self.keys.count);
            (draws.values("segment_size", &self.keys.size, count), Vec::new())
        })
    }

    /// The size of all the segments together, on the worst draw.
    pub(crate) fn most_bytes(&self) -> f64 {
        match &self.list {
            Some((sizes, _)) => sizes.iter().map(|size| size.0 as f64).sum(),
            None => f64::from(self.keys.count.most()) * self.keys.size.most().0 as f64,
        }
    }
}

fn read_list(collection: Fields<'_>, shards: u32) -> Result<Option<Segments>> {
    let Some(list) = collection.get(LIST) else { return Ok(None) };
    let names = KeyList::names(Format::Scenario, ListedSegment::describe);
    let read = |table| {
        // An entry is the same in a scenario and in a case.
        let fields = Fields::with_keys(table, "a segment", Format::Scenario, &names)?;
        fields.value("shard", count(1, shards))?;
        let ListedSegment { size, shard, nodes } = fields.read()?;
        Ok((size, Place { shard, nodes }))
    };
    let entries = at_most(list.list()?, limits::SEGMENTS, "segments")?;
    entries.iter().map(read).collect::<Result<_>>().map(Some)
}

pub(super) fn read_from_case(fields: Fields<'_>, shards: u32) -> Result<Segments> {
    if fields.has(LIST) && fields.has(SIZES) {
        return Err(fields.problem(&[LIST], format!("`{SIZES}` has listed the segments already")));
    }
    match read_list(fields, shards)? {
        Some(segments) => Ok(segments),
        None => Ok((fields.required(SIZES, sizes())?, Vec::new())),
    }
}

pub(super) fn write(segments: &[Bytes], places: &[Place], out: &mut Pairs) {
    if !places.is_empty() {
        return out.put(LIST, segment_list(segments.iter().copied().zip(places)));
    }
    let written: Vec<_> = segments.iter().copied().map(syntax::size).collect();
    if written.len() <= SIZES_PER_LINE {
        return out.put(SIZES, syntax::list(written.into_iter()));
    }
    let lines = written.chunks(SIZES_PER_LINE).map(|line| format!("  {},\n", line.join(", ")));
    out.put(SIZES, format!("[\n{}]", lines.collect::<String>()));
}

/// The value of `segment_list`, with one segment on each line.
pub fn segment_list<'a>(segments: impl Iterator<Item = (Bytes, &'a Place)>) -> String {
    let lines = segments.map(|(bytes, Place { shard, nodes })| {
        let shard = shard.map(|shard| format!(", shard = {shard}")).unwrap_or_default();
        let nodes = if nodes.is_empty() { String::new() } else { format!(", nodes = {nodes:?}") };
        format!("  {{ size = {}{shard}{nodes} }},\n", syntax::size(bytes))
    });
    format!("[\n{}]", lines.collect::<String>())
}
