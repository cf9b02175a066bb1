//! A finding's way from a sweep to a regression.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::test_dir::{TestDir, assert_has};

/// A folder with `found.toml`, in which an index starves.
pub(crate) fn with_case(engine: &str) -> TestDir {
    let dir = TestDir::new();
    let summary =
        dir.json(&format!("run index-starvation --seed 1 --set collection.docs.segments=4 --engine {engine} --out out"), 1);
    let case = summary["results"][0]["findings"][0]["case"].as_str().unwrap();
    dir.write("found.toml", &dir.read(&format!("out/{case}")));
    dir
}

#[test]
fn a_replay_says_which_of_three_happened() {
    let dir = with_case("turmoil-net");
    for (options, code, first, outcome) in [
        ("", 1, "IDENTICAL: ", "identical"),
        ("--set cluster.nodes=2", 1, "SAME FINDING: ", "another-path"),
        ("--profile proposed", 0, "NO LONGER FAILING: ", "no-longer-failing"),
        ("--set index_order=reopen", 0, "NO LONGER FAILING: ", "no-longer-failing"),
    ] {
        let line = format!("replay found.toml {options}");
        assert!(dir.run(&line, code).stdout.starts_with(first), "{line}");
        assert_eq!(dir.json(&line, code)["replay"]["outcome"], outcome);
    }
}

#[test]
fn a_trace_has_a_track_for_each_host_and_spans_that_do_not_overlap() {
    let dir = with_case("turmoil-net");
    for file in ["events.jsonl", "trace.json"] {
        dir.run(&format!("replay found.toml --profile proposed --trace {file}"), 0);
    }
    let events = dir.read("events.jsonl");
    let times = events
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["at"].as_u64().unwrap());
    assert!(times.is_sorted() && events.contains("index-dropped"));
    let trace: Value = serde_json::from_str(&dir.read("trace.json")).unwrap();
    let entries = trace["traceEvents"].as_array().unwrap();
    for host in ["coord", "meta", "querynode:4"] {
        assert!(entries.iter().any(|e| e["name"] == "process_name" && e["args"]["name"] == host));
    }
    let mut free_at = std::collections::BTreeMap::new();
    for span in entries.iter().filter(|entry| entry["ph"] == "X") {
        let [tid, ts, dur] = ["tid", "ts", "dur"].map(|key| span[key].as_u64().unwrap());
        assert!(free_at.insert(tid, ts + dur).is_none_or(|free| free <= ts));
    }
    let task = entries.iter().find(|entry| entry["cat"] == "task").unwrap();
    assert_has(task["name"].as_str().unwrap(), " on streamingnode:");
    let joined = entries.iter().find(|entry| entry["name"] == "node-joined").unwrap();
    assert_has(joined["args"]["node"].as_str().unwrap(), "node:");
    assert_has(events.lines().find(|line| line.contains("node-joined")).unwrap(), "node:");
    assert!(["task", "rpc"].iter().all(|&kind| entries.iter().any(|entry| entry["cat"] == kind)));
    assert_has(&dir.run("replay found.toml --trace ./found.toml", 2).stderr, "this command reads");
}

#[test]
fn a_case_is_shrunk_explained_filed_and_held_to_its_word() {
    let dir = with_case("direct");
    assert_has(&dir.run("shrink found.toml -o small.toml", 2).stderr, "`small.toml` would be lost");
    assert_has(&dir.run("shrink found.toml --jobs 1", 0).stdout, "nodes 6 -> 2");
    let explanation = dir.run("explain found.min.toml", 0).stdout;
    for part in
        ["Who waits for what", "Cured by each of: index_order=drop-first", "drop is rejected"]
    {
        assert_has(&explanation, part);
    }
    let (story, _) = explanation.split_once("Rule broken").unwrap();
    assert!(story.contains(" on querynode:1") && !story.contains(" node "), "{story}");
    assert!(explanation.lines().count() <= 32, "{explanation}");
    dir.run("explain found.min.toml --profile proposed", 1);

    dir.run("promote found.toml --to filed --jobs 3", 0);
    let filed = "filed/not-converged-index-starvation.toml";
    assert_eq!(dir.read(filed), dir.read("found.min.toml"));
    dir.run("promote found.min.toml --to filed --status fixed", 0);
    assert_has(&dir.run("regress filed", 0).stdout, "PASS: 2 of 2 cases hold.");

    dir.write(filed, &dir.read(filed).replace("\"load-first\"", "\"reopen\""));
    assert_has(&dir.run("regress filed --out stale", 1).stdout, "stale ");
    assert_has(&dir.read("stale/junit.xml"), "<failure");
    dir.run(&format!("shrink {filed}"), 1);
}

#[test]
fn a_probe_gets_a_case_of_its_own() {
    let dir = TestDir::new();
    let summary =
        dir.json("run small.toml --engine direct --until load-began --first-seed 3 --out out", 0);
    let reached = &summary["results"][0]["until"]["reached"];
    assert_eq!([&reached["seed"], &summary["results"][0]["runs"]], [3, 1]);
    let line =
        format!("shrink out/{} --keep load-began -o probe.toml", reached["case"].as_str().unwrap());
    assert_has(&dir.run(&line, 0).stdout, "steps 2 -> ");
    assert!(dir.run("replay probe.toml", 0).stdout.starts_with("IDENTICAL: "));
}

#[test]
fn the_four_split_versions_get_their_short_names() {
    let dir = TestDir::new();
    let mut child =
        dir.command("explain probe-versions-split").stdout(Stdio::piped()).spawn().unwrap();
    // The story is printed first. The search for cures that follows is long, and has its own test.
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let line = lines.find(|line| line.starts_with("Versions then: ")).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    let names = line
        .split([' ', ','])
        .filter(|w| w.len() <= 3 && w.starts_with('V'))
        .collect::<std::collections::BTreeSet<_>>();
    assert_eq!(names.len(), 4, "{line}");
}

#[test]
fn a_broken_case_exits_2_and_names_the_cause() {
    let dir = with_case("direct");
    let text = dir.read("found.toml");
    for (broken, message) in [
        (text[..text.len() / 2].to_owned(), "cut short"),
        (text.replace("format = 2", "format = 3"), "newer than this build"),
        (text.replace("replace-index", "replace-everything"), "replace-everything"),
    ] {
        dir.write("broken.toml", &broken);
        for command in ["replay", "shrink", "explain", "regress", "validate"] {
            assert_has(&dir.run(&format!("{command} broken.toml"), 2).stderr, message);
        }
    }
}
