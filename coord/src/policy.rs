//! What a release of Milvus, its patches and any planted defects decide in each module.
//!
//! This is the only reader of [`Behavior`]. A switch that decides one thing is passed on as it is.

use shardstorm_types::{
    BalanceBatch, BalanceGate, BalanceOffer, BalanceOrder, BalanceRest, BalanceTolerance, Behavior,
    Bug, ChannelMove, CoordTakeover, Dispatch, DropRegistration, DropRouting, InUseTest,
    IndexOrder, LoadBatch, Movable, NextTarget, NodeJoin, NotFound, OfflineRoutes, OpenTasks,
    PartialReads, Placement, Promotion, Refresh, Release, RestartPull, SaveCurrent, ShardBalance,
    StaleLoads, StuckReplica, SyncGate, SyncTimeout, TaskCap, TaskTimeouts, WatchPlacement,
};

#[derive(Clone, Copy)]
pub(crate) struct Policy {
    pub(crate) server: ServerPolicy,
    pub(crate) targets: TargetPolicy,
    pub(crate) segments: SegmentPolicy,
    pub(crate) channels: ChannelPolicy,
    pub(crate) indexes: IndexOrder,
    pub(crate) balance: BalancePolicy,
    pub(crate) tasks: TaskPolicy,
    pub(crate) executor: ExecutorPolicy,
    pub(crate) defects: Defects,
}

#[derive(Clone, Copy)]
pub(crate) struct ServerPolicy {
    /// Whether it registers without waiting for its predecessor's lease to end.
    pub(crate) takes_over: bool,
    /// Whether a leader that routes to a lost node counts as unserviceable, whatever it reports.
    pub(crate) checks_leaders_workers: bool,
    pub(crate) node_join: NodeJoin,
    pub(crate) save_current: SaveCurrent,
}

