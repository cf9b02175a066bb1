//! Every link in a page, and every mention of a page in another file, leads somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use super::repository;
use crate::test_dir::{TestDir, assert_has};

/// Build output and results are not ours to check, and fixtures are frozen.
const SKIPPED: [&str; 4] = [".git", "target", "shardstorm-out", "fixtures"];

fn text_files(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut files = Vec::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        if SKIPPED.iter().any(|&name| entry.file_name() == name) {
            continue;
        }
        if entry.file_type().unwrap().is_dir() {
            files.extend(text_files(&entry.path()));
        } else if let Ok(text) = fs::read_to_string(entry.path()) {
            files.push((entry.path(), text));
        }
    }
    files
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|&c| c.is_alphanumeric() || c == '-' || c == '_').collect()
}

/// `link` is a path from `base`, an `#anchor` in `own`, or a path with an anchor.
fn resolves(link: &str, base: &Path, own: &Path) -> bool {
    let (path, wanted) = link.split_once('#').unwrap_or((link, ""));
    let file = if path.is_empty() { own.to_owned() } else { base.join(path) };
    if wanted.is_empty() {
        return file.exists();
    }
    let page = fs::read_to_string(file).unwrap_or_default();
    let prose = page.split("```").step_by(2).flat_map(str::lines);
    prose.filter(|line| line.starts_with('#')).any(|heading| anchor(heading) == wanted)
}

fn links(page: &str) -> Vec<&str> {
    let links = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
    links.filter(|link| !link.starts_with("https://")).collect()
}

fn mentions(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"./#-_".contains(c));
    let paths = words.map(|word| word.trim_matches(['.', '/']));
    paths.filter(|path| path.starts_with("docs/") && path.contains('.')).collect()
}

#[test]
fn every_link_resolves() {
    let (mut checked, mut broken) = (0, Vec::new());
    for (file, text) in text_files(repository()) {
        let (found, base) = match file.extension() {
            Some(extension) if extension == "md" => (links(&text), file.parent().unwrap()),
            _ => (mentions(&text), repository()),
        };
        checked += found.len();
        let dead = found.into_iter().filter(|link| !resolves(link, base, &file));
        broken.extend(dead.map(|link| format!("{}: {link}", file.display())));
    }
    assert!(broken.is_empty(), "these lead nowhere:\n{}", broken.join("\n"));
    assert!(checked > 50, "only {checked} links were found");
}

#[test]
fn a_missing_page_or_heading_does_not_resolve() {
    let readme = repository().join("README.md");
    let resolves = |link| resolves(link, repository(), &readme);
    assert!(resolves("README.md#limits") && resolves("#limits") && resolves("LICENSE"));
    assert!(!resolves("README.md#nowhere") && !resolves("#nowhere") && !resolves("nowhere.md"));
}

#[test]
fn the_cases_that_the_findings_name_are_built_in() {
    let page = fs::read_to_string(repository().join("docs/findings.md")).unwrap();
    let after_case = page.split("Case").skip(1);
    let names: Vec<_> = after_case.filter_map(|rest| rest.split('`').nth(1)).collect();
    let list = TestDir::new().run("list", 0).stdout;
    let cases = list.split("\n\n").find(|section| section.starts_with("Cases")).unwrap();
    assert!(!names.is_empty());
    for name in names {
        assert_has(cases, &format!("\n  {name} "));
    }
}
