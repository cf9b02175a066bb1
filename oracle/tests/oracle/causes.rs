use shardstorm_types::event::RefreshReason::{Expired, Missing, Stale};
use shardstorm_types::event::*;
use shardstorm_types::*;

use crate::script::*;

/// The story, told with `true` and then with `false`, must end `settle` with these two causes.
#[track_caller]
fn tells_apart(causes: [Cause; 2], story: impl Fn(&mut Script, bool) -> &mut Script) {
    let found = [true, false].map(|bad| findings(|script| story(script, bad).judge(Phase::Settle)));
    assert_eq!(found, causes.map(|cause| [Signature::not_converged(cause).to_string()]));
}

/// A compaction turns `S1` into `S2`, which is in next and not loaded.
fn compacted(script: &mut Script) -> &mut Script {
    script.compact(S1, S2).next(NEXT + 1, Stale, &[S2])
}

/// A second compaction makes `S2`. Its input was never loaded, so `S1` is not among its ancestors.
fn compacted_beside_another(script: &mut Script) -> &mut Script {
    let (output, input) = (SegmentId(3), SegmentId(4));
    script.compact(S1, output).import(input);
    script.compact(input, S2).next(NEXT + 1, Stale, &[S2, output])
}

fn refusal(segment: SegmentId, need: u64, bytes: u64) -> NodeEvent {
    let (need, bytes, error) = (Bytes(need), Bytes(bytes), ErrorCode::SegmentRequestResourceFailed);
    NodeEvent::LoadRefused { channel: CH1, segment, need, bytes, error, is_of_disk: false }
}

/// Node 2, which holds `S1`, keeps refusing `S2`.
fn refused(script: &mut Script, need: u64, times: u64) -> &mut Script {
    script.repeat(times, |s, _| s.wait(1).node(2, refusal(S2, need, SEGMENT)))
}

fn fill_node_1(script: &mut Script) -> &mut Script {
    script.book(1, |memory| memory.overhead = Bytes(800))
}

#[test]
fn unreachable_node() {
    tells_apart([Cause::Unreachable, Cause::Unknown], |s, bad| {
        imported(s)
            .coord(CoordEvent::DistPullFailed { node: NodeId(2) })
            .wait(61)
            .when(!bad, |s| s.pull(2, None))
    });
}

#[test]
fn unreachable_coordinator() {
    tells_apart([Cause::Unreachable, Cause::TooSlow], |s, bad| {
        imported(s).when(bad, |s| s.exit(Host::Coord, Exit::Killed))
    });
}

#[test]
fn unloadable_target() {
    tells_apart([Cause::UnloadableTarget, Cause::TooSlow], |s, bad| {
        compacted(s).meta(MetaEvent::SegmentsErased { segments: vec![if bad { S2 } else { S1 }] })
    });
}

#[test]
fn bad_placement_takes_more_than_a_passing_refusal() {
    tells_apart([Cause::BadPlacement, Cause::TooSlow], |s, bad| {
        refused(imported(s), 600, if bad { 3 } else { 2 })
    });
}

#[test]
fn capacity_deadlock_needs_retained_data() {
    tells_apart([Cause::CapacityDeadlock, Cause::InsufficientCapacity], |s, bad| {
        refused(fill_node_1(if bad { compacted_beside_another(s) } else { imported(s) }), 600, 3)
    });
}

#[test]
fn an_output_that_does_not_fit_beside_its_own_input_is_no_deadlock() {
    tells_apart([Cause::CapacityDeadlock, Cause::InsufficientCapacity], |s, bad| {
        refused(fill_node_1(if bad { compacted_beside_another(s) } else { compacted(s) }), 600, 3)
    });
}

#[test]
fn room_for_one_load_is_no_deadlock_if_all_that_is_refused_could_not_fit() {
    tells_apart([Cause::CapacityDeadlock, Cause::InsufficientCapacity], |s, bad| {
        let another = refusal(SegmentId(3), 700, if bad { 600 } else { 601 });
        refused(fill_node_1(compacted_beside_another(s)), 600, 3).node(2, another)
    });
}

#[test]
fn an_erasure_does_not_hide_refusals_that_go_on() {
    tells_apart([Cause::CapacityDeadlock, Cause::UnloadableTarget], |s, bad| {
        refused(fill_node_1(compacted_beside_another(s)), 600, 3)
            .meta(MetaEvent::SegmentsErased { segments: vec![S2] })
            .when(!bad, |s| s.wait(61))
    });
}

#[test]
fn an_input_that_next_itself_names_waits_for_no_promotion() {
    tells_apart([Cause::CapacityDeadlock, Cause::InsufficientCapacity], |s, bad| {
        compacted_beside_another(s).when(!bad, |s| s.next(NEXT + 2, Stale, &[S1, S2]));
        refused(fill_node_1(s), 600, 3)
    });
}

