//! The JSON Schema against the reader and the reference page.

use serde_json::{Map, Value};
use shardstorm_scenarios::{Scenario, schema};
use shardstorm_types::Seed;

/// Each table that has drawn keys: the text that opens it, and the schemas of its keys.
fn tables() -> Vec<(String, Map<String, Value>)> {
    let schema = schema();
    let (top, mut tables) = (&schema["properties"], Vec::new());
    let mut add = |opening: String, table: &Value| {
        tables.push((opening, table["properties"].as_object().unwrap().clone()));
    };
    add("[[collection]]".to_owned(), &top["collection"]["items"]);
    for section in ["cluster", "run", "milvus"] {
        add(format!("[{section}]"), &top[section]);
    }
    for section in ["workload", "fault"] {
        for kind in top[section]["items"]["allOf"].as_array().unwrap() {
            let name = &kind["then"]["properties"]["kind"]["const"];
            let required = if name == "transfer-nodes" { "\nto = 'spare'" } else { "" };
            add(format!("[[{section}]]\nkind = {name}{required}"), &kind["then"]);
        }
    }
    tables
}

fn read(opening: &str, line: &str) -> Result<Scenario, String> {
    let text = format!("format = 1\n[[collection]]\nindexes = [{{}}]\n{opening}\n{line}");
    Scenario::parse("test.toml", text).map_err(|error| error.to_string())
}

#[test]
fn writing_out_a_default_changes_nothing() {
    let mut compared = 0;
    for (opening, keys) in tables().into_iter().filter(|(opening, _)| opening != "[milvus]") {
        let plain = read(&opening, "").unwrap().schedule(Seed(0));
        for (key, default) in keys.iter().filter_map(|(key, at)| Some((key, at.get("default")?))) {
            // Some keys need another beside them, and these two also name the random streams.
            let written = read(&opening, &format!("{key} = {default}"));
            if let (Ok(written), false) = (written, ["target", "mode"].contains(&key.as_str())) {
                assert_eq!(written.schedule(Seed(0)), plain, "{opening}: {key}");
                compared += 1;
            }
        }
    }
    assert!(compared > 90, "{compared}");
}

#[test]
fn the_reader_refuses_what_is_just_past_a_bound_of_the_schema() {
    let mut tried = 0;
    for (opening, keys) in tables() {
        for (key, mut one) in keys.iter() {
            while let Some(alternatives) = one.get("anyOf") {
                one = &alternatives[0];
            }
            for (bound, step) in [("minimum", -1.0), ("maximum", 1.0)] {
                let Some(bound) = one[bound].as_f64() else { continue };
                let line = format!("'{key}' = {}", bound + step);
                let mut error = read(&opening, &line).unwrap_err();
                if error.contains("has no `rows`") {
                    error = read(&opening, &format!("rows = 1\n{line}")).unwrap_err();
                }
                assert!(error.contains("error: expected a"), "{opening}: {error}");
                tried += 1;
            }
        }
    }
    assert!(tried > 200, "{tried}");
}

#[test]
fn the_reference_names_every_key_and_every_kind() {
    let reference = include_str!("../../../docs/reference/keys.md");
    for (opening, keys) in tables() {
        let kind = opening.split('"').nth(1);
        for name in keys.keys().map(String::as_str).chain(kind).filter(|&name| name != "pool") {
            assert!(reference.contains(&format!("`{name}`")), "the reference lacks {name}");
        }
    }
}
