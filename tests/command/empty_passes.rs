//! A pass that never came near the defect says so, and a cure does not.

use serde_json::json;

use crate::test_dir::{TestDir, assert_has};

const DOUBT: &str = "but never reached delegator-ahead, which released-in-use/view-ahead needs.";

#[test]
fn a_comparison_that_keeps_away_from_the_bug_says_so_everywhere_and_still_exits_0() {
    let dir = TestDir::new();
    let line = "compare early-release --set release=behind-current --engine direct --runs 2";
    let stdout = dir.run(&format!("{line} --out out"), 0).stdout;
    let verdict = stdout.lines().next().unwrap();
    assert!(verdict.starts_with("PASS: ") && verdict.contains(DOUBT), "{verdict}");
    assert_has(&dir.read("out/report.html"), &format!("{DOUBT} Longest outage: none.</h1>"));
    for file in ["out/summary.md", "out/junit.xml"] {
        assert_has(&dir.read(file), "never reached delegator-ahead");
    }
    let summary = dir.summary("out");
    let unreached = json!([{
        "profile": "milvus-2.6",
        "signature": "released-in-use/view-ahead",
        "probes": ["delegator-ahead"],
    }]);
    assert_eq!([&summary["verdict"], &summary["unreached"]], [&json!("pass"), &unreached]);
}

#[test]
fn a_cure_of_a_reported_bug_is_not_doubted() {
    let dir = TestDir::new();
    let reopening = "\n[profiles.reopening]\nindex_order = 'reopen'\n";
    dir.write("reopen.toml", &(dir.run("show drop-conflict", 0).stdout + reopening));
    for scenario in [
        "51564",
        "53536",
        "target-churn",
        "segment-not-found",
        "index-starvation",
        "drop-conflict",
        "partial-drop",
        "stale-worker",
        "reopen.toml --profiles milvus-2.6,reopening",
    ] {
        let summary = dir.json(&format!("compare {scenario} --engine direct --runs 2"), 0);
        assert_ne!(summary["results"][0]["failed_runs"], 0, "{scenario}");
        assert_eq!(summary["unreached"], json!([]), "{scenario}");
    }
}

#[test]
fn a_replay_and_a_regression_tell_a_cure_from_a_way_round() {
    let dir = TestDir::new();
    for (change, is_doubted) in [("refresh=on-progress", true), ("release=any-difference", false)] {
        let line = format!("replay released-in-use-view-ahead --set {change}");
        let stdout = dir.run(&line, 0).stdout;
        let verdict = stdout.lines().next().unwrap();
        assert!(verdict.starts_with("NO LONGER FAILING: "), "{verdict}");
        assert_eq!(verdict.ends_with(DOUBT), is_doubted, "{verdict}");
        let summary = dir.json(&line, 0);
        assert_eq!(summary["replay"]["outcome"], "no-longer-failing");
        assert_eq!(summary["unreached"] != json!([]), is_doubted);
    }
    let case = include_str!("../../scenarios/cases/released-in-use-view-ahead.toml");
    let (cure, way_round) = ("release = \"any-difference\"", "refresh = \"on-progress\"");
    for (text, is_doubted) in [(case.replace(cure, way_round), true), (case.to_owned(), false)] {
        dir.write("case.toml", &text);
        let stdout = dir.run("regress case.toml", 0).stdout;
        assert_eq!(stdout.contains("never reached delegator-ahead"), is_doubted, "{stdout}");
    }
}