#[test]
fn insufficient_capacity_if_freeing_would_not_be_enough() {
    tells_apart([Cause::InsufficientCapacity, Cause::CapacityDeadlock], |s, bad| {
        refused(fill_node_1(compacted_beside_another(s)), if bad { 901 } else { 900 }, 3)
    });
}

#[test]
fn too_few_nodes_only_if_they_are_fewer_than_the_replicas() {
    tells_apart([Cause::InsufficientCapacity, Cause::TooSlow], |s, bad| {
        imported(s).ask(if bad { 3 } else { 2 })
    });
}

#[test]
fn each_stalled_collection_gets_a_cause_of_its_own() {
    let collection = CollectionId(2);
    let found = findings(|s| {
        imported(s).next(NEXT + 2, Expired, &[S1, S2]);
        s.meta(MetaEvent::CollectionCreated { collection, shards: 1, indexes: Vec::new() });
        s.emit(Host::Driver, RigEvent::LoadChangeAsked { collection, replicas: 1 });
        s.emit(Host::Driver, RigEvent::LoadChangeAccepted { collection }).judge(Phase::Settle)
    });
    assert_eq!(
        found,
        ["wrong-replicas", "not-converged:target-churn", "not-converged:missing-replica"]
    );
}

#[test]
fn index_starvation_only_behind_an_index_load() {
    tells_apart([Cause::IndexStarvation, Cause::TooSlow], |s, bad| {
        s.replace_index().repeat(3, |s, _| {
            let kind = if bad { TaskKind::LoadIndex } else { TaskKind::SetRoute };
            let drop = task(TaskKind::DropIndex, S1, 2);
            s.wait(5).admit(task(kind, S1, 2));
            s.of_task(|holder| CoordEvent::DropRejected { task: drop, holder });
            s.end_task(TaskEnd::Succeeded)
        })
    });
}

#[test]
fn stuck_task_unless_its_load_is_fetching_data() {
    tells_apart([Cause::StuckTask, Cause::TooSlow], |s, bad| {
        imported(s).admit(task(TaskKind::Load, S2, 1)).reserve(1, S2);
        s.when(!bad, |s| s.node(1, NodeEvent::TransferBegan { segment: S2 })).wait(600)
    });
}

#[test]
fn stuck_task_that_never_gets_a_slot() {
    tells_apart([Cause::StuckTask, Cause::TooSlow], |s, bad| {
        imported(s).admit(task(TaskKind::Load, S2, 1)).wait(if bad { 50 } else { 40 })
    });
}

#[test]
fn a_load_that_has_only_just_begun_does_not_account_for_a_long_wait_for_a_slot() {
    tells_apart([Cause::StuckTask, Cause::TooSlow], |s, bad| {
        let route = TaskFacts { source: Some(NodeId(2)), ..task(TaskKind::SetRoute, S1, 1) };
        imported(s).admit(route).wait(if bad { 119 } else { 1 });
        s.reserve(2, S2).node(2, NodeEvent::TransferBegan { segment: S2 });
        s.wait(if bad { 1 } else { 119 })
    });
}

#[test]
fn failing_task() {
    tells_apart([Cause::FailingTask, Cause::TooSlow], |s, bad| {
        imported(s).repeat(if bad { 2 } else { 1 }, |s, _| {
            s.admit(task(TaskKind::Load, S2, 1))
                .wait(10)
                .end_task(TaskEnd::Failed(ErrorCode::ServiceUnavailable))
        })
    });
}

/// `S2` is imported, and its load on this node times out twice.
fn timed_out_twice(script: &mut Script, node: u64) -> &mut Script {
    imported(script).repeat(2, |s, _| {
        s.admit(task(TaskKind::Load, S2, node))
            .wait(300)
            .end_task(TaskEnd::Cancelled(ErrorCode::DeadlineExceeded))
    })
}

#[test]
fn loads_that_timed_out_are_too_slow_if_another_node_has_just_finished_one() {
    tells_apart([Cause::FailingTask, Cause::TooSlow], |s, bad| {
        timed_out_twice(s, 1);
        s.admit(task(TaskKind::Load, S2, 2)).wait(10).when(!bad, |s| {
            s.node(2, NodeEvent::Unreserved { segment: S2 }).load(2, S2).report_copies(2, &[S1, S2])
        })
    });
}

#[test]
fn a_load_that_finished_as_it_timed_out_is_not_failing() {
    tells_apart([Cause::FailingTask, Cause::PromotionBlocked], |s, bad| {
        timed_out_twice(s, 2);
        s.when(!bad, |s| s.load(2, S2)).wait(60)
    });
}

