//! What a maintainer takes from `explain` and `replay` to a bug report.

use crate::cases::with_case;
use crate::test_dir::{TestDir, assert_has};

#[test]
fn a_comment_stands_alone_and_its_commands_do_what_it_says() {
    let dir = with_case("direct");
    let path = dir.path().display().to_string();
    dir.run(&format!("explain {path}/found.toml --format markdown -o {path}/post/comment.md"), 0);
    let comment = dir.read("post/comment.md");
    assert!(!comment.contains(&path) && !comment.contains("found.toml"), "{comment}");
    for part in [
        "It is cured by `index_order=drop-first`",
        "the drop is rejected",
        "### The rule that broke",
        "internal/querycoordv2/checkers/index_checker.go",
        "](comment.svg)",
        "**Search.**",
    ] {
        assert_has(&comment, part);
    }
    assert_has(&dir.read("post/comment.svg"), "Cured run");

    let reader = TestDir::new();
    let (_, rest) = comment.split_once("```toml\n").unwrap();
    reader.write("case.toml", rest.split_once("```").unwrap().0);
    let commands = comment.lines().filter_map(|line| line.strip_prefix("shardstorm "));
    let expected = [(1, "IDENTICAL"), (0, "NO LONGER FAILING")];
    assert_eq!(commands.clone().count(), expected.len());
    for (command, (code, word)) in commands.zip(expected) {
        assert!(reader.run(&command.replace('\'', ""), code).stdout.starts_with(word), "{command}");
    }
}

#[test]
fn a_cured_run_is_explained_by_where_it_parts_from_the_failing_one() {
    let dir = TestDir::new();
    let line = "explain 51564 --engine direct --set release=any-difference";
    let facts = dir.run(&format!("{line} --format json"), 1).stdout;
    let facts: serde_json::Value = serde_json::from_str(&facts).unwrap();
    let parting = facts["parting"]["text"].as_str().unwrap();
    assert_has(parting, "In the failing run, the scheduler admits a task to release segment");
    assert_has(parting, "In the cured run, the segment checker holds releases back");
    let cure = &facts["cures"][0];
    assert_eq!([&cure["origin"], &cure["confidence"]], ["Fix 1 of report 51564", "holds"]);
    assert_eq!(facts["go_functions"][0]["function"], "filterSegmentInUse");
    assert_has(&dir.run(line, 1).stdout, parting);
}

#[test]
fn an_explanation_replaces_no_case_and_no_other_image() {
    let dir = with_case("direct");
    dir.write("mine.svg", "<svg/>");
    assert_has(&dir.run("explain found.toml -o found.toml", 2).stderr, "would be lost");
    assert_has(
        &dir.run("explain found.toml --format markdown -o mine.md", 2).stderr,
        "`mine.svg` would be lost",
    );
    assert_eq!(dir.read("mine.svg"), "<svg/>");
}

#[test]
fn a_replay_that_passes_has_both_timelines_and_keeps_them_in_a_new_report() {
    let dir = with_case("direct");
    assert_has(
        &dir.run("replay found.toml --profile proposed --out cured", 0).stdout,
        "It holds on 5 runs",
    );
    let report = dir.read("cured/report.html");
    for part in ["Failing run", "Cured run", "The runs part at"] {
        assert_has(&report, part);
    }
    std::fs::remove_file(dir.path().join("cured/report.html")).unwrap();
    dir.run("report cured", 0);
    assert_eq!(dir.read("cured/report.html"), report);
    dir.run("regress cured/cases", 0);
    dir.run("replay cured/cases/replayed.toml --out again", 0);
    assert_has(&dir.read("again/report.html"), "Timeline of the run");
}

#[test]
fn the_page_says_when_a_cure_only_keeps_the_run_from_the_dangerous_state() {
    let dir = TestDir::new();
    for (profile, only_avoids) in [("hardened", true), ("proposed", false)] {
        dir.run(&format!("replay 51564 --engine direct --profile {profile} --out out"), 0);
        let caveat = "It only keeps the run from reaching <code>delegator-ahead</code>";
        assert_eq!(dir.read("out/report.html").contains(caveat), only_avoids, "{profile}");
    }
}

#[test]
fn each_fix_shows_which_one_a_scenario_needs() {
    let dir = TestDir::new();
    let text = dir.run("compare 51564 --each-fix --runs 2 --engine direct --out out", 0).stdout;
    assert_has(&text, "release=any-difference alone: ");
    let text = dir.run("report out --verbose", 0).stdout;
    let of =
        |fix| text.split_once(&format!("\n{fix}\n")).unwrap().1.lines().take(2).collect::<String>();
    assert_has(&of("release=any-difference"), "Cures released-in-use/view-ahead (may be luck)");
    assert_has(
        &of("release=any-difference"),
        "without it: 2 of 2 fail. Has released-in-use/view-ahead",
    );
    assert_has(&of("drop_errors=reported"), "without it: 0 of 2 fail");
    assert_has(&dir.read("out/report.html"), "It may be luck: only 2 of 2 runs");
    assert_has(&dir.run("compare 51564 --each-fix --profiles proposed", 2).stderr, "that differ");
}
