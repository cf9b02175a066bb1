//! `run`, `compare` and the commands that only print.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::test_dir::{Printed, TestDir, assert_has, printed};

#[test]
fn a_healthy_run_passes_and_writes_its_summary() {
    let dir = TestDir::new();
    let Printed { stdout, stderr } = dir.run("run small.toml --runs 2 --recheck 1", 0);
    assert!(
        stdout.starts_with(
            "PASS: small under milvus-2.6 has no finding in 2 runs. Longest outage: none.\n"
        ),
        "{stdout}"
    );
    assert_has(&stdout, "not Milvus's binaries");
    assert_has(&stderr, "report.html");
    for file in ["report.html", "junit.xml", "histograms.hlog", "summary.md", "cases"] {
        assert!(dir.path().join("shardstorm-out/0001").join(file).exists(), "{file}");
    }
    let summary: Value =
        serde_json::from_str(&dir.read("shardstorm-out/0001/summary.json")).unwrap();
    assert_eq!((&summary["verdict"], &summary["partial"]), (&json!("pass"), &json!(false)));
    let result = &summary["results"][0];
    assert_eq!(
        [&result["runs"], &result["rechecked_runs"], &result["faults"]["slow-load"]],
        [2, 2, 2]
    );
    assert_eq!(result["warnings"], json!([]));
}

#[test]
fn json_prints_the_file_and_nothing_else() {
    let dir = TestDir::new();
    let stdout = dir.run("run small.toml --seed 9 --json --out a/b", 0).stdout;
    assert_eq!(stdout, dir.read("a/b/summary.json"));
}

#[test]
fn a_finding_exits_1_and_its_commands_find_it_again() {
    is_found_again("", json!("turmoil-net"));
    is_found_again("--engine direct", Value::Null);
}

fn is_found_again(engine: &str, confirmed_on: Value) {
    let dir = TestDir::new();
    let line = format!(
        "run small.toml --profile proposed --set cluster.memory=600Mi --first-seed 5 --runs 2 {engine}"
    );
    let stdout = dir.run(&format!("{line} --out first --verbose"), 1).stdout;
    assert!(stdout.starts_with("FAIL: "), "{stdout}");
    let first: Value = serde_json::from_str(&dir.read("first/summary.json")).unwrap();
    let first = &first["results"][0]["findings"][0];
    assert_eq!([&first["check"], &first["status"]], ["not-converged", "expected"]);
    assert_eq!([&first["runs"], &first["first_seed"]], [2, 5]);
    assert_eq!(first.get("confirmed_on"), Some(&confirmed_on));
    let (stdout, next) = stdout.split_once("Next, ").unwrap();
    assert_has(next, "shardstorm explain first/cases/");
    let commands =
        stdout.lines().filter_map(|line| line.strip_prefix("  shardstorm ")).collect::<Vec<_>>();
    assert!(commands[0].starts_with("replay first/cases/") && commands[1].starts_with("run "));
    for command in commands {
        let again = dir.json(&command.replace('\'', ""), 1);
        assert_eq!(again["results"][0]["findings"][0]["first_digest"], first["first_digest"]);
    }
}

#[test]
fn results_do_not_depend_on_jobs_or_on_the_other_profiles() {
    let dir = TestDir::new();
    let compared = dir.json("compare small.toml --engine direct --runs 12 --jobs 3", 0);
    for (index, profile) in ["milvus-2.6", "proposed"].into_iter().enumerate() {
        let alone = dir.json(
            &format!("run small.toml --engine direct --runs 12 --jobs 1 --profile {profile}"),
            0,
        );
        assert_eq!(alone["results"][0], compared["results"][index]);
    }
}

#[test]
fn logs_carry_the_seed_and_host_and_change_no_result() {
    let dir = TestDir::new();
    let line = "run small.toml --seed 7";
    let logged = printed(dir.command(&format!("{line} --json")).env("RUST_LOG", "debug"), 0);
    let first = logged.stderr.lines().next().unwrap();
    assert!(first.starts_with("DEBUG run{seed=7 ") && first.contains("host="), "{first}");
    let summary: Value = serde_json::from_str(&logged.stdout).unwrap();
    assert_eq!(summary["results"], dir.json(line, 0)["results"]);
}

#[test]
fn a_fault_that_never_strikes_gets_a_warning() {
    let stdout = TestDir::new()
        .run("run small.toml --engine direct --runs 1 --set fault.1.when=partial-drop", 0)
        .stdout;
    assert_has(&stdout, "warning: [[fault]] 1 (slow-load, line 28) never took effect");
}

