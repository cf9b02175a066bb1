//! The format of what is written, and the files of earlier releases.
//!
//! A release wrote each file in `fixtures/format-1` (88b215a) and `fixtures/78caeb3`, so none of
//! them may be changed.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::test_dir::{TestDir, assert_has};

const NIGHT: &str = "--runs 1 --first-seed 0 --engine direct --skip-built-in-cases";

/// Read from the repository, which no command of a test writes to.
fn frozen(release: &str, folder: &str) -> Value {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let text = fs::read_to_string(fixtures.join(release).join(folder).join("summary.json"));
    serde_json::from_str(&text.unwrap()).unwrap()
}

fn copy_of(release: &str) -> TestDir {
    let dir = TestDir::new();
    dir.copy_fixtures(release);
    dir
}

/// The places at which `read` lacks a value of `original`. It may have more fields.
fn lost(original: &Value, read: Option<&Value>, place: &str) -> Vec<String> {
    match (original, read) {
        (Value::Object(fields), Some(Value::Object(read))) => fields
            .iter()
            .flat_map(|(key, own)| lost(own, read.get(key), &format!("{place}/{key}")))
            .collect(),
        (Value::Array(items), Some(Value::Array(read))) if items.len() == read.len() => {
            let items = items.iter().enumerate();
            items.flat_map(|(at, own)| lost(own, read.get(at), &format!("{place}/{at}"))).collect()
        }
        _ if read == Some(original) => Vec::new(),
        _ => vec![place.to_owned()],
    }
}

#[track_caller]
fn assert_upgraded(read: &Value, original: &Value, kind: &str) {
    assert_eq!(lost(original, Some(read), ""), ["/format"]);
    assert_eq!((&read["format"], &read["kind"]), (&json!(2), &json!(kind)));
}

#[test]
fn every_result_is_printed_and_written_with_its_format_and_kind() {
    let dir = TestDir::new();
    dir.write("case.toml", include_str!("../fixtures/racy-case.toml"));
    for (folder, line, code, kind) in [
        ("run", "run small.toml --runs 1 --engine direct", 0, "sweep"),
        ("night", &format!("nightly small.toml {NIGHT}"), 0, "sweep"),
        ("merged", "merge night", 0, "sweep"),
        ("replay", "replay case.toml", 1, "sweep"),
        ("trend", "trend night", 0, "trend"),
        ("plan", "plan small.toml --estimate", 0, "plan"),
        ("regress", "regress case.toml", 0, "regression"),
    ] {
        let printed = dir.run(&format!("{line} --out {folder} --json"), code).stdout;
        let written = dir.read(&format!("{folder}/summary.json"));
        for text in [&printed, &written] {
            let start = format!("{{\n  \"format\": 2,\n  \"kind\": \"{kind}\",\n");
            assert!(text.starts_with(&start), "{line}: {text}");
        }
        assert_eq!(dir.run(&format!("report {folder} --json"), 0).stdout, written, "{line}");
    }
}

#[test]
fn a_report_has_every_field_of_a_result_of_format_1_and_leaves_its_summary_alone() {
    for (release, folder, kind) in [
        ("format-1", "night", "sweep"),
        ("format-1", "next-night", "sweep"),
        ("format-1", "plan", "plan"),
        ("78caeb3", "sweep", "sweep"),
        ("78caeb3", "night", "sweep"),
        ("78caeb3", "plan", "plan"),
        ("78caeb3", "regression", "regression"),
        ("78caeb3", "trend", "trend"),
    ] {
        let (dir, original) = (copy_of(release), frozen(release, folder));
        assert_upgraded(&dir.json(&format!("report {folder}"), 0), &original, kind);
        assert_eq!(dir.summary(folder), original);
    }
}

#[test]
fn a_merge_keeps_every_field_of_format_1_and_writes_format_2() {
    for (release, folder, code) in
        [("format-1", "night", 0), ("78caeb3", "sweep", 1), ("78caeb3", "night", 1)]
    {
        let (dir, original) = (copy_of(release), frozen(release, folder));
        dir.run(&format!("merge {folder} --out merged"), code);
        assert_upgraded(&dir.summary("merged"), &original, "sweep");
        assert_upgraded(&dir.json("report merged", 0), &original, "sweep");
    }
}

#[test]
fn a_trend_of_nights_of_format_1_is_the_one_that_their_release_made() {
    let mut original = frozen("78caeb3", "trend");
    for of_the_command in ["version", "build", "command"] {
        original.as_object_mut().unwrap().remove(of_the_command).unwrap();
    }
    let trend = copy_of("78caeb3").json("trend earlier night --out again", 0);
    assert_upgraded(&trend, &original, "trend");

    let trend = copy_of("format-1").json("trend next-night night --out trend", 0);
    assert_eq!(trend["signatures"][0]["signature"], "not-converged:index-starvation");
    let rates = json!([{ "runs_with": 2, "runs": 2 }, { "runs_with": 1, "runs": 1 }]);
    assert_eq!(trend["signatures"][0]["rates"], rates);
}

