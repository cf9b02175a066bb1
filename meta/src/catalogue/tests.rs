use pb::apply_request::Operation;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shardstorm_platform::MemoryDisk;

use super::*;

const DOCS: CollectionId = CollectionId(1);
const MIB: u64 = 1 << 20;
const STOP_WRITES: Operation = Operation::StopWrites(pb::StopWrites {});

fn created_on(disk: &Arc<dyn Disk>, create: pb::CreateCollection) -> Catalogue {
    let mut catalogue = Catalogue::open(disk, Arc::default(), CompactionSlots::BySize);
    apply(&mut catalogue, Operation::Create(create), 0);
    catalogue
}

fn layout(shards: u32, segments: usize) -> pb::CreateCollection {
    let segment_bytes = vec![MIB; segments];
    pb::CreateCollection { shards, segment_bytes, index_bytes: vec![9], ..Default::default() }
}

fn created(shards: u32, segments: usize) -> Catalogue {
    created_on(&disk(), layout(shards, segments))
}

/// Returns whether the operation took effect.
fn apply(catalogue: &mut Catalogue, operation: Operation, now: u64) -> bool {
    catalogue.apply(DOCS, operation, Timestamp(now)).unwrap()
}

fn stored(catalogue: &Catalogue) -> u64 {
    catalogue.sealed.values().map(|segment| segment.bytes.0).sum()
}

fn disk() -> Arc<dyn Disk> {
    Arc::new(MemoryDisk::default())
}

fn merge(inputs: u32, outputs: u32, build_time_ms: u64) -> Operation {
    let compact = pb::Compact { shard: 1, inputs, outputs, build_time_ms, ..Default::default() };
    Operation::Compact(compact)
}

fn target_ids(catalogue: &Catalogue, now: u64) -> Vec<u64> {
    let channels = catalogue.recovery_info(DOCS, Timestamp(now)).unwrap();
    let mut ids: Vec<_> = channels.iter().flat_map(|c| &c.sealed).map(|s| s.segment_id).collect();
    ids.sort_unstable();
    ids
}

#[test]
fn inputs_stand_in_until_the_output_is_indexed_or_one_is_erased() {
    let mut catalogue = created(1, 3);
    apply(&mut catalogue, merge(2, 1, 5000), 0);
    assert_eq!(target_ids(&catalogue, 4999), [1, 2, 3]);
    assert_eq!(target_ids(&catalogue, 5000), [3, 4]);
    catalogue.collect_garbage(Duration::from_secs(1), Timestamp(1000));
    assert_eq!(target_ids(&catalogue, 1000), [3, 4]);
}

#[test]
fn a_dropped_segment_loads_until_it_is_erased() {
    let mut catalogue = created(1, 2);
    apply(&mut catalogue, merge(2, 1, 0), 0);
    catalogue.collect_garbage(Duration::from_secs(10), Timestamp(9999));
    assert!(catalogue.segment_info(SegmentId(1), Timestamp(9999)).is_ok());
    catalogue.collect_garbage(Duration::from_secs(10), Timestamp(10_000));
    let error = catalogue.segment_info(SegmentId(1), Timestamp(10_000)).unwrap_err();
    assert_eq!(error.code, ErrorCode::SegmentNotFound);
}

#[test]
fn an_erased_segment_still_links_its_outputs_to_its_inputs() {
    let mut catalogue = created(1, 2);
    apply(&mut catalogue, merge(2, 1, 0), 0);
    apply(&mut catalogue, merge(1, 1, 0), 0);
    catalogue.collect_garbage(Duration::ZERO, Timestamp(1));
    let listed = catalogue.recovery_info(DOCS, Timestamp(1)).unwrap();
    let lineages = catalogue.lineages(&listed, &[1, 2]);
    let link = lineages.iter().find(|each| each.segment_id == 3).unwrap();
    assert_eq!((&link.compacted_from[..], link.is_erased), (&[1, 2][..], true));
}

#[test]
fn a_replacement_index_is_listed_at_once_and_built_later() {
    let mut catalogue = created(1, 1);
    let replace = pb::ReplaceIndex { field_ids: vec![1], build_time_ms: 100 };
    apply(&mut catalogue, Operation::ReplaceIndex(replace), 0);
    assert_eq!(catalogue.indexes(DOCS).unwrap()[0].index_id, 2);
    let built = |now| catalogue.index_info(SegmentId(1), Timestamp(now)).unwrap().built_index_ids;
    assert_eq!((built(99), built(100)), (vec![], vec![2]));
}

