//! The built-in profiles: a release of Milvus, a set of patches, or the one on the other.

use std::fmt;
use std::str::FromStr;

use strum::{Display, EnumIter, EnumMessage, EnumString, VariantNames};

use crate::behavior::*;
use crate::settings::Balancer;
use crate::{BadVersion, Bugs, MilvusVersion};

const PREFIX: &str = "milvus-";

/// Changes that can lie on any release.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumMessage, EnumString, VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Patches {
    /// The fixes that #51564 and #53536 propose.
    Proposed,
    /// The fixes as the pull requests #51565 and #53537 make them.
    Upstream,
    /// The fixes of #51564 and #53536, Milvus's later ones, and shardstorm's own proposals.
    Hardened,
}

impl Patches {
    pub fn on(self, base: Behavior) -> Behavior {
        match self {
            Self::Proposed => Behavior {
                release: Release::AnyDifference,
                refresh: Refresh::OnProgress,
                not_found: NotFound::MarkStale,
                // A release that has no DropIndex tasks has nothing to put in order.
                index_order: match base.index_order {
                    IndexOrder::LoadFirst => IndexOrder::DropFirst,
                    other => other,
                },
                drop_registration: DropRegistration::Registered,
                drop_routing: DropRouting::Holder,
                drop_errors: DropErrors::Reported,
                ..base
            },
            Self::Upstream => Behavior {
                release: Release::AnySyncedDifference,
                refresh: Refresh::HighWater,
                ..Self::Proposed.on(base)
            },
            Self::Hardened => {
                let master = MilvusVersion::Master.behavior();
                let later_defaults = [
                    "queryCoord.segmentTaskTimeout",
                    "queryCoord.channelTaskTimeout",
                    "queryCoord.updateTargetNeedSegmentDataReady",
                ];
                let keys = later_defaults
                    .into_iter()
                    .fold(base.milvus, |keys, name| keys.with(name, master.milvus.get(name)));
                Behavior {
                    release: Release::ServingSet,
                    refresh: Refresh::OnStall,
                    task_timeouts: TaskTimeouts::OnStall,
                    release_fence: ReleaseFence::AllRoutes,
                    view_sync: ViewSync::Checked,
                    channel_move: ChannelMove::Serviceable,
                    promotion: Promotion::Shard,
                    next_target: NextTarget::Stepwise,
                    stuck_replica: StuckReplica::Reload,
                    placement: Placement::FreeMemory,
                    save_current: SaveCurrent::OnPromotion,
                    offline_routes: OfflineRoutes::SameWorker,
                    // Shards cannot be promoted one by one while each waits for all the others.
                    sync_gate: SyncGate::EachReady,
                    partial_reads: PartialReads::Refused,
                    balance_tolerance: master.balance_tolerance,
                    bugs: Bugs::default(),
                    // Stepwise targets and placement by free memory take a replica's room as one pool.
                    milvus: keys.with("queryCoord.balancer", f64::from(Balancer::ScoreBased as u8)),
                    ..Self::Proposed.on(base)
                }
            }
        }
    }
}

/// A built-in set of switches and settings. It follows the model when that is corrected.
///
/// It is written `milvus-2.5.27`, `proposed` or `milvus-2.5.27+proposed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    /// With none, the patches lie on the release of the scenario or case.
    version: Option<MilvusVersion>,
    patches: Option<Patches>,
}

impl Profile {
    /// The line whose 2.3.5 `--engine milvus` runs.
    pub const MILVUS_2_3: Self = Self::of(MilvusVersion::Line(2, 3));
    pub const MILVUS_2_6: Self = Self::of(MilvusVersion::Line(2, 6));
    pub const MASTER: Self = Self::of(MilvusVersion::Master);
    pub const PROPOSED: Self = Self::patched(Patches::Proposed);
    pub const UPSTREAM: Self = Self::patched(Patches::Upstream);
    pub const HARDENED: Self = Self::patched(Patches::Hardened);

    pub const PATCHED: [Self; 3] = [Self::PROPOSED, Self::UPSTREAM, Self::HARDENED];

    /// One for each line of releases, and for each set of patches.
    pub const MAIN: [Self; 9] = [
        Self::MILVUS_2_6,
        Self::PROPOSED,
        Self::UPSTREAM,
        Self::HARDENED,
        Self::MASTER,
        Self::of(MilvusVersion::Line(3, 0)),
        Self::of(MilvusVersion::Line(2, 5)),
        Self::of(MilvusVersion::Line(2, 4)),
        Self::MILVUS_2_3,
    ];

    pub const fn of(version: MilvusVersion) -> Self {
        Self { version: Some(version), patches: None }
    }

    pub const fn patched(patches: Patches) -> Self {
        Self { version: None, patches: Some(patches) }
    }

    /// For a name in the program's own source. It panics on any other.
    pub fn named(name: &str) -> Self {
        name.parse().expect("the name is that of a built-in profile")
    }

    /// Lays bare patches on `version`. A profile that names its release keeps it.
    pub fn or_on(self, version: MilvusVersion) -> Self {
        Self { version: self.version.or(Some(version)), ..self }
    }

    pub fn version(self) -> MilvusVersion {
        self.version.unwrap_or_default()
    }

    pub fn patches(self) -> Option<Patches> {
        self.patches
    }

    pub fn behavior(self) -> Behavior {
        let released = self.version().behavior();
        self.patches.map_or(released, |patches| patches.on(released))
    }

