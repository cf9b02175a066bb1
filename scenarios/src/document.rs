//! TOML as a tree in which every key and value knows its origin.

use std::fmt;
use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{Origin, Problem, Result, quoted};
use crate::number::{Number, NumberError};
use crate::{limits, syntax};

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) origin: Origin,
    pub(crate) value: Value,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Text(String),
    /// Every whole number that a scenario accepts is small enough to be exact here.
    Number(f64),
    Flag(bool),
    List(Vec<Node>),
    /// In the order of the file.
    Table(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) key: String,
    pub(crate) key_origin: Origin,
    pub(crate) node: Node,
}

/// The only key of a table that stands for a choice among values.
pub(crate) const ONE_OF: &str = "one_of";

impl Node {
    pub(crate) fn parse_file(text: &str) -> Result<Self> {
        Self::parse_part(text, |offset| offset)
    }

    /// `text` is made of parts of a file, and `in_file` says where each of its bytes is in that.
    pub(crate) fn parse_part(text: &str, in_file: impl Fn(usize) -> usize) -> Result<Self> {
        let table = DeTable::parse(text).map_err(|error| {
            let span = error.span().unwrap_or(0..0);
            let origin = Origin::at(in_file(span.start));
            if error.message().contains("recurs") {
                return too_deep(&origin);
            }
            let problem = origin.problem(format!("this is not valid TOML: {}", error.message()));
            Problem { help: lookalike_near(text, span.start), ..problem }
        })?;
        let document = Spanned::new(0..0, DeValue::Table(table.into_inner()));
        // No key has been checked yet, so the value at fault may be anyone's.
        let locate = |span: Range<usize>| Origin::File(in_file(span.start)..in_file(span.end));
        convert(document, &locate, 0).map_err(|problem| match &problem.origin {
            Origin::File(span) => Problem { origin: Origin::at(span.start), ..problem },
            Origin::Option(_) => problem,
        })
    }

    /// Reads the value of an option. A shell removes quotes, so text needs none here.
    ///
    /// `unquoted` stands for the option where its value may hold what is not ours.
    pub(crate) fn parse_option(text: &str, origin: &Origin, unquoted: &Origin) -> Result<Self> {
        if let Ok(value) = DeValue::parse(text) {
            let origin = if text.contains('{') { unquoted } else { origin };
            return convert(value, &|_| origin.clone(), 0)
                .map_err(|problem| Problem { origin: unquoted.clone(), ..problem });
        }
        let node = |value| Self { origin: origin.clone(), value };
        let word = |text: &str| node(Value::Text(text.trim().to_owned()));
        Ok(match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(items) => node(Value::List(items.split(',').map(word).collect())),
            None => word(text),
        })
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let Value::Table(entries) = &self.value else { return None };
        entries.iter().find(|entry| entry.key == key).map(|entry| &entry.node)
    }

    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Value::Table(entries) = &mut self.value else { return None };
        entries.iter_mut().find(|entry| entry.key == key).map(|entry| &mut entry.node)
    }

    /// Removes a key from a table, and returns its value.
    pub(crate) fn take(&mut self, key: &str) -> Option<Self> {
        let Value::Table(entries) = &mut self.value else { return None };
        Some(entries.remove(entries.iter().position(|entry| entry.key == key)?).node)
    }

    /// Adds a key to a table. It has no place in the file, so errors point at the table.
    pub(crate) fn push(&mut self, key: &str, value: Value) {
        let Value::Table(entries) = &mut self.value else { return };
        let node = Self { origin: self.origin.clone(), value };
        entries.push(Entry { key: key.to_owned(), key_origin: self.origin.clone(), node });
    }

    pub(crate) fn expected(&self, what: &str) -> Problem {
        let found = match &self.value {
            Value::List(_) => "a list".to_owned(),
            Value::Table(_) => "a table".to_owned(),
            _ => quoted(&self.to_string()),
        };
        self.origin.problem(format!("expected {what}, found {found}"))
    }

    pub(crate) fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.expected("text in quotes")),
        }
    }

    pub(crate) fn list(&self) -> Result<&[Self]> {
        match &self.value {
            Value::List(items) => Ok(items),
            _ => Err(self.expected("a list in square brackets")),
        }
    }

    pub(crate) fn into_list(self) -> Result<Vec<Self>> {
        match self.value {
            Value::List(items) => Ok(items),
            _ => Err(self.expected("a list in square brackets")),
        }
    }

    pub(crate) fn entries(&self) -> Result<&[Entry]> {
        match &self.value {
            Value::Table(entries) => Ok(entries),
            _ => Err(self.expected("a table")),
        }
    }

    /// This table's values under dotted keys, whether those were quoted or nested.
    pub(crate) fn flattened(&self) -> Result<Vec<Entry>> {
        let mut flat = Vec::new();
        for entry in self.entries()? {
            if matches!(entry.node.value, Value::Table(_)) && entry.node.get(ONE_OF).is_none() {
                let prefixed =
                    |inner: Entry| Entry { key: format!("{}.{}", entry.key, inner.key), ..inner };
                flat.extend(entry.node.flattened()?.into_iter().map(prefixed));
            } else {
                flat.push(entry.clone());
            }
        }
        Ok(flat)
    }
}

