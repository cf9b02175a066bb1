//! Upgrades the files of format 1 as they are read. No other module knows the past.

use std::sync::LazyLock;

use shardstorm_types::settings::Key;
use shardstorm_types::{Behavior, Bugs, Profile, Switch};
use strum::{Display, IntoEnumIterator};

use crate::document::{Entry, Node, Value};
use crate::error::Result;
use crate::keys::forms::unknown;

const OOM_KILL: &str = "oom_kill";
/// Every saved case lists at least this many switches. With fewer, the table was written by hand.
const FEWEST_SWITCHES: usize = 8;

static FROZEN: LazyLock<Node> =
    LazyLock::new(|| Node::parse_file(include_str!("format1.toml")).expect("it is valid TOML"));

/// What a file asked for, and the model does not have. Without it, a run has other events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Dropped {
    #[strum(to_string = "plain timing")]
    PlainTiming,
    #[strum(to_string = "oom_kill=reserved")]
    ReservedOomKill,
}

impl Dropped {
    /// What to tell the user of a file, if its upgrade dropped anything.
    pub fn notice(dropped: &[Self]) -> Option<String> {
        let names: Vec<_> = dropped.iter().map(Self::to_string).collect();
        (!names.is_empty()).then(|| {
            format!("it was upgraded from format 1, which dropped {}", names.join(" and "))
        })
    }
}

/// Writes out every value that the case left unsaid, but in its steps.
/// Anything malformed is left for the reader to refuse.
pub(crate) fn upgrade_case(case: &mut Node) -> Result<Vec<Dropped>> {
    let mut dropped = Vec::new();
    if let Some(header) = case.get_mut("case") {
        fill(header, frozen("case"));
        if has_old_value(header.take("timing"), "timing", ["plain", "varied"])?.unwrap_or(true) {
            dropped.push(Dropped::PlainTiming);
        }
    }
    for table in ["behavior", "passes_with"] {
        let Some(setup) = case.get_mut(table) else { continue };
        dropped.extend(upgrade_setup(setup)?);
    }
    if let Some(cluster) = case.get_mut("cluster") {
        fill(cluster, frozen("cluster"));
    }
    for collection in items(case.get_mut("collection")) {
        fill(collection, frozen("collection"));
    }
    dropped.dedup();
    Ok(dropped)
}

pub(crate) fn upgrade_step(step: &mut Node) {
    let kind = step.get("kind").and_then(|kind| kind.text().ok());
    if let Some(values) = kind.and_then(|kind| frozen("step").get(kind)) {
        fill(step, values);
    }
}

/// A scenario follows the model, so it only loses the one switch that is gone.
pub(crate) fn upgrade_scenario(scenario: &mut Node) -> Vec<Dropped> {
    let mut removed = Vec::new();
    for table in ["behavior", "profiles", "expect"] {
        if let Some(table) = scenario.get_mut(table) {
            remove_oom_kill(table, &mut removed);
        }
    }
    let was_reserved = removed.iter().any(|value| value == "reserved");
    was_reserved.then_some(Dropped::ReservedOomKill).into_iter().collect()
}

/// Whether an override only asks for what the model always does. It fails if it asks for what is gone.
pub(crate) fn is_needless(change: &Entry) -> Result<bool> {
    match oom_kill_of(change) {
        Some("reserved") => Err(change
            .key_origin
            .problem("the switch `oom_kill` is gone: a node is killed only for its resident memory")
            .help("leave it out; to leave a node less room, lower `cluster.memory`")),
        value => Ok(value.is_some()),
    }
}

/// No scenario can have taken these names for a profile of its own, as it can have the later ones.
pub(crate) fn is_always_built_in(profile: &str) -> bool {
    frozen("profile").get(profile).is_some()
}

fn frozen(table: &str) -> &'static Node {
    FROZEN.get(table).expect("format1.toml has the table")
}

/// `None` if the key is left out.
fn has_old_value(node: Option<Node>, what: &str, [old, today]: [&str; 2]) -> Result<Option<bool>> {
    let Some(node) = node else { return Ok(None) };
    match node.text()? {
        text if text == old || text == today => Ok(Some(text == old)),
        text => Err(unknown(&node, what, text, &[old, today])),
    }
}

