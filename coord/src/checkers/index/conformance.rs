//! Cases of Milvus 2.6.20's `querycoordv2/checkers/index_checker_test.go`.

use shardstorm_types::{IndexId, SegmentId};

use super::survey;
use crate::fixture::{DOCS, Fixture, summary};

fn tasks(f: &Fixture, listed: &[u64], built: &[u64]) -> Vec<String> {
    let indexes = |ids: &[u64]| ids.iter().copied().map(IndexId).collect::<Vec<_>>();
    let built = [2, 3].map(|segment| (SegmentId(segment), indexes(built))).into();
    summary(&survey(&f.cluster, DOCS, &indexes(listed), f.policy.indexes).tasks(&built))
}

/// `TestLoadIndex`.
#[test]
fn index_load_index() {
    let mut f = Fixture::new(&[&[1, 2]]);
    assert_eq!(tasks(f.copy(1, 2), &[1000], &[1000]), ["load-index segment 2 on node 1"]);
    assert!(tasks(f.read_only(1).read_only(2), &[1000], &[1000]).is_empty());
}

/// `TestIndexInfoNotMatch`.
#[test]
fn index_info_not_match() {
    assert!(tasks(Fixture::new(&[&[1, 2]]).copy(1, 3), &[1000], &[]).is_empty());
}

/// `TestCreateNewIndex`.
#[test]
fn index_create_new_index() {
    let mut f = Fixture::new(&[&[1, 2]]);
    f.indexed_copy(1, 2, &[IndexId(1000)]);
    assert_eq!(tasks(&f, &[1000, 1001], &[1000, 1001]), ["load-index segment 2 on node 1"]);
}
