use shardstorm_types::event::RefreshReason::{Expired, Scheduler, Stale};
use shardstorm_types::event::*;
use shardstorm_types::*;

use crate::script::*;

/// The delegator is synced to a next target that adds `S2`, and that target is then replaced.
fn reading_a_replaced_target(script: &mut Script) -> &mut Script {
    script.import(S2).load(2, S2).sync(NEXT, &[S1, S2]).next(NEXT + 1, Stale, &[S1])
}

fn release_s2(script: &mut Script, is_in_view: bool) -> &mut Script {
    script
        .admit(task(TaskKind::Release, S2, 2))
        .when(!is_in_view, |s| s.sync(NEXT + 1, &[S1]))
        .unroute(S2)
        .free(2, S2)
}

#[test]
fn released_in_use_under_a_delegator_known_to_be_ahead() {
    fires("released-in-use/view-ahead", |s, bad| {
        release_s2(reading_a_replaced_target(s).report_delegator(NEXT), bad)
    });
}

#[test]
fn released_in_use_on_a_stale_report() {
    fires("released-in-use/stale-report", |s, bad| release_s2(reading_a_replaced_target(s), bad));
}

#[test]
fn released_in_use_with_no_current_target() {
    let lost = || CoordEvent::CurrentRestored { collection: DOCS, version: Version::NONE };
    fires("released-in-use/no-current", |s, bad| {
        release_s2(reading_a_replaced_target(s).coord(lost()), bad)
    });
}

#[test]
fn released_in_use_when_a_move_leaves_the_route_behind() {
    fires("released-in-use/routed-copy", |s, bad| {
        s.admit(move_of_s1()).when(!bad, |s| s.load(1, S1)).free(2, S1)
    });
}

#[test]
fn released_in_use_by_the_replica_that_a_node_has_gone_to() {
    let replicas = vec![replica(1, &[1]), replica(2, &[2])];
    fires("released-in-use/routed-copy", |s, bad| {
        s.ask(2)
            .regroup(&replicas)
            .admit(task(TaskKind::Release, S1, 2))
            .when(!bad, |s| s.load(1, S1))
            .free(2, S1)
    });
}

#[test]
fn released_in_use_under_a_pinned_read() {
    let (channel, read) = (CH1, ReadId(1));
    fires("released-in-use/pinned-read", |s, bad| {
        s.node(1, NodeEvent::ReadPinned { channel, read }).load(1, S1);
        s.when(!bad, |s| s.node(1, NodeEvent::ReadUnpinned { channel, read })).free(2, S1)
    });
}

#[test]
fn releasing_the_collection_is_no_release_in_use() {
    assert_eq!(findings(|s| s.ask(0).regroup(&[]).free(2, S1).serviceable(false)), [""; 0]);
}

#[test]
fn progressing_target_replaced_with_one_pass_of_slack() {
    fires("progressing-target-replaced", |s, bad| {
        imported(s).report_copies(2, &[S1, S2]);
        s.wait(if bad { 289 } else { 290 }).next(NEXT + 2, Expired, &[S1, S2])
    });
}

#[test]
fn progress_counts_through_a_partial_refresh_until_its_shard_is_promoted() {
    fires("progressing-target-replaced", |s, bad| {
        s.import(S2).load(2, S2);
        s.next(NEXT + 1, Stale, &[S1, S2]).report_copies(2, &[S1, S2]).check(NEXT + 1);
        s.when(!bad, |s| s.coord(shard_promoted(NEXT + 1)));
        s.next(NEXT + 2, RefreshReason::ShardsPromoted, &[S1, S2]);
        s.next(NEXT + 3, Expired, &[S1, S2])
    });
}

fn shard_promoted(version: u64) -> CoordEvent {
    CoordEvent::ShardsPromoted { collection: DOCS, version: Version(version), channels: vec![CH1] }
}

#[test]
fn bad_promotion_of_one_shard() {
    fires("bad-promotion/known-unloadable", |s, bad| {
        let seen = CoordEvent::SegmentNotFoundSeen { collection: DOCS, segment: S1 };
        s.when(bad, |s| s.coord(seen)).check(NEXT).coord(shard_promoted(NEXT))
    });
}

