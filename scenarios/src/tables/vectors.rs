//! The keys that describe a collection by its rows and vector fields. `footprint` sizes it.

use shardstorm_types::Bytes;
use strum::{Display, EnumString, VariantNames};

use crate::error::Result;
use crate::keys::fields::at_most;
use crate::keys::forms::{count, flag, form, list_schema, name, size, text, whole_number_of};
use crate::keys::{Fields, Form, Format, KeyList, Keys, keys};
use crate::limits;

/// Milvus's `proxy.maxDimension`. Binary vectors may have eight times as many.
const MOST_DIMENSIONS: u32 = 32_768;
const FIELDS: &str = "vectors";

keys! {
    pub(crate) struct RowKeys {
        /// The number of rows. It goes with `dim` and `vector_index`, or with `vectors`.
        rows: Option<f64> = whole_number_of("a number of rows", 1.0, 1e15).optional(),
        /// The other fields of each row, in bytes.
        scalar_bytes: u32 = count(0, 1 << 26).or(0_u32),
        /// Whether raw vectors that no index holds are mapped from disk. If not given, as
        /// `queryNode.mmap.vectorField` says.
        mmap_vectors: Option<bool> = flag().optional(),
        /// Whether the other fields are mapped from disk.
        mmap_scalars: bool = flag().or(false),
        /// The raw data in one segment. If not given, as `dataCoord.segment.maxSize` says, or for an
        /// index on disk `diskSegmentMaxSize`.
        max_segment_size: Option<Bytes> = size(Bytes::mib(1)).optional(),
    }
}

keys! {
    struct FieldKeys {
        /// The vectors' dimensions: up to 32,768, or for binary vectors a multiple of 8 up to 262,144.
        dim: Option<u32> = count(1, MOST_DIMENSIONS * 8).optional(),
        vector_type: VectorType = name::<VectorType>("vector type").or(VectorType::Float32),
        /// The values that a sparse vector has on average. Without it, the field's size is unknown.
        nonzeros: Option<u32> = count(1, 1 << 24).optional(),
        index("vector_index"): Option<VectorIndex> = in_any_case::<VectorIndex>("vector index").optional(),
        /// With L2, each segment of IVF_PQ has a table that can be many times its size.
        metric: Metric = in_any_case::<Metric>("metric").or(Metric::L2),
        /// HNSW's links from each vector.
        links("M"): u32 = count(2, 2048).or(30_u32),
        /// The one-byte codes of each vector in IVF_PQ and HNSW_PQ, by default half of `dim` and 32.
        /// For HNSW, another spelling of `M`.
        links_in_lower_case("m"): Option<u32> = count(1, MOST_DIMENSIONS).optional(),
        /// The clusters of an IVF index.
        nlist: u32 = count(1, 65_536).or(128_u32),
        /// The links from each vector in DISKANN and AISAQ.
        max_degree: u32 = count(1, 2048).or(56_u32),
        /// How HNSW_SQ keeps each dimension.
        sq_type: Precision = name::<Precision>("precision").or(Precision::Sq8),
        /// A second, finer copy of the vectors, with which a quantized index reorders its results.
        refine_type: Option<Precision> = name::<Precision>("precision").optional(),
        /// Whether SCANN keeps the vectors beside its codes.
        with_raw_data: bool = flag().or(true),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE", ascii_case_insensitive)]
pub enum VectorIndex {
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
    Aisaq,
    Autoindex,
    BinFlat,
    BinIvfFlat,
    SparseInvertedIndex,
    SparseWand,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum VectorType {
    Float32,
    Float16,
    Bfloat16,
    Int8,
    Binary,
    Sparse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Precision {
    Sq4u,
    Sq6,
    Sq8,
    Fp16,
    Bf16,
    Fp32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Metric {
    L2,
    Ip,
    Cosine,
    Hamming,
    Jaccard,
    Bm25,
}

/// A collection that is described by its rows.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Vectors {
    pub(super) rows: f64,
    pub(super) keys: RowKeys,
    pub(super) fields: Vec<Field>,
    pub(super) maps_indexes: bool,
}

/// One vector field, with its defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Field {
    pub(super) vector_type: VectorType,
    /// Of a sparse field, the values that are not zero, which may be unknown.
    pub(super) dim: Option<u32>,
    pub(super) index: VectorIndex,
    pub(super) metric: Metric,
    pub(super) links: u32,
    pub(super) codes: u32,
    pub(super) nlist: u32,
    pub(super) max_degree: u32,
    pub(super) sq_type: Precision,
    pub(super) refine_type: Option<Precision>,
    pub(super) with_raw_data: bool,
}

impl VectorIndex {
    /// Whether `key` is one of the parameters that decide its size.
    pub fn has_parameter(self, key: &str) -> bool {
        use VectorIndex as V;
        let owners: &[_] = match key {
            "M" => &[V::Hnsw, V::HnswSq, V::HnswPq],
            "m" => &[V::Hnsw, V::IvfPq, V::HnswPq],
            "nlist" => &[V::IvfFlat, V::IvfSq8, V::IvfPq, V::IvfRabitq, V::Scann, V::BinIvfFlat],
            "max_degree" => &[V::Diskann, V::Aisaq],
            "sq_type" => &[V::HnswSq],
            "refine_type" => &[V::IvfSq8, V::IvfPq, V::IvfRabitq, V::HnswSq, V::HnswPq],
            "with_raw_data" => &[V::Scann],
            _ => &[],
        };
        owners.contains(&self)
    }

    pub const PARAMETERS: [&str; 7] =
        ["M", "m", "nlist", "max_degree", "sq_type", "refine_type", "with_raw_data"];
}

impl VectorType {
    /// The indexes that Milvus can build on it, as Knowhere's `index_table.h` lists them.
    pub fn indexes(self) -> &'static [VectorIndex] {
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
                V::Aisaq,
                V::Autoindex,
            ],
            Self::Int8 => &[V::Hnsw, V::HnswSq, V::HnswPq, V::Autoindex],
            Self::Binary => &[V::BinFlat, V::BinIvfFlat, V::Hnsw, V::Autoindex],
            Self::Sparse => &[V::SparseInvertedIndex, V::SparseWand, V::Autoindex],
        }
    }
}

