//! What only the profile `hardened` uses. None of it models Milvus.
//!
//! A switch that only changes a condition in Milvus's own logic stays at that condition.

pub(crate) mod invariants;
pub(crate) mod lineage;
mod rooms;
mod saved_targets;
mod shard_promotion;
pub(crate) mod stepwise;
pub(crate) mod stuck_replica;

pub(crate) use rooms::Rooms;
pub(crate) use saved_targets::UnsavedTargets;