#[test]
fn refresh_outside_observer() {
    fires("refresh-outside-observer", |s, bad| {
        s.next(NEXT + 1, if bad { Scheduler } else { Stale }, &[S1])
    });
}

#[test]
fn bad_promotion_of_a_target_known_before_the_check_not_to_load() {
    let seen = || CoordEvent::SegmentNotFoundSeen { collection: DOCS, segment: S1 };
    fires("bad-promotion/known-unloadable", |s, bad| {
        s.when(bad, |s| s.coord(seen())).check(NEXT).coord(seen()).promote_unchecked(NEXT)
    });
}

#[test]
fn bad_promotion_of_another_version() {
    fires("bad-promotion/unchecked-version", |s, bad| {
        s.check(NEXT)
            .next(NEXT + 1, Stale, &[S1])
            .when(!bad, |s| s.check(NEXT + 1))
            .promote_unchecked(NEXT + 1)
    });
}

#[test]
fn conflicting_tasks_even_on_different_nodes() {
    fires("conflicting-tasks", |s, bad| {
        s.admit(task(TaskKind::DropIndex, S1, 2)).when(!bad, |s| s.end_task(TaskEnd::Succeeded));
        s.admit(task(TaskKind::LoadIndex, S1, 1))
    });
}

#[test]
fn false_drop_success() {
    let drop = TaskFacts { indexes: vec![OLD_INDEX], ..task(TaskKind::DropIndex, S1, 2) };
    fires("false-drop-success", |s, bad| {
        s.admit(drop.clone()).when(!bad, Script::drop_old_index);
        s.of_task(|id| CoordEvent::ActionAnswered { id, error: None })
    });
}

#[test]
fn misrouted_drop() {
    fires("misrouted-drop", |s, bad| {
        let (worker, error) = (NodeId(if bad { 9 } else { 2 }), ErrorCode::NodeNotFound);
        s.node(1, NodeEvent::DropForwardFailed { channel: CH1, segment: S1, worker, error })
    });
}

#[test]
fn report_stale_after_the_third_pull() {
    fires("report-stale", |s, bad| {
        s.drop_old_index().repeat(if bad { 3 } else { 2 }, |s, _| s.wait(1).pull(2, None))
    });
    let heard = Report { segments: vec![(S1, Some(Vec::new()))], ..Report::default() };
    let findings = findings(|s| {
        s.drop_old_index()
            .repeat(3, |s, round| s.wait(1).pull(2, (round == 2).then(|| heard.clone())))
    });
    assert_eq!(findings, [""; 0]);
}

#[test]
fn wrong_read() {
    fires("wrong-read", |s, bad| s.read(Ok(u64::from(bad))));
}

#[test]
fn stale_read_once_rows_have_waited_past_the_graceful_time() {
    fires("stale-read", |s, bad| {
        s.meta(MetaEvent::RowsInserted { channel: CH1, total: 7 })
            .wait(if bad { 6 } else { 5 })
            .read(Ok(0))
    });
}

#[test]
fn only_a_fault_on_its_own_stream_excuses_a_stale_delegator() {
    fires("stale-read", |s, bad| {
        s.impair(Host::QueryNode(if bad { 2 } else { 1 }), Host::Meta, LinkHarm::Cuts);
        s.meta(MetaEvent::RowsInserted { channel: CH1, total: 7 }).wait(9).read(Ok(0))
    });
}

#[test]
fn wrong_replicas_when_fewer_are_built_than_were_accepted() {
    fires("wrong-replicas", |s, bad| {
        s.ask(2).when(!bad, |s| s.regroup(&[replica(1, &[1, 2]), replica(2, &[])])).accept()
    });
}

#[test]
fn wrong_replicas_when_a_restart_forgets_the_collection() {
    fires("wrong-replicas", |s, bad| {
        s.exit(Host::Coord, Exit::Killed).wait(1).emit(Host::Coord, RigEvent::ProcessStarted {});
        s.when(!bad, |s| s.regroup(&[replica(1, &[1, 2])])).coord(CoordEvent::Ready {})
    });
}

