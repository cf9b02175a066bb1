//! Files with a planted marker, given to every option that takes a path.

use std::collections::BTreeSet;
use std::fs;

use crate::test_dir::{TestDir, assert_has};

const MARKER: &str = "CANARY";
const NIGHT: &str = "nightly small.toml --runs 1 --engine direct --skip-built-in-cases";

/// Each command line, with `{}` for the path, after the name that `--help` has for that place.
fn places() -> Vec<(&'static str, String)> {
    let init = "init --rows 1M --dim 8 --index FLAT --nodes 2 --memory 8GiB";
    let of_night = ["--cases", "--known", "--baseline", "--out"];
    let plain = [
        ("<SCENARIO>", "run {} --runs 1"),
        ("--out", "run small.toml --runs 1 --engine direct --out {}"),
        ("--milvus", "run small-steady --engine milvus --milvus {}"),
        (
            "--history",
            "nightly small.toml --runs 1 --engine direct --skip-built-in-cases --history {}",
        ),
        ("<SCENARIO>", "compare {} --runs 1"),
        ("--out", "compare small.toml --runs 1 --engine direct --out {}"),
        ("[SCENARIO]...", "nightly {} --runs 1 --skip-built-in-cases"),
        ("<DIR>...", "merge {}"),
        ("--known", "merge night --known {}"),
        ("--baseline", "merge night --baseline {}"),
        ("--out", "merge night --out {}"),
        ("<DIR>...", "trend {}"),
        ("--out", "trend night --out {}"),
        ("<DIR>", "report {}"),
        ("<PATH>...", "diagnose {} -o incident.toml"),
        ("--output", "diagnose refusal.log -o {}"),
        ("--out", "diagnose refusal.log --out {}"),
        ("<CASE>", "replay {}"),
        ("--trace", "replay 53536 --trace {}"),
        ("--out", "replay 53536 --out {}"),
        ("--milvus", "replay 53536 --milvus {}"),
        ("<CASE>", "shrink {}"),
        ("--output", "shrink 53536 -o {}"),
        ("<CASE>", "explain {}"),
        ("--output", "explain 53536 -o {}"),
        ("<CASE>", "promote {} --to filed"),
        ("--to", "promote 53536 --to {}/in"),
        ("[PATH]...", "regress {}"),
        ("--out", "regress 53536 --out {}"),
        ("<SCENARIO>", "plan {} --estimate"),
        ("--shapes", "plan small.toml --estimate --vary shape --shapes {}"),
        ("--out", "plan small.toml --estimate --out {}"),
        ("<FILE_OR_DIR>...", "import {} -o ours.toml"),
        ("--base", "import segments.csv --base {} -o ours.toml"),
        ("--output", "import segments.csv -o {}"),
        ("--milvus", "calibrate --milvus {}"),
        ("--scenario", "serve coord --streaming --scenario {}"),
        ("<SCENARIO>", "show {}"),
        ("<FILE>...", "validate {}"),
    ];
    let plain = plain.into_iter().map(|(place, line)| (place, line.to_owned()));
    let nights = of_night.into_iter().map(|option| (option, format!("{NIGHT} {option} {{}}")));
    plain.chain(nights).chain([("--output", format!("{init} -o {{}}"))]).collect()
}

/// Each with what a command that does not take it calls it.
const FOREIGN_FILES: [(&str, &str, &str); 8] = [
    (
        "configs.json",
        r#"{"minio.secretaccesskey":"CANARY[FileSource]","querycoord.autobalance":"true[FileSource]"}"#,
        "JSON",
    ),
    ("values.yaml", "minio: {secretKey: CANARY}\nqueryNode: {replicas: 2}\n", "YAML"),
    ("broken.yaml", "password: CANARY\n x: [CANARY\n", "YAML"),
    ("users.csv", "user,password\nroot,CANARY\n", "a CSV"),
    ("vars.env", "TOKEN=CANARY\n", "another program's settings"),
    ("other.toml", "token = 'CANARY'\n[database]\nname = 'CANARY'\n", "another program's settings"),
    ("proxy.log", "[2026/01/01 10:00:00.000 +00:00] [INFO] [token=CANARY]\n", "a log"),
    ("key.pem", "CANARY\nCANARY==\n", "plain text"),
];

/// The commands that write are run in one folder, so each one's files are searched too.
fn assert_no_marker(dir: &TestDir, line: &str) -> String {
    let before = dir.files();
    let output = dir.command(line).env("RUST_LOG", "info").output().unwrap();
    assert!(matches!(output.status.code(), Some(0..=3)), "{line}");
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(!printed.contains(MARKER) && !printed.contains("panicked"), "{line}:\n{printed}");
    assert!(!printed.contains("unexpected argument"), "{line}:\n{printed}");
    for (path, contents) in dir.files().iter().filter(|&(path, now)| before.get(path) != Some(now))
    {
        assert!(!String::from_utf8_lossy(contents).contains(MARKER), "{line}: {path:?}");
    }
    printed
}

