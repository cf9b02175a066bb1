//! Follows `docs/tutorial.md` as a reader would.
//!
//! A `toml` block is saved under the name in its first line. In a `console` block, a line that begins
//! with `$ ` is run by a shell, and the lines below it must appear in its output, in order. `...` stands
//! for any text. A command must exit 0, unless `$ echo $?` follows it and shows another code.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use super::repository;
use crate::test_dir::{TestDir, printed};

struct Step<'a> {
    command: &'a str,
    quoted: Vec<&'a str>,
    code: i32,
}

fn steps(block: &str) -> Vec<Step<'_>> {
    let mut steps = Vec::<Step>::new();
    let mut lines = block.lines();
    while let Some(line) = lines.next() {
        match (line.strip_prefix("$ "), steps.last_mut()) {
            (Some("echo $?"), Some(step)) => step.code = lines.next().unwrap().parse().unwrap(),
            (Some(command), _) => steps.push(Step { command, quoted: Vec::new(), code: 0 }),
            (None, Some(step)) => step.quoted.push(line),
            (None, None) => panic!("no command comes before {line:?}"),
        }
    }
    steps
}

/// The first quoted piece that `output` lacks. Spaces do not count, since they only align columns.
fn missing(output: &str, quoted: &[&str]) -> Option<String> {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let output = squeezed(output);
    let mut rest = output.as_str();
    for piece in quoted.iter().flat_map(|line| line.split("...")).map(squeezed) {
        match rest.split_once(&piece) {
            Some((_, after)) => rest = after,
            None => return Some(piece),
        }
    }
    None
}

fn take(step: &Step<'_>, dir: &TestDir) {
    let program = Path::new(env!("CARGO_BIN_EXE_shardstorm"));
    let path = format!("{}:{}", program.parent().unwrap().display(), env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", step.command]).current_dir(dir.path()).env("PATH", path).env("NO_COLOR", "1");
    let output = printed(&mut shell, step.code).stdout;
    if let Some(piece) = missing(&output, &step.quoted) {
        panic!("the tutorial quotes {piece:?}, but `{}` prints:\n{output}", step.command);
    }
}

#[test]
fn the_commands_print_what_the_page_quotes() {
    let dir = TestDir::new();
    let page = fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let mut commands = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("toml", text) => {
                let name = text.lines().next().and_then(|line| line.strip_prefix("# "));
                dir.write(name.expect("the first line names the file"), text);
            }
            ("console", text) => {
                for step in steps(text) {
                    take(&step, &dir);
                    commands.extend(step.command.split(' ').nth(1));
                }
            }
            (language, _) => panic!("a block of {language:?} would go untested"),
        }
    }
    for command in ["run", "shrink", "explain", "replay", "promote", "regress"] {
        assert!(commands.contains(&command), "the tutorial never uses `{command}`");
    }
}

#[test]
fn a_quotation_must_keep_its_words_and_their_order() {
    let output = "FAIL: 3 of 3 runs\n  seed   0\nWrote out";
    assert_eq!(missing(output, &["FAIL: ... runs", "seed 0", "..."]), None);
    assert_eq!(missing(output, &["FAIL: 2 of ..."]).unwrap(), "FAIL: 2 of");
    assert_eq!(missing(output, &["Wrote out", "seed 0"]).unwrap(), "seed 0");
}