#[test]
fn upserted_rows_take_room_until_a_compaction() {
    let mut catalogue = created(1, 4);
    let write = pb::Write {
        upsert_fraction: 0.5,
        duration_ms: 1024,
        flush_at_bytes: 64 * MIB,
        ..Default::default()
    };
    apply(&mut catalogue, Operation::Write(write), 0);
    catalogue.advance(Timestamp(1024), |_| 1.0);
    assert_eq!(stored(&catalogue), 6 * MIB);
    apply(&mut catalogue, merge(5, 1, 0), 2000);
    assert_eq!(stored(&catalogue), 4 * MIB);
}

fn insert(flush_lag_ms: u64) -> Operation {
    Operation::Write(pb::Write {
        bytes_per_second: 1000 * ROW_BYTES,
        duration_ms: 60_000,
        flush_at_bytes: 1000 * ROW_BYTES,
        flush_lag_ms,
        ..Default::default()
    })
}

fn auto_compact(bytes_per_second: u64) -> Operation {
    let grant = pb::AutoCompact { duration_ms: 1_000_000, bytes_per_second, ..Default::default() };
    Operation::AutoCompact(grant)
}

fn advance(catalogue: &mut Catalogue, seconds: Range<u64>, share: f64) {
    for second in seconds {
        catalogue.advance(Timestamp(second * 1000), |_| share);
        catalogue.audit();
    }
}

fn backlog(catalogue: &Catalogue) -> pb::Backlog {
    catalogue.recovery_info(DOCS, Timestamp(u64::MAX)).unwrap()[0].backlog.unwrap()
}

#[test]
fn a_full_segment_stays_growing_until_its_flush() {
    let mut catalogue = created(1, 0);
    apply(&mut catalogue, insert(3000), 0);
    advance(&mut catalogue, 1..6, 1.0);
    assert_eq!(target_ids(&catalogue, 5000), [1, 2]);
    assert_eq!(backlog(&catalogue).growing_rows, 3000);
    apply(&mut catalogue, STOP_WRITES, 5000);
    assert_eq!((target_ids(&catalogue, 5000).len(), backlog(&catalogue).growing_rows), (5, 0));
}

#[test]
fn stopping_one_collections_writes_leaves_anothers_due_flush_to_the_next_tick() {
    let (mut catalogue, other) = (created(1, 0), CollectionId(2));
    let create = pb::CreateCollection { shards: 1, ..Default::default() };
    catalogue.apply(other, Operation::Create(create), Timestamp(0)).unwrap();
    apply(&mut catalogue, insert(500), 0);
    advance(&mut catalogue, 1..2, 1.0);
    catalogue.apply(other, STOP_WRITES, Timestamp(1700)).unwrap();
    assert_eq!(target_ids(&catalogue, 1700), [0; 0]);
    advance(&mut catalogue, 2..3, 1.0);
    assert_eq!(target_ids(&catalogue, 2000), [1]);
}

/// Its limit is the rate of [`insert`].
fn rate_limited() -> Catalogue {
    let insert_limit_mib = (1000 * ROW_BYTES) as f64 / MIB as f64;
    let settings =
        MilvusSettings { limits_write_rates: true, insert_limit_mib, ..Default::default() };
    Catalogue { settings: Arc::new(settings), ..created(1, 0) }
}

#[test]
fn with_no_rate_limit_writes_run_at_full_speed_until_they_are_denied() {
    let mut catalogue = created(1, 0);
    apply(&mut catalogue, insert(60_000), 0);
    advance(&mut catalogue, 1..3, 0.01);
    advance(&mut catalogue, 3..5, 0.0);
    assert_eq!(backlog(&catalogue).growing_rows, 2000);
}

#[test]
fn inserts_share_their_collections_rate_limit() {
    let mut catalogue = rate_limited();
    apply(&mut catalogue, insert(60_000), 0);
    apply(&mut catalogue, insert(60_000), 0);
    advance(&mut catalogue, 1..3, 1.0);
    assert_eq!(backlog(&catalogue).growing_rows, 2000);
}

#[test]
fn rows_that_a_quota_turns_away_are_never_written() {
    let mut catalogue = rate_limited();
    apply(&mut catalogue, insert(60_000), 0);
    advance(&mut catalogue, 1..3, 0.25);
    advance(&mut catalogue, 3..4, 1.0);
    assert_eq!(backlog(&catalogue).growing_rows, 1500);
}

