//! Sends changes of data to the meta service: collections, writes, compactions and indexes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use shardstorm_platform::Latch;
use shardstorm_platform::grpc::MetaClient;
use shardstorm_platform::time::sleep;
use shardstorm_proto::pb;
use shardstorm_proto::pb::apply_request::Operation;
use shardstorm_types::{Bytes, CollectionId};

use super::context::{Context, POLL_INTERVAL};

/// Requests go out one at a time and in order, each repeated until it is answered.
pub(super) struct Catalogue {
    context: Arc<Context>,
    meta: MetaClient,
    /// Held for the length of a request.
    last_sequence: tokio::sync::Mutex<u64>,
    /// Opens when the last collection has been created.
    pub(super) created: Latch,
    answered: AtomicU64,
}

pub(super) fn sizes(segments: &[Bytes]) -> Vec<u64> {
    segments.iter().map(|bytes| bytes.0).collect()
}

impl Catalogue {
    pub(super) fn new(context: &Arc<Context>) -> Self {
        Self {
            context: context.clone(),
            meta: MetaClient::new(&context.platform, &context.settings).with_attempts(1),
            last_sequence: tokio::sync::Mutex::default(),
            created: Latch::default(),
            answered: AtomicU64::new(0),
        }
    }

    pub(super) fn requests_answered(&self) -> u64 {
        self.answered.load(Ordering::Relaxed)
    }

    pub(super) async fn create(&self, id: CollectionId) {
        let collection = self.context.schedule.collection(id);
        let costs = collection.costs;
        let create = pb::CreateCollection {
            shards: collection.shards,
            segment_bytes: sizes(&collection.segments),
            index_bytes: collection.indexes.iter().map(|index| index.size.0).collect(),
            segment_shards: collection.places.iter().map(|at| at.shard.unwrap_or(0)).collect(),
            mapped_fraction: 1.0 - collection.resident_fraction,
            partitions: collection.partitions,
            costs: Some(pb::Costs {
                deferred_fraction: costs.deferred_fraction,
                load_estimate: costs.load_estimate.unwrap_or(0.0),
                load_buffer_bytes: costs.load_buffer.0,
                delegator_bytes: costs.delegator_memory.0,
                growing_overhead_bytes: costs.growing_overhead.0,
            }),
        };
        self.apply(id, Operation::Create(create)).await;
        if id.0 == self.context.schedule.collections.len() as u64 {
            self.created.open();
        }
    }

    /// Returns whether the operation found anything to do.
    pub(super) async fn apply(&self, id: CollectionId, operation: Operation) -> bool {
        let mut sequence = self.last_sequence.lock().await;
        if let Some(milvus) = &self.context.milvus {
            return Box::pin(milvus.apply(id, operation)).await;
        }
        *sequence += 1;
        let request = pb::ApplyRequest {
            sequence: *sequence,
            collection_id: id.0,
            operation: Some(operation),
        };
        loop {
            // Boxed, so that the faults that never get here do not each hold a call's state.
            match Box::pin(self.meta.apply(request.clone())).await {
                Ok(reply) => {
                    self.answered.fetch_add(1, Ordering::Relaxed);
                    return reply.took_effect;
                }
                Err(error) if error.code.is_retriable() => sleep(POLL_INTERVAL).await,
                Err(error) => panic!("the driver sent a bad request: {error}"),
            }
        }
    }
}
