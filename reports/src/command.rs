//! The command line that runs one seed of a result again.

use shardstorm_chaos::sweep::SweepResult;
use shardstorm_proto::Seed;
use shardstorm_scenarios::printable;

/// `source` is the scenario's built-in name or path.
pub(crate) fn rerun(source: &str, result: &SweepResult, seed: Seed) -> String {
    // A word that begins with a dash would be taken for an option.
    let source = if source.starts_with('-') { format!("./{source}") } else { source.to_owned() };
    let option = |name: &str, value: &str| {
        format!(" --{name}{}{}", if value.starts_with('-') { '=' } else { ' ' }, word(value))
    };
    let sets = String::from_iter(result.overrides.iter().map(|change| option("set", change)));
    format!(
        "shardstorm run {}{}{sets} --seed {seed}",
        word(&source),
        option("profile", &result.profile)
    )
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
        let words = shlex::split(&rerun("-a b;.toml", &result, Seed(7))).unwrap();
        let given = [
            "shardstorm",
            "run",
            "./-a b;.toml",
            "--profile=-mine",
            "--set",
            change,
            "--seed",
            "7",
        ];
        assert_eq!(words, given);
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(word("it's\x1b[2J\n"), r"$'it\'s\x1b[2J\n'");
    }
}
