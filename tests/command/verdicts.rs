//! Verdicts by what clients suffered, as each kind of user meets them.

use serde_json::{Value, json};

use crate::test_dir::{Printed, TestDir, assert_has};

/// `tables` has semicolons for line ends.
fn with(tables: &str) -> TestDir {
    let dir = TestDir::new();
    write(&dir, tables);
    dir
}

fn write(dir: &TestDir, tables: &str) {
    dir.write("ours.toml", &format!("format = 1; {tables}").replace("; ", "\n"));
}

fn signatures(summary: &Value) -> Vec<&str> {
    let findings = summary["results"][0]["findings"].as_array().unwrap();
    findings.iter().map(|finding| finding["signature"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_brief(printed: &Printed) {
    let Printed { stdout, stderr } = printed;
    assert!(stdout.lines().count() + stderr.lines().count() <= 25, "{stdout}{stderr}");
    assert!(stdout.lines().last().unwrap().starts_with("  shardstorm "), "{stdout}");
}

const SMALL: &str = "[cluster]; nodes = 2; [[collection]]; segments = 8; [run]; duration = '1m'";
const CRASH: &str = "[[fault]]; kind = 'crash'; at = '10s'; for = '5s'";

#[test]
fn an_upgrade_that_fails_reads_fails_a_run_a_night_and_a_plan_alike() {
    let dir = with(
        "[cluster]; nodes = 2; load_speed = '20MB/s'; [[collection]]; segments = 12
         [run]; duration = '1m'; [[workload]]; kind = 'rolling-restart'; grace = '5s'",
    );
    for command in
        ["run --engine direct", "nightly --skip-built-in-cases", "plan --stress cold-start"]
    {
        let printed = dir.run(&format!("{command} ours.toml --runs 1"), 1);
        assert_brief(&printed);
        assert_has(&printed.stdout, "missed-goal/outage");
        assert_has(printed.stdout.lines().next().unwrap(), "Longest outage");
    }
    dir.run("run ours.toml --engine direct --runs 1 --set workload.1.grace=10m", 0);
}

#[test]
fn an_outage_under_a_fault_fails_only_against_a_stated_goal() {
    let dir = with(&format!("{SMALL}; {CRASH}"));
    let run = "run ours.toml --engine direct --runs 2";
    dir.run(run, 0);
    let summary = dir.json(&format!("{run} --set goals.longest_outage=2s"), 1);
    assert_eq!(signatures(&summary), ["missed-goal/outage"]);
    assert_eq!(summary["results"][0]["findings"][0]["class"], "harm");
}

#[test]
fn a_read_that_stalls_beside_a_healthy_replica_is_a_finding() {
    let dir = with(
        "[cluster]; nodes = 2; streaming_nodes = 0; [[collection]]; shards = 1; replicas = 2; segments = 4
         [run]; duration = '2m'
         [[fault]]; kind = 'crash'; target = 'querynode:1'; at = '10s'; for = '30s'
         [[fault]]; kind = 'crash'; target = 'querynode:2'; at = '90s'; for = '30s'",
    );
    let run = "run ours.toml --engine direct --runs 2";
    dir.run(run, 0);
    let summary = dir.json(&format!("{run} --set bugs=no-failover"), 1);
    assert!(signatures(&summary).iter().any(|own| own.starts_with("needless-outage/")));
}

#[test]
fn a_cluster_that_never_serves_passes_nothing() {
    let dir = with("[cluster]; nodes = 1; memory = '2GiB'; [[collection]]; segments = 40");
    let night = dir.json("nightly ours.toml --skip-built-in-cases --runs 1", 1);
    assert!(signatures(&night).contains(&"missed-goal/never-served"));
    assert_has(&dir.run("plan ours.toml --stress cold-start", 1).stdout, "Reads never begin");
    let short = &dir.json("plan ours.toml --estimate", 1)["estimate"]["events"][0]["short_bytes"];
    let enough = (2 << 30) + short.as_u64().unwrap() + 1;
    dir.run(&format!("plan ours.toml --estimate --set cluster.memory={enough}B"), 0);
    assert_has(&dir.run("plan ours.toml --set collection.1.loaded=false", 2).stderr, "ever loaded");
}

#[test]
fn a_plan_holds_to_the_files_own_deadline_and_names_each_size_of_node() {
    let dir = with(
        "[[cluster.pool]]; nodes = 1; [[cluster.pool]]; nodes = 2; memory = '64GiB'
         [[collection]]; segments = 8; [run]; duration = '1m'; within = '2s'",
    );
    let printed = dir.run("plan ours.toml --stress compact-10", 1);
    assert_has(&printed.stdout, "1 node of 16 GiB and 2 nodes of 64 GiB");
    assert_brief(&dir.run("plan ours.toml --stress compact-10 --within 10m", 0));
}

#[test]
fn a_fix_is_judged_by_the_difference_that_it_makes() {
    let dir = TestDir::new();
    let compare = |fix: &str| format!("compare 51564 --runs 5 --recheck 0 --fix {fix}");
    assert_brief(&dir.run(&format!("{} --out o", compare("release=any-difference")), 0));
    let judgement = &dir.summary("o")["judgement"];
    let has = |list: &str, item: Value| judgement[list].as_array().unwrap().contains(&item);
    assert!(has("cures", json!("released-in-use/view-ahead")), "{judgement}");
    assert!(has("leaves", json!("refresh-outside-observer")), "{judgement}");
    assert_eq!(judgement["breaks"], json!([]));
    let mut costs = judgement["costs"].as_array().unwrap().iter();
    assert!(costs.any(
        |own| own["scenario"] == "frozen-promotion" && own["measure"] == "peak_retained_bytes"
    ));
    assert_has(&dir.run("report o", 0).stdout, "filterSegmentInUse");
}

#[test]
fn a_fix_that_cures_nothing_or_breaks_something_fails() {
    let dir = with(&format!("{SMALL}; [[workload]]; kind = 'insert'"));
    let compare = |fix: &str| format!("compare ours.toml --runs 2 --recheck 0 --fix {fix}");
    let idle = dir
        .run(&format!("{} --format markdown", compare("milvus.queryCoord.autoBalance=false")), 1);
    assert!(idle.stdout.starts_with("## FAIL") && idle.stdout.contains("cures nothing."));
    let broken = &dir.json(&compare("bugs=stalled-stream"), 1)["judgement"]["breaks"];
    assert!(broken.as_array().unwrap().contains(&json!("stale-read")), "{broken}");
    assert_has(&dir.run(&compare("release=behind-current"), 2).stderr, "changes nothing");
    assert!(!dir.run(&compare("minio.secret=hunter2"), 2).stderr.contains("hunter2"));
}

#[test]
fn the_swarm_strikes_any_scenario_and_its_documented_defects_are_no_news() {
    let dir = with(&format!("{SMALL}; [goals]; longest_outage = '1s'"));
    let night =
        "nightly ours.toml --faults chaos --skip-built-in-cases --engine direct --first-seed 0";
    let printed = dir.run(&format!("{night} --runs 40 --out o"), 0);
    assert_brief(&printed);
    let result = &dir.summary("o")["results"][0];
    assert!(result["faults"].as_object().unwrap().len() > 5);
    assert!(result["findings"].as_array().unwrap().iter().any(|own| own["status"] == "known"));
}

#[test]
fn a_history_keeps_each_night_and_only_a_change_for_the_worse_is_an_alarm() {
    let dir = TestDir::new();
    let night = |overhead: &str, code| {
        write(
            &dir,
            &format!("{SMALL}; {CRASH}")
                .replace("nodes = 2", &format!("load_overhead = '{overhead}'")),
        );
        dir.json(
            "nightly ours.toml --skip-built-in-cases --runs 6 --history h --fail-on drift",
            code,
        )
    };
    let first = night("9s", 0);
    let better = night("1s", 0);
    assert_ne!(better["night"]["baseline"]["drift"], json!([]));
    assert_ne!(better["request"]["seeds"]["first"], first["request"]["seeds"]["first"]);
    assert_eq!(night("9s", 1)["night"]["alarms"][0]["topic"], "drift");
    assert_eq!(dir.summary("h/trend")["nights"].as_array().unwrap().len(), 3);
}
