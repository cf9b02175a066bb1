//! Scenario files, and what a seed makes of one.
//!
//! A file becomes a tree whose values remember their origin (`document`), overrides edit that
//! tree (`overrides`), and `read` checks it and turns it into a `plan` that still holds ranges.
//! `expand` draws those for one seed, and cannot fail: whatever could go wrong for any seed has
//! been refused by then, with its line.
//!
//! This crate is internal to shardstorm and has no stable API.

mod behaviors;
mod document;
mod drawn;
mod error;
mod expand;
mod expect;
mod library;
pub mod limits;
mod overrides;
mod plan;
mod read;
mod scenario;
pub mod schedule;
mod source;

pub use error::{Error, printable};
pub use expand::Expansion;
pub use expect::Expect;
pub use library::built_in_names;
pub use overrides::Override;
pub use scenario::{Scenario, StepTable, TableId};
pub use schedule::Schedule;
