//! JSON and YAML as one kind of tree, and look-ups that tolerate different spellings.
//!
//! Every scalar of YAML stays text, so that no id passes through a float.

use std::collections::BTreeMap;

use saphyr_parser::{Event, Parser, ScalarStyle};
use serde_json::{Map, Value};
use shardstorm_scenarios::limits;
use shardstorm_scenarios::number::plain_size;
use shardstorm_types::Bytes;

use crate::Refusal;

fn too_deep() -> String {
    format!("it is past the limit of {} levels of nesting", limits::NESTING)
}

/// Several documents may follow each other, as when replies are appended to one file.
pub(crate) fn json(text: &str) -> Refusal<Vec<Value>> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(entries) => 1 + entries.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    let documents = serde_json::Deserializer::from_str(text).into_iter().map(|read| match read {
        Ok(value) if depth(&value) > limits::NESTING => Err(too_deep()),
        Ok(value) => Ok(value),
        Err(error) if error.to_string().contains("recursion") => Err(too_deep()),
        Err(error) if error.is_eof() => {
            Err(format!("its JSON is cut short at line {}", error.line()))
        }
        Err(error) => Err(format!("this is not valid JSON: {error}")),
    });
    documents.collect()
}

fn events(text: &str) -> impl Iterator<Item = Refusal<Event<'_>>> {
    Parser::new_from_str(text).map(|read| match read {
        Ok((event, _)) => Ok(event),
        Err(error) if error.info().contains("recursion") => Err(too_deep()),
        Err(error) => {
            let (line, column) = (error.marker().line(), error.marker().col() + 1);
            Err(format!("this is not valid YAML: {} at line {line} column {column}", error.info()))
        }
    })
}

/// Works out what the aliases would expand to, without expanding them.
fn check_yaml_limits(text: &str) -> Refusal<()> {
    /// About what a value takes in memory, beside its text.
    const NODE_BYTES: u64 = 64;
    // The expanded size and the depth of each anchor.
    let mut anchors = BTreeMap::<usize, (u64, usize)>::new();
    let (mut open, mut total, mut expanded) = (Vec::<(usize, u64, usize)>::new(), 0, 0);
    for event in events(text) {
        let (anchor, size, depth) = match event? {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push((anchor, total, 0));
                (0, NODE_BYTES, 0)
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let (anchor, before, depth) = open.pop().unwrap_or_default();
                anchors.insert(anchor, (total - before, depth + 1));
                (0, 0, depth + 1)
            }
            Event::Scalar(text, _, anchor, _) => (anchor, NODE_BYTES + text.len() as u64, 0),
            Event::Alias(anchor) => {
                let (size, depth) = anchors.get(&anchor).copied().unwrap_or_default();
                expanded += size;
                (0, size, depth)
            }
            _ => continue,
        };
        anchors.insert(anchor, (size, depth));
        total += size;
        if let Some((_, _, deepest)) = open.last_mut() {
            *deepest = depth.max(*deepest);
        }
        if open.len() + depth > limits::NESTING {
            return Err(too_deep());
        }
        if expanded > crate::FILE_SIZE_LIMIT.0 {
            return Err(
                "its aliases expand past the limit of 1 GiB for an imported file".to_owned()
            );
        }
    }
    Ok(())
}

pub(crate) fn yaml(text: &str) -> Refusal<Vec<Value>> {
    check_yaml_limits(text)?;
    let (mut anchors, mut documents) = (BTreeMap::<usize, Value>::new(), Vec::new());
    // A mapping's keys and values alternate here until it ends.
    let mut open = Vec::<(usize, Vec<Value>)>::new();
    for event in events(text) {
        let (anchor, value) = match event? {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                open.push((anchor, Vec::new()));
                continue;
            }
            Event::SequenceEnd => {
                open.pop().map(|(anchor, items)| (anchor, items.into())).unwrap_or_default()
            }
            Event::MappingEnd => {
                let (anchor, items) = open.pop().unwrap_or_default();
                if open.is_empty() {
                    check_is_one_document(&items)?;
                }
                (anchor, mapping(items))
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, _)
                if ["", "~", "null"].contains(&&*text) =>
            {
                (anchor, Value::Null)
            }
            Event::Scalar(text, _, anchor, _) => (anchor, text.into()),
            Event::Alias(anchor) => (0, anchors.get(&anchor).cloned().unwrap_or_default()),
            _ => continue,
        };
        if anchor != 0 {
            anchors.insert(anchor, value.clone());
        }
        open.last_mut().map_or(&mut documents, |(_, items)| items).push(value);
    }
    Ok(documents)
}

