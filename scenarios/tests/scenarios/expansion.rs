//! What seeds make of a scenario.

use std::collections::BTreeSet;

use shardstorm_scenarios::schedule::{Action, Fault, Step, Target, Workload};
use shardstorm_scenarios::step_in_brief;
use shardstorm_types::{CollectionId, FaultKind, Seed, WorkloadKind};
use strum::VariantNames;

use crate::{parse, set, swarm};

const SHORT_RUN: &str = "[run]\nduration = '3m'\nsettle = '2m'";

fn steps(rest: &str, seed: u64) -> Vec<Step> {
    parse(&format!("{rest}\n{SHORT_RUN}")).unwrap().schedule(Seed(seed)).steps
}

fn seconds(rest: &str) -> Vec<u64> {
    steps(rest, 0).iter().map(|step| step.at.as_secs()).collect()
}

fn workloads(rest: &str, seed: u64) -> Vec<Workload> {
    let workload = |step: Step| match step.action {
        Action::Workload(workload) => workload,
        Action::Fault { .. } => panic!("a fault among workloads"),
    };
    steps(rest, seed).into_iter().map(workload).collect()
}

/// Users keep seeds. If this changes, every one of them means something else.
#[test]
fn a_seed_keeps_its_golden_schedule() {
    let mut schedule = swarm().schedule(Seed(7));
    let steps = std::mem::take(&mut schedule.steps);
    let lines: String = steps.iter().map(|step| format!("{step:?}\n")).collect();
    insta::assert_snapshot!(format!("{schedule:#?}\n{lines}"));
}

#[test]
fn replicas_may_use_the_streaming_nodes_that_a_scale_has_added() {
    let replicas = |scale_at: &str| {
        let text = format!(
            "replicas = 2; [cluster]; nodes = 4; streaming_nodes = 2
            [[workload]]; kind = 'scale'; target = 'streamingnode'; nodes = 3; at = '{scale_at}'
            [[workload]]; kind = 'set-replicas'; replicas = 3; at = '20s'"
        );
        let scenario = parse(&text).unwrap();
        scenario.schedule(Seed(0)).steps.into_iter().find_map(|step| match step.action {
            Action::Workload(Workload::SetReplicas { replicas, .. }) => Some(replicas),
            _ => None,
        })
    };
    assert_eq!([replicas("10s"), replicas("30s")], [Some(3), Some(2)]);
}

#[test]
fn every_kind_of_step_can_be_written() {
    let scenario = swarm();
    let steps = (0..10).flat_map(|seed| scenario.schedule(Seed(seed)).steps);
    let kinds: BTreeSet<_> = steps.map(|step| step.action.kind()).collect();
    assert_eq!(kinds.len(), WorkloadKind::VARIANTS.len() + FaultKind::VARIANTS.len());
}

#[test]
fn workloads_repeat_through_settle_and_faults_do_not() {
    assert_eq!(seconds("[[workload]]; kind = 'import'; every = '1m'"), [60, 120, 180, 240]);
    assert_eq!(seconds("[[fault]]; kind = 'crash'; every = '1m'"), [60, 120]);
    let window = "[[fault]]; kind = 'crash'; every = '20s'; from = '1m'; until = '2m'";
    assert_eq!(seconds(window), [80, 100, 120]);
}

#[test]
fn an_insert_lasts_until_its_next_occurrence_or_its_end() {
    let lengths = |keys: &str| {
        let length = |workload| match workload {
            Workload::Insert { over, .. } => over.as_secs(),
            other => panic!("{other:?}"),
        };
        let table = format!("[[workload]]; kind = 'insert'; {keys}");
        workloads(&table, 0).into_iter().map(length).collect::<Vec<_>>()
    };
    assert_eq!(lengths("at = '1m'"), [240]);
    assert_eq!(lengths("from = '1m'; until = '90s'"), [30]);
    assert_eq!(lengths("every = '2m'"), [120, 60]);
}

#[test]
fn a_release_for_a_time_is_followed_by_a_load() {
    let table = "[[workload]]; kind = 'release'; at = '1m'; for = '30s'";
    let collection = CollectionId(1);
    assert_eq!(seconds(table), [60, 90]);
    assert_eq!(
        workloads(table, 0),
        [
            Workload::Release { collection },
            Workload::Load { collection, replicas: None, resource_groups: Vec::new() }
        ]
    );
}

#[test]
fn with_no_collection_a_one_off_takes_all_and_a_repeat_takes_one() {
    let ids = |keys: &str| {
        let id = |workload| match workload {
            Workload::Import { collection, .. } => collection.0,
            other => panic!("{other:?}"),
        };
        let table = format!("[[collection]]; [[workload]]; kind = 'import'; {keys}");
        workloads(&table, 0).into_iter().map(id).collect::<Vec<_>>()
    };
    assert_eq!(ids("at = '1m'"), [1, 2]);
    let repeated = ids("every = '10s'");
    assert_eq!(repeated.len(), 29);
    assert_eq!(BTreeSet::from_iter(repeated), [1, 2].into());
}

