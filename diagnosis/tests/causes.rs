//! For each cause, lines in which it is found and lines in which it nearly is.

use std::ops::ControlFlow;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use shardstorm_chaos::Runner;
use shardstorm_diagnosis::{Evidence, Examined, examine};
use shardstorm_import::Options;

const REFUSAL: &str = r#"[collectionID=5] [segmentID=8] [node=2] [error="OOM if load, maxSegmentSize = 300 MB, memUsage = 3500 MB, predictMemUsage = 3800 MB, totalMem = 4096 MB thresholdFactor = 0.900000"]"#;

fn line(second: u32, level: &str, caller: &str, message: &str, fields: &str) -> String {
    let (hour, minute, second) = (second / 3600, second / 60 % 60, second % 60);
    format!(
        "[2026/05/06 {hour:02}:{minute:02}:{second:02}.000 +00:00] [{level}] [{caller}.go:1] [\"{message}\"] {fields}\n"
    )
}

fn info(second: u32, message: &str, fields: &str) -> String {
    line(second, "INFO", "querycoordv2/server", message, fields)
}

fn warn(second: u32, message: &str, fields: &str) -> String {
    line(second, "WARN", "task/executor", message, fields)
}

fn refusal(second: u32) -> String {
    warn(second, "failed to load segment", REFUSAL)
}

fn promotion(second: u32) -> String {
    info(second, "observer trigger update current target", "[collectionID=5]")
}

fn failed_read(second: u32, error: &str) -> String {
    line(
        second,
        "WARN",
        "proxy/lb_policy",
        "search failed",
        &format!("[collectionID=5] [error=\"{error}\"]"),
    )
}

/// An hour of a log in which nothing happens.
fn quiet() -> String {
    every(0..3600, 10, |second| info(second, "tick", ""))
}

fn every(seconds: std::ops::Range<u32>, step: usize, line: impl Fn(u32) -> String) -> String {
    seconds.step_by(step).map(line).collect()
}

fn examined(log: impl AsRef<[u8]>) -> Option<Examined> {
    let file = tempfile::Builder::new().suffix(".log").tempfile().unwrap();
    std::fs::write(&file, log).unwrap();
    let evidence =
        Evidence::gather(&[file.path().to_owned()], |_, _| ControlFlow::Continue(())).ok()?;
    Some(examine(&evidence, &Options::default()).unwrap())
}

fn diagnosis(parts: &[String]) -> Value {
    json!(examined(parts.concat()).unwrap().diagnosis)
}

fn causes(parts: &[String]) -> Vec<String> {
    let found = examined(parts.concat()).unwrap().diagnosis.causes;
    found.iter().map(|own| own.cause.kind().to_string()).collect()
}

#[track_caller]
fn assert_healthy(parts: &[String]) {
    assert_eq!(causes(parts), [""; 0]);
}

fn check(second: u32, shard: u32, view: u32, next: u32) -> String {
    let fields = format!(
        "[collectionID=5] [nodeID=1] [channelName=dml_0_5v{shard}] [targetVersion={view}] [newTargetVersion={next}] [error=\"segment lacks[segment={next}]\"]"
    );
    info(second, "check delegator", &fields)
}

fn moved(second: u32, from: u32, to: u32) -> String {
    info(
        second,
        "create segment task",
        &format!("[collection=5] [segmentID=8] [from={from}] [to={to}]"),
    )
}

fn draining(second: u32, left: &str) -> String {
    info(
        second,
        "migrate data...",
        &format!("[ServerID=2] [sealedSegments=\"[{left}]\"] [channelNum=0]"),
    )
}

fn early_release() -> String {
    let task = r#"[task="[id=1] [type=Reduce] [reason=segment not exists in target] [collectionID=5] [actions={[node=2][shard=dml_0_5v0]}] [segmentID=8]"]"#;
    let broken =
        "[channel=dml_0_5v0] [serviceable=false] [loadedRatio=0.5] [action=RemoveDistributions]";
    info(400, "task added", task) + &info(401, "channel distribution serviceable changed", broken)
}

fn starvation() -> String {
    let fields = r#"[collectionID=5] [segmentID=8] [node=2] [error="scalar index has been exist at 101 in"]"#;
    every(0..40, 10, |second| warn(second, "failed to load segment", fields))
}

/// A log, its cause, and the finding of its scenario if that is to show one.
type Sample = (String, &'static str, Option<&'static str>);

fn incidents() -> Vec<Sample> {
    [of_loads_and_nodes(), of_targets_and_clients()].concat()
}

