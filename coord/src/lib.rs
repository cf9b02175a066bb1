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
//! - The check that frees a drained streaming node also gives it to the replica that lacks one. In
//!   Milvus's source that takes one more check, unless the node is in that replica's own group.
//! - Balance and drains send a delegator to the node with the lowest score. Milvus first tries its
//!   log's node. Reads go on during a move either way.
//! - A plan always finds the node with the lowest rank. Milvus's heap does not notice that a source
//!   has become the lowest, and 2.3.5 does not lower a source's score at all. A source offers only
//!   its excess, so either changes no more than the last moves of a plan.
//! - In 2.4.18 the open segment tasks of other collections count in no score. Here they count a
//!   tenth, as in later releases. A round there evens only one collection, so few are open.
//! - 2.3.5 evens channels by their number. Here the collection's own get a weight that dwarfs the
//!   others, which also evens 2, 2 and 0, where Milvus rests.
//! - A checker's round skips the collections that have not changed.
//! - A segment's rows are its bytes divided by 1,024.
//! - From 2.4.18 to 2.6.9 a truncated score lets a lone segment of one row move for ever (Milvus's
//!   issue 44840). Here it rests. Each such move is as safe as any other, and costs one row's load.
//! - Go's map order is a shuffle for syncs, missing segments and watches, collections to balance
//!   and ties in placement, and the order of ids
//!   elsewhere.
//! - Only a conflict key's owner frees it. Before pull request 53537 any task could, but no task is
//!   removed twice here.
//! - A segment's step ends once dist shows it, as from 2.6.20. From 2.5.27 until then the answer was
//!   enough. The leader has changed its route by then, so reads do not depend on it.
//! - From 2.4.18 to 2.6.17 an answered step also brings a pull within 100 ms. It dispatches nothing,
//!   and the next pull brings the same news.
//! - A load, a watch or a route is cancelled once its node is read-only. 2.6.0 and earlier releases
//!   let it finish unless the node is stopping, and the drain then moves what it brought.
//! - Until 2.5.27 each L0 segment is a task on the delegator's node, and other loads wait for it.
//!   Here it comes with the view, and takes the same memory under the same admission. That leaves
//!   out one round's wait, and in 2.4.18 the wait for an L0 segment of current that has been erased,
//!   which needs a current target that has been stuck for `dropTolerance` already.
//! - A target lists as dropped only the direct inputs of its segments, and does so in 2.3.5 too.
//!   Segments are flushed in order here, so the checkpoint has passed all dropped ones anyway.
//! - Removing a channel that is in neither target has high priority. In Milvus it has normal, but no
//!   channel ever leaves a target here.
//! - The deadline that 53537 puts on a drop's RPC is the step's deadline under `task_timeouts`.
//!
//! Inferred, or read only in another version:
//!
//! - A coordinator's successor waits for its lease to end.
//! - The channel checker removes an older delegator once a newer one is the leader.
//! - An unregistered drop stays open when its node is lost.
//! - From 2.6.3, and in 2.5.27, the balancer's queue ignores its items' priorities. That follows
//!   from Go's rule for private method names.
//! - The bugs from Milvus's history follow the descriptions in their threads, and not the diffs.
//!
//! Absent: loads of single partitions, resource groups of streaming nodes, manifests, refresh requests and JSON statistics.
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
mod resource_groups;
mod scheduler;
mod server;
mod service;
mod store;

pub use cluster::DelegatorHosts;
pub use server::run;