#[test]
fn an_absent_collection_takes_its_steps_and_its_id_with_it() {
    let text = "[[collection]]; name = 'gone'; run_share = 0; [[collection]]; name = 'kept'; \
        [[workload]]; kind = 'release'; collection = 'gone'; \
        [[workload]]; kind = 'release'; collection = 'kept'";
    assert_eq!(workloads(text, 0), [Workload::Release { collection: CollectionId(2) }]);
}

#[test]
fn replicas_may_use_the_nodes_that_an_earlier_scale_adds() {
    let text = "[[workload]]; kind = 'set-replicas'; replicas = 6; at = '10s'; \
        [[workload]]; kind = 'scale'; nodes = 6; at = '20s'; \
        [[workload]]; kind = 'set-replicas'; replicas = 6; at = '30s'; \
        [[workload]]; kind = 'scale'; nodes = 2; at = '40s'";
    let replicas = |replicas| Workload::SetReplicas {
        collection: CollectionId(1),
        replicas,
        resource_groups: Vec::new(),
    };
    let six_nodes = Workload::Scale { nodes: 6, grace: None, target: None };
    assert_eq!(workloads(text, 0), [replicas(4), six_nodes.clone(), replicas(6), six_nodes]);
}

#[test]
fn repeating_a_choice_weights_it_and_run_share_thins_it() {
    let text = "[[fault]]\nkind = 'crash'\nrun_share = 0.5\n\
        target = { one_of = ['coord', 'coord', 'coord', 'meta'] }";
    let scenario = parse(text).unwrap();
    let steps: Vec<_> = (0..1000).flat_map(|seed| scenario.schedule(Seed(seed)).steps).collect();
    let on_meta = |step: &&Step| {
        matches!(step.action, Action::Fault { fault: Fault::Crash { target: Target::Meta }, .. })
    };
    assert!((450..550).contains(&steps.len()), "{}", steps.len());
    assert!((95..155).contains(&steps.iter().filter(on_meta).count()));
}

#[test]
fn milvus_ranges_are_whole_only_when_their_ends_are() {
    let scenario = swarm();
    for seed in 0..20 {
        let milvus = scenario.schedule(Seed(seed)).milvus;
        assert_eq!(milvus["queryCoord.NextTargetSurviveTime"].fract(), 0.0);
        assert!((0.1..=0.5).contains(&milvus["grpc.client.initialBackoff"]));
    }
}

#[test]
fn other_tables_leave_a_tables_draws_alone() {
    let table = "[[fault]]; kind = 'crash'; every = ['10s', '50s']; for = ['1s', '9s']";
    let others = "[[fault]]; kind = 'pause'; [[fault]]; kind = 'crash'; target = 'meta'; \
        every = ['10s', '50s']; [[workload]]; kind = 'import'; every = ['10s', '50s']";
    let (alone, mut among) = (steps(table, 9), steps(&format!("{others}; {table}"), 9));
    among.retain(|step| alone.contains(step));
    assert!(alone.len() > 2);
    assert_eq!(among, alone);
}

#[test]
fn weakening_halves_amounts_down_to_a_floor_and_leaves_probabilities() {
    for (table, once, in_the_end) in [
        ("fault]]; kind = 'slow-read'; factor = 25", "factor=12", "factor=3"),
        ("fault]]; kind = 'hang-watch'; count = 5", "count=3", "count=1"),
        ("fault]]; kind = 'memory-pressure'; bytes = '9MiB'", "bytes=4MiB", "bytes=1MiB"),
        ("fault]]; kind = 'delay'; latency = '60ms'", "[30ms, 30ms]", "[15ms, 15ms]"),
        ("fault]]; kind = 'loss'; probability = 0.5", "probability=0.5", "probability=0.5"),
        ("workload]]; kind = 'import'; segments = 5", "segments=3", "segments=1"),
        ("workload]]; kind = 'compact'; inputs = 8", "inputs=4", "inputs=1"),
    ] {
        let schedule = parse(&format!("[[{table}")).unwrap().schedule(Seed(0));
        let mut step = schedule.steps[0].clone();
        for (times, expected) in [(1, once), (20, in_the_end)] {
            (0..times).for_each(|_| step.action.weaken());
            let brief = step_in_brief(&step, &schedule);
            assert!(brief.contains(expected), "{brief}");
        }
    }
}

#[test]
fn twin_tables_draw_apart() {
    let table = "[[fault]]; kind = 'crash'; at = ['0s', '3m']";
    let twins = steps(&format!("{table}; {table}"), 0);
    assert!(twins[0].at != twins[1].at && twins[0].salt != twins[1].salt);
}

#[test]
fn changing_one_value_leaves_the_other_draws_alone() {
    let scenario = swarm();
    let mut changed = scenario.with(&set(&["cluster.cpus=64"])).unwrap().schedule(Seed(2));
    let original = scenario.schedule(Seed(2));
    changed.cluster.machine.cpus = original.cluster.machine.cpus;
    assert_eq!(changed, original);
}
