//! Results as documents, and those as terminal text, Markdown and HTML.
//!
//! Each kind of result builds one document: in `sweep`, `cases`, `trend`, `plan`, `calibration`,
//! `diagnosis` or `explain`. `document` renders it, and escapes whatever a user wrote. Nothing here runs a case:
//! [`reruns`] says which runs a page needs, and the caller makes them.
//!
//! This crate is internal to shardstorm and has no stable API.

mod calibration;
mod cases;
mod catalogue;
mod chart;
mod command;
mod diagnosis;
mod document;
mod drift;
mod evidence;
mod explain;
mod files;
#[cfg(test)]
mod fixture;
mod hlog;
mod junit;
mod node_names;
mod plain;
mod plan;
mod spreadsheet;
mod story;
mod sweep;
pub mod terminal;
mod timeline;
mod trace;
mod trend;
mod wording;

pub use catalogue::catalogue;
pub use diagnosis::reruns as diagnosis_reruns;
pub use explain::{
    CaseStory, Explanation, Invocation, MOST_CASE_BYTES, RecordedRuns, timeline_svg, trust,
};
pub use files::{
    Content, FileError, Guard, NamedFile, OutputFolder, Stored, json, prepare_folder, read_folder,
    read_summary, rewrite_case, summary_path, without_seal,
};
pub use sweep::{Rerun, Stories, reruns};
pub use trace::TraceFormat;
