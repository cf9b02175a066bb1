//! Joins the lists of segments and of nodes into one cluster.
//!
//! The files were taken at different times, so a segment may be in one and not in another.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_scenarios::limits::SMALLEST_SEGMENT;
use shardstorm_scenarios::schedule::Place;
use shardstorm_types::{Bytes, ResourceGroup};

use crate::description::Index;
use crate::facts::{Facts, Group, Listing, NodeFacts, Row, Source};
use crate::{Options, ids};

/// Knowhere takes this share of the files' size as memory.
const DISKANN_IN_MEMORY: f64 = 0.25;

#[derive(Debug, Default)]
pub(crate) struct Layout {
    /// Whether some node has both a delegator and sealed segments.
    pub(crate) has_delegators_on_workers: bool,
    /// Empty if no file lists the nodes.
    pub(crate) groups: Vec<Group>,
    pub(crate) collections: Vec<Collection>,
    /// For each QueryNode that reports its use, by number: that use, and the size of its segments.
    pub(crate) usage: Vec<(u32, Bytes, Bytes)>,
    pub(crate) notes: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Collection {
    /// The id that the files use.
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) shards: Option<u32>,
    pub(crate) replicas: u32,
    pub(crate) replica_nodes: Vec<Vec<u32>>,
    pub(crate) resource_groups: Vec<ResourceGroup>,
    /// `None` unless every segment has its rows.
    pub(crate) rows: Option<u64>,
    /// Whether some size rests only on what DataCoord stores.
    pub(crate) is_rough: bool,
    /// Whether the sizes have indexes in them whose kind nobody has named.
    pub(crate) has_unnamed_indexes: bool,
    /// Below 1 only for an index on disk.
    pub(crate) resident_fraction: f64,
    /// Either every segment has a size, or none has.
    pub(crate) segments: Vec<(Option<Bytes>, Place)>,
}

/// All that the files say of each segment's size.
pub(crate) struct Sizes {
    /// By id, and by collection too where the id is one of `reused_ids`.
    by_id: BTreeMap<(u64, String), Row>,
    reused_ids: BTreeSet<u64>,
    /// Whether the indexes are DiskANN's. `None` if nothing names them.
    is_on_disk: Option<bool>,
    bytes_per_row: Option<u64>,
}

impl Sizes {
    pub(crate) fn new(facts: &Facts, options: &Options) -> Self {
        let mut listings: Vec<_> = facts.listings.iter().collect();
        listings.sort_by_key(|listing| (listing.source != Source::Table, listing.source));
        let (mut by_id, reused_ids) = (BTreeMap::<_, Row>::new(), ids::reused(&facts.listings));
        for row in listings.into_iter().flat_map(|listing| &listing.rows) {
            let Some(known) = identity(row, &reused_ids).map(|key| by_id.entry(key).or_default())
            else {
                continue;
            };
            known.size = known.size.or(row.size);
            known.raw_size = known.raw_size.or(row.raw_size);
            known.rows = known.rows.or(row.rows);
            known.index_size = known.index_size.max(row.index_size);
            known.channel = known.channel.take().or(row.channel.clone());
        }
        let stated =
            options.data.index.clone().map(|name| Index { name, ..Index::default() }.is_on_disk());
        let is_on_disk = stated.or(facts.catalogue.is_on_disk());
        Self { by_id, reused_ids, is_on_disk, bytes_per_row: options.bytes_per_row }
    }

    fn joined<'a>(&'a self, row: &'a Row) -> &'a Row {
        identity(row, &self.reused_ids).and_then(|key| self.by_id.get(&key)).unwrap_or(row)
    }

    pub(crate) fn of(&self, row: &Row) -> Option<Bytes> {
        let row = self.joined(row);
        let by_rows =
            self.bytes_per_row.zip(row.rows).map(|(each, rows)| Bytes(each.saturating_mul(rows)));
        // A node's own figure never has the indexes. DataCoord's has the raw vectors, which an index replaces.
        let indexes = row.index_size + self.on_disk(row).scaled(DISKANN_IN_MEMORY);
        let stored = row.raw_size.map(|raw| if indexes > Bytes::ZERO { indexes } else { raw });
        let size = by_rows.or(row.size.map(|size| size + indexes)).or(stored);
        size.map(|size| size.max(SMALLEST_SEGMENT))
    }