fn of_loads_and_nodes() -> Vec<Sample> {
    let failed = |error: &str| {
        warn(
            1,
            "failed to load segment",
            &format!("[collectionID=5] [segmentID=8] [error=\"{error}\"]"),
        )
    };
    let down = info(20, "a node down, remove it", "[nodeID=2]");
    let pull = |error: &str| {
        warn(10, "failed to get data distribution", &format!("[nodeID=2] [error=\"{error}\"]"))
    };
    let compacted = info(
        0,
        "meta update: alter in memory meta after compaction - complete",
        r#"["compact to segment ID"=8]"#,
    );
    vec![
        (refusal(1), "memory-refusal", Some("not-converged:insufficient-capacity")),
        (promotion(0) + &refusal(1), "memory-refusal", Some("not-converged:insufficient-capacity")),
        (compacted + &refusal(1), "memory-refusal", Some("not-converged:capacity-deadlock")),
        (
            failed("disk limit exceeded[predict=2.2e+10][limit=2.1474836e+10]"),
            "disk-refusal",
            Some("not-converged:insufficient-capacity"),
        ),
        (failed("key not found[key=f/insert_log/5/6/8/1/2]"), "object-missing", None),
        (failed("index not found[segment=8]"), "index-missing", None),
        (
            warn(
                1,
                "failed to load collection",
                r#"[replicaNumber=3] [error="resource group node not enough"]"#,
            ),
            "too-few-nodes",
            None,
        ),
        (pull("connection refused") + &down, "node-killed", Some("missed-goal")),
        (pull("deadline exceeded") + &down, "node-unreachable", Some("missed-goal")),
        (
            info(1, "tick", "") + "milvus-standalone exited with code 137\n",
            "node-killed",
            Some("missed-goal"),
        ),
        (info(1, "tick", "") + "panic: runtime error\n", "process-panicked", Some("missed-goal")),
    ]
}

fn of_targets_and_clients() -> Vec<Sample> {
    let not_found = |second| {
        warn(
            second,
            "task scheduler recordSegmentTaskError",
            r#"[collectionID=5] [segmentID=8] [error="segment not found[segment=8]"]"#,
        )
    };
    let timed_out = line(
        40,
        "WARN",
        "querynodev2/server",
        "migrate data timed out",
        r#"[ServerID=2] [sealedSegments="[8]"]"#,
    );
    let high_water = line(
        1,
        "WARN",
        "rootcoord/quota_center",
        "QuotaCenter: QueryNode memory to high water level",
        "[Node=querynode-2] [UsedMem=4200000000] [TotalMem=4294967296]",
    );
    let lacks = |second| {
        info(
            second,
            "leader is not available due to lack of segment",
            &format!("[collectionID=5] [segmentID={second}]"),
        )
    };
    let refreshed =
        |second| info(second, "observer trigger update next target", "[collectionID=5]");
    let sent = info(1, "load segments...", "[collectionID=5] [segmentID=8]");
    vec![
        (
            check(1, 0, 1, 2) + &check(301, 0, 1, 3) + &check(601, 0, 1, 4),
            "target-stuck",
            Some("not-converged:target-churn"),
        ),
        (
            "Version:   v2.3.5\n".to_owned() + &every(0..30, 3, not_found),
            "target-stuck",
            Some("not-converged:unloadable-target"),
        ),
        (
            every(0..700, 100, lacks) + &every(10..700, 300, refreshed),
            "target-stuck",
            Some("not-converged:target-churn"),
        ),
        (
            every(0..700, 100, |second| lacks(second).replace(&format!("={second}]"), "=8]")),
            "segment-lacks",
            None,
        ),
        (
            every(0..30, 10, |second| {
                warn(second, "failed to load segment", "[segmentID=8] [error=errcode:503]")
            }),
            "load-failing",
            None,
        ),
        ("x-milvus-datanode-0  0/1  OOMKilled  3  1h\n".to_owned(), "node-killed", None),
        (early_release(), "early-release", Some("released-in-use/view-ahead")),
        (starvation(), "index-starvation", Some("not-converged:index-starvation")),
        (
            info(10, "stopping the node", "[nodeID=2]") + &timed_out,
            "drain-stuck",
            Some("drain-timeout/injected"),
        ),
        (moved(1, 1, 2) + &moved(7, 2, 1) + &moved(13, 1, 2), "balance-churn", None),
        (high_water, "write-denied", None),
        (
            sent + &info(
                601,
                "load collection timeout, cancel it",
                "[collectionID=5] [loadTime=10m0.5s]",
            ),
            "load-timeout",
            Some("not-converged:stuck-task"),
        ),
        (failed_read(1, "segment lacks[segment=8]: channel not available"), "segment-lacks", None),
        (
            "<MilvusException: (code=503, message=channel not available[channel=dml_0_5v0])>\n"
                .to_owned(),
            "no-shard-leader",
            None,
        ),
    ]
}

