use shardstorm_oracle::Metric;
use shardstorm_types::event::*;
use shardstorm_types::*;

use crate::script::*;

/// The number of samples, how many are censored, and the largest.
fn shape(metric: &Metric) -> (u64, u64, Option<u64>) {
    (metric.count(), metric.censored, metric.percentile(100))
}

#[test]
fn a_compaction_converges_when_its_input_is_freed_and_retains_it_until_then() {
    let measured = metrics(|s| {
        s.compact(S1, S2).load(1, S2).wait(1).sync(NEXT, &[S2]);
        s.wait(1).unroute(S1).free(2, S1).wait(5)
    });
    assert_eq!(shape(&measured.convergence_ms), (1, 0, Some(2000)));
    assert_eq!(shape(&measured.peak_retained_bytes), (1, 0, Some(SEGMENT + INDEX)));
    let retained = &measured.retained_bytes;
    assert_eq!((retained.count(), retained.finite.count_at(SEGMENT + INDEX)), (8000, 2000));
}

#[test]
fn a_descendant_in_the_view_stands_for_an_output_that_never_loaded() {
    let descendant = SegmentId(3);
    let measured = metrics(|s| {
        s.import(S2).wait(1).compact(S2, descendant);
        s.wait(1).load(1, descendant).sync(NEXT, &[S1, descendant])
    });
    assert_eq!(shape(&measured.convergence_ms), (2, 0, Some(2000)));
}

#[test]
fn a_younger_segment_in_the_view_does_not_close_compactions_that_were_put_off() {
    let (output, imported) = (SegmentId(3), SegmentId(4));
    let measured = metrics(|s| {
        s.compact(S1, S2).compact(S2, output);
        s.import(imported).load(1, imported).sync(NEXT, &[S1, imported]).wait(1)
    });
    assert_eq!(shape(&measured.convergence_ms), (3, 2, None));
}

#[test]
fn a_change_that_never_converges_is_censored() {
    let measured = metrics(|s| s.import(S2).wait(9));
    assert_eq!(shape(&measured.convergence_ms), (1, 1, None));
}

#[test]
fn a_change_that_a_release_cuts_short_is_censored() {
    let measured = metrics(|s| s.import(S2).wait(1).ask(0).regroup(&[]).accept());
    assert_eq!(shape(&measured.convergence_ms), (1, 1, None));
}

#[test]
fn each_unbroken_stretch_of_failed_reads_is_one_outage() {
    let failed = Err(ErrorCode::ChannelNotAvailable);
    let measured = metrics(|s| {
        s.read(failed).wait(1).read(failed).wait(1).read(Ok(0));
        s.wait(5).read(failed).wait(1).read(Ok(0))
    });
    assert_eq!(shape(&measured.outage_ms), (2, 0, Some(2000)));
    assert_eq!(shape(&metrics(|s| s.lose(2).read(failed).wait(1)).outage_ms), (1, 1, None));
}

#[test]
fn tasks_are_counted_during_duration_and_loads_are_timed() {
    let verdict = verdict(|s| {
        s.admit(task(TaskKind::Load, S2, 1)).wait(2).end_task(TaskEnd::Succeeded);
        s.admit(task(TaskKind::ReleaseDuplicate, S1, 1));
        s.phase(Phase::Settle).admit(task(TaskKind::Load, S2, 1))
    });
    assert_eq!((verdict.tasks.load, verdict.tasks.release, verdict.tasks.move_segment), (1, 1, 0));
    assert_eq!(shape(&verdict.metrics.load_task_ms), (1, 0, Some(2000)));
}

#[test]
fn a_replaced_index_is_retained_and_its_change_open_until_the_successor_is_loaded() {
    let measured = metrics(|s| {
        s.replace_index().wait(1).drop_old_index().wait(1).load_index(2, S1, NEW_INDEX)
    });
    assert_eq!(measured.retained_bytes.finite.count_at(INDEX), 1000);
    assert_eq!(shape(&measured.convergence_ms), (1, 0, Some(2000)));
}

#[test]
fn a_growing_segment_is_retained_from_its_flush_to_its_release() {
    let measured = metrics(|s| {
        s.node(1, NodeEvent::GrowingChanged { channel: CH1, segment: S2, bytes: Bytes(50) });
        s.book(1, |memory| memory.data += Bytes(50)).wait(3).change(DataChange::Flush, S2, &[]);
        s.load(2, S2)
            .sync(NEXT, &[S1, S2])
            .wait(2)
            .node(1, NodeEvent::GrowingReleased { channel: CH1, segment: S2 });
        s.book(1, |memory| memory.data -= Bytes(50))
    });
    assert_eq!(measured.retained_bytes.finite.count_at(50), 2000);
    assert_eq!(shape(&measured.convergence_ms), (1, 0, Some(2000)));
}

#[test]
fn an_extra_copy_is_retained_and_a_reservation_counts_towards_the_nodes_peak() {
    let measured = metrics(|s| s.load(1, S1).reserve(1, S2).wait(1));
    assert_eq!(measured.peak_retained_bytes.percentile(100), Some(SEGMENT + INDEX));
    assert_eq!(measured.peak_node_bytes.percentile(100), Some(2 * SEGMENT + INDEX));
    assert_eq!(measured.peak_resident_bytes.percentile(100), Some(SEGMENT + INDEX));
}

#[test]
fn recovery_runs_from_the_heal_until_the_shard_serves_from_live_nodes() {
    fn crashed(script: &mut Script) -> &mut Script {
        script.fault(FaultKind::Crash).exit(Host::QueryNode(2), Exit::Killed).wait(1).heal().wait(1)
    }
    let recovered = verdict(|s| crashed(s).load(1, S1)).metrics;
    assert_eq!(shape(&recovered.recovery_ms), (1, 0, Some(1000)));
    assert_eq!(shape(&recovered.convergence_ms), (1, 0, Some(2000)));
    assert_eq!(shape(&verdict(crashed).metrics.recovery_ms), (1, 1, None));
    assert_eq!(shape(&verdict(|s| s.wait(1)).metrics.recovery_ms), (0, 0, None));
}

#[test]
fn versions_split_takes_two_delegators_at_different_versions_between_the_targets() {
    let reaches_split = |second_version| {
        let verdict = verdict(|s| {
            s.node(2, NodeEvent::DelegatorStarted { channel: CH1, watch_version: Version(1) });
            s.sync_on(2, second_version, &[]);
            s.node(2, NodeEvent::ServiceableChanged { channel: CH1, serviceable: true });
            s.sync(NEXT, &[S1]).next(NEXT + 2, RefreshReason::Expired, &[S1])
        });
        verdict.probes.contains(&Probe::VersionsSplit)
    };
    assert_eq!([CURRENT, NEXT, NEXT + 1].map(reaches_split), [false, false, true]);
}
