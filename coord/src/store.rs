//! The records that the coordinator keeps in the metadata service, with one part for each
//! collection. Models `metastore/kv/querycoord/kv_catalog.go`.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shardstorm_platform::time::sleep;
use shardstorm_proto::pb;
use shardstorm_types::{CollectionId, ReplicaId, Result};

use crate::cluster::{Collection, LoadStatus, Replica, Target};
use crate::coord::Coord;
use crate::resource_groups::ResourceGroups;

const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(crate) const LOADS: Record<LoadsHeader, Load> = Record("loads", PhantomData);
/// In Milvus only a graceful stop writes it, so after a crash there is no current target.
pub(crate) const CURRENT_TARGETS: Record<(), Arc<Target>> = Record("current-targets", PhantomData);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Load {
    pub(crate) status: LoadStatus,
    pub(crate) replicas: Vec<Replica>,
}

/// What belongs to no one collection.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LoadsHeader {
    /// The last id that was handed out.
    pub(crate) last_replica: ReplicaId,
    pub(crate) groups: ResourceGroups,
}

/// A header of type `H`, and a part of type `P` for each collection.
pub(crate) struct Record<H, P>(&'static str, PhantomData<fn(H, P)>);

/// What becomes of the parts that a write does not name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OtherParts {
    Keep,
    Delete,
}

impl<H: Serialize + DeserializeOwned + Default, P: Serialize + DeserializeOwned> Record<H, P> {
    pub(crate) async fn read(&self, coord: &Coord) -> (H, BTreeMap<CollectionId, P>) {
        let request = pb::GetRecordRequest { key: self.0.to_owned() };
        let stored = retry_forever(|| coord.meta.get_record(request.clone())).await;
        let header = if stored.value.is_empty() { H::default() } else { decode(&stored.value) };
        let parts = stored.parts.iter().map(|part| (CollectionId(part.id), decode(&part.value)));
        (header, parts.collect())
    }

    /// A part that is `None` is deleted.
    pub(crate) async fn write(
        &self,
        coord: &Coord,
        header: &H,
        parts: &[(CollectionId, Option<P>)],
        others: OtherParts,
    ) {
        let part = |(id, part): &(CollectionId, Option<P>)| pb::RecordPart {
            id: id.0,
            value: part.as_ref().map(encode).unwrap_or_default(),
        };
        let request = pb::PutRecordRequest {
            key: self.0.to_owned(),
            value: encode(header),
            version: coord.new_version().0,
            parts: parts.iter().map(part).collect(),
            is_patch: others == OtherParts::Keep,
        };
        retry_forever(|| coord.meta.put_record(request.clone())).await;
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain data encodes")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    postcard::from_bytes(bytes).expect("a coordinator wrote this record")
}

/// Repeats a call to the metadata service until it succeeds. If that service stays away, the lease
/// ends the process.
pub(crate) async fn retry_forever<T, F: Future<Output = Result<T>>>(call: impl Fn() -> F) -> T {
    loop {
        match call().await {
            Ok(reply) => return reply,
            Err(_) => sleep(RETRY_PAUSE).await,
        }
    }
}

/// Replaces the saved current targets with those in memory.
pub(crate) async fn save_current_targets(coord: &Coord) {
    let current =
        |(&id, collection): (&CollectionId, &Collection)| (id, collection.current.clone());
    let targets: Vec<_> = coord.state.lock().cluster.collections.iter().map(current).collect();
    CURRENT_TARGETS.write(coord, &(), &targets, OtherParts::Delete).await;
}

/// No promotion waits for this, so the record can be a little behind. A stale current target only
/// keeps more segments than it needs to.
pub(crate) async fn save_after_promotions(coord: Arc<Coord>) {
    // The first write replaces whatever earlier processes have left.
    coord.unsaved_targets.take_after_promotion().await;
    save_current_targets(&coord).await;
    loop {
        let unsaved = coord.unsaved_targets.take_after_promotion().await;
        let current = |id| coord.state.lock().cluster.collections.get(&id)?.current.clone();
        let parts: Vec<_> = unsaved.into_iter().map(|id| (id, current(id))).collect();
        CURRENT_TARGETS.write(&coord, &(), &parts, OtherParts::Keep).await;
    }
}
