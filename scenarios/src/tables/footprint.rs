//! What a collection's rows take in memory and on disk, under one release and its settings.
//!
//! An index's size follows Milvus's sizing tool, and Knowhere where the tool leaves something out. A
//! load's estimate follows `querynodev2/segments/segment_loader.go`. The fixed costs are fitted to real
//! Milvus 2.3.5, by the trials that `benches/real-sizes` calls `fitted`.

use shardstorm_types::settings::Warmup;
use shardstorm_types::{AutoIndex, Behavior, Bytes, LoadReserve, MilvusSettings, TieredStorage};

use super::vectors::{Field, Metric, Precision, VectorIndex, VectorType, Vectors};
use crate::limits::{self, SMALLEST_SEGMENT};

const MIB: f64 = 1_048_576.0;
/// Each row's key, timestamp and ids, and the index of the keys.
const ROW_OVERHEAD: f64 = 72.0;
/// What a row takes beside that when its fields can be evicted. It is fitted to the one published figure,
/// 12 GB for 100 million rows, in Milvus's announcement of tiered storage.
const CACHE_ROW_OVERHEAD: f64 = 40.0;
const SEGMENT_OVERHEAD: f64 = 0.085 * MIB;
const DELEGATOR_OVERHEAD: f64 = 0.65 * MIB;
/// What the other roles of a standalone keep for each shard, and for each segment.
const STANDALONE_SHARD_OVERHEAD: f64 = 0.1 * MIB;
const STANDALONE_SEGMENT_OVERHEAD: f64 = 0.15 * MIB;
pub(super) const GROWING_OVERHEAD: Bytes = Bytes(100 << 10);
/// A delegator has a bloom filter of every sealed row's key.
const FILTER_BYTES: f64 = 1.8;
/// Of the row's overhead, what a load's estimate counts.
const ESTIMATED_ROW_BYTES: f64 = 32.0;
/// What the load of an index that stays on disk reserves at least.
const LOAD_BUFFER: f64 = 128.0 * MIB;
/// The estimate allows for an interim index on vectors that have no other.
const INTERIM_INDEX: f64 = 1.15;
/// Of what is mapped from disk and yet searched, the sizing tool counts this share as memory.
const MAPPED_SHARE: f64 = 0.1;
/// `indexCoord.segment.minSegmentNumRowsToEnableIndex`.
const FEWEST_INDEXED_ROWS: f64 = 1024.0;
/// Knowhere lowers `nlist` until each cluster has this many rows.
const ROWS_PER_CLUSTER: f64 = 39.0;
/// Faiss does without a larger table.
const LARGEST_TABLE: f64 = 2048.0 * MIB;
/// DiskANN reads whole sectors, and lays no vector across two.
const SECTOR_BYTES: f64 = 4096.0;
/// So that a sparse field of unknown size can run at all.
pub(crate) const GUESSED_NONZEROS: u32 = 100;

/// All that sizes depend on beside the collection.
pub(crate) struct Rules {
    pub(crate) behavior: Behavior,
    pub(crate) settings: MilvusSettings,
    pub(crate) load_peak: f64,
    pub(crate) is_standalone: bool,
}

/// A collection's segments, which are all alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Footprint {
    pub segments: u32,
    pub segment: Parts,
    pub(super) delegator: Bytes,
    /// The raw data of a segment that is full.
    pub full_segment: Bytes,
    pub is_on_disk: bool,
}

/// Of one segment, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Parts {
    pub memory: f64,
    /// What searches want of the mapped files. Runs count it as memory, although admission does not.
    pub page_cache: f64,
    pub disk: f64,
    /// What Milvus's sizing tool counts for the indexes, and for the other fields.
    pub indexes_by_tool: f64,
    pub scalars_by_tool: f64,
    /// What the load does not fetch.
    pub(super) deferred: f64,
    /// What the load reserves: in proportion to the segment, and whatever its size.
    pub(super) estimate: f64,
    pub(super) buffer: f64,
}

