//! What Python prints of pymilvus's answers, as the trees that JSON would give.

use std::iter::Peekable;
use std::str::Chars;

use serde_json::{Map, Value};

use crate::{Refusal, tree};

/// The first key of a segment, in protobuf's text and in pymilvus's own classes.
const SEGMENT_IDS: [&str; 2] = ["segmentID", "segment_id"];
/// The others that count, each with its name in the web UI's JSON.
const SEGMENT_KEYS: [(&str, &str); 9] = [
    ("collectionID", "collection_id"),
    ("collection_id", "collection_id"),
    ("num_rows", "num_of_rows"),
    ("mem_size", "mem_size"),
    ("state", "state"),
    ("level", "level"),
    ("nodeID", "node_ids"),
    ("nodeIds", "node_ids"),
    ("node_ids", "node_ids"),
];

/// Whether the text is a dict, a list of dicts or a session in which one was printed.
pub(crate) fn has_dicts(text: &str) -> bool {
    let mut lines =
        text.lines().map(str::trim_start).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let starts = ["{'", "[{'", "[ {'", "{ '", ">>>", "<Collection>", "In [", "Out[", "data: [{'"];
    lines.next().is_some_and(|first| starts.iter().any(|start| first.starts_with(start)))
        && text.contains("':")
}

/// Each dict that is not within another. Whatever stands between them is left out.
pub(crate) fn dicts(text: &str) -> Refusal<Vec<Value>> {
    let (mut letters, mut json, mut depth) = (text.chars().peekable(), String::new(), 0_usize);
    while let Some(letter) = letters.next() {
        match letter {
            '{' if depth > 0
                || letters.clone().find(|next| !next.is_whitespace()) == Some('\'') =>
            {
                depth += 1
            }
            _ if depth == 0 && letter != '\n' => continue,
            '[' => depth += 1,
            '}' | ']' => depth -= 1,
            ',' | ':' => {}
            _ if letter.is_whitespace() => {}
            _ => {
                let value = if "'\"".contains(letter) {
                    string(letter, &mut letters).into()
                } else {
                    bare(letter, &mut letters)
                };
                // `pprint` breaks a long string into several.
                if !json.trim_end().ends_with('"') {
                    json += &value.to_string();
                }
                continue;
            }
        }
        json.push(letter);
    }
    tree::json(&json).map_err(|why| why.replace("JSON", "Python text"))
}

/// Only names are ever used, so an escape need not be undone exactly.
fn string(quote: char, letters: &mut Peekable<Chars<'_>>) -> String {
    let mut text = String::new();
    while let Some(letter) = letters.next().filter(|&letter| letter != quote) {
        text.extend(if letter == '\\' { letters.next() } else { Some(letter) });
    }
    text
}

/// A number, a constant or some object. `<DataType.INT64: 5>` gives `INT64`.
fn bare(first: char, letters: &mut Peekable<Chars<'_>>) -> Value {
    let (mut text, mut open) = (String::from(first), usize::from(first == '('));
    while let Some(letter) = letters.next_if(|&next| open > 0 || !",}]".contains(next)) {
        open = (open + usize::from(letter == '(')).saturating_sub(usize::from(letter == ')'));
        text.push(letter);
    }
    let member =
        text.strip_prefix('<').and_then(|own| Some(own.split_once('.')?.1.split_once(':')?.0));
    match member.unwrap_or(text.trim()) {
        "None" => Value::Null,
        word => word.into(),
    }
}

/// The segments of `get_query_segment_info` or `list_loaded_segments`. `None` for any other text.
pub(crate) fn segments(text: &str) -> Option<Vec<Value>> {
    // A log has such pairs too, but not at the start of its text.
    let first = text
        .lines()
        .map(str::trim_start)
        .find(|line| !line.is_empty() && !line.starts_with(['#', '>']))?;
    let head = &first[..first.floor_char_boundary(40)];
    SEGMENT_IDS
        .iter()
        .find(|id| head.split_once(**id).is_some_and(|(_, rest)| rest.starts_with([':', '='])))?;
    let words = text.split(|letter: char| letter.is_whitespace() || ",[]()<>'\"".contains(letter));
    let mut words = words
        .flat_map(|word| word.split_inclusive([':', '=']))
        .filter(|word| !word.is_empty())
        .peekable();
    let key_of = |word: &str| word.strip_suffix([':', '=']).map(str::to_owned);
    let mut segments = Vec::<Map<_, _>>::new();
    while let Some(word) = words.next() {
        let Some(key) = key_of(word) else { continue };
        let mut values = std::iter::from_fn(|| words.next_if(|next| key_of(next).is_none()));
        if SEGMENT_IDS.contains(&key.as_str()) {
            segments.push(Map::from_iter([("segment_id".to_owned(), values.next()?.into())]));
        } else if let Some((&(_, name), segment)) =
            SEGMENT_KEYS.iter().find(|own| own.0 == key).zip(segments.last_mut())
        {
            match segment.entry(name).or_insert(if name == "node_ids" {
                Value::Array(Vec::new())
            } else {
                Value::Null
            }) {
                Value::Array(nodes) => {
                    nodes.extend(values.take_while(|id| id.parse::<u64>().is_ok()).map(Value::from))
                }
                value => {
                    *value = values.next().map(|own| own.rsplit('.').next().unwrap_or(own)).into()
                }
            }
        }
    }
    let has_rows = segments.iter().any(|own| own.contains_key("num_of_rows"));
    has_rows.then(|| segments.into_iter().map(Value::Object).collect())
}
