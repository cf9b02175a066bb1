//! The first page of `--help`, which groups the commands by job.
//!
//! clap has headings for options but none for commands, so the list is part of its template.

use clap::builder::Styles;

/// Each group's heading, and its commands with a line for each. A test compares the names with clap's.
const GROUPS: &[(&str, &[(&str, &str)])] = &[
    (
        "Find failures",
        &[
            ("run", "Run a scenario on many seeds, and check each run"),
            ("compare", "Run the same seeds with and without a fix"),
            ("report", "Print a stored result, and write its report again"),
        ],
    ),
    (
        "Work on a failure",
        &[
            ("diagnose", "Name the cause of an incident from Milvus's logs"),
            ("replay", "Run a saved case again"),
            ("shrink", "Make a case as small as it can be"),
            ("explain", "Tell how a case fails, and what cures it"),
            ("promote", "File a case as a regression test"),
            ("regress", "Check the filed cases"),
        ],
    ),
    (
        "Test every night",
        &[
            ("nightly", "Run scenarios on fresh seeds, and report what is new"),
            ("merge", "Join the results of several machines"),
            ("trend", "Follow findings and figures over several nights"),
        ],
    ),
    (
        "Size a cluster",
        &[
            ("init", "Write a scenario from a few facts about a cluster"),
            ("import", "Write a scenario from a real cluster's files"),
            ("plan", "Check a cluster's size, or search for the smallest that works"),
        ],
    ),
    (
        "Write scenarios and set up tools",
        &[
            ("list", "List the built-in scenarios and cases, and the names that a file can use"),
            ("show", "Print a scenario, to read or to copy"),
            ("validate", "Check files without running them"),
            ("schema", "Print the JSON Schema of scenario files, for an editor"),
            ("completions", "Print a shell's completions"),
        ],
    ),
    (
        "Work on the model",
        &[
            ("calibrate", "Compare the simulation's timings with real Milvus"),
            ("serve", "Run one service on real TCP"),
        ],
    ),
];

pub(crate) const FOOTER: &str = "\
Example:
  shardstorm compare 51564 --runs 20

`shardstorm help COMMAND` shows a command's options.
Exit codes: 0 success, 1 a finding, 2 bad input, 3 the rig itself failed, 130 interrupted.";

pub(crate) fn template() -> String {
    let styles = Styles::default();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let commands = GROUPS.iter().flat_map(|(_, commands)| *commands);
    let width = commands.map(|(name, _)| name.len()).max().unwrap_or_default();
    let mut text = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (heading, commands) in GROUPS {
        text += &format!("\n{header}{heading}:{header:#}\n");
        for (name, job) in *commands {
            text += &format!("  {literal}{name:width$}{literal:#}  {job}\n");
        }
    }
    text + &format!("\n{header}Options:{header:#}\n{{options}}{{after-help}}")
}
