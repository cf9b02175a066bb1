//! The most that a scenario may ask for, on the worst draw of its ranges.

use std::time::Duration;

use shardstorm_types::{Bytes, ROW_BYTES};

/// The `format` in which cases are written, and the newest that this build reads.
pub const FORMAT: u32 = 2;
pub(crate) const FILE_SIZE: Bytes = Bytes::mib(128);
/// The characters in the name of a collection, a pool or a field.
pub(crate) const NAME_LENGTH: usize = 255;
/// The levels of lists and tables within each other.
pub const NESTING: usize = 64;
/// QueryNodes and streaming nodes together.
pub const NODES: u32 = 1024;
/// Those at the start and all that the workload can add.
pub const SEGMENTS: u32 = 1_000_000;
/// A segment holds at least one row.
pub const SMALLEST_SEGMENT: Bytes = Bytes(ROW_BYTES);
pub(crate) const STEPS: u32 = 5_000_000;
/// `duration`, `settle` and `quiet` together.
pub const TIME: Duration = Duration::from_secs(30 * 86_400);
/// With every `count` added up.
pub const COLLECTIONS: u32 = 16_384;
/// Per collection.
pub const SHARDS: u32 = 1024;
/// Per collection. It is the most that Milvus allows.
pub const PARTITIONS: u32 = 4096;
/// Per collection.
pub const VECTOR_FIELDS: u32 = 64;
/// Per collection.
pub(crate) const INDEXES: u32 = 256;
pub(crate) const EXPECTS: u32 = 256;
/// Any one size, and all data together. A copy on every node then still fits in 64 bits.
pub const SIZE: Bytes = Bytes(1 << 50);
pub(crate) const FACTOR: f64 = 1e9;
