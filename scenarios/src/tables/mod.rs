//! The definitions of `[cluster]`, `[[collection]]`, `[goals]` and `[run]`.
//!
//! To add a key, add a line to its table here; `keys` explains the notation. That gives the field
//! of the schedule, the key in scenarios, cases and `--set`, and its JSON Schema.

pub(crate) mod cluster;
pub(crate) mod collection;
pub(crate) mod deployment;
pub(crate) mod footprint;
pub(crate) mod goals;
pub(crate) mod run;
pub(crate) mod segments;
pub(crate) mod vectors;