    fn on_disk(&self, row: &Row) -> Bytes {
        let is_on_disk = self.is_on_disk == Some(true) && self.bytes_per_row.is_none();
        if is_on_disk { self.joined(row).index_size } else { Bytes::ZERO }
    }
}

/// Files name a collection by its id, by its name or not at all, so it counts only where it must.
fn identity(row: &Row, reused_ids: &BTreeSet<u64>) -> Option<(u64, String)> {
    let id = row.id?;
    Some((id, if reused_ids.contains(&id) { row.collection.clone() } else { String::new() }))
}

/// The snapshots of the distribution, the oldest first.
pub(crate) fn snapshots(facts: &Facts) -> Vec<&Listing> {
    let mut dists: Vec<_> =
        facts.listings.iter().filter(|listing| listing.source == Source::Dist).collect();
    dists.sort_by_key(|dist| (dist.version, dist.rows.iter().map(|row| row.id).max()));
    dists
}

/// Each collection's loaded segments, each once and with all its holders.
fn loaded<'a>(facts: &'a Facts, sizes: &Sizes) -> BTreeMap<&'a str, Vec<Row>> {
    let (snapshots, mut chosen) = (snapshots(facts), BTreeMap::<&str, Vec<Row>>::new());
    let mut others: Vec<_> =
        facts.listings.iter().filter(|listing| listing.source != Source::Dist).collect();
    others.sort_by_key(|listing| listing.source);
    let knows_loads =
        !snapshots.is_empty() || others.iter().any(|listing| listing.source != Source::DataCoord);
    // DataCoord also lists the collections that are not loaded.
    others.retain(|listing| !knows_loads || listing.source != Source::DataCoord);
    // Two targets or two snapshots list the same segments, so only the best one is used.
    // Several CSV tables are taken to be parts of one list.
    let mut known = BTreeSet::new();
    let tiers = snapshots.iter().rev().map(std::slice::from_ref);
    for tier in
        tiers.chain(others.chunk_by(|a, b| a.source == b.source && a.source == Source::Table))
    {
        let mut found = BTreeMap::<&str, (Vec<Row>, BTreeMap<u64, usize>)>::new();
        for row in tier.iter().flat_map(|listing| &listing.rows) {
            let (rows, places) = found.entry(&row.collection).or_default();
            let place = row.id.map(|id| *places.entry(id).or_insert(rows.len()));
            match place.and_then(|at| rows.get_mut(at)) {
                Some(earlier) => earlier.nodes.extend(&row.nodes),
                None => rows.push(row.clone()),
            }
        }
        let mut added = Vec::new();
        // Those with no collection come last, since they may repeat the others.
        for (collection, (mut rows, _)) in found.into_iter().rev() {
            if collection.is_empty() {
                known.extend(added.drain(..));
            }
            // Another file may have listed these segments, under another name of their collection.
            rows.retain(|row| {
                identity(row, &sizes.reused_ids).is_none_or(|id| !known.contains(&id))
            });
            rows.sort_by_key(|row| row.id);
            if !rows.is_empty() && !chosen.contains_key(collection) {
                added.extend(rows.iter().filter_map(|row| identity(row, &sizes.reused_ids)));
                chosen.insert(collection, rows);
            }
        }
        known.extend(added);
    }
    chosen
}

/// The nodes with delegators, by the newest snapshot of each collection.
fn leaders(facts: &Facts) -> BTreeSet<u64> {
    let mut newest = BTreeMap::new();
    for dist in snapshots(facts) {
        let mut own = BTreeMap::<_, Vec<_>>::new();
        for (collection, _, node) in &dist.channels {
            own.entry(collection).or_default().extend(*node);
        }
        newest.append(&mut own);
    }
    newest.into_values().flatten().collect()
}

