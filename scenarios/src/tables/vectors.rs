//! Sizes a collection from its vectors, by the formulas of Milvus's sizing tool.
//!
//! The tool knows only float32, and not every index. The rest follows Knowhere, Milvus's index library.

use shardstorm_types::Bytes;
use strum::{Display, EnumString, VariantNames};

use crate::error::Result;
use crate::keys::forms::{count, flag, form, name, size, text, whole_number_of};
use crate::keys::{Fields, Form, keys};
use crate::limits::{self, SMALLEST_SEGMENT};

/// Milvus's `proxy.maxDimension`. Binary vectors may have eight times as many.
const MOST_DIMENSIONS: u32 = 32_768;
/// Of what is mapped from disk and yet searched, the sizing tool counts this share as memory.
const MAPPED_SHARE: f64 = 0.1;
/// Each row's key, timestamp and ids, and the index of the keys. The sizing tool leaves them out.
/// This and the next are fitted to the nodes that `benches/resident_memory.rs` measures.
/// Without them, the tool's formulas are 55% too low for IVF_PQ.
const ROW_OVERHEAD: f64 = 72.0;
const COLLECTION_OVERHEAD: f64 = 1_048_576.0;
/// DiskANN reads whole sectors, and lays no vector across two.
const SECTOR_BYTES: f64 = 4096.0;

