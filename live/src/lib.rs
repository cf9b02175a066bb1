//! Starts, observes and injures real Milvus, and turns what it sees into the oracle's events.
//!
//! Milvus listens on every interface, so it runs in namespaces of its own, under an `agent`: this
//! same program, started again inside them. The driver stays outside. It holds a [`Cluster`], which
//! sends the agent orders and takes its events over a pair of pipes. When those close, the agent
//! exits, and the kernel ends every process and frees every file in the namespaces.
//!
//! This crate is internal to shardstorm and has no stable API.
//!
//! # The steps that it can make
//!
//! - `insert` and `import` insert random vectors and flush them. The index is IVF_FLAT. The mock
//!   broker keeps 5 MiB of each shard, so a scenario must flush before that.
//! - `compact`, with `fraction = 1.0`, is a manual compaction.
//! - `load`, `release`, `scale` and `rolling-restart` use Milvus's API, and start and stop
//!   processes.
//! - `crash`, `stop`, `pause` and `stale-worker` are signals.
//! - `slow-load` and `hang-load` hold a node's requests at a gate before the object store.
//! - `memory-limit` and `memory-pressure` change the sizes that a node is shown. They decide
//!   admission, and kill nothing.
//! - `segment-not-found` holds the segment at the gate, compacts the collection, and lets Milvus's
//!   garbage collector erase all its old segments. The model erases only one.
//!
//! A read that runs into a release is not judged, since 2.3.5 can answer it with no rows and no
//! error. A run does not repeat, so only its first report has a timeline.
//!
//! # What 2.3.5 does that the profile `milvus-2.3` does not
//!
//! - With two replicas, its proxy can miss a healthy leader in two more ways than `client=bare`
//!   does. It may still hold the node to be unreachable, or may not have made its connection yet.
//! - It gives up a sync to a frozen delegator after some 80 s, since each dial then fails. Here a
//!   frozen process can be dialled, so the sync lasts until its deadline of 120 s.
//! - A round of a checker that an event sets off also restarts its timer. Here the timer runs on.
//!   Either way the next round comes within one period, which is what the oracle allows.
//!
//! # Simulated cases that were replayed here
//!
//! `scripts/figures real` replays each up to five times. The number says how many of 20 retimed
//! simulations have the finding, and so how wide its race is.
//!
//! - Confirmed: `drain-timeout/no-room` 20, `needless-outage/unserviceable` 20,
//!   `not-converged:insufficient-capacity` 20, `wrong-read` 16, `not-converged:unloadable-target`
//!   13 and `drain-timeout/injected` 4.
//! - Not confirmed: `slow-recovery` 14, `progressing-target-replaced` 5, `drain-timeout/stuck` 3,
//!   `not-converged:failing-task` 3, `drain-timeout/slow` 2, `needless-outage/read-failed` 1,
//!   `not-converged:stuck-task` 1 and `not-converged:target-churn` 0. The first probably differs
//!   because of `segment-not-found`.

#[allow(clippy::disallowed_methods, reason = "the agent lives in real time")]
mod agent;
mod cluster;
mod engine;
mod installation;
mod protocol;
mod support;

pub use agent::serve as serve_agent;
pub use cluster::Cluster;
pub use engine::{OBSERVER_LATENCY, run};
pub use installation::{AGENT_COMMAND, Installation, Unusable};
pub use protocol::Failure;
pub use support::{UNMADE_CHECKS, can_check, refusal};
