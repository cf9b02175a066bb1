//! One collection, through Milvus's public API. It has a key and a vector, and nothing else.

use std::ops::Range;
use std::time::Duration;

use shardstorm_types::{ROW_BYTES, Seed};
use tokio::time::sleep;

use crate::agent::Patience;
use crate::agent::messages::{
    ByName, CreateCollection, CreateIndex, Description, Empty, FLOAT_VECTOR, FieldData,
    FieldSchema, Floats, Flushing, GetFlushState, INT64, Indexes, Insert, Load, Numbers, Query,
    QueryResults, Scalars, Schema, Vectors, YesOrNo, pair,
};
use crate::agent::rpc::{Rpc, Server};
use crate::protocol::{Failure, Result};
use crate::support::FASTEST_WRITE;

/// With it a row is as large as the model's.
const DIM: u32 = (ROW_BYTES / size_of::<f32>() as u64) as u32;
const KEY: &str = "id";
const VECTOR: &str = "vector";
/// For what Milvus does in seconds on a quiet machine.
pub(super) const WORK_LIMIT: Duration = Duration::from_secs(100);

pub(super) struct Table<'a> {
    pub(super) rpc: &'a Rpc,
    pub(super) name: String,
}

impl Table<'_> {
    fn by_name(&self) -> ByName {
        ByName { collection_name: self.name.clone() }
    }

    pub(super) async fn create(&self, shards: u32) -> Result<Description> {
        let patience = Patience::new("Milvus to be healthy", WORK_LIMIT);
        let health = || self.rpc.ask::<YesOrNo>(Server::Proxy, "CheckHealth", Empty {});
        while !health().await.is_ok_and(|reply| reply.is_so) {
            patience.pause().await?;
        }
        let field = |name: &str, data_type| FieldSchema {
            name: name.to_owned(),
            data_type,
            ..FieldSchema::default()
        };
        let key = FieldSchema { is_primary_key: true, ..field(KEY, INT64) };
        let vector =
            FieldSchema { type_params: vec![pair("dim", DIM)], ..field(VECTOR, FLOAT_VECTOR) };
        let schema = Some(Schema { name: self.name.clone(), fields: vec![key, vector] });
        let request = CreateCollection { collection_name: self.name.clone(), schema, shards };
        self.rpc.tell("CreateCollection", request).await?;
        // With one list, the index is as large as the vectors, and is built at once.
        let parameters = vec![
            pair("index_type", "IVF_FLAT"),
            pair("metric_type", "L2"),
            pair("params", r#"{"nlist": 1}"#),
        ];
        let request = CreateIndex {
            collection_name: self.name.clone(),
            field_name: VECTOR.to_owned(),
            parameters,
        };
        self.rpc.tell("CreateIndex", request).await?;
        self.rpc.ask(Server::Proxy, "DescribeCollection", self.by_name()).await
    }

    /// The vectors are random, because Milvus estimates a segment's memory from its compressed size.
    pub(super) async fn insert(&self, keys: &[i64]) -> Result<()> {
        let mut random = Seed(keys[0] as u64).stream("vectors");
        let data: Vec<_> =
            (0..keys.len() * DIM as usize).map(|_| random.fraction() as f32).collect();
        let pace =
            sleep(Duration::from_secs_f64(size_of_val(&data[..]) as f64 / FASTEST_WRITE.0 as f64));
        let field = |name: &str, data_type| FieldData {
            name: name.to_owned(),
            data_type,
            ..FieldData::default()
        };
        let scalars = Some(Scalars { numbers: Some(Numbers { data: keys.to_vec() }) });
        let vectors = Some(Vectors { dim: DIM, floats: Some(Floats { data }) });
        let fields = vec![
            FieldData { scalars, ..field(KEY, INT64) },
            FieldData { vectors, ..field(VECTOR, FLOAT_VECTOR) },
        ];
        let request =
            Insert { collection_name: self.name.clone(), fields, rows: keys.len() as u32 };
        self.rpc.ask::<Empty>(Server::Proxy, "Insert", request).await?;
        pace.await;
        Ok(())
    }

    /// Seals every growing segment. Later rows go to new ones, even before these are flushed.
    pub(super) async fn seal(&self) -> Result<GetFlushState> {
        let mut reply: Flushing = self.rpc.ask(Server::Proxy, "Flush", self.by_name()).await?;
        Ok(GetFlushState {
            segment_ids: reply.segments.remove(&self.name).unwrap_or_default().data,
            time: reply.times.remove(&self.name).unwrap_or_default(),
            collection_name: self.name.clone(),
        })
    }

    pub(super) async fn wait_until_flushed(&self, sealed: GetFlushState) -> Result<()> {
        let patience = Patience::new("a flush", WORK_LIMIT);
        while !self.rpc.ask::<YesOrNo>(Server::Proxy, "GetFlushState", sealed.clone()).await?.is_so
        {
            patience.pause().await?;
        }
        Ok(())
    }

    pub(super) async fn wait_until_indexed(&self, rows: u64) -> Result<()> {
        let patience = Patience::new(
            "an index of all rows, some of which the broker may have lost",
            WORK_LIMIT,
        );
        loop {
            let reply: Indexes =
                self.rpc.ask(Server::Proxy, "DescribeIndex", self.by_name()).await?;
            if reply.indexes.iter().all(|index| index.indexed_rows >= rows) {
                return Ok(());
            }
            patience.pause().await?;
        }
    }

    /// With no replicas, it is released.
    pub(super) async fn load(&self, replicas: u32) -> Result<()> {
        if replicas == 0 {
            return self.rpc.tell("ReleaseCollection", self.by_name()).await;
        }
        self.rpc.tell("LoadCollection", Load { collection_name: self.name.clone(), replicas }).await
    }

    pub(super) async fn count(&self, Range { start, end }: Range<i64>) -> Result<u64> {
        let filter = format!("{KEY} >= {start} && {KEY} < {end}");
        let output_fields = vec!["count(*)".to_owned()];
        let request = Query { collection_name: self.name.clone(), filter, output_fields };
        let reply: QueryResults = self.rpc.ask(Server::Proxy, "Query", request).await?;
        let count = reply.fields.into_iter().find_map(|field| field.scalars?.numbers?.data.pop());
        let count = count.ok_or_else(|| Failure("a count came without its number".to_owned()))?;
        Ok(count as u64)
    }
}