#[test]
fn each_cause_is_named_and_its_scenario_shows_it() {
    let runner = Runner::new(None);
    for (log, cause, finding) in incidents() {
        let Examined { diagnosis, incident } = examined(&log).unwrap();
        assert_eq!(diagnosis.causes[0].cause.kind().to_string(), cause, "{log}");
        let Some(incident) = incident else {
            assert_eq!(finding, None, "{log}");
            continue;
        };
        let scenario = incident.scenario("incident.toml").unwrap();
        let Some(finding) = finding else { continue };
        let summary = incident.reproduce(&scenario, diagnosis, &runner, &()).unwrap().summary;
        let saved = summary.scenario.unwrap().saved.map(|own| own.finding.to_string());
        assert!(saved.as_ref().is_some_and(|own| own.starts_with(finding)), "{saved:?} for {log}");
        let has_no_cure =
            ["node-unreachable", "load-timeout"].contains(&cause) || log.contains("standalone");
        assert_eq!(summary.advice.is_empty(), has_no_cure, "{log}");
    }
}

#[test]
fn a_remedy_comes_with_an_upgrade_if_the_old_release_fails_even_so() {
    let down = info(0, "a node down, remove it", "[nodeID=3]");
    let log = format!("Version:   v2.3.5\n{down}{}", refusal(5));
    let Examined { diagnosis, incident } = examined(log).unwrap();
    let incident = incident.unwrap();
    let scenario = incident.scenario("incident.toml").unwrap();
    let output = incident.reproduce(&scenario, diagnosis, &Runner::new(None), &()).unwrap();
    assert_eq!(output.summary.advice[0].set, ["cluster.nodes=3", "behavior.profile=milvus-2.4.18"]);
}

#[test]
fn a_refusal_has_its_figures_and_none_is_guessed() {
    let figures = &diagnosis(&[refusal(1)])["causes"][0]["figures"];
    assert_eq!((&figures["needed_mib"], &figures["segment"]), (&json!(300.0), &json!("8")));
    assert!((figures["available_mib"].as_f64().unwrap() - 186.4).abs() < 1e-6);
    // Two nodes refuse at once, and the line with the figures names neither.
    let own = line(
        1,
        "WARN",
        "segments/loader",
        "load segment failed, OOM if load",
        "[memUsageMB=1] [totalMemMB=2]",
    );
    let relayed = |node| {
        warn(1, "failed to load segment", &format!("[node={node}] [error=\"resourceType=Memory\"]"))
    };
    let node = |parts: &[String]| diagnosis(parts)["causes"][0]["figures"]["node"].clone();
    assert_eq!(node(&[own.clone(), relayed(3)]), json!(3));
    assert_eq!(node(&[own, relayed(3), relayed(4)]), Value::Null);
}

#[test]
fn a_failure_that_is_soon_mended_is_no_alarm() {
    let brief = diagnosis(&[quiet(), refusal(100), refusal(110), promotion(130)]);
    assert_eq!(
        (&brief["causes"], &brief["passed"][0]["cause"]),
        (&json!([]), &json!("memory-refusal"))
    );
    assert_eq!(causes(&[quiet(), refusal(100)]), ["memory-refusal"]);
    assert_eq!(
        causes(&[quiet(), every(100..400, 30, refusal), promotion(500)]),
        ["memory-refusal"]
    );
    let no_leader = |second| failed_read(second, "channel not available");
    assert_healthy(&[quiet(), no_leader(100), no_leader(105), no_leader(3590)]);
    assert_eq!(causes(&[quiet(), every(100..200, 5, no_leader)]), ["no-shard-leader"]);
}