/// Where the cluster does not say which nodes stream, they are those that have every delegator and
/// no sealed segment.
fn nodes(facts: &Facts, loaded: &BTreeMap<&str, Vec<Row>>) -> BTreeMap<u64, NodeFacts> {
    let holders: BTreeSet<_> =
        loaded.values().flatten().flat_map(|row| row.nodes.iter().copied()).collect();
    let leaders = leaders(facts);
    let mut nodes = facts.nodes.clone();
    if nodes.is_empty() {
        let members = facts.replicas.values().flat_map(BTreeMap::values).flatten();
        nodes.extend(
            holders.iter().chain(&leaders).chain(members).map(|&id| (id, NodeFacts::default())),
        );
    }
    if !holders.is_empty() && holders.is_disjoint(&leaders) && facts.is_from_2_6() {
        // One that has no delegator just now is known by its size.
        let sizes = |ids: &BTreeSet<u64>| -> BTreeSet<_> {
            ids.iter().filter_map(|id| Some(nodes.get(id)?.size)).collect()
        };
        let streaming = &sizes(&leaders) - &sizes(&holders);
        for (id, node) in &mut nodes {
            node.is_streaming |= leaders.contains(id) || streaming.contains(&node.size);
        }
    }
    nodes
}

pub(crate) fn layout(facts: &Facts, sizes: &Sizes, options: &Options) -> Layout {
    let (loaded, mut layout) = (loaded(facts, sizes), Layout::default());
    let mut nodes: Vec<_> = nodes(facts, &loaded).into_iter().collect();
    let (leaders, holders) = (leaders(facts), loaded.values().flatten().flat_map(|row| &row.nodes));
    layout.has_delegators_on_workers = holders.into_iter().any(|node| leaders.contains(node));
    let kind =
        |(id, node): &(u64, NodeFacts)| (node.is_streaming, facts.node_groups.get(id), node.size);
    nodes.sort_by_key(|own| (kind(own), own.0));
    let workers = nodes.iter().filter(|(_, node)| !node.is_streaming);
    let numbers: BTreeMap<_, _> = workers.clone().map(|(id, _)| *id).zip(1..).collect();
    for same in nodes.chunk_by(|one, other| kind(one) == kind(other)) {
        let (is_streaming, group, size) = kind(&same[0]);
        let (nodes, resource_group) = (Some(same.len() as u32), group.cloned().unwrap_or_default());
        layout.groups.push(Group { is_streaming, nodes, size, resource_group, ..Group::default() });
    }
    let mut name_counts = BTreeMap::<&str, usize>::new();
    facts.collection_names.values().for_each(|name| *name_counts.entry(name).or_default() += 1);
    for (&id, rows) in &loaded {
        // Collections of two databases may have the same name. Those go by their ids.
        let name = match facts.collection_names.get(id) {
            Some(name) if name_counts[name.as_str()] == 1 => name,
            _ if id.is_empty() => "segments",
            _ => id,
        };
        let mut collection = collection(id, name, rows, facts, sizes, &numbers, &mut layout.notes);
        if collection.replicas == 0 {
            collection.replicas =
                options.data.replicas.or(facts.configured_replicas()).unwrap_or(1);
        }
        layout.collections.push(collection);
    }
    let mut held = BTreeMap::<u32, Bytes>::new();
    for each in &layout.collections {
        for (size, place) in
            each.segments.iter().filter_map(|(size, place)| Some(((*size)?, place)))
        {
            for &node in &place.nodes {
                *held.entry(node).or_default() += size.scaled(each.resident_fraction);
            }
        }
    }
    let usage =
        workers.filter_map(|(id, node)| Some((numbers[id], node.usage?, *held.get(&numbers[id])?)));
    layout.usage = usage.collect();
    layout
}

