//! `plan` against arithmetic, and `import` into a run.

use serde_json::{Value, json};

use crate::test_dir::{TestDir, assert_has};

const MIB: f64 = 1_048_576.0;

/// With 512 MiB of base memory on each node, and loads that reserve just their size.
fn dir_with(cluster: &str, collection: &str) -> TestDir {
    let dir = TestDir::new();
    let file = format!(
        "format = 1; [run]; duration = '40s'; [cluster]; load_peak = 1; load_speed = '2GB/s'; {cluster}; \
         [[collection]]; shards = 1; segment_size = '256MiB'; {collection}"
    );
    dir.write("sized.toml", &file.replace("; ", "\n"));
    dir
}

fn plan(dir: &TestDir, options: &str, code: i32) -> Value {
    dir.json(&format!("plan sized.toml --within 2m --runs 3 --out out {options}"), code)
}

#[track_caller]
fn assert_needs(plan: &Value, data_mib: f64) {
    let ratio = plan["memory_bytes"].as_f64().unwrap() / ((512.0 + data_mib) / 0.9 * MIB);
    assert!((1.0..1.03).contains(&ratio), "{ratio} in {plan:#}");
}

#[test]
fn one_node_holds_its_data_twice_in_a_full_compaction_and_has_a_witness() {
    let dir = dir_with("nodes = 1", "segments = 8");
    let planned = plan(&dir, "--vary memory --stress compact-all", 0);
    let [alone, compacting] = [0, 1].map(|index| &planned["plans"][index]);
    assert_needs(alone, 2048.0);
    assert_needs(compacting, 4096.0);
    assert_eq!([&compacting["event"], &compacting["profile"]], ["compact-all", "milvus-2.6"]);
    assert!((compacting["failure_bound"].as_f64().unwrap() - 0.7076).abs() < 1e-3);
    let replayed = dir
        .run(&format!("replay --verbose out/{}", compacting["witness"].as_str().unwrap()), 1)
        .stdout;
    assert!(
        replayed.starts_with("IDENTICAL") && replayed.contains("capacity-deadlock"),
        "{replayed}"
    );
    assert_eq!([&planned["engine"], &compacting["confirmed_on"]], ["direct", "turmoil-net"]);
    assert_has(&replayed, "rests on the engine turmoil-net");
    assert_eq!(compacting["fullest_node"]["retained"], 2048_u64 << 20);
    assert_eq!(dir.read("out/plan.csv").lines().count(), 3);
    let report = dir.read("out/report.html");
    assert_has(&report, ", confirmed on turmoil-net: see cases/");
    std::fs::remove_file(dir.path().join("out/report.html")).unwrap();
    assert_has(&dir.run("report out", 0).stdout, "sized needs 1 node of 5");
    assert_eq!(dir.read("out/report.html"), report);
}

#[test]
fn the_nodes_that_are_left_share_the_data_of_a_lost_one() {
    let dir = dir_with("nodes = 4; memory = '2200MiB'", "segments = 12");
    let planned = plan(&dir, "--vary memory --stress node-loss", 0);
    assert_needs(&planned["plans"][1], 4.0 * 256.0);
    let today = &planned["plans"][1]["today"];
    assert!(
        today["passed"] == today["runs"] && today["outage_s"].as_u64().unwrap() >= 10,
        "{today}"
    );
    // A node has room for five segments, so three hold them and a fourth may be lost.
    let counted = plan(&dir, "--vary nodes --stress node-loss", 0);
    assert_eq!([&counted["plans"][0]["nodes"], &counted["plans"][1]["nodes"]], [3, 4]);
}

#[test]
fn mapped_data_takes_disk_in_place_of_memory() {
    let dir = dir_with("nodes = 1; disk = '2GiB'", "segments = 8; resident_fraction = 0.25");
    assert_needs(&plan(&dir, "--vary memory", 0)["plans"][0], 512.0);
    let full = plan(&dir, "--vary memory --set cluster.disk=1.5GiB", 1);
    assert_eq!(full["plans"][0].get("memory_bytes"), Some(&Value::Null));
    assert_eq!(plan(&dir, "--vary nodes --set cluster.disk=1.5GiB", 0)["plans"][0]["nodes"], 2);
}

