//! Makes the pages of `docs/reference/` from what `--help`, `schema` and `list` print.

use std::{env, fs};

use serde_json::{Map, Value};
use shardstorm_types::releases::HISTORIES;
use shardstorm_types::{Check, Profile, Switch};
use strum::{EnumMessage, IntoEnumIterator};

use super::repository;
use crate::test_dir::TestDir;

const REWRITE: &str = "UPDATE_REFERENCE=1 cargo test --workspace --test command reference";

#[test]
fn the_reference_is_current() {
    let dir = TestDir::new();
    let pages = [
        ("commands", "Commands", commands(&dir)),
        ("keys", "Keys of a scenario", keys(&dir)),
        ("names", "Names", names(&dir)),
        ("releases", "How releases differ", releases()),
        ("rpcs", "RPCs", rpcs()),
    ];
    for (name, title, body) in pages {
        let page = format!("<!-- Generated from the code by `{REWRITE}`. -->\n\n# {title}\n{body}");
        let path = repository().join("docs/reference").join(name).with_extension("md");
        if env::var_os("UPDATE_REFERENCE").is_some() {
            fs::write(&path, &page).unwrap();
        }
        let is_current = fs::read_to_string(&path).is_ok_and(|saved| saved == page);
        assert!(is_current, "{} is out of date; run `{REWRITE}`", path.display());
    }
}

fn table(heading: &str, columns: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rule = "---|".repeat(columns.len());
    let mut text = format!("\n{heading}\n\n| {} |\n|{rule}\n", columns.join(" | "));
    for row in rows {
        let cells = row.iter().map(|cell| cell.split_whitespace().collect::<Vec<_>>().join(" "));
        text += &format!("| {} |\n", cells.collect::<Vec<_>>().join(" | "));
    }
    text
}

fn code(text: impl std::fmt::Display) -> String {
    format!("`{text}`")
}

fn commands(dir: &TestDir) -> String {
    let help = |line: &str| {
        let printed = dir.run(&format!("{line} --help"), 0).stdout;
        let lines: Vec<_> = printed.lines().map(str::trim_end).collect();
        format!("\n```text\n{}\n```\n", lines.join("\n"))
    };
    let each =
        dir.command_names().into_iter().map(|name| format!("\n## `{name}`\n{}", help(&name)));
    help("") + &each.collect::<String>()
}

