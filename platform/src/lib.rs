//! What a process may ask of the world, and gRPC on top of that.
//!
//! The services are written against [`Platform`] alone, and so never learn that they are
//! simulated. Sleeps and timeouts come from `tokio::time`, whose clock the engine owns.
//!
//! This crate is internal to shardstorm and has no stable API.

mod disk;
mod failpoints;
pub mod grpc;
mod lease;
mod process;
mod ticker;
mod transport;
mod wait;

pub use disk::{Disk, MemoryDisk};
pub use failpoints::{Armed, Failpoint, Failpoints, Hang};
pub use lease::Lease;
pub use process::{Connection, Listener, Platform, ProcessApi, TaskHandle};
pub use ticker::Ticker;
pub use wait::{Latch, first_of, wait_until, within};
