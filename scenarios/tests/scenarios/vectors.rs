//! Collections that are sized from their vectors.

use shardstorm_scenarios::{Error, Scenario};
use shardstorm_types::{Bytes, Seed};

/// 2^20 vectors, so that a row's bytes are the collection's MiB.
fn vectors(vector_type: &str, index: &str, dim: u32) -> Result<Scenario, Error> {
    crate::parse(&format!(
        "rows = 1_048_576\ndim = {dim}\nvector_type = '{vector_type}'\nvector_index = '{index}'"
    ))
}

/// The number of segments, and their MiB in memory and on disk. The overhead of 73 MiB is left out.
fn sizes(scenario: &Scenario) -> (usize, f64, f64) {
    let collection = &scenario.schedule(Seed(0)).collections[0];
    let mib = collection.segments.iter().copied().sum::<Bytes>().0 as f64 / f64::from(1 << 20);
    let memory = mib * collection.resident_fraction;
    (collection.segments.len(), memory.round() - 73.0, (mib - memory).round())
}

#[test]
fn the_type_decides_the_segments_and_the_index_decides_the_memory() {
    for (vector_type, index, segments, memory, disk) in [
        ("float32", "HNSW", 4, 4096 + 128, 0),
        ("float16", "HNSW", 2, 2048 + 128, 0),
        ("bfloat16", "HNSW", 2, 2048 + 128, 0),
        ("int8", "HNSW", 1, 1024 + 128, 0),
        ("binary", "HNSW", 1, 128 + 128, 0),
        ("binary", "BIN_FLAT", 1, 128, 0),
        ("float32", "FLAT", 4, 4096, 0),
        ("float16", "FLAT", 2, 4096, 0),
        ("float16", "SCANN", 2, 4096 + 512, 0),
        ("float32", "AUTOINDEX", 4, 4096 + 144, 0),
        ("float32", "HNSW_SQ", 4, 1024 + 128, 4096),
        ("float32", "HNSW_PQ", 4, 32 + 128 + 1, 4096),
        // A vector with its links is just over one sector, and so takes two.
        ("bfloat16", "DISKANN", 2, 1024, 8192 + 512),
    ] {
        let expected = (segments, f64::from(memory), f64::from(disk));
        let scenario = vectors(vector_type, index, 1024).unwrap();
        assert_eq!(sizes(&scenario), expected, "{vector_type} {index}");
    }
}

#[test]
fn scalars_refinement_and_mmap_move_bytes_between_memory_and_disk() {
    for (keys, expected) in [
        ("vector_index = 'FLAT'; mmap = true", (5, 500.0, 4500.0)),
        ("vector_index = 'FLAT'; scalar_bytes = 200", (6, 5200.0, 0.0)),
        ("vector_index = 'FLAT'; scalar_bytes = 200; mmap_scalars = true", (6, 5020.0, 180.0)),
        ("vector_index = 'IVF_SQ8'; nlist = 1; mmap_vectors = false", (5, 6250.0, 0.0)),
        ("vector_index = 'IVF_RABITQ'; nlist = 1; refine_type = 'SQ8'", (5, 1406.0, 5000.0)),
    ] {
        let text = format!("rows = 1_048_576; dim = 1250; {keys}");
        assert_eq!(sizes(&crate::parse(&text).unwrap()), expected, "{keys}");
    }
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