#[test]
fn deletes_stay_until_an_l0_compaction_and_their_rows_until_a_merge() {
    let mut catalogue = created(1, 2);
    delete(&mut catalogue, 0.5, 1024);
    advance(&mut catalogue, 1..100, 1.0);
    let state = |catalogue: &Catalogue| {
        let backlog = backlog(catalogue);
        (backlog.deletes_flushed, backlog.deletes_compacted, stored(catalogue))
    };
    assert_eq!(state(&catalogue), (1024, 0, 2 * MIB));
    apply(&mut catalogue, auto_compact(MIB), 100_000);
    advance(&mut catalogue, 100..200, 1.0);
    assert_eq!(state(&catalogue), (1024, 1024, MIB));
}

#[test]
fn a_small_data_node_runs_four_merges_at_a_time() {
    let mut catalogue = created(6, 18);
    apply(&mut catalogue, auto_compact(MIB), 0);
    let counts = [0..63, 63..64, 64..66, 66..67].map(|seconds| {
        advance(&mut catalogue, seconds, 1.0);
        catalogue.sealed.len()
    });
    assert_eq!(counts, [18, 10, 10, 6]);
}

#[test]
fn a_merge_of_the_smallest_stays_within_a_segment_and_skips_a_short_shard() {
    let mut catalogue = created(1, 0);
    import(&mut catalogue, 0, &[900, 300, 500, 100].map(|mib| mib * MIB));
    let pick = pb::Pick::Smallest.into();
    let merge = Operation::Compact(pb::Compact { shard: 1, inputs: 4, pick, ..Default::default() });
    assert!(apply(&mut catalogue, merge.clone(), 0));
    assert_eq!(target_ids(&catalogue, 0), [1, 5]);
    assert!(!apply(&mut catalogue, merge, 0));
}

/// The shard and the bytes of each sealed segment, oldest first.
fn sealed(catalogue: &Catalogue) -> Vec<(u32, u64)> {
    catalogue.sealed.values().map(|segment| (segment.channel.shard, segment.bytes.0)).collect()
}

fn import(catalogue: &mut Catalogue, shard: u32, segment_bytes: &[u64]) {
    let import = pb::Import { shard, segment_bytes: segment_bytes.to_vec() };
    apply(catalogue, Operation::Import(import), 0);
}

fn delete(catalogue: &mut Catalogue, delete_fraction: f64, duration_ms: u64) {
    let write = pb::Write { delete_fraction, duration_ms, ..Default::default() };
    apply(catalogue, Operation::Write(write), 0);
}

#[test]
fn an_import_goes_to_the_named_shard_or_else_to_the_one_with_the_fewest_segments() {
    let mut catalogue = created(2, 0);
    import(&mut catalogue, 1, &[3072, 100]);
    import(&mut catalogue, 0, &[1024, 2048, 4096]);
    assert_eq!(sealed(&catalogue), [(1, 3072), (1, 100), (2, 1024), (2, 2048), (1, 4096)]);
    let first = &catalogue.recovery_info(DOCS, Timestamp(0)).unwrap()[0];
    assert_eq!(first.sealed.iter().map(|s| s.num_rows).collect::<Vec<_>>(), [3, 1, 4]);
    assert_eq!(first.seek_position.unwrap().imported, 8);
}

#[test]
fn a_target_counts_the_indexes_and_leaves_out_what_is_mapped() {
    let create = pb::CreateCollection {
        segment_bytes: vec![4000],
        index_bytes: vec![20, 5],
        mapped_fraction: 0.25,
        ..layout(1, 0)
    };
    let catalogue = created_on(&disk(), create);
    let target = catalogue.recovery_info(DOCS, Timestamp(0)).unwrap();
    assert_eq!(target[0].sealed[0].resident_bytes, 3025);
    let info = catalogue.segment_info(SegmentId(1), Timestamp(0)).unwrap().info.unwrap();
    assert_eq!((info.bytes, info.mapped_bytes), (4000, 1000));
}