fn prepared() -> TestDir {
    let dir = TestDir::new();
    dir.write("segments.csv", "size (MiB)\n100\n");
    dir.write("refusal.log", "MilvusException: (code=1, message=CANARY: OOM if load)\n");
    dir.run(&format!("{NIGHT} --profile milvus-2.6 --out night"), 0);
    dir
}

#[test]
fn the_places_are_all_that_take_a_path() {
    let dir = TestDir::new();
    let takes_a_path = |word: &str| {
        ["FILE", "DIR", "SCENARIO", "CASE", "PATH]", "<PATH>"]
            .iter()
            .any(|name| word.contains(name))
    };
    let mut found = BTreeSet::new();
    for command in dir.command_names() {
        let help = dir.run(&format!("{command} -h"), 0).stdout;
        let entries = help.lines().filter(|line| line.starts_with("  "));
        for entry in entries.filter_map(|line| line.trim().split("  ").next()) {
            let words: Vec<_> = entry.split(' ').filter(|word| !word.ends_with(',')).collect();
            if entry.starts_with(['-', '<', '[']) && words.last().is_some_and(|w| takes_a_path(w)) {
                found.insert(format!("{command} {}", words[0]));
            }
        }
    }
    let tested = places().into_iter();
    let tested = tested.map(|(place, line)| format!("{} {place}", line.split(' ').next().unwrap()));
    assert_eq!(BTreeSet::from_iter(tested), found);
}

#[test]
fn no_output_has_a_value_of_a_foreign_file() {
    let dir = prepared();
    for (name, text, _) in FOREIGN_FILES {
        dir.write(name, text);
        for (_, line) in places() {
            assert_no_marker(&dir, &line.replace("{}", name));
        }
    }
}

#[test]
fn no_output_has_a_value_from_a_foreign_folder() {
    let dir = prepared();
    fs::create_dir(dir.path().join("theirs")).unwrap();
    for (name, text, _) in FOREIGN_FILES {
        dir.write(&format!("theirs/{name}"), text);
    }
    let ours = dir.read("night/summary.json");
    for summary in [
        "\"CANARY\"".to_owned(),
        "{\"format\": \"CANARY\"}".to_owned(),
        "{\"format\": 1, \"token\": CANARY}".to_owned(),
        ours.replacen("\"pass\"", "\"CANARY\"", 1),
    ] {
        dir.write("theirs/summary.json", &summary);
        // With a new folder to file into, `promote` would do all its work.
        for (_, line) in places().iter().filter(|(place, _)| *place != "--to") {
            assert_no_marker(&dir, &line.replace("{}", "theirs"));
        }
    }
}

#[test]
fn a_file_of_the_wrong_kind_is_named_with_the_command_that_takes_it() {
    let dir = prepared();
    for (name, text, kind) in FOREIGN_FILES {
        dir.write(name, text);
        for command in ["validate", "replay", "report", &format!("{NIGHT} --known")] {
            let message = dir.run(&format!("{command} {name}"), 2).stderr;
            assert_has(&message, &format!("it seems to be {kind}"));
        }
    }
    dir.write("shapes.csv", "name,cpus,memory,price\nbig,8,64GiB,1\n");
    dir.write("case.toml", include_str!("../fixtures/racy-case.toml"));
    dir.run("replay case.toml --trace trace.json", 1);
    dir.write("known.toml", "format = 1\n[[known]]\nreason = \n");
    assert_has(&dir.run("validate known.toml", 2).stderr, "known.toml:3");
    for (line, taker) in [
        ("plan configs.json", "shardstorm import"),
        ("run case.toml", "shardstorm replay"),
        ("replay small.toml", "shardstorm run"),
        ("show night", "shardstorm report"),
        ("import night/summary.json -o ours.toml", "shardstorm report"),
        ("import shapes.csv -o ours.toml", "--shapes"),
        ("import trace.json -o ours.toml", "Perfetto"),
        ("plan small.toml --vary shape --shapes values.yaml", "shardstorm import"),
    ] {
        assert_has(&dir.run(line, 2).stderr, taker);
    }
}

#[test]
fn an_override_of_a_key_that_is_not_ours_is_named_without_its_value() {
    let dir = TestDir::new();
    for change in [
        "milvus.minio.secretAccessKey=CANARY",
        "minio.secretAccessKey=CANARY",
        "cluster.token=CANARY",
        "milvus.token:CANARY",
        "cluster.nodes={token='CANARY'}",
        "profiles.mine.milvus.token=['CANARY']",
        "cluster.memory=100MiB --set milvus.token=CANARY",
    ] {
        for command in ["run small.toml", "replay 53536"] {
            assert_has(&assert_no_marker(&dir, &format!("{command} --set {change}")), "error: ");
        }
    }
}
