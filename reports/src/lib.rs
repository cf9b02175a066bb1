//! Summaries as terminal text and as files.
//!
//! Text comes with ANSI styles, for a stream that strips them where they are unwanted. Whatever a
//! user wrote is escaped before it gets there.
//!
//! This crate is internal to shardstorm and has no stable API.

mod catalogue;
mod command;
mod folder;
mod table;
mod terminal;

pub use catalogue::catalogue;
pub use folder::{FolderError, OutputFolder, json};
pub use terminal::terminal;
