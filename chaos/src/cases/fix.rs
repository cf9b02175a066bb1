//! The changes of behaviour that may cure a failure.

use shardstorm_scenarios::{Case, Claim, Setup};
use shardstorm_types::{Bug, Cause, Check, Origin, Profile, Proposer, Signature, Switch};
use strum::{Display, IntoEnumIterator};

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
pub enum Fix {
    #[strum(to_string = "taking out the bug {0}")]
    Without(Bug),
    #[strum(to_string = "{0}={1}")]
    Switch(Switch, &'static str),
    #[strum(to_string = "the profile {0}")]
    Profile(Profile),
}

impl Fix {
    /// Each bug and each switch alone, the case's own fix first, and then whole profiles.
    pub(super) fn all(case: &Case) -> Vec<Self> {
        let from = &case.setup.behavior;
        let switches = Switch::iter().filter(|switch| switch.has_patch()).flat_map(|switch| {
            let others = switch.values().iter().filter(move |&&value| value != from.get(switch));
            others.map(move |&value| Self::Switch(switch, value))
        });
        let switches = switches.filter(|fix| fix.origin() != Origin::Defect);
        let mut singles: Vec<_> = from.bugs.iter().map(Self::Without).chain(switches).collect();
        singles.sort_by_key(|fix| (!fix.is_meant_for(case.claim), fix.origin()));
        let version = case.setup.version;
        let distance =
            |profile: &Profile| profile.or_on(version).behavior().options_from(from).len();
        let whole = Profile::PATCHED.into_iter().chain([Profile::default(), Profile::MASTER]);
        let mut profiles: Vec<_> = whole.filter(|profile| distance(profile) > 1).collect();
        profiles.sort_by_key(distance);
        singles.into_iter().chain(profiles.into_iter().map(Self::Profile)).collect()
    }

    pub fn applied_to(self, setup: &Setup) -> Setup {
        let mut setup = setup.clone();
        match self {
            Self::Without(bug) => setup.behavior.bugs = setup.behavior.bugs.without(bug),
            Self::Switch(switch, value) => {
                setup.behavior.set(switch, value).expect("the value is from the switch's own list")
            }
            Self::Profile(profile) => {
                setup =
                    Setup { profile: profile.to_string(), ..profile.or_on(setup.version).into() }
            }
        }
        setup
    }

    /// The origin of what it puts in, or of the bug that it takes out.
    pub fn origin(self) -> Origin {
        match self {
            Self::Without(_) => Origin::Defect,
            Self::Switch(switch, value) => switch.origin_of(value),
            Self::Profile(_) => Origin::Version,
        }
    }

    /// Whether it takes out a bug, or is what a report proposes for this finding.
    pub fn is_meant_for(self, claim: Claim) -> bool {
        match (self, self.origin()) {
            (Self::Without(_), _) => true,
            (Self::Switch(switch, _), Origin::Patch(Proposer::Report(..))) => {
                claim.finding().and_then(reported_switch) == Some(switch)
            }
            _ => false,
        }
    }
}

fn reported_switch(signature: Signature) -> Option<Switch> {
    Some(match (signature.check, signature.cause) {
        (Check::ReleasedInUse, _) => Switch::Release,
        (Check::ProgressingTargetReplaced, _) | (_, Some(Cause::TargetChurn)) => Switch::Refresh,
        (Check::RefreshOutsideObserver | Check::BadPromotion, _)
        | (_, Some(Cause::UnloadableTarget)) => Switch::NotFound,
        (_, Some(Cause::IndexStarvation)) => Switch::IndexOrder,
        (Check::ConflictingTasks, _) => Switch::DropRegistration,
        (Check::MisroutedDrop, _) => Switch::DropRouting,
        (Check::FalseDropSuccess, _) => Switch::DropErrors,
        _ => return None,
    })
}
