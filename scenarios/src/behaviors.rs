//! The profiles that a scenario can run under.

use std::collections::BTreeMap;

use shardstorm_proto::{Behavior, Profile, Switch};
use strum::VariantNames;

#[derive(Clone, Debug)]
pub(crate) struct Behaviors {
    /// The profile to use when none is named.
    pub(crate) default: String,
    /// From `[profiles.NAME]`.
    pub(crate) custom: BTreeMap<String, Behavior>,
    /// From `[behavior]` and overrides. They apply on top of every profile.
    pub(crate) switches: Switches,
}

/// Each value is one of its switch's [`Switch::values`].
#[derive(Clone, Debug)]
pub(crate) struct Switches(pub(crate) Vec<(Switch, &'static str)>);

impl Switches {
    pub(crate) fn on_top_of(&self, mut behavior: Behavior) -> Behavior {
        for &(switch, value) in &self.0 {
            behavior.set(switch, value).expect("the value is from the switch's own list");
        }
        behavior
    }
}

impl Behaviors {
    /// A name that is kept for a built-in profile that this build does not have.
    pub(crate) const PLANNED_PROFILE: &str = "hardened";

    /// A profile as it is defined.
    pub(crate) fn profile(&self, name: &str) -> Option<Behavior> {
        name.parse().ok().map(Profile::behavior).or_else(|| self.custom.get(name).copied())
    }

    /// A profile as it runs, with the switches on top.
    pub(crate) fn resolve(&self, name: &str) -> Option<Behavior> {
        self.profile(name).map(|base| self.switches.on_top_of(base))
    }

    pub(crate) fn names(&self) -> Vec<&str> {
        Profile::VARIANTS.iter().copied().chain(self.custom.keys().map(String::as_str)).collect()
    }
}
