//! Input that is refused, and the words of each refusal.

use shardstorm_scenarios::Scenario;

use crate::{parse, set, swarm};

/// Each case continues the collection `docs`, with `;` for a new line.
fn refusals(cases: &[&str]) -> String {
    let refuse = |case: &&str| match parse(case) {
        Ok(_) => panic!("accepted: {case}"),
        Err(error) => format!("{error}\n\n"),
    };
    cases.iter().map(refuse).collect()
}

#[test]
fn unknown_names() {
    insta::assert_snapshot!(refusals(&[
        "[clutser]",
        "[cluster]; node = 4",
        "[[cluster]]",
        "[fault]; kind = 'crash'",
        "[[fault]]; kind = 'slowload'",
        "[[fault]]; kind = 'compact'",
        "[[workload]]; at = '1m'",
        "[[fault]]; kind = 'crash'; factor = 2",
        "[[fault]]; kind = 'crash'; target = 'coordinator'",
        "[[fault]]; kind = 'crash'; when = 'version-split'",
        "[[workload]]; kind = 'import'; collection = 'doc'",
        "[milvus]; 'queryCoord.NextTargetSurvivalTime' = 60",
        "[milvus]; queryCoord.checkInterval = 60",
        "[behavior]; release = 'any-diference'",
        "[profiles.mine]; base = 'mine'",
        "[[expect]]; find = ['target-churn']",
        "[[expect]]; set = { relase = 'any-difference' }",
    ]));
}

#[test]
fn impossible_values() {
    insta::assert_snapshot!(refusals(&[
        "replicas = 5",
        "replicas = 3; [cluster]; streaming_nodes = 2",
        "replicas = 3; [[workload]]; kind = 'scale'; nodes = 2",
        "segments = [9, 3]",
        "segments = [1, 2, 3]",
        "segments = { one_of = [] }",
        "segment_size = 512",
        "run_share = 0.5",
        "[[collection]]; name = 'docs'",
        "indexes = [{ field = 'a' }, { field = 'a' }]",
        "[cluster]; memory = '512MiB'",
        "[cluster]; load_peak = nan",
        "[run]; duration = '8GiB'",
        "[milvus]; queryCoord.NextTargetSurviveTime = '5m'",
        "[milvus]; common.session.ttl = 5; COMMON_SESSION_TTL = 6",
        "[profiles.proposed]",
        "[profiles.mine.milvus]; common.session.ttl = [5, 6]",
        "[[expect]]; at_least = 0.5",
        "replicas = 2; [[expect]]; set = { 'cluster.nodes' = 1 }",
    ]));
}

#[test]
fn steps_that_could_do_nothing() {
    insta::assert_snapshot!(refusals(&[
        "[[fault]]; kind = 'slow-load'; shard = 3",
        "[[fault]]; kind = 'slow-load'; target = 'coord'",
        "[[fault]]; kind = 'crash'; target = 'querynode:5'",
        "[[fault]]; kind = 'crash'; target = 'querynode:0'",
        "[[fault]]; kind = 'crash'; target = 'proxy'",
        "[[fault]]; kind = 'crash'; target = ['coord', 'meta']",
        "[[fault]]; kind = 'crash'; shard = 1",
        "[[fault]]; kind = 'crash'; at = '21m'",
        "[[fault]]; kind = 'crash'; every = '20m'",
        "[[fault]]; kind = 'crash'; at = '1m'; every = '1m'",
        "[[fault]]; kind = 'crash'; until = '1m'",
        "[[fault]]; kind = 'partition'; target = 'meta'; peer = 'meta'",
        "[[fault]]; kind = 'rpc-error'; target = 'coord'; method = 'LoadSegments'",
        "[[fault]]; kind = 'segment-not-found'; target = 'querynode'",
        "[cluster]; streaming_nodes = 1; [[fault]]; kind = 'hang-watch'; target = 'querynode'",
        "[[workload]]; kind = 'scale'; target = 'streamingnode'",
        "[[workload]]; kind = 'replace-index'",
        "[[workload]]; kind = 'compact'; inputs = 2; fraction = 0.5",
        "[[workload]]; kind = 'release'; for = '1m'; when = 'handoff'",
        "[[workload]]; kind = 'release'; for = '1h'",
    ]));
}

