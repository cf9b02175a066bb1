//! The help and the docs, held against the program.

mod links;
mod reference;
mod tutorial;

use std::path::Path;

use crate::test_dir::TestDir;

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn the_groups_of_the_help_have_every_command_once() {
    let dir = TestDir::new();
    // clap writes the completions from the commands that it parses, and knows nothing of the groups.
    let script = dir.run("completions bash", 0).stdout;
    let parsed = script.lines().filter_map(|line| line.trim().strip_prefix("shardstorm,"));
    let mut parsed: Vec<_> =
        parsed.map(|name| name.trim_end_matches(')')).filter(|&name| name != "help").collect();
    let mut grouped = dir.command_names();
    parsed.sort_unstable();
    grouped.sort_unstable();
    assert!(parsed.contains(&"run"), "{script}");
    assert_eq!(grouped, parsed);
}
