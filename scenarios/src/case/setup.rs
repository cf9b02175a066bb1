//! The behaviour that a case runs under.

use std::fmt;

use shardstorm_types::{Behavior, Bugs, Profile, Switch};
use strum::IntoEnumIterator;

/// Beyond this many, the changes that are neither a patch nor a bug are only counted.
const NAMED_CHANGES: usize = 4;

/// A behaviour, and the name of the profile that it started from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setup {
    /// Built in, or one that the scenario defined.
    pub profile: String,
    pub behavior: Behavior,
}

impl From<Profile> for Setup {
    fn from(profile: Profile) -> Self {
        Self { profile: profile.to_string(), behavior: profile.behavior() }
    }
}

impl Setup {
    /// This behaviour, changed in whatever its own profile and the named one differ in. `None` if
    /// that is another profile of some scenario's.
    pub(super) fn under(&self, profile: &str) -> Option<Behavior> {
        if profile == self.profile {
            return Some(self.behavior);
        }
        let own = self.profile.parse().map_or(self.behavior, Profile::behavior);
        let changes = profile.parse::<Profile>().ok()?.behavior().options_from(&own);
        changes.iter().try_fold(self.behavior, |behavior, change| {
            let (name, value) = change.split_once('=')?;
            behavior.with_option(name, value)
        })
    }
}

/// As in `milvus-2.6 with release=any-difference`.
impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A scenario's own profile means nothing without its file, so its switches are spelled out.
        let built_in = self.profile.parse::<Profile>().ok();
        let (base, changes) = Profile::iter()
            .filter(|&base| built_in.is_none_or(|own| own == base))
            .map(|base| (base, self.behavior.options_from(&base.behavior())))
            .min_by_key(|(_, changes)| changes.len())
            .expect("there are profiles");
        let spelled = match in_brief(changes) {
            changes if changes.is_empty() => base.to_string(),
            changes => format!("{base} with {changes}"),
        };
        match built_in {
            Some(_) => f.write_str(&spelled),
            None => write!(f, "{} ({spelled})", self.profile),
        }
    }
}

fn in_brief(mut changes: Vec<String>) -> String {
    let is_telling = |change: &String| {
        let name = change.split('=').next().unwrap_or_default();
        name == Bugs::KEY || name.parse().is_ok_and(Switch::has_patch)
    };
    let others = changes.iter().filter(|change| !is_telling(change)).count();
    if others > NAMED_CHANGES {
        changes.retain(is_telling);
        changes.push(format!("{others} other changes"));
    }
    changes.join(", ")
}
