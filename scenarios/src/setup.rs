//! The behaviour that a scenario or case runs under.

use std::fmt;

use shardstorm_types::{Behavior, Bug, Bugs, MilvusVersion, Profile, Switch};

/// The key under which a case names the release, if the name of its profile does not.
pub(crate) const VERSION_KEY: &str = "milvus_version";

/// Beyond this many, the changes that are neither a patch nor a bug are only counted.
const NAMED_CHANGES: usize = 4;

/// A behaviour, and the name of the profile that it started from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setup {
    /// Built in, or one that the scenario defined.
    pub profile: String,
    /// The release that the profile is, or lies on.
    pub version: MilvusVersion,
    pub behavior: Behavior,
}

impl From<Profile> for Setup {
    fn from(profile: Profile) -> Self {
        Self {
            profile: profile.to_string(),
            version: profile.version(),
            behavior: profile.behavior(),
        }
    }
}

impl Setup {
    /// Bare patches lie on `version`. `None` if no built-in profile has that name.
    pub(crate) fn built_in(name: &str, version: MilvusVersion) -> Option<Self> {
        let profile = name.parse::<Profile>().ok()?.or_on(version);
        Some(Self { profile: name.to_owned(), ..profile.into() })
    }

    /// With its release named. `None` for a scenario's own profile.
    pub fn built_in_profile(&self) -> Option<Profile> {
        self.profile.parse().ok().map(|profile: Profile| profile.or_on(self.version))
    }

    /// What a user must know to trust its results.
    pub fn warnings(&self) -> impl Iterator<Item = String> + use<> {
        self.version.notice().into_iter().chain(self.behavior.unmet_need().map(str::to_owned))
    }

    /// The bugs that it has and its release does not.
    pub fn planted_bugs(&self) -> impl Iterator<Item = Bug> + use<> {
        let released = self.version.behavior().bugs;
        self.behavior.bugs.iter().filter(move |&bug| !released.has(bug))
    }

    /// Whether its name alone would be taken for another release.
    pub fn hides_version(&self) -> bool {
        self.profile.parse::<Profile>().unwrap_or_default().version() != self.version
    }

    /// This behaviour, changed in whatever its own profile and the named one differ in. `None` if
    /// that is another profile of some scenario's.
    pub(crate) fn under(&self, profile: &str) -> Option<Behavior> {
        if profile == self.profile {
            return Some(self.behavior);
        }
        let own = self.built_in_profile().map_or(self.behavior, Profile::behavior);
        let changes = Self::built_in(profile, self.version)?.behavior.options_from(&own);
        changes.iter().try_fold(self.behavior, |behavior, change| {
            let (name, value) = change.split_once('=')?;
            behavior.with_option(name, value)
        })
    }
}

/// As in `milvus-2.6 with release=any-difference`.
impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let built_in = self.profile.parse::<Profile>().ok();
        // A scenario's own profile means nothing without its file, so its switches are spelled out.
        let bases = built_in.map_or_else(
            || [Profile::of(self.version)].into_iter().chain(Profile::PATCHED).collect(),
            |own| vec![own],
        );
        let (base, changes) = (bases.into_iter())
            .map(|base| if self.hides_version() { base.or_on(self.version) } else { base })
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