#[test]
fn a_night_of_format_1_serves_as_a_baseline() {
    for (release, scenario) in [("format-1", "index-starvation"), ("78caeb3", "dropped")] {
        let (dir, original) = (copy_of(release), frozen(release, "night"));
        // A healthy scenario under the same name, so that the baseline's finding is gone.
        dir.write("ours.toml", &format!("format = 1\nname = '{scenario}'\n[[collection]]\n"));
        let line = format!("nightly ours.toml {NIGHT} --profile milvus-2.6 --baseline night");
        let (tonight, before) = (dir.json(&line, 0), &original["results"][0]);
        let baseline = &tonight["night"]["baseline"];
        for field in ["signature", "runs"] {
            assert_eq!(baseline["gone"][0][field], before["findings"][0][field]);
        }
        let mut figures = baseline["figures"].as_array().unwrap().iter();
        let peak = figures.find(|each| each["figure"] == "peak_node_bytes").unwrap();
        assert_eq!(peak["before"], before["peak_node_bytes"]["p50"]);
        let state = &tonight["night"]["states"][0];
        assert_eq!(state["state"], "gone");
        assert_eq!(state["first_seen"], original["request"]["rules"]["date"]);
    }
}

#[test]
fn a_night_of_the_first_release_gets_its_states_and_no_figure_that_it_did_not_measure() {
    let dir = copy_of("format-1");
    let night = &dir.json("report next-night", 0)["night"];
    let state = json!({
        "signature": "not-converged:index-starvation",
        "state": "still-failing",
        "runs": 1,
        "first_seen": null,
        "may_be_chance": false,
    });
    assert_eq!((&night["states"], &night["too_short"]), (&json!([state]), &json!(true)));

    assert_eq!(dir.json("report night", 0)["results"][0].get("outage_ms"), None);
    let report = dir.read("night/report.html");
    assert_has(&report, "Timeline of the run");
    assert!(!report.contains("Tasks admitted") && !report.contains("Shard time"));
    assert!(!dir.read("night/histograms.hlog").contains("outage_ms"));
}

/// Another build's runs may differ from ours, so they cannot be mixed into one plan.
#[test]
fn a_plan_of_format_1_is_opened_to_be_resumed_and_is_kept_as_another_builds() {
    for release in ["format-1", "78caeb3"] {
        let dir = copy_of(release);
        let before = dir.files();
        let refusal = dir.run("plan small.toml --out plan --resume", 2).stderr;
        assert_has(&refusal, "the scenario, the options or the build differ");
        assert!(dir.files() == before, "{release}");
    }
}

#[test]
fn a_damaged_summary_is_named_with_the_place_and_the_cause_and_is_not_quoted() {
    let dir = copy_of("78caeb3");
    let old = dir.read("night/summary.json");
    let new = dir.run("report night --json", 0).stdout;
    for (text, from, to, message) in [
        (&old, "\"rpcs\": ", "\"rpcs\": \"CANARY\", \"x\": ", "its field at `results[0].rpcs`"),
        (&old, "\"failed_runs\"", "\"x\"", "missing field `failed_runs` at `results[0]`"),
        (&old, "\"date\": \"", "\"date\": \"CANARY", "its field at `request.rules.date`"),
        (&old, "\"behavior\": {", "\"behavior\": {\"CANARY\": 1,", "at `results[0].behavior`"),
        (&new, "\"fail\"", "\"CANARY\"", "does not fit its field at line 5"),
        (&new, "\"sweep\"", "\"CANARY\"", "does not fit its field at line 3"),
        (&new, "\"kind\": \"sweep\",", "", "missing field `kind`"),
        (&new, "\"too_short\"", "\"x\"", "missing field `too_short`"),
        (&new, "\"format\": 2", "\"format\": 3", "has format 3, and this build reads up to 2"),
    ] {
        dir.write("night/summary.json", &text.replacen(from, to, 1));
        let error = dir.run("report night", 2).stderr;
        assert_has(&error, "`night/summary.json`");
        assert_has(&error, message);
        assert!(!error.contains("CANARY"), "{error}");
    }
}

#[test]
fn a_switch_that_this_build_lacks_stays_in_the_record_of_what_ran() {
    let dir = copy_of("78caeb3");
    let text = dir.read("night/summary.json");
    assert_has(&text, "oom_kill=reserved");
    dir.write("night/summary.json", &text.replace("oom_kill", "no_such_switch"));
    let original = dir.summary("night");
    assert_upgraded(&dir.json("report night", 0), &original, "sweep");
    assert_has(&dir.run("merge night --out merged", 1).stdout, "no_such_switch=reserved");
}

#[test]
fn scenarios_and_cases_of_the_first_release_open() {
    let dir = copy_of("format-1");
    dir.run("validate scenario.toml known.toml case.toml every-step.toml imported.toml", 0);
    assert_has(&dir.run("replay case.toml", 1).stdout, "released-in-use/view-ahead");
    assert_has(&dir.run("replay plan/cases/witness-1-scenario.toml", 1).stdout, "not-converged");
}

#[test]
fn a_case_that_its_upgrade_made_stale_is_never_called_cured_and_is_mended() {
    let dir = copy_of("format-1");
    let replayed = dir.run("replay stale-case.toml", 1);
    assert_has(&replayed.stderr, "dropped plain timing and oom_kill=reserved");
    assert!(replayed.stdout.starts_with("STALE: ") && !replayed.stdout.contains("PASS"));
    assert_eq!(dir.json("replay stale-case.toml --set bugs=[]", 0)["replay"]["outcome"], "stale");
    for line in ["explain stale-case.toml", "promote stale-case.toml --to filed --status fixed"] {
        assert_has(&dir.run(line, 1).stderr, "stale and not cured");
    }
    assert_eq!(dir.json("regress stale-case.toml", 1)["cases"][0]["result"], "stale");

    assert_eq!(dir.json("regress stale-case.toml --refresh", 0)["cases"][0]["result"], "refreshed");
    assert_has(&dir.read("stale-case.toml"), "\nformat = 2\n");
    let replayed = dir.run("replay stale-case.toml", 1);
    assert!(replayed.stdout.starts_with("IDENTICAL: ") && replayed.stderr.is_empty());
}