#[test]
fn only_the_index_of_a_named_field_is_replaced() {
    let create = pb::CreateCollection { index_bytes: vec![9, 9], ..layout(1, 0) };
    let mut catalogue = created_on(&disk(), create);
    for (field, took_effect) in [(2, true), (3, false)] {
        let replace = pb::ReplaceIndex { field_ids: vec![field], build_time_ms: 0 };
        assert_eq!(apply(&mut catalogue, Operation::ReplaceIndex(replace), 0), took_effect);
    }
    let ids: Vec<_> = catalogue.indexes(DOCS).unwrap().iter().map(|index| index.index_id).collect();
    assert_eq!(ids, [1, 3]);
}

#[test]
fn a_merge_stays_in_its_shard_and_shares_rows_and_bytes_out_evenly() {
    let mut catalogue = created(2, 0);
    import(&mut catalogue, 2, &[1024]);
    import(&mut catalogue, 1, &[4096, 6144, 2048]);
    apply(&mut catalogue, merge(2, 3, 0), 0);
    assert_eq!(sealed(&catalogue), [(2, 1024), (1, 2048), (1, 3413), (1, 3413), (1, 3414)]);
    let rows = [5, 6, 7].map(|id| catalogue.sealed[&SegmentId(id)].rows[0].1.clone());
    assert_eq!(rows, [0..4, 4..7, 7..10]);
}

#[test]
fn a_fraction_rounds_up_and_passes_over_outputs_that_are_not_indexed() {
    let mut catalogue = created(1, 100);
    let dropped = [0.07, 0.5, 1.0].map(|fraction| {
        let compact = pb::Compact { fraction, build_time_ms: 1000, ..Default::default() };
        apply(&mut catalogue, Operation::Compact(compact), 0);
        catalogue.dropped.len()
    });
    assert_eq!(dropped, [7, 7 + 47, 100]);
    assert_eq!(catalogue.sealed.len(), 100);
}

#[test]
fn an_insert_is_shared_among_the_shards_and_is_flushed_when_it_ends() {
    let mut catalogue = created(2, 0);
    let write = pb::Write {
        bytes_per_second: 1000 * ROW_BYTES,
        duration_ms: 3000,
        flush_at_bytes: 1200 * ROW_BYTES,
        ..Default::default()
    };
    apply(&mut catalogue, Operation::Write(write), 0);
    advance(&mut catalogue, 1..3, 1.0);
    assert_eq!((backlog(&catalogue).growing_rows, catalogue.sealed.len()), (1000, 0));
    advance(&mut catalogue, 5..6, 1.0);
    let (full, rest) = (1200 * ROW_BYTES, 300 * ROW_BYTES);
    assert_eq!(sealed(&catalogue), [(1, full), (2, full), (1, rest), (2, rest)]);
    assert!(!catalogue.is_busy());
}

#[test]
fn rows_that_a_quota_turns_away_are_reported() {
    let mut catalogue = rate_limited();
    apply(&mut catalogue, insert(60_000), 0);
    let channel = ChannelId::new(DOCS, 1);
    for (second, share, rows, is_stopped) in [(1, 0.25, 750, false), (2, 0.0, 1000, true)] {
        advance(&mut catalogue, second..second + 1, share);
        let denied = Bytes(rows * ROW_BYTES);
        let limited = MetaEvent::WritesLimited { channel, denied, is_stopped };
        assert_eq!(catalogue.events.last(), Some(&limited));
    }
}

#[test]
fn a_delete_takes_the_same_share_of_each_segment() {
    let mut catalogue = created(1, 0);
    import(&mut catalogue, 1, &[MIB, 3 * MIB]);
    delete(&mut catalogue, 0.25, 1000);
    advance(&mut catalogue, 1..2, 1.0);
    let dead: Vec<_> = catalogue.sealed.values().map(|segment| segment.dead.0).collect();
    assert_eq!(dead, [MIB / 4, 3 * MIB / 4]);
    assert_eq!(catalogue.deletes_in(ChannelId::new(DOCS, 1)), 1024);
}

/// A delete takes 16 bytes, so 2^20 of them fill the buffer. 2^19 come each second.
#[test]
fn deletes_are_flushed_at_16_mib_and_so_many_are_compacted_at_the_next_look() {
    let mut catalogue = created(1, 0);
    import(&mut catalogue, 1, &[16 << 30]);
    delete(&mut catalogue, 0.125, 4000);
    apply(&mut catalogue, auto_compact(16 * MIB), 0);
    let counts = [1..2, 2..3, 3..4, 4..12, 12..13].map(|seconds| {
        advance(&mut catalogue, seconds, 1.0);
        (backlog(&catalogue).deletes_flushed >> 20, backlog(&catalogue).deletes_compacted >> 20)
    });
    assert_eq!(counts, [(0, 0), (1, 0), (1, 0), (2, 0), (2, 2)]);
}

