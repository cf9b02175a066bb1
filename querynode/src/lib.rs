//! The QueryNode: a worker that holds sealed segments, and delegators that route shards' reads.
//!
//! `state` holds plain state machines. `worker` and `delegator` are the RPC handlers around them,
//! and never hold the node's lock across an await. Only `policy` reads the switches.
//!
//! Each module names the Go file that it models, relative to `internal/` in Milvus.
//!
//! This crate is internal to shardstorm and has no stable API.
//!
//! # Differences from Milvus 2.6
//!
//! - From 2.6 a route goes offline only when a read fails. Milvus also does that when it cannot
//!   forward a delete. Before 2.6, a delete fails only at a worker whose lease has ended.
//! - In 2.4 and 2.5 a delegator that loses a segment of its view answers without it, until the
//!   coordinator's next pull hides it from the proxy. Here it refuses at once. The segment's loss is
//!   found either way, but the half second of wrong reads that follows is not shown.
//! - A growing segment is redundant once it starts before the view's checkpoint. That equals
//!   Milvus's lists of sealed and dropped ids, unless a segment is erased before it is in any
//!   target.
//! - A read waits for its stream only while the shard's log has no working owner. A delegator that is
//!   cut off from the stream answers with what it has.
//! - Unsubscribing takes no time, and does not wait for reads.
//! - A load whose caller has given up is cancelled at any point. Milvus has to finish one that is
//!   decoding its vector index.
//! - Only scalar indexes exist. A vector index is part of its segment's size.
//! - A load reserves its size times `load_peak`, once. Milvus counts part of a load in flight
//!   twice, and so refuses more.
//! - Searches and collections take only the fixed `search_memory` and `collection_overhead`.
//! - With mmap, a fixed share of each segment is in memory. There is no page cache.
//! - A delete takes 16 bytes on the delegator until an L0 compaction. Without streaming nodes, new
//!   L0 segments are loaded with a view, and pass admission.
//! - Handlers take no CPU time, and a worker takes 10 ms over a read.
//! - Lazy loading, interim indexes and BM25 statistics are absent.

mod config;
mod delegator;
mod hardened;
mod log;
mod node;
mod offline;
mod policy;
mod quota;
mod report;
mod server;
mod service;
mod state;
mod worker;

pub use config::NodeConfig;
pub use server::run;
