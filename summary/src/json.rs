//! Parses JSON, with errors that say where the fault is and do not quote the file.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::error::Category;
use serde_path_to_error::{Path, Segment};

use crate::FORMAT;

/// Each message goes on from the name of the file.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("is cut short: {0}")]
    CutShort(String),
    #[error("is damaged, or is not shardstorm's: {0}")]
    Malformed(String),
    #[error("is damaged: {0}")]
    Inconsistent(&'static str),
    #[error("has format {0}, and this build reads up to {FORMAT}; use a newer shardstorm")]
    Newer(u32),
}

pub fn parse_json<T: DeserializeOwned>(text: &str) -> Result<T, ReadError> {
    serde_json::from_str(text).map_err(|error| {
        let place = format!(" at line {} column {}", error.line(), error.column());
        describe(&error, &place)
    })
}

/// A tree has no lines, so an error names its field.
pub(crate) fn parse_tree<'a, T: Deserialize<'a>>(tree: &'a Value) -> Result<T, ReadError> {
    serde_path_to_error::deserialize(tree).map_err(|error| {
        let place = match field(error.path()) {
            field if field.is_empty() => field,
            field => format!(" at `{field}`"),
        };
        describe(error.inner(), &place)
    })
}

/// As in `results[0].runs`. It stops before a key that is not spelt like one of our fields.
fn field(path: &Path) -> String {
    let is_plain = |letter| matches!(letter, 'a'..='z' | '0'..='9' | '_');
    let steps = path.iter().map_while(|segment| match segment {
        Segment::Seq { index } => Some(format!("[{index}]")),
        Segment::Map { key } if key.chars().all(is_plain) => Some(format!(".{key}")),
        _ => None,
    });
    steps.collect::<String>().trim_start_matches('.').to_owned()
}

fn describe(error: &serde_json::Error, place: &str) -> ReadError {
    let words = error.to_string();
    let cause = words.strip_suffix(place).unwrap_or(&words);
    // These messages quote the value that does not fit, and the file may be anyone's.
    let quotes =
        ["invalid type", "invalid value", "unknown", "`"].iter().any(|own| cause.starts_with(own));
    match error.classify() {
        Category::Eof => ReadError::CutShort(words),
        Category::Data if quotes => {
            ReadError::Malformed(format!("a value does not fit its field{place}"))
        }
        _ => ReadError::Malformed(format!("{cause}{place}")),
    }
}
