//! What a file seems to be, for the message to a user who gave it to the wrong command.
//!
//! This is a guess from the file's first lines. So it only words a refusal, but for a summary or a
//! trace, whose first bytes are our own.

use std::path::Path;

use crate::error::{Error, quoted};
use crate::keys::{Format, KeyList};
use crate::read::schema;

pub(crate) const CASE_HEADING: &str = "# A shardstorm case. `shardstorm replay FILE` runs it.";

/// Enough to hold the start of the first table, after any comments.
const BYTES_LOOKED_AT: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Scenario,
    Case,
    Known,
    Summary,
    OutputFolder,
    Folder,
    Trace,
    Page,
    Shapes,
    Table,
    Json,
    Yaml,
    Log,
    Archive,
    OtherSettings,
    OtherText,
}

impl FileKind {
    /// `None` for a file that is empty, or that is one of ours and too broken to tell which.
    pub fn of(text: &str) -> Option<Self> {
        let head = &text[..text.floor_char_boundary(BYTES_LOOKED_AT)];
        let is_content = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with('#');
        let lines: Vec<_> = head.lines().filter(is_content).collect();
        let first = lines.first()?.trim();
        let packed: String = lines.iter().flat_map(|line| line.split_whitespace()).collect();
        let begins = |starts: &[&str]| starts.iter().any(|start| packed.starts_with(start));
        // The first bytes of gzip and of zip.
        if begins(&["\u{1f}", "PK\u{3}\u{4}"]) {
            return Some(Self::Archive);
        }
        let marks = ["][INFO][", "][WARN][", "][ERROR][", "\"caller\":"];
        let has_log_lines = marks.iter().any(|mark| packed.contains(mark));
        if begins(&["{", "[{", "[]"]) {
            return Some(match () {
                () if begins(&["{\"at\":", "{\"displayTimeUnit\":"]) => Self::Trace,
                () if begins(&["{\"format\":"]) && packed.contains("\"partial\":") => Self::Summary,
                () if has_log_lines => Self::Log,
                () => Self::Json,
            });
        }
        let keys: Vec<_> = lines.iter().filter_map(|line| toml_key(line)).collect();
        let has_table =
            |name| lines.iter().any(|l| l.starts_with('[') && toml_key(l) == Some(name));
        let of_scenario = KeyList::names(Format::Scenario, schema::describe);
        // Files of every other kind have these three too.
        let is_telling = |key: &&str| !["format", "name", "description"].contains(key);
        let is_dated = first.trim_start_matches('[').starts_with("20") && first.contains(':');
        // A title may stand above the header.
        let mut rows = lines.iter().take(3).filter(|line| line.contains([',', ';', '\t', '|']));
        Some(match () {
            () if has_table("case") || has_table("schedule") => Self::Case,
            () if has_table("known") => Self::Known,
            () if keys.iter().copied().filter(is_telling).any(|key| of_scenario.contains(&key)) => {
                Self::Scenario
            }
            () if keys.contains(&"format") || head.contains(CASE_HEADING) => return None,
            () if first.starts_with('<') => Self::Page,
            () if is_dated || has_log_lines => Self::Log,
            () if toml_key(first.trim_start_matches("export ")).is_some() => Self::OtherSettings,
            () if is_yaml(first) => Self::Yaml,
            () if rows.clone().any(|row| row.to_lowercase().contains("price")) => Self::Shapes,
            () if rows.next().is_some() => Self::Table,
            () => Self::OtherText,
        })
    }

    pub fn of_folder(folder: &Path) -> Self {
        if folder.join("summary.json").is_file() { Self::OutputFolder } else { Self::Folder }
    }