#[test]
fn promotion_blocked_once_the_observer_has_had_its_passes() {
    tells_apart([Cause::PromotionBlocked, Cause::TooSlow], |s, bad| {
        imported(s).wait(20).load(2, S2).report_copies(2, &[S1, S2]).wait(if bad { 21 } else { 19 })
    });
}

#[test]
fn target_churn_takes_more_than_one_replacement() {
    tells_apart([Cause::TargetChurn, Cause::TooSlow], |s, bad| {
        imported(s).when(bad, |s| s.next(NEXT + 2, Expired, &[S1, S2]))
    });
}

#[test]
fn lagging_replica() {
    tells_apart([Cause::LaggingReplica, Cause::Unknown], |s, bad| {
        imported(s).load(2, S2).repeat(7, |s, round| {
            let version = NEXT + 1 + round;
            s.wait(10).when(!bad, |s| s.sync(version, &[S1])).promote(version);
            s.next(version + 1, Missing, &[S1, S2])
        })
    });
}

fn move_s1(script: &mut Script, seconds: u64) -> &mut Script {
    script.admit(move_of_s1()).wait(seconds).end_task(TaskEnd::Succeeded)
}

#[test]
fn flapping_only_if_the_moves_are_what_keeps_the_cluster_from_rest() {
    let cause = |is_waiting_for_an_import| {
        findings(|s| {
            s.when(is_waiting_for_an_import, imported).repeat(4, |s, _| move_s1(s, 5));
            s.admit(task(TaskKind::SetRoute, S1, 1)).judge(Phase::Quiet)
        })
    };
    assert_eq!([false, true].map(cause), [["not-converged:flapping"], ["not-converged:too-slow"]]);
}

#[test]
fn moves_that_stop_with_the_writes_are_no_flapping() {
    let found = findings(|s| s.repeat(87, |s, _| move_s1(s, 90)).wait(600).judge(Phase::Quiet));
    assert_eq!(found, [""; 0]);
}

#[test]
fn too_slow_while_the_timers_account_for_the_wait_and_unknown_after_that() {
    tells_apart([Cause::TooSlow, Cause::Unknown], |s, is_recent| {
        imported(s.wait(100)).wait(if is_recent { 40 } else { 50 })
    });
}

#[test]
fn what_happens_beside_a_stall_does_not_make_it_too_slow() {
    tells_apart([Cause::TooSlow, Cause::Unknown], |s, is_fetching| {
        let grew =
            NodeEvent::GrowingChanged { channel: CH1, segment: SegmentId(9), bytes: Bytes(0) };
        imported(s).wait(100).node(1, grew);
        s.when(is_fetching, |s| s.reserve(1, S2).node(1, NodeEvent::TransferBegan { segment: S2 }))
    });
}

#[test]
fn a_finding_says_who_waits_for_what() {
    let verdict = verdict(|s| {
        refused(fill_node_1(compacted_beside_another(s).wait(40)), 600, 3).judge(Phase::Settle)
    });
    let waits = [
        "the compaction in collection 1 has waited 43.0s for the delegator of ch1 of collection 1 on querynode:1 to read its outputs",
        "promotion waits for the next target, which is 43.0s old and has 0 of its 2 segments loaded",
        "the load of segment 2 has been refused 3 times: it needs 600 B, and querynode:2 uses 410 B of 1000 B",
        "it would fit once querynode:2 frees 410 B of retained data, which waits for promotion",
    ];
    assert_eq!(verdict.findings[0].waits, waits);
}

#[test]
fn a_fault_elsewhere_does_not_make_a_stall_too_slow() {
    tells_apart([Cause::Unknown, Cause::TooSlow], |s, is_elsewhere| {
        let host = if is_elsewhere { Host::QueryNode(3) } else { WORKER };
        imported(s).wait(100).impair(Host::Coord, host, LinkHarm::Cuts).wait(1).heal()
    });
}

#[test]
fn a_load_advances_only_for_as_long_as_its_bytes_can_take() {
    tells_apart([Cause::StuckTask, Cause::TooSlow], |s, bad| {
        imported(s).admit(task(TaskKind::Load, S2, 1)).reserve(1, S2);
        s.node(1, NodeEvent::TransferBegan { segment: S2 }).wait(if bad { 1100 } else { 1000 })
    });
}

#[test]
fn a_late_load_is_no_proof_that_a_long_wait_was_for_lack_of_speed() {
    tells_apart([Cause::Unknown, Cause::TooSlow], |s, bad| {
        imported(s).wait(if bad { 600 } else { 400 }).reserve(1, S2);
        s.node(1, NodeEvent::TransferBegan { segment: S2 })
    });
}