fn keys(dir: &TestDir) -> String {
    let schema: Value = serde_json::from_str(&dir.run("schema", 0).stdout).unwrap();
    let top = &schema["properties"];
    let of = |table: &Value| table["properties"].as_object().unwrap().clone();
    let collection = &top["collection"]["items"];
    let mut pool = of(&top["cluster"]["properties"]["pool"]["items"]);
    pool.retain(|key, schema| top["cluster"]["properties"][key] != *schema);
    let tables = [
        ("## `[cluster]`", of(&top["cluster"])),
        ("### `[[cluster.pool]]`\n\nIt also takes the keys above that describe one node.", pool),
        ("## `[[collection]]`", of(collection)),
        ("### An entry of `indexes`", of(&collection["properties"]["indexes"]["items"])),
        ("### An entry of `segment_list`", of(&collection["properties"]["segment_list"]["items"])),
        ("## `[run]`", of(&top["run"])),
        ("## `[goals]`", of(&top["goals"])),
        ("## `[[expect]]`", of(&top["expect"]["items"])),
        ("## `[inputs]`", of(&top["inputs"])),
        (
            "## `[milvus]`\n\nEach means what it does in Milvus. The defaults are those of `milvus-2.6`.",
            of(&top["milvus"]),
        ),
    ];
    let mut page =
        "\n[Writing scenarios](../scenarios.md) explains how the keys work together.\n".to_owned();
    page.extend(tables.iter().map(|(heading, keys)| key_table(heading, keys)));
    for section in ["workload", "fault"] {
        let kinds = top[section]["items"]["allOf"].as_array().unwrap();
        let kinds: Vec<_> = kinds.iter().map(|kind| of(&kind["then"])).collect();
        let mut shared = kinds[0].clone();
        // One kind may give a shared key another meaning, and then lists it again.
        shared.retain(|key, schema| {
            kinds.iter().all(|kind| kind.contains_key(key))
                && kinds.iter().filter(|kind| kind[key] != *schema).count() <= 1
        });
        page += &key_table(&format!("## `[[{section}]]`\n\nEvery `kind` takes these."), &shared);
        for mut keys in kinds {
            let kind = keys.remove("kind").unwrap();
            keys.retain(|key, schema| shared.get(key) != Some(schema));
            let heading =
                format!("### `{}`\n\n{}", text(&kind["const"]), text(&kind["description"]));
            page += &if keys.is_empty() {
                format!("\n{heading}\n")
            } else {
                key_table(&heading, &keys)
            };
        }
    }
    page
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn key_table(heading: &str, keys: &Map<String, Value>) -> String {
    let rows = keys.iter().map(|(key, schema)| {
        let default = schema.get("default").map(code).unwrap_or_default();
        vec![code(key), values(schema), default, text(&schema["description"]).to_owned()]
    });
    table(heading, &["Key", "Values", "Default", "Meaning"], rows)
}

/// What one value can be. The other alternatives of a schema are ranges and choices of the first.
fn values(schema: &Value) -> String {
    let listed = |names: &[Value]| names.iter().map(|name| code(text(name))).collect::<Vec<_>>();
    if let Some(alternatives) = schema.get("anyOf") {
        return values(&alternatives[0]);
    }
    if let Some(names) = schema["enum"].as_array() {
        return match listed(names) {
            names if names.contains(&code(Check::Panic)) => {
                "[a finding](names.md#checks)".to_owned()
            }
            names if names.contains(&code("load-began")) => "[a probe](names.md#probes)".to_owned(),
            names => names.join(", "),
        };
    }
    let bound = |name: &str| schema[name].as_f64();
    match (text(&schema["type"]), schema["title"].as_str(), schema["examples"].as_array()) {
        ("array", ..) => format!("a list, each {}", values(&schema["items"])),
        ("object", ..) => "a table".to_owned(),
        ("boolean", ..) => "`true`, `false`".to_owned(),
        (_, Some(bounds), _) => bounds.replace("From", "from").replace('"', ""),
        (_, _, Some(examples)) if examples.contains(&"querynode:all".into()) => {
            "[a host](../scenarios.md#steps)".to_owned()
        }
        (_, _, Some(examples)) => format!("such as {}", listed(examples).join(", ")),
        _ => match (bound("minimum"), bound("exclusiveMinimum"), bound("maximum")) {
            (Some(least), _, Some(most)) => format!("from {least} to {most}"),
            (_, Some(above), Some(most)) => format!("above {above}, up to {most}"),
            _ => text(&schema["type"]).replace("string", "text"),
        },
    }
}

fn names(dir: &TestDir) -> String {
    let mut page = "\n[The tutorial](../tutorial.md#words) explains Milvus's terms.\n".to_owned();
    for section in dir.run("list", 0).stdout.split("\n\n") {
        let (heading, entries) = section.split_once('\n').unwrap();
        let mut rows = Vec::<Vec<String>>::new();
        for entry in entries.lines() {
            match entry.trim().split_once("  ") {
                Some((name, meaning)) => rows.push(vec![code(name), meaning.to_owned()]),
                None => rows.last_mut().unwrap()[1] += entry,
            }
        }
        page += &match heading.trim() {
            "Switches" => switches(),
            // The page of keys has each of these with its keys.
            "Workloads" | "Faults" => String::new(),
            "Profiles" => table("## Profiles", &["Name", "Meaning"], rows) + &profiles(),
            "Checks" => table("## Checks", &["Name", "Meaning"], rows) + &mechanisms(),
            other => table(&format!("## {other}"), &["Name", "Meaning"], rows),
        };
    }
    page
}

fn profiles() -> String {
    let base = Profile::default();
    let rows = Profile::PATCHED.map(|profile| {
        let changes = profile.behavior().options_from(&base.behavior());
        vec![code(profile), changes.iter().map(code).collect::<Vec<_>>().join(", ")]
    });
    table(&format!("### What the patches change in `{base}`"), &["Patches", "Changes"], rows)
}

fn releases() -> String {
    let rows = HISTORIES.iter().map(|row| {
        let values = row.values.iter().map(|(first, value)| format!("{first}: {}", code(value)));
        vec![code(row.name), values.collect::<Vec<_>>().join("; "), row.evidence.to_owned()]
    });
    let about = "A value holds from the release beside it until the next one in its row. Only the \
        [known releases](../releases.md) count. Where a release lacks a key, the row has the value that does what \
        the release does. A path is under `internal/querycoordv2` of Milvus 2.6.20, unless it begins with \
        `internal`, `pkg` or `configs`.";
    table(about, &["Switch, key or bug", "From", "Evidence"], rows)
}

fn switches() -> String {
    let base = Profile::default();
    let tables = Switch::iter().map(|switch| {
        let rows = switch.values().iter().map(|&value| {
            let mark = if base.behavior().get(switch) == value { " (default)" } else { "" };
            vec![code(value) + mark, switch.meaning_of(value).unwrap_or_default().to_owned()]
        });
        let heading = format!("### `{switch}`\n\n{}", switch.get_documentation().unwrap());
        table(&heading, &["Value", "Meaning"], rows)
    });
    format!(
        "\n## Switches\n\nThe default is the value in `{base}`.\n{}",
        tables.collect::<String>()
    )
}

fn mechanisms() -> String {
    let rows = Check::iter().flat_map(|check| {
        check.mechanisms().iter().map(move |mechanism| {
            let meaning = mechanism.get_documentation().unwrap().to_owned();
            vec![code(format!("{check}/{mechanism}")), meaning]
        })
    });
    table("### Checks that can fire in several ways", &["Signature", "Meaning"], rows)
}

fn rpcs() -> String {
    let services = ["coord", "querynode", "meta"].map(|name| {
        let path = format!("proto/protos/{name}.proto");
        let file = fs::read_to_string(repository().join(&path)).unwrap();
        let service = file.split_once("\nservice ").unwrap().1.split_once("\n}").unwrap().0;
        let heading = format!("## `shardstorm.{}`", service.split(' ').next().unwrap());
        let source = format!("[`{path}`](../../{path}) has the messages.");
        format!("\n{heading}\n\n{source}\n\n```proto\nservice {service}\n}}\n```\n")
    });
    services.concat()
}
