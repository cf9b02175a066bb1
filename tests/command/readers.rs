//! The output folder, the schema and the services as other programs read them. A test whose reader
//! is not installed says so and passes, unless `SHARDSTORM_NEED_READERS` is set, as it is in CI.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use assert_cmd::prelude::*;

use crate::test_dir::TestDir;

const HOSTILE: &str = "<script>alert(1)</script>]]>|`*../../x";

/// A script of `tests/readers/`, unless it lacks what it needs.
fn reader(script: &str) -> Option<Command> {
    let python = std::env::var("SHARDSTORM_PYTHON").unwrap_or("python3".to_owned());
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/readers").join(script);
    let mut command = Command::new(python);
    // With no argument, a script only checks that it has what it needs.
    if command.arg(&script).output().is_ok_and(|tried| tried.status.success()) {
        return Some(command);
    }
    let message =
        format!("SKIPPED: {} lacks what it needs; .ci/run installs that", script.display());
    assert!(std::env::var_os("SHARDSTORM_NEED_READERS").is_none(), "{message}");
    // Past the test harness, which hides what a passing test prints.
    std::io::stderr().write_all(format!("{message}\n").as_bytes()).unwrap();
    None
}

/// Runs a script on a comparison whose names are markup, with enough runs for two figures to move.
fn read_with(script: &str) {
    let Some(mut reader) = reader(script) else { return };
    let dir = TestDir::new();
    let scenario = dir.run("show index-starvation", 0).stdout;
    let renamed = scenario.replace("name = \"index-starvation\"", &format!("name = '{HOSTILE}'"));
    let renamed = renamed.replace("\"docs\"", &format!("'{HOSTILE}'"));
    dir.write(
        "odd.toml",
        &format!("{renamed}\n[[workload]]\nkind = 'import'\nevery = '9s'\nuntil = '1m'\n"),
    );
    dir.run(
        "compare odd.toml --runs 8 --engine direct --profiles proposed,milvus-2.6 --out out",
        1,
    );
    reader.arg(dir.path().join("out")).arg(HOSTILE).assert().success();
}

#[test]
fn chromium_shows_the_report_with_no_error_and_no_request() {
    read_with("browser.py");
}

#[test]
fn standard_parsers_read_the_histograms_the_junit_and_the_markdown() {
    read_with("formats.py");
}

#[test]
fn a_schema_validator_takes_every_built_in_scenario_and_no_typo() {
    let Some(mut reader) = reader("schema.py") else { return };
    reader.arg(env!("CARGO_BIN_EXE_shardstorm")).arg(env!("CARGO_MANIFEST_DIR")).assert().success();
}

#[test]
fn a_stock_grpc_client_finds_the_services_and_loads_a_collection() {
    let Some(mut reader) = reader("services.py") else { return };
    reader.arg(env!("CARGO_BIN_EXE_shardstorm")).assert().success();
}
