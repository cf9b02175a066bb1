//! A finding's way from a sweep to a regression.

use serde_json::Value;

use crate::desk::{Desk, assert_has};

/// A desk with `found.toml`, in which an index starves.
fn with_case() -> Desk {
    let desk = Desk::new();
    let summary =
        desk.json("run index-starvation --seed 1 --set collection.docs.segments=4 --out out", 1);
    let case = summary["results"][0]["findings"][0]["case"].as_str().unwrap();
    desk.write("found.toml", &desk.read(&format!("out/{case}")));
    desk
}

#[test]
fn a_replay_says_which_of_three_happened() {
    let desk = with_case();
    for (options, code, first, outcome) in [
        ("", 1, "IDENTICAL: ", "identical"),
        ("--set cluster.nodes=2", 1, "SAME FINDING: ", "another-path"),
        ("--profile proposed", 0, "NO LONGER FAILING: ", "no-longer-failing"),
        ("--set index_order=reopen", 0, "NO LONGER FAILING: ", "no-longer-failing"),
    ] {
        let line = format!("replay found.toml {options}");
        assert!(desk.run(&line, code).stdout.starts_with(first), "{line}");
        assert_eq!(desk.json(&line, code)["replay"]["outcome"], outcome);
    }
}

#[test]
fn a_trace_has_a_track_for_each_host_and_spans_that_do_not_overlap() {
    let desk = with_case();
    for file in ["events.jsonl", "trace.json"] {
        desk.run(&format!("replay found.toml --profile proposed --trace {file}"), 0);
    }
    let events = desk.read("events.jsonl");
    let times = events
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["at"].as_u64().unwrap());
    assert!(times.is_sorted() && events.contains("index-dropped"));
    let trace: Value = serde_json::from_str(&desk.read("trace.json")).unwrap();
    let entries = trace["traceEvents"].as_array().unwrap();
    for host in ["coord", "meta", "querynode:4"] {
        assert!(entries.iter().any(|e| e["name"] == "process_name" && e["args"]["name"] == host));
    }
    let mut free_at = std::collections::BTreeMap::new();
    for span in entries.iter().filter(|entry| entry["ph"] == "X") {
        let [tid, ts, dur] = ["tid", "ts", "dur"].map(|key| span[key].as_u64().unwrap());
        assert!(free_at.insert(tid, ts + dur).is_none_or(|free| free <= ts));
    }
    assert!(["task", "rpc"].iter().all(|&kind| entries.iter().any(|entry| entry["cat"] == kind)));
    assert_has(
        &desk.run("replay found.toml --trace ./found.toml", 2).stderr,
        "would lose the case",
    );
}

#[test]
fn a_case_is_shrunk_explained_filed_and_held_to_its_word() {
    let desk = with_case();
    assert_has(&desk.run("shrink found.toml -o small.toml", 2).stderr, "is not a case");
    assert_has(&desk.run("shrink found.toml --jobs 1", 0).stdout, "nodes 4 -> 1");
    let explanation = desk.run("explain found.min.toml", 0).stdout;
    for part in
        ["Who waits for what", "Cured by each of: index_order=drop-first", "drop is rejected"]
    {
        assert_has(&explanation, part);
    }
    assert!(explanation.lines().count() <= 30, "{explanation}");
    desk.run("explain found.min.toml --profile proposed", 1);

    desk.run("promote found.toml --to filed --jobs 3", 0);
    let filed = "filed/not-converged-index-starvation.toml";
    assert_eq!(desk.read(filed), desk.read("found.min.toml"));
    desk.run("promote found.min.toml --to filed --status fixed", 0);
    assert_has(&desk.run("regress filed", 0).stdout, "PASS: 2 of 2 cases hold.");

    desk.write(filed, &desk.read(filed).replace("\"load-first\"", "\"reopen\""));
    assert_has(&desk.run("regress filed --out stale", 1).stdout, "stale ");
    assert_has(&desk.read("stale/junit.xml"), "<failure");
    desk.run(&format!("shrink {filed}"), 1);
}

#[test]
fn a_probe_gets_a_case_of_its_own() {
    let desk = Desk::new();
    let summary = desk.json("run small.toml --until load-began --first-seed 3 --out out", 0);
    let reached = &summary["results"][0]["until"]["reached"];
    assert_eq!([&reached["seed"], &summary["results"][0]["runs"]], [3, 1]);
    let line =
        format!("shrink out/{} --keep load-began -o probe.toml", reached["case"].as_str().unwrap());
    assert_has(&desk.run(&line, 0).stdout, "steps 2 -> ");
    assert!(desk.run("replay probe.toml", 0).stdout.starts_with("IDENTICAL: "));
}

#[test]
fn the_four_split_versions_get_their_short_names() {
    let explanation = Desk::new().run("explain probe-versions-split", 0).stdout;
    let line = explanation.lines().find(|line| line.starts_with("Versions then: ")).unwrap();
    let names = std::collections::BTreeSet::from_iter(
        line.split([' ', ',']).filter(|w| w.len() <= 3 && w.starts_with('V')),
    );
    assert_eq!(names.len(), 4, "{line}");
}

#[test]
fn a_broken_case_exits_2_and_names_the_cause() {
    let desk = with_case();
    let text = desk.read("found.toml");
    for (broken, message) in [
        (text[..text.len() / 2].to_owned(), "cut short"),
        (text.replace("format = 1", "format = 2"), "newer than this build"),
        (text.replace("replace-index", "replace-everything"), "replace-everything"),
    ] {
        desk.write("broken.toml", &broken);
        for command in ["replay", "shrink", "explain", "regress", "validate"] {
            assert_has(&desk.run(&format!("{command} broken.toml"), 2).stderr, message);
        }
    }
}