#[test]
fn no_number_of_nodes_outruns_the_storage_that_they_share() {
    let dir = dir_with("nodes = 2; storage_speed = '100MiB/s'", "segments = 8");
    let slowest = |options| {
        let summary = dir.json(
            &format!("run sized.toml --runs 1 --engine direct --set run.start=cold {options}"),
            0,
        );
        summary["results"][0]["convergence_ms"]["max"].as_u64().unwrap()
    };
    assert!(slowest("--set cluster.nodes=8") >= 20_480);
    assert!(slowest("--set cluster.storage_speed=10GB/s") < 10_000);
}

#[test]
fn the_smallest_of_uneven_nodes_decides_and_only_its_pool_changes() {
    let pools = "[[cluster.pool]]; name = 'big'; nodes = 1; [[cluster.pool]]; name = 'small'; nodes = 1; memory = '1GiB'";
    let dir = dir_with(pools, "segments = 8");
    let planned = plan(&dir, "--vary memory --pool small", 0);
    assert_needs(&planned["plans"][0], 1024.0);
    // Placement ignores memory, so only the luck of a retry puts the rest on the big node.
    assert_eq!(planned["plans"][0]["today"]["finding"], "not-converged:bad-placement");
    assert_has(&dir.run("plan sized.toml --vary nodes --pool tiny", 2).stderr, "no pool `tiny`");
}

#[test]
fn a_defect_that_no_capacity_cures_is_shown_apart() {
    let starving =
        "segments = 4; indexes = [{ size = '1KiB' }]; [[workload]]; kind = 'replace-index'";
    let planned =
        plan(&dir_with("nodes = 1", starving), "--vary memory --profiles milvus-2.6,proposed", 1);
    assert_eq!(planned["plans"][0]["other_findings"][0], "not-converged:index-starvation");
    assert_eq!(planned["plans"][1]["other_findings"], json!([]));
    assert_needs(&planned["plans"][0], 1024.0);
}

#[test]
fn a_run_that_a_defect_ends_before_its_later_peaks_passes_no_size() {
    let starving = "segments = 4; indexes = [{ size = '1KiB' }]; [[workload]]; kind = 'replace-index'; \
         [[workload]]; kind = 'compact'; fraction = 1.0; at = '5m'";
    let dir = dir_with("nodes = 1", starving);
    dir.write("sized.toml", &dir.read("sized.toml").replace("'40s'", "'6m'"));
    let planned = plan(&dir, "--vary memory", 1);
    let answer = &planned["plans"][0];
    assert_eq!(answer.get("memory_bytes"), Some(&Value::Null));
    assert_eq!(planned["checks"][0]["passes"], false);
    assert_eq!(answer["ended_by"], "not-converged:index-starvation");
    assert_has(&dir.run("report out", 0).stdout, "is inconclusive");
}

#[test]
fn todays_size_is_checked_against_each_event_in_an_operators_words() {
    let dir = dir_with("nodes = 4; memory = '2GiB'", "segments = 8; replicas = 2");
    let text = dir.run("plan sized.toml --within 2m --out out", 1).stdout;
    assert!(
        text.starts_with("FAIL: On today's 4 nodes of 2 GiB, sized fails: node-loss."),
        "{text}"
    );
    assert_has(&text, "FAIL node-loss: Reads survive on the other replica, but");
    assert_has(&text, "Advice: Add one QueryNode, for 5 in all.");
    assert_has(&text, "PASS rolling-restart");
    assert_has(&text, "NOTE compact-all");
    assert_eq!(dir.run("report out", 0).stdout, text);
    let some = dir.run("plan sized.toml --within 2m --stress cold-start --out out", 0).stdout;
    assert_has(&some, "Not run: node-loss, rolling-restart, compact-10, compact-all.");
    let planned = plan(&dir, "--estimate", 0);
    assert_eq!(planned["estimate"]["data_bytes"], 2048_u64 << 20);
    assert_eq!(planned["estimate"]["events"][1]["nodes"], 5);
    assert_eq!(planned["checks"], json!([]));
}

#[test]
fn the_data_can_grow_until_it_fills_the_node_and_a_stated_growth_is_planned_for() {
    let dir = dir_with("nodes = 1; memory = '3983MiB'", "segments = 8");
    let growth = plan(&dir, "--vary data", 0)["growth"].as_f64().unwrap();
    assert!((0.46..=0.5005).contains(&growth), "{growth}");
    assert_needs(&plan(&dir, "--vary memory --growth 25%", 0)["plans"][0], 2560.0);
    assert_has(&dir.run("plan sized.toml --growth 25", 2).stderr, "such as 30%");
}

