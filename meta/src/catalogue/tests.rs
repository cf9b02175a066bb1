use pb::apply_request::Operation;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use shardstorm_platform::MemoryDisk;

use super::*;

const DOCS: CollectionId = CollectionId(1);
const MIB: u64 = 1 << 20;

fn created(disk: &Arc<dyn Disk>, shards: u32, segments: usize) -> Catalogue {
    let mut catalogue = Catalogue::open(disk);
    let create = pb::CreateCollection {
        shards,
        segment_bytes: vec![MIB; segments],
        index_bytes: vec![9],
        ..Default::default()
    };
    catalogue.apply(DOCS, Operation::Create(create), Timestamp(0)).unwrap();
    catalogue
}

fn disk() -> Arc<dyn Disk> {
    Arc::new(MemoryDisk::default())
}

fn merge(inputs: u32, outputs: u32, build_time_ms: u64) -> Operation {
    Operation::Compact(pb::Compact {
        shard: 1,
        inputs,
        outputs,
        build_time_ms,
        ..Default::default()
    })
}

fn target_ids(catalogue: &Catalogue, now: u64) -> Vec<u64> {
    let channels = catalogue.recovery_info(DOCS, Timestamp(now)).unwrap();
    let mut ids: Vec<_> = channels.iter().flat_map(|c| &c.sealed).map(|s| s.segment_id).collect();
    ids.sort_unstable();
    ids
}

#[test]
fn inputs_stand_in_until_the_output_is_indexed_or_one_is_erased() {
    let mut catalogue = created(&disk(), 1, 3);
    catalogue.apply(DOCS, merge(2, 1, 5000), Timestamp(0)).unwrap();
    assert_eq!(target_ids(&catalogue, 4999), [1, 2, 3]);
    assert_eq!(target_ids(&catalogue, 5000), [3, 4]);
    catalogue.collect_garbage(Duration::from_secs(1), Timestamp(1000));
    assert_eq!(target_ids(&catalogue, 1000), [3, 4]);
}

#[test]
fn a_dropped_segment_loads_until_it_is_erased() {
    let mut catalogue = created(&disk(), 1, 2);
    catalogue.apply(DOCS, merge(2, 1, 0), Timestamp(0)).unwrap();
    catalogue.collect_garbage(Duration::from_secs(10), Timestamp(9999));
    assert!(catalogue.segment_info(SegmentId(1), Timestamp(9999)).is_ok());
    catalogue.collect_garbage(Duration::from_secs(10), Timestamp(10_000));
    let error = catalogue.segment_info(SegmentId(1), Timestamp(10_000)).unwrap_err();
    assert_eq!(error.code, ErrorCode::SegmentNotFound);
}

#[test]
fn a_replacement_index_is_listed_at_once_and_built_later() {
    let mut catalogue = created(&disk(), 1, 1);
    let replace = pb::ReplaceIndex { field_ids: vec![1], build_time_ms: 100 };
    catalogue.apply(DOCS, Operation::ReplaceIndex(replace), Timestamp(0)).unwrap();
    assert_eq!(catalogue.indexes(DOCS).unwrap()[0].index_id, 2);
    let built = |now| catalogue.index_info(SegmentId(1), Timestamp(now)).unwrap().built_index_ids;
    assert_eq!((built(99), built(100)), (vec![], vec![2]));
}

#[test]
fn upserted_rows_take_room_until_a_compaction() {
    let mut catalogue = created(&disk(), 1, 4);
    let write = pb::Write {
        upsert_fraction: 0.5,
        duration_ms: 1024,
        flush_at_bytes: 64 * MIB,
        ..Default::default()
    };
    catalogue.apply(DOCS, Operation::Write(write), Timestamp(0)).unwrap();
    catalogue.advance_writes(Timestamp(1024));
    let stored = |catalogue: &Catalogue| catalogue.sealed.values().map(|s| s.bytes.0).sum::<u64>();
    assert_eq!(stored(&catalogue), 6 * MIB);
    catalogue.apply(DOCS, merge(5, 1, 0), Timestamp(2000)).unwrap();
    assert_eq!(stored(&catalogue), 4 * MIB);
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
        (1..MIB, 1..5000u64).prop_map(|(bytes_per_second, duration_ms)| {
            let flush_at_bytes = MIB / 2;
            Operation::Write(pb::Write {
                bytes_per_second,
                duration_ms,
                flush_at_bytes,
                ..Default::default()
            })
        }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_target_holds_each_row_once_also_after_a_restart(operations in prop::collection::vec(operation(), 1..20)) {
        let disk = disk();
        created(&disk, 2, 6);
        for (second, operation) in (0..).zip(operations) {
            let (mut catalogue, now) = (Catalogue::open(&disk), Timestamp(second * 1000));
            catalogue.advance_writes(now);
            catalogue.apply(DOCS, operation, now).unwrap();
            for channel in catalogue.recovery_info(DOCS, now).unwrap() {
                let info = |id| catalogue.segment_info(SegmentId(id), now).unwrap().info.unwrap();
                let rows: RowDigest = channel.sealed.iter().map(|s| info(s.segment_id).rows.into()).sum();
                prop_assert_eq!(rows, RowDigest::up_to(channel.seek_position.into()));
            }
        }
    }
}
