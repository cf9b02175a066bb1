//! `nightly`. Checking the built-in cases is slow, and `regress` has a test for that, so these
//! nights skip them.

use serde_json::json;
use shardstorm_scenarios::CaseFile;

use crate::test_dir::{TestDir, assert_has};

const KNOWN: &str = "[[known]]\nsignature = 'not-converged:index-starvation'\n\
    reason = 'waits for a release'\nexpires = 9999-01-01\nmax_rate = 1\n";

#[test]
fn a_new_finding_fails_the_night_until_it_is_known() {
    let dir = TestDir::new();
    let scenario = dir.run("show index-starvation", 0).stdout;
    dir.write("mine.toml", scenario.split("[[expect]]").next().unwrap());
    dir.write("known.toml", KNOWN);
    let night =
        dir.run("nightly mine.toml --runs 2 --set collection.docs.segments=2 --skip-built-in-cases --out first", 1);
    assert!(
        night
            .stdout
            .starts_with("FAIL: 1 first seen tonight, 0 still failing, 0 known, 0 gone, in 2 runs"),
        "{}",
        night.stdout
    );
    let first = dir.summary("first");
    assert_has(&night.stderr, &format!("--first-seed {}", first["request"]["seeds"]["first"]));
    let group = &first["night"]["groups"][0];
    assert_eq!([&group["status"], &group["shrunk"]], ["new", "fully"]);
    dir.run(&format!("regress first/{}", group["case"].as_str().unwrap()), 0);
    assert_has(&dir.read("first/junit.xml"), "<failure");

    // It was found on `direct`, and its cases are on `turmoil-net`.
    let (result, finding) = (&first["results"][0], &first["results"][0]["findings"][0]);
    assert_eq!([&result["engine"], &finding["confirmed_on"]], ["direct", "turmoil-net"]);
    assert_has(
        &dir.run("report first --verbose", 0).stdout,
        "first seen tonight; confirmed on turmoil-net",
    );
    for case in [&finding["case"], &group["case"]] {
        let replayed = dir.json(&format!("replay first/{}", case.as_str().unwrap()), 1);
        assert_eq!(replayed["replay"]["outcome"], "identical");
        assert!(replayed["results"][0]["engine"].is_null());
    }

    // A merge of one part judges it again.
    let second =
        dir.json("merge first --known known.toml --baseline first --fail-on drift --out second", 0);
    assert_eq!(second["results"][0]["findings"][0]["status"], "known");
    assert_eq!(second["night"]["groups"][0]["case"], group["case"]);
    assert_has(&dir.read("second/summary.md"), "too few runs to tell");
    assert_has(
        &dir.read("second/summary.md"),
        "INCONCLUSIVE: 0 first seen tonight, 0 still failing, 1 known",
    );

    let verbose = dir.run("report first --verbose", 0).stdout;
    let (_, entry) = verbose.split_once("[[known]]").unwrap();
    dir.write("pasted.toml", &format!("[[known]]{}", entry.split("\n\n").next().unwrap()));
    assert_eq!(
        dir.json("merge first --known pasted.toml", 0)["night"]["states"][0]["state"],
        "known"
    );
    assert_has(
        &dir.run("merge first --baseline first", 1).stdout,
        "0 first seen tonight, 1 still failing",
    );
}

#[test]
fn a_teams_stale_case_and_a_bug_that_is_no_longer_found_fail_the_night() {
    let dir = TestDir::new();
    let case = include_str!("../fixtures/format-1/case.toml");
    std::fs::create_dir(dir.path().join("ours")).unwrap();
    dir.write("ours/stale.toml", &case.replace("\"behind-current\"", "\"any-difference\""));
    dir.write("blind.toml", &dir.read("small.toml").replace("600MiB", "8GiB"));
    let summary = dir
        .json("nightly blind.toml --runs 20 --first-seed 0 --cases ours --skip-built-in-cases", 1);
    assert_eq!(summary["results"][0]["turmoil_net_runs"], 1);
    let alarms = summary["night"]["alarms"].as_array().unwrap();
    assert_eq!(
        alarms.iter().map(|alarm| &alarm["topic"]).collect::<Vec<_>>(),
        ["saved-case", "expectation"]
    );
}

