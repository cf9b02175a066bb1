use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use shardstorm_platform::grpc::PollTopic;
use shardstorm_platform::{Audit, Parking, Skipped};
use shardstorm_scenarios::Scenario;
use shardstorm_types::event::{CoordEvent, RigEvent};
use shardstorm_types::{EngineKind, Event, Profile, Seed};

use super::*;
use crate::StepFate;

/// Changes of every sort that a poll can bring, with long idle stretches between them.
const CHANGES: &str = "format = 1
    [cluster]; nodes = 3
    [run]; duration = '20m'; settle = '5m'; quiet = '5m'; read_every = '20s'
    [[collection]]; name = 'docs'; segments = 6; indexes = [{ field = 'price' }]
    [[workload]]; kind = 'import'; at = '50s'
    [[workload]]; kind = 'insert'; from = '2m'; until = '150s'; rate = '8MB/s'
    [[workload]]; kind = 'replace-index'; at = '4m'
    [[workload]]; kind = 'compact'; at = '6m'; build_time = '1m'
    [[fault]]; kind = 'memory-pressure'; bytes = '1GiB'; at = '9m'; for = '10s'
    [[fault]]; kind = 'pause'; target = 'coord'; at = '10m'; for = '6s'
    [[workload]]; kind = 'import'; at = '601s'
    [[fault]]; kind = 'pause'; at = '12m'; for = '6s'
    [[fault]]; kind = 'crash'; at = '18m'; for = '30s'";

fn changes() -> Scenario {
    Scenario::parse("test.toml", CHANGES.replace(';', "\n")).unwrap()
}

fn on_direct(scenario: &Scenario, seed: u64) -> Arc<Schedule> {
    Arc::new(Schedule { engine: EngineKind::Direct, ..scenario.schedule(Seed(seed)) })
}

/// A run that audits parking. Its timing is as varied as any run's.
fn audited(schedule: Arc<Schedule>, profile: Profile, audit: &Arc<Audit>) -> Outcome {
    let adjust = |config: &mut EngineConfig| {
        assert!(config.varies_timing);
        config.parking = Parking::Audit(audit.clone());
    };
    run(schedule, profile.behavior(), Recording::On, |_| {}, adjust)
}

fn first_panic(outcome: &Outcome) -> Option<String> {
    outcome.events.iter().find_map(|record| match &record.event {
        Event::Rig(RigEvent::Panicked { message }) => Some(message.clone()),
        _ => None,
    })
}

#[test]
fn under_chaos_nothing_that_parking_would_skip_finds_a_change() {
    const SEEDS_EACH: u64 = 16;
    let chaos = Scenario::built_in("chaos").unwrap();
    let mut faults = BTreeSet::new();
    let profiles = [Profile::MILVUS_2_3, Profile::MILVUS_2_6, Profile::PROPOSED, Profile::HARDENED];
    for (first, profile) in (0..).step_by(SEEDS_EACH as usize).zip(profiles) {
        let audit = Arc::new(Audit::default());
        for seed in first..first + SEEDS_EACH {
            let schedule = on_direct(&chaos, seed);
            let outcome = audited(schedule.clone(), profile, &audit);
            assert_eq!(first_panic(&outcome), None, "{profile}, seed {seed}");
            let steps = schedule.steps.iter().zip(&outcome.steps);
            let felt = steps.filter(|(_, fate)| **fate == StepFate::TookEffect);
            faults.extend(felt.map(|(step, _)| step.action.kind().to_string()));
        }
        for what in [Skipped::Tick, Skipped::DistPull, Skipped::ObserverPass, Skipped::IndexList] {
            let checked = audit.checked(what);
            assert!(checked > 100, "{profile}: only {checked} of {what:?}");
        }
    }
    for kind in ["partition", "delay", "loss", "reset", "rpc-error", "pause", "crash"] {
        assert!(faults.contains(kind), "no seed has a {kind}");
    }
}

#[test]
fn the_audit_finds_a_missing_announcement() {
    let breach = |audit| {
        first_panic(&audited(on_direct(&changes(), 0), Profile::PROPOSED, &Arc::new(audit)))
    };
    let missed = |what: Skipped| Some(format!("parking would have skipped a change: {what:?}"));
    assert_eq!(breach(Audit::default()), None);
    let audit = Audit::muting(|topic| topic == PollTopic::Distribution);
    assert_eq!(breach(audit), missed(Skipped::DistPull));
    let audit = Audit::muting(|topic| matches!(topic, PollTopic::Segments(_)));
    assert_eq!(breach(audit), missed(Skipped::ObserverPass));
    let audit = Audit::muting(|topic| matches!(topic, PollTopic::Indexes(_)));
    assert_eq!(breach(audit), missed(Skipped::IndexList));
}

