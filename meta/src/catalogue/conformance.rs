//! A comment names the test in 2.6.20's `internal/datacoord`. Sizes are in MiB.

use shardstorm_types::{
    Bytes, ChannelId, CollectionId, CompactionSlots, MilvusSettings, MilvusVersion, SegmentId,
};

use super::merge_policy::{Candidate, plan};
use super::slots::{DataNodes, Scheduler, Task};

/// Each segment is its size and its dead part, and has its place as its id.
fn plans_with(settings: &MilvusSettings, segments: &[(u64, u64)]) -> Vec<Vec<u64>> {
    let candidates = (0..).zip(segments).map(|(id, &(size, dead))| Candidate {
        id: SegmentId(id),
        bytes: Bytes::mib(size),
        dead: Bytes::mib(dead),
    });
    let plans = plan(candidates.collect(), settings);
    plans.iter().map(|inputs| inputs.iter().map(|id| id.0).collect()).collect()
}

fn plans(segments: &[(u64, u64)]) -> Vec<Vec<u64>> {
    plans_with(&MilvusSettings::default(), segments)
}

/// Settings under which every segment that fits is small.
fn knapsack(segment_max_mib: u32, fewest_to_merge: u32) -> MilvusSettings {
    MilvusSettings { segment_max_mib, fewest_to_merge, small_proportion: 1.0, ..Default::default() }
}

/// `knapsack_test.go`, `Test_pack`, "all".
#[test]
fn segments_that_just_fill_one_are_packed_largest_first() {
    let segments = [1, 2, 3, 4, 5].map(|size| (size, 0));
    assert_eq!(plans_with(&knapsack(15, 2), &segments), [[4, 3, 2, 1, 0]]);
}

/// `knapsack_test.go`, `Test_pack`, "failed by min segs".
#[test]
fn two_segments_that_fill_one_are_too_few() {
    assert!(plans_with(&knapsack(20, 3), &[(10, 0), (10, 0)]).is_empty());
}

/// `knapsack_test.go`, `Test_newKnapsackTimeBased`, "sort by residualSize".
#[test]
fn live_rows_decide_the_order_and_the_fit_and_the_larger_file_wins_a_tie() {
    let plans = plans_with(&knapsack(150, 2), &[(100, 20), (101, 41), (102, 42)]);
    assert_eq!(plans, [vec![0, 2], vec![1]]);
}

/// `compaction_trigger_test.go`, `Test_compactionTrigger_SmallCandi`.
#[test]
fn five_small_segments_fill_a_plan_and_a_sixth_stretches_it() {
    assert_eq!(plans(&[(200, 0); 7]), [[0, 1, 2, 3, 4, 6]]);
}

/// `compaction_trigger_test.go`, `TestSqueezeSmallSegments`.
#[test]
fn only_a_tiny_leftover_joins_a_full_plan() {
    let settings = MilvusSettings { deleted_ratio_threshold: 0.001, ..knapsack(70_000, 3) };
    let segments = [(70_100, 100), (69_999, 0), (100, 0)];
    assert_eq!(plans_with(&settings, &segments), [[0, 2]]);
}

#[test]
fn small_segments_merge_when_they_are_three() {
    assert!(plans(&[(100, 0), (100, 0), (600, 0), (700, 0)]).is_empty());
    assert_eq!(plans(&[(1, 0), (3, 0), (2, 0), (512, 0)]), [[1, 2, 0]]);
}

#[test]
fn a_fifth_of_dead_rows_gets_a_segment_of_any_size_rewritten() {
    assert!(plans(&[(1000, 199)]).is_empty());
    assert_eq!(plans(&[(2000, 400), (1000, 200), (20, 0)]), [vec![1, 2], vec![0]]);
}

fn merge(shard: u32) -> Task {
    Task { channel: ChannelId::new(CollectionId(1), shard), deletes: None, node: None }
}

fn level_zero(shard: u32, deletes: u64) -> Task {
    Task { deletes: Some(deletes), ..merge(shard) }
}

fn running(task: Task) -> Task {
    Task { node: Some(0), ..task }
}

/// The places of the tasks that start on `count` DataNodes of so many cores and GiB.
fn starts_on(release: &str, (count, cpus, gib): (u32, u32, u64), tasks: &[Task]) -> Vec<usize> {
    let behavior = release.parse::<MilvusVersion>().unwrap().behavior();
    let rule: CompactionSlots = behavior.compaction_slots;
    let nodes = DataNodes { count, cpus, memory: Bytes::gib(gib) };
    let scheduler = Scheduler { rule, settings: &behavior.milvus.settings(), nodes };
    scheduler.starts(tasks).into_iter().map(|(place, _)| place).collect()
}

fn starts(tasks: &[Task]) -> Vec<usize> {
    starts_on("2.6.20", (1, 8, 32), tasks)
}

/// `compaction_inspector_test.go`, `TestScheduleNodeWith1ParallelTask`, "with L0 tasks diff channel".
#[test]
fn an_l0_compaction_and_a_merge_of_different_shards_start_together() {
    assert_eq!(starts(&[level_zero(10, 1), merge(11)]), [0, 1]);
}

/// The same test, "with L0 tasks same channel", in the order of its plan ids.
#[test]
fn a_merge_waits_for_an_l0_compaction_of_its_shard_that_starts_now() {
    assert_eq!(starts(&[level_zero(11, 1), merge(11)]), [0]);
}

/// `compaction_inspector_test.go`, `TestScheduleNodeWithL0Executing`, "with L0 tasks same channel".
#[test]
fn a_merge_that_waits_for_its_shard_holds_no_other_up() {
    let tasks = [running(level_zero(1, 1)), level_zero(11, 1), merge(11), merge(3)];
    assert_eq!(starts(&tasks), [1, 3]);
}

/// The same test, "with multiple L0 tasks same channel".
#[test]
fn l0_compactions_do_not_exclude_each_other() {
    assert_eq!(starts(&[level_zero(11, 1); 3]), [0, 1, 2]);
}

#[test]
fn an_l0_compaction_waits_for_a_running_merge_of_its_shard() {
    assert_eq!(starts(&[running(merge(1)), level_zero(1, 1), merge(1)]), [2]);
}

#[test]
fn the_merges_that_run_at_once_follow_the_release_and_the_data_nodes() {
    let sizes = [(1, 1, 4), (1, 8, 16), (1, 4, 64), (1, 8, 32), (8, 8, 32)];
    let counts = |release| sizes.map(|nodes| starts_on(release, nodes, &[merge(1); 100]).len());
    assert_eq!(counts("2.6.20"), [4, 8, 8, 10, 80]);
    assert_eq!(counts("2.5.27"), [2, 2, 2, 2, 10]);
}

#[test]
fn from_2_6_a_large_l0_compaction_takes_what_is_left_of_a_node() {
    let tasks = [merge(1), level_zero(2, 1_000_000), merge(3)];
    assert_eq!(starts(&tasks), [0, 1]);
}