keys! {
    pub(super) struct VectorKeys {
        /// The number of vectors. It goes with `dim` and `vector_index`.
        rows: Option<f64> = whole_number_of("a number of rows", 1.0, 1e15).optional(),
        /// The vectors' dimensions: up to 32,768, or for binary vectors a multiple of 8 up to 262,144.
        dim: Option<u32> = count(1, MOST_DIMENSIONS * 8).optional(),
        vector_type: VectorType = name::<VectorType>("vector type").or(VectorType::Float32),
        index("vector_index"): Option<VectorIndex> = vector_index().optional(),
        /// HNSW's links from each vector.
        links("M"): u32 = count(2, 2048).or(16_u32),
        /// The one-byte codes of each vector in IVF_PQ and HNSW_PQ, by default half of `dim` and 32.
        /// For HNSW, another spelling of `M`.
        links_in_lower_case("m"): Option<u32> = count(2, 2048).optional(),
        /// The clusters of an IVF index.
        nlist: u32 = count(1, 65_536).or(128_u32),
        /// DiskANN's links from each vector.
        max_degree: u32 = count(1, 2048).or(56_u32),
        /// How HNSW_SQ keeps each dimension.
        sq_type: Precision = name::<Precision>("precision").or(Precision::Sq8),
        /// A second, finer copy of the vectors, with which a quantized index reorders its results.
        refine_type: Option<Precision> = name::<Precision>("precision").optional(),
        /// The other fields of each row, in bytes.
        scalar_bytes: u32 = count(0, 1 << 26).or(0_u32),
        /// Whether the raw vectors are mapped from disk, where the index does not hold them itself.
        mmap_vectors: bool = flag().or(true),
        /// Whether the other fields are mapped from disk.
        mmap_scalars: bool = flag().or(false),
        /// Whether SCANN keeps the vectors beside its codes.
        with_raw_data: bool = flag().or(true),
        /// The raw data in one segment.
        max_segment_size: Bytes = size(Bytes::mib(1)).or(Bytes::gib(1)),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE", ascii_case_insensitive)]
pub(super) enum VectorIndex {
    Flat,
    IvfFlat,
    #[strum(serialize = "IVF_SQ8")]
    IvfSq8,
    #[strum(serialize = "IVF_PQ")]
    IvfPq,
    IvfRabitq,
    Scann,
    Hnsw,
    HnswSq,
    HnswPq,
    Diskann,
    Autoindex,
    BinFlat,
    BinIvfFlat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub(super) enum VectorType {
    Float32,
    Float16,
    Bfloat16,
    Int8,
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "UPPERCASE")]
pub(super) enum Precision {
    Sq4u,
    Sq6,
    Sq8,
    Fp16,
    Bf16,
    Fp32,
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

/// The segments of a collection that is described by its vectors.
pub(super) struct VectorSegments {
    pub(super) count: u32,
    /// In memory and on disk together.
    pub(super) size: Bytes,
    pub(super) shares: Shares,
}

/// The parts of a segment that is described by its vectors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shares {
    pub(crate) in_memory: f64,
    /// Of that part, what Milvus's sizing tool counts.
    pub(crate) by_sizing_tool: f64,
}

/// What an index takes, in bytes.
struct IndexSize {
    memory: f64,
    disk: f64,
    /// If it cannot give the vectors back, a node loads them beside it.
    has_vectors: bool,
}

impl VectorType {
    fn bytes_per_dimension(self) -> f64 {
        match self {
            Self::Float32 => 4.0,
            Self::Float16 | Self::Bfloat16 => 2.0,
            Self::Int8 => 1.0,
            Self::Binary => 0.125,
        }
    }

    /// The indexes that Milvus can build on it, as Knowhere's `index_table.h` lists them.
    fn indexes(self) -> &'static [VectorIndex] {
        use VectorIndex as V;
        match self {
            Self::Float32 | Self::Float16 | Self::Bfloat16 => &[
                V::Flat,
                V::IvfFlat,
                V::IvfSq8,
                V::IvfPq,
                V::IvfRabitq,
                V::Scann,
                V::Hnsw,
                V::HnswSq,
                V::HnswPq,
                V::Diskann,
                V::Autoindex,
            ],
            Self::Int8 => &[V::Hnsw, V::HnswSq, V::HnswPq, V::Autoindex],
            Self::Binary => &[V::BinFlat, V::BinIvfFlat, V::Hnsw, V::Autoindex],
        }
    }

    fn check(self, fields: Fields<'_>, index: VectorIndex, dim: u32) -> Result<()> {
        if !self.indexes().contains(&index) {
            let names: Vec<_> = self.indexes().iter().map(|index| format!("`{index}`")).collect();
            return Err(fields
                .problem(&["vector_index"], format!("Milvus has no `{index}` for {self} vectors"))
                .help(format!("change `vector_type`, or choose from {}", names.join(", "))));
        }
        if self != Self::Binary {
            fields.value("dim", count(1, MOST_DIMENSIONS))?;
        } else if !dim.is_multiple_of(8) {
            return Err(fields.problem(&["dim"], "a binary vector's `dim` must be a multiple of 8"));
        }
        Ok(())
    }
}

/// The names are read in any case, so the schema offers them as examples and allows other text.
fn vector_index() -> impl Form<Value = VectorIndex> {
    let names = name("vector index");
    let schema = || {
        let mut schema = text().schema();
        schema["examples"] = VectorIndex::VARIANTS.into();
        schema
    };
    form(move |node| names.read(node), move |index| names.write(index), schema)
}

impl VectorKeys {
    /// With `maps_index`, only a part of the index counts as memory.
    pub(super) fn segments(fields: Fields<'_>, maps_index: bool) -> Result<VectorSegments> {
        let keys: Self = fields.read()?;
        let rows = keys.rows.ok_or_else(|| fields.lacks("rows"))?;
        let dim = keys.dim.ok_or_else(|| fields.lacks("dim"))?;
        let index = keys.index.ok_or_else(|| fields.lacks("vector_index"))?;
        keys.vector_type.check(fields, index, dim)?;
        check_parameters(fields, index)?;
        let raw = rows * f64::from(dim) * keys.vector_type.bytes_per_dimension();
        let scalars = rows * f64::from(keys.scalar_bytes);
        let own = keys.index_size(fields, index, rows, dim)?;
        let overhead = rows * ROW_OVERHEAD + COLLECTION_OVERHEAD;
        let share = |is_mapped, kept| if is_mapped { kept } else { 1.0 };
        // Each part's bytes, and the share of them that is in memory. No search reads raw vectors.
        let parts = [
            (own.memory, share(maps_index && index != VectorIndex::Diskann, MAPPED_SHARE)),
            (own.disk, 0.0),
            (overhead, 1.0),
            (if own.has_vectors { 0.0 } else { raw }, share(keys.mmap_vectors, 0.0)),
            (scalars, share(keys.mmap_scalars, MAPPED_SHARE)),
        ];
        let all: f64 = parts.iter().map(|(bytes, _)| bytes).sum();
        let memory: f64 = parts.iter().map(|(bytes, share)| bytes * share).sum();
        // Milvus cuts segments by their raw size, whatever the index makes of that.
        let segments = ((raw + scalars) / keys.max_segment_size.0 as f64).ceil();
        if segments > limits::SEGMENTS.into() {
            let message =
                format!("this makes {segments} segments, past the limit of {}", limits::SEGMENTS);
            return Err(fields.problem(&["rows"], message));
        }
        let size = Bytes((all / segments) as u64).max(SMALLEST_SEGMENT);
        let by_sizing_tool = 1.0 - overhead / memory;
        let shares = Shares { in_memory: memory / all, by_sizing_tool };
        Ok(VectorSegments { count: segments as u32, size, shares })
    }

    fn index_size(
        &self,
        fields: Fields<'_>,
        index: VectorIndex,
        rows: f64,
        dim: u32,
    ) -> Result<IndexSize> {
        use VectorIndex as V;
        let links = self.links_in_lower_case.filter(|_| index != V::HnswPq && !fields.has("M"));
        // These are the defaults of `autoIndex.params`.
        let (index, links, nlist) = match (index, self.vector_type) {
            (V::Autoindex, VectorType::Binary) => (V::BinIvfFlat, 0, 1024),
            (V::Autoindex, _) => (V::Hnsw, 18, 0),
            _ => (index, links.unwrap_or(self.links), self.nlist),
        };
        let stored_as = match index {
            V::Hnsw | V::BinFlat | V::BinIvfFlat => self.vector_type,
            // Knowhere converts 16-bit floats to 32 bits before it builds the others. For DiskANN
            // only some releases do, and this is the safe choice.
            _ => VectorType::Float32,
        };
        let (dimensions, row) = (f64::from(dim), f64::from(dim) * stored_as.bytes_per_dimension());
        // Each vector has 2M links of 4 bytes, whatever its type.
        let (graph, centroids) = (8.0 * f64::from(links), f64::from(nlist) * row);
        // Each code picks one of 256 parts of a vector.
        let (codes, code_book) = (|usual| self.codes(fields, dim, usual), 256.0 * row);
        let (each_row, once) = match index {
            V::Flat | V::BinFlat => (row, 0.0),
            V::IvfFlat | V::BinIvfFlat => (row, centroids),
            V::IvfSq8 => (dimensions, centroids),
            V::IvfPq => (codes(dim.div_ceil(2))?, centroids + code_book),
            V::IvfRabitq => (dimensions / 8.0, centroids),
            V::Scann if self.with_raw_data => (row * 9.0 / 8.0, 0.0),
            V::Scann => (row / 8.0, 0.0),
            V::Hnsw | V::Autoindex => (row + graph, 0.0),
            V::HnswSq => (dimensions * self.sq_type.bytes() + graph, 0.0),
            V::HnswPq => (codes(dim.min(32))? + graph, code_book),
            V::Diskann => (row / 4.0, 0.0),
        };
        let refining = self.refine_type.map_or(0.0, |precision| dimensions * precision.bytes());
        let on_disk = match index {
            V::Diskann => in_sectors(row + 4.0 * f64::from(self.max_degree + 1)) + row / 8.0,
            _ => 0.0,
        };
        let has_vectors = match index {
            V::Scann => self.with_raw_data,
            V::IvfSq8 | V::IvfPq | V::IvfRabitq | V::HnswSq | V::HnswPq => false,
            _ => true,
        };
        let memory = rows * (each_row + refining) + once;
        Ok(IndexSize { memory, disk: rows * on_disk, has_vectors })
    }

    fn codes(&self, fields: Fields<'_>, dim: u32, usual: u32) -> Result<f64> {
        match self.links_in_lower_case {
            Some(codes) if !dim.is_multiple_of(codes) => {
                Err(fields.problem(&["m"], "this index's `m` must divide `dim`"))
            }
            codes => Ok(codes.unwrap_or(usual).into()),
        }
    }
}

/// What a vector with its links takes, with its part of the sector's unused end.
fn in_sectors(bytes: f64) -> f64 {
    match (SECTOR_BYTES / bytes).floor() {
        0.0 => (bytes / SECTOR_BYTES).ceil() * SECTOR_BYTES,
        in_one => SECTOR_BYTES / in_one,
    }
}

/// Refuses a parameter that belongs to another index.
fn check_parameters(fields: Fields<'_>, index: VectorIndex) -> Result<()> {
    use VectorIndex as V;
    let owners = [
        ("M", &[V::Hnsw, V::HnswSq, V::HnswPq][..]),
        ("m", &[V::Hnsw, V::IvfPq, V::HnswPq]),
        ("nlist", &[V::IvfFlat, V::IvfSq8, V::IvfPq, V::IvfRabitq, V::Scann, V::BinIvfFlat]),
        ("max_degree", &[V::Diskann]),
        ("sq_type", &[V::HnswSq]),
        ("refine_type", &[V::IvfRabitq, V::HnswSq, V::HnswPq]),
        ("with_raw_data", &[V::Scann]),
    ];
    let stray = owners.iter().find(|(key, owners)| fields.has(key) && !owners.contains(&index));
    let Some((key, _)) = stray else { return Ok(()) };
    Err(fields.problem(&[key], format!("this `vector_index` has no `{key}`")))
}
