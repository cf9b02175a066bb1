//! How nodes leave: their leases and their drains.

use shardstorm_types::event::*;
use shardstorm_types::*;

use crate::script::*;

/// Milvus's default for `common.gracefulStopTimeout`.
const GRACEFUL_STOP_S: u64 = 1800;

fn drain(script: &mut Script) -> &mut Script {
    script.node(2, NodeEvent::Draining {})
}

fn close(script: &mut Script) -> &mut Script {
    script.node(2, NodeEvent::Closed {})
}

#[test]
fn late_detection_after_the_lease_and_a_retry() {
    fires("late-detection", |s, bad| {
        s.load(1, S1).exit(WORKER, Exit::Killed).wait(25);
        s.when(!bad, |s| s.coord(CoordEvent::NodeLost { node: NodeId(2) })).wait(5)
    });
}

#[test]
fn needless_exit_of_a_node_that_could_have_renewed_its_lease() {
    fires("needless-exit", |s, bad| {
        s.impair(WORKER, if bad { Host::Coord } else { Host::Meta }, LinkHarm::Cuts)
            .wait(15)
            .exit(WORKER, Exit::LeaseLost)
    });
}

#[test]
fn needless_exit_of_a_node_that_does_not_wait_for_its_drain() {
    fires("needless-exit", |s, bad| {
        close(drain(s).wait(5).when(!bad, |s| s.load(1, S1).free(2, S1)))
    });
}

#[test]
fn a_drain_that_runs_out_its_time_is_told_by_what_was_in_its_way() {
    let timed_out = |obstacle: fn(&mut Script) -> &mut Script| {
        findings(|s| close(obstacle(drain(s)).wait(GRACEFUL_STOP_S)))
    };
    assert_eq!(timed_out(|s| s), ["drain-timeout/stuck"]);
    assert_eq!(timed_out(|s| s.node(1, NodeEvent::Draining {})), ["drain-timeout/no-room"]);
    assert_eq!(timed_out(|s| s.reserve(1, S1)), ["drain-timeout/slow"]);
    assert_eq!(
        timed_out(|s| s.impair(WORKER, Host::Coord, LinkHarm::Cuts)),
        ["drain-timeout/injected"]
    );
}

#[test]
fn a_drain_is_timed_and_one_that_is_cut_short_is_censored() {
    let drained = verdict(|s| close(drain(s).wait(2).load(1, S1).free(2, S1))).metrics.drain_ms;
    assert_eq!((drained.count(), drained.percentile(100)), (1, Some(2000)));
    let killed = verdict(|s| drain(s).wait(2).lose(2)).metrics.drain_ms;
    assert_eq!((killed.count(), killed.censored), (1, 1));
}