/// Files that are joined with no `---` between them parse as one, in which the last of each key wins.
fn check_is_one_document(keys_and_values: &[Value]) -> Refusal<()> {
    let count =
        |key| keys_and_values.iter().step_by(2).filter(|own| own.as_str() == Some(key)).count();
    match ["kind", "queryNode", "standalone"].into_iter().find(|&key| count(key) > 1) {
        Some(key) => {
            Err(format!("it has `{key}` twice, as if a second cluster's file were joined to it"))
        }
        None => Ok(()),
    }
}

fn mapping(items: Vec<Value>) -> Value {
    let (mut entries, mut merged, mut items) = (Map::new(), Vec::new(), items.into_iter());
    while let (Some(key), Some(value)) = (items.next(), items.next()) {
        match (key, value) {
            (Value::String(key), Value::Array(parents)) if key == "<<" => merged.extend(parents),
            (Value::String(key), parent) if key == "<<" => merged.push(parent),
            (Value::String(key), value) => drop(entries.insert(key, value)),
            _ => {}
        }
    }
    for parent in merged {
        let Value::Object(inherited) = parent else { continue };
        for (key, value) in inherited {
            entries.entry(key).or_insert(value);
        }
    }
    entries.into()
}

/// One key, whatever its case and its underscores. `null` counts as absent.
pub(crate) fn child<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase())
    }
    let entries = value.as_object()?;
    let loosely = || {
        let mut near = entries.iter().filter(|(name, _)| name.len().abs_diff(key.len()) <= 3);
        near.find(|(name, _)| letters(name).eq(letters(key))).map(|(_, value)| value)
    };
    entries.get(key).or_else(loosely).filter(|value| !value.is_null())
}

/// `path` has a dot between its keys.
pub(crate) fn get<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(value, child)
}

/// A missing part reads as an empty one.
pub(crate) fn part<'a>(value: &'a Value, path: &str) -> &'a Value {
    get(value, path).unwrap_or(&Value::Null)
}

pub(crate) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

pub(crate) fn text(value: &Value, path: &str) -> Option<String> {
    get(value, path).and_then(scalar).filter(|text| !text.is_empty())
}

/// In lower case.
pub(crate) fn word(value: &Value, path: &str) -> String {
    text(value, path).unwrap_or_default().to_lowercase()
}

pub(crate) fn list<'a>(value: &'a Value, path: &str) -> &'a [Value] {
    get(value, path).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

pub(crate) fn whole_number(value: &Value, name: &str) -> Refusal<u64> {
    let number = scalar(value).and_then(|text| text.parse().ok());
    number.ok_or_else(|| format!("`{name}` is not a whole number in full digits"))
}

pub(crate) fn whole(value: &Value, path: &str) -> Refusal<Option<u64>> {
    let found = get(value, path).filter(|found| found.as_str() != Some(""));
    found.map(|found| whole_number(found, path)).transpose()
}

/// A size such as `8Gi`, `8 GB`, or a bare number of bytes.
pub(crate) fn quantity(value: &Value, path: &str) -> Refusal<Option<Bytes>> {
    let read = |text: String| {
        // Kubernetes prints a size that is no whole number of bytes in thousandths.
        let thousandths = text.strip_suffix('m').and_then(|count| count.parse::<u64>().ok());
        (thousandths.map(|count| Bytes(count / 1000)).filter(|&size| size >= Bytes::mib(1)))
            .or(plain_size(&text))
            .filter(|&size| size <= limits::SIZE)
            .ok_or_else(|| format!("`{path}` is not a size such as 8Gi"))
    };
    text(value, path).map(read).transpose()
}
