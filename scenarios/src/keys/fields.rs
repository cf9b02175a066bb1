//! A table whose keys have been checked.

use super::{Form, KeyList, Keys};
use crate::document::{Entry, Node, Value};
use crate::error::{Origin, Problem, Result, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Scenario,
    /// It has no ranges or choices, and few defaults.
    Case,
}

#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    pub(crate) table: &'a Node,
    /// The table that gives the values that this one leaves out.
    pub(crate) parent: Option<&'a Node>,
    /// Its place among the tables of its list, from 1.
    pub(crate) number: usize,
    pub(crate) format: Format,
}

static ABSENT: Node = Node { origin: Origin::File(0..0), value: Value::Table(Vec::new()) };

impl<'a> Fields<'a> {
    /// Refuses any key that `describe` does not list. `owner` names the table in messages.
    pub(crate) fn new(
        table: &'a Node,
        owner: &str,
        format: Format,
        describe: impl FnOnce(&mut KeyList),
    ) -> Result<Self> {
        Self::with_keys(table, owner, format, &KeyList::names(format, describe))
    }

    pub(crate) fn with_keys(
        table: &'a Node,
        owner: &str,
        format: Format,
        keys: &[&str],
    ) -> Result<Self> {
        match table.entries()?.iter().find(|entry| !keys.contains(&entry.key.as_str())) {
            Some(Entry { key, key_origin, .. }) => Err(key_origin
                .problem(format!("{owner} takes no key {}", quoted(key)))
                .suggest(key, keys)),
            None => Ok(Self { table, parent: None, number: 1, format }),
        }
    }

    /// The table `[name]`, which is empty if the file has none.
    pub(crate) fn section(
        document: &'a Node,
        name: &str,
        format: Format,
        describe: impl FnOnce(&mut KeyList),
    ) -> Result<Self> {
        let table = document.get(name).unwrap_or(&ABSENT);
        if let Value::List(_) = table.value {
            let problem = table.origin.problem(format!("a scenario has only one `{name}` table"));
            return Err(problem.help(format!("write `[{name}]`, in single brackets")));
        }
        Self::new(table, &format!("[{name}]"), format, describe)
    }

    pub(crate) fn is_case(self) -> bool {
        self.format == Format::Case
    }

    pub(crate) fn get(self, key: &str) -> Option<&'a Node> {
        self.table.get(key).or_else(|| self.parent?.get(key))
    }

    pub(crate) fn has(self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// A problem with the first of these keys that is given, or else with the table.
    pub(crate) fn problem(self, keys: &[&str], message: impl Into<String>) -> Problem {
        blame(self.table, keys).problem(message)
    }

    pub(crate) fn lacks(self, key: &str) -> Problem {
        self.problem(&[], format!("this table has no `{key}`"))
    }

    pub(crate) fn value<F: Form>(self, key: &str, form: F) -> Result<Option<F::Value>> {
        let Some(node) = self.get(key) else { return Ok(None) };
        if self.is_case() {
            form.check_in_case(node)?;
        }
        form.read(node).map(Some)
    }

    pub(crate) fn required<F: Form>(self, key: &str, form: F) -> Result<F::Value> {
        self.value(key, form)?.ok_or_else(|| self.lacks(key))
    }

    pub(crate) fn read<K: Keys>(self) -> Result<K> {
        K::read(self)
    }
}

/// Where the first of these keys that is given stands, or else the table.
pub(crate) fn blame<'a>(table: &'a Node, keys: &[&str]) -> &'a Origin {
    &keys.iter().find_map(|key| table.get(key)).unwrap_or(table).origin
}

/// The `[[name]]` tables.
pub(crate) fn tables<'a>(document: &'a Node, name: &str) -> Result<&'a [Node]> {
    let Some(node) = document.get(name) else { return Ok(&[]) };
    node.list().map_err(|_| {
        node.expected("a list of tables").help(format!("write `[[{name}]]`, in double brackets"))
    })
}

/// Refuses the first item past the limit. `what` is the items' name, in the plural.
pub(crate) fn at_most<'a>(items: &'a [Node], limit: u32, what: &str) -> Result<&'a [Node]> {
    items.get(limit as usize).map_or(Ok(items), |extra| Err(past_limit(extra, limit, what)))
}

pub(crate) fn past_limit(extra: &Node, limit: u32, what: &str) -> Problem {
    extra.origin.problem(format!("this is past the limit of {limit} {what}"))
}