#[test]
fn wrong_replicas_when_two_share_a_node() {
    fires("wrong-replicas", |s, bad| {
        s.ask(2).regroup(&[replica(1, &[1, 2]), replica(2, if bad { &[2] } else { &[] })])
    });
}

#[test]
fn bad_promotion_of_a_segment_that_only_dist_has() {
    fires("bad-promotion/not-resident", |s, bad| {
        imported(s).when(!bad, |s| s.load(2, S2)).report_copies(2, &[S2]).promote(NEXT + 1)
    });
}

#[test]
fn memory_leak() {
    fires("memory-leak", |s, bad| {
        s.node(2, NodeEvent::IndexDropped { segment: S1, index: OLD_INDEX });
        s.when(!bad, |s| s.book(2, |memory| memory.data -= Bytes(INDEX)))
    });
}

#[test]
fn oom_kill() {
    fires("oom-kill/outgrown", |s, bad| {
        s.exit(Host::QueryNode(2), if bad { Exit::OutOfMemory } else { Exit::Killed })
    });
    for (faulty, signature) in [(2, "oom-kill/injected"), (1, "oom-kill/outgrown")] {
        let found = findings(|s| {
            s.fault(FaultKind::MemoryLimit);
            s.emit(Host::QueryNode(faulty), RigEvent::StepTookEffect { step: StepId(1) });
            s.exit(Host::QueryNode(2), Exit::OutOfMemory)
        });
        assert_eq!(found, [signature]);
    }
}

#[test]
fn panic() {
    fires("panic", |s, bad| {
        s.when(bad, |s| s.emit(Host::Coord, RigEvent::Panicked { message: "overflow".into() }));
        s.exit(Host::Coord, if bad { Exit::Panicked } else { Exit::Killed })
    });
}

#[test]
fn not_converged_at_settle_only_for_a_change_from_before_it() {
    fires("not-converged:too-slow", |s, bad| {
        s.when(!bad, |s| s.phase(Phase::Settle)).import(S2).judge(Phase::Settle)
    });
}

#[test]
fn not_converged_at_quiet_unless_the_cluster_is_exact() {
    // The nodes have only just registered, and Milvus's timers account for the rest.
    let too_slow = "not-converged:too-slow";
    fires(too_slow, |s, bad| s.load(1, S1).when(!bad, |s| s.free(2, S1)).judge(Phase::Quiet));
    fires(too_slow, |s, bad| s.when(bad, Script::drop_old_index).judge(Phase::Quiet));
    fires(too_slow, |s, bad| s.when(bad, |s| s.reserve(1, S2)).judge(Phase::Quiet));
    fires(too_slow, |s, bad| {
        s.admit(task(TaskKind::SetRoute, S1, 1))
            .when(!bad, |s| s.end_task(TaskEnd::Succeeded))
            .judge(Phase::Quiet)
    });
}

#[test]
fn conflicting_tasks_whatever_keys_the_coordinator_gives_them() {
    let wrong = TaskFacts { key: TaskKey::Sealed(None, S1), ..task(TaskKind::LoadIndex, S1, 1) };
    let found = findings(|s| s.admit(task(TaskKind::DropIndex, S1, 2)).admit(wrong));
    assert_eq!(found, ["conflicting-tasks"]);
}

#[test]
fn a_refresh_that_claims_a_stale_mark_needs_an_error_behind_it() {
    fires("progressing-target-replaced", |s, bad| {
        let seen = CoordEvent::SegmentNotFoundSeen { collection: DOCS, segment: S2 };
        imported(s).report_copies(2, &[S1, S2]).wait(5).when(!bad, |s| s.coord(seen));
        s.next(NEXT + 2, Stale, &[S1, S2])
    });
}

#[test]
fn tasks_on_a_node_of_no_replica_conflict_only_within_the_replica_that_they_were_made_for() {
    fires("conflicting-tasks", |s, bad| {
        let of =
            |replica, kind| TaskFacts { key: TaskKey::Sealed(replica, S1), ..task(kind, S1, 3) };
        s.emit(Host::QueryNode(3), NodeEvent::Registered { node: NodeId(3) });
        s.admit(of(None, TaskKind::DropIndex));
        s.admit(of((!bad).then_some(ReplicaId(1)), TaskKind::LoadIndex))
    });
}
