//! From an operator's files to advice, which must pass when it is followed.

use serde_json::{Value, json};

use crate::test_dir::{TestDir, assert_has};

const DATA: &str = "--rows 6M --dim 512 --index HNSW";
/// Slow loads make a small cluster drain as long as a large one does.
const QUICK: &str = "--set cluster.load_speed=60MB/s --set run.duration=1m";

fn imported(values: &str, options: &str) -> TestDir {
    let dir = TestDir::new();
    dir.write("values.yaml", values);
    dir.run(&format!("import values.yaml {options} -o ours.toml"), 0);
    dir
}

fn plan(dir: &TestDir, options: &str, code: i32) -> Value {
    dir.json(&format!("plan ours.toml {QUICK} --out out {options}"), code)
}

fn check<'a>(plan: &'a Value, event: &str) -> &'a Value {
    plan["checks"].as_array().unwrap().iter().find(|check| check["event"] == event).unwrap()
}

/// The kinds of change that a failing plan advises. With them it must pass, also on other seeds.
fn followed(dir: &TestDir, options: &str) -> Vec<String> {
    let advice = &plan(dir, options, 1)["advice"][0];
    let all = |key: &str| advice[key].as_array().unwrap().iter();
    let set: Vec<_> = all("set").map(|own| format!("--set {}", own.as_str().unwrap())).collect();
    let after = plan(dir, &format!("{options} --first-seed 50 {}", set.join(" ")), 0);
    assert_eq!(after["advice"], json!([]));
    all("remedies").map(|own| own["kind"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn helms_upgrade_fails_reads_until_the_pods_get_time_to_drain() {
    let values = "queryNode: {replicas: 2, resources: {limits: {cpu: 4, memory: 24Gi}}}";
    let dir = imported(values, DATA);
    let planned = plan(&dir, "--stress rolling-restart", 1);
    let upgrade = check(&planned, "rolling-restart");
    assert_eq!(upgrade["today"]["cut_drain_ms"], 30_000);
    assert!(upgrade["course"]["answered_percent"].as_array().unwrap().contains(&json!(0)));
    assert_eq!(planned["advice"][0]["set"], json!(["cluster.grace=5m"]));
    let page = dir.read("out/report.html");
    for part in ["Reads answered during the upgrade", "limit", "terminationGracePeriodSeconds"] {
        assert_has(&page, part);
    }
    assert_eq!(followed(&dir, "--stress rolling-restart"), ["grace"]);
    plan(
        &imported(values, &format!("{DATA} --deployed-by operator")),
        "--stress rolling-restart",
        0,
    );
}

#[test]
fn nodes_are_advised_only_in_a_number_that_passes() {
    let values = "queryNode: {replicas: 4, resources: {limits: {cpu: 4, memory: 9Gi}}}";
    let dir = imported(values, &format!("{DATA} --replicas 2"));
    assert_eq!(followed(&dir, "--stress node-loss"), ["nodes"]);
}

#[test]
fn a_standalone_is_down_while_it_restarts_and_gets_memory_in_place_of_nodes() {
    let values = "cluster: {enabled: false}\nstandalone: {resources: {limits: {memory: 32Gi}}}";
    let dir = imported(values, DATA);
    let planned = plan(&dir, "--stress rolling-restart", 1);
    assert_eq!(check(&planned, "scenario")["passes"], true);
    // Its 13 GB take over three minutes to load again.
    let outage = check(&planned, "rolling-restart")["today"]["longest_outage_ms"].as_u64().unwrap();
    assert!((200_000..300_000).contains(&outage), "{outage}");
    assert_eq!(followed(&dir, "--stress rolling-restart"), ["window"]);
    let run = dir.json("run ours.toml --runs 1 --engine direct", 0);
    assert_eq!(run["results"][0]["runs_without_streaming_nodes"], 0);
    let small = imported(&values.replace("32Gi", "12Gi"), DATA);
    assert_eq!(followed(&small, "--stress scenario"), ["memory"]);
}

#[test]
fn a_buyer_needs_no_nodes_and_gets_a_fleet_that_survives_with_its_price() {
    let dir = TestDir::new();
    dir.run("init --rows 2M --dim 512 --index HNSW -o ours.toml", 0);
    let bought = &plan(&dir, "--stress node-loss,rolling-restart", 0)["advice"][0];
    assert!(bought["size"]["nodes"].as_u64().unwrap() >= 2, "{bought:#}");
    dir.write("prices.csv", "name,cpus,memory,price (EUR/month)\nsmall,2,8GiB,70\n");
    let priced = plan(&dir, "--vary shape --shapes prices.csv --runs 2", 0);
    let events: Vec<_> =
        priced["plans"].as_array().unwrap().iter().map(|own| &own["event"]).collect();
    assert_eq!(events, ["scenario", "node-loss", "rolling-restart"]);
    assert_eq!([&priced["cost"]["currency"], &priced["cost"]["period"]], ["€", "month"]);
    assert_has(&dir.run("report out", 0).stdout, "Cost: €");
}

#[test]
fn a_size_that_nobody_has_given_passes_nothing() {
    let dir = TestDir::new();
    let file = "format = 1; [[collection]]; name = 'text'; rows = 100000; vector_type = 'sparse'; \
                vector_index = 'SPARSE_WAND'";
    dir.write("ours.toml", &file.replace("; ", "\n"));
    let text = dir.run("plan ours.toml --stress scenario", 1).stdout;
    assert!(
        text.starts_with("UNKNOWN") && text.contains("nonzeros") && !text.contains("PASS"),
        "{text}"
    );
    assert!(dir.run("run ours.toml --runs 1 --engine direct", 1).stdout.starts_with("UNKNOWN"));
    plan(&dir, "--stress scenario --set collection.text.nonzeros=80", 0);
}
