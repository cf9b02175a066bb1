//! The profiles that a scenario can run under.

use std::collections::BTreeMap;

use shardstorm_types::{Behavior, Bugs, MilvusVersion, Profile, Switch};

use crate::Setup;
use crate::error::suggestion;

#[derive(Clone, Debug)]
pub(crate) struct Behaviors {
    /// The profile to use when none is named.
    pub(crate) default: String,
    /// The release of that profile, on which patches lie unless they name another.
    pub(crate) version: MilvusVersion,
    /// From `[profiles.NAME]`.
    pub(crate) custom: BTreeMap<String, Setup>,
    /// From `[behavior]` and overrides. They apply on top of every profile.
    pub(crate) switches: Switches,
}

#[derive(Clone, Debug)]
pub(crate) struct Switches {
    /// Each is one of its switch's [`Switch::values`].
    pub(crate) values: Vec<(Switch, &'static str)>,
    /// A list replaces the profile's, as a value does.
    pub(crate) bugs: Option<Bugs>,
    /// By `Key::name`.
    pub(crate) milvus: BTreeMap<&'static str, f64>,
}

impl Switches {
    pub(crate) fn on_top_of(&self, mut behavior: Behavior) -> Behavior {
        for &(switch, value) in &self.values {
            behavior.set(switch, value).expect("the value is from the switch's own list");
        }
        for (name, &value) in &self.milvus {
            behavior.milvus = behavior.milvus.with(name, value);
        }
        Behavior { bugs: self.bugs.unwrap_or(behavior.bugs), ..behavior }
    }
}

impl Behaviors {
    /// A profile as it is defined. The file's own wins, so that a new built-in name breaks no file.
    pub(crate) fn profile(&self, name: &str) -> Option<Setup> {
        self.custom.get(name).cloned().or_else(|| Setup::built_in(name, self.version))
    }

    /// A profile as it runs, with the switches on top.
    pub(crate) fn resolve(&self, name: &str) -> Option<Setup> {
        let base = self.profile(name)?;
        Some(Setup { behavior: self.switches.on_top_of(base.behavior), ..base })
    }

    pub(crate) fn usual(&self) -> Behavior {
        self.resolve(&self.default).expect("the default is a known profile").behavior
    }

    pub(crate) fn help_for(&self, name: &str) -> String {
        profile_help(name, self.custom.keys())
    }
}

/// What to write in place of an unknown profile's name.
pub(crate) fn profile_help<'a>(name: &str, own: impl IntoIterator<Item = &'a String>) -> String {
    Profile::help_for(name).unwrap_or_else(|| {
        let built_in = Profile::MAIN.map(|profile| profile.to_string());
        let own = own.into_iter().map(String::as_str).collect::<Vec<_>>();
        suggestion(name, &built_in.iter().map(String::as_str).chain(own).collect::<Vec<_>>())
    })
}
