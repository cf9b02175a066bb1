//! The metadata service: what Milvus gets from DataCoord, its message stream and etcd.
//!
//! It keeps the segment and index catalogue, the insert stream, the leases and the records that
//! the coordinator persists. All but the leases' deadlines survive a crash.
//!
//! This crate is internal to shardstorm and has no stable API.
//!
//! # Differences from Milvus 2.6
//!
//! - It is one service, reached over the network. In 2.6, DataCoord shares the coordinator's
//!   process.
//! - A growing segment is flushed at `flush_at`, after `flush_lag`, in order. A streaming node has
//!   no thresholds of its own.
//! - Rows that write protection turns away are not sent again.
//! - Deleted and replaced rows are spread evenly over a shard's segments, and keep their room until
//!   those are compacted.
//! - Of the rate limits, only a collection's on inserts exists. Upserts and deletes are only denied.
//! - Compaction is automatic only under `auto-compact`, and does no clustering or sorting. Index
//!   builds take none of its slots. Every release packs segments into merges as 2.6.20 does.
//! - A replacement index is ready on all segments at once.
//! - The object store serves whole segments, in the order asked.

mod catalogue;
mod log;
mod quota;
mod records;
mod service;
mod sessions;
mod storage;
mod stream_waiters;
mod table;

pub use service::run;