#[test]
fn planned_work_is_no_alarm() {
    let stop = |second, node: u32| {
        let id = format!("[nodeID={node}]");
        let refused = format!("{id} [error=\"connection refused\"]");
        info(second, "stopping the node", &id)
            + &warn(second + 20, "failed to get data distribution", &refused)
            + &info(second + 30, "a node down, remove it", &id)
    };
    let moves = moved(101, 1, 2) + &moved(201, 2, 3) + &moved(301, 3, 2);
    assert_healthy(&[quiet(), stop(100, 1), stop(200, 2), stop(300, 3), moves]);
    assert_healthy(&[moved(1, 1, 2), moved(2, 1, 2), moved(3, 1, 2), moved(9, 2, 1)]);
    assert_healthy(&[draining(0, "1,2,3"), draining(50, "2,3"), draining(100, "3")]);
    assert_eq!(causes(&[every(0..100, 10, |second| draining(second, "1,2"))]), ["drain-stuck"]);
    // The log begins in the middle of the drain.
    assert_healthy(&[quiet(), info(5, "a node down, remove it", "[nodeID=2]")]);
    // Each target is reached, although the line for its promotion is missing.
    assert_healthy(&[check(1, 0, 1, 2), check(301, 0, 2, 3), check(601, 0, 3, 4)]);
    // A delegator that nobody reads loses a segment.
    assert_healthy(&[quiet(), early_release()]);
    assert_eq!(
        causes(&[quiet(), check(399, 1, 1, 3), early_release(), check(402, 0, 2, 3)]),
        ["early-release"]
    );
}

#[test]
fn harmless_errors_with_the_same_words_are_no_alarm() {
    assert_healthy(&[
        line(1, "WARN", "datacoord/garbage_collector", "cannot remove", r#"[error="NoSuchKey"]"#),
        line(1, "WARN", "proxy/impl", "DescribeIndex failed", r#"[error="index not found"]"#),
        line(
            1,
            "WARN",
            "observers/resource_observer",
            "failed to recover resource group",
            r#"[error="node not enough"]"#,
        ),
        line(
            1,
            "WARN",
            "utils/util",
            "leader is not available due to lack of segment",
            "[segmentID=8]",
        ),
        line(1, "DEBUG", "task/executor", "failed to load segment", REFUSAL),
        warn(
            1,
            "failed to load segment",
            r#"[segmentID=8] [error="segment not found[segment=8]"]"#,
        ),
    ]);
}

#[test]
fn the_first_failure_comes_before_its_effects_in_any_order_of_lines() {
    let parts = [
        failed_read(9, "channel not available"),
        warn(10, "failed to get data distribution", r#"[nodeID=3] [error="connection refused"]"#),
        info(20, "a node down, remove it", "[nodeID=3]"),
        refusal(25),
    ];
    let mut backwards = parts.clone();
    backwards.reverse();
    for parts in [parts, backwards] {
        assert_eq!(causes(&parts), ["node-killed", "memory-refusal", "no-shard-leader"]);
    }
}

#[test]
fn a_known_issue_is_held_against_the_release() {
    let has_it = |banner: &str| {
        diagnosis(&[banner.to_owned(), starvation()])["causes"][0]["known_issue"].clone()
    };
    assert_eq!(has_it("Version:   v2.6.15\n"), json!({"number": 53536, "is_in_release": true}));
    assert_eq!(has_it("Version:   v3.0.0\n")["is_in_release"], json!(false));
    assert_eq!(has_it("")["is_in_release"], Value::Null);
}

#[test]
fn a_rare_failure_and_the_counts_survive_a_flood() {
    let flood = every(0..80_000, 1, |second| promotion(second).replace("=5", "=6").repeat(5));
    let found = diagnosis(&[refusal(40_000), flood]);
    assert_eq!(found["causes"][0]["cause"], "memory-refusal");
    let promotions =
        found["timeline"].as_array().unwrap().iter().filter(|own| own["activity"] == "promotions");
    assert_eq!(promotions.map(|own| own["lines"].as_u64().unwrap()).sum::<u64>(), 400_000);
}

const SPLICES: [&str; 16] = [
    "\"",
    "\\",
    "[",
    "]",
    "\n",
    "=",
    "é",
    "\u{1b}[",
    "-",
    "e308",
    "0",
    "99999999",
    "18446744073709551615",
    ".",
    "{\"log\":\"",
    " | ",
];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: ProptestConfig::default().cases.max(3000),
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_logs_never_panic_and_always_give_a_valid_scenario(
        picked in prop::collection::vec(any::<prop::sample::Index>(), 1..4),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..6usize, 0..=SPLICES.len(), any::<u8>()), 0..8),
    ) {
        let all = incidents();
        let mut log: Vec<u8> = picked.iter().flat_map(|index| index.get(&all).0.bytes()).collect();
        for (at, removed, splice, byte) in edits {
            let at = at.index(log.len() + 1);
            let added = SPLICES.get(splice).map_or(vec![byte], |own| own.as_bytes().to_vec());
            log.splice(at..(at + removed).min(log.len()), added);
        }
        if let Some(incident) = examined(&log).and_then(|own| own.incident) {
            let error = incident.scenario("incident.toml").err().map(|error| error.to_string());
            prop_assert_eq!(error, None, "{}", String::from_utf8_lossy(&log));
        }
    }
}
