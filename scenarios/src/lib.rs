//! Scenario files, and what a seed makes of one.
//!
//! A file becomes a tree whose values remember their origin (`document`), overrides edit that
//! tree (`overrides`), and `read` checks it and turns it into a `plan` that still holds ranges.
//! `expand` draws those for one seed, and cannot fail: whatever could go wrong for any seed has
//! been refused by then, with its line.
//!
//! A `case` is one schedule, saved with what its run showed. `format1` upgrades older files.
//!
//! Each key is defined once, in `tables` or `steps`, in the notation of `keys`. Reading, drawing,
//! writing a case and the JSON Schema all follow from those definitions.
//!
//! This crate is internal to shardstorm and has no stable API.

mod behaviors;
mod case;
mod change;
mod document;
mod drawn;
mod edit;
mod engine;
mod error;
mod excerpt;
mod expand;
mod expect;
mod file_kind;
mod format1;
mod input;
mod keys;
mod known;
mod library;
pub mod limits;
pub mod number;
mod overrides;
mod plan;
mod provenance;
mod read;
mod scenario;
pub mod schedule;
mod setup;
mod shape;
mod source;
mod steps;
mod swarm;
pub mod syntax;
mod tables;

pub use case::{Case, CaseFile, CaseStatus, Claim, has_comments, step_in_brief};
pub use change::Change;
pub use error::{Error, controls_terminal, printable, quoted, suggestion};
pub use expand::Expansion;
pub use expect::{Expect, Expectation};
pub use file_kind::FileKind;
pub use format1::Dropped;
pub use input::validate;
pub use known::{Date, Known};
pub use library::{built_in_names, everyday_names};
pub use overrides::Override;
pub use plan::TableId;
pub use provenance::{Basis, Input};
pub use read::schema::schema;
pub use scenario::{Scenario, StepTable, WrittenTable};
pub use schedule::Schedule;
pub use setup::Setup;
pub use shape::{Period, PriceList, PriceUnit, Shape};
pub use source::read_text;
