//! The options by which `init` and `import` are told about a cluster.

use clap::Args;
use shardstorm_import::{Data, Fleet};
use shardstorm_types::{Bytes, MilvusVersion};

use crate::numbers::{any_count, rows, size, small_count};

#[derive(Args)]
pub(crate) struct Description {
    /// The release that the cluster runs, such as 2.6.15 [default: what its files say, else 2.6]
    #[arg(long, value_name = "X.Y.Z")]
    pub(crate) milvus_version: Option<MilvusVersion>,
    /// The number of vectors, such as 200000000 or 200M
    #[arg(long, value_name = "N", value_parser = rows, requires_all = ["dim", "index"])]
    rows: Option<u64>,
    /// Their dimensions
    #[arg(long, value_name = "D", value_parser = any_count::<u32>, requires = "rows")]
    dim: Option<u32>,
    /// Their index, such as HNSW, AUTOINDEX, IVF_SQ8 or DISKANN
    #[arg(long, value_name = "NAME", requires = "rows")]
    index: Option<String>,
    /// float32, float16, bfloat16, int8 or binary [default: float32]
    #[arg(long, value_name = "TYPE", requires = "rows")]
    vector_type: Option<String>,
    /// The other fields of each row [default: 0]
    #[arg(long, value_name = "BYTES", value_parser = any_count::<u64>, requires = "rows")]
    scalar_bytes: Option<u64>,
    /// The collection's replicas [default: 1]
    #[arg(long, value_name = "N", value_parser = small_count, requires = "rows")]
    replicas: Option<u32>,
    /// The collection's shards [default: 2]
    #[arg(long, value_name = "N", value_parser = small_count, requires = "rows")]
    shards: Option<u32>,
    /// The number of QueryNodes
    #[arg(long, value_name = "N", value_parser = small_count)]
    nodes: Option<u32>,
    /// The memory of each, such as 128GiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<Bytes>,
    /// The cores of each
    #[arg(long, value_name = "N", value_parser = small_count)]
    cpus: Option<u32>,
}

impl Description {
    pub(crate) fn data(&self) -> Option<Data> {
        Some(Data {
            rows: self.rows?,
            dim: self.dim?,
            index: self.index.clone()?,
            replicas: self.replicas,
            shards: self.shards,
            vector_type: self.vector_type.clone(),
            scalar_bytes: self.scalar_bytes,
        })
    }

    pub(crate) fn fleet(&self) -> Fleet {
        Fleet { nodes: self.nodes, memory: self.memory, cpus: self.cpus }
    }
}
