//! Command lines for a reader to copy.

use std::path::Path;

use shardstorm_scenarios::printable;
use shardstorm_summary::{Summary, SweepResult};
use shardstorm_types::{EngineKind, Seed};

/// What a reader is likeliest to want next.
pub(crate) struct Next {
    /// As in `to see why`.
    pub(crate) why: &'static str,
    pub(crate) command: String,
}

pub(crate) fn option(name: &str, value: &str) -> String {
    format!(" --{name}{}{}", if value.starts_with('-') { '=' } else { ' ' }, word(value))
}

/// A command on a result's scenario, with its overrides.
pub(crate) fn on_scenario(command: &str, summary: &Summary, result: &SweepResult) -> String {
    let source = operand(summary.sources.get(&result.scenario).unwrap_or(&result.scenario));
    let sets = result.overrides.iter().map(|change| option("set", change)).collect::<String>();
    format!("shardstorm {command} {source}{sets}")
}

/// Runs one seed of a result again.
pub(crate) fn rerun(summary: &Summary, result: &SweepResult, seed: Seed) -> String {
    let engine = Some(result.engine_of(seed)).filter(|&engine| engine != EngineKind::DEFAULT);
    let engine = engine.map(|engine| option("engine", &engine.to_string())).unwrap_or_default();
    let profile = option("profile", &result.profile);
    format!("{}{profile}{engine} --seed {seed}", on_scenario("run", summary, result))
}

pub(crate) fn on_case(command: &str, case: &Path) -> String {
    format!("shardstorm {command} {}", operand(&case.to_string_lossy()))
}

pub(crate) fn command_line(arguments: &[String]) -> String {
    let words = arguments.iter().map(|argument| format!(" {}", word(argument)));
    format!("shardstorm{}", words.collect::<String>())
}

/// A path that begins with a dash would be taken for an option.
fn operand(path: &str) -> String {
    word(&format!("{}{path}", if path.starts_with('-') { "./" } else { "" }))
}

fn word(text: &str) -> String {
    match shlex::try_quote(text) {
        Ok(quoted) if printable(text) == text => quoted.into_owned(),
        // Plain quotes would put the control characters themselves on the terminal.
        _ => format!("$'{}'", text.as_bytes().escape_ascii()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_splits_the_command_into_the_words_that_were_given() {
        let change = "cluster.latency=[\"1ms\", '$HOME']";
        let result = SweepResult {
            profile: "-mine".to_owned(),
            overrides: vec![change.to_owned()],
            ..SweepResult::default()
        };
        let mut summary = crate::fixture::summary(vec![result.clone()]);
        summary.sources.insert(String::new(), "-a b;.toml".to_owned());
        let words = shlex::split(&rerun(&summary, &result, Seed(7))).unwrap();
        let given = [
            "shardstorm",
            "run",
            "./-a b;.toml",
            "--set",
            change,
            "--profile=-mine",
            "--seed",
            "7",
        ];
        assert_eq!(words, given);
    }

    #[test]
    fn a_seed_is_run_again_on_the_engine_that_ran_it() {
        let engine = Some(EngineKind::Direct);
        let turmoil_net_runs = Some(1);
        let result = SweepResult { engine, turmoil_net_runs, ..crate::fixture::clean("proposed") };
        let summary = crate::fixture::summary(vec![result.clone()]);
        assert!(rerun(&summary, &result, Seed(6)).ends_with(" --engine direct --seed 6"));
        assert!(!rerun(&summary, &result, Seed(7)).contains("--engine"));
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(word("it's\x1b[2J\n"), r"$'it\'s\x1b[2J\n'");
    }
}
