//! `--engine milvus`. The tests that run it are skipped without `SHARDSTORM_MILVUS`.

use std::io::Write;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};

use crate::test_dir::{TestDir, assert_has, printed};

const SHORT: &str = "format = 1
    [cluster]; nodes = 2
    [[collection]]; shards = 1; segments = 2; segment_size = '256KiB'
    [milvus]; 'queryCoord.UpdateNextTargetInterval' = 8; 'queryCoord.checkIndexInterval' = 1000
    [run]; duration = '20s'; read_every = '100ms'
    [[workload]]; kind = 'rolling-restart'; at = '1s'";

/// `None` if the test is to be skipped.
fn dir_for(test: &str) -> Option<TestDir> {
    if std::env::var_os("SHARDSTORM_MILVUS").is_none() {
        // The test harness would hide what `eprintln!` prints.
        let _ = writeln!(std::io::stderr(), "SKIPPED {test}: SHARDSTORM_MILVUS is not set");
        return None;
    }
    let dir = TestDir::new();
    dir.write("short.toml", &SHORT.replace("; ", "\n"));
    Some(dir)
}

#[test]
fn what_real_milvus_cannot_run_is_refused_before_it_starts() {
    let dir = TestDir::new();
    for (line, words) in [
        ("run partition --engine milvus", "`partition`"),
        ("run production-25 --engine milvus", "to spare"),
        ("run small-steady --engine milvus --profile proposed", "--profile milvus-2.3"),
        ("run small-steady --engine milvus --milvus nowhere", "`nowhere` has no `milvus/milvus`"),
        ("run small-steady --milvus nowhere", "--engine milvus"),
        ("replay released-in-use-view-ahead --engine milvus", "--profile milvus-2.3"),
        ("compare small-steady --engine milvus", "only `run`, `replay` and `calibrate`"),
        ("regress --engine milvus", "only `run`, `replay` and `calibrate`"),
        ("nightly --engine milvus", "runs that repeat"),
        ("calibrate", "SHARDSTORM_MILVUS"),
    ] {
        assert_has(&printed(dir.command(line).env_remove("SHARDSTORM_MILVUS"), 2).stderr, words);
    }
    assert!(!dir.path().join("shardstorm-out").exists());
}

#[test]
fn the_agent_does_nothing_outside_its_namespaces() {
    assert_has(&TestDir::new().run("milvus-agent", 1).stdout, "only in namespaces");
}

#[test]
fn a_real_rolling_restart_unsubscribes_a_delegator_before_its_successor_can_serve() {
    let Some(dir) = dir_for("a real rolling restart") else { return };
    // It is a race in real time. Now and then the observer's pass falls between the watch and the
    // unsubscription, and then the successor serves in time.
    let line = "run short.toml --engine milvus --out out";
    let mut runs = (0..4).map(|_| (dir.command(line).output().unwrap(), dir.summary("out")));
    let (output, summary) = runs
        .find(|(_, summary)| summary["results"][0]["checks"]["needless-outage"] == 1)
        .expect("one of four runs has the outage");
    assert_eq!(output.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&output.stdout), "Not checked on this engine");
    let result = &summary["results"][0];
    assert_eq!((&result["engine"], &result["profile"]), (&"milvus".into(), &"milvus-2.3".into()));
    assert!(result["unchecked"].as_array().unwrap().contains(&"oom-kill".into()));
    assert!(result["checks"]["not-converged"].is_null(), "{}", result["findings"]);
    assert!(
        result["reads"]["ok"].as_u64() > Some(0)
            && result["tasks"]["move_channel"].as_u64() > Some(0)
    );
    assert_eq!(result["drain_ms"]["count"], 2);
    assert_has(&dir.read("out/report.html"), "Timeline of the run");
}

/// Each of the process's descendants, with its command line.
fn descendants(of: u32) -> Vec<(u32, String)> {
    let threads = fs::read_dir(format!("/proc/{of}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|own| fs::read_to_string(own.path().join("children")).ok()).collect();
    let with_own = |child: u32| {
        let command = fs::read_to_string(format!("/proc/{child}/cmdline")).unwrap_or_default();
        [vec![(child, command)], descendants(child)].concat()
    };
    lists.split_whitespace().flat_map(|child| with_own(child.parse().unwrap())).collect()
}

/// Returns once a QueryNode has been started.
fn start(dir: &TestDir) -> (Child, Vec<(u32, String)>) {
    let mut rig = dir
        .command("run short.toml --engine milvus --out out")
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    loop {
        let all = descendants(rig.id());
        if all.iter().any(|(_, command)| command.contains("querynode")) {
            return (rig, all);
        }
        assert_eq!(rig.try_wait().unwrap(), None);
        thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn a_bystander_that_dies_is_a_failure_of_the_rig_and_no_finding() {
    let Some(dir) = dir_for("a dying bystander") else { return };
    let (rig, all) = start(&dir);
    let (etcd, _) = all.iter().find(|(_, command)| command.contains("bin/etcd")).unwrap();
    let interfaces = fs::read_to_string(format!("/proc/{etcd}/net/dev")).unwrap();
    assert_eq!(interfaces.matches(':').count(), 1, "{interfaces}");
    kill_process(Pid::from_raw(*etcd as i32).unwrap(), Signal::KILL).unwrap();
    let ended = rig.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(3));
    assert_has(&String::from_utf8(ended.stderr).unwrap(), "etcd ended");
    assert_eq!(dir.summary("out")["results"][0]["runs"], 0);
}

#[test]
fn no_process_outlives_a_rig_that_is_killed() {
    let Some(dir) = dir_for("a killed rig") else { return };
    let (mut rig, all) = start(&dir);
    rig.kill().and_then(|()| rig.wait()).unwrap();
    // A process that waits to be reaped no longer has a program.
    let is_left = |(pid, _): &(u32, String)| Path::new(&format!("/proc/{pid}/exe")).exists();
    for _ in 0..1200 {
        if !all.iter().any(is_left) {
            return;
        }
        thread::sleep(Duration::from_millis(50));
    }
    panic!("{:?}", all.iter().filter(|each| is_left(each)).collect::<Vec<_>>());
}
