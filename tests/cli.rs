//! The command as a user or a script meets it: what it prints, writes and exits with.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use assert_cmd::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A working folder that holds `small.toml`.
struct Desk(TempDir);

struct Printed {
    stdout: String,
    stderr: String,
}

impl Desk {
    fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("small.toml", include_str!("fixtures/small.toml"));
        desk
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.path().join(file), text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path().join(file)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shardstorm"));
        command.args(line.split_whitespace()).current_dir(self.path());
        command.env_remove("RUST_LOG").env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    #[track_caller]
    fn run(&self, line: &str, code: i32) -> Printed {
        printed(&mut self.command(line), code)
    }

    #[track_caller]
    fn json(&self, line: &str, code: i32) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"), code).stdout).unwrap()
    }
}

#[track_caller]
fn printed(command: &mut Command, code: i32) -> Printed {
    let ended = command.assert().code(code);
    let text = |bytes| String::from_utf8(Vec::clone(bytes)).unwrap();
    Printed { stdout: text(&ended.get_output().stdout), stderr: text(&ended.get_output().stderr) }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[test]
fn a_healthy_run_passes_and_writes_its_summary() {
    let desk = Desk::new();
    let Printed { stdout, stderr } = desk.run("run small.toml --runs 2 --recheck 1", 0);
    assert!(
        stdout.starts_with("PASS: small under milvus-2.6 has no finding in 2 runs.\n"),
        "{stdout}"
    );
    assert_has(&stdout, "not Milvus's binaries");
    assert_has(&stderr, "summary.json");
    let summary: Value =
        serde_json::from_str(&desk.read("shardstorm-out/0001/summary.json")).unwrap();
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
    let desk = Desk::new();
    let stdout = desk.run("run small.toml --seed 9 --json --out a/b", 0).stdout;
    assert_eq!(stdout, desk.read("a/b/summary.json"));
}

#[test]
fn a_finding_exits_1_and_its_command_finds_it_again() {
    let desk = Desk::new();
    let line =
        "run small.toml --profile proposed --set cluster.memory=600Mi --first-seed 5 --runs 2";
    let stdout = desk.run(&format!("{line} --out first"), 1).stdout;
    assert!(stdout.starts_with("FAIL: "), "{stdout}");
    let first: Value = serde_json::from_str(&desk.read("first/summary.json")).unwrap();
    let again = stdout.lines().find_map(|line| line.strip_prefix("  shardstorm ")).unwrap();
    let again = desk.json(&again.replace('\'', ""), 1);
    let [first, again] = [&first, &again].map(|summary| &summary["results"][0]["findings"][0]);
    assert_eq!([&first["check"], &first["status"]], ["not-converged", "expected"]);
    assert_eq!([&first["runs"], &first["first_seed"], &again["runs"]], [2, 5, 1]);
    assert_eq!((&again["detail"], &again["at_ms"]), (&first["detail"], &first["at_ms"]));
}

#[test]
fn results_do_not_depend_on_jobs_or_on_the_other_profiles() {
    let desk = Desk::new();
    let compared = desk.json("compare small.toml --runs 3 --jobs 3", 0);
    for (index, profile) in ["milvus-2.6", "proposed"].into_iter().enumerate() {
        let alone = desk.json(&format!("run small.toml --runs 3 --jobs 1 --profile {profile}"), 0);
        assert_eq!(alone["results"][0], compared["results"][index]);
    }
}

#[test]
fn logs_carry_the_seed_and_host_and_change_no_result() {
    let desk = Desk::new();
    let line = "run small.toml --seed 7";
    let logged = printed(desk.command(&format!("{line} --json")).env("RUST_LOG", "debug"), 0);
    let first = logged.stderr.lines().next().unwrap();
    assert!(first.starts_with("DEBUG run{seed=7 ") && first.contains("host="), "{first}");
    let summary: Value = serde_json::from_str(&logged.stdout).unwrap();
    assert_eq!(summary["results"], desk.json(line, 0)["results"]);
}

#[test]
fn a_fault_that_never_strikes_gets_a_warning() {
    let stdout =
        Desk::new().run("run small.toml --runs 1 --set fault.1.when=partial-drop", 0).stdout;
    assert_has(&stdout, "warning: [[fault]] 1 (slow-load, line 27) never took effect");
}

#[test]
fn bad_input_exits_2_before_anything_is_written() {
    let desk = Desk::new();
    desk.write("typo.toml", &desk.read("small.toml").replace("nodes = 2", "ndoes = 2"));
    for (line, message) in [
        ("run typo.toml", "typo.toml:6:1"),
        ("run stedy", "did you mean `steady`?"),
        ("run absent.toml", "cannot read `absent.toml`"),
        ("run small.toml --profile propsed", "did you mean `proposed`?"),
        ("compare small.toml --profiles proposed,hardened", "not supported yet"),
        ("run small.toml --set cluster.memory=8s", "--set cluster.memory=8s"),
        ("run small.toml --set nodes", "PATH=VALUE"),
        ("run small.toml --engine processes", "`processes` is not supported yet"),
        ("run small.toml --runs 0", "--runs"),
        ("run small.toml --recheck 2", "from 0 to 1"),
        ("run small.toml --seed 1 --runs 5", "cannot be used with"),
        ("run small.toml --first-seed 18446744073709551615", "the largest seed"),
    ] {
        let Printed { stdout, stderr } = desk.run(line, 2);
        assert_has(&stderr, message);
        assert_eq!(stdout, "");
    }
    assert!(!desk.path().join("shardstorm-out").exists());
}

#[test]
fn an_occupied_or_unwritable_folder_is_refused_before_the_work() {
    let desk = Desk::new();
    let endless = "run small.toml --runs 1000000000";
    assert_has(&desk.run(&format!("{endless} --out ."), 2).stderr, "holds `small.toml`");
    assert_has(&desk.run(&format!("{endless} --out small.toml/in"), 3).stderr, "cannot write");
}

#[test]
fn a_scenarios_name_steers_neither_a_path_nor_the_terminal() {
    let desk = Desk::new();
    desk.write("odd.toml", &desk.read("small.toml").replace("\"small\"", r#""../x\u001b[2J""#));
    let stdout = desk.run("run odd.toml --runs 1", 0).stdout;
    assert_has(&stdout, r"../x\u{1b}[2J");
    assert_has(&desk.read("shardstorm-out/0001/summary.json"), r"../x\u001b[2J");
}

#[test]
fn no_color_turns_styles_off() {
    let desk = Desk::new();
    let list = |no_color| {
        printed(desk.command("list").env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color), 0).stdout
    };
    assert!(list("").contains('\x1b') && !list("1").contains('\x1b'));
}

#[test]
fn list_names_each_kind_of_thing() {
    let stdout = Desk::new().run("list", 0).stdout;
    for name in
        ["steady", "milvus-2.6", "any-difference", "slow-load", "oom-kill", "versions-split"]
    {
        assert_has(&stdout, name);
    }
}

#[test]
fn a_shown_scenario_is_valid_and_validate_goes_on_past_a_bad_file() {
    let desk = Desk::new();
    desk.write("copy.toml", &desk.run("show steady", 0).stdout);
    desk.write("newer.toml", "format = 2");
    assert_eq!(desk.run("validate copy.toml small.toml", 0).stdout.lines().count(), 2);
    let Printed { stdout, stderr } = desk.run("validate newer.toml copy.toml", 2);
    assert_eq!(stdout, "copy.toml: valid\n");
    assert_has(&stderr, "newer.toml:1");
}

#[test]
fn every_help_has_an_example() {
    let desk = Desk::new();
    for command in ["", "run", "compare", "list", "show", "validate"] {
        let help = desk.run(&format!("{command} --help"), 0).stdout;
        assert_has(&help, &format!("Example:\n  shardstorm {command}"));
    }
}

#[test]
fn a_closed_pipe_keeps_the_verdict() {
    let desk = Desk::new();
    for (line, code) in [("list", 0), ("run small.toml --runs 1 --set cluster.memory=600MiB", 1)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let stderr = printed(desk.command(line).stdout(writer), code).stderr;
        assert!(!stderr.contains("error") && !stderr.contains("panic"), "{stderr}");
    }
}

#[cfg(unix)]
#[test]
fn an_interrupt_exits_130_with_a_partial_summary() {
    let desk = Desk::new();
    let mut command = desk.command("run small.toml --runs 1000000000 --out out");
    command.env("RUST_LOG", "debug").stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // The first log line shows that the sweep, and so the signal handler, is running.
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    log.next().unwrap().unwrap();
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).assert().success();
    log.for_each(drop);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    let summary: Value = serde_json::from_str(&desk.read("out/summary.json")).unwrap();
    assert_eq!(summary["partial"], true);
    assert!(summary["results"][0]["runs"].as_u64().unwrap() > 0);
}