#[test]
fn a_night_checks_the_built_in_cases_unless_they_are_checked_already() {
    let dir = TestDir::new();
    let line = "nightly small.toml --runs 1 --first-seed 0 --profile milvus-2.6 --out out";
    let mut summary = dir.json(&format!("{line} --skip-built-in-cases"), 0);
    assert_eq!(summary["night"]["cases"], json!([]));
    // A resumed night keeps stored reports only if they are of exactly its own cases.
    let report = |file: &CaseFile| json!({"case": file.name(), "built_in": true, "seed": 0, "result": "ok", "detail": "stored", "warnings": []});
    summary["night"]["cases"] = CaseFile::built_in().unwrap().iter().map(report).collect();
    // It goes into a new folder, since one with an edited summary is not resumed.
    std::fs::remove_dir_all(dir.path().join("out")).unwrap();
    std::fs::create_dir(dir.path().join("out")).unwrap();
    dir.write("out/summary.json", &summary.to_string());
    assert_eq!(dir.json(&format!("{line} --resume"), 0)["night"]["cases"][0]["detail"], "stored");
    let skipped = dir.json(&format!("{line} --resume --skip-built-in-cases"), 0);
    assert_eq!(skipped["night"]["cases"], json!([]));
}

const SLOW_LOADS: &str = "format = 1\ncluster.streaming_nodes = 1\nrun.duration = '30s'\n\
    [[collection]]\nsegments = 4\n[[workload]]\nkind = 'import'\nsegments = 12\nat = '5s'\n";

#[test]
fn a_severalfold_slowdown_shows_in_six_runs_against_a_baseline_and_in_a_trend() {
    let dir = TestDir::new();
    dir.write("loads.toml", SLOW_LOADS);
    let night = "nightly loads.toml --runs 6 --first-seed 0 --skip-built-in-cases";
    assert!(dir.run(&format!("{night} --out fast"), 0).stdout.starts_with("INCONCLUSIVE: "));
    let slow = format!(
        "{night} --set cluster.load_speed=5MB/s --baseline fast --fail-on drift --out slow"
    );
    assert_has(&dir.run(&slow, 1).stdout, "convergence p50 went from");

    let trend = dir.json("trend slow fast --fail-on drift --out trend", 1);
    assert_eq!(
        [&trend["nights"][0]["folder"], &trend["figures"][0]["movement"]],
        ["fast", "moved"]
    );
    let rows = dir.read("trend/trend.csv");
    assert_eq!(rows.lines().filter(|row| row.contains(",figure,convergence_ms,")).count(), 2);
    assert_has(&dir.read("trend/report.html"), "Percentiles of convergence, by night");
    assert_eq!(dir.json("report trend", 0), trend);
    assert!(dir.run("trend fast --out trend", 0).stdout.starts_with("INCONCLUSIVE: 1 night"));
    for (line, why) in [
        ("fast ./fast", "given twice"),
        ("fast --out fast", "would be lost"),
        ("trend", "not a sweep"),
    ] {
        assert_has(&dir.run(&format!("trend {line}"), 2).stderr, why);
    }
}

#[test]
fn one_seed_of_a_swarm_has_no_warning_of_the_steps_that_it_never_drew() {
    let dir = TestDir::new();
    let summary = dir.json("run chaos --seed 1 --engine direct --profile hardened", 0);
    let result = &summary["results"][0];
    assert!(result["tables"].as_array().unwrap().iter().any(|table| table["scheduled"] == 0));
    let warnings = result["warnings"].as_array().unwrap();
    assert!(!format!("{warnings:?}").contains("no seed scheduled"), "{warnings:?}");
}
