//! `nightly`. Each night also checks the built-in cases, so there are few of them here.

use crate::desk::{Desk, assert_has};

const KNOWN: &str = "[[known]]\nsignature = 'not-converged:index-starvation'\n\
    reason = 'waits for a release'\nexpires = 9999-01-01\nmax_rate = 1\n";

#[test]
fn a_new_finding_fails_the_night_until_it_is_known() {
    let desk = Desk::new();
    let scenario = desk.run("show index-starvation", 0).stdout;
    desk.write("mine.toml", scenario.split("[[expect]]").next().unwrap());
    desk.write("known.toml", KNOWN);
    let night =
        desk.run("nightly mine.toml --runs 2 --set collection.docs.segments=2 --out first", 1);
    assert!(
        night.stdout.starts_with("FAIL: 1 new finding in 2 runs of 1 scenario"),
        "{}",
        night.stdout
    );
    let first = desk.summary("first");
    assert_has(&night.stderr, &format!("--first-seed {}", first["request"]["seeds"]["first"]));
    let group = &first["night"]["groups"][0];
    assert_eq!([&group["status"], &group["shrunk"]], ["new", "fully"]);
    desk.run(&format!("regress first/{}", group["case"].as_str().unwrap()), 0);
    assert_has(&desk.read("first/junit.xml"), "<failure");

    // A merge of one part judges it again.
    let second = desk
        .json("merge first --known known.toml --baseline first --fail-on drift --out second", 0);
    assert_eq!(second["results"][0]["findings"][0]["status"], "known");
    assert_eq!(second["night"]["groups"][0]["case"], group["case"]);
    assert_has(&desk.read("second/summary.md"), "No percentile moved");
}

#[test]
fn a_teams_stale_case_and_a_bug_that_is_no_longer_found_fail_the_night() {
    let desk = Desk::new();
    let case = include_str!("../fixtures/format-1/case.toml");
    std::fs::create_dir(desk.path().join("ours")).unwrap();
    desk.write("ours/stale.toml", &case.replace("\"behind-current\"", "\"any-difference\""));
    desk.write("blind.toml", &desk.read("small.toml").replace("600MiB", "8GiB"));
    let summary = desk.json("nightly blind.toml --runs 20 --first-seed 0 --cases ours", 1);
    let alarms = summary["night"]["alarms"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(alarms.iter().map(|alarm| &alarm["topic"])),
        ["saved-case", "expectation"]
    );
}
