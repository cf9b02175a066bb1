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
//! - Rows that write protection turns away are not sent again. Nor are those for a log that has no
//!   owner, which Milvus's proxy retries until its client gives up.
//! - It also assigns the write-ahead logs, so that goes on while the coordinator is down. A log opens
//!   on its new owner at once, where Milvus first replays it from its checkpoint.
//! - Logs are evened by their shards, as soon as the nodes change. Milvus also keeps a collection's
//!   logs apart, and leaves a log in place for five minutes. A move costs clients nothing here.
//! - An owner's sign of life is the renewal of its lease, so its logs stop once it has been silent
//!   for half of that. In Milvus it writes a time tick five times a second.
//! - Deleted and replaced rows are spread evenly over a shard's segments, and keep their room until
//!   those are compacted.
//! - Of the rate limits, only a collection's on inserts exists. Upserts and deletes are only denied.
//! - Compaction is automatic only under `auto-compact`, and does no clustering or sorting. Index
//!   builds take none of its slots. Every release packs segments into merges as 2.6.20 does.
//! - A replacement index is ready on all segments at once.
//! - The object store serves whole segments, in the order asked.

mod catalogue;
mod log;
mod logs;
mod quota;
mod records;
mod service;
mod sessions;
mod storage;
mod stream_waiters;
mod table;

pub use service::run;
