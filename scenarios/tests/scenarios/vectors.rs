//! Collections that are sized from their vectors.

use shardstorm_scenarios::{Error, Scenario};
use shardstorm_types::{Bytes, Seed};

/// 2^20 vectors, so that a row's bytes are the collection's MiB.
fn vectors(vector_type: &str, index: &str, dim: u32) -> Result<Scenario, Error> {
    crate::parse(&format!(
        "rows = 1_048_576\ndim = {dim}\nvector_type = '{vector_type}'\nvector_index = '{index}'"
    ))
}

/// The number of segments, and their MiB in memory and on disk. The rows' overhead of 72 MiB is left
/// out, and the segments' own is rounded away.
fn sizes_under(scenario: &Scenario, profile: &str) -> (usize, u64, u64) {
    let behavior = scenario.behavior(profile).unwrap();
    let collection = &scenario.expand(Seed(0), &behavior).schedule.collections[0];
    let mib = collection.segments.iter().copied().sum::<Bytes>().0 as f64 / f64::from(1 << 20);
    let memory = mib * collection.resident_fraction;
    (collection.segments.len(), memory as u64 - 72, (mib - memory).round() as u64)
}

fn sizes(keys: &str) -> (usize, u64, u64) {
    sizes_under(&crate::parse(&format!("rows = 1_048_576; {keys}")).unwrap(), "milvus-2.6")
}

#[test]
fn the_type_decides_the_segments_and_the_index_decides_the_memory() {
    // A graph has 60 links of 4 bytes for each row.
    for (vector_type, index, expected) in [
        ("float32", "HNSW", (4, 4096 + 240, 0)),
        ("float16", "HNSW", (2, 2048 + 240, 0)),
        ("bfloat16", "HNSW", (2, 2048 + 240, 0)),
        ("int8", "HNSW", (1, 1024 + 240, 0)),
        ("binary", "HNSW", (1, 128 + 240, 0)),
        ("float16", "SCANN", (2, 4096 + 512 + 1, 0)),
        ("float32", "HNSW_SQ", (4, 1024 + 240, 4096)),
        // Each segment has a code book of 1 MiB.
        ("float32", "HNSW_PQ", (4, 32 + 240 + 4, 4096)),
        // A vector with its links is just over one sector, and so takes two.
        ("bfloat16", "DISKANN", (1, 1024, 8192 + 512)),
        ("float32", "DISKANN", (2, 1024, 8192 + 512)),
    ] {
        let scenario = vectors(vector_type, index, 1024).unwrap();
        assert_eq!(sizes_under(&scenario, "milvus-2.6"), expected, "{vector_type} {index}");
    }
}

#[test]
fn the_release_decides_what_autoindex_builds_and_whether_flat_is_mapped() {
    for (vector_type, index, profile, expected) in [
        ("float32", "AUTOINDEX", "milvus-2.6.9", (4, 4096 + 144, 0)),
        ("float32", "AUTOINDEX", "milvus-2.6.10", (4, 512 + 2048 + 144, 4096)),
        ("int8", "AUTOINDEX", "milvus-2.6.10", (1, 1024 + 144, 0)),
        ("float32", "FLAT", "milvus-2.5", (4, 4096, 0)),
        ("float16", "FLAT", "milvus-2.5", (2, 2048, 0)),
        // A tenth of what is mapped counts as page cache.
        ("float32", "FLAT", "milvus-2.6", (4, 409, 4096)),
    ] {
        let scenario = vectors(vector_type, index, 1024).unwrap();
        assert_eq!(sizes_under(&scenario, profile), expected, "{vector_type} {index} {profile}");
    }
}

#[test]
fn with_l2_each_segment_of_ivf_pq_has_a_table() {
    let memory = |metric| {
        sizes(&format!(
            "dim = 1024; vector_index = 'IVF_PQ'; nlist = 1024; m = 128; metric = '{metric}'"
        ))
        .1
    };
    assert_eq!(memory("L2") - memory("IP"), 4 * 128);
    assert_eq!(memory("COSINE"), memory("IP"));
}

#[test]
fn scalars_refinement_and_mmap_move_bytes_between_memory_and_disk() {
    for (keys, expected) in [
        ("vector_index = 'HNSW'; mmap = true", (5, 524, 5240)),
        ("vector_index = 'HNSW'; scalar_bytes = 200", (6, 5440, 0)),
        ("vector_index = 'HNSW'; scalar_bytes = 200; mmap_scalars = true", (6, 5260, 200)),
        ("vector_index = 'IVF_SQ8'; nlist = 1; mmap_vectors = false", (5, 6250, 0)),
        ("vector_index = 'IVF_RABITQ'; nlist = 1; refine_type = 'SQ8'", (5, 1406, 5000)),
    ] {
        assert_eq!(sizes(&format!("dim = 1250; {keys}")), expected, "{keys}");
    }
}

#[test]
fn several_vector_fields_add_up_and_no_two_partitions_share_a_segment() {
    let fields = "vectors = [{ dim = 256, vector_index = 'HNSW' }, \
        { nonzeros = 64, vector_type = 'sparse', vector_index = 'SPARSE_WAND', metric = 'BM25' }]";
    assert_eq!(sizes(fields), (2, 1024 + 240 + 512, 0));
    assert_eq!(sizes(&format!("{fields}; partitions = 8; shards = 2")).0, 16);
}

#[test]
fn what_milvus_would_refuse_is_refused() {
    for (vector_type, index, dim, message) in [
        ("int8", "IVF_FLAT", 128, "choose from `HNSW`"),
        ("binary", "FLAT", 128, "choose from `BIN_FLAT`"),
        ("float32", "BIN_IVF_FLAT", 128, "no `BIN_IVF_FLAT` for float32"),
        ("binary", "HNSW", 100, "multiple of 8"),
        ("float16", "HNSW", 65_536, "limit of 32768"),
        ("flaot16", "HNSW", 128, "did you mean `float16`"),
    ] {
        let error = vectors(vector_type, index, dim).unwrap_err().to_string();
        assert!(error.contains(message) && error.contains("test.toml:"), "{error}");
    }
    assert!(vectors("binary", "BIN_IVF_FLAT", 65_536).is_ok());
}