/// Its `replicas` are 0 if no file says where its segments are.
fn collection(
    id: &str,
    name: &str,
    rows: &[Row],
    facts: &Facts,
    sizes: &Sizes,
    numbers: &BTreeMap<u64, u32>,
    notes: &mut Vec<String>,
) -> Collection {
    let listed = facts.listings.iter().flat_map(|listing| {
        let from_first = listing.channels.range((id.to_owned(), String::new(), None)..);
        from_first.take_while(|channel| channel.0 == id)
    });
    let of_rows = rows.iter().filter_map(|row| sizes.joined(row).channel.as_ref());
    let channels = of_rows.chain(listed.map(|c| &c.1));
    // Shorter names first puts shard 2 before shard 10.
    let channels: BTreeSet<_> = channels.map(|name| (name.len(), name)).collect();
    let shards: BTreeMap<_, _> = channels.iter().map(|&(_, name)| name).zip(1..).collect();
    let numbered = |ids: &mut dyn Iterator<Item = &u64>| {
        let sorted: BTreeSet<_> = ids.filter_map(|id| numbers.get(id).copied()).collect();
        Vec::from_iter(sorted)
    };
    let measured: Vec<_> =
        rows.iter().filter_map(|row| Some((sizes.of(row)?, sizes.joined(row).rows))).collect();
    let counted = measured.iter().filter_map(|&(size, rows)| Some((size.0 as f64, rows? as f64)));
    let (bytes, count) = counted.fold((0.0, 0.0), |sum, each| (sum.0 + each.0, sum.1 + each.1));
    let mean =
        measured.iter().map(|each| each.0).sum::<Bytes>().0.checked_div(measured.len() as u64);
    let estimate = |row: &Row| {
        let rows = sizes.joined(row).rows.filter(|_| count > 0.0);
        let by_rows = rows.map(|rows| (rows as f64 * bytes / count) as u64);
        Some(Bytes(by_rows.or(mean)?).max(SMALLEST_SEGMENT))
    };
    if (1..rows.len()).contains(&measured.len()) {
        notes.push(format!(
            "{} segments of {name} have no size, and are sized like the others",
            rows.len() - measured.len()
        ));
    }
    let mut segments = Vec::with_capacity(rows.len());
    for row in rows {
        let shard = sizes.joined(row).channel.as_ref().and_then(|name| shards.get(name).copied());
        let place = Place { shard, nodes: numbered(&mut row.nodes.iter()) };
        segments.push((sizes.of(row).or_else(|| estimate(row)), place));
    }
    let replicas = facts.replicas.get(id).into_iter().flat_map(BTreeMap::values);
    let mut replica_nodes: Vec<_> = replicas.map(|nodes| numbered(&mut nodes.iter())).collect();
    // A segment that is being moved has one copy more, so the median is taken.
    let mut copies: Vec<_> = segments.iter().map(|(_, place)| place.nodes.len()).collect();
    copies.sort_unstable();
    let replicas =
        if replica_nodes.is_empty() { copies[(copies.len() - 1) / 2] } else { replica_nodes.len() };
    let members: Vec<_> = replica_nodes.iter().flatten().collect();
    if replicas == 1 || members.iter().collect::<BTreeSet<_>>().len() < members.len() {
        replica_nodes.clear();
    }
    let shards = Some(shards.len() as u32).filter(|&count| count > 0);
    let joined = || rows.iter().map(|row| sizes.joined(row));
    let by_files = sizes.bytes_per_row.is_none();
    let all: Bytes = segments.iter().filter_map(|(size, _)| *size).sum();
    let on_disk: Bytes = rows.iter().map(|row| sizes.on_disk(row)).sum();
    Collection {
        resource_groups: facts
            .replica_groups
            .get(id)
            .into_iter()
            .flat_map(BTreeMap::values)
            .cloned()
            .collect(),
        rows: joined().try_fold(0, |sum: u64, row| Some(sum.saturating_add(row.rows?))),
        is_rough: by_files && joined().any(|row| row.size.is_none() && row.raw_size.is_some()),
        has_unnamed_indexes: by_files
            && sizes.is_on_disk.is_none()
            && joined().any(|row| row.index_size > Bytes::ZERO),
        resident_fraction: 1.0 - (on_disk.0 as f64 / all.0.max(1) as f64).min(1.0),
        id: id.to_owned(),
        name: name.to_owned(),
        shards,
        replicas: replicas as u32,
        replica_nodes,
        segments,
    }
}