#[test]
fn bad_input_exits_2_before_anything_is_written() {
    let dir = TestDir::new();
    dir.write("typo.toml", &dir.read("small.toml").replace("nodes = 2", "ndoes = 2"));
    for (line, message) in [
        ("run typo.toml", "typo.toml:6:1"),
        ("run stedy", "did you mean `steady`?"),
        ("run absent.toml", "cannot read `absent.toml`"),
        ("run small.toml --profile propsed", "did you mean `proposed`?"),
        ("run small.toml --set bugs=all-ready", "did you mean `all-ready-gate`?"),
        ("run small.toml --set cluster.memory=8s", "--set cluster.memory=8s"),
        ("run small.toml --set nodes", "PATH=VALUE"),
        ("run small.toml --engine process", "did you mean `processes`?"),
        ("run small.toml --runs 0", "--runs"),
        ("run small.toml --recheck 2", "from 0 to 1"),
        ("run small.toml --seed 1 --runs 5", "cannot be used with"),
        ("run small.toml --part 3/2", "I from 1 to N"),
        ("run small.toml --until hand-off", "did you mean `handoff`?"),
        ("nightly small.toml --part 1/2", "needs --first-seed"),
        ("nightly small.toml --budget 2", "a time with a unit"),
        ("nightly small.toml --known typo.toml", "`typo.toml` is not a list of known findings"),
        ("nightly small.toml --baseline absent", "`absent` is not a folder"),
        ("nightly small.toml ./small.toml", "both called `small`"),
        ("replay small.toml", "it seems to be a scenario"),
        ("regress absent", "cannot read `absent`"),
        ("report absent", "`absent` is not a folder"),
        ("run small.toml --first-seed 18446744073709551615", "the largest seed"),
    ] {
        let Printed { stdout, stderr } = dir.run(line, 2);
        assert_has(&stderr, message);
        assert_eq!(stdout, "");
    }
    assert!(!dir.path().join("shardstorm-out").exists());
}

#[test]
fn an_option_reads_a_number_as_a_table_does_or_says_why_not() {
    let dir = TestDir::new();
    let init = "init --dim 1,024 --index FLAT --nodes 2 -o ours.toml";
    for (options, expected) in [
        ("--rows 300.000 --memory 8GiB", "rows = 300000\ndim = 1024\n"),
        ("--rows 2,5M --memory 8GiB", "rows = 2500000\n"),
        ("--rows 1k --memory 1,5GiB", "memory = \"1536MiB\""),
    ] {
        dir.run(&format!("{init} {options}"), 0);
        assert_has(&dir.read("ours.toml"), expected);
    }
    for (options, cause) in [
        ("--rows 2,500k --memory 8GiB", "a decimal mark or a thousands mark"),
        ("--rows 2.5 --memory 8GiB", "not a whole number"),
        ("--rows 1k --memory 16.384MiB", "a decimal mark or a thousands mark"),
        ("--rows 1k --memory 8GiB --cpus 2.000", "a decimal mark or a thousands mark"),
        ("--rows 1k --memory 16", "has no unit"),
    ] {
        assert_has(&dir.run(&format!("{init} {options}"), 2).stderr, cause);
    }
}

#[test]
fn an_override_that_adds_streaming_nodes_says_so() {
    let dir = TestDir::new();
    let line = "plan steady --estimate --set collection.*.replicas=3";
    assert_has(&dir.run(line, 0).stderr, "--set gives `steady` 1 more");
}

#[test]
fn an_occupied_or_unwritable_folder_is_refused_before_the_work() {
    let dir = TestDir::new();
    let endless = "run small.toml --runs 1000000000";
    assert_has(&dir.run(&format!("{endless} --out ."), 2).stderr, "reads `./small.toml`");
    assert_has(&dir.run(&format!("{endless} --out small.toml/in"), 3).stderr, "cannot write");
}

