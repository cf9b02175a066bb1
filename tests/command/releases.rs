//! A profile is a release of Milvus: how it is named, and which defects it has.

use serde_json::{Value, json};

use crate::test_dir::{TestDir, assert_has};

const KNOWN: &str = "2.3.5, 2.4.18, 2.5.27, 2.6.0 to 2.6.20 and 3.0.0";
const INIT: &str = "init --rows 100k --dim 64 --index HNSW --nodes 2 --memory 8GiB -o ours.toml";

fn results(dir: &TestDir, line: &str) -> Vec<Value> {
    let printed = dir.command(&format!("{line} --engine direct --json")).output().unwrap();
    let summary: Value = serde_json::from_slice(&printed.stdout).unwrap();
    summary["results"].as_array().unwrap().clone()
}

fn has(result: &Value, signature: &str) -> bool {
    result["findings"].as_array().unwrap().iter().any(|found| found["signature"] == signature)
}

#[test]
fn each_reported_bug_shows_in_the_releases_that_have_it() {
    let releases = ["2.3.5", "2.4.18", "2.5.27", "2.6.0", "2.6.1", "2.6.2", "2.6.20", "3.0.0"];
    let profiles = releases.map(|release| format!("milvus-{release}")).join(",");
    for (scenario, signature, expected) in [
        ("51564", "released-in-use/view-ahead", &releases[1..]),
        ("53536", "not-converged:index-starvation", &releases[5..7]),
    ] {
        let line = format!("compare {scenario} --runs 2 --profiles {profiles}");
        let found = releases.into_iter().zip(results(&TestDir::new(), &line));
        let showing = found.filter(|(_, result)| has(result, signature)).map(|(name, _)| name);
        assert_eq!(showing.collect::<Vec<_>>(), expected, "{scenario}");
    }
}

/// In 48903, reads failed while loads that nothing cut short outlasted the next target.
#[test]
fn slow_loads_fail_reads_with_the_defaults_of_3_0() {
    let result = &results(&TestDir::new(), "run target-churn --runs 4 --profile milvus-3.0.0")[0];
    assert!(has(result, "released-in-use/view-ahead") && result["reads"]["failed"] != 0);
    assert!(result["probes"].get("task-timed-out").is_none());
}

#[test]
fn a_line_is_its_newest_release_and_an_unknown_release_is_said_to_be_the_nearest() {
    let line = "compare small.toml --runs 1 --profiles milvus-2.6.20,milvus-2.6,milvus-2.6.23";
    let results = results(&TestDir::new(), line);
    for result in &results {
        assert_eq!(
            [&result["release"], &result["digest"]],
            [&json!("2.6.20"), &results[0]["digest"]]
        );
        let is_said = result["warnings"].to_string().contains("2.6.23 is not known");
        assert_eq!(is_said, result["profile"] == "milvus-2.6.23");
        assert_eq!(is_said, result["asked_release"] == "2.6.23");
    }
}

#[test]
fn a_bad_version_is_told_the_known_ones() {
    let dir = TestDir::new();
    dir.write("bad.toml", "format = 1\nbehavior.profile = 'milvus-2.6.x'\n[[collection]]");
    for line in [
        "validate bad.toml",
        "run small.toml --profile milvus-9.9.9",
        "plan steady --estimate --profiles 2.6.15",
        "replay 51564 --profile milvus-latest",
        &format!("{INIT} --milvus-version 2.7.0"),
    ] {
        assert_has(&dir.run(line, 2).stderr, KNOWN);
    }
}

#[test]
fn init_writes_the_release_and_patches_lie_on_it() {
    let dir = TestDir::new();
    dir.run(&format!("{INIT} --milvus-version v2.5.27"), 0);
    assert!(!dir.read("ours.toml").contains("streaming"));
    let results = results(&dir, "compare ours.toml --runs 1 --set run.duration=20s");
    let sides = results.iter().map(|result| {
        json!([result["profile"], result["release"], result["runs_without_streaming_nodes"]])
    });
    let expected = [json!(["milvus-2.5.27", "2.5.27", 1]), json!(["proposed", "2.5.27", 1])];
    assert_eq!(sides.collect::<Vec<_>>(), expected);
    assert!(results.iter().all(|result| !result["warnings"].to_string().contains("streaming")));
}

#[test]
fn a_case_keeps_the_release_that_its_patches_lay_on() {
    let dir = TestDir::new();
    let on_2_5 = "--set behavior.profile=milvus-2.5.27 --profile proposed";
    let line = format!("run capacity-deadlock --runs 1 --engine direct --out out {on_2_5}");
    let case = dir.json(&line, 1)["results"][0]["findings"][0]["case"].clone();
    let replay = format!("replay out/{}", case.as_str().unwrap());
    assert_eq!(dir.json(&replay, 1)["replay"]["same_events"], true);
    let upstream = dir.json(&format!("{replay} --profile upstream"), 1);
    assert_eq!(upstream["results"][0]["release"], "2.5.27");
}
