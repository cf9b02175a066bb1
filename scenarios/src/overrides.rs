//! `--set PATH=VALUE`, and the `set` of an `[[expect]]`: edits to a document before it is read.

use std::fmt;
use std::str::FromStr;

use shardstorm_types::settings::Key;
use shardstorm_types::{Bugs, Switch};
use strum::VariantNames;

use crate::document::{Entry, Node, Value};
use crate::error::{Origin, Result, quoted};
use crate::format1;
use crate::keys::Form;
use crate::keys::forms::flag;
use crate::tables::collection::split_member_name;

/// In a path, it stands for every table of the section.
const ALL: &str = "*";

/// The path of `--faults`, which `swarm` applies.
pub(crate) const SWARM_PATH: &str = "faults";

/// One `PATH=VALUE`. The path and the value are checked when a scenario takes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Override {
    path: String,
    value: String,
}

impl FromStr for Override {
    type Err = String;
    fn from_str(text: &str) -> std::result::Result<Self, String> {
        match text.split_once('=').map(|(path, value)| (path.trim(), value.trim())) {
            Some((path, value)) if !path.is_empty() && !value.is_empty() => {
                Ok(Self { path: full_path(path), value: value.to_owned() })
            }
            _ => Err("expected PATH=VALUE, such as cluster.nodes=8".to_owned()),
        }
    }
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.path, self.value)
    }
}

impl Override {
    /// What `--faults chaos` stands for.
    pub fn swarm() -> Self {
        Self { path: SWARM_PATH.to_owned(), value: "chaos".to_owned() }
    }

    /// How a path names a table: by its name if that is a plain word, and else by its place from 1.
    pub fn label(name: &str, number: usize) -> String {
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
        if is_plain { name.to_owned() } else { number.to_string() }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub(crate) fn value(&self) -> &str {
        &self.value
    }

    /// Whether this replaces the value at `path`.
    pub(crate) fn covers(&self, path: &str) -> bool {
        match self.path.split_once(&format!(".{ALL}.")) {
            Some((section, key)) => {
                path.starts_with(&format!("{section}.")) && path.ends_with(&format!(".{key}"))
            }
            None => self.path == path,
        }
    }

    pub(crate) fn from_entry(entry: &Entry) -> Self {
        let value = entry.node.text().map_or_else(|_| entry.node.to_string(), str::to_owned);
        Self { path: full_path(&entry.key), value }
    }

    /// The option, for a message that may come before its key is known to be ours.
    pub(crate) fn without_value(&self) -> String {
        format!("--set {}=...", self.path)
    }

    pub(crate) fn to_entry(&self) -> Result<Entry> {
        let key_origin = Origin::Option(self.without_value().into());
        let origin = Origin::Option(format!("--set {self}").into());
        let node = Node::parse_option(&self.value, &origin, &key_origin)?;
        Ok(Entry { key: self.path.clone(), key_origin, node })
    }
}

/// A switch's bare name is short for its place under `[behavior]`.
fn full_path(path: &str) -> String {
    let is_switch = path.parse::<Switch>().is_ok() || path == Bugs::KEY;
    if is_switch { format!("behavior.{path}") } else { path.to_owned() }
}

const SECTIONS: &[&str] = &[
    "cluster",
    "collection",
    "milvus",
    "run",
    "goals",
    "workload",
    "fault",
    "behavior",
    "profiles",
];

/// Puts the entry's value at the path that its key spells. Reading the document checks it.
pub(crate) fn apply(document: &mut Node, entry: &Entry) -> Result<()> {
    if format1::is_needless(entry)? {
        return Ok(());
    }
    let (path, origin) = (full_path(&entry.key), &entry.key_origin);
    let (section, rest) = path.split_once('.').unwrap_or((&path, ""));
    let incomplete = |shape: &str| {
        origin
            .problem(format!("{} does not name a value", quoted(&path)))
            .help(format!("write `{section}.{shape}`"))
    };
    let (tables, key) = match section {
        "cluster" | "run" | "goals" | "behavior" | "milvus" if rest.is_empty() => {
            return Err(incomplete("KEY"));
        }
        "cluster" if rest.starts_with("pool.") => {
            let (name, key) = rest["pool.".len()..]
                .rsplit_once('.')
                .ok_or_else(|| incomplete("pool.NAME.KEY"))?;
            (elements(child(document, section, origin)?, "pool", "name", name, origin)?, key)
        }
        "cluster" if is_hidden_by_pools(document, rest, origin) => {
            return Err(origin
                .problem(format!("each pool of QueryNodes has its own `{rest}`, so this would change none of them"))
                .help(format!("set `cluster.pool.NAME.{rest}`")));
        }
        "cluster" | "run" | "goals" | "behavior" => (vec![child(document, section, origin)?], rest),
        "milvus" => (vec![settings_without(document, rest, origin)?], rest),
        "profiles" => match rest.split_once(".milvus.") {
            Some((name, key)) => {
                let profile = child(child(document, section, origin)?, name, origin)?;
                (vec![settings_without(profile, key, origin)?], key)
            }
            None => {
                let (name, key) = rest.rsplit_once('.').ok_or_else(|| incomplete("NAME.KEY"))?;
                (vec![child(child(document, section, origin)?, name, origin)?], key)
            }
        },
        "collection" => {
            let (name, key) = rest.rsplit_once('.').ok_or_else(|| incomplete("NAME.KEY"))?;
            (elements(document, section, "name", name, origin)?, key)
        }
        "workload" | "fault" => {
            let (kind, key) = rest.rsplit_once('.').ok_or_else(|| incomplete("KIND.KEY"))?;
            (elements(document, section, "kind", kind, origin)?, key)
        }
        _ => {
            let problem = origin.problem(format!("no path begins with {}", quoted(section)));
            return Err(
                problem.suggest(section, &[SECTIONS, Switch::VARIANTS, &[Bugs::KEY]].concat())
            );
        }
    };
    for table in tables {
        let entries = entries_mut(table)?;
        entries.retain(|old| old.key != key);
        entries.push(Entry { key: key.to_owned(), ..entry.clone() });
    }
    Ok(())
}

/// Whether an option for `[cluster]` would miss the QueryNodes, and change at most the streaming nodes.
fn is_hidden_by_pools(document: &Node, key: &str, origin: &Origin) -> bool {
    let pools = document.get("cluster").and_then(|cluster| cluster.get("pool")?.list().ok());
    let is_streaming = |pool: &&Node| {
        pool.get("streaming").is_some_and(|node| flag().read(node).is_ok_and(|own| own))
    };
    let mut of_query_nodes =
        pools.unwrap_or_default().iter().filter(|pool| !is_streaming(pool)).peekable();
    let is_written =
        |pool: &Node| pool.get(key).is_some_and(|node| matches!(node.origin, Origin::File(_)));
    // The number of nodes has a check of its own, which lets it repeat the pools' sum.
    matches!(origin, Origin::Option(_))
        && key != "nodes"
        && of_query_nodes.peek().is_some()
        && of_query_nodes.all(is_written)
}

/// The owner's `milvus` table, with no entry for `key`. The file may spell that in another way,
/// which would then count as twice.
fn settings_without<'a>(owner: &'a mut Node, key: &str, origin: &Origin) -> Result<&'a mut Node> {
    let table = child(owner, "milvus", origin)?;
    let mut entries = table.flattened()?;
    let name = |key: &str| Key::find(key).map(|key| key.name);
    entries.retain(|old| name(&old.key) != name(key));
    table.value = Value::Table(entries);
    Ok(table)
}