/// As inline TOML.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Value::Text(text) => toml::Value::from(text.as_str()).fmt(f),
            Value::Number(number) => number.fmt(f),
            Value::Flag(flag) => flag.fmt(f),
            Value::List(items) => f.write_str(&syntax::list(items.iter().map(Self::to_string))),
            Value::Table(entries) => {
                let pairs = entries.iter().map(|entry| format!("{} = {}", entry.key, entry.node));
                write!(f, "{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
            }
        }
    }
}

fn convert(
    value: Spanned<DeValue<'_>>,
    locate: &dyn Fn(Range<usize>) -> Origin,
    depth: usize,
) -> Result<Node> {
    let origin = locate(value.span());
    if depth > limits::NESTING {
        return Err(too_deep(&origin));
    }
    let number = |parsed: Option<f64>| {
        parsed.map(Value::Number).ok_or_else(|| origin.problem("this number is too large"))
    };
    let value = match value.into_inner() {
        DeValue::String(text) => Value::Text(text.into_owned()),
        DeValue::Integer(whole) => {
            number(i64::from_str_radix(whole.as_str(), whole.radix()).ok().map(|n| n as f64))?
        }
        // The spelling of `200.000` is kept, so that a key that takes a count can refuse it.
        DeValue::Float(real)
            if Number::parse(real.as_str(), None) == Err(NumberError::Ambiguous) =>
        {
            Value::Text(real.as_str().to_owned())
        }
        DeValue::Float(real) => number(real.as_str().parse().ok())?,
        DeValue::Boolean(flag) => Value::Flag(flag),
        // A date is read as text, so that a key that takes none gives its usual error.
        DeValue::Datetime(date) => Value::Text(date.to_string()),
        DeValue::Array(items) => {
            let items = items.into_iter().map(|item| convert(item, locate, depth + 1));
            Value::List(items.collect::<Result<_>>()?)
        }
        DeValue::Table(table) => {
            let entries = table.into_iter().map(|(key, value)| {
                let (key_origin, node) = (locate(key.span()), convert(value, locate, depth + 1)?);
                Ok(Entry { key: key.into_inner().into_owned(), key_origin, node })
            });
            Value::Table(entries.collect::<Result<_>>()?)
        }
    };
    Ok(Node { origin, value })
}

/// Text pasted from a web page or a chat can look right and still not parse.
fn lookalike_near(text: &str, offset: usize) -> Option<String> {
    let start = text[..text.floor_char_boundary(offset)].rfind('\n').map_or(0, |end| end + 1);
    text[start..].lines().next()?.chars().find_map(|character| match character {
        '\r' => Some("lines end in a bare CR; save the file with LF or CRLF".to_owned()),
        '\u{2018}'..='\u{201f}' => Some("this line has curly quotes; use straight ones".to_owned()),
        '\u{a0}' | '\u{2000}'..='\u{200d}' | '\u{202f}' | '\u{3000}' | '\u{feff}' => {
            Some(format!("this line has the invisible U+{:04X}; retype it", u32::from(character)))
        }
        _ => None,
    })
}

fn too_deep(origin: &Origin) -> Problem {
    origin.problem(format!("this is past the limit of {} levels of nesting", limits::NESTING))
}