/// What one segment's index takes, in bytes.
struct IndexSize {
    /// The part that grows with the rows, which is all that the sizing tool counts.
    of_rows: f64,
    /// Centroids and code books.
    once: f64,
    /// It is built during the load, so no estimate knows of it.
    table: f64,
    disk: f64,
    /// If it cannot give the vectors back, a node has them beside it.
    has_vectors: bool,
}

impl Rules {
    fn is_tiered(&self) -> bool {
        self.behavior.tiered_storage == TieredStorage::On
    }

    fn defers(&self, warmup: Warmup) -> bool {
        self.is_tiered() && warmup != Warmup::Sync
    }

    fn reserve_factor(&self) -> f64 {
        self.behavior.load_reserve.factor(self.load_peak)
    }
}

impl Footprint {
    /// In memory and on disk together.
    pub(super) fn segment_size(&self) -> Bytes {
        Bytes((self.segment.resident() + self.segment.disk) as u64).max(SMALLEST_SEGMENT)
    }
}

impl Parts {
    pub(super) fn resident(&self) -> f64 {
        self.memory + self.page_cache
    }

    /// Returns how much of it counts as memory.
    fn add_searched(&mut self, bytes: f64, is_mapped: bool, is_deferred: bool) -> f64 {
        self.add(bytes, is_mapped, is_deferred);
        if !is_mapped {
            return bytes;
        }
        // The page cache holds a copy of what is on disk, so no load fetches it.
        self.page_cache += bytes * MAPPED_SHARE;
        self.deferred += bytes * MAPPED_SHARE;
        bytes * MAPPED_SHARE
    }

    fn add(&mut self, bytes: f64, is_mapped: bool, is_deferred: bool) {
        *(if is_mapped { &mut self.disk } else { &mut self.memory }) += bytes;
        self.deferred += if is_deferred { bytes } else { 0.0 };
    }

    /// A cache takes whatever memory is free and gives it back on demand, so it decides no load.
    fn into_cache(self) -> Self {
        let disk = self.resident() + self.disk;
        Self { memory: 0.0, page_cache: 0.0, disk, estimate: 0.0, buffer: 0.0, ..self }
    }
}

impl Vectors {
    fn is_on_disk(&self) -> bool {
        self.fields
            .iter()
            .all(|field| matches!(field.index, VectorIndex::Diskann | VectorIndex::Aisaq))
    }

    fn full_segment(&self, Rules { settings, .. }: &Rules) -> Bytes {
        let mib = if self.is_on_disk() {
            settings.disk_segment_max_mib
        } else {
            settings.segment_max_mib
        };
        self.keys.max_segment_size.unwrap_or(Bytes::mib(mib.into()))
    }

    /// Milvus cuts segments by their raw size, whatever the index makes of that. No two partitions or
    /// shards share one.
    pub(super) fn segments(&self, (shards, partitions): (u32, u32), rules: &Rules) -> f64 {
        let row = self.fields.iter().map(Field::raw_bytes).sum::<f64>()
            + f64::from(self.keys.scalar_bytes);
        let of_partition =
            self.rows * row / f64::from(partitions) / self.full_segment(rules).0 as f64;
        (of_partition.ceil().max(shards.into()) * f64::from(partitions)).min(self.rows)
    }

