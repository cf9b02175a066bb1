//! What a process may ask of the world, and gRPC on top of that.
//!
//! The services are written against [`Platform`] alone, and so never learn that they are
//! simulated. Sleeps and timeouts come from [`time`], whose clock the engine owns.
//!
//! Parking is done here alone. A loop says what it waits for, with [`Ticker::tick_when`], or what
//! each pass came to, with [`Ticker::repeat`]. A server calls [`Platform::announce`] when an answer
//! may have changed, and [`Parking::Audit`] finds the places where one does not.
//!
//! This crate is internal to shardstorm and has no stable API.

mod disk;
mod failpoints;
pub mod grpc;
mod idle;
mod lease;
mod parking;
mod periodic;
mod process;
mod ticker;
pub mod time;
mod transport;
mod wait;

pub use disk::{Disk, MemoryDisk};
pub use failpoints::{Armed, Failpoint, Failpoints, Hang};
pub use lease::Lease;
pub use parking::{Audit, Parking, Skipped};
pub use periodic::{Pass, Periodic, Poller};
pub use process::{Abort, Connection, Detached, Listener, Platform, ProcessApi, TaskHandle};
pub use ticker::Ticker;
pub use wait::{Latch, first_of, wait_until, within};
