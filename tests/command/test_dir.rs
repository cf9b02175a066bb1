//! Runs the command in a folder of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use assert_cmd::prelude::*;
use serde_json::Value;
use tempfile::TempDir;

/// A working folder that holds `small.toml`.
pub(crate) struct TestDir(TempDir);

pub(crate) struct Printed {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl TestDir {
    pub(crate) fn new() -> Self {
        let dir = Self(tempfile::tempdir().unwrap());
        dir.write("small.toml", include_str!("../fixtures/small.toml"));
        dir
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn write(&self, file: &str, text: &str) {
        fs::write(self.path().join(file), text).unwrap();
    }

    pub(crate) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path().join(file)).unwrap()
    }

    /// The contents of every file, by its path within the folder.
    pub(crate) fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        files_under(self.path())
    }

    /// Copies what is in one folder of `tests/fixtures`.
    pub(crate) fn copy_fixtures(&self, folder: &str) {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(folder);
        for (path, contents) in files_under(&fixtures) {
            let path = self.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
    }

    /// Every command that `--help` lists.
    pub(crate) fn command_names(&self) -> Vec<String> {
        let help = self.run("--help", 0).stdout;
        let groups = help.split_once("\nOptions:\n").unwrap().0;
        let listed = groups.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        listed.map(str::to_owned).collect()
    }

    pub(crate) fn summary(&self, folder: &str) -> Value {
        serde_json::from_str(&self.read(&format!("{folder}/summary.json"))).unwrap()
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shardstorm"));
        command.args(line.split_whitespace()).current_dir(self.path());
        command.env_remove("RUST_LOG").env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str, code: i32) -> Printed {
        printed(&mut self.command(line), code)
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str, code: i32) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"), code).stdout).unwrap()
    }
}

fn files_under(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else {
                files.insert(path.strip_prefix(root).unwrap().to_owned(), fs::read(&path).unwrap());
            }
        }
    }
    files
}

#[track_caller]
pub(crate) fn printed(command: &mut Command, code: i32) -> Printed {
    let ended = command.assert().code(code);
    let text = |bytes| String::from_utf8(Vec::clone(bytes)).unwrap();
    Printed { stdout: text(&ended.get_output().stdout), stderr: text(&ended.get_output().stderr) }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