    pub(super) fn footprint(&self, (shards, partitions): (u32, u32), rules: &Rules) -> Footprint {
        let segments = self.segments((shards, partitions), rules).min(limits::SEGMENTS.into());
        let (rows, mut segment) = (self.rows / segments, Parts::default());
        for field in &self.fields {
            self.add_field(field.as_built(rules.behavior.auto_index), rows, rules, &mut segment);
        }
        let (scalars, is_mapped) =
            (rows * f64::from(self.keys.scalar_bytes), self.keys.mmap_scalars);
        let is_deferred = rules.defers(rules.settings.scalar_field_warmup);
        segment.scalars_by_tool = segment.add_searched(scalars, is_mapped, is_deferred);
        segment.estimate += if is_mapped { 0.0 } else { scalars * rules.reserve_factor() };
        if rules.behavior.evicts(&rules.settings) {
            segment = segment.into_cache();
            segment.memory += rows * CACHE_ROW_OVERHEAD;
        }
        segment.memory += rows * ROW_OVERHEAD + SEGMENT_OVERHEAD;
        segment.estimate += rows * ESTIMATED_ROW_BYTES;
        let mut of_shard = DELEGATOR_OVERHEAD + self.rows * FILTER_BYTES / f64::from(shards);
        if rules.is_standalone {
            of_shard += STANDALONE_SHARD_OVERHEAD
                + STANDALONE_SEGMENT_OVERHEAD * segments / f64::from(shards);
        }
        Footprint {
            segments: segments as u32,
            segment,
            delegator: Bytes(of_shard as u64),
            full_segment: self.full_segment(rules),
            is_on_disk: self.is_on_disk(),
        }
    }

    fn add_field(&self, field: Field, rows: f64, rules: &Rules, parts: &mut Parts) {
        let (raw, settings) = (rows * field.raw_bytes(), &rules.settings);
        let maps_raw = self.keys.mmap_vectors.unwrap_or(settings.maps_vectors);
        let defers_index = rules.defers(settings.vector_index_warmup);
        let Some(index) = field.index_size(rows).filter(|_| rows >= FEWEST_INDEXED_ROWS) else {
            // These stand in for an index, so they are fetched when one would be.
            parts.add_searched(raw, maps_raw, defers_index);
            parts.indexes_by_tool += raw;
            parts.estimate += raw * (INTERIM_INDEX + if maps_raw { 0.0 } else { 1.0 });
            return;
        };
        let (file, is_on_disk) = (index.of_rows + index.once, index.disk > 0.0);
        let is_mapped = self.maps_indexes && !is_on_disk;
        parts.indexes_by_tool += parts.add_searched(index.of_rows, is_mapped, defers_index);
        parts.add(index.once, false, defers_index);
        parts.add(index.table, false, true);
        parts.add(index.disk, true, defers_index);
        let estimate = match (is_on_disk, is_mapped) {
            (true, _) => index.disk / 4.0,
            (_, true) => 0.0,
            _ => file * rules.reserve_factor(),
        };
        parts.estimate += estimate;
        if (is_on_disk || is_mapped) && rules.behavior.load_reserve != LoadReserve::Size {
            parts.buffer += (LOAD_BUFFER - estimate).max(0.0);
        }
        if !index.has_vectors && field.metric != Metric::Bm25 {
            // Before tiered storage they are in the chunk cache, which is mapped and filled on demand.
            let is_mapped = self.keys.mmap_vectors.unwrap_or(maps_raw || !rules.is_tiered());
            parts.add(
                raw,
                is_mapped,
                !rules.is_tiered() || rules.defers(settings.vector_field_warmup),
            );
            parts.estimate += if is_mapped { 0.0 } else { raw };
        }
    }
}

impl Precision {
    fn bytes(self) -> f64 {
        match self {
            Self::Sq4u => 0.5,
            Self::Sq6 => 0.75,
            Self::Sq8 => 1.0,
            Self::Fp16 | Self::Bf16 => 2.0,
            Self::Fp32 => 4.0,
        }
    }
}

impl VectorType {
    pub fn bytes_per_dimension(self) -> f64 {
        match self {
            Self::Float32 => 4.0,
            Self::Float16 | Self::Bfloat16 => 2.0,
            Self::Int8 => 1.0,
            Self::Binary => 0.125,
            // A value and its place.
            Self::Sparse => 8.0,
        }
    }
}

impl Field {
    fn dimensions(&self) -> f64 {
        self.dim.unwrap_or(GUESSED_NONZEROS).into()
    }

    fn raw_bytes(&self) -> f64 {
        self.dimensions() * self.vector_type.bytes_per_dimension()
    }

