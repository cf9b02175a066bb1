//! What excuses a failed read, and for how long.

use std::time::Duration;

use shardstorm_types::event::*;
use shardstorm_types::*;

use crate::script::*;

const READ_FAILED: &str = "needless-outage/read-failed";
const FAILED: Result<u64, ErrorCode> = Err(ErrorCode::ServiceUnavailable);
const DELEGATOR: Host = Host::QueryNode(1);

/// These stories end on a failed read with no fault in force, so an excused one still misses the goal.
#[track_caller]
fn is_excused_unless(story: impl Fn(&mut Script, bool) -> &mut Script) {
    assert_eq!(findings(|script| story(script, true)), [READ_FAILED]);
    assert_eq!(findings(|script| story(script, false)), ["missed-goal/outage"], "the near miss");
}

/// Node 2 becomes a replica of its own, and node 1 gets its own copy.
fn two_replicas(script: &mut Script) -> &mut Script {
    script.load(1, S1).ask(2).regroup(&[replica(1, &[1]), replica(2, &[2])]).accept();
    script.node(2, NodeEvent::DelegatorStarted { channel: CH1, watch_version: Version(2) });
    script.node(2, NodeEvent::RouteSet { channel: CH1, segment: S1, worker: NodeId(2) });
    script.sync_on(2, CURRENT, &[S1]);
    script.node(2, NodeEvent::ServiceableChanged { channel: CH1, serviceable: true }).wait(5)
}

#[test]
fn only_a_fault_on_the_path_of_the_read_excuses_it() {
    fires(READ_FAILED, |s, bad| {
        s.impair(WORKER, if bad { Host::Meta } else { DELEGATOR }, LinkHarm::Resets)
            .wait(1)
            .read(FAILED)
    });
}

#[test]
fn an_excuse_ends_soon_after_its_fault_although_no_read_has_succeeded() {
    fires(READ_FAILED, |s, bad| {
        s.impair(WORKER, DELEGATOR, LinkHarm::Resets)
            .wait(1)
            .heal()
            .wait(if bad { 4 } else { 1 })
            .read(FAILED)
    });
}

#[test]
fn a_delay_excuses_nothing_unless_it_outlasts_a_ping() {
    for short in [20, 1500] {
        fires(READ_FAILED, |s, bad| {
            let delay = Duration::from_millis(if bad { short } else { 10_000 });
            s.impair(WORKER, DELEGATOR, LinkHarm::Delays(delay)).wait(30).read(FAILED)
        });
    }
}

#[test]
fn a_long_delay_excuses_a_read_that_has_to_dial() {
    fires(READ_FAILED, |s, is_connected| {
        s.when(!is_connected, |s| s.cache(&[]).wait(1).cache(&[1]));
        s.impair(Host::Proxy, DELEGATOR, LinkHarm::Delays(Duration::from_secs(1)))
            .wait(1)
            .read(FAILED)
    });
}

#[test]
fn a_cut_excuses_a_read_only_once_a_ping_can_have_timed_out() {
    fires(READ_FAILED, |s, bad| {
        s.impair(WORKER, DELEGATOR, LinkHarm::Cuts).wait(if bad { 18 } else { 19 }).read(FAILED)
    });
}

#[test]
fn a_dead_node_excuses_nothing_beside_a_healthy_replica() {
    is_excused_unless(|s, has_second| {
        s.when(has_second, two_replicas).exit(WORKER, Exit::Killed).wait(1).read(FAILED)
    });
}

#[test]
fn a_handover_excuses_only_the_reads_that_were_under_way() {
    is_excused_unless(|s, bad| {
        two_replicas(s).node(2, NodeEvent::ReadPinned { channel: CH1, read: ReadId(1) });
        s.node(2, NodeEvent::DelegatorStopped { channel: CH1 });
        s.when(bad, |s| s.wait(1)).lose(2).read(FAILED)
    });
}

#[test]
fn no_fault_on_a_link_excuses_a_delegator_that_stops_serving() {
    fires("needless-outage/unserviceable", |s, bad| {
        s.impair(WORKER, DELEGATOR, LinkHarm::Cuts)
            .when(!bad, |s| s.lose(2))
            .wait(1)
            .serviceable(false)
    });
}

#[test]
fn a_replica_that_takes_over_a_damaged_one_shares_its_excuse() {
    fires("needless-outage/unserviceable", |s, bad| {
        two_replicas(s)
            .when(!bad, |s| s.lose(2))
            .wait(1)
            .ask(1)
            .regroup(&[replica(1, &[1, 2])])
            .accept();
        s.node(2, NodeEvent::DelegatorStopped { channel: CH1 }).serviceable(false)
    });
}

#[test]
fn slow_recovery_when_the_timers_have_had_their_time() {
    fires("slow-recovery", |s, bad| s.lose(2).wait(if bad { 80 } else { 60 }));
}

