//! What is built into the command: its cases, examples and completions.

use std::path::Path;

use serde_json::json;

use crate::test_dir::{TestDir, assert_has};

/// These are whole runs on `turmoil-net`, with every kind of finding.
#[test]
fn built_in_cases_hold() {
    let dir = TestDir::new();
    let regression = dir.json("regress --out out", 0);
    let cases = regression["cases"].as_array().unwrap();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios/cases");
    assert_eq!(cases.len(), folder.read_dir().unwrap().count());
    assert_eq!(dir.read("out/junit.xml").matches("<testcase").count(), cases.len());
}

#[test]
fn a_reports_number_names_a_scenario_and_a_case_that_each_need_its_fix() {
    let dir = TestDir::new();
    for (name, defect, finding) in [
        ("51564", "release=behind-current", "released-in-use/view-ahead"),
        ("53536", "index_order=load-first", "not-converged:index-starvation"),
    ] {
        assert_eq!(dir.run("list", 0).stdout.matches(&format!("\n  {name} ")).count(), 2);
        dir.run(&format!("validate {name} --set fault.1.for=1m"), 0);
        let options = "--engine direct --profile proposed";
        let (run, replay) =
            (format!("run {name} --runs 1 {options}"), format!("replay {name} {options}"));
        dir.run(&run, 0);
        assert_eq!(dir.json(&replay, 0)["unreached"], json!([]), "{replay}");
        for line in [run, replay] {
            assert_has(&dir.run(&format!("{line} --set {defect}"), 1).stdout, finding);
        }
    }
}

#[test]
fn every_command_has_an_example_and_a_completion() {
    let dir = TestDir::new();
    let script = dir.run("completions bash", 0).stdout;
    for name in dir.command_names() {
        let own = dir.run(&format!("{name} --help"), 0).stdout;
        assert_has(own.split_once("Example:").unwrap().1, &format!("shardstorm {name}"));
        assert_has(&script, &format!("shardstorm,{name})"));
    }
}