fn entries_mut(table: &mut Node) -> Result<&mut Vec<Entry>> {
    match &mut table.value {
        Value::Table(entries) => Ok(entries),
        _ => Err(table.origin.problem("expected a table")),
    }
}

/// The table under `key`, which is added if the file has none.
fn child<'a>(table: &'a mut Node, key: &str, origin: &Origin) -> Result<&'a mut Node> {
    let entries = entries_mut(table)?;
    let index = entries.iter().position(|entry| entry.key == key).unwrap_or_else(|| {
        let node = Node { origin: origin.clone(), value: Value::Table(Vec::new()) };
        entries.push(Entry { key: key.to_owned(), key_origin: origin.clone(), node });
        entries.len() - 1
    });
    Ok(&mut entries[index].node)
}

/// The one `[[section]]` whose `label_key` is `wanted`, or else the one with that number, or for
/// `*` all of them.
fn elements<'a>(
    document: &'a mut Node,
    section: &str,
    label_key: &str,
    wanted: &str,
    origin: &Origin,
) -> Result<Vec<&'a mut Node>> {
    let Value::List(tables) = &mut child(document, section, origin)?.value else {
        return Err(origin.problem(format!("the scenario has no [[{section}]]")));
    };
    let label = |(table, number): (&Node, usize)| {
        let given = table.get(label_key).and_then(|node| node.text().ok());
        given.map_or_else(|| number.to_string(), str::to_owned)
    };
    let labels: Vec<String> = tables.iter().zip(1..).map(label).collect();
    let numbers: Vec<usize> = (1..=labels.len()).filter(|n| labels[n - 1] == wanted).collect();
    let by_number = wanted.parse().ok().filter(|number| (1..=labels.len()).contains(number));
    match (numbers.as_slice(), by_number) {
        (&[number], _) | (&[], Some(number)) => Ok(vec![&mut tables[number - 1]]),
        (&[], None) if wanted == ALL => Ok(tables.iter_mut().collect()),
        (&[], None) => {
            let problem =
                origin.problem(format!("the scenario has no [[{section}]] {}", quoted(wanted)));
            let is_counted = |name: &&str| {
                let mut named = labels.iter().zip(&*tables).filter(|(label, _)| label == name);
                section == "collection" && named.any(|(_, table)| table.get("count").is_some())
            };
            Err(match split_member_name(wanted).map(|(name, _)| name).filter(is_counted) {
                Some(name) => problem.help(format!(
                    "the collections of a `count` are alike; `collection.{name}.KEY` sets them all"
                )),
                None => problem.suggest(wanted, &labels),
            })
        }
        (&[first, second, ..], _) => Err(origin
            .problem(format!("more than one [[{section}]] is {}", quoted(wanted)))
            .help(format!("name one by its place: `{section}.{first}` or `{section}.{second}`"))),
    }
}
