//! SIGTERM, in the middle of runs that would take hours.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread;

use assert_cmd::prelude::*;

use serde_json::json;

use crate::test_dir::{TestDir, assert_has};

/// Sends SIGTERM at the first log line that has `marker`. A run wrote that line, so the handler is
/// in place by then.
pub(crate) fn terminate_at(dir: &TestDir, line: &str, marker: &str) {
    let mut command = dir.command(line);
    command.env("RUST_LOG", "debug").stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(log.any(|logged| logged.contains("DEBUG") && logged.contains(marker)), "{line}");
    Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).assert().success();
    log.for_each(drop);
    assert_eq!(child.wait().unwrap().code(), Some(130), "{line}");
}

/// Side by side, since each waits out the grace period.
fn terminate_all(dir: &TestDir, lines: &[&str]) {
    thread::scope(|scope| {
        for line in lines {
            scope.spawn(|| terminate_at(dir, line, ""));
        }
    });
}

/// Makes `small.toml`, or a case of it, a healthy run with 240 million reads.
fn endless(text: &str) -> String {
    let lines = text.lines().map(|line| match line.split_once(" = ") {
        Some(("duration", _)) => "duration = '28d'\nread_every = '10ms'",
        Some(("read_every", _)) => "",
        Some(("memory", _)) => "memory = '8GiB'",
        _ => line,
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn the_runs_that_ended_before_a_signal_are_reported_as_partial() {
    let dir = TestDir::new();
    terminate_at(&dir, "run small.toml --runs 1000000000 --jobs 1 --out out", "seed=1");
    let summary = dir.summary("out");
    assert_eq!(summary["partial"], true);
    assert!(summary["results"][0]["runs"].as_u64().unwrap() > 0);
    assert_has(&dir.read("out/report.html"), "PARTIAL");
}

#[test]
fn a_sweep_or_a_plan_abandons_an_endless_run_and_does_not_count_it() {
    let dir = TestDir::new();
    let scenario = endless(&dir.read("small.toml"));
    dir.write("endless.toml", &scenario);
    // With no workload to check, a plan goes straight to its search.
    dir.write("idle.toml", scenario.split("[[workload]]").next().unwrap());
    terminate_all(
        &dir,
        &[
            "run endless.toml --runs 1 --out run",
            "compare endless.toml --runs 1 --out compare",
            "nightly endless.toml --runs 1 --profile milvus-2.6 --skip-built-in-cases --out night",
            "plan endless.toml --vary memory --out check",
            "plan idle.toml --vary memory --jobs 1 --out search",
        ],
    );
    for folder in ["run", "compare", "night"] {
        let summary = dir.summary(folder);
        assert_eq!(summary["partial"], true);
        assert!(summary["results"].as_array().unwrap().iter().all(|result| result["runs"] == 0));
        assert_has(&dir.read(&format!("{folder}/summary.md")), "PARTIAL");
        assert_has(&dir.read(&format!("{folder}/junit.xml")), "<error");
    }
    for plan in ["check", "search"].map(|folder| dir.summary(folder)) {
        assert_eq!(plan["partial"], true);
        assert!(plan["plans"] == json!([]) && plan["recommended"].is_null());
    }
}

#[test]
fn each_command_that_runs_a_case_abandons_an_endless_one() {
    let dir = TestDir::new();
    for folder in ["out", "part"] {
        let line = format!("run small.toml --runs 1 --set cluster.memory=600MiB --out {folder}");
        let found = dir.json(&line, 1);
        let case =
            format!("{folder}/{}", found["results"][0]["findings"][0]["case"].as_str().unwrap());
        let text = endless(&dir.read(&case));
        [&case, "endless.toml"].iter().for_each(|file| dir.write(file, &text));
    }
    terminate_all(
        &dir,
        &[
            "replay endless.toml",
            "explain endless.toml",
            "shrink endless.toml -o shrunk.toml",
            "promote endless.toml --to filed",
            "regress endless.toml --out regress",
            "report out",
            "merge part --out merged",
        ],
    );
    assert!(!dir.path().join("shrunk.toml").exists());
    assert_eq!(dir.path().join("filed").read_dir().unwrap().count(), 0);
    let regression = dir.summary("regress");
    assert!(regression["partial"] == true && regression["cases"] == json!([]));
    for folder in ["out", "merged"] {
        assert_has(&dir.read(&format!("{folder}/report.html")), "interrupted before this timeline");
    }
}
