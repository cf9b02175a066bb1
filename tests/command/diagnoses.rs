//! From logs to a cause, a scenario and a remedy.

use serde_json::{Value, json};

use crate::test_dir::{TestDir, assert_has};

const LOG: &str = r#"[pod/hidden-querynode-0/querynode] [2026/05/06 07:00:00.000 +00:00] [INFO] [proxy/impl.go:1] [search] [expr="mail == 'hidden'"]
[pod/hidden-mixcoord-0/mixcoord] [2026/05/06 07:00:09.000 +00:00] [WARN] [task/executor.go:1] ["failed to load segment"] [collectionID=5] [channel=hidden-dml_0_5v0] [segmentID=8] [node=2] [key=hidden] [error="hidden: OOM if load, maxSegmentSize = 300 MB, memUsage = 3500 MB, predictMemUsage = 3800 MB, totalMem = 4096 MB thresholdFactor = 0.900000"]
"#;

fn with_log() -> TestDir {
    let dir = TestDir::new();
    dir.write("private.log", LOG);
    dir
}

#[test]
fn the_exit_code_tells_a_cause_from_health_and_from_no_log() {
    let dir = with_log();
    let found = dir.json("diagnose private.log", 1);
    assert_eq!(
        (&found["causes"][0]["evidence"], &found["reproduced"]),
        (&json!("stated"), &Value::Null)
    );
    assert_eq!(found["causes"][0]["lines"][0]["line"], 2);
    dir.write("quiet.log", LOG.lines().next().unwrap());
    assert_has(&dir.run("diagnose quiet.log -o none.toml", 0).stdout, "nothing wrong");
    assert!(!dir.path().join("none.toml").exists());
    assert_has(&dir.run("diagnose small.toml", 2).stderr, "no line of Milvus's in `small.toml`");
    assert_has(&dir.run("diagnose lost.log", 2).stderr, "cannot read `lost.log`");
    assert_has(&dir.run("explain private.log", 2).stderr, "shardstorm diagnose");
}

#[test]
fn the_scenario_fails_its_remedy_passes_and_nothing_private_is_copied() {
    let dir = with_log();
    let printed = dir.run("diagnose private.log -o incident.toml --out out", 1);
    insta::assert_snapshot!(printed.stdout);
    assert!(printed.stdout.lines().count() + printed.stderr.lines().count() <= 25);
    let (summary, page) = (dir.summary("out"), dir.read("out/report.html"));
    assert_eq!(summary["reproduced"], true);
    assert_eq!(page.matches("class=\"timeline\"").count(), 2);
    for text in [&page, &dir.read("incident.toml")] {
        assert!(
            !text.contains("hidden-") && !text.contains("mail") && !text.contains("private.log")
        );
    }
    dir.run("run incident.toml --runs 2", 1);
    dir.run(
        &format!(
            "run incident.toml --runs 2 --set {}",
            summary["advice"][0]["set"][0].as_str().unwrap()
        ),
        0,
    );
    let case = summary["scenario"]["saved"]["case"].as_str().unwrap();
    assert_has(&dir.run(&format!("replay out/{case}"), 1).stdout, "insufficient-capacity");
    std::fs::remove_file(dir.path().join("out/report.html")).unwrap();
    dir.run("report out", 0);
    assert_eq!(dir.read("out/report.html"), page);
    // Its own outputs quote Milvus, and are not taken for logs.
    assert_eq!(dir.json("diagnose .", 1)["logs"]["files"], 1);
}

#[test]
fn a_deployment_file_gives_what_the_logs_lack() {
    let dir = with_log();
    let values = "image:\n  all:\n    tag: v2.5.27\nqueryNode:\n  replicas: 3\n  resources:\n    limits:\n      memory: 8Gi\n";
    dir.write("values.yaml", values);
    let found = dir.json("diagnose private.log values.yaml -o incident.toml", 1);
    assert_eq!((&found["milvus_version"], &found["reproduced"]), (&json!("2.5.27"), &json!(true)));
    // The log has the memory that the node had then.
    assert_has(&dir.read("incident.toml"), "nodes = 3\nmemory = \"4GiB\"\n");
    assert_eq!(found["advice"][0]["set"], json!(["cluster.nodes=4"]));
}

#[test]
fn a_cause_outside_the_model_gets_a_sentence_and_a_log_is_never_replaced() {
    let dir = with_log();
    dir.write("gone.log", &LOG.replace("OOM if load", "NoSuchKey"));
    assert_has(
        &dir.run("diagnose gone.log -o incident.toml --out out", 1).stdout,
        "No scenario was written",
    );
    assert_eq!(dir.summary("out")["reproduced"], false);
    assert!(!dir.path().join("incident.toml").exists());
    dir.run("diagnose private.log -o private.log", 2);
    assert_eq!(dir.read("private.log"), LOG);
}