#[test]
fn a_scenarios_name_steers_neither_a_path_nor_the_terminal() {
    let dir = TestDir::new();
    dir.write("odd.toml", &dir.read("small.toml").replace("\"small\"", r#""../x\u001b[2J""#));
    let stdout = dir.run("run odd.toml --runs 1", 0).stdout;
    assert_has(&stdout, r"../x\u{1b}[2J");
    assert_has(&dir.read("shardstorm-out/0001/summary.json"), r"../x\u001b[2J");
}

#[test]
fn no_color_turns_styles_off() {
    let dir = TestDir::new();
    let list = |no_color| {
        printed(dir.command("list").env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color), 0).stdout
    };
    assert!(list("").contains('\x1b') && !list("1").contains('\x1b'));
}

#[test]
fn list_names_each_kind_of_thing() {
    let stdout = TestDir::new().run("list", 0).stdout;
    for name in
        ["steady", "milvus-2.6", "any-difference", "slow-load", "oom-kill", "versions-split"]
    {
        assert_has(&stdout, name);
    }
}

#[test]
fn a_shown_scenario_is_valid_and_validate_goes_on_past_a_bad_file() {
    let dir = TestDir::new();
    dir.write("copy.toml", &dir.run("show steady", 0).stdout);
    dir.write("newer.toml", "format = 3");
    assert_eq!(dir.run("validate copy.toml small.toml", 0).stdout.lines().count(), 2);
    let Printed { stdout, stderr } = dir.run("validate newer.toml copy.toml", 2);
    assert_eq!(stdout, "copy.toml: valid\n");
    assert_has(&stderr, "newer.toml:1");
}

#[test]
fn every_help_has_an_example() {
    let dir = TestDir::new();
    for command in
        " run compare nightly merge report replay shrink explain promote regress plan import list show validate"
            .split(' ')
    {
        let help = dir.run(&format!("{command} --help"), 0).stdout;
        assert_has(&help, &format!("Example:\n  shardstorm {command}"));
    }
}

#[test]
fn a_closed_pipe_keeps_the_verdict() {
    let dir = TestDir::new();
    for (line, code) in
        [("list", 0), ("run small.toml --engine direct --runs 1 --set cluster.memory=600MiB", 1)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let stderr = printed(dir.command(line).stdout(writer), code).stderr;
        assert!(!stderr.contains("error") && !stderr.contains("panic"), "{stderr}");
    }
}

#[test]
fn work_that_was_killed_goes_on_with_resume() {
    let dir = TestDir::new();
    let line = "compare small.toml --engine direct --runs 12 --out out";
    let mut child =
        dir.command(line).env("RUST_LOG", "debug").stderr(Stdio::piped()).spawn().unwrap();
    // With nobody reading its log, it cannot finish before it is killed.
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    log.find(|line| line.as_ref().unwrap().contains("seed=5")).unwrap().unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(dir.summary("out")["partial"], true);
    assert_has(&dir.run(line, 2).stderr, "--resume");
    assert_has(&dir.run(&format!("{line} --resume --set cluster.nodes=3"), 2).stderr, "overrides");
    let resumed = dir.json(&format!("{line} --resume"), 0);
    assert_eq!(
        resumed["results"],
        dir.json("compare small.toml --engine direct --runs 12", 0)["results"]
    );
}

#[test]
fn parts_merge_into_the_whole_and_a_missing_one_is_named() {
    let dir = TestDir::new();
    let line = "compare small.toml --engine direct --runs 8 --set cluster.memory=600MiB";
    for part in 1..=2 {
        dir.run(&format!("{line} --part {part}/2 --out p{part}"), 1);
    }
    let (merged, whole) = (dir.json("merge p2 p1 --out merged", 1), dir.json(line, 1));
    assert_eq!(
        [&merged["results"], &merged["differences"]],
        [&whole["results"], &whole["differences"]]
    );
    dir.run(
        &format!("replay merged/{}", merged["results"][0]["findings"][0]["case"].as_str().unwrap()),
        1,
    );
    assert_has(&dir.run("merge p1", 2).stderr, "part 2/2 is missing");
    assert_has(&dir.run("merge p1 p1 p2", 2).stderr, "overlap");
    assert_has(&dir.run("merge p1 p2 --out p1", 2).stderr, "would be lost");
}

#[test]
fn a_report_is_rendered_again_from_the_summary_and_the_cases_alone() {
    let dir = TestDir::new();
    let stdout = dir
        .run("run small.toml --engine direct --runs 2 --set cluster.memory=600MiB --out out", 1)
        .stdout;
    let (report, summary) = (dir.read("out/report.html"), dir.read("out/summary.json"));
    for file in ["small.toml", "out/report.html"] {
        std::fs::remove_file(dir.path().join(file)).unwrap();
    }
    assert_eq!(dir.run("report out", 0).stdout, stdout);
    assert_eq!(dir.read("out/report.html"), report);
    for (damaged, message) in [
        (summary[..summary.len() / 2].to_owned(), "is cut short"),
        (summary.replace("\"format\": 2", "\"format\": 3"), "use a newer shardstorm"),
        (summary.replace("\"cases/", "\"cases/../"), "outside `cases/`"),
        (
            summary.replace("\"censored\": 0", &format!("\"censored\": {}", u64::MAX)),
            "more samples than any sweep",
        ),
    ] {
        dir.write("out/summary.json", &damaged);
        for line in ["report out", "merge out"] {
            assert_has(&dir.run(line, 2).stderr, message);
        }
    }
}

#[test]
fn a_stored_result_is_printed_even_if_its_folder_cannot_be_written_to() {
    let dir = TestDir::new();
    dir.run("run small.toml --runs 1 --engine direct --profile hardened --set cluster.memory=8GiB --out out", 0);
    // Permissions would not stop root, so a folder takes the name of the file that tests them.
    std::fs::create_dir(dir.path().join("out/.shardstorm-draft")).unwrap();
    let printed = dir.run("report out", 3);
    assert!(printed.stdout.starts_with("PASS: "), "{}", printed.stdout);
    assert_has(&printed.stderr, "cannot write to `out`");
}