    /// `AUTOINDEX` becomes what `autoIndex.params` has by default.
    fn as_built(self, auto_index: AutoIndex) -> Self {
        use VectorIndex as V;
        match (self.index, self.vector_type, auto_index) {
            (V::Autoindex, VectorType::Binary, _) => {
                Self { index: V::BinIvfFlat, nlist: 1024, ..self }
            }
            (V::Autoindex, VectorType::Sparse, _) => Self { index: V::SparseInvertedIndex, ..self },
            (V::Autoindex, VectorType::Int8, _) | (V::Autoindex, _, AutoIndex::Hnsw) => {
                Self { index: V::Hnsw, links: 18, ..self }
            }
            (V::Autoindex, ..) => {
                let (sq_type, refine_type) = (Precision::Sq4u, Some(Precision::Fp16));
                Self { index: V::HnswSq, links: 18, sq_type, refine_type, ..self }
            }
            _ => self,
        }
    }

    /// `None` if Milvus builds nothing.
    fn index_size(&self, rows: f64) -> Option<IndexSize> {
        use VectorIndex as V;
        let stored_as = match self.index {
            V::Hnsw | V::BinIvfFlat | V::SparseInvertedIndex | V::SparseWand => self.vector_type,
            // Knowhere converts 16-bit floats to 32 bits before it builds the others. For DiskANN
            // only some releases do, and this is the safe choice.
            _ => VectorType::Float32,
        };
        let (dimensions, codes) = (self.dimensions(), f64::from(self.codes));
        let row = dimensions * stored_as.bytes_per_dimension();
        let clusters = f64::from(self.nlist).min((rows / ROWS_PER_CLUSTER).floor());
        // Each vector has 2M links of 4 bytes, and each code picks one of 256 parts of a vector.
        let (graph, centroids, code_book) =
            (8.0 * f64::from(self.links), clusters * row, 256.0 * row);
        let (each_row, once, has_vectors) = match self.index {
            V::Flat | V::BinFlat => return None,
            V::IvfFlat | V::BinIvfFlat => (row, centroids, true),
            V::IvfSq8 => (dimensions, centroids, false),
            V::IvfPq => (codes, centroids + code_book, false),
            V::IvfRabitq => (dimensions / 8.0, centroids, false),
            V::Scann if self.with_raw_data => (row * 9.0 / 8.0, centroids, true),
            V::Scann => (row / 8.0, centroids, false),
            V::Hnsw | V::Autoindex => (row + graph, 0.0, true),
            V::HnswSq => (dimensions * self.sq_type.bytes() + graph, 0.0, false),
            V::HnswPq => (codes + graph, code_book, false),
            V::Diskann => (row / 4.0, 0.0, self.metric != Metric::Ip),
            V::Aisaq => (0.0, code_book, self.metric != Metric::Ip),
            V::SparseInvertedIndex | V::SparseWand => (row, 0.0, false),
        };
        let refining = self.refine_type.map_or(0.0, |precision| dimensions * precision.bytes());
        let table = clusters * codes * 256.0 * 4.0;
        let has_table =
            self.index == V::IvfPq && self.metric == Metric::L2 && table <= LARGEST_TABLE;
        let on_disk = match self.index {
            V::Diskann | V::Aisaq => {
                in_sectors(row + 4.0 * f64::from(self.max_degree + 1)) + row / 8.0
            }
            _ => 0.0,
        };
        Some(IndexSize {
            of_rows: rows * (each_row + refining),
            once,
            table: if has_table { table } else { 0.0 },
            disk: rows * on_disk,
            has_vectors: has_vectors || self.refine_type == Some(Precision::Fp32),
        })
    }
}

/// What a vector with its links takes, with its part of the sector's unused end.
fn in_sectors(bytes: f64) -> f64 {
    match (SECTOR_BYTES / bytes).floor() {
        0.0 => (bytes / SECTOR_BYTES).ceil() * SECTOR_BYTES,
        in_one => SECTOR_BYTES / in_one,
    }
}