#[test]
fn the_time_of_a_load_does_not_count_towards_slow_recovery() {
    fires("slow-recovery", |s, bad| s.lose(2).when(!bad, |s| s.reserve(1, S1)).wait(600));
}

#[test]
fn checked_time_leaves_out_what_was_excused() {
    let time = verdict(|s| s.wait(9)).shard_time;
    assert_eq!((time.checked_ms, time.total_ms), (10_000, 10_000));
    let time = verdict(|s| s.wait(3).lose(2).wait(6)).shard_time;
    assert_eq!((time.checked_ms, time.total_ms), (4000, 10_000));
    let time = verdict(|s| two_replicas(s).lose(2).wait(4)).shard_time;
    assert_eq!((time.checked_ms, time.total_ms), (10_000, 10_000));
}

fn log(script: &mut Script, state: LogState) -> &mut Script {
    script.meta(MetaEvent::LogChanged { channel: CH1, state })
}

/// A streaming node joined long ago.
fn with_log_host(script: &mut Script) -> &mut Script {
    script.emit(Host::StreamingNode(1), NodeEvent::Registered { node: NodeId(9) }).wait(40)
}

#[test]
fn a_log_that_is_withheld_excuses_only_its_own_shard() {
    is_excused_unless(|s, bad| {
        let shards = ShardFilter { collections: None, shard: Some(if bad { 2 } else { 1 }) };
        let aimed = RigEvent::FaultAimed { step: StepId(1), aim: Aim::Logs { shards } };
        with_log_host(s).fault(FaultKind::LogUnavailable).emit(Host::Driver, aimed);
        log(s, LogState::Unowned).wait(20).read(FAILED)
    });
}

#[test]
fn a_log_excuses_reads_until_its_lost_owner_should_have_been_replaced() {
    is_excused_unless(|s, bad| {
        s.emit(Host::StreamingNode(2), NodeEvent::Registered { node: NodeId(8) });
        with_log_host(s).exit(Host::StreamingNode(2), Exit::Killed).wait(5);
        log(s, LogState::Silent(NodeId(8))).wait(if bad { 30 } else { 10 }).read(FAILED)
    });
}

#[test]
fn the_excuse_of_a_log_ends_soon_after_it_opens() {
    is_excused_unless(|s, bad| {
        log(s, LogState::Unowned).wait(20);
        log(s, LogState::Open(NodeId(9))).wait(if bad { 4 } else { 1 }).read(FAILED)
    });
}

/// It has registered, and has never held anything.
const BYSTANDER: Host = Host::QueryNode(3);

fn with_bystander(script: &mut Script) -> &mut Script {
    script.emit(BYSTANDER, NodeEvent::Registered { node: NodeId(3) }).wait(100)
}

#[test]
fn only_a_fault_on_a_node_that_the_repair_needs_stops_its_clock() {
    fires("slow-recovery", |s, bad| {
        let host = if bad { BYSTANDER } else { DELEGATOR };
        with_bystander(s).lose(2).impair(Host::Coord, host, LinkHarm::Cuts).wait(200)
    });
}

#[test]
fn only_a_node_that_the_repair_needs_sets_its_clock_back() {
    fires("slow-recovery", |s, is_elsewhere| {
        with_bystander(s).lose(2).wait(50);
        s.when(!is_elsewhere, |s| s.admit(task(TaskKind::Load, S1, 3)));
        s.exit(BYSTANDER, Exit::Killed).wait(40)
    });
}

#[test]
fn a_fault_elsewhere_does_not_account_for_a_drain_that_stands_still() {
    let finding = |host| {
        findings(|s| {
            with_bystander(s).impair(Host::Coord, host, LinkHarm::Cuts);
            s.node(2, NodeEvent::Draining {}).wait(1800).ask(0).node(2, NodeEvent::Closed {})
        })
    };
    assert_eq!(
        [BYSTANDER, WORKER].map(finding),
        [["drain-timeout/stuck"], ["drain-timeout/injected"]]
    );
}

#[test]
fn a_route_to_a_worker_that_has_just_died_shares_the_excuse_of_its_loss() {
    fires("needless-outage/unserviceable", |s, bad| {
        with_bystander(s).exit(BYSTANDER, Exit::Killed).wait(if bad { 100 } else { 1 });
        s.node(1, NodeEvent::RouteSet { channel: CH1, segment: S1, worker: NodeId(3) });
        s.wait(1).serviceable(false)
    });
}

#[test]
fn the_loss_of_a_node_outside_the_replica_excuses_it_only_if_a_route_leads_there() {
    fires("needless-outage/unserviceable", |s, bad| {
        let route = NodeEvent::RouteSet { channel: CH1, segment: S1, worker: NodeId(3) };
        let held = NodeEvent::SegmentLoaded { channel: CH1, segment: S1, bytes: Bytes(1) };
        with_bystander(s).node(3, held).when(!bad, |s| s.node(1, route.clone()));
        s.exit(BYSTANDER, Exit::Killed).wait(1).serviceable(false)
    });
}
