//! A table whose keys have been checked, and the ranges and choices that its values may be.

use crate::document::{Entry, Node, ONE_OF, Value};
use crate::drawn::{Drawn, Sample};
use crate::error::{Origin, Problem, Result, quoted};

/// Turns one plain value into a `T`.
pub(super) trait Reader<T>: Fn(&Node) -> Result<T> {}
impl<T, F: Fn(&Node) -> Result<T>> Reader<T> for F {}

#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(&'a Node);

static ABSENT: Node = Node { origin: Origin::File(0..0), value: Value::Table(Vec::new()) };

impl<'a> Fields<'a> {
    /// `owner` names the table in messages.
    pub(super) fn new(table: &'a Node, owner: &str, keys: &[&str]) -> Result<Self> {
        match table.entries()?.iter().find(|entry| !keys.contains(&entry.key.as_str())) {
            Some(Entry { key, key_origin, .. }) => Err(key_origin
                .problem(format!("{owner} takes no key {}", quoted(key)))
                .suggest(key, keys)),
            None => Ok(Self(table)),
        }
    }

    /// The table `[name]`, which is empty if the file has none.
    pub(super) fn section(document: &'a Node, name: &str, keys: &[&str]) -> Result<Self> {
        let table = document.get(name).unwrap_or(&ABSENT);
        if let Value::List(_) = table.value {
            let problem = table.origin.problem(format!("a scenario has only one `{name}` table"));
            return Err(problem.help(format!("write `[{name}]`, in single brackets")));
        }
        Self::new(table, &format!("[{name}]"), keys)
    }

    pub(super) fn get(self, key: &str) -> Option<&'a Node> {
        self.0.get(key)
    }

    pub(super) fn has(self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// A problem with the first of these keys that is given, or else with the table.
    pub(super) fn problem(self, keys: &[&str], message: impl Into<String>) -> Problem {
        blame(self.0, keys).problem(message)
    }

    /// A value that is the same for every seed.
    pub(super) fn value<T>(self, key: &str, read: impl Reader<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub(super) fn required<T>(self, key: &str, read: impl Reader<T>) -> Result<T> {
        self.value(key, read)?.ok_or_else(|| self.lacks(key))
    }

    pub(super) fn lacks(self, key: &str) -> Problem {
        self.problem(&[], format!("this table has no `{key}`"))
    }

    pub(super) fn list<T>(self, key: &str, read: impl Reader<T>) -> Result<Vec<T>> {
        self.get(key).map_or(Ok(&[][..]), Node::list)?.iter().map(read).collect()
    }

    pub(super) fn drawn<T: Sample>(
        self,
        key: &str,
        read: impl Reader<T>,
    ) -> Result<Option<Drawn<T>>> {
        self.get(key).map(|node| drawn(node, read)).transpose()
    }

    pub(super) fn drawn_or<T: Sample>(
        self,
        key: &str,
        read: impl Reader<T>,
        default: impl Into<Drawn<T>>,
    ) -> Result<Drawn<T>> {
        Ok(self.drawn(key, read)?.unwrap_or_else(|| default.into()))
    }
}

/// Where the first of these keys that is given stands, or else the table.
pub(super) fn blame<'a>(table: &'a Node, keys: &[&str]) -> &'a Origin {
    &keys.iter().find_map(|key| table.get(key)).unwrap_or(table).origin
}

/// The `[[name]]` tables.
pub(super) fn tables<'a>(document: &'a Node, name: &str) -> Result<&'a [Node]> {
    let Some(node) = document.get(name) else { return Ok(&[]) };
    node.list().map_err(|_| {
        node.expected("a list of tables").help(format!("write `[[{name}]]`, in double brackets"))
    })
}

/// A value, a range `[low, high]`, or `{ one_of = [...] }` of those.
pub(super) fn drawn<T: Sample>(node: &Node, read: impl Reader<T>) -> Result<Drawn<T>> {
    let choices = match &node.value {
        Value::Table(_) => {
            let choices = Fields::new(node, "a choice", &[ONE_OF])?.get(ONE_OF);
            choices.map_or(Ok(&[][..]), Node::list)?
        }
        _ => std::slice::from_ref(node),
    };
    let ranges = choices.iter().map(|choice| range(choice, &read)).collect::<Result<_>>()?;
    Drawn::one_of(ranges).ok_or_else(|| node.origin.problem("`one_of` needs at least one value"))
}

fn range<T: Sample>(node: &Node, read: &impl Reader<T>) -> Result<(T, T)> {
    let Value::List(ends) = &node.value else {
        return read(node).map(|value| (value, value));
    };
    let not_a_range = |message: &str| {
        node.origin
            .problem(message)
            .help("to draw one of several values, write `{ one_of = [...] }`")
    };
    let [low, high] = ends.as_slice() else {
        return Err(not_a_range("a range has two ends: `[low, high]`"));
    };
    let range = (read(low)?, read(high)?);
    match T::ascends(range.0, range.1) {
        Some(true) => Ok(range),
        Some(false) => Err(node
            .origin
            .problem("the low end of this range is above its high end")
            .help(format!("write `[{high}, {low}]`"))),
        None => Err(not_a_range("only numbers, sizes and durations make a range")),
    }
}