    /// Says that the file at `path`, which is of this kind, is not what was `wanted`.
    pub fn refusal(self, path: &str, wanted: &str) -> Error {
        let (name, taker) = self.words();
        let message = format!("{} is not {wanted}; it seems to be {name}", quoted(path));
        Error::new(&message, Some(taker))
    }

    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// What it is called, and which command takes it.
    fn words(self) -> (&'static str, &'static str) {
        const NO_COMMAND: &str = "no command takes such a file";
        match self {
            Self::Scenario => (
                "a scenario",
                "`shardstorm run` takes that, and saves a case for each finding in its output folder",
            ),
            Self::Case => ("a case", "`shardstorm replay` takes that"),
            Self::Known => ("a list of known findings", "`shardstorm nightly --known` takes that"),
            Self::Summary => {
                ("the summary of a result", "`shardstorm report` takes the folder that it is in")
            }
            Self::OutputFolder => ("an output folder", "`shardstorm report` takes that"),
            Self::Folder => (
                "a folder with no `summary.json`",
                "`shardstorm regress` takes a folder of cases, and `shardstorm import` one of a cluster's files",
            ),
            Self::Trace => {
                ("the trace of a run", "no command takes that; it is for Perfetto or jq")
            }
            Self::Page => ("HTML or XML", NO_COMMAND),
            Self::Shapes => {
                ("a CSV of machines", "`shardstorm plan --vary shape --shapes` takes that")
            }
            Self::Table => ("a CSV", "`shardstorm import` makes a scenario from a CSV of segments"),
            Self::Json => {
                ("JSON", "`shardstorm import` makes a scenario from the JSON of Milvus's web UI")
            }
            Self::Yaml => (
                "YAML",
                "`shardstorm import` makes a scenario from Milvus's settings, Helm values or Kubernetes objects",
            ),
            Self::Log => ("a log", "`shardstorm diagnose` reads Milvus's logs"),
            Self::Archive => (
                "an archive",
                "`shardstorm diagnose` reads one of logs; for `shardstorm import`, unpack it",
            ),
            Self::OtherSettings => ("another program's settings", NO_COMMAND),
            Self::OtherText => ("plain text", NO_COMMAND),
        }
    }
}

/// The first name in a line such as `[a.b]`, `[[a]]` or `a.b = 1`.
fn toml_key(line: &str) -> Option<&str> {
    let line = line.trim();
    let path = match line.strip_prefix('[') {
        Some(header) => header.trim_start_matches('[').split_once(']')?.0,
        None => line.split_once('=')?.0,
    };
    let path = path.trim().trim_matches(['"', '\'']);
    (!path.is_empty() && path.chars().all(is_in_a_key)).then(|| path.split('.').next())?
}

fn is_yaml(line: &str) -> bool {
    let begins_with_a_key = line.split_once(':').is_some_and(|(key, value)| {
        key.chars().all(is_in_a_key) && (value.is_empty() || value.starts_with(' '))
    });
    begins_with_a_key || line.starts_with("---") || line.starts_with("- ")
}

fn is_in_a_key(letter: char) -> bool {
    letter.is_alphanumeric() || "._-/".contains(letter)
}

#[cfg(test)]
mod tests {
    use super::FileKind::*;
    use super::*;

    #[test]
    fn a_file_is_known_by_its_first_lines() {
        for (text, kind) in [
            ("# Ours.\nformat = 1\n[[collection]]\nshards = ", Some(Scenario)),
            ("cluster.nodes = 4", Some(Scenario)),
            ("format = 1\n[case]\nseed = '1'\n[cluster]", Some(Case)),
            ("[[known]]\nreason = 'x'", Some(Known)),
            ("{\n  \"format\": 1,\n  \"partial\": false\n}", Some(Summary)),
            ("{\"at\":0,\"host\":\"meta\"}\n", Some(Trace)),
            ("[\n {\"segment_id\": 1}]", Some(Json)),
            ("cluster:\n  enabled: true", Some(Yaml)),
            ("collection,size\ndocs,1GiB", Some(Table)),
            ("Name;CPUs;Memory;Price\n", Some(Shapes)),
            ("[2026/01/01 10:00:00.000 +00:00] [INFO] [a.go:1] [\"x\"] [b=1]", Some(Log)),
            ("[pod/a/b] [2026/01/01 10:00:00.000 +00:00] [WARN] [a.go:1]", Some(Log)),
            ("export TOKEN=abc", Some(OtherSettings)),
            ("[package]\nname = \"x\"", Some(OtherSettings)),
            ("<!DOCTYPE html>", Some(Page)),
            ("dear diary", Some(OtherText)),
            ("format = 1\n[clutser]", None),
            ("# Nothing yet.\n", None),
        ] {
            assert_eq!(FileKind::of(text), kind, "{text}");
        }
    }
}