fn run_with_parking(seed: u64, parking: Parking) -> Outcome {
    // A poll that is sent draws a latency, and so would shift the draws of all later calls.
    let latency = (Duration::from_millis(2), Duration::from_millis(2));
    let adjust = |config: &mut EngineConfig| {
        config.latency = latency;
        config.parking = parking;
        // So does each wake-up of a task. A test of `Ticker` covers parking with jitter.
        config.varies_timing = false;
    };
    run(on_direct(&changes(), seed), Profile::PROPOSED.behavior(), Recording::On, |_| {}, adjust)
}

/// What the coordinator learned and did, each with its time. Version numbers are left out, since a
/// parked observer does not raise them, and task ids, which follow the order within a millisecond.
fn timeline(outcome: &Outcome) -> Vec<String> {
    let (mut targets, mut lines) = (BTreeMap::new(), Vec::new());
    for record in &outcome.events {
        let Event::Coord(event) = &record.event else { continue };
        let news = match event {
            CoordEvent::DistPulled { node, report: Some(report), .. }
                if !report.segments.is_empty() =>
            {
                format!("{node} has {:?}", report.segments)
            }
            CoordEvent::NextInstalled { collection, segments, .. }
                if targets.insert(collection, segments) != Some(segments) =>
            {
                format!("next has {segments:?}")
            }
            CoordEvent::TaskAdmitted { task, .. } => format!("admitted {task}"),
            CoordEvent::TaskEnded { end, .. } => format!("a task ended: {end:?}"),
            CoordEvent::DistPullFailed { .. }
            | CoordEvent::RefreshFailed { .. }
            | CoordEvent::NodeJoined { .. }
            | CoordEvent::NodeLost { .. } => format!("{event:?}"),
            _ => continue,
        };
        lines.push(format!("{:9} {news}", record.at.0));
    }
    lines.sort();
    lines
}

/// Whether a dispatcher ticks in the same millisecond as a checker, or as the pulls from its node.
/// Either may then come first, with parking or without.
fn has_tied_ticks(outcome: &Outcome) -> bool {
    let (mut admitted_at, mut sent) = (BTreeMap::new(), BTreeSet::new());
    outcome.events.iter().any(|record| match record.event {
        Event::Coord(CoordEvent::TaskAdmitted { id, .. }) => {
            admitted_at.insert(id, record.at);
            false
        }
        Event::Coord(CoordEvent::ActionSent { id, node }) => {
            sent.insert((node, record.at));
            admitted_at[&id] == record.at
        }
        Event::Coord(CoordEvent::DistPulled { node, begun_at, .. }) => {
            sent.contains(&(node, begun_at))
        }
        _ => false,
    })
}

/// The audit shows that a loop is woken by each change. This shows that it then keeps to its ticks.
#[test]
fn the_coordinator_learns_of_each_change_on_the_same_tick_with_parking_on_and_off() {
    let mut compared = 0;
    for seed in 0..12 {
        let [parked, polling] =
            [Parking::On, Parking::Off].map(|parking| run_with_parking(seed, parking));
        if has_tied_ticks(&polling) {
            continue;
        }
        compared += 1;
        let [with, without] = [&parked, &polling].map(timeline);
        let first_difference = with.iter().zip(&without).find(|(left, right)| left != right);
        assert_eq!(first_difference, None, "seed {seed}");
        assert_eq!(with.len(), without.len());
        assert!(with.len() > 50, "{with:#?}");
        // Each pass draws the order of its syncs, so probes and convergence times can differ.
        let [left, right] = [&parked, &polling].map(|Outcome { verdict, .. }| {
            (&verdict.findings, &verdict.reads, verdict.metrics.peak_retained_bytes.percentile(100))
        });
        assert_eq!(left, right, "seed {seed}");
        let is_parking = |record: &&Record| {
            matches!(record.event, Event::Coord(CoordEvent::ObserverParked { .. }))
        };
        assert!(parked.events.iter().filter(is_parking).count() >= 3);
        assert!(parked.rpcs * 2 < polling.rpcs, "{} against {}", parked.rpcs, polling.rpcs);
    }
    assert!(compared >= 9, "{compared}");
}