#[test]
fn limits() {
    let nested = |depth| format!("segments = {}{}", "[".repeat(depth), "]".repeat(depth));
    insta::assert_snapshot!(refusals(&[
        "[cluster]; nodes = [1, 1025]",
        "[cluster]; nodes = 1000; streaming_nodes = 25",
        "segments = 600_000; [[collection]]; segments = [1, 600_000]",
        "[[workload]]; kind = 'import'; every = '1s'; segments = [1, 1000]",
        "[[workload]]; kind = 'insert'; rate = '1GB/s'; flush_at = '1MiB'",
        "segments = 2000; segment_size = '1TiB'",
        "[run]; duration = '20d'; settle = ['1m', '20d']",
        "[run]; duration = '2h'; [[fault]]; kind = 'crash'; every = ['1ms', '1h']",
        &nested(70),
        &nested(100_000),
    ]));
}

#[test]
fn a_misspelt_bug_gets_the_nearest_name() {
    let refusal = refusals(&["[behavior]; bugs = ['all-ready-gate', 'early-unsubscibe']"]);
    assert!(refusal.contains("did you mean `early-unsubscribe`?"), "{refusal}");
}

#[test]
fn pools_and_sizes_that_contradict_themselves() {
    insta::assert_snapshot!(refusals(&[
        "[cluster]; nodes = 5; [[cluster.pool]]; nodes = 2",
        "[[cluster.pool]]; name = 'a'",
        "[[cluster.pool]]; nodes = 1; memory = '256MiB'",
        "segments = 4; rows = 1000",
        "rows = 1000; dim = 8",
        "rows = 1000; dim = 8; vector_index = 'HSNW'",
        "rows = 1000; dim = 8; vector_index = 'FLAT'; nlist = 4",
        "rows = 1e15; dim = 4096; vector_index = 'FLAT'",
        "segment_list = [{ size = '1GiB', shard = 3 }]",
        "replica_nodes = [[1, 2], [2]]",
    ]));
}

#[test]
fn broken_files() {
    let files: [&[u8]; 6] = [
        b"",
        b"format = 1",
        b"format = 3\nnovelty = true",
        b"format = 1\n[run]\nduration = 20m",
        b"format = 1\nname = \"caf\xe9\"",
        b"format = 1\n\"\\u001b[2J\" = 1 # \xc2\x9b",
    ];
    let refuse = |file| format!("{}\n\n", Scenario::parse("test.toml", file).unwrap_err());
    insta::assert_snapshot!(files.map(refuse).concat());
}

#[test]
fn characters_that_only_look_right_are_named() {
    for (case, cause) in [
        ("shards\u{a0}= 2", "U+00A0"),
        ("segment_size = \u{201c}1GiB\u{201d}", "curly quotes"),
        ("shards = 2\rsegments = 2", "bare CR"),
    ] {
        assert!(refusals(&[case]).contains(cause), "{case}");
    }
}

#[test]
fn overrides_are_blamed_by_name() {
    let scenario = swarm();
    let refuse = |change| format!("{}\n\n", scenario.with(&set(&[change])).unwrap_err());
    let changes = [
        "cluster.nodse=8",
        "cluster.nodes=many",
        "clusters.nodes=8",
        "cluster=8",
        "collection.doc.segments=5",
        "workload.compact.pick=oldest",
        "milvus.queryCoord.nope=1",
        "release=never",
        "cluster.memory=100MiB",
    ];
    insta::assert_snapshot!(changes.map(refuse).concat());
}

#[test]
fn caps_of_rare_findings() {
    insta::assert_snapshot!(refusals(&[
        "[[expect]]; rare = 'oom-kill'",
        "[[expect]]; rare = { 'oom-kil' = 0.1 }",
        "[[expect]]; rare = { 'oom-kill' = 6 }",
        "[[expect]]; rare = { 'oom-kill' = 0.1 }; at_most = 0.2",
        "[[expect]]; find = ['oom-kill']; at_least = 0.02; rare = { 'oom-kill' = 0.01 }",
    ]));
}
