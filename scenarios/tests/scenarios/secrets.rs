//! A secret that is pasted into one of our own files reaches no error.

use shardstorm_scenarios::{CaseFile, Error, Scenario};

use crate::SWARM;

const CASE: &str = include_str!("../../cases/51564.toml");

/// What could be pasted as a line of its own.
const LINES: [&str; 9] = [
    "token = 'CANARY'",
    "'minio.secretAccessKey' = ['CANARY']",
    "token = { one_of = ['CANARY'] }",
    "token = CANARY",
    "token = 'CANARY",
    "token: CANARY",
    "CANARY",
    "token = 99999999999999999999999 # CANARY",
    "token = '''\nCANARY\n'''",
];

fn refusals(text: &str, read: impl Fn(&str) -> Option<Error>) -> Vec<String> {
    let mut texts = Vec::new();
    for (end, _) in text.match_indices('\n') {
        let (before, after) = text.split_at(end);
        texts.extend(LINES.map(|line| format!("{before}\n{line}{after}")));
        // An error in one of our own values, on a line that has a secret too.
        if let Some((key, _)) = before.rsplit_once(" = ").filter(|(key, _)| !key.ends_with('\n')) {
            texts.push(format!("{key} = -7 # CANARY{after}"));
        }
    }
    for (start, _) in text.match_indices("{ ") {
        texts.push(format!("{}{{ token = 'CANARY', {}", &text[..start], &text[start + 2..]));
    }
    texts.iter().filter_map(|text| read(text)).map(|error| error.to_string()).collect()
}

#[test]
fn no_error_in_a_scenario_or_a_case_shows_what_is_not_ours() {
    let of_scenario = refusals(SWARM, |text| Scenario::parse("file.toml", text).err());
    let of_case = refusals(CASE, |text| CaseFile::parse("file.toml", text).err());
    for errors in [of_scenario, of_case] {
        assert!(errors.len() > 500, "{}", errors.len());
        for error in errors {
            assert!(!error.contains("CANARY") && error.contains("file.toml:"), "{error}");
        }
    }
}

#[test]
fn a_secret_in_place_of_a_table_is_not_shown() {
    for text in ["[profiles]\ntoken = 'CANARY'", "[[expect]]\nset = ['milvus.token=CANARY']"] {
        assert!(!crate::parse(text).unwrap_err().to_string().contains("CANARY"), "{text}");
    }
}

#[test]
fn an_unknown_key_is_named_with_its_line() {
    let text = "format = 1\n[[collection]]\n[milvus]\n'minio.secretAccessKey' = 'CANARY'\n";
    let error = Scenario::parse("file.toml", text).unwrap_err().to_string();
    assert!(error.contains("`minio.secretAccessKey`"), "{error}");
    assert!(error.contains("file.toml:4:1"), "{error}");
}