    /// One sentence.
    pub fn meaning(self) -> String {
        let release = match self.version().modelled() {
            MilvusVersion::Master => "Milvus's master branch".to_owned(),
            release => format!("Milvus {release}"),
        };
        match self.patches.and_then(|patches| patches.get_documentation()) {
            None => format!("{release}."),
            Some(patches) if self.version.is_none() => patches.to_owned(),
            Some(patches) => format!("{release}, with t{}", &patches[1..]),
        }
    }

    /// What to tell a user who has written `name`, if it seems meant as a release.
    pub fn help_for(name: &str) -> Option<String> {
        let is_version = name.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
        (name.to_lowercase().starts_with("milvus") || is_version || name.contains('+')).then(|| {
            let patches = Patches::VARIANTS.join(", +");
            format!("write {PREFIX}X.Y.Z or {PREFIX}X.Y, and after it one of +{patches} if you like; {BadVersion}")
        })
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self::of(MilvusVersion::default())
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let release = self.version.map(|version| format!("{PREFIX}{version}"));
        let parts = release.into_iter().chain(self.patches.map(|patches| patches.to_string()));
        f.write_str(&parts.collect::<Vec<_>>().join("+"))
    }
}

impl FromStr for Profile {
    type Err = BadVersion;

    fn from_str(name: &str) -> Result<Self, BadVersion> {
        let patches = |text: &str| text.parse().map_err(|_| BadVersion);
        let Some(rest) = name.strip_prefix(PREFIX) else {
            return patches(name).map(Self::patched);
        };
        Ok(match rest.split_once('+') {
            Some((version, own)) => Self::patched(patches(own)?).or_on(version.parse()?),
            None => Self::of(rest.parse()?),
        })
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    fn all() -> impl Iterator<Item = Profile> {
        MilvusVersion::known().chain([MilvusVersion::Master]).flat_map(|version| {
            let patched = Patches::iter().map(move |own| Profile::patched(own).or_on(version));
            patched.chain([Profile::of(version)])
        })
    }

    #[test]
    fn every_profile_is_read_as_it_is_written() {
        for profile in all().chain(Profile::MAIN) {
            assert_eq!(profile.to_string().parse(), Ok(profile));
        }
        for name in ["milvus-", "2.6", "milvus-2.6+", "milvus-2.6+fast", "proposed+milvus-2.6"] {
            assert!(name.parse::<Profile>().is_err() && Profile::help_for(name).is_some());
        }
    }

    #[test]
    fn each_switch_changes_alone() {
        let base = Profile::default().behavior();
        for switch in Switch::iter() {
            for &value in switch.values().iter().filter(|&&value| value != base.get(switch)) {
                let mut changed = base;
                changed.set(switch, value).unwrap();
                assert_eq!(changed.changes_from(&base), [(switch, value)]);
            }
        }
    }

    #[test]
    fn the_options_between_two_profiles_turn_one_into_the_other() {
        for (from, to) in Profile::MAIN.into_iter().flat_map(|a| Profile::MAIN.map(|b| (a, b))) {
            let options = to.behavior().options_from(&from.behavior());
            let changed = options.iter().try_fold(from.behavior(), |behavior, option| {
                let (name, value) = option.split_once('=')?;
                behavior.with_option(name, value)
            });
            assert_eq!(changed, Some(to.behavior()));
        }
    }

    #[test]
    fn a_profile_of_patches_has_only_those_of_its_proposers() {
        let proposers = |profile: Profile, base: Profile| {
            let changes = profile.behavior().changes_from(&base.behavior());
            let mut origins: Vec<_> =
                changes.iter().map(|&(s, value)| s.origin_of(value)).collect();
            origins.dedup();
            origins
        };
        let fixes = [Some(1), Some(2), Some(3)].map(|fix| Proposer::Report(51564, fix));
        let reported = fixes.into_iter().chain([Proposer::Report(53536, None)]);
        assert!(reported.map(Origin::Patch).eq(proposers(Profile::PROPOSED, Profile::MILVUS_2_6)));
        assert_eq!(
            proposers(Profile::UPSTREAM, Profile::PROPOSED),
            [Origin::Patch(Proposer::PullRequest)]
        );
        // Master's tolerance is the one that comes from a version.
        assert_eq!(
            proposers(Profile::HARDENED, Profile::PROPOSED),
            [Origin::Patch(Proposer::Hardened), Origin::Version]
        );
    }

    #[test]
    fn patches_leave_the_rest_of_their_release_as_it_is() {
        let changed = |release: &str| {
            let patched = Profile::named(&format!("{release}+proposed")).behavior();
            let released = Profile::named(release).behavior();
            assert_eq!((patched.milvus, patched.bugs), (released.milvus, released.bugs));
            patched.changes_from(&released).iter().any(|&(switch, _)| switch == Switch::IndexOrder)
        };
        assert_eq!(["milvus-2.6.11", "milvus-3.0.0"].map(changed), [true, false]);
    }

    #[test]
    fn reloading_a_stuck_replica_needs_the_serving_set_rule() {
        assert!(all().all(|profile| profile.behavior().unmet_need().is_none()));
        let behavior = Behavior { release: Release::AnyDifference, ..Profile::HARDENED.behavior() };
        assert!(behavior.unmet_need().unwrap().contains("release=serving-set"));
    }

    #[test]
    fn upstream_differs_from_proposed_in_two_switches() {
        let changes = Profile::UPSTREAM.behavior().changes_from(&Profile::PROPOSED.behavior());
        let expected =
            [(Switch::Release, "any-synced-difference"), (Switch::Refresh, "high-water")];
        assert_eq!(changes, expected);
    }
}