/// The looks are 10 s apart, and reading 16 KiB of deletes takes 2 s.
#[test]
fn a_few_deletes_are_compacted_at_the_fourth_look() {
    let mut catalogue = created(1, 8);
    delete(&mut catalogue, 0.125, 1000);
    apply(&mut catalogue, auto_compact(8192), 0);
    let compacted = [1..42, 42..43].map(|seconds| {
        advance(&mut catalogue, seconds, 1.0);
        backlog(&catalogue).deletes_compacted
    });
    assert_eq!(compacted, [0, 1024]);
}

/// The merge is planned at 60 s and takes 96 s, so it spans the look at 120 s.
#[test]
fn a_merge_is_planned_once_and_is_given_up_when_its_grant_or_the_writes_end() {
    for (duration_ms, stops, ids) in
        [(200_000, false, &[4][..]), (100_000, false, &[1, 2, 3]), (200_000, true, &[1, 2, 3])]
    {
        let mut catalogue = created(1, 3);
        let grant =
            pb::AutoCompact { duration_ms, bytes_per_second: MIB / 32, ..Default::default() };
        apply(&mut catalogue, Operation::AutoCompact(grant), 0);
        advance(&mut catalogue, 1..156, 1.0);
        assert_eq!(target_ids(&catalogue, 155_000), [1, 2, 3]);
        if stops {
            apply(&mut catalogue, STOP_WRITES, 155_000);
        }
        advance(&mut catalogue, 156..157, 1.0);
        assert_eq!(target_ids(&catalogue, 156_000), ids);
        assert!(catalogue.jobs.is_empty());
    }
}

#[test]
fn a_write_with_no_change_of_segments_still_changes_the_topic() {
    let mut catalogue = created(1, 1);
    assert_eq!(
        catalogue.take_changed_topics(),
        [PollTopic::Indexes(DOCS), PollTopic::Segments(DOCS)]
    );
    catalogue.events.clear();
    assert_eq!(catalogue.take_changed_topics(), []);
    delete(&mut catalogue, 0.5, 10_000);
    advance(&mut catalogue, 1..2, 1.0);
    assert_eq!(catalogue.take_changed_topics(), [PollTopic::Segments(DOCS)]);
}

fn operation() -> impl Strategy<Value = Operation> {
    prop_oneof![
        (1..5u32, 1..4u32, 0..3000u64).prop_map(|(inputs, outputs, ms)| merge(inputs, outputs, ms)),
        (0.0..1.0, any::<u64>()).prop_map(|(fraction, seed)| {
            Operation::Compact(pb::Compact { fraction, seed, pick: 2, ..Default::default() })
        }),
        (1..MIB).prop_map(|bytes| Operation::Import(pb::Import {
            shard: 0,
            segment_bytes: vec![bytes]
        })),
        Just(auto_compact(MIB)),
        (1..MIB, 1..5000u64, 0..4000u64).prop_map(
            |(bytes_per_second, duration_ms, flush_lag_ms)| {
                let flush_at_bytes = MIB / 2;
                Operation::Write(pb::Write {
                    bytes_per_second,
                    duration_ms,
                    flush_at_bytes,
                    flush_lag_ms,
                    ..Default::default()
                })
            }
        ),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_target_holds_each_row_once_also_after_a_restart(operations in prop::collection::vec(operation(), 1..20)) {
        let disk = disk();
        created_on(&disk, layout(2, 6));
        for (second, operation) in (0..).zip(operations) {
            let (mut catalogue, now) = (Catalogue::open(&disk, Arc::default(), CompactionSlots::BySize), Timestamp(second * 1000));
            catalogue.advance(now, |_| 1.0);
            catalogue.apply(DOCS, operation, now).unwrap();
            catalogue.audit();
            for channel in catalogue.recovery_info(DOCS, now).unwrap() {
                let info = |id| catalogue.segment_info(SegmentId(id), now).unwrap().info.unwrap();
                let rows: RowDigest = channel.sealed.iter().map(|s| info(s.segment_id).rows.into()).sum();
                prop_assert_eq!(rows, RowDigest::up_to(channel.seek_position.into()));
            }
        }
    }
}
