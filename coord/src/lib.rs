//! The query coordinator, after Milvus's QueryCoord v2.
//!
//! Decisions are plain functions and structs: `cluster` is what the coordinator believes,
//! `checkers` turn that into tasks, `scheduler` admits and orders them, and `observer` moves the
//! targets. Each async loop reads the state, decides, awaits an RPC and writes the result back.
//! The loops are separate tasks, as in Milvus, because its bugs live in their interleavings.
//!
//! `policy` turns the profile into the few rules that each of them needs.
//!
//! Modules use only those before them: `policy`, `cluster`, `scheduler` and `hardened`, the shared
//! state in `coord`, `store`, the loops, and `server`.
//!
//! Each module names the Go file that it models, relative to `internal/` in Milvus.
//!
//! This crate is internal to shardstorm and has no stable API.
//!
//! # Differences from Milvus 2.6
//!
//! Simplified:
//!
//! - One task does all the observer's work for a collection. During the first load it makes an
//!   extra pass each `distPullInterval`, once dist has all segments.
//! - A first load ends with the first promotion. From 2.6.8 one replica is enough for that, while
//!   Milvus waits for all, and gives the load up for one that is stuck. That replica is a finding
//!   here too.
//! - A load is not given up for having outlived three coordinators (`collectionRecoverTimes`).
//! - Under `sync_gate=all-ready`, a shard that is moving needs both its delegators to be ready.
//!   Milvus needs only as many as there are replicas.
//! - A node that waits for a health check has its distribution pulled, which is empty.
//! - `mark-stale` follows the first revision of pull request 51565, in which a good pull clears the
//!   mark. A mark that arrives during the syncs also stops that pass's promotion.
//! - A request to load a collection is refused until dist has stopped showing it, and the driver
//!   repeats the request.
//! - A node reports only what has changed since the report that the coordinator last took. Dist is
//!   always what a full report would give.
//! - The nodes of a removed replica join the others at once, with what they hold. In Milvus its
//!   streaming nodes follow up to 60 s later.
//! - Streaming nodes are shared out and balanced by channel score. Milvus prefers the node that has
//!   the channel's write-ahead log.
//! - A checker's round skips the collections that have not changed.
//! - A segment's rows are its bytes divided by 1,024.
//! - Go's map order is a shuffle for syncs, missing segments and watches, and the order of ids
//!   elsewhere.
//! - Only a conflict key's owner frees it. Before pull request 53537 any task could, but no task is
//!   removed twice here.
//! - The deadline that 53537 puts on a drop's RPC is the step's deadline under `task_timeouts`.
//!
//! Inferred, or read only in another version:
//!
//! - A coordinator's successor waits for its lease to end.
//! - The channel checker removes an older delegator once a newer one is the leader.
//! - An unregistered drop stays open when its node is lost.
//! - `balanceCheckCollectionMaxCount` defaults to 100.
//! - The bugs from Milvus's history follow the descriptions in their threads, and not the diffs.
//!
//! Absent: partitions, manifests, refresh requests and JSON statistics.
//!
//! Added: the first load request can carry an imported placement as a hint, which the balancer is
//! free to undo. If its shards share a node, they get no nodes of their own.

mod checkers;
mod cluster;
mod coord;
mod dist_handler;
mod executor;
#[cfg(test)]
mod fixture;
mod hardened;
mod loads;
mod log;
mod membership;
mod node_join;
mod observer;
mod policy;
mod scheduler;
mod server;
mod service;
mod store;

pub use cluster::DelegatorHosts;
pub use server::run;