#[derive(Clone, Copy)]
pub(crate) struct TargetPolicy {
    pub(crate) refresh: Refresh,
    /// Whether the observers are told of each segment that is being fetched or has arrived.
    pub(crate) notes_progress: bool,
    /// Whether the timer may replace a next target to which some delegator has been synced.
    pub(crate) expires_after_sync: bool,
    /// Whether next may be replaced before the first load is done.
    pub(crate) refreshes_while_loading: bool,
    pub(crate) not_found: NotFound,
    pub(crate) next_target: NextTarget,
    pub(crate) restart_pull: RestartPull,
    pub(crate) movable: Movable,
    pub(crate) sync_timeout: SyncTimeout,
    /// Whether no delegator is synced until all are ready.
    pub(crate) waits_for_all: bool,
    /// Whether a new next goes to every delegator, ready or not, while there is no current target.
    pub(crate) syncs_all_without_current: bool,
    pub(crate) promotion: Promotion,
    pub(crate) saves_promotions: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct SegmentPolicy {
    pub(crate) load_batch: LoadBatch,
    pub(crate) placement: PlacementPolicy,
    /// Whether a shard's missing segments are loaded while its channel moves.
    pub(crate) loads_during_move: bool,
    pub(crate) release: Release,
    pub(crate) in_use_test: InUseTest,
    pub(crate) releases_without_next: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct PlacementPolicy {
    pub(crate) rule: Placement,
    /// What open tasks count when the nodes are lined up for their turns.
    pub(crate) open_tasks_in_turn: OpenTasks,
    pub(crate) scores: ScorePolicy,
}

#[derive(Clone, Copy)]
pub(crate) struct ScorePolicy {
    pub(crate) open_tasks: OpenTasks,
    pub(crate) tolerance: BalanceTolerance,
    /// Whether a node with more memory should carry more.
    pub(crate) weighs_memory: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct ChannelPolicy {
    pub(crate) placement: WatchPlacement,
    pub(crate) successor: Successor,
    pub(crate) stuck_replica: StuckReplica,
}

/// Which newer delegator makes the channel checker remove an older one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Successor {
    /// The shard leader, which it also is while neither is serviceable.
    Leader,
    ServiceableLeader,
    /// A serviceable leader that no open move is taking the channel from.
    StayingLeader,
}

#[derive(Clone, Copy)]
pub(crate) struct BalancePolicy {
    pub(crate) gate: BalanceGate,
    pub(crate) rest: BalanceRest,
    pub(crate) offer: BalanceOffer,
    /// Whether a read-only node stops normal rounds even while nothing can be moved off it.
    pub(crate) waits_for_drains: bool,
    pub(crate) order: BalanceOrder,
    pub(crate) batch: BalanceBatch,
    pub(crate) shards: ShardBalance,
    pub(crate) scores: ScorePolicy,
}

#[derive(Clone, Copy)]
pub(crate) struct TaskPolicy {
    pub(crate) handover: Handover,
    pub(crate) drop_registration: DropRegistration,
    pub(crate) timeouts: TaskTimeouts,
    pub(crate) stale_loads: StaleLoads,
    pub(crate) cap: TaskCap,
    /// Whether some of a node's slots are kept for channel actions.
    pub(crate) has_channel_slots: bool,
}

/// What a channel move needs of the new delegator before it removes the old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Handover {
    /// Only that it exists.
    AtOnce,
    Serviceable,
    /// A route to each segment of the current target.
    RoutesCurrent,
    /// That it is the shard leader, which it also is while neither is serviceable.
    Leader,
    ServiceableLeader,
}

#[derive(Clone, Copy)]
pub(crate) struct ExecutorPolicy {
    pub(crate) dispatch: Dispatch,
    pub(crate) drop_routing: DropRouting,
    /// Whether a route is set only for a segment that the catalogue still has.
    pub(crate) routes_only_listed: bool,
    /// Whether a move fails if its shard leader changes between its two steps.
    pub(crate) move_keeps_leader: bool,
    /// Whether a release goes through the newest delegator instead of the shard leader.
    pub(crate) releases_via_newest: bool,
}

/// The defects that belong to no policy. Each is a guard in one place, and [`Bug`] describes it.
#[derive(Clone, Copy)]
pub(crate) struct Defects {
    pub(crate) forgets_loads: bool,
    pub(crate) late_node_loss: bool,
    pub(crate) no_failover: bool,
    pub(crate) one_replica_only: bool,
    pub(crate) stopping_node_unregistered: bool,
}

impl From<Behavior> for Policy {
    fn from(behavior: Behavior) -> Self {
        let has = |bug| behavior.bugs.has(bug);
        let (handover, successor, loads_during_move) = channel_moves(behavior);
        Self {
            server: ServerPolicy {
                takes_over: behavior.coord_takeover == CoordTakeover::AtOnce,
                checks_leaders_workers: behavior.offline_routes == OfflineRoutes::OnDelete,
                node_join: behavior.node_join,
                save_current: behavior.save_current,
            },
            targets: targets(behavior),
            segments: SegmentPolicy {
                load_batch: behavior.load_batch,
                placement: placement(behavior),
                loads_during_move,
                release: behavior.release,
                // The serving set is that of all delegators together.
                in_use_test: match behavior.release {
                    Release::ServingSet => InUseTest::EveryDelegator,
                    _ => behavior.in_use_test,
                },
                releases_without_next: has(Bug::ReleaseWithoutNext),
            },
            channels: ChannelPolicy {
                placement: behavior.watch_placement,
                successor,
                stuck_replica: behavior.stuck_replica,
            },
            indexes: behavior.index_order,
            balance: BalancePolicy {
                gate: behavior.balance_gate,
                rest: behavior.balance_rest,
                offer: behavior.balance_offer,
                waits_for_drains: behavior.balance_offer != BalanceOffer::EachCollection,
                order: behavior.balance_order,
                batch: behavior.balance_batch,
                shards: behavior.shard_balance,
                scores: scores(behavior),
            },
            tasks: TaskPolicy {
                handover,
                drop_registration: behavior.drop_registration,
                timeouts: behavior.task_timeouts,
                stale_loads: behavior.stale_loads,
                cap: behavior.task_cap,
                has_channel_slots: !has(Bug::SharedTaskSlots),
            },
            executor: ExecutorPolicy {
                dispatch: behavior.dispatch,
                drop_routing: behavior.drop_routing,
                // A stepwise target can hold segments that have been erased, whose copies still serve.
                routes_only_listed: behavior.next_target == NextTarget::Whole,
                move_keeps_leader: !has(Bug::LeaderChangeMidMove),
                releases_via_newest: has(Bug::ReleaseViaNewestDelegator),
            },
            defects: Defects {
                forgets_loads: has(Bug::ForgetsLoads),
                late_node_loss: has(Bug::LateNodeLoss),
                no_failover: has(Bug::NoFailover),
                one_replica_only: has(Bug::OneReplicaOnly),
                stopping_node_unregistered: has(Bug::StoppingNodeUnregistered),
            },
        }
    }
}

fn scores(behavior: Behavior) -> ScorePolicy {
    ScorePolicy {
        open_tasks: behavior.open_tasks,
        tolerance: behavior.balance_tolerance,
        weighs_memory: behavior.balance_tolerance != BalanceTolerance::OfScore,
    }
}

fn placement(behavior: Behavior) -> PlacementPolicy {
    let open_tasks_in_turn = match (behavior.placement, behavior.open_tasks) {
        (Placement::FreeMemory, _) => OpenTasks::UntilShown,
        // The change that made scores follow dist also took open tasks out of round-robin.
        (_, OpenTasks::UntilShown) => OpenTasks::Ignored,
        (_, rule) => rule,
    };
    PlacementPolicy { rule: behavior.placement, open_tasks_in_turn, scores: scores(behavior) }
}

fn targets(behavior: Behavior) -> TargetPolicy {
    let has_gate_defect = behavior.bugs.has(Bug::AllReadyGate);
    TargetPolicy {
        refresh: behavior.refresh,
        notes_progress: behavior.refresh == Refresh::OnStall,
        expires_after_sync: !has_gate_defect,
        refreshes_while_loading: !behavior.bugs.has(Bug::NoRefreshWhileLoading),
        not_found: behavior.not_found,
        next_target: behavior.next_target,
        restart_pull: behavior.restart_pull,
        movable: behavior.movable,
        sync_timeout: behavior.sync_timeout,
        waits_for_all: has_gate_defect || behavior.sync_gate != SyncGate::EachReady,
        // The defect puts in only the gate, and leaves this as the release has it.
        syncs_all_without_current: behavior.sync_gate != SyncGate::AllReady,
        promotion: behavior.promotion,
        saves_promotions: behavior.save_current == SaveCurrent::OnPromotion,
    }
}

/// The rules for a channel move, and whether loads go on during one.
fn channel_moves(behavior: Behavior) -> (Handover, Successor, bool) {
    let stops_loads = behavior.bugs.has(Bug::NoLoadsDuringMove);
    let (handover, successor) = match behavior.channel_move {
        ChannelMove::Serviceable => (Handover::Serviceable, Successor::StayingLeader),
        // The releases with this defect never gave a delegator up for one that cannot serve.
        ChannelMove::Leader if stops_loads => {
            (Handover::ServiceableLeader, Successor::ServiceableLeader)
        }
        ChannelMove::Leader => (Handover::Leader, Successor::Leader),
    };
    let handover = match (behavior.channel_move, behavior.partial_reads) {
        _ if behavior.bugs.has(Bug::EarlyUnsubscribe) => Handover::AtOnce,
        // Such a delegator counts as serviceable while it lacks segments, so its routes decide.
        (ChannelMove::Leader, PartialReads::Answered) => Handover::RoutesCurrent,
        _ => handover,
    };
    (handover, successor, !stops_loads)
}

#[cfg(test)]
mod tests {
    use shardstorm_types::Profile;

