//! The built-in profiles.

use strum::{Display, EnumIter, EnumMessage, EnumString, VariantNames};

use crate::behavior::*;
use crate::settings::{Balancer, KeyValues};
use crate::{Bug, Bugs};

/// A built-in set of switches and settings. It follows the model when that is corrected.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Display,
    EnumIter,
    EnumMessage,
    EnumString,
    VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Profile {
    /// The head of Milvus's 2.6 branch, which has the defects of both bug reports.
    #[default]
    #[strum(serialize = "milvus-2.6")]
    Milvus26,
    /// The fixes as the two reports describe them.
    Proposed,
    /// The fixes as the pull requests make them.
    Upstream,
    /// The reports' fixes, and this project's answers to what they leave open.
    Hardened,
    /// Milvus's master branch.
    MilvusMaster,
    /// Milvus 2.3.5, which is also the version that `--engine milvus` runs.
    #[strum(serialize = "milvus-2.3")]
    Milvus23,
}

impl Profile {
    pub fn behavior(self) -> Behavior {
        match self {
            Self::Milvus26 => Behavior {
                release: Release::BehindCurrent,
                refresh: Refresh::Periodic,
                not_found: NotFound::SchedulerRefreshes,
                index_order: IndexOrder::LoadFirst,
                drop_registration: DropRegistration::Unregistered,
                drop_routing: DropRouting::CachedWorkers,
                drop_errors: DropErrors::Ignored,
                task_timeouts: TaskTimeouts::Enforced,
                release_fence: ReleaseFence::Leader,
                view_sync: ViewSync::Unchecked,
                channel_move: ChannelMove::Leader,
                promotion: Promotion::Collection,
                next_target: NextTarget::Whole,
                stuck_replica: StuckReplica::Wait,
                placement: Placement::RoundRobin,
                save_current: SaveCurrent::OnStop,
                offline_routes: OfflineRoutes::Asked,
                balance_gate: BalanceGate::On,
                balance_rest: BalanceRest::EveryRound,
                balance_offer: BalanceOffer::EachCollection,
                balance_tolerance: BalanceTolerance::OfShare,
                load_batch: LoadBatch::Limited,
                abandoned_loads: AbandonedLoads::Cancelled,
                client: Client::Proxy,
                sync_gate: SyncGate::EachReady,
                partial_reads: PartialReads::Refused,
                coord_takeover: CoordTakeover::AfterLease,
                load_reserve: LoadReserve::Peak,
                stale_loads: StaleLoads::Kept,
                bugs: Bugs::default(),
                milvus: KeyValues::default(),
            },
            Self::Proposed => Behavior {
                release: Release::AnyDifference,
                refresh: Refresh::OnProgress,
                not_found: NotFound::MarkStale,
                index_order: IndexOrder::DropFirst,
                drop_registration: DropRegistration::Registered,
                drop_routing: DropRouting::Holder,
                drop_errors: DropErrors::Reported,
                ..Self::Milvus26.behavior()
            },
            Self::Upstream => Behavior {
                release: Release::AnySyncedDifference,
                refresh: Refresh::HighWater,
                ..Self::Proposed.behavior()
            },
            Self::Hardened => Behavior {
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
                // Stepwise targets and placement by free memory take a replica's room as one pool.
                milvus: KeyValues::default()
                    .with("queryCoord.balancer", f64::from(Balancer::ScoreBased as u8)),
                ..Self::Proposed.behavior()
            },
            Self::MilvusMaster => Behavior {
                index_order: IndexOrder::Reopen,
                load_batch: LoadBatch::Unlimited,
                ..Self::Milvus26.behavior()
            },
            Self::Milvus23 => Self::milvus_2_3(),
        }
    }

    fn milvus_2_3() -> Behavior {
        Behavior {
            release: Release::AnyDifference,
            not_found: NotFound::Ignored,
            save_current: SaveCurrent::Never,
            balance_gate: BalanceGate::Off,
            balance_rest: BalanceRest::AfterMoves,
            load_batch: LoadBatch::Unlimited,
            abandoned_loads: AbandonedLoads::Finished,
            client: Client::TwoRounds,
            sync_gate: SyncGate::AllReady,
            partial_reads: PartialReads::Answered,
            coord_takeover: CoordTakeover::AtOnce,
            load_reserve: LoadReserve::Size,
            stale_loads: StaleLoads::Cancelled,
            bugs: [Bug::NoLoadsDuringMove, Bug::LeaderChangeMidMove].into_iter().collect(),
            milvus: KeyValues::of_milvus_2_3(),
            ..Self::Milvus26.behavior()
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn each_switch_changes_alone() {
        let base = Profile::Milvus26.behavior();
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
        for (from, to) in Profile::iter().flat_map(|a| Profile::iter().map(move |b| (a, b))) {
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
        assert!(reported.map(Origin::Patch).eq(proposers(Profile::Proposed, Profile::Milvus26)));
        for (profile, proposer) in
            [(Profile::Upstream, Proposer::PullRequest), (Profile::Hardened, Proposer::Hardened)]
        {
            assert_eq!(proposers(profile, Profile::Proposed), [Origin::Patch(proposer)]);
        }
        let released = Profile::Milvus26.behavior();
        assert!(Switch::iter().all(|s| s.origin_of(released.get(s)) == Origin::Version));
    }

    #[test]
    fn reloading_a_stuck_replica_needs_the_serving_set_rule() {
        assert!(Profile::iter().all(|profile| profile.behavior().unmet_need().is_none()));
        let behavior = Behavior { release: Release::AnyDifference, ..Profile::Hardened.behavior() };
        assert!(behavior.unmet_need().unwrap().contains("release=serving-set"));
    }

    #[test]
    fn upstream_differs_from_proposed_in_two_switches() {
        let changes = Profile::Upstream.behavior().changes_from(&Profile::Proposed.behavior());
        let expected =
            [(Switch::Release, "any-synced-difference"), (Switch::Refresh, "high-water")];
        assert_eq!(changes, expected);
    }
}
