//! `--fix CHANGE`: what sets the second side of a comparison apart from the first.

use std::fmt;
use std::str::FromStr;

use shardstorm_types::{Behavior, Bugs, Patches, Switch};
use strum::VariantNames;

use crate::{Error, Override, Scenario};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Patches(Patches),
    Switch(Switch, Override),
    Bugs(Override),
    /// A key of Milvus. It goes into the scenario, whose own keys would hide the behaviour's.
    Setting(Override),
}

impl FromStr for Change {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let of_override = |own: Override| match own.path().split_once('.')? {
            ("milvus", _) => Some(Self::Setting(own)),
            ("behavior", Bugs::KEY) => Some(Self::Bugs(own)),
            ("behavior", name) => Some(Self::Switch(name.parse().ok()?, own)),
            _ => None,
        };
        let patches = text.parse().ok().map(Self::Patches);
        patches.or_else(|| of_override(text.parse().ok()?)).ok_or_else(|| {
            format!(
                "expected SWITCH=VALUE, bugs=NAME, milvus.KEY=VALUE or one of {}; `shardstorm list` names the switches",
                Patches::VARIANTS.join(", ")
            )
        })
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Patches(patches) => patches.fmt(f),
            Self::Switch(_, own) | Self::Bugs(own) | Self::Setting(own) => {
                f.write_str(own.to_string().trim_start_matches("behavior."))
            }
        }
    }
}

impl Change {
    /// The scenario checks the value, as it would for `--set`.
    pub fn apply(
        &self,
        scenario: Scenario,
        before: Behavior,
    ) -> Result<(Scenario, Behavior), Error> {
        let with = |own: &Override| scenario.with(std::slice::from_ref(own));
        let read = |own| with(own)?.behavior(scenario.default_profile());
        let mut after = before;
        match self {
            Self::Setting(own) => return Ok((with(own)?, before)),
            Self::Patches(patches) => after = patches.on(before),
            Self::Bugs(own) => after.bugs = read(own)?.bugs,
            Self::Switch(switch, own) => {
                after.set(*switch, read(own)?.get(*switch)).expect("the value is the switch's own")
            }
        }
        Ok((scenario, after))
    }
}