    use super::*;

    fn with(profile: Profile, bugs: &[Bug]) -> Policy {
        let base = profile.behavior();
        Behavior { bugs: base.bugs.iter().chain(bugs.iter().copied()).collect(), ..base }.into()
    }

    #[test]
    fn the_rules_for_a_channel_move_follow_the_profile_and_its_defects() {
        use {Handover as H, Successor as S};
        let (early, no_loads) = (Bug::EarlyUnsubscribe, Bug::NoLoadsDuringMove);
        for (profile, bugs, expected) in [
            (Profile::MILVUS_2_6, &[][..], (H::Leader, S::Leader)),
            (Profile::MILVUS_2_6, &[no_loads], (H::ServiceableLeader, S::ServiceableLeader)),
            (Profile::MILVUS_2_3, &[], (H::RoutesCurrent, S::ServiceableLeader)),
            (Profile::MILVUS_2_3, &[early], (H::AtOnce, S::ServiceableLeader)),
            (Profile::HARDENED, &[no_loads], (H::Serviceable, S::StayingLeader)),
            (Profile::HARDENED, &[early], (H::AtOnce, S::StayingLeader)),
        ] {
            let Policy { tasks, channels, .. } = with(profile, bugs);
            assert_eq!((tasks.handover, channels.successor), expected, "{profile} with {bugs:?}");
        }
    }

    #[test]
    fn the_gate_of_2_3_and_the_defect_share_only_the_wait_for_all() {
        let rules = |Policy { targets, .. }| {
            (targets.waits_for_all, targets.expires_after_sync, targets.syncs_all_without_current)
        };
        assert_eq!(rules(with(Profile::MILVUS_2_6, &[])), (false, true, true));
        assert_eq!(rules(with(Profile::MILVUS_2_3, &[])), (true, true, false));
        assert_eq!(rules(with(Profile::MILVUS_2_6, &[Bug::AllReadyGate])), (true, false, true));
    }
}