/// The schema offers the names as examples, and allows other text.
fn in_any_case<T>(what: &'static str) -> impl Form<Value = T>
where
    T: std::str::FromStr + std::fmt::Display + VariantNames,
{
    let names = name(what);
    let schema = || {
        let mut schema = text().schema();
        schema["examples"] = T::VARIANTS.into();
        schema
    };
    form(move |node| names.read(node), move |own| names.write(own), schema)
}

pub(super) fn describe(list: &mut KeyList) {
    RowKeys::describe(list);
    FieldKeys::describe(list);
    list.doc = "Several vector fields, each with its own `dim`, `vector_index` and so on.";
    list.add(FIELDS, || list_schema(KeyList::schema(FieldKeys::describe)));
    list.doc = "";
}

impl Vectors {
    pub(super) fn read(collection: Fields<'_>, maps_indexes: bool) -> Result<Self> {
        let keys: RowKeys = collection.read()?;
        let rows = keys.rows.ok_or_else(|| collection.lacks("rows"))?;
        let Some(listed) = collection.get(FIELDS) else {
            return Ok(Self { rows, keys, fields: vec![Field::read(collection)?], maps_indexes });
        };
        let names = KeyList::names(Format::Scenario, FieldKeys::describe);
        if let Some(stray) = names.iter().find(|&&key| key != "metric" && collection.has(key)) {
            let message = format!("with `{FIELDS}`, each field has its own `{stray}`");
            return Err(collection.problem(&[stray], message));
        }
        let read = |table| {
            let own = Fields::with_keys(table, "a vector field", Format::Scenario, &names)?;
            Field::read(Fields { parent: Some(collection.table), ..own })
        };
        let tables = at_most(listed.list()?, limits::VECTOR_FIELDS, "vector fields")?;
        if tables.is_empty() {
            return Err(collection.problem(&[FIELDS], format!("`{FIELDS}` has no field")));
        }
        Ok(Self {
            rows,
            keys,
            fields: tables.iter().map(read).collect::<Result<_>>()?,
            maps_indexes,
        })
    }

    pub(crate) fn has_unknown_size(&self) -> bool {
        self.fields.iter().any(|field| field.dim.is_none())
    }
}

impl Field {
    fn read(fields: Fields<'_>) -> Result<Self> {
        let keys: FieldKeys = fields.read()?;
        let FieldKeys {
            vector_type,
            metric,
            nlist,
            max_degree,
            sq_type,
            refine_type,
            with_raw_data,
            ..
        } = keys;
        let dim = Self::read_dim(fields, &keys)?;
        let index = keys.index.ok_or_else(|| fields.lacks("vector_index"))?;
        if !vector_type.indexes().contains(&index) {
            let names: Vec<_> =
                vector_type.indexes().iter().map(|own| format!("`{own}`")).collect();
            return Err(fields
                .problem(
                    &["vector_index"],
                    format!("Milvus has no `{index}` for {vector_type} vectors"),
                )
                .help(format!("change `vector_type`, or choose from {}", names.join(", "))));
        }
        let is_stray = |key: &&str| fields.has(key) && !index.has_parameter(key);
        if let Some(key) = VectorIndex::PARAMETERS.into_iter().find(is_stray) {
            return Err(fields.problem(&[key], format!("this `vector_index` has no `{key}`")));
        }
        let (lower_case, dimensions) = (keys.links_in_lower_case, dim.unwrap_or(1));
        let (links, codes) = match index {
            VectorIndex::IvfPq => (0, lower_case.unwrap_or(dimensions.div_ceil(2))),
            VectorIndex::HnswPq => (keys.links, lower_case.unwrap_or(dimensions.min(32))),
            _ => (lower_case.filter(|_| !fields.has("M")).unwrap_or(keys.links), 1),
        };
        if lower_case.is_some() && !dimensions.is_multiple_of(codes) {
            return Err(fields.problem(&["m"], "this index's `m` must divide `dim`"));
        }
        Ok(Self {
            vector_type,
            dim,
            index,
            metric,
            links,
            codes,
            nlist,
            max_degree,
            sq_type,
            refine_type,
            with_raw_data,
        })
    }

    fn read_dim(fields: Fields<'_>, keys: &FieldKeys) -> Result<Option<u32>> {
        let refusal = |key, message| Err(fields.problem(&[key], message));
        match (keys.vector_type, keys.dim, keys.nonzeros) {
            (VectorType::Sparse, None, nonzeros) => Ok(nonzeros),
            (VectorType::Sparse, ..) => {
                refusal("dim", "a sparse vector has `nonzeros`, and no `dim`")
            }
            (_, _, Some(_)) => refusal("nonzeros", "only a sparse vector has `nonzeros`"),
            (_, None, _) => Err(fields.lacks("dim")),
            (VectorType::Binary, Some(dim), _) if !dim.is_multiple_of(8) => {
                refusal("dim", "a binary vector's `dim` must be a multiple of 8")
            }
            (VectorType::Binary, dim, _) => Ok(dim),
            _ => fields.value("dim", count(1, MOST_DIMENSIONS)),
        }
    }
}