/// Spells a setup out, since in format 1 a `[passes_with]` takes nothing from `[behavior]`.
fn upgrade_setup(setup: &mut Node) -> Result<Option<Dropped>> {
    let reserved =
        has_old_value(setup.take(OOM_KILL), "`oom_kill` value", ["reserved", "resident"])?;
    let listed = setup.entries()?.iter().filter(|own| frozen("switches").get(&own.key).is_some());
    let is_whole = listed.count() >= FEWEST_SWITCHES;
    let name = setup.get("profile").and_then(|name| name.text().ok()).unwrap_or_default();
    match (frozen("profile").get(name), name.parse::<Profile>()) {
        (Some(changes), _) => fill(setup, changes),
        _ if is_whole => {}
        // The bare name of a later profile follows the model.
        (None, Ok(later)) => {
            fill_from(setup, &later.behavior())?;
            return Ok(reserved.unwrap_or(false).then_some(Dropped::ReservedOomKill));
        }
        (None, Err(_)) => return Ok(None),
    }
    fill(setup, frozen("switches"));
    fill_settings(setup, frozen("milvus"))?;
    Ok(reserved.unwrap_or(true).then_some(Dropped::ReservedOomKill))
}

fn fill_from(setup: &mut Node, behavior: &Behavior) -> Result<()> {
    let node = |value| Node { origin: setup.origin.clone(), value };
    let mut switches = node(Value::Table(Vec::new()));
    let mut settings = switches.clone();
    for switch in Switch::iter() {
        switches.push(switch.into(), Value::Text(behavior.get(switch).to_owned()));
    }
    let bugs = behavior.bugs.iter().map(|bug| node(Value::Text(bug.to_string())));
    switches.push(Bugs::KEY, Value::List(bugs.collect()));
    for (key, value) in behavior.milvus.iter() {
        settings.push(key.name, Value::Text(key.spell(value)));
    }
    fill(setup, &switches);
    fill_settings(setup, &settings)
}

fn fill_settings(setup: &mut Node, values: &Node) -> Result<()> {
    let own = setup.take("milvus").map_or(Ok(Vec::new()), |table| table.flattened())?;
    let mut settings = Node { origin: setup.origin.clone(), value: Value::Table(own) };
    fill_by(&mut settings, values, |a, b| Key::plain(a) == Key::plain(b));
    setup.push("milvus", settings.value);
    Ok(())
}

fn fill(table: &mut Node, values: &Node) {
    fill_by(table, values, |a, b| a == b);
}

/// Adds each of `values` whose key the table lacks.
fn fill_by(table: &mut Node, values: &Node, is_same_key: impl Fn(&str, &str) -> bool) {
    for Entry { key, node, .. } in values.entries().expect("the values are a table") {
        if table.entries().is_ok_and(|own| !own.iter().any(|own| is_same_key(&own.key, key))) {
            table.push(key, node.value.clone());
        }
    }
}

fn items(list: Option<&mut Node>) -> &mut [Node] {
    match list {
        Some(Node { value: Value::List(items), .. }) => items,
        _ => &mut [],
    }
}

/// The entry's value, if it sets `oom_kill` by any path.
fn oom_kill_of(entry: &Entry) -> Option<&str> {
    let value = entry.node.text().ok().filter(|value| ["reserved", "resident"].contains(value))?;
    (entry.key.rsplit('.').next() == Some(OOM_KILL)).then_some(value)
}

fn remove_oom_kill(node: &mut Node, removed: &mut Vec<String>) {
    match &mut node.value {
        Value::List(items) => items.iter_mut().for_each(|item| remove_oom_kill(item, removed)),
        Value::Table(entries) => {
            removed.extend(entries.iter().filter_map(oom_kill_of).map(str::to_owned));
            entries.retain(|entry| oom_kill_of(entry).is_none());
            entries.iter_mut().for_each(|entry| remove_oom_kill(&mut entry.node, removed));
        }
        _ => {}
    }
}
