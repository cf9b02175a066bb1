//! `[milvus]`: Milvus's own keys, in Milvus's own units.

use std::collections::BTreeMap;

use shardstorm_types::settings::{Balancer, CACHE_KEYS, KEYS, Key, UNMODELLED_KEYS, Unit, Warmup};

use crate::document::{Entry, Node};
use crate::drawn::{Drawn, Setting};
use crate::error::{Problem, Result, quoted};
use crate::keys::forms::{check_no_thousands_mark, count, flag, form, name, number_of};
use crate::keys::ranges::{check_one_value, drawn};
use crate::keys::{Form, Key as _, KeyList};
use crate::syntax::word;

/// Without the keys that only tune a cache.
fn entries(owner: &Node) -> Result<Vec<Entry>> {
    let mut entries = owner.get("milvus").map_or(Ok(Vec::new()), Node::flattened)?;
    let cache_keys: Vec<_> = CACHE_KEYS.iter().map(|name| Key::plain(name)).collect();
    entries.retain(|entry| !cache_keys.contains(&Key::plain(&entry.key)));
    Ok(entries)
}

pub(super) fn settings(document: &Node) -> Result<BTreeMap<&'static str, Drawn<Setting>>> {
    let mut settings = BTreeMap::new();
    for entry in entries(document)? {
        let key = Key::find(&entry.key).ok_or_else(|| unknown(&entry))?;
        let value = drawn(setting(key)).read(&entry.node)?;
        if settings.insert(key.name, value).is_some() {
            return Err(entry
                .key_origin
                .problem(format!("`{}` is set twice", key.name))
                .help("as in Milvus, keys ignore case, dots, underscores and slashes"));
        }
    }
    Ok(settings)
}

/// The `milvus` table of a case or of a profile, in which nothing is drawn.
pub(crate) fn fixed_settings(owner: &Node) -> Result<BTreeMap<&'static str, f64>> {
    for entry in entries(owner)? {
        Key::find(&entry.key).ok_or_else(|| unknown(&entry))?;
        check_one_value(&entry.node)?;
    }
    Ok(settings(owner)?.into_iter().map(|(key, value)| (key, value.least().0)).collect())
}

fn balancer() -> impl Form<Value = Balancer> {
    name("balancer")
}

fn warmup() -> impl Form<Value = Warmup> {
    name("warmup")
}

fn setting(key: &Key) -> impl Form<Value = Setting> {
    let number = |what| number_of(what, key.min, key.max);
    let whole = || count(key.min as u32, key.max as u32);
    let read = move |node: &Node| {
        let value = match key.unit {
            Unit::Seconds => number("a bare number of seconds").read(node),
            Unit::Milliseconds => check_no_thousands_mark(node)
                .and_then(|()| number("a bare number of milliseconds").read(node)),
            Unit::Factor => number("a number").read(node),
            Unit::Percent => number("a bare percentage").read(node),
            Unit::Count => whole().read(node).map(f64::from),
            Unit::Flag => return flag().read(node).map(|flag| Setting(flag.into())),
            Unit::Balancer => {
                return balancer().read(node).map(|name| Setting((name as u8).into()));
            }
            Unit::Warmup => return warmup().read(node).map(|name| Setting((name as u8).into())),
        };
        let help =
            || format!("`{}` has Milvus's own unit, and defaults to {}", key.name, key.default);
        value.map(Setting).map_err(|problem| problem.help(help()))
    };
    let write = |&Setting(value): &Setting| match key.unit {
        Unit::Balancer | Unit::Warmup => word(key.spell(value)),
        _ => key.spell(value),
    };
    let schema = move || match key.unit {
        Unit::Flag => flag().schema(),
        Unit::Balancer => balancer().schema(),
        Unit::Warmup => warmup().schema(),
        Unit::Count => whole().schema(),
        _ => number("").schema(),
    };
    form(read, write, schema)
}

/// The value of the key `name`, as a case has it.
pub(crate) fn write(name: &str, value: f64) -> String {
    Key::find(name).map_or(value.to_string(), |key| setting(key).write(&Setting(value)))
}

/// It lets other keys through, since Milvus takes many spellings of each.
pub(crate) fn schema() -> serde_json::Value {
    let mut schema = KeyList::schema(|list| {
        for key in KEYS {
            drawn(setting(key)).or(Setting(key.default)).describe(key.name, list);
        }
    });
    for key in KEYS {
        schema["properties"][key.name]["description"] = format!("{:?}", key.unit).into();
    }
    schema["additionalProperties"] = true.into();
    schema
}

fn unknown(Entry { key, key_origin, .. }: &Entry) -> Problem {
    match UNMODELLED_KEYS.iter().find(|name| Key::plain(name) == Key::plain(key)) {
        Some(name) => key_origin
            .problem(format!("`{name}` is a Milvus key that these services do not model"))
            .help("remove it; it would have no effect on a run"),
        None => key_origin
            .problem(format!("unknown Milvus key {}", quoted(key)))
            .suggest(key, &KEYS.iter().map(|key| key.name).collect::<Vec<_>>()),
    }
}
