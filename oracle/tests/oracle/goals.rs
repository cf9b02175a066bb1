//! `missed-goal`, which no excuse touches.

use std::time::Duration;

use shardstorm_types::event::*;
use shardstorm_types::*;

use crate::script::*;

/// Reads fail each second for so long, while the log has no owner, which excuses them.
fn down_for(script: &mut Script, seconds: u64) -> &mut Script {
    let log = |state| MetaEvent::LogChanged { channel: CH1, state };
    script.meta(log(LogState::Unowned)).wait(1);
    script.repeat(seconds, |s, _| s.read(Err(ErrorCode::ServiceUnavailable)).wait(1));
    script.meta(log(LogState::Open(NodeId(1)))).read(Ok(0))
}

#[test]
fn by_default_only_an_outage_with_no_fault_misses() {
    fires("missed-goal/outage", |s, bad| down_for(s.when(!bad, |s| s.fault(FaultKind::Crash)), 1));
}

#[test]
fn a_fault_may_take_reads_down_for_as_long_as_the_goal() {
    let goals = Goals { longest_outage: Some(Duration::from_secs(10)), ..Goals::default() };
    fires("missed-goal/outage", |s, bad| {
        down_for(s.aim_at(goals).fault(FaultKind::Crash), if bad { 11 } else { 10 })
    });
}

#[test]
fn a_fault_that_is_long_over_excuses_no_outage() {
    fires("missed-goal/outage", |s, bad| {
        down_for(s.fault(FaultKind::Crash).heal().wait(if bad { 200 } else { 20 }), 1)
    });
}

#[test]
fn a_stop_is_in_force_for_as_long_as_its_drain() {
    fires("missed-goal/outage", |s, bad| {
        s.fault(FaultKind::Stop).when(!bad, |s| s.node(2, NodeEvent::Draining {}));
        down_for(s.heal().wait(200), 1)
    });
}

#[test]
fn a_read_that_never_ends_is_an_outage_whatever_the_fault() {
    fires("missed-goal/outage", |s, bad| {
        let hung = RigEvent::ReadAbandoned { collection: DOCS, begun_at: Timestamp(6000) };
        s.fault(FaultKind::SlowRead).wait(if bad { 7 } else { 5 }).emit(Host::Proxy, hung)
    });
}

#[test]
fn failed_reads_count_against_their_share() {
    let goals = Goals { failed_reads: Some(0.5), ..Goals::default() };
    fires("missed-goal/failed-reads", |s, bad| {
        down_for(s.aim_at(goals).fault(FaultKind::Crash), if bad { 3 } else { 2 })
    });
}

#[test]
fn only_writes_that_are_denied_with_no_fault_miss() {
    fires("missed-goal/denied-writes", |s, bad| {
        let denied = MetaEvent::WritesLimited { channel: CH1, denied: Bytes(1), is_stopped: true };
        s.when(!bad, |s| s.fault(FaultKind::MemoryLimit)).meta(denied)
    });
}

#[test]
fn a_broken_rule_fails_only_a_scenario_that_states_no_goals() {
    let fails = |has_goals| {
        let verdict = verdict(|s| {
            s.when(has_goals, |s| s.aim_at(Goals::default()));
            s.next(NEXT + 1, RefreshReason::Scheduler, &[S1])
        });
        assert_eq!(verdict.findings.len(), 1);
        verdict.fails()
    };
    assert_eq!([false, true].map(fails), [true, false]);
}
