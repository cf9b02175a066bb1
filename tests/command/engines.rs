//! The same services on turmoil and as OS processes.

use serde_json::Value;

use crate::test_dir::{TestDir, assert_has};

const EARLY_RELEASE: &str = "[[workload]]; kind = 'import'; shard = 2
    [[fault]]; kind = 'slow-load'; shard = 2; factor = 1000
    [[workload]]; kind = 'compact'; shard = 1; fraction = 0.5; pick = 'newest'; every = '700ms'; until = '8s'";

/// `tables` has semicolons for line ends.
fn dir_with(tables: &str) -> TestDir {
    let (dir, quick) = (TestDir::new(), include_str!("../fixtures/quick.toml"));
    dir.write("quick.toml", &format!("{quick}\n{}", tables.replace(';', "\n")));
    dir
}

fn signatures(result: &Value) -> Vec<&str> {
    let findings = result["findings"].as_array().unwrap().iter();
    findings.map(|finding| finding["signature"].as_str().unwrap()).collect()
}

/// Exit 0 says that `proposed` is clean.
fn is_found_and_fixed(engine: &str, tables: &str, signature: &str) -> TestDir {
    let dir = dir_with(tables);
    let summary = dir.json(&format!("compare quick.toml --runs 1 --engine {engine} --out out"), 0);
    let old = &summary["results"][0];
    assert!(signatures(old).contains(&signature), "{:?}", signatures(old));
    assert_eq!(old["engine"], engine);
    dir
}

fn case_for(dir: &TestDir, signature: &str) -> String {
    let findings = dir.summary("out")["results"][0]["findings"].as_array().unwrap().clone();
    let found = findings.iter().find(|finding| finding["signature"] == signature).unwrap();
    format!("out/{}", found["case"].as_str().unwrap())
}

const VIEW_AHEAD: &str = "released-in-use/view-ahead";

#[test]
fn turmoil_has_the_early_release_and_replays_it_exactly() {
    let dir = is_found_and_fixed("turmoil", EARLY_RELEASE, VIEW_AHEAD);
    let case = case_for(&dir, VIEW_AHEAD);
    assert_eq!(dir.json(&format!("replay {case}"), 1)["replay"]["outcome"], "identical");
    let moved = dir.json(&format!("replay {case} --engine turmoil-net"), 1);
    assert_eq!(moved["replay"]["outcome"], "another-path");
}

fn processes_have_the_early_release_and_the_simulation_explains_it() {
    let dir = is_found_and_fixed("processes", EARLY_RELEASE, VIEW_AHEAD);
    let case = case_for(&dir, VIEW_AHEAD);
    assert_has(&dir.run(&format!("explain {case}"), 2).stderr, "needs runs that repeat");
    assert_has(&dir.run(&format!("explain {case} --engine turmoil-net"), 0).stdout, "Cured by");
    dir.run(&format!("replay {case} --profile hardened --out cured"), 0);
    assert_has(&dir.read("cured/report.html"), "Timeline of the run");
}

#[test]
fn turmoil_starves_the_drop() {
    is_found_and_fixed(
        "turmoil",
        "[[workload]]; kind = 'replace-index'",
        "not-converged:index-starvation",
    );
}

fn processes_starve_the_drop() {
    is_found_and_fixed(
        "processes",
        "[[workload]]; kind = 'replace-index'",
        "not-converged:index-starvation",
    );
}

const SIGNALS: &str = "[[workload]]; kind = 'import'; every = '1s'; until = '8s'
    [[fault]]; kind = 'pause'; at = '500ms'; for = '500ms'
    [[fault]]; kind = 'crash'; target = 'meta'; at = '2s'; for = '200ms'
    [[fault]]; kind = 'stop'; target = 'coord'; at = '3s'; for = '200ms'
    [[fault]]; kind = 'stop'; target = 'querynode:1'; at = '5s'; for = '1s'";

fn recovers_from(engine: &str, tables: &str, kinds: usize) {
    let line = format!("run quick.toml --runs 1 --recheck 1 --profile hardened --engine {engine}");
    let summary = dir_with(tables).json(&format!("{line} --set run.settle=2m"), 0);
    let result = &summary["results"][0];
    assert_eq!(result["faults"].as_object().unwrap().len(), kinds);
    assert_eq!(result["probes"]["node-draining"], 1);
}

/// These run in real time, and mostly sleep. So they run side by side.
#[test]
fn processes_have_both_bugs_and_recover_from_signals() {
    std::thread::scope(|scope| {
        scope.spawn(processes_have_the_early_release_and_the_simulation_explains_it);
        scope.spawn(processes_starve_the_drop);
        scope.spawn(processes_recover_from_signals);
    });
}

fn processes_recover_from_signals() {
    recovers_from("processes", SIGNALS, 3);
}

#[test]
fn turmoil_repeats_a_run_with_crashes_and_faults_on_links() {
    let links = "[[fault]]; kind = 'partition'; at = '1s'; for = '6s'
        [[fault]]; kind = 'delay'; target = 'coord'; latency = ['5ms', '50ms']";
    recovers_from("turmoil", &format!("{SIGNALS}\n{links}"), 5);
}

#[test]
fn a_fault_that_the_engine_cannot_make_is_refused_by_name() {
    let dir = TestDir::new();
    for (line, part) in [
        ("run chaos --engine turmoil", "cannot make: `loss`, `reset`, a one-way `partition`"),
        ("run partition --engine processes", "`partition`"),
        ("regress conflicting-tasks --engine processes", "`partition`"),
        ("plan steady --vary memory --engine processes", "needs runs that repeat"),
    ] {
        assert_has(&dir.run(line, 2).stderr, part);
    }
    assert!(!dir.path().join("shardstorm-out").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn no_child_outlives_a_killed_rig_even_if_it_is_frozen() {
    /// A process's state and its parent.
    fn status(pid: &str) -> Option<(char, u32)> {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        Some((fields.next()?.chars().next()?, fields.next()?.parse().ok()?))
    }
    fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
        (0..1200).find_map(|_| {
            std::thread::sleep(std::time::Duration::from_millis(50));
            look()
        })
    }

    let dir = dir_with("[[fault]]; kind = 'pause'");
    let line = "run quick.toml --runs 1 --engine processes --set run.duration=10m";
    let mut rig = dir.command(line).spawn().unwrap();
    let children = eventually(|| {
        let all = std::fs::read_dir("/proc").unwrap().flatten();
        let pids = all.map(|entry| entry.file_name().to_string_lossy().into_owned());
        let own =
            pids.filter(|pid| status(pid).is_some_and(|s| s.1 == rig.id())).collect::<Vec<_>>();
        own.iter().any(|pid| status(pid).is_some_and(|s| s.0 == 'T')).then_some(own)
    });
    rig.kill().unwrap();
    rig.wait().unwrap();
    let children = children.expect("a child is frozen");
    assert_eq!(children.len(), 5);
    let is_dead = |pid: &String| status(pid).is_none_or(|(state, _)| state == 'Z');
    assert!(eventually(|| children.iter().all(is_dead).then_some(())).is_some());
}
