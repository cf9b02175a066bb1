//! The options by which `init`, `import` and `diagnose` are told about a cluster.

use clap::Args;
use shardstorm_import::{Data, Fleet, Options};
use shardstorm_scenarios::schedule::Deployer;
use shardstorm_scenarios::suggestion;
use shardstorm_types::{Bytes, MilvusVersion};
use strum::VariantNames;

use crate::numbers::{any_count, rows, size, small_count};

#[derive(Args)]
pub(crate) struct Description {
    /// The release that the cluster runs, such as 2.6.15 [default: what its files say, else 2.6]
    #[arg(long, value_name = "X.Y.Z")]
    pub(crate) milvus_version: Option<MilvusVersion>,
    /// The number of vectors, such as 200000000 or 200M
    #[arg(long, value_name = "N", value_parser = rows)]
    rows: Option<u64>,
    /// Their dimensions
    #[arg(long, value_name = "D", value_parser = any_count::<u32>)]
    dim: Option<u32>,
    /// Their index, such as HNSW, AUTOINDEX, IVF_SQ8 or DISKANN
    #[arg(long, value_name = "NAME")]
    index: Option<String>,
    /// L2, IP or COSINE, which decides the size of IVF_PQ [default: L2]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// float32, float16, bfloat16, int8, binary or sparse [default: float32]
    #[arg(long, value_name = "TYPE")]
    vector_type: Option<String>,
    /// The values in each row's sparse vector, on average
    #[arg(long, value_name = "N", value_parser = any_count::<u32>)]
    nonzeros: Option<u32>,
    /// The other fields of each row [default: 0]
    #[arg(long, value_name = "BYTES", value_parser = any_count::<u64>)]
    scalar_bytes: Option<u64>,
    /// The collection's replicas [default: 1]
    #[arg(long, value_name = "N", value_parser = small_count)]
    replicas: Option<u32>,
    /// The collection's shards [default: 1]
    #[arg(long, value_name = "N", value_parser = small_count)]
    shards: Option<u32>,
    /// The collection's partitions [default: 1]
    #[arg(long, value_name = "N", value_parser = any_count::<u32>)]
    partitions: Option<u32>,
    /// Milvus is one process
    #[arg(long)]
    standalone: bool,
    /// What upgrades the cluster [default: what its files say, else operator]
    #[arg(long, value_name = "helm|operator", value_parser = deployer)]
    deployed_by: Option<Deployer>,
    /// The number of QueryNodes [default: what its files say, else `plan` finds it]
    #[arg(long, value_name = "N", value_parser = small_count)]
    nodes: Option<u32>,
    /// The memory of each, such as 128GiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<Bytes>,
    /// The cores of each
    #[arg(long, value_name = "N", value_parser = small_count)]
    cpus: Option<u32>,
}

fn deployer(name: &str) -> Result<Deployer, String> {
    name.parse().map_err(|_| suggestion(name, Deployer::VARIANTS))
}

impl Description {
    pub(crate) fn options(&self) -> Options {
        let (data, fleet) = (self.data(), self.fleet());
        Options { data, fleet, version: self.milvus_version, ..Options::default() }
    }

    pub(crate) fn data(&self) -> Data {
        let Self { rows, dim, nonzeros, scalar_bytes, replicas, shards, partitions, .. } = *self;
        let (index, metric, vector_type) =
            (self.index.clone(), self.metric.clone(), self.vector_type.clone());
        Data {
            rows,
            dim,
            index,
            metric,
            vector_type,
            nonzeros,
            scalar_bytes,
            replicas,
            shards,
            partitions,
        }
    }

    pub(crate) fn fleet(&self) -> Fleet {
        let Self { nodes, memory, cpus, standalone, deployed_by, .. } = *self;
        Fleet { nodes, memory, cpus, is_standalone: standalone, deployer: deployed_by }
    }
}
