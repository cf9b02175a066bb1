//! `[behavior]` and `[profiles.NAME]`.

use std::collections::BTreeMap;

use serde_json::json;
use shardstorm_types::{Bug, Bugs, Profile, Switch};
use strum::{EnumMessage, IntoEnumIterator};

use super::milvus;
use crate::behaviors::{Behaviors, Switches};
use crate::document::{Entry, Node};
use crate::error::{Result, quoted};
use crate::keys::forms::{list, name, text, unknown};
use crate::keys::{Fields, Form, Format, KeyList};
use crate::{Setup, format1};

/// The keys of a table that holds switches. `profile_key` is the one that names a profile.
pub(crate) fn describe(profile_key: &'static str) -> impl Fn(&mut KeyList) {
    move |keys| {
        keys.add(profile_key, || text().schema());
        let bug = name::<Bug>("bug");
        keys.add(Bugs::KEY, || json!({ "anyOf": [list(bug).schema(), bug.schema()] }));
        for switch in Switch::iter() {
            let about = switch.get_documentation();
            keys.add(switch.into(), || json!({ "enum": switch.values(), "description": about }));
        }
    }
}

/// The same for a table that defines a whole behaviour, and so has Milvus's settings too.
pub(crate) fn describe_whole(profile_key: &'static str) -> impl Fn(&mut KeyList) {
    move |keys| {
        describe(profile_key)(keys);
        keys.add("milvus", milvus::schema);
    }
}

pub(crate) fn behaviors(document: &Node) -> Result<Behaviors> {
    let fields = Fields::section(document, "behavior", Format::Scenario, describe("profile"))?;
    let named = fields.get("profile").and_then(|node| node.text().ok()?.parse::<Profile>().ok());
    let mut behaviors = Behaviors {
        default: Profile::default().to_string(),
        version: named.unwrap_or_default().version(),
        custom: BTreeMap::new(),
        switches: switches(fields)?,
    };
    for entry in document.get("profiles").map_or(Ok(&[][..]), Node::entries)? {
        let setup = custom_profile(entry, &behaviors)?;
        behaviors.custom.insert(entry.key.clone(), setup);
    }
    if let Some(node) = fields.get("profile") {
        Setup { profile: behaviors.default, version: behaviors.version, .. } =
            profile(node, &behaviors)?;
    }
    Ok(behaviors)
}

/// Its `base` is a built-in profile or one above it in the file, so there can be no cycle.
fn custom_profile(Entry { key, key_origin, node }: &Entry, earlier: &Behaviors) -> Result<Setup> {
    if format1::is_always_built_in(key) {
        let problem = key_origin.problem(format!("{} is a built-in profile's name", quoted(key)));
        return Err(problem.help("give yours another name"));
    }
    if key.is_empty() || key.contains(',') {
        return Err(key_origin.problem("a profile's name cannot be empty or hold a comma"));
    }
    if node.entries().is_err() {
        let problem = key_origin.problem(format!("the profile {} is not a table", quoted(key)));
        return Err(problem.help("write `[profiles.NAME]`, and its switches below that"));
    }
    let fields = Fields::new(node, "a profile", Format::Scenario, describe_whole("base"))?;
    let base = fields.get("base").map(|node| profile(node, earlier)).transpose()?;
    let base = base.unwrap_or_else(|| Profile::of(earlier.version).into());
    let behavior = switches(fields)?.on_top_of(base.behavior);
    Ok(Setup { profile: key.clone(), behavior, ..base })
}

pub(super) fn profile(node: &Node, behaviors: &Behaviors) -> Result<Setup> {
    let name = node.text()?;
    behaviors.profile(name).ok_or_else(|| {
        let problem = node.origin.problem(format!("unknown profile {}", quoted(name)));
        problem.help(behaviors.help_for(name))
    })
}

pub(crate) fn switches(fields: Fields<'_>) -> Result<Switches> {
    let given = Switch::iter().filter_map(|switch| Some((switch, fields.get(switch.into())?)));
    let read = |(switch, node): (Switch, &Node)| {
        let text = node.text()?;
        match switch.values().iter().find(|&&value| value == text) {
            Some(&value) => Ok((switch, value)),
            None => Err(unknown(node, &format!("`{switch}` value"), text, switch.values())),
        }
    };
    let values = given.map(read).collect::<Result<_>>()?;
    let bugs = fields.get(Bugs::KEY).map(bugs).transpose()?;
    Ok(Switches { values, bugs, milvus: milvus::fixed_settings(fields.table)? })
}

/// A list of names, or one name.
fn bugs(node: &Node) -> Result<Bugs> {
    let names = node.list().unwrap_or(std::slice::from_ref(node));
    names.iter().map(|node| name::<Bug>("bug").read(node)).collect()
}