#[test]
fn the_cheapest_fleet_is_not_that_of_the_cheapest_machine() {
    let dir = dir_with("nodes = 2", "segments = 12");
    let shapes = "name,cpus,memory,price\ntiny,1,256MiB,0.1\nsmall,2,1500MiB,1\nmid,4,2600MiB,1.75\nhuge,8,64GiB,9";
    dir.write("shapes.csv", shapes);
    let planned = plan(&dir, "--vary shape --shapes shapes.csv --stress scenario", 0);
    assert!(planned["shape"] == "mid" && planned["price"] == 3.5, "{planned:#}");
    assert_eq!(planned["plans"].as_array().unwrap().len(), 1);
    dir.write("shapes.csv", "name,cpus,memory,price\ntiny,1,256MiB,0.1");
    assert!(plan(&dir, "--vary shape --shapes shapes.csv", 1)["shape"].is_null());
}

#[test]
fn tuning_finds_the_cure_of_a_load_storm_and_nothing_for_a_healthy_cluster() {
    let dir = dir_with("nodes = 2", "segments = 4");
    let tuned = dir.json("plan load-storm --tune --out out", 1);
    assert_eq!(tuned["tuning"]["changes"][0]["key"], "queryCoord.queryNodeTaskParallelismFactor");
    let imported = dir.run("import out/user.yaml -o tuned.toml", 0).stdout;
    assert!(dir.read("tuned.toml").contains("ParallelismFactor\" = 1"), "{imported}");
    assert_eq!(plan(&dir, "--tune", 0)["tuning"]["changes"], json!([]));
}

#[test]
fn a_plan_is_resumed_only_by_the_same_question() {
    let dir = dir_with("nodes = 1", "segments = 4");
    let whole = plan(&dir, "--vary memory", 0);
    assert_eq!(plan(&dir, "--vary memory --resume", 0)["plans"], whole["plans"]);
    let other = dir.run("plan sized.toml --vary memory --growth 5% --resume --out out", 2).stderr;
    assert_has(&other, "not the one that wrote");
}

#[test]
fn init_writes_a_scenario_that_can_be_planned_and_spares_an_edited_one() {
    let dir = TestDir::new();
    let init =
        "init --rows 2M --dim 128 --index hnsw --nodes 4 --memory 16GiB --replicas 2 -o ours.toml";
    dir.run(init, 0);
    let planned = dir.json("plan ours.toml --runs 1 --out out", 0);
    assert!(planned["streaming"]["least_nodes"] == 2 && planned["checks"][5]["passes"] == true);
    dir.write("ours.toml", &(dir.read("ours.toml") + "# Mine.\n"));
    assert_has(&dir.run(init, 2).stderr, "has been edited");
}

#[test]
fn a_workload_that_never_fires_is_refused() {
    let dir =
        dir_with("nodes = 1", "segments = 2; [[workload]]; kind = 'import'; when = 'partial-drop'");
    assert_has(&dir.run("plan sized.toml --vary nodes --runs 1", 2).stderr, "never took effect");
}

#[test]
fn an_imported_cluster_begins_with_its_own_placement() {
    let dir = TestDir::new();
    let dump = concat!(env!("CARGO_MANIFEST_DIR"), "/import/tests/import/synthetic");
    assert!(dir.command("import -o ours.toml").arg(dump).output().unwrap().status.success());
    let found = dir.json(
        "run ours.toml --engine direct --until load-began --set run.duration=1m --out out",
        0,
    );
    let case = found["results"][0]["until"]["reached"]["case"].as_str().unwrap();
    dir.run(&format!("replay out/{case} --trace events.jsonl"), 0);
    let events = dir.read("events.jsonl");
    let loads = events.lines().filter(|line| line.contains("segment-loaded")).take(12);
    let hosts = loads
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["host"].clone())
        .collect::<Vec<_>>();
    let held = [1, 2, 3, 4]
        .map(|number| hosts.iter().filter(|host| **host == format!("querynode:{number}")).count());
    assert_eq!(held, [5, 1, 5, 1]);

    dir.write("values.yaml", "queryNode: {replicas: 2}");
    dir.run("import values.yaml -o ours.toml", 0);
    assert_has(&dir.run("plan ours.toml --vary memory", 2).stderr, "is a placeholder");
    assert_has(
        &dir.run("import values.yaml -o small.toml", 2).stderr,
        "`small.toml` would be lost",
    );
}
